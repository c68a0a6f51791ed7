"""Stacking the experts, and calibrating the result, for each gap since the latest label.

Horizon 0 serves queries without a clock. The others stand at gaps of 0, 1, 3, 7 … steps, in two
banks: for when the inputs since that label were observed, and for when they were not. A query
between two horizons gets a mix of both.

Horizon 0 and IN_STEP are each followed by a twin, for rows with unknown features. Those have other
errors, so an outage would otherwise spoil the weights and the scale of the sound rows after it.
"""

import math
from typing import NamedTuple

import numpy as np

from ...bayes.predictive import KNOTS
from ...numeric.jit import Floats, Records, compiled
from .calibration import COVARIATES, DISAGREEMENT, MAE_TO_SD, SIZES, calibrate, new_calibrations
from .stacking import forgetting_rate, update_weights

BANK = 13
BLIND, OBSERVED = range(2)
FIRST_TIMED = 2
FIRST_OBSERVED = FIRST_TIMED + BANK
IN_STEP = FIRST_OBSERVED + BANK  # For when the latest label is as far back as it usually is
HORIZONS = IN_STEP + 2
# Each expert is a correction to the relation. The first three need no clock,
NOTHING, SMOOTHER, TREND = range(3)
# the next need the latest label (without a clock, LAST_ERROR smooths the last few errors),
LAST_ERROR, LAST_TARGET, LAST_CHANGE = range(3, 6)
# and the rest need the inputs' history. "Anchored" is with the latest error added.
FREE, FREE_ANCHORED, FREE_SLOW, RESPONSE_ANCHORED = range(6, 10)
SIMULATED, SIMULATED_ANCHORED, ONE_STEP_LINEAR, ONE_STEP_NETWORK = range(10, 14)
EXPERTS = 14
# The members of the FREE expert, which is a stack too
BY_RELATION, BY_LEVEL, BY_RESPONSE, BY_NETWORK = range(4)
FREE_MEMBERS = 4
OF_RELATION, WITHOUT_CLOCK, WITH_CLOCK = range(3)
ENOUGH_ROWS = 16.0  # A horizon is trusted after these, or after a sixteenth of the labels.
OVERLAP = 0.84  # The factor on what an error teaches of the scale, each time that the gap doubles
GAP_CAUTION = 2.0  # The rows' worth that the stack's prior gains, likewise
# A young horizon's errors shrink fast. Later the knots follow them, and a restless size adds noise.
SETTLING_ROWS, SETTLED_PACE = 2000.0, 0.5
ROBUST_SCALES = 3.0  # Beyond these, an error counts in the stack by its size and not its square.
LARGEST_SCALES = 16.0  # No error counts for more in a horizon's usual size.
DRIFT_ROWS = (
    1500.0  # Without a clock, drift is believed only slowly in a stream much shorter than this.
)
MIX = np.dtype(
    [
        ("lower", "i8"),
        ("upper", "i8"),
        ("share", "f8"),  # Of the upper horizon
        ("correction", "f8"),
        ("size", "f8"),  # The usual absolute error
        ("scale", "f8"),
    ]
)


class Horizons(NamedTuple):
    weights: Floats  # [horizon, expert]
    error_products: Floats  # [horizon, expert, expert]: the untimed ones, until there is a clock
    calibrations: Records  # [horizon]
    free_weights: Floats  # [member]
    free_products: Floats  # [member, member]
    steady_weights: Floats  # [member]: the same, for what-if questions
    steady_products: Floats
    last_errors: Floats  # [member]
    sizes: Records  # [OF_RELATION, WITHOUT_CLOCK or WITH_CLOCK]


Horizons.VERSION = 3  # type: ignore[attr-defined]
Horizons.VARYING = ("error_products",)  # type: ignore[attr-defined]


class Panel(NamedTuple):
    """What the horizons are told about a query, and what they make of it."""

    experts: Floats  # [expert]
    free: Floats  # [member]
    covariates: Floats
    weights: Floats  # [expert]
    errors: Floats  # [expert]
    knots: Floats
    gains: Floats  # [knot]
    mix: Records  # [1]


def new_horizons() -> Horizons:
    weights = np.zeros((HORIZONS, EXPERTS))
    weights[:FIRST_OBSERVED, NOTHING] = weights[FIRST_OBSERVED:, FREE] = 1.0
    return Horizons(
        weights=weights,
        error_products=np.zeros((FIRST_TIMED, EXPERTS, EXPERTS)),
        calibrations=new_calibrations(HORIZONS),
        free_weights=np.eye(FREE_MEMBERS)[BY_RELATION],
        free_products=np.zeros((FREE_MEMBERS, FREE_MEMBERS)),
        steady_weights=np.eye(FREE_MEMBERS)[BY_RELATION].copy(),
        steady_products=np.zeros((FREE_MEMBERS, FREE_MEMBERS)),
        last_errors=np.zeros(FREE_MEMBERS),
        sizes=np.zeros(3, SIZES),
    )


def new_panel() -> Panel:
    return Panel(
        experts=np.zeros(EXPERTS),
        free=np.zeros(FREE_MEMBERS),
        covariates=np.zeros(COVARIATES),
        weights=np.zeros(EXPERTS),
        errors=np.zeros(EXPERTS),
        knots=np.zeros(len(KNOTS)),
        gains=np.zeros(len(KNOTS)),
        mix=np.zeros(1, MIX),
    )


@compiled
def position(gap: float, unit: float) -> float:
    """Where a gap falls in a bank. It may lie past the last horizon."""
    return math.log2(1 + gap / unit) if unit > 0 else 1.0 * (gap > 0)


@compiled
def bracket(horizons: Horizons, bank: int, at: float, labels: int, mix: Records) -> float:
    """Choose the trained horizons on either side of a position. Returns the position they reach.

    With no labels given, as in training, any horizon will do.
    """
    first, lower, upper = FIRST_TIMED + bank * BANK, -1, -1
    enough = min(ENOUGH_ROWS, 1 + labels / ENOUGH_ROWS) if labels else 0.0
    for k in range(BANK):
        if horizons.calibrations[first + k].seen >= enough:
            lower = k if k <= at else lower
            upper = k if k > at and upper < 0 else upper
    if lower < 0 and upper < 0:
        mix.lower, mix.upper, mix.share = 0, 0, 0.0
        return at
    lower, upper = lower if lower >= 0 else upper, upper if upper >= 0 else lower
    mix.lower, mix.upper = first + lower, first + upper
    mix.share = (at - lower) / (upper - lower) if upper > lower else 0.0
    return min(at, upper)


@compiled
def usual_size(calibration: Records, cold: float) -> float:
    """Of a horizon's errors. The relation's, `cold`, counts as two of them."""
    trust = calibration.seen / (calibration.seen + 2)
    return float(trust * calibration.size + (1 - trust) * cold)


@compiled
def mix_in_twin(
    horizons: Horizons, filling: float, cold: float, trained: bool, mix: Records
) -> None:
    """As far as the variance that unknown features add, `filling`, exceeds the usual one."""
    if filling > 0 and (mix.lower == 0 or mix.lower == IN_STEP):
        usual = MAE_TO_SD * usual_size(horizons.calibrations[mix.lower], cold)
        mix.upper, mix.share = mix.lower + 1, max(1 - usual**2 / filling, 0.0)
        if trained:
            seen = horizons.calibrations[mix.upper].seen
            mix.share *= seen**2 / (seen**2 + ENOUGH_ROWS**2)


@compiled
def combine(horizons: Horizons, spread: float, cold: float, floor: float, panel: Panel) -> None:
    """Mix the chosen horizons. `spread` is the relation's own, and `cold` its usual error."""
    experts, covariates, weights, mix = panel.experts, panel.covariates, panel.weights, panel.mix[0]
    correction = log_size = log_scale = 0.0
    for k in range(EXPERTS):
        below, above = horizons.weights[mix.lower, k], horizons.weights[mix.upper, k]
        weights[k] = below + mix.share * (above - below)
        correction += weights[k] * experts[k]
    for k in range(EXPERTS):
        spread += weights[k] * (experts[k] - correction) ** 2
    for k in range(len(panel.knots)):
        panel.knots[k] = 0.0
    for horizon, share in ((mix.lower, 1 - mix.share), (mix.upper, mix.share)):
        if share > 0:
            own = horizons.calibrations[horizon]
            log_size += share * math.log(usual_size(own, cold) + floor)
            for k in range(len(KNOTS)):
                panel.knots[k] += share * own.knots[k]
    mix.correction, mix.size = correction, math.exp(log_size)
    covariates[DISAGREEMENT] = 0.5 * math.log1p(spread / mix.size**2)
    for horizon, share in ((mix.lower, 1 - mix.share), (mix.upper, mix.share)):
        own = horizons.calibrations[horizon]
        log_scale += share * own.offset
        for k in range(COVARIATES):
            log_scale += share * own.weights[k] * covariates[k]
    mix.scale = mix.size * math.exp(log_scale) + floor


@compiled
def train(
    horizons: Horizons,
    residual: float,
    z: float,
    is_censored: bool,
    shaped: bool,
    turn: int,
    sparseness: float,
    panel: Panel,
) -> None:
    """Teach the horizons just combined that the relation was short by `residual`: z scales off.

    `sparseness` is the log₂ of the steps from one label to the next.
    """
    mix = panel.mix[0]
    robust = math.sqrt(min(ROBUST_SCALES / (abs(z) + 1e-300), 1.0))
    for k in range(EXPERTS):
        panel.errors[k] = robust * (panel.experts[k] - residual)
    for horizon, share in ((mix.lower, 1 - mix.share), (mix.upper, mix.share)):
        if share < 1e-3:
            continue
        own = horizons.calibrations[horizon]
        own.seen += share
        # Forecasts over a gap of many labels overlap, so their errors say less for their number.
        is_timed, octave = horizon >= FIRST_TIMED, 0.0
        if is_timed and horizon < IN_STEP:
            octave = max((horizon - FIRST_TIMED) % BANK - sparseness, 0.0)
        news = share * OVERLAP**octave
        if not is_censored:
            calibrate(own, panel.covariates, panel.knots, z, news, shaped, panel.gains)
        # Less what was put down to the place, and never more than the error, or it feeds on itself.
        size = abs(residual - mix.correction) * min(LARGEST_SCALES / (abs(z) + 1e-300), 1.0)
        size = min(size, mix.scale * abs(z))
        pace = max(1 - own.seen / SETTLING_ROWS, SETTLED_PACE)
        rate = max(news * pace * forgetting_rate(own.seen), share / own.seen)
        own.size += rate * (size - own.size)
        members, default = FREE if is_timed else LAST_ERROR + 1, NOTHING
        if horizon >= FIRST_OBSERVED:
            members, default = EXPERTS if horizon >= IN_STEP else ONE_STEP_LINEAR, FREE
        weights, products = horizons.weights[horizon, :members], horizons.error_products[horizon]
        untimed = horizons.calibrations[0].seen + horizons.calibrations[1].seen
        caution = 1 + (GAP_CAUTION * octave if is_timed else DRIFT_ROWS / untimed)
        update_weights(
            weights, products, panel.errors, own.seen, share, turn, default, 0.0, caution
        )
