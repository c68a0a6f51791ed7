"""What a time's spelling says, and its seconds do not. Files that are joined must agree in it."""

from typing import NamedTuple, Self

import pyarrow as pa

from . import layouts
from .names import fold
from .options import TextOptions


class Spelling(NamedTuple):
    has_zone: bool
    has_clock: bool

    @classmethod
    def of(cls, cells: pa.RecordBatch, name: str, options: TextOptions) -> Self | None:
        """By the column's first value, as the file has it. None if it has none."""
        names = [*map(fold, cells.schema.names)]
        if fold(name) not in names:
            return None
        column, *following = cells.columns[names.index(fold(name)) :]
        if pa.types.is_timestamp(column.type):
            return cls(column.type.tz is not None, True)
        if (format := options.time_format) and not pa.types.is_date(column.type):
            return cls("%z" in format, any(f"%{code}" in format for code in "HITXc"))
        for row, cell in enumerate(str(cell.as_py()).strip() for cell in column):
            if parts := layouts.parts_of(cell):
                beside = str(following[0][row].as_py()).strip() if following else ""
                if not parts["hour"] and layouts.is_clock(beside):  # The reader joins the two.
                    parts = layouts.parts_of(beside) or parts
                return cls(bool(parts.get("zone")), bool(parts["hour"]))
            if cell[:1].isdigit():  # A count since 1970 is in UTC. A spreadsheet's days are not.
                return cls(options.time_unit != "d", True)
        return None
