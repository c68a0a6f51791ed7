"""One spelling for each key, since pandas writes 1 as 1.0 once a column has a gap."""

import re
from collections.abc import Container, Iterable

import pyarrow as pa
import pyarrow.compute as pc

from ..joins.tables import with_column
from ..logs.cells import as_text
from .shelf import Key

_WHOLE = re.compile(r"(0|-?[1-9]\d*)(?:[.,]0)?")


def spelled(key: Key, known: Container[Key]) -> Key:
    """A known key keeps its spelling, even if both 1 and 1.0 are known. A new one is plain."""
    if key in known or not (whole := _WHOLE.fullmatch(key or "")):
        return key
    return next((whole[1] + end for end in ("", ".0", ",0") if whole[1] + end in known), whole[1])


class Keys:
    """Spells a log's keys as a fleet has them."""

    def __init__(self, known: Iterable[Key]) -> None:
        self._known = set(known)
        # Such a fleet's keys are always given as text, so that the column keeps one type.
        self._has_odd = any(spelled(key, ()) not in self._known for key in self._known)

    def respelled(self, rows: pa.Table) -> pa.Table:
        if "key" not in rows.column_names:
            return rows
        column = as_text(rows["key"])
        found = column.unique()
        keys = found.to_pylist()
        if (ours := [spelled(key, self._known) for key in keys]) == keys and not self._has_odd:
            return rows
        places = pc.index_in(column, found)
        return with_column(rows, "key", pa.array(ours, pa.string()).take(places))
