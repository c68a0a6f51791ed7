"""Putting lone live rows together, for work that nobody waits for and that costs by the table."""

import itertools
from collections.abc import Callable

import pyarrow as pa

BUNDLED_ROWS = 256


class Bundles:
    """Hands rows on to `take` in their order. `flush` it before reading what `take` makes."""

    def __init__(self, take: Callable[[pa.Table], object]) -> None:
        self._take, self._tables, self._rows = take, list[pa.Table](), 0

    def add(self, rows: pa.Table) -> None:
        self._tables.append(rows)
        self._rows += len(rows) or 1
        if self._rows >= BUNDLED_ROWS:
            self.flush()

    def flush(self) -> None:
        tables, self._tables, self._rows = self._tables, [], 0
        for _, alike in itertools.groupby(tables, lambda table: table.schema):
            first, *rest = alike
            self._take(pa.concat_tables([first, *rest]).combine_chunks() if rest else first)
