"""What a report needs to know about a replay, gathered in bounded memory."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamlwr.numeric.jit import Floats

from ..logs.joins import marked
from ..logs.roles import FEATURE
from ..replaying.columns import columns_of
from ..replaying.scores import SCORED, SCORES, row_scores

BUCKETS = 400
RECENT_ROWS = 240
SURPRISES = 12
LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
TRACED = ("t", "y", "prediction", "lower", "upper")


class Buckets:
    """Sums over runs of rows, which double in length whenever there are too many."""

    def __init__(self, series: int) -> None:
        self.sums, self.counts = np.zeros((2, series, BUCKETS))
        self.length, self.rows = 1, 0

    def add(self, values: Floats) -> None:
        """[series, row]. NaN is left out."""
        n = values.shape[1]
        while self.rows + n > self.length * BUCKETS:
            self.sums, self.counts = (
                np.pad(a[:, ::2] + a[:, 1::2], ((0, 0), (0, BUCKETS // 2)))
                for a in (self.sums, self.counts)
            )
            self.length *= 2
        bucket = (self.rows + np.arange(n)) // self.length
        for at, series in enumerate(values):
            known = ~np.isnan(series)
            self.sums[at] += np.bincount(bucket[known], series[known], BUCKETS)
            self.counts[at] += np.bincount(bucket[known], minlength=BUCKETS)
        self.rows += n

    def means(self) -> Floats:
        used = -(-self.rows // self.length)
        with np.errstate(invalid="ignore"):
            return (self.sums / self.counts)[:, :used]


class Digest:
    """The traces follow the first key alone, since an average over keys would mean nothing."""

    def __init__(self) -> None:
        self.trace, self.errors = Buckets(len(TRACED)), Buckets(SCORES)
        self.recent = np.zeros((len(TRACED), 0))
        self.covered = np.zeros(len(LEVELS))
        self.surprises: list[dict[str, Any]] = []
        self.by_key: dict[str | None, Floats] = {}
        self.known: Counter[str] = Counter()
        self.extremes: dict[str, tuple[Any, Any]] = {}
        self.backward = self.untimed = self.labelled = 0
        self.longest_gap = 0.0
        self._latest: dict[str | None, float] = {}

    def add_rows(self, rows: pa.Table) -> None:
        for name in rows.column_names:
            if name.startswith(FEATURE):
                feature, column = name.removeprefix(FEATURE), rows[name]
                values = column.filter(pc.invert(pc.is_null(column, nan_is_null=True)))
                self.known[feature] += len(values)
                if len(values):
                    seen = [*pc.min_max(values).as_py().values(), *self.extremes.get(feature, ())]
                    self.extremes[feature] = min(seen), max(seen)

    def add_results(self, results: pa.Table) -> None:
        keyed = "key" in results.column_names
        keys = results["key"] if keyed else pa.chunked_array([pa.nulls(len(results))])
        coded = keys.cast(pa.string()).combine_chunks().dictionary_encode("encode")
        names, codes, scores = (
            coded.dictionary.to_pylist(),
            coded.indices.to_numpy(),
            row_scores(columns_of(results)),
        )
        self.errors.add(scores)
        self.labelled += int(np.sum(marked(results, "shown") & ~np.isnan(results["y"].to_numpy())))
        for name, totals in zip(names, np.array([np.bincount(codes, row) for row in scores]).T):
            self.by_key[name] = self.by_key.get(name, 0.0) + totals
        self._add_times(names, codes, results["t"].to_numpy())

        if (first := next(iter(self.by_key))) in names:
            own = np.array([results[name].to_numpy() for name in TRACED])[
                :, codes == names.index(first)
            ]
            own = np.clip(own, -1e140, 1e140)
            self.trace.add(own)
            self.recent = np.hstack([self.recent, own])[:, -RECENT_ROWS:]
        surprise = results["surprise"].to_numpy()
        self.covered += (surprise[scores[SCORED] == 1, None] >= 1 - LEVELS).sum(axis=0)
        worst = np.argsort(surprise)[:SURPRISES]
        worst = results.take(worst[~np.isnan(surprise[worst])])
        if "time" in worst.column_names:
            worst = worst.append_column("when", worst["time"].cast(pa.string())).drop_columns(
                "time"
            )
        rows = self.surprises + worst.to_pylist()
        self.surprises = sorted(rows, key=lambda row: row["surprise"])[:SURPRISES]

    def _add_times(self, names: list[str | None], codes: np.ndarray, times: Floats) -> None:
        timed = np.flatnonzero(~np.isnan(times))
        self.untimed += len(times) - len(timed)
        order = timed[np.argsort(codes[timed], kind="stable")]
        codes, times = codes[order], times[order]
        before = np.roll(times, 1)
        starts = np.flatnonzero(np.diff(codes, prepend=-1))
        for start, stop in zip(starts, [*starts[1:], len(codes)]):
            before[start] = self._latest.get(names[codes[start]], times[start])
            self._latest[names[codes[start]]] = times[stop - 1]
        self.backward += int(np.count_nonzero(times < before))
        self.longest_gap = float(np.max(times - before, initial=self.longest_gap))
