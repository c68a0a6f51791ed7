"""What the relation has learned, apart from its rows; and the room for one query."""

from typing import NamedTuple

import numpy as np

from ....kdtree.insert import SPARE_SLOTS
from ....kdtree.moments import Moments, new_moments
from ....numeric.jit import Floats, Ints, Records, compiled
from ....numeric.sizes import SIZES
from . import network
from .beliefs import Beliefs
from .hyperparameters import Scoring, new_scoring
from .order import Order, new_order
from .remainder import MOST_ROWS, Process, Remainder, new_process, new_remainder
from .scales import Fits, new_fits
from .tuning import MEMBERS, Tuning, new_tuning
from .unknowns import Filling, new_filling
from .worth import WORTH

OF_REMAINDER, OF_NETWORK = range(2)  # The members that may sleep
SLEEPERS = 2
LOGS = [("log_noise", "f8"), ("log_model_noise", "f8"), ("log_distance", "f8"), ("log_doubt", "f8")]
USUAL = np.dtype([("mean_weight", "f8"), *LOGS])  # What a query's LOGS are compared with
RESULT = np.dtype(
    [
        ("value", "f8"),
        ("local", "f8"),  # That, without the network
        ("network", "f8"),  # NaN if it was not asked
        ("network_weight", "f8"),
        ("has_remainder", "i8"),  # Whether that was asked,
        ("is_fair", "i8"),  # and for no reason of the query's: it is awake, or on trial
        ("among_cells", "f8"),  # The share of the nearest neighbours that are folded
        ("strangeness", "f8"),  # 0 among the raw rows, and up to 1 away from them
        ("noise", "f8"),  # Its variance
        ("doubt", "f8"),  # The remainder's variance, or its usual while it sleeps
        ("variance", "f8"),  # The value's, as the fits see it,
        ("usual_variance", "f8"),  # and the most of that which is usual
        ("extrapolation", "f8"),  # What being away from the rows adds,
        ("beyond", "f8"),  # what being beyond their range or among cells adds,
        ("filling", "f8"),  # and what unknown features add
        ("spread", "f8"),  # The variance among the stack's members
        ("error", "f8"),  # The usual absolute one
        ("floor", "f8"),  # No error is believed to be smaller.
        ("target_variance", "f8"),
        # Logs of ratios: of the noise at three scales to its usual, and of what leverage adds
        ("noise_ratios", "f8", 3),
        ("log_leverage", "f8"),
        ("inflation", "f8"),  # The factor on the remainder's variances
        ("outside", "f8"),  # In spreads, squared: how far beyond the data the query lies
        ("closeness", "f8"),  # 1 among the rows, 0 far from them
        ("nearness", "f8"),  # Falls as the nearest row is further off than usual
        ("bend", "f8"),  # The variance of a slope, per spread, across the gap to the rows
        ("succession", "f8"),  # 1 if it may well be the next row, 0 if it is far from the last
        *LOGS,
    ]
)
YOUNG_ROWS = 24


class Relation(NamedTuple):
    usual: Records  # [1]
    sizes: Records  # [1]
    order: Order
    tuning: Tuning
    remainder: Remainder
    smooth: network.Smooth
    worths: Records  # [sleeper]


class Workspace(NamedTuple):
    beliefs: Beliefs
    markers: Ints  # [column]: the column that marks its gaps; 0 for none, and -1 for a marker
    is_idle: Ints  # [column]
    terms: Ints  # [1]: how many the local polynomial has
    result: Records  # [1]
    row: Floats  # [column]: the query, with unknown values filled in
    query: Floats  # [column]: that, pulled in towards the data, with the relation's value first
    variance: Floats  # [column]
    spreads: Floats  # [column]: standard deviations; 0 for a constant feature
    relevance: Floats  # [column]: its log
    metric: Floats  # [column]: for a search that ignores the unknown features
    weights: Floats  # [member]: of the stack, at this query
    values: Floats  # [member]
    errors: Floats  # [member]
    fits: Fits
    process: Process
    scoring: Scoring
    smooth: network.Workspace
    filling: Filling
    spare: Moments


def new_relation(columns: int) -> Relation:
    parts = new_order(columns), new_tuning(columns), new_remainder(columns)
    smooth, worths = network.new_smooth(columns), np.zeros(SLEEPERS, WORTH)
    return Relation(np.zeros(1, USUAL), np.zeros(1, SIZES), *parts, smooth, worths)


def new_workspace(
    markers: Ints, is_idle: Ints, pairs: Ints, degree: int, beliefs: Beliefs, is_young: bool
) -> Workspace:
    """A model that `is_young` gets less room, since a fleet may have thousands."""
    near = YOUNG_ROWS if is_young else MOST_ROWS
    columns, terms = len(markers), len(markers) + len(pairs)
    by_column = "row", "query", "variance", "spreads", "relevance", "metric"
    return Workspace(
        beliefs,
        markers,
        is_idle,
        terms=np.array([terms if degree else 1]),
        result=np.zeros(1, RESULT),
        **{name: np.zeros(columns) for name in by_column},
        **{name: np.zeros(MEMBERS) for name in ("weights", "values", "errors")},
        fits=new_fits(is_idle, pairs),
        process=new_process(columns, terms, near),
        scoring=new_scoring(columns, near),
        smooth=network.new_workspace(columns, not is_young),
        filling=new_filling(columns),
        spare=new_moments(SPARE_SLOTS, columns, pairs),
    )


@compiled
def is_outgrown(work: Workspace, rows: int) -> bool:
    return len(work.scoring.alpha) == YOUNG_ROWS <= rows


@compiled
def count_scored(relation: Relation) -> int:
    """The rows that were predicted before they were learned."""
    return int(relation.order.tally[0].scored)
