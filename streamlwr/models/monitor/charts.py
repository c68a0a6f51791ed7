"""Control charts on any number of *channels*: streams of errors, in usual errors.

With e a channel's error less its normal mean, each has five charts:

    JUMP     |e|, if it has passed its limit three rows running (Shewhart)
    QUICK    q ← q + (e − q) / 8, a running mean (Roberts, 1959)
    SLOW     the same with a memory of 32
    NOISE    the running mean of u² less its normal value, where u = d − a d₋₁ and d = e − q.
             So u is what is new in the error, whatever its level, and oscillation counts too.
    STUCK    how many rows the channel has kept its value

The alarm is raised when a chart passes its limit, and ends once none has for a while.
"""

import math
from typing import NamedTuple

import numpy as np

from ...numeric.jit import Floats, Records, compiled, entry_point
from .detector import LEAST_ROWS, copy_of

JUMP, QUICK, SLOW, NOISE, STUCK = range(CHARTS := 5)
MEMORIES = np.array([1.0, 8.0, 32.0, 8.0, 1.0])  # In rows
RISE_ROWS = 6  # A running mean takes at least so many rows to reach its limit,
CEILING = 1.25  # and stops at this many limits, so that it is soon back after a fault of any size.
NEAR = 0.25  # Of its limit. A fault began when its chart was last within this.
OFF_DELAY = 12  # Rows
# A plant settles slowly after a large fault. So a channel may keep this share of its peak, up to
# JUMP's limit; and that room fades, so that what lasts is raised again.
AFTERMATH, AFTERMATH_ROWS = 1 / 4, 512
ECHO_ROWS = 2  # An error shows in those that are predicted from it, for so many more rows.
SPIKE_ROWS, SPIKE_PAUSE = LEAST_ROWS - 1 + ECHO_ROWS, 32  # Passed over, at most once in the pause
RESTART_ROWS = 16  # After a gap, q needs as long as that lasted to catch up, and at most this.
SAME = 1e-9  # Values that differ by rounding alone

MOMENT = np.dtype([("row", "f8"), ("time", "f8"), ("gap", "f8")])  # Rows missing before it
CHANNEL = np.dtype(
    [
        ("mean", "f8"),
        ("persistence", "f8"),  # a
        ("variance", "f8"),  # Of u
        ("limits", "f8", CHARTS),
        ("is_armed", "i8", CHARTS),  # Whether the chart may raise the alarm
        ("patience", "f8"),  # Its charts lapse when it has been missing for so many rows.
        ("values", "f8", CHARTS),
        ("start_rows", "f8", CHARTS),  # Where each chart's excursion began; NaN if there is none
        ("start_times", "f8", CHARTS),
        ("error", "f8"),  # The latest,
        ("deviation", "f8"),  # its d,
        ("innovation", "f8"),  # and its u
        ("beyond", "i8"),  # Rows running that were past JUMP's limit
        ("room", "f8"),  # The least limit of QUICK and SLOW, after a fault
        ("missing", "i8"),
        ("score", "f8"),  # The highest of its armed charts, over that one's limit
    ]
)
STATUS = np.dtype(
    [
        ("score", "f8"),  # From 1 up, the alarm is on.
        ("is_beyond", "i8"),  # Whether this row bears it out
        ("is_stuck", "i8"),  # Whether a STUCK chart is past its limit
        ("start_row", "f8"),  # Of the excursion that raised it
        ("start_time", "f8"),
        ("end_row", "f8"),  # The first after those that bore it out
        ("end_time", "f8"),
        ("on_delay", "i8"),  # The rows that an excursion must last, unless something is stuck,
        ("age", "i8"),  # and those that it has
        ("delay", "i8"),  # Rows to go until it ends,
        ("pause", "i8"),  # until another spike may be passed over,
        ("restarting", "i8"),  # and until NOISE goes on
    ]
)


class Charts(NamedTuple):
    status: Records  # One STATUS
    channels: Records

    @classmethod
    def idle(cls, count: int) -> "Charts":
        """So many channels, which raise nothing."""
        own = cls(np.zeros(1, STATUS), np.zeros(count, CHANNEL))
        own.channels["limits"] = own.channels["patience"] = math.inf
        for name in ("start_rows", "error", "deviation"):
            own.channels[name] = math.nan
        return own

    def copy(self) -> "Charts":
        return Charts(*map(copy_of, self))

    def take(self, errors: Floats, moments: Records) -> Records:
        """Returns the STATUS after each row of errors. NaN is missing."""
        found = np.empty(len(moments), STATUS)
        plot(self.status, self.channels, errors, moments, found, _NO_TRACES)
        return found


_NO_TRACES = np.zeros((0, 0, CHARTS + 2))


@compiled
def limit_of(own: Records, chart: int) -> float:
    return float(max(own.limits[chart], own.room if QUICK <= chart <= SLOW else 0.0))


@compiled
def follow(own: Records, chart: int, signal: float) -> None:
    """Move a running mean towards its signal."""
    limit, value = limit_of(own, chart), own.values[chart]
    change = min(max((signal - value) / MEMORIES[chart], -limit / RISE_ROWS), limit / RISE_ROWS)
    own.values[chart] = min(max(value + change, -CEILING * limit), CEILING * limit)


@compiled
def note_error(own: Records, error: float, is_spike: bool, is_restart: bool) -> None:
    centred = error - own.mean
    own.beyond = own.beyond + 1 if abs(centred) > own.limits[JUMP] else 0
    is_lasting = own.beyond >= LEAST_ROWS
    partly = own.limits[JUMP] * own.beyond / LEAST_ROWS if own.beyond else 0.0
    own.values[JUMP] = centred if is_lasting else partly
    left = min(AFTERMATH * abs(centred), own.limits[JUMP]) if is_lasting else 0.0
    own.room = max(own.room * (1 - 1 / AFTERMATH_ROWS), left)
    own.values[STUCK] = own.values[STUCK] + 1 if abs(error - own.error) <= SAME else 0.0
    deviation = math.nan if is_spike else centred - own.values[QUICK]
    own.innovation = math.nan if is_restart else deviation - own.persistence * own.deviation
    own.error, own.deviation = error, deviation
    if not is_spike:
        follow(own, QUICK, centred)
        follow(own, SLOW, centred)
    if not math.isnan(own.innovation):
        follow(own, NOISE, own.innovation**2 - own.variance)


@compiled
def judge(own: Records, status: Records, moment: Records) -> None:
    """Bring a channel's score and excursions up to date, and add them to the status."""
    own.score = 0.0
    for chart in range(CHARTS):
        if not own.is_armed[chart]:
            continue
        limit, value, signal = limit_of(own, chart), own.values[chart], abs(own.error - own.mean)
        if chart == NOISE:
            signal = own.innovation**2 - own.variance
        elif chart == STUCK:
            signal = math.inf * value
        score = (value if chart == NOISE else abs(value)) / limit
        is_out = signal >= limit and not own.missing
        if score < NEAR and not is_out:
            own.start_rows[chart] = math.nan
        elif math.isnan(own.start_rows[chart]):
            own.start_rows[chart], own.start_times[chart] = moment.row, moment.time
        if score > status.score and not status.delay:
            status.start_row, status.start_time = own.start_rows[chart], own.start_times[chart]
        status.is_beyond |= score >= 1 and is_out
        status.is_stuck |= score >= 1 and chart == STUCK
        own.score, status.score = max(own.score, score), max(status.score, score)


@entry_point
def plot(
    statuses: Records,
    channels: Records,
    errors: Floats,
    moments: Records,
    found: Records,
    traces: Floats,
) -> None:
    """Take errors [row, channel], and write each row's STATUS to `found`.

    The first two arguments are `Charts`. If `traces` has rows, it gets each chart's value, d and u.
    """
    status = statuses[0]
    for at in range(len(errors)):
        moment, is_far = moments[at], False
        for k in range(len(channels)):
            is_far |= abs(errors[at, k] - channels[k].mean) > channels[k].limits[JUMP]
        status.pause = SPIKE_PAUSE if is_far and not status.pause else max(status.pause - 1, 0)
        status.restarting = max(status.restarting - 1, int(min(moment.gap, RESTART_ROWS)))
        status.score, status.is_beyond, status.is_stuck = 0.0, False, False
        for k in range(len(channels)):
            own = channels[k]
            own.missing = own.missing + 1 if math.isnan(errors[at, k]) else 0
            if not own.missing:
                is_spike = status.pause > SPIKE_PAUSE - SPIKE_ROWS
                note_error(own, errors[at, k], is_spike, status.restarting > 0)
            for chart in range(CHARTS if own.missing > own.patience else 0):
                own.values[chart] = 0.0
            judge(own, status, moment)
            if len(traces) and not own.missing:
                for chart in range(CHARTS):
                    traces[at, k, chart] = own.values[chart]
                traces[at, k, CHARTS], traces[at, k, CHARTS + 1] = own.deviation, own.innovation
        if status.is_beyond or (status.score >= 1 and not status.delay):
            status.end_row = math.nan
        elif math.isnan(status.end_row):
            status.end_row, status.end_time = moment.row, moment.time
        status.delay = OFF_DELAY if status.score >= 1 else max(status.delay - 1, 0)
        status.age = max(status.age + 1, status.on_delay * status.is_stuck) if status.delay else 0
        if status.delay:
            is_on = status.age >= status.on_delay
            status.score = max(status.score, 1.0) if is_on else status.age / status.on_delay
        found[at] = status


def compile_plot() -> None:
    Charts.idle(1).take(np.zeros((1, 1)), np.zeros(1, MOMENT))
