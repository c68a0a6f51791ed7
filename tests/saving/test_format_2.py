"""Files saved in format 2, and how well the code that saved them went on. Never remake them.

Those that are not of `STREAMS` are of y = 2a + (3 if mode is "on"), with noise of sd 0.1.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.csv
import pytest
from format_2_streams import SPANS, STREAMS
from helpers import DATA, scores, stored

from streamlwr import BasisRegression, BayesianLWR, Monitor
from streamlwr.numeric.timeline import LASTING_ROWS

FIXTURES = DATA / "format-2"
ANSWERS = json.loads((FIXTURES / "answers.json").read_text())
X = {"a": 0.5, "mode": "on", "spare": 0.0}
MARGIN = 0.15
COVERAGE_MARGINS = {"first": 0.15, "next": 0.05}  # Three rows of 20, and three standard errors


def load(name):
    return BayesianLWR.load(FIXTURES / f"{name}.arrow")


@pytest.mark.parametrize("name", STREAMS)
def test_a_model_opens_whole(name):
    model, stream, facts = (
        load(name),
        STREAMS[name](),
        ANSWERS[name],
    )
    counts = model.n_learned, model.n_distrusted, model.n_blanked
    assert counts == (facts["learned"], facts["distrusted"], facts["blanked"])
    assert list(model.features) == facts["features"]
    assert all(getattr(model, key) == value for key, value in stream.parameters.items())
    kept, folded = stored(model, "rows.values")[:, 0], stored(model, "cells.counts").sum()
    assert (len(kept), folded) == (facts["rows"] + facts["held"], facts["folded"])
    assert np.isin(kept, stream.targets[: stream.saved]).all()


@pytest.mark.parametrize("name", STREAMS)
def test_a_model_goes_on_as_well_as_it_would_have(name):
    now, then = STREAMS[name]().scores(load(name))["next"], ANSWERS[name]["next"]
    assert now["rmse"] <= (1 + MARGIN) * then["rmse"]
    assert now["width"] <= (1 + MARGIN) * then["width"]
    assert now["coverage"] >= min(then["coverage"], 0.9) - COVERAGE_MARGINS["next"] - 1e-9


def test_models_answer_as_well_from_their_first_query():
    """One model's RMSE over so few rows is mostly luck, so those are pooled."""
    ratios = []
    for name, stream in STREAMS.items():
        now, then = stream().scores(load(name))["first"], ANSWERS[name]["first"]
        assert now["width"] <= (1 + MARGIN) * then["width"], name
        assert now["coverage"] >= min(then["coverage"], 0.9) - COVERAGE_MARGINS["first"] - 1e-9, (
            name
        )
        ratios.append(now["rmse"] / then["rmse"])
    assert np.mean(ratios) < 1.05


@pytest.mark.parametrize("name", STREAMS)
def test_a_model_that_was_opened_is_saved_again_without_loss(name, tmp_path):
    model, stream = load(name), STREAMS[name]()
    model.save(tmp_path / "again")
    rows = range(stream.saved, stream.saved + SPANS["first"])
    ours, theirs = (stream.play(one, rows) for one in (model, BayesianLWR.load(tmp_path / "again")))
    assert [(f.mu, f.sigma) for f in ours] == [(f.mu, f.sigma) for f in theirs]


def test_a_row_that_was_in_doubt_gets_its_own_stamp_if_the_leap_lasts():
    model = load("row-ahead")
    times = dict(model.contents().arrays)["rows.times"][-1] + 3600.0 * np.arange(LASTING_ROWS)
    for time in times[1:]:
        model.learn_one({"a": 0.5, "b": 0.5}, 1.7, t=time)
    stamps = dict(model.contents().arrays)["rows.stamps"][-LASTING_ROWS:]
    assert np.diff(stamps) == pytest.approx(1 / 120)


def test_the_bounds_that_were_found_still_hold():
    model = load("bounded")
    assert model.predict_dist_one({"a": 0.0, "b": 0.0}).quantile(0.001) == 0
    assert model.predict_dist_one({"a": 1.0, "b": 1.0}).quantile(0.999) == 100


def test_a_far_level_that_was_learned_is_still_believed():
    model, x = load("glitches"), {"a": 0.5, "b": 0.5}
    assert model.predict_one(x | {"valve": "bypass"}) == pytest.approx(412, abs=0.5)
    model.learn_one(x | {"valve": "bypass"}, 412.0)
    assert model.n_learned == ANSWERS["glitches"]["learned"] + 1
    assert model.predict_one(x | {"valve": "main"}) == pytest.approx(12, abs=0.2)


@pytest.mark.parametrize("name", ["self-tuning", "folded", "timed", "textbook"])
def test_a_model_keeps_its_rows_and_what_it_knew(name):
    model, facts = load(name), ANSWERS[name]
    assert (model.n_learned, model.n_distrusted) == (facts["learned"], facts["distrusted"])
    assert model.predict_one(X) == pytest.approx(4, abs=0.1)
    assert 0.05 < model.predict_dist_one(X).sigma < 0.2


@pytest.mark.parametrize(("name", "kind"), [("textbook", BayesianLWR), ("basis", BasisRegression)])
def test_the_textbook_and_basis_models_answer_as_they_did(name, kind):
    future = kind.load(FIXTURES / f"{name}.arrow").predict_dist_one(X)
    assert (future.mu, future.sigma) == pytest.approx((ANSWERS[name]["mu"], ANSWERS[name]["sigma"]))


def test_a_monitor_goes_on_watching():
    monitor = Monitor.load(FIXTURES / "monitor.arrow")
    for _ in range(30):
        monitor.learn_one(X, 4.5)
    assert len(monitor.events) == 1


@pytest.mark.parametrize(
    ("name", "rows"), [("normal", 100), ("watching", 250), ("open-event", 300)]
)
def test_a_monitor_goes_on_from_any_stage(rng, tmp_path, name, rows):
    """These learned y = 2a. The last has been 1 too high since row 260."""
    Monitor.load(FIXTURES / "monitors" / f"{name}.arrow").save(tmp_path / "again")
    monitor = Monitor.load(tmp_path / "again")
    assert monitor.alarm == (name == "open-event") and monitor.n_learned == min(rows, 200)
    for row in range(rows, 360):
        y = 2 * (a := rng.random()) + (260 <= row < 330) + rng.normal(0, 0.1)
        monitor.learn_one({"a": a}, y, t=60.0 * row)
    [event] = monitor.events
    assert (monitor.watching_from, event.start_row, event.end_row) == (200, 260, 330)
    assert event.size == pytest.approx(1, abs=0.1)


def test_a_job_of_monitors_goes_on_with_its_open_event():
    folder = FIXTURES / "monitors"
    found = scores("monitor", folder / "job-log-2.csv", "--model", folder / "job.arrow")
    [event] = found["events"]
    assert (event["target"], event["key"], found["watching"]) == ("y", "south", 4)
    assert (event["start_row"], event["end_row"]) == (341, 441)


def test_a_fleets_job_goes_on_without_flags(tmp_path):
    job, out = shutil.copy(FIXTURES / "job.arrow", tmp_path), tmp_path / "out.csv"
    command = shutil.which("streamlwr", path=Path(sys.executable).parent)
    log = FIXTURES / "job-log-2.csv"
    subprocess.run([command, "replay", log, "--model", job, "--out", out], check=True)
    assert pyarrow.csv.read_csv(out)["prediction"].to_pylist() == pytest.approx(
        pyarrow.csv.read_csv(log)["y"].to_pylist(), abs=0.5
    )
