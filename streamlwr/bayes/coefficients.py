"""The joint distribution of a linear model's coefficients."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from ..numeric.jit import Floats
from .distributions import Distribution, NormalMixture, Seed, StudentT, inflation


class Draws(NamedTuple):
    """Joint draws from a posterior.

    `coefficients` has a row for each draw, in the order of `Coefficients.names`, and `noise` has
    the noise's standard deviation in each.

    >>> from streamlwr import BasisRegression, KnownNoise
    >>> draws = BasisRegression(lambda x: [1, 0], KnownNoise(variance=4)).posterior({}).sample(3)
    >>> draws.coefficients.shape, draws.noise
    ((3, 2), array([2., 2., 2.]))
    """

    coefficients: Floats
    noise: Floats


@dataclass(repr=False, eq=False)
class Coefficients:
    """The joint distribution of a linear model's coefficients.

    `joint[name]` is one coefficient's distribution, and `mu` and `covariance` are in the order of
    `names`.

    It is one Student-t, or a mixture of normals in order of rising noise. With probability
    `weights[k]` it is `means[k] + axes @ (spreads[k] * z)`, where z is a standard multivariate t
    with `dof` degrees of freedom.

    Examples
    --------
    >>> joint = Coefficients.student(["a", "b"], np.array([1.0, 2.0]), np.eye(2), math.inf)
    >>> joint["b"]
    StudentT(mu=2, sigma=1)
    >>> joint.along(np.array([3.0, 4.0]))
    StudentT(mu=11, sigma=5)
    >>> joint.sample(100, seed=0).shape
    (100, 2)
    """

    names: Sequence[Hashable]
    weights: Floats
    means: Floats
    axes: Floats
    spreads: Floats
    dof: float

    @classmethod
    def student(
        cls, names: Sequence[Hashable], mean: Floats, axes: Floats, dof: float
    ) -> "Coefficients":
        """Returns the multivariate t over these `names` with this `mean` and `dof`.

        Its scale matrix is the product of `axes` and its transpose.

        >>> Coefficients.student(["a"], np.array([1.0]), np.array([[2.0]]), math.inf).covariance
        array([[4.]])
        """
        return cls(list(names), _ones(1), mean[None], axes, _ones(1, len(mean)), dof)

    @cached_property
    def mu(self) -> Floats:
        """The mean of each coefficient."""
        return self.weights @ self.means

    @property
    def covariance(self) -> Floats:
        """Their covariance matrix. It is not finite with 2 degrees of freedom or fewer."""
        gaps = self.means - self.mu
        within = (self.axes * (self.weights @ self.spreads**2)) @ self.axes.T
        with np.errstate(invalid="ignore"):
            return np.asarray(within * inflation(self.dof) ** 2 + (gaps.T * self.weights) @ gaps)

    def along(self, vector: Floats, noise: Floats | float = 0.0) -> Distribution:
        """Returns the distribution of the sum of the coefficients, each weighted as in `vector`.

        `noise` is a squared scale to add: one, or one for each component of a mixture.

        >>> joint = Coefficients.student(["a", "b"], np.array([1.0, 2.0]), np.eye(2), math.inf)
        >>> joint.along(np.array([-1.0, 1.0]), noise=2.0)  # b - a, and the noise
        StudentT(mu=1, sigma=2)
        """
        means = self.means @ vector
        # A slope's scale is a ratio of units, whose square may overflow.
        own = np.hypot.reduce(self.spreads * (vector @ self.axes), axis=1, initial=1e-150)
        scales = np.hypot(own, np.sqrt(noise))
        if len(means) == 1:
            return StudentT(float(means[0]), float(scales[0]), self.dof)
        return NormalMixture(self.weights, means, scales)

    def __getitem__(self, name: Hashable) -> Distribution:
        if name not in self.names:
            raise KeyError(f"there is no coefficient {name!r}, only {list(self.names)}")
        return self.along(np.eye(len(self.names))[self.names.index(name)])

    def sample(self, n: int, seed: Seed = None) -> Floats:
        """Returns `n` draws as rows, with a column for each name. `seed` is a number or generator.

        >>> joint = Coefficients.student(["a", "b"], np.array([1.0, 2.0]), np.eye(2), math.inf)
        >>> joint.sample(1000, seed=0).mean(axis=0).round()
        array([1., 2.])
        """
        return self._draw(n, np.random.default_rng(seed))[0]

    def sample_with(self, noise: Distribution, n: int, seed: Seed = None) -> Draws:
        """Returns `n` joint `Draws`, given the distribution of the standard deviation of `noise`.

        Each noise has the rank of the scale that its coefficients were given. `seed` is as in
        `sample`.

        >>> joint = Coefficients.student(["a", "b"], np.array([1.0, 2.0]), np.eye(2), 10.0)
        >>> joint.sample_with(StudentT(1.0, 0.1, math.inf), 100).noise.shape
        (100,)
        """
        rng = np.random.default_rng(seed)
        draws, chi_squares, chosen = self._draw(n, rng)
        if math.isfinite(self.dof):
            ranks = scipy.special.chdtrc(self.dof, chi_squares[:, 0])
        else:
            ranks = np.cumsum(self.weights)[chosen] - self.weights[chosen] * rng.random(n)
        return Draws(draws, noise.quantile(np.clip(ranks, 0, 1)))

    def _draw(self, n: int, rng: np.random.Generator) -> tuple[Floats, Any, Any]:
        z, chi_squares = rng.standard_normal((n, len(self.names))), None
        if math.isfinite(self.dof):
            chi_squares = np.maximum(rng.chisquare(self.dof, (n, 1)), 1e-100)
            z *= np.sqrt(self.dof / chi_squares)
        chosen = rng.choice(len(self.weights), n, p=self.weights) if len(self.weights) > 1 else 0
        return self.means[chosen] + (z * self.spreads[chosen]) @ self.axes.T, chi_squares, chosen

    def __repr__(self) -> str:
        means = ", ".join(f"{name!r}: {mu:.6g}" for name, mu in zip(self.names, self.mu))
        return f"Coefficients({{{means}}})"


@cache
def _ones(*shape: int) -> Floats:
    return np.broadcast_to(1.0, shape)  # Read-only, and so safe to share
