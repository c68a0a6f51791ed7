"""Leaving out the row of totals or means with which a table of any format may end."""

import contextlib
import re
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from streamlwr.inputs.frames import numbers_of

from . import cells
from .findings import Findings
from .names import fold

LAST_ROWS = 6  # Extremes and the like may follow.
FEWEST_TERMS = 5  # Of a sum that has no label. With fewer it could be chance.
ROUNDING = 1e-3
_SCALES = 10.0 ** np.arange(1, 16)  # A mean is rounded to some number of decimals.
SUMMARY = re.compile(
    r"((grand|sub|daily|monthly)[- ]?)?(totals?|sum|summe|gesamt|somme|suma|totaal|totale|合计"
    r"|mean|average|avg|mittelwert|moyenne|median|min(imum)?|max(imum)?|count|st(d|dev|d dev))\b",
    re.IGNORECASE,
)


def without_totals(
    file: str, tables: Iterator[pa.Table], target: str, findings: Findings
) -> Iterator[pa.Table]:
    """A whole file's tables. Each waits until it is known not to hold one of the last rows."""
    held: deque[pa.Table] = deque()
    sums = 0.0, 0, 0.0
    for table in tables:
        held.append(table)
        while sum(map(len, held)) - len(held[0]) >= LAST_ROWS:
            sums = _added(sums, _values(held[0], target))
            yield held.popleft()
    first = next((table.slice(0, 1) for table in held if len(table)), None)
    while held:
        start, table = sum(map(len, held)) - LAST_ROWS, held.popleft()
        y = _values(table, target)
        for at in range(max(start, 0), len(table)):
            if _sums_up(row := table.slice(at, 1), first, y[at], *_added(sums, y[:at])):
                shown = ",".join(str(cell[0]) for cell in row.columns if not cell.null_count)
                cause = f"its end, from {shown!r:.80}, which sums up the rows above it"
                findings.problems.append(f"left out of {file}: {cause}")
                yield table.slice(0, at)
                return
        sums = _added(sums, y)
        yield table


def _values(table: pa.Table, target: str) -> Any:
    for name, column in zip(table.column_names, table.columns):
        if fold(name) == fold(target):
            with contextlib.suppress(TypeError, ValueError):  # Which is reported in its turn
                return numbers_of(column, name)
    return np.full(len(table), np.nan)


@np.errstate(all="ignore")
def _added(sums: Any, y: Any) -> Any:
    """The targets' sum, how many they are, and the largest size among them."""
    total, count, largest = sums
    known = y[np.isfinite(y)]
    return total + known.sum(), count + len(known), abs(known).max(initial=largest)


@np.errstate(all="ignore")
def _sums_up(
    row: pa.Table, first: pa.Table, y: float, total: Any, count: int, largest: float
) -> bool:
    """Whether the target is their sum or mean, in a row that is unlike the first reading."""
    is_sum = abs(y) > largest and abs(y - total) <= ROUNDING * abs(total)
    is_mean = any(abs(y - np.rint(total * _SCALES / count) / _SCALES) < 1e-9 * largest)
    if count < 2 or not (is_sum or (is_mean and abs(y) < largest)):
        return False
    for usual, cell in zip(first.columns, row.columns):
        if cell.type == usual.type == pa.string() and cell != usual:
            was, now = (column[0].as_py() or "" for column in (usual, cell))
            if SUMMARY.match(now) or (cells.kind(was) in cells.READINGS and now.isalpha()):
                return True
    dates = [cell.null_count == 0 for cell in row.columns if pa.types.is_temporal(cell.type)]
    return not any(dates) and bool(dates or (is_sum and count >= FEWEST_TERMS))
