"""Leaving out the rows that sum up a table of any format.

A summary is a marked row whose target is the sum of the readings. The mark is a label such as
Total, or the lack of a date. A file's last rows are held to a looser rule: see `_closes`.
"""

import contextlib
import re
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamlwr.inputs.frames import numbers_of

from . import cells
from .findings import Findings
from .names import Roles, fold

LAST_ROWS = 6  # Elsewhere only a sum counts, as readings often equal a mean or an extreme.
FEWEST_TERMS = 5  # Of a sum that has no mark. With fewer it could be chance.
ROUNDING = 1e-3
PATIENCE = 100  # After so many readings without a date, that is no mark.
FEW_TEXTS = 200  # Python matches fewer before Arrow has compiled the pattern.
NO_DATE = "no date"
_SCALES = 10.0 ** np.arange(1, 16)  # A mean is rounded to some number of decimals.
SUMMARY = re.compile(
    r"((grand|sub|daily|monthly)[- ]?)?(totals?|sum|summe|gesamt|somme|suma|totaal|totale|合计"
    r"|mean|average|avg|mittelwert|moyenne|median|min(imum)?|max(imum)?|count|st(d|dev|d dev))\b",
    re.IGNORECASE,
)


@dataclass
class _Tally:
    """Of the readings' targets."""

    total: float = 0.0
    count: int = 0
    low: float = np.inf
    high: float = -np.inf
    summed: float = 0.0  # The total at the latest summary

    @np.errstate(all="ignore")
    def add(self, y: Any) -> None:
        if len(y := y[np.isfinite(y)]):
            self.total, self.count = self.total + float(y.sum()), self.count + len(y)
            self.low, self.high = min(self.low, float(y.min())), max(self.high, float(y.max()))

    def has_sum(self, y: float, mark: str) -> bool:
        """Of all, or of those since the latest summary. One that is no outlier must be named so."""
        largest = max(-self.low, self.high)
        miss = min(abs(y - self.total), abs(y - (self.total - self.summed)))
        is_close = self.count > 1 and miss <= ROUNDING * max(abs(y), largest)
        return is_close and (abs(y) > largest or "total" in mark)

    @np.errstate(all="ignore")
    def has_mean_or_extreme(self, y: float, mark: str) -> bool:
        if self.low < y < self.high:
            means = np.rint(self.total * _SCALES / self.count) / _SCALES
            return any(abs(y - means) < 1e-9 * max(-self.low, self.high))
        extreme = {"min": self.low, "max": self.high}.get(mark[:3])
        return self.low < self.high and y == extreme


class Totals:
    """Takes the tables of one file or feed, in order."""

    def __init__(self, file: str, roles: Roles, findings: Findings) -> None:
        self._file, self._target, self._findings = file, fold(roles.target or ""), findings
        self._key = roles.key and fold(roles.key)
        self._above, self._has_ended = _Tally(), False
        self._usual: Counter[str] = Counter()  # The marks that readings have had
        self._first_row: pa.Table | None = None

    def left_out_of_file(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        """Each table waits until it is known whether it holds one of the last rows."""
        held: deque[pa.Table] = deque()
        for table in tables:
            held.append(table)
            while sum(map(len, held)) - len(held[0]) >= LAST_ROWS:
                yield self.left_out(held.popleft(), LAST_ROWS)
        while held:
            yield self.left_out(held.popleft(), sum(map(len, held)))

    def left_out(self, table: pa.Table, later: int | None = None) -> pa.Table:
        """The readings. `later` counts the rows to come, which a feed cannot know."""
        self._first_row = self._first_row or table.slice(0, 1)
        key = self._key if later is None else None  # Someone waits for each key's answers.
        y, marks = _targets(table, self._target), _marks(table, self._usual, key)
        n, start, summaries = len(y), 0, list[int]()
        last = range(n if later is None else max(n + later - LAST_ROWS, 0), n)
        for at, mark in self._suspects(marks, last):
            self._above.add(y[start:at])
            row, value = table.slice(at, 1), float(y[at])
            if mark not in ("", NO_DATE) and not self._above.count:
                is_summary = _is_sum_of(value, np.delete(y, [*marks]), has_more=bool(later))
            elif at in last:
                is_summary = self._closes(value, mark, row)
            else:
                is_summary = self._above.has_sum(value, mark)
            start = at + is_summary
            summaries += [at] if is_summary else []
            self._record(row, mark, is_summary)
        self._above.add(y[start:])
        return table.filter(~np.isin(np.arange(n), summaries)) if summaries else table

    def _suspects(self, marks: dict[int, str], last: range) -> Iterator[tuple[int, str]]:
        """The marked rows and the last. A mark that readings have had counts no longer."""
        for at in sorted({*marks, *last}):
            mark = marks.get(at, "")
            if mark and self._usual[mark] < (PATIENCE if mark == NO_DATE else 1):
                yield at, mark
            elif at in last:
                yield at, ""

    def _closes(self, y: float, mark: str, row: pa.Table) -> bool:
        """Whether one of a file's last rows is a summary.

        Here a mean or an extreme counts too, and a sum of many needs no mark if there are no dates.
        Whatever follows the summary of the whole table belongs to it.
        """
        above = self._above
        if mark or _has_a_word_for_a_number(row, self._first_row):
            is_summary = above.has_sum(y, mark) or above.has_mean_or_extreme(y, mark)
        elif any(map(pa.types.is_temporal, row.schema.types)):
            return False
        else:
            is_summary = above.count >= FEWEST_TERMS and above.has_sum(y, mark)
        self._has_ended |= is_summary and not above.summed and "sub" not in mark
        return is_summary or self._has_ended

    def _record(self, row: pa.Table, mark: str, is_summary: bool) -> None:
        if is_summary:
            self._above.summed = self._above.total
            shown = ",".join(str(cell[0]) for cell in row.columns if not cell.null_count)
            return self._findings.left_out(self._file, "a summary of other rows", f"{shown!r:.80}")
        self._usual[mark] += 1
        if mark not in ("", NO_DATE):
            doubt = f"Taking the rows of {self._file} that are labelled {mark!r} for readings"
            self._findings.note(f"label {mark}", f"{doubt}. If they sum up others, delete them")


def _is_sum_of(y: float, below: Any, has_more: bool) -> bool:
    """Of the readings below it. If more are to come, it need only exceed their sum so far."""
    (tally := _Tally()).add(below)
    if has_more and abs(y) > abs(tally.total):
        tally.total = y
    return tally.has_sum(y, "")


def _marks(table: pa.Table, usual: Counter[str], key: str | None) -> dict[int, str]:
    """By row, its label, or NO_DATE. The column `key` has no labels."""
    marks: dict[int, str] = {}
    kinds = table.schema.types
    dates = [table[at] for at, kind in enumerate(kinds) if pa.types.is_temporal(kind)]
    if dates and all(column.null_count for column in dates):
        is_undated = np.all([column.is_null() for column in dates], axis=0)
        marks = dict.fromkeys(np.flatnonzero(is_undated).tolist(), NO_DATE)
    words = (at for at, kind in enumerate(kinds) if kind == pa.string())
    for column in (table[at] for at in words if not key or fold(table.field(at).name) != key):
        if len(texts := pc.unique(column).drop_null()) > FEW_TEXTS:
            texts = texts.filter(pc.match_substring_regex(texts, f"(?i)^{SUMMARY.pattern}"))
        found = {text: m[0].lower() for text in texts.to_pylist() if (m := SUMMARY.match(text))}
        if new := [text for text, label in found.items() if not usual[label]]:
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


def _targets(table: pa.Table, target: str) -> Any:
    for at, name in enumerate(table.column_names):
        if fold(name) == target:
            with contextlib.suppress(TypeError, ValueError):  # Which is reported in its turn
                column = table[at]
                return (
                    column.to_numpy() if column.type == pa.float64() else numbers_of(column, name)
                )
    return np.full(len(table), np.nan)
