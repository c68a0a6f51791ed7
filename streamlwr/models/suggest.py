"""Choosing the next experiment by an optimistic bound on the mean response."""

import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from ..bayes.distributions import Seed
from ..bayes.posterior import bounds_of
from ..inputs.batch import Batch, Text
from ..inputs.schema import known_values, to_number
from ..local.batches import Predictions
from ..numeric.jit import Floats

CANDIDATES = 96
ZOOMS = (0.15, 0.04)  # The spread of each further round around the best so far
OPTIMISM = 2.0  # In posterior scales


def suggest(
    predict: Callable[[Batch], Predictions],
    rows: int,
    region: Mapping[Any, Any],
    goal: str | float,
    seed: Seed,
) -> dict[Any, Any]:
    """`rows` is how many the model has learned."""
    cost = _cost(goal)
    free = {
        k: bounds_of(k, v) for k, v in region.items() if isinstance(v, tuple | list | np.ndarray)
    }
    if not free:
        raise ValueError("the region needs at least one feature with a (low, high) range")
    for name, bounds in free.items():
        if not math.isfinite(bounds[1] - bounds[0]):
            raise ValueError(f"the region of {name!r} must be finite, not {region[name]!r}")
    fixed = known_values({name: value for name, value in region.items() if name not in free})
    low, high = np.array(list(free.values())).T
    rng = np.random.default_rng(seed)

    def place(unit: Floats) -> Floats:
        return np.asarray(np.clip(low + unit * (high - low), low, high))

    def best_of(candidates: Floats) -> Floats:
        n = len(candidates)
        features: dict[Hashable, Floats | Text] = dict(zip(free, place(candidates).T))
        for name, value in fixed.items():
            text = isinstance(value, str)
            features[name] = (
                Text(np.zeros(n, np.int64), [str(value)]) if text else np.full(n, value)
            )
        unknown = np.full(n, np.nan)
        answers = predict(Batch(features, unknown, np.ones(n), unknown))
        return np.asarray(candidates[np.argmin(cost(answers.mu, answers.mean_scale))])

    best = rng.random(len(free))
    if rows > 2 * len(free) + 1:  # Until then the model has no scale to be optimistic in.
        best = best_of(np.clip(rng.uniform(-0.05, 1.05, (2 * CANDIDATES, len(free))), 0, 1))
        for zoom in ZOOMS:
            nearby = rng.normal(best, zoom, (CANDIDATES, len(free)))
            best = best_of(np.clip(np.vstack([best, nearby]), 0, 1))
    return {**region, **dict(zip(free, place(best).tolist()))}


def _cost(goal: str | float) -> Callable[[Floats, Floats], Floats]:
    if goal == "explore":
        return lambda mu, scale: -scale
    if goal in ("min", "max"):
        sign = 1 if goal == "min" else -1
        return lambda mu, scale: sign * mu - OPTIMISM * scale
    if isinstance(goal, str) or math.isnan(target := to_number(goal, "goal")):
        raise ValueError(f'goal must be "min", "max", "explore" or a target value, not {goal!r}')
    return lambda mu, scale: np.abs(mu - target) - 0.5 * OPTIMISM * scale
