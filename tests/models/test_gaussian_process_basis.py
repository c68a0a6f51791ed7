import pickle

import numpy as np
import pytest

from streamlwr import BasisRegression, GaussianKernel, GaussianProcessBasis, KnownNoise

POINTS = [{"a": a} for a in np.linspace(0, 5, 21).tolist()]
COUPLED = np.array([[2.0, 0.8], [0.8, 1.0]])


def plain_kernel(x, other):
    return np.exp(-0.5 * (x["a"] - other["a"]) ** 2)


def gram(kernel, xs, others):
    return np.block([[np.atleast_2d(kernel(x, other)) for other in others] for x in xs])


@pytest.mark.parametrize(
    ("kernel", "k"),
    [
        (GaussianKernel(1.0), 1),
        (plain_kernel, 1),
        (GaussianKernel({"a": 1.0}, COUPLED), 2),
        (lambda x, other: plain_kernel(x, other) * COUPLED, 2),
    ],
)
def test_it_gives_the_exact_gaussian_process(rng, kernel, k):
    model = BasisRegression(GaussianProcessBasis(kernel, POINTS, 21 * k), KnownNoise(0, 1, 0.01))
    xs, Y, query = [{"a": a} for a in rng.uniform(0, 5, 9)], rng.normal(size=(9, k)), {"a": 2.1}
    for x, y in zip(xs, Y):
        model.learn_one(x, y if k > 1 else y[0])
    across = gram(kernel, [query], xs)
    gain = across @ np.linalg.inv(gram(kernel, xs, xs) + 0.01 * np.eye(9 * k))
    variance = np.diag(kernel(query, query) - gain @ across.T)
    assert np.atleast_1d(model.predict_one(query)) == pytest.approx(gain @ Y.ravel(), abs=1e-5)
    ours = model.predict_variance_one(query).coefficients
    assert np.atleast_1d(ours) == pytest.approx(variance, rel=1e-4)


def test_a_low_rank_keeps_the_largest_eigenvalues():
    basis = GaussianProcessBasis(plain_kernel, POINTS, 3)
    values = np.array([basis(point) for point in POINTS])
    largest = np.linalg.eigvalsh(gram(plain_kernel, POINTS, POINTS))[:-4:-1]
    assert values.T @ values == pytest.approx(np.diag(largest))


@pytest.mark.parametrize("kernel", [GaussianKernel(1.0, COUPLED), plain_kernel])
def test_it_is_saved_with_its_own_eigenvectors(tmp_path, kernel):
    basis = GaussianProcessBasis(kernel, POINTS, 6)
    model = BasisRegression(basis.with_projection(-basis.projection), KnownNoise(0, 1, 0.01))
    model.learn_one({"a": 1}, 2 if kernel is plain_kernel else [2, 3])
    model.save(path := tmp_path / "model")
    if kernel is plain_kernel:
        with pytest.raises(ValueError, match="custom basis"):
            BasisRegression.load(path)
    loaded = BasisRegression.load(path, basis if kernel is plain_kernel else None)
    for twin in (loaded, pickle.loads(pickle.dumps(model))):
        assert np.array_equal(twin.predict_one({"a": 1.5}), model.predict_one({"a": 1.5}))


@pytest.mark.parametrize(
    ("kernel", "rank", "cause"),
    [
        (plain_kernel, 22, "rank must be from 1"),
        (lambda x, other: [1, 2], 2, "square matrix"),
        (lambda x, other: x["a"], 2, "symmetric"),
        (lambda x, other: abs(x["a"] - other["a"]), 2, "positive definite"),
    ],
)
def test_what_is_no_covariance_is_refused(kernel, rank, cause):
    with pytest.raises(ValueError, match=cause):
        GaussianProcessBasis(kernel, POINTS, rank)(POINTS[0])
