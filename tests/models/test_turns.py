"""The compiled order of test-then-train steps, against the obvious one."""

import numpy as np
import pytest
from helpers import SEED

from streamlwr import Action
from streamlwr.models.turns import in_order


@pytest.mark.parametrize("seed", range(20))
def test_labels_come_when_due_though_the_clock_goes_back_and_times_are_equal(seed):
    rng = np.random.default_rng(20 * SEED + seed)
    first, new = rng.integers(0, 8), rng.integers(0, 40)
    clock = rng.integers(-2, 4, new).cumsum().astype(float)
    due = rng.choice([-np.inf, *range(30), np.inf], first + new)
    is_observed, is_labelled = rng.random(new) < 0.7, rng.random(first + new) < 0.8

    expected, waiting = [], [row for row in range(first) if is_labelled[row]]
    for row, now in enumerate([*clock, -np.inf], first):
        ready = sorted((one for one in waiting if due[one] <= now), key=due.__getitem__)
        expected += [(one, Action.LEARN) for one in ready]
        waiting = [one for one in waiting if one not in ready]
        if row < first + new:
            expected += [(row, Action.PREDICT), (row, Action.OBSERVE)][
                : 1 + is_observed[row - first]
            ]
            waiting += [row] * int(is_labelled[row])

    rows, actions, later = in_order(clock, is_observed, due, is_labelled)
    assert (list(zip(rows, actions)), later.tolist()) == (expected, waiting)
