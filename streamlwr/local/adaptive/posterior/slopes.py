"""The posterior of the local polynomial: the relation's, and what the other parts add to it.

Their part of each slope is found by nudging the query along that feature.
"""

import math
from typing import NamedTuple

import numpy as np

from ....numeric.jit import Floats, Records, compiled
from ....numeric.linalg import factorise

NUDGE = 1e-5  # In spreads


class Additions(NamedTuple):
    slopes: Floats  # [column]: the factor on the relation, less 1, at 0
    variances: Floats  # [column]
    feedback: Floats  # [column]: the variance of a gain that comes of a control loop
    members: Floats  # The predictions that need no label, before a nudge


def new_additions(columns: int, members: int) -> Additions:
    return Additions(np.zeros(columns), np.zeros(columns), np.zeros(columns), np.zeros(members))


@compiled
def disagreement(
    weights: Floats, before: Floats, after: Floats, step: float, slope: float
) -> float:
    """The variance of the stacked predictions' own slopes about a slope.

    One with little weight has been found wanting, and counts only for how far it pulls the stack.
    """
    total = 0.0
    for member in range(len(weights)):
        total += (
            2
            * weights[member] ** 2
            / (1 + weights[member] ** 2)
            * ((after[member] - before[member]) / step - slope) ** 2
        )
    return total


@compiled
def limit_doubt(cov: Floats, unknown: Floats, term: int, terms: int, most: float) -> None:
    """Bring the variance of one of the relation's coefficients smoothly under a limit."""
    kept = most / (most + cov[term, term] + unknown[term] + 1e-300)
    unknown[term] *= kept
    for other in range(terms):
        cov[max(term, other), min(term, other)] *= kept if other == term else math.sqrt(kept)


@compiled
def put_together(
    mean: Floats,
    cov: Floats,
    unknown: Floats,
    terms: int,
    additions: Additions,
    is_steady: bool,
    forecast: Records,
) -> None:
    """Add to the relation's `mean` and `cov`, give the value its forecast's, and leave a root.

    `unknown` are the variances that come of being away from the rows.
    """
    columns, factor = len(additions.slopes), 1 + additions.slopes[0]
    passed_on = factor * factor if is_steady else max(factor * factor, 1.0)
    for a in range(terms):
        mean[a] = mean[a] + additions.slopes[a] if a < columns else factor * mean[a]
        cov[a, a] += unknown[a]
        for b in range(a + 1):
            cov[a, b] *= passed_on
        cov[a, a] += additions.variances[a] if 0 < a < columns else 0.0
    unit = forecast.mu if forecast.log_scale else 1.0  # The target's change for one of the log
    for a in range(terms):
        mean[a] *= unit
        for b in range(a + 1):
            cov[a, b] *= unit * unit
    ratio = forecast.mean_scale / math.sqrt(max(cov[0, 0], 1e-300))
    for a in range(1, terms):
        cov[a, 0] *= min(ratio, 1.0)
    mean[0], cov[0, 0] = forecast.mu, forecast.mean_scale**2
    factorise(cov, 0, terms)
    for a in range(terms):
        cov[a, a] = 1 / cov[a, a] if cov[a, a] else 0.0
        for b in range(a + 1, terms):
            cov[a, b] = 0.0
