"""What a monitor asks of its model. It goes by the model's port, which makes no distributions."""

import math
import operator
import struct
from typing import NamedTuple

import numpy as np

from ...inputs.schema import Features
from ...local.steps import FORECAST
from ...numeric.jit import Floats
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


ANSWER = np.dtype([(name, "f8") for name in Answer._fields])
_OFFSETS = {name: place[1] for name, place in dict(FORECAST.fields or ()).items()}
_unpack_forecast = struct.Struct(f"{FORECAST.itemsize // 8}d").unpack_from
_mu_and_suspect, _scales = (
    operator.itemgetter(*(_OFFSETS[name] // 8 for name in names))
    for names in (("mu", "suspect"), ("scale", "mean_scale"))
)


def answer_for(model: BayesianLWR, label: Label) -> Answer:
    """This changes nothing."""
    x, y, moment, gap, row, time = label
    if model._engine.forecasts_are_exact:
        mu, is_suspect = _mu_and_suspect(_forecast(model, x, y, moment))
        scale, mean_scale = _scales(_forecast(model, x, math.nan, math.nan))
    else:
        found, is_suspect = model.posterior(x, moment), 0.0
        mu, scale, mean_scale = found.future.mu, found.future.sigma, found.mean.sigma
    return Answer(y - mu, mu, scale, mean_scale, is_suspect, gap, row, time)


def observe(model: BayesianLWR, x: Features, moment: float) -> None:
    """A row without a time has no place in the inputs' history."""
    if moment == moment:
        model.observe(x, moment)


class Forecasts:
    """Gathers forecasts one by one, so that their intervals can be worked out together."""

    def __init__(self, level: float) -> None:
        self.level = level
        self._rows: list[tuple[float, ...]] = []
        self._targets: list[float] = []

    def add(self, model: BayesianLWR, x: Features, y: float, moment: float) -> None:
        self._targets.append(y)
        if model._engine.forecasts_are_exact:
            self._rows.append(_forecast(model, x, y, moment))
        else:
            future = model.predict_dist_one(x, moment)
            band, below = future.interval(self.level), future.cdf(y)
            self._rows.append((future.mu, band.lower, band.upper, 2 * min(below, 1 - below), 0.0))

    def columns(self, model: BayesianLWR) -> tuple[Floats, ...]:
        """Each forecast's mu, lower, upper, surprise and suspect, as in `Predictions`."""
        if not model._engine.forecasts_are_exact:
            return tuple(np.reshape(self._rows, (-1, 5)).T)
        found = np.array(self._rows, float).reshape(-1).view(FORECAST)
        with np.errstate(over="ignore"):
            bands = model._engine.bands(found, self.level, np.array(self._targets, float))
        return found["mu"].copy(), *bands, found["suspect"].copy()


def _forecast(model: BayesianLWR, x: Features, y: float, moment: float) -> tuple[float, ...]:
    """The numbers of a FORECAST, which given the target says whether that is suspect."""
    with model._lock:
        port = model._port
        port.ask(x, moment)
        port.steps.value.rows[0, 0] = y
        port.engine.run(port.steps, 0, 1)
        return _unpack_forecast(port.steps.value.forecasts.tobytes())
