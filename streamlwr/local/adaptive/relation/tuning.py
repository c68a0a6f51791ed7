"""Tuning the relation by its own test-then-train errors: stacking weights, metric and priors.

The log of each setting follows the gradient of the squared error, scaled by its running size.
"""

import math
from typing import NamedTuple

import numpy as np

from ....numeric.jit import Floats, compiled, vectorised
from ....numeric.scalars import clip, running_rate
from ....numeric.stacking import update_weights
from .scales import SCALES, Fits, fitted_terms

REMAINDER = SCALES  # Its place among the members of the stack, after the scales
MEMBERS = SCALES + 1
FIRST_RECENCY, FIRST_RIDGE, GLOBAL_RIDGE = 0.1, 4.0, 0.3
FIRST_PACE, SLOWEST_PACE, PACE_ROWS = 0.07, 0.004, 200  # Of the log settings, for each row
LEAST_SHARE, INHERITED_SHARE = 0.1, 0.3
ENERGY_RATE, LARGEST_ENERGY = 0.003, 1e300  # A gradient that would overflow is left out.
METRIC_DECAY = 0.001  # Draws a setting that the errors do not hold back to where it began
LOG_STEP = 0.125
LARGEST_LOG_METRIC, LARGEST_LOG_RECENCY = 6.0, 3.5
REMAINDER_ROWS = 1500  # Until then, the stack leans to the remainder, which makes most of few rows.
CAUTION = 3.0  # What the stack's prior is worth, in rows
RECENCY_ROWS = 1000  # A stream much shorter than this cannot spare its old rows.


class Tuning(NamedTuple):
    weights: Floats  # [member]: of the stack
    error_products: Floats  # [member, member]
    ridge: Floats  # [scale]: the strength of the prior, in rows
    log_metric: Floats  # [column]: added to the remainder's; that of the recency at 0
    adopted: Floats  # [column]: what the metric has taken over from the remainder's
    metric_energy: Floats  # [column]: mean squared gradient
    log_ridge: Floats  # [scale]
    ridge_energy: Floats  # [scale]


def new_tuning(columns: int) -> Tuning:
    weights, ridge = np.zeros(MEMBERS), np.full(SCALES, FIRST_RIDGE)
    weights[REMAINDER], ridge[0] = 1.0, GLOBAL_RIDGE
    return Tuning(
        weights=weights,
        error_products=np.zeros((MEMBERS, MEMBERS)),
        ridge=ridge,
        log_metric=np.zeros(columns),
        adopted=np.zeros(columns),
        metric_energy=np.zeros(columns),
        log_ridge=np.zeros(SCALES),
        ridge_energy=np.zeros(SCALES),
    )


@compiled
def stepped(value: float) -> float:
    """Settings move in steps, which stops rounding errors from feeding back and growing."""
    return float(LOG_STEP * np.floor(value / LOG_STEP + 0.4321))  # No round value is on an edge.


@compiled
def stepped_exp(value: float) -> float:
    return math.exp(stepped(value))


@compiled
def recency(tuning: Tuning, rows: int) -> float:
    """How much further away the oldest rows count, as a share of the neighbours' mean distance."""
    return FIRST_RECENCY * stepped_exp(tuning.log_metric[0]) * rows**2 / (rows**2 + RECENCY_ROWS**2)


@compiled
def share_of_gradient(tuning: Tuning, scale: int) -> float:
    """How much of a scale's value reaches the answer: itself, and as the prior of finer ones."""
    share = LEAST_SHARE + tuning.weights[scale]
    for finer in range(scale + 1, MEMBERS):
        share += INHERITED_SHARE * tuning.weights[finer]
    return float(share)


@compiled
def normalised(gradient: float, energy: float) -> float:
    return clip(gradient / math.sqrt(energy + 1e-300), -3.0, 3.0)


@vectorised
def add_metric_gradient(
    fits: Fits, scale: int, n: int, terms: int, width: float, metric: Floats, share: float
) -> None:
    """How the scale's value moves with the metric, through the kernel weights and the prior."""
    block, found, fit = fits.block, fits.found, fits.coefficients[scale]
    influence, residual, excess = fits.influence, fits.kernel, fits.found.distance
    level = 1 / (fits.moments.weight[scale] + fits.precision[scale, 0])
    for i in range(n):
        influence[i], residual[i] = level, block[0, i]
    for a in fitted_terms(fits, scale, terms)[1:]:
        pull, slope = fits.pull[a], fit[a]
        for i in range(n):
            influence[i] -= pull * block[a, i]
            residual[i] -= slope * block[a, i]
    # A held slope counts as if it alone were let go, so that its feature can come to lead.
    for c in fits.leading.held[: terms - 1]:
        line, along = block[c], 0.0
        for i in range(n):
            along += found.weight[i] * (1 - excess[i] / width) * residual[i] * line[i]
        prior = fits.precision[scale, c]
        posterior = prior + fits.moments.weight[scale] * fits.moments.cov[scale, c, c]
        fits.metric_gradient[c] -= (
            share * fits.moments.mean[scale, c] * (along / posterior) * (prior / posterior)
        )
    # The width and the nearest row's distance move too, so as to keep the kernel's mass.
    total = moved = spread = nearest = 0.0
    for i in range(n):
        influence[i] *= residual[i] * found.weight[i]
        total += influence[i]
        moved += influence[i] * excess[i]
        spread += excess[i]
        nearest += excess[i] == 0.0
    if spread <= 0.0:
        return
    by_width = moved / spread
    by_nearest = (total - n * by_width) / nearest
    gradient = 0.0
    for i in range(n):
        influence[i] -= by_width + (by_nearest if excess[i] == 0.0 else 0.0)
        gradient += influence[i] * found.penalty[i]
    fits.metric_gradient[0] -= share * gradient / width
    for c in fits.every[1 : len(fits.every) - len(fits.moments.pairs)]:
        offset, gradient = fits.moments.mean[scale, c], 0.0
        for i in range(n):
            gradient += influence[i] * (block[c, i] + offset) ** 2
        change = fit[c] - fits.coefficients[scale - 1, c]
        by_prior = fits.pull[c] * fits.precision[scale, c] * change
        fits.metric_gradient[c] -= share * (metric[c] * gradient / width + by_prior)


@compiled
def tune(
    tuning: Tuning, fits: Fits, errors: Floats, error: float, scored: int, volatility: float
) -> None:
    """Learn from the stack's `error`, and its members' `errors`, on row `scored` (from 1).

    The recency moves `volatility` times as fast as the rest.
    """
    columns = len(tuning.log_metric)
    doubt = min(scored / REMAINDER_ROWS, 1.0) ** 2
    weights, products = tuning.weights, tuning.error_products
    update_weights(weights, products, errors, float(scored), 1.0, scored, REMAINDER, doubt, CAUTION)

    pace = max(FIRST_PACE / math.sqrt(1 + scored / PACE_ROWS), SLOWEST_PACE)
    recent = running_rate(float(scored), ENERGY_RATE)
    negligible = (1e-9 * fits.moments.cov[0, 0, 0]) ** 2  # Rounding errors must not steer.
    typical = 0.0
    for c in range(columns):
        squared = (error * fits.metric_gradient[c]) ** 2
        if not squared < LARGEST_ENERGY:
            squared = fits.metric_gradient[c] = 0.0
        tuning.metric_energy[c] += recent * (squared - tuning.metric_energy[c])
        typical += tuning.metric_energy[c] / columns
    for c in range(columns):
        # A feature whose gradient is small beside the others' takes small steps.
        energy = tuning.metric_energy[c] + negligible + (0.1 if c else 0.001) * typical
        step = normalised(error * fits.metric_gradient[c], energy)
        step -= METRIC_DECAY * tuning.log_metric[c]
        limit = LARGEST_LOG_METRIC if c else LARGEST_LOG_RECENCY
        moved = tuning.log_metric[c] + pace * (1.0 if c else volatility) * step
        tuning.log_metric[c] = clip(moved, -limit, limit)

    for scale in range(SCALES):
        gradient = (error if scale else -errors[0]) * fits.ridge_gradient[scale]
        gradient = gradient if gradient**2 < LARGEST_ENERGY else 0.0
        tuning.ridge_energy[scale] += recent * (gradient**2 - tuning.ridge_energy[scale])
        step = normalised(gradient, tuning.ridge_energy[scale] + negligible)
        tuning.log_ridge[scale] = clip(tuning.log_ridge[scale] + pace * step, -5.0, 4.0)
        first = FIRST_RIDGE if scale else GLOBAL_RIDGE
        tuning.ridge[scale] = first * stepped_exp(tuning.log_ridge[scale])
