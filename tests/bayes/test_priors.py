"""The priors, through both estimators."""

import re

import numpy as np
import oracle
import pyarrow as pa
import pytest
from helpers import fitted, predicted
from scipy import stats

from streamlwr import (
    BasisRegression,
    BayesianLWR,
    KnownNoise,
    LogNormalNoise,
    NormalGamma,
    PolynomialBasis,
    RadialBasis,
)
from streamlwr.adapters import replay

LINE = PolynomialBasis(["a"])
X = np.array([-1.5, -0.7, 0.2, 0.6, 1.1, 1.9])
Y = np.array([-1.2, 0.1, 0.3, 1.4, 1.2, 2.9])
PHI = oracle.design(X[:, None], 1)
MEAN, COVARIANCE = np.array([0.2, 1.0]), np.array([[2.0, 0.3], [0.3, 0.5]])


def trained(prior, basis=LINE, x=X, y=Y):
    model = BasisRegression(basis, prior)
    for a, target in zip(x, y):
        model.learn_one({"a": a}, target)
    return model


def test_normal_gamma_and_its_evidence():
    prior = NormalGamma(0.5, 0.3, 2.0, 1.5)
    model, expected = trained(prior), oracle.normal_gamma(PHI, Y, np.ones(6), prior)
    assert model.coefficients.mu == pytest.approx(expected.mean)
    assert model.coefficients.covariance == pytest.approx(expected.scale_matrix * 10 / 8)
    marginal = stats.multivariate_t(PHI @ [0.5, 0], 0.75 * (np.eye(6) + PHI @ PHI.T / 0.3), df=4)
    assert model.log_evidence == pytest.approx(marginal.logpdf(Y))


def test_known_noise_and_its_evidence():
    model, total = (
        trained(KnownNoise(MEAN, COVARIANCE, 0.2)),
        PHI @ COVARIANCE @ PHI.T + 0.2 * np.eye(6),
    )
    gain = COVARIANCE @ PHI.T @ np.linalg.inv(total)
    assert model.coefficients.mu == pytest.approx(MEAN + gain @ (Y - PHI @ MEAN))
    assert model.coefficients.covariance == pytest.approx(COVARIANCE - gain @ PHI @ COVARIANCE)
    assert model.log_evidence == pytest.approx(
        stats.multivariate_normal(PHI @ MEAN, total).logpdf(Y)
    )
    assert model.noise.mu == pytest.approx(0.2**0.5)


def test_log_normal_noise_against_a_brute_force_grid():
    b0, b1, log_v = np.meshgrid(
        *[np.linspace(-4, 5, 150)] * 2, np.linspace(-6, 4, 150), indexing="ij"
    )
    density = stats.multivariate_normal(MEAN, COVARIANCE).pdf(np.stack([b0, b1], -1))
    density *= stats.norm(-1, 0.8).pdf(log_v)
    sd = np.exp(log_v / 2)
    for a, y in zip(X, Y):
        density *= stats.norm.pdf(y, b0 + b1 * a, sd)
    weights = density / density.sum()
    model = trained(LogNormalNoise(MEAN, COVARIANCE, -1, 0.8))
    posterior = model.posterior({"a": 2.5})
    assert model.log_evidence == pytest.approx(
        np.log(density.sum() * 9 * 9 * 10 / 149**3), abs=1e-5
    )
    for ours, values in (
        (model.coefficients["a"], b1),
        (posterior.mean, b0 + 2.5 * b1),
        (model.noise, sd),
    ):
        mean = np.sum(weights * values)
        assert (ours.mu, ours.sigma**2) == pytest.approx(
            (mean, np.sum(weights * (values - mean) ** 2)), rel=1e-4
        )
    assert posterior.future.cdf(4) == pytest.approx(
        np.sum(weights * stats.norm.cdf(4, b0 + 2.5 * b1, sd)), abs=1e-6
    )


def test_log_normal_noise_finds_a_sharp_peak_far_from_its_prior(rng):
    x = rng.normal(size=3000)
    model = trained(LogNormalNoise(0, 1e12, 0, 3), x=x, y=x + rng.normal(0, 1e4, 3000))
    assert model.noise.mu == pytest.approx(1e4, rel=0.04)
    assert model.noise.sigma == pytest.approx(1e4 / 6000**0.5, rel=0.1)


@pytest.mark.parametrize(
    "prior",
    [
        NormalGamma({"a": 1.0}, {"intercept": 0.1, "a": 4.0}, 2, 1),
        KnownNoise({"a": 1.0}, {"a": 0.25}, 0.3),
        LogNormalNoise(0.5, 2.0, -1, 0.5),
    ],
)
def test_a_local_model_that_sees_everything_is_the_global_one(prior):
    local = fitted(X, Y, bandwidth=1e6, kernel="uniform", prior=prior)
    ours, whole = local.posterior({"a": 0}), trained(prior).posterior({"a": 0})
    assert ours.coefficients.covariance == pytest.approx(whole.coefficients.covariance)
    assert ours.future.quantile(0.9) == pytest.approx(whole.future.quantile(0.9))
    assert predicted(local, [0.0])[0] == local.predict_one({"a": 0}) == ours.future.mu
    assert replay(pa.table({"a": X, "y": Y}), local, "y").coverage == 1


def test_an_empty_model_gives_its_prior():
    prior = KnownNoise({"intercept": 5.0, "a": 1.0}, {"intercept": 9.0, "a": 4.0}, 16.0)
    posterior = BayesianLWR(bandwidth=1, prior=prior).posterior({"a": 3})
    assert (posterior.future.mu, posterior.future.sigma) == pytest.approx((5, 5))
    assert (posterior.gradient["a"].mu, posterior.gradient["a"].sigma) == pytest.approx((1, 2))
    assert BasisRegression(
        lambda x: [1, x["a"]], KnownNoise(MEAN, COVARIANCE)
    ).coefficients.mu == pytest.approx(MEAN)


def test_only_the_coefficient_variance_shrinks(rng):
    x = rng.normal(size=4000)
    y = x + rng.normal(0, 2, 4000)
    few, many = (trained(NormalGamma(), x=x[:n], y=y[:n]) for n in (40, 4000))
    before, after = (model.predict_variance_one({"a": 1}) for model in (few, many))
    assert after.coefficients < before.coefficients / 30 and after.noise == pytest.approx(
        4, rel=0.08
    )
    assert sum(before) == pytest.approx(few.predict_dist_one({"a": 1}).sigma ** 2)
    assert many._raw_memory_usage < 1.1 * few._raw_memory_usage


def test_the_evidence_picks_the_true_degree(rng):
    x = rng.uniform(-2, 2, 200)
    y = x**3 - x + rng.normal(0, 0.3, 200)
    bases = [PolynomialBasis(["a"], degree) for degree in range(7)]
    assert np.argmax([trained(NormalGamma(0, 0.1, 1, 1), b, x, y).log_evidence for b in bases]) == 3


def test_a_radial_basis_fits_a_curve(rng):
    x, basis = rng.uniform(0, 6, 300), RadialBasis([{"a": a} for a in range(7)], 1.0)
    assert trained(NormalGamma(), basis, x, np.sin(x)).predict_one({"a": 2}) == pytest.approx(
        np.sin(2), abs=0.02
    )


def test_a_matrix_basis_learns_vector_targets(rng):
    modes, truth = rng.normal(size=(30, 3, 4)), rng.normal(size=4)
    model = BasisRegression(lambda x: modes[x["point"]], LogNormalNoise(0, 1, np.log(0.01), 1))
    before = model.predict_dist_one({"point": 29})[0].sigma
    for point in range(12):
        model.learn_one({"point": point}, modes[point] @ truth + rng.normal(0, 0.1, 3))
    assert model.predict_one({"point": 29}) == pytest.approx(modes[29] @ truth, abs=0.2)
    assert model.predict_dist_one({"point": 29})[0].sigma < before / 5
    with pytest.raises(ValueError, match="has 2 values"):
        model.learn_one({"point": 0}, [1, 2])


def test_bad_priors_are_named():
    with pytest.raises(ValueError, match="variance must be positive"):
        KnownNoise(variance=0)
    with pytest.raises(ValueError, match="positive definite"):
        trained(KnownNoise(0, [[1, 2], [2, 1]]))
    with pytest.raises(ValueError, match="for 2 coefficients"):
        trained(NormalGamma([1, 2, 3]))


def taught(model):
    for heat in range(6):
        x = {"heat": heat + 2.0, "rpm": heat**2 + 2.0, "line": "east", "probe1": 2.0 - heat}
        model.learn_one(x, heat)
    return model.posterior(x)


@pytest.mark.parametrize("options", [{}, {"bandwidth": 9.0}])
@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("haet", "heat"),
        ("Heat", "heat"),
        ("heet", "heat"),
        ("rpms", "rpm"),
        ("probe_1", "probe1"),
        ("rpm*heat", "heat*rpm"),
        ("line", "line=east"),
        ("line=East", "line=east"),
    ],
)
def test_a_misspelt_name_is_warned_of(options, given, meant):
    for prior in KnownNoise(mean={given: 1}), LogNormalNoise(covariance={given: 1}):
        with pytest.warns(UserWarning, match=re.escape(f"Did you mean {meant!r}")):
            taught(BayesianLWR(prior=prior, degree=2, **options))


def test_a_misspelt_name_of_a_basis_is_warned_of():
    with pytest.warns(UserWarning, match="names 'haet'.*mean 'heat'"):
        taught(BasisRegression(PolynomialBasis(["heat"]), NormalGamma(precision={"haet": 1})))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"bandwidth": 9.0}])
def test_a_prior_may_name_what_is_still_to_come(options):
    later = dict.fromkeys(["flow", "probe2", "line=west", "heat", "head"], 1.0)
    model = BayesianLWR(prior=KnownNoise(mean=later), **options)
    model.predict_one({})
    taught(model)
