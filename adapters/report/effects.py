"""What a trained model makes of each feature, at rows sampled from the log."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from streamlwr.inputs.batch import Action, Batch, Text
from streamlwr.models.local import BayesianLWR
from streamlwr.models.response import Response
from streamlwr.numeric.jit import Floats, Ints

QUERIES, LEAST_ROWS, MOST_ROWS = 4000, 8, 300  # For each model
UNKNOWN_DOUBT = (
    0.8  # With this share of an interval due to doubt of the mean, the model is guessing.
)


class Effect(NamedTuple):
    name: str
    size: float  # The mean change of the prediction when the feature takes another row's value
    slopes: list[float]  # The 10%, 50% and 90% points of that change per unit; empty for a category


def effects(trained: Iterable[tuple[BayesianLWR, Batch]]) -> list[Effect]:
    """Of each model at its own rows, the largest first."""
    changes, slopes = (defaultdict[Hashable, list[float]](list) for _ in range(2))
    for model, batch in trained:
        names, n = [name for name in model.features if name in batch.features], len(batch.targets)
        if not (names and n and model.n_learned):
            continue
        rng = np.random.default_rng(0)
        size = min(max(QUERIES // len(names), LEAST_ROWS), MOST_ROWS)
        rows, others = rng.integers(n, size=(2, size))
        before = _predictions(model, batch, rows, rows, None)
        for name in names:
            change = _predictions(model, batch, rows, others, name) - before
            if not isinstance(values := batch.features[name], Text):
                moves = values[others] - values[rows]
                slopes[name] += (change / np.where(moves, moves, np.nan)).tolist()
            changes[name] += np.abs(change).tolist()
    found = []
    for name, sizes in changes.items():
        known = [slope for slope in slopes[name] if np.isfinite(slope)] or [0.0]
        points = np.quantile(known, [0.1, 0.5, 0.9]).tolist() if slopes[name] else []
        found.append(Effect(str(name), float(np.mean(sizes)), points))
    return sorted(found, key=lambda effect: -effect.size)


def responses(model: BayesianLWR, names: Iterable[str]) -> dict[str, Response]:
    """For those of the features that have one. A model without a history has none."""
    found = {}
    for name in names:
        try:
            found[name] = model.response(name)
        except ValueError:
            continue
    return found


def unknown_share(model: BayesianLWR, batch: Batch) -> float:
    """The share of the rows whose inputs are far from all that the model has learned."""
    found = model.prequential(batch, np.arange(len(batch.targets)), Action.PREDICT, 0.68)
    scales = (found.upper - found.lower) / 2
    return float(np.mean((found.mean_scale > UNKNOWN_DOUBT * scales) & (scales > 0)))


def _predictions(
    model: BayesianLWR, batch: Batch, rows: Ints, others: Ints, swapped: Hashable
) -> Floats:
    features: dict[Hashable, Floats | Text] = {}
    for name, values in batch.features.items():
        at = others if name == swapped else rows
        if isinstance(values, Text):
            features[name] = Text(values.codes[at], values.categories)
        else:
            features[name] = values[at]
    asked = Batch(features, batch.targets[rows], batch.weights[rows], batch.times[rows])
    return model.prequential(asked, np.arange(len(rows)), Action.PREDICT).mu
