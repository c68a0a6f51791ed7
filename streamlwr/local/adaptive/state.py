"""Everything that the self-tuning model knows, and the room that one query needs."""

from typing import NamedTuple

import numpy as np

from ...inputs.schema import Schema
from ...kdtree.insert import SPARE_SLOTS
from ...kdtree.moments import Moments, new_moments
from ...numeric.jit import Floats, Ints, Records
from ..steps import FORECAST
from .bounds import Piles, new_piles
from .drift import RING, Drift, new_drift
from .dynamics import Dynamics, Workshop, new_dynamics, new_workshop, no_dynamics
from .guard import Guard, new_guard
from .history import History, new_history
from .horizons import Horizons, Panel, new_horizons, new_panel
from .hyperparameters import Scoring, new_scoring
from .joint import Joint, new_joint
from .labels import Labels, new_labels
from .options import Beliefs
from .persistence import Persistence, new_persistence
from .remainder import Process, Remainder, new_process, new_remainder
from .scales import Fits, new_fits
from .tuning import MEMBERS, Tuning, new_tuning
from .unknowns import Filling, new_filling

PROGRESS = np.dtype(
    [
        ("scored", "i8"),  # Rows that were predicted before they were learned
        ("repeats", "i8"),  # Of the last row, running
        ("last_time", "f8"),
        ("mean_weight", "f8"),
        ("last_error", "f8"),  # The relation's, in usual errors
        ("error_product", "f8"),  # The running means of last_error times the next, and its square
        ("error_square", "f8"),
        ("log_filling", "f8"),  # Of the factor on the variance that filling adds
        ("log_unusual", "f8"),  # The same, for being in an unusual place
        ("lateness", "f8"),  # The log of the factor that late labels have shown the scale to need
        ("is_late", "i8"),  # Whether the latest label came after later rows were observed
        ("rises", "i8"),  # How often the target went up, or the row had a time
        ("falls", "i8"),
        ("unexplained", "f8"),  # The share of the target's variance within a leaf, lately
        # Running means of the fields of BASE, that a query's are compared with
        ("log_noise", "f8"),
        ("log_model_noise", "f8"),
        ("log_distance", "f8"),
        ("log_doubt", "f8"),
    ]
)
BASE = np.dtype(
    [
        ("valid", "i8"),  # Until the model next learns, or its step changes
        ("now", "f8"),
        ("hidden", "i8"),
        ("value", "f8"),  # The relation's prediction
        ("variance", "f8"),  # Its variance, as the fits see it;
        ("remote", "f8"),  # what being away from the rows adds to that;
        ("filling", "f8"),  # and what unknown features add
        ("spread", "f8"),  # The variance among the stack's members
        ("leverage", "f8"),  # The variance of the scales' part, over the noise
        ("doubt", "f8"),  # The factor on the remainder's variances
        ("floor", "f8"),  # No error size is believed below this
        ("beyond", "f8"),  # In spreads, squared: how far the query was pulled in,
        ("unsettled", "f8"),  # and how far it lies off the pattern of the inputs
        ("nearest", "f8"),  # The squared distance to the nearest row
        ("closeness", "f8"),  # 1 among the rows, 0 far from them
        ("nearness", "f8"),  # Falls as the nearest row is further off than usual
        ("bend", "f8"),  # The variance of a slope, per spread, across the gap to the rows
        ("recent_leverage", "f8"),  # Among the recent inputs
        ("familiarity", "f8"),  # 1 at the recent inputs, 0 far from them
        ("succession", "f8"),  # 1 if it may well be the next row, 0 if it is far from the last
        ("log_noise", "f8"),
        ("log_model_noise", "f8"),
        ("log_distance", "f8"),
        ("log_doubt", "f8"),
    ]
)
MOMENT = np.dtype(
    [
        ("time", "f8"),  # On the history's clock. NaN for a query that is not about the present
        ("row", "i8"),  # In the history
        ("is_first", "i8"),  # Whether it is the first time given, which upkeep must make room for
        ("steady", "i8"),  # Whether the inputs are taken to have always been as they are
        ("free", "f8"),
        ("simulated", "f8"),
        ("one_step_linear", "f8"),
        ("one_step_network", "f8"),
        ("in_step", "i8"),  # Whether the latest label is as far back as it usually is
        ("filling", "f8"),  # The variances that the forecast added
        ("unusual", "f8"),
        ("fade", "f8"),  # The share of the corrections that outlasts the gap
    ]
)


class Running(NamedTuple):
    progress: Records  # [1]
    last_row: Floats  # [column]
    changes: Floats  # [column]: the mean square of its change from row to row


class State(NamedTuple):
    running: Running
    guard: Guard
    tuning: Tuning
    remainder: Remainder
    drift: Drift
    history: History
    labels: Labels
    dynamics: Dynamics
    horizons: Horizons
    persistence: Persistence
    piles: Piles


class Scratch(NamedTuple):
    options: Records  # [1]
    beliefs: Beliefs
    markers: Ints  # [column]: the column that marks its gaps; 0 for none, and -1 for a marker
    base: Records  # [1]
    moment: Records  # [1]
    given: Floats  # [column]: the step's row
    asked: Floats  # [column]: the last row examined
    row: Floats  # [column]: that, with unknown values filled in
    query: Floats  # [column]: that, pulled in towards the data, with the relation's value first
    variance: Floats  # [column]
    spreads: Floats  # [column]: standard deviations; 0 for a constant feature
    relevance: Floats  # [column]: its log
    similarity: Floats  # [ring]
    weights: Floats  # [member]: of the stack, at this query
    values: Floats  # [member]
    near_changes: Floats
    fits: Fits
    process: Process
    scoring: Scoring
    filling: Filling
    observed: Floats  # [column]: a row for the history, with unknown values filled in
    observed_filling: Filling
    rehearsal: Records  # [1]: a FORECAST
    workshop: Workshop
    panel: Panel
    joint: Joint
    whole: Moments
    spare: Moments
    drift_spare: Moments


def inputs_of(schema: Schema) -> Ints:
    """The columns that have a history."""
    return np.array([at for at, c in enumerate(schema.columns, 1) if c.numeric], np.int64)


def categories_of(schema: Schema) -> Ints:
    return np.flatnonzero(schema.sources[:, 1] >= 0)


def new_state(schema: Schema, is_clocked: bool = False) -> State:
    columns, inputs = 1 + len(schema.columns), len(inputs_of(schema))
    categories = len(categories_of(schema))
    return State(
        Running(np.zeros(1, PROGRESS), np.zeros(columns), np.zeros(columns)),
        new_guard(columns),
        new_tuning(columns),
        new_remainder(columns),
        new_drift(columns),
        new_history(inputs, categories),
        new_labels(),
        new_dynamics(inputs, categories) if is_clocked else no_dynamics(),
        new_horizons(),
        new_persistence(),
        new_piles(),
    )


def new_scratch(schema: Schema, options: Records, beliefs: Beliefs) -> Scratch:
    columns, pairs = 1 + len(schema.columns), schema.pairs
    rows = ("given", "asked", "row", "query", "variance", "spreads", "relevance", "observed")
    return Scratch(
        options,
        beliefs,
        markers=schema.markers,
        base=np.zeros(1, BASE),
        moment=np.zeros(1, MOMENT),
        **{name: np.zeros(columns) for name in rows},
        similarity=np.zeros(RING),
        weights=np.zeros(MEMBERS),
        values=np.zeros(MEMBERS),
        near_changes=np.zeros(2),
        fits=new_fits(columns, pairs),
        process=new_process(columns, columns + len(pairs)),
        scoring=new_scoring(columns),
        filling=new_filling(columns),
        observed_filling=new_filling(columns),
        rehearsal=np.zeros(1, FORECAST),
        workshop=new_workshop(inputs_of(schema), categories_of(schema)),
        panel=new_panel(),
        joint=new_joint(columns + len(pairs)),
        whole=new_moments(1, columns, pairs),
        spare=new_moments(SPARE_SLOTS, columns, pairs),
        drift_spare=new_moments(SPARE_SLOTS, columns + 1, pairs[:0]),
    )
