"""Finding a spreadsheet's row of totals or means by its arithmetic, whatever it is labelled."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from .block import Block
from .cells import DATE, NUMBER, WORDS, kind
from .delimited import SUMMARY
from .names import fold
from .text import TextReader

LAST_ROWS = 6  # Extremes and the like may follow.
FEWEST_TERMS = 3
ROUNDING = 1e-3
ODD_STARTS = {(NUMBER, WORDS), (DATE, WORDS), (DATE, None)}  # Of the readings, and of the row

Sums = dict[str, np.ndarray]  # By column: its sum, and how many values that has


def without_totals(file: str, blocks: Iterator[Block], text: TextReader) -> Iterator[pa.Table]:
    """A whole file's tables. Each waits for the next, since only the last can end in a total."""
    table = None
    earlier: Sums = defaultdict(lambda: np.zeros(2))
    for block in blocks:
        if block.lines or table is None:
            if table is not None:
                yield table
                for name, values in _numbers(table).items():
                    earlier[name] += _sum(values)
            [table], last = text.tables(file, block), block
    if table is None:
        return
    numbers, target = _numbers(table), fold(text.roles.target or "")
    for at in range(len(table))[-LAST_ROWS:] if target in numbers else ():
        if _sums_up(last, at, numbers, earlier, target):
            row = last.delimiter.join(column[at].as_py() or "" for column in last.cells.columns)
            text.findings.problems.append(
                f"left out of {file}: its end, from {row!r:.80}, which sums up the rows above it"
            )
            table = table.slice(0, at)
            break
    yield table


@np.errstate(all="ignore")
def _sums_up(block: Block, at: int, numbers: Sums, earlier: Sums, target: str) -> bool:
    """With a label, the target's sum or mean shows it. Without, every number must be a sum."""

    def is_sum(name: str) -> bool:
        total, _ = earlier[name] + _sum(numbers[name][:at])
        return math.isclose(numbers[name][at], total, rel_tol=ROUNDING)

    y, above = numbers[target][at], numbers[target][:at]
    total, count = earlier[target] + _sum(above)
    is_total = is_sum(target) and not (abs(y) <= abs(above)).any() and y != 0
    means = [float(f"{total / count:.{digits}f}") for digits in range(1, 10)]
    is_mean = (y in means or math.isclose(y, total / count)) and y not in above[-1:]
    if count < FEWEST_TERMS or not (is_total or is_mean):
        return False
    columns = [column[: at + 1].fill_null("").to_pylist() for column in block.cells.columns]
    usual, start = kind(columns[0][0]), kind(columns[0][at])
    is_named_so = any(SUMMARY.match(cells[at]) and cells[at] not in cells[:at] for cells in columns)
    if is_named_so or (usual, start) in ODD_STARTS:
        return True
    known = [name for name, values in numbers.items() if not np.isnan(values[at])]
    could_be = start in (WORDS, None) or (start == NUMBER and len(known) > 1)
    return is_total and could_be and all(map(is_sum, known))


def _numbers(table: pa.Table) -> dict[str, np.ndarray]:
    columns = zip(table.column_names, table.columns)
    return {fold(name): c.to_numpy() for name, c in columns if c.type == pa.float64()}


@np.errstate(all="ignore")  # Infinite values are reported elsewhere.
def _sum(values: np.ndarray) -> np.ndarray:
    return np.array([np.nansum(values), np.count_nonzero(values == values)])
