"""Rows by column, and what can be done with each."""

from collections.abc import Hashable
from enum import IntEnum
from typing import NamedTuple

from ..numeric.jit import Floats, Ints


class Action(IntEnum):
    """What a prequential run does at one step."""

    PREDICT = 0
    LEARN = 1
    OBSERVE = 2


class Text(NamedTuple):
    codes: Ints  # -1 is unknown
    categories: list[str]


class Batch(NamedTuple):
    """Rows by column. NaN is unknown."""

    features: dict[Hashable, Floats | Text]
    targets: Floats
    weights: Floats
    times: Floats
    numbers: Ints | None = None  # What a monitor's events call the rows


class BadRow(ValueError):
    """A row of a batch that cannot be used. Nothing of the batch was learned."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(row, cause)
        self.row, self.cause = row, cause

    def __str__(self) -> str:
        return f"row {self.row}: {self.cause}"
