"""Ready-made bases for `BasisRegression`."""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..inputs.schema import INTERCEPT, Features, to_number
from ..numeric.jit import Floats
from ..saving.values import savable


@savable
@dataclass(frozen=True)
class PolynomialBasis:
    """Every product of the features up to a degree, about a centre (by default, 0).

    An unknown value is taken to be at the centre.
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
        return [
            term[0] if len(term) == 1 else "*".join(map(str, term)) or INTERCEPT
            for term in self._products(self.features)
        ]

    def __call__(self, x: Features) -> Floats:
        centre = [(self.centre or {}).get(name, 0.0) for name in self.features]
        offsets = np.nan_to_num(_values(x, self.features) - centre).tolist()
        return np.array([math.prod(term) for term in self._products(offsets)], float)

    def _products(self, factors: Sequence[Any]) -> list[tuple[Any, ...]]:
        choose = itertools.combinations_with_replacement
        return [term for power in range(self.degree + 1) for term in choose(factors, power)]


@savable
@dataclass(frozen=True)
class RadialBasis:
    """A constant, and a Gaussian bump at each centre. The width is a number, or a dict by feature.

    Distances leave out a feature whose value is unknown.
    """

    centres: Sequence[Mapping[Any, float]]
    width: float | Mapping[Any, float]

    def __post_init__(self) -> None:
        if not len(self.centres) or any(c.keys() != self.centres[0].keys() for c in self.centres):
            raise ValueError("centres must be one or more dicts, all with the same features")
        if not (self._widths() > 0).all():
            raise ValueError(f"width must be positive for every feature, not {self.width!r}")

    @property
    def names(self) -> list[Hashable]:
        return [INTERCEPT, *(f"centre {i}" for i in range(len(self.centres)))]

    def __call__(self, x: Features) -> Floats:
        features = list(self.centres[0])
        centres = np.array([[centre[name] for name in features] for centre in self.centres])
        with np.errstate(over="ignore"):
            squared = np.nansum(((_values(x, features) - centres) / self._widths()) ** 2, axis=1)
        return np.append(1.0, np.exp(-0.5 * squared))

    def _widths(self) -> Floats:
        if isinstance(self.width, Mapping):
            return np.array([self.width.get(name, 0.0) for name in self.centres[0]])
        return np.array(self.width)


def _values(x: Features, names: Sequence[Hashable]) -> Floats:
    return np.array([to_number(x.get(name), f"feature {name!r}") for name in names])
