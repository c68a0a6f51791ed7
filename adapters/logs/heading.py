"""Finding a text file's header, under any titles and above any rows of units."""

import contextlib
import csv
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from . import cells
from .names import fold

DELIMITERS = ",;\t|"
MAX_UNIT_ROWS = 2
SAMPLED_ROWS = 5


class Heading(NamedTuple):
    delimiter: str
    lines: int  # Down to and including the header and its units
    names: list[str]
    units: list[list[str]]  # [row, column]


def find_heading(
    lines: list[str], delimiter: str | None, named: set[str], missing: Sequence[str]
) -> Heading | None:
    """The header is the first line with a wanted name or, failing that, of the usual width."""
    candidates = []
    for mark in delimiter or DELIMITERS:
        reader = csv.reader(lines, delimiter=mark, skipinitialspace=True)
        with contextlib.suppress(csv.Error):
            rows = [(reader.line_num, row) for row in reader if any(map(str.strip, row))]
            for width, _ in Counter(len(row) for _, row in reversed(rows)).most_common(1):
                for at, (line, row) in enumerate(rows):
                    filled = sum(bool(cell.strip()) for cell in row)
                    wanted = len(named & {fold(cell.lstrip("#")) for cell in row})
                    fits = len(row) == width and 2 * filled > len(row)
                    candidates.append(((wanted, fits, fits * width, -line), mark, at, width, rows))
    if not candidates:
        return None
    _, mark, at, width, rows = max(candidates)
    names, below = rows[at][1], [row for _, row in rows[at + 1 :]]
    # A trailing delimiter may be on the header alone, or on the rows alone.
    if len(names) > width and not any(names[width:]):
        names = names[:width]
    elif len(names) + 1 == width and not any(row[-1] for row in below if len(row) >= width):
        names = [*names, ""]
    units = _unit_rows(below, missing)
    names = [names[0].lstrip("#").strip(), *map(str.strip, names[1:])]
    return Heading(mark, rows[at + len(units)][0], names, units)


def _unit_rows(rows: list[list[str]], missing: Sequence[str]) -> list[list[str]]:
    """The first rows, if they have words where the others have numbers, and are no readings."""
    rows = [[cell.strip() for cell in row] for row in rows[: MAX_UNIT_ROWS + SAMPLED_ROWS]]
    kinds = [
        cells.kinds_by_place(cells.without_missing(pa.chunked_array([row]), missing))
        for row in rows
    ]
    numeric = {at for row in kinds for at, kind in row.items() if kind == "number"}
    is_dated = any("date" in row.values() for row in kinds)
    count, words = 0, set[str]()
    for row, found in zip(rows[:MAX_UNIT_ROWS], kinds):
        over_numbers = {row[at] for at in numeric if found.get(at) == "words"}
        if ("date" if is_dated else "number") in found.values() or not over_numbers:
            break
        count, words = count + 1, words | over_numbers
    # With no date to go by, one bare word across the board may be an error code, to be reported.
    if is_dated or len(words) > 1 or any(word.startswith(("[", "(", "°")) for word in words):
        return rows[:count]
    return []
