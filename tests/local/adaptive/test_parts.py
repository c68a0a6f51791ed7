"""Each part of the self-tuning model, against a slow and obvious version of it."""

from itertools import pairwise

import numpy as np
import pytest
from helpers import fitted, lagged, ripple, row, wandering
from scipy import optimize, special, stats

from streamlwr import Predictive
from streamlwr.bayes.predictive import KNOT_MEANS, KNOTS, LEVELS
from streamlwr.kdtree.moments import new_moments, summarise
from streamlwr.local.adaptive import (
    bounds,
    calibration,
    history,
    hyperparameters,
    leading,
    linear,
    network,
    persistence,
    remainder,
    scales,
    stacking,
    tuning,
)
from streamlwr.numeric.linalg import factorise, invert
from streamlwr.numeric.scalars import exp_minus, select


def plain(nest):
    """Compiled functions run as Python on this copy."""
    if isinstance(nest, np.ndarray):
        return nest.copy().view(np.recarray) if nest.dtype.names else nest.copy()
    return nest._make(map(plain, nest))


def examined(rng, n, **options):
    X = rng.random((n, 2))
    y = ripple(X) + rng.normal(0, 0.1, n)
    model, query = fitted(X, y, **options), np.array([0.4, 0.6])
    model.posterior(row(query))
    return model, X, y, query


def covariance(process, A, B, logs=None):
    """Of the remainder, between points in the kernel's units. `logs` are added to the settings'."""
    factors = np.exp(np.zeros(5) if logs is None else logs)
    r = np.sqrt(5 * ((A[:, None] - B) ** 2 * factors[3:]).sum(axis=-1))
    return process.values[0] * factors[0] * (1 + r + r * r / 3) * np.exp(-r)


def noise_of(process, k, fades, logs=(0, 0, 0)):
    ages, (_, nugget, passing) = process.points[0, :k], process.values[:3] * np.exp(logs[:3])
    return (
        np.diag(nugget / process.weights[:k] / fades)
        + passing / (1 + abs(ages[:, None] - ages)) ** 2
    )


@pytest.mark.parametrize("n", [40, 300, 3000])
def test_the_remainder_is_a_gaussian_process(rng, n):
    model, X, y, query = examined(rng, n)
    scratch = model._engine.scratch
    process, unit, k = scratch.process, scratch.spreads[0], scratch.process.result["rows"][0]
    points, result = process.points[1:3, :k].T, process.result[0]
    offsets = points / process.stretch[1:]
    rows = np.abs(X[:, None] - query - offsets).sum(axis=-1).argmin(axis=0)
    residuals = y[rows] - process.trend[0] - offsets @ process.trend[1:]

    def prior(A, B):
        bases = [
            np.column_stack([np.ones(len(P)), P + query - X.mean(axis=0)]) * process.base_scales
            for P in (A, B)
        ]
        return (
            covariance(process, A * process.stretch[1:], B * process.stretch[1:])
            + bases[0] @ bases[1].T
        )

    inverse = np.linalg.inv(prior(offsets, offsets) + noise_of(process, k, process.fades[:k]))
    steps = np.array([[0, 0], [1e-5, 0], [-1e-5, 0]])
    means = (
        process.trend[0] + steps @ process.trend[1:] + prior(steps, offsets) @ inverse @ residuals
    )
    variance = prior(steps, steps) - prior(steps, offsets) @ inverse @ prior(offsets, steps)
    assert k == n if n == 40 else remainder.FEWEST_ROWS <= k < remainder.MOST_ROWS
    assert result["value"] == pytest.approx(means[0], abs=1e-6)
    assert result["variance"] == pytest.approx(
        unit**2 * result["inflation"] * variance[0, 0], rel=1e-4
    )
    assert scratch.joint.remainder[1] == pytest.approx((means[1] - means[2]) / 2e-5, abs=1e-4)


def test_the_hyperparameters_follow_the_marginal_likelihood(rng):
    process = plain(examined(rng, 3000)[0]._engine.scratch.process)
    k, work = process.result[0].rows, hyperparameters.new_scoring(3)
    process.result[0].inflation = 1.0
    points = process.points[1:3, :k].T.copy()

    def likelihood(logs):
        cov = covariance(process, points, points, logs) + noise_of(process, k, 1.0, logs)
        return stats.multivariate_normal(cov=cov).logpdf(process.residuals[:k])

    remainder.fill_covariance(process, False)
    hyperparameters.score_neighbourhood(process, work)
    differences = [(likelihood(step) - likelihood(-step)) / 2e-4 for step in 1e-4 * np.eye(5)]
    assert work.gradient == pytest.approx(differences, abs=1e-4)


def test_the_whole_streams_fit_is_ridge_regression(rng):
    model, X, y, query = examined(rng, 500)
    fits, centred = model._engine.scratch.fits, X - X.mean(axis=0)
    slopes = np.linalg.solve(centred.T @ centred + np.diag(fits.precision[0, 1:]), centred.T @ y)
    assert fits.coefficients[0, 1:] == pytest.approx(slopes)
    assert fits.coefficients[0, 0] == pytest.approx(
        y.mean() + (query - X.mean(axis=0)) @ slopes, abs=1e-3
    )


def test_each_scale_is_the_prior_of_the_next(rng):
    fits = examined(rng, 5000)[0]._engine.scratch.fits
    for scale in range(scales.FIRST_LOCAL - 2, scales.SCALES):
        scatter = fits.moments.weight[scale] * np.tril(fits.moments.cov[scale])
        scatter, prior = scatter + np.tril(scatter, -1).T, fits.precision[scale, 1:]
        pulled = scatter[1:, 0] + prior * fits.coefficients[scale - 1, 1:]
        assert fits.coefficients[scale, 1:] == pytest.approx(
            np.linalg.solve(scatter[1:, 1:] + np.diag(prior), pulled)
        )


def test_with_many_features_a_local_scale_holds_the_slopes_that_do_not_lead(rng):
    X, query = rng.random((1100, 45)), np.full(45, 0.5)
    y = ripple(X[:, -2:]) + X @ rng.normal(0, 0.1, 45) + rng.normal(0, 0.05, 1100)
    (model := fitted(X, y)).predict_one(row(query))
    fits, scale = model._engine.scratch.fits, scales.SCALES - 1
    own, held, coarser = fits.leading.terms, fits.leading.held, fits.coefficients[scale - 1]
    assert {44, 45} < set(own) and sorted([*own, *held]) == list(range(46))

    offsets = fits.block[1:, :5].T + fits.moments.mean[scale, 1:]  # The block is left centred.
    rows = np.abs(X[:, None] - query - offsets).sum(axis=-1).argmin(axis=0)
    targets = y[rows] - offsets[:, held - 1] @ coarser[held]
    assert fits.block[0, :5] + fits.moments.mean[scale, 0] == pytest.approx(targets)

    scatter = fits.moments.weight[scale] * np.tril(fits.moments.cov[scale][np.ix_(own, own)])
    scatter, prior = scatter + np.tril(scatter, -1).T, fits.precision[scale, own[1:]]
    pulled = scatter[1:, 0] + prior * coarser[own[1:]]
    slopes = np.linalg.solve(scatter[1:, 1:] + np.diag(prior), pulled)
    assert fits.coefficients[scale, own[1:]] == pytest.approx(slopes)
    assert np.array_equal(fits.coefficients[scale, held], fits.coefficients[0, held])


def test_slopes_are_held_alike_in_rows_and_in_their_statistics(rng):
    block, weights, (slopes, query) = rng.normal(size=(6, 30)), rng.random(30), rng.random((2, 6))
    moments, held = new_moments(2, 6, np.zeros((0, 2), int)), np.array([2, 3, 5])
    summarise(moments, 0, block.copy(), weights, 30)
    leading.hold_in_moments(held, slopes, query, moments, 0)
    leading.hold_in_rows(held, slopes, query, block, 30)
    assert moments.mean[0] == pytest.approx(np.average(block, 1, weights))
    assert moments.cov[0] == pytest.approx(np.tril(np.cov(block, aweights=weights, ddof=0)))


def test_the_most_relevant_features_lead(rng):
    relevance, chosen = rng.integers(0, 4, 60).astype(float), leading.new_leading(60, [])
    leading.choose_leading(relevance, chosen)
    order = 1 + np.argsort(-relevance[1:], kind="stable")
    assert list(chosen.terms[1:]) == sorted(order[: leading.MOST_LEADING])
    assert list(chosen.held) == sorted(order[leading.MOST_LEADING :])


def test_the_metrics_gradient_is_that_of_a_local_fit(rng):
    """With the coarser fit held, and the kernel's width moving so as to keep its mass."""
    X, metric, coarser = rng.normal(size=(150, 2)), np.array([0, 1.0, 3.0]), [0.3, 0.5, -0.2]
    y, scale, mass, radius = np.sin(X @ [2, 1]), scales.SCALES - 1, 16.0, 0.7

    def kernel(metric):
        excess = (distances := X**2 @ metric[1:]) - distances.min()
        width = optimize.brentq(lambda h: np.maximum(1 - excess / h, 0).sum() - mass, 1e-6, 1e3)
        return excess, width, np.maximum(1 - excess / width, 0)

    def fit(metric):
        fits, (excess, width, weights) = scales.new_fits(3, np.zeros((0, 2), int)), kernel(metric)
        n = np.count_nonzero(inside := weights > 0)
        fits.block[:, :n] = np.column_stack([y, X])[inside].T
        fits.found.distance[:n], fits.found.weight[:n] = excess[inside], 1.0
        fits.coefficients[scale - 1], fits.radius[scale] = coarser, radius
        summarise(fits.moments, scale, fits.block, weights[inside], n)
        scales.set_prior(fits, scale, metric, 2.0)
        fits.precision[scale, 0] = 0.0
        scales.condition(fits, scale, np.zeros(3), 3)
        tuning.add_metric_gradient(fits, scale, n, 3, width, metric, 1.0)
        return fits

    for c, step in enumerate(np.exp(1e-5 * np.eye(3))[1:], 1):
        up, down = (fit(m).coefficients[scale, 0] for m in (metric * step, metric / step))
        assert fit(metric).metric_gradient[c] == pytest.approx((up - down) / 2e-5, rel=0.05)


def test_unknown_features_are_filled_by_regression(rng):
    X = rng.normal(size=(2000, 3)) @ rng.normal(size=(3, 3))
    model = fitted(X, X.sum(axis=1))
    model.predict_one({"a": 0.3, "c": -0.2})
    line = np.linalg.lstsq(np.column_stack([np.ones(2000), X[:, [0, 2]]]), X[:, 1])
    assert model._engine.scratch.row[2] == pytest.approx(line[0] @ [1, 0.3, -0.2], abs=0.01)
    assert model._engine.scratch.base["filling"][0] == pytest.approx(line[1][0] / 2000, rel=0.1)


def test_stacking_finds_the_best_convex_mix(rng):
    errors = rng.normal(size=(3000, 4)) @ rng.normal(size=(4, 4))
    weights, products = np.eye(4)[0], np.zeros((4, 4))
    for turn, error in enumerate(errors, 1):
        stacking.update_weights(weights, products, error, turn, 1.0, turn, 0, 1.0, 1.0)
    total = {"type": "eq", "fun": lambda w: w.sum() - 1}
    best = optimize.minimize(
        lambda w: w @ products @ w, weights, bounds=[(0, 1)] * 4, constraints=total
    )
    assert weights @ products @ weights < 1.01 * best.fun
    assert weights.sum() == pytest.approx(1) and weights.min() >= 0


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


def test_drift_over_long_gaps_is_that_of_a_random_walk(rng):
    blocks = plain(persistence.new_persistence())
    for t, level in enumerate(np.cumsum(rng.normal(0, 4, 2500))):  # A variance of 1 for each step
        persistence.note_errors(blocks, 16 * t, 1.0, (level, level, level))
    fade, growth = persistence.carry_over(blocks, 6.0, 9.0, 1e9)
    assert growth == pytest.approx(512 - 64, rel=0.4) and fade > 0.7


def test_calibration_finds_the_quantiles_of_skewed_errors(rng):
    state, covariates = calibration.new_calibrations(1).view(np.recarray)[0], np.zeros(7)
    levels = []
    for error in rng.exponential(size=6000) - 1:
        state.seen += 1
        z, knots = error / np.exp(state.offset), state.knots.copy()
        calibration.calibrate(state, covariates, knots, z, 1.0, True, np.zeros(len(KNOTS)))
        levels.append(1 + np.exp(state.offset) * knots)
    assert stats.expon.cdf(levels[3000:]).mean(axis=0) == pytest.approx(LEVELS, abs=0.03)


@pytest.mark.parametrize(
    ("low", "high"), [(-np.inf, np.inf), (0.0, np.inf), (-1.0, 2.5), (-9.0, -2.0)]
)
def test_a_forecasts_methods_agree(low, high):
    knots = np.array([-1.5, -1.1, -0.7, -0.2, 0.5, 2.2, 3.7])
    knots -= knots @ KNOT_MEANS
    mu = bounds.censored_mean(0.5, 2.0, knots, low, high)
    future = Predictive(mu, 2.0, 0.5, low, high, tuple(knots))
    draws = future.sample(400_000, seed=0)
    assert (future.mu, future.sigma) == pytest.approx((draws.mean(), draws.std()), abs=0.015)
    assert future.quantile(LEVELS) == pytest.approx(np.clip(0.5 + 2 * knots, low, high))
    assert [future.interval(0.8).lower, future.interval(0.8).upper] == pytest.approx(
        future.quantile([0.1, 0.9])
    )
    grid = np.linspace(max(low, -30), min(high, 40), 40_001)[1:-1]
    assert future.cdf(grid[::400]) == pytest.approx(
        [np.mean(draws <= v) for v in grid[::400]], abs=0.004
    )
    piled = sum(future(bound) for bound in (low, high) if np.isfinite(bound))
    assert np.trapezoid(future(grid), grid) + piled == pytest.approx(1, abs=2e-3)


def test_the_simulation_follows_a_long_ring_without_labels(rng):
    x = rng.normal(size=3300)
    y = lagged(lagged(x, 0, 60), 0, 60)
    model = fitted(x[:3000], y[:3000], t=np.arange(3000))
    errors = []
    for t in range(3000, 3300):
        errors.append(model.predict_one({"a": x[t]}, t=t) - y[t])
        model.observe({"a": x[t]}, t)
    assert np.abs(errors).max() < 0.1 * y.std()


@pytest.mark.parametrize("n", [1, 2, 7, 12])
def test_a_factor_is_inverted(rng, n):
    cov, inverse = np.cov(rng.normal(size=(n, 30))).reshape(n, n), np.ones((n, n))
    factorise(factor := cov.copy(), 0, n)
    invert(factor, n, inverse)
    assert inverse == pytest.approx(np.linalg.inv(np.linalg.cholesky(cov)))


def test_small_numerical_helpers(rng):
    assert [exp_minus(x) for x in np.linspace(0, 60, 200)] == pytest.approx(
        np.exp(-np.linspace(0, 60, 200)), abs=1e-10
    )
    values = rng.integers(0, 20, 50).astype(float)
    assert [select(values.copy(), 50, k) for k in range(50)] == sorted(values)
