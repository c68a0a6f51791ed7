"""Running whole batches through an engine, with the results that one row at a time would give."""

import itertools
import math
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import scipy

from ..inputs.batch import Action, BadRow, Batch, Text
from ..inputs.limits import LARGEST, MAX_WEIGHT
from ..inputs.schema import Known, Schema, to_number
from ..numeric.jit import Floats, Ints
from .engine import Engine
from .rows import NEEDS_TIME, check_label, check_size
from .steps import STEPS, Steps, new_steps

CHUNK = 16384  # Steps encoded at a time
THREAD_CHUNK = 128


class Predictions(NamedTuple):
    mu: Floats
    mean_scale: Floats
    lower: Floats
    upper: Floats
    surprise: Floats  # The probability of a value at least as far out as the target, on either side
    suspect: Floats  # 1 if the guard would hold the target back, and otherwise 0


def play(
    engine: Engine, batch: Batch, rows: Ints, actions: Ints, level: float | None
) -> Predictions:
    """Do `actions[i]` with `rows[i]`, in order.

    Without a level, only `mu` and `mean_scale` are filled in.
    """
    rows, learn = (
        rows[actions != Action.OBSERVE],
        actions[actions != Action.OBSERVE] == Action.LEARN,
    )
    keep = ~learn | (batch.weights[rows] != 0)
    _check(engine, batch, rows[learn])
    rows, learn = rows[keep], learn[keep]
    changes = dict(_schema_changes(engine, batch, rows, learn))
    out = np.full((len(Predictions._fields), np.count_nonzero(~learn)), np.nan)
    cuts = sorted({*range(0, len(rows), CHUNK), *changes, len(rows)})
    done = 0
    for start, stop in itertools.pairwise(cuts):
        if start in changes:
            engine.extend(*changes[start])
        steps = _encode(engine.schema, batch, rows[start:stop], learn[start:stop])
        run = _run_compiled if engine.forecasts_are_exact else _run_in_python
        answers = run(engine, steps, level)
        out[: len(answers), done : done + answers.shape[1]] = answers
        done += answers.shape[1]
    return Predictions(*out)


def _check(engine: Engine, batch: Batch, learned: Ints) -> None:
    numbers = {f"feature {k!r}": v for k, v in batch.features.items() if not isinstance(v, Text)}
    for name, values in batch.features.items():
        if _is_known(values).any():
            engine.schema.check_kind(name, isinstance(values, Text))
    labels = {"the target y": batch.targets, "the weight w": batch.weights, "t": batch.times}
    weights = batch.weights[learned]
    suspect = np.zeros(len(batch.targets), bool)
    suspect[learned] = np.isnan(batch.targets[learned]) | ~((weights >= 0) & (weights < MAX_WEIGHT))
    suspect[learned] |= engine.by_time & np.isnan(batch.times[learned])
    for values in (numbers | labels).values():
        suspect |= np.abs(values) > LARGEST
    is_learned = np.isin(np.flatnonzero(suspect), learned)
    for row, learning in zip(np.flatnonzero(suspect), is_learned):
        try:
            for what, values in (numbers | labels).items():
                to_number(values[row], what)
            if learning:
                check_label(engine, batch.targets[row], batch.weights[row])
                for what, values in numbers.items():
                    check_size(engine, values[row], what)
                if engine.by_time and math.isnan(batch.times[row]):
                    raise ValueError(NEEDS_TIME)
        except ValueError as error:
            raise BadRow(int(row), str(error)) from None


def _is_known(values: Floats | Text) -> Any:
    return values.codes >= 0 if isinstance(values, Text) else ~np.isnan(values)


def _schema_changes(
    engine: Engine, batch: Batch, rows: Ints, learn: Any
) -> Iterator[tuple[int, tuple[Schema, list[float]]]]:
    """The steps at which the columns change. Only the few rows that can do so are tried."""
    steps, learned = np.flatnonzero(learn), rows[learn]
    if not len(steps):
        return
    candidates = {0}
    for values in batch.features.values():
        if isinstance(values, Text):
            candidates.update(np.unique(values.codes[learned], return_index=True)[1])
            continue
        column = values[learned]
        unknown = np.isnan(column)
        not_one = (~unknown & (column != 1)).argmax()
        candidates.update((unknown.argmin(), not_one, not_one + unknown[not_one:].argmax()))
        candidates.add(unknown.argmax())
    schema = engine.schema
    for at in sorted(candidates):
        try:
            extended, fills = schema.extended(_known(batch, learned[at]), engine.has_rows or at > 0)
            if extended is not schema:
                engine.check_schema(extended)
                yield int(steps[at]), (schema := extended, fills)
        except ValueError as error:
            raise BadRow(int(learned[at]), str(error)) from None


def _known(batch: Batch, row: int) -> Known:
    known: Known = {}
    for name, values in batch.features.items():
        if isinstance(values, Text):
            if values.codes[row] >= 0:
                known[name] = values.categories[values.codes[row]]
        elif not math.isnan(values[row]):
            known[name] = float(values[row])
    return known


def _encode(schema: Schema, batch: Batch, rows: Ints, learn: Any) -> Steps:
    """`Schema.encode`, a column at a time."""
    steps = new_steps(len(rows), 1 + len(schema.columns))
    requests, encoded = steps.requests, {}
    steps.rows[:, 0], requests["learn"] = batch.targets[rows], learn
    requests["weight"], requests["time"] = batch.weights[rows], batch.times[rows]
    for name, values in batch.features.items():
        if isinstance(values, Text):  # Each becomes the number of its column; -1 if it has none.
            places = [schema.place.get((name, category), -1) for category in values.categories]
            encoded[name] = np.array([*places, np.nan])[values.codes[rows]]
            requests["novelty"] += encoded[name] == -1
        else:
            encoded[name] = values[rows]
            if (name, None) not in schema.place:
                requests["novelty"] += encoded[name] == 1
    unknown = np.full(len(rows), np.nan)
    for at, (feature, kind, _) in enumerate(schema.columns):
        column = encoded.get(feature, unknown)
        if kind == "absent":
            column = np.isnan(column)
        elif kind == "flag":
            column = np.where(np.isnan(column), 0.0, column)
        elif kind == "category":
            column = np.where(np.isnan(column), np.nan, column == at)
        steps.rows[:, 1 + at] = column
    return steps


def _run_compiled(engine: Engine, steps: Steps, level: float | None) -> Floats:
    asked, n, pinned = steps.requests["learn"] == 0, len(steps.rows), STEPS.pin(steps)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = min(cores or 1, n // (2 * THREAD_CHUNK)) if asked.all() else 1
    if threads > 1:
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
    mu, scale, dof, mean_scale = (steps.forecasts[k][asked] for k in steps.forecasts.dtype.names)
    if level is None:
        return np.array([mu, mean_scale])
    half_width = scale * scipy.special.stdtrit(dof, 0.5 + level / 2)
    with np.errstate(over="ignore"):
        z = (steps.rows[asked, 0] - mu) / scale
    tail = scipy.special.stdtr(dof, -np.abs(z))
    return np.array([mu, mean_scale, mu - half_width, mu + half_width, 2 * tail, 0 * mu])


def _run_in_python(engine: Engine, steps: Steps, level: float | None) -> Floats:
    """For priors that are not conjugate."""
    answers, start, pinned = [], 0, STEPS.pin(steps)
    for at in np.flatnonzero(steps.requests["learn"] == 0):
        engine.run(pinned, start, int(at))
        start = int(at) + 1
        posterior = engine.posterior(STEPS.pin(Steps(*(array[at:start] for array in steps))))
        answer = [posterior.future.mu, posterior.mean.sigma]
        if level is not None:
            band, below = posterior.future.interval(level), posterior.future.cdf(steps.rows[at, 0])
            answer += [band.lower, band.upper, 2 * min(below, 1 - below), 0.0]
        answers.append(answer)
    engine.run(pinned, start, len(steps.rows))
    return np.array(answers).reshape(-1, 2 if level is None else len(Predictions._fields)).T
