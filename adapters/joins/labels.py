"""Joining results from a file of their own, such as a lab's, to the inputs of their times."""

import datetime as dt
from collections import Counter, deque
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamlwr.numeric.jit import Floats, Ints
from streamlwr.numeric.timeline import LEAP_STEPS

from .bundles import BUNDLED_ROWS, Bundles
from .long import STALE_INTERVALS
from .pace import COLUMNS, GAP, PACE, STEADY, Pace
from .tables import (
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
# The next row is expected a key's shortest step later, if its last two steps were under STEADY
# times that. If not, only the UNSTEADY share of that step is counted on.
UNSTEADY = 0.1
EARLY = "that arrived before their sample was taken"


class Labels:
    """Puts a row for each label among the log's rows, at its sample's time.

    That row has the features of its key's last row by then, and is scored and learned but not
    `shown`. One of the log's rows shows the label instead. A label whose sample falls in a gap of
    the log is set aside, since the gap may be a wrong date from which the clock comes back.

    `more()` gives the next table of labels, with the columns row, t, key, arrives and one for each
    target; or None if there are none for now.
    """

    def __init__(
        self, more: Callable[[], pa.Table | None], stale: dt.timedelta | None, state: State
    ) -> None:
        self._stale = stale.total_seconds() if stale else None
        self._pace, self._aside = Pace(self._stale, state), state.get("labels aside")
        self.in_gaps = 0  # Labels that this run has set aside
        self.doubtful = 0  # Labels joined across a silence that may have been an outage
        self._more, self.targets = more, list[str]()  # The columns that labels have filled
        self.lost: Counter[str] = Counter()  # Labels that could not be joined, by cause
        self._held: pa.Table | None = None  # Labels whose time the log has not reached
        self._last = state.get("labels last")  # Each key's last row, with its pace
        self._recent = deque([state["labels recent"]] if "labels recent" in state else [])
        self._bytes = sum(table.nbytes for table in self._recent)
        self._newest = Bundles(self._remember)  # On their way to those
        self._earliest, self._latest = np.inf, -np.inf
        self._revisited: object = None  # The file, its pace, and each key's last old row
        self._old_pace, self._old = self._pace, None
        if "labels held" in state:
            self._hold(state["labels held"])

    @property
    def waiting(self) -> int:
        return 0 if self._held is None else len(self._held)

    def state(self) -> State:
        recent = self._recent_rows()
        tables = {"labels held": self._held, "labels last": self._last, "labels recent": recent}
        tables |= {"labels aside": self._aside, **self._pace.state()}
        return {name: table for name, table in tables.items() if table is not None}

    def read_on(self, until: float = np.inf) -> None:
        while self.waiting < READ_AHEAD or self._latest <= until:
            if (labels := self._more()) is None:
                return
            self._hold(labels)

    def _hold(self, labels: pa.Table) -> None:
        self.targets = [name for name in labels.column_names if name.startswith(TARGET)]
        self._held, t = stacked(self._held, labels), labels["t"].to_numpy()
        self._earliest = t.min(initial=self._earliest)
        self._latest = t.max(initial=self._latest)

    def join(self, rows: pa.Table) -> pa.Table:
        rows, returns = self._pace.added(rows)
        parts = [self._join(rows[: returns[0]] if len(returns) else rows)]
        for start, stop in pairwise([*returns, len(rows)]):
            self._go_back(rows[start : start + 1])
            parts.append(self._join(rows[start:stop]))
        return pa.concat_tables(parts, promote_options="default").drop_columns(COLUMNS)

    def revisit(self, rows: pa.Table, file: object) -> pa.Table:
        """Rows for the labels that are new, but whose samples lie among these old rows."""
        self.read_on(until := np.fmax.reduce(rows["t"].to_numpy(), initial=-np.inf))
        if self._held is None or not len(rows):
            return rows[:0]
        if file != self._revisited:
            self._revisited, self._old_pace, self._old = file, Pace(self._stale, {}), None
        both = stacked(self._old, self._old_pace.added(rows)[0])
        keys, sampled = ByKey.of(key_codes(both)[0]), self._held["t"].to_numpy()
        self._old, t = both.take(keys.order[np.unique(keys.stop) - 1]), both["t"].to_numpy()
        near = np.flatnonzero(sampled <= until)
        near = near[np.argsort(sampled[near], kind="stable")]
        start, stop = _spans(both, self._held.take(near), keys)
        source = last_by(t[keys.order], sampled[near], stop)
        found = (source >= start) & ((source < stop - 1) | (t[keys.order][source] == sampled[near]))
        labels, inputs = (
            self._held.take(near[found]),
            _sources(both, keys, source[found], stop[found]),
        )
        self._release(near[found])
        is_stale = self._judge(inputs, labels["t"].to_numpy())
        self._aside = stacked(self._aside, labels.filter(is_stale))
        inputs = inputs.drop_columns(["until", *COLUMNS])
        return _with_labels(inputs, labels).filter(~is_stale)

    def _release(self, places: Ints) -> None:
        assert self._held is not None
        self._held = self._held.filter(~np.isin(np.arange(len(self._held)), places))
        self._earliest = self._held["t"].to_numpy().min(initial=np.inf)

    def _go_back(self, row: pa.Table) -> None:
        """The clock of this row's key has come back, so the samples after it are still to come."""
        if self._last is not None:
            codes = key_codes(row, self._last)[0]
            reach = np.where(codes[1:] == codes[0], np.nan, self._last["reach"].to_numpy())
            self._last = with_column(self._last, "reach", reach)
        if self._aside is not None:
            codes = key_codes(row, self._aside)[0]
            is_ahead = (codes[1:] == codes[0]) & (
                self._aside["t"].to_numpy() >= row["t"].to_numpy()
            )
            self._hold(self._aside.filter(is_ahead))
            self._aside = self._aside.filter(~is_ahead)
            self.in_gaps -= int(is_ahead.sum())

    def _join(self, rows: pa.Table) -> pa.Table:
        self.read_on(np.fmax.reduce(rows["t"].to_numpy(), initial=-np.inf))
        for name in self.targets:
            rows = with_column(rows, name, np.full(len(rows), np.nan))
        rows = with_column(rows, "shown", marked(rows, "shown"))
        if not len(rows) or self._held is None:
            return rows
        both = stacked(self._last, rows)
        old, keys = len(both) - len(rows), ByKey.of(key_codes(both)[0])
        t, clock, reach = self._advance(both, keys, old)
        joined, both = rows, both.select(rows.column_names)
        if self._earliest <= (until := np.fmax.reduce(reach)):
            joined = self._insert(rows, both, keys, (t, clock, reach), until)
        self._newest.add(rows)
        return joined

    def _advance(self, both: pa.Table, keys: ByKey, old: int) -> tuple[Floats, Floats, Floats]:
        """By place: the time; the time that it has passed; and how far it shows labels.

        A row shows those that should come before its key's next row, which is not yet known.
        """
        t, step, least, reach = (
            both[name].to_numpy()[keys.order]
            if name in both.column_names
            else np.full(len(both), np.nan)
            for name in ("t", "step", "least step", "reach")
        )
        is_first, is_new = np.arange(len(t)) == keys.start, keys.order >= old
        step = np.where(is_first, step, np.diff(t, prepend=0))
        least = keys.running_minimum(np.fmin(least, np.where(step > 0, step, np.inf)))
        usual = np.roll(np.fmax(np.abs(step), least), 1)
        # A leap passes no sample until another row bears it out.
        clock = np.where(is_new & (is_first | ~(step > LEAP_STEPS * usual)), t, np.nan)
        ahead = np.where(np.maximum(step, usual) < STEADY * least, least - 1e-6, UNSTEADY * least)
        reach = np.where(is_new, clock + np.where(least < np.inf, ahead, 0), reach)
        ends = keys.stop[is_first] - 1
        self._last = both.take(keys.order[ends])
        furthest = np.fmax.reduceat(reach, keys.start[is_first])
        for name, values in (
            ("step", step[ends]),
            ("least step", least[ends]),
            ("reach", furthest),
        ):
            self._last = with_column(self._last, name, values)
        return t, clock, reach

    def _insert(
        self, rows: pa.Table, both: pa.Table, keys: ByKey, times: tuple[Floats, ...], until: float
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

        own = np.flatnonzero(passed & is_here)
        inputs = _sources(both, keys, source[own], stop[own])
        if len(late := np.flatnonzero(passed & ~is_here)):
            found, earlier = self._inputs_before(labels.take(late), rows[:0])
            own = np.append(late[found], own)
            inputs = stacked(earlier, inputs)
        is_stale = self._judge(inputs, s[own])
        if len(aside := np.sort(own[is_stale])):
            self._aside = stacked(self._aside, labels.take(aside))
        own, inputs = own[~is_stale], inputs.drop_columns("until").filter(~is_stale)

        showing = first_reaching(reach, s, start)
        is_shown, showing = showing < stop, np.minimum(showing, stop - 1)
        is_shown &= (keys.order[showing] >= old) & ((showing > start) | (t[showing] <= s))
        is_shown[aside] &= showing[aside] < passing[aside]  # An earlier row could not have known.
        for name in self.targets:
            values, shown = labels[name].to_numpy(), np.full(len(rows), np.nan)
            has_value = is_shown & ~np.isnan(values)
            shown[keys.order[showing[has_value]] - old] = values[has_value]
            rows = with_column(rows, name, shown)
        self._release(near[passed])

        inputs = _with_labels(inputs, labels.take(own))
        # Just before the row that passes the sample's time, or just after one at that very time
        turns = keys.order[passing[own]] - old + np.where(t[passing[own]] > s[own], -0.25, 0.25)
        order = np.lexsort((np.append(np.zeros(len(rows)), s[own]), [*range(len(rows)), *turns]))
        return pa.concat_tables([rows, inputs], promote_options="default").take(order)

    def _judge(self, inputs: pa.Table, sampled: Floats) -> np.ndarray:
        """Which samples these inputs are too old for. Before a gap, a row holds for one step."""
        t, until, pace, gap = (inputs[name].to_numpy() for name in ("t", "until", PACE, GAP))
        age = sampled - t
        is_stale = (np.fmax(until - t, age) > gap) & (age >= pace)
        if self._stale is None:
            self.doubtful += int((~is_stale & (age > STALE_INTERVALS * pace)).sum())
        else:
            is_stale |= age > self._stale
        self.in_gaps += int(is_stale.sum())
        return np.asarray(is_stale)

    def _inputs_before(self, labels: pa.Table, none: pa.Table) -> tuple[np.ndarray, pa.Table]:
        recent = stacked(self._recent_rows(), none)
        keys = ByKey.of(key_codes(recent)[0])
        start, stop = _spans(recent, labels, keys)
        source = last_by(recent["t"].to_numpy()[keys.order], labels["t"].to_numpy(), stop)
        found = source >= start
        self.lost["from before the rows at hand"] += int(np.count_nonzero(~found))
        return found, _sources(recent, keys, source[found], stop[found])

    def _remember(self, rows: pa.Table) -> None:
        while self._recent and self._bytes - self._recent[0].nbytes > RECENT_BYTES:
            self._bytes -= self._recent.popleft().nbytes
        self._bytes += rows.nbytes
        if self._recent and len(self._recent[-1]) < BUNDLED_ROWS:  # It was wanted early.
            self._bytes -= self._recent[-1].nbytes + rows.nbytes
            rows = stacked(self._recent.pop(), rows).combine_chunks()
            self._bytes += rows.nbytes
        self._recent.append(rows)

    def _recent_rows(self) -> pa.Table | None:
        self._newest.flush()
        if not self._recent:
            return None
        *older, newest = self._recent
        tables = [stacked(table, newest[:0]) for table in older]
        rows = pa.concat_tables([*tables, newest], promote_options="default")
        return rows[-max(len(rows) * RECENT_BYTES // max(rows.nbytes, 1), len(newest)) :]


def usable(labels: pa.Table, needs_arrival: bool, lost: Counter[str]) -> pa.Table:
    """The rows of a file of labels that hold a result and can be placed in time."""
    values = [labels[name].to_numpy() for name in labels.column_names if name.startswith(TARGET)]
    labels = labels.filter(~np.isnan(values).all(axis=0))
    if "arrives" in labels.column_names:
        arrives = labels["arrives"].to_numpy()
        is_early = arrives < labels["t"].to_numpy()  # It cannot be, so its arrival is unknown.
        lost[EARLY] += int(is_early.sum())
        labels = with_column(labels, "arrives", np.where(is_early, np.nan, arrives))
        labels = labels.filter(~is_early) if needs_arrival else labels
    for column, cause in [("t", "without a time"), ("arrives", "that never arrived")]:
        if column == "t" or needs_arrival:
            kept = labels.filter(pc.is_finite(labels[column]))
            lost[cause] += len(labels) - len(kept)
            labels = kept
    return labels


def _with_labels(inputs: pa.Table, labels: pa.Table) -> pa.Table:
    """The labels' own rows, which have these inputs and none of the log's targets."""
    for name in dict.fromkeys([*inputs.column_names, *labels.column_names]):
        if name in labels.column_names and name != "key":
            inputs = with_column(inputs, name, labels[name])
        elif name.startswith(TARGET):
            inputs = with_column(inputs, name, np.full(len(inputs), np.nan))
    return with_column(inputs, "shown", np.zeros(len(inputs), bool))


def _sources(rows: pa.Table, keys: ByKey, places: Ints, stops: Ints) -> pa.Table:
    """The rows at these places, each with the time of its key's next row as `until`."""
    until = rows["t"].to_numpy()[keys.order[np.minimum(places + 1, stops - 1)]]
    return with_column(rows.take(keys.order[places]), "until", until)


def _spans(rows: pa.Table, labels: pa.Table, keys: ByKey) -> tuple[Ints, Ints]:
    """The places where each label's key begins and ends among the rows."""
    codes = key_codes(rows, labels)[0]
    ranked, own = codes[: len(rows)][keys.order], codes[len(rows) :]
    return np.searchsorted(ranked, own), np.searchsorted(ranked, own, "right")
