"""The long-run relation, and the totals that it gives."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import fitted, frame, predicted, rmse, row, streams, wandering

from streamlwr import Baseline, BayesianLWR
from streamlwr.models.totals import Errors


def building(rng, n, memory=0.6):
    X = np.column_stack([wandering(rng, n, 0.8), np.arange(n) % 7 < 5])
    return X, 100 + 10 * np.abs(X[:, 0]) + 20 * X[:, 1] + 3 * wandering(rng, n, memory)


@pytest.mark.parametrize("memory", [0, 0.8])
def test_a_months_total_is_covered_and_no_wider_than_need_be(memory):
    covers, widths, errors = [], [], []
    for rng in streams(12):
        X, y = building(rng, 515, memory)
        base = fitted(X[:365], y[:365], t=np.arange(365)).baseline()
        for month in np.arange(365, 515).reshape(5, 30):
            total = base.total(frame(X[month]), t=month)
            covers.append(y[month].sum() in total.interval(0.9))
            widths.append(total.sigma), errors.append(total.mu - y[month].sum())
    assert np.mean(covers) > 0.78 and 0.75 < rmse(widths, 0) / rmse(errors, 0) < 1.6


def test_the_variance_of_a_sum_is_that_of_the_covariance_matrix(rng):
    errors = Errors([0.5, 0.0, 0.3, 0.2], rows=60, spacing=10.0, scale=1.0, mean_scale=1.0)
    times, scales = rng.choice(200, 5).repeat([1, 2, 1, 1, 1])[:5] + 1.7e9, rng.uniform(1, 3, 5)
    gaps, widths = np.abs(times - times[:, None]) / 10, np.sqrt((scales**2 + 1) / 2)
    cov = 0.5 * np.eye(5) + 0.3 * np.exp(-gaps / 2) + 0.2 * np.exp(-gaps / 4)
    total = errors.total(np.ones(5), scales, np.ones(5), times)
    assert (total.mu, total.scale**2) == pytest.approx((5, widths @ cov @ widths))


def test_a_total_is_less_sure_for_close_times_new_places_and_a_long_span(rng):
    X, y = building(rng, 365, 0.8)
    base, month = fitted(X, y, t=np.arange(365)).baseline(), X[:30]
    usual = base.total(frame(month)).sigma
    assert base.total(frame(month), t=np.arange(30)).sigma == pytest.approx(usual)
    assert base.total(frame(month), t=50 * np.arange(30)).sigma < 0.8 * usual
    assert base.total(frame(month + np.array([6, 0]))).sigma > 2 * usual
    short, long = (base.total(frame(np.tile(X, (n, 1)))).sigma for n in (4, 16))
    assert long > 3 * short  # The level's own error does not average out.


def test_neither_the_order_nor_the_latest_labels_matter(rng):
    (X, y), order = building(rng, 365), rng.permutation(365)
    y[-10:] -= 20
    model = fitted(X, y, t=np.arange(365), half_life=100)
    base, other = model.baseline(), fitted(X[order], y[order]).baseline()
    assert (predicted(base, X, np.arange(365, 730)) == predicted(other, X)).all()
    assert base.total(frame(X)).mu / 365 == pytest.approx(y.mean(), abs=0.3)
    assert base.explain(row(X[-1]), t=365).recent == pytest.approx(0, abs=1e-9)


def test_a_baseline_stays_where_the_model_follows_a_fall():
    gaps = []
    for rng in streams(6):
        X, y = building(rng, 365)
        model = fitted(X, y - 20 * (np.arange(365) >= 355), t=np.arange(365), half_life=100)
        x = row(X[-1])
        gaps.append(model.baseline().predict_one(x, t=365) - model.predict_one(x, t=365))
    assert np.median(gaps) > 8


def test_intervals_hold_though_slow_inputs_give_slow_errors_away():
    covers = []
    for rng in streams(4):
        X = np.column_stack([wandering(rng, 3000, 0.99) for _ in range(4)])
        y = X[:, 0] + wandering(rng, 3000, 0.97)
        found = fitted(X[:2000], y[:2000]).baseline().predict_many(frame(X[2000:]), None, True)
        covers.append((np.array(found["lower"]) < y[2000:]) & (y[2000:] < found["upper"]))
    assert 0.85 < np.mean(covers) < 0.998


def test_glitches_stay_out_and_foretold_regimes_in(rng):
    X, y = building(rng, 700)
    y[X[:, 1] == 0] -= 1000
    y[300], X[400, 0] = -9999, 99999
    base = fitted(X, y).baseline()
    assert predicted(base, [[1, 1], [1, 0]]) == pytest.approx([130, -890], abs=3)
    assert base.predict_one({"a": -9999, "b": 1}) == base.predict_one({"b": 1})


def test_categories_flags_and_gaps_mean_what_they_did(rng):
    model = BayesianLWR()
    for i in range(600):
        x = {"load": None if i % 9 == 4 else i % 5, "line": "ab"[i % 2]} | (
            {} if i % 3 else {"hot": 1}
        )
        model.learn_one(x, i % 5 + 2 * (i % 2) + 3 * (i % 3 == 0) + rng.normal(0, 0.1))
    asked = pd.DataFrame({"load": [4, None], "line": ["b", "a"]})
    assert model.baseline().predict_many(asked).tolist() == pytest.approx([6, 2], abs=0.5)


@pytest.mark.parametrize(
    "parameters", [{"family": "count"}, {"bandwidth": 1.0}, {"bounds": (0, 30)}]
)
def test_other_kinds_of_model(rng, parameters):
    X = rng.random((900, 1))
    y = rng.poisson(4 * X[:, 0])
    total = fitted(X[:600], y[:600], **parameters).baseline().total(frame(X[600:]))
    assert abs(total.mu - y[600:].sum()) < 4 * total.sigma < 250


def test_it_is_frozen_and_comes_back_from_a_file(rng, tmp_path):
    X, y = building(rng, 200)
    model = fitted(X, y, t=np.arange(200), confidence_level=0.8)
    base = model.baseline()
    expected = base.total(frame(X[:30]))
    model.learn_many(frame(X), y + 50)
    base.save(path := tmp_path / "base.arrow")
    twins = Baseline.load(path), pickle.loads(pickle.dumps(base)), copy.deepcopy(base)
    for twin in (base, *twins, base.clone(include_attributes=True)):
        assert twin.total(frame(X[:30])) == expected and twin.confidence_level == 0.8
    for learn in (lambda: base.learn_one(row(X[0]), 1), lambda: base.learn_many(frame(X), y)):
        with pytest.raises(TypeError, match="frozen"):
            learn()
    with pytest.raises(ValueError, match="Baseline"):
        BayesianLWR.load(path)


def test_bad_arguments_are_named(rng):
    X, y = building(rng, 400)
    with pytest.raises(ValueError, match="needs 12 rows or more, and the model has 5"):
        fitted(X[:5], y[:5]).baseline()
    with pytest.warns(UserWarning, match="of its 400 rows"):
        base = fitted(X, y, max_points=100).baseline()
    for call, cause in [
        (lambda: base.total(frame(X[:2]), t=[1, None]), "row 1 has no time"),
        (lambda: base.total(frame(X[:2]), t=[1]), "1 values for 2 rows"),
        (lambda: base.total(frame(X).slice(0, 0)), "at least one row"),
        (lambda: Baseline().total(frame(X)), "empty"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
    assert fitted(X, 0 * y + 7).baseline().total(frame(X[:3])).interval().upper == pytest.approx(
        21, abs=0.01
    )
