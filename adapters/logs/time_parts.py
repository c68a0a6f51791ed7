"""A time that the user names in several columns, as in --time year,month,day."""

import pyarrow as pa
import pyarrow.compute as pc

from .cells import trimmed
from .names import Columns, fold, listed
from .options import TextOptions

_MARKS = "--T::"  # Between a year, month, day, hour, minute and second


def with_parts_joined(
    cells: pa.RecordBatch, time: str, features: set[str], options: TextOptions, missing: pa.Array
) -> pa.RecordBatch:
    """With one column of text, called `time`, for the parts. Those among `features` stay too."""
    names, wanted = cells.schema.names, listed(time, cells.schema.names)
    columns = Columns(names, "the log")
    if time in columns or not all(name in columns for name in wanted):
        return cells
    wanted = columns.find_all(wanted)
    parts = [trimmed(_plain(cells[name]), missing) for name in wanted]
    are_numbers = all(not pc.ascii_is_decimal(part).false_count for part in parts[:3])
    if len(parts) >= 3 and are_numbers and not options.time_format:
        joined, *rest = (pc.ascii_lpad(part, 2, "0") for part in parts)
        for mark, part in zip(_MARKS + " " * len(rest), rest):
            joined = pc.binary_join_element_wise(joined, part, mark)
    else:
        joined = pc.binary_join_element_wise(*parts, " ")
    kept = [at for at, name in enumerate(names) if name not in wanted or fold(name) in features]
    return cells.select(kept).append_column(time, joined)


def parts_of_a_date(table: pa.Table) -> list[str]:
    """Three columns side by side whose first values could be a year, a month and a day."""
    first = [str(column[0]).strip().removesuffix(".0") for column in table[:1].columns if column]
    numbers = [int(text) if text.isdecimal() and len(text) <= 4 else 0 for text in first]
    for at in range(len(numbers) - 2):
        *others, year = sorted(three := numbers[at : at + 3])
        if 1970 <= year <= 2100 and year != three[1] and 1 <= others[0] <= 12 and others[1] <= 31:
            return list(table.column_names[at : at + 3])
    return []


def _plain(column: pa.Array) -> pa.Array:
    """A frame holds a day as its midnight."""
    return column.cast(pa.date32()) if pa.types.is_timestamp(column.type) else column
