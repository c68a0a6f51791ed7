"""The textbook model, written to be obviously right: every row, every time, in plain NumPy."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

KERNELS = {
    "gaussian": lambda u: np.exp(-(u**2) / 2),
    "tricube": lambda u: np.clip(1 - u**3, 0, None) ** 3,
    "epanechnikov": lambda u: np.clip(1 - u**2, 0, None),
    "uniform": lambda u: 1.0 * (u <= 1),
}


class Answer(NamedTuple):
    mean: np.ndarray
    scale_matrix: np.ndarray
    noise: float
    dof: float
    support: float


def design(z, degree):
    columns = [np.ones(len(z))]
    if degree >= 1:
        columns += list(z.T)
    if degree == 2:
        columns += [a * b for a, b in combinations_with_replacement(z.T, 2)]
    return np.column_stack(columns)


def normal_gamma(phi, y, w, prior):
    size = phi.shape[1]
    prior_mean, prior_precision = np.eye(size)[0] * prior.mean, np.eye(size) * prior.precision
    precision = prior_precision + (phi.T * w) @ phi
    mean = np.linalg.solve(precision, prior_precision @ prior_mean + (phi.T * w) @ y)
    shape = prior.shape + w.sum() / 2
    moved = mean - prior_mean
    rate = prior.rate + (w @ (y - phi @ mean) ** 2 + moved @ prior_precision @ moved) / 2
    return Answer(mean, rate / shape * np.linalg.inv(precision), rate / shape, 2 * shape, w.sum())


def local(X, y, w, query, prior, bandwidth=1.0, neighbors=None, kernel="gaussian", degree=1):
    distance = np.linalg.norm((X - query) / bandwidth, axis=1)
    width = np.sort(distance)[neighbors - 1] if neighbors else 1.0
    return normal_gamma(design(X - query, degree), y, w * KERNELS[kernel](distance / width), prior)


def assert_matches(posterior, answer, tolerance=1e-8):
    joint, sds = posterior.coefficients, np.sqrt(np.diag(answer.scale_matrix))
    close = {"rtol": tolerance, "atol": tolerance}
    np.testing.assert_allclose(joint.mu, answer.mean, **close)
    scaled = (joint.axes @ joint.axes.T - answer.scale_matrix) / np.outer(sds, sds)
    np.testing.assert_allclose(scaled, 0, **close)
    future = posterior.future
    np.testing.assert_allclose(
        [future.mu, future.scale**2, future.dof, posterior.mean.scale, posterior.support],
        [answer.mean[0], sds[0] ** 2 + answer.noise, answer.dof, sds[0], answer.support],
        **close,
    )
