"""What a report needs to know about a run, gathered in bounded memory."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamlwr.numeric.jit import Floats, Ints

from ..joins.bundles import Bundles
from ..joins.tables import key_codes, marked
from ..logs.roles import FEATURE
from ..replaying.columns import columns_of
from ..replaying.fleet import Key
from ..replaying.scores import SCORED, SCORES, Summary, row_scores
from .sample import Buckets, Sample

RECENT_ROWS, RECENT_LABELS, MOST_RECENT_ROWS = 240, 12, 20_000
LISTED_ROWS, SHOWN_EVENTS = 12, 200
WARM_UP_LABELS = 30  # A new model's first errors are no surprise.
FOLLOWED_KEYS = 16
SAMPLED_ROWS, SAMPLED_LABELS, SAMPLED_SCORES = 1000, 3000, 20_000
LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
TRACED = ("row", "t", "y", "prediction", "lower", "upper")  # And then the signed error


class Followed:
    """One key's course through the log. An average over keys would mean nothing."""

    def __init__(self, sampled_rows: int = SAMPLED_ROWS) -> None:
        self.trace, self.recent = Buckets(len(TRACED) + 1), np.zeros((len(TRACED) + 1, 0))
        self.rows, self.labels = Sample(sampled_rows), Sample(SAMPLED_LABELS)

    def add_traces(self, traces: Floats) -> None:
        self.trace.add(traces)
        recent = np.hstack([self.recent, traces])[:, -MOST_RECENT_ROWS:]
        labelled = np.flatnonzero(~np.isnan(recent[TRACED.index("y")]))[-RECENT_LABELS:]
        first = min([max(recent.shape[1] - RECENT_ROWS, 0), *labelled[:1]])
        self.recent = recent[:, first:]

    def within(self, spans: list[Any]) -> list[Any]:
        """Those that reach into this run, with the open ones ended at its last row."""
        first, last = self.trace.means()[0, 0], self.recent[0, -1]
        spans = [(kind, start, last if end is None else end) for kind, start, end in spans]
        return [span for span in spans if span[2] >= first]


class Statistics:
    """`is_new` says that the run starts from models that have learned nothing."""

    sampled_rows = SAMPLED_ROWS

    def __init__(self, is_new: bool) -> None:
        self.errors, self.scores = Buckets(SCORES), Sample(SAMPLED_SCORES)
        self.covered = np.zeros(len(LEVELS))
        self.followed: dict[Key, Followed] = {}
        self.by_key: dict[Key, Floats] = {}
        self.surprises: list[dict[str, Any]] = []
        self.left_out: list[dict[str, Any]] = []
        self.known: Counter[str] = Counter()
        self.extremes: dict[str, tuple[Any, Any]] = {}
        self.backward = self.labelled = 0
        self.longest_gap, self.steps = 0.0, Sample(SAMPLED_ROWS)
        self._warm_up = WARM_UP_LABELS if is_new else 0
        self._latest: dict[Key, float] = {}
        self._rows, self._results = Bundles(self._take_rows), Bundles(self._take_results)

    def add_rows(self, rows: pa.Table) -> None:
        """The log's own rows, with the columns row, y and the features."""
        if len(rows):
            self._rows.add(rows)

    def add_results(self, results: pa.Table) -> None:
        if len(results):
            self._results.add(results)

    def settle(self) -> None:
        """Bring the attributes up to date with all that was added."""
        self._rows.flush()
        self._results.flush()

    def _take_rows(self, rows: pa.Table) -> None:
        rows = _renumbered(rows)
        features = [name for name in rows.column_names if name.startswith(FEATURE)]
        for name in features:
            feature, column = name.removeprefix(FEATURE), rows[name]
            values = column.filter(pc.invert(pc.is_null(column, nan_is_null=True)))
            self.known[feature] += len(values)
            if len(values):
                seen = [*pc.min_max(values).as_py().values(), *self.extremes.get(feature, ())]
                self.extremes[feature] = min(seen), max(seen)
        for followed, is_own in self._followed_in(*key_codes(rows)):
            own = rows.select(["row", "t", "y", *features]).filter(is_own)
            followed.rows.add(own)
            followed.labels.add(own.filter(~np.isnan(own["y"].to_numpy())))

    def _take_results(self, results: pa.Table) -> None:
        results = _renumbered(results)
        (codes, names), columns = key_codes(results), columns_of(results)
        scores, shown = row_scores(columns), marked(results, "shown")
        is_scored = scores[SCORED] == 1
        is_settled = is_scored & (self._scored_before(names, codes, is_scored) >= self._warm_up)
        self.errors.add(scores)
        self.labelled += int(np.sum(shown & ~np.isnan(columns["y"])))
        for name, totals in zip(names, np.array([np.bincount(codes, row) for row in scores]).T):
            self.by_key[name] = self.by_key.get(name, 0.0) + totals
        self._add_times(names, codes[shown], columns["t"][shown])

        traces = np.clip([columns[name] for name in TRACED], -1e140, 1e140)
        traces[2, columns["left_out"] == 1] = np.nan
        traces = np.vstack([traces, traces[2] - traces[3]])
        for followed, is_own in self._followed_in(codes, names):
            followed.add_traces(traces[:, is_own & shown])

        surprise = columns["surprise"]
        self.covered += (surprise[is_scored, None] >= 1 - LEVELS).sum(axis=0)
        judged = results.select([*TRACED[2:], "running mean", "last target"])
        self.scores.add(judged.filter(is_settled))
        worst = np.flatnonzero(is_settled)[np.argsort(surprise[is_settled])[:LISTED_ROWS]]
        rows = self.surprises + _listed(results, worst)
        self.surprises = sorted(rows, key=lambda row: row["surprise"])[:LISTED_ROWS]
        left_out = np.flatnonzero(shown & (columns["left_out"] == 1))
        self.left_out += _listed(results, left_out[: LISTED_ROWS - len(self.left_out)])

    def _followed_in(self, codes: Ints, names: list[Key]) -> Iterator[tuple[Followed, np.ndarray]]:
        for code, name in enumerate(names):
            if name not in self.followed and len(self.followed) < FOLLOWED_KEYS:
                self.followed[name] = Followed(self.sampled_rows)
            if name in self.followed:
                yield self.followed[name], codes == code

    def _scored_before(self, names: list[Key], codes: Ints, is_scored: np.ndarray) -> Floats:
        """For each row, how many of its key's earlier rows were scored."""
        order = np.argsort(codes, kind="stable")
        counts = np.cumsum(is_scored[order]) - is_scored[order]
        within = np.empty(len(codes))
        within[order] = counts - counts[np.searchsorted(codes[order], codes[order])]
        earlier = [self.by_key[name][SCORED] if name in self.by_key else 0 for name in names]
        return np.asarray(within + np.array(earlier)[codes])

    def _add_times(self, names: list[Key], codes: Ints, times: Floats) -> None:
        timed = np.flatnonzero(~np.isnan(times))
        order = timed[np.argsort(codes[timed], kind="stable")]
        codes, times = codes[order], times[order]
        before = np.roll(times, 1)
        starts = np.flatnonzero(np.diff(codes, prepend=-1))
        for start, stop in zip(starts, [*starts[1:], len(codes)]):
            before[start] = self._latest.get(names[codes[start]], times[start])
            self._latest[names[codes[start]]] = times[stop - 1]
        self.backward += int(np.count_nonzero(times < before))
        self.longest_gap = float(np.max(times - before, initial=self.longest_gap))
        self.steps.add(pa.table({"step": (times - before)[times > before]}))


def spans_of(watched: int | None, events: list[Any], summary: Summary, key: Key) -> list[Any]:
    """What a key's charts shade. `watched` is the first row after the normal period."""
    spans = [("normal period", 0, watched)] if watched else []
    for kind, listed, end in (
        ("event", events, "end_row"),
        ("unfamiliar inputs", summary.unfamiliar or [], "last_row"),
    ):
        spans += [(kind, one["start_row"], one[end]) for one in listed if one["key"] == key]
    return spans


def _renumbered(rows: pa.Table) -> pa.Table:
    """A monitor's rows go by the numbers that its events have for them."""
    if "number" not in rows.column_names:
        return rows
    return rows.drop_columns("row").append_column("row", rows["number"])


def _listed(results: pa.Table, rows: Ints) -> list[dict[str, Any]]:
    picked = results.take(rows)
    if "time" in picked.column_names:
        when = pc.replace_substring_regex(picked["time"].cast(pa.string()), r"\.0+(\D|$)", r"\1")
        picked = picked.append_column("when", when).drop_columns("time")
    return list(picked.to_pylist())
