"""Everything that is known at one query, and the questions that can be put to it."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..inputs.schema import Schema, to_number
from ..numeric.jit import Floats
from .distributions import Coefficients, Distribution, Seed

DRAWS = 4000  # A sampled probability has a standard error of at most 0.008.


@dataclass(eq=False)
class Posterior:
    """What `BayesianLWR.posterior(x)` returns.

    Attributes
    ----------
    mean, future
        The distributions of the average response at x, and of the next observation there.
    noise
        The distribution of the noise's standard deviation near x.
    coefficients
        The joint distribution of the local polynomial in z = x' - x.
    support
        The kernel-weighted count of the rows behind the answer.
    """

    mean: Distribution
    future: Distribution
    noise: Distribution
    coefficients: Coefficients = field(repr=False)
    support: float
    _schema: Schema = field(repr=False)
    _origin: Floats = field(repr=False)  # [column]: where z is 0

    @cached_property
    def gradient(self) -> dict[Hashable, Distribution]:
        """The slope along each numeric feature, in its own units."""
        return {name: self.slope({name: 1.0}) for name in self._columns}

    def slope(self, direction: Mapping[Any, float]) -> Distribution:
        """The derivative along a direction, which is first scaled to length 1."""
        return self.coefficients.along(self._unit_vector(direction))

    def prob_gradient_within(
        self, direction: Mapping[Any, float], angle: float, seed: Seed = None
    ) -> float:
        """The probability that the steepest ascent lies within `angle` radians of `direction`."""
        if not 0 <= angle <= math.pi:
            raise ValueError(f"angle must be between 0 and π radians, not {angle!r}")
        unit, draws = self._unit_vector(direction), self.coefficients.sample(DRAWS, seed)
        lengths = np.linalg.norm(draws[:, list(self._columns.values())], axis=1)
        return float(np.mean(draws @ unit >= math.cos(angle) * lengths))

    def prob_optimum(
        self, region: Mapping[Any, tuple[Any, Any]], kind: str = "min", seed: Seed = None
    ) -> float:
        """The probability that the local quadratic has a minimum, or "max", inside the region.

        Features that the region leaves out are held at the query's values.
        """
        if kind not in ("min", "max"):
            raise ValueError(f'kind must be "min" or "max", not {kind!r}')
        if self._schema.degree < 2:
            raise ValueError("prob_optimum needs curvature, so a model with degree=2")
        if not region:
            raise ValueError("the region must name at least one feature")
        columns = [self._column(name) for name in region]
        bounds = np.array([bounds_of(name, region[name]) for name in region])
        draws = self.coefficients.sample(DRAWS, seed).T * (1 if kind == "min" else -1)
        hessians = np.zeros((len(columns), len(columns), DRAWS))
        for term, (i, j) in enumerate(self._schema.pairs, len(self._origin)):
            if i in columns and j in columns:
                hessians[columns.index(i), columns.index(j)] += draws[term]
                hessians[columns.index(j), columns.index(i)] += draws[term]
        steps, is_minimum = _stationary_points(hessians, draws[columns])
        points = self._origin[columns, None] + steps
        inside = ((bounds[:, :1] <= points) & (points <= bounds[:, 1:])).all(axis=0)
        return float(np.mean(is_minimum & inside))

    @cached_property
    def _columns(self) -> dict[Hashable, int]:
        columns = enumerate(self._schema.columns if self._schema.degree else (), 1)
        return {column.feature: at for at, column in columns if column.numeric}

    def _column(self, name: Hashable) -> int:
        if name not in self._columns:
            raise ValueError(f"there is no slope along {name!r}, only along {list(self._columns)}")
        return self._columns[name]

    def _unit_vector(self, direction: Mapping[Any, float]) -> Floats:
        vector = np.zeros(len(self.coefficients.names))
        for name, step in direction.items():
            vector[self._column(name)] = to_number(step, f"the direction along {name!r}")
        if not (length := math.hypot(*vector)) > 0:
            raise ValueError(f"the direction must be known and not zero: {direction!r}")
        return vector / length


def bounds_of(name: Hashable, bounds: Any) -> tuple[float, float]:
    try:
        low, high = (v if v in (-math.inf, math.inf) else to_number(v, "it") for v in bounds)
    except (TypeError, ValueError):
        low = high = math.nan
    if not low <= high:
        raise ValueError(f"the region of {name!r} must be (low, high), not {bounds!r}")
    return low, high


def _stationary_points(hessians: Floats, gradients: Floats) -> tuple[Floats, Any]:
    """Solve H z = -g for each draw (the last axis). H curves up if every pivot is positive."""
    steps, convex = -gradients, np.ones(gradients.shape[1], bool)
    for k in range(len(steps)):
        convex &= hessians[k, k] > 0
        pivot = np.where(convex, hessians[k, k], np.inf)
        row, step, column = hessians[k] / pivot, steps[k] / pivot, hessians[:, k].copy()
        hessians -= column[:, None] * row
        steps -= column * step
        hessians[k], steps[k] = row, step
    return steps, convex
