"""Every row and label that has been read, in a byte or two each.

An entry has a time, a series and a check. The series is a hash of the key, and of the tag or the
target. The check is a hash of the values. Entries with one time and series share a *moment*.
"""

import copy
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .hashes import count_in, mixed, places

ENTRY = np.dtype([("t", float), ("series", np.uint64), ("check", np.uint64)])
NO_ENTRIES = np.zeros(0, ENTRY)
NO_TIME = -np.inf
BLOCK = 2**15  # Entries. The latest one or two blocks' worth are not packed.
# A check's top bit is set, which shows its width. An old entry keeps only enough of it to be told
# from the others of its moment, and to show a file whose values differ.
WHOLE, TIED, ALONE = 2**31, 2**16, 2**8
FEW_TIES = 16
CHANCE = 0.01  # If this share of a log's rows are tied, or equal, any two may well be.


def moments(entries: np.ndarray) -> np.ndarray:
    return mixed(entries["t"].view(np.uint64) + entries["series"])


def contents(entries: np.ndarray) -> np.ndarray:
    return np.asarray(moments(entries) + entries["check"])


class _Block(NamedTuple):
    first: float
    last: float
    series: bytes  # Each of them once
    packed: bytes  # Parquet, with the steps between times in place of the times

    @classmethod
    def of(cls, entries: np.ndarray) -> Self:
        t, (series, codes) = entries["t"], np.unique(entries["series"], return_inverse=True)
        steps = np.diff(t.view(np.int64), prepend=0)
        table = pa.table({"step": steps, "series": codes, "check": entries["check"].copy()})
        pq.write_table(table, sink := pa.BufferOutputStream(), compression="zstd")
        first = t.min(where=t != NO_TIME, initial=np.inf)
        return cls(first, t.max(), series.astype("<u8").tobytes(), sink.getvalue().to_pybytes())

    def may_hold(self, times: np.ndarray, series: np.ndarray) -> bool:
        """`times` are sorted."""
        is_near = times.searchsorted(self.first) < times.searchsorted(self.last, "right")
        is_near |= times[0] == NO_TIME
        return bool(is_near and np.isin(series, np.frombuffer(self.series, "<u8")).any())

    def entries(self) -> np.ndarray:
        table = pq.ParquetFile(pa.BufferReader(self.packed)).read(use_threads=False)
        steps, codes, checks = (column.to_numpy() for column in table.columns)
        entries = np.empty(len(table), ENTRY)
        entries["t"], entries["check"] = steps.cumsum().view(float), checks
        entries["series"] = np.frombuffer(self.series, "<u8")[codes]
        return entries


class Ledger:
    """Entries, in the order in which they were added."""

    def __init__(self, state: pa.Table | None = None) -> None:
        self._blocks = [_Block(**row) for row in state.to_pylist()] if state else []
        self._latest = self._blocks.pop().entries() if self._blocks else NO_ENTRIES

    def state(self) -> pa.Table:
        blocks = [*self._blocks, *([_Block.of(self._latest)] if len(self._latest) else [])]
        return pa.Table.from_pylist([block._asdict() for block in blocks])

    @property
    def last_time(self) -> float:
        lasts = (block.last for block in self._blocks)
        return float(max([self._latest["t"].max(initial=NO_TIME), *lasts]))

    def add(self, entries: np.ndarray) -> None:
        self._latest = np.concatenate([self._latest, entries])
        while len(self._latest) > 2 * BLOCK:
            self._pack(BLOCK)

    def followed_by(self, other: Self) -> Self:
        both = copy.copy(self)
        if other._blocks and len(both._latest):
            both._pack(len(both._latest))
        both._blocks = both._blocks + other._blocks
        both.add(other._latest)
        return both

    def at(self, wanted: np.ndarray) -> np.ndarray:
        """The entries that share a moment with these. A short check that fits one is made whole."""
        if not len(wanted):
            return NO_ENTRIES
        times, series, own = np.sort(wanted["t"]), np.unique(wanted["series"]), moments(wanted)

        def shared(entries: np.ndarray) -> np.ndarray:
            entries = entries[(times[0] <= entries["t"]) & (entries["t"] <= times[-1])]
            return np.compress(count_in(own, moments(entries)) > 0, entries)

        near = (block.entries() for block in self._blocks if block.may_hold(times, series))
        found = np.concatenate([*map(shared, near), shared(self._latest)])
        for top in (ALONE, TIED):
            if len(short := np.flatnonzero(found["check"] // top == 1)):
                ours, theirs = contents(found[short]), own + wanted["check"] % top + top
                order, fitting = np.argsort(theirs, kind="stable"), count_in(theirs, ours)
                # Where several fit, they are paired in their order.
                at = np.searchsorted(theirs[order], ours) + np.minimum(places(ours), fitting - 1)
                found["check"][short[fitting > 0]] = wanted["check"][order[at[fitting > 0]]]
        return np.asarray(found)

    def _pack(self, count: int) -> None:
        entries, every = self._latest[:count].copy(), moments(self._latest)
        ties = count_in(every, every[:count])
        is_alone = (ties == 1) & (np.mean(ties > 1) < CHANCE)
        tops = np.select([is_alone, ties <= FEW_TIES], [ALONE, TIED], WHOLE).astype(np.uint64)
        checks = entries["check"]
        entries["check"] = np.where(checks < WHOLE, checks, checks % tops + tops)
        self._blocks, self._latest = [*self._blocks, _Block.of(entries)], self._latest[count:]
