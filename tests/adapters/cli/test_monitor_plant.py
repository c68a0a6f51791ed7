"""`streamlwr monitor` with no target."""

import json
import threading
import time

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from helpers import command, read_arrow, refusal, scores, write_arrow

from streamlwr import PlantMonitor
from streamlwr.adapters import replay

METER = "<b>meter</b>"
JOB = "--normal-until", 400, "--inputs", "load"


@pytest.fixture
def table(rng, tmp_path, monkeypatch):
    """The meter is 1 too high in rows 600 to 699."""
    monkeypatch.chdir(tmp_path)
    rows, load = np.arange(900), rng.random(900)
    a, b, c = load + rng.normal(size=900) + rng.normal(0, 0.05, (3, 900))
    times = np.datetime64("2024-03-10", "us") + rows * np.timedelta64(1, "h")
    return pa.table({"time": times, "Load": load, "in": a, METER: b + (rows // 100 == 6), "out": c})


def test_an_event_is_printed_written_and_reported(table, tmp_path):
    log = write_arrow("log", table)
    files = "--events", "e.csv", "--out", "o.arrow", "--report", "r.html"
    found = scores("monitor", log, *JOB, *files)
    [event] = found["events"]
    assert (event["target"], event["causes"][0], event["kind"]) == (None, METER, "shift")
    assert (event["start_time"], found["problems"]) == ("2024-04-04T00:00:00", [])
    assert pyarrow.csv.read_csv("e.csv")["causes"][0].as_py() == ", ".join(event["causes"])
    out = read_arrow("o.arrow")
    assert out.column_names == ["time", "score", "alarm"]
    assert np.flatnonzero(out["alarm"])[0] == event["raised_row"] == 602
    page = (tmp_path / "r.html").read_text()
    assert "Which sensors took part" in page and "<h3>&lt;b&gt;meter" in page and METER not in page
    assert f"{METER} +" in command("monitor", log, *JOB).stdout


@pytest.mark.parametrize(("rows", "headline"), [(590, "All normal"), (300, "nothing was watched")])
def test_a_report_without_events(table, tmp_path, rows, headline):
    scores("monitor", write_arrow("log", table[:rows]), *JOB, "--report", "r.html")
    assert headline in (tmp_path / "r.html").read_text()


def test_the_report_leads_with_a_long_fault_and_not_a_larger_blip(table, tmp_path):
    blip = table["in"].to_numpy() + 1.5 * (np.arange(900) // 10 == 80)
    log = write_arrow("log", table.set_column(2, "in", [blip]))
    assert len(scores("monitor", log, *JOB, "--report", "r.html")["events"]) == 2
    assert "One began at row 601" in (tmp_path / "r.html").read_text()


def test_day_by_day_is_one_run(table):
    whole, outputs = scores("monitor", write_arrow("log", table), *JOB, "--out", "w.arrow"), []
    for start, stop in ((0, 350), (350, 601), (601, 650), (0, 900)):
        job = ("--model", "m") if outputs else JOB
        files = "--save", "m", "--out", "o.arrow", *("--report", "r.html") * (start == 601)
        last = scores("monitor", write_arrow("part", table[start:stop]), *job, *files)
        outputs.append(read_arrow("o.arrow"))
    assert last["events"] == whole["events"] != [] and last["skipped"] == 650
    assert pa.concat_tables(outputs).equals(read_arrow("w.arrow"))
    assert scores("inspect", "m")["events"] == len(PlantMonitor.load("m").events) == 1


def test_each_key_is_a_plant(table):
    keys = np.where(np.arange(900) % 2, "south", "north")
    healthy = np.where(keys == "south", table[METER], table["in"].to_numpy() + table["out"])
    table = table.set_column(3, METER, [healthy]).append_column("site", [keys])
    flags = "--normal-until", "2024-04-01", "--key", "site", "--report", "r.html", "--save", "m"
    [event] = scores("monitor", write_arrow("log", table), *flags)["events"]
    assert (event["key"], event["cause"], event["start_row"]) == ("south", METER, 601)


def test_a_long_log(table):
    names = table.column_names[1:]
    parts = [pa.table({"time": table["time"], "tag": [n] * 900, "value": table[n]}) for n in names]
    log = write_arrow("log", pa.concat_tables(parts).sort_by("time"))
    [event] = scores("monitor", log, *JOB, "--long", "tag,value", "--every", "1h")["events"]
    assert (event["cause"], event["start_time"]) == (METER, "2024-04-04T00:00:00")
    assert "--every" in refusal("monitor", log, *JOB, "--long", "tag,value")


def test_a_live_run_publishes_an_event_when_it_is_raised(table, tmp_path):
    pyarrow.csv.write_csv(table[:650], "live.csv")
    stop, events = threading.Event(), tmp_path / "e.jsonl"
    options = {"follow": True, "events": events, "stop": stop}
    run = threading.Thread(target=replay, args=("live.csv", PlantMonitor(400)), kwargs=options)
    run.start()
    try:
        deadline = time.monotonic() + 120
        while not (events.exists() and events.read_text()) and time.monotonic() < deadline:
            assert run.is_alive()
            time.sleep(0.05)
        assert run.is_alive() and json.loads(events.read_text())["cause"] == METER
    finally:
        stop.set()
        run.join()


def test_what_is_not_watched_is_said(table):
    dead = pa.array(table["out"].to_numpy(), mask=np.arange(900) >= 800)
    log = write_arrow("log", table.set_column(4, "out", dead).append_column("shift", [["a"] * 900]))
    found = scores("monitor", log, *JOB, "--inputs", "wind", "--save", "m")
    assert [p.rpartition(": ")[2] for p in found["problems"]] == ["wind", "out", "shift"]
    assert found["silent"] == [{"key": None, "sensor": "out"}]
    assert "leave out --delay" in refusal("monitor", log, *JOB, "--delay", 3)
    assert "--features" in refusal("monitor", log, *JOB, "--target", "in")
    assert "give --target" in refusal("monitor", log, *JOB, "--degree", 2)
    assert "leave out --inputs" in refusal("monitor", log, "--model", "m", "--inputs", "in")
    assert "streamlwr monitor" in refusal("predict", log, "--model", "m")
