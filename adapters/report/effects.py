"""What a trained model makes of each feature, at rows sampled from the log."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from streamlwr.inputs.batch import Action, Batch
from streamlwr.models.importance import swaps
from streamlwr.models.local import BayesianLWR
from streamlwr.models.response import Response

UNKNOWN_DOUBT = 0.8  # With this share of an interval due to doubt of the mean, it is a guess.


class Effect(NamedTuple):
    name: str
    share: float  # Of the importance
    size: float  # The mean change of the prediction when the feature takes another row's value
    slopes: list[float]  # The 10%, 50% and 90% points of that change per unit; empty for a category


def effects(trained: Iterable[tuple[BayesianLWR, Batch]]) -> list[Effect]:
    """Of each model at its own rows, the largest first."""
    changes, slopes, shares = (defaultdict[Hashable, list[float]](list) for _ in range(3))
    for model, batch in trained:
        importance = model.importance()
        for name, change, moves in swaps(model, batch):
            if moves is not None:
                slopes[name] += (change / np.where(moves, moves, np.nan)).tolist()
            changes[name] += np.abs(change).tolist()
            shares[name].append(importance.get(name, 0.0))
    found = []
    for name, sizes in changes.items():
        known = [slope for slope in slopes[name] if np.isfinite(slope)] or [0.0]
        points = np.quantile(known, [0.1, 0.5, 0.9]).tolist() if slopes[name] else []
        found.append(Effect(str(name), float(np.mean(shares[name])), float(np.mean(sizes)), points))
    return sorted(found, key=lambda effect: -effect.share)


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
