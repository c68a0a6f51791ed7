import errno
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pyarrow as pa
import pytest
from helpers import DATA, command, read_arrow, refusal, scores, sensor_log, write_arrow
from runs_helpers import melted

from streamlwr import BayesianLWR
from streamlwr.adapters import Fleet, TextOptions, replay
from streamlwr.adapters.logs import formats
from streamlwr.adapters.replaying import checkpoint, saver
from streamlwr.adapters.replaying import running as replaying

FORMAT_1 = DATA / "format-1"
ROWS = 12_000
# The command, saving after every small batch
EAGER = "from streamlwr.adapters.replaying import checkpoint; checkpoint.INTERVAL = 0"
EAGER += "; from streamlwr.adapters.logs import formats; formats.BATCH_ROWS = 1000"
EAGER += "; from streamlwr.adapters.cli.commands import main; main()"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "BATCH_ROWS", 1000)
    log = write_arrow(tmp_path / "log.arrow", sensor_log(ROWS, keys=["p", "q", "r"]), 1000)
    files = ["--out", tmp_path / "out.arrow", "--checkpoint", tmp_path / "run.checkpoint"]
    return ["replay", log, "--target", "y", "--delay", "30h", *files]


def assert_finishes_as_if_unbroken(run, tmp_path):
    resumed = scores(*run)
    whole = scores(*run[:6], "--out", tmp_path / "whole.arrow")
    assert 0 < resumed["resumed_from"] < ROWS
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
        while not (journal.exists() and journal.stat().st_size > 30 * ROWS):
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == status and not (tmp_path / "out.arrow").exists()
    assert_finishes_as_if_unbroken(run, tmp_path)


def test_a_replay_that_ran_out_of_disk_goes_on(run, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    BayesianLWR().predict_one({})  # Compiled first, so that the limit falls on the replay.
    result = subprocess.run(
        [sys.executable, "-c", EAGER, *run], preexec_fn=limit, capture_output=True, text=True
    )
    assert result.returncode == 1 and "go on from the checkpoint" in result.stderr
    assert_finishes_as_if_unbroken(run, tmp_path)


@pytest.mark.parametrize("key", [None, "station"])
def test_models_and_waiting_labels_are_restored(tmp_path, monkeypatch, key):
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    monkeypatch.setattr(replaying, "CHECKPOINTED_ROUND_ROWS", 800)
    monkeypatch.setattr(formats, "BATCH_ROWS", 800)
    log = write_arrow(tmp_path / "log", sensor_log(3000, keys=["p", "q"]))

    def crash(rows, share):
        if rows > 1000:
            raise KeyboardInterrupt

    def play(name, **options):
        files = {"out": tmp_path / f"{name}.arrow", "save": tmp_path / name}
        return replay(log, BayesianLWR(), "y", delay=7, key=key, **files, **options)

    with pytest.raises(KeyboardInterrupt):
        play("broken", checkpoint=tmp_path / "checkpoint", progress=crash)
    assert 0 < play("broken", checkpoint=tmp_path / "checkpoint").resumed_from < 3000
    assert play("again", checkpoint=tmp_path / "checkpoint").resumed_from == 3000
    play("whole")
    for name in ("broken", "again"):
        assert read_arrow(tmp_path / f"{name}.arrow") == read_arrow(tmp_path / "whole.arrow")
        assert (tmp_path / name).read_bytes() == (tmp_path / "whole").read_bytes()


def awkward_logs(kind):
    """Their new rows cannot be told from the old ones by their times and values alone."""
    table = sensor_log(300)
    if kind == "stations":
        return [table, sensor_log(300, seed=1)], {}
    if kind == "unsorted":
        return [pa.concat_tables([table[200:], table[:200]])], {"horizon": 3}
    if kind == "long":
        return [melted(table), melted(sensor_log(300, seed=1))], {"long": "tag,value"}
    return [pa.table({"a": np.zeros(300), "y": np.ones(300)})], {}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("flag", ["save_every", "checkpoint"])
@pytest.mark.parametrize("kind", ["stations", "unsorted", "long", "idle"])
def test_either_flag_resumes_any_log_exactly(tmp_path, monkeypatch, kind, flag):
    monkeypatch.setattr(checkpoint, "INTERVAL", 1e-6)
    monkeypatch.setattr(saver, "PAUSES", 0)
    monkeypatch.setattr(formats, "BATCH_ROWS", 50)
    tables, job = awkward_logs(kind)
    logs = [write_arrow(tmp_path / f"log-{at}", table, 50) for at, table in enumerate(tables)]
    resuming = {flag: 1 if flag == "save_every" else tmp_path / "checkpoint"}

    def play(name, fatal=np.inf, **options):
        def crash(_, share):
            if share > fatal:
                raise KeyboardInterrupt

        files = {"out": tmp_path / f"{name}.csv", "save": tmp_path / name, "progress": crash}
        return replay(logs, BayesianLWR(bandwidth=1), "y", delay=2, **job, **files, **options)

    for share in (0.4, 0.8):
        with pytest.raises(KeyboardInterrupt):
            play("broken", share, **resuming)
    if flag == "save_every":  # A run that is stopped before it is back at its place loses nothing.
        (stop := threading.Event()).set()
        assert play("broken", stop=stop, **resuming).skipped
    resumed, whole = play("broken", **resuming), play("whole")
    assert resumed.rows + resumed.skipped == whole.rows and (
        resumed.resumed_from or resumed.skipped
    )
    assert (tmp_path / "broken.csv").read_text() == (tmp_path / "whole.csv").read_text()
    assert scores("inspect", tmp_path / "broken") == scores("inspect", tmp_path / "whole")


def test_a_stopped_job_goes_on_with_a_log_that_has_grown(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "BATCH_ROWS", 50)
    table, stop = sensor_log(300), threading.Event()
    options = {"target": "y", "save": tmp_path / "model", "save_every": 50}
    log = write_arrow(tmp_path / "log", table[:200], 50)
    first = replay(log, progress=lambda *_: stop.set(), stop=stop, **options)
    second = replay(write_arrow(log, table, 50), **options)
    assert 0 < first.rows == second.skipped == 300 - second.rows < 200


@pytest.mark.parametrize("flag", ["save", "checkpoint"])
def test_a_second_run_may_not_replace_the_same_file(tmp_path, flag):
    log, path = write_arrow(tmp_path / "log", sensor_log(50)), tmp_path / "file"
    second, told = ["replay", log, "--target", "y", f"--{flag}", path], []
    replay(log, target="y", progress=lambda *_: told.append(refusal(*second)), **{flag: path})
    assert f"another run is saving to {path}" in told[0]
    assert scores(*second)["rows"] == 50 and not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("flag", ["--save", "--out", "--checkpoint"])
def test_a_full_disk_is_told_with_the_name_of_the_file(tmp_path, monkeypatch, flag):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    log, path = write_arrow(tmp_path / "log", sensor_log(50)), tmp_path / "file.arrow"
    monkeypatch.setattr(os, "fsync", full)
    result = command("replay", log, "--target", "y", flag, path)
    assert result.exit_code == 1 and f"No space left on device: '{path}" in result.stderr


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


def test_joins_and_several_targets_are_resumed(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    table = sensor_log(400)
    logs = [write_arrow(tmp_path / f"{i}", table[i : i + 200].drop_columns("y")) for i in (0, 200)]
    labels = write_arrow(tmp_path / "labels", table[::5].select(["time", "y"]))

    def crash(rows, share):
        if rows > 200:
            raise KeyboardInterrupt

    def play(**options):
        out = tmp_path / "out.arrow"
        summary = replay(logs, target="y,b", labels=labels, horizon="2h", out=out, **options)
        return read_arrow(out), summary.learned, summary.targets["y"].rmse, summary.resumed_from

    with pytest.raises(KeyboardInterrupt):
        play(checkpoint=tmp_path / "checkpoint", progress=crash)
    assert play(checkpoint=tmp_path / "checkpoint") == (*play()[:3], 200)


@pytest.mark.parametrize(
    ("name", "parameters", "key"),
    [("checkpoint", {}, None), ("checkpoint-textbook-fleet", {"bandwidth": 0.2}, "station")],
)
def test_a_checkpoint_of_format_1_goes_on(tmp_path, name, parameters, key):
    for suffix in ("", ".rows"):
        shutil.copy(FORMAT_1 / f"{name}.arrow{suffix}", tmp_path / f"checkpoint{suffix}")
    logs = [FORMAT_1 / f"checkpoint-log-{part}.arrow" for part in (1, 2)]
    own = {"features": ["a", "b"], "delay": 5, "key": key, "checkpoint": tmp_path / "checkpoint"}

    def play(logs=logs, parameters=parameters, **options):
        return replay(logs, BayesianLWR(**parameters), "y", **own | options)

    for other, named in (
        ({"logs": logs[::-1]}, "log"),
        ({"delay": 6}, "delay"),
        ({"features": ["a"]}, "list of features"),
        ({"text": TextOptions(missing=["-1"])}, "way of reading"),
        ({"parameters": parameters | {"degree": 2}}, "starting model"),
        ({"confidence_level": 0.5}, "starting model"),
    ):
        with pytest.raises(ValueError, match=f"different {named}"):
            play(**other)
    summary, unbroken = play(out=(out := tmp_path / "out.arrow")), play(checkpoint=None)
    assert (summary.resumed_from, summary.rows) == (300, unbroken.rows)
    assert summary.learned + summary.distrusted == summary.rows == play().resumed_from
    answers = json.loads((FORMAT_1 / "answers.json").read_text())[name]["last_predictions"]
    # The textbook model answers as it did, and the self-tuning one to within the noise.
    expected = pytest.approx(answers, abs=1e-9 if key else 0.15)
    assert read_arrow(out)["prediction"][-len(answers) :].to_pylist() == expected


def test_a_fleet_of_format_1_goes_on(tmp_path):
    before = {key: model.n_learned for key, model in Fleet.load(FORMAT_1 / "fleet.arrow").items()}
    flags = ["--target", "y", "--key", "station", "--save", tmp_path / "fleet"]
    log = write_arrow(tmp_path / "log", sensor_log(40, keys=[next(iter(before))]))
    summary = scores("replay", log, "--model", FORMAT_1 / "fleet.arrow", *flags)
    after = {key: model.n_learned for key, model in Fleet.load(tmp_path / "fleet").items()}
    assert list(after) == list(before) and summary["scored"] + summary["left_out"] == 40
    assert sum(after.values()) - sum(before.values()) == summary["learned"] > 0
