"""Leaving out the rows that sum up a table of any format.

A summary is a marked row whose target follows from the readings above it. The mark is a label such
as Total, a word among numbers, or the lack of a date. It counts only until a reading has had it.
"""

import contextlib
import re
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamlwr.inputs.frames import numbers_of

from .findings import Findings
from .names import Roles, fold

LAST_ROWS = 8  # As describe() gives. Elsewhere only a sum counts: readings often equal a mean.
FEWEST_TERMS = 5  # Of a sum that has no mark. With fewer it could be chance.
ROUNDING = 1e-3
NO_DATE, WORD = "no date", "a word among numbers"
_SCALES = 10.0 ** np.arange(1, 16)  # A mean is rounded to some number of decimals.
SUMMARY = re.compile(
    r"(?i)((grand|sub|daily|monthly)[- ]?)?(totals?|sum|summe|gesamt|somme|suma|totaal|totale|合计"
    r"|mean|average|avg|mittelwert|moyenne|median|min(imum)?|max(imum)?|count|st(d|dev|d dev))\b"
)
QUARTILE = re.compile(r"(25|50|75)%")  # In the summary that pandas gives
_LABEL = re.compile(f"{SUMMARY.pattern}|{QUARTILE.pattern}")


class Totals:
    """Takes the tables of one file or feed, in order."""

    def __init__(self, file: str, roles: Roles, findings: Findings) -> None:
        self._file, self._findings = file, findings
        self._target, self._key = fold(roles.target or ""), roles.key and fold(roles.key)
        self._total, self._count, self._low, self._high = 0.0, 0, np.inf, -np.inf  # Of the readings
        self._summed = 0.0  # The total at the latest summary
        self._has_closed = False  # Whether that was among the last rows
        self._usual: set[str] = set()  # The marks that readings have had
        self._numbered: dict[str, bool] = {}  # Whether each column of text began with a number

    def left_out_of_file(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        """Each table waits until it is known whether it holds one of the last rows."""
        held: deque[pa.Table] = deque()
        for table in tables:
            held.append(table)
            while sum(map(len, held)) - len(held[0]) >= LAST_ROWS:
                yield self.left_out(held.popleft())
        while held:
            yield self.left_out(held.popleft(), sum(map(len, held)))

    @np.errstate(all="ignore")
    def left_out(self, table: pa.Table, later: int = LAST_ROWS) -> pa.Table:
        """The readings. `later` counts the rows to come, which a feed cannot know."""
        y, marks, start = _targets(table, self._target), self._marks(table), 0
        is_out, last = np.zeros(len(y), bool), range(max(len(y) + later - LAST_ROWS, 0), len(y))
        is_dated = any(map(pa.types.is_temporal, table.schema.types))
        for at in sorted({*marks, *(() if is_dated else last)}):
            self._add(y[start:at])
            mark = "" if marks.get(at) in self._usual else marks.get(at, "")
            if SUMMARY.match(mark) and not self._count:
                has_more = later > 0 and not self._findings.is_live
                is_out[at] = _is_sum_of(y[at], np.delete(y, [*marks]), has_more)
            elif mark or (at in last and not is_dated):
                is_out[at] = self._sums_up(y[at], mark, at in last)
            if is_out[at]:
                self._summed, self._has_closed = self._total, at in last and self._count > 0
                self._findings.rows_left_out(self._file, "a summary of other rows", table[at:][:1])
            elif SUMMARY.match(mark) or (at in last and (mark == WORD or self._has_closed)):
                which = f"rows labelled {mark!r}" if SUMMARY.match(mark) else "last rows"
                doubt = f"Taking the {which} of {self._file} for readings"
                self._findings.note(which, f"{doubt}. If they are none, see --skip")
            self._usual |= set() if is_out[at] else {mark}
            start = at + is_out[at]
        self._add(y[start:])
        return table.filter(~is_out) if is_out.any() else table

    def _add(self, y: Any) -> None:
        if len(y := y[np.isfinite(y)]):
            self._total, self._count = self._total + y.sum(), self._count + len(y)
            self._low, self._high = min(self._low, y.min()), max(self._high, y.max())

    def _sums_up(self, y: float, mark: str, is_last: bool) -> bool:
        """A sum is of all readings, or of those since the latest summary."""
        if mark and self._has_closed:
            return True
        largest = max(-self._low, self._high)
        miss = min(abs(y - self._total), abs(y - self._total + self._summed))
        if self._count >= (2 if mark else FEWEST_TERMS) and miss <= ROUNDING * max(abs(y), largest):
            return abs(y) > largest or "total" in mark  # One that is no outlier must be named so.
        if not ((mark or self._has_closed) and is_last and self._low < self._high):
            return False
        means = np.rint(self._total * _SCALES / self._count) / _SCALES
        is_named = y == {"min": self._low, "max": self._high, "cou": self._count}.get(mark[:3])
        return is_named or any(abs(y - means) < 1e-9 * largest)

    def _marks(self, table: pa.Table) -> dict[int, str]:
        """By row. A key is no label, since someone waits for each key's answers."""
        marks: dict[int, str] = {}
        kinds = table.schema.types  # Taking out every column would slow a feed.
        dates = [table[at] for at, kind in enumerate(kinds) if pa.types.is_temporal(kind)]
        if dates and NO_DATE not in self._usual and all(column.null_count for column in dates):
            is_undated = np.all([column.is_null() for column in dates], axis=0)
            marks = dict.fromkeys(np.flatnonzero(is_undated).tolist(), NO_DATE)
        for place in (at for at, kind in enumerate(kinds) if kind == pa.string()):
            if fold(name := table.field(place).name) != self._key:
                column = table[place]
                found = self._labels(name, pc.unique(column).drop_null().to_pylist())
                for at, text in enumerate(column.to_pylist() if found else ()):
                    marks |= {at: found[text]} if text in found else {}
        return marks

    def _labels(self, column: str, texts: list[str]) -> dict[str, str]:
        found = {text: label[0].lower() for text in texts if (label := _LABEL.match(text))}
        if texts and self._numbered.setdefault(column, texts[0][:1].isdigit()):
            found = dict.fromkeys(filter(str.isalpha, texts), WORD) | found
        return {text: mark for text, mark in found.items() if mark not in self._usual}


def _is_sum_of(y: float, below: Any, has_more: bool) -> bool:
    """Of the readings below it. If more are to come, it need only exceed their sum so far."""
    below = below[np.isfinite(below)]
    is_sum = abs(y - below.sum()) <= ROUNDING * abs(y) or (has_more and abs(y) > abs(below.sum()))
    return bool(is_sum and len(below) > 1 and abs(y) > abs(below).max())


def _targets(table: pa.Table, target: str) -> Any:
    for at, name in enumerate(table.column_names):
        if fold(name) == target:
            with contextlib.suppress(TypeError, ValueError):  # Which is reported in its turn
                return numbers_of(table[at], name)
    return np.full(len(table), np.nan)
