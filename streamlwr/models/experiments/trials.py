"""The trials that a model has learned, and which of them failed."""

from typing import Any, NamedTuple

import numpy as np

from ...inputs.batch import Batch
from ...inputs.limits import LARGEST
from ...local.engine import Engine
from ...local.stored import batch_of_rows
from ...numeric.jit import Floats
from .region import Region

REMEMBERED = 10_000  # Of a long stream, the search itself looks only at the latest rows.
FAR = 10.0  # A code, such as a penalty, lies this many ranges beyond the real results,
CODES = 3  # and there are only a few. Many far values are a regime, such as another product.
FEWEST_REAL = 3  # Distinct results that give a range to go by


class Trials(NamedTuple):
    rows: Batch  # All that the model still has, by regime and then oldest first
    aside: int  # How many of those are outside its largest regime


def trials_of(engine: Engine) -> Trials:
    each = [engine.latest_rows(k, REMEMBERED) for k in range(len(engine.trees))]
    each.sort(key=lambda rows: -len(rows.values))
    return Trials(batch_of_rows(engine, each), sum(len(rows.values) for rows in each[1:]))


def is_far_above(losses: Floats) -> Any:
    """Which values stand apart at the top, as a penalty of 1e6 does among costs of about 1."""
    values = np.unique(losses)
    for real in range(max(len(values) - CODES, FEWEST_REAL), len(values)):
        if (values[real] - values[real - 1]) / FAR > values[real - 1] - values[0]:
            return losses >= values[real]
    return losses > LARGEST


def chance_of_failure(region: Region, points: Floats, failed: Floats, worked: Floats) -> Floats:
    """Shepard's interpolation of the outcomes: 1 at a failed trial, and 0 at one that worked.

    Weights fall as distance^-(d + 2), so that the many far trials count less than the near ones.
    """
    if not len(failed) or not len(worked):
        return np.zeros(len(points))
    squared = region.squared_distances(points, np.vstack([failed, worked])) + 1e-12
    weights = (squared.min(axis=1, keepdims=True) / squared) ** (1 + region.dimension / 2)
    return np.asarray(weights[:, : len(failed)].sum(axis=1) / weights.sum(axis=1))
