import copy
import datetime as dt
import pickle

import numpy as np
import pytest
import scipy
from helpers import SEED, frame, lagged, row, streams
from river import anomaly, base, checks

from streamlwr import Action, Batch, BayesianLWR, LogNormalNoise, Monitor, Text
from streamlwr.models.monitor.clock import Clock
from streamlwr.numeric.timeline import LASTING_ROWS

NOISE, NORMAL = 0.1, 1500


def noise(rng, n, correlation=0.0):
    """With a standard deviation of 1."""
    shocks = rng.normal(size=n + 200) * np.sqrt(1 - correlation**2)
    return scipy.signal.lfilter([1], [1, -correlation], shocks)[200:]


def plant(rng, n, correlation=0.0, shift=0.0):
    X = rng.random((n, 2)) + np.array([shift, 0])
    return X, np.sin(3 * X[:, 0]) + X[:, 1] + NOISE * noise(rng, n, correlation)


def fed(monitor, X, y):
    monitor.learn_many(frame(X), y)
    return monitor


@pytest.fixture(scope="module")
def _watching():
    """Tests count its events, so false ones are made rare."""
    rng = np.random.default_rng([SEED, 1])
    return fed(Monitor(None, NORMAL, rows_per_false_event=1e6), *plant(rng, NORMAL + 100))


@pytest.fixture
def monitor(_watching):
    return copy.deepcopy(_watching)


ONSET = NORMAL + 100


@pytest.mark.parametrize("correlation", [0.0, 0.9])
def test_healthy_data_raises_few_events(rng, correlation):
    """False events come in runs, under a reference that happens to be biased."""
    trials = [plant(rng, NORMAL + 5000, correlation) for _ in range(5)]
    monitors = [fed(Monitor(normal_until=NORMAL), *trial) for trial in trials]
    assert np.median([len(monitor.events) for monitor in monitors]) <= 1
    assert monitors[0].watching_from == NORMAL


def test_the_shortest_normal_period_is_seldom_followed_by_noise_events(rng):
    monitors = [fed(Monitor(normal_until=60), *plant(rng, 460)) for _ in range(10)]
    assert sum(event.kind == "noise" for monitor in monitors for event in monitor.events) <= 2


def test_the_last_normal_label_does_not_bias_the_reference(rng):
    def bias():
        X, y = plant(rng, 521, 0.8)
        y[499] += 3 * NOISE
        batch = Batch(dict(enumerate(X.T)), y, np.ones(521), np.arange(521.0))
        actions = np.tile([Action.PREDICT, Action.LEARN], 521)
        found = Monitor(normal_until=500).prequential(batch, np.repeat(np.arange(521), 2), actions)
        return np.mean((found.mu - np.sin(3 * X[:, 0]) - X[:, 1])[501:])

    assert abs(np.mean([bias() for _ in range(4)])) < 0.6 * NOISE


def test_a_step_is_raised_soon_and_stays_open_while_it_lasts(rng, monitor):
    X, y = plant(rng, 3200)
    fed(monitor, X[:3000], y[:3000] - 2 * NOISE)
    [event] = monitor.events
    assert monitor.alarm and event.end_row is None and event["raised_row"] <= ONSET + 25
    assert abs(event.start_row - ONSET) <= 10 and event.size == pytest.approx(-0.2, abs=0.03)
    [event] = fed(monitor, X[3000:], y[3000:]).events
    assert not monitor.alarm and abs(event.end_row - ONSET - 3000) <= 10
    assert event.size == pytest.approx(-0.2, abs=0.03) and event.start_time is None


@pytest.mark.parametrize("rows", [2000, 12_000])
def test_a_ramp_is_one_event_and_is_not_learned(rng, monitor, rows):
    X, y = plant(rng, rows)
    event = fed(monitor, X, y + np.linspace(0, 5 * NOISE, rows)).events[-1]
    assert len(monitor.events) <= 2 and event.raised_row < ONSET + rows / 4
    assert monitor.alarm and event.size == pytest.approx(5 * NOISE, rel=0.15)


def test_a_further_step_is_an_event_of_its_own(rng, monitor):
    X, y = plant(rng, 600)
    first, second = fed(monitor, X, y + np.repeat([0.3, 0.9], 300)).events
    assert first.end_row == second.start_row == pytest.approx(ONSET + 300, abs=3)
    assert (first.size, second.size) == pytest.approx((0.3, 0.9), abs=0.05)


def test_a_huge_step_leaves_nothing_behind(rng, monitor):
    X, y = plant(rng, 500)
    [event] = fed(monitor, X, y + 1e5 * (np.arange(500) < 50)).events
    assert (event.start_row, event.end_row) == (ONSET, ONSET + 50)
    assert event.size == pytest.approx(1e5)


def test_a_target_that_freezes_is_one_event_while_that_lasts(rng, monitor):
    X, y = plant(rng, 1300)
    fed(monitor, X[:1000], np.full(1000, y.mean()))
    assert monitor.alarm and [event.kind for event in monitor.events] == ["stuck"]
    [event] = fed(monitor, X[1000:], y[1000:]).events
    assert event.start_row <= ONSET + 5 and ONSET + 1000 <= event.end_row < ONSET + 1150


@pytest.mark.parametrize("period", [None, 4, 20, 120])
def test_more_noise_or_an_oscillation_is_one_event(rng, monitor, period):
    wave, raised = 4 * 2**0.5 * np.sin(2 * np.pi * np.arange(600) / (period or 1)), []
    for _ in range(3):
        X, y = plant(rng, 900)
        y[:600] += NOISE * (wave if period else 5 * noise(rng, 600))
        [event] = fed(copy.deepcopy(monitor), X, y).events
        assert event.kind == "noise" and 2 * NOISE < event.size < 7 * NOISE
        assert ONSET + 560 <= event.end_row < ONSET + 800
        raised.append(event.raised_row)
    assert np.median(raised) < ONSET + 60


def test_an_event_for_noise_usually_ends_within_a_few_rows_of_it(rng, monitor):
    def overrun():
        X, y = plant(rng, 700)
        y[:300] += 8 * NOISE * noise(rng, 300)
        return (fed(copy.deepcopy(monitor), X, y).events[0].end_row or np.inf) - ONSET - 300

    assert np.quantile([overrun() for _ in range(12)], 0.75, method="lower") < 40


def test_a_shift_outlasts_the_noise_that_came_with_it_in_rows_and_batches_alike(rng, monitor):
    (X, y), single = plant(rng, 500), copy.deepcopy(monitor)
    y += NOISE * (2.5 + 8 * noise(rng, 500) * (np.arange(500) // 100 == 1))
    for x, target in zip(X, y):
        single.learn_one(row(x), target)
    assert fed(monitor, X, y).alarm and monitor.events == single.events


def test_a_rate_that_shifts_is_not_called_stuck_for_its_long_runs(rng):
    load = rng.normal(size=1500)
    fails = rng.random(1500) < 1 / (1 + np.exp(4 * (np.arange(1500) >= 1100) - load))
    monitor = fed(Monitor(BayesianLWR(family="binary"), 1000, 1e6), load, 1.0 * fails)
    assert {event.kind for event in monitor.events} == {"shift"}
    assert monitor.events[0].size == pytest.approx(-0.47, abs=0.15)


def test_a_short_burst_of_noise_is_no_event(rng, monitor):
    X, y = plant(rng, 100)
    y[20:32] += 3 * NOISE * (-1) ** np.arange(12)
    assert not fed(monitor, X, y).events


def test_a_fault_that_makes_the_other_sensors_new_is_not_learned(rng, tmp_path):
    def sensors(n, shift=0.0):
        """The load, a valve that follows it, and the flow."""
        load = rng.random(n) + shift
        return np.column_stack([load, load + 0.05 * noise(rng, n)]), load + 0.05 * noise(rng, n)

    fed(Monitor(normal_until=500, sensors=["b"]), *sensors(510)).save(tmp_path / "m")
    monitor, (X, y) = Monitor.load(tmp_path / "m"), sensors(200)
    [event] = fed(monitor, X + np.array([0, 20]), y - 2).events
    assert event.raised_row < 515 and monitor.alarm and not monitor.unfamiliar
    assert fed(Monitor.load(tmp_path / "m"), *sensors(100, shift=20)).unfamiliar


def test_a_restart_is_no_fault(rng):
    def run(rows):
        """It starts where its inputs' unlogged history has left it."""
        feed = np.repeat(rng.normal(size=rows // 10 + 10), 10)
        return feed[100:], lagged(feed, 3, 12)[100:] + 0.03 * noise(rng, rows)

    monitor, (feed, y) = Monitor(normal_until=NORMAL), run(NORMAL)
    monitor.learn_many(frame(feed), y, np.arange(NORMAL))
    for start in range(5000, 45_000, 5000):
        feed, y = run(100)
        monitor.learn_many(frame(feed), y, start + np.arange(100))
    assert len(monitor.events) <= 1
    feed, y = run(300)
    monitor.learn_many(frame(feed), y + 1, 50_000 + np.arange(300))
    assert monitor.alarm


@pytest.mark.parametrize(
    ("kind", "setting"), [(anomaly.ThresholdFilter, 1.0), (anomaly.QuantileFilter, 0.95)]
)
def test_a_filter_that_hands_on_every_row_raises_the_event(rng, monitor, kind, setting):
    watching = kind(monitor, setting, protect_anomaly_detector=False)
    for x, y in zip(*plant(rng, 30)):
        watching.learn_one(row(x), y + 10 * NOISE)
    assert monitor.alarm


def test_errors_that_alternate_are_watched():
    rows, starts = np.arange(400), []
    for rng in streams(7):
        load = rng.random(400)
        monitor = fed(Monitor(normal_until=300), load, load + NOISE * (-1) ** rows + (rows >= 350))
        starts.append([event.start_row for event in monitor.events])
    assert starts.count([350]) >= 5


def test_the_normal_period_lasts_until_the_guard_has_let_labels_in(rng):
    monitor = fed(Monitor(normal_until=60), rng.random(80), np.full(80, 1e200))
    assert monitor.watching_from is None


def test_spikes_are_no_events(rng, monitor):
    X, y = plant(rng, 1000)
    y[100], y[300:302], y[500], y[700] = 5, -40, -9999, 1.7e308
    assert not fed(monitor, X, y).events


def test_new_conditions_are_learned_and_then_watched(rng, monitor):
    monitors = [fed(copy.deepcopy(monitor), *plant(rng, 1500, shift=1.3)) for _ in range(5)]
    quiet = [each for each in monitors if not each.events]
    assert len(quiet) >= 4 and all(each.unfamiliar[0].start_row == ONSET for each in monitors)
    X, y = plant(rng, 100, shift=1.3)
    [event] = fed(quiet[0], X, y + 3 * NOISE).events
    assert event.size == pytest.approx(0.3, abs=0.06)


def test_inputs_that_creep_into_new_ground_are_no_fault(rng, monitor):
    X = rng.random((2000, 2)) + np.arange(2000)[:, None] * [1 / 1500, 0]
    fed(monitor, X, np.sin(3 * X[:, 0]) + X[:, 1] + NOISE * noise(rng, 2000))
    assert monitor.unfamiliar and not monitor.events


def test_a_fault_is_not_learned_with_new_conditions(rng, monitor):
    for rows, shift in ((300, 0), (1000, 1.3)):
        X, y = plant(rng, rows, shift=shift)
        fed(monitor, X, y + 5 * NOISE)
    assert monitor.alarm
    fault, *later = fed(monitor, *plant(rng, 200, shift=1.3)).events
    assert fault.end_row == pytest.approx(ONSET + 1300, abs=5)
    assert all(abs(event.size) < NOISE for event in later)  # The reference may be a little biased.


def test_dynamics_sharpen_the_reference(rng):
    feed = np.repeat(rng.normal(size=400), 10)
    y = scipy.signal.lfilter([0] * 5 + [0.2], [1, -0.8], feed) + NOISE * noise(rng, 4000)
    y[3500:] += 4 * NOISE
    monitor = fed(Monitor(normal_until=3000), feed, y)
    assert monitor.usual_error < 2 * NOISE and 3500 <= monitor.events[-1].raised_row < 3525


def test_a_new_range_of_a_dynamic_process_is_learned_and_then_watched(rng):
    rows = np.arange(4000)
    feed = np.repeat(rng.uniform(-1, 1, 400), 10) + 3 * (rows >= 1700)
    y = scipy.signal.lfilter([0, 0, 0.25], [1, -0.75], feed) + NOISE * noise(rng, 4000)
    monitor = fed(Monitor(normal_until=NORMAL), feed, y + 8 * NOISE * (rows >= 3900))
    assert 100 < sum(spell.rows for spell in monitor.unfamiliar) < 2100
    assert monitor.alarm and 3900 <= monitor.events[-1].raised_row < 3950
    assert len(monitor.events) <= 4


def test_a_label_that_is_far_out_scores_higher_but_raises_nothing(monitor):
    x = row([0.5, 0.5])
    usual = monitor.model.predict_one(x)
    assert monitor.score_one(x, usual) < monitor.score_one(x, usual + 20 * NOISE) < 1


def test_a_prior_that_is_not_conjugate_gives_intervals_and_events(rng):
    model, load = BayesianLWR(bandwidth=1.0, prior=LogNormalNoise()), rng.random(130)
    y = load + NOISE * noise(rng, 130) + (np.arange(130) >= 115)
    batch, monitor = Batch({"load": load}, y, np.ones(130), np.arange(130.0)), Monitor(model, 100)
    actions = np.tile([Action.PREDICT, Action.LEARN], 130)
    found = monitor.prequential(batch, np.repeat(np.arange(130), 2), actions, 0.99)
    assert np.mean(((found.lower < y) & (y < found.upper))[50:115]) > 0.9
    assert monitor.events[-1].start_row == 115 and found.alarm[-1] and found.surprise[-1] < 0.01


def test_rows_batches_and_saved_files_agree(rng, tmp_path):
    (X, y), (far, high) = plant(rng, 300), plant(rng, 90, shift=2)
    X, y = np.vstack([X, far]), np.append(y + (np.arange(300) > 250), high)
    whole, single = fed(Monitor(normal_until=200), X, y), Monitor(normal_until=200)
    for at, (x, target) in enumerate(zip(map(row, X), y)):
        score = single.score_one(x, target)
        single.learn_one(x, target)
        assert (score >= 1) == single.alarm
        if at in (0, 120, 252, 270, 310, 328):
            single.save(tmp_path / "m")
            single = pickle.loads(pickle.dumps(Monitor.load(tmp_path / "m")))
    assert whole.events and whole.unfamiliar
    assert (single.events, single.unfamiliar) == (whole.events, whole.unfamiliar)


@pytest.mark.parametrize("is_timed", [True, False])
def test_a_batch_gives_what_its_steps_give_one_by_one(rng, is_timed):
    (X, y), rows = plant(rng, 800), np.arange(800)
    X[[400, 470], 0] = 3, -2
    times = np.cumsum(1 + 3 * (rng.random(800) < 0.05)) if is_timed else np.full(800, np.nan)
    mode = Text(np.where(rows == 560, 2, rows % 2), ["on", "off", "rare"])
    y += (rows > 600) & (rows < 700)
    batch = Batch({"a": X[:, 0], "b": X[:, 1], "mode": mode}, y, np.ones(800), 1.0 * times)
    steps = np.repeat(rows, 3), np.tile([Action.PREDICT, Action.OBSERVE, Action.LEARN], 800)
    whole, pieces = Monitor(normal_until=300), Monitor(normal_until=300)
    found = whole.prequential(batch, *steps)
    each = [pieces.prequential(batch, *part) for part in zip(*(np.split(s, 120) for s in steps))]
    assert np.array_equal(found, np.hstack(each)) and found.alarm.any()
    assert (whole.events, whole.n_learned) == (pieces.events, pieces.n_learned)
    assert whole.n_learned > 300


def test_the_normal_period_may_end_at_a_time(rng):
    (X, y), start = plant(rng, 500), dt.datetime(2024, 1, 1, tzinfo=dt.UTC)
    monitor = Monitor(normal_until=start + dt.timedelta(hours=300))
    monitor.learn_many(
        frame(X), y + (np.arange(500) >= 400), start.timestamp() + 3600 * np.arange(500)
    )
    assert monitor.watching_from == 300
    assert monitor.events[-1].start_time == start.timestamp() + 3600 * 400
    with pytest.raises(ValueError, match="need their times"):
        monitor.clone().learn_one({"a": 1.0}, 1.0)


@pytest.mark.parametrize("parameters", [{}, {"neighbors": 40}])
def test_a_trained_model_is_soon_ready(rng, parameters):
    model = fed(BayesianLWR(**parameters), *plant(rng, 1000))
    X, y = plant(rng, 450)
    monitor = fed(Monitor(model), X, y + 0.4 * (np.arange(450) >= 400))
    assert monitor.watching_from == 300 and monitor.alarm and monitor.model is model


def test_a_constant_target_that_moves_is_an_event(rng):
    [event] = fed(
        Monitor(normal_until=200), rng.random(400), np.repeat([7.0, 7.5], [300, 100])
    ).events
    assert (event.start_row, event.size) == pytest.approx((300, 0.5), abs=0.01)


def test_bad_input_is_refused_and_changes_nothing(monitor):
    before = pickle.dumps(monitor)
    with pytest.raises(ValueError, match="missing"):
        monitor.learn_one({"a": 0.5}, None)
    with pytest.raises(ValueError, match="row 1"):
        monitor.learn_many(frame([[0.5, 0.5], [0.5, np.inf]]), [1.0, 1.0])
    with pytest.raises(TypeError, match="has held numbers"):
        monitor.learn_one({"a": "high"}, 1.0)
    with pytest.raises(AttributeError, match="cannot change"):
        monitor.rows_per_false_event = 100
    assert pickle.dumps(monitor) == before
    for parameters in (
        {"normal_until": 0},
        {"normal_until": "soon"},
        {"rows_per_false_event": 0.1},
    ):
        with pytest.raises(ValueError, match=next(iter(parameters))):
            Monitor(**parameters)


def test_it_is_a_river_detector():
    assert isinstance(Monitor(), base.SupervisedAnomalyDetector)
    checks.check_estimator(Monitor(BayesianLWR(degree=2), 100))


@pytest.mark.parametrize("wrong", [1, 3, LASTING_ROWS - 1])
def test_a_wrong_date_does_not_end_the_normal_period(rng, wrong):
    (X, y), t = plant(rng, 800), 60.0 * np.arange(800)
    t[100 : 100 + wrong] += 1e9
    monitor = Monitor(normal_until=dt.datetime(1970, 1, 1, 10))
    monitor.learn_many(frame(X), y, t)
    assert (monitor.watching_from, monitor.n_overrun) == (600, 0)


def test_a_monitor_that_is_saved_among_wrong_dates_still_doubts_them(rng, tmp_path):
    (X, y), t = plant(rng, 800), 60.0 * np.arange(800)
    t[100 : 99 + LASTING_ROWS] += 1e9 * np.arange(1, LASTING_ROWS)
    monitor = Monitor(normal_until=dt.datetime(1970, 1, 1, 10))
    monitor.learn_many(frame(X[:110]), y[:110], t[:110])
    monitor.save(tmp_path / "monitor")
    monitor = Monitor.load(tmp_path / "monitor")
    monitor.learn_many(frame(X[110:]), y[110:], t[110:])
    assert monitor.watching_from == 600


def test_the_return_from_wrong_dates_is_no_gap():
    clock = Clock()
    for time in [*(1.7e9 + 60.0 * np.arange(20)), 0.0, 60.0, 120.0]:
        clock.note_label(time)
    assert [clock.gap_before(1.7e9 + 60.0 * row) for row in (23, 25)] == [0, 2]


def test_the_watch_begins_after_a_long_shutdown(rng):
    (X, y), t = plant(rng, 800), 60.0 * np.arange(800)
    t[500:] += 1e7
    monitor = Monitor(normal_until=dt.datetime(1970, 1, 1, 10))
    monitor.learn_many(frame(X), y + (t > 1e7), t)
    assert monitor.n_learned == 500 and monitor.alarm
    assert monitor.watching_from == 500 + LASTING_ROWS - 1


def test_a_reference_that_time_would_age_away_is_refused():
    with pytest.raises(ValueError, match="holds its reference fixed"):
        Monitor(BayesianLWR(half_life=dt.timedelta(hours=2)))
