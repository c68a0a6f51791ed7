"""Running whole batches through an engine, with the results that one row at a time would give."""

import itertools
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from ..inputs.batch import BadRow, Batch, Text
from ..inputs.limits import LARGEST, MAX_WEIGHT, limited_times
from ..inputs.schema import CATEGORY_ROWS, Schema, Values, to_number
from ..kdtree.tree import LIVE, NONE
from ..numeric.cores import core_count
from ..numeric.jit import Floats, Ints
from .engine import Engine
from .rows import NEEDS_TIME, check_label, check_size, warn_of_strangers
from .steps import LEARN, OBSERVE, PREDICT, STEPS, Steps, new_steps

CHUNK = 16384  # Steps encoded at a time
THREAD_CHUNK = 128
SORTED_LEVELS = 12  # Of the tree


class Predictions(NamedTuple):
    """What `BayesianLWR.prequential` returns: arrays with a value for each step that predicts.

    Attributes
    ----------
    mu
        The prediction.
    mean, mean_scale
        The centre and the scale of the mean response, with no regard to bounds.
    scale
        That of the next target's distribution.
    lower, upper
        The interval. From here on, all is NaN unless a level was given.
    surprise
        The probability of a value at least as far out as the row's target, on either side.
    suspect
        1 if that target would go to a regime that is distrusted, and otherwise 0.
    average
        The mean of the targets that are not distrusted, once there are several regimes.
    log_loss
        For a model with a `family`, minus the log of that target's probability or density.

    Examples
    --------
    >>> from streamlwr import Action, BayesianLWR
    >>> y = np.array([9.0, 11.0] * 20 + [10.0, 20.0])
    >>> batch = Batch({"load": np.zeros(42)}, y, np.ones(42), np.full(42, np.nan))
    >>> actions = np.repeat([Action.LEARN, Action.PREDICT], [40, 2])
    >>> answers = BayesianLWR(bandwidth=1.0).prequential(batch, np.arange(42), actions, level=0.9)
    >>> answers.upper.round(), answers.surprise.round(2)
    (array([12., 12.]), array([1., 0.]))
    """

    mu: Floats
    mean: Floats
    mean_scale: Floats
    scale: Floats
    lower: Floats
    upper: Floats
    surprise: Floats
    suspect: Floats
    average: Floats
    log_loss: Floats


def play(
    engine: Engine, batch: Batch, rows: Ints, actions: Ints, level: float | None
) -> Predictions:
    """Do `actions[i]` with `rows[i]`, in order.

    Without a level, only `mu`, `mean` and the two scales are filled in.
    """
    if engine.is_fork or (actions == PREDICT).all():
        warn_of_strangers(engine.schema, batch.features)
    _check(engine, batch, rows[actions == LEARN], rows[(actions == OBSERVE) & engine.observes])
    is_idle = (actions == LEARN) & (batch.weights[rows] == 0)
    is_idle |= (actions == OBSERVE) & (np.isnan(batch.times[rows]) | (not engine.observes))
    rows, actions = rows[~is_idle], actions[~is_idle]
    news = {} if engine.is_fork else _steps_with_news(engine, batch, rows, actions)
    order = None
    if min(len(rows), engine.arrivals) > CHUNK // 4 and (actions == PREDICT).all():
        rows = rows[order := _by_leaf(engine, batch, rows)]
    out = np.full((len(Predictions._fields), np.count_nonzero(actions == PREDICT)), np.nan)
    cuts = sorted({*range(0, len(rows), CHUNK), *news, len(rows)})
    done = 0
    for start, stop in itertools.pairwise(cuts):
        if start in news:
            engine.take_in(news[start])
        steps = _encode(engine.schema, batch, rows[start:stop], actions[start:stop])
        answers = take_steps(engine, steps, level)
        out[: len(answers), done : done + answers.shape[1]] = answers
        done += answers.shape[1]
    if order is not None:
        out[:, order] = out.copy()
    return Predictions(*out)


def _by_leaf(engine: Engine, batch: Batch, rows: Ints) -> Ints:
    """An order in which queries follow others nearby, whose neighbours the processor still has."""
    nodes, root, places = engine.tree.nodes, engine.tree.roots[LIVE], np.zeros(len(rows))
    for start in range(0, len(rows) * (root != NONE), CHUNK):
        numbers = _encode(engine.schema, batch, rows[start : start + CHUNK], np.zeros(1, int)).rows
        each, node = np.arange(len(numbers)), np.full(len(numbers), root)
        for depth in range(SORTED_LEVELS):
            place, code = engine.schema.sources[nodes["axis"][node]].T
            values = numbers[each, place]
            is_right = np.where(code < 0, values, values == code) > nodes["cut"][node]
            child = np.where(is_right, nodes["right"][node], nodes["left"][node])
            node = np.where(nodes["left"][node] == NONE, node, child)
            places[start : start + CHUNK] += is_right * 0.5**depth
    return np.argsort(places)


def take_steps(engine: Engine, steps: Steps, level: float | None) -> Floats:
    """Returns [field of `Predictions`, prediction]."""
    return (_run_compiled if engine.forecasts_are_exact else _run_in_python)(engine, steps, level)


def _check(engine: Engine, batch: Batch, learned: Ints, observed: Ints) -> None:
    numbers = {f"feature {k!r}": v for k, v in batch.features.items() if not isinstance(v, Text)}
    for name, values in batch.features.items():
        is_text = isinstance(values, Text)
        if engine.schema.is_text.get(name, is_text) != is_text and is_known(values).any():
            engine.schema.check_kind(name, is_text)
    labels = {"the target y": batch.targets, "the weight w": batch.weights, "t": batch.times}
    weights = batch.weights[learned]
    suspect = np.zeros(len(batch.targets), bool)
    suspect[learned] = np.isnan(batch.targets[learned]) | ~((weights >= 0) & (weights < MAX_WEIGHT))
    suspect[learned] |= engine.by_time & np.isnan(batch.times[learned])
    if engine.has_family:
        suspect |= engine.refuses(batch.targets)
    for values in (numbers | labels).values():
        suspect |= np.abs(values) > LARGEST
    if not suspect.any():
        return
    is_learned = np.isin(np.flatnonzero(suspect), learned)
    is_kept = is_learned | np.isin(np.flatnonzero(suspect), observed)
    for row, learning, kept in zip(np.flatnonzero(suspect), is_learned, is_kept):
        try:
            for what, values in (numbers | labels).items():
                to_number(values[row], what)
            for what, values in numbers.items() if kept else ():
                check_size(engine, values[row], what)
            engine.check_target(float(batch.targets[row]))
            if learning:
                check_label(engine, batch.targets[row], batch.weights[row])
                if engine.by_time and math.isnan(batch.times[row]):
                    raise ValueError(NEEDS_TIME)
        except ValueError as error:
            raise BadRow(int(row), str(error)) from None


def is_known(values: Floats | Text) -> Any:
    return values.codes >= 0 if isinstance(values, Text) else ~np.isnan(values)


def _steps_with_news(engine: Engine, batch: Batch, rows: Ints, actions: Ints) -> dict[int, Values]:
    """The rows of the steps that may change the schema, once all are known to be within limits.

    Only a feature's first few values of each sort can: a category, unknown, 1, or another number.
    """
    steps, candidates = np.flatnonzero(actions != PREDICT), set[int]()
    for name, column in batch.features.items():
        if isinstance(column, Text):
            has_column = engine.schema.codes.get(name, ())
            is_new = np.array(
                [*(text not in has_column for text in column.categories), not has_column]
            )
            sorts, enough = column.codes[rows[steps]], CATEGORY_ROWS
            at = np.flatnonzero(is_new[sorts])
        elif name not in engine.schema.is_text or name in engine.schema.flags:
            values = column[rows[steps]]
            sorts, enough, at = np.isnan(values) + 2 * (values == 1), 1, np.arange(len(steps))
        else:
            continue
        at = at[np.argsort(sorts[at], kind="stable")]
        is_early = np.arange(len(at)) - np.searchsorted(sorts[at], sorts[at]) < enough
        candidates.update(steps[at[is_early]].tolist())
    news, schema = {}, engine.schema
    for step in sorted(candidates):
        news[step] = values_at(batch, rows[step])
        try:
            schema, _ = schema.extended(news[step], 0)
            engine.check_schema(schema)
        except ValueError as error:
            raise BadRow(int(rows[step]), str(error)) from None
    return news


def values_at(batch: Batch, row: int) -> Values:
    return {
        name: float(column[row])
        if not isinstance(column, Text)
        else column.categories[column.codes[row]]
        if column.codes[row] >= 0
        else math.nan
        for name, column in batch.features.items()
    }


def _encode(schema: Schema, batch: Batch, rows: Ints, actions: Ints) -> Steps:
    steps = new_steps(len(rows), 1 + len(schema.is_text))
    steps.rows[:, 0], steps.requests["action"] = batch.targets[rows], actions
    steps.requests["weight"] = batch.weights[rows] * (actions == LEARN).any()
    steps.requests["time"] = limited_times(batch.times[rows])
    for at, name in enumerate(schema.is_text, 1):
        column = batch.features.get(name)
        if isinstance(column, Text):
            texts = (
                column.categories if schema.is_text[name] else [math.nan] * len(column.categories)
            )
            numbers = [schema.number_for(name, value) for value in (*texts, math.nan)]
            steps.rows[:, at] = np.array(numbers)[column.codes[rows]]
        else:
            steps.rows[:, at] = schema.number_for(name, None) if column is None else column[rows]
    return steps


def _run_compiled(engine: Engine, steps: Steps, level: float | None) -> Floats:
    asked, n, pinned = steps.requests["action"] == PREDICT, len(steps.rows), STEPS.pin(steps)
    most = n // (2 * THREAD_CHUNK)
    if most > 1 and asked.all() and (threads := min(core_count(), most)) > 1:
        starts = iter(range(0, n, THREAD_CHUNK))

        def work(predict: Callable[[int, int], int]) -> None:
            for start in starts:
                predict(start, min(start + THREAD_CHUNK, n))

        engine.run(pinned, 0, 0)  # Any upkeep is done before the threads share the model.
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(work, [engine.predictor(pinned) for _ in range(threads)]))
    else:
        start, size = 0, 256
        while start < n:  # Ctrl-C is only noticed between calls, so keep them short.
            began = time.perf_counter()
            engine.run(pinned, start, min(start + size, n))
            start += size
            size *= 2 if time.perf_counter() - began < 0.05 else 1
    forecasts = steps.forecasts[asked]
    answers = [forecasts[name] for name in ("mu", "mean", "mean_scale", "scale")]
    if level is not None:
        with np.errstate(over="ignore"):
            answers += *engine.bands(forecasts, level, steps.rows[asked, 0]), forecasts["suspect"]
        answers.append(forecasts["average"] if engine.observes else np.full(len(forecasts), np.nan))
        answers.append(engine.log_losses(forecasts, steps.rows[asked, 0]))
    return np.array(answers)


def _run_in_python(engine: Engine, steps: Steps, level: float | None) -> Floats:
    """For priors that are not conjugate."""
    answers, start, pinned = [], 0, STEPS.pin(steps)
    for at in np.flatnonzero(steps.requests["action"] == PREDICT):
        engine.run(pinned, start, int(at))
        start = int(at) + 1
        posterior = engine.posterior(STEPS.pin(Steps(*(array[at:start] for array in steps))))
        answer = [
            posterior.future.mu,
            posterior.mean.mu,
            posterior.mean.sigma,
            posterior.future.sigma,
        ]
        if level is not None:
            band, below = posterior.future.interval(level), posterior.future.cdf(steps.rows[at, 0])
            answer += [band.lower, band.upper, 2 * min(below, 1 - below), 0.0, np.nan, np.nan]
        answers.append(answer)
    engine.run(pinned, start, len(steps.rows))
    return np.array(answers).reshape(-1, 4 if level is None else len(Predictions._fields)).T
