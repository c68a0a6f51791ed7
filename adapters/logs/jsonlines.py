"""JSON Lines as rows of text cells, with nested fields by dotted name."""

import json
from collections.abc import Iterator
from typing import Any

from .delimited import MAX_COLUMNS, Block
from .findings import Findings

BLOCK_CELLS = 2**20
# Numbers stay as they were written, since some devices quote theirs and others do not.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


class JsonLines:
    """Takes one file's lines as they come. Its columns are the fields seen so far."""

    def __init__(self, file: str, findings: Findings) -> None:
        self._file, self._findings = file, findings
        self._names: dict[str, str] = {}  # Each with an empty cell
        self._done = 0

    def take(self, lines: list[str], is_last: bool) -> Iterator[Block]:
        rows: list[dict[str, str]] = []
        numbers: list[int] = []
        for number, line in enumerate(lines, self._done + 1):
            if (row := self._row(line, number)) is not None:
                rows.append(row)
                numbers.append(number)
            if len(rows) * len(self._names) > BLOCK_CELLS:
                yield self._block(rows, numbers)
                rows, numbers = [], []
        self._done += len(lines)
        if rows:
            yield self._block(rows, numbers)

    def _block(self, rows: list[dict[str, str]], numbers: list[int]) -> Block:
        return Block(tuple(self._names), [[*(self._names | row).values()] for row in rows], numbers)

    def _row(self, line: str, number: int) -> dict[str, str] | None:
        if not line.strip():
            return None
        try:
            record = _DECODER.decode(line)
            if not isinstance(record, dict):
                raise ValueError("it is not an object")
            row = self._flat(record, "", {})
            if "\\u" in line:  # Half a surrogate pair is no text.
                "".join([*row, *row.values()]).encode()
            if not row.keys() <= self._names.keys():
                if len(self._names | row) > MAX_COLUMNS:
                    raise ValueError(f"it takes the log past {MAX_COLUMNS:,} fields, the limit")
                self._names |= dict.fromkeys(row, "")
            return row
        except (ValueError, RecursionError) as error:
            if line.endswith("\n") or number == 1:
                cause = (
                    f"{line.strip()!r:.80} is no row of JSON Lines ({getattr(error, 'msg', error)})"
                )
                self._findings.bad_line(f"{self._file}, line {number}", cause)
            else:
                cut = f"the last line of {self._file} is cut short, and was left out"
                self._findings.problems.append(cut)
            return None

    def _flat(self, record: dict[str, Any], prefix: str, row: dict[str, str]) -> dict[str, str]:
        for field, value in record.items():
            if isinstance(value, str):
                row[prefix + field] = value
            elif isinstance(value, dict):
                self._flat(value, f"{prefix}{field}.", row)
            elif isinstance(value, list):
                self._findings.note("lists", f"Leaving out lists, such as {prefix + field!r:.80}")
            else:
                row[prefix + field] = "" if value is None else str(value).lower()
        return row
