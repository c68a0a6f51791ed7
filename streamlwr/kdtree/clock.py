"""From a row's time to its stamp, in such a way that wrong dates cannot age everything.

Times are judged as in `numeric/timeline.py`. A row in doubt does not move the clock. It is stored
as no newer than the latest, and a copy is kept, so that it can get its own stamp if the leap lasts.
"""

import math

from ..numeric.jit import Records, compiled
from ..numeric.timeline import ADOPTED, LEAP_STEPS, follow

STEP_ROWS = 32  # The usual step is a mean over about this many rows.
UNDERFLOWN = 1100.0  # Half-lives after which a weight is zero. A longer gap would only cost digits.


@compiled
def decay(stamp: float, now: float) -> float:
    return 1.0 if stamp >= now else math.exp2(stamp - now)


@compiled
def stamp_at(header: Records, time: float) -> float:
    return float(min(max((time - header.epoch) / header.half_life, -1e300), 1e300))


@compiled
def least_leap(header: Records) -> float:
    return float(max(header.half_life, LEAP_STEPS * header.step))


@compiled
def borne_out(header: Records, time: float) -> float:
    """The latest date in doubt that a time makes plausible. A week's gap does not excuse 2099."""
    return float(header.latest + LEAP_STEPS * max(header.step, abs(time - header.latest)))


@compiled
def stamp_of_query(header: Records, time: float) -> float:
    """The clock stands still beyond a leap that is in doubt, or the rows since would look old."""
    ahead = time - header.latest  # NaN if either is unknown
    if not ahead > 0 or (header.doubted and ahead > least_leap(header)):
        return float(header.now)
    return float(max(header.now, stamp_at(header, time)))


@compiled
def move_to(header: Records, time: float) -> float:
    """Believe a time, and return its stamp."""
    step = min(abs(time - header.previous), least_leap(header))
    header.step += (step - header.step) / min(max(header.arrivals, 1), STEP_ROWS)
    if stamp_at(header, time) > header.now + UNDERFLOWN:
        header.epoch = time - (header.now + UNDERFLOWN) * header.half_life
    header.previous, header.latest = time, max(header.latest, time)
    header.now = max(header.now, stamp_at(header, time))
    return stamp_at(header, time)


@compiled
def follow_clock(header: Records, time: float) -> float:
    """Take in a row's time. Returns the latest date to believe, of its own and those in doubt."""
    if math.isnan(header.latest):
        header.epoch, header.previous = time - header.now * header.half_life, time
    latest, doubted, times = header.latest, header.doubted, header.doubted_times
    if doubted and not header.step:  # With no usual step yet, the rows may just be far apart.
        header.step = min(abs(time - times[doubted - 1]), abs(time - latest), header.half_life)
    if follow(header, time, least_leap(header)) != ADOPTED:
        return -math.inf if header.doubted else borne_out(header, header.latest)
    header.latest = latest
    if time > latest:
        for i in range(doubted):
            time = times[i] if latest < times[i] < time else time
        if header.set_back / 2 < time - latest < 2 * header.set_back:  # It is put right again.
            header.epoch, header.set_back = header.epoch + min(header.set_back, time - latest), 0.0
        return borne_out(header, time)
    if time < times[0]:  # No clock runs backwards: these are old rows, newest first.
        return -math.inf
    header.epoch, header.set_back = time - header.now * header.half_life, latest - time
    header.latest = header.previous = time
    return borne_out(header, time)


@compiled
def stamp_in_doubt(header: Records, time: float) -> float:
    """A store that drops old rows must still have them if it was the clock that went back."""
    return float(
        header.now if header.memory < math.inf else min(header.now, stamp_at(header, time))
    )
