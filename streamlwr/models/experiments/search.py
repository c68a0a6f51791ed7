"""The search over a region: random draws, and then ever closer ones around the best."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...numeric.jit import Floats
from .region import Region

Cost = Callable[[Floats], Floats]  # Of each of many points. Infinite for one that is ruled out
Shortfall = Callable[[dict[Any, Any]], float]  # Of one setting: at most 1 if it keeps the limits


class Effort(NamedTuple):
    anywhere: int  # Draws in the first round
    nearby: int  # And in each later one
    spreads: Sequence[float]  # Of the later rounds, as shares of the region


def search(
    region: Region, cost: Cost, shortfall: Shortfall, effort: Effort, rng: np.random.Generator
) -> tuple[Floats, float]:
    """The cheapest point that keeps the limits, or else the nearest miss; and its shortfall."""

    def best_of(points: Floats) -> tuple[Floats, float]:
        costs = cost(points)
        order, misses = np.argsort(costs), []
        for at in order:  # Limits are slow to ask, so stop at the first point that keeps them.
            misses.append(shortfall(region.setting(points[at])) if costs[at] < np.inf else math.inf)
            if misses[-1] <= 1:
                break
        return points[order[np.argmin(misses)]], min(misses)

    best, miss = best_of(region.draw(effort.anywhere, rng))
    if region.candidates is None or len(region.candidates) > effort.anywhere:
        for spread in effort.spreads:
            best, miss = best_of(np.vstack([best, region.near(best, spread, effort.nearby, rng)]))
    return best, miss
