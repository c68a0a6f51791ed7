import numpy as np
import pytest
from helpers import SEED, fitted
from scipy import stats

from streamlwr import BasisRegression, KnownNoise, LogNormalNoise, NormalGamma, PolynomialBasis


@pytest.mark.parametrize(
    "prior", [NormalGamma(0, 1e-6, 1, 1), LogNormalNoise(0, 1e6), KnownNoise(0, 1e6, 2)], ids=repr
)
def test_coefficients_are_normal_given_the_noise_drawn_with_them(rng, prior):
    model, a = BasisRegression(PolynomialBasis(["a"]), prior), rng.normal(size=5)
    for value in a:
        model.learn_one({"a": value}, value + rng.normal())
    post = model.posterior({"a": 0})
    draws, noise = post.sample(20_000, seed=SEED + 1)
    unit = np.linalg.cholesky(np.vander(a, 2, increasing=True).T @ np.vander(a, 2, increasing=True))
    z = (draws - post.coefficients.mu) @ unit / noise[:, None]
    assert stats.kstest(z.ravel(), "norm").statistic < 0.01
    assert np.median(noise) == pytest.approx(post.noise.quantile(0.5), rel=0.02)
    assert np.array_equal(post.sample(3, seed=2).noise, post.sample(3, seed=2).noise)


def bowl(rng, sign):
    X = rng.uniform(-1, 1, (60, 2))
    u, v = X[:, 0] - 0.3, X[:, 1] + 0.2
    y = sign * (u * u + v * v + 0.5 * u * v) + rng.normal(0, 0.1, 60)
    model = fitted(X, y, bandwidth=50.0, degree=2, prior=KnownNoise(variance=0.01))
    return model.posterior({"a": 0.1, "b": 0.4})


@pytest.mark.parametrize(("kind", "sign"), [("min", 1), ("max", -1)])
def test_the_optimum_is_covered_as_often_as_is_claimed(rng, kind, sign):
    places = [bowl(rng, sign).optimum(kind, seed=SEED) for _ in range(300)]
    for name, truth in {"a": 0.3, "b": -0.2}.items():
        assert 0.73 < np.mean([truth in place[name].interval(0.8) for place in places]) < 0.87


def test_the_optimum_agrees_with_its_probability(rng):
    post = bowl(rng, 1)
    below = post.prob_optimum({"a": (-np.inf, 0.3), "b": (-np.inf, np.inf)}, seed=SEED)
    assert post.optimum(seed=SEED)["a"].cdf(0.3) == pytest.approx(below, abs=0.002)
    with pytest.raises(ValueError, match="no maximum"):
        post.optimum("max")
    with pytest.raises(ValueError, match="degree=2"):
        fitted([1.0], [1.0], bandwidth=1.0).posterior({"a": 1}).optimum()
