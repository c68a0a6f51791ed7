"""JSON Lines as rows of text cells, with nested fields by dotted name."""

import json
from collections.abc import Iterator
from typing import Any

from .block import JSON, MAX_COLUMNS, Block
from .findings import Findings

BLOCK_CELLS = 2**20
# Numbers stay as they were written, since some devices quote theirs and others do not.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
_STRINGS = {str, type(None)}


class JsonLines:
    """Takes one file's lines as they come. Its columns are the fields seen so far."""

    def __init__(self, file: str, findings: Findings) -> None:
        self._file, self._findings = file, findings
        self._fields: dict[str, None] = {}  # An ordered set
        self._done = 0

    def take(self, lines: list[str], is_last: bool) -> Iterator[Block]:
        rows: dict[int, dict[str, str]] = {}  # By line
        for line in lines:
            self._done += 1
            try:
                if text := line.strip():
                    rows[self._done] = self._row(text)
            except (ValueError, RecursionError) as error:
                self._report(line, getattr(error, "msg", error))
            if len(rows) * len(self._fields) > BLOCK_CELLS:
                yield self._block(rows)
                rows = {}
        if rows:
            yield self._block(rows)

    def _block(self, rows: dict[int, dict[str, str]]) -> Block:
        columns = ([row.get(field) for row in rows.values()] for field in self._fields)
        return Block.of([*self._fields], columns, [*rows], JSON)

    def _row(self, line: str) -> dict[str, str]:
        record, end = _DECODER.raw_decode(line)
        if end < len(line) or type(record) is not dict:
            raise ValueError("it is not an object")
        is_flat = _STRINGS.issuperset(map(type, record.values()))
        row = record if is_flat else self._flat(record, "")
        if "\\u" in line:  # Half a surrogate pair is no text.
            "".join([*row, *row.values()]).encode()
        if not row.keys() <= self._fields.keys():
            if len(self._fields | row) > MAX_COLUMNS:
                raise ValueError(f"it takes the log past {MAX_COLUMNS:,} fields, the limit")
            self._fields |= dict.fromkeys(row)
        return row

    def _flat(self, record: dict[str, Any], prefix: str) -> dict[str, str]:
        row = {}
        for field, value in record.items():
            if isinstance(value, str):
                row[prefix + field] = value
            elif isinstance(value, dict):
                row |= self._flat(value, f"{prefix}{field}.")
            elif isinstance(value, list):
                self._findings.note("lists", f"Leaving out lists, such as {prefix + field!r:.80}")
            else:
                row[prefix + field] = "" if value is None else str(value).lower()
        return row

    def _report(self, line: str, why: object) -> None:
        if line.endswith("\n") or self._done == 1:
            cause = f"{line.strip()!r:.80} is no row of JSON Lines ({why})"
            self._findings.bad_line(f"{self._file}, line {self._done}", cause)
        else:
            self._findings.cut_short(self._file)
