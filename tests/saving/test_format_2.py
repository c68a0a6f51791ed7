"""Files saved in format 2, of y = 2a + (3 if mode is "on") with noise of sd 0.1. Never remake."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.csv
import pytest
from helpers import DATA, scores

from streamlwr import BasisRegression, BayesianLWR, Monitor

FIXTURES = DATA / "format-2"
ANSWERS = json.loads((FIXTURES / "answers.json").read_text())
X = {"a": 0.5, "mode": "on", "spare": 0.0}


@pytest.mark.parametrize(
    "name", ["self-tuning", "folded", "timed", "textbook", "earlier-parts/timed"]
)
def test_a_model_keeps_its_rows_and_what_it_knew(name):
    model, facts = BayesianLWR.load(FIXTURES / f"{name}.arrow"), ANSWERS[Path(name).name]
    assert (model.n_learned, model.n_distrusted) == (facts["learned"], facts["distrusted"])
    assert model.predict_one(X) == pytest.approx(4, abs=0.1)
    assert 0.05 < model.predict_dist_one(X).sigma < 0.2


@pytest.mark.parametrize(("name", "kind"), [("textbook", BayesianLWR), ("basis", BasisRegression)])
def test_the_textbook_and_basis_models_answer_as_they_did(name, kind):
    future = kind.load(FIXTURES / f"{name}.arrow").predict_dist_one(X)
    assert (future.mu, future.sigma) == pytest.approx((ANSWERS[name]["mu"], ANSWERS[name]["sigma"]))


@pytest.mark.parametrize("name", ["monitor", "earlier-parts/monitor"])
def test_a_monitor_goes_on_watching(name):
    monitor = Monitor.load(FIXTURES / f"{name}.arrow")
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
