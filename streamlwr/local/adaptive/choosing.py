"""Choosing the inputs that get slopes, a metric and a history, where there are many."""

import numpy as np

from ...inputs.schema import Schema
from ...kdtree.knowledge import places_of_rows, rows_of
from ...kdtree.tree import Tree
from ...numeric.jit import Floats, Ints, Records
from ...numeric.sizes import MAE_TO_SD
from .dynamics.history import WINDOW_BUDGET, History
from .dynamics.windows import windows_at_labels
from .predictive.forecast import WITH_CLOCK, WITHOUT_CLOCK
from .relation.leading import MOST_LEADING
from .reshaping import with_chosen
from .screening.selection import Selection, select_inputs
from .screening.state import FEW_INPUTS, FIRST_WAIT, LONGEST_WAIT
from .state import Parts, State, inputs_of

FEWEST_ROWS, SCREENED_ROWS = 24, 2048
FEWER = 0.5  # Inputs are dropped only if at most this share of them is left.
CRUDER = 1.2  # With the right inputs, its few terms still leave about so much more than the model.


def with_inputs_chosen(
    state: State, trees: list[Tree], schema: Schema, options: Records, has_no_prior: bool
) -> State:
    """An input that any regime needs is in use."""
    inputs, (wait, is_idle, was_spare) = inputs_of(schema), state.screening
    # Among fewer, the relation's own metric finds interactions that no screening would.
    may_idle = len(inputs) > MOST_LEADING and schema.degree == 1 and has_no_prior
    before = np.flatnonzero(is_idle[inputs] == 0)
    before = before if may_idle or not len(state.history.chosen) else state.history.chosen
    favoured = before if len(before) < len(inputs) else before[:0]
    ranks, is_needed = np.full(len(inputs), np.inf), np.zeros(len(inputs), bool)
    for tree, parts in zip(trees, state.parts):
        is_timed = _is_timed(tree, parts)
        is_of_use = may_idle or (is_timed and len(inputs) > FEW_INPUTS)
        if is_of_use and (found := _select(tree, parts, state.history, inputs, favoured)):
            ranks = np.minimum(ranks, np.argsort(found.ranked))
            is_needed[found.ranked[: found.needed]] = True
            usual = parts.predictive.sizes["usual"][WITH_CLOCK if is_timed else WITHOUT_CLOCK]
            if found.error > CRUDER * MAE_TO_SD * usual:  # It may be missing what the model sees.
                is_needed[before] = True
    is_spare = ~is_needed & is_needed.any()
    is_needed[before] |= was_spare[inputs[before]] == 0  # It takes two screenings to drop one.
    was_spare[inputs] = is_spare
    if not 0 < is_needed.sum() <= FEWER * len(before):  # Too little would be gained.
        is_needed[before] = True
    is_needed |= is_needed.sum() > FEWER * len(inputs)
    rows = sum(tree.header["arrivals"][0] for tree in trees)
    haste = 4 if is_spare[is_needed].mean() > FEWER else 1 if is_needed.all() else 2
    wait[0] = np.clip(rows // haste, FIRST_WAIT, LONGEST_WAIT)
    if may_idle:
        markers = schema.markers[inputs]
        is_marked = (markers > 0) & (markers < len(is_idle))
        is_idle[inputs], is_idle[markers[is_marked]] = ~is_needed, ~is_needed[is_marked]
    chosen = np.flatnonzero(is_needed)
    if len(chosen) > WINDOW_BUDGET:
        chosen = np.sort(chosen[np.argsort(ranks[chosen], kind="stable")[: WINDOW_BUDGET // 2]])
    is_same = np.array_equal(chosen, state.history.chosen)
    return state if is_same else with_chosen(state, chosen, options)


def _is_timed(tree: Tree, parts: Parts) -> bool:
    return bool(2 * parts.dynamics.labels.tally["count"][0] > tree.header["arrivals"][0])


def _select(
    tree: Tree, parts: Parts, history: History, inputs: Ints, before: Ints
) -> Selection | None:
    if _is_timed(tree, parts):
        present, windows, targets = windows_at_labels(history, parts.dynamics.labels, SCREENED_ROWS)
    else:
        values: Floats = rows_of(tree, places_of_rows(tree)[-SCREENED_ROWS:]).values
        present, targets = values[:, inputs], values[:, 0]
        windows = np.zeros((len(values), 0, len(inputs)))
    if len(targets) < FEWEST_ROWS:
        return None
    return select_inputs(present, windows, targets, before)
