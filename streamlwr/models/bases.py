"""Ready-made bases for `BasisRegression`."""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..inputs.schema import INTERCEPT, Features, to_number
from ..numeric.jit import Floats
from ..saving.values import savable


@savable
@dataclass(frozen=True)
class PolynomialBasis:
    """Every product of the features up to a degree, about a centre (by default, 0).

    Parameters
    ----------
    features
        Their names. An unknown value is taken to be at the centre.
    degree
        The most factors in a product.
    centre
        A dict by feature.

    Examples
    --------
    >>> basis = PolynomialBasis(["a", "b"], degree=2, centre={"a": 1})
    >>> basis.names
    ['intercept', 'a', 'b', 'a*a', 'a*b', 'b*b']
    >>> basis({"a": 3, "b": 5}).tolist()
    [1.0, 2.0, 5.0, 4.0, 10.0, 25.0]
    """

    features: Sequence[Hashable]
    degree: int = 1
    centre: Mapping[Any, float] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.features, str) or not hasattr(self.features, "__len__"):
            raise TypeError(f"features must be a list of names, not {self.features!r}")
        object.__setattr__(self, "features", tuple(self.features))
        if self.degree < 0:
            raise ValueError(f"degree must not be negative, but is {self.degree}")

    @property
    def names(self) -> list[Hashable]:
        """Of the terms, in order."""
        return [
            term[0] if len(term) == 1 else "*".join(map(str, term)) or INTERCEPT
            for term in self._products(self.features)
        ]

    def __call__(self, x: Features) -> Floats:
        """Returns an array of the terms' values at the features `x`.

        >>> PolynomialBasis(["a"], degree=3)({"a": 2})
        array([1., 2., 4., 8.])
        """
        values = _values(x, self.features)
        if self.centre:
            values = [v - self.centre.get(name, 0.0) for name, v in zip(self.features, values)]
        if math.isnan(sum(values)):
            values = [0.0 if math.isnan(value) else value for value in values]
        if self.degree == 1:
            return np.array([1.0, *values])
        return np.array([math.prod(term) for term in self._products(values)], float)

    def _products(self, factors: Sequence[Any]) -> list[tuple[Any, ...]]:
        choose = itertools.combinations_with_replacement
        return [term for power in range(self.degree + 1) for term in choose(factors, power)]


@savable
@dataclass(frozen=True)
class RadialBasis:
    """A constant, and a Gaussian bump at each centre.

    Parameters
    ----------
    centres
        Dicts with the same features. Distances leave out a feature whose value is unknown.
    width
        A number, or a dict by feature.

    Examples
    --------
    >>> RadialBasis([{"x": 0}, {"x": 1}], width=1)({"x": 0}).round(2).tolist()
    [1.0, 1.0, 0.61]
    """

    centres: Sequence[Mapping[Any, float]]
    width: float | Mapping[Any, float]

    def __post_init__(self) -> None:
        keys = [c.keys() if isinstance(c, Mapping) else None for c in self.centres]
        if not keys or any(each is None or each != keys[0] for each in keys):
            raise ValueError("centres must be one or more dicts, all with the same features")
        if not (self._widths > 0).all():
            raise ValueError(f"width must be positive for every feature, not {self.width!r}")

    @property
    def names(self) -> list[Hashable]:
        """Of the terms, in order."""
        return [INTERCEPT, *(f"centre {i}" for i in range(len(self.centres)))]

    def __call__(self, x: Features) -> Floats:
        """Returns an array of 1 and then each bump's height at the features `x`.

        >>> RadialBasis([{"x": 0}], width=2)({"x": 4}).round(2)
        array([1.  , 0.14])
        """
        offsets = np.array(_values(x, list(self.centres[0]))) - self._places
        with np.errstate(over="ignore"):
            squared = np.nansum((offsets / self._widths) ** 2, axis=1)
        return np.append(1.0, np.exp(-0.5 * squared))

    @cached_property
    def _places(self) -> Floats:
        return np.array([_values(centre, list(self.centres[0])) for centre in self.centres])

    @cached_property
    def _widths(self) -> Floats:
        if isinstance(self.width, Mapping):
            return np.array([self.width.get(name, 0.0) for name in self.centres[0]])
        return np.array(self.width)


def _values(x: Features, names: Sequence[Hashable]) -> list[float]:
    """NaN for an unknown one."""
    values: list[Any] = list(map(x.get, names))
    for at, value in enumerate(values):
        if type(value) is not float or value - value:  # All but a finite float needs a look.
            values[at] = to_number(value, f"feature {names[at]!r}")
    return values
