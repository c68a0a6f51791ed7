"""A plant's rows as numbers, and the sample of them that its reference is fitted to."""

import math
from array import array
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np

from ....inputs.batch import BadRow, Batch, Text
from ....inputs.limits import LARGEST, MAX_CATEGORIES
from ....inputs.schema import Features, values_of
from ....numeric.jit import Floats, Ints

KEPT_ROWS, BLOCK_ROWS = 8192, 256


@dataclass
class Columns:
    """Each name gets a place in a row once it has had a value. Text is given codes, from 0."""

    places: dict[Hashable, int] = field(default_factory=dict)
    codes: dict[Hashable, dict[str, int]] = field(default_factory=dict)  # For those that hold text

    def copy(self) -> "Columns":
        return Columns(dict(self.places), {name: dict(own) for name, own in self.codes.items()})

    def row_of(self, x: Features) -> Floats:
        """[1, place]. A row that is refused changes nothing."""
        if not (
            isinstance(x, dict) and all(type(v) is float and abs(v) < LARGEST for v in x.values())
        ):
            x = {name: value for name, value in values_of(x).items() if value == value}
        if self.codes or not x.keys() <= self.places.keys() or str in map(type, x.values()):
            self._admit({name: isinstance(value, str) for name, value in x.items()})
            x = {n: self._code(n, v) if isinstance(v, str) else v for n, v in x.items()}
        return np.array([[x.get(name, math.nan) for name in self.places]]).clip(-LARGEST, LARGEST)

    def rows_of(self, batch: Batch, rows: Ints) -> Floats:
        """[row, place]."""
        known: dict[Hashable, Floats | Text] = {}
        for name, column in batch.features.items():
            if isinstance(column, Text):
                known |= {name: column} if (column.codes[rows] >= 0).any() else {}
            elif (is_infinite := np.isinf(column[rows])).any():
                raise BadRow(int(rows[is_infinite.argmax()]), f"feature {name!r} is infinite")
            elif not np.isnan(column[rows]).all():
                known[name] = column
        self._admit({name: isinstance(column, Text) for name, column in known.items()})
        values = np.full((len(rows), len(self.places)), math.nan)
        for name, column in known.items():
            values[:, self.places[name]] = (
                [
                    self._code(name, column.categories[c]) if c >= 0 else None
                    for c in column.codes[rows]
                ]
                if isinstance(column, Text)
                else column[rows]
            )
        return values.clip(-LARGEST, LARGEST)

    def _admit(self, is_text: Mapping[Hashable, bool]) -> None:
        for name, now in is_text.items():
            if name in self.places and now != (name in self.codes):
                was, kind = ("numbers", "text") if now else ("text", "a number")
                raise TypeError(f"feature {name!r} has held {was} so far, but is now {kind}")
        for name, now in is_text.items():
            self.places.setdefault(name, len(self.places))
            if now:
                self.codes.setdefault(name, {})

    def _code(self, name: Hashable, text: str) -> int:
        """Once there are too many, new ones share a code."""
        codes = self.codes[name]
        if len(codes) < MAX_CATEGORIES:
            codes.setdefault(str(text), len(codes))
        return codes.get(text, MAX_CATEGORIES)


@dataclass
class Sample:
    """Healthy rows. Of too many it keeps blocks, evenly spread, so that their dynamics show."""

    rows: list["array[float]"] = field(default_factory=list)  # Each starts with the gap before it.
    offered: int = 0
    stride: int = 1  # In blocks

    def add(self, values: Floats, gap: float) -> None:
        block, place = divmod(self.offered, BLOCK_ROWS)
        self.offered += 1
        if block % self.stride == 0:
            gap = math.inf if self.stride > 1 and not place else gap
            self.rows.append(array("d", np.append(gap, values).tobytes()))
        if len(self.rows) == KEPT_ROWS:
            self.rows = [row for at, row in enumerate(self.rows) if at // BLOCK_ROWS % 2 == 0]
            self.stride *= 2
            for row in self.rows[::BLOCK_ROWS]:
                row[0] = math.inf

    def table(self, places: int) -> Floats:
        """[row, the gap and then each place]."""
        table = np.full((len(self.rows), 1 + places), math.nan)
        for own, row in zip(table, self.rows):
            own[: len(row)] = row
        return table
