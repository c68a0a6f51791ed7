"""Rows by column, and what can be done with each."""

from collections.abc import Hashable
from enum import IntEnum
from typing import NamedTuple

from ..numeric.jit import Floats, Ints


class Action(IntEnum):
    """What `BayesianLWR.prequential` does with a row at one step.

    PREDICT, LEARN and OBSERVE stand for `predict_one`, `learn_one` and `observe`.

    >>> import numpy as np
    >>> np.tile([Action.PREDICT, Action.LEARN], 2)  # Test, then train, on each of two rows
    array([0, 1, 0, 1])
    """

    PREDICT = 0
    LEARN = 1
    OBSERVE = 2


class Text(NamedTuple):
    """A `Batch`'s column of categories: row i holds `categories[codes[i]]`, or is unknown at -1.

    >>> import numpy as np
    >>> line = Text(codes=np.array([1, 0, -1]), categories=["east", "west"])
    >>> line.categories[line.codes[0]]
    'west'
    """

    codes: Ints
    categories: list[str]


class Batch(NamedTuple):
    """Rows by column, for `BayesianLWR.prequential`. Every array has a value for each row.

    Attributes
    ----------
    features
        By name, an array of floats or a `Text`. NaN is unknown.
    targets, weights, times
        Arrays of floats: the y, w and t of `learn_one`, with times in seconds. NaN is no target, or
        no time.
    numbers
        What a monitor's events call the rows. By default it counts them itself.

    Examples
    --------
    >>> import numpy as np
    >>> from streamlwr import BayesianLWR
    >>> load, line = np.arange(4.0), Text(np.array([0, 1, 0, 1]), ["east", "west"])
    >>> batch = Batch({"load": load, "line": line}, 3 * load, np.ones(4), np.full(4, np.nan))
    >>> model = BayesianLWR()
    >>> _ = model.prequential(batch, np.arange(4), Action.LEARN)
    >>> model.n_learned
    4
    """

    features: dict[Hashable, Floats | Text]
    targets: Floats
    weights: Floats
    times: Floats
    numbers: Ints | None = None


class BadRow(ValueError):
    """A row of a batch that cannot be used. Nothing of the batch was learned."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(row, cause)
        self.row, self.cause = row, cause

    def __str__(self) -> str:
        return f"row {self.row}: {self.cause}"
