"""A run's joins, one after another: the long form, the horizon, and a file's labels."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa

from .backfill import IS_NEW, Backfill
from .horizon import Horizon
from .labels import Labels
from .long import Long
from .tables import State

LATEST_TIMES = 9  # Their median is where the joins have got to, since a few may be wrong.
INSTANT = 1e-6  # Seconds. Times that are closer are the same.


class Chain:
    """`make` gives a long form's join and a horizon's, if the job has them, from a state."""

    def __init__(
        self,
        make: Callable[[State], tuple[Long | None, Horizon | None]],
        labels: Labels | None,
        state: State,
    ) -> None:
        self._make, self._labels, (self.long, self._horizon) = make, labels, make(state)
        self._reached = state["reached"]["t"].to_numpy() if "reached" in state else np.zeros(0)
        self._backfill: Backfill | None = None

    @property
    def is_settled(self) -> bool:
        """Whether `state` holds all that is still to be given."""
        return not (self._backfill and self._backfill.holds_new)

    def state(self) -> State:
        state = {"reached": pa.table({"t": self._reached})} if len(self._reached) else {}
        for join in (self.long, self._horizon, self._labels):
            state |= join.state() if join else {}
        return state

    def has_passed(self, time: float) -> bool:
        return len(self._reached) > 0 and bool(time < np.median(self._reached))

    def join(self, rows: pa.Table) -> Iterator[pa.Table]:
        """At least one table, which may be empty."""
        if self.long or self._horizon:
            t = np.append(self._reached, rows["t"].to_numpy())
            t = t[np.isfinite(t)]
            self._reached = t[np.diff(t, prepend=np.nan) != 0][-LATEST_TIMES:]
        return map(self._after_long, self.long.join(rows) if self.long else [rows])

    def join_among(self, rows: pa.Table, is_new: np.ndarray, until: float) -> Iterator[pa.Table]:
        """For a file that goes back before `until`, the latest time read before it."""
        if self.long or self._horizon or self._labels:
            is_past = rows["t"].to_numpy() < until + np.where(is_new, -INSTANT, INSTANT)
            if is_past.any():
                self._backfill = self._backfill or Backfill(*self._make({}))
                yield from self._new_of(self._backfill.join(rows.filter(is_past), is_new[is_past]))
            is_new = is_new & ~is_past
            if self._backfill and is_new.any():
                yield from self._new_of(self._backfill.close())
        yield from self.join(rows.filter(is_new))

    def end_file(self) -> Iterator[pa.Table]:
        if self._backfill:
            yield from self._new_of(self._backfill.close())
        self._backfill = None

    def close(self, may_go_on: bool) -> Iterator[pa.Table]:
        yield from self.end_file()
        yield from map(self._after_long, self.long.close(may_go_on) if self.long else ())

    def _after_long(self, rows: pa.Table) -> pa.Table:
        rows = self._horizon.join(rows) if self._horizon else rows
        return self._labels.join(rows) if self._labels else rows

    def _new_of(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        for table in tables:
            rows = table.drop_columns(IS_NEW)
            if self._labels and len(labels := self._labels.revisit(rows, self._backfill)):
                yield labels
            if len(rows := rows.filter(table[IS_NEW])):
                yield self._labels.join(rows) if self._labels else rows
