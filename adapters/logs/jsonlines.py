"""JSON Lines as rows of text cells, with nested fields by dotted name.

Arrow's own reader refuses a field whose type changes, as from 1.5 to "ERR", and Python's NaN.
"""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from .block import JSON, MAX_COLUMNS, Block
from .findings import Findings

BLOCK_CELLS = 2**20
# Numbers stay as they were written, since some devices quote theirs and others do not.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
_CELLS = {str, type(None)}


class JsonLines:
    """Takes one file's lines as they come. Its columns are the fields seen so far."""

    def __init__(self, file: str, findings: Findings) -> None:
        self._file, self._findings, self._done = file, findings, 0
        self._fields: dict[str, pa.DataType] = {}

    def take(self, lines: list[str], is_last: bool) -> Iterator[Block]:
        rows: dict[int, dict[str, Any]] = {}  # By line
        for at, line in enumerate(lines, 1):
            self._done += 1
            try:
                if text := line.strip():
                    rows[self._done] = self._row(text)
            except (ValueError, RecursionError) as error:
                if line.endswith("\n") or self._done == 1:
                    why = getattr(error, "msg", error)
                    cause = f"{text!r:.80} is no row of JSON Lines ({why})"
                    self._findings.bad_line(f"{self._file}, line {self._done}", cause)
                else:
                    self._findings.cut_short(self._file)
            if rows and (at == len(lines) or len(rows) * len(self._fields) > BLOCK_CELLS):
                cells = pa.array(rows.values(), pa.struct(self._fields))
                yield Block(pa.RecordBatch.from_struct_array(cells), [*rows], JSON)
                rows = {}

    def _row(self, line: str) -> dict[str, Any]:
        row, end = _DECODER.raw_decode(line)
        if end < len(line) or type(row) is not dict:
            raise ValueError("it is not an object")
        if not _CELLS.issuperset(map(type, row.values())):
            row = dict(self._flat(row, ""))
        if "\\u" in line:  # Half a surrogate pair is no text.
            json.dumps(row, ensure_ascii=False).encode()
        if not row.keys() <= self._fields.keys():
            if len(self._fields | row) > MAX_COLUMNS:
                raise ValueError(f"it takes the log past {MAX_COLUMNS:,} fields, the limit")
            self._fields |= dict.fromkeys(row, pa.string())
        return row

    def _flat(self, record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for field, value in record.items():
            if isinstance(value, dict):
                yield from self._flat(value, f"{prefix}{field}.")
            elif isinstance(value, list):
                self._findings.note("lists", f"Leaving out lists, such as {prefix + field!r:.80}")
            else:
                yield prefix + field, str(value).lower() if isinstance(value, bool) else value
