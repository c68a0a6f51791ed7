"""Everything that the self-tuning model knows, and the room that one step needs."""

from typing import NamedTuple

import numpy as np

from ...inputs.schema import Schema
from ...kdtree.insert import SPARE_SLOTS
from ...kdtree.moments import Moments, new_moments
from ...kdtree.tree import Tree
from ...numeric.jit import Floats, Ints, Records
from ..steps import FORECAST
from .disturbance import drift
from .disturbance.kalman import Disturbance, new_disturbance, new_room
from .dynamics import terms
from .dynamics.history import History, features_of, new_history
from .posterior.slopes import Additions, new_additions
from .predictive import horizons
from .predictive.forecast import Predictive, new_predictive
from .regimes.state import Regimes, new_regimes
from .relation import state as relation
from .relation.beliefs import Beliefs
from .relation.joint import Joint, new_joint
from .relation.unknowns import Filling, new_filling
from .screening.state import Screening, new_screening

# The predictions whose errors the disturbance follows
OF_MEAN, OF_RELATION, OF_FREE, OF_RESPONSE, OF_SIMULATION = range(5)
SERIES = 5
# What Python must do before a row can be kept
NOTHING, NEW_REGIME, CLOCK, LONGER_RING, MARKER, FIRST_READING, MORE_NODES = range(7)
NETWORK, SCREENING, MORE_SCRATCH = range(7, 10)
AS_GIVEN, STORED = -1, -2  # In `Plan.source`, where a regime's number means stored rows of its own
PLAN = np.dtype(
    [
        ("source", "i8"),
        ("first", "i8"),  # The likeliest regime by the inputs,
        ("second", "i8"),  # the next,
        ("share", "f8"),  # and its probability
        ("home", "i8"),  # The regime of the target
        ("novelty", "f8"),
        ("need", "i8"),
        ("column", "i8"),  # That the need is about
        ("time", "f8"),  # On the history's clock
    ]
)
MOMENT = np.dtype(  # Of a row in one regime
    [
        ("time", "f8"),  # NaN for a row that is not about the present
        ("is_steady", "i8"),  # Whether the inputs are taken to have always been as they are
        ("may_be_in_step", "i8"),
        # What the relation was last fitted for, until the model next learns
        ("is_fitted", "i8"),
        ("regime", "i8"),
        ("now", "f8"),
        ("hidden", "i8"),
    ]
)


class Parts(NamedTuple):
    """What one regime has learned, besides its tree."""

    relation: relation.Relation
    dynamics: terms.Dynamics
    drift: drift.Drift
    disturbance: Disturbance
    predictive: Predictive


class State(NamedTuple):
    regimes: Regimes
    history: History
    screening: Screening
    ignores_labels: Ints  # [1]: 1 to predict from the inputs alone, until the next label
    parts: tuple[Parts, ...]  # [regime]


class Scratch(NamedTuple):
    options: Records  # [1]
    sources: Ints  # As in the schema
    plan: Records  # [1]
    moment: Records  # [1]
    given: Floats  # [column]: the step's row
    row: Floats  # [column]: that, as a regime screens it
    fitted: Floats  # [column]: the row that the relation was last fitted at
    filled: Floats  # [column]: a row for the history, with unknown values filled in
    filling: Filling
    whole: Moments
    spare: Moments
    bases: Floats  # [series]: the predictions
    errors: Floats  # [series]
    room: Floats
    backtest: Records  # [1]: a FORECAST
    fit: relation.Workspace
    terms: terms.Workspace
    recent: drift.Workspace
    panel: horizons.Workspace
    joint: Joint
    additions: Additions


class Model(NamedTuple):
    """One regime, as compiled code sees it."""

    number: Ints  # [1]
    tree: Tree
    regimes: Regimes
    history: History
    screening: Screening
    ignores_labels: Ints
    relation: relation.Relation
    dynamics: terms.Dynamics
    drift: drift.Drift
    disturbance: Disturbance
    predictive: Predictive
    scratch: Scratch


def model_of(k: int, tree: Tree, state: State, scratch: Scratch) -> Model:
    return Model._make([np.array([k]), tree, *state[:-1], *state.parts[k], scratch])


def inputs_of(schema: Schema) -> Ints:
    """The columns that have a history."""
    return np.array([at for at, c in enumerate(schema.columns, 1) if c.numeric], np.int64)


def categories_of(schema: Schema) -> Ints:
    return np.flatnonzero(schema.sources[:, 1] >= 0)


def new_parts(schema: Schema, history: History | None = None) -> Parts:
    """What only a clock needs is large, so it is left out until there is a `history`."""
    columns, is_clocked = len(schema.sources), history is not None
    return Parts(
        relation.new_relation(columns),
        terms.new_dynamics(*features_of(history)) if history else terms.no_dynamics(),
        drift.new_drift(columns),
        new_disturbance(SERIES * is_clocked),
        new_predictive(is_clocked),
    )


def new_state(schema: Schema) -> State:
    history = new_history(len(inputs_of(schema)), len(categories_of(schema)))
    regimes, screening = new_regimes(len(schema.sources)), new_screening(len(schema.sources))
    return State(regimes, history, screening, np.zeros(1, np.int64), (new_parts(schema),))


def new_scratch(
    schema: Schema, state: State, options: Records, beliefs: Beliefs, is_young: bool
) -> Scratch:
    columns, pairs = len(schema.sources), schema.pairs
    return Scratch(
        options,
        schema.sources,
        plan=np.zeros(1, PLAN),
        moment=np.zeros(1, MOMENT),
        **{name: np.zeros(columns) for name in ("given", "row", "fitted", "filled")},
        filling=new_filling(columns),
        whole=new_moments(1, columns, pairs),
        spare=new_moments(SPARE_SLOTS, columns, pairs),
        bases=np.zeros(SERIES),
        errors=np.zeros(SERIES),
        room=new_room(),
        backtest=np.zeros(1, FORECAST),
        fit=relation.new_workspace(
            schema.markers, state.screening.is_idle, pairs, schema.degree, beliefs, is_young
        ),
        terms=terms.new_workspace(inputs_of(schema), state.history.chosen, categories_of(schema)),
        recent=drift.new_workspace(state.screening.is_idle),
        panel=horizons.new_workspace(),
        joint=new_joint(columns + len(pairs)),
        additions=new_additions(columns, terms.MEMBERS),
    )
