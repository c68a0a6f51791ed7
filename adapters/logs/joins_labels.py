"""Joining results from a file of their own, such as a lab's, to the inputs of their times."""

from collections import Counter, deque
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamlwr.numeric.jit import Floats, Ints

from .joins import (
    TARGET,
    ByKey,
    State,
    first_reaching,
    key_codes,
    last_by,
    marked,
    stacked,
    with_column,
)

READ_AHEAD = 100_000  # Labels, so that a file of up to this many may be in any order
RECENT_BYTES = 2**24  # Of the log's latest rows, kept for results that turn up after their time
LEAP = 1000  # A step this many times the one before may be a wrong date, and passes no sample.


class Labels:
    """Puts a row for each label among the log's rows, at its sample's time.

    That row has the features of its key's last row by then, and is scored and learned but not
    `shown`. The log's row that it was joined to shows the label instead.

    `more()` gives the next table of labels, with the columns row, t, key, arrives and one for each
    target; or None if there are none for now.
    """

    def __init__(self, more: Callable[[], pa.Table | None], state: State) -> None:
        self._more, self.targets = more, list[str]()  # The columns that labels have filled
        self.lost: Counter[str] = Counter()  # Labels that could not be joined, by cause
        self._held: pa.Table | None = None  # Labels whose time the log has not reached
        self._last = state.get("labels last")  # Each key's last row, and its `step`
        self._recent = deque([state["labels recent"]] if "labels recent" in state else [])
        self._bytes = sum(table.nbytes for table in self._recent)
        self._earliest, self._latest = np.inf, -np.inf
        if "labels held" in state:
            self._hold(state["labels held"])

    @property
    def waiting(self) -> int:
        return 0 if self._held is None else len(self._held)

    def state(self) -> State:
        recent = self._recent_rows() if self._recent else None
        tables = {"labels held": self._held, "labels last": self._last, "labels recent": recent}
        return {name: table for name, table in tables.items() if table is not None}

    def read_on(self, until: float = np.inf) -> None:
        while self.waiting < READ_AHEAD or self._latest <= until:
            if (labels := self._more()) is None:
                return
            self._hold(with_column(labels, "seen", np.zeros(len(labels), bool)))

    def _hold(self, labels: pa.Table) -> None:
        self.targets = [name for name in labels.column_names if name.startswith(TARGET)]
        self._held, t = stacked(self._held, labels), labels["t"].to_numpy()
        self._earliest = t.min(initial=self._earliest)
        self._latest = t.max(initial=self._latest)

    def join(self, rows: pa.Table) -> pa.Table:
        self.read_on(np.fmax.reduce(rows["t"].to_numpy(), initial=-np.inf))
        for name in self.targets:
            rows = with_column(rows, name, np.full(len(rows), np.nan))
        rows = with_column(rows, "shown", marked(rows, "shown"))
        if not len(rows) or self._held is None:
            return rows
        both = stacked(self._last, with_column(rows, "step", np.full(len(rows), np.nan)))
        old, keys = len(both) - len(rows), ByKey.of(key_codes(both)[0])
        t, place = both["t"].to_numpy()[keys.order], np.arange(len(both))
        is_first = place == keys.start
        step = np.where(is_first, both["step"].to_numpy()[keys.order], np.diff(t, prepend=0))
        leaps = ~is_first & (step > LEAP * np.abs(np.roll(step, 1))) & (np.roll(step, 1) != 0)
        clock = np.where(leaps | (keys.order < old), np.nan, t)
        ends = place == keys.stop - 1
        self._last = with_column(both.take(keys.order[ends]), "step", step[ends])
        self._remember(rows)
        # At a key's last row, its last step stands for the one to come.
        reach = np.where(ends, clock + np.fmax(step, 0), clock)
        if not self._earliest <= (until := np.fmax.reduce(reach)):
            return rows
        return self._insert(rows, both, keys, np.array([t, clock, reach]), until)

    def _insert(
        self, rows: pa.Table, both: pa.Table, keys: ByKey, times: Floats, until: float
    ) -> pa.Table:
        assert self._held is not None
        (t, clock, reach), old = times, len(both) - len(rows)
        sampled = self._held["t"].to_numpy()
        near = np.flatnonzero(sampled <= until)
        near = near[np.argsort(sampled[near], kind="stable")]
        labels, s = self._held.take(near), sampled[near]
        start, stop = _spans(both, labels, keys)
        passing = first_reaching(clock, s, start)
        passed, passing = passing < stop, np.minimum(passing, stop - 1)
        source = last_by(t, s, passing + 1)
        is_here = source >= start

        seen = self._held["seen"].to_numpy().copy()
        to_show = (
            is_here & (keys.order[source] >= old) & ~seen[near] & (passed | (s < reach[source]))
        )
        seen[near[to_show]] = True
        for name in self.targets:
            shown = np.full(len(rows), np.nan)
            shown[keys.order[source[to_show]] - old] = labels[name].to_numpy()[to_show]
            rows = with_column(rows, name, shown)
        held = with_column(self._held, "seen", seen)
        self._held = held.filter(~np.isin(np.arange(len(held)), near[passed]))
        self._earliest = self._held["t"].to_numpy().min(initial=np.inf)

        own = np.flatnonzero(passed & is_here)
        inputs = both.take(keys.order[source[own]]).drop_columns("step")
        if len(late := np.flatnonzero(passed & ~is_here)):
            found, earlier = self._inputs_before(labels.take(late))
            own, inputs = np.append(own, late[found]), stacked(inputs, earlier)
        for name in [column for column in inputs.column_names if column.startswith(TARGET)]:
            inputs = with_column(inputs, name, np.full(len(own), np.nan))
        for name in {"row", "t", "arrives", *self.targets} & {*labels.column_names}:
            inputs = with_column(inputs, name, labels[name].take(own))
        inputs = with_column(inputs, "shown", np.zeros(len(own), bool))
        # Just before the row that passes the sample's time, or just after one at that very time
        turns = keys.order[passing[own]] - old + np.where(t[passing[own]] > s[own], -0.25, 0.25)
        order = np.lexsort((np.append(np.zeros(len(rows)), s[own]), [*range(len(rows)), *turns]))
        return pa.concat_tables([rows, inputs], promote_options="default").take(order)

    def _inputs_before(self, labels: pa.Table) -> tuple[np.ndarray, pa.Table]:
        recent = self._recent_rows()
        keys = ByKey.of(key_codes(recent)[0])
        start, stop = _spans(recent, labels, keys)
        source = last_by(recent["t"].to_numpy()[keys.order], labels["t"].to_numpy(), stop)
        found = source >= start
        self.lost["from before the rows at hand"] += int(np.count_nonzero(~found))
        return found, recent.take(keys.order[source[found]])

    def _remember(self, rows: pa.Table) -> None:
        while self._recent and self._bytes - self._recent[0].nbytes > RECENT_BYTES:
            self._bytes -= self._recent.popleft().nbytes
        self._bytes += rows.nbytes
        if self._recent and len(self._recent[-1]) < 256:  # A live log comes a row at a time.
            self._bytes -= self._recent[-1].nbytes + rows.nbytes
            rows = stacked(self._recent.pop(), rows).combine_chunks()
            self._bytes += rows.nbytes
        self._recent.append(rows)

    def _recent_rows(self) -> pa.Table:
        *older, newest = self._recent
        tables = [stacked(table, newest[:0]) for table in older]
        rows = pa.concat_tables([*tables, newest], promote_options="default")
        return rows[-max(len(rows) * RECENT_BYTES // max(rows.nbytes, 1), len(newest)) :]


def usable(labels: pa.Table, needs_arrival: bool, lost: Counter[str]) -> pa.Table:
    """The rows of a file of labels that hold a result and can be placed in time."""
    values = [labels[name].to_numpy() for name in labels.column_names if name.startswith(TARGET)]
    labels = labels.filter(~np.isnan(values).all(axis=0))
    for column, cause in [("t", "without a time"), ("arrives", "that never arrived")]:
        if column == "t" or needs_arrival:
            kept = labels.filter(pc.is_finite(labels[column]))
            lost[cause] += len(labels) - len(kept)
            labels = kept
    return labels


def _spans(rows: pa.Table, labels: pa.Table, keys: ByKey) -> tuple[Ints, Ints]:
    """The places where each label's key begins and ends among the rows."""
    codes = key_codes(rows, labels)[0]
    ranked, own = codes[: len(rows)][keys.order], codes[len(rows) :]
    return np.searchsorted(ranked, own), np.searchsorted(ranked, own, "right")
