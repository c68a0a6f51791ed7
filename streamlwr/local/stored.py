"""An engine's stored rows, as the batch that a user might have given."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..inputs.batch import Batch, Text
from ..inputs.schema import Code, Schema
from ..kdtree.knowledge import Rows
from ..numeric.jit import Floats
from .engine import Engine


def batch_of_rows(engine: Engine, each: Sequence[Rows]) -> Batch:
    """From the `latest_rows` of some of its trees."""
    values, weights, times = (np.concatenate([r[k] for r in each], dtype=float) for k in range(3))
    targets = engine.given_targets(values[:, 0])
    return Batch(_features_of(engine.schema, values), targets, weights, times)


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
