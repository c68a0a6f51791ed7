"""What a monitor asks of its model. It goes by the model's port, which makes no distributions."""

import math
from typing import NamedTuple

import numpy as np

from ...inputs.schema import Features
from ...local.adaptive.engine import AdaptiveEngine
from ...local.adaptive.horizons import SIMULATED, SIMULATED_ANCHORED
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
_PLACES = {name: place[1] // 8 for name, place in dict(FORECAST.fields or ()).items()}
MU, LOCATION, LOW, HIGH = (_PLACES[name] for name in ("mu", "location", "low", "high"))
SCALE, MEAN_SCALE, SUSPECT = (_PLACES[name] for name in ("scale", "mean_scale", "suspect"))


def answer_for(model: BayesianLWR, label: Label) -> Answer:
    """This changes nothing."""
    x, y, moment, gap, row, time = label
    if model._engine.forecasts_are_exact:
        now, ever = _forecast(model, x, y, moment), _forecast(model, x, math.nan, math.nan)
        mu, is_suspect, scale, mean_scale = now[MU], now[SUSPECT], ever[SCALE], ever[MEAN_SCALE]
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
        self._rows: list[list[float]] = []
        self._targets: list[float] = []

    def add(self, model: BayesianLWR, x: Features, y: float, moment: float) -> None:
        self._targets.append(y)
        if model._engine.forecasts_are_exact:
            self._rows.append(_forecast(model, x, y, moment))
        else:
            future = model.predict_dist_one(x, moment)
            band, below = future.interval(self.level), future.cdf(y)
            self._rows.append([future.mu, band.lower, band.upper, 2 * min(below, 1 - below), 0.0])

    def columns(self, model: BayesianLWR) -> tuple[Floats, ...]:
        """Each forecast's mu, lower, upper, surprise and suspect, as in `Predictions`."""
        if not model._engine.forecasts_are_exact:
            return tuple(np.reshape(self._rows, (-1, 5)).T)
        found = np.array(self._rows, float).reshape(-1).view(FORECAST)
        with np.errstate(over="ignore"):
            bands = model._engine.bands(found, self.level, np.array(self._targets, float))
        return found["mu"].copy(), *bands, found["suspect"].copy()


def _forecast(model: BayesianLWR, x: Features, y: float, moment: float) -> list[float]:
    """The numbers of a FORECAST, which given the target says whether that is suspect."""
    with model._lock:
        port, engine = model._port, model._engine
        port.ask(x, moment)
        port.steps.value.rows[0, 0] = y
        engine.run(port.steps, 0, 1)
        found: list[float] = np.frombuffer(port.steps.value.forecasts).tolist()
        if moment == moment and isinstance(engine, AdaptiveEngine) and engine.arrivals:
            mu = min(max(_without_labels(engine), found[LOW]), found[HIGH])
            found[MU], found[LOCATION] = mu, found[LOCATION] + mu - found[MU]
    return found


def _without_labels(engine: AdaptiveEngine) -> float:
    """The prediction that was just made, by those experts alone that need no recent label.

    The others would carry the last label's noise on for hundreds of rows, like a fault.
    """
    moment, weights = engine.scratch.moment, engine.scratch.panel.weights
    free, simulated = moment["free"].item(), moment["simulated"].item()
    share = weights.item(SIMULATED) + weights.item(SIMULATED_ANCHORED)
    return float(free + share * (simulated - free))
