"""The values that one feature may take, laid out from 0 to 1."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from ...bayes.posterior import bounds_of
from ...inputs.batch import Text
from ...inputs.schema import to_number
from ...numeric.jit import Floats


class Axis:
    """A range between two `knots`, or `levels`, which are spaced evenly whatever their values.

    A fixed feature has one level. Categories have no knots.
    """

    def __init__(self, name: Hashable, knots: Sequence[float], levels: Sequence[Any] = ()) -> None:
        self.name, self.knots, self.levels = name, np.array(knots, float), levels
        self.is_text, self.is_free = not knots, len(levels) != 1
        self.steps, self._places = max(len(levels) - 1, 1), np.linspace(0, 1, len(knots))

    def value(self, unit: float) -> Any:
        """A level comes back as the user gave it."""
        if self.levels:
            return self.levels[round(unit * self.steps)]
        return float(np.interp(unit, self._places, self.knots))

    def column(self, units: Floats) -> Floats | Text:
        if self.is_text:
            return Text(np.rint(units * self.steps).astype(int), list(self.levels))
        return np.asarray(np.interp(units, self._places, self.knots))

    def units(self, column: Floats | Text) -> Floats:
        """The inverse of `column`. What the axis lacks is outside 0 to 1, or NaN if unknown."""
        if np.isnan(self.knots).any():  # Fixed as unknown, which any value may be
            return np.zeros(len(column.codes if isinstance(column, Text) else column))
        if isinstance(column, Text) != self.is_text:
            ours, theirs = ("text", "numbers") if self.is_text else ("numbers", "text")
            raise TypeError(f"{self.name!r} has {ours} in the region, but {theirs} in the trials")
        if isinstance(column, Text):
            places = {level: at / self.steps for at, level in enumerate(self.levels)}
            return np.array([*(places.get(c, -1) for c in column.categories), np.nan])[column.codes]
        low, high = self.knots[[0, -1]]
        beyond = (column - np.clip(column, low, high)) / (high - low or abs(high) or 1)
        return np.asarray(np.interp(column, self.knots, self._places) + beyond)

    def is_known(self, value: Any) -> bool:
        return isinstance(value, str) or not math.isnan(to_number(value, f"feature {self.name!r}"))

    def units_of(self, values: Sequence[Any]) -> Floats:
        """The same for a list of values that are known."""
        if any(isinstance(value, str) for value in values):
            return self.units(Text(np.arange(len(values)), list(values)))
        what = f"feature {self.name!r}"
        return self.units(np.array([to_number(v, what) for v in values])) if values else np.zeros(0)


def axis_of(name: Hashable, given: Any) -> Axis:
    if isinstance(given, np.ndarray):
        given = given.tolist()
    if isinstance(given, str):
        return Axis(name, (), [given])
    if isinstance(given, bytes | Mapping) or not hasattr(given, "__len__"):
        return Axis(name, [to_number(given, f"feature {name!r}")], [given])
    if isinstance(given, range) and given:  # It may be too long to list.
        rising = given if given.step > 0 else given[::-1]
        return Axis(name, sorted({rising[0], rising[-1]}), rising)
    values = list(given)
    if len(values) != 2 or isinstance(given, Set) or any(isinstance(v, str) for v in values):
        return levels_of(name, values)
    low, high = bounds_of(name, given)
    if not math.isfinite(high - low):
        raise ValueError(f"the region of {name!r} must be finite, not {given!r}")
    return Axis(name, (low, high)) if low < high else Axis(name, [low], [low])


def levels_of(name: Hashable, values: Collection[Any]) -> Axis:
    if not values:
        raise ValueError(f"the region of {name!r} is empty")
    texts = [value for value in values if isinstance(value, str)]
    if len(texts) == len(values):
        return Axis(name, (), sorted(set(texts)))
    what = f"a level of {name!r}"
    levels = {to_number(value, what): value for value in values if not isinstance(value, str)}
    if any(map(math.isnan, levels)):
        raise ValueError(f"the region of {name!r} has a missing value")
    if texts:
        raise ValueError(f"the region of {name!r} mixes text and numbers")
    return Axis(name, knots := sorted(levels), [levels[knot] for knot in knots])
