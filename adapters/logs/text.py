"""Reading CSV and TSV as loggers and spreadsheets save them."""

import contextlib
import functools
import io
import itertools
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from . import cells
from .clock import SECONDS_IN
from .heading import Heading, find_heading
from .ipc import zero_tail
from .names import fold, listed

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".lz4": "lz4", ".zst": "zstd"}
HEAD_LINES = 200


@dataclass(frozen=True)
class TextOptions:
    """What a text file cannot always tell."""

    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    encoding: str = "utf-8"
    missing: Sequence[str] = ()  # Further words for a missing value
    categories: Sequence[str] = ()  # Columns to keep as text, whatever they look like
    time_format: str | None = None  # Of the time column, as for strptime
    time_unit: str | None = None  # Of a time that is a bare number

    def __repr__(self) -> str:
        """Checkpoints know a way of reading by this text, so unset time options stay out of it."""
        shown = vars(self) | {n: tuple(listed(vars(self)[n])) for n in ("missing", "categories")}
        kept = (f"{n}={v!r}" for n, v in shown.items() if v or not n.startswith("time_"))
        return f"TextOptions({', '.join(kept)})"

    def __post_init__(self) -> None:
        for name in ("missing", "categories"):
            given = getattr(self, name)
            words = [given] if isinstance(given, str | int | float) else given
            object.__setattr__(self, name, tuple(map(str, words)))
        if self.delimiter is not None and len(self.delimiter.encode()) != 1:
            raise ValueError(f"the delimiter must be one character, not {self.delimiter!r}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"the decimal mark must be . or , and not {self.decimal!r}")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise ValueError(f"the date order must be dmy, mdy or ymd, not {self.date_order!r}")
        if self.time_unit not in (None, *SECONDS_IN):
            units = ", ".join(SECONDS_IN)
            raise ValueError(f"the time unit must be one of {units}, not {self.time_unit!r}")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"there is no encoding {self.encoding!r}") from None


class TextReader:
    """Reads the text files of one log. What a column holds is settled once, for all of them."""

    def __init__(
        self,
        options: TextOptions,
        named: Sequence[str],
        time: str | None,
        key: str | None,
        all_used: bool,
    ) -> None:
        self.options = options
        self.files: list[Path] = []
        self.problems: list[str] = []
        self._named, self._all_used = {fold(name) for name in named}, all_used
        texts = (*options.categories, *listed(options.categories), key)
        self._kinds = {fold(name): "text" for name in texts if name}
        if options.time_format and time:
            self._kinds[fold(time)] = "text"
        self._missing = [*options.missing, *listed(options.missing)]
        self._time = fold(time or "")
        self._orders: dict[str, str | None] = {}

    def read(self, path: Path) -> Iterator[tuple[pa.Table, float]]:
        """Typed tables, each with the share of the file that is done."""
        if (size := _sound_size(path)) < path.stat().st_size:
            self.problems.append(
                f"{path} ends in zeros: its writer did not finish, so rows may be lost"
            )
        if not size:
            return
        heading, rows = self._heading(path), 0
        decimal: str | None = self.options.decimal
        if heading.units:
            units = ", ".join(filter(None, itertools.chain(*heading.units)))
            logging.getLogger("streamlwr").info("Skipping the units in %s: %s.", path, units)
        for table, done in self._strings(path, heading, self.problems):
            words = {
                name: cells.without_missing(table[name], self._missing)
                for name in table.column_names
            }
            used = [name for name in words if self._all_used or fold(name) in self._named]
            columns = {}
            try:
                for name, column in words.items():
                    if fold(name) not in self._kinds and column.null_count < len(column):
                        self._kinds[fold(name)] = cells.kind_of(column)
                numeric = {n: words[n] for n in used if self._kinds.get(fold(n)) == "number"}
                decimal = decimal or cells.decimal_mark(numeric, heading.delimiter)
                for name in words:
                    columns[name] = self._convert(
                        name, table[name], words[name], name in used, decimal
                    )
            except cells.BadCell as bad:
                raise ValueError(
                    f"{path}, row {rows + bad.row + 1}, column {bad.column!r}: {bad}"
                ) from None
            rows += len(table)
            yield self._with_whole_times(pa.table(columns)), done

    def _convert(self, name: str, raw: Any, words: Any, used: bool, decimal: str | None) -> Any:
        kind = self._kinds.get(fold(name))
        if kind is None:
            return pa.nulls(len(raw))
        if kind == "date" and not used and self._kinds.get(self._time) in ("date", "number"):
            return raw  # It can be neither the time nor a part of it.
        if kind == "time of day":
            moments = cells.to_dates(
                name, pc.binary_join_element_wise("1970-01-01", words, " "), None
            )
            return moments.cast(pa.time64("us"))
        if kind == "date":
            order = self.options.date_order or self._orders.get(fold(name))
            if order is None and cells.first_undecided_date(words) is not None:
                order = self._orders[fold(name)] = self._date_order(name, words)
            return cells.to_dates(name, words, order)
        if kind == "number" and fold(name) == self._time and cells.are_long_counts(words):
            return words.cast(pa.int64())
        if kind == "number" and used:
            return cells.to_numbers(name, words, decimal or ".")
        if kind == "words" and used:
            cells.check_still_text(name, words)
        return pc.if_else(pc.is_in(raw, pa.array(["", *self._missing])), None, raw)

    def _with_whole_times(self, table: pa.Table) -> pa.Table:
        """Join a lone date column and a lone time of day, under the name that was asked for."""
        dates, times = (
            [field.name for field in table.schema if is_kind(field.type)]
            for is_kind in (pa.types.is_timestamp, pa.types.is_time)
        )
        if len(dates) != 1 or len(times) != 1 or {*map(fold, dates + times)} <= self._named:
            return table
        days = pc.floor_temporal(table[dates[0]], unit="day")
        if not days.equals(table[dates[0]]):
            return table
        moments = pc.add(days, table[times[0]].cast(pa.int64()).cast(pa.duration("us")))
        name = times[0] if fold(times[0]) in self._named else dates[0]
        return table.drop_columns(dates + times).append_column(name, moments)

    def _date_order(self, name: str, words: Any) -> str | None:
        """Look through the whole log, if need be, for a day past the twelfth."""
        ahead = (
            table[found]
            for path in self.files
            if _sound_size(path)
            for table, _ in self._strings(path, self._heading(path), [])
            for found in table.column_names
            if fold(found) == fold(name)
        )
        return next(filter(None, map(cells.date_order, itertools.chain([words], ahead))), None)

    @contextlib.contextmanager
    def _decoding(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (UnicodeError, pa.ArrowInvalid) as error:
            if isinstance(error, pa.ArrowInvalid) and "UTF8" not in str(error):
                raise
            raise ValueError(
                f"{path} is not Arrow, Parquet or {self.options.encoding} text. If it is text in "
                "another encoding, name that with --encoding, such as cp1252 or utf-16"
            ) from None

    def _heading(self, path: Path) -> Heading:
        with self._decoding(path), _open(path) as stream:
            text = io.TextIOWrapper(stream, self.options.encoding, newline="")
            lines = [line.lstrip("\ufeff") for line in itertools.islice(text, HEAD_LINES)]
        heading = find_heading(lines, self.options.delimiter, self._named, self._missing)
        if heading is None:
            raise ValueError(f"{path} has no header row")
        for name, count in Counter(filter(None, heading.names)).items():
            if count > 1:
                raise ValueError(f"{path} has {count} columns named {name!r}")
        return heading

    def _strings(
        self, path: Path, heading: Heading, problems: list[str]
    ) -> Iterator[tuple[pa.Table, float]]:
        """Trimmed cells of the named columns, without empty rows and repeated headers."""
        ragged = []

        def skip_or_stop(row: Any) -> str:
            if not row.text.strip(heading.delimiter + " \t\0\x1a") or row.text.startswith("#"):
                return "skip"
            ragged.append(row)
            return "skip" if len(ragged) == 1 and _is_cut_line(path, row.text) else "error"

        numbers = [str(number) for number in range(len(heading.names))]
        read = pyarrow.csv.ReadOptions(
            skip_rows=heading.lines,
            column_names=numbers,
            encoding=self.options.encoding,
            use_threads=False,
        )
        parse = pyarrow.csv.ParseOptions(
            delimiter=heading.delimiter, newlines_in_values=True, invalid_row_handler=skip_or_stop
        )
        convert = pyarrow.csv.ConvertOptions(default_column_type=pa.string())
        names = [name for name in heading.names if name]
        yield pa.table({name: pa.array([], pa.string()) for name in names}), 0.0
        done, size = 0, path.stat().st_size
        try:
            with (
                self._decoding(path),
                _open(path) as stream,
                pyarrow.csv.open_csv(stream, read, parse, convert) as reader,
            ):
                for batch in reader:
                    _check_quotes(path, batch, heading)
                    done += batch.nbytes - 3 * batch.num_rows * batch.num_columns
                    kept = [
                        pc.utf8_trim_whitespace(c)
                        for c, name in zip(batch.columns, heading.names)
                        if name
                    ]
                    yield _without_fillers(pa.table(kept, names=names), heading), done / size
        except pa.ArrowInvalid as error:
            if ragged:
                row, start = ragged[-1], ragged[-1].text.strip("\0")[:80]
                raise ValueError(
                    f"{path}, line {row.number}: {row.actual_columns} values under a header of "
                    f"{row.expected_columns}, split at {heading.delimiter!r}: {start!r}"
                ) from None
            if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
                raise
        if ragged:
            problems.append(f"the last line of {path} is cut short, and was left out")


def _open(path: Path) -> Any:
    stream = pa.OSFile(str(path)).get_stream(0, _sound_size(path))
    return pa.input_stream(stream, compression=COMPRESSIONS.get(path.suffix.lower()))


def _sound_size(path: Path) -> int:
    """A power cut can leave zeros for a file's end. The line that runs into them is not whole."""
    with open(path, "rb") as file:
        zeros_from, size = zero_tail(file)
        # A wide encoding ends in up to three.
        if size - zeros_from < 4 or path.suffix.lower() in COMPRESSIONS:
            return size
        start = file.seek(max(zeros_from - 2**20, 0))
        last = file.read(zeros_from - start)
        return start + max(last.rfind(b"\n"), last.rfind(b"\r")) + 1


def _check_quotes(path: Path, batch: pa.RecordBatch, heading: Heading) -> None:
    """A quote that is never closed would swallow the rows after it, without an error."""
    separator = f"\\x{ord(heading.delimiter):02x}"
    whole_row = rf"[\r\n]([^\r\n]*{separator}){{{max(batch.num_columns - 1, 1)}}}"
    for column in batch.columns:
        if len(swallowing := column.filter(pc.match_substring_regex(column, whole_row))):
            start = swallowing[0].as_py()[:40]
            raise ValueError(
                f"{path} has a stray quote, which takes in the rows after it: {start!r}"
            )


def _is_cut_line(path: Path, line: str) -> bool:
    with open(path, "rb") as file:
        file.seek(max(path.stat().st_size - len(line.encode()) - 1, 0))
        return file.read() == b"\n" + line.encode()


def _without_fillers(table: pa.Table, heading: Heading) -> pa.Table:
    filler = pc.starts_with(table.column(0), "# ")
    for repeated in (heading.names, *heading.units):
        matches = [
            pc.is_in(table[name], pa.array(["", cell, "\ufeff" + cell]))
            for name, cell in itertools.zip_longest(heading.names, repeated, fillvalue="")
            if name
        ]
        filler = pc.or_(filler, functools.reduce(pc.and_, matches))
    return table.filter(pc.invert(filler)).combine_chunks()
