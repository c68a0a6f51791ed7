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
from .history import latest_time
from .horizons import (
    BANK,
    BLIND,
    ENOUGH_ROWS,
    IN_STEP,
    OBSERVED,
    OF_RELATION,
    bracket,
    combine,
    position,
)
from .labels import label_at
from .persistence import carry_over
from .state import Scratch, State
from .timing import LONGEST_LAG

UNSEEN_STEPS = 2.5  # With no input for longer than this, the history is not known.
SLACK = 0.6  # In steps, by which a gap may exceed the labels' usual spacing and be in step
THINNED = 3.0  # Labels this many usual spacings apart have become sparser,
THINNED_SHARE = 0.25  # and this share of the excess then counts as a gap.
STALENESS, STALE_STEPS = 0.25, 16.0  # What a delay adds to the scale, and where it adds half
USUAL_VARIANCE, USUAL_SHARE = 2.0, 0.25  # The mean's doubt is usual up to these multiples of its
# usual size and of the calibrated variance.
MEAN_SHARE = 0.8  # The most of the calibrated variance that can be the mean's
DRIFT_DOUBT = 1.7  # Long-run drift rests on few blocks, so its variance is allowed to be larger.
BEYOND_VARIANCE = 2.0  # Of the target's, for each unit of `beyond`
BACKWARD_STEPS = 2  # Towards the stack's mean. At a bound, matching it would take no end of them.
MODEL_ROWS = 8.0  # The remainder's own noise counts as this many errors.


@compiled
def choose_horizons(
    state: State, scratch: Scratch, lag: int, bank: int, trained: bool
) -> tuple[float, float]:
    """Returns the share of the corrections that outlasts the gap, and the variance that it adds."""
    mix, count = scratch.panel.mix[0], state.labels.tally[0].count
    if not lag:
        mix.lower, mix.upper, mix.share = 0, 0, 0.0
        return 1.0, 0.0
    gap = scratch.moment[0].time - label_at(state.labels, count - lag).time
    spacing, step = math.exp(state.labels.tally[0].log_spacing), state.history.clock[0].step
    interval = label_at(state.labels, count - 1).time - label_at(state.labels, count - 2).time
    is_usual = spacing / (1 + SLACK) < gap < spacing + SLACK * step and interval < THINNED * spacing
    is_ready = not trained or state.horizons.calibrations[IN_STEP].seen > min(
        count / ENOUGH_ROWS, ENOUGH_ROWS
    )
    if is_usual and is_ready and lag == 1 and bank == OBSERVED and scratch.moment[0].in_step:
        mix.lower, mix.upper, mix.share = IN_STEP, IN_STEP, 0.0
        return 1.0, 0.0
    if trained:  # Horizons that were taught on denser labels would expect more of the last few.
        gap += (
            THINNED_SHARE
            * min(max(interval - THINNED * spacing, 0.0), LONGEST_LAG * spacing)
            * (gap < interval)
        )
    at = position(gap, state.history.clock[0].unit)
    reached = bracket(state.horizons, bank, at, count if trained else 0, mix)
    if at <= reached:
        return 1.0, 0.0
    return carry_over(state.persistence, reached, min(at, 60.0), scratch.variance[0])


@compiled
def bank_for(state: State, scratch: Scratch) -> int:
    unseen = scratch.moment[0].time - latest_time(state.history)
    is_known = unseen <= UNSEEN_STEPS * state.history.clock[0].step
    return OBSERVED if is_known and scratch.options[0].memory != 0 else BLIND


@compiled
def staleness(state: State, scratch: Scratch, bank: int) -> float:
    """The factor on the scale for a real delay, in which every part is as stale as the labels.

    It matters as far as errors persist, which the first horizon shows.
    """
    horizons, labels = state.horizons, state.labels
    gap = scratch.moment[0].time - label_at(labels, labels.tally[0].count - 1).time
    late = min(gap / (state.history.clock[0].step + 1e-300), float(LONGEST_LAG))
    usual = horizons.sizes[OF_RELATION].usual + scratch.base[0].floor
    persistence = max(1 - horizons.calibrations[2 + BANK * bank].size / usual, 0.0)
    return float(1 + STALENESS * persistence * max(late - 1, 0.0) / (late + STALE_STEPS))


@compiled
def respect_bounds(state: State, scratch: Scratch, rows: int, seen: float, out: Records) -> None:
    """Set the bounds, and from `out.mean` the location and the mean of what lies within them.

    With one side open, doubt alone would drag the mean without limit, so it is taken at the scale
    of the errors that were `seen`.
    """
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
        scale = out.scale if out.high - out.low < math.inf else seen
        # The stack estimates the mean, which censoring would move; so start from further back.
        for _ in range(BACKWARD_STEPS + 1):
            out.location += out.mean - out.mu
            out.mu = censored_mean(out.location, scale, knots, out.low, out.high)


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
    set_experts(state, scratch, lag, 1.0)
    combine(horizons, base.spread, cold, base.floor, panel)
    if moment.fade < 1.0:  # The scale is that of the full correction, so what fades is unexplained.
        set_experts(state, scratch, lag, moment.fade)
        lost = mix.correction - dot(panel.weights, panel.experts, len(panel.experts))
        mix.correction -= lost
    if trained and lag and mix.lower != IN_STEP:
        mix.scale *= staleness(state, scratch, bank)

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
    added += BEYOND_VARIANCE * scratch.spreads[0] ** 2 * base.beyond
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
    respect_bounds(state, scratch, rows, lateness * mix.scale, out)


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
    respect_bounds(state, scratch, 0, out.scale, out)
