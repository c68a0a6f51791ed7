"""Each feature's share in how the predictions vary."""

from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..inputs.batch import Action, Batch, Text
from ..local.adaptive.dynamics.terms import BY_RELATION
from ..local.adaptive.dynamics.windows import variances_of_history
from ..local.adaptive.engine import AdaptiveEngine
from ..local.engine import Engine
from ..numeric.jit import Floats, Ints

if TYPE_CHECKING:
    from .local import BayesianLWR

QUERIES, LEAST_ROWS, MOST_ROWS = 10_000, 32, 500


def idle_features(engine: Engine) -> set[Hashable]:
    """Those that screening has set aside, and so are not worth asking about."""
    if not isinstance(engine, AdaptiveEngine):
        return set()
    places = engine.state.screening.is_idle.nonzero()[0].tolist()
    return {engine.schema.columns[c - 1].feature for c in places}


def swaps(model: "BayesianLWR", batch: Batch) -> Iterator[tuple[Hashable, Floats, Floats | None]]:
    """For each feature, at some of the rows: how the steady state moves with another row's value.

    With that comes how far the value moved, unless it is a category.
    """
    names, n = [name for name in model.features if name in batch.features], len(batch.targets)
    if not (names and n and model.n_learned):
        return
    with model._lock:
        used = {*names} - idle_features(model._engine)
    size = min(max(QUERIES // max(len(used), 1), LEAST_ROWS), MOST_ROWS)
    rows, others = np.random.default_rng(0).integers(n, size=(2, size))
    own = {name: _at(values, rows) for name, values in batch.features.items()}
    asked = Batch(own, np.full(size, np.nan), np.ones(size), np.full(size, np.nan))
    before = model.prequential(asked, np.arange(size), Action.PREDICT).mu
    for name in names:
        values, change = batch.features[name], np.zeros(size)
        if name in used:
            swapped = asked._replace(features=own | {name: _at(values, others)})
            change = model.prequential(swapped, np.arange(size), Action.PREDICT).mu - before
        yield name, change, None if isinstance(values, Text) else values[others] - values[rows]


def _at(values: Floats | Text, rows: Ints) -> Floats | Text:
    return Text(values.codes[rows], values.categories) if isinstance(values, Text) else values[rows]


class Lagged(NamedTuple):
    """The variance of an input's linear part of the target."""

    moved: float  # As the input has moved. A lag that smooths it makes this the smaller.
    steady: float  # If each of its values had been held
    share: float  # How far the history counts, beside the present


def lagged_effects(engine: Engine) -> dict[Hashable, Lagged]:
    if not isinstance(engine, AdaptiveEngine):
        return {}
    history, k = engine.state.history, engine.current
    dynamics, summary = engine.state.parts[k].dynamics, engine.state.regimes.summaries[k]
    names = [column.feature for column in engine.schema.columns if column.numeric]
    unit = np.exp(2 * summary["mean"]) if summary["is_log"] else 1.0
    variances = (unit * variances_of_history(dynamics, history)).tolist()
    share = 1 - float(dynamics.stacks.weights[BY_RELATION])
    return {names[at]: Lagged(*each, share) for at, each in zip(history.chosen, variances)}  # type: ignore[call-arg]


def shares(
    model: "BayesianLWR", rows: Batch, lagged: dict[Hashable, Lagged]
) -> dict[Hashable, float]:
    """Sobol's total effects, by Jansen's (1999) estimate. Their linear parts come from the lags."""
    effects = {}
    for name, change, _ in swaps(model, rows):
        effect, own = float(np.mean(change**2)) / 2, lagged.get(name, Lagged(0.0, 0.0, 0.0))
        effects[name] = max(effect + own.share * (own.moved - min(own.steady, effect)), 0.0)
    total = sum(effects.values()) or 1.0
    return {name: effects[name] / total for name in sorted(effects, key=lambda n: -effects[n])}
