"""Live feeds: pipes, growing files, saving as it goes, and a real broker."""

import csv
import errno
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import threading
import types

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from helpers import command, read_arrow, scores, sensor_log
from runs_helpers import answer, json_lines, live, service, wait_until, whole, write_csv

from streamlwr import BayesianLWR
from streamlwr.adapters import replay
from streamlwr.adapters.replaying import output, shelf

LOG = sensor_log(60, keys=["p", "q", "r"])
PLAIN = LOG.drop_columns("station")


def test_json_lines_are_answered_one_by_one_and_bad_ones_passed_over(tmp_path):
    expected, _ = whole(tmp_path, LOG, "--target", "y", "--key", "station")
    answers = []
    with service("replay", "-", "--target", "y", "--key", "station", "--out", "-") as process:
        for at, line in enumerate(json_lines(LOG)):
            answers.append(json.loads(answer(process, '{"a": 0.\n' * (at == 30) + line)))
        rest, messages = process.communicate()
    assert [row["prediction"] for row in answers] == expected["prediction"].to_pylist()
    assert list(answers[0]) == expected.column_names and answers[1]["time"] == "2024-03-10T01:00:00"
    assert process.returncode == 0 and not rest
    assert "line 31" in messages and "1 bad line" in messages


def test_the_answers_come_in_the_logs_format_unless_another_is_named(tmp_path):
    log = write_csv(tmp_path / "log.csv", PLAIN)
    flags = ["replay", log, "--target", "y", "--out", "-"]
    as_csv = list(csv.DictReader(command(*flags).stdout.splitlines()))
    as_json = list(map(json.loads, command(*flags, "--format", "jsonl").stdout.splitlines()))
    as_arrow = pa.ipc.open_stream(command(*flags, "--format", "arrow").stdout_bytes).read_all()
    assert float(as_csv[-1]["upper"]) == as_json[-1]["upper"] == as_arrow["upper"][-1].as_py()
    assert (as_csv[0]["prediction"], as_json[0]["prediction"]) == ("", None)


def test_a_stopped_pipe_shows_its_invalid_labels_and_keeps_its_output(tmp_path):
    out, saved = tmp_path / "out.csv", tmp_path / "model"
    table = PLAIN.set_column(3, "y", pc.if_else(np.arange(60) >= 58, 1e200, PLAIN["y"]))
    flags = ["--target", "y", "--bandwidth", 1, "--delay", 5, "--out", out, "--save", saved]
    with service("replay", "-", *flags) as process:
        process.stdin.writelines(json_lines(table))
        process.stdin.flush()
        wait_until(lambda: out.exists() and out.read_text().count("\n") == 61, process)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 130
        assert "row 60: the target 'y'" in process.stderr.read()
    assert scores("inspect", saved)["pending"] == 4
    assert replay(sensor_log(70)[60:], saved).learned == 8


def test_a_row_that_the_model_refuses_stops_no_live_feed(tmp_path):
    table = PLAIN.set_column(1, "a", pc.if_else(np.arange(60) == 20, np.inf, PLAIN["a"]))
    summary = replay(
        live(table, 7), BayesianLWR(bandwidth=1), "y", out=(out := tmp_path / "o.arrow")
    )
    assert (summary.rows, summary.learned, summary.bad_lines) == (60, 59, 1)
    assert read_arrow(out)["prediction"].null_count == 2


def test_a_live_feed_that_fails_keeps_its_output_and_its_model(tmp_path):
    def batches():
        yield from PLAIN[:20].to_batches(5)
        raise OSError("the line is down")

    files = {"out": tmp_path / "out.parquet", "save": tmp_path / "model"}
    with pytest.raises(ValueError, match="the line is down"):
        replay(pa.RecordBatchReader.from_batches(PLAIN.schema, batches()), target="y", **files)
    assert len(pq.read_table(files["out"])) == replay(PLAIN, files["save"]).skipped == 20


def test_a_live_fleet_may_be_larger_than_what_is_kept_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(shelf, "OPEN_BYTES", 0)
    ours, theirs = (replay(log, target="y", key="station", delay=2) for log in (live(LOG, 2), LOG))
    assert ours.rmse == pytest.approx(theirs.rmse) and list(ours.fleet) == list(theirs.fleet)
    assert ours.fleet["q"].predict_one({"a": 0.5}) == theirs.fleet["q"].predict_one({"a": 0.5})


def test_a_pipe_closed_on_windows_ends_the_run_and_keeps_the_model(tmp_path, monkeypatch):
    def write(data):
        if not closed:
            raise OSError(errno.EINVAL, "Invalid argument")

    closed, pipe = [], types.SimpleNamespace(write=write, flush=lambda: None)
    monkeypatch.setattr(output, "disconnect", closed.append)
    monkeypatch.setattr(
        output, "sys", types.SimpleNamespace(stdout=types.SimpleNamespace(buffer=pipe))
    )
    with pytest.warns(UserWarning, match="standard output was closed"):
        replay(live(PLAIN, 10), target="y", out="-", save=tmp_path / "model")
    assert scores("inspect", tmp_path / "model")["rows_read"] == 10


@pytest.mark.parametrize(("name", "key"), [("out.csv", []), ("out.arrow", ["--key", "station"])])
def test_after_a_kill_the_same_command_loses_nothing(tmp_path, name, key):
    header, *lines = write_csv(log := tmp_path / "log.csv", LOG).read_text().splitlines(True)
    job, out, saved = ["--target", "y", "--delay", "4h", *key], tmp_path / name, tmp_path / "model"
    scores("replay", log, *job, "--out", expected := tmp_path / f"whole-{name}")
    flags = [*job, "--follow", "--out", out, "--model", saved, "--save", saved, "--save-every", 20]

    def has_saved(rows):
        return saved.exists() and scores("inspect", saved)["rows_read"] == rows

    log.write_text(header + "".join(lines[:25]))
    with service("replay", log, *flags) as process:
        wait_until(lambda: has_saved(25), process)
        with open(log, "a") as file:
            file.write("".join(lines[25:35]) + lines[35][:30])
        wait_until(lambda: key or out.read_text().count("\n") == 36, process)
    with open(log, "a") as file:
        file.write(lines[35][30:] + "".join(lines[36:]))
    with service("replay", log, *flags, "--json") as process:
        wait_until(lambda: has_saved(60), process)
        process.terminate()
        assert json.loads(process.stdout.read())["skipped"] == 25
    read = read_arrow if key else type(out).read_text
    assert read(out) == read(expected)


@pytest.mark.parametrize("named", ["log.csv", "."])
def test_a_rotation_between_two_runs_is_warned_of_and_can_be_made_good(tmp_path, named):
    (folder := tmp_path / "logs").mkdir()
    log, old = folder / "log.csv", folder / "log.csv.1"

    def followed(logs, rows):
        stop = threading.Event()
        options = {"follow": True, "save": tmp_path / "model", "save_every": 100, "stop": stop}
        return replay(logs, target="y", progress=lambda n, _: n >= rows and stop.set(), **options)

    for stop in (10, 20):
        write_csv(log, PLAIN[:stop])
        assert not followed(folder / named, 10).problems
    write_csv(log, PLAIN[:30]).rename(old)
    write_csv(log, PLAIN[30:40])
    with pytest.warns(UserWarning, match="not the file that the last run was reading"):
        assert followed(folder / named, 10).rows == 10
    write_csv(log, PLAIN[30:45])
    summary = followed([old, folder / named], 15)
    assert (summary.rows, summary.skipped, summary.problems) == (15, 30, [])


def test_an_idle_service_saves_and_takes_labels_as_they_are_added(tmp_path):
    header, *lines = (
        write_csv(log := tmp_path / "log.csv", PLAIN.drop_columns("y")).read_text().splitlines(True)
    )
    log.write_text(header + "".join(lines[:30]))
    (labels := tmp_path / "lab.csv").write_text("time,y\n2024-03-10 05:00:17,1.5\n")
    saved, stop = tmp_path / "model", threading.Event()

    def plant():
        try:
            for _ in range(24_000):
                if stop.wait(0.01) or saved.exists():
                    break
            labels.write_text(labels.read_text() + "2024-03-10 20:00:17,1.6\n")
            with open(log, "a") as file:
                file.writelines(lines[30:])
            stop.wait(30)
        finally:
            stop.set()

    (thread := threading.Thread(target=plant)).start()
    options = {"labels": labels, "follow": True, "save": saved, "save_every": "300ms", "stop": stop}
    try:
        summary = replay(
            log, target="y", progress=lambda rows, _: rows == 60 and stop.set(), **options
        )
    finally:
        stop.set()
        thread.join()
    assert (summary.rows, summary.learned) == (60, 2)


@pytest.fixture
def broker(tmp_path):
    """The arguments that reach a Mosquitto on loopback, and its log."""
    program = shutil.which("mosquitto", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
    if not (program and shutil.which("mosquitto_sub")):
        pytest.skip("Mosquitto is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (config := tmp_path / "mosquitto.conf").write_text(
        f"listener {port} 127.0.0.1\nallow_anonymous true\nlog_type all\n"
    )
    with (
        open(log := tmp_path / "broker.log", "w") as file,
        subprocess.Popen([program, "-c", config], stderr=file) as process,
    ):
        try:
            wait_until(lambda: "running" in log.read_text(), process)
            yield ["-h", "127.0.0.1", "-p", str(port), "-q", "1"], log
        finally:
            process.kill()


def test_a_broker_needs_only_its_own_clients(broker, tmp_path):
    (address, log), pipe = broker, subprocess.PIPE
    expected, _ = whole(tmp_path, PLAIN, "--target", "y")

    def subscriber(topic):
        return subprocess.Popen(
            ["mosquitto_sub", *address, "-t", topic, "-C", "60", "-W", "240"], stdout=pipe
        )

    with (
        subscriber("answers") as answers,
        subscriber("sensors") as sensors,
        service("replay", "-", "--target", "y", "--out", "-", stdin=sensors.stdout) as ours,
        subprocess.Popen(
            ["mosquitto_pub", *address, "-t", "answers", "-l"], stdin=ours.stdout
        ) as last,
    ):
        try:
            wait_until(lambda: log.read_text().count("Sending SUBACK") == 2, ours)
            publish = ["mosquitto_pub", *address, "-t", "sensors", "-l"]
            subprocess.run(publish, input="".join(json_lines(PLAIN)), text=True, check=True)
            got = [json.loads(line)["prediction"] for line in answers.stdout]
            assert got == expected["prediction"].to_pylist() and ours.wait() == 0
        finally:
            for process in (answers, sensors, last):
                process.kill()


def test_lone_rows_are_remembered_and_reported_as_a_file_of_them_is(tmp_path):
    """They are bundled for both, and a feature's type changes whenever it is unknown."""
    table = sensor_log(300)
    table = table.set_column(1, "a", pc.if_else(np.arange(300) % 70 == 9, None, table["a"]))
    pages = []
    for name, log in {"lone": live(table), "whole": table}.items():
        replay(log, target="y", save=tmp_path / name, report=(page := tmp_path / f"{name}.html"))
        assert replay(table, tmp_path / name).skipped == 300
        pages.append(re.sub(r"data:image[^\"]*|[\d,]+ rows per second", "", page.read_text()))
    assert pages[0] == pages[1]
