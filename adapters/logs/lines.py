"""From a text file's bytes, as they come, to rows of cells."""

import codecs
import csv
import io
import re
from collections.abc import Iterator

from .delimited import Block, Delimited
from .findings import Findings
from .jsonlines import JsonLines
from .options import TextOptions

MAX_LINE = 2**24  # Characters
_JSON_ARRAY = re.compile(r"\s*\[\s*\{")


class LineParser:
    """Reads one file or pipe. A line waits until its end has come."""

    def __init__(self, file: str, options: TextOptions, wanted: set[str], findings: Findings):
        self.delimited = Delimited(file, options, wanted, findings)
        self._json: JsonLines | None = None
        self._file, self._findings, self._encoding = file, findings, options.encoding
        decoder = codecs.getincrementaldecoder(options.encoding)
        self._decoder = io.IncrementalNewlineDecoder(
            decoder("replace" if findings.is_live else "strict"), translate=True
        )
        self._half, self._is_too_long = "", False  # Of the line that has not ended
        self._lines, self._has_begun = 0, False
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))

    @property
    def format(self) -> str:
        return "jsonl" if self._json else "csv"

    @property
    def has_half_a_line(self) -> bool:
        return bool(self._half)

    def feed(self, data: bytes, is_last: bool = False) -> Iterator[Block]:
        lines = self._whole_lines(data, is_last)
        if self._json is None and self.delimited.heading is None:
            self._choose_format(lines)
        self._lines += len(lines)
        if lines or is_last:
            yield from (self._json or self.delimited).take(lines, is_last)

    def drop_half_a_line(self) -> None:
        self._half = ""

    def _whole_lines(self, data: bytes, is_last: bool) -> list[str]:
        try:
            text = self._decoder.decode(data, is_last).replace("\ufeff", "")
        except UnicodeError:
            raise self._not_text() from None
        if self._is_too_long:
            text = text[text.find("\n") :] if "\n" in text else ""
            self._is_too_long = not text
        lines = io.StringIO(text).readlines() or [""]
        lines[0] = self._half + lines[0]
        if len(lines[0]) > MAX_LINE:
            self._bad(0, f"it is longer than {MAX_LINE:,} characters, the limit")
            self._is_too_long = not lines[0].endswith("\n")
            lines[0] = "" if self._is_too_long else "\n"
        self._half = "" if lines[-1].endswith("\n") or (is_last and lines[-1]) else lines.pop()
        if self._findings.is_live:
            for at in [at for at, line in enumerate(lines) if "\ufffd" in line]:
                if self._lines + at == 0 and not self.delimited.inherited:
                    raise self._not_text()
                self._bad(at, f"it is not {self._encoding} text: see --encoding")
                lines[at] = "\n"
        return lines

    def _choose_format(self, lines: list[str]) -> None:
        starts = [line.lstrip()[:1] for line in lines if line.strip()]
        is_first, self._has_begun = not self._has_begun, self._has_begun or bool(starts)
        if is_first and _JSON_ARRAY.match("".join(lines[:2])):
            raise ValueError(f"{self._file} is one JSON array. Write it with one object a line")
        # A live feed may be joined in the middle of a line.
        if "{" in starts[: 2 if self._findings.is_live else is_first]:
            self._json = JsonLines(self._file, self._findings)
            earlier = self.delimited.held_lines()
            lines[:0] = earlier
            self._lines -= len(earlier)

    def _bad(self, at: int, cause: str) -> None:
        self._findings.bad_line(f"{self._file}, line {self._lines + at + 1}", cause)

    def _not_text(self) -> ValueError:
        return ValueError(
            f"{self._file} is not Arrow, Parquet, Excel or {self._encoding} text. If it is text in "
            "another encoding, name that with --encoding, such as cp1252 or utf-16"
        )
