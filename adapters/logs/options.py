"""The user's word on what a log cannot always tell."""

import codecs
import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from .names import listed
from .numerals import PLAIN

SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
SECONDS_IN["ticks"] = 1e-7  # Of .NET and Windows
_COMMA_CODE = re.compile(r"[-+]?\d+,\d+")


@dataclass(frozen=True)
class TextOptions:
    """How to read a log, where it cannot tell. Each field is the flag of the same name.

    >>> TextOptions(delimiter=";", missing=["ERR", -999]).missing
    ('ERR', '-999')
    """

    delimiter: str | None = None  # A space stands for any run of spaces and tabs.
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    encoding: str = "utf-8"
    missing: Sequence[str] = ()  # Further words and codes for a missing value
    categories: Sequence[str] = ()  # Columns to keep as text, whatever they look like
    time_format: str | None = None  # Of the time column, as for strptime
    time_unit: str | None = None  # Of a time that is a bare number
    skip: Sequence[str] = ()  # Words that mark rows as no readings
    names: Sequence[str] = ()  # Of all columns, in place of a header. A string is a line of CSV.
    time_zone: str | None = None  # For an abbreviation with several meanings, such as CST

    def __post_init__(self) -> None:
        for name in ("missing", "categories", "skip"):
            given = getattr(self, name)
            words = [given] if isinstance(given, str | int | float) else given
            object.__setattr__(self, name, tuple(map(str, words)))
        names = next(csv.reader([self.names])) if isinstance(self.names, str) else self.names
        object.__setattr__(self, "names", tuple(name.strip() for name in names))
        if self.time_zone is not None:
            _check_zone(self.time_zone)
        if (mark := self.delimiter) is not None and (len(mark.encode()) != 1 or mark in '"\r\n\0'):
            raise ValueError(f"the delimiter must be one character of ASCII, not {mark!r}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"the decimal mark must be . or , and not {self.decimal!r}")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise ValueError(f"the date order must be dmy, mdy or ymd, not {self.date_order!r}")
        if self.time_unit not in (None, *SECONDS_IN):
            units = ", ".join(SECONDS_IN)
            raise ValueError(f"the time unit must be one of {units}, not {self.time_unit!r}")
        if self.time_format is not None and "%" not in self.time_format:
            raise ValueError(f"the time format must be like %Y-%m-%d, not {self.time_format!r}")
        if self.time_format and self.time_unit:
            raise ValueError("a time has either a format or a unit: give one of them")
        try:
            "".encode(self.encoding)
            codecs.getincrementaldecoder(self.encoding)
        except LookupError:
            raise ValueError(f"there is no encoding {self.encoding!r}") from None

    def missing_words(self) -> list[str]:
        """Those that mean the same under either decimal mark, in lower case."""
        lists = [value for value in self.missing if not _COMMA_CODE.fullmatch(value)]
        return [word.lower() for word in (*self.missing, *listed(lists))]

    def skip_pattern(self) -> str:
        """For Python and Arrow. Empty if nothing is to be skipped."""
        words = "|".join(map(re.escape, listed(self.skip)))
        gap = "[^\\w\u00c0-\U0010ffff]"  # Arrow's \w is only ASCII.
        return words and f"(?i)(^|{gap})({words})({gap}|$)"

    def missing_codes(self, mark: str = ".") -> list[float]:
        """Where the decimal mark is a comma, -999,9 is one code and not two."""
        values = [
            value.replace(",", ".") if mark == "," and _COMMA_CODE.fullmatch(value) else value
            for value in self.missing
        ]
        return [float(word) for word in listed(values) if PLAIN.fullmatch(word)]


def _check_zone(zone: str) -> None:
    try:
        pc.assume_timezone(pa.array([0], pa.timestamp("s")), zone)
    except pa.ArrowException as error:
        raise ValueError(
            f"--time-zone must be like Europe/Berlin, +02:00 or UTC, not {zone!r}: {error}"
        ) from None
