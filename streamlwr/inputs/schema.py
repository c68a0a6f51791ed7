"""From a dict of features to a row of numbers."""

import datetime as dt
import math
import numbers
import re
from collections import Counter
from collections.abc import Hashable, Mapping
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from ..numeric.jit import Ints
from .limits import (
    LARGEST,
    MAX_CATEGORIES,
    MAX_COLUMNS,
    MAX_NUMERALS,
    MAX_QUADRATIC_FEATURES,
)

INTERCEPT = "intercept"
# A column makes every cached statistic larger, so in a long stream a category must recur to get
# one.
LONG_STREAM, CATEGORY_ROWS = 20_000, 4
_NUMERAL = re.compile(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)

Features = Mapping[Any, Any]
Values = dict[Hashable, float | str]  # NaN is unknown
NUMBER, FLAG, MARKER = -1, -2, -3  # In `Schema.sources`, where a category has its code


class Code(str):
    """Text that the user has called a category, so it is never doubted for reading as a number."""


class Column(NamedTuple):
    """A flag is a number that has only ever been 1, as a one-hot encoder sends: no key means 0.

    An "absent" column marks the rows in which its feature was unknown.
    """

    feature: Hashable
    kind: Literal["number", "flag", "category", "absent"]
    category: str | None = None

    @property
    def name(self) -> Hashable:
        if self.kind == "category":
            return f"{self.feature}={self.category}"
        return f"{self.feature} unknown" if self.kind == "absent" else self.feature

    @property
    def numeric(self) -> bool:
        return self.kind in ("number", "flag")


def to_number(value: Any, what: str) -> float:
    """A number, bool, date or duration as a float; NaN if unknown. A naive datetime is UTC."""
    if type(value) is float:
        number = value
    elif value is None or type(value).__name__ in ("NAType", "NaTType"):  # The latter of pandas
        return math.nan
    elif isinstance(value, np.datetime64 | np.timedelta64):
        return to_number(value.astype(f"{value.dtype.kind}8[us]").item(), what)
    elif isinstance(value, numbers.Real | Decimal | np.bool_):
        try:
            number = float(value)
        except OverflowError:
            number = math.inf
    elif isinstance(value, dt.timedelta):
        return value.total_seconds()
    elif isinstance(value, dt.datetime):
        return ((value if value.tzinfo else value.replace(tzinfo=dt.UTC)) - _EPOCH).total_seconds()
    elif isinstance(value, dt.date):
        return (value - _EPOCH.date()).total_seconds()
    elif isinstance(value, dt.time):
        return to_number(dt.datetime.combine(_EPOCH.date(), value), what)
    else:
        raise TypeError(f"{what} must be a number, not {type(value).__name__}: {value!r:.60}")
    if math.isinf(number):
        raise ValueError(f"{what} is infinite")
    return number


def values_of(x: Features) -> Values:
    if not isinstance(x, Mapping):
        raise TypeError(f"x must be a dict of features, not {type(x).__name__}")
    return {
        name: (value if type(value) is Code else str(value))
        if isinstance(value, str)
        else to_number(value, f"feature {name!r}")
        for name, value in x.items()
    }


class Schema:
    """The columns that features have been given so far. It never changes: see `extended`.

    A row reaches compiled code as one number for each feature: its value, or its category's code.
    `waiting` counts the rows of what has no column yet: a category, or (None) a feature never
    known.
    """

    def __init__(
        self,
        columns: tuple[Column, ...],
        degree: int,
        marks_absence: bool,
        waiting: Mapping[tuple[Hashable, str | None], int] | None = None,
    ) -> None:
        self.columns, self.degree, self.marks_absence = columns, degree, marks_absence
        self.waiting = dict(waiting or {})
        # By feature, in the order of a row's numbers
        self.is_text = {c.feature: c.kind == "category" for c in columns if c.kind != "absent"}
        self.flags = {column.feature for column in columns if column.kind == "flag"}
        self.codes: dict[Hashable, dict[str | None, int]] = {}
        for feature, kind, category in columns:
            if kind == "category":
                codes = self.codes.setdefault(feature, {})
                codes[category] = len(codes)

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self.columns, self.degree, self.marks_absence, self.waiting)

    @cached_property
    def pairs(self) -> Ints:
        """The columns of each product, counting the target as column 0."""
        numeric = [at for at, column in enumerate(self.columns, 1) if column.numeric]
        pairs = [(i, j) for i in numeric for j in numeric if i <= j] if self.degree == 2 else []
        return np.array(pairs, np.int64).reshape(-1, 2)

    @cached_property
    def sources(self) -> Ints:
        """[column]: its feature's place among the numbers; and its code, NUMBER, FLAG or MARKER."""
        places = {feature: at for at, feature in enumerate(self.is_text, 1)}
        kinds = {"number": NUMBER, "flag": FLAG, "absent": MARKER}
        sources = [
            (places[feature], kinds.get(kind) or self.codes[feature][category])
            for feature, kind, category in self.columns
        ]
        return np.array([(0, NUMBER), *sources], np.int64)

    @cached_property
    def markers(self) -> Ints:
        """[column]: the column that marks its gaps; 0 for none yet, and -1 for a marker itself."""
        places = {c.feature: at for at, c in enumerate(self.columns, 1) if c.kind == "absent"}
        none = MAX_COLUMNS + 1 if len(self.columns) >= MAX_COLUMNS else 0  # Past the last: no room
        markers = [-1 if c.kind == "absent" else places.get(c.feature, none) for c in self.columns]
        return np.array([0, *markers], np.int64)

    @cached_property
    def coefficient_names(self) -> tuple[Hashable, ...]:
        names = [INTERCEPT, *(column.name for column in self.columns)]
        products = [f"{names[i]}*{names[j]}" for i, j in self.pairs]
        return (*names, *products) if self.degree else (INTERCEPT,)

    def check_kind(self, name: Hashable, is_text: bool) -> None:
        if self.is_text.get(name, is_text) != is_text:
            was, now = ("numbers", "text") if is_text else ("text", "a number")
            raise TypeError(f"feature {name!r} has held {was} so far, but is now {now}")

    def number_for(self, name: Hashable, value: float | str | None) -> float:
        """What stands for a value, or for no key (None). A category with no column is -1."""
        if value is None:
            return 0.0 if name in self.flags else math.nan
        if value == value:
            self.check_kind(name, isinstance(value, str))
        return self.codes[name].get(value, -1) if isinstance(value, str) else value

    def with_marker(self, column: int) -> "Schema":
        marker = Column(self.columns[column - 1].feature, "absent")
        return Schema((*self.columns, marker), self.degree, self.marks_absence, self.waiting)

    def extended(self, values: Values, rows: int) -> tuple["Schema", list[float]]:
        """The schema once a row follows `rows` others, and what those hold in its new columns."""
        columns, added, waiting = list(self.columns), {}, dict(self.waiting)
        for name, value in values.items():
            if value != value:
                if name not in self.is_text and len(waiting) < MAX_COLUMNS:
                    waiting[name, None] = 1
                continue
            self.check_kind(name, isinstance(value, str))
            was_unknown = waiting.pop((name, None), 0)
            if isinstance(value, str):
                if value not in self.codes.get(name, ()):
                    seen = waiting[name, value] = waiting.get((name, value), 0) + 1
                    must_recur = self.marks_absence and rows >= LONG_STREAM and name in self.codes
                    if seen >= (CATEGORY_ROWS if must_recur else 1):
                        added[Column(name, "category", value)] = 0.0
                        del waiting[name, value]
            elif name in self.flags and value != 1:
                columns[columns.index(Column(name, "flag"))] = Column(name, "number")
            elif name not in self.is_text:
                # Earlier rows had a 0 if this is a flag, and otherwise did not know it.
                is_unknown = value != 1 or was_unknown
                fill = value if is_unknown and abs(value) <= LARGEST else 0.0
                added[Column(name, "flag" if value == 1 else "number")] = fill
                if rows and is_unknown and self.marks_absence and len(columns) < MAX_COLUMNS:
                    added[Column(name, "absent")] = 1.0
        if not added and tuple(columns) == self.columns and waiting == self.waiting:
            return self, []
        # Sorted, so that the order of the keys never matters.
        new = sorted(added, key=lambda c: (c.kind == "absent", str(c.feature), repr(c)))
        later = [Column(name, "category", text) for name, text in waiting if text is not None]
        doubted = {
            n for n, v in values.items() if type(v) is str and v not in self.codes.get(n, ())
        }
        kept = [column for column in columns + new if column.kind != "absent"]
        _check_limits(kept, later, new, self.degree, doubted)
        schema = Schema((*columns, *new), self.degree, self.marks_absence, waiting)
        return schema, [added[c] for c in new]


def _check_limits(
    columns: list[Column],
    later: list[Column],
    new: list[Column],
    degree: int,
    doubted: set[Hashable],
) -> None:
    """`doubted` are the features with a new category that is not known to be a code."""
    categories = [column for column in columns + later if column.kind == "category"]
    numerals = Counter(c.feature for c in categories if _NUMERAL.fullmatch(str(c.category)))
    for feature, count in Counter(column.feature for column in categories).items():
        if feature in doubted and numerals[feature] > max(MAX_NUMERALS, 0.8 * count):
            raise ValueError(
                f"feature {feature!r} holds over {MAX_NUMERALS} different numbers as text, each "
                "a category. If they are readings, convert them with float, as with River's "
                "converters. If they are codes, put a letter in front of each, or name a log's "
                "column with --categories"
            )
        if count > MAX_CATEGORIES:
            raise ValueError(
                f"feature {feature!r} has more than {MAX_CATEGORIES} categories, the limit. "
                "If it is an id, leave it out"
            )
    if len(columns) > MAX_COLUMNS:
        raise ValueError(
            f"feature {columns[-1].feature!r} takes the model past its limit of {MAX_COLUMNS} "
            "columns (one for each number and category)"
        )
    if degree == 2 and (count := sum(c.numeric for c in columns)) > MAX_QUADRATIC_FEATURES:
        last = [column for column in new if column.numeric][-1]
        raise ValueError(
            f"degree=2 takes at most {MAX_QUADRATIC_FEATURES} numeric features, and "
            f"{last.feature!r} makes {count}. Use degree=1, or fewer features"
        )
