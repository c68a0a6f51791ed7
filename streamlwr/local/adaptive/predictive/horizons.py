"""Stacking the experts, and calibrating the result, for each gap since the latest label.

UNCLOCKED serves queries without a clock, and IN_STEP those whose latest label is as far
back as it usually is. The others stand at gaps of 0, 1, 3, 7 … steps, in two banks: for when the
inputs since that label were observed, and for when they were not. A query between two horizons gets
a mix of both. Past the last that is trained, its weights fade into the long-run expert's.

UNCLOCKED and IN_STEP are each followed by a twin, for rows with unknown features. Those need other
weights, so an outage would otherwise spoil the sound rows after it.
"""

import math
from typing import NamedTuple

import numpy as np

from ....bayes.predictive import KNOTS
from ....inputs.limits import LARGEST
from ....numeric.jit import Floats, Records, compiled
from ....numeric.sizes import MAE_TO_SD
from ....numeric.stacking import forgetting_rate, update_weights
from .calibration import ADDITIONS, COVARIATES, calibrate, new_calibrations

BANK = 13
BLIND, OBSERVED = range(2)
UNCLOCKED, FIRST_TIMED = 0, 2
FIRST_OBSERVED = FIRST_TIMED + BANK
IN_STEP = FIRST_OBSERVED + BANK
HORIZONS = IN_STEP + 2
# Each expert is a correction to the relation. "Plus" is with its own disturbance added.
NOTHING, SMOOTHER, TREND, RELATION_PLUS = range(4)  # These need no clock,
MEAN_PLUS = 4  # this needs one,
FREE, FREE_PLUS, RESPONSE_PLUS, SIMULATED_PLUS, MOMENTUM = range(5, 10)  # these a history too,
ONE_STEP_LINEAR, ONE_STEP_NETWORK = range(10, 12)  # and these a label in step.
EXPERTS = 12
ENOUGH_ROWS = 16.0  # A horizon is trusted after these, or after a sixteenth of the labels.
LASTING_POWER = 0.25  # The slowest components rest on few blocks, so they fade too, but slowly.
OVERLAP = 0.84  # The factor on what an error teaches of the scale, each time that the gap doubles
GAP_CAUTION = 2.0  # The rows' worth that the stack's prior gains, likewise
# A young horizon's errors shrink fast. Later the knots follow them, and a restless size adds noise.
SETTLING_ROWS, SETTLED_PACE = 2000.0, 0.5
ROBUST_SCALES = 3.0  # Beyond these, an error counts in the stack by its size and not its square.
LARGEST_SCALES = 16.0  # No error counts for more in a horizon's usual size.
DRIFT_ROWS = 1500.0  # Without a clock, drift is believed slowly in a stream much shorter than this.
MIX = np.dtype(
    [
        ("lower", "i8"),
        ("upper", "i8"),
        ("share", "f8"),  # Of the upper horizon
        ("fade", "f8"),  # The share of those two, beside the long run
        ("long_run", "i8"),  # Its expert,
        ("bare", "i8"),  # and that one without its disturbance
        ("correction", "f8"),
        ("faded", "f8"),  # What it has lost of that disturbance
        ("size", "f8"),  # The usual absolute error
        ("usual_scale", "f8"),
    ]
)


class Horizons(NamedTuple):
    weights: Floats  # [horizon, expert]
    error_products: Floats  # [horizon, expert, expert]
    calibrations: Records  # [horizon]


Horizons.VARYING = Horizons._fields  # type: ignore[attr-defined]


class Workspace(NamedTuple):
    """What the horizons are told about a query, and what they make of it."""

    experts: Floats  # [expert]
    covariates: Floats
    additions: Floats  # [addition]: its share of the variance
    weights: Floats  # [expert]
    errors: Floats  # [expert]
    knots: Floats
    gains: Floats  # [knot]
    mix: Records  # [1]


def new_horizons(n: int) -> Horizons:
    """The first n: only those before FIRST_TIMED, until there is a clock."""
    weights = np.zeros((n, EXPERTS))
    weights[:FIRST_OBSERVED, NOTHING] = weights[FIRST_OBSERVED:, FREE_PLUS] = 1.0
    return Horizons(weights, np.zeros((n, EXPERTS, EXPERTS)), new_calibrations(n))


def new_workspace() -> Workspace:
    sizes = EXPERTS, COVARIATES, ADDITIONS, EXPERTS, EXPERTS, len(KNOTS), len(KNOTS)
    return Workspace._make([*map(np.zeros, sizes), np.zeros(1, MIX)])


@compiled
def position(gap: float, unit: float) -> float:
    """Where a gap falls in a bank. It may lie past the last horizon."""
    return min(math.log2(1 + gap / unit), 1e3) if unit > 0 and gap > 0 else 1.0 * (gap > 0)


@compiled
def choose_one(horizon: int, mix: Records) -> None:
    mix.lower, mix.upper, mix.share, mix.fade = horizon, horizon, 0.0, 1.0


@compiled
def choose_twins(
    horizons: Horizons, horizon: int, filling: float, is_backtest: bool, mix: Records
) -> None:
    """The twin counts as far as the variance that unknown features add exceeds the usual one."""
    choose_one(horizon, mix)
    if filling > 0:
        usual, seen = (
            MAE_TO_SD * horizons.calibrations[horizon].size,
            horizons.calibrations[horizon + 1].seen,
        )
        mix.upper, mix.share = horizon + 1, max(1 - usual**2 / filling, 0.0)
        mix.share *= 1.0 if is_backtest else seen**2 / (seen**2 + ENOUGH_ROWS**2)


@compiled
def is_trained(horizons: Horizons, horizon: int, labels: int) -> bool:
    """With no labels given, as in training, any horizon will do."""
    enough = min(ENOUGH_ROWS, 1 + labels / ENOUGH_ROWS) if labels else 0.0
    return bool(horizons.calibrations[horizon].seen >= enough)


@compiled
def bracket(horizons: Horizons, bank: int, at: float, labels: int, mix: Records) -> None:
    """Choose the trained horizons on either side of a position."""
    first, lower, upper = FIRST_TIMED + bank * BANK, -1, -1
    for k in range(BANK):
        if is_trained(horizons, first + k, labels):
            lower = k if k <= at else lower
            upper = k if k > at and upper < 0 else upper
    choose_one(UNCLOCKED, mix)
    mix.long_run, mix.bare = (FREE_PLUS, FREE) if bank == OBSERVED else (RELATION_PLUS, NOTHING)
    if max(lower, upper) >= 0:
        lower, upper = lower if lower >= 0 else upper, upper if upper >= 0 else lower
        mix.lower, mix.upper, mix.fade = first + lower, first + upper, 2.0 ** min(upper - at, 0.0)
        mix.share = (at - lower) / (upper - lower) if upper > lower else 0.0


@compiled
def stack(horizons: Horizons, work: Workspace) -> float:
    """Set the weights and the correction. Returns the variance among the experts."""
    experts, weights, mix, correction, spread = work.experts, work.weights, work.mix[0], 0.0, 0.0
    lasting = mix.fade**LASTING_POWER
    for k in range(EXPERTS):
        if not abs(experts[k]) < 1e3 * LARGEST:  # Its square could overflow, and spoil the stack.
            experts[k] = 0.0
        below, above = horizons.weights[mix.lower, k], horizons.weights[mix.upper, k]
        weights[k] = mix.fade * (below + mix.share * (above - below))
        weights[k] += (1 - mix.fade) * (
            lasting * (k == mix.long_run) + (1 - lasting) * (k == mix.bare)
        )
        correction += weights[k] * experts[k]
    for k in range(EXPERTS):
        spread += weights[k] * (experts[k] - correction) ** 2
    mix.correction = correction
    mix.faded = (1 - mix.fade) * (1 - lasting) * (experts[mix.long_run] - experts[mix.bare])
    return spread


@compiled
def train(
    horizons: Horizons,
    residual: float,
    z: float,
    is_censored: bool,
    is_shaped: bool,
    turn: int,
    sparseness: float,
    work: Workspace,
) -> None:
    """Teach the horizons just stacked that the relation was short by `residual`: z scales off.

    `sparseness` is the log₂ of the steps from one label to the next.
    """
    mix = work.mix[0]
    robust = math.sqrt(min(ROBUST_SCALES / (abs(z) + 1e-300), 1.0))
    for k in range(EXPERTS):
        work.errors[k] = robust * (work.experts[k] - residual)
    # Less what was put down to the place, and never more than the error, or it feeds on itself.
    size = abs(residual - mix.correction) * min(LARGEST_SCALES / (abs(z) + 1e-300), 1.0)
    size = min(size, mix.usual_scale * abs(z))
    for horizon, share in ((mix.lower, 1 - mix.share), (mix.upper, mix.share)):
        if share < 1e-3:
            continue
        own = horizons.calibrations[horizon]
        own.seen += share
        # Forecasts over a gap of many labels overlap, so their errors say less for their number.
        octave = max((horizon - FIRST_TIMED) % BANK - sparseness, 0.0) * (
            FIRST_TIMED <= horizon < IN_STEP
        )
        news = share * OVERLAP**octave
        if not is_censored:
            calibrate(
                own, work.covariates, work.additions, work.knots, z, news, is_shaped, work.gains
            )
        pace = max(1 - own.seen / SETTLING_ROWS, SETTLED_PACE)
        rate = max(news * pace * forgetting_rate(own.seen), share / own.seen)
        own.size += rate * (size - own.size)
        n, default, caution = FREE, NOTHING, 1 + GAP_CAUTION * octave
        if horizon < FIRST_TIMED:
            seen = horizons.calibrations[UNCLOCKED].seen + horizons.calibrations[UNCLOCKED + 1].seen
            n, caution = MEAN_PLUS, 1 + DRIFT_ROWS / seen
        elif horizon >= FIRST_OBSERVED:
            n, default = EXPERTS if horizon >= IN_STEP else ONE_STEP_LINEAR, FREE_PLUS
        weights, products = horizons.weights[horizon, :n], horizons.error_products[horizon]
        update_weights(weights, products, work.errors, own.seen, share, turn, default, 0.0, caution)
