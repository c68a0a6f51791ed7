"""Bounded summaries of a stream of any length."""

from typing import Any

import numpy as np
import pyarrow as pa

from streamlwr.inputs.batch import Batch
from streamlwr.inputs.frames import feature_of
from streamlwr.inputs.limits import LARGEST
from streamlwr.numeric.jit import Floats

from ..logs.roles import FEATURE

BUCKETS = 400
GOLDEN = (5**0.5 - 1) / 2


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


class Sample:
    """About `size` rows at most, in order and spread evenly.

    They are picked by the golden ratio, since a fixed stride could fall in step with a daily cycle.
    """

    def __init__(self, size: int) -> None:
        self.size, self.seen = size, 0
        self._parts: list[pa.Table] = []
        self._ranks = np.zeros(0)

    def add(self, rows: pa.Table) -> None:
        ranks = (self.seen + np.arange(len(rows))) * GOLDEN % 1
        self.seen += len(rows)
        if (is_kept := ranks * self.seen < self.size).any():
            self._parts.append(rows.filter(is_kept))
            self._ranks = np.append(self._ranks, ranks[is_kept])
        if len(self._ranks) > 2 * self.size or len(self._parts) > BUCKETS:
            self.table()

    def table(self) -> pa.Table:
        if not self._parts:
            return pa.table({})
        is_kept = self._ranks * self.seen < self.size
        whole = pa.concat_tables(self._parts, promote_options="default")
        self._parts, self._ranks = [whole.filter(is_kept).combine_chunks()], self._ranks[is_kept]
        return self._parts[0]


def batch_in(rows: pa.Table) -> Batch:
    """Sampled rows of the log as a model takes them, with no clock and nothing that it refuses."""
    columns: dict[str, Any] = {name: feature_of(rows[name], name) for name in rows.column_names}
    for name, values in columns.items():
        if isinstance(values, np.ndarray):
            columns[name] = np.where(np.abs(values) < LARGEST, values, np.nan)
    features: dict[Any, Any] = {
        name.removeprefix(FEATURE): values
        for name, values in columns.items()
        if name.startswith(FEATURE)
    }
    n = len(rows)
    y, numbers = (columns.get(name, np.zeros(0)) for name in ("y", "row"))
    return Batch(features, y, np.ones(n), np.full(n, np.nan), numbers.astype(int))
