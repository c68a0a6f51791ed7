import json
import threading
import time

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from helpers import command, read_arrow, refusal, scores, sensor_log, write_arrow

from streamlwr import Monitor
from streamlwr.adapters import replay


def faulty(table, start, stop, size, where=True):
    rows = np.arange(len(table))
    y = table["y"].to_numpy() + size * ((start <= rows) & (rows < stop) & where)
    return table.set_column(table.column_names.index("y"), "y", [y])


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_arrow(tmp_path / "log", faulty(sensor_log(1200), 800, 1000, -1))


def test_events_come_with_their_rows_times_and_size(log):
    flags = "monitor", log, "--target", "y", "--normal-until", "2024-04-04"
    [event] = scores(*flags, "--events", "e.csv", "--out", "o.arrow", "--report", "r.html")[
        "events"
    ]
    assert (event["target"], event["key"], event["start_row"], event["end_row"]) == (
        "y",
        None,
        800,
        1000,
    )
    assert event["start_time"] == "2024-04-12T08:00:00" and event["size"] == pytest.approx(
        -1, abs=0.05
    )
    [written] = pyarrow.csv.read_csv("e.csv").to_pylist()
    assert written["start_time"].isoformat() == event["start_time"]
    alarms = np.flatnonzero(read_arrow("o.arrow")["alarm"])
    assert alarms[0] == event["raised_row"] + 1 and 1000 <= alarms[-1] < 1010
    assert "1 event, none still open" in (log.parent / "r.html").read_text()
    assert "from 2024-04-12T08:00:00" in command(*flags).stdout


@pytest.mark.parametrize("flags", [(), ("--delay", "5h"), ("--time", "none", "--features", "a,b")])
def test_day_by_day_is_one_run(log, flags):
    job = "--target", "y", "--normal-until", 600, *flags
    whole, outputs = scores("monitor", log, *job, "--save", "w", "--out", "w.arrow"), []
    for start, stop in ((0, 350), (350, 802), (802, 900), (0, 1200)):
        part = write_arrow("part", read_arrow(log)[start:stop])
        last = scores(
            "monitor",
            part,
            *(("--model", "m") if outputs else job),
            "--save",
            "m",
            "--out",
            "o.arrow",
        )
        outputs.append(read_arrow("o.arrow"))
    assert last["events"] == whole["events"] != [] and last["skipped"] == 900
    assert pa.concat_tables(outputs).equals(read_arrow("w.arrow"))
    assert scores("inspect", "m")["events"] == len(Monitor.load("m").events) == 1


def test_each_key_has_a_monitor_and_events_name_the_log_s_rows(log):
    table = sensor_log(1500, keys=["north", "south"])
    write_arrow(log, faulty(table, 1200, 1500, 1, table["station"].to_numpy() == "south"))
    found = scores("monitor", log, "--target", "y", "--key", "station", "--normal-until", 400)
    [event] = found["events"]
    assert (event["key"], event["end_row"]) == ("south", None) and 1200 <= event["start_row"] < 1210


def test_a_biased_sensor_is_named_and_several_targets_make_one_of_each_file(log, rng):
    sensors = rng.normal(size=(1500, 1)) * [1, 2, 30, 1] + rng.normal(size=(1500, 4)) * [
        0.1,
        0.2,
        4,
        0.15,
    ]
    sensors[1200:, 1] += 0.8
    write_arrow(log, pa.table(dict(zip("abcd", sensors.T))))
    flags = "--target", "a,b,c,d", "--features", "a,b,c,d", "--normal-until", 1000
    found = scores("monitor", log, *flags, "--save", "m", "--out", "o.arrow", "--report", "r.html")
    events = [event for event in found["events"] if event["raised_row"] >= 1200]
    assert {event["cause"] for event in events} == {"b"} < {event["target"] for event in events}
    assert found["targets"]["b"]["events"][-1]["size"] == pytest.approx(0.8, abs=0.1)
    assert {"a_prediction", "d_alarm"} < {*read_arrow("o.arrow").column_names}
    assert (log.parent / "r.html").read_text().count("<article") == 4
    assert [*scores("inspect", "m")["targets"]] == [*"abcd"]


def test_a_replayed_model_can_be_watched(log):
    scores("replay", write_arrow("first", read_arrow(log)[:500]), "--target", "y", "--save", "m")
    [event] = scores("monitor", log, "--model", "m", "--normal-until", 200)["events"]
    assert event["start_row"] == 800


def test_a_monitor_with_no_job_predicts_without_a_target(log):
    table, monitor = read_arrow(log), Monitor(normal_until=100)
    monitor.learn_many(table.select(["a", "b"])[:120], table["y"][:120])
    monitor.save("m")
    scores("predict", write_arrow("part", table[:9]), "--model", "m", "--out", "o.arrow")
    assert {"prediction", "alarm"} < {*read_arrow("o.arrow").column_names}


def test_a_live_run_publishes_an_event_when_it_is_raised(log):
    pyarrow.csv.write_csv(read_arrow(log)[:900], "live.csv")
    stop, events = threading.Event(), log.parent / "e.jsonl"
    options = {"follow": True, "events": events, "stop": stop}
    run = threading.Thread(
        target=replay, args=("live.csv", Monitor(None, 600), "y"), kwargs=options
    )
    run.start()
    try:
        deadline = time.monotonic() + 120
        while not (events.exists() and events.read_text()) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert run.is_alive() and json.loads(events.read_text())["start_row"] == 800
    finally:
        stop.set()
        run.join()


def test_what_cannot_be_watched_is_said(log):
    flags = "monitor", log, "--target", "y"
    assert "--normal-until" in refusal(*flags)
    assert "number of rows" in refusal(*flags, "--normal-until", "soon")
    assert "--events must end in" in refusal(*flags, "--normal-until", 9, "--events", "e.txt")
    assert "--normal-until" in refusal(*flags, "--normal-until", "2024-04-04", "--time", "none")
    found = scores(*flags, "--normal-until", 5000, "--save", "m", "--events", "e.parquet")
    assert found["events"] == [] and "nothing has been watched" in found["problems"][0]
    assert "leave out --normal-until" in refusal(*flags, "--model", "m", "--normal-until", 9)


def test_a_normal_period_that_had_to_go_on_is_told(log):
    flags = "monitor", log, "--target", "y", "--normal-until"
    [problem] = scores(*flags, "2023-01-01")["problems"]
    assert "so up to 50 later ones were taken as normal" in problem
    assert scores(*flags, 600)["problems"] == []


@pytest.mark.parametrize("keys", [None, ["east", "west"]])
def test_a_target_that_stopped_coming_is_not_all_normal(log, keys):
    table = sensor_log(1200, keys=keys)
    is_dead = np.arange(1200) >= 700
    is_dead &= table["station"].to_numpy() == "west" if keys else True
    y = pa.array(table["y"].to_numpy(), mask=is_dead)
    dead = write_arrow("dead", table.set_column(3, "y", [y]), chunk=100)
    flags = "--target", "y", "--normal-until", 200, *(("--key", "station") if keys else ())
    found, first = scores("monitor", dead, *flags, "--report", "r.html"), int(is_dead.argmax())
    assert found["silent"] == [{"key": keys and "west", "start_row": first, "rows": is_dead.sum()}]
    assert f"y has had no value since row {first + 1}" in found["problems"][0]
    assert "All normal" not in (log.parent / "r.html").read_text()
