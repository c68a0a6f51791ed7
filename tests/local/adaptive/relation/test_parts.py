"""Each part of the relation, against a slow and obvious version of it."""

import numpy as np
import pytest
from helpers import fitted, plain, ripple, row
from scipy import optimize, stats

from streamlwr.kdtree.moments import new_moments, summarise
from streamlwr.local.adaptive.relation import (
    hyperparameters,
    leading,
    remainder,
    scales,
    tuning,
    unknowns,
)
from streamlwr.local.adaptive.relation.order import is_sweep, new_order, note_row


def examined(rng, n, **options):
    X = rng.random((n, 2))
    y = ripple(X) + rng.normal(0, 0.1, n)
    model, query = fitted(X, y, **options), np.array([0.4, 0.6])
    model._engine.state.parts[0].relation.worths["is_asleep"] = False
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
    process, unit, k = (
        scratch.fit.process,
        scratch.fit.spreads[0],
        scratch.fit.process.result["rows"][0],
    )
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
    process = plain(examined(rng, 3000)[0]._engine.scratch.fit.process)
    k, work = process.result[0].rows, hyperparameters.new_scoring(3, process.result[0].rows)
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
    fits, centred = model._engine.scratch.fit.fits, X - X.mean(axis=0)
    slopes = np.linalg.solve(centred.T @ centred + np.diag(fits.precision[0, 1:]), centred.T @ y)
    assert fits.coefficients[0, 1:] == pytest.approx(slopes)
    assert fits.coefficients[0, 0] == pytest.approx(
        y.mean() + (query - X.mean(axis=0)) @ slopes, abs=1e-3
    )


def test_each_scale_is_the_prior_of_the_next(rng):
    fits = examined(rng, 5000)[0]._engine.scratch.fit.fits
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
    fits, scale = model._engine.scratch.fit.fits, scales.SCALES - 1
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
    relevance, chosen = (
        rng.integers(0, 4, 60).astype(float),
        leading.new_leading(np.arange(60), False),
    )
    leading.choose_leading(relevance, np.arange(60), chosen)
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
        fits, (excess, width, weights) = (
            scales.new_fits(np.zeros(3, int), np.zeros((0, 2), int)),
            kernel(metric),
        )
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
    X = rng.normal(size=(2000, 3)) @ rng.normal(size=(3, 3)) + 0.5 * rng.normal(size=(2000, 3))
    whole, work = new_moments(1, 4, np.zeros((0, 2), int)), unknowns.new_filling(4)
    out = np.zeros(4)
    whole.mean[0, 1:], whole.cov[0, 1:, 1:] = X.mean(axis=0), np.cov(X.T, bias=True)
    unknowns.fill(np.array([0, 0.3, np.nan, -0.2]), whole, np.zeros(4, int), 10**12, work, out)
    line = np.linalg.lstsq(np.column_stack([np.ones(2000), X[:, [0, 2]]]), X[:, 1])
    assert out[1:] == pytest.approx([0.3, line[0] @ [1, 0.3, -0.2], -0.2])
    assert unknowns.variance_of_filling(work, np.ones(4)) == pytest.approx(line[1][0] / 2000)


def test_a_filled_feature_adds_the_variance_that_the_others_leave(rng):
    found = []
    for Z in rng.normal(size=(4, 2000, 3)):
        X = Z @ [[1, 0.6, 0], [0, 0.5, 0], [0, -0.4, 1]]
        model = fitted(X, X.sum(axis=1))
        for a, c in rng.normal(size=(100, 2)):
            post = model.posterior({"a": a, "c": c})
            filling = model._engine.scratch.fit.result["filling"][0]
            found.append((post.mean.mu - 1.6 * a - 0.6 * c, filling))
    errors, variances = np.transpose(found)
    assert abs(errors.mean()) < 0.05 and errors.std() < 0.2
    assert variances.mean() == pytest.approx(0.25, rel=0.25)


@pytest.mark.parametrize(("is_sorted", "expected"), [((1, 1), True), ((1, 0), False)])
def test_only_features_that_all_move_one_way_are_a_sweep(rng, is_sorted, expected):
    steps = rng.normal(size=(500, 2))
    walks = np.where(is_sorted, np.abs(steps), steps).cumsum(axis=0)
    rows, order = np.column_stack([rng.random(500), walks, np.ones(500)]), plain(new_order(4))
    for each in rows:
        note_row(order, each, np.nan)
        order.tally.scored += 1
    assert is_sweep(order, rows.min(axis=0), rows.max(axis=0)) == expected
