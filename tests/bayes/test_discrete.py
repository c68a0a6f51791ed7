"""The distributions of counts and of pass or fail, against SciPy's."""

import numpy as np
import pytest
from scipy import stats

from streamlwr import Bernoulli, NegativeBinomial

CASES = [
    (NegativeBinomial(mu, dispersion), stats.nbinom(1 / dispersion, 1 / (1 + mu * dispersion)))
    for mu in (0.01, 0.7, 30.5, 1e6 + 0.5)
    for dispersion in (1e-4, 0.3, 20.0)
]
CASES += [(NegativeBinomial(4.5, 1e-12), stats.poisson(4.5))]
CASES += [(Bernoulli(p), stats.bernoulli(p)) for p in (0.02, 0.6)]


@pytest.mark.parametrize(("ours", "theirs"), CASES)
def test_it_agrees_with_scipy(ours, theirs, rng):
    levels = np.array([0.001, 0.05, 0.5, 0.95, 0.999])
    assert np.array_equal(ours.quantile(levels), theirs.ppf(levels))
    values = np.append(theirs.ppf(levels), [-1, 0.5, 2])
    assert ours(values) == pytest.approx(theirs.pmf(values), rel=1e-3)
    assert ours.cdf(values) == pytest.approx(theirs.cdf(values), abs=1e-4)
    assert ours.sigma == pytest.approx(theirs.std())
    assert ours(ours.mode) >= ours([ours.mode - 1, ours.mode + 1]).max() * (1 - 1e-6)
    draws = ours.sample(20_000, rng)
    assert np.mean(draws <= ours.mu) == pytest.approx(theirs.cdf(ours.mu), abs=0.02)
    assert not (draws % 1).any()
