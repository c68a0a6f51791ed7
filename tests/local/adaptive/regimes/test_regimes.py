"""Far targets go to regimes of their own, whether they are faults or real."""

import pickle

import numpy as np
import pyarrow as pa
import pytest
from helpers import fitted, frame, lagged, predicted, prequential, ripple, rmse, wandering

from streamlwr import Action, BayesianLWR
from streamlwr.inputs.frames import batch_of
from streamlwr.local.adaptive.regimes.state import MOST_REGIMES


def plant(rng, n):
    """Slow inputs, which would explain any one burst; and a target that comes near zero."""
    X = np.column_stack([wandering(rng, n, 0.98) for _ in range(3)])
    return X, np.exp(0.5 * X[:, 0]) * (2 + np.tanh(X[:, 1])) + rng.gamma(4, 0.05, n)


def losses(run, y, rows):
    return np.array([rmse(run.mu[rows], y[rows]), np.mean((run.upper - run.lower)[rows])])


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize(
    ("column", "starts", "length"),
    [(3, [700], 5), (3, [700], 1100), (3, [500, 1100, 1700], 5), (0, [700], 1100)],
)
def test_readings_a_thousand_times_too_large_do_no_lasting_harm(rng, column, starts, length, timed):
    ratios, t = [], np.arange(4500) if timed else None
    for _ in range(3):
        X, y = plant(rng, 4500)
        X[:, 0] += 20
        dirty = np.column_stack([X, y + 20])
        for start in starts:
            dirty[start : start + length, column] *= 1000
        hit = prequential(BayesianLWR(), dirty[:, :3], dirty[:, 3], t)
        clean = prequential(BayesianLWR(), X, y + 20, t)
        ratios.append(losses(hit, y + 20, np.s_[3000:]) / losses(clean, y + 20, np.s_[3000:]))
    assert np.median(ratios, axis=0).max() < 1.2


def test_garbage_so_wide_that_it_holds_the_real_range_does_not_take_its_rows(rng):
    X, y = plant(rng, 3000)
    dirty = np.where((np.arange(3000) >= 300) & (np.arange(3000) < 1400), 1000 * y, y)
    hit, clean = (prequential(BayesianLWR(), X, targets) for targets in (dirty, y))
    assert (losses(hit, y, np.s_[2000:]) < 1.5 * losses(clean, y, np.s_[2000:])).all()


def test_each_grade_is_known_when_it_returns(rng):
    X, grades = rng.random((3000, 2)), np.repeat([0, 1, 2, 3, 4, 0, 3, 1, 4, 2], 300)
    y, model = ripple(X) + 100 * grades + rng.normal(0, 0.1, 3000), BayesianLWR()
    table = frame(X).append_column("grade", pa.array(np.array([*"ABCDE"])[grades]))
    actions = np.tile([Action.PREDICT, Action.LEARN], 3000)
    run = model.prequential(batch_of(table, y, None, None), np.arange(3000).repeat(2), actions)
    assert rmse(run.mu[1500:], y[1500:]) < 0.13 and model.n_distrusted == 0
    assert [regime.rows for regime in model.regimes] == [600] * 5


def test_more_grades_than_regimes_are_all_learned(rng):
    grades = np.tile(np.arange(14), 4).repeat(60)
    model, table = (
        BayesianLWR(),
        pa.table({"a": rng.random(len(grades)), "g": [f"g{g}" for g in grades]}),
    )
    model.learn_many(table, table["a"].to_numpy() + 20 * grades + rng.normal(0, 0.1, len(grades)))
    answers = [model.predict_one({"a": 0.5, "g": f"g{g}"}) for g in range(14)]
    assert answers == pytest.approx(0.5 + 20 * np.arange(14), abs=1)


def test_both_regimes_are_right_among_irrelevant_features(rng):
    X, Q = rng.random((5000, 6)), rng.random((200, 6)) * [0.9, 1, 1, 1, 1, 1]
    y = 150 + 40 * X[:, 1] + rng.normal(0, 5, 5000)
    model, clean = fitted(X, np.where(X[:, 0] > 0.97, 30_000 + y, y)), fitted(X, y)
    ours, theirs = (each.predict_many(frame(Q), with_interval=True) for each in (model, clean))
    assert rmse(ours["prediction"], 150 + 40 * Q[:, 1]) < 1.5
    assert np.mean(np.subtract(ours["upper"], ours["lower"])) < 1.2 * np.mean(
        np.subtract(theirs["upper"], theirs["lower"])
    )
    Q[:, 0] = 0.985
    assert np.median(np.abs(predicted(model, Q) - 30_150 - 40 * Q[:, 1])) < 5


def test_peaks_at_two_times_of_the_day_are_both_foretold(rng):
    hour = np.arange(24 * 60) % 24
    X = np.column_stack([hour, rng.random(len(hour))])
    model = fitted(X, np.where(np.isin(hour, (17, 22)), 100, 2 + 4 * X[:, 1]))
    assert predicted(model, [[17, 0.5], [20, 0.5], [22, 0.5], [5, 0.5]]) == pytest.approx(
        [100, 4, 100, 4], abs=3
    )


def test_a_restart_is_known_by_its_inputs_before_any_label(rng):
    X = 50 + rng.random((1200, 2))
    y = 230 + ripple(X) + rng.normal(0, 0.1, 1200)
    X[1000:], y[1000:] = rng.normal(0, 0.01, (200, 2)), rng.normal(0, 0.01, 200)
    model = fitted(X, y)
    assert predicted(model, X[[0, 1100]]) == pytest.approx([230 + ripple(X)[0], 0], abs=0.2)


@pytest.mark.parametrize("dead_time", [0, 8])
def test_steps_of_a_held_input_make_one_relation(rng, dead_time):
    u = np.repeat([0.0, 2, -3, 5, 1, -1, 4], 80)
    y = 2 * np.append(np.zeros(dead_time), u)[: len(u)] + rng.normal(0, 0.03, len(u))
    model = fitted(u, y, t=np.arange(len(u)))
    assert model.n_distrusted == 0 and model.predict_one({"a": 3.0}) == pytest.approx(6, abs=0.6)


@pytest.mark.parametrize("column", [0, 2])
def test_a_sensor_with_a_new_range_is_learned_again(rng, column):
    X = rng.random((6000, 2))
    data = np.column_stack([X, ripple(X) + rng.normal(0, 0.1, 6000)])
    data[1000:, column] = 5000 + 1000 * data[1000:, column]
    run = prequential(BayesianLWR(), data[:, :2], data[:, 2])
    assert rmse(run.mu[5000:], data[5000:, 2]) < 0.125 * (1000 if column else 1)


def test_a_forecast_says_when_the_regime_is_in_doubt(rng):
    y = np.where(rng.random(4000) < 0.2, rng.normal(500, 10, 4000), rng.normal(10, 1, 4000))
    y[:150] = rng.normal(10, 1, 150)
    model = fitted(rng.random(4000), y)
    future, post = model.predict_dist_one({"a": 0.5}), model.posterior({"a": 0.5})
    assert future.cdf(100) == pytest.approx(0.8, abs=0.07) and post.future == future
    assert future.quantile([0.4, 0.95]) == pytest.approx([10, 507], rel=0.05)
    draws = future.sample(200_000, seed=0)
    assert (future.mu, future.sigma) == pytest.approx((draws.mean(), draws.std()), rel=0.02)
    band = model.predict_many(frame([0.5]), with_interval=True).to_pylist()[0]
    assert band["upper"] == pytest.approx(future.interval(0.95).upper)


def test_endless_garbage_takes_bounded_memory_and_leaves_the_real_regime(rng):
    X = rng.random((24_000, 2))
    garbage = rng.choice([-1, 1], 24_000) * 10 ** rng.uniform(2, 55, 24_000)
    is_bad = (np.arange(24_000) > 500) & (np.arange(24_000) % 3 == 0)
    y, model, sizes = np.where(is_bad, garbage, ripple(X)), BayesianLWR(max_points=500), []
    for part in np.split(np.arange(24_000), 2):
        model.learn_many(frame(X[part]), y[part])
        sizes.append(len(pickle.dumps(model)))
    assert sizes[1] < 1.5 * sizes[0] and len(model.regimes) <= MOST_REGIMES + 1
    assert model.n_learned + model.n_distrusted == 24_000
    assert rmse(predicted(model, X[:200]), ripple(X[:200])) < 0.05


def test_garbage_that_starts_near_the_real_targets_is_no_part_of_their_mean(rng):
    X, rows = rng.random((3000, 2)), np.arange(3000)
    garbage = 10 ** (2 + 0.01 * np.maximum(rows - 500, 0) * rng.random(3000))
    model = BayesianLWR()
    model.learn_many(frame(X), np.where((rows > 500) & (rows % 3 == 0), garbage, ripple(X)))
    assert rmse(predicted(model, X[:200]), ripple(X[:200])) < 0.05


@pytest.mark.parametrize("order", ["shuffled", "wandering"])
def test_a_target_over_eight_decades_is_learned_on_a_log_scale(rng, order):
    x = rng.random(6000) if order == "shuffled" else (1 - np.cos(np.arange(6000) / 150)) / 2
    y, model = 10 ** (8 * x - 2) * rng.lognormal(0, 0.3, 6000), BayesianLWR()
    run, late = prequential(model, x, y), np.arange(6000) > 2000
    assert run.lower[late].min() > 0 and model.n_distrusted < 10
    for low in (0, 0.33, 0.66):
        rows = late & (low < x) & (x < low + 0.34)
        assert np.mean(((run.lower <= y) & (y <= run.upper))[rows]) == pytest.approx(0.9, abs=0.04)
    post = model.posterior({"a": 0.5})
    assert post.future.mu == pytest.approx(100 * np.exp(0.3**2 / 2), rel=0.15)
    assert post.future.sample(100_000, seed=0).mean() == pytest.approx(post.future.mu, rel=0.01)
    assert post.gradient["a"].mu == pytest.approx(post.future.mu * 8 * np.log(10), rel=0.25)


def test_an_amount_gets_no_negative_forecast_but_a_level_may(rng):
    x = rng.random(2000)
    amount = prequential(BayesianLWR(), x, rng.gamma(1, 0.1 + x), level=0.999)
    assert amount.lower[100:].min() == 0
    assert (
        fitted(x, 5 + x + rng.normal(0, 0.1, 2000)).predict_dist_one({"a": 1e9}).quantile(0.001) < 0
    )


def test_regimes_are_saved_and_shown(rng, tmp_path):
    x, t = wandering(rng, 1500, 0.9), np.arange(1500)
    y = lagged(x, 2, 4) + rng.normal(0, 0.1, 1500) + 100 * (t % 500 > 300)
    y[700] = -9999
    model = fitted(x[:1200], y[:1200], t=t[:1200])
    model.save(tmp_path / "model")
    loaded = BayesianLWR.load(tmp_path / "model")
    assert [regime.status for regime in loaded.regimes] == ["in force", "past", "distrusted"]
    assert loaded.debug_one({"a": 0.0}).count("regime ") == 3
    ours, theirs = (prequential(each, x[1200:], y[1200:], t[1200:]) for each in (model, loaded))
    assert np.array_equal(ours.upper, theirs.upper)


def test_a_grade_seen_once_is_not_taken_for_one_that_keeps_returning(rng):
    grades, model = np.repeat([0, 1, 2, 0, 2, 0, 2, 0, 2, 0], 150), BayesianLWR()
    table = pa.table({"a": rng.random(len(grades)), "g": [f"g{g}" for g in grades]})
    model.learn_many(table, table["a"].to_numpy() + 50 * grades + rng.normal(0, 0.1, len(grades)))
    assert model.predict_one({"a": 0.5, "g": "g1"}) == pytest.approx(50.5, abs=0.2)
