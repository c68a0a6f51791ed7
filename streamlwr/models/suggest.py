"""Choosing the next experiment by an optimistic bound on the mean response."""

import math
import warnings
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any

import numpy as np

from ..bayes.distributions import Seed
from ..bayes.posterior import bounds_of
from ..inputs.batch import Batch, Text
from ..inputs.schema import to_number, values_of
from ..local.batches import Predictions
from ..numeric.jit import Floats

CANDIDATES = 96
OVERHANG = 0.05  # Candidates this far outside the region land on its edge, where optima often are.
ZOOMS = (0.15, 0.04, 0.01)  # The spread of each further round around the best so far
OPTIMISM = 2.0  # In posterior scales
# The share of a forecast's scale that is the mean's: where a trial would teach little, and much
SETTLED, UNTRIED = 0.5, 0.8
BOLDNESS = 2.0  # The factor on the optimism, once the best place is settled


def suggest(
    predict: Callable[[Batch], Predictions],
    rows: int,
    region: Mapping[Any, Any],
    goal: str | float,
    seed: Seed,
    known: Collection[Hashable],
) -> dict[Any, Any]:
    """`rows` is how many the model has learned, and `known` are its features."""
    cost, choices, free = _cost(goal), {}, {}
    for name, given in region.items():
        if isinstance(given, list | set) and given and all(isinstance(v, str) for v in given):
            choices[name] = sorted(set(given))
        elif isinstance(given, tuple | list | np.ndarray):
            free[name] = low, high = bounds_of(name, given)
            if not math.isfinite(high - low):
                raise ValueError(f"the region of {name!r} must be finite, not {given!r}")
    if not free and not choices:
        raise ValueError(
            "the region needs a feature with a (low, high) range, or a list of choices"
        )
    fixed = values_of({k: v for k, v in region.items() if k not in free and k not in choices})
    _warn_of_strangers([*free, *choices, *(k for k, v in fixed.items() if v == v)], known)
    rng, n = np.random.default_rng(seed), len(free) + len(choices)

    def features_at(candidates: Floats) -> dict[Hashable, Floats | Text]:
        """Each candidate has a number from 0 to 1 for each range, and then for each choice."""
        features: dict[Hashable, Floats | Text] = {}
        for (name, (low, high)), unit in zip(free.items(), candidates.T):
            features[name] = np.clip(low + unit * (high - low), low, high)
        for (name, texts), unit in zip(choices.items(), candidates.T[len(free) :]):
            features[name] = Text(np.minimum(unit * len(texts), len(texts) - 1).astype(int), texts)
        return features

    def answers_at(candidates: Floats) -> Predictions:
        features, count = features_at(candidates), len(candidates)
        for name, value in fixed.items():
            is_text = isinstance(value, str)
            features[name] = (
                Text(np.zeros(count, int), [str(value)]) if is_text else np.full(count, value)
            )
        unknown = np.full(count, np.nan)
        return predict(Batch(features, unknown, np.ones(count), unknown))

    best = rng.random(n)
    if rows > 2 * n + 1:  # Until then the model has no scale to be optimistic in.
        best = _search(answers_at, cost, goal, n, rows, rng)
    chosen = {
        name: column.categories[column.codes[0]] if isinstance(column, Text) else float(column[0])
        for name, column in features_at(best[None]).items()
    }
    return {**region, **chosen}


def _warn_of_strangers(named: list[Hashable], known: Collection[Hashable]) -> None:
    """It is no error, since the trial may be the first to vary a new feature."""
    if known and (strangers := [name for name in named if name not in known]):
        warnings.warn(
            f"the region names {', '.join(map(repr, strangers))}, which the model has not learned "
            f"and so cannot allow for. Its features are: {', '.join(map(repr, known)):.2000}",
            stacklevel=4,
        )


def _search(
    answers_at: Callable[[Floats], Predictions],
    cost: Callable[[Floats, Floats], Floats],
    goal: str | float,
    n: int,
    rows: int,
    rng: np.random.Generator,
) -> Floats:
    """The best point of the unit cube in n dimensions."""
    spread = np.clip(rng.uniform(-OVERHANG, 1 + OVERHANG, (2 * CANDIDATES, n)), 0, 1)
    wide = answers_at(spread)
    costs = cost(wide.mean, wide.mean_scale)
    if goal == "explore":
        return np.asarray(spread[np.argmin(costs * _share_informed(spread, costs, rows))])
    best: Floats = spread[np.argmin(costs)]
    for zoom in ZOOMS:
        candidates = np.clip(np.vstack([best, rng.normal(best, zoom, (CANDIDATES, n))]), 0, 1)
        near = answers_at(candidates)
        at = np.argmin(costs := cost(near.mean, near.mean_scale))
        best = candidates[at]
    # Far from the rows, the doubt is itself a guess. So before repeating a trial that would teach
    # little, allow for that guess being too small, or the search may never leave a local optimum.
    if goal in ("min", "max") and near.mean_scale[at] < SETTLED * near.scale[at]:
        is_untried = wide.mean_scale > UNTRIED * wide.scale
        bold = np.where(is_untried, cost(wide.mean, BOLDNESS * wide.mean_scale), np.inf)
        if bold.min() < costs[at]:
            best = spread[np.argmin(bold)]
    return best


def _share_informed(candidates: Floats, costs: Floats, rows: int) -> Floats:
    """How much of the region's doubt lies near each candidate, where a trial would lessen it."""
    lengths = (candidates**2).sum(axis=1)
    squared = lengths[:, None] + lengths - 2 * candidates @ candidates.T
    spacing = rows ** (-1 / candidates.shape[1])
    return np.asarray((np.exp(-squared / spacing**2) @ costs**2 / len(costs)) ** 0.25)


def _cost(goal: str | float) -> Callable[[Floats, Floats], Floats]:
    if goal == "explore":
        return lambda mu, scale: -scale
    if goal in ("min", "max"):
        sign = 1 if goal == "min" else -1
        return lambda mu, scale: sign * mu - OPTIMISM * scale
    if isinstance(goal, str) or math.isnan(target := to_number(goal, "goal")):
        raise ValueError(f'goal must be "min", "max", "explore" or a target value, not {goal!r}')
    return lambda mu, scale: np.abs(mu - target) - 0.5 * OPTIMISM * scale
