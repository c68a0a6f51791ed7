"""From a dict of features to a row of numbers."""

import datetime as dt
import math
import numbers
from collections import Counter
from collections.abc import Hashable, Mapping
from decimal import Decimal
from typing import Any, Literal, NamedTuple

import numpy as np

from ..numeric.jit import Ints
from .limits import LARGEST, MAX_CATEGORIES, MAX_COLUMNS, MAX_QUADRATIC_FEATURES

INTERCEPT = "intercept"
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)

Features = Mapping[Any, Any]
Known = dict[Hashable, float | str]


class Column(NamedTuple):
    """A flag is a number that has only ever been 1, as a one-hot encoder sends: unknown means 0."""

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


def known_values(x: Features) -> Known:
    if not isinstance(x, Mapping):
        raise TypeError(f"x must be a dict of features, not {type(x).__name__}")
    known: Known = {}
    for name, value in x.items():
        if isinstance(value, str):
            known[name] = str(value)
        elif type(value) is float and value - value == 0:
            known[name] = value
        elif not math.isnan(number := to_number(value, f"feature {name!r}")):
            known[name] = number
    return known


class Schema:
    """The columns that features have been given so far. It never changes: see `extended`."""

    def __init__(self, columns: tuple[Column, ...], degree: int, marks_absence: bool) -> None:
        self.columns, self.degree, self.marks_absence = columns, degree, marks_absence
        self.is_text = {column.feature: column.kind == "category" for column in columns}
        self.place = {
            (column.feature, column.category): at
            for at, column in enumerate(columns)
            if column.kind != "absent"
        }
        self._marked = {column.feature for column in columns if column.kind == "absent"}

    @property
    def pairs(self) -> Ints:
        """The columns of each product, counting the target as column 0."""
        numeric = [at for at, column in enumerate(self.columns, 1) if column.numeric]
        pairs = [(i, j) for i in numeric for j in numeric if i <= j] if self.degree == 2 else []
        return np.array(pairs, np.int64).reshape(-1, 2)

    @property
    def coefficient_names(self) -> tuple[Hashable, ...]:
        names = [INTERCEPT, *(column.name for column in self.columns)]
        products = [f"{names[i]}*{names[j]}" for i, j in self.pairs]
        return (*names, *products) if self.degree else (INTERCEPT,)

    def check_kind(self, name: Hashable, is_text: bool) -> None:
        if self.is_text.get(name, is_text) != is_text:
            was, now = ("numbers", "text") if is_text else ("text", "a number")
            raise TypeError(f"feature {name!r} has held {was} so far, but is now {now}")

    def encode(self, known: Known) -> tuple[list[float], int]:
        """The row, with NaN for what the model is to fill in, and how much of x is new to it."""
        novelty = 0
        for name, value in known.items():
            if isinstance(value, str):
                self.check_kind(name, True)
                novelty += (name, value) not in self.place
            elif (name, None) not in self.place:
                self.check_kind(name, False)
                novelty += value == 1
        row: list[Any] = []
        for feature, kind, category in self.columns:
            if kind == "absent":
                row.append(float(feature not in known))
            elif feature not in known:
                row.append(0.0 if kind == "flag" else math.nan)
            else:
                row.append(
                    float(known[feature] == category) if kind == "category" else known[feature]
                )
        return row, novelty

    def extended(self, known: Known, has_rows: bool) -> tuple["Schema", list[float]]:
        """The schema once this row is learned, and what earlier rows hold in its new columns."""
        columns, added = list(self.columns), {}
        for at, (feature, kind, _) in enumerate(self.columns):
            if kind == "flag" and known.get(feature, 1) != 1:
                columns[at] = Column(feature, "number")
            elif kind == "number" and feature not in known and feature not in self._marked:
                added[Column(feature, "absent")] = 0.0
        for name, value in known.items():
            self.check_kind(name, isinstance(value, str))
            if isinstance(value, str):
                if (name, value) not in self.place:
                    added[Column(name, "category", value)] = 0.0
            elif name not in self.is_text:
                added[Column(name, "flag" if value == 1 else "number")] = (
                    value if value != 1 and abs(value) <= LARGEST else 0.0
                )
                if has_rows and value != 1:
                    added[Column(name, "absent")] = 1.0
        # Sorted, so that the order of the keys never matters.
        new = [c for c in added if self.marks_absence or c.kind != "absent"]
        new.sort(key=lambda column: (column.kind == "absent", str(column.feature), repr(column)))
        if not new and tuple(columns) == self.columns:
            return self, []
        _check_limits(columns + new, new, self.degree)
        return Schema((*columns, *new), self.degree, self.marks_absence), [added[c] for c in new]


def _check_limits(columns: list[Column], new: list[Column], degree: int) -> None:
    for feature, count in Counter(c.feature for c in columns if c.kind == "category").items():
        if count > MAX_CATEGORIES:
            raise ValueError(
                f"feature {feature!r} has more than {MAX_CATEGORIES} categories, the limit. "
                "If it is an id, leave it out"
            )
    if len(columns) > MAX_COLUMNS:
        raise ValueError(
            f"feature {new[-1].feature!r} takes the model past its limit of {MAX_COLUMNS} columns "
            "(one for each number and category, and for each number that is ever unknown)"
        )
    if degree == 2 and (count := sum(c.numeric for c in columns)) > MAX_QUADRATIC_FEATURES:
        last = [column for column in new if column.numeric][-1]
        raise ValueError(
            f"degree=2 takes at most {MAX_QUADRATIC_FEATURES} numeric features, and "
            f"{last.feature!r} makes {count}. Use degree=1, or fewer features"
        )
