"""Why a prediction is what it is, in parts that add up.

A feature's part is the mean of two differences: when it alone moves from a reference to the query,
history and all, and when it is the last to move. Where features interact in pairs at most, that is
its Shapley value. The reference is an earlier moment, or else the features' means.
"""

import datetime as dt
import functools
import math
import weakref
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from ..inputs.schema import MARKER, Features, to_number
from ..kdtree.tree import NONE
from ..local.adaptive.engine import AdaptiveEngine
from ..local.adaptive.suppositions import Suppositions
from ..local.batches import take_steps
from ..local.engine import Engine
from ..local.rows import RowPort
from ..local.steps import new_steps
from ..numeric.jit import Floats, Ints
from .importance import idle_features

SHOWN_PARTS = 8
REACH = math.sqrt(2.4)  # In spreads. Three points then have a kurtosis between uniform and normal.
Predictor = Callable[[Floats], Floats]  # Of situations [situation, 1 + window, place]
# By model, until it next learns: a key, and what `_average` gave
_AVERAGES: weakref.WeakKeyDictionary[Engine, tuple[Any, ...]] = weakref.WeakKeyDictionary()


class Explanation(NamedTuple):
    """What `BayesianLWR.explain` returns: `start + sum(parts.values()) + recent == prediction`.

    Attributes
    ----------
    start
        The average prediction or, with `since`, the one at that time.
    parts
        What each feature adds, through its history too. The largest comes first.
    recent
        What the latest labels add.
    prediction
        As `predict_one` gives it.

    Examples
    --------
    >>> print(Explanation(10.0, {"heat": 2.5, "feed": -0.75}, 0.25, 12.0))
    start          10.000
    heat           +2.500
    feed           -0.750
    recent labels  +0.250
    prediction     12.000
    """

    start: float
    parts: dict[Hashable, float]
    recent: float
    prediction: float

    @property
    def steps(self) -> list[tuple[str, float]]:
        """The named steps from `start` to `prediction`, with the smallest parts taken together."""
        steps = [(str(name), part) for name, part in self.parts.items()]
        if len(rest := steps[SHOWN_PARTS:]) > 1:
            steps[SHOWN_PARTS:] = [(f"{len(rest)} other features", sum(part for _, part in rest))]
        return [*steps, ("recent labels", self.recent)]

    def _lines(self) -> list[tuple[str, str]]:
        """The start, the steps and the prediction, all rounded alike."""
        steps, level = self.steps, max(abs(self.start), abs(self.prediction))
        size = max(*(abs(step) for _, step in steps), 1e-6 * level) or 1.0
        digits = max(3 - math.floor(math.log10(size)), 0)
        form = f"z.{digits}f" if digits < 10 and level < 1e15 else ".4g"
        lines = [(name, f"{step:+{form}}") for name, step in steps]
        start, prediction = f"{self.start:{form}}", f"{self.prediction:{form}}"
        return [("start", start), *lines, ("prediction", prediction)]

    def __str__(self) -> str:
        lines = self._lines()
        left, right = (max(map(len, column)) for column in zip(*lines))
        return "\n".join(f"{name:{left}}  {number:>{right}}" for name, number in lines)


def explain(port: RowPort, x: Features, t: Any, since: Any) -> Explanation:
    engine, then = port.engine, to_number(since, "since")
    if isinstance(since, dt.timedelta | np.timedelta64):
        raise ValueError("since is a time, not a duration: give t minus the duration")
    if since is not None and not then <= to_number(t, "t"):
        raise ValueError(f"since must be a time no later than t, but is {since!r} with t={t!r}")
    port.ask(x, t)
    (query, request, forecast), names = port.steps.value, list(engine.schema.is_text)
    query, time = query.copy(), request["time"].item()
    if engine.forecasts_are_exact:
        engine.run(port.steps, 0, 1)
        prediction = forecast["mu"].item()
    else:
        prediction = engine.posterior(port.steps).future.mu
    supposed = Suppositions(engine, port.steps) if isinstance(engine, AdaptiveEngine) else None
    label_free, idle = supposed.fork if supposed else engine, idle_features(engine)
    predict: Predictor = functools.partial(_predict, label_free, time)
    is_used = np.array([False, *(name not in idle for name in names)])
    if supposed and not math.isnan(supposed.time):
        query, predict = supposed.present(), supposed.predict
        if since is not None:
            past, targets, weights = supposed.past(then)
            start, parts, values = _shares(predict, is_used, past[0], query, past[1:])
            return _ranked(start + float(weights @ (targets - values)), names, parts, prediction)
    if since is not None:
        raise ValueError(
            "since needs a self-tuning model that was taught with times, and a t that is not "
            "before its latest label"
        )
    if not engine.arrivals:
        return _ranked(prediction, names, np.zeros(1 + len(names)), prediction)
    key = engine.arrivals, engine.distrusted, engine.schema
    if _AVERAGES.get(engine, [None])[0] != key:
        _AVERAGES[engine] = key, *_average(label_free, is_used)
    _, centre, offsets = _AVERAGES[engine]
    reference = centre.repeat(len(query), axis=0)
    start, parts, _ = _shares(predict, is_used, reference, query, query[None][:0])
    return _ranked(start + offsets.sum(), names, parts - offsets, prediction)


def _ranked(start: float, names: list[Hashable], parts: Floats, prediction: float) -> Explanation:
    ranked = sorted(zip(names, parts[1:].tolist()), key=lambda each: -abs(each[1]))
    recent = float(prediction - start - parts.sum())
    return Explanation(float(start), dict(ranked), recent, prediction)


def _predict(engine: Engine, time: float, situations: Floats) -> Floats:
    """With the engine's own history."""
    steps = new_steps(len(situations), situations.shape[2])
    steps.rows[:], steps.requests["time"] = situations[:, 0], time
    return np.asarray(take_steps(engine, steps, None)[0])


def _shares(
    predict: Predictor, is_used: Ints, reference: Floats, query: Floats, others: Floats
) -> tuple[float, Floats, Floats]:
    """The prediction at the reference, each place's part, and the predictions at `others`."""
    moved = np.flatnonzero((reference != query).any(axis=0) & is_used)
    alone, n = (np.arange(query.shape[1]) == moved[:, None])[:, None], len(moved)
    mixed = np.where(alone, query, reference), np.where(alone, reference, query)
    values = predict(np.concatenate([[reference, query], *mixed, others]))
    first, last = values[2 : 2 + n] - values[0], values[1] - values[2 + n : 2 + 2 * n]
    # What three or more features make together is shared by how much each interacts.
    own, interaction = (first + last) / 2, np.abs(first - last) + 1e-300
    parts = np.zeros(query.shape[1])
    parts[moved] = own + (values[1] - values[0] - own.sum()) * (interaction / interaction.sum())
    return values[0], parts, values[2 + 2 * n :]


def _average(engine: Engine, is_used: Ints) -> tuple[Floats, Floats]:
    """The central row, and how far each place's spread moves the steady state on average."""
    centre, places, values, weights = _quadrature(engine)
    kept = is_used[places]
    places, values, weights = places[kept], values[kept], weights[kept]
    rows = centre[None].repeat(1 + len(places), axis=0)
    rows[1 + np.arange(len(places)), places] = values
    found = _predict(engine, math.nan, rows[:, None])
    offsets = np.bincount(places, weights * (found[1:] - found[0]), len(centre))
    return rows[:1], offsets.astype(float)


def _quadrature(engine: Engine) -> tuple[Floats, Ints, Floats, Floats]:
    """The central row, and the places, values and weights of points off it.

    A number has a point on each side, which with the centre match its mean and variance within its
    range. A text's centre is its commonest category, and the others are its points.
    """
    roots = [
        (engine.trees[k], r) for k in engine.believed for r in engine.trees[k].roots if r != NONE
    ]
    (places, codes), n = engine.schema.sources.T, len(engine.schema.sources)
    masses = np.array([tree.moments.weight[r] for tree, r in roots]) + 1e-300
    each = [
        (tree.moments.mean[r, :n], tree.moments.cov[r].diagonal()[:n], tree.low[r], tree.high[r])
        for tree, r in roots
    ]
    means, variances, lows, highs = np.array(each).swapaxes(0, 1)[:, :, 1:]
    masses, places, codes = masses / masses.sum(), places[1:], codes[1:]
    mean = masses @ means
    variance = masses @ (variances + (means - mean) ** 2)
    centre = np.full(1 + len(engine.schema.is_text), math.nan)
    is_number = (codes < 0) & (codes != MARKER)
    centre[places[is_number]] = mean[is_number]
    by_share = np.flatnonzero(codes >= 0)[np.argsort(mean[codes >= 0], kind="stable")]
    centre[places[by_share]] = codes[by_share]
    others = by_share[centre[places[by_share]] != codes[by_share]]

    room = np.array([mean - lows.min(axis=0), highs.max(axis=0) - mean])
    varied = np.flatnonzero(is_number & (room > 0).all(axis=0) & (variance > 0))
    room, reach = room[:, varied], REACH * np.sqrt(variance[varied])
    gaps = np.minimum(np.maximum(reach, reach * (reach / room[::-1])), room)  # [side, column]
    values = np.concatenate([mean[varied] - gaps[0], mean[varied] + gaps[1], codes[others]])
    weights = np.append(variance[varied] / gaps / gaps.sum(axis=0), mean[others])
    return centre, places[np.concatenate([varied, varied, others])], values, weights
