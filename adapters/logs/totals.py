"""Leaving out the rows that sum up a table of any format.

Such a row is marked, as by a label or the lack of a date, and its target follows from the readings.
"""

import contextlib
import re
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamlwr.inputs.frames import numbers_of

from . import cells
from .findings import Findings
from .names import fold

LAST_ROWS = 6  # Elsewhere only a sum counts, as readings often equal a mean or an extreme.
FEWEST_TERMS = 5  # Of a sum that has no label. With fewer it could be chance.
ROUNDING = 1e-3
PATIENCE = 100  # After so many readings without a date, that is no mark.
FEW_TEXTS = 200  # Python matches fewer before Arrow has compiled the pattern.
_SCALES = 10.0 ** np.arange(1, 16)  # A mean is rounded to some number of decimals.
SUMMARY = re.compile(
    r"((grand|sub|daily|monthly)[- ]?)?(totals?|sum|summe|gesamt|somme|suma|totaal|totale|合计"
    r"|mean|average|avg|mittelwert|moyenne|median|min(imum)?|max(imum)?|count|st(d|dev|d dev))\b",
    re.IGNORECASE,
)


def without_totals(
    file: str, tables: Iterator[pa.Table], target: str, findings: Findings
) -> Iterator[pa.Table]:
    """A whole file's tables."""
    sums, settled, has_ended, first = (0.0, 0, np.inf, -np.inf), 0.0, False, None
    readings: Counter[str] = Counter()  # By label. One that a reading has had is a category.
    for table, later in _with_rows_after(tables):
        first = first or table.slice(0, 1)
        y, marks, start = _values(table, target), _marks(table, readings), 0
        last = range(max(len(table) + later - LAST_ROWS, 0), len(table))
        is_kept = np.ones(len(table), bool)
        for at in sorted({*marks, *last}):
            label = marks.get(at)
            if label is not None and readings[label] >= (1 if label else PATIENCE):
                label = None
            if label is None and at not in last:
                continue
            sums, start, row = _added(sums, y[start:at]), at, table.slice(at, 1)
            if label and not sums[1]:  # Above the readings, of which more may be to come
                total, *rest = _added(sums, np.delete(y, [*marks]))
                is_more = later and abs(y[at]) > abs(total)
                is_summary = _is_sum(y[at], "", (y[at] if is_more else total, *rest))
            elif label is not None or _has_a_word_for_a_number(row, first):
                is_summary = has_ended or _is_sum(y[at], label or "", sums, settled)
                is_summary |= at in last and _is_mean_or_extreme(y[at], label or "", sums)
            else:
                is_summary = has_ended or (sums[1] >= FEWEST_TERMS and _is_sum(y[at], "", sums))
                is_summary &= not any(pa.types.is_temporal(kind) for kind in row.schema.types)
            if is_summary:
                shown = ",".join(str(cell[0]) for cell in row.columns if not cell.null_count)
                findings.left_out(file, "a summary of other rows", f"{shown!r:.80}")
                # Whatever follows the summary of a whole table belongs to it.
                is_whole = sums[1] > 0 and not settled and "sub" not in (label or "")
                has_ended |= is_whole and at in last
                is_kept[at], start, settled = False, at + 1, sums[0]
            elif label is not None:
                readings[label] += 1
                if label:
                    doubt = f"Taking the rows of {file} that are labelled {label!r} for readings"
                    findings.note(f"label {label}", f"{doubt}. If they sum up others, delete them")
        sums = _added(sums, y[start:])
        yield table if is_kept.all() else table.filter(is_kept)


def _with_rows_after(tables: Iterator[pa.Table]) -> Iterator[tuple[pa.Table, int]]:
    """Each waits until it is known whether it holds one of the last rows."""
    held: deque[pa.Table] = deque()
    for table in tables:
        held.append(table)
        while sum(map(len, held)) - len(held[0]) >= LAST_ROWS:
            yield held.popleft(), LAST_ROWS
    while held:
        yield held.popleft(), sum(map(len, held))


def _marks(table: pa.Table, readings: Counter[str]) -> dict[int, str]:
    """By row, its label, or an empty one for the lack of a date."""
    marks: dict[int, str] = {}
    dates = [column for column in table.columns if pa.types.is_temporal(column.type)]
    if dates and all(column.null_count for column in dates):
        is_undated = np.all([column.is_null() for column in dates], axis=0)
        marks = dict.fromkeys(np.flatnonzero(is_undated).tolist(), "")
    for column in (column for column in table.columns if column.type == pa.string()):
        if len(texts := pc.unique(column).drop_null()) > FEW_TEXTS:
            texts = texts.filter(pc.match_substring_regex(texts, f"(?i)^{SUMMARY.pattern}"))
        found = {text: m[0].lower() for text in texts.to_pylist() if (m := SUMMARY.match(text))}
        if new := [text for text, label in found.items() if not readings[label]]:
            rows = np.flatnonzero(pc.is_in(column, pa.array(new)))
            marks.update(zip(rows.tolist(), map(found.__getitem__, column.take(rows).to_pylist())))
    return marks


def _has_a_word_for_a_number(row: pa.Table, first: pa.Table) -> bool:
    return any(
        cell.type == usual.type == pa.string()
        and cells.kind(usual[0].as_py() or "") in cells.READINGS
        and (cell[0].as_py() or "").isalpha()
        for usual, cell in zip(first.columns, row.columns)
    )


def _values(table: pa.Table, target: str) -> Any:
    for name, column in zip(table.column_names, table.columns):
        if fold(name) == fold(target):
            with contextlib.suppress(TypeError, ValueError):  # Which is reported in its turn
                return numbers_of(column, name)
    return np.full(len(table), np.nan)


@np.errstate(all="ignore")
def _added(sums: Any, y: Any) -> Any:
    """The targets' sum, how many they are, and their extremes."""
    total, count, low, high = sums
    y = y[np.isfinite(y)]
    return total + y.sum(), count + len(y), y.min(initial=low), y.max(initial=high)


@np.errstate(all="ignore")
def _is_sum(y: float, label: str, sums: Any, settled: float = 0.0) -> bool:
    """Of all the readings, or of those that no earlier summary has `settled`."""
    total, count, low, high = sums
    largest = max(-low, high)
    is_close = min(abs(y - total), abs(y - (total - settled))) <= ROUNDING * max(abs(y), largest)
    return bool(count > 1 and is_close and (abs(y) > largest or "total" in label))


@np.errstate(all="ignore")
def _is_mean_or_extreme(y: float, label: str, sums: Any) -> bool:
    total, count, low, high = sums
    is_mean = any(abs(y - np.rint(total * _SCALES / count) / _SCALES) < 1e-9 * max(-low, high))
    return bool(
        low < high
        and ((is_mean and low < y < high) or y == {"min": low, "max": high}.get(label[:3]))
    )
