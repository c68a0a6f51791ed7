"""Rows as a file has them, before their text is read."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import pyarrow as pa

MAX_COLUMNS = 20_000
JSON, TYPED = "JSON Lines", "typed"  # In place of a delimiter


class Block(NamedTuple):
    cells: pa.RecordBatch  # Strings, unless the format is typed
    lines: Sequence[int]  # Where each row starts in its file, counted from 1
    delimiter: str

    @classmethod
    def of(cls, names: list[str], columns: Iterable[Any], lines: list[int], delimiter: str) -> Self:
        cells = pa.array([cell or None for column in columns for cell in column], pa.string())
        arrays = [cells.slice(at * len(lines), len(lines)) for at in range(len(names))]
        return cls(pa.RecordBatch.from_arrays(arrays, names), lines, delimiter)

    def part(self, rows: slice) -> Self:
        return self._replace(cells=self.cells[rows], lines=self.lines[rows])
