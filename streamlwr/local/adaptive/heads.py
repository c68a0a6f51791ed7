"""Mixing the ladder, its drift corrections and the latest labels, by the gap since those labels.

The first head serves queries without a clock. The others stand at gaps of 0, 1, 3, 7 … 63
typical steps since the latest label, and a query between two of them gets a mix of both.
"""

import math
from typing import NamedTuple

import numpy as np

from ...numeric.jit import Floats, Records, compiled
from .blend import forgetting_rate, update_shares
from .calibration import CALIBRATION, CUES, FIRST_TAIL, FIRST_WEIGHTS, calibrate
from .drift import RING
from .tuning import clip

HEADS = 8
LAST_HEAD = HEADS - 1
# Corrections to the ladder. The last three come from the latest labels.
NOTHING, SMOOTHER, TREND, LAST_ERROR, LAST_TARGET, LAST_CHANGE = range(6)
EXPERTS = 6
# What hints at the size of the next error, each as the log of a ratio.
UNREST, BURST, NOISE, NEAR_NOISE, DISAGREEMENT, LEVERAGE = range(CUES)

LABEL = np.dtype(
    [
        ("time", "f8"),
        ("target", "f8"),
        ("error", "f8"),  # The ladder's
        ("change", "f8"),  # Since the label before
        ("interval", "f8"),
        ("unrest", "f8"),  # The cues as they stood after this label
        ("burst", "f8"),
    ]
)
CLOCK = np.dtype([("labels", "i8"), ("step", "f8"), ("behind", "i8")])
BEHIND_ROWS = 8
FAR_STEPS = 1000  # A time this many typical steps from the latest may be a wrong date.
# Mean absolute errors over the last few rows, the last few dozen, and the long run.
SIZES = np.dtype([("fast", "f8"), ("slow", "f8"), ("usual", "f8"), ("seen", "f8")])
OF_LADDER, WITHOUT_CLOCK, WITH_CLOCK = range(3)
VERDICT = np.dtype([("correction", "f8"), ("half_width", "f8"), ("tail", "f8")])


class Heads(NamedTuple):
    shares: Floats  # [head, expert]
    error_products: Floats  # [head, expert, expert]
    calibration: Records  # [head]
    cue_weights: Floats  # [head, cue]
    sizes: Records  # [OF_LADDER, WITHOUT_CLOCK or WITH_CLOCK]
    labels: Records  # [ring]: those that came in time order
    clock: Records  # [1]


class Outlook(NamedTuple):
    """What the heads are told about a query, and what they make of it."""

    experts: Floats  # [expert]
    cues: Floats  # [cue]
    shares: Floats  # [expert]
    errors: Floats  # [expert]
    verdict: Records  # [1]


def new_heads() -> Heads:
    shares, calibration = np.zeros((HEADS, EXPERTS)), np.zeros(HEADS, CALIBRATION)
    shares[:, NOTHING], calibration["tail"], calibration["offset"] = 1.0, FIRST_TAIL, 0.7
    calibration["misses"] = 0.1
    return Heads(
        shares=shares,
        error_products=np.zeros((HEADS, EXPERTS, EXPERTS)),
        calibration=calibration,
        cue_weights=np.tile(FIRST_WEIGHTS, (HEADS, 1)),
        sizes=np.zeros(3, SIZES),
        labels=np.zeros(RING, LABEL),
        clock=np.zeros(1, CLOCK),
    )


def new_outlook() -> Outlook:
    experts, shares, errors = (np.zeros(EXPERTS) for _ in range(3))
    return Outlook(experts, np.zeros(CUES), shares, errors, np.zeros(1, VERDICT))


@compiled
def track(sizes: Records, error: float, floor: float) -> float:
    """Take in an error, and return it with no more than twenty times the going size."""
    most = 20 * max(sizes.fast, sizes.usual, floor)
    error = clip(error, -most, most)
    sizes.seen += 1
    sizes.fast += max(1 / sizes.seen, 0.2) * (abs(error) - sizes.fast)
    sizes.slow += max(1 / sizes.seen, 0.03) * (abs(error) - sizes.slow)
    sizes.usual += max(1 / sizes.seen, forgetting_rate(sizes.seen)) * (abs(error) - sizes.usual)
    return error


@compiled
def unrest(sizes: Records, floor: float) -> tuple[float, float]:
    """The UNREST and BURST cues."""
    floor += 0.03 * sizes.usual
    slow = sizes.slow + floor
    return math.log(slow / (sizes.usual + floor)), math.log((sizes.fast + floor) / slow)


@compiled
def position(clock: Records, gap: float) -> float:
    """Where a gap falls among the heads. It may lie past the last."""
    return 1 + math.log2(1 + gap / clock.step) if clock.step > 0 else 1.0 + HEADS * (gap > 0)


@compiled
def consult(heads: Heads, at: float, spread: float, floor: float, outlook: Outlook) -> None:
    """Mix the two heads around position `at`. `spread` is the variance among the rungs."""
    experts, cues, shares, verdict = outlook.experts, outlook.cues, outlook.shares, outlook.verdict
    lower = min(int(at), LAST_HEAD - 1)
    upper_share = min(at - lower, 1.0)
    correction = log_size = tail = 0.0
    for k in range(EXPERTS):
        below, above = heads.shares[lower, k], heads.shares[lower + 1, k]
        shares[k] = below + upper_share * (above - below)
        correction += shares[k] * experts[k]
    for k in range(EXPERTS):
        spread += shares[k] * (experts[k] - correction) ** 2
    cold = heads.sizes[OF_LADDER].usual
    for head in range(lower, lower + 2):
        share, state = upper_share if head > lower else 1 - upper_share, heads.calibration[head]
        log_size += share * math.log((state.size if state.seen > 2 else cold) + floor)
        tail += share * state.tail
    cues[DISAGREEMENT] = 0.5 * math.log1p(spread * math.exp(-2 * log_size))
    for head in range(lower, lower + 2):
        share = upper_share if head > lower else 1 - upper_share
        log_size += share * heads.calibration[head].offset
        for k in range(CUES):
            log_size += share * heads.cue_weights[head, k] * cues[k]
    verdict[0].correction, verdict[0].tail = correction, tail
    verdict[0].half_width = math.exp(log_size) + floor


@compiled
def train(heads: Heads, at: float, residual: float, outlook: Outlook, turn: int) -> None:
    """Teach the heads just consulted that the ladder was short by `residual`."""
    verdict, lower = outlook.verdict[0], min(int(at), LAST_HEAD - 1)
    upper_share = min(at - lower, 1.0)
    error = abs(residual - verdict.correction)
    robust = math.sqrt(min(2.5 * verdict.half_width / (error + 1e-300), 1.0))
    for k in range(EXPERTS):
        outlook.errors[k] = robust * (outlook.experts[k] - residual)
    for head in range(lower, lower + 2):
        share, state = upper_share if head > lower else 1 - upper_share, heads.calibration[head]
        if share < 1e-3:
            continue
        miss = error / verdict.half_width
        calibrate(state, heads.cue_weights[head], outlook.cues, miss, verdict.tail, share)
        rate = share * forgetting_rate(state.seen)
        size = min(error, 10 * verdict.half_width)
        state.size += max(rate, share / state.seen) * (size - state.size)
        members = EXPERTS if head else LAST_ERROR
        shares = heads.shares[head, :members]
        update_shares(shares, heads.error_products[head], outlook.errors, rate, turn, NOTHING)


@compiled
def has_gone_back(heads: Heads, time: float) -> bool:
    """Whether labels keep coming from long before the latest, as after one wrong date."""
    clock = heads.clock[0]
    if not math.isnan(time):
        is_behind = heads.labels[(clock.labels - 1) % RING].time - time > FAR_STEPS * clock.step
        clock.behind = (clock.behind + 1) * is_behind
    return bool(clock.behind == BEHIND_ROWS and not math.isnan(time))


@compiled
def add_label(heads: Heads, time: float, target: float, error: float, floor: float) -> None:
    clock = heads.clock[0]
    before, label = heads.labels[(clock.labels - 1) % RING], heads.labels[clock.labels % RING]
    label.time, label.target, label.error = time, target, error
    label.unrest, label.burst = unrest(heads.sizes[WITH_CLOCK], floor)
    if clock.labels:
        label.change, label.interval = target - before.target, time - before.time
    if label.interval >= 0:
        clock.behind = 0
    if label.interval > 0:  # The step creeps to the median interval, whatever the outages.
        reach = 1 + max(4 / clock.labels, 0.02)
        near = clip(label.interval, clock.step / reach, clock.step * reach)
        clock.step = near if clock.step > 0 else label.interval
    clock.labels += 1
