"""From a text file's bytes, as they come, to rows of cells."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator

from . import cells
from .block import Block
from .delimited import Delimited
from .findings import Findings
from .heading import HEAD_LINES, SAMPLED_ROWS, Heading, find_heading
from .jsonlines import JsonLines
from .names import Roles
from .options import TextOptions

MAX_LINE = 2**24  # Characters
_JSON_OBJECT = re.compile(r'\s*\{\s*(["}]|$)')
_JSON_ARRAY = re.compile(r"\s*\[\s*\{")


class LineParser:
    """Reads one file or pipe. A line waits until its end has come, and the format is known."""

    def __init__(
        self, file: str, options: TextOptions, roles: Roles, wanted: set[str], findings: Findings
    ):
        self.heading: Heading | None = None  # A rotated file may lack one, and is given the last.
        self.half_line = ""
        self._file, self._options, self._wanted, self._findings = file, options, wanted, findings
        self._roles = roles
        self._format: Delimited | JsonLines | None = None
        self._held: list[str] = []
        self._count, self._is_too_long = 0, False
        decoder = codecs.getincrementaldecoder(options.encoding)
        errors = "backslashreplace" if findings.is_live else "strict"  # A feed has to go on.
        self._decoder = io.IncrementalNewlineDecoder(decoder(errors), translate=True)
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))

    def feed(self, data: bytes, is_last: bool = False) -> Iterator[Block]:
        if (lines := self._whole_lines(data, is_last)) or is_last:
            self._held += lines
            self._count += len(lines)
            self._format = self._format or self._json_lines() or self._delimited(is_last)
            if self._format:
                lines, self._held = self._held, []
                yield from self._format.take(lines, is_last)

    def read(self, chunks: Iterable[bytes], is_cut: Callable[[], bool] = bool) -> Iterator[Block]:
        """All of a source. If it turns out to be cut off, a line that has not ended is dropped."""
        data = None
        for data in chunks:
            yield from self.feed(data)
        if is_cut():
            self.half_line = ""
        if data is not None:
            yield from self.feed(b"", is_last=True)

    def _whole_lines(self, data: bytes, is_last: bool) -> list[str]:
        try:
            text = self._decoder.decode(data, is_last).replace("\ufeff", "")
        except UnicodeError:
            raise self._not_text() from None
        lines = io.StringIO(text).readlines() or [""]
        lines[0] = self.half_line + lines[0]
        if len(lines[0]) > MAX_LINE and not self._is_too_long:
            cause = f"it is longer than {MAX_LINE:,} characters, the limit"
            self._findings.bad_line(f"{self._file}, line {self._count + 1}", cause)
            self._is_too_long = True
        if self._is_too_long:
            self._is_too_long = not lines[0].endswith("\n")
            lines[0] = "" if self._is_too_long else "\n"
        self.half_line = "" if lines[-1].endswith("\n") or (is_last and lines[-1]) else lines.pop()
        return lines

    def _not_text(self) -> ValueError:
        return ValueError(
            f"{self._file} is not Arrow, Parquet, Excel or {self._options.encoding} text. If it "
            "is in another encoding, name that with --encoding, such as cp1252 or utf-16. If it "
            "is compressed, unpack it"
        )

    def _json_lines(self) -> JsonLines | None:
        """By the first two lines, since a live feed may be joined in the middle of one."""
        first = list(itertools.islice(filter(str.strip, self._held), 2))
        if _JSON_ARRAY.match("".join(first)):
            raise ValueError(f"{self._file} is one JSON array. Write it with one object a line")
        if not any(map(_JSON_OBJECT.match, first)):
            return None
        return JsonLines(self._file, self._findings)

    def _delimited(self, is_last: bool) -> Delimited | None:
        """A live feed cannot wait for a long look, so it takes the first header with readings."""
        is_all, is_live = is_last or len(self._held) >= HEAD_LINES, self._findings.is_live
        if not is_all and not is_live:
            return None
        if (heading := find_heading(self._held, self._options, self._roles, self._wanted)) is None:
            if (names := self._options.names) and is_all:
                raise ValueError(
                    f"--names has {len(names)} names, but no reading of {self._file} has as many"
                )
            if is_live:
                return None
            raise ValueError(f"{self._file} has no header row")
        enough = 1 if heading.is_wanted or not self._wanted else SAMPLED_ROWS
        if self.heading and not heading.is_wanted and cells.has_number(heading.names):
            heading = self.heading._replace(lines=0)
        elif not is_all and heading.readings < enough:
            return None
        is_sound = heading.is_wanted and "".join(heading.names).strip("\0").isprintable()
        if not is_sound and "\0" in "".join(self._held[: heading.lines]):
            raise self._not_text()  # A feed may have bad bytes, but it needs a header.
        if self._options.names and heading.lines:
            self._findings.note("names", f"Reading {self._file} from line {heading.lines + 1}")
        self.heading, self._held = heading, self._held[heading.lines :]
        return Delimited(self._file, heading, self._options.skip_pattern(), self._findings)
