"""The rows of a timed log that an earlier version read, and remembered as `Stretches`."""

import numpy as np
import pyarrow as pa

from ...joins.tables import TARGET
from .by_order import Stretches
from .hashes import fingerprints


class SampledRows:
    """For one file. With `by_time`, a row whose time was read is old, whatever its values."""

    def __init__(self, state: pa.Table, by_time: bool) -> None:
        self._read, self._by_time, self._ahead = Stretches.of(state), by_time, 0
        has_moments = "moment" in state.column_names
        self._moments = np.unique(state["moment"] if has_moments else np.zeros(1, np.uint64))
        self._first_time: float | None = None
        self.presumed = 0  # Rows that were only vouched for
        self.differing = 0  # New rows at times that were read

    def among(self, rows: pa.Table) -> np.ndarray:
        """Which rows were read."""
        prints, t = whole_rows(rows), rows["t"].to_numpy()
        is_old, self._ahead = self._read.vouched(prints, self._ahead)
        self.presumed += int((is_old & (self._read.find(prints)[1] == 0)).sum())
        labels = fingerprints(rows, (name for name in rows.column_names if name.startswith(TARGET)))
        was_unlabelled = self._read.find(prints - labels)[1] > 0
        self._first_time = t[0] if self._first_time is None else self._first_time
        moments = fingerprints(rows, ("t", "key", "tag"))
        is_met = self._moments.take(self._moments.searchsorted(moments), mode="clip") == moments
        # A cut may part the rows of the file's first time.
        self._are_rivals = is_met & ~was_unlabelled & np.isfinite(t) & (t != self._first_time)
        return np.asarray(is_old | (self._are_rivals & self._by_time))

    def note_new(self, is_new: np.ndarray) -> None:
        self.differing += int((is_new & self._are_rivals).sum())


def whole_rows(rows: pa.Table) -> np.ndarray:
    return fingerprints(rows, {*rows.column_names} - {"row", "time"})
