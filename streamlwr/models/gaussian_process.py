"""A Gaussian process as a low-rank basis, by the Nyström method."""

import copy
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..numeric.checks import require
from ..numeric.jit import Floats
from ..saving.values import savable
from .bases import RadialBasis

ROUNDING = 1e-12  # An eigenvalue under this share of the largest is taken for zero.


@savable
@dataclass(frozen=True)
class GaussianKernel:
    """The covariance `variance * exp(-distance² / 2)` of two dicts, with distance in widths.

    Parameters
    ----------
    width
        A number, or a dict by feature. Distances leave out a feature whose value is unknown.
    variance
        A number; or, for a target of k values, their k × k covariance.

    Examples
    --------
    >>> round(float(GaussianKernel(2.0, variance=3.0)({"x": 0}, {"x": 2})), 2)
    1.82
    """

    width: float | Mapping[Any, float]
    variance: ArrayLike = 1.0

    def __call__(self, x: Mapping[Any, Any], point: Mapping[Any, Any]) -> Any:
        """Returns the covariance of the targets at `x` and at `point`: a number, or k × k.

        >>> GaussianKernel(1.0, variance=np.eye(2))({"x": 0}, {"x": 0}).tolist()
        [[1.0, 0.0], [0.0, 1.0]]
        """
        return self.against([point])(x)[0]

    def against(self, points: Sequence[Mapping[Any, Any]]) -> Callable[[Any], Floats]:
        """Returns a function that gives the covariances of x with all of these `points` at once.

        >>> GaussianKernel(1.0).against([{"x": 0}, {"x": 1}])({"x": 0}).round(2)
        array([1.  , 0.61])
        """
        return partial(_scaled_bumps, RadialBasis(points, self.width), np.array(self.variance))


@savable
@dataclass(frozen=True)
class GaussianProcessBasis:
    """The leading terms √λᵢ φᵢ of a Gaussian process, so that each coefficient's prior is N(0, 1).

    With K = U Λ Uᵀ over the points, the basis at x is k(x, points) U Λ^(-1/2). It is a vector of
    `rank` values, or a k × `rank` matrix for a target of k values.

    Parameters
    ----------
    kernel
        The covariance at two inputs: a number, or a k × k matrix. A `GaussianKernel` is the
        fastest, and is saved with the model. With any other, hand the basis to `load`.
    points
        Inputs like x that cover where the model will be used.
    rank
        How many terms to keep.

    Examples
    --------
    >>> from streamlwr import BasisRegression, KnownNoise
    >>> points = [{"x": x / 4} for x in range(25)]
    >>> basis = GaussianProcessBasis(GaussianKernel(1.0), points, rank=10)
    >>> model = BasisRegression(basis, KnownNoise(0, 1, variance=1e-4))
    >>> for x in range(7):
    ...     model.learn_one({"x": x}, np.sin(x))
    >>> round(model.predict_one({"x": 2.5}), 1)
    0.6

    References
    ----------
    Rasmussen and Williams (2006), Gaussian Processes for Machine Learning, section 4.3.2.
    """

    kernel: Callable[[Any, Any], ArrayLike]
    points: Sequence[Any]
    rank: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "points", list(self.points))
        if not callable(self.kernel):
            raise TypeError(f"kernel must be a function of two inputs, not {self.kernel!r}")
        if not isinstance(self.rank, Integral):
            raise TypeError(f"rank must be a whole number, not {self.rank!r}")
        if not 1 <= self.rank <= self._size:
            raise ValueError(
                f"rank must be from 1 to the number of values at the points, {self._size}, "
                f"not {self.rank}"
            )

    @property
    def names(self) -> list[Hashable]:
        """Of the terms: their numbers."""
        return list(range(self.rank))

    def __call__(self, x: Any) -> Floats:
        """Returns the terms' values at `x`. Their product at two inputs approximates the kernel.

        >>> basis = GaussianProcessBasis(GaussianKernel(1.0), [{"x": 0}, {"x": 1}], rank=2)
        >>> round(float(basis({"x": 0}) @ basis({"x": 1})), 2)
        0.61
        """
        return self._covariances(x) @ self.projection

    @cached_property
    def projection(self) -> Floats:
        """U Λ^(-1/2), the largest eigenvalue first."""
        gram = np.vstack([self._covariances(point) for point in self.points])
        largest = np.abs(gram).max()
        if not np.isfinite(largest) or np.abs(gram - gram.T).max() > 1e-8 * largest:
            raise ValueError("the kernel must be finite and symmetric at the points")
        values, vectors = scipy.linalg.eigh(gram)
        if not values[-1] > 0 or values[0] < -1e-6 * values[-1]:
            raise ValueError("the kernel must be positive definite at the points")
        values = np.where(values > ROUNDING * values[-1], values, np.inf)
        return np.ascontiguousarray((vectors / np.sqrt(values))[:, ::-1][:, : self.rank])

    def with_projection(self, projection: Floats) -> Self:
        """Returns a copy with a saved `projection`, which another machine could sign otherwise.

        >>> basis = GaussianProcessBasis(GaussianKernel(1.0), [{"x": 0}], rank=1)
        >>> basis.with_projection(np.array([[-1.0]]))({"x": 0})
        array([-1.])
        """
        require(projection.shape == (self._size, self.rank), "basis")
        basis = copy.copy(self)
        vars(basis)["projection"] = np.array(projection, float)
        return basis

    @cached_property
    def _size(self) -> int:
        return self._covariances(self.points[0]).shape[-1] if self.points else 0

    @cached_property
    def _against_points(self) -> Callable[[Any], ArrayLike]:
        if isinstance(self.kernel, GaussianKernel):
            return self.kernel.against(self.points)
        return partial(_one_by_one, self.kernel, self.points)

    def _covariances(self, x: Any) -> Floats:
        """[point], or [component, point and component]."""
        values = np.asarray(self._against_points(x), float)
        if values.ndim == 1:
            return values
        if values.ndim != 3 or values.shape[1] != values.shape[2]:
            raise ValueError(
                f"the kernel must give a number or a square matrix, not shape {values.shape[1:]}"
            )
        return values.transpose(1, 0, 2).reshape(values.shape[1], -1)


def _scaled_bumps(bumps: RadialBasis, variance: Floats, x: Any) -> Floats:
    return np.multiply.outer(bumps(x)[1:], variance)


def _one_by_one(kernel: Callable[[Any, Any], ArrayLike], points: Sequence[Any], x: Any) -> Any:
    return [kernel(x, point) for point in points]
