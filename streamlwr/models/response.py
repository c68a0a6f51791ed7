"""A feature's step response, from the linear model on the inputs' history."""

from collections.abc import Hashable
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import scipy

from ..bayes.distributions import check_level
from ..inputs.schema import Features
from ..local.adaptive.dynamics.windows import window_posterior
from ..local.adaptive.engine import AdaptiveEngine
from ..local.rows import RowPort
from ..numeric.jit import Floats

LAGS = np.geomspace(0.05, 200, 36)  # The time constants that are tried, in steps


class Response(NamedTuple):
    """What `BayesianLWR.response` returns. Times are in the units of `t`: seconds, for dates.

    Attributes
    ----------
    times, mean, lower, upper
        The time since the step, and the target's change by then, with its band.
    gain
        Where the change ends: the steady-state slope.
    dead_time, time_constant
        Of the first-order lag that fits the course best.

    Examples
    --------
    >>> from streamlwr import BayesianLWR
    >>> model, feed = BayesianLWR(), np.random.default_rng(0).normal(size=600)
    >>> for t in range(3, 600):
    ...     model.learn_one({"feed": feed[t]}, 2 * feed[t - 3], t=t)
    >>> response = model.response("feed")
    >>> round(np.interp(response.settling_time, response.times, response.mean))
    2
    """

    times: Floats
    mean: Floats
    lower: Floats
    upper: Floats
    gain: float
    dead_time: float
    time_constant: float

    @property
    def band(self) -> tuple[Floats, Floats]:
        """The pair of `lower` and `upper`."""
        return self.lower, self.upper

    @property
    def settling_time(self) -> float:
        """A time by which the course is well over."""
        return float(
            min(
                2 * self.dead_time
                + 6 * self.time_constant
                + self.times[min(8, len(self.times) - 1)],
                self.times[-1],
            )
        )


def step_response(port: RowPort, feature: Hashable, at: Features, level: float) -> Response:
    check_level(level, "level")
    engine = port.engine
    if not isinstance(engine, AdaptiveEngine) or not engine.schema.degree:
        raise ValueError("a response needs the self-tuning model, at degree 1 or 2")
    dynamics = engine.state.parts[engine.current].dynamics
    if not dynamics.linear.summary["due"][0]:
        raise ValueError("a response needs a history: teach the model with t, and a memory above 0")
    numeric = [column.feature for column in engine.schema.columns if column.numeric]
    inputs = [numeric[at] for at in engine.state.history.chosen]
    if feature not in inputs:
        why = ", which has shown no effect" * (feature in numeric)
        raise ValueError(f"there is no response to {feature!r}{why}, only to {inputs}")
    if strangers := [name for name in at if name not in engine.schema.is_text]:
        raise ValueError(f"at names {strangers[0]!r}, which is not among the model's features")
    history, means = engine.state.history, dynamics.linear.mean.tolist()
    categories = [column for column in engine.schema.columns if column.kind == "category"]
    by_share = sorted(zip(means[len(inputs) * len(history.edges) :], categories), key=itemgetter(0))
    commonest = {column.feature: column.category for _, column in by_share}
    origins = dict(zip(numeric, history.origins.tolist()))
    port.ask(origins | dict(zip(inputs, means)) | commonest | dict(at), None)
    gain = engine.posterior(port.steps).slope({feature: 1.0})

    coefficients, cov = window_posterior(
        dynamics, history.edges, inputs.index(feature), len(inputs)
    )
    steps, starts, lengths = (
        np.arange(history.edges[-1] + 1),
        history.edges[:-1],
        np.diff(history.edges),
    )
    # [step, term]: how much of the present, and of each window, has seen the step
    seen = np.clip((steps[:, None] - starts) / np.maximum(lengths, 1e-9), 0, 1) * (lengths > 0)
    seen = np.column_stack([np.ones(len(steps)), seen])
    linear = seen @ coefficients
    # The whole model's gain at this point differs from the linear one's, as the response builds up.
    progress = seen @ coefficients**2 / (coefficients @ coefficients + 1e-300)
    mean = linear + (gain.mu - linear[-1]) * progress
    variance = np.maximum(np.einsum("st,tu,su->s", seen, cov, seen), 0.0)
    variance += max(gain.sigma**2 - variance[-1], 0.0) * progress**2
    variance *= gain.sigma**2 / max(variance[-1], gain.sigma**2, 1e-300)
    half_width = scipy.special.ndtri(0.5 + level / 2) * np.sqrt(variance)
    step, timing = history.clock["step"][0], _first_order(steps, mean)
    band = mean - half_width, mean + half_width
    return Response(step * steps, mean, *band, gain.mu, *(float(step * each) for each in timing))


def _first_order(steps: Floats, course: Floats) -> tuple[float, float]:
    """The dead time and time constant, in steps, that fit best. Early steps count for more."""
    at, waits = (np.unique(np.geomspace(1, len(steps), n).astype(int)) - 1 for n in (80, 500))
    weights = np.gradient(at + 0.0) / (at + 8) if len(at) > 1 else np.ones(1)
    # A row shows the effect of its own inputs, so with no dead time the response starts at step 0.
    elapsed = np.maximum(steps[at] + 1 - waits[:, None], 0)
    shapes = -np.expm1(-elapsed / LAGS[:, None, None])  # [lag, dead time, step]
    explained = (shapes @ (weights * course[at])) ** 2 / np.maximum(shapes**2 @ weights, 1e-300)
    lag, dead_time = np.unravel_index(np.argmax(explained), explained.shape)
    return float(waits[dead_time]), float(LAGS[lag])
