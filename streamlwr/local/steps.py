"""The work list that Python hands to a model's kernel: rows to predict or to learn, in order."""

from typing import Any, NamedTuple

import numpy as np

from ..kdtree.tree import Tree
from ..numeric.jit import Floats, Records
from ..numeric.pinning import Layout

REQUEST = np.dtype(
    [
        ("learn", "i8"),  # 0 to predict
        ("weight", "f8"),
        ("time", "f8"),  # NaN for none
        ("novelty", "f8"),  # How many of the row's categories have never been learned
    ]
)
# Student-t distributions, of the next observation and of the mean response.
FORECAST = np.dtype([("mu", "f8"), ("scale", "f8"), ("dof", "f8"), ("mean_scale", "f8")])
EMPTY_SCALE = 1e3  # A model that has seen nothing has no units to be unsure in.


class Steps(NamedTuple):
    rows: Floats  # [step, column]: the target, then the features. NaN is unknown
    requests: Records  # [step]
    forecasts: Records  # [step]: written for predictions


class Model(NamedTuple):
    """What a kernel takes its steps on."""

    tree: Tree
    state: Any  # All else that is learned
    scratch: Any


def new_steps(n: int, columns: int) -> Steps:
    return Steps(np.zeros((n, columns)), np.zeros(n, REQUEST), np.zeros(n, FORECAST))


STEPS = Layout(lambda: new_steps(0, 1))
unpin_steps = STEPS.unpin
