"""The same faults for each way of watching three sensors, of which b is the one that fails."""

import numpy as np
import pytest
from helpers import frame, lagged, scores, write_arrow

from streamlwr import Monitor, PlantMonitor

NOISE, NORMAL, START, END, ROWS = 0.1, 500, 550, 850, 1100
RARE = 1e6  # The tests count events, so false ones are made rare.


def by_monitor(table, t, _):
    monitor = Monitor(None, NORMAL, RARE, sensors=["a", "c"])
    monitor.learn_many(table.drop_columns("b"), table["b"], t)
    return [event._asdict() | {"causes": ["b"]} for event in monitor.events], monitor.unfamiliar


def by_plant(table, t, _):
    monitor = PlantMonitor(NORMAL, rows_per_false_event=RARE)
    monitor.learn_many(table, t)
    return [event._asdict() for event in monitor.events], monitor.unfamiliar


def by_targets(table, t, folder):
    log = write_arrow(folder / "log", table.append_column("t", [t]))
    flags = "--target", "a,b,c", "--features", "a,b,c", "--time", "t", "--normal-until", NORMAL
    found = scores("monitor", log, *flags, "--rows-per-false-event", RARE)
    return found["targets"]["b"]["events"], found["unfamiliar"]


@pytest.fixture(params=[by_monitor, by_plant, by_targets])
def events_in(request, tmp_path):
    def events_in(X, t=None):
        t = np.arange(len(X), dtype=float) if t is None else t
        events, unfamiliar = request.param(frame(X), t, tmp_path)
        assert not unfamiliar
        return events

    return events_in


@pytest.fixture
def X(rng):
    return rng.normal(size=(ROWS, 1)) + rng.normal(0, NOISE, (ROWS, 3))


def test_a_fault_that_makes_every_sensor_new_is_raised_at_once_and_not_learned(X, events_in):
    X[START:] += [-30, 40, 25]
    [event] = events_in(X)
    assert START <= event["raised_row"] < START + 5 and event["end_row"] is None


@pytest.mark.parametrize("size", [10 * NOISE, 1000 * NOISE])
def test_an_event_ends_with_its_fault(X, events_in, size):
    X[START:END, 1] += size
    [event] = events_in(X)
    assert event["kind"] == "shift" and abs(event["start_row"] - START) < 10
    assert abs(event["end_row"] - END) < 25


def test_a_reading_that_freezes_at_its_mean_is_one_event_while_that_lasts(X, events_in):
    X[START:END, 1] = 0.0
    [event] = events_in(X)
    assert event["kind"] == "stuck" and event["raised_row"] < START + 15
    assert END <= event["end_row"] < END + 150 and event["causes"][0] == "b"


@pytest.mark.parametrize("period", [None, 5, 30])
def test_more_noise_or_an_oscillation_is_one_event(rng, X, events_in, period):
    rows = np.arange(START, END)
    fault = 2**0.5 * np.sin(2 * np.pi * rows / period) if period else rng.normal(size=len(rows))
    X[rows, 1] += 8 * NOISE * fault
    [event] = events_in(X)
    assert event["kind"] == "noise" and event["raised_row"] < START + 60
    assert END - 30 <= event["end_row"] < END + 200 and event["causes"][0] == "b"


def test_a_restart_is_no_event_and_hides_none(rng, events_in):
    def run(rows):
        """It starts where the plant's unlogged history has left it."""
        feed = np.repeat(rng.uniform(-2, 2, rows // 10 + 10), 10)
        sensors = np.column_stack([feed, lagged(feed, 1, 4), feed])[100:]
        return sensors + rng.normal(0, NOISE / 2, (rows, 3))

    lengths = [NORMAL + 10, *[60] * 8, 100]
    X = np.vstack([run(rows) for rows in lengths])
    t = np.concatenate([5000.0 * at + np.arange(rows) for at, rows in enumerate(lengths)])
    X[-100:, 1] += 30 * NOISE
    events = events_in(X, t)
    assert min(event["raised_row"] for event in events) >= len(X) - 100
    assert events[-1]["end_row"] is None
