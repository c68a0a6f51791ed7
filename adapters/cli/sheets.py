"""A small table that people keep by hand, such as a sheet of trials, read whole."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..logs.names import Columns, fold
from ..logs.options import TextOptions
from ..logs.roles import Roles, RowReader
from .terminal import say

FAILED = ("fail", "failed", "failure")
_DEFUSED = re.compile(r"^'(?=\s*[-=+@＝＋－＠])")  # Our own output has it, and is pasted back.

Row = dict[str, Any]  # None is an empty cell.


def read_sheet(path: Path, names: list[str] | None, text: TextOptions) -> list[Row]:
    """The columns with these names, spelt so; or else all. A failure's cell is empty."""
    rows, problems = _read(path, names, replace(text, missing=[*text.missing, *FAILED]))
    for problem in problems:
        say(f"Warning: {problem}.")
    return rows


def failures_in(path: Path, target: str, text: TextOptions) -> list[bool]:
    """For each row, whether its result is a word for failure."""
    rows, _ = _read(path, [target], replace(text, categories=[*text.categories, target]))
    return [fold(row[target] or "") in FAILED for row in rows]


def _read(path: Path, names: list[str] | None, text: TextOptions) -> tuple[list[Row], list[str]]:
    reader, rows = RowReader(path, Roles(None, names, None, None), text), list[Row]()
    try:
        for _, columns in reader.originals():
            found, wanted = Columns([*columns], str(path)), names or [*columns]
            cells = (map(_plain, columns[found.find(name)].to_pylist()) for name in wanted)
            rows += (dict(zip(wanted, row)) for row in zip(*cells))
    except ValueError as error:
        if str(error) != "the log has no rows":  # A campaign starts from a bare header.
            raise
    return rows, reader.log.problems


def _plain(cell: Any) -> Any:
    return _DEFUSED.sub("", cell) if isinstance(cell, str) else cell if cell == cell else None
