"""From a query to a forecast: read the ladder, then ask the heads."""

import math

from ..jit import Floats, Records, kernel
from ..steps import LARGEST
from ..store.tree import Tree, fill_unknown, overall, row_distances
from .calibration import NORMAL_90, student_quantile
from .drift import RING, leverage, similarities, smoother, trend
from .heads import (
    BURST,
    EXPERTS,
    LAST_CHANGE,
    LAST_ERROR,
    LAST_HEAD,
    LAST_TARGET,
    LEVERAGE,
    NEAR_NOISE,
    NOISE,
    OF_LADDER,
    SMOOTHER,
    TREND,
    UNREST,
    WITH_CLOCK,
    WITHOUT_CLOCK,
    Heads,
    consult,
    position,
    unrest,
)
from .ladder import FIRST_LOCAL, RUNGS, Ladder, climb
from .state import Scratch, State
from .tuning import clip

REACH = 0.5  # How many ranges beyond the data a fit is followed before it levels off


@kernel
def pull_in(row: Floats, low: Floats, high: Floats, query: Floats) -> tuple[float, float]:
    """Returns how many ranges the row lies outside the data, and 1 if it left a constant."""
    outside = departed = 0.0
    for c in range(1, len(row)):
        span = high[c] - low[c]
        query[c] = clip(row[c], low[c] - REACH * span, high[c] + REACH * span)
        beyond = clip(max(low[c] - row[c], row[c] - high[c]), 0.0, LARGEST)
        if span > 0:
            outside = max(outside, min(beyond / span, 1e9))
        elif beyond > 0:
            departed = 1.0
    return outside, departed


@kernel
def average(ladder: Ladder, shares: Floats, reading: Records) -> float:
    """Set the reading's value and spread. Returns the variance of the value, over the noise."""
    value, spread = ladder.coefficients[0, 0], 0.0
    for rung in range(1, RUNGS):
        value += shares[rung] * (ladder.coefficients[rung, 0] - ladder.coefficients[0, 0])
    finer, variance = 1.0, 0.0
    for rung in range(RUNGS):
        spread += shares[rung] * (ladder.coefficients[rung, 0] - value) ** 2
        # Nested fits have the variance of the coarser one in common.
        variance += shares[rung] * (2 * finer - shares[rung]) * ladder.leverage[rung]
        finer -= shares[rung]
    reading.value, reading.spread = value, spread
    return max(variance, 0.0)


@kernel
def examine(tree: Tree, state: State, row: Floats, now: float, scratch: Scratch) -> None:
    """Do the work that does not depend on the clock, unless it was just done for this row."""
    reading, ladder, query, cues = (
        scratch.reading[0],
        scratch.ladder,
        scratch.query,
        scratch.outlook.cues,
    )
    same = reading.valid and reading.now == now
    for c in range(1, len(row)):
        asked = scratch.asked[c]
        same &= asked == row[c] or (math.isnan(asked) and math.isnan(row[c]))
        scratch.asked[c] = row[c]
    if same:
        return
    reading.valid, reading.now = True, now
    progress, low, high = state.progress[0], state.screen.low, state.screen.high
    overall(tree, now, ladder.moments, 0, scratch.spare)
    for c in range(len(row)):
        scratch.variance[c] = ladder.moments.cov[0, c, c]
    fill_unknown(row, ladder.moments.mean[0], scratch.row)
    outside, reading.departed = pull_in(scratch.row, low, high, query)
    terms = len(ladder.pull) if progress.degree else 1
    climb(tree, state.tuning.settings, query, now, terms, ladder, scratch.spare)
    value_leverage = average(ladder, state.tuning.settings.shares, reading)
    span = high[0] - low[0]
    query[0] = reading.value = clip(reading.value, low[0] - REACH * span, high[0] + REACH * span)

    row_distances(state.drift.rows, RING, query, tree.metric, scratch.similarity)
    similarities(state.drift, tree.metric, scratch.similarity)
    reading.leverage = leverage(state.drift, query, scratch.drift_spare.mean[0])
    strange = reading.leverage / (4 * state.drift.usual_leverage[0] + 1)
    reading.familiarity = 1 / (1 + strange**4)

    arrivals = tree.header[0].arrivals
    unit = max(math.sqrt(scratch.variance[0]), 1e-6 * span) or abs(low[0]) or 1.0
    reading.floor = unit * max(8 / (1 + arrivals) ** 2, 1e-6)
    least = reading.floor**2
    reading.log_noise = 0.5 * math.log(ladder.noise[FIRST_LOCAL] + least)
    near_noise = 0.5 * math.log(ladder.noise[FIRST_LOCAL + 1] + least)
    cues[NOISE] = clip(reading.log_noise - progress.log_noise, -3.0, 3.0) * (progress.scored > 0)
    cues[NEAR_NOISE] = near_noise - reading.log_noise
    cues[LEVERAGE] = 0.5 * math.log1p(value_leverage)

    reading.log_radius = math.log(
        ladder.radius[FIRST_LOCAL + 2] / (ladder.radius[0] + 1e-300) + 1e-6
    )
    hole = clip(0.25 * (reading.log_radius - progress.log_radius) - 0.75, 0.0, 1.0)
    reading.remote = hole**2 * ladder.noise[0] + unit**2 * outside**4 / (1 + outside**3)
    for c in range(1, len(row)):
        if math.isnan(row[c]):  # Until rows like this one have shown what the gap costs
            untried = 8 / (8 + max(arrivals - state.screen.known[c], 0))
            reading.remote += untried * ladder.coefficients[0, c] ** 2 * scratch.variance[c]

    noise = least
    for rung in range(RUNGS):
        noise += state.tuning.settings.shares[rung] * ladder.noise[rung]
    mean_variance = 0.6 * noise * value_leverage + 0.3 * reading.spread
    pure_noise = min(noise, ladder.noise[RUNGS - 1] + least)
    reading.mean_share = mean_variance / (mean_variance + pure_noise)


@kernel
def ask(state: State, scratch: Scratch, time: float, lag: int) -> float:
    """Consult the heads, knowing the labels up to `lag` rows back, or with no clock if 0.

    Returns the position among the heads.
    """
    heads, drift, outlook, scored = (
        state.heads,
        state.drift,
        scratch.outlook,
        state.progress[0].scored,
    )
    reading, experts, cues = scratch.reading[0], outlook.experts, outlook.cues
    skipped = max(lag - 1, 0)
    experts[SMOOTHER] = smoother(drift, scratch.similarity, scored, skipped)
    experts[TREND] = reading.familiarity * trend(drift, scratch.query, scored - skipped)
    if lag:
        label = heads.labels[(heads.clock[0].labels - lag) % RING]
        gap = time - label.time
        at = position(heads.clock[0], gap)
        experts[LAST_ERROR], experts[LAST_TARGET] = label.error, label.target - reading.value
        ahead = min(gap / label.interval, 1.0) if label.interval > 0 else 0.0
        experts[LAST_CHANGE] = experts[LAST_TARGET] + ahead * label.change
        cues[UNREST], cues[BURST] = label.unrest, label.burst
        fresh = 0.5 ** max(at - LAST_HEAD, 0.0)
    else:
        at, fresh = 0.0, reading.familiarity
        cues[UNREST], cues[BURST] = unrest(heads.sizes[WITHOUT_CLOCK], reading.floor)
    for k in range(LAST_ERROR, EXPERTS):
        experts[k] = fresh * experts[k] if lag else 0.0
    for k in (UNREST, BURST):  # A calm spell says nothing about other inputs, or other days.
        cues[k] = max(cues[k], fresh * cues[k])
    consult(heads, at, reading.spread, reading.floor, outlook)

    verdict, head = outlook.verdict[0], heads.calibration[LAST_HEAD if lag else 0]
    colder = (heads.sizes[OF_LADDER].usual + reading.floor) / (head.size + reading.floor)
    if head.seen > 2 and colder > 1:
        verdict.half_width *= colder ** (1 - fresh)
    verdict.half_width = math.sqrt(verdict.half_width**2 + NORMAL_90**2 * reading.remote)
    return at


@kernel
def on_the_clock(heads: Heads, time: float) -> bool:
    """Whether a time is at or after the latest label's. False for NaN."""
    labels = heads.clock[0].labels
    return bool(labels > 0 and time >= heads.labels[(labels - 1) % RING].time)


@kernel
def forecast(state: State, scratch: Scratch, request: Records, out: Records) -> None:
    """Answer a query that has been examined."""
    heads, reading, outlook = state.heads, scratch.reading[0], scratch.outlook
    scored, lag = state.progress[0].scored, int(on_the_clock(heads, request.time))
    verdict, clock, least = outlook.verdict[0], heads.clock[0], 0.0
    latest = heads.labels[(clock.labels - 1) % RING].time
    silence = position(clock, request.time - latest) - LAST_HEAD if lag else 0.0
    if silence > 0:  # A long silence is always less certain than the next step.
        ask(state, scratch, latest + clock.step, lag)
        least = verdict.half_width
    ask(state, scratch, request.time, lag)
    if lag and clock.step > 0:
        # Rehearsals hide only the labels. In a real delay the ladder is staler too, which
        # matters as far as its errors persist.
        sizes, late = heads.sizes, min((request.time - latest) / clock.step, 64.0)
        persistence = 1 - sizes[WITH_CLOCK].usual / (sizes[OF_LADDER].usual + reading.floor)
        verdict.half_width *= 1 + 0.2 * max(persistence, 0.0) * max(late - 1, 0.0) / (late + 16)
    half_width = max(verdict.half_width, least) * (1 + 0.08 * clip(silence, 0.0, 6.0))

    tail = max(verdict.tail, 1 / (3 + scored))
    variance = (half_width / student_quantile(NORMAL_90, tail)) ** 2
    noise = (1 - reading.mean_share) * max(variance - reading.remote, 0.0)
    noise -= min(0.1 * verdict.correction**2, 0.25 * noise)
    variance *= (1 + reading.departed) ** 2
    variance += min(request.novelty, 1.0) * (scratch.variance[0] + variance)
    out.mu, out.dof = reading.value + verdict.correction, 1 / tail
    out.scale, out.mean_scale = math.sqrt(variance), math.sqrt(variance - noise)
