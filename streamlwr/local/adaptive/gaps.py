"""What the gap since the latest label means for a forecast: its horizons, and a wider scale."""

import math

from ...numeric.jit import compiled
from .history import latest_time
from .horizons import (
    BANK,
    BLIND,
    ENOUGH_ROWS,
    FIRST_TIMED,
    IN_STEP,
    OBSERVED,
    OF_RELATION,
    bracket,
    position,
)
from .labels import label_at
from .persistence import carry_over
from .scales import FIRST_LOCAL
from .state import Scratch, State
from .timing import LONGEST_LAG
from .tuning import MEMBERS

UNSEEN_STEPS = 2.5  # With no input for longer than this, the history is not known.
SLACK = 0.6  # In steps, by which a gap may exceed the labels' usual spacing and be in step
THINNED = 3.0  # Labels this many usual spacings apart have become sparser,
THINNED_SHARE = 0.25  # and this share of the excess then counts as a gap.
STALENESS, STALE_STEPS = 0.25, 16.0  # What a delay adds to the scale, and where it adds half
AGEING = 0.45  # What a long silence adds to the variance of a forecast that is wholly local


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
    persistence = max(1 - horizons.calibrations[FIRST_TIMED + BANK * bank + 1].size / usual, 0.0)
    return float(1 + STALENESS * persistence * max(late - 1, 0.0) / (late + STALE_STEPS))


@compiled
def ageing(state: State, scratch: Scratch) -> float:
    """The factor on the scale after a long silence, as far as the forecast rests on nearby rows.

    While labels come, those tend to be the latest rows too, which flatters the local fits. A
    horizon that has done worse than the relation alone owes that to corrections, which fade.
    """
    local, usual = 0.0, state.horizons.sizes[OF_RELATION].usual + scratch.base[0].floor
    for member in range(FIRST_LOCAL, MEMBERS):
        local += state.tuning.weights[member]
    ratio, faded = scratch.panel.mix[0].size / usual, 1 - scratch.moment[0].fade
    aged = math.sqrt(1 + AGEING * faded * (local * min(ratio, 1.0)) ** 2)
    return float(aged / max(ratio, 1.0) ** faded)
