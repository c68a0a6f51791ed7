"""Rows of text cells, before they have types."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

MAX_COLUMNS = 20_000


class Block(NamedTuple):
    names: tuple[str, ...]
    cells: pa.Array  # Column after column. It is one array, since a call costs more than a row.
    lines: Sequence[int]  # Where each row starts in its file, counted from 1
    delimiter: str  # Empty for JSON Lines

    @classmethod
    def of(cls, names: Iterable[str], rows: Mapping[int, Iterable[str]], delimiter: str) -> Self:
        """From rows, by their lines."""
        cells = [cell for column in zip(*rows.values()) for cell in column]
        return cls(tuple(names), pa.array(cells, pa.string()), list(rows), delimiter)

    def column(self, at: int) -> pa.Array:
        return self.cells.slice(at * len(self.lines), len(self.lines))

    def part(self, start: int, stop: int) -> Self:
        places = np.arange(len(self.cells)).reshape(len(self.names), len(self.lines))
        cells = self.cells.take(places[:, start:stop].ravel())
        return self._replace(cells=cells, lines=self.lines[start:stop])
