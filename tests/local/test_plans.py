"""A frame with new times is a simulation, which leaves the model as it was."""

import copy

import numpy as np
import pandas as pd
import pytest
from helpers import fitted, frame, lagged, predicted, rmse, row

from streamlwr.saving.container import to_bytes


def stepped(rng, n):
    X = rng.normal(size=(n, 2)).repeat(25, axis=0)[:n]
    return X, 2 * lagged(X[:, 0], 4, 6) - X[:, 1] + rng.normal(0, 0.05, n)


def row_by_row(model, X, times):
    spare, answers = copy.deepcopy(model), []
    for x, t in zip(map(row, X), times):
        future = spare.predict_dist_one(x, t)
        answers.append([future.mu, *future.interval()])
        spare.observe(x, t)
    return np.array(answers)


@pytest.mark.parametrize("case", ["plain", "coarser", "after a gap", "gaps", "a wrong date"])
def test_a_plan_is_predicted_and_observed_row_by_row(rng, case):
    (X, y), t = stepped(rng, 2600), 1.7e9 + 60 * np.arange(2600)
    t[2000:] += {"coarser": 120 * np.arange(600), "after a gap": 1e6}.get(case, 0)
    t[1999] -= 1e8 * (case == "a wrong date")
    X[2003:2100, 0] *= np.nan if case == "gaps" else 1
    model = fitted(X[:2000], y[:2000], t=t[:2000])
    before = to_bytes(model.contents())
    found = model.predict_many(frame(X[2000:]), t[2000:], with_interval=True)
    assert to_bytes(model.contents()) == before
    assert np.column_stack(found.columns) == pytest.approx(row_by_row(model, X[2000:], t[2000:]))
    if case == "plain":
        assert rmse(found["prediction"], y[2000:]) < 0.3


def test_ties_are_alternatives_and_the_order_does_not_matter(rng):
    X, y = stepped(rng, 1030)
    model, t = fitted(X[:1000], y[:1000], t=np.arange(1000)), np.arange(1000.0, 1030)
    plain, order = predicted(model, X[1000:], t), rng.permutation(30)
    assert (predicted(model, X[1000:][order], t[order]) == plain[order]).all()
    others = [[3.0, 0], [1, 1], [1, 1]]
    found = predicted(model, [*X[1000:], *others], [*t, 1000, None, 50])
    alone = [model.predict_one(row(x), t) for x, t in zip(others, (1000, None, 50))]
    assert found.tolist() == [*plain, *alone]


def test_a_plans_new_columns_and_categories_are_not_taken_in(rng):
    X, y = stepped(rng, 800)
    model, t = fitted(X[:300], y[:300], t=np.arange(300)), np.arange(300, 800)
    plan = pd.DataFrame(X[300:], columns=[*"ab"]).assign(note=[f"row {i}" for i in t], c=t)
    assert (model.predict_many(plan, t) == predicted(model, X[300:], t)).all()
    assert model.features == ("a", "b")
    with pytest.warns(UserWarning, match="none of the features"):
        model.predict_many(plan[["c"]], t)


def test_a_family_is_left_as_it_was(rng):
    X, y = stepped(rng, 900)
    model, t = (
        fitted(X[:600], rng.poisson(np.exp(y[:600] / 3)), t=np.arange(600), family="count"),
        np.arange(600, 900),
    )
    before, found = to_bytes(model.contents()), predicted(model, X[600:], t)
    assert model.explain(row(X[600]), 600, since=550).prediction == found[0]
    assert to_bytes(model.contents()) == before
    assert found == pytest.approx(row_by_row(model, X[600:], t)[:, 0])
