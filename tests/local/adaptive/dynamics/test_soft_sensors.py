"""Dead times, lags, late and rare labels, and what-if questions."""

import datetime as dt
import pickle

import numpy as np
import pyarrow as pa
import pytest
from helpers import (
    fitted,
    frame,
    lagged,
    predicted,
    prequential,
    ripple,
    rmse,
    row,
    streams,
    wandering,
)

from streamlwr import BayesianLWR


def plant(rng, n, dead_times=(22, 10), lags=(15, 30), noise=0.05):
    X = np.column_stack([wandering(rng, n, 0.95) for _ in dead_times])
    parts = zip((2, -1), X.T, dead_times, lags)
    y = sum(gain * lagged(x, dead_time, lag) for gain, x, dead_time, lag in parts)
    return X, y + rng.normal(0, noise, n)


def covered(run, y, part=slice(None)):
    return np.mean(((run.lower <= y) & (y <= run.upper))[part])


@pytest.mark.parametrize(("delay", "every"), [(0, 1), (24, 1), (12, 12)])
def test_a_lagged_plant_needs_no_lag_features(delay, every):
    t, trials = np.arange(5000), []
    for rng in streams(3):
        X, y = plant(rng, 5000)
        run = prequential(BayesianLWR(), X, y, t, delay, observe=True, labelled=t % every == 0)
        trials.append((rmse(run.mu[2500:], y[2500:]), covered(run, y, slice(1000, None))))
    error, coverage = np.median(trials, axis=0)
    assert error < (0.1 if every > 1 else 0.075) and coverage == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize(
    ("dead_times", "lags"), [((22, 10), (15, 30)), ((1, 45), (2, 10)), ((150, 0), (40, 1))]
)
def test_the_response_shows_gain_and_dead_time(dead_times, lags):
    found = []
    for rng in streams(3):
        X, y = plant(rng, 6000, dead_times, lags)
        model = fitted(X, y + 0.2 * wandering(rng, 6000), t=60 * np.arange(6000))
        responses = [model.response(name, {"a": 0, "b": 0}) for name in "ab"]
        found.append([(each.dead_time / 60, each.gain) for each in responses])
        for each in responses:
            assert each.gain == pytest.approx(each.mean[-1])
            assert (each.lower <= each.mean).all() and (each.mean <= each.upper).all()
    delays, gains = np.median(found, axis=0).T
    assert delays == pytest.approx(dead_times, rel=0.3, abs=5)
    assert gains == pytest.approx([2, -1], rel=0.2)


def test_irregular_times_gaps_and_missing_values(rng):
    X, y = plant(rng, 9000, (5, 10), (8, 20))
    t = np.flatnonzero((rng.random(9000) < 0.7) & (np.arange(9000) % 2000 < 1800))
    X = np.where(rng.random(X.shape) < 0.05, np.nan, X)
    runs = [prequential(BayesianLWR(memory=m), X[t], y[t], t, 24, observe=True) for m in (None, 0)]
    ours, static = (rmse(run.mu[3000:], y[t][3000:]) for run in runs)
    assert ours < 0.4 * static


def test_a_nonlinear_response_is_found_under_a_slow_disturbance():
    errors = []
    for rng in streams(16):
        X, t = np.column_stack([wandering(rng, 6000, 0.9) for _ in range(4)]), np.arange(6000)
        a, b, c = (lagged(x, 15, 12) for x in X.T[:3])
        truth = 2 * a * b + c
        y = truth + 0.3 * wandering(rng, 6000, 0.997) + rng.normal(0, 0.08, 6000)
        run = prequential(BayesianLWR(), X, y, t, observe=True, labelled=t < 5000)
        errors.append(np.std((run.mu - truth)[5200:]))
    assert np.mean(errors) < 0.24


def test_the_networks_idle_where_the_past_tells_nothing(rng):
    x, noise = rng.normal(size=4000), rng.normal(0, 0.1, 4000)
    idle, busy = (
        fitted(x, y + noise, t=np.arange(4000))._engine.state.parts[0].dynamics.progress["steps"][0]
        for y in (np.sin(x), lagged(x, 3, 5))
    )
    assert idle < 0.3 * busy


def test_history_costs_nothing_where_rows_are_independent(rng):
    X = rng.random((4000, 3))
    y = ripple(X) + rng.normal(0, 0.1, 4000)
    timed, plain = (prequential(BayesianLWR(), X, y, t).mu for t in (np.arange(4000), None))
    assert rmse(timed[200:], y[200:]) < 1.015 * rmse(plain[200:], y[200:])


def test_memory_limits_how_far_back_inputs_act(rng):
    X, y = plant(rng, 3000, (22,), (2,))
    errors = [
        rmse(
            prequential(
                BayesianLWR(memory=memory), X, y, 60 * np.arange(3000), 50, observe=True
            ).mu[1500:],
            y[1500:],
        )
        for memory in (0, 10, 40, dt.timedelta(minutes=40))
    ]
    assert errors[0] > errors[1] > 5 * errors[2] and errors[2] == errors[3]


@pytest.mark.parametrize("is_empty", [False, True])
def test_rare_late_lab_results_meet_the_history_of_their_time(rng, is_empty):
    (X, y), model, errors = plant(rng, 24_000, (10,), (20,)), BayesianLWR(), []
    for i, x in enumerate(map(row, X)):
        if i > 18_000 and i % 7 == 0:
            errors.append(model.predict_one(x, t=60 * i) - y[i])
        model.observe(x, 60 * i)
        if i % 240 == 200:
            sample = {"a": None} if is_empty else row(X[i - 180])
            model.learn_one(sample, y[i - 180], t=60 * (i - 180) + 17 * is_empty)
    assert rmse(errors, 0) < 0.15 * y.std()


@pytest.mark.parametrize("observe", [False, True])
@pytest.mark.parametrize("delay", [360, 1440])
def test_intervals_hold_at_long_delays_under_drift(delay, observe):
    shares = []
    for rng in streams(4 if delay < 1000 else 10):  # A stream has few stretches of a long delay.
        X = rng.random((15_000, 2))
        y = ripple(X) + np.cumsum(rng.normal(0, 0.02, len(X))) + rng.normal(0, 0.1, len(X))
        run = prequential(BayesianLWR(), X, y, 60 * np.arange(len(y)), delay, 0.95, observe)
        shares.append(covered(run, y, slice(2 * delay, None)))
    assert 0.9 <= np.mean(shares) < 0.998


@pytest.mark.parametrize(("delay", "every"), [(8, 1), (0, 24)])
def test_intervals_hold_from_the_first_rows_after_the_delay_changes(delay, every):
    shares = []
    for rng in streams(6):
        (X, y), t = plant(rng, 2300, noise=0.01), np.arange(2300)
        y += 0.5 * lagged(wandering(rng, 2300, 0.99), 0, 4)
        model = fitted(X[:2000], y[:2000], t=t[:2000])
        run = prequential(
            model, X[2000:], y[2000:], t[2000:], delay, 0.95, True, t[2000:] % every == 0
        )
        shares.append(covered(run, y[2000:]))
    assert np.mean(shares) >= 0.88


def test_a_model_is_as_good_whenever_it_was_saved():
    """A turbine that is sometimes stopped, which must not colour its answers about later days."""
    t, ratios, shares = np.arange(9000), [], []
    for rng in streams(3):
        wind, model, errors = 7 + 3 * wandering(rng, 9000, 0.8), BayesianLWR(), []
        power = np.clip(wind, 0, 12) ** 3 * (1 + rng.normal(0, 0.05, 9000))
        power[t % 700 > 660] = 0
        for start in range(0, 7000, 175):
            part = slice(start, start + 175)
            model.learn_many(frame(wind[part]), power[part], t=t[part])
            if start > 2000:
                later = model.predict_many(frame(wind[8000::3]), t[8000::3], with_interval=True)
                mu, lower, upper = (column.to_numpy() for column in later.columns)
                errors.append(rmse(mu, power[8000::3]))
                shares.append(np.mean((lower <= power[8000::3]) & (power[8000::3] <= upper)))
        ratios.append(max(errors) / min(errors))
    assert np.median(ratios) < 1.5 and min(shares) >= 0.85


@pytest.mark.parametrize("kind", ["autoregressive", "disturbance", "dead time"])
def test_slopes_are_steady_state_gains_that_cover(kind):
    gains = []
    for rng in streams(10):
        X = np.column_stack([wandering(rng, 2000, 0.95) for _ in range(2)])
        noise = {
            "autoregressive": 0.5 * wandering(rng, 2000, 0.9),
            "disturbance": wandering(rng, 2000, 0.998) + rng.normal(0, 0.1, 2000),
            "dead time": rng.normal(0, 0.3, 2000),
        }[kind]
        a = np.roll(X[:, 0], 10 * (kind == "dead time"))
        model = fitted(X[10:], (2 * a - X[:, 1] + noise)[10:], t=np.arange(1990))
        gains += [model.posterior(row(x)).gradient["a"] for x in rng.normal(0, 0.7, (5, 2))]
    assert np.mean([2 in gain.interval(0.9) for gain in gains]) >= 0.8
    assert rmse([gain.mu for gain in gains], 2) < 0.2
    assert np.median([gain.sigma for gain in gains]) < 0.3


def test_a_slow_disturbance_under_noise_is_not_taken_for_a_long_response(rng):
    gains = []
    for _ in range(24):
        X = np.column_stack([wandering(rng, 2000, 0.9) for _ in range(2)])
        y = X @ [2, -1] + wandering(rng, 2000, 0.995) + rng.normal(0, 0.3, 2000)
        gains.append(fitted(X, y, t=np.arange(2000)).posterior({"a": 0, "b": 0}).gradient["a"])
    assert rmse([gain.mu for gain in gains], 2) < 0.5
    assert np.mean([2 in gain.interval(0.9) for gain in gains]) >= 0.8


def test_what_if_is_the_steady_state(rng):
    X, y = plant(rng, 4000)
    model, queries = fitted(X, y, t=np.arange(4000)), rng.normal(0, 0.7, (50, 2))
    assert rmse(predicted(model, queries), queries @ [2, -1]) < 0.1


def test_observing_changes_only_the_history(rng):
    X, y = plant(rng, 1000)
    model = fitted(X, y, t=np.arange(1000))
    what_if, present = predicted(model, X[:20]), model.predict_one(row(X[0]), t=1040)
    for t in range(1000, 1040):
        model.observe({"a": 2.0, "b": -2.0}, t)
    assert np.array_equal(predicted(model, X[:20]), what_if) and model.n_learned == 1000
    assert model.predict_one(row(X[0]), t=1040) > present + 1
    with pytest.raises(ValueError, match="needs the row's time"):
        model.observe(row(X[0]), None)


def test_the_history_is_bounded_and_saved(rng, tmp_path):
    (X, y), t = plant(rng, 70_000), np.arange(70_000)
    model, sizes = BayesianLWR(), []
    for part in np.split(t, 2):
        prequential(
            model, X[part], y[part], part, observe=True, labelled=part % 500 == 0, ask=False
        )
        sizes.append(len(pickle.dumps(model)))
    model.save(tmp_path / "model")
    loaded = BayesianLWR.load(tmp_path / "model")
    assert sizes[1] < 1.05 * sizes[0]
    assert loaded.predict_one(row(X[0]), t=70_000) == model.predict_one(row(X[0]), t=70_000)


def test_a_response_names_what_it_lacks(rng):
    X, y = plant(rng, 200)
    with pytest.raises(ValueError, match="teach the model with t"):
        fitted(X, y).response("a")
    with pytest.raises(ValueError, match="no response to 'z'"):
        fitted(X, y, t=np.arange(200)).response("z")


def test_a_long_dead_time_is_found_among_many_inputs(rng):
    X = np.column_stack([wandering(rng, 6000, 0.99) for _ in range(16)])
    y = X[:, 1] + 2 * lagged(X[:, 0], 120, 1) + rng.normal(0, 0.05 * X.std(), 6000)
    model = BayesianLWR()
    model.learn_many(pa.table({f"x{c}": X[:, c] for c in range(16)}), y, t=np.arange(6000))
    response = model.response("x0")
    assert response.gain == pytest.approx(2, abs=0.4) and 50 < response.dead_time < 160


def soft_sensor(model, xs, y, every=5, late=10, own=None):
    """The errors, with lab results that have the features `own`."""
    errors = []
    for t, x in enumerate(xs):
        errors.append(model.predict_one(x, t) - y[t])
        model.observe(x, t)
        if t >= late and t % every == 0:
            model.learn_one(own or {}, y[t - late], t=t - late)
    return np.array(errors)


def delayed(rng, n):
    a = rng.normal(size=n)
    return [{"a": value} for value in a], 2 * np.roll(a, 3) + rng.normal(0, 0.1, n)


def test_a_grade_has_its_offset_and_leaves_the_response_sharp():
    widths, covers = [], []
    for rng in streams(8):
        (xs, y), grades = delayed(rng, 4000), rng.integers(6, size=100).repeat(40)
        graded, model = [x | {"grade": f"g{g}"} for x, g in zip(xs, grades)], BayesianLWR()
        assert soft_sensor(model, graded, y + grades)[3000:].std() < 0.13
        soft_sensor(plain := BayesianLWR(), xs, y)
        responses = model.response("a"), plain.response("a")
        covers.append(responses[0].lower[-1] < 2 < responses[0].upper[-1])
        widths.append([np.diff(response.band, axis=0).max() for response in responses])
    assert np.mean(covers) >= 0.75 and np.divide(*np.median(widths, axis=0)) < 1.5
    with pytest.raises(ValueError, match="'grde', which is not among"):
        model.response("a", {"grde": "g1"})


@pytest.mark.parametrize(("others", "new"), [(0, "number"), (10, "number"), (0, "category")])
def test_a_new_feature_does_not_wipe_the_dynamics(rng, others, new):
    xs, y = delayed(rng, 3200)
    for t, x in enumerate(xs):
        x |= dict(enumerate(rng.normal(size=others)))
        x |= {"z": 500 + rng.normal() if new == "number" else "on"} if t >= 3000 else {}
    errors = soft_sensor(BayesianLWR(memory=6), xs, y)
    assert errors[3000:].std() < 2 * errors[2800:3000].std() < 0.4


def test_a_lab_result_may_have_features_of_its_own(rng):
    errors = soft_sensor(BayesianLWR(), *delayed(rng, 3000), own={"analyst": "first", "ph": 7.0})
    assert errors[2000:].std() < 0.13


def test_intervals_hold_while_a_young_soft_sensor_improves():
    shares, t = [], np.arange(3000)
    for rng in streams(12):
        x = rng.normal(size=3000)
        y = 2 * np.roll(x, 5) + rng.normal(0, 0.1, 3000)
        run = prequential(BayesianLWR(), x, y, t, 30, observe=True, labelled=t % 10 == 0)
        shares.append(covered(run, y, slice(2000, None)))
    assert np.mean(shares) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("half_life", [None, 200])
def test_a_dead_time_that_begins_late_is_learned(rng, half_life):
    X, t = rng.normal(size=(13_000, 2)), np.arange(13_000)
    y = X[:, 1] + 2 * np.roll(X[:, 0], 5) * (t >= 10_000) + rng.normal(0, 0.1, len(t))
    assert fitted(X, y, t=t, half_life=half_life).response("a").gain == pytest.approx(2, abs=0.3)


def test_idle_networks_wake_when_nonlinear_dynamics_begin(rng):
    X, t = rng.normal(size=(5000, 2)), np.arange(5000)
    y = X[:, 1] + (2 * abs(np.roll(X[:, 0], 2)) - 1.6) * (t >= 3000) + rng.normal(0, 0.1, len(t))
    assert rmse(prequential(BayesianLWR(), X, y, t).mu[4500:], y[4500:]) < 0.6 * y[4500:].std()


def test_memory_reaches_back_however_many_inputs_there_are(rng):
    X = rng.normal(size=(1500, 65))
    y = np.convolve(X[:, 0], [0, 0.5, 0.5, 0.5, 0.5])[:1500] + rng.normal(0, 0.1, 1500)
    assert fitted(X, y, t=np.arange(1500), memory=4).response("a").gain == pytest.approx(2, abs=0.2)


def test_an_earlier_query_leaves_no_trace_when_the_step_changes(rng):
    model, x = BayesianLWR(), {"a": 3.0}
    for t in range(0, 300, 10):
        model.learn_one({"a": rng.random()}, rng.random(), t=t)
    twin = pickle.loads(pickle.dumps(model))
    model.predict_one(x, 291)
    for each in (model, twin):
        for t in np.linspace(290.1, 290.9, 40):  # The labels now count as sparse.
            each.observe({"a": 0.5}, t)
    assert model.predict_dist_one(x, 291) == twin.predict_dist_one(x, 291)
