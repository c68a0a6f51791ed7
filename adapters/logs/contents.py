"""What each column holds: what the user says, or else what its first values show."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from . import cells, layouts, times
from .block import JSON, TYPED, Block
from .cells import DATE, NUMBER, TIME_OF_DAY, TIMES, WORDS
from .findings import Ambiguous, BadCell, Findings, naming
from .names import Roles, fold, is_unnamed, listed
from .options import TextOptions
from .time_columns import place_of_time

TEXT = "text, whatever it looks like"
UNKNOWN_TIME = "time in an unknown spelling"

# What sensors and historians send for a number. These do not show that a feed's column is text.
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


class Content(NamedTuple):
    kind: str | None  # None until the column has values
    note: str = ""  # Follows the column's name, if the column is used
    format: str | None = None  # The user's, for times
    is_used: bool = True


class Contents:
    def __init__(
        self, options: TextOptions, roles: Roles, known: Sequence[str], findings: Findings
    ) -> None:
        """`known` are a model's features, which stay features."""
        self._options, self._roles, self._findings = options, roles, findings
        self._known = {*map(fold, known)}
        self.settled: dict[tuple[str, pa.DataType], Content] = {}  # By a column's name and type
        self.no_reading = pa.array([*cells.MISSING, *options.missing_words()])

    def of(self, block: Block) -> list[Content]:
        schema, is_first = block.cells.schema, not self.settled
        keys = [*zip(schema.names, schema.types)]
        found = [self.settled.get(key, Content(None)) for key in keys]
        if unsettled := [at for at, content in enumerate(found) if content.kind is None]:
            named = self._roles.named(schema.names)
            texts = {*map(fold, listed(self._options.categories, schema.names))}
        for at in unsettled:
            name, follows_date = keys[at][0], at > 0 and found[at - 1].kind == DATE
            found[at] = self._first(
                block, at, fold(name) in named, fold(name) in texts, follows_date
            )
            if fold(name) not in named and (self._roles.features is not None or is_unnamed(name)):
                found[at] = found[at]._replace(is_used=False)
            elif found[at].note:
                self._findings.note(f"column {name}", f"The column {name!r} {found[at].note}")
            if found[at].kind is not None:
                self.settled[keys[at]] = found[at]
        if is_first:
            self._check_time(block, found)
        return found

    def _first(
        self, block: Block, at: int, is_named: bool, is_text: bool, follows_date: bool
    ) -> Content:
        roles, options, values = self._roles, self._options, block.cells[at]
        name, is_typed = fold(block.cells.field(at).name), block.delimiter == TYPED
        given = roles.time, roles.key, roles.target
        is_time, is_key, is_target = (role is not None and fold(role) == name for role in given)
        is_fed = self._findings.is_live and not is_typed
        if values.type != pa.string() and not (is_time and pa.types.is_integer(values.type)):
            return Content(cells.kind_of_type(values.type))
        if is_key or is_text:
            return Content(TEXT)
        if is_fed and is_target:
            return Content(NUMBER)
        first = cells.samples(text := cells.trimmed(values, self.no_reading))
        if not first or (is_fed and all(map(_ERROR_WORD.fullmatch, first))):
            words = cells.samples(values)
            return Content(None, f"has {words[0]!r:.80}, taken as unknown" if words else "")
        found = _of_cells(text, first, follows_date)
        if is_time or not roles.time:
            found = _as_time(first, found, options, is_time)
        is_feature = not is_time and (is_named or name in self._known)
        if is_feature and (found.kind == UNKNOWN_TIME or (is_typed and found.kind in TIMES)):
            return Content(TEXT)
        return found

    def _check_time(self, block: Block, found: list[Content]) -> None:
        """The first rows settle the roles, so they must show the time if there is one."""
        kinds, time = [content.kind for content in found], self._roles.time
        at = place_of_time(block.cells.schema, kinds, time)
        is_unseen = at is None or kinds[at] is None
        if time and is_unseen and block.delimiter == JSON and self._findings.is_live:
            raise BadCell(0, "it has no time", time)
        cause = "looks like a time, in a spelling that is not known. Give --time-format"
        if format := self._options.time_format:
            cause = f"does not fit --time-format {format}. Correct that"
        for name, text, content in zip(block.cells.schema.names, block.cells.columns, found):
            if content.kind == UNKNOWN_TIME and content.is_used and is_unseen and DATE not in kinds:
                with naming(name):
                    Ambiguous.at_first(
                        text.is_valid(), text, f"{cause}; or, for text, --categories"
                    )


def _of_cells(text: pa.Array, first: list[str], follows_date: bool) -> Content:
    kind = cells.kind_of(first, cells.samples(pc.unique(text)))
    if kind == WORDS:
        starts = [cell[: cells.LONGEST_READING] for cell in first]
        note = f"is read as categories, though it has values such as {first[0]!r:.80}"
        if 2 * text.null_count < len(text) and all(map(_LIKE_A_TIME.match, starts)):
            return Content(UNKNOWN_TIME, note)
        return Content(WORDS, note if all(map(_LIKE_A_VALUE.match, starts)) else "")
    if kind == DATE and all(map(layouts.is_clock, first)):  # As 10.10.10 is both
        is_date = not follows_date and {*map(cells.kind, first)} == {DATE}
        return Content(DATE if is_date else TIME_OF_DAY)
    if kind == DATE and layouts.BARE_PERIOD.search(first[0]):
        return Content(DATE, "is read as periods. If it has zones, give --time-format with %z")
    return Content(kind)


def _as_time(first: list[str], found: Content, options: TextOptions, is_named: bool) -> Content:
    """With the user's word on the time. If none is named, a format is for any that it fits."""
    if format := options.time_format:
        kind = cells.kind_of_type((read := times.by_format(pa.array(first), format)).type)
        lacks_year = kind == DATE and not re.search("%[YyGFcx]", format)
        note = "has no year, so it is put in 1900, and goes back at New Year" * lacks_year
        fits = read.null_count < (len(read) if found.kind == UNKNOWN_TIME else len(read) / 2)
        return Content(kind, note, format) if is_named or fits else found
    if not is_named or found.kind in TIMES or options.time_unit:
        return found
    if all(map(layouts.is_clock, first)):  # Shifts
        return Content(TIME_OF_DAY)
    is_packed = all(layouts.match(cell, [layouts.PACKED]) for cell in first)
    return found if found.kind == NUMBER and not is_packed else Content(DATE)
