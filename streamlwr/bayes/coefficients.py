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
    """Joint draws from a posterior."""

    coefficients: Floats  # [draw, coefficient], in the order of `Coefficients.names`
    noise: Floats  # [draw]: its standard deviation


@dataclass(repr=False, eq=False)
class Coefficients:
    """A joint distribution: one Student-t, or a mixture of normals that share their axes.

    Component k is `means[k] + axes @ (spreads[k] * z)`, for a standard multivariate t or normal z.
    A mixture's components are in order of rising noise. `joint[name]` is one coefficient's
    distribution, and `mu` and `covariance` are in the order of `names`.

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
        """The multivariate t whose scale matrix is `axes @ axes.T`."""
        return cls(list(names), _ones(1), mean[None], axes, _ones(1, len(mean)), dof)

    @cached_property
    def mu(self) -> Floats:
        return self.weights @ self.means

    @property
    def covariance(self) -> Floats:
        gaps = self.means - self.mu
        within = (self.axes * (self.weights @ self.spreads**2)) @ self.axes.T
        with np.errstate(invalid="ignore"):
            return np.asarray(within * inflation(self.dof) ** 2 + (gaps.T * self.weights) @ gaps)

    def along(self, vector: Floats, noise: Floats | float = 0.0) -> Distribution:
        """Of `vector @ coefficients`, plus noise whose squared scale is given per component."""
        means = self.means @ vector
        scales = np.sqrt(self.spreads**2 @ (vector @ self.axes) ** 2 + noise + 1e-300)
        if len(means) == 1:
            return StudentT(float(means[0]), float(scales[0]), self.dof)
        return NormalMixture(self.weights, means, scales)

    def __getitem__(self, name: Hashable) -> Distribution:
        if name not in self.names:
            raise KeyError(f"there is no coefficient {name!r}, only {list(self.names)}")
        return self.along(np.eye(len(self.names))[self.names.index(name)])

    def sample(self, n: int, seed: Seed = None) -> Floats:
        """An array of n rows, with a column for each name. `seed` is a number or a generator."""
        return self._draw(n, np.random.default_rng(seed))[0]

    def sample_with(self, noise: Distribution, n: int, seed: Seed = None) -> Draws:
        """n joint draws. Each noise has the rank of the scale that its coefficients were given."""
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
