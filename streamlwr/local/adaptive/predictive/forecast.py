"""From the experts and the variances to the distribution of the next target.

    variance = usual + a · unusual + b · filling + beyond + disturbance

The usual variance is the horizon's own. The others come from the relation, for a query that is away
from the rows or has unknown features; and from the disturbance, past the last trained horizon.
Calibration is trained on the sum, and learns a and b from the rows in which they have a share.
"""

import math
from typing import NamedTuple

import numpy as np

from ....bayes.predictive import KNOTS
from ....numeric.jit import Floats, Records, compiled
from ....numeric.scalars import clip
from ....numeric.sizes import SIZES, track, volatility
from .bounds import Piles, new_piles
from .calibration import (
    BURST,
    COVARIATES,
    DISAGREEMENT,
    ENDS,
    FILLING,
    LEVERAGE,
    MISSED,
    NOISE,
    UNUSUAL,
    VOLATILITY,
)
from .horizons import FIRST_TIMED, HORIZONS, Horizons, Workspace, new_horizons, stack

WITHOUT_CLOCK, WITH_CLOCK = range(2)
LONGEST_LAG = 63  # Labels back, that a backtest goes
USUAL_SHARE = 0.25  # So much of the usual variance may be the mean's, besides what the fits expect,
MEAN_SHARE = 0.8  # and at most this much.
LATENESS_PACE, LATENESS_LABELS, LATENESS_STEPS = 0.1, 100, 24  # It slows past either of the latter.
LATENESS = np.dtype(
    [
        ("is_late", "i8"),  # Whether the latest label came after later rows were observed
        ("log_factor", "f8"),  # That late labels have shown the scale to need
    ]
)


class Predictive(NamedTuple):
    horizons: Horizons
    sizes: Records  # [WITHOUT_CLOCK or WITH_CLOCK]
    volatilities: Floats  # [label, 2]: the two covariates, as they stood after the latest labels
    lateness: Records  # [1]
    piles: Piles


def new_predictive(is_clocked: bool) -> Predictive:
    horizons, lags = (
        new_horizons(HORIZONS if is_clocked else FIRST_TIMED),
        is_clocked * (LONGEST_LAG + 1),
    )
    records = np.zeros(2, SIZES), np.zeros((lags, 2)), np.zeros(1, LATENESS)
    return Predictive(horizons, *records, new_piles())


@compiled
def set_volatility(
    predictive: Predictive, label: int, floor: float, familiarity: float, work: Workspace
) -> None:
    """As it stood after label number `label` or, if that is negative, stands without a clock."""
    recent, burst = volatility(predictive.sizes[WITHOUT_CLOCK], floor)
    if label >= 0:
        stood, fade = predictive.volatilities[label % (LONGEST_LAG + 1)], work.mix[0].fade
        recent, burst, familiarity = fade * stood[0], fade * stood[1], 1.0
    # A calm spell says nothing about other inputs.
    work.covariates[VOLATILITY] = max(recent, familiarity * recent)
    work.covariates[BURST] = max(burst, familiarity * burst)


@compiled
def note_error(predictive: Predictive, label: int, error: float, floor: float) -> None:
    """Of the forecast for label number `label` or, if that is negative, of one without a clock."""
    sizes = predictive.sizes[WITH_CLOCK if label >= 0 else WITHOUT_CLOCK]
    track(sizes, error, floor)
    if label >= 0:
        stood = predictive.volatilities[label % (LONGEST_LAG + 1)]
        stood[0], stood[1] = volatility(sizes, floor)


@compiled
def combine(
    horizons: Horizons,
    relation: Records,
    familiarity: float,
    growth: float,
    unsampled: float,
    others: float,
    least_scale: float,
    rows: int,
    work: Workspace,
    out: Records,
) -> None:
    """Write the mean, the scales and the knots of a FORECAST, from the relation's RESULT.

    `growth` is a factor on the usual variance. `unsampled` is unusual too, and so is the spread
    among `others` than the experts.
    """
    mix, covariates, floor = work.mix[0], work.covariates, relation.floor
    spread = relation.spread + stack(horizons, work) + others
    lower, upper = horizons.calibrations[mix.lower], horizons.calibrations[mix.upper]
    log_size = log_scale = log_unusual = log_filling = 0.0
    for own, share in ((lower, 1 - mix.share), (upper, mix.share)):
        trust = own.seen / (own.seen + 2)  # The relation's usual error counts as two of its own.
        log_size += share * math.log(trust * own.size + (1 - trust) * relation.error + floor)
        log_unusual += share * own.additions[UNUSUAL]
        log_filling += share * own.additions[FILLING]
    mix.size = math.exp(log_size)
    for k in range(len(relation.noise_ratios)):
        covariates[NOISE + k] = relation.noise_ratios[k]
    covariates[DISAGREEMENT] = 0.5 * math.log1p(spread / mix.size**2)
    covariates[LEVERAGE] = relation.log_leverage
    for own, share in ((lower, 1 - mix.share), (upper, mix.share)):
        log_scale += share * own.offset
        for k in range(COVARIATES):
            log_scale += share * own.weights[k] * covariates[k]
    mix.usual_scale = max(mix.size * math.exp(min(log_scale, 50.0)) + floor, least_scale)

    usual = mix.usual_scale**2
    of_mean = min(relation.variance, relation.usual_variance + USUAL_SHARE * usual)
    # Near the recent inputs, the corrections remove as much of the unusual error as of the usual.
    left = min(mix.size / (relation.error + floor), 1.0) ** (2 * familiarity * mix.fade)
    left *= math.exp(log_unusual)
    unusual = left * (relation.variance - of_mean + relation.extrapolation + unsampled)
    filling = math.exp(log_filling) * relation.filling
    disturbance = (growth - 1) * usual + mix.faded**2
    added = unusual + filling + relation.beyond + others + disturbance
    work.additions[UNUSUAL], work.additions[FILLING] = (
        unusual / (usual + added),
        filling / (usual + added),
    )
    learned = usual / (usual + added)
    for k in range(len(KNOTS)):  # What is added has not been seen to have the errors' shape.
        height = lower.knots[k] + mix.share * (upper.knots[k] - lower.knots[k])
        out.knots[k] = work.knots[k] = learned * height + (1 - learned) * KNOTS[k]
    of_mean = min(of_mean + floor**2 / (rows + 1), MEAN_SHARE * usual)
    out.scale, out.mean_scale = math.sqrt(usual + added), math.sqrt(of_mean + added)
    out.mean, out.dof = relation.value + mix.correction, rows + 2.0


@compiled
def note_interval(forecast: Records, interval: Floats) -> None:
    """Keep an observed row's 90% interval until its label comes."""
    for side in range(2):
        end = forecast.location + forecast.scale * forecast.knots[ENDS[side]]
        interval[side] = clip(end, forecast.low, forecast.high)


@compiled
def score_interval(
    lateness: Records, interval: Floats, target: float, steps_late: float, labels: int
) -> None:
    """Against the label of its row.

    Backtests hide labels from some parts only, so they flatter what can be known at a delay.
    """
    if interval[0] < interval[1]:
        pace = LATENESS_PACE / math.sqrt(max(labels / LATENESS_LABELS, 1.0))
        pace *= min(LATENESS_STEPS / steps_late, 1.0)
        missed = not interval[0] <= target <= interval[1]
        lateness.log_factor = clip(lateness.log_factor + pace * (missed - MISSED), -1.0, 2.0)
