"""Priors: each turns sufficient statistics into a posterior, for local and global models alike."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..numeric.jit import Floats
from ..numeric.linalg import rotate_rows_in
from ..saving.values import savable
from .coefficients import Coefficients
from .conjugate import Conjugate, Evidence, Fit
from .naming import warn_of_strangers
from .noise import GridNoise

Values = ArrayLike | Mapping[Any, float]
UNNAMED_VARIANCE = 1e6  # Of a coefficient that a dict leaves out
TINY = 1e-100  # Stands in for a precision, shape or rate of zero
GRID = 241


@runtime_checkable
class Prior(Protocol):
    """Anything that turns the `Evidence` of some rows into a `Fit`.

    Examples
    --------
    >>> class Ridge:
    ...     def posterior(self, evidence):
    ...         return NormalGamma(precision=0.1 * evidence.weight).posterior(evidence)
    >>> isinstance(Ridge(), Prior)
    True
    """

    def posterior(self, evidence: Evidence) -> Fit:
        """Returns the `Fit` after the rows that `evidence` sums up.

        >>> one_row = Evidence(["level"], np.array([[1.0, 6.0], [0.0, 0.0]]), weight=1.0)  # y = 6
        >>> KnownNoise(mean=0, covariance=4, variance=4).posterior(one_row).coefficients
        Coefficients({'level': 3})
        """


@savable
@dataclass(frozen=True)
class NormalGamma:
    """Coefficients ~ N(mean, variance / precision), and 1 / variance ~ Gamma(shape, rate).

    Parameters
    ----------
    mean
        A vector, a dict by coefficient name, or the first coefficient's with the rest at 0.
    precision
        In rows' worth: a matrix, its diagonal as a vector or dict, or a multiple of the identity.
    shape, rate
        As if 2 · shape rows had shown a variance of rate / shape. All zeros is the flat prior.

    Examples
    --------
    >>> from streamlwr import BasisRegression
    >>> model = BasisRegression(lambda x: [1], NormalGamma(mean=10, precision=3))
    >>> model.learn_one({}, 2)
    >>> round(model.predict_one({}))
    8
    """

    mean: Values = 0.0
    precision: Values = 1e-6
    shape: float = 1e-3
    rate: float = 1e-3

    def __post_init__(self) -> None:
        _check(self, at_least_zero=("precision", "shape", "rate"))

    def conjugate(self, names: Sequence[Hashable]) -> Conjugate:
        """Returns the prior on the coefficients with these `names`, written as made-up rows.

        >>> NormalGamma(mean=10, precision=4).conjugate(["level"]).root[0]  # Four rows with y = 10
        array([ 2., 20.])
        """
        precision = _matrix(self.precision, names, "precision", 1 / UNNAMED_VARIANCE)
        factor = _cholesky(precision + TINY * np.eye(len(names)), "precision").T
        root = _prior_root(factor, _vector(self.mean, names))
        return Conjugate(root, float(max(self.shape, TINY)), float(max(self.rate, TINY)))

    def posterior(self, evidence: Evidence) -> Fit:
        """Returns the `Fit` after the rows that `evidence` sums up.

        >>> one_row = Evidence(["level"], np.array([[1.0, 2.0], [0.0, 0.0]]), weight=1.0)  # y = 2
        >>> NormalGamma(mean=10, precision=3).posterior(one_row).coefficients
        Coefficients({'level': 8})
        """
        return self.conjugate(evidence.names).posterior(evidence)


@savable
@dataclass(frozen=True)
class KnownNoise:
    """Coefficients ~ N(mean, covariance), with noise of the given variance.

    Parameters
    ----------
    mean, covariance
        In the forms that `NormalGamma` takes for its mean and precision.
    variance
        Of the noise.

    Examples
    --------
    >>> from streamlwr import BasisRegression
    >>> model = BasisRegression(lambda x: [1], KnownNoise(0, covariance=4, variance=4))
    >>> model.learn_one({}, 6)
    >>> model.coefficients[0]
    StudentT(mu=3, sigma=1.41421)
    """

    mean: Values = 0.0
    covariance: Values = UNNAMED_VARIANCE
    variance: float = 1.0

    def __post_init__(self) -> None:
        _check(self, positive=("covariance", "variance"))

    def conjugate(self, names: Sequence[Hashable]) -> Conjugate:
        """Returns the prior on the coefficients with these `names`, written as made-up rows.

        >>> KnownNoise(mean=10, covariance=1, variance=4).conjugate(["level"]).root[0]
        array([ 2., 20.])
        """
        factor = math.sqrt(self.variance) * np.linalg.inv(_axes(self.covariance, names))
        root = _prior_root(factor, _vector(self.mean, names))
        return Conjugate(root, math.inf, float(self.variance))

    def posterior(self, evidence: Evidence) -> Fit:
        """Returns the `Fit` after the rows that `evidence` sums up.

        >>> one_row = Evidence(["level"], np.array([[1.0, 6.0], [0.0, 0.0]]), weight=1.0)  # y = 6
        >>> KnownNoise(variance=4).posterior(one_row).noise.mu
        2.0
        """
        return self.conjugate(evidence.names).posterior(evidence)


@savable
@dataclass(frozen=True)
class LogNormalNoise:
    """Coefficients ~ N(mean, covariance) and, independently, log variance ~ N(log_mean, log_sd²).

    Given the variance the coefficients are normal, so one quadrature gives the posterior.

    Parameters
    ----------
    mean, covariance
        In the forms that `NormalGamma` takes for its mean and precision.
    log_mean, log_sd
        Of the natural log of the noise's variance.

    Examples
    --------
    >>> from streamlwr import BasisRegression
    >>> model = BasisRegression(lambda x: [1], LogNormalNoise(0, 100, log_mean=0, log_sd=2))
    >>> for y in [3, 7] * 20:
    ...     model.learn_one({}, y)
    >>> round(model.predict_one({})), round(model.noise.mu)
    (5, 2)
    """

    mean: Values = 0.0
    covariance: Values = UNNAMED_VARIANCE
    log_mean: float = 0.0
    log_sd: float = 2.0

    def __post_init__(self) -> None:
        _check(self, positive=("covariance", "log_sd"))

    def posterior(self, evidence: Evidence) -> Fit:
        """Returns the `Fit` after the rows that `evidence` sums up.

        >>> no_rows = Evidence(["level"], np.zeros((2, 2)), weight=0.0)
        >>> round(LogNormalNoise(log_mean=math.log(4)).posterior(no_rows).noise.quantile(0.5), 1)
        2.0
        """
        names, n = evidence.names, len(evidence.names)
        mean, axes = _vector(self.mean, names), _axes(self.covariance, names)
        design, targets = evidence.root[:, :n], evidence.root[:, n]
        left, gains, right = np.linalg.svd(design @ axes)
        residual = left.T @ (targets - design @ mean)
        explained, leftover = residual[:n], residual[n:] @ residual[n:]

        def log_joint(log_variance: Floats) -> Floats:
            variance = np.exp(log_variance)
            total = variance[:, None] + gains**2
            fit = (np.log(total) + explained**2 / total).sum(axis=1) + leftover / variance
            fit += (evidence.weight - n) * log_variance + evidence.weight * math.log(2 * math.pi)
            prior = ((log_variance - self.log_mean) / self.log_sd) ** 2
            return np.asarray(-0.5 * (fit + prior + math.log(2 * math.pi * self.log_sd**2)))

        grid = np.linspace(-300, 300, GRID)
        for _ in range(12):  # Close in on where the mass is.
            with np.errstate(over="ignore"):
                heights = log_joint(grid)
            first, last = np.flatnonzero(heights >= heights.max() - 36)[[0, -1]]
            if last - first > 0.8 * GRID or np.ptp(grid) < 1e-6:  # Or it is as good as a point.
                break
            grid = np.linspace(grid[max(first - 1, 0)], grid[min(last + 1, GRID - 1)], GRID)
        heights = log_joint(grid)
        log_total = scipy.special.logsumexp(heights)
        weights, variances = scipy.special.softmax(heights), np.exp(grid)
        total, axes = variances[:, None] + gains**2, axes @ right.T
        means = mean + (gains * explained / total) @ axes.T
        spreads = np.sqrt(variances[:, None] / total)
        joint = Coefficients(list(names), weights, means, axes, spreads, math.inf)
        log_evidence = float(log_total + math.log(grid[1] - grid[0]))
        return Fit(joint, GridNoise(grid / 2, weights), variances, log_evidence)


def _check(prior: Any, positive: Sequence[str] = (), at_least_zero: Sequence[str] = ()) -> None:
    for name, value in vars(prior).items():
        what = f"{type(prior).__name__}'s {name}"
        try:
            values = np.array(list(value.values()) if isinstance(value, Mapping) else value, float)
        except (TypeError, ValueError) as error:
            raise TypeError(f"{what} must hold numbers, not {value!r}") from error
        if not np.isfinite(values).all():
            raise ValueError(f"{what} must be finite")
        values = np.diag(values) if values.ndim == 2 else values
        if name in positive and (values <= 0).any():
            raise ValueError(f"{what} must be positive")
        if name in at_least_zero and (values < 0).any():
            raise ValueError(f"{what} must not be negative")


def _vector(mean: Values, names: Sequence[Hashable]) -> Floats:
    if isinstance(mean, Mapping):
        warn_of_strangers(mean, names)
        return np.array([mean.get(name, 0.0) for name in names], float)
    vector = np.asarray(mean, float)
    if vector.ndim == 0:
        return np.pad([float(vector)], (0, len(names) - 1))
    if vector.shape != (len(names),):
        raise ValueError(
            f"the prior's mean has shape {vector.shape}, for {len(names)} coefficients"
        )
    return vector


def _matrix(value: Values, names: Sequence[Hashable], what: str, unnamed: float) -> Floats:
    n = len(names)
    if isinstance(value, Mapping):
        warn_of_strangers(value, names)
        return np.diag([float(value.get(name, unnamed)) for name in names])
    matrix = np.asarray(value, float)
    if matrix.shape not in ((), (n,), (n, n)):
        raise ValueError(f"the prior's {what} has shape {matrix.shape}, for {n} coefficients")
    return matrix if matrix.ndim == 2 else matrix * np.eye(n)


def _cholesky(matrix: Floats, what: str) -> Floats:
    if not np.allclose(matrix, matrix.T):
        raise ValueError(f"the prior's {what} must be symmetric")
    try:
        return np.asarray(np.linalg.cholesky(matrix), float)
    except np.linalg.LinAlgError as error:
        raise ValueError(f"the prior's {what} must be positive definite") from error


def _axes(covariance: Values, names: Sequence[Hashable]) -> Floats:
    return _cholesky(_matrix(covariance, names, "covariance", UNNAMED_VARIANCE), "covariance")


def _prior_root(factor: Floats, mean: Floats) -> Floats:
    root = np.zeros((len(mean) + 1, len(mean) + 1))
    rotate_rows_in(root, np.ascontiguousarray(np.column_stack([factor, factor @ mean])))
    root[-1, -1] = 0.0  # The prior's own rows fit exactly.
    return root
