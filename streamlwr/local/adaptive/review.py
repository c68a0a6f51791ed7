"""Undoing what the guard let in by mistake, by learning the retained rows again without it."""

from typing import NamedTuple

import numpy as np

from ...kdtree.knowledge import Rows
from ...numeric.jit import Floats, Ints, Records
from .guard import CALM_ROWS, CONSTANT_MARGIN
from .witnesses import CHANCE

LONGEST_BURST = 1000  # Rows. An episode that varies and lasts longer is real.
REAL_BURSTS = 3  # So is one that varies and has come this often, unless it is garbage.
GROSS = 100.0  # In ranges
SURROUNDING_ROWS = 64
RARE = 0.02  # Inputs explain an episode if no more than this share of other rows have them.


class Finding(NamedTuple):
    """Values of one column that were not real: those from `low` to `high`, or all but those."""

    column: int
    low: float
    high: float
    inside: bool

    def covers(self, values: Floats) -> np.ndarray:
        return np.asarray(((self.low <= values) & (values <= self.high)) == self.inside)


def early_glitches(column: int, values: Floats) -> Finding | None:
    """Up to three of a column's first values that are absurd beside the rest."""
    order = np.argsort(-np.abs(values - np.median(values)), kind="stable")
    for count in (3, 2, 1):
        odd, rest = values[order[:count]], values[order[count:]]
        low, high = rest.min(), rest.max()
        # One value far out is likelier a glitch than several are.
        margin = (8 if count == 1 else GROSS) * (high - low)
        if high == low:
            margin = CONSTANT_MARGIN * max(abs(low), 1.0) if count == 1 else np.inf
        if np.maximum(low - odd, odd - high).min() > margin:
            return Finding(column, low - margin, high + margin, False)
    return None


def opening_burst(column: int, rows: Rows, features: Ints) -> Finding | None:
    """One early run of values that is absurd beside the later ones, and that nothing explains."""
    values = rows.values[:, column]
    low, high = np.quantile(values[-len(values) // 4 :], [0, 1])
    margin = GROSS * max(high - low, abs(low), abs(high))
    burst = Finding(column, low - margin, high + margin, False)
    is_far = burst.covers(values)
    is_one_run = is_far.any() and np.ptp(np.flatnonzero(is_far)) < 2 * is_far.sum()
    if low == high or not is_one_run or _is_explained(column, rows, features, is_far):
        return None
    return burst


def judge_episode(column: int, episode: Records, rows: Rows, features: Ints) -> Finding | None:
    """An episode that has ended was a burst, unless something shows it to have been real."""
    burst = Finding(column, episode["low"], episode["high"], False)
    is_far = burst.covers(values := rows.values[:, column])
    if not is_far.any() or is_far.all() or episode["calm"] < CALM_ROWS:
        return None
    far = values[is_far]
    is_stuck = len(np.unique(far)) <= 1 + len(far) // 10
    may_recur = not (is_stuck or _is_garbage(far, burst))
    episode["bursts"] += may_recur
    is_real = not is_stuck and len(far) > LONGEST_BURST
    is_real |= may_recur and episode["bursts"] >= REAL_BURSTS
    return None if is_real or _is_explained(column, rows, features, is_far) else burst


def _is_garbage(far: Floats, usual: Finding) -> bool:
    """A real surge passes through the values in between, and a real level is steady."""
    leap = np.quantile(np.maximum(usual.low - far, far - usual.high), 0.1)
    return bool(min(leap, np.ptp(far)) > GROSS * (usual.high - usual.low))


def _is_explained(column: int, rows: Rows, features: Ints, is_far: np.ndarray) -> bool:
    return any(_explains(rows.values[:, c], is_far) for c in (0, *features) if c != column)


def _explains(values: Floats, is_far: np.ndarray) -> bool:
    """Whether a column went somewhere rare for the episode, and came back."""
    at = np.flatnonzero(is_far)
    low, high = np.quantile(values[at], [0.1, 0.9], method="nearest")
    before, after = values[: at[0]][-SURROUNDING_ROWS:], values[at[-1] + 1 :][:SURROUNDING_ROWS]
    medians = [np.median(rows) for rows in (before, after) if len(rows)]
    sides = {int(median > high) - int(median < low) for median in medians}
    is_among = (low <= values[~is_far]) & (values[~is_far] <= high)
    share = (is_among.sum() + 1) / (len(is_among) + 1)
    is_chance = len(at) * share ** (len(at) - 1) > CHANCE  # As when a few rows happen to be alike
    return bool(sides in ({1}, {-1}) and share <= RARE and not is_chance)
