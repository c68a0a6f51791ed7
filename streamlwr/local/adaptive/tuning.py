"""Tuning the ladder by its own test-then-train errors: shares, metric, recency and priors."""

import math
from typing import NamedTuple

import numpy as np

from ...numeric.jit import Floats, compiled
from .blend import forgetting_rate, update_shares
from .ladder import FIRST_LOCAL, RUNGS, Ladder, Settings

FIRST_RECENCY, FIRST_RIDGE, GLOBAL_RIDGE = 0.1, 4.0, 0.3


class Tuning(NamedTuple):
    settings: Settings
    error_products: Floats  # [rung, rung]
    relevance: Floats  # [column]: the metric, for features of unit variance
    log_metric: Floats  # [column]; the log of the recency's change at 0
    metric_energy: Floats  # [column]: mean squared gradient
    log_ridge: Floats  # [rung]
    ridge_energy: Floats  # [rung]


def new_tuning(columns: int) -> Tuning:
    shares, ridge = np.zeros(RUNGS), np.full(RUNGS, FIRST_RIDGE)
    shares[[0, *range(FIRST_LOCAL, RUNGS - 1)]], ridge[0] = 0.25, GLOBAL_RIDGE
    return Tuning(
        settings=Settings(shares, ridge, np.array([FIRST_RECENCY])),
        error_products=np.zeros((RUNGS, RUNGS)),
        relevance=np.ones(columns),
        log_metric=np.zeros(columns),
        metric_energy=np.zeros(columns),
        log_ridge=np.zeros(RUNGS),
        ridge_energy=np.zeros(RUNGS),
    )


@compiled
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@compiled
def stepped_exp(value: float) -> float:
    """Settings move in steps, which stops rounding errors from feeding back and growing."""
    return math.exp(0.125 * np.floor(8 * value + 0.4321))


@compiled
def normalised(gradient: float, energy: float, floor: float) -> float:
    return clip(gradient / math.sqrt(energy + floor + 1e-300), -3.0, 3.0)


@compiled
def tune(
    tuning: Tuning,
    ladder: Ladder,
    value: float,
    error: float,
    scored: int,
    haste: float,
    errors: Floats,
) -> None:
    """Learn from the `error` of the ladder's `value`, on the row numbered `scored` from 1.

    The recency moves `haste` times as fast as the rest.
    """
    settings, columns = tuning.settings, len(tuning.relevance)
    for rung in range(RUNGS):
        errors[rung] = ladder.coefficients[rung, 0] - value - error
    rate = forgetting_rate(float(scored))
    update_shares(settings.shares, tuning.error_products, errors, rate, scored, -1)

    pace, recent = max(0.07 / math.sqrt(1 + scored / 200), 0.004), max(1 / scored, 0.003)
    # Gradients at the level of rounding error must not steer.
    negligible = (1e-9 * ladder.moments.cov[0, 0, 0]) ** 2
    typical = 0.0
    for c in range(columns):
        squared = (error * ladder.metric_gradient[c]) ** 2
        tuning.metric_energy[c] += recent * (squared - tuning.metric_energy[c])
        typical += tuning.metric_energy[c] / columns
    for c in range(columns):
        floor = negligible + (0.1 if c else 0.001) * typical
        step = normalised(error * ladder.metric_gradient[c], tuning.metric_energy[c], floor)
        moved = tuning.log_metric[c] + pace * (1.0 if c else haste) * (
            step - 0.001 * tuning.log_metric[c]
        )
        tuning.log_metric[c] = clip(moved, -6.0 if c else -3.0, 6.0)
        tuning.relevance[c] = stepped_exp(tuning.log_metric[c])
    settings.recency[0] = FIRST_RECENCY * tuning.relevance[0]

    for rung in range(RUNGS):
        gradient = (error if rung else -errors[0]) * ladder.ridge_gradient[rung]
        tuning.ridge_energy[rung] += recent * (gradient**2 - tuning.ridge_energy[rung])
        step = normalised(gradient, tuning.ridge_energy[rung], negligible)
        tuning.log_ridge[rung] = clip(tuning.log_ridge[rung] + pace * step, -5.0, 4.0)
        first = FIRST_RIDGE if rung else GLOBAL_RIDGE
        settings.ridge[rung] = first * stepped_exp(tuning.log_ridge[rung])
