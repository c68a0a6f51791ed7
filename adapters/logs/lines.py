"""From a text file's bytes, as they come, to rows of cells."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator

from .block import Block
from .delimited import Delimited
from .findings import Findings
from .jsonlines import JsonLines
from .options import TextOptions

MAX_LINE = 2**24  # Characters
_JSON_OBJECT = re.compile(r'\s*\{\s*(["}]|$)')
_JSON_ARRAY = re.compile(r"\s*\[\s*\{")


class LineParser:
    """Reads one file or pipe. A line waits until its end has come."""

    def __init__(self, file: str, options: TextOptions, wanted: set[str], findings: Findings):
        self.delimited = Delimited(file, options, wanted, findings)
        self._json: JsonLines | None = None
        self._file, self._findings, self._encoding = file, findings, options.encoding
        decoder = codecs.getincrementaldecoder(options.encoding)
        errors = "backslashreplace" if findings.is_live else "strict"  # A feed has to go on.
        self._decoder = io.IncrementalNewlineDecoder(decoder(errors), translate=True)
        self._half, self._is_too_long = "", False  # Of the line that has not ended
        self._lines = 0
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))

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

    def read(self, chunks: Iterable[bytes], is_cut: Callable[[], bool] = bool) -> Iterator[Block]:
        """All of a source. If it turns out to be cut off, a line that has not ended is dropped."""
        data = None
        for data in chunks:
            yield from self.feed(data)
        if is_cut():
            self._half = ""
        if data is not None:
            yield from self.feed(b"", is_last=True)

    def _whole_lines(self, data: bytes, is_last: bool) -> list[str]:
        try:
            text = self._decoder.decode(data, is_last).replace("\ufeff", "")
        except UnicodeError:
            raise ValueError(
                f"{self._file} is not Arrow, Parquet, Excel or {self._encoding} text. If it is "
                "text in another encoding, name that with --encoding, such as cp1252 or utf-16"
            ) from None
        if self._is_too_long:
            text = text[text.find("\n") :] if "\n" in text else ""
            self._is_too_long = not text
        lines = io.StringIO(text).readlines() or [""]
        lines[0] = self._half + lines[0]
        if len(lines[0]) > MAX_LINE:
            cause = f"it is longer than {MAX_LINE:,} characters, the limit"
            self._findings.bad_line(f"{self._file}, line {self._lines + 1}", cause)
            self._is_too_long = not lines[0].endswith("\n")
            lines[0] = "" if self._is_too_long else "\n"
        self._half = "" if lines[-1].endswith("\n") or (is_last and lines[-1]) else lines.pop()
        return lines

    def _choose_format(self, lines: list[str]) -> None:
        """By the first two lines, since a live feed may be joined in the middle of one."""
        earlier = self.delimited.held
        first = list(itertools.islice(filter(str.strip, itertools.chain(earlier, lines)), 2))
        if _JSON_ARRAY.match("".join(first)):
            raise ValueError(f"{self._file} is one JSON array. Write it with one object a line")
        if any(map(_JSON_OBJECT.match, first)):
            self._json = JsonLines(self._file, self._findings)
            lines[:0] = earlier
            self._lines -= len(earlier)
