"""Taking a run of steps at familiar inputs at once.

Nothing is learned there, so the reference can answer them all in compiled code, which lets other
threads watch other targets meanwhile.
"""

import math

import numpy as np

from ...inputs.batch import Batch
from ...local.steps import LEARN, OBSERVE, PREDICT
from ...numeric.jit import Floats, Ints
from .lessons import IDLE_LABELS
from .reference import Answer, columns_of, forecasts_for, steps_before_news
from .stream import Stream
from .watch import Watch

LEAST_STRETCH = 24  # Labels. Fewer are taken faster one by one.


def take_stretch(
    stream: Stream, batch: Batch, rows: Ints, actions: Ints, level: float
) -> tuple[int, Floats]:
    """Take the steps up to a label that may be unfamiliar, as they would be taken one by one.

    Returns how many were taken, and the fields of their `Answers`.
    """
    watch, reference, clock = stream.phase, stream.reference(), stream.clock
    assert isinstance(watch, Watch)
    # The longer the inputs have been familiar, the further it is worth looking ahead.
    calm = watch.journal.calm
    ahead = min(2 * calm, IDLE_LABELS - calm) if watch.course.earlier else 2 * calm
    count = min(
        steps_before_news(model, batch, rows, actions) for model in (reference, stream.model)
    )
    labels = np.flatnonzero(actions[:count] == LEARN)
    ever = forecasts_for(reference, batch, rows[labels[:ahead]], PREDICT, math.nan)
    is_familiar = np.append(ever["mean_scale"] <= watch.limit, False)
    count, labels = np.append(labels, count)[is_familiar.argmin()], labels[: is_familiar.argmin()]
    rows, actions, times = rows[:count], actions[:count], batch.times[rows[:count]]

    # A label's row is predicted, and then observed.
    is_timed = clock.is_timed | np.logical_or.accumulate(~np.isnan(times) & (actions != PREDICT))
    counted = clock.labels + np.cumsum(actions == LEARN) - (actions == LEARN)
    moments = np.where(is_timed | ~np.isnan(times) | (actions == OBSERVE), times, counted)
    steps = np.repeat(np.arange(count), 1 + (actions == LEARN))
    is_observed = (actions[steps] == OBSERVE) | (np.diff(steps, prepend=-1) == 0)
    turns = np.where(is_observed, OBSERVE, PREDICT)
    found = forecasts_for(reference, batch, rows[steps], turns, moments[steps])
    if reference is not stream.model:
        seen = steps[is_observed]
        forecasts_for(stream.model, batch, rows[seen], OBSERVE, moments[seen])

    is_label, answers = actions[steps[~is_observed]] == LEARN, []
    numbers = counted[labels] if batch.numbers is None else batch.numbers[rows[labels]]
    mu, scales = found["mu"][is_label], (ever[n][: len(labels)] for n in ("scale", "mean_scale"))
    said = np.array([batch.targets[rows[labels]] - mu, mu, *scales, numbers, times[labels]])
    for *own, number, time in said.T.tolist():
        answers.append(Answer._make((*own, 0.0, clock.gap_before(time), number, time, 0.0)))
        clock.note_label(time)
    clock.is_timed |= bool(is_timed.any())
    alarms = np.array([watch.journal.alarm, *watch.take_familiar(stream.model, answers)])
    asked = actions == PREDICT
    columns = columns_of(reference, found[~is_label], level, batch.targets[rows[asked]])
    return int(count), np.array([*columns, alarms[np.cumsum(actions == LEARN)[asked]]])
