"""What a column holds, as its first values show."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from . import cells, layouts, time_parts, times
from .cells import DATE, DURATION, NUMBER, TIME_OF_DAY, TIMES, WORDS
from .options import TextOptions

TEXT = "text, whatever it looks like"
UNKNOWN_TIME = "time in an unknown spelling"
OTHER = "typed, and no time"

# What sensors and historians send for a number. These do not show that a column is text.
_ERROR_WORD = re.compile(
    r"(?i)([\w/]+[ _])?(err(or)?|fail(ed|ure)?|fault|bad|invalid|init|(over|under)(.?range|flow)?"
    r"|no.?data|unavailable|unknown|undefined|offline|time.?out|not.?connected)(?![a-z]).*"
    r"|[-#?*]+|#.*[!?]"
)
_LIKE_A_TIME = re.compile(
    r"(?i)(?=.*((?<!\d)\d\d?[:h时][0-5]\d(?!\d)|-\d\dT\d\d|\d ?[ap]m\b))"  # A clock, and some day
    rf".*((?<!\d)(19|20)\d\d(?!\d)|\d/\d+/\d|\b{layouts.MONTH}\b|^\d\d?[-./]\d\d?\.? )"
    r"|(\w+,? )?\d\d?\W+(de )?[^\W\d]{3,}\W+(de )?(19|20)\d\d$"  # A month in another language
    rf"|\d\d?\W+{layouts.MONTH}$|\d{{4}}-?W\d\d-?\d$"  # A day without its year, or by its week
    r"|\d+[-/.]\d\d?[-/.]\d+(Z|[ T+]\d)"  # A day, and some clock
)
_LIKE_A_VALUE = re.compile(rf"(?i)(\W*|{layouts.MONTH}\W+)\d")


@dataclass(eq=False)
class Content:
    """Kept for the whole log, once it has a kind."""

    kind: str | None
    note: str = ""  # Follows the column's name, if the column is used
    format: str | None = None  # The user's, for times
    first: pa.Array = None  # The values that settled it, trimmed if they are text
    order: str | None = None  # Of dates, once the log has shown it
    strays: int = 0  # Numbers running, among a feed's words

    @cached_property
    def is_days(self) -> bool:
        """Whether it has dates without a time of day."""
        clocks = self._first_clocks()
        return self.kind == DATE and bool(pc.floor_temporal(clocks, unit="day").equals(clocks))

    @cached_property
    def is_halves(self) -> bool:
        """Whether it has words, and most are AM or PM."""
        words = self.first.drop_null() if self.kind == WORDS else None
        return words is not None and 2 * time_parts.halves(words).null_count <= len(words)

    @cached_property
    def is_12_hour(self) -> bool:
        """Whether it could lack an AM or PM. Beside days or 13:00, those name shifts."""
        if self.kind not in (DATE, TIME_OF_DAY) or self.is_days:
            return False
        return bool((pc.max(pc.hour(self._first_clocks())).as_py() or 0) <= 12)

    def _first_clocks(self) -> pa.Array:
        """Times with the clocks of its first values, which need no order of dates."""
        if self.first.type != pa.string():
            return self.first
        if self.format:
            return times.by_format(self.first, self.format)
        choices = [layouts.CLOCK] if self.kind == TIME_OF_DAY else layouts.LAYOUTS
        return times.clocks(layouts.cut(pc.unique(self.first), choices)).view(pa.time64("us"))


class Column(NamedTuple):
    at: int
    name: str
    content: Content


def kind_of_type(kind: pa.DataType) -> str:
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return DATE
    if pa.types.is_time(kind):
        return TIME_OF_DAY
    return DURATION if pa.types.is_duration(kind) else OTHER


def of_cells(text: pa.Array, is_live: bool, follows_date: bool) -> Content:
    """Going by trimmed cells alone."""
    values, distinct = cells.samples(text)
    if not values:
        return Content(None)
    if is_live and all(map(_ERROR_WORD.fullmatch, distinct)):
        return Content(None, f"has {values[0]!r:.80}, taken as unknown")
    kind = cells.kind_of(values, distinct)
    if kind == WORDS:
        return _of_words(values, is_sparse=2 * text.null_count >= len(text))
    if kind == DATE and all(map(layouts.is_clock, values)):  # As 10.10.10 is both
        is_date = not follows_date and {*map(cells.kind, values)} == {DATE}
        return Content(DATE if is_date else TIME_OF_DAY)
    if kind == DATE and layouts.BARE_PERIOD.search(values[0]):
        return Content(DATE, "is read as periods. If it has zones, give --time-format with %z")
    return Content(kind)


def _of_words(values: list[str], is_sparse: bool) -> Content:
    starts = [cell[: cells.LONGEST_READING] for cell in values]
    note = f"is read as categories, though it has values such as {values[0]!r:.80}"
    if not is_sparse and all(map(_LIKE_A_TIME.match, starts)):
        return Content(UNKNOWN_TIME, note)
    return Content(WORDS, note if all(map(_LIKE_A_VALUE.match, starts)) else "")


def as_time(text: pa.Array, found: Content, options: TextOptions, is_named: bool) -> Content:
    """With the user's word on the time. If none is named, a format is for any that it fits."""
    if not (is_named or options.time_format) or not (values := cells.samples(text)[0]):
        return found
    if format := options.time_format:
        read = times.by_format(pa.array(values), format)
        return _of_format(format, read) if is_named or 2 * read.null_count < len(read) else found
    if found.kind in TIMES or options.time_unit:
        return found
    if all(map(layouts.is_clock, values)):  # Shifts
        return Content(TIME_OF_DAY)
    is_packed = all(layouts.match(value, [layouts.PACKED]) for value in values)
    return found if found.kind == NUMBER and not is_packed else Content(DATE)


def _of_format(format: str, read: pa.Array) -> Content:
    kind = kind_of_type(read.type)
    lacks_year = kind == DATE and not re.search("%[YyGFcx]", format)
    note = "has no year, so it is put in 1900, and goes back at New Year"
    return Content(kind, note if lacks_year else "", format)
