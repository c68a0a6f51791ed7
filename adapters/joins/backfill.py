"""Joining rows that were filled in among old ones, to the inputs that those old ones had."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..logs.names import fold
from .horizon import Horizon
from .long import Long
from .tables import TARGET, with_column

IS_NEW = "is new"


class Backfill:
    """Has joins of its own for one file, so that the run's stay where the log had got to."""

    def __init__(self, long: Long | None, horizon: Horizon | None) -> None:
        self._long, self._horizon = long, horizon

    @property
    def holds_new(self) -> bool:
        """Whether a new reading is waiting for the rest of its stamp."""
        waiting = self._long and self._long.waiting
        return bool(waiting and waiting[IS_NEW].to_numpy().any())

    def join(self, rows: pa.Table, is_new: np.ndarray) -> Iterator[pa.Table]:
        """All rows, with the column `IS_NEW`. Only new readings of a long log give labels."""
        rows = with_column(rows, IS_NEW, is_new)
        if not self._long:
            return map(self._finished, [rows])
        targets = {*map(fold, self._long.pivot.targets)}
        tags = [tag for tag in rows["tag"].unique().drop_null().to_pylist() if fold(tag) in targets]
        is_target = pc.is_in(rows["tag"], pa.array(tags, pa.string())).to_numpy()
        return map(self._finished, self._long.join(rows.filter(is_new | ~is_target)))

    def close(self) -> Iterator[pa.Table]:
        return map(self._finished, self._long.close(may_go_on=False) if self._long else ())

    def _finished(self, rows: pa.Table) -> pa.Table:
        is_new = rows[IS_NEW].to_numpy()
        for name in rows.column_names:
            if name.startswith(TARGET):
                is_new = is_new | ~np.isnan(rows[name].to_numpy())
        rows = with_column(rows, IS_NEW, is_new)
        return self._horizon.join(rows) if self._horizon else rows
