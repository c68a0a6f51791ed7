import numpy as np
import pytest
import scipy

from streamlwr.models.monitor.plant.mixture import UNEXPLAINED, completed, fit_mixture


def conditional(mean, covariance, x, column, given):
    """The column's error and variance, and the density and squared distance of what is given."""
    within, across = covariance[np.ix_(given, given)], covariance[column, given]
    slopes = np.linalg.solve(within, across)
    error = x[column] - mean[column] - slopes @ (x - mean)[given]
    density = scipy.stats.multivariate_normal(mean[given], within).pdf(x[given])
    distance = (x - mean)[given] @ np.linalg.solve(within, (x - mean)[given])
    return error, covariance[column, column] - slopes @ across, density, distance


@pytest.mark.parametrize("components", [1, 3])
@pytest.mark.parametrize("missing", [[], [1, 4]])
def test_errors_are_those_of_the_textbook_conditionals(rng, components, missing):
    rows = np.tanh(rng.normal(size=(400, 5)) @ rng.normal(size=(5, 5)))
    mixture, x = fit_mixture(rows, components, np.full(5, 0.01)), rows[0].copy()
    x[missing] = np.nan
    found, covariances = mixture.errors(x[None]), np.linalg.inv(mixture.precisions)
    shares = np.exp(mixture.log_peaks) * np.sqrt(np.linalg.det(covariances))
    assert shares.sum() == pytest.approx(1) and np.isnan(found.errors[0, missing]).all()
    for column in {*range(5)} - {*missing}:
        given = sorted({*range(5)} - {column, *missing})
        each = (conditional(m, c, x, column, given) for m, c in zip(mixture.means, covariances))
        errors, variances, densities, distances = np.transpose([*each])
        weights, whole = shares * densities, 1 / mixture.precisions[:, column, column]
        error = np.average(errors, weights=weights)
        growth = np.maximum((5 + distances) / 10, 1) if components > 1 else 1
        spreads = growth * (whole + UNEXPLAINED * (variances - whole)) + (errors - error) ** 2
        assert found.errors[0, column] == pytest.approx(error)
        assert found.variances[0, column] == pytest.approx(np.average(spreads, weights=weights))


def test_filling_in_keeps_the_covariance(rng):
    rows = rng.normal(size=(4000, 1)) + 0.3 * rng.normal(size=(4000, 3))
    filled = completed(np.where(rng.random(rows.shape) < 0.3, np.nan, rows), np.zeros(3))
    assert np.cov(filled.T) == pytest.approx(np.cov(rows.T), abs=0.06)
