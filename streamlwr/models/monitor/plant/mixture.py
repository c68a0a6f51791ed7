"""A mixture of normal distributions, which predicts each column of a row from the others.

Within a component of mean μ and precision P, column j given the others has the error and variance

    e = (P (x − μ))ⱼ / Pⱼⱼ        v = 1 / Pⱼⱼ

and the components are weighted by how likely they find those others. So one component is linear
regression, and several are a locally linear one (Ghahramani and Jordan, 1994).
"""

from typing import NamedTuple

import numpy as np

from ....numeric.jit import Floats

MEANS_ROUNDS, EM_ROUNDS, FILLING_ROUNDS = 6, 10, 12
PRIOR_ROWS = 0.3  # The weight of the components' pooled covariance, in each one's
# What a missing column would have explained may wander, and by several times the least shift that
# is a fault. So its variance counts this many times.
UNEXPLAINED = 4.0**2


class Errors(NamedTuple):
    errors: Floats  # [row, column], and NaN where the value is missing
    variances: Floats


class Mixture(NamedTuple):
    log_peaks: Floats  # Each component's log density at its mean, with its weight
    means: Floats
    precisions: Floats

    def errors(self, rows: Floats) -> Errors:
        """NaN is missing. Each row has products of its own, so it rounds alike in any batch."""
        is_missing = np.isnan(rows)
        offsets = np.where(is_missing, 0.0, rows - self.means[:, None])  # [component, row, column]
        slopes = (offsets[:, :, None] @ self.precisions[:, None])[:, :, 0]
        whole = self.precisions.diagonal(axis1=1, axis2=2)[:, None].repeat(len(rows), axis=1)
        log_peaks, own = self.log_peaks[:, None], whole
        if is_missing.any():
            log_peaks, own = self._without(is_missing, slopes, whole)
        errors = slopes / own
        variances = 1 / whole + UNEXPLAINED * (1 / own - 1 / whole)
        if len(self.means) > 1:
            # The others' squared Mahalanobis distance. Where that is large, no component is near,
            # so the variance grows as that of Student's t would.
            others = (slopes * offsets).sum(axis=2, keepdims=True) - slopes * errors
            variances *= np.maximum((1 + others / rows.shape[1]) / 2, 1.0)
            weights = _normalised(log_peaks[..., None] - (others + np.log(own)) / 2)
            mean = (weights * errors).sum(axis=0, keepdims=True)
            errors, variances = mean, weights * (variances + (errors - mean) ** 2)
        return Errors(np.where(is_missing, np.nan, errors[0]), variances.sum(axis=0))

    def _without(
        self, is_missing: np.ndarray, slopes: Floats, whole: Floats
    ) -> tuple[Floats, Floats]:
        """Integrate the missing columns m out: P becomes P − Pₘᵀ Pₘₘ⁻¹ Pₘ.

        Mends the `slopes`, and returns each row's log peaks and what is left of the `whole` Pⱼⱼ.
        """
        log_peaks, own = self.log_peaks[:, None].repeat(len(is_missing), axis=1), whole.copy()
        alike: dict[bytes, list[int]] = {}
        for row in np.flatnonzero(is_missing.any(axis=1)).tolist():
            alike.setdefault(is_missing[row].tobytes(), []).append(row)
        for rows in alike.values():
            gone = np.flatnonzero(is_missing[rows[0]])
            across = self.precisions[:, gone]
            solved = np.linalg.solve(across[:, :, gone], across)
            lost = np.ascontiguousarray(slopes[:, rows][:, :, gone])
            slopes[:, rows] -= (lost[:, :, None] @ solved[:, None])[:, :, 0]
            own[:, rows] -= (across * solved).sum(axis=1)[:, None]
            log_peaks[:, rows] -= np.linalg.slogdet(across[:, :, gone])[1][:, None] / 2
        return log_peaks, np.where(is_missing, whole, np.maximum(own, 1e-12 * whole))


def fit_mixture(rows: Floats, count: int, ridge: Floats) -> Mixture:
    """By EM from k-means, on complete rows. The `ridge` is added to each column's variance."""
    shares, centres = np.ones((1, len(rows))), rows[:: max(len(rows) // count, 1)][:count]
    for _ in range(MEANS_ROUNDS if count > 1 else 0):
        nearest = ((centres**2).sum(axis=1)[:, None] - 2 * centres @ rows.T).argmin(axis=0)
        shares = 1.0 * (nearest == np.unique(nearest)[:, None])
        centres = shares @ rows / shares.sum(axis=1)[:, None]
    mixture = _maximised(rows, shares, ridge)
    for _ in range(EM_ROUNDS if count > 1 else 0):
        each = ((rows - mean, p) for mean, p in zip(mixture.means, mixture.precisions))
        distances = np.array([np.einsum("ij,ij->i", d @ p, d) for d, p in each])
        mixture = _maximised(rows, _normalised(mixture.log_peaks[:, None] - distances / 2), ridge)
    return mixture


def completed(rows: Floats, ridge: Floats) -> Floats:
    """With each missing value drawn from a normal distribution, given its row (stochastic EM)."""
    # The draws go by what a column holds, so that the order of the columns never matters.
    order = np.argsort(np.arange(len(rows)) @ np.nan_to_num(rows))
    rows, ridge = rows[:, order], ridge[order]
    is_missing, rng = np.isnan(rows), np.random.default_rng(0)
    rows = np.where(is_missing, rng.normal(size=rows.shape), rows)
    for _ in range(FILLING_ROUNDS if is_missing.any() else 0):
        _, [mean], [precision] = fit_mixture(rows, 1, ridge)
        for column in np.flatnonzero(is_missing.any(axis=0)):
            gone, own = is_missing[:, column], precision[column]
            noise = rng.normal(0, own[column] ** -0.5, gone.sum())
            rows[gone, column] += noise - (rows[gone] - mean) @ own / own[column]
    return rows.take(np.argsort(order), axis=1)


def _maximised(rows: Floats, shares: Floats, ridge: Floats) -> Mixture:
    sizes = shares.sum(axis=1) + 1e-9
    means = shares @ rows / sizes[:, None]
    scatters = np.array([((d := rows - m).T * share) @ d for m, share in zip(means, shares)])
    scatters += PRIOR_ROWS * scatters.sum(axis=0) / len(rows)
    covariances = scatters / (sizes + PRIOR_ROWS)[:, None, None] + np.diag(ridge)
    log_peaks = np.log(sizes / len(rows)) - np.linalg.slogdet(covariances)[1] / 2
    return Mixture(log_peaks, means, np.linalg.inv(covariances))


def _normalised(logs: Floats) -> Floats:
    """Weights along the first axis. Tiny ones are rounded up, as denormal numbers are slow."""
    weights = np.exp(np.maximum(logs - logs.max(axis=0), -100.0))
    return np.asarray(weights / weights.sum(axis=0))
