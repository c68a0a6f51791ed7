"""Finding the start and the end of a lasting shift in a stream of errors.

During an event its size is taken off the errors, and the same hypotheses look for a further change.
"""

import math

import numpy as np

from ...numeric.jit import Floats, Records, compiled, entry_point
from .detector import (
    ENDED,
    LEAST_ROWS,
    NEIGHBOURS,
    QUIET,
    RAISED,
    SPIKE_SCALES,
    TRACE,
    new_detector,
)
from .hypotheses import KEPT, RAMP, SHAPES, STRIDES, propose, surprise, update
from .innovations import (
    COVARIATES,
    LAGS,
    REACH,
    TERMS,
    expected,
    gap_variance,
    move,
    note,
    push,
    variance_at,
)

LEAST_SIZE = 0.5  # A smaller shift may be the reference's own bias. An event fades at half of it.
DOUBT_SDS = 2.0  # Where the reference is unusually unsure, its bias may be this many of its sds.
PLAIN_SIZE = 3.0  # No event ends while the errors are so far out.
LEVEL_ROWS = 128  # The memory of an open event's size
SUDDEN_ROWS = 32  # A further step that is clear so soon, and over half the last, is a new event.
MARGIN = 1.5  # To end or divide an event takes this many times the evidence that raises one.


@compiled
def median_error(labels: Records) -> float:
    for label in labels:
        below = above = 0
        for other in labels:
            below, above = below + (other.error < label.error), above + (other.error > label.error)
        if max(below, above) <= len(labels) // 2:
            return float(label.error)
    return math.nan


@compiled
def turn(own: Records, change: int, onset: Records) -> None:
    """End the open event, if any, at a hypothesis's onset; and open one there if RAISED."""
    own.change, own.change_row, own.change_time = change, onset.row, onset.time
    own.ended_size = (own.total - onset.errors) / (own.age - onset.age) if own.age else math.nan
    own.age, own.total = onset.age * (change == RAISED), onset.errors


@compiled
def believe(own: Records, past: Records, kept: Records, at: int) -> None:
    """Act on the hypothesis at that place, and drop them all."""
    onset, is_ramp = kept[at], at // KEPT == RAMP
    move(past, own.shift - onset.shift, own.shift_age)  # The labels since were not the event's.
    own.shift = onset.shift
    level, sign = onset.errors / onset.age, math.copysign(1.0, own.shift)
    # Where errors wander, the jump tells what is left better than their level does.
    by_jump = own.shift + onset.size * (onset.age if is_ramp else 1)
    left = level if abs(level) < abs(by_jump) else by_jump
    is_sudden = not is_ramp and onset.age <= SUDDEN_ROWS < own.age - onset.age
    is_sudden &= abs(level - own.shift) > abs(own.shift) / 2
    if own.age and sign * left < abs(own.shift) / 2 and abs(left) < PLAIN_SIZE:
        turn(own, ENDED, onset)
        level = 0.0
    elif not own.age or is_sudden or sign * level < 0:
        turn(own, RAISED, onset)
    move(past, own.shift - level, onset.age)
    own.shift, own.shift_age, own.settling = level, onset.age, LAGS
    for hypothesis in kept:
        hypothesis.evidence = -math.inf


@compiled
def evidence_of(own: Records, it: Records) -> float:
    """What a hypothesis has; or 0 unless the errors have moved by more than the reference may err.

    Errors that merely jump back from their wandering have not.
    """
    moved = (it.errors / it.age - it.shift) * math.copysign(1.0, it.size)
    bias = it.doubts / it.age * own.renewals[it.age - 1]  # It comes on no faster than errors move.
    if moved < math.sqrt(LEAST_SIZE**2 + DOUBT_SDS**2 * bias):
        return 0.0
    # What is normal is known only as well as the normal period's mean is.
    return float(it.evidence / (1 + it.age / own.normal_rows))


@compiled
def weigh(
    own: Records, kept: Records, label: Records, seen: tuple[float, float, float], best: Floats
) -> int:
    """Test each hypothesis on an innovation, its squared scale and its degrees of freedom.

    Sets the score and each shape's `best` evidence, and returns the place of the strongest.
    """
    healthy, strongest, own.score = surprise(*seen), 0, 0.0
    for shape in range(SHAPES):
        if own.done % STRIDES[shape] == 0:
            propose(kept[shape * KEPT :], shape, label, own.shift)
        threshold, best[shape] = own.thresholds[shape] * (MARGIN if own.age else 1.0), 0.0
        for at in range(shape * KEPT, (shape + 1) * KEPT):
            it = kept[at]
            if it.age == REACH or it.evidence == -math.inf:
                it.evidence = -math.inf
                continue
            if seen[1] < math.inf:
                it.evidence += healthy - update(it, own.signatures[shape, it.age], *seen)
            it.age, it.errors = it.age + 1, it.errors + label.error
            it.doubts += label.doubt
            score, rows = evidence_of(own, it) / threshold, it.age + own.count - own.done - 1
            if rows < LEAST_ROWS:  # Those that are held back count, since they have borne it out.
                score = min(score, rows / LEAST_ROWS)
            else:
                best[shape] = max(best[shape], evidence_of(own, it))
            if score > own.score:
                strongest, own.score = at, score
    return strongest


@compiled
def follow_event(own: Records, past: Records, kept: Records, label: Records) -> None:
    """Bring the open event's size up to date, and end it if that has faded away."""
    change = (label.error - own.shift) / min(own.shift_age, LEVEL_ROWS)
    if math.copysign(1.0, own.shift) * (own.shift + change) < LEAST_SIZE / 2:
        own.change, own.change_row, own.change_time = ENDED, label.row, label.time
        own.ended_size, own.age, change = own.total / own.age, 0, -own.shift
        for hypothesis in kept:
            hypothesis.evidence = -math.inf
    move(past, -change, own.shift_age)
    own.shift += change


@compiled
def take(own: Records, past: Records, kept: Records, latest: Records, trace: Records) -> bool:
    """Do the oldest label that is waiting, unless it may be a spike and more must be seen."""
    label = latest[own.done % NEIGHBOURS]
    gap, waiting = int(label.gap) if 0 <= label.gap < REACH else REACH - 1, own.count - own.done
    if own.bridged <= own.done:
        own.bridged = own.done + 1
        for _ in range(gap):
            push(past, expected(past), past.gap_variances[gap])
    past.prediction = past.prediction if own.done else label.prediction
    variance = variance_at(past, label.prediction)
    centre = own.shift + expected(past) + past.skew * math.sqrt(variance)
    unseen = gap_variance(past, gap)
    variance += unseen
    limit, trace.is_spike = SPIKE_SCALES * math.sqrt(variance), False
    if abs(label.error - centre) > limit:
        if waiting < LEAST_ROWS:
            own.score = max(own.score, waiting / LEAST_ROWS)
            return False
        median = median_error(latest)
        if abs(label.error - median) > max(limit, own.spike, abs(median - centre)):
            trace.is_spike, label.error = True, median
    for k in range(TERMS):
        trace.past[k] = past.past[k]
    for k in range(COVARIATES):
        trace.sizes[k] = past.sizes[k]

    innovation = label.error - centre
    # The errors that are missing went part of the way too.
    move(past, innovation * unseen / variance, gap + LAGS if gap else 0)
    push(past, label.error - own.shift, 0.0)
    note(past, label.prediction, innovation * math.sqrt(1 - unseen / variance), own.age > 0)
    own.age, own.shift_age = own.age + (own.age > 0), own.shift_age + 1
    own.total, own.score, strongest = own.total + label.error, 0.0, 0
    if own.settling:
        own.settling -= 1
    else:
        seen = innovation, math.inf if trace.is_spike else variance, past.dof
        strongest = weigh(own, kept, label, seen, trace.best)
    if own.score >= 1:
        believe(own, past, kept, strongest)
    elif own.age:
        follow_event(own, past, kept, label)
    own.done += 1
    if own.age or own.change == ENDED:
        own.score = max(abs(own.shift) / LEAST_SIZE, 1.0) if own.age else 0.0
    return True


@entry_point
def scan(
    states: Records,
    filters: Records,
    kept: Records,
    latest: Records,
    labels: Records,
    traces: Records,
    shifts: Floats,
) -> int:
    """Take labels until an event starts or ends, and return how many were taken.

    The first four arguments are a `Detector`. Label i's TRACE goes in place i, round and round.
    `shifts` gets the open event's size after each label, or 0.
    """
    own = states[0]
    own.change = QUIET
    for at in range(len(labels)):
        latest[own.count % NEIGHBOURS] = labels[at]
        own.count += 1
        while own.done < own.count and own.change == QUIET:
            if not take(own, filters[0], kept, latest, traces[own.done % len(traces)]):
                break
        shifts[at] = own.shift
        if own.change != QUIET:
            return at + 1
    return len(labels)


def compile_scan() -> None:
    detector = new_detector()
    scan(*detector, detector.latest[:0], np.zeros(1, TRACE), np.zeros(0))
