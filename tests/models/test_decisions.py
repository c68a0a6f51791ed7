import math

import numpy as np
import pytest
from helpers import fitted, row
from scipy import stats

from streamlwr import BayesianLWR, KnownNoise

BOX = {"a": (-1, 1), "b": (-1, 1)}
MODES = pytest.mark.parametrize("options", [{}, {"bandwidth": 2.0}])


def from_prior(mean, covariance, x, degree=2):
    return BayesianLWR(1.0, degree=degree, prior=KnownNoise(mean, covariance)).posterior(x)


def test_slope_in_closed_form():
    posterior = from_prior({"a": 1, "b": 2}, {"a": 4, "b": 1}, row([0, 0]), degree=1)
    slope = posterior.slope({"a": 30, "b": 40})
    assert (slope.mu, slope.sigma) == pytest.approx((0.6 + 1.6, math.hypot(1.2, 0.8)))


def test_the_cone_in_closed_form():
    even = from_prior(0, 1, row([0, 0]), degree=1)
    assert even.prob_gradient_within({"a": 1}, 1.0, seed=0) == pytest.approx(1 / math.pi, abs=0.025)
    tilted = from_prior({"a": 1, "b": 2}, 3, row([0, 0]), degree=1)
    half = tilted.prob_gradient_within({"a": 1, "b": -1}, math.pi / 2, seed=0)
    assert half == pytest.approx(1 - tilted.slope({"a": 1, "b": -1}).cdf(0), abs=0.025)


def test_the_optimum_in_closed_form():
    """With the curvature known to be 2, the minimum is at 10 - slope / 4."""
    posterior = from_prior({"a": -1, "a*a": 2}, {"a": 1, "a*a": 1e-12}, {"a": 10})
    expected = np.diff(stats.norm(10.25, 0.25).cdf([10.1, 10.5]))[0]
    assert posterior.prob_optimum({"a": (10.1, 10.5)}, seed=0) == pytest.approx(expected, abs=0.025)
    assert posterior.prob_optimum({"a": (-math.inf, math.inf)}, "max", seed=0) == 0


@MODES
@pytest.mark.parametrize(
    ("cross", "sign", "low", "high"), [(1, 1, 1, 0), (1, -1, 0, 1), (3, 1, 0, 0)]
)
def test_bowls_domes_and_saddles(rng, options, cross, sign, low, high):
    X = rng.uniform(-1, 1, (400, 2))
    a, b = (X - [0.4, -0.2]).T
    y = sign * (a * a + b * b + cross * a * b) + rng.normal(0, 0.05, 400)
    posterior = fitted(X, y, degree=2, **options).posterior(row([0.1, 0.1]))
    region = {"a": (0.2, 0.6), "b": (-0.4, 0)}
    assert posterior.coefficients["a*b"].mu == pytest.approx(sign * cross, rel=0.1)
    assert sign * cross in posterior.coefficients["a*b"].interval(0.99)
    assert posterior.prob_optimum(region, seed=0) == pytest.approx(low, abs=0.05)
    assert posterior.prob_optimum(region, "max", seed=0) == pytest.approx(high, abs=0.05)
    assert posterior.prob_optimum({"a": (0.7, 1), "b": (-1, 1)}, seed=0) < 0.05


def test_probabilities_are_calibrated_over_simulated_data(rng):
    claims, outcomes, ranks = [], [], []
    for seed in range(500):
        c, X = rng.normal(size=6), rng.uniform(-1, 1, (12, 2))
        a, b = X.T
        y = c @ [a**0, a, b, a * a, a * b, b * b] + rng.normal(0, 0.3, 12)
        model = fitted(X, y, bandwidth=99, kernel="uniform", degree=2, prior=KnownNoise(0, 1, 0.09))
        posterior, hessian = model.posterior(row([0, 0])), [[2 * c[3], c[4]], [c[4], 2 * c[5]]]
        inside = np.abs(np.linalg.solve(hessian, -c[1:3])).max() < 1
        claims += [
            posterior.prob_optimum(BOX, seed=seed),
            posterior.prob_gradient_within({"a": 1}, 1, seed),
        ]
        outcomes += [inside and np.linalg.eigvalsh(hessian)[0] > 0, abs(math.atan2(c[2], c[1])) < 1]
        ranks.append(posterior.slope({"a": 3, "b": 4}).cdf(c[1:3] @ [0.6, 0.8]))
    assert stats.kstest(ranks, "uniform").pvalue > 0.01
    for question in (0, 1):
        p, happened = np.array(claims[question::2]), np.array(outcomes[question::2])
        for part in (p < 0.2, (p >= 0.2) & (p < 0.7), p >= 0.7):
            assert abs(np.sum((happened - p)[part])) < 3 * np.sqrt(np.sum((p * (1 - p))[part]))


def test_self_tuned_slopes_are_cautious_but_not_vague():
    errors = []
    for rng in map(np.random.default_rng, range(20)):
        X = rng.random((600, 2))
        model = fitted(X, np.sin(3 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.2, 600))
        for a, b in rng.uniform(0.1, 0.9, (10, 2)):
            slope = model.posterior(row([a, b])).gradient["a"]
            errors.append((slope.mu - 3 * math.cos(3 * a)) / slope.sigma)
    assert 0.4 < np.sqrt(np.mean(np.square(errors))) < 1.1


def test_bad_questions_are_named():
    model = fitted([2, 3, 4], [1, 2, 3])
    posterior = model.posterior({"a": 2})
    for ask, named in (
        (lambda: posterior.prob_optimum({"a": (0, 1)}), "degree=2"),
        (lambda: posterior.slope({"z": 1}), "'z'"),
        (lambda: posterior.slope({"a": 0}), "zero"),
        (lambda: posterior.prob_gradient_within({"a": 1}, 30), "radians"),
    ):
        with pytest.raises(ValueError, match=named):
            ask()
