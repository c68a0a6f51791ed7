"""Everything that is known at one query, and the questions that can be put to it."""

import math
import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..inputs.schema import Schema, to_number
from ..numeric.jit import Floats
from .coefficients import Coefficients, Draws
from .distributions import Distribution, Sampled, Seed

DRAWS = 4000  # A sampled probability has a standard error of at most 0.008.
FEWEST_OPTIMA = 40  # Of those draws, to say where an optimum is
FOLLOWS = (
    "{!r} follows the target, as under a controller, so these rows cannot tell its gain and the "
    "band is wide. Step the set point, or move the input by hand"
)


@dataclass(eq=False)
class Posterior:
    """What `BayesianLWR.posterior(x)` returns. Each `seed` below is a number or a generator.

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

    Examples
    --------
    >>> from streamlwr import BayesianLWR
    >>> model = BayesianLWR(bandwidth=5.0, degree=2)
    >>> for i in range(100):
    ...     model.learn_one({"heat": i % 10}, (i % 10 - 3) ** 2 + (-1) ** (i // 10))
    >>> post = model.posterior({"heat": 5})
    >>> round(post.mean.mu), round(post.noise.mu), round(post.gradient["heat"].mu)
    (4, 1, 4)
    >>> post.coefficients.names
    ['intercept', 'heat', 'heat*heat']
    """

    mean: Distribution
    future: Distribution
    noise: Distribution
    coefficients: Coefficients = field(repr=False)
    support: float
    _schema: Schema = field(repr=False)
    _origin: Floats = field(repr=False)  # [column]: where z is 0
    _followers: Sequence[Hashable] = field(default=(), repr=False)  # Features under control

    @cached_property
    def gradient(self) -> dict[Hashable, Distribution]:
        """The slope along each numeric feature, in its own units."""
        return {name: self.slope({name: 1.0}) for name in self._columns}

    def slope(self, direction: Mapping[Any, float]) -> Distribution:
        """Returns the distribution of the derivative along `direction`.

        That is a dict of steps by feature, and is first scaled to length 1.

        >>> from streamlwr import BayesianLWR
        >>> model = BayesianLWR(bandwidth=5.0)
        >>> for i in range(100):
        ...     model.learn_one({"a": i % 10, "b": i // 10}, 3 * (i % 10) + 4 * (i // 10))
        >>> round(model.posterior({"a": 5, "b": 5}).slope({"a": 3, "b": 4}).mu)
        5
        """
        for name in filter(direction.get, self._followers):
            warnings.warn(FOLLOWS.format(name), stacklevel=2)
        return self.coefficients.along(self._unit_vector(direction))

    def prob_gradient_within(
        self, direction: Mapping[Any, float], angle: float, seed: Seed = None
    ) -> float:
        """Returns the probability that the steepest ascent is within `angle` of `direction`.

        The angle is in radians, and the direction is as in `slope`. `seed` fixes the draws from
        which the probability is estimated.

        >>> from streamlwr import BayesianLWR
        >>> model = BayesianLWR(bandwidth=5.0)
        >>> for i in range(100):
        ...     model.learn_one({"a": i % 10, "b": i // 10}, 3 * (i % 10) + 4 * (i // 10))
        >>> model.posterior({"a": 5, "b": 5}).prob_gradient_within({"a": 1, "b": 1}, 0.3, seed=0)
        1.0
        """
        if not 0 <= angle <= math.pi:
            raise ValueError(f"angle must be between 0 and π radians, not {angle!r}")
        unit, draws = self._unit_vector(direction), self.coefficients.sample(DRAWS, seed)
        lengths = np.linalg.norm(draws[:, list(self._columns.values())], axis=1)
        return float(np.mean(draws @ unit >= math.cos(angle) * lengths))

    def prob_optimum(
        self, region: Mapping[Any, tuple[Any, Any]], kind: str = "min", seed: Seed = None
    ) -> float:
        """Returns the probability that the local quadratic has an optimum inside `region`.

        The region is `{name: (low, high)}`, and features that it leaves out are held at the query's
        values. `kind` is "min" or "max", and `seed` fixes the draws. It needs `degree=2`.

        >>> from streamlwr import BayesianLWR
        >>> model = BayesianLWR(bandwidth=5.0, degree=2)
        >>> for i in range(100):
        ...     model.learn_one({"heat": i % 10}, (i % 10 - 3) ** 2 + (-1) ** (i // 10))
        >>> model.posterior({"heat": 5}).prob_optimum({"heat": (2, 4)}, seed=0)
        1.0
        """
        self._check_optimum("prob_optimum", kind)
        if not region:
            raise ValueError("the region must name at least one feature")
        points, found = self._optima([self._column(name) for name in region], kind, seed)
        bounds = np.array([bounds_of(name, region[name]) for name in region])
        inside = ((bounds[:, :1] <= points) & (points <= bounds[:, 1:])).all(axis=0)
        return float(np.mean(found & inside))

    def optimum(self, kind: str = "min", seed: Seed = None) -> dict[Hashable, Distribution]:
        """Where the local quadratic's optimum is, given that it has one. It needs `degree=2`.

        `kind` is "min" or "max", and `seed` fixes the draws. Returns a distribution for each
        numeric feature. A surface that may be flat gives it long tails, so go by its quantiles. It
        is a `ValueError` if an optimum is under 1% likely.

        >>> from streamlwr import BayesianLWR
        >>> model = BayesianLWR(bandwidth=5.0, degree=2)
        >>> for i in range(100):
        ...     model.learn_one({"heat": i % 10}, (i % 10 - 3) ** 2 + (-1) ** (i // 10))
        >>> round(model.posterior({"heat": 5}).optimum(seed=0)["heat"].quantile(0.5), 1)
        3.0
        """
        self._check_optimum("optimum", kind)
        points, found = self._optima(list(self._columns.values()), kind, seed)
        if found.sum() < FEWEST_OPTIMA:
            raise ValueError(
                f"the surface here has no {kind}imum: it curves that way along every feature with "
                f"probability {found.mean():.2g}"
            )
        return {name: Sampled(values[found]) for name, values in zip(self._columns, points)}

    def sample(self, n: int, seed: Seed = None) -> Draws:
        """Returns `n` joint `Draws` of the coefficients and the noise. `seed` fixes them.

        >>> from streamlwr import BayesianLWR
        >>> model = BayesianLWR(bandwidth=5.0)
        >>> for heat in range(10):
        ...     model.learn_one({"heat": heat}, heat % 3)
        >>> coefficients, noise = model.posterior({"heat": 5}).sample(500)
        >>> coefficients.shape, noise.shape
        ((500, 2), (500,))
        """
        return self.coefficients.sample_with(self.noise, n, seed)

    def _check_optimum(self, method: str, kind: str) -> None:
        if kind not in ("min", "max"):
            raise ValueError(f'kind must be "min" or "max", not {kind!r}')
        if self._schema.degree < 2:
            raise ValueError(f"{method} needs curvature, so a model with degree=2")

    def _optima(self, columns: list[int], kind: str, seed: Seed) -> tuple[Floats, Any]:
        """Stationary points [column, draw], and whether each is of this kind."""
        draws = self.coefficients.sample(DRAWS, seed).T * (1 if kind == "min" else -1)
        hessians = np.zeros((len(columns), len(columns), DRAWS))
        for term, (i, j) in enumerate(self._schema.pairs, len(self._origin)):
            if i in columns and j in columns:
                hessians[columns.index(i), columns.index(j)] += draws[term]
                hessians[columns.index(j), columns.index(i)] += draws[term]
        steps, found = _stationary_points(hessians, draws[columns])
        return self._origin[columns, None] + steps, found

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
    """A feature's `(low, high)` as floats, or an error that names it."""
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
