"""Plants log many tags, and few matter."""

import copy

import numpy as np
import pytest
from helpers import NAMES, fitted, lagged, predicted, prequential, rmse, row, streams, wandering

from streamlwr import BayesianLWR
from streamlwr.local.adaptive.screening.selection import select_inputs


def plant(rng, n, idle):
    steps = [np.repeat(rng.normal(size=n), hold)[:n] for hold in (60, 110)]
    y = 1.5 * lagged(steps[0], 12, 8) - lagged(steps[1], 6, 15) + rng.normal(0, 0.1, n)
    return np.column_stack(steps + [wandering(rng, n, 0.98) for _ in range(idle)]), y


def soft_sensor(X, y):
    model, t = BayesianLWR(), np.arange(len(y))
    found = prequential(model, X, y, t, observe=True, labelled=t % 5 == 0, ask=t >= 3000)
    return model, rmse(found.mu, y[3000:])


@pytest.mark.parametrize("idle", [20, 80])
def test_idle_tags_cost_little_and_hide_no_dead_time(idle):
    trials = []
    for rng in streams(3):
        X, y = plant(rng, 4000, idle)
        (model, error), (_, alone) = soft_sensor(X, y), soft_sensor(X[:, :2], y)
        shares = model.importance()
        trials.append((error / alone, shares["a"] + shares["b"], model.response("a").dead_time))
    ratio, share, dead_time = np.median(trials, axis=0)
    assert ratio < 1.3 and share > 0.9 and dead_time == pytest.approx(12, abs=3)


def test_an_idle_tag_is_named_when_its_response_is_asked_for_and_survives_saving(rng, tmp_path):
    X, y = plant(rng, 3200, 40)
    model = soft_sensor(X, y)[0]
    idle = list(model.importance())[-1]
    with pytest.raises(ValueError, match="shown no effect"):
        model.response(idle)
    slope = model.posterior(row(X[-1])).gradient[idle]
    assert abs(slope.mu) < 2 * slope.sigma < 0.5
    model.save(tmp_path / "model")
    twins = BayesianLWR.load(tmp_path / "model"), copy.deepcopy(model)
    first, second = (prequential(twin, X, y, 3200 + np.arange(3200)).mu for twin in twins)
    assert np.array_equal(first, second)


def test_a_tag_that_begins_to_matter_is_taken_up(rng):
    X = rng.normal(size=(5000, 50))
    y = X[:, 0] + np.sin(2 * X[:, 7]) * (np.arange(5000) > 2500) + rng.normal(0, 0.1, 5000)
    found = prequential(BayesianLWR(), X, y)
    assert rmse(found.mu[2000:2500], y[2000:2500]) < 0.13
    assert rmse(found.mu[-500:], y[-500:]) < 0.3


def test_many_weak_features_all_keep_their_slopes(rng):
    X, slopes = rng.normal(size=(1100, 60)), rng.choice([-0.2, 0.2], 60)
    model = fitted(X[:600], X[:600] @ slopes + rng.normal(0, 1, 600))
    assert rmse(predicted(model, X[600:]), X[600:] @ slopes) < 0.5


def test_screening_finds_bends_and_pure_interactions(rng):
    X = rng.normal(size=(1000, 100))
    y = X[:, 3] ** 2 + X[:, 40] * X[:, 71] + rng.normal(0, 0.5, 1000)
    found = select_inputs(X, np.zeros((1000, 0, 100)), y, np.zeros(0, int))
    assert {3, 40, 71} <= {*found.ranked[: found.needed]} and found.needed < 8


def test_screening_that_explains_nothing_drops_nothing(rng):
    X = rng.normal(size=(1000, 50))
    y = np.sin(5 * X[:, 0] * X[:, 1]) + 0.2 * X[:, 2]
    assert select_inputs(X, np.zeros((1000, 0, 50)), y, np.zeros(0, int)).needed == 50


def test_importance_counts_an_effect_that_passes_and_one_that_a_lag_smooths(rng):
    X = rng.normal(size=(3000, 3))
    parts = [np.diff(X[:, 0], prepend=0), 4 * lagged(X[:, 1], 3, 8), 0 * X[:, 2]]
    model = fitted(X, sum(parts) + rng.normal(0, 0.1, 3000), t=np.arange(3000))
    expected = dict(zip(NAMES, np.var(parts, axis=1) / np.var(parts, axis=1).sum()))
    assert model.importance() == pytest.approx(expected, abs=0.15)
    assert BayesianLWR().importance() == {}
