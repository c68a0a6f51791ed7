"""Knowing the rows of a log that has a time.

A row is known by its key, its tag, its time and its values, and by its place among the rows of
its file that are equal in all of these. Each label is known likewise, apart from its row, so that
one which is filled in later is new.
"""

import enum
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...joins.tables import TARGET
from ...logs.roles import FEATURE
from .hashes import count_in, fingerprints, hash_of, mixed, places
from .ledger import CHANCE, ENTRY, NO_ENTRIES, NO_TIME, WHOLE, Ledger, contents, moments

COUNTS = "rows", "tied", "equal"
EXAMPLES = 128


class Overlap(enum.StrEnum):
    """The user's word on which rows are those that were read."""

    TIME = "time"  # Those at the same time, whatever their values
    VALUES = "values"  # Those with the same time and the same values
    NONE = "none"


@np.errstate(over="ignore")
def rounded(t: np.ndarray) -> np.ndarray:
    """To microseconds, since formats that count in other units may differ in the last bit."""
    return np.asarray(np.round(t, 6) + 0.0)


class Entries(NamedTuple):
    """One for each row, and then one for each label."""

    all: np.ndarray
    rows: np.ndarray  # That each is from
    targets: dict[str, slice]  # Where the labels of each column are

    @classmethod
    def of(cls, table: pa.Table) -> "Entries":
        names, t = table.column_names, table["t"].to_numpy()
        targets = [name for name in names if name.startswith(TARGET)]
        labels = {FEATURE + name.removeprefix(TARGET) for name in targets}
        features = (name for name in names if name.startswith(FEATURE) and name not in labels)
        # In single precision, as some formats store them
        values = fingerprints(table, [*features, "value"], "f4")
        series = fingerprints(table, ["key", "tag"])
        if "value" in names:  # A reading with no value is not the one that later has it.
            series += np.isnan(table["value"].to_numpy())
        parts, slices = [(np.arange(len(t)), series, values)], {}
        for name in targets:
            rows = np.flatnonzero(~np.isnan(table[name].to_numpy()))
            start, checks = (
                sum(len(p[0]) for p in parts),
                values + fingerprints(table, [name], "f4"),
            )
            parts.append((rows, series[rows] + hash_of(name), checks[rows]))
            slices[name] = slice(start, start + len(rows))
        rows, series, checks = map(np.concatenate, zip(*parts))
        entries, is_timed = np.empty(len(rows), ENTRY), np.isfinite(t[rows])
        entries["t"] = np.where(is_timed, rounded(t[rows]), NO_TIME)
        entries["series"] = np.where(is_timed, series, series + checks)
        entries["check"] = checks >> 32 | WHOLE
        return cls(entries, rows, slices)

    def any_of_row(self, flags: np.ndarray) -> np.ndarray:
        return np.bincount(self.rows, flags) > 0


class TimedFile:
    """Compares one file with what was read before it. `counts` are kept up to date in place."""

    def __init__(self, read: Ledger, overlap: Overlap | None, counts: Counter[str]) -> None:
        self._read, self._overlap, self._counts = read, overlap, counts
        self.new, self._old = Ledger(), Ledger()  # The file's entries
        self.repeats = Repeats()
        self.differing = 0  # Entries at moments that were read
        self.overlaps = False  # Whether it has old entries, but for those that a cut could give
        self.skipped = 0  # Entries of rows that brought nothing new
        self.examples = NO_ENTRIES  # The first of those that differ
        self._first_time = np.nan
        self._at_ends = NO_ENTRIES  # New entries at moments that were read: the first and the last
        self._skipped = NO_ENTRIES  # A few of the entries of skipped rows, in which they all show
        self._misplaced = NO_ENTRIES  # Likewise, of those that had another place among their ties

    def sift(self, entries: Entries, is_known: np.ndarray) -> np.ndarray:
        """Which entries are new. Those that `is_known` marks are not, and are not recorded."""
        each = entries.all
        own = np.concatenate([self.new.at(each), self._old.at(each)])
        read = self._read.at(each)
        tied, equal = places(moments(each), moments(own)), places(contents(each), contents(own))
        is_timed = each["t"] != NO_TIME
        rivals = count_in(moments(read), moments(each)) * is_timed
        is_old = equal < count_in(contents(read), contents(each))
        has_old_row = self.skipped or (is_timed & ~entries.any_of_row(~is_old)[entries.rows]).any()
        if is_timed.any() and not has_old_row:
            is_old &= is_timed  # Values alone make no overlap.
        if self._overlap == Overlap.TIME:
            is_old |= tied < rivals
        if self._overlap == Overlap.NONE:
            is_old[:] = False
        else:
            is_known = is_known | self.repeats.among(entries, tied, equal)
        is_new: np.ndarray = ~is_old & ~is_known
        self.new.add(each[is_new])
        self._old.add(each[is_old])

        n, has_no_twin = int(entries.rows.max()) + 1, entries.any_of_row((equal == 0) | is_known)
        self._counts.update(rows=n, tied=int((tied[:n] > 0).sum()), equal=int((~has_no_twin).sum()))
        self._first_time = each["t"][0] if np.isnan(self._first_time) else self._first_time
        self.overlaps |= bool((is_old & (each["t"] != self._first_time)).any())
        self._note_rivals(each[is_new & (rivals > 0)], each["t"][n - 1])
        is_skipped = is_old & ~entries.any_of_row(is_new)[entries.rows]
        before = mixed(contents(read)) + places(moments(read)).view(np.uint64)
        in_place = count_in(before, mixed(contents(each)) + tied.view(np.uint64))
        self.skipped += int(is_skipped.sum())
        self._skipped = _unlike(self._skipped, each[is_skipped])
        self._misplaced = _unlike(self._misplaced, each[is_skipped & (in_place == 0)])
        return is_new

    def close(self) -> None:
        """A cut may part the rows of one time, so a log with ties may differ at a file's ends."""
        ends, self._at_ends = self._at_ends, NO_ENTRIES
        if self._is_common("tied"):
            is_mixed = count_in(moments(self._old.at(ends)), moments(ends)) > 0
            ends = ends[is_mixed & self._is_common("equal")]
        self._note_differing(ends)

    @property
    def may_agree_by_chance(self) -> bool:
        """Where rows are often equal, those that were skipped must also be in their old order."""
        if not self._is_common("equal") or not len(self._skipped):
            return False
        if len({*self._skipped["t"]}) > 1:  # The file may begin amid the rows of its first time.
            return bool((self._misplaced["t"] != self._first_time).any())
        are_alike = not places(self._skipped["series"]).any()
        return are_alike or len(self._misplaced) > 0

    def _is_common(self, what: str) -> bool:
        return bool(self._counts[what] > CHANCE * self._counts["rows"])

    def _note_rivals(self, rivals: np.ndarray, last_time: float) -> None:
        rivals = np.concatenate([self._at_ends, rivals])
        is_at_end = np.isin(rivals["t"], [self._first_time, last_time])
        self._at_ends = rivals[is_at_end]
        self._note_differing(rivals[~is_at_end])

    def _note_differing(self, rivals: np.ndarray) -> None:
        """A new entry is beyond doubt if its file also has all that was read at its moment."""
        read, met = (
            count_in(moments(ledger.at(rivals)), moments(rivals))
            for ledger in (self._read, self._old)
        )
        self.differing += int((met < read).sum())
        self.examples = np.concatenate([self.examples, rivals[met < read]])[:EXAMPLES]


class Repeats:
    """Finds where a file's time goes back over its own rows, as where exports were appended."""

    def __init__(self) -> None:
        self.skipped = self.played = 0  # Rows
        self._reuses_times = False  # For other rows, as summer time or a second station does
        self._last = NO_ENTRIES  # Those of the latest rows, which share a time

    def among(self, entries: Entries, tied: np.ndarray, equal: np.ndarray) -> np.ndarray:
        """`tied` and `equal` count the file's earlier entries of each one's moment and content."""
        each, last, n = entries.all, self._last, entries.rows.max() + 1
        t = np.append(last["t"][:1] if len(last) else np.nan, each["t"][:n])
        runs = np.cumsum(t[1:] != t[:-1], dtype=np.uint64)[entries.rows]  # Of rows with one time
        is_repeat = np.zeros(len(each), bool)
        if tied.any():
            tied_here = places(moments(each) + mixed(runs), moments(last))
            equal_here = places(contents(each) + mixed(runs), contents(last))
            self._reuses_times |= bool(((tied > 0) & (tied_here == 0) & (equal == 0)).any())
            is_repeat = (equal > equal_here) & (each["t"] != NO_TIME)
            count = int(np.count_nonzero(~entries.any_of_row(~is_repeat)))
            self.played += count * self._reuses_times
            self.skipped += count * (not self._reuses_times)
            is_repeat &= not self._reuses_times
        latest = each[(runs == runs.max()) & ~is_repeat]
        self._last = latest if runs.max() else np.concatenate([last, latest])
        return is_repeat


def _unlike(some: np.ndarray, more: np.ndarray) -> np.ndarray:
    """Distinct entries, enough to show whether all of them share a time, or their values."""
    both = np.concatenate([some, more])
    both = both[places(contents(both)) == 0]
    return both if len(both) <= 64 else np.concatenate([both[:32], both[-32:]])
