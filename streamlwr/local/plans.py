"""Predicting a frame whose rows see its earlier times as their history."""

import numpy as np

from ..inputs.batch import Batch
from ..inputs.limits import limited_times
from ..numeric.jit import Floats
from ..numeric.pinning import copied
from .adaptive.dynamics.history import STEP_SAMPLES
from .adaptive.engine import AdaptiveEngine
from .adaptive.past import excerpt, search_ring, span_of
from .batches import Predictions, play
from .engine import Engine
from .steps import OBSERVE, PREDICT


def play_plan(engine: Engine, batch: Batch, level: float | None) -> Predictions:
    """As if each new time were predicted and then observed. Of rows that tie, the first is."""
    rows, times = np.arange(len(batch.targets)), limited_times(batch.times)
    if not isinstance(engine, AdaptiveEngine) or not engine.has_history:
        return play(engine, batch, rows, np.full(len(rows), PREDICT), level)
    history = engine.state.history
    is_new = times + history.clock["shift"] > span_of(history)[1]
    moments, firsts = np.unique(times[is_new], return_index=True)
    if len(moments) < 2:
        return play(engine, batch, rows, np.full(len(rows), PREDICT), level)
    steps = np.append(rows, rows[is_new][firsts[:-1]])
    order = np.argsort(np.where(is_new, times, -np.inf)[steps], kind="stable")
    actions = np.where(order < len(rows), PREDICT, OBSERVE)
    answers = play(_fork_for(engine, moments), batch, steps[order], actions, level)
    places = np.argsort(order[actions == PREDICT])
    return Predictions(*(answer[places] for answer in answers))


def _fork_for(engine: AdaptiveEngine, moments: Floats) -> AdaptiveEngine:
    """With its own copy of what observing changes: the history, as far back as inputs act."""
    state, history = engine.state, engine.state.history
    is_behind = any(parts.dynamics.progress["behind"] for parts in state.parts)
    if is_behind or history.timeline["doubted"]:  # The next row may change what was learned, too.
        return engine.fork(copied(state))
    rows, step = history.clock["rows"].item(), history.clock["step"].item()
    reach = 2 * (history.edges[-1] + 1) * max(step, float(np.median(np.diff(moments))))
    first = int(search_ring(history.times, rows, span_of(history)[1] - reach)) - STEP_SAMPLES - 1
    own = excerpt(history, first, len(moments))
    return engine.fork(state._replace(history=own, regimes=copied(state.regimes)))
