"""From a reading of the ladder to a forecast, through the heads."""

import math

from ...numeric.jit import Records, compiled
from .calibration import NORMAL_90, student_quantile
from .drift import RING, smoother, trend
from .heads import (
    BURST,
    EXPERTS,
    LAST_CHANGE,
    LAST_ERROR,
    LAST_HEAD,
    LAST_TARGET,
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
from .state import Scratch, State
from .tuning import clip


@compiled
def ask(state: State, scratch: Scratch, time: float, lag: int) -> float:
    """Consult the heads, knowing the labels up to `lag` rows back, or with no clock if 0.

    Returns the position among the heads.
    """
    heads, drift, outlook = state.heads, state.drift, scratch.outlook
    reading, experts, cues = scratch.reading[0], outlook.experts, outlook.cues
    scored, skipped = state.progress[0].scored, max(lag - 1, 0)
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


@compiled
def on_the_clock(heads: Heads, time: float) -> bool:
    """Whether a time is at or after the latest label's. False for NaN."""
    labels = heads.clock[0].labels
    return bool(labels > 0 and time >= heads.labels[(labels - 1) % RING].time)


@compiled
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
    # A correction for drift is itself uncertain, and that belongs to the mean.
    noise -= min(0.1 * verdict.correction**2, 0.25 * noise)
    variance *= (1 + reading.departed) ** 2
    variance += min(request.novelty, 1.0) * (scratch.variance[0] + variance)
    out.mu, out.dof = reading.value + verdict.correction, 1 / tail
    out.scale, out.mean_scale = math.sqrt(variance), math.sqrt(variance - noise)
