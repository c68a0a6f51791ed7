"""Telling each file's new rows from its old ones, and saying where that cannot be done."""

import datetime as dt
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...joins.bundles import Bundles
from ...joins.tables import State, with_column
from ...logs.clock import is_clock_only
from .by_order import Stretches, UntimedFile
from .by_time import COUNTS, Entries, Overlap, TimedFile, rounded
from .format2 import SampledRows, whole_rows
from .ledger import NO_TIME, Ledger

_CHOICES = (
    "If they are the same readings, corrected or rounded, give --overlap time. If only equal rows "
    "are the same, give --overlap values. If all are new, as from another source, --overlap none"
)
_BY_CHANCE = (
    "has rows that equal those read before, but so do many of the log's rows by chance. If they "
    "are the same readings, give --overlap values. If all are new, give --overlap none"
)
_IN_PART = (
    "has no time, and repeats rows that were read, among others that differ. To skip each row "
    "that equals one read before, give --overlap values. If all are new, give --overlap none"
)


class Doubt(NamedTuple):
    message: str
    # Some times at which it differs from this run's earlier files, if it does at most of them
    rival_times: tuple[float, ...] = ()

    @property
    def warning(self) -> str:
        """For a feed, which cannot be refused beforehand."""
        return f"{self.message}. This time, rows that differ were played and equal ones skipped"


class Seen:
    """`begin` each file, `sift` its tables, and `end` it. `name` is that of the state's tables."""

    def __init__(self, state: State, name: str = "read") -> None:
        self._name, counts = name, state.get(f"{name} counts")
        self._counts = Counter[str](counts.to_pylist()[0] if counts else {})
        self._ledger = self._of_earlier_runs = Ledger(state.get(f"{name} times"))
        self._stretches, self._saved = Stretches.of(state.get(name)), state.get(name)
        self._file = ""
        self._overlap: Overlap | None = None
        self._timed: TimedFile | None = None
        self._untimed: UntimedFile | None = None
        self._sampled: SampledRows | None = None
        self._lone = Bundles(self._sift)  # Rows that are surely new, and so need not wait
        self._latest = self.last_time = self._ledger.last_time  # Now, and before this file
        self._at_latest: set[tuple[str, ...]] | None = None  # Its keys and tags, if they are known
        self._is_dated = self.has_met_last = False  # The latter, of the earlier runs' rows
        self.skipped = self._skipped_before = 0
        self.problems: list[str] = []

    @property
    def total(self) -> int:
        """How many rows have been read, by all runs."""
        return self._stretches.total + self._counts["new"]

    @property
    def overlaps(self) -> bool:
        """Whether the file has had times that were read before."""
        return bool(self._timed and self._timed.overlaps) or self.skipped > self._skipped_before

    def state(self) -> State:
        self._lone.flush()
        ledger = self._ledger.followed_by(self._timed.new) if self._timed else self._ledger
        counts = pa.table({name: [int(self._counts[name])] for name in (*COUNTS, "new")})
        rows = self._untimed.all_read().state() if self._untimed else self._saved
        tables = {"": rows, " times": ledger.state(), " counts": counts}
        return {self._name + end: table for end, table in tables.items() if table}

    def begin(self, file: str, overlap: Overlap | None) -> None:
        self._file, self._overlap, self.last_time = file, overlap, self._latest
        self._skipped_before = self.skipped

    def sift(self, rows: pa.Table) -> tuple[pa.Table, np.ndarray]:
        """The rows less the labels that were read, and which of them bring anything new."""
        if len(rows) == 1 and self._is_surely_new(rows):
            self._lone.add(rows)
            return rows, np.ones(1, bool)
        self._lone.flush()
        self._at_latest = None
        return self._sift(rows) if len(rows) else (rows, np.ones(0, bool))

    def end(self) -> Doubt | None:
        """Why the file's new rows could not be told from its old ones, if so."""
        self._lone.flush()
        timed, untimed, sampled, doubt = self._timed, self._untimed, self._sampled, None
        if timed:
            timed.close()
            doubt = self._doubt_of(timed, sampled.differing if sampled else 0)
            self._ledger = self._ledger.followed_by(timed.new)
            self._report(timed, sampled.presumed if sampled else 0)
        elif untimed:
            self._stretches = untimed.all_read()
            self._saved = self._stretches.state()
            if untimed.repeats_in_part or untimed.may_agree_by_chance:
                doubt = Doubt(f"{self._file} {_IN_PART if untimed.repeats_in_part else _BY_CHANCE}")
        self._timed = self._untimed = self._sampled = None
        return None if self._overlap else doubt

    def _is_surely_new(self, row: pa.Table) -> bool:
        """Someone is waiting for a live row's answer."""
        if self._untimed:
            return not self._untimed.may_repeat
        if (
            not self._timed
            or self._sampled
            or not (t := rounded(row["t"].to_numpy())[0]) >= self._latest
        ):
            return False
        series = tuple(row[name][0].as_py() for name in ("key", "tag") if name in row.column_names)
        if t > self._latest:
            self._latest, self._at_latest = t, set()
        if self._at_latest is None or series in self._at_latest:
            return False
        self._at_latest.add(series)
        return True

    def _sift(self, rows: pa.Table) -> tuple[pa.Table, np.ndarray]:
        if not self._timed and not self._untimed:
            self._open(rows)
        if self._untimed:
            is_new = self._untimed.sift(prints := whole_rows(rows))
            self.has_met_last |= bool(np.isin(self._stretches.prints[-1:], prints[~is_new]).any())
        else:
            rows, is_new = self._sift_by_time(rows)
        self.skipped += int((~is_new).sum())
        return rows, is_new

    def _open(self, rows: pa.Table) -> None:
        """A time of day repeats daily, so it is only one of a row's values."""
        is_new, self._is_dated = self._overlap == Overlap.NONE, _is_dated(rows)
        has_time = "time" in rows.column_names or np.isfinite(rows["t"].to_numpy()).any()
        if has_time and not is_clock_only(rows):
            self._timed = TimedFile(self._ledger, self._overlap, self._counts)
            if self._saved is not None and not is_new:
                self._sampled = SampledRows(self._saved, self._overlap == Overlap.TIME)
        else:
            self._untimed = UntimedFile(self._stretches, self._overlap is not None, is_new)

    def _sift_by_time(self, rows: pa.Table) -> tuple[pa.Table, np.ndarray]:
        assert self._timed
        entries = Entries.of(rows)
        is_known = self._sampled.among(rows) if self._sampled else np.zeros(len(rows), bool)
        are_new = self._timed.sift(entries, is_known[entries.rows])
        is_new, t = entries.any_of_row(are_new), entries.all["t"][: len(rows)]
        if self._sampled:
            self._sampled.note_new(is_new)
        for name, labels in entries.targets.items():  # Beside a new label there may be an old one.
            if len(old := entries.rows[labels][~are_new[labels]]):
                values = rows[name].to_numpy().copy()
                values[old] = np.nan
                rows = with_column(rows, name, values)
        self._counts["new"] += int(are_new[: len(rows)].sum())
        self._latest = max(self._latest, t.max())
        last = self._of_earlier_runs.last_time if not is_new.all() else NO_TIME
        self.has_met_last |= last != NO_TIME and last in t[~is_new]
        return rows, is_new

    def _doubt_of(self, timed: TimedFile, differing_from_sample: int) -> Doubt | None:
        if not timed.differing and not differing_from_sample:
            return Doubt(f"{self._file} {_BY_CHANCE}") if timed.may_agree_by_chance else None
        where = "".join(f", as at {self._spelled(t)}," for t in timed.examples["t"][:1])
        message = f"{self._file} has rows at times that were read before{where} with other values"
        is_older = differing_from_sample or len(self._of_earlier_runs.at(timed.examples))
        is_rival = not is_older and timed.differing > timed.skipped
        return Doubt(f"{message}. {_CHOICES}", (*timed.examples["t"],) if is_rival else ())

    def _spelled(self, t: float) -> str:
        is_date = self._is_dated and abs(t) < 2**35
        return str(dt.datetime(1970, 1, 1) + dt.timedelta(seconds=t)) if is_date else f"{t:.15g}"

    def _report(self, timed: TimedFile, presumed: int) -> None:
        repeats, cause = timed.repeats, f"rows of {self._file} repeat an earlier one, time and all"
        told = {
            f"{cause}, and were skipped. If they are new, give --overlap none": repeats.skipped,
            f"{cause}, but were played, since its other rows reuse times too": repeats.played,
            f"rows of {self._file} were taken as read, though the job was saved with only a "
            "sample of those. Any that were filled in since are not learned": presumed,
        }
        self.problems += [f"{count:,} {text}" for text, count in told.items() if count]


def _is_dated(rows: pa.Table) -> bool:
    kind = rows["time"].type if "time" in rows.column_names else pa.null()
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))
