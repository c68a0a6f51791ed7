import resource
import signal
import subprocess
import sys
import time

import pytest
from helpers import read_arrow, refusal, scores, sensor_log, write_arrow

from streamlwr import BayesianLWR
from streamlwr.adapters import replay
from streamlwr.adapters.replaying import checkpoint
from streamlwr.adapters.replaying import run as replaying

# The command, saving after every batch
EAGER = "from streamlwr.adapters.replaying import checkpoint; checkpoint.INTERVAL = 0"
EAGER += "; from streamlwr.adapters.cli.commands import main; main()"


@pytest.fixture
def run(tmp_path):
    log = write_arrow(tmp_path / "log.arrow", sensor_log(90_000, keys=["p", "q", "r"]), 5000)
    files = ["--out", tmp_path / "out.arrow", "--checkpoint", tmp_path / "run.checkpoint"]
    return ["replay", log, "--target", "y", "--delay", "30h", *files]


def assert_finishes_as_if_unbroken(run, tmp_path):
    resumed = scores(*run)
    whole = scores(*run[:6], "--out", tmp_path / "whole.arrow")
    assert 0 < resumed["resumed_from"] < 90_000
    assert (tmp_path / "out.arrow").read_bytes() == (tmp_path / "whole.arrow").read_bytes()
    assert all(
        resumed[key] == whole[key] for key in ("rows", "learned", "rmse", "coverage", "baselines")
    )
    assert not list(tmp_path.glob(".*partial"))


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_replay_goes_on(run, tmp_path, stop, status):
    journal = tmp_path / "run.checkpoint.rows"
    with subprocess.Popen(
        [sys.executable, "-c", EAGER, *run], stderr=subprocess.PIPE, text=True
    ) as process:
        while not (journal.exists() and journal.stat().st_size > 1.2e6):
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == status and not (tmp_path / "out.arrow").exists()
    assert_finishes_as_if_unbroken(run, tmp_path)


def test_a_replay_that_ran_out_of_disk_goes_on(run, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4_000_000, 4_000_000))

    BayesianLWR().predict_one({})  # Compiled first, so that the limit falls on the replay.
    result = subprocess.run(
        [sys.executable, "-c", EAGER, *run], preexec_fn=limit, capture_output=True, text=True
    )
    assert result.returncode == 1 and "go on from the checkpoint" in result.stderr
    assert_finishes_as_if_unbroken(run, tmp_path)


@pytest.mark.parametrize("key", [None, "station"])
def test_models_and_waiting_labels_are_restored(tmp_path, monkeypatch, key):
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    monkeypatch.setattr(replaying, "CHECKPOINTED_ROUND_ROWS", 8000)
    log = write_arrow(tmp_path / "log", sensor_log(30_000, keys=["p", "q"]))

    def crash(rows, share):
        if rows > 10_000:
            raise KeyboardInterrupt

    def play(name, **options):
        files = {"out": tmp_path / f"{name}.arrow", "save": tmp_path / name}
        return replay(log, BayesianLWR(), "y", delay=7, key=key, **files, **options)

    with pytest.raises(KeyboardInterrupt):
        play("broken", checkpoint=tmp_path / "checkpoint", progress=crash)
    assert 0 < play("broken", checkpoint=tmp_path / "checkpoint").resumed_from < 30_000
    assert play("again", checkpoint=tmp_path / "checkpoint").resumed_from == 30_000
    play("whole")
    for name in ("broken", "again"):
        assert read_arrow(tmp_path / f"{name}.arrow") == read_arrow(tmp_path / "whole.arrow")
        assert (tmp_path / name).read_bytes() == (tmp_path / "whole").read_bytes()


def test_another_runs_checkpoint_is_refused(tmp_path):
    log = write_arrow(tmp_path / "log", sensor_log(200))
    run = ["replay", log, "--target", "y", "--checkpoint", tmp_path / "checkpoint"]
    assert scores(*run)["resumed_from"] == 0
    for flags, named in (
        (["--delay", 3], "delay"),
        (["--features", "a"], "features"),
        (["--degree", 2], "parameter"),
        (["--confidence-level", 0.5], "confidence level"),
    ):
        assert named in refusal(*run, *flags)
    (tmp_path / "checkpoint.rows").write_bytes(b"")
    assert "damaged" in refusal(*run)
    write_arrow(log, sensor_log(200, seed=1))
    assert "different log" in refusal(*run)
