"""What a monitor asks of its model, and its only way to the engine. Distributions are too slow."""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from ...inputs.batch import Batch
from ...inputs.limits import limited_times
from ...inputs.schema import Features
from ...local.adaptive.engine import AdaptiveEngine
from ...local.batches import _encode, _steps_with_news
from ...local.rows import check_label
from ...local.steps import FORECAST, PREDICT, STEPS
from ...numeric.jit import Floats, Ints, Records
from ..local import BayesianLWR


class Label(NamedTuple):
    x: Features
    y: float
    moment: float  # The time that the model is told
    gap: float  # Labels missing before it
    row: float  # What events call it,
    time: float  # and when they say it was


class Answer(NamedTuple):
    """What the reference said of a label."""

    error: float  # The label less the prediction from the inputs alone
    prediction: float
    scale: float  # Of a new label at these inputs, whatever the time,
    mean_scale: float  # and of the mean there
    is_suspect: float
    gap: float
    row: float
    time: float
    history: float = 0.0  # What the inputs' history adds to the prediction


ANSWER = np.dtype([(name, "f8") for name in Answer._fields])
_PLACES = {name: place[1] // 8 for name, place in dict(FORECAST.fields or ()).items()}
MU, SCALE, MEAN_SCALE, SUSPECT = (_PLACES[n] for n in ("mu", "scale", "mean_scale", "suspect"))


def has_compiled_answers(model: BayesianLWR) -> bool:
    """Not with a prior that has to run in Python."""
    return model._engine.forecasts_are_exact


def check_target(model: BayesianLWR, y: float) -> None:
    check_label(model._engine, y, 1.0)


def check_kind(model: BayesianLWR, feature: Hashable, is_text: bool) -> None:
    model._engine.schema.check_kind(feature, is_text)


def ignore_labels(model: BayesianLWR) -> BayesianLWR:
    """Have the model predict from the inputs and their history alone, until it learns again.

    A forecast that leans on the last label would carry its noise on for hundreds of rows, like a
    fault.
    """
    if isinstance(model._engine, AdaptiveEngine):
        with model._lock:
            model._engine.ignore_labels()
    return model


def answer_for(model: BayesianLWR, label: Label) -> Answer:
    """This changes nothing."""
    x, y, moment, gap, row, time = label
    if has_compiled_answers(model):
        now, ever = _forecast(model, x, y, moment), _forecast(model, x, math.nan, math.nan)
        mu, is_suspect, scale, mean_scale = now[MU], now[SUSPECT], ever[SCALE], ever[MEAN_SCALE]
        history = mu - ever[MU]
    else:
        found, is_suspect, history = model.posterior(x, moment), 0.0, 0.0
        mu, scale, mean_scale = found.future.mu, found.future.sigma, found.mean.sigma
    return Answer(y - mu, mu, scale, mean_scale, is_suspect, gap, row, time, history)


def observe(model: BayesianLWR, x: Features, moment: float) -> None:
    """A row without a time has no place in the inputs' history."""
    if moment == moment:
        model.observe(x, moment)


class Forecasts:
    """Gathers forecasts one by one, so that their intervals can be worked out together."""

    def __init__(self, level: float) -> None:
        self.level = level
        self._rows: list[list[float]] = []
        self._targets: list[float] = []

    def add(self, model: BayesianLWR, x: Features, y: float, moment: float) -> None:
        self._targets.append(y)
        if has_compiled_answers(model):
            self._rows.append(_forecast(model, x, y, moment))
        else:
            future = model.predict_dist_one(x, moment)
            band, below = future.interval(self.level), future.cdf(y)
            self._rows.append([future.mu, band.lower, band.upper, 2 * min(below, 1 - below), 0.0])

    def columns(self, model: BayesianLWR) -> tuple[Floats, ...]:
        """Each forecast's mu, lower, upper, surprise and suspect, as in `Predictions`."""
        if not has_compiled_answers(model):
            return tuple(np.reshape(self._rows, (-1, 5)).T)
        found = np.array(self._rows, float).reshape(-1).view(FORECAST)
        return columns_of(model, found, self.level, np.array(self._targets, float))


def columns_of(
    model: BayesianLWR, found: Records, level: float, targets: Floats
) -> tuple[Floats, ...]:
    with np.errstate(over="ignore"):
        return found["mu"], *model._engine.bands(found, level, targets), found["suspect"]


def forecasts_for(
    model: BayesianLWR, batch: Batch, rows: Ints, actions: Ints | int, moments: Floats | float
) -> Records:
    """Predict or observe rows that bring no new column. Returns each prediction's FORECAST."""
    engine, actions = model._engine, np.broadcast_to(actions, len(rows))
    moments = np.broadcast_to(moments, len(rows))
    is_taken = (actions == PREDICT) | (engine.observes & ~np.isnan(moments))
    with model._lock:
        steps = _encode(engine.schema, batch, rows[is_taken], actions[is_taken])
        steps.requests["time"], steps.requests["weight"] = limited_times(moments[is_taken]), 0.0
        engine.run(STEPS.pin(steps), 0, len(steps.rows))
    return steps.forecasts[actions[is_taken] == PREDICT]


def steps_before_news(model: BayesianLWR, batch: Batch, rows: Ints, actions: Ints) -> int:
    """How many steps come before the first whose row would change the model's columns."""
    engine = model._engine
    for step, values in _steps_with_news(engine, batch, rows, actions).items():
        if engine.schema.extended(values, 0)[0] is not engine.schema:
            return step
    return len(rows)


def _forecast(model: BayesianLWR, x: Features, y: float, moment: float) -> list[float]:
    with model._lock:
        return list(model._port.forecast(x, moment, y))
