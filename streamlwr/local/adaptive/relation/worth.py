"""What a member of the relation is worth. One that earns nothing sleeps, but for trials.

With r the error of the answer without the member, and d the member's lead over that answer, its
best weight is w = E[rd] / E[d²]. That takes w E[rd] off the squared error.
"""

import numpy as np

from ....numeric.jit import Records, compiled
from ....numeric.scalars import clip, spread_evenly

WORTH = np.dtype(
    [
        ("seen", "f8"),  # Rows since it woke, counting on from the trials that woke it
        ("along", "f8"),  # E[rd]
        ("apart", "f8"),  # E[d²]
        ("square", "f8"),  # E[r²]
        ("is_asleep", "i8"),
    ]
)
TRIAL_ROWS = 32  # One row in so many is a trial.
MEMORY_SHARE, TRIAL_MEMORY = 6.0, 128.0  # Of the rows, and in trials
LEAST_GAIN = 0.01  # Of the squared error. To wake, a member must gain twice as much.
CHANCE_ROWS = 3.0  # A useless member seldom seems to gain more than so many rows' error.


@compiled
def is_trial(scored: int) -> bool:
    """Not at a fixed period, which might be the stream's own."""
    return spread_evenly(scored) < 1 / TRIAL_ROWS


@compiled
def weight_by(worth: Records) -> float:
    chance = CHANCE_ROWS * MEMORY_SHARE * worth.square / (worth.seen + 1)
    return clip(worth.along / (worth.apart + chance + 1e-300), 0.0, 1.0)


@compiled
def judge(worth: Records, error: float, lead: float, may_sleep: bool) -> None:
    """Take in r and d."""
    worth.seen = min(worth.seen + 1, MEMORY_SHARE * TRIAL_MEMORY if worth.is_asleep else np.inf)
    rate = MEMORY_SHARE / (worth.seen + MEMORY_SHARE - 1)
    worth.along += rate * (error * lead - worth.along)
    worth.apart += rate * (lead * lead - worth.apart)
    worth.square += rate * (error * error - worth.square)
    weight = clip(worth.along / (worth.apart + 1e-300), 0.0, 1.0)
    gain = weight * (2 * worth.along - weight * worth.apart)
    needed = LEAST_GAIN * (1 + worth.is_asleep) + CHANCE_ROWS * rate * worth.is_asleep
    worth.is_asleep = may_sleep and gain <= needed * worth.square
