"""Knowing the rows of a log that has no time, by their order.

The rows that were read from one file are a *stretch*. A file's first rows are old where they
repeat a stretch, and not merely a row here and there. The latest rows all have their fingerprints
kept. Of older ones only every 2nd, 4th, 8th … has, and it vouches for the rows around it.

Earlier versions knew all rows so, and kept a second fingerprint of each one's time, key and tag.
"""

import functools
from typing import Literal

import numpy as np
import pyarrow as pa

from streamlwr.numeric.jit import Ints

LATEST = SAMPLED = 2**15  # Rows remembered
STRETCHES = 2**12  # The latest ones, whose ends are remembered too
# A file that repeats only part of a stretch needs more than chance would give:
RARE_ROWS = 4  # this many rows that were read just once,
LONG_MATCH = 256  # or this many rows from the stretch's start.
_SIDES: tuple[Literal["left"], Literal["right"]] = ("left", "right")


class Stretches:
    """What was read. It never changes."""

    def __init__(self, prints: np.ndarray, places: Ints, opens: np.ndarray) -> None:
        """`opens` says which rows are the first of a stretch."""
        self.prints, self.places, self._opens = prints, places, opens
        self.total = int(places.max(initial=-1)) + 1
        self._edges, self._openers = np.append(places[opens], self.total), prints[opens]

    @classmethod
    def of(cls, state: pa.Table | None) -> "Stretches":
        if state is None:
            return cls(np.zeros(0, np.uint64), np.zeros(0, np.int64), np.zeros(0, bool))
        return cls(*(state[name].to_numpy() for name in ("print", "place", "opens")))

    def state(self) -> pa.Table:
        return pa.table({"print": self.prints, "place": self.places, "opens": self._opens})

    def followed_by(self, prints: np.ndarray, opens_one: bool) -> "Stretches":
        """With these rows added, and the old ones thinned out."""
        total = self.total + len(prints)
        opens = np.append(self._opens, (np.arange(len(prints)) == 0) & opens_one)
        places = np.append(self.places, np.arange(self.total, total))
        opens[np.flatnonzero(opens)[1:-STRETCHES]] = False
        stride = 1 << (max(total - LATEST, 0) // SAMPLED).bit_length()
        kept = (places >= total - LATEST) | (places % stride == 0) | opens | np.roll(opens, -1)
        return Stretches(np.append(self.prints, prints)[kept], places[kept], opens[kept])

    @functools.cached_property
    def _order(self) -> Ints:
        return np.argsort(self.prints, kind="stable")

    @functools.cached_property
    def _gaps(self) -> Ints:
        """The forgotten rows before each remembered one, and after the last."""
        return np.diff(self.places, prepend=-1, append=self.total) - 1

    def find(self, prints: np.ndarray) -> tuple[Ints, Ints]:
        """The last entry that has each fingerprint, and how many have it."""
        first, stop = (np.searchsorted(self.prints, prints, s, self._order) for s in _SIDES)
        return self._order[stop - 1], stop - first

    def vouched(self, prints: np.ndarray, ahead: int) -> tuple[np.ndarray, int]:
        """Which rows are remembered, or stand for the forgotten ones on either side of such a row.

        So do the first `ahead` rows. It also gives that count for the rows that follow.
        """
        n, (entries, counts) = len(prints), self.find(prints)
        rows, entries = np.flatnonzero(counts), entries[counts > 0]
        starts = np.append(0, rows - self._gaps[entries])
        stops = np.append(ahead, rows + self._gaps[entries + 1] + 1)
        opened, closed = (np.bincount(np.clip(e, 0, n), minlength=n + 1) for e in (starts, stops))
        return np.cumsum(opened - closed)[:n] > 0, max(int(stops.max()) - n, 0)

    def repeated(self, prints: np.ndarray, at: int | None) -> tuple[int, int | None]:
        """How many of the first rows are old; and, if all are, the place expected next, as `at`."""
        done, (entries, counts) = 0, self.find(prints)
        while done < len(prints):
            rest, rare = prints[done:], np.flatnonzero(counts[done:] == 1)
            starts = self._edges[:-1][self._openers == rest[0]][-16:]
            offsets, votes = np.unique(self.places[entries[done + rare]] - rare, return_counts=True)
            tries = [*starts, *offsets[np.argsort(votes)[-1:]]]
            tries = [at] if at and self._repeat(rest, at, rare, at) else tries
            length, start = max([(0, 0), *((self._repeat(rest, s, rare, at), s) for s in tries)])
            if not length:
                return done, None
            done, at = done + length, int(start + length)
        return done, at

    def _repeat(self, prints: np.ndarray, start: int, rare: Ints, expected: int | None) -> int:
        """How many rows repeat those from `start`: all, or those up to a stretch's end, or none."""
        if not 0 <= start < self.total:
            return 0
        after = np.searchsorted(self._edges, start, "right")
        length = int(min(len(prints), self._edges[after] - start))
        span = slice(*np.searchsorted(self.places, [start, start + length]))
        rows = self.places[span] - start
        if (prints[rows] != self.prints[span]).any():
            return 0
        is_whole = start + length == self._edges[after]
        from_start = start == self._edges[after - 1] and (is_whole or length >= LONG_MATCH)
        from_start &= start >= (expected or 0)  # A grown log has each stretch once, and in turn.
        goes_on = start == expected and start != self._edges[after - 1]
        return length if from_start or goes_on or np.isin(rows, rare).sum() >= RARE_ROWS else 0


class UntimedFile:
    """Compares one file with what was read before it. `by_values` asks for no order."""

    def __init__(self, read: Stretches, by_values: bool, is_new: bool) -> None:
        self._read, self._by_values = read, by_values
        self.may_repeat = read.total > 0 and not is_new
        self._next: int | None = None  # The place that a repeat under way has reached
        self._ahead, self._all, self._fresh = 0, read, list[np.ndarray]()
        self._skipped = np.zeros(0, np.uint64)  # Up to two distinct fingerprints
        self._rare = self._in_order = 0  # Rows not skipped though read just once; those in turn

    def sift(self, prints: np.ndarray) -> np.ndarray:
        """Which rows are new."""
        is_old = np.zeros(len(prints), bool)
        if self.may_repeat and self._by_values:
            is_old, self._ahead = self._read.vouched(prints, self._ahead)
        elif self.may_repeat:
            done, self._next = self._read.repeated(prints, self._next)
            is_old[:done], self.may_repeat = True, self._next is not None
        if self._read.total:
            self._skipped = np.unique(np.append(self._skipped, prints[is_old]))[:2]
            entries, counts = self._read.find(prints[~is_old])
            self._rare += int((counts == 1).sum())
            self._in_order += int((np.diff(entries[counts == 1]) == 1).sum())
        self._fresh.append(prints[~is_old])
        if len(self._fresh) > 16:
            self.all_read()
        return ~is_old

    def all_read(self) -> Stretches:
        if self._fresh:
            is_opening = self._all.total == self._read.total
            self._all = self._all.followed_by(np.concatenate(self._fresh), is_opening)
            self._fresh = []
        return self._all

    @property
    def repeats_in_part(self) -> bool:
        """Whether rows that were read come again in their order, but among others."""
        return self._in_order >= RARE_ROWS and 2 * self._in_order > self._rare

    @property
    def may_agree_by_chance(self) -> bool:
        """Whether all that was skipped is one row that recurs, as while a plant is idle."""
        return len(self._skipped) == 1 and bool(self._read.find(self._skipped)[1][0] > 1)
