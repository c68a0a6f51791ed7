"""A monitor's steps: giving each a time, and putting runs of them to its model."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from ..inputs.batch import Action, Batch, Text
from ..inputs.limits import LARGEST
from ..inputs.schema import Features, to_number, values_of
from ..numeric.jit import Floats, Ints, Records
from .local import BayesianLWR
from .monitor_watch import ANSWER

PREDICT, LEARN, OBSERVE = map(int, Action)
SCALE_LEVEL = 0.9  # The interval whose width gives a prediction's scale
SPACINGS = 9  # The usual time between labels is the median of this many.
CLOCK = np.dtype(
    [
        ("labels", "i8"),
        ("is_timed", "i8"),  # Until a row has a time, the labels are counted instead.
        ("times", "f8", SPACINGS + 1),  # Of the latest labels
    ]
)


def new_clock() -> Records:
    clock = np.zeros(1, CLOCK)
    clock["times"] = math.nan
    return clock


@dataclass
class Steps:
    """Each step has a row of its own in `batch`, and for a label the start of its ANSWER."""

    batch: Batch
    actions: Ints
    answers: Records
    labels: Ints  # How many there have been by each step, counted from anywhere

    def __len__(self) -> int:
        return len(self.actions)

    def __getitem__(self, span: slice) -> "Steps":
        if span.indices(len(self)) == (0, len(self), 1):
            return self
        parts = self.actions[span], self.answers[span], self.labels[span]
        return Steps(rows_of(self.batch, span), *parts)

    def split(self, labels: int) -> tuple["Steps", "Steps"]:
        """Just after that many labels."""
        before = self.labels[0] - (self.actions[0] == LEARN)
        cut = int(np.searchsorted(self.labels, before + labels)) + 1
        return self[:cut], self[cut:]

    def what_if(self, model: BayesianLWR, with_scales: bool = False) -> Records:
        """The labels' ANSWERs, less their errors. With no clock, scales go by the inputs alone."""
        rows = np.flatnonzero(self.actions == LEARN)
        answers = self.answers[rows]
        if len(rows):
            timeless = self.batch._replace(times=np.full(len(self), math.nan))
            found = model.prequential(
                timeless, rows, Action.PREDICT, SCALE_LEVEL if with_scales else None
            )
            width = 2 * scipy.special.ndtri(0.5 + SCALE_LEVEL / 2)
            answers["scale"] = (found.upper - found.lower) / width
            answers["mean_scale"] = found.mean_scale
        return answers

    def predictions(self, model: BayesianLWR) -> Floats:
        return model.prequential(self.batch, np.arange(len(self)), Action.PREDICT).mu

    def play(self, model: BayesianLWR, level: float | None) -> tuple[Floats, Floats, np.ndarray]:
        """Take the steps, but only predict and observe a label's row.

        Returns the fields of `Answers` but the alarm; each label's error; and if it is suspect.
        """
        rows = np.repeat(np.arange(len(self)), 1 + (self.actions == LEARN))
        is_observed = (self.actions[rows] == OBSERVE) | (np.diff(rows, prepend=-1) == 0)
        actions = np.where(is_observed, OBSERVE, PREDICT)
        found = model.prequential(self.batch, rows, actions, level)
        asked = rows[~is_observed]
        is_label = self.actions[asked] == LEARN
        fields = np.array([found.mu, found.lower, found.upper, found.surprise, found.suspect])
        errors = self.batch.targets[asked[is_label]] - found.mu[is_label]
        return fields[:, ~is_label], errors, found.suspect[is_label] == 1

    def teach(self, model: BayesianLWR, less: float = 0.0, is_timed: bool = True) -> None:
        rows = np.flatnonzero(self.actions != PREDICT)
        batch = self.batch._replace(targets=self.batch.targets - less)
        batch = batch if is_timed else batch._replace(times=np.full(len(self), math.nan))
        model.prequential(batch, rows, self.actions[rows])


def clocked(clock: Records, batch: Batch, rows: Ints, actions: Ints) -> Steps:
    """The steps, with the clock moved past them."""
    own, is_label, taken = clock[0], actions == LEARN, rows_of(batch, rows)
    labels = own["labels"] + np.cumsum(is_label)
    is_timed = np.logical_or.accumulate(~np.isnan(taken.times)) | bool(own["is_timed"])
    answers = np.zeros(len(rows), ANSWER)
    answers["row"] = labels - 1 if batch.numbers is None else batch.numbers[rows]
    answers["time"] = taken.times
    if is_label.any():
        times = np.append(own["times"], taken.times[is_label])
        spacings = np.nan_to_num(np.diff(times))
        before = np.arange(len(spacings) - SPACINGS)[:, None] + np.arange(SPACINGS)
        usual = np.sort(spacings[before])[:, SPACINGS // 2]
        ratios = spacings[SPACINGS:] / np.where(usual > 0, usual, math.inf)
        answers["gap"][is_label] = np.maximum(np.round(ratios) - 1, 0)
        own["times"], own["labels"] = times[-SPACINGS - 1 :], labels[-1]
    own["is_timed"] |= is_timed.any()
    times = np.where(is_timed, taken.times, labels - is_label)
    return Steps(taken._replace(times=times), actions, answers, labels)


def rows_of(batch: Batch, rows: Ints | slice) -> Batch:
    features = {
        name: Text(values.codes[rows], values.categories)
        if isinstance(values, Text)
        else values[rows]
        for name, values in batch.features.items()
    }
    return Batch(features, batch.targets[rows], batch.weights[rows], batch.times[rows])


def batch_of_one(x: Features, y: object, t: object) -> Batch:
    features: dict[object, Floats | Text] = {
        name: Text(np.zeros(1, int), [value]) if isinstance(value, str) else np.full(1, value)
        for name, value in values_of(x).items()
    }
    target, time = to_number(y, "the target y"), to_number(t, "t")
    return Batch(features, np.full(1, target), np.ones(1), np.full(1, time))


def check(model: BayesianLWR, batch: Batch, rows: Ints, actions: Ints) -> None:
    """Have a blank model refuse the values that the monitor's would, before any step is taken."""
    numbers = [values for values in batch.features.values() if not isinstance(values, Text)]
    is_odd = np.fmax.reduce(np.abs([batch.targets, batch.times, *numbers]))[rows] > LARGEST
    is_odd |= np.isnan(batch.targets[rows]) & (actions == LEARN)
    if is_odd.any():
        model.clone().prequential(batch, rows[is_odd], actions[is_odd])
