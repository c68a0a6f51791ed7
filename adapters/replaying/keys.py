"""One spelling for each key, since pandas writes 1 as 1.0 once a column has a gap."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from ..logs.joins import with_column
from .shelf import Key

_WHOLE = re.compile(r"(0|-?[1-9]\d*)[.,]0")


def plainest(key: Key) -> Key:
    whole = _WHOLE.fullmatch(key or "")
    return whole[1] if whole else key


class Keys:
    """A fleet's own keys keep their spelling, even if it has both 1 and 1.0."""

    def __init__(self, known: Iterable[Key]) -> None:
        own = {key: key for key in known}
        self._spellings = {plainest(key): key for key in own} | own
        # Such a fleet's keys are always given as text, so that the column keeps one type.
        self._has_odd = len(self._spellings) > len(own)

    def respelled(self, rows: pa.Table) -> pa.Table:
        if "key" not in rows.column_names:
            return rows
        column = rows["key"].cast(pa.string())
        found = column.unique()
        keys = found.to_pylist()
        if (spelled := [*map(self._spelled, keys)]) == keys and not self._has_odd:
            return rows
        places = pc.index_in(column, found)
        return with_column(rows, "key", pa.array(spelled, pa.string()).take(places))

    def _spelled(self, key: Key) -> Key:
        key = key if key in self._spellings else plainest(key)
        return self._spellings.get(key, key)
