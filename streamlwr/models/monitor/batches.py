"""Taking a batch's steps: in stretches where nothing is to be learned, and else one by one."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...inputs.batch import Action, BadRow, Batch, Text
from ...inputs.limits import LARGEST
from ...inputs.schema import Features
from ...local.batches import is_known
from ...numeric.jit import Floats, Ints
from ..local import BayesianLWR
from .reference import Forecasts, check_kind
from .stream import Stream
from .stretches import LEAST_STRETCH, take_stretch

PREDICT, LEARN = int(Action.PREDICT), int(Action.LEARN)
CHUNK, ONE_BY_ONE = 8192, 96  # The most steps that are taken at once, and then singly


class Answers(NamedTuple):
    """What `Monitor.prequential` gives: arrays with a value for each prediction.

    Attributes
    ----------
    mu, lower, upper, surprise, suspect
        The reference's, as in `Predictions`.
    alarm
        1 if an event was open when the prediction was asked for, and otherwise 0.

    Examples
    --------
    >>> from streamlwr import Monitor
    >>> batch = Batch({"load": np.ones(1)}, np.ones(1), np.ones(1), np.zeros(1))
    >>> Monitor().prequential(batch, np.arange(1), Action.PREDICT).alarm
    array([0.])
    """

    mu: Floats
    lower: Floats
    upper: Floats
    surprise: Floats
    suspect: Floats
    alarm: Floats


def play(stream: Stream, batch: Batch, rows: Ints, actions: Ints, level: float) -> Answers:
    """Do `actions[i]` with `rows[i]`, in order."""
    _check(stream.model, batch, rows, actions)
    found, done = [np.zeros((len(Answers._fields), 0))], 0
    while done < len(rows):
        span, count = slice(done, done + CHUNK), 0
        is_long = (
            np.count_nonzero(actions[span] == LEARN) >= LEAST_STRETCH or len(rows[span]) == CHUNK
        )
        if is_long and stream.has_been_calm(LEAST_STRETCH):
            count, answers = take_stretch(stream, batch, rows[span], actions[span], level)
        if not count:
            span = slice(done, done + ONE_BY_ONE)
            count, answers = (
                len(rows[span]),
                _take_each(stream, batch, rows[span], actions[span], level),
            )
        found.append(answers)
        done += count
    return Answers(*np.hstack(found))


def _take_each(stream: Stream, batch: Batch, rows: Ints, actions: Ints, level: float) -> Floats:
    forecasts, alarms = Forecasts(level), []
    for row, action, x, y, time, number in _steps(batch, rows, actions):
        try:
            if action == LEARN:
                stream.learn(x, y, time, number)
            elif action == PREDICT:
                forecasts.add(stream.reference(), x, y, stream.clock.moment(time))
                alarms.append(stream.alarm)
            elif time == time:
                stream.observe(x, time)
        except ValueError as error:
            raise BadRow(row, str(error)) from None
    return np.array([*forecasts.columns(stream.model), alarms])


def _steps(
    batch: Batch, rows: Ints, actions: Ints
) -> Iterator[tuple[int, int, Features, float, float, int | None]]:
    """Each step's row, action, features, target, time, and the number that events call it by."""
    distinct, places = np.unique(rows, return_inverse=True)
    names, columns = list(batch.features), [_values(v, distinct) for v in batch.features.values()]
    xs = [dict(zip(names, row)) for row in zip(*columns)] if names else [{}] * len(distinct)
    return zip(
        rows.tolist(),
        actions.tolist(),
        map(xs.__getitem__, places.tolist()),
        batch.targets[rows].tolist(),
        batch.times[rows].tolist(),
        [None] * len(rows) if batch.numbers is None else batch.numbers[rows].tolist(),
    )


def _check(model: BayesianLWR, batch: Batch, rows: Ints, actions: Ints) -> None:
    """Refuse the values that the model would, before any step is taken."""
    numbers = [values for values in batch.features.values() if not isinstance(values, Text)]
    is_odd = np.fmax.reduce(np.abs([batch.targets, batch.times, *numbers]))[rows] > LARGEST
    is_odd |= np.isnan(batch.targets[rows]) & (actions == Action.LEARN)
    is_odd |= model._engine.refuses(batch.targets[rows])
    if is_odd.any():
        model.clone().prequential(batch, rows[is_odd], actions[is_odd])
    for name, column in batch.features.items():
        if is_known(column).any():
            check_kind(model, name, isinstance(column, Text))


def _values(column: Floats | Text, rows: Ints) -> list[Any]:
    """None is unknown."""
    if isinstance(column, Text):
        texts = [*column.categories, None]
        return [texts[code] for code in column.codes[rows].tolist()]
    values: list[Any] = column[rows].tolist()
    return [None if math.isnan(v) else v for v in values] if math.isnan(sum(values)) else values
