"""Files saved in formats 2 and 3, and how well the code that saved them went on. Never remake them.

Those that are not of `STREAMS` are of y = 2a + (3 if mode is "on"), with noise of sd 0.1.
"""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from helpers import DATA, scores, stored
from saved_streams import SPANS, STREAMS

from streamlwr import Baseline, BasisRegression, BayesianLWR, Monitor, PlantMonitor
from streamlwr.numeric.timeline import LASTING_ROWS

FOLDERS = {version: DATA / f"format-{version}" for version in STREAMS}
ANSWERS = {key: json.loads((path / "answers.json").read_text()) for key, path in FOLDERS.items()}
X = {"a": 0.5, "mode": "on", "spare": 0.0}
MARGIN = 0.15
COVERAGE_MARGINS = {"first": 0.15, "next": 0.05}  # Three rows of 20, and three standard errors

each_format = pytest.mark.parametrize("version", STREAMS)
each_stream = pytest.mark.parametrize(
    ("version", "name"), [(version, name) for version in STREAMS for name in STREAMS[version]]
)
each_stage = pytest.mark.parametrize(
    ("name", "rows"), [("normal", 100), ("watching", 250), ("open-event", 300)]
)


def load(version, name, kind=BayesianLWR):
    return kind.load(FOLDERS[version] / f"{name}.arrow")


def rmse_ratio_of_sound_intervals(version, name, span):
    now = STREAMS[version][name]().scores(load(version, name))[span]
    then = ANSWERS[version][name][span]
    assert now["width"] <= (1 + MARGIN) * then["width"], name
    assert now["coverage"] >= min(then["coverage"], 0.9) - COVERAGE_MARGINS[span] - 1e-9, name
    return now["rmse"] / then["rmse"]


@each_stream
def test_a_model_opens_whole(version, name):
    model, stream, facts = load(version, name), STREAMS[version][name](), ANSWERS[version][name]
    counts = model.n_learned, model.n_distrusted, model.n_blanked
    assert counts == (facts["learned"], facts["distrusted"], facts["blanked"])
    assert list(model.features) == facts["features"]
    assert all(getattr(model, key) == value for key, value in stream.parameters.items())
    kept, folded = stored(model, "rows.values")[:, 0], stored(model, "cells.counts").sum()
    assert (len(kept), folded) == (facts["rows"] + facts["held"], facts["folded"])
    targets = stream.targets[: stream.saved]
    assert model.family or np.isin(kept, np.log(targets) if name == "decades" else targets).all()


@each_stream
def test_a_model_goes_on_as_well_as_it_would_have(version, name):
    assert rmse_ratio_of_sound_intervals(version, name, "next") <= 1 + MARGIN


@each_format
def test_models_answer_as_well_from_their_first_query(version):
    """One model's RMSE over so few rows is mostly luck, so those are pooled."""
    ratios = [rmse_ratio_of_sound_intervals(version, name, "first") for name in STREAMS[version]]
    assert np.mean(ratios) < 1.05


@each_stream
def test_a_model_that_was_opened_is_saved_again_without_loss(version, name, tmp_path):
    model, stream = load(version, name), STREAMS[version][name]()
    model.save(tmp_path / "again")
    rows = range(stream.saved, stream.saved + SPANS["first"])
    ours, theirs = (stream.play(one, rows) for one in (model, BayesianLWR.load(tmp_path / "again")))
    assert [(f.mu, f.sigma) for f in ours] == [(f.mu, f.sigma) for f in theirs]


@each_format
def test_a_row_that_was_in_doubt_gets_its_own_stamp_if_the_leap_lasts(version):
    model = load(version, "row-ahead")
    times = dict(model.contents().arrays)["rows.times"][-1] + 3600.0 * np.arange(LASTING_ROWS)
    for time in times[1:]:
        model.learn_one({"a": 0.5, "b": 0.5}, 1.7, t=time)
    stamps = dict(model.contents().arrays)["rows.stamps"][-LASTING_ROWS:]
    assert np.diff(stamps) == pytest.approx(1 / 120)


@each_format
def test_the_bounds_that_were_found_still_hold(version):
    model = load(version, "bounded")
    assert model.predict_dist_one({"a": 0.0, "b": 0.0}).quantile(0.001) == 0
    assert model.predict_dist_one({"a": 1.0, "b": 1.0}).quantile(0.999) == 100


@each_format
def test_a_far_level_that_was_learned_is_still_believed(version):
    model, x = load(version, "glitches"), {"a": 0.5, "b": 0.5}
    assert model.predict_one(x | {"valve": "bypass"}) == pytest.approx(412, abs=0.5)
    model.learn_one(x | {"valve": "bypass"}, 412.0)
    assert model.n_learned == ANSWERS[version]["glitches"]["learned"] + 1
    assert model.predict_one(x | {"valve": "main"}) == pytest.approx(12, abs=0.2)


@pytest.mark.parametrize("name", ["self-tuning", "folded", "timed", "textbook"])
def test_a_model_keeps_its_rows_and_what_it_knew(name):
    model, facts = load(2, name), ANSWERS[2][name]
    assert (model.n_learned, model.n_distrusted) == (facts["learned"], facts["distrusted"])
    assert model.predict_one(X) == pytest.approx(4, abs=0.1)
    assert 0.05 < model.predict_dist_one(X).sigma < 0.2


@each_format
@pytest.mark.parametrize(("name", "kind"), [("textbook", BayesianLWR), ("basis", BasisRegression)])
def test_the_textbook_and_basis_models_answer_as_they_did(version, name, kind):
    future, facts = load(version, name, kind).predict_dist_one(X), ANSWERS[version][name]
    assert (future.mu, future.sigma) == pytest.approx((facts["mu"], facts["sigma"]))


def test_a_monitor_goes_on_watching():
    monitor = load(2, "monitor", Monitor)
    for _ in range(30):
        monitor.learn_one(X, 4.5)
    assert len(monitor.events) == 1


@each_format
@each_stage
def test_a_monitor_goes_on_from_any_stage(rng, tmp_path, version, name, rows):
    """These learned y = 2a. The last has been 1 too high since row 260."""
    load(version, f"monitors/{name}", Monitor).save(tmp_path / "again")
    monitor = Monitor.load(tmp_path / "again")
    assert monitor.alarm == (name == "open-event") and monitor.n_learned == min(rows, 200)
    for row in range(rows, 360):
        y = 2 * (a := rng.random()) + (260 <= row < 330) + rng.normal(0, 0.1)
        monitor.learn_one({"a": a}, y, t=60.0 * row)
    [event] = monitor.events
    assert (monitor.watching_from, event.start_row, event.end_row) == (200, 260, 330)
    assert event.size == pytest.approx(1, abs=0.1)


@each_stage
def test_a_plants_monitor_goes_on_from_any_stage(rng, name, rows):
    """These saw heat = 3 load and flow = 2 load. The last's heat has been 1 too high since 260."""
    plant = load(3, f"monitors/plant-{name}", PlantMonitor)
    assert plant.alarm == (name == "open-event")
    for row in range(rows, 400):
        heat, flow = np.array([3, 2]) * (demand := rng.random()) + rng.normal(0, 0.1, 2)
        readings = {"load": demand, "heat": heat + (260 <= row < 330), "flow": flow}
        plant.learn_one(readings, t=60.0 * row)
    [event] = plant.events
    assert event.causes[0] == "heat"
    assert 255 <= event.start_row <= 260 and 330 <= event.end_row < 360


def test_a_baseline_answers_as_it_did():
    baseline, facts = load(3, "baseline", Baseline), ANSWERS[3]["baseline"]
    total = baseline.total(pa.table({"load": np.linspace(-1, 2, 100)}), 60.0 * np.arange(100))
    assert (total.mu, total.sigma) == pytest.approx((facts["mu"], facts["sigma"]), rel=0.05)


@each_format
def test_a_job_of_monitors_goes_on_with_its_open_event(version):
    log, job = FOLDERS[2] / "monitors/job-log-2.csv", FOLDERS[version] / "monitors/job.arrow"
    found = scores("monitor", log, "--model", job)
    [event] = found["events"]
    assert (event["target"], event["key"], found["watching"]) == ("y", "south", 4)
    assert (event["start_row"], event["end_row"]) == (341, 441)


@each_format
def test_a_fleets_job_goes_on_without_flags(version, tmp_path):
    job, out = shutil.copy(FOLDERS[version] / "job.arrow", tmp_path), tmp_path / "out.csv"
    log = FOLDERS[2] / "job-log-2.csv"
    scores("replay", log, "--model", job, "--out", out)
    assert pyarrow.csv.read_csv(out)["prediction"].to_pylist() == pytest.approx(
        pyarrow.csv.read_csv(log)["y"].to_pylist(), abs=0.5
    )


@pytest.mark.parametrize("version", [1, *STREAMS])
def test_inspect_names_the_format_of_a_file(version):
    assert scores("inspect", DATA / f"format-{version}/textbook.arrow")["format"] == version
