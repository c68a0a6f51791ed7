"""Wrong dates and real gaps, under a half-life that is a duration."""

import datetime as dt
import pickle

import numpy as np
import oracle
import pytest
from helpers import fitted, row

from streamlwr import BayesianLWR, NormalGamma
from streamlwr.kdtree.capacity import new_tree
from streamlwr.kdtree.clock import RESET_ROWS, stamp_of_row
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


@pytest.mark.parametrize("error", [86_400, 3e9, 1e18, -86_400, -START, -1e18])
@pytest.mark.parametrize("at", [0, 1, 2, 31, 150])
def test_one_wrong_date_ages_no_other_row(rng, at, error):
    (X, y, times), model = data(rng, 200), textbook()
    given = times + error * (np.arange(200) == at)
    # A row from the future counts as one of the present, and one from the past as old.
    times[at] = given[at] if error < 0 else times[at - 1 if at else 1]
    for i in range(200):
        model.learn_one(row(X[i]), y[i], t=given[i])
        if i in (at, at + 3, 199) and i > 2:
            assert_exact(model, X[: i + 1], y[: i + 1], times[: i + 1], START + 60.0 * (i + 1))
    assert model.n_learned == 200
    assert_exact(model, X, y, times, None)


@pytest.mark.parametrize("gap", [3, 200, 1e5])
@pytest.mark.parametrize(
    "options",
    [{}, {"degree": 2}, {"max_points": 1, "bandwidth": 1e9, "kernel": "uniform"}],
)
def test_a_real_gap_ages_the_rows_before_it(rng, gap, options):
    (X, y, times), model = data(rng, 100), textbook(**options)
    times[95:] += gap * HALF_LIFE
    for i in range(100):
        model.learn_one(row(X[i]), y[i], t=times[i])
        if i == 95:
            packed = container.to_bytes(model.contents())
            model = BayesianLWR.from_contents(container.from_bytes(packed, model.KIND))
        if i >= 95:
            for t in (times[i] + 60, None) if gap < 1000 or i > 95 else (times[i] + 60,):
                assert_exact(model, X[: i + 1], y[: i + 1], times[: i + 1], t)


def test_a_store_that_drops_old_rows_follows_a_clock_that_was_set_back():
    header = new_tree(None, HALF_LIFE, True, memory=12.0).header.view(np.recarray)[0]
    times = START + 60.0 * np.arange(200) - 3e7 * (np.arange(200) >= 100)
    stamps = []
    for time in times:
        stamps.append(stamp_of_row(header, time))
        header.arrivals += 1
    assert stamps[99 + RESET_ROWS] == pytest.approx(stamps[99])
    assert np.diff(stamps[99 + RESET_ROWS :]) == pytest.approx(60 / HALF_LIFE)


@pytest.mark.parametrize("order", ["shuffled", "reversed", "sparse"])
def test_rows_in_any_order_keep_their_ages(rng, order):
    X, y, times = data(rng, 80)
    times = START + (times - START) * (200 if order == "sparse" else 20)
    times = {"shuffled": rng.permutation(times), "reversed": times[::-1]}.get(order, times)
    model = textbook()
    for i in range(80):
        model.learn_one(row(X[i]), y[i], t=times[i])
        assert_exact(model, X[: i + 1], y[: i + 1], times[: i + 1], None)
    assert_exact(pickle.loads(pickle.dumps(model)), X, y, times, times.max() + 100)


@pytest.mark.parametrize(("time", "taken"), [(1.7e308, 1e60), (-1e300, -1e60), (5e-324, 0.0)])
def test_an_extreme_time_is_brought_back_alike_in_a_row_and_a_batch(time, taken):
    model = BayesianLWR()
    model.learn_one({"a": 2.0}, 1.0, t=time)
    for each in (model, fitted([2.0], [1.0], t=[time])):
        assert dict(each.contents().arrays)["rows.times"].tolist() == [taken]
