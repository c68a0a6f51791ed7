"""From the relation and the experts to the distribution of the next target."""

import math

from ...bayes.predictive import KNOTS
from ...kdtree.moments import dot
from ...numeric.jit import Floats, Records, compiled
from ...numeric.scalars import clip
from ..steps import EMPTY_SCALE
from .bounds import censored_mean, limit
from .calibration import MAE_TO_SD
from .experts import set_experts
from .gaps import ageing, choose_horizons, staleness
from .horizons import IN_STEP, OF_RELATION, combine, mix_in_twin
from .options import stated_share
from .state import Scratch, State

USUAL_VARIANCE, USUAL_SHARE = 2.0, 0.25  # The mean's doubt is usual up to these multiples of its
# usual size and of the calibrated variance.
MEAN_SHARE = 0.8  # The most of the calibrated variance that can be the mean's
DRIFT_DOUBT = 1.7  # Long-run drift rests on few blocks, so its variance is allowed to be larger.
BEYOND_TARGET, BEYOND_FIT = 1.3, 0.5  # Of their variances, for each unit of `beyond`
MOST_BEYOND = 4.0  # In the target's variances: the most of the latter
MOST_DRAG = 0.25  # Likewise: the most doubt that may move the mean away from a bound
BACKWARD_STEPS = 2  # Towards the stack's mean. At a bound, matching it would take no end of them.
SHRINKING_STEPS = 6  # One is exact, unless a second bound cuts the forecast too.
MEAN_SLACK = 0.07  # Of its distance from a bound: how far the mean may be off the stack's
MODEL_ROWS = 8.0  # The remainder's own noise counts as this many errors.


@compiled
def respect_bounds(state: State, scratch: Scratch, rows: int, out: Records) -> None:
    """Set the bounds, and from `out.mean` the location and the mean of what lies within them."""
    options, knots, low, high = (
        scratch.options[0],
        scratch.panel.knots,
        state.guard.low[0],
        state.guard.high[0],
    )
    if scratch.variance[0] <= 1e-12 * (high - low) ** 2:  # All but one value is forgotten.
        low = high
    out.low = limit(state.piles, 0, options.low, low, high, rows)
    out.high = limit(state.piles, 1, options.high, low, high, rows)
    if out.low >= out.high:  # One was found, on the wrong side of one that was given.
        out.low, out.high = (
            (-math.inf, out.high) if math.isnan(options.low) else (out.low, math.inf)
        )
    out.mu = out.location = out.mean = clip(out.mean, out.low, out.high)
    if out.low > -math.inf or out.high < math.inf:
        # The stack estimates the mean, which censoring would move; so start from further back.
        for _ in range(BACKWARD_STEPS + 1):
            out.location += out.mean - out.mu
            out.mu = censored_mean(out.location, out.scale, knots, out.low, out.high)


@compiled
def shrink_to_mean(knots: Floats, size: float, doubt: float, out: Records) -> None:
    """Shrink the forecast towards a bound that still holds its mean well off the stack's.

    Rare, large targets stretch it so. Training must not see this, or it would stretch it again.
    `size` is the usual error. On a bound, a normal `doubt` rightly moves the mean by √(doubt / 2π).
    """
    bound = out.low if out.mu > out.mean else out.high
    away = abs(out.mean - bound)
    slack = MEAN_SLACK * max(away, size / 2) + math.sqrt(doubt / (2 * math.pi))
    for _ in range(SHRINKING_STEPS):
        share = (away + slack) / abs(out.mu - bound)
        if not (abs(out.mu - out.mean) > slack and share < 1 - 1e-3):
            break
        out.location, out.scale = bound + share * (out.location - bound), share * out.scale
        out.mu = censored_mean(out.location, out.scale, knots, out.low, out.high)


@compiled
def forecast(
    state: State, scratch: Scratch, lag: int, bank: int, trained: bool, rows: int, out: Records
) -> None:
    """Write a FORECAST for the examined query, knowing the labels up to `lag` back, or no clock.

    Unless `trained`, it comes from the horizons at the gap even if they are new, so as to teach
    them.
    """
    base, moment, panel, horizons = (
        scratch.base[0],
        scratch.moment[0],
        scratch.panel,
        state.horizons,
    )
    mix, progress, result = panel.mix[0], state.running.progress[0], scratch.process.result[0]
    moment.fade, growth = choose_horizons(state, scratch, lag, bank, trained)
    lost, sizes = 0.0, horizons.sizes[OF_RELATION]
    modelled = math.sqrt(result.noise + base.variance) / MAE_TO_SD
    cold = (sizes.seen * sizes.usual + MODEL_ROWS * modelled) / (sizes.seen + MODEL_ROWS)
    mix_in_twin(horizons, base.filling, cold, trained, mix)
    set_experts(state, scratch, lag, 1.0)
    combine(horizons, base.spread, cold, base.floor, panel)
    if moment.fade < 1.0:  # The scale is that of the full correction, so what fades is unexplained.
        set_experts(state, scratch, lag, moment.fade)
        lost = mix.correction - dot(panel.weights, panel.experts, len(panel.experts))
        mix.correction -= lost
    if trained and lag and mix.lower != IN_STEP:
        mix.scale *= staleness(state, scratch, bank) * ageing(state, scratch)
    if trained:  # A few errors may all be small by chance.
        stated = math.sqrt(scratch.beliefs.noise[0]) * stated_share(scratch.beliefs, rows)
        mix.scale = max(mix.scale, stated)

    # The calibrated scale has the usual doubt of the mean in it, and not what is unusual here.
    calibrated = mix.scale**2
    usual = (
        USUAL_VARIANCE * result.noise * math.expm1(progress.log_doubt) + USUAL_SHARE * calibrated
    )
    usual = min(base.variance, usual)
    # Near the recent inputs, the corrections remove as much of the unusual error as of the usual.
    left = min(mix.size / (cold + base.floor), 1.0) ** (2 * base.familiarity * moment.fade)
    # What the stream has shown of unusual places counts for less once its labels are long past.
    left *= math.exp(progress.log_unusual * (1 + moment.fade) / 2)
    moment.unusual = left * (base.variance - usual + base.remote)
    moment.filling = math.exp(progress.log_filling) * base.filling
    added = moment.unusual + moment.filling + lost * lost + DRIFT_DOUBT * growth
    of_target = scratch.spreads[0] ** 2
    added += base.beyond * (
        BEYOND_TARGET * of_target + min(BEYOND_FIT * base.variance, MOST_BEYOND * of_target)
    )
    learned = calibrated / (calibrated + added)
    for k in range(len(KNOTS)):  # What is added has not been seen to have the errors' shape.
        out.knots[k] = panel.knots[k] = learned * panel.knots[k] + (1 - learned) * KNOTS[k]

    lateness = math.exp(progress.lateness) if trained and lag and progress.is_late else 1.0
    of_mean = min(usual + base.floor**2 / (rows + 1), MEAN_SHARE * calibrated)
    out.scale, out.mean_scale = (
        lateness * math.sqrt(calibrated + added),
        lateness * math.sqrt(of_mean + added),
    )
    out.mean, out.dof = base.value + mix.correction, rows + 2.0
    respect_bounds(state, scratch, rows, out)
    if trained:
        shrink_to_mean(panel.knots, mix.size, min(added, MOST_DRAG * of_target), out)


@compiled
def answer_blindly(state: State, scratch: Scratch, row: Floats, out: Records) -> None:
    """With no rows there is only the prior and, without one, no units to be unsure in."""
    beliefs = scratch.beliefs
    for c in range(len(row)):
        scratch.query[c] = scratch.row[c] = 0.0 if math.isnan(row[c]) else row[c]
    out.mean, out.scale, out.mean_scale, out.dof = (
        beliefs.mean[0],
        EMPTY_SCALE,
        EMPTY_SCALE / 2,
        3.0,
    )
    if beliefs.precision[0]:
        out.mean_scale = math.sqrt(beliefs.noise[0] / beliefs.precision[0])
        out.scale = math.sqrt(beliefs.noise[0] + out.mean_scale**2)
    for k in range(len(KNOTS)):
        out.knots[k] = scratch.panel.knots[k] = KNOTS[k]
    respect_bounds(state, scratch, 0, out)
