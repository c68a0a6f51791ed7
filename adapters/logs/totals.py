"""Leaving out a file's closing rows, such as Total and Average. No row is judged by its values."""

import re
from collections import deque
from collections.abc import Iterator

import pyarrow as pa

from .findings import Findings
from .names import fold

LAST_ROWS = 16  # That may close a file
SUMMARY = re.compile(
    r"(?i)((grand|sub|daily|monthly)[- ]?)?(totals?|sum|summe|gesamt|somme|suma|totaal|totale|合计"
    r"|mean|average|avg|mittelwert|moyenne|median|min(imum)?|max(imum)?|count|st(d|dev|d dev))\b"
)
QUARTILE = re.compile(r"(25|50|75)%")  # In the summary that pandas gives
_LABEL = re.compile(rf"{SUMMARY.pattern}|{QUARTILE.pattern}")
_ALSO_NAMES = {"min", "max", "25%", "50%", "75%"}  # These close a file only beside another label.


class Totals:
    """A key is no label, since someone waits for each key's answers."""

    def __init__(self, key: str | None, findings: Findings) -> None:
        self._key, self._findings = key and fold(key), findings
        self._usual: set[str] = set()  # The labels that readings have had

    def left_out(self, file: str, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        """One file's readings. A table waits until it is known to hold none of the last rows."""
        held: deque[pa.Table] = deque()
        for table in tables:
            held.append(table)
            while sum(map(len, held)) - len(held[0]) >= LAST_ROWS:
                self._take_for_readings(file, self._labels(held[0]))
                yield held.popleft()
        labels = [label for table in held for label in self._labels(table)]
        stop = self._count_readings(labels)
        self._take_for_readings(file, labels[:stop])
        for table in held:
            self._findings.rows_left_out(file, "a summary of other rows", table[stop:])
            yield table[:stop]
            stop = max(stop - len(table), 0)

    def _count_readings(self, labels: list[str]) -> int:
        stop = len(labels)
        while stop and labels[stop - 1] not in {"", *self._usual, *labels[: stop - 1]}:
            stop -= 1
        return stop if stop and {*labels[stop:]} - _ALSO_NAMES else len(labels)

    def _take_for_readings(self, file: str, labels: list[str]) -> None:
        for label in sorted({*labels} - {""} - self._usual):
            self._usual.add(label)
            doubt = f"Taking the rows labelled {label!r} of {file} for readings"
            self._findings.note(f"label {label}", f"{doubt}. If they are none, see --skip")

    def _labels(self, table: pa.Table) -> list[str]:
        """For each row, its word for a summary, or nothing."""
        labels = [""] * len(table)
        for field, column in zip(table.schema, table.columns):
            if field.type == pa.string() and fold(field.name) != self._key:
                words = {t: fold(t).rstrip(":") for t in column.unique().drop_null().to_pylist()}
                if found := {t: word for t, word in words.items() if _LABEL.fullmatch(word)}:
                    labels = [found.get(t, label) for t, label in zip(column.to_pylist(), labels)]
        return labels
