"""Finding a spreadsheet's row of totals by its arithmetic, whatever it is labelled."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from . import cells
from .delimited import SUMMARY, Block
from .names import fold
from .text import TextReader

LAST_ROWS = 6  # Averages and the like may follow the total.
FEWEST_TERMS = 3
ROUNDING = 1e-3


def without_totals(file: str, blocks: Iterator[Block], text: TextReader) -> Iterator[pa.Table]:
    """A whole file's tables. Each waits for the next, since only the last can end in a total."""
    held: pa.Table | None = None
    last_rows: list[list[str]] = []
    sums: dict[str, float] = defaultdict(float)  # Of the tables before the one that is held
    rows = 0
    for block in blocks:
        for table in text.tables(file, block) if block.rows or held is None else ():
            if held is not None:
                yield held
                rows += len(held)
                with np.errstate(all="ignore"):  # Infinite values are reported elsewhere.
                    for name, values in _numbers(held).items():
                        sums[name] += np.nansum(values)
            held, last_rows = table, block.rows[-LAST_ROWS:] * (len(table) == len(block.rows))
    if held is None:
        return
    target = fold(text.roles.target or "")
    for at, row in enumerate(last_rows, len(held) - len(last_rows)):
        is_labelled = any(SUMMARY.match(cell) for cell in row)
        if rows + at < FEWEST_TERMS or not (
            is_labelled or cells.kind(row[0]) not in cells.READINGS
        ):
            continue
        # With such a label, the other columns may well hold means.
        numbers = {n: v for n, v in _numbers(held).items() if n == target or not is_labelled}
        if _is_total(numbers, at, sums, target):
            text.findings.problems.append(
                f"left out of {file}: its end, from the row {row[0]!r:.80}, which holds the "
                "totals of those above it"
            )
            held = held.slice(0, at)
            break
    yield held


def _numbers(table: pa.Table) -> dict[str, np.ndarray]:
    columns = zip(table.column_names, table.columns)
    return {
        fold(name): column.to_numpy() for name, column in columns if column.type == pa.float64()
    }


@np.errstate(all="ignore")
def _is_total(
    numbers: dict[str, np.ndarray], at: int, earlier: dict[str, float], target: str
) -> bool:
    """The target is its column's sum and more than any term, and any other number is a sum too."""
    if target not in numbers or not abs(numbers[target][at]) > np.fmax.reduce(
        abs(numbers[target][:at]), initial=0
    ):
        return False
    return all(
        np.isnan(values[at])
        or math.isclose(values[at], earlier[name] + np.nansum(values[:at]), rel_tol=ROUNDING)
        for name, values in numbers.items()
    )
