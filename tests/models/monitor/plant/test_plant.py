import copy
import datetime as dt
import pickle

import numpy as np
import pyarrow as pa
import pytest
from helpers import SEED, frame, lagged, row, streams, wandering
from river import anomaly, base, checks

from streamlwr import PlantMonitor
from streamlwr.models.monitor.plant.table import KEPT_ROWS, Sample

NOISE, NORMAL = 0.1, 800
AGES = np.arange(400)
FAULTS = {  # Each gives the sensor's readings, and the kind of its event.
    "bias": lambda rng, x: (x + 5 * NOISE, "shift"),
    "loss": lambda rng, x: (x - 1000, "shift"),
    "drift": lambda rng, x: (x + 20 * NOISE * AGES / 400, "shift"),
    "noise": lambda rng, x: (x + rng.normal(0, 5 * NOISE, 400), "noise"),
    "oscillation": lambda rng, x: (x + 6 * NOISE * np.sin(AGES / 2), "noise"),
    "frozen at its mean": lambda rng, x: (0 * x, "stuck"),
}


def plant(rng, n, sensors=8):
    """Two hidden causes move all the sensors."""
    causes = np.column_stack([wandering(rng, n + 50, 0.8)[50:] for _ in range(2)])
    angles = np.arange(sensors)
    return causes @ [np.cos(angles), np.sin(angles)] + rng.normal(0, NOISE, (n, sensors))


def fed(monitor, X, t=None):
    monitor.learn_many(frame(X), t)
    return monitor


@pytest.fixture(scope="module")
def _watching():
    return fed(PlantMonitor(NORMAL), plant(np.random.default_rng([SEED, 1]), NORMAL), range(NORMAL))


@pytest.fixture
def monitor(_watching):
    return copy.deepcopy(_watching)


def test_a_healthy_plant_raises_few_events(rng, monitor):
    assert len(fed(monitor, plant(rng, 20_000)).events) <= 2 and monitor.watching_from == NORMAL


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_one_event_that_names_its_sensor_and_ends_with_it(rng, monitor, fault):
    X = plant(rng, 700)
    X[100:500, 2], kind = FAULTS[fault](rng, X[100:500, 2])
    assert fed(monitor, X[:500]).alarm
    [event] = fed(monitor, X[500:]).events
    assert (event.causes[0], event.kind) == ("c", kind)
    assert 0 < event.raised_row - NORMAL - 100 < (90 if fault == "drift" else 30)
    assert abs(event.end_row - NORMAL - 500) < 25 and not monitor.alarm


def test_an_event_has_its_size_in_the_sensor_s_units(rng, monitor):
    [event] = fed(monitor, plant(rng, 200) - 2 * np.eye(8)[4]).events
    assert event.size == pytest.approx(-2, abs=0.1) and NOISE < event.usual_error < 1.5 * NOISE
    assert monitor.expected_one(row(np.eye(8)[4]))["e"] == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize("direction", [np.cos(np.arange(8)), np.arange(8)])
def test_a_fault_of_every_sensor_is_raised_at_once_and_never_learned(rng, monitor, direction):
    """The first keeps to the sensors' pattern."""
    [event] = fed(monitor, plant(rng, 3000) + 30 * direction).events
    assert event.raised_row <= NORMAL + 3 and monitor.alarm and not monitor.unfamiliar


def test_a_little_more_noise_in_many_sensors_adds_up(rng):
    X = plant(rng, 1300, sensors=40)
    X[1000:] += rng.normal(0, 1.2 * NOISE, (300, 40))
    [event] = fed(PlantMonitor(1000), X).events
    assert event.raised_row < 1040 and event.end_row is None


def test_spikes_are_no_events_and_do_not_blunt_the_watch(rng):
    X = plant(rng, 1500)
    for start in (0, 800):
        X[start + 100, 0], X[start + 200 : start + 202, 3], X[start + 300] = 3, -9999, 1.7e308
    X[1400:, 3] += 5 * NOISE
    [event] = fed(PlantMonitor(NORMAL), X).events
    assert 1400 < event.raised_row < 1420


def test_restarts_are_no_faults(rng):
    def run(rows):
        cause = wandering(rng, rows + 500, 0.98)[500:]
        return cause[:, None] + rng.normal(0, 0.01, (rows, 4))

    monitor = fed(PlantMonitor(2000), run(2000), range(2000))
    for start in range(5000, 105_000, 5000):
        fed(monitor, run(50), start + np.arange(50))
    assert not monitor.events


def test_gaps_and_a_dead_sensor_raise_nothing_and_hide_nothing(rng):
    X = plant(rng, 2000)
    X[rng.random(X.shape) < 0.1] = X[np.arange(2000) % 5 > 0, 7] = X[1000:, 0] = np.nan
    X[1200:1300], X[1800:, 4] = np.nan, X[1800:, 4] + 10 * NOISE
    monitor = fed(PlantMonitor(NORMAL), X)
    [event] = monitor.events
    assert 1800 < event.raised_row < 1830 and event.causes[0] == "e" and monitor.silent == ["a"]


def test_an_event_ends_when_its_sensor_is_taken_away(rng, monitor):
    X = plant(rng, 200)
    X[:100, 1], X[100:, 1] = X[:100, 1] + 3, np.nan
    assert len(fed(monitor, X).events) == 1 and not monitor.alarm


@pytest.mark.parametrize(("wrong", "cause"), [([], None), ([0, 8], "a"), ([8], "i"), ([9], "j")])
def test_a_copy_does_not_vouch_for_its_original_and_a_constant_may_not_move(rng, wrong, cause):
    X = plant(rng, 600)
    X = np.column_stack([X, X[:, 0], np.full(600, 7.0)])
    X[500:, wrong] += 6 * NOISE
    X[:, 8] = 32 - 1.8 * X[:, 8]
    events = fed(PlantMonitor(400), X).events
    assert [(e.causes[0], e.raised_row // 20) for e in events] == [(cause, 25)] * bool(wrong)


def test_more_sensors_than_normal_rows():
    hits = 0
    for rng in streams(7):
        X = plant(rng, 500, sensors=100)
        X[400:, 5] += 10 * NOISE
        events = fed(PlantMonitor(70), X).events
        hits += [(400 < each.raised_row < 420, each.causes[0]) for each in events] == [(True, "f")]
    assert hits >= 5


def curved(rng, n, shift=0.0):
    """The load, and four sensors that no plane describes."""
    load, hidden = (np.tanh(wandering(rng, n, 0.8)) for _ in range(2))
    load += shift
    X = np.column_stack([np.sin(2 * load + k) + hidden * np.cos(load * k / 2) for k in range(4)])
    return np.column_stack([load, X + rng.normal(0, 0.02, X.shape)])


@pytest.fixture(scope="module")
def _curved():
    return fed(PlantMonitor(1500, inputs=["a"]), curved(np.random.default_rng([SEED, 2]), 1500))


def test_a_curved_relation_shows_a_small_bias(rng, _curved):
    event = fed(copy.deepcopy(_curved), curved(rng, 200) + 0.15 * np.eye(5)[2]).events[-1]
    assert event.raised_row < 1530 and event.causes[0] == "c" and event.end_row is None


@pytest.mark.parametrize("at", range(1, 5))
def test_a_gross_fault_in_a_curved_relation_is_put_down_to_its_sensor(rng, _curved, at):
    event = fed(copy.deepcopy(_curved), curved(rng, 60) + 3 * np.eye(5)[at]).events[-1]
    assert event.causes[0] == "abcde"[at]


def test_new_inputs_raise_nothing_and_are_then_learned_and_watched(rng, _curved):
    monitor = fed(copy.deepcopy(_curved), curved(rng, 900, shift=2.5))
    assert not monitor.events and monitor.unfamiliar[0].start_row == 1500
    assert 700 < monitor.unfamiliar[0].rows < 850
    event = fed(monitor, curved(rng, 100, shift=2.5) + 0.5 * np.eye(5)[2]).events[-1]
    assert monitor.alarm and event.causes[0] == "c"


def test_new_inputs_neither_hide_a_gross_fault_nor_end_an_open_one(rng, _curved):
    assert fed(copy.deepcopy(_curved), curved(rng, 50, shift=1.0) + 200 * np.eye(5)[1]).alarm
    monitor = copy.deepcopy(_curved)
    for shift, rows in ((0.0, 100), (2.5, 1000)):
        fed(monitor, curved(rng, rows, shift) + 0.5 * np.eye(5)[2])
    assert monitor.alarm and monitor.n_learned < 1520
    assert not fed(monitor, curved(rng, 200)).alarm


def test_an_input_s_history_explains_a_slow_sensor(rng):
    feed = np.repeat(rng.uniform(-1, 1, 180), 10)
    level = lagged(feed, 2, 8) + rng.normal(0, 0.05, 1800) + 0.3 * (np.arange(1800) >= 1700)
    event = fed(PlantMonitor(1500, ["a"]), np.column_stack([feed, level])).events[-1]
    assert 1700 < event.raised_row < 1750 and event.end_row is None


def test_text_may_be_an_input_and_is_otherwise_left_out(rng):
    grade = np.append(np.arange(700) // 20 % 2, np.full(100, 2))
    flow = 5.0 * grade + rng.normal(0, NOISE, 800) + (np.arange(800) // 100 == 5)
    names = np.array(["thin", "thick", "new"])[grade]
    monitor = PlantMonitor(400, ["grade"])
    monitor.learn_many(pa.table({"grade": names, "flow": flow, "batch": [*map(str, range(800))]}))
    [event] = monitor.events
    assert (event.start_row, monitor.sensors, monitor.unfamiliar[0].start_row) == (
        500,
        ["flow"],
        700,
    )


def test_rows_batches_scores_and_saved_files_agree(rng, tmp_path):
    X, t = (
        np.vstack([curved(rng, 400), curved(rng, 150, 2.5)]),
        np.cumsum(1 + (rng.random(550) < 0.05)),
    )
    X[260:320, 2] += 5
    X[rng.random(X.shape) < 0.02] = np.nan
    X[0, 1] = np.nan  # So single rows bring the columns in another order.
    whole, single = fed(PlantMonitor(200, ["a"]), X, t), PlantMonitor(200, ["a"])
    for at, (x, time) in enumerate(zip(map(row, X), t)):
        score = single.score_one(x, time)
        single.learn_one(x, time)
        assert (score >= 1) == single.alarm
        if at in (0, 120, 199, 261, 280, 450, 520):
            single.save(tmp_path / "m")
            single = pickle.loads(pickle.dumps(PlantMonitor.load(tmp_path / "m")))
    assert whole.events and whole.n_learned >= 300
    assert single.unfamiliar == whole.unfamiliar
    for own, other in zip(single.events, whole.events, strict=True):
        size, usual = pytest.approx(other.size, 1e-9), pytest.approx(other.usual_error, 1e-9)
        assert own == other._replace(size=size, usual_error=usual)


def test_the_normal_period_may_end_at_a_time_but_not_at_a_wrong_one(rng):
    X, t = plant(rng, 400), 60.0 * np.arange(400)
    t[100] += 1e9
    monitor = PlantMonitor(dt.datetime(1970, 1, 1, 5))
    with pytest.raises(ValueError, match="need their times"):
        monitor.learn_one({"a": 1.0})
    [event] = fed(monitor, X + 9 * (np.arange(400) >= 350)[:, None], t).events
    assert (monitor.watching_from, event.start_time) == (300, 60.0 * 350)


def test_a_long_normal_period_is_sampled_from_end_to_end():
    sample = Sample()
    for at in range(5 * KEPT_ROWS):
        sample.add(np.array([at]), 0.0)
    gaps, rows = sample.table(1).T
    assert KEPT_ROWS / 2 <= len(rows) < KEPT_ROWS and rows[0] == 0 and rows[-1] > 4.7 * KEPT_ROWS
    assert np.array_equal(np.diff(rows) > 1, np.isinf(gaps[1:]))


def test_bad_input_is_refused_and_changes_nothing(monitor):
    before = pickle.dumps(monitor)
    with pytest.raises(ValueError, match="'a' is infinite"):
        monitor.learn_one({"new": 1.0, "a": np.inf})
    with pytest.raises(ValueError, match="row 1"):
        monitor.learn_many(frame([0.5, np.inf]))
    with pytest.raises(TypeError, match="has held numbers"):
        monitor.learn_one({"new": 1.0, "a": "high"})
    with pytest.raises(AttributeError, match="cannot change"):
        monitor.inputs = ["a"]
    monitor.score_one({"new": 1.0})
    assert pickle.dumps(monitor) == before
    with pytest.raises(TypeError, match="list of names"):
        PlantMonitor(inputs="load")


def test_an_input_that_never_came_is_warned_of(rng):
    with pytest.warns(UserWarning, match="'lod'"):
        fed(PlantMonitor(60, ["lod"]), plant(rng, 60))


def test_it_is_a_river_detector(rng, monitor, monkeypatch):
    # River would download its own rows for an anomaly detector.
    rows = [(row(x + 9 * (at >= 150)), at >= 150) for at, x in enumerate(plant(rng, 200))]
    monkeypatch.setattr(checks, "_yield_datasets", lambda *_, **__: [rows])
    assert isinstance(monitor, base.AnomalyDetector)
    checks.check_estimator(PlantMonitor(100))


@pytest.mark.parametrize(
    ("kind", "setting"), [(anomaly.ThresholdFilter, 1.0), (anomaly.QuantileFilter, 0.95)]
)
def test_a_filter_that_hands_on_every_row_raises_the_event(rng, monitor, kind, setting):
    watching = kind(monitor, setting, protect_anomaly_detector=False)
    for x in np.vstack([plant(rng, 200), plant(rng, 10) + 9]):
        watching.learn_one(row(x))
    assert monitor.alarm and watching.classify(watching.score_one(row(x)))
