"""The history and its models, each against a slow and obvious version."""

from itertools import pairwise

import numpy as np
import pytest
from helpers import fitted, lagged, plain, wandering

from streamlwr.local.adaptive.dynamics import history, linear


def test_windows_are_means_over_time_however_irregular(rng):
    x, t = rng.normal(size=900), np.cumsum(rng.uniform(0.2, 3, 900))
    ring, at = plain(fitted(x, x, t=t)._engine.state.history), 700
    out = np.full(len(ring.edges) + 1, x[at])
    history.fill_windows(ring, t[at], at, out)
    ends = t[at] - (ring.edges + 1) * ring.clock[0].step
    held = [x[np.searchsorted(t, np.linspace(a, b, 20_001))].mean() for a, b in pairwise(ends)]
    assert out[1:-1] == pytest.approx(held, abs=2e-3)


@pytest.mark.parametrize("persistence_of_errors", [0.0, 0.8])
def test_the_linear_model_is_generalised_ridge_regression(rng, monkeypatch, persistence_of_errors):
    monkeypatch.setattr(linear, "FORGETTING", 0.0)
    Z = np.column_stack([wandering(rng, 4000, 0.9) for _ in range(3)])
    Z[:, 2] += Z[:, :2] @ [2, -1]
    model = plain(linear.new_linear(3))
    design = linear.new_design(np.ones((linear.MODELS, 3), int), np.arange(3), 0)
    for design.terms[:] in Z:
        linear.add_terms(model, design, 1.0)
    model.summary[0].persistence = persistence_of_errors
    linear.solve(model, linear.RESPONSE, design)
    W = Z - Z.mean(axis=0)
    W = W[1:] - persistence_of_errors * W[:-1]
    expected = np.linalg.solve(
        W[:, :2].T @ W[:, :2] + np.diag(Z[:, :2].var(axis=0)), W[:, :2].T @ W[:, 2]
    )
    assert model.coefficients[linear.RESPONSE, :2] == pytest.approx(expected, abs=2e-3)


def test_the_simulation_follows_a_long_ring_without_labels(rng):
    x = rng.normal(size=3300)
    x[:600] += np.repeat([0.3, -0.3], 300)  # It is held near the range that it has seen.
    y = lagged(lagged(x, 0, 60), 0, 60)
    model = fitted(x[:3000], y[:3000], t=np.arange(3000))
    errors = []
    for t in range(3000, 3300):
        errors.append(model.predict_one({"a": x[t]}, t=t) - y[t])
        model.observe({"a": x[t]}, t)
    assert np.abs(errors).max() < 0.1 * y[1200:].std()
