"""Knowing the rows that earlier runs have read, by what they hold, in bounded memory.

Each row has a 64-bit fingerprint. The rows that a run read from one file are a *stretch*. A log's
rows are old where they repeat a stretch, and not merely a row here and there: two stations may
well both read zero at midnight. The latest rows are all remembered. Of older ones only every 2nd,
4th, 8th … is, and it vouches for the rows around it. A second fingerprint, of only a row's
time, key and tag, shows an overlap whose values differ.
"""

import functools
import hashlib
from typing import Literal

import numpy as np
import pyarrow as pa

from streamlwr.inputs.frames import numbers_of
from streamlwr.numeric.jit import Ints

from ..joins.bundles import Bundles
from ..joins.tables import TARGET
from ..logs.cells import as_text
from ..logs.clock import is_clock_only

LATEST = SAMPLED = 2**15  # Rows remembered
STRETCHES = 2**12  # The latest ones, whose ends are remembered too
AGREEMENT = 0.9  # Of a timed log with a stretch. The rest may have been corrected or filled in.
# Fewer will do, if unbroken rows agree in this many distinct labels. No other station's would.
TELLING_LABELS = 16
# An untimed log that repeats only part of a stretch needs more than chance would give:
RARE_ROWS = 4  # this many rows that were read just once,
LONG_MATCH = 256  # or this many rows from the stretch's start.
NOT_READINGS = ("row", "time")
MOMENT = ("t", "key", "tag")


class Seen:
    def __init__(self, state: pa.Table | None) -> None:
        self._prints, self._places = np.zeros(0, np.uint64), np.zeros(0, np.int64)
        self._opens = np.zeros(0, bool)  # Whether the row is the first of a stretch
        self._moments = self._prints
        if state is not None:
            self._prints, self._places, self._opens, *rest = (c.to_numpy() for c in state.columns)
            self._moments = rest[0] if rest else np.zeros_like(self._prints)
        self._fresh: list[tuple[np.ndarray, np.ndarray, bool]] = []
        self._unprinted = Bundles(lambda rows: self._remember(rows, fingerprints(rows), False))
        self._same_times = 0
        self.has_met_last = False  # Whether the last row of the earlier runs has been skipped
        self._unfiled = self.skipped = 0
        self.look_back()

    @property
    def total(self) -> int:
        """How many rows have been read, by all runs."""
        self._unprinted.flush()
        return int(self._places.max(initial=-1)) + 1 + self._unfiled

    @property
    def same_times(self) -> int:
        """Rows that were not skipped, though their times had been read."""
        self._unprinted.flush()
        return self._same_times

    def state(self) -> pa.Table:
        self._unprinted.flush()
        self._file()
        columns = {"print": self._prints, "place": self._places, "opens": self._opens}
        return pa.table(columns | {"moment": self._moments})

    def look_back(self) -> None:
        """From here on, all that has been read counts as old."""
        self._unprinted.flush()
        self._file()
        self._earlier = _Earlier(self._prints, self._places, self._opens)
        self._earlier_moments = np.unique(self._moments)
        self._file_name: object = None

    def new_rows(self, rows: pa.Table, file: object, is_live: bool) -> pa.Table:
        """Those of a table's rows that no earlier run has read. They are remembered in turn."""
        if file != self._file_name:
            self._unprinted.flush()
            self._file_name, self._is_opening = file, True
            self._next: int | None = None  # The place that a repeat under way has reached
            self._may_repeat, self._first_time = self._earlier.total > 0, np.nan
        if self._may_repeat and len(rows):
            prints, is_timed = fingerprints(rows), not np.isnan(rows["t"].to_numpy()).all()
            if is_timed:
                old, self._next, differs = self._earlier.by_value(prints, self._next, rows)
            else:
                old, self._next, differs = self._earlier.by_order(prints, self._next)
            # A file may begin before a stretch does, but only a time can show where they meet.
            self._may_repeat = self._next is not None or (is_timed and not is_live and not differs)
            if skipped := int(old.sum()):
                self.has_met_last |= bool(self._earlier.prints[-1] in prints[old])
                rows, prints, self.skipped = rows.filter(~old), prints[~old], self.skipped + skipped
            self._remember(rows, prints, has_overlap=skipped > 0)
        else:  # Nothing waits for their fingerprints.
            self._unprinted.add(rows)
        return rows

    def _remember(self, rows: pa.Table, prints: np.ndarray, has_overlap: bool) -> None:
        if not len(rows):
            return
        moments = fingerprints(rows.select([n for n in MOMENT if n in rows.column_names]))
        if not has_overlap and not is_clock_only(rows):  # A clock repeats daily.
            self._count_same_times(moments, rows["t"].to_numpy())
        self._fresh.append((prints, moments, self._is_opening))
        self._is_opening, self._unfiled = False, self._unfiled + len(prints)
        if self._unfiled > 4 * LATEST or len(self._fresh) > 1024:
            self._file()

    def _count_same_times(self, moments: np.ndarray, t: np.ndarray) -> None:
        """A file's first stamp does not count, since a cut may part rows that share one."""
        if len(earlier := self._earlier_moments):
            self._first_time = t[0] if np.isnan(self._first_time) else self._first_time
            is_known = earlier.take(np.searchsorted(earlier, moments), mode="clip") == moments
            self._same_times += int((is_known & ~np.isnan(t) & (t != self._first_time)).sum())

    def _file(self) -> None:
        """Add the fresh rows, and thin out the old."""
        if not self._fresh:
            return
        new_prints, new_moments, openings = zip(*self._fresh)
        total, sizes = self.total, np.array([*map(len, new_prints)])
        opens = np.zeros(self._unfiled, bool)
        opens[np.cumsum(sizes) - sizes] = openings
        opens = np.append(self._opens, opens)
        prints = np.concatenate([self._prints, *new_prints])
        places = np.append(self._places, np.arange(total - self._unfiled, total))
        opens[np.flatnonzero(opens)[1:-STRETCHES]] = False
        stride = 1 << (max(total - LATEST, 0) // SAMPLED).bit_length()
        kept = (places >= total - LATEST) | (places % stride == 0) | opens | np.roll(opens, -1)
        self._prints, self._places, self._opens = prints[kept], places[kept], opens[kept]
        self._moments = np.concatenate([self._moments, *new_moments])[kept]
        self._fresh, self._unfiled = [], 0


class _Earlier:
    """Searches in what earlier runs read. Each takes fingerprints and the place expected first.

    It gives which rows are old, the place expected next, and whether the log is another source's.
    """

    def __init__(self, prints: np.ndarray, places: Ints, opens: np.ndarray) -> None:
        self.prints, self.places, self.total = prints, places, int(places.max(initial=-1)) + 1
        self._edges = np.append(places[opens], self.total)  # Of the stretches
        self._openers = prints[opens]

    @functools.cached_property
    def _order(self) -> Ints:
        return np.argsort(self.prints, kind="stable")

    def _find(self, prints: np.ndarray) -> tuple[Ints, Ints]:
        """The last entry that has each fingerprint, and how many have it."""
        first, stop = (np.searchsorted(self.prints, prints, s, self._order) for s in _SIDES)
        return self._order[stop - 1], stop - first

    def by_value(
        self, prints: np.ndarray, at: int | None, table: pa.Table
    ) -> tuple[np.ndarray, int | None, bool]:
        n, (entries, counts) = len(prints), self._find(prints)
        rows, entries = np.flatnonzero(counts), entries[counts > 0]
        places = self.places[entries]
        if at is not None:  # As if the row before had been found
            rows, places = np.append(-1, rows), np.append(at - 1, places)
        if not len(rows):
            return np.zeros(n, bool), None, False
        # Each vouches for the forgotten rows on either side of it.
        padded = np.concatenate([[-1], self.places, [self.total]])
        below, above = (np.searchsorted(self.places, places, side) for side in _SIDES)
        starts, stops = rows + padded[below] + 1 - places, rows + padded[above + 1] - places
        opened, closed = (np.bincount(np.clip(e, 0, n), minlength=n + 1) for e in (starts, stops))
        old = np.cumsum(opened - closed)[:n] > 0

        first, last = np.searchsorted(self._edges, places[[0, -1]], "right")
        start = max(rows[0] + self._edges[first - 1] - places[0], 0)
        overlap = old[start : rows[-1] + self._edges[last] - places[-1]]
        if at is None and overlap.mean() < AGREEMENT and not _is_telling(table, old):
            return np.zeros(n, bool), None, True
        following = int(places[-1] + n - rows[-1])
        return old, following if following <= self._edges[last] else None, False

    def by_order(self, prints: np.ndarray, at: int | None) -> tuple[np.ndarray, int | None, bool]:
        done, (entries, counts) = 0, self._find(prints)
        while done < len(prints):
            rest, rare = prints[done:], np.flatnonzero(counts[done:] == 1)
            starts = self._edges[:-1][self._openers == rest[0]][-16:]
            offsets, votes = np.unique(self.places[entries[done + rare]] - rare, return_counts=True)
            tries = [*starts, *offsets[np.argsort(votes)[-1:]]]
            tries = [at] if at and self._repeat(rest, at, rare, at) else tries
            length, start = max([(0, 0), *((self._repeat(rest, s, rare, at), s) for s in tries)])
            if not length:
                return np.arange(len(prints)) < done, None, False
            done, at = done + length, int(start + length)
        return np.ones(len(prints), bool), at, False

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


_SIDES: tuple[Literal["left"], Literal["right"]] = ("left", "right")


def _is_telling(rows: pa.Table, old: np.ndarray) -> bool:
    """Whether some unbroken run of old rows has too many distinct labels to agree by chance.

    Stations may share their features, so those count only in a log that has no labels.
    """
    readings = [n for n in rows.column_names if n not in (*NOT_READINGS, *MOMENT)]
    labels = [n for n in readings if n.startswith(TARGET) and np.isfinite(rows[n].to_numpy()).any()]
    if not readings:
        return False
    values = fingerprints(rows.select(labels or readings))
    distinct = np.unique(np.column_stack([np.cumsum(~old), values.view(np.int64)])[old], axis=0)
    return bool(np.bincount(distinct[:, 0]).max(initial=0) >= TELLING_LABELS)


def fingerprints(rows: pa.Table) -> np.ndarray:
    """Of each row's known values, whatever the order of the columns or the format of the file."""
    cells, salts = [], []
    if is_clock_only(rows):  # Its day depends on where the run began.
        rows = rows.drop_columns("t").append_column("t", [numbers_of(rows["time"], "the time")])
    for name, column in zip(rows.column_names, rows.columns):
        if name in NOT_READINGS:
            continue
        if pa.types.is_null(column.type):
            cells.append(np.full(len(rows), np.nan))
        elif name == "key" or pa.types.is_string(column.type):
            coded = as_text(column).combine_chunks().dictionary_encode()
            words = [float(_hash(word) >> 11) for word in coded.dictionary.to_pylist()]
            cells.append(np.array([*words, np.nan])[coded.indices.fill_null(-1).to_numpy()])
        else:
            cells.append(column.to_numpy())
        salts.append(_hash(name))
    values = np.array(cells) + 0.0  # Which makes -0 into 0
    mixed = values.view(np.uint64) ^ np.array(salts, np.uint64)[:, None]
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64's mixer
        mixed = (mixed ^ (mixed >> shift)) * factor
    mixed ^= mixed >> 31
    return np.asarray(mixed.sum(axis=0, where=~np.isnan(values), dtype=np.uint64))


@functools.lru_cache(4096)
def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())
