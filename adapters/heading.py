"""Finding a text file's header, under any titles and above any rows of units."""

import contextlib
import csv
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import pyarrow as pa

from . import cells

DELIMITERS = ",;\t|"
MAX_UNIT_ROWS = 2


class Heading(NamedTuple):
    delimiter: str
    lines: int  # Down to and including the header and its units
    names: list[str]
    units: list[str]


def fold(name: str) -> str:
    """Names are matched without regard to case or surrounding space."""
    return name.strip().casefold()


def find_heading(
    lines: list[str], delimiter: str | None, named: set[str], missing: Collection[str]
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
    count, units = _unit_rows(below, missing)
    names = [names[0].lstrip("#").strip(), *map(str.strip, names[1:])]
    return Heading(mark, rows[at + count][0], names, units)


def _unit_rows(rows: list[list[str]], missing: Collection[str]) -> tuple[int, list[str]]:
    """Rows of words alone, above the first that has a number or a date.

    One word across the board is more likely an error code, and is left to be reported.
    """
    blank = {*cells.MISSING, *map(fold, missing)}
    units: list[tuple[int, str]] = []
    for count, row in enumerate(rows[: MAX_UNIT_ROWS + 1]):
        words = {at: cell.strip() for at, cell in enumerate(row) if fold(cell) not in blank}
        data = {at for at, word in words.items() if cells.kind_of(pa.array([word])) != "words"}
        if data:
            above_data = list(dict.fromkeys(word for at, word in units if at in data))
            return (count, above_data) if len(above_data) > 1 or _bracketed(above_data) else (0, [])
        units += words.items()
    return 0, []


def _bracketed(words: list[str]) -> bool:
    return any(word.startswith(("[", "(", "°")) for word in words)
