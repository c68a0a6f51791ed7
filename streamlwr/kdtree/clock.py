"""From a row's time to its stamp, in such a way that one wrong date cannot age everything.

A row far ahead of the latest is stored as if it had come at the latest time, and is noted as
*ahead*. If the next row goes on from there, the gap was real, and the row gets its own stamp.
Otherwise its date was wrong, and it stays as it is. Meanwhile each query judges by its own time.
"""

import math

from ..numeric.jit import Records, compiled

FAR_STEPS = 32  # A jump is far if it is over this many usual steps, and over a half-life.
STEP_ROWS = 32  # The usual step is a mean over about this many rows.
UNDERFLOWN = 1100.0  # Half-lives after which a weight is zero. A longer gap would only cost digits.
RESET_ROWS = 8  # This many rows running, all far behind, mean that the clock was set back.


@compiled
def decay(stamp: float, now: float) -> float:
    return 1.0 if stamp >= now else math.exp2(stamp - now)


@compiled
def stamp_at(header: Records, time: float) -> float:
    return float(min(max((time - header.epoch) / header.half_life, -1e300), 1e300))


@compiled
def latest_time(header: Records) -> float:
    return float(header.epoch + header.now * header.half_life)


@compiled
def bears_out(header: Records, time: float) -> bool:
    """Whether there is a row ahead, and the next time lets it be believed. NaN does not."""
    if not header.ahead or math.isnan(time):
        return False
    jump = header.ahead_time - latest_time(header)
    return bool(jump <= FAR_STEPS * max(header.step, abs(time - latest_time(header))))


@compiled
def latest_if_unknown(header: Records, time: float) -> float:
    """Put a query that has no time at the row ahead, unless no other row would keep any weight."""
    if math.isnan(time) and header.ahead:
        is_plausible = stamp_at(header, header.ahead_time) < header.now + UNDERFLOWN
        return float(header.ahead_time) if is_plausible else time
    return time


@compiled
def stamp_of_query(header: Records, time: float) -> float:
    now: float = header.now
    if header.by_time and not math.isnan(time):
        now = max(now, stamp_at(header, time))
    if bears_out(header, time):
        now = max(now, stamp_at(header, header.ahead_time))
    return now


@compiled
def missing_weight(header: Records, time: float, now: float) -> float:
    """What the row ahead counts for at a query, beyond the weight that it is stored with."""
    if not bears_out(header, time):
        return 0.0
    own = decay(stamp_at(header, header.ahead_time), now)
    return float(header.ahead_weight * (own - decay(header.now, now)))


@compiled
def far_jump(header: Records) -> float:
    return float(max(header.half_life, FAR_STEPS * header.step))


@compiled
def move_to(header: Records, time: float) -> float:
    """Believe a time, and return its stamp."""
    if header.arrivals:
        step = min(abs(time - header.previous), far_jump(header))
        header.step += (step - header.step) / min(header.arrivals, STEP_ROWS)
    if stamp_at(header, time) > header.now + UNDERFLOWN:
        header.epoch = time - (header.now + UNDERFLOWN) * header.half_life
    header.previous, header.now = time, max(header.now, stamp_at(header, time))
    return stamp_at(header, time)


@compiled
def stamp_of_row(header: Records, time: float) -> float:
    """Move the clock on for a new row, which may become the row ahead, and return its stamp."""
    if not header.by_time:
        header.now = header.arrivals / header.half_life
        return float(header.now)
    if not header.arrivals:
        header.epoch = time
    jump = time - latest_time(header)
    header.behind = header.behind + 1 if jump < -far_jump(header) else 0
    if jump > far_jump(header):
        header.ahead, header.ahead_time = header.arrivals + 1, time
        return float(header.now)
    if header.behind and header.arrivals == 1:  # It is the first row that is ahead.
        header.ahead, header.ahead_time, header.behind = 1, header.epoch, 0
        header.epoch = header.previous = time
    elif header.behind >= RESET_ROWS and header.memory < math.inf:
        # A store that drops old rows would drop every new one, so ages go on from where they were.
        header.epoch, header.behind = time - header.now * header.half_life, 0
    return move_to(header, time)
