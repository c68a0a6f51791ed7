"""Jobs and checkpoints of formats 2 and 3, after 80 of a log's 120 rows. Never remake them."""

import shutil

import pyarrow.csv
import pytest
from helpers import DATA, scores

from streamlwr import BayesianLWR
from streamlwr.adapters import replay

LOGS = DATA / "format-2/jobs"
LOG = pyarrow.csv.read_csv(LOGS / "log.csv")  # y = 2a, with noise of sd 0.1


@pytest.fixture(params=[2, 3])
def saved(request):
    return DATA / f"format-{request.param}/jobs"


def labels_in(path):
    found = scores("inspect", path)
    return found["learned"] + found["distrusted"], found["pending"]


@pytest.mark.filterwarnings("ignore:.*only a sample")
@pytest.mark.parametrize("start", [0, 50, 80])
@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("delay", (74, 6), (114, 6)),
        ("fleet", (72, 8), (112, 8)),
        ("horizon", (78, 2), (118, 2)),
        ("untimed", (76, 4), (116, 4)),
        ("thinned", (80, 0), (120, 0)),
        ("labels", (25, 2), (38, 2)),
        ("long", (74, 6), (114, 6)),
    ],
)
def test_a_job_goes_on_and_learns_no_row_twice(tmp_path, saved, name, before, after, start):
    if name == "thinned" and saved != LOGS:
        pytest.skip("Only format 2 kept a sample of a timed log's rows")
    job, out = shutil.copy(saved / f"{name}.arrow", tmp_path), tmp_path / "out.csv"
    log, options = LOG, {"save": job}
    if name == "long":
        log, start = pyarrow.csv.read_csv(LOGS / "long.csv"), 2 * start
    elif name == "labels":
        log, options["labels"] = LOG.drop_columns("y"), LOGS / "lab.csv"
    elif name == "untimed":
        log = LOG.select(["a", "y"])
    assert labels_in(job) == before
    assert replay(log[start:], job, out=out, **options).rows == 40
    assert labels_in(job) == after
    if name != "horizon":
        predictions = pyarrow.csv.read_csv(out)["prediction"].to_numpy()
        assert predictions == pytest.approx(2 * LOG["a"][80:].to_numpy(), abs=0.3)
    assert replay(log, job, **options).rows == 0
    assert labels_in(job) == after and scores("inspect", job)["rows_read"] == len(log)


@pytest.mark.parametrize(
    ("name", "parameters", "key"),
    [("checkpoint", {}, None), ("checkpoint-fleet", {"bandwidth": 0.3}, "station")],
)
def test_a_checkpoint_goes_on(tmp_path, saved, name, parameters, key):
    for suffix in ("", ".rows"):
        shutil.copy(saved / f"{name}.arrow{suffix}", tmp_path / f"checkpoint{suffix}")

    def play(parameters):
        logs, options = [LOGS / "log-1.csv", LOGS / "log-2.csv"], {"features": "a", "delay": 3}
        model, checkpoint = BayesianLWR(**parameters), tmp_path / "checkpoint"
        return replay(logs, model, "y", key=key, checkpoint=checkpoint, **options)

    with pytest.raises(ValueError, match="different starting model"):
        play(parameters | {"degree": 2})
    summary = play(parameters)
    assert (summary.resumed_from, summary.rows) == (80, 120)
    models = summary.fleet.values() if key else [summary.model]
    assert sum(model.n_learned + model.n_distrusted for model in models) == 120
