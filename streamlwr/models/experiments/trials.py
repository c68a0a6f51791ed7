"""The trials that a model has learned, and which of them failed."""

from typing import Any, NamedTuple

import numpy as np

from ...inputs.batch import Batch, Text
from ...inputs.limits import LARGEST
from ...inputs.schema import Code, Schema
from ...local.engine import Engine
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
    values, weights, times = (np.concatenate([r[k] for r in each], dtype=float) for k in range(3))
    rows = Batch(_features_of(engine.schema, values), values[:, 0], weights, times)
    return Trials(rows, len(values) - len(each[0].values))


def _features_of(schema: Schema, values: Floats) -> dict[Any, Floats | Text]:
    """From the store's columns, in which each category and each feature's gaps have their own."""
    features: dict[Any, Floats | Text] = {}
    for name, is_text in schema.is_text.items():
        own = [(at, c.kind) for at, c in enumerate(schema.columns, 1) if c.feature == name]
        cells = values[:, [at for at, kind in own if kind != "absent"]]
        cells[values[:, [at for at, kind in own if kind == "absent"]].any(axis=1)] = np.nan
        codes = np.where((cells == 1).any(axis=1), (cells == 1).argmax(axis=1), -1)
        features[name] = Text(codes, [*map(Code, schema.codes[name])]) if is_text else cells[:, 0]
    return features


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
