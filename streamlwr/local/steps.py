"""The work list that Python hands to compiled code: rows to predict or to learn, in order."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..bayes.predictive import KNOTS
from ..inputs.batch import Action
from ..inputs.schema import MARKER
from ..kdtree.tree import Tree
from ..numeric.jit import Floats, Ints, Records, compiled
from ..numeric.pinning import Layout

PREDICT, LEARN, OBSERVE = map(int, Action)
# A time may be NaN. A query has the weight 0 unless its label is likely to come next.
REQUEST = np.dtype([("action", "i8"), ("weight", "f8"), ("time", "f8")])
FORECAST = np.dtype(
    [
        ("mu", "f8"),
        ("scale", "f8"),
        ("dof", "f8"),  # Of the mean response's Student-t, and of the textbook model's forecast
        ("mean_scale", "f8"),
        # The self-tuning model's forecast is a `Predictive`.
        ("location", "f8"),
        ("low", "f8"),
        ("high", "f8"),
        ("knots", "f8", len(KNOTS)),
        ("mean", "f8"),  # The centre of the mean response, before any bound is respected
        ("suspect", "f8"),  # 1 if the step's target would go to a regime that is not believed
        ("average", "f8"),  # Of the targets that are believed, once there are several regimes
        ("log_scale", "f8"),  # Unless 0, `location` to `knots` are of the log, with this scale.
        ("share", "f8"),  # The probability of a rival regime, which is a normal cut off below
        ("rival", "f8"),
        ("rival_scale", "f8"),
        ("rival_low", "f8"),
    ]
)
NO_SOURCES = np.zeros((1, 2), np.int64)
EMPTY_SCALE = 1e3  # A model that has seen nothing has no units to be unsure in.


class Steps(NamedTuple):
    rows: Floats  # [step, place]: the target, then a number for each feature. NaN is unknown
    requests: Records  # [step]
    forecasts: Records  # [step]: written for predictions


class Model(NamedTuple):
    """What compiled code takes its steps on."""

    tree: Tree
    sources: Ints  # As in the schema
    state: Any  # All else that is learned
    scratch: Any


def new_steps(n: int, columns: int) -> Steps:
    return Steps(np.zeros((n, columns)), np.zeros(n, REQUEST), np.zeros(n, FORECAST))


@compiled
def expand(numbers: Floats, sources: Ints, row: Floats) -> None:
    """From a step's numbers to the store's columns, with one for each category."""
    for c in range(len(row)):
        value, code = numbers[sources[c, 0]], sources[c, 1]
        row[c] = (
            0.0 if code == MARKER else value if code < 0 or math.isnan(value) else value == code
        )


STEPS = Layout(lambda: new_steps(0, 1))
unpin_steps = STEPS.unpin
