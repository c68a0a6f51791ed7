"""Rows as a file has them, before their text is read."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import pyarrow as pa

MAX_COLUMNS = 20_000
JSON, TYPED = "JSON Lines", "typed"  # In place of a delimiter


class Block(NamedTuple):
    cells: pa.RecordBatch  # Strings, unless the format is typed
    lines: Sequence[int]  # Where each row starts in its file, counted from 1
    delimiter: str

    def part(self, rows: slice) -> Self:
        return self._replace(cells=self.cells[rows], lines=self.lines[rows])
