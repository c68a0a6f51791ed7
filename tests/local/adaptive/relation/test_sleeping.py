"""Members that earn nothing sleep, and calm errors are only sampled. Neither may cost accuracy."""

import numpy as np
from helpers import fitted, predicted, prequential, rmse

from streamlwr import BayesianLWR
from streamlwr.local.adaptive.relation.state import OF_NETWORK, OF_REMAINDER


def relation_of(model):
    return model._engine.state.parts[0].relation


def test_on_a_line_both_sleep_and_few_rows_are_scored(rng):
    X = rng.normal(size=(40_000, 4))
    relation = relation_of(fitted(X, X.sum(axis=1) + rng.normal(size=len(X))))
    assert relation.worths["is_asleep"][[OF_NETWORK, OF_REMAINDER]].all()
    assert relation.order.tally["scored"][0] < 0.6 * len(X)


def test_the_network_learns_a_smooth_relation_in_many_features(rng):
    X, mixes = rng.normal(size=(8500, 12)), rng.normal(0, 12**-0.5, (12, 3))
    truth = np.sin(2 * X @ mixes).sum(axis=1)
    y, errors = truth[:8000] + rng.normal(0, 0.05, 8000), []
    for is_on in (True, False):
        model = BayesianLWR()
        model._engine.options["deep"] = is_on
        prequential(model, X[:8000], y, ask=False)
        errors.append(rmse(predicted(model, X[8000:]), truth[8000:]))
    assert errors[0] < 0.5 * errors[1]


def test_a_change_after_a_long_calm_is_followed_at_once(rng):
    X, at = rng.random((60_300, 2)), np.arange(60_300)
    y = X.sum(axis=1) + (at >= 60_000) + rng.normal(0, 0.1, len(X))
    found = prequential(BayesianLWR(), X, y, ask=at >= 60_200)
    assert rmse(found.mu, y[60_200:]) < 0.5
    assert np.mean((found.lower < y[60_200:]) & (y[60_200:] < found.upper)) > 0.75
