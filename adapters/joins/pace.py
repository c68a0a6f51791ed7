"""Telling a gap in a log, such as an outage or a wrong date, from its ordinary silences."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamlwr.numeric.jit import Ints

from ..logs.clock import DAY
from .long import STALE_INTERVALS
from .tables import State, key_codes, with_column

STEADY = 1.5  # Steps within this factor of each other keep one pace.
QUIET_STEPS = 1000  # A log that is written on change may be silent for so many, and still be up.
YEAR = 366 * DAY  # A longer step is a clock being set, as from 1970, and no time that has passed.
COLUMNS = PACE, GAP = "pace", "gap"


class _Steps(NamedTuple):
    """A key's steps so far."""

    first: float  # Time
    last: float
    step: float = 0.0  # The latest
    forward: float = 0.0  # How many went forward
    steady: float = 0.0  # How many of those kept the pace of the one before
    steady_time: float = 0.0


class Pace:
    """Gives each row its key's usual step, and the length beyond which a silence is a gap.

    A log that has spent most of its time in steady steps is logged by a timer, so a silence is an
    outage. Any other may be logged on change, so only one longer than the whole log is a gap.
    """

    def __init__(self, stale: float | None, state: State) -> None:
        """`stale` is the user's word on how long a row holds, in seconds."""
        self._stale = stale
        saved = state["labels pace"].to_pylist() if "labels pace" in state else []
        self._keys = {row.pop("key"): _Steps(**row) for row in saved}

    def state(self) -> State:
        columns = dict(zip(_Steps._fields, zip(*self._keys.values())))
        return {"labels pace": pa.table({"key": pa.array(self._keys, pa.string())} | columns)}

    def added(self, rows: pa.Table) -> tuple[pa.Table, Ints]:
        """With the `COLUMNS`; and the rows at which a key's clock comes back across a gap."""
        (codes, keys), t = key_codes(rows), rows["t"].to_numpy()
        timed, found = np.flatnonzero(np.isfinite(t)), np.full((3, len(rows)), np.nan)
        each = [self._step(keys[k], now) for k, now in zip(codes[timed], t[timed].tolist())]
        found[:, timed] = np.reshape(each, (-1, 3)).T
        step, pace, gap = found
        # The way back is shorter than the gap was, by the time that has passed since.
        returns = np.flatnonzero(-2 * step > np.fmin(gap, self._stale or np.nan))
        return with_column(with_column(rows, PACE, pace), GAP, gap), returns

    def _step(self, key: str | None, now: float) -> tuple[float, float, float]:
        first, last, before, forward, steady, steady_time = self._keys.get(key) or _Steps(now, now)
        step = now - last
        is_steady = before / STEADY < step < before * STEADY
        first += step * (abs(step) > YEAR and not is_steady)
        elapsed = abs(now - first)  # A wrong date is undone with its return.
        forward, steady = forward + (step > 0), steady + is_steady
        steady_time += step * is_steady
        self._keys[key] = _Steps(first, now, step or before, forward, steady, steady_time)
        if steady >= STALE_INTERVALS and 2 * steady_time > elapsed and self._stale is None:
            pace = max(steady_time / steady, step * is_steady)  # The timer may have been slowed.
            return step, pace, STALE_INTERVALS * pace
        pace = elapsed / forward if forward and elapsed else math.inf
        return step, pace, max(QUIET_STEPS * pace, elapsed, self._stale or 0)
