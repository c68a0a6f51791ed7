import math

import numpy as np
import pytest
from helpers import SEED
from scipy import integrate, stats

from streamlwr.bayes.distributions import Constant, NormalMixture, Sampled, StudentT
from streamlwr.bayes.noise import GammaNoise, GridNoise

GRID = np.linspace(-3, 3, 241)
EXAMPLES = [
    StudentT(1.0, 2.0, 6.5),
    StudentT(-3.0, 0.5, math.inf),
    NormalMixture(np.array([0.3, 0.7]), np.array([0.0, 2.0]), np.array([1.0, 0.5])),
    GammaNoise(6.0, 2.0),
    GridNoise(GRID, np.exp(-8 * GRID**2) / np.exp(-8 * GRID**2).sum()),
]


@pytest.mark.parametrize("distribution", EXAMPLES, ids=repr)
def test_all_views_of_a_distribution_agree(distribution):
    p = np.array([0.005, 0.25, 0.5, 0.95])
    assert distribution.cdf(distribution.quantile(p)) == pytest.approx(p)
    band = distribution.interval(0.8)
    values = np.linspace(band.lower, band.upper, 20_001)
    assert integrate.trapezoid(np.exp(distribution.log_pdf(values)), values) == pytest.approx(
        0.8, abs=1e-4
    )
    draws = distribution.sample(100_000, seed=SEED + 1)
    assert stats.kstest(draws, distribution.cdf).statistic < 0.006
    assert (draws.mean(), draws.std()) == pytest.approx(
        (distribution.mu, distribution.sigma), rel=0.02
    )
    assert np.array_equal(distribution.sample(3, seed=2), distribution.sample(3, seed=2))
    assert distribution.quantile(0) < band.lower < band.upper < distribution.quantile(1)
    assert isinstance(distribution.cdf(1), float)


@pytest.mark.parametrize("distribution", EXAMPLES, ids=repr)
def test_a_distribution_answers_as_rivers_do(distribution):
    values = distribution.quantile(np.linspace(0.001, 0.999, 999))
    assert distribution(values) == pytest.approx(np.exp(distribution.log_pdf(values)))
    assert distribution(distribution.mode) >= distribution(values).max() * (1 - 1e-9)
    assert {type(distribution(1)), type(distribution.mode), type(distribution.sample())} == {float}
    assert distribution.sample() != distribution.sample()


def test_draws_stand_for_their_distribution(rng):
    ours, values = Sampled(rng.normal(size=16_000)), np.linspace(-1.5, 1.5, 7)
    assert ours.cdf(values) == pytest.approx(stats.norm.cdf(values), abs=0.02)
    assert ours(values) == pytest.approx(stats.norm.pdf(values), rel=0.2)
    assert (ours.mu, ours.sigma, ours(9)) == pytest.approx((0, 1, 0), abs=0.05)


def test_student_t_is_scipys():
    ours, theirs = StudentT(1.0, 2.0, 3.5), stats.t(3.5, 1.0, 2.0)
    assert (ours.log_pdf(9), ours.sigma) == pytest.approx((theirs.logpdf(9), theirs.std()))
    assert math.isfinite(ours.log_pdf(1e300))


def test_a_known_value():
    known = Constant(2.0)
    assert (known.sigma, known.cdf(1.9), known.cdf(2), known.interval(0.9).width) == (0, 0, 1, 0)
    assert known.mode == known.sample() == 2


def test_levels_outside_0_to_1_are_refused():
    with pytest.raises(ValueError, match="between 0 and 1"):
        EXAMPLES[0].interval(95)
    with pytest.raises(ValueError, match="between 0 and 1"):
        EXAMPLES[0].quantile(-0.1)
