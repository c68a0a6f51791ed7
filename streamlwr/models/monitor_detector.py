"""Finding the start and the end of a lasting shift in a stream of errors.

Healthy errors z are white noise plus AR(1) components, so a Kalman filter turns them into
independent innovations e. A shift of size δ that began w rows ago adds δ g[0], ..., δ g[w-1] to
those, where g is the filter's `signature`. Its estimate is therefore Σ g e / Σ g², with a variance
of 1 / Σ g². This is the generalised likelihood ratio test of Willsky and Jones (1976), on a few
windows w. Where errors persist it looks mainly for a jump, so their plain means are tested too, for
a shift that comes slowly. During an event the filter runs on z - δ, and the same sums test for -δ.
"""

import math

import numpy as np

from ..numeric.jit import Floats, Records, compiled, entry_point, vectorised

WINDOWS = np.array([3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512])
MEANS = np.array([16, 32, 64, 128, 256])
TESTS = len(WINDOWS) + len(MEANS)
RING = 512
TIME_CONSTANTS = 3.0 ** np.arange(7)  # Of the components, in rows
DECAYS = np.exp(-1 / TIME_CONSTANTS)
NEIGHBOURS = 5  # An error far from the median of this many is a spike: two rows are no event.
LEVEL_ROWS = 256  # An open event's size is the mean of at most this many errors.
RECENT_ROWS = 64  # The memory of the volatility and the offset
SUDDEN_ROWS, SUDDEN_MARGIN = 32, 1.5  # A further shift this quick and clear is an event of its own.
VOLATILITY_CAP = 4.0  # One jump may count as this many usual changes.
MEAN_CHANGE = 2 / math.sqrt(math.pi)  # E|e - e'| for independent standard normals
DOUBT_RATIO = 2.0  # The reference's doubt is taken to be right to within this factor.
QUIET, RAISED, ENDED = range(3)

LABEL = np.dtype(
    [
        ("error", "f8"),  # In usual errors, as is all else here
        ("doubt", "f8"),  # The variance of the reference's mean at its inputs
        ("gap", "f8"),  # Rows passed over since the last label
        ("row", "f8"),
        ("time", "f8"),
    ]
)
DETECTOR = np.dtype(
    [
        # What is normal: see monitor_errors.py
        ("variances", "f8", len(DECAYS)),
        ("gains", "f8", len(DECAYS)),
        ("innovation_variance", "f8"),
        ("signature", "f8", RING),
        ("information", "f8", RING),  # Cumulative Σ g²
        ("bias", "f8"),  # The variance of the reference's own constant error
        ("leaks", "f8", len(WINDOWS)),  # The share of such an error that passes for a new shift
        ("usual_doubt", "f8"),
        ("spike", "f8"),  # How far from its neighbours' median an error is one
        ("wander", "f8"),  # The standard deviation of the mean of LEVEL_ROWS healthy errors
        ("mean_variances", "f8", len(MEANS)),
        ("stretches", "f8", TESTS),  # For tails that are heavier than a Gaussian's
        ("thresholds", "f8", TESTS),
        ("odds", "f8"),  # The log likelihood ratio that ends an event
        # The latest rows, each at its count modulo RING
        ("count", "i8"),
        ("fresh", "i8"),  # How many of them came since the filter last started
        ("raw", "f8", NEIGHBOURS),
        ("errors", "f8", RING),  # Without spikes
        ("is_spike", "f8", RING),
        ("innovations", "f8", RING),
        ("doubts", "f8", RING),  # `total_doubt` before each
        ("rows", "f8", RING),
        ("times", "f8", RING),
        ("components", "f8", len(DECAYS)),
        ("volatility", "f8"),
        ("total_doubt", "f8"),
        ("offset", "f8"),  # The recent mean error
        ("score", "f8"),
        # The open event
        ("age", "i8"),  # In rows; 0 if there is none
        ("shift", "f8"),
        ("total", "f8"),  # Of its errors
        # The latest start or end
        ("change", "i8"),
        ("change_age", "i8"),
        ("ended_size", "f8"),  # Of the event that it ended; NaN if none
    ]
)


@compiled
def back(own: Records, age: int) -> int:
    """The place in the rings of the row that is `age` old. The newest is 1."""
    return int((own.count - age) & (RING - 1))


@compiled
def median_of(values: Floats) -> float:
    for value in values:
        below = above = 0
        for other in values:
            below, above = below + (other < value), above + (other > value)
        if max(below, above) <= len(values) // 2:
            return float(value)
    return math.nan


@compiled
def take(own: Records, label: Records) -> None:
    """Add a label to the rings, and filter it."""
    # Over a gap, each component forgets its value and regains its variance.
    gap = label.gap if own.fresh else math.inf
    expected, variance = own.shift, own.innovation_variance
    for k in range(len(DECAYS)):
        kept = DECAYS[k] ** gap if gap else 1.0
        own.components[k] *= DECAYS[k] * kept
        expected += own.components[k]
        variance += own.variances[k] * (1 - kept * kept)

    is_alone = not own.count or (label.gap > 0 and variance > 2 * own.innovation_variance)
    for k in range(NEIGHBOURS):
        if k == own.count % NEIGHBOURS or is_alone:
            own.raw[k] = label.error
    is_spike = abs(label.error - median_of(own.raw)) > own.spike * max(own.volatility, 1.0)
    error = own.errors[back(own, 1)] if is_spike else label.error

    surprise = error - expected
    for k in range(len(DECAYS)):
        regained = own.variances[k] * (1 - DECAYS[k] ** (2 * gap)) if gap else 0.0
        gain = (own.gains[k] * own.innovation_variance + regained) / variance
        own.components[k] += gain * surprise

    # Volatility goes by changes, so that a shift does not pass for it.
    volatility = max(own.volatility, 1.0)
    innovation = surprise / math.sqrt(variance) / volatility
    change = abs(innovation - own.innovations[back(own, 1)]) / MEAN_CHANGE
    change = VOLATILITY_CAP if is_spike else min(change, VOLATILITY_CAP)
    own.volatility += (volatility * change - own.volatility) / RECENT_ROWS
    own.offset += (error - own.offset) / RECENT_ROWS

    own.count, own.fresh = own.count + 1, min(own.fresh + 1, RING)
    at = back(own, 1)
    own.errors[at], own.is_spike[at], own.innovations[at] = error, is_spike, innovation
    own.doubts[at], own.total_doubt = own.total_doubt, own.total_doubt + label.doubt
    own.rows[at], own.times[at] = label.row, label.time


@vectorised
def shift_at(own: Records, age: int) -> float:
    """The estimate of a shift that began `age` rows ago."""
    first, total = back(own, age), 0.0
    unwrapped = min(age, RING - first)
    for k in range(unwrapped):
        total += own.signature[k] * own.innovations[first + k]
    for k in range(unwrapped, age):
        total += own.signature[k] * own.innovations[k - unwrapped]
    return float(total / own.information[age - 1])


@compiled
def unusual_doubt(own: Records, rows: int) -> float:
    """The variance of a further bias that the reference may have had in the last rows."""
    doubt = (own.total_doubt - own.doubts[back(own, rows)]) / rows
    return float(DOUBT_RATIO * max(doubt - DOUBT_RATIO * own.usual_doubt, 0.0))


@compiled
def variance_in(own: Records, window: int) -> float:
    """Of the estimate. An unusual bias comes on no faster than the errors move."""
    age = WINDOWS[window]
    unusual = unusual_doubt(own, age) * own.innovation_variance
    return float(1 / own.information[age - 1] + own.bias * own.leaks[window] ** 2 + unusual)


@compiled
def likeliest_age(own: Records, sign: float, known_size: float, oldest: int) -> int:
    """When a shift in this direction began. Its size is estimated if `known_size` is 0."""
    best, found = -math.inf, 1
    for age in range(1, max(min(own.fresh, oldest), 1) + 1):
        estimate = sign * shift_at(own, age)
        size = known_size or max(estimate, 0.0)
        likelihood = size * (2 * estimate - size) * own.information[age - 1]
        found = age if likelihood > best else found
        best = max(best, likelihood)
    for _ in range(NEIGHBOURS // 2):  # Its first rows may have been taken for spikes.
        found += found < min(oldest, RING) and own.is_spike[back(own, found + 1)] > 0
    return found


@compiled
def mean_error(own: Records, rows: int) -> float:
    """Of the last rows, of which those that were taken for spikes have no errors of their own."""
    total = count = 0.0
    for age in range(1, rows + 1):
        at = back(own, age)
        if not own.is_spike[at] or rows == 1:
            total, count = total + own.errors[at], count + 1
    return total / max(count, 1.0)


@compiled
def faded_age(own: Records, rows: int) -> int:
    """How many of the last rows are best taken to have no shift, if those before them have one."""
    best, total, found = 0.0, 0.0, 1
    for age in range(rows, 1, -1):
        total += own.errors[back(own, age)]
        explained = total * total / (rows - age + 1)
        found = age - 1 if explained > best else found
        best = max(best, explained)
    return found


@compiled
def turn(own: Records, change: int, age: int) -> None:
    """End the open event, if any, `age` rows ago; and open one there if the change is RAISED."""
    own.change, own.change_age, own.ended_size = change, age, math.nan
    if own.age:
        for later in range(1, age + 1):
            own.total -= own.errors[back(own, later)]
        own.ended_size = own.total / max(own.age - age, 1)
    own.age, own.fresh, own.offset = age * (change == RAISED), 0, mean_error(own, age)
    own.shift = own.offset if own.age else 0.0
    own.total = own.offset * own.age


@compiled
def judge(own: Records, statistics: Floats) -> None:
    """Test each window, and start or end an event."""
    strongest = sudden = ending = 0.0
    for k, age in enumerate(WINDOWS):
        statistics[k] = 0.0
        if age <= own.fresh:
            estimate, variance = shift_at(own, age), variance_in(own, k)
            statistics[k] = estimate / math.sqrt(variance)
            ratio = statistics[k] / own.thresholds[k]
            strongest = ratio if abs(ratio) > abs(strongest) else strongest
            sudden = strongest if age <= SUDDEN_ROWS else sudden
            shift = own.shift / max(own.volatility, 1.0)
            likelihood = -shift * (estimate + shift / 2) * own.information[age - 1]
            ending = max(ending, likelihood / own.stretches[k] ** 2)
    for k, rows in enumerate(MEANS):
        test = len(WINDOWS) + k
        statistics[test] = 0.0
        if rows <= own.fresh and not own.age:
            variance = own.mean_variances[k] + own.bias + unusual_doubt(own, rows)
            statistics[test] = (
                mean_error(own, rows) / math.sqrt(variance) / max(own.volatility, 1.0)
            )
            ratio = statistics[test] / own.thresholds[test]
            strongest = ratio if abs(ratio) > abs(strongest) else strongest
    own.score = abs(strongest)
    if not own.age:
        if own.score >= 1:
            turn(own, RAISED, likeliest_age(own, math.copysign(1.0, strongest), 0.0, RING))
        return

    newest, sign = back(own, 1), math.copysign(1.0, own.shift)
    own.age, own.total = own.age + 1, own.total + own.errors[newest]
    own.shift += (own.errors[newest] - own.shift) / min(own.age, LEVEL_ROWS)
    latest = min(own.age, LEVEL_ROWS)
    has_faded = latest >= SUDDEN_ROWS and sign * mean_error(own, latest) < own.wander
    if ending > own.odds:
        turn(own, ENDED, likeliest_age(own, -sign, abs(own.shift), own.age - 1))
    elif has_faded:
        turn(own, ENDED, faded_age(own, latest))
    elif sign * sudden > SUDDEN_MARGIN and own.age > SUDDEN_ROWS:
        turn(own, RAISED, likeliest_age(own, sign, 0.0, SUDDEN_ROWS))
    own.score = max(abs(own.shift) / own.wander, 1.0) if own.age else 0.0


@entry_point
def scan(detector: Records, labels: Records, statistics: Floats) -> int:
    """Take labels until an event starts or ends, and return how many were taken.

    `statistics` [label, test] gets each estimated shift, in its standard deviations.
    """
    own = detector[0]
    own.change = QUIET
    for at in range(len(labels)):
        if labels[at].gap == math.inf:
            own.fresh = 0
        take(own, labels[at])
        judge(own, statistics[at])
        if own.change != QUIET:
            return at + 1
    return len(labels)


def compile_scan() -> None:
    scan(np.zeros(1, DETECTOR), np.zeros(0, LABEL), np.zeros((0, TESTS)))
