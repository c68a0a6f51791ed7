"""Where a search may go. A point is a row with a number from 0 to 1 for each axis."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ...inputs.batch import Batch
from ...inputs.schema import Features
from ...numeric.jit import Floats
from .axes import Axis, axis_of, levels_of

OVERHANG = 0.05  # Draws this far outside a box land on its edge, where optima often are.
LISTED = 10_000  # Up to this many combinations of levels are listed, so that none is overlooked.
DIGITS = 6  # Points that agree this far are one trial, which a file may have rounded.


@dataclass
class Region:
    """The box from `low` to `high` or, if they are listed, the `candidates`."""

    axes: list[Axis]
    low: Floats
    high: Floats
    candidates: Floats | None = None

    @property
    def dimension(self) -> int:
        return max(sum(axis.is_free for axis in self.axes), 1)

    @property
    def has_levels(self) -> Any:
        return np.array([bool(axis.levels) for axis in self.axes])

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        """Up to n points from anywhere."""
        if self.candidates is not None:
            return rng.choice(self.candidates, min(n, len(self.candidates)), replace=False)
        # Half a step past the end levels makes those as likely as the others.
        past = np.where(self.has_levels, 0.5 / self._steps(), OVERHANG * (self.high - self.low))
        return self.snapped(rng.uniform(self.low - past, self.high + past, (n, len(past))))

    def near(self, centre: Floats, spread: float, n: int, rng: np.random.Generator) -> Floats:
        """Up to n points around a centre, with `spread` as a share of the box."""
        if self.candidates is not None:
            distances = self.squared_distances(self.candidates, centre[None])[:, 0]
            return self.candidates[np.argpartition(distances, min(n, len(distances) - 1))[:n]]
        points = rng.normal(centre, spread * (self.high - self.low), (n, len(centre)))
        # A small step never reaches another level, so now and then an axis takes any.
        jumps = self.has_levels & (rng.random(points.shape) < 0.5 / self.dimension)
        return self.snapped(np.where(jumps, self.draw(n, rng), points))

    def around(self, centre: Floats, radius: float) -> Self:
        """A smaller box, which still has every category and the next level on each side."""
        reach = [1 if a.is_text else max(radius, bool(a.levels) / a.steps) for a in self.axes]
        return replace(self, low=self.snapped(centre - reach), high=self.snapped(centre + reach))

    def without(self, points: Floats) -> Self:
        """With those struck off the candidates."""
        if self.candidates is None:
            return self
        return replace(self, candidates=self.candidates[~is_among(self.candidates, points)])

    def snapped(self, points: Floats) -> Floats:
        """Into the box, and onto the levels."""
        points, steps = np.clip(points, self.low, self.high), self._steps()
        return np.where(self.has_levels, np.rint(points * steps) / steps, points)

    def squared_distances(self, points: Floats, others: Floats) -> Floats:
        """[point, other], along the free axes. Categories are 1 apart, as is an unknown value."""
        total = np.zeros((len(points), len(others)))
        for axis, ours, theirs in zip(self.axes, points.T, np.nan_to_num(others.T, nan=-1.0)):
            if axis.is_free:
                gaps = ours[:, None] - theirs
                total += gaps != 0 if axis.is_text else np.minimum(np.abs(gaps), 1) ** 2
        return total

    def setting(self, point: Floats) -> dict[Any, Any]:
        return {axis.name: axis.value(unit) for axis, unit in zip(self.axes, point.tolist())}

    def batch(self, points: Floats, time: float) -> Batch:
        features = {axis.name: axis.column(units) for axis, units in zip(self.axes, points.T)}
        n = len(points)
        return Batch(features, np.full(n, np.nan), np.ones(n), np.full(n, time))

    def points_of_batch(self, batch: Batch) -> Floats:
        columns, unknown = batch.features, np.full(len(batch.targets), np.nan)
        units = [a.units(columns[a.name]) if a.name in columns else unknown for a in self.axes]
        return np.column_stack(units)

    def points_of(self, rows: list[Features], what: str) -> Floats:
        """The rows may leave out a fixed feature."""
        points = np.zeros((len(rows), len(self.axes)))
        for axis, units in zip(self.axes, points.T):
            known = [at for at, row in enumerate(rows) if axis.is_known(row.get(axis.name))]
            units[:] = np.nan if axis.is_free else 0
            units[known] = axis.units_of([rows[at][axis.name] for at in known])
            if np.isnan(units).any():
                raise ValueError(f"{what} trial {np.isnan(units).argmax()} has no {axis.name!r}")
        return points

    def _steps(self) -> Floats:
        return np.array([axis.steps for axis in self.axes], float)


def region_of(given: Any) -> Region:
    candidates = None
    if isinstance(given, Mapping):
        axes = [axis_of(name, each) for name, each in given.items()]
        if all(isinstance(v, str) or not hasattr(v, "__len__") for v in given.values()):
            raise ValueError("the region needs a feature with a (low, high) range, or with levels")
        if 0 < math.prod(len(axis.levels) for axis in axes) <= LISTED:
            grid = itertools.product(*(np.arange(len(a.levels)) / a.steps for a in axes))
            candidates = np.array(list(grid))
    else:
        rows = rows_in(given, "a region that is no dict")
        names = dict.fromkeys(itertools.chain.from_iterable(rows))
        if not (columns := {name: [row.get(name) for row in rows] for name in names}):
            raise ValueError("the table of candidates is empty")
        axes = [levels_of(name, values) for name, values in columns.items()]
        points = np.column_stack([axis.units_of(columns[axis.name]) for axis in axes])
        candidates = points[np.unique(_keys(points), return_index=True)[1]]
    return Region(axes, np.zeros(len(axes)), np.array([float(a.is_free) for a in axes]), candidates)


def rows_in(given: Any, what: str) -> list[Features]:
    import narwhals as nw

    frame = nw.from_native(given, eager_only=True, pass_through=True)
    rows = frame.rows(named=True) if isinstance(frame, nw.DataFrame) else given
    if not isinstance(rows, list | tuple) or not all(isinstance(row, Mapping) for row in rows):
        raise TypeError(f"{what} must be a frame or a list of dicts, not {given!r:.60}")
    return list(rows)


def is_among(points: Floats, others: Floats) -> Any:
    return np.isin(_keys(points), _keys(others))


def _keys(points: Floats) -> Any:
    """Each point's bytes, as one value. Adding 0 turns -0 into 0."""
    return np.ascontiguousarray(points.round(DIGITS) + 0.0).view(f"V{8 * points.shape[1]}")[:, 0]
