"""Wrong dates and real gaps, under a half-life that is a duration."""

import datetime as dt
import pickle

import numpy as np
import oracle
import pytest
from helpers import fitted, predicted, ripple, rmse, row

from streamlwr import BayesianLWR, NormalGamma
from streamlwr.numeric.timeline import LASTING_ROWS
from streamlwr.saving import container

PRIOR, HALF_LIFE, START = NormalGamma(0.0, 0.1, 2.0, 1.0), 3600.0, 1.7e9


def textbook(bandwidth=0.5, **options):
    half_life = dt.timedelta(seconds=HALF_LIFE)
    return BayesianLWR(bandwidth, prior=PRIOR, half_life=half_life, tolerance=0, **options)


def data(rng, n):
    X = rng.random((n, 2))
    return X, X.sum(axis=1) + rng.normal(0, 0.1, n), START + 60.0 * np.arange(n)


def assert_exact(model, X, y, times, t):
    w, query = 0.5 ** ((max(times.max(), t or -np.inf) - times) / HALF_LIFE), np.full(2, 0.5)
    options = {"kernel": model.kernel, "degree": model.degree}
    expected = oracle.local(X, y, w, query, PRIOR, model.bandwidth, **options)
    oracle.assert_matches(model.posterior(row(query), t), expected)


def reopened(model):
    packed = container.to_bytes(model.contents())
    return BayesianLWR.from_contents(container.from_bytes(packed, model.KIND))


def learn(model, X, y, times):
    for x, target, time in zip(X, y, times):
        model.learn_one(row(x), target, t=time)
    return model


def ages(model):
    """Of the stored rows, in seconds."""
    stamps = dict(model.contents().arrays)["rows.stamps"]
    return (stamps.max() - stamps) * HALF_LIFE


@pytest.mark.parametrize("error", [86_400, 3e9, 1e18, -86_400, -START, -1e18])
@pytest.mark.parametrize("at", [1, 2, 31, 150])
@pytest.mark.parametrize("count", [1, 2, LASTING_ROWS - 1])
def test_wrong_dates_age_no_other_row(rng, count, at, error):
    (X, y, times), model = data(rng, 200), textbook()
    given, wrong = times.copy(), slice(at, at + count)
    given[wrong] += error
    # A row from the future counts as one of the present, and one from the past as old.
    times[wrong] = given[wrong] if error < 0 else times[at - 1]
    for i in range(200):
        model.learn_one(row(X[i]), y[i], t=given[i])
        if i in (at, at + count - 1, at + count + 2, 199) and i > 2:
            assert_exact(model, X[: i + 1], y[: i + 1], times[: i + 1], START + 60.0 * (i + 1))
    assert model.n_learned == 200
    assert_exact(model, X, y, times, None)


@pytest.mark.parametrize("error", [86_400, 3e9, 1e18, -86_400, -START, -1e18])
@pytest.mark.parametrize("count", [1, 2, LASTING_ROWS - 1])
def test_the_rows_after_wrong_first_dates_get_their_true_ages(rng, count, error):
    X, y, times = data(rng, 200)
    given = times + error * (np.arange(200) < count)
    # The first rows pass for ones from before a gap, or from before the clock was set back.
    shift = 0.0 if error < 0 else given[count - 1] - times[count + LASTING_ROWS - 1]
    times[:count] = given[:count] - shift if error < 1e18 else times[count + LASTING_ROWS - 1]
    if error == 1e18:  # Such times are 128 seconds apart at least.
        given[:count] = 1e18
    assert_exact(learn(textbook(), X, y, given), X, y, times, None)


@pytest.mark.parametrize("at", [1, 100])
def test_dates_that_are_each_wrong_in_their_own_way_age_no_other_row(rng, at):
    X, y, times = data(rng, 200)
    is_right = (np.arange(200) < at) | (np.arange(200) >= at + LASTING_ROWS - 1)
    errors = rng.choice([-1, 1], 200) * 10 ** rng.uniform(7, 12, 200)
    model = learn(textbook(), X, y, np.where(is_right, times, times + errors))
    assert ages(model)[is_right] == pytest.approx(times[-1] - times[is_right])


@pytest.mark.parametrize("gap", [3, 200, 1e5])
@pytest.mark.parametrize(
    "options",
    [{}, {"degree": 2}, {"max_points": 1, "bandwidth": 1e9, "kernel": "uniform"}],
)
def test_a_real_gap_ages_the_rows_before_it(rng, gap, options):
    (X, y, times), model = data(rng, 115), textbook(**options)
    times[95:] += gap * HALF_LIFE
    for i in range(115):
        model.learn_one(row(X[i]), y[i], t=times[i])
        model = reopened(model) if i in (95, 100) else model
        if i >= 95:
            is_believed = gap < 1000 or i >= 94 + LASTING_ROWS
            for t in (times[i] + 60, None) if is_believed else (times[i] + 60,):
                assert_exact(model, X[: i + 1], y[: i + 1], times[: i + 1], t)


@pytest.mark.parametrize("error", [3e9, -START])
@pytest.mark.parametrize("wrong", [[100], [107], [114, 115], list(range(100, 109))])
def test_a_gap_does_not_excuse_the_wrong_dates_that_follow_it(rng, wrong, error):
    X, y, times = data(rng, 200)
    times[100:] += 3 * HALF_LIFE
    is_right = ~np.isin(np.arange(200), wrong)
    model = learn(textbook(), X, y, np.where(is_right, times, times + error))
    # If the row that ends the doubt is from the past, the clock passes for set back until the next.
    is_right[100:116] &= not (error < 0 and 115 in wrong)
    assert ages(model)[is_right] == pytest.approx(times[-1] - times[is_right], abs=120)


def test_a_clock_that_is_set_back_goes_on_from_where_it_was(rng):
    X, y, times = data(rng, 200)
    model = learn(textbook(), X, y, times - 3e7 * (np.arange(200) >= 100))
    times[:100] += 60 * LASTING_ROWS
    assert_exact(model, X, y, times, None)


def test_a_clock_that_is_put_right_again_leaves_no_gap(rng):
    X, y, times = data(rng, 200)
    is_right = np.arange(200) // 50 != 2
    model = learn(textbook(), X, y, np.where(is_right, times, times - START))
    assert ages(model)[is_right] == pytest.approx(
        times[-1] - times[is_right], abs=60 * LASTING_ROWS
    )


@pytest.mark.parametrize(("order", "n"), [("shuffled", 80), ("reversed", 150), ("sparse", 80)])
def test_rows_in_any_order_keep_their_ages(rng, order, n):
    X, y, times = data(rng, n)
    times = START + (times - START) * (200 if order == "sparse" else 20)
    times = {"shuffled": rng.permutation(times), "reversed": times[::-1]}.get(order, times)
    model = textbook()
    for i in range(n):
        model.learn_one(row(X[i]), y[i], t=times[i])
        assert_exact(model, X[: i + 1], y[: i + 1], times[: i + 1], None)
    assert_exact(pickle.loads(pickle.dumps(model)), X, y, times, times.max() + 100)


def self_tuned(X, y, times):
    return fitted(X, y, t=times, half_life=dt.timedelta(days=7))


@pytest.mark.parametrize("error", [3e9, -START])
@pytest.mark.parametrize("at", [0, 1, 980])
@pytest.mark.parametrize("count", [2, LASTING_ROWS - 1])
def test_wrong_dates_do_the_self_tuning_model_no_lasting_harm(rng, count, at, error):
    X, _, times = data(rng, 1000)
    y, given = ripple(X) + rng.normal(0, 0.05, 1000), times.copy()
    given[at : at + count] += error
    clean, dirty = (rmse(predicted(self_tuned(X, y, t), X), ripple(X)) for t in (times, given))
    assert dirty < 1.25 * clean


@pytest.mark.parametrize(("count", "remembered"), [(LASTING_ROWS - 1, True), (LASTING_ROWS, False)])
def test_it_takes_a_lasting_leap_to_forget_everything(rng, count, remembered):
    X, _, times = data(rng, 1000 + count)
    times[1000:] += 3e7
    model = fitted(X, ripple(X), t=times, half_life=dt.timedelta(hours=10))
    assert (rmse(predicted(model, X), ripple(X)) < 0.02) == remembered
    assert model.n_learned == len(X)


def test_the_self_tuning_model_goes_on_learning_after_its_clock_is_set_back(rng):
    X, _, times = data(rng, 1500)
    y = ripple(X) + 0.5 * (np.arange(1500) >= 300)
    times[300:] -= 3e7
    model = fitted(X, y, t=times, half_life=dt.timedelta(hours=2))
    assert rmse(predicted(model, X), ripple(X) + 0.5) < 0.1


@pytest.mark.parametrize("leap", [3e7, -3e7])
def test_a_model_that_is_saved_during_a_doubt_continues_exactly(rng, leap):
    X, y, times = data(rng, 140)
    times[100:] += leap
    for model in (textbook(), BayesianLWR(half_life=dt.timedelta(hours=1))):
        twins = learn(model, X[:105], y[:105], times[:105]), reopened(model)
        kept, loaded = (predicted(learn(m, X[105:], y[105:], times[105:]), X) for m in twins)
        assert np.array_equal(kept, loaded)


@pytest.mark.parametrize(("time", "taken"), [(1.7e308, 1e60), (-1e300, -1e60), (5e-324, 0.0)])
def test_an_extreme_time_is_brought_back_alike_in_a_row_and_a_batch(time, taken):
    model = BayesianLWR()
    model.learn_one({"a": 2.0}, 1.0, t=time)
    for each in (model, fitted([2.0], [1.0], t=[time])):
        assert dict(each.contents().arrays)["rows.times"].tolist() == [taken]
