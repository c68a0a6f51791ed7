"""Turning a historian's export, with one reading a row, into rows with a column for each tag."""

import datetime as dt
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamlwr.numeric.jit import Floats, Ints

from ..logs.names import fold, listed
from ..logs.roles import FEATURE
from .tables import TARGET, ByKey, State, key_codes, stacked

STALE_INTERVALS = 20  # A value is stale after this many of its tag's mean intervals,
PACED_READINGS = 5  # once that mean rests on this many readings.
MOST_FILLED = 10_000  # Grid points in one silence, so that a wrong date cannot flood the run
CELLS = 2**19  # To a table of rows

# What is held for each key and tag: its last reading, its first time, and how many it has had
HELD = np.dtype([(name, float) for name in ("value", "t", "first", "count")])
NOTHING = np.array((np.nan, np.nan, np.nan, 0), HELD)


class Pivot(NamedTuple):
    """Which rows to make."""

    targets: Sequence[str]
    features: Sequence[str] | None  # None for every tag that is no target
    every: dt.timedelta | None  # None for a row at each time stamp
    stale: dt.timedelta | None  # None to go by each tag's own pace


class Long:
    """Takes tables with the columns row, t, time, key, tag and value, of the tags in use.

    Readings that follow each other with one stamp (or grid point) make a row for each of their
    keys, once a reading with another stamp shows that no more will come. Features hold their last
    value. A target does not, or each label would be learned many times.
    """

    def __init__(self, pivot: Pivot, state: State) -> None:
        self.pivot, self.unplaced = pivot, 0  # Readings without a time or a tag
        self._open = state.get("long open")
        self._keys: dict[str | None, int] = {}
        self._tags: list[str] = []
        self._held, self._stamps = np.zeros((0, 0), HELD), np.zeros(0)  # [key, tag] and [key]
        if "long held" in state:
            keys, held = state["long keys"], state["long held"]
            self._keys = {key: at for at, key in enumerate(keys["key"].to_pylist())}
            self._tags, self._stamps = (
                state["long tags"]["tag"].to_pylist(),
                keys["stamp"].to_numpy().copy(),
            )
            fields = [held[name].to_numpy() for name in HELD.names or ()]
            self._held = np.rec.fromarrays(fields, HELD).reshape(len(keys), len(self._tags))

    def state(self) -> State:
        state = {
            "long keys": pa.table(
                {"key": pa.array(self._keys, pa.string()), "stamp": self._stamps.copy()}
            ),
            "long tags": pa.table({"tag": pa.array(self._tags, pa.string())}),
            "long held": pa.table({name: self._held[name].flatten() for name in HELD.names or ()}),
        }
        return state | ({} if self._open is None else {"long open": self._open})

    @property
    def waiting(self) -> pa.Table | None:
        """The readings of the last stamp."""
        return self._open

    def unseen(self) -> list[str]:
        """The tags that were named and have not come."""
        seen = set(map(fold, self._tags))
        named = [*self.pivot.targets, *(self.pivot.features or ())]
        return [name for name in named if fold(name) not in seen]

    def join(self, readings: pa.Table) -> Iterator[pa.Table]:
        """At least one table of rows, which may be empty."""
        placed = readings.filter(pc.and_(pc.is_finite(readings["t"]), pc.is_valid(readings["tag"])))
        self.unplaced += len(readings) - len(placed)
        table = stacked(self._open, placed)
        closed = int(
            np.flatnonzero(np.diff(self._stamps_of(table), prepend=-np.inf)).max(initial=0)
        )
        self._open = table.take(np.arange(closed, len(table)))
        return self._rows(table[:closed])

    def close(self, may_go_on: bool) -> Iterator[pa.Table]:
        """The last stamp's rows. If another run may go on, only when no tag is still to come."""
        if self._open is not None and len(self._open) and (not may_go_on or self._is_whole()):
            last, self._open = self._open, None
            yield from self._rows(last)

    def _is_whole(self) -> bool:
        """Whether every feature has reported, and every target that did at the stamp before."""
        keys, tags = self._codes(self._open)
        before = self._on_grid(self._held["t"]) == self._stamps[:, None]
        awaited = np.where(self._are_targets(), before, self._held["count"] > 0)
        awaited[keys, tags] = False
        is_first = np.isnan(self._stamps[keys]).any()
        return self.pivot.every is None and not is_first and not awaited[keys].any()

    def _stamps_of(self, readings: pa.Table) -> Floats:
        return self._on_grid(readings["t"].to_numpy())

    def _on_grid(self, t: Floats) -> Floats:
        """In whole microseconds: the time itself, or the next grid point."""
        if self.pivot.every is None:
            return np.round(t * 1e6)
        step = self.pivot.every // dt.timedelta(microseconds=1)
        return np.asarray(np.ceil(np.round(t * 1e6) / step) * step)

    def _are_targets(self) -> np.ndarray:
        targets = set(map(fold, self.pivot.targets))
        return np.array([fold(tag) in targets for tag in self._tags], bool)

    def _codes(self, readings: pa.Table) -> tuple[Ints, Ints]:
        """Each reading's key and tag by number, with room made for new ones."""
        codes, keys = key_codes(readings)
        numbers = [self._keys.setdefault(key, len(self._keys)) for key in keys]
        tags = pc.index_in(readings["tag"], pa.array(self._tags, pa.string()))
        if tags.null_count:
            self._tags += readings["tag"].filter(pc.is_null(tags)).unique().to_pylist()
            tags = pc.index_in(readings["tag"], pa.array(self._tags))
        if (shape := (len(self._keys), len(self._tags))) != self._held.shape:
            held, self._held = self._held, np.full(shape, NOTHING)
            self._held[: held.shape[0], : held.shape[1]] = held
            self._stamps = np.append(self._stamps, np.full(shape[0] - held.shape[0], np.nan))
        return np.array(numbers, np.int64)[codes], tags.to_numpy().astype(np.int64)

    def _rows(self, readings: pa.Table) -> Iterator[pa.Table]:
        keys, tags = self._codes(readings)
        stamps, n = self._stamps_of(readings), len(readings)
        history = _History(self._held, keys, tags, readings)
        self._check_order(history, keys, tags, stamps)

        # A row for each key in each run of one stamp, and before it the grid points passed over
        starts = np.flatnonzero(np.diff(stamps, prepend=-np.inf))
        runs = np.searchsorted(starts, np.arange(n), "right") - 1
        firsts = np.sort(np.unique(runs * len(self._keys) + keys, return_index=True)[1])
        begin, end = starts[runs[firsts]], np.append(starts, n)[runs[firsts] + 1]
        keys, stamps = keys[firsts], stamps[firsts]
        before = _previous(stamps, keys, self._stamps)
        filled, step = np.zeros(len(firsts), np.int64), 0
        if self.pivot.every:
            step = self.pivot.every // dt.timedelta(microseconds=1)
            filled = np.clip(np.nan_to_num((stamps - before) / step) - 1, 0, MOST_FILLED).astype(
                int
            )
        ends, size = np.cumsum(filled + 1), max(CELLS // (len(self._tags) + 1), 1)
        total = int(ends.max(initial=0))
        for start in range(0, max(total, 1), min(size, 8192)):
            made = np.arange(start, min(start + min(size, 8192), total))
            at = np.searchsorted(ends, made, "right")
            is_own = made == ends[at] - 1
            stamp = np.where(
                is_own, stamps[at], before[at] + (made - ends[at] + filled[at] + 2) * step
            )
            held, place = history.at(keys[at], np.where(is_own, end[at], begin[at]))
            values = np.where(self._is_fresh(held, stamp[:, None] / 1e6), held["value"], np.nan)
            labels = np.where(place >= begin[at, None], held["value"], np.nan)
            rows = self._table(readings.take(firsts[at]), stamp, values, labels)
            # A stamp that an earlier run has answered can still bring a label.
            rows = rows.append_column("shown", pa.array(stamp != before[at]))
            yield rows.filter(is_own | ~np.isnan(values).all(axis=1))
        self._stamps[keys] = stamps
        history.store_in(self._held)

    def _is_fresh(self, held: np.ndarray, now: Floats) -> np.ndarray:
        if self.pivot.stale is not None:
            limit: Any = self.pivot.stale.total_seconds()
        else:
            pace = (held["t"] - held["first"]) / np.maximum(held["count"] - 1, 1)
            if self.pivot.every:
                pace = np.maximum(pace, self.pivot.every.total_seconds())
            is_paced = (held["count"] >= PACED_READINGS) & (pace > 0)
            limit = np.where(is_paced, STALE_INTERVALS * pace, np.inf)
        age = now - held["t"]
        return np.asarray((age > -1e-6) & (age <= limit))

    def _check_order(self, history: "_History", keys: Ints, tags: Ints, stamps: Floats) -> None:
        """A tag that enters by going back over most of the log shows an export sorted by tag."""
        before = _previous(stamps, keys, self._stamps)
        for at in np.flatnonzero((stamps < before) & history.is_first):
            held = history.at(keys[[at]], np.array([at]))[0]
            middle = (np.nanmin(held["first"]) + before[at] / 1e6) / 2
            if held["count"].max() >= PACED_READINGS and stamps[at] / 1e6 < middle:
                raise ValueError(
                    f"the time starts again with the tag {self._tags[tags[at]]!r}. "
                    "--long needs a live feed's readings in order of time, and a file's in order "
                    "of time or wholly of tag"
                )

    def _table(
        self, readings: pa.Table, stamps: Floats, values: Floats, labels: Floats
    ) -> pa.Table:
        columns = {c: readings[c] for c in readings.column_names if c not in ("tag", "value")}
        if self.pivot.every:
            kind, columns["t"] = readings["time"].type, pa.array(stamps / 1e6)
            columns["time"] = columns["t"]
            if pa.types.is_temporal(kind):
                zone = getattr(kind, "tz", None)
                columns["time"] = pa.array(stamps.astype(np.int64), pa.timestamp("us", zone))
        places = {fold(tag): at for at, tag in enumerate(self._tags)}
        for target in self.pivot.targets:
            at = places.get(fold(target))
            columns[TARGET + target] = np.full(len(stamps), np.nan) if at is None else labels[:, at]
        others = [tag for tag, is_target in zip(self._tags, self._are_targets()) if not is_target]
        for name in others if self.pivot.features is None else listed(self.pivot.features, places):
            if fold(name) in places:
                columns[FEATURE + name] = values[:, places[fold(name)]]
        return pa.table(columns)


class _History:
    """What is held for each key and tag, at any place in a table of readings."""

    def __init__(self, held: np.ndarray, keys: Ints, tags: Ints, readings: pa.Table) -> None:
        self._before, self._span = held, len(readings) + 1
        cells = keys * held.shape[1] + tags
        grouped = ByKey.of(cells)
        self._cells, order = cells[grouped.order], grouped.order
        self._ranks = self._cells * self._span + order
        after, t = held.ravel()[self._cells], readings["t"].to_numpy()[order]
        after["first"] = np.where(after["count"] > 0, after["first"], t[grouped.start])
        after["count"] += np.arange(len(order)) - grouped.start + 1
        after["value"], after["t"] = readings["value"].to_numpy()[order], t
        self._after, self.is_first = after, (after["count"] == 1)[grouped.places()]

    def at(self, keys: Ints, stops: Ints) -> tuple[np.ndarray, Ints]:
        """[row, tag]: what is held before each stop, and the reading that it is from, or -1."""
        cells = keys[:, None] * self._before.shape[1] + np.arange(self._before.shape[1])
        last = np.searchsorted(self._ranks, cells * self._span + stops[:, None]) - 1
        is_here = (last >= 0) & (self._cells[last] == cells)
        held = np.where(is_here, self._after[last], self._before[keys])
        return held, np.where(is_here, self._ranks[last] % self._span, -1)

    def store_in(self, held: np.ndarray) -> None:
        last = np.flatnonzero(np.diff(self._cells, append=-1))
        held[np.unravel_index(self._cells[last], held.shape)] = self._after[last]


def _previous(values: Floats, keys: Ints, initial: Floats) -> Floats:
    """For each value, the one before it of the same key."""
    grouped = ByKey.of(keys)
    earlier = np.roll(values[grouped.order], 1)
    is_first = grouped.start == np.arange(len(keys))
    return np.where(is_first, initial[keys[grouped.order]], earlier)[grouped.places()]
