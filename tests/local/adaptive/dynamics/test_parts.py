"""The history and its models, each against a slow and obvious version."""

from itertools import pairwise

import numpy as np
import pytest
from helpers import fitted, lagged, plain, wandering
from scipy import optimize, special

from streamlwr.local.adaptive.dynamics import history, linear, network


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


@pytest.mark.parametrize("rho", [0.0, 0.5])
def test_a_network_has_the_gradient_of_its_loss(rng, rho):
    weights = network.new_network(network.UNITS)[network.CURRENT].astype(float)
    weights[network.SKIP :] = rng.normal(0, 0.05, (2, network.UNITS))
    batch, gradient = rng.normal(size=(network.BATCH, network.UNITS)), np.zeros(weights.size)
    targets = rng.normal(0, 1.5, len(batch))

    def loss(flat):
        *units, skip, outputs = flat.reshape(weights.shape)
        sums = batch @ np.transpose(units)
        hidden = (sums + np.sqrt(sums**2 + 0.25)) / 2
        pairs = (hidden @ outputs + batch @ skip - targets).reshape(-1, 2)
        variances, axes = np.array([1 - rho, 1 + rho]), np.array([[1, 1], [-1, 1]]) / np.sqrt(2)
        return special.huber(network.HUBER, pairs @ axes * np.sqrt((1 - rho) / variances)).sum()

    pulls = np.zeros((len(batch), network.UNITS + 1))
    network.set_gradient(weights, batch, targets, rho, pulls, gradient)
    assert gradient == pytest.approx(optimize.approx_fprime(weights.ravel(), loss), abs=1e-4)


def test_pruning_shortens_each_inputs_weights_as_a_group(rng):
    before = rng.normal(size=(network.OUTPUT + 1, 24)) * np.geomspace(0.01, 1, 24)
    weights, units = before.copy(), slice(network.UNITS)
    network.prune(weights, 0.1, np.zeros(24))
    lengths = np.sqrt(np.mean(before[units, 1:] ** 2, axis=0))
    before[units, 1:] *= np.maximum(1 - 0.1 / lengths, 0)
    assert weights == pytest.approx(before, abs=1e-6) and 0 < np.mean(lengths < 0.1) < 1


def test_the_simulation_follows_a_long_ring_without_labels(rng):
    x = rng.normal(size=3300)
    y = lagged(lagged(x, 0, 60), 0, 60)
    model = fitted(x[:3000], y[:3000], t=np.arange(3000))
    errors = []
    for t in range(3000, 3300):
        errors.append(model.predict_one({"a": x[t]}, t=t) - y[t])
        model.observe({"a": x[t]}, t)
    assert np.abs(errors).max() < 0.1 * y.std()
