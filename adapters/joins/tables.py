"""What the joins share: tables of rows in order of key, and searches along their clocks.

A join takes tables of rows and gives tables of rows. What it gives never depends on where the log
was cut into tables, since all that it carries over is in its `state()`.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamlwr.numeric.jit import Floats, Ints

from ..logs.cells import as_text

TARGET = "y:"  # In a table of rows, the prefix of each target's column
State = dict[str, pa.Table]


class ByKey(NamedTuple):
    """Rows put in order of key, with each key's rows in their own order."""

    order: Ints  # [place] the row
    start: Ints  # [place] where its key begins
    stop: Ints  # [place] where its key ends

    @classmethod
    def of(cls, codes: Ints) -> "ByKey":
        order = np.argsort(codes, kind="stable")
        ranked = codes[order]
        return cls(order, np.searchsorted(ranked, ranked), np.searchsorted(ranked, ranked, "right"))

    def places(self) -> Ints:
        """[row] its place."""
        return np.argsort(self.order)

    def running_minimum(self, values: Floats) -> Floats:
        """[place] the least of its key's values so far."""
        distinct, ranks = np.unique(values, return_inverse=True)
        drop = self.start * len(distinct)  # Puts each key below all those before it
        return np.asarray(distinct[np.minimum.accumulate(ranks - drop) + drop])


def key_codes(*tables: pa.Table) -> tuple[Ints, list[str | None]]:
    """A number for the key of each row of these tables, and the keys as text."""
    if "key" not in tables[0].column_names:
        return np.zeros(sum(map(len, tables)), np.int64), [None]
    chunks = [chunk for table in tables for chunk in as_text(table["key"]).chunks]
    coded = pa.chunked_array(chunks, pa.string()).combine_chunks().dictionary_encode("encode")
    return coded.indices.to_numpy().astype(np.int64), coded.dictionary.to_pylist()


def stacked(earlier: pa.Table | None, rows: pa.Table) -> pa.Table:
    """One table under another. An earlier run may have read the time or the key as another type."""
    if earlier is None:
        return rows
    for name in {"time", "key"} & {*earlier.column_names} & {*rows.column_names}:
        if earlier[name].type != rows[name].type:
            earlier = with_column(earlier, name, earlier[name].cast(rows[name].type, safe=False))
    return pa.concat_tables([earlier, rows], promote_options="default")


def with_column(table: pa.Table, name: str, values: Any) -> pa.Table:
    """The table with this column replaced, or added."""
    column = pa.array(values) if isinstance(values, np.ndarray) else values
    at = table.schema.get_field_index(name)
    return table.append_column(name, column) if at < 0 else table.set_column(at, name, column)


def marked(table: pa.Table, name: str) -> np.ndarray:
    """A column of booleans that holds for every row unless a join has added it."""
    return table[name].to_numpy() if name in table.column_names else np.ones(len(table), bool)


def first_reaching(clock: Floats, due: Floats, start: Ints) -> Ints:
    """For each due time, the first place from its start where the clock is there; or the end.

    The clock may go back, so that one wrong date does not make every later time due.
    """
    maxima = [np.append(np.fmax(clock, -np.inf), np.inf)]  # Over the next 1, 2, 4 … places
    while 2 ** len(maxima) <= len(clock):
        ahead = np.minimum(np.arange(len(clock) + 1) + 2 ** (len(maxima) - 1), len(clock))
        maxima.append(np.maximum(maxima[-1], maxima[-1][ahead]))
    for level in reversed(range(len(maxima))):
        start = start + 2**level * ~(maxima[level][start] >= np.fmin(due, np.inf))
    return start


def last_by(clock: Floats, moment: Floats, stop: Ints) -> Ints:
    """For each moment, the last place before its stop where the clock is no later; or -1."""
    return len(clock) - 1 - first_reaching(-clock[::-1], -moment, len(clock) - stop)
