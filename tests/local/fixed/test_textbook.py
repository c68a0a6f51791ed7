import datetime as dt
import math

import numpy as np
import oracle
import pytest
from helpers import DATA, SEED, fitted, ripple, row
from statsmodels.datasets import longley

from streamlwr import BasisRegression, BayesianLWR, NormalGamma, PolynomialBasis

PRIOR = NormalGamma(0.3, 0.05, 2.0, 0.5)
FLAT = NormalGamma(0, 0, 0, 0)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("kernel", oracle.KERNELS)
def test_equals_the_oracle(kernel, degree, seed):
    rng = np.random.default_rng([4 * SEED + seed, degree])
    n, d = rng.integers(30, 3000), rng.integers(1, 5)
    X = np.sort(rng.normal(size=(n, d)), axis=0) if seed == 3 else rng.normal(size=(n, d))
    y, w = np.sin(X).sum(axis=1) + rng.normal(0, 0.2, n), rng.uniform(0.1, 3, n)
    widths = rng.uniform(0.5, 2, d)
    options = {"kernel": kernel, "degree": degree, "neighbors": 25 if seed % 2 else None}
    model = fitted(X, y, w, bandwidth=row(widths), prior=PRIOR, tolerance=0, **options)
    for query in rng.normal(size=(5, d)):
        expected = oracle.local(X, y, w, query, PRIOR, widths, **options)
        oracle.assert_matches(model.posterior(row(query)), expected)


@pytest.mark.parametrize("degree", [1, 2])
def test_forgetting_by_rows_and_by_time_equals_the_oracle(rng, degree):
    X, t = rng.random((2000, 2)), 1.7e9 + np.arange(2000) + rng.normal(0, 30, 2000)
    y, options = ripple(X), {"bandwidth": 0.3, "prior": PRIOR, "degree": degree}
    by_rows = fitted(X, y, half_life=150, tolerance=0, **options)
    by_time = fitted(X, y, t=t, half_life=dt.timedelta(minutes=2), tolerance=0, **options)
    for model, when, ages in (
        (by_rows, None, np.arange(2000)[::-1] / 150),
        (by_time, None, (t.max() - t) / 120),
        (by_time, t.max() + 600, (t.max() + 600 - t) / 120),
    ):
        expected = oracle.local(X, y, 0.5**ages, X[7], **options)
        oracle.assert_matches(model.posterior(row(X[7]), when), expected)


def test_nist_loess_example():
    """NIST/SEMATECH e-Handbook, section 4.1.4.4."""
    path = DATA / "nist_loess.csv"
    x, y, values, slopes = np.loadtxt(path, delimiter=",", skiprows=1).T
    model = fitted(x, y, neighbors=7, kernel="tricube", prior=FLAT)
    posteriors = [model.posterior({"a": at}) for at in x]
    assert [p.mean.mu for p in posteriors] == pytest.approx(values, abs=1e-7)
    assert [p.gradient["a"].mu for p in posteriors] == pytest.approx(slopes, abs=1e-7)


def test_nist_longley_coefficients():
    certified = [
        -3482258.63459582,
        15.0618722713733,
        -0.358191792925910e-01,
        -2.02022980381683,
        -1.03322686717359,
        -0.511041056535807e-01,
        1829.15146461355,
    ]
    data = longley.load_pandas()
    X, y = data.exog.to_numpy(), data.endog.to_numpy()
    local = fitted(X, y, bandwidth=1e12, kernel="uniform", prior=FLAT, tolerance=0)
    assert local.posterior(row(np.zeros(6))).coefficients.mu == pytest.approx(certified, rel=1e-9)
    whole = BasisRegression(PolynomialBasis(list("abcdef")), FLAT)
    for x, target in zip(X, y):
        whole.learn_one(row(x), target)
    assert whole.coefficients.mu == pytest.approx(certified, rel=1e-9)


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("noise", [0.01, 0.5])
@pytest.mark.parametrize("kernel", oracle.KERNELS)
def test_cached_nodes_stay_within_the_tolerance(rng, kernel, noise, degree):
    X = rng.random((60_000, 2))
    y = ripple(X) + rng.normal(0, noise, len(X))
    options = {
        "bandwidth": 0.08 if kernel == "gaussian" else 0.2,
        "kernel": kernel,
        "degree": degree,
    }
    exact, cached = (fitted(X, y, tolerance=tolerance, **options) for tolerance in (0, 0.25))
    errors = []
    for query in map(row, rng.random((60, 2))):
        truth = exact.posterior(query).mean
        errors.append((cached.predict_one(query) - truth.mu) / truth.sigma)
    assert 0 < np.sqrt(np.mean(np.square(errors))) < 0.25


@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("options", [{}, {"bandwidth": 1.0}, {"neighbors": 5, "kernel": "tricube"}])
def test_few_rows_and_far_queries_give_proper_wide_distributions(options, degree):
    model = BayesianLWR(degree=degree, **options)
    for n in range(4):
        for query in ({"a": 2.5, "b": 5.0}, {"a": 1e9, "b": -1e300}, {}):
            posterior = model.posterior(query)
            for part in (
                posterior.mean,
                posterior.future,
                posterior.noise,
                *posterior.gradient.values(),
            ):
                assert math.isfinite(part.mu) and 0 < part.sigma < math.inf
            assert posterior.future.sigma > 0.2 or n == 3
        model.learn_one({"a": 2.0 + n, "b": 4.0 + 2 * n}, 3.0 + n)


@pytest.mark.parametrize("options", [{}, {"bandwidth": 2.0}, {"bandwidth": 2.0, "prior": PRIOR}])
def test_two_rows_on_a_line_leave_the_other_slope_open(options):
    model = fitted([[0, 0], [2, 0]], [1.0, 2.0], **options)
    on, off = model.posterior({"a": 1, "b": 0}), model.posterior({"a": 1, "b": 1})
    assert on.gradient["b"].sigma > 1.5 * on.gradient["a"].sigma
    assert off.future.sigma > 1.5 * on.future.sigma


def test_the_default_prior_has_no_units(rng):
    X, y = rng.random((40, 2)), rng.normal(size=40)
    plain = fitted(X, y, bandwidth=0.2, tolerance=0).predict_dist_one({"a": 0.9, "b": 1.2})
    model = fitted(X * [1e6, 1e-6] + [5, 0], 1e4 * y + 7, bandwidth=row([2e5, 2e-7]), tolerance=0)
    other = model.predict_dist_one({"a": 0.9e6 + 5, "b": 1.2e-6})
    assert (other.mu, other.sigma) == pytest.approx((1e4 * plain.mu + 7, 1e4 * plain.sigma))


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("constant", [5e-324, 1e-300, 1e-160])
def test_a_tiny_constant_feature_leaves_the_posterior_finite(constant, degree):
    model = fitted([constant] * 3, [1e59, 2e59, 3e59], bandwidth=1.0, degree=degree)
    posterior = model.posterior({"a": constant})
    assert posterior.future.mu == pytest.approx(2e59)
    assert 0 < posterior.gradient["a"].sigma < math.inf


def test_unknown_values_and_categories_follow_the_documented_rule():
    model = BayesianLWR(bandwidth=3.0, prior=PRIOR, tolerance=0)
    rows = [{"a": 2}, {"a": 4, "b": 5}, {"a": None, "b": 8, "c": "on"}, {"a": 7, "b": 6, "d": 1}]
    for y, x in enumerate(rows):
        model.learn_one(x, y)
    X = np.array([[2, 5, 0, 0], [4, 5, 0, 0], [3, 8, 1, 0], [7, 6, 1 / 3, 1]])
    posterior = model.posterior({"a": 3, "c": "on"})
    assert posterior.coefficients.names == ["intercept", "a", "b", "c=on", "d"]
    expected = oracle.local(X, np.arange(4), np.ones(4), np.array([3, 6, 1, 0]), PRIOR, 3.0)
    oracle.assert_matches(posterior, expected)


def test_a_weight_counts_as_copies(rng):
    X, y = rng.random((20, 2)), rng.normal(size=20)
    weighted = fitted(X, y, 3.0, bandwidth=0.4, prior=PRIOR, tolerance=0)
    copied = fitted(X.repeat(3, axis=0), y.repeat(3), bandwidth=0.4, prior=PRIOR, tolerance=0)
    a, b = (model.predict_dist_one(row([0.5, 0.5])) for model in (weighted, copied))
    assert (a.mu, a.scale, a.dof) == pytest.approx((b.mu, b.scale, b.dof))


def test_neighbours_that_all_coincide_are_averaged():
    model = fitted([2.0] * 50 + [3.0] * 50, [4.0, 6.0] * 25 + [50.0] * 50, neighbors=5)
    assert model.predict_one({"a": 2.0}) == pytest.approx(5.0, abs=0.01)


def test_refusals():
    model = BayesianLWR(bandwidth={"a": 1.0})
    with pytest.raises(ValueError, match="no entry for feature 'b'"):
        model.learn_one({"a": 2, "b": 2}, 1)
    with pytest.raises(ValueError, match=r"'a'.*overflow"):
        model.learn_one({"a": 1e200}, 1)
    with pytest.raises(ValueError, match="needs its time"):
        BayesianLWR(bandwidth=1, half_life=dt.timedelta(1)).learn_one({"a": 2}, 1)
    assert model.posterior({}).coefficients.names == ["intercept"]


def test_a_flat_prior_survives_collinear_features(rng):
    a = rng.random(300)
    model = fitted(
        np.column_stack([a, 3 * a]), a + rng.normal(0, 0.1, 300), bandwidth=1, prior=FLAT
    )
    for query in rng.random(20):
        future = model.predict_dist_one(row([query, 3 * query]))
        assert (future.mu, future.sigma) == pytest.approx((query, 0.1), abs=0.03)


def test_the_default_prior_is_wide_again_once_all_is_forgotten(rng):
    X = rng.random((500, 2))
    model = fitted(X, ripple(X), t=np.arange(500), bandwidth=0.1, half_life=dt.timedelta(hours=3))
    model.learn_one(row([0.2, 0.2]), 0.6, t=7 * 86_400)
    assert model.predict_dist_one(row([0.25, 0.2])).sigma > 0.3


def test_rounding_never_leaves_the_last_neighbour_out(rng):
    X, widths = np.sort(rng.normal(size=(2000, 2)), axis=0), rng.uniform(0.5, 2, 2)
    y, options = rng.normal(size=2000), {"kernel": "uniform", "degree": 0, "neighbors": 25}
    model = fitted(X, y, bandwidth=row(widths), prior=PRIOR, tolerance=0, **options)
    for query in rng.normal(size=(1000, 2)):
        expected = oracle.local(X, y, np.ones(2000), query, PRIOR, widths, **options)
        assert model.predict_one(row(query)) == pytest.approx(expected.mean[0])
