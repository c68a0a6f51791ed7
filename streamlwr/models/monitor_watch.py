"""Turning a reference's answers into events, once the normal errors are known."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..inputs.limits import LARGEST
from ..numeric.jit import Floats, Records
from . import monitor_detector as shifts
from .monitor_errors import fit_detector, without_spikes

# What the reference said of one label
ANSWER = np.dtype(
    [
        ("error", "f8"),  # The label less the prediction from the inputs alone
        ("scale", "f8"),  # Of a new label at these inputs,
        ("mean_scale", "f8"),  # and of the mean there
        ("gap", "f8"),  # Labels' worth of time that passed before it, beyond the usual
        ("row", "f8"),
        ("time", "f8"),
    ]
)
STATE = np.dtype(
    [
        ("first_row", "f8"),  # That came after the normal period
        ("usual_error", "f8"),
        ("scale", "f8"),  # The usual one. A doubt is a `mean_scale` over this.
        ("strange", "f8"),  # Inputs are unfamiliar above this doubt, and in a spell above
        ("settled", "f8"),  # this one, so that a new condition is learned as well as the old.
        ("skipped", "f8"),  # Labels since the last that was watched
        ("strangers", "i8"),  # Unfamiliar labels of the spell that is open, or may be opening
        ("calm", "i8"),  # Familiar labels since the last of those
        ("first", "f8", 2),  # The row and the time of the first,
        ("last", "f8", 2),  # and of the last
    ]
)
STRANGE_DOUBT, STRANGE_RATIO = (
    0.8,
    2.0,
)  # Unfamiliar inputs have a doubt above this, and this many usual.
LEAST_ERROR = 0.01  # Of the reference's own scale, for a target that is predicted exactly
SPELL_ROWS, CALM_ROWS = (
    8,
    16,
)  # That many unfamiliar labels, none so far from the next, are a spell.
FARTHEST = 1e9  # In usual errors


class Event(NamedTuple):
    """A lasting departure of the target from its normal relation to the inputs.

    Attributes
    ----------
    start_row, raised_row, end_row
        The row at which it began, the one at which it was noticed, and the first after it: None
        while it is open. Rows count from 0.
    start_time, raised_time, end_time
        Their times, in seconds. None without a clock.
    size
        The mean of the target less its prediction: lately if the event is open, or else in all.
    usual_error
        The standard deviation of that difference in the normal period.
    """

    start_row: int
    raised_row: int
    end_row: int | None
    start_time: float | None
    raised_time: float | None
    end_time: float | None
    size: float
    usual_error: float

    def __getitem__(self, name: Any) -> Any:
        return getattr(self, name) if isinstance(name, str) else tuple.__getitem__(self, name)


class Spell(NamedTuple):
    """A stretch in which `rows` labels had inputs that the reference did not know, and learned."""

    start_row: int
    last_row: int
    start_time: float | None
    last_time: float | None
    rows: int


class Watch:
    """Made by `of`. Its two records and two lists are all that it knows."""

    def __init__(
        self, state: Records, detector: Records, events: list[Event], spells: list[Spell]
    ) -> None:
        self.state, self.detector, self.events, self.spells = state, detector, events, spells

    @classmethod
    def of(cls, normal: Records, rows_per_false_event: float) -> "Watch":
        """From the ANSWERs of healthy labels that the reference had not learned."""
        watch = cls(np.zeros(1, STATE), None, [], [])
        own = watch.state[0]
        own["scale"] = noise = max(np.median(normal["scale"]), 1 / LARGEST)
        doubts = watch.doubts(normal)
        usual = np.median(doubts[len(doubts) // 2 :])
        own["strange"] = max(STRANGE_DOUBT, STRANGE_RATIO * usual)
        own["settled"] = (usual + own["strange"]) / 2
        is_familiar = doubts <= own["strange"]
        errors = without_spikes(np.clip(normal["error"][is_familiar], -LARGEST, LARGEST))[0]
        own["usual_error"] = max(np.sqrt(np.mean(errors**2)), LEAST_ERROR * noise)
        passed = np.diff(np.flatnonzero(is_familiar), prepend=-1) - 1
        labels = watch.labels(normal[is_familiar])
        labels["gap"] += passed
        renewals = np.cumsum(np.isinf(normal["gap"]))[is_familiar]
        labels["gap"][np.diff(renewals, prepend=0) > 0] = np.inf
        watch.detector = fit_detector(labels, rows_per_false_event)
        own["skipped"] = math.inf
        return watch

    @property
    def alarm(self) -> bool:
        return bool(self.detector["age"][0])

    @property
    def in_spell(self) -> bool:
        return bool(self.state["strangers"][0] >= SPELL_ROWS)

    @property
    def offset(self) -> float:
        """During an event, how far the target has lately been from its prediction; or else 0."""
        return float(self.detector["offset"][0]) * self.usual_error if self.alarm else 0.0

    @property
    def usual_error(self) -> float:
        return float(self.state["usual_error"][0])

    def doubts(self, answers: Records) -> Floats:
        return np.asarray(answers["mean_scale"] / self.state["scale"][0])

    def labels(self, answers: Records) -> Records:
        labels, farthest = np.empty(len(answers), shifts.LABEL), FARTHEST * self.usual_error
        labels["error"] = np.clip(answers["error"], -farthest, farthest) / self.usual_error
        labels["doubt"] = self.doubts(answers) ** 2
        for name in ("gap", "row", "time"):
            labels[name] = answers[name]
        return labels

    def count_familiar(self, answers: Records) -> int:
        """How many of the next labels come before the first with unfamiliar inputs."""
        own = self.state[0]
        limits = np.full(len(answers), own["strange"])
        if self.in_spell:
            limits[: CALM_ROWS - own["calm"]] = own["settled"]
        is_strange = self.doubts(answers) > limits
        return int(is_strange.argmax()) if is_strange.any() else len(answers)

    def score(self, answer: Records) -> float:
        """The detector's score if it took this one label."""
        detector = self.detector.copy()
        if self.count_familiar(answer):
            shifts.scan(detector, self._next_labels(answer), np.empty((1, shifts.TESTS)))
        return float(detector["score"][0])

    def take(self, answers: Records) -> Floats:
        """Watch labels with familiar inputs. Returns whether an event is open after each."""
        labels, own, done = self._next_labels(answers), self.state[0], 0
        alarms, statistics = np.empty(len(labels)), np.empty((len(labels), shifts.TESTS))
        while done < len(labels):
            alarms[done:] = self.alarm
            done += shifts.scan(self.detector, labels[done:], statistics)
            alarms[done - 1] = self.alarm
            self._note_change(labels[done - 1])
        if len(labels):
            own["skipped"], own["calm"] = 0, own["calm"] + len(labels)
            own["strangers"] *= own["calm"] < CALM_ROWS
        return alarms

    def pass_over(self, answer: Records) -> None:
        """Note one label with unfamiliar inputs."""
        own = self.state[0]
        own["last"] = answer["row"], answer["time"]
        own["first"] = own["first" if own["strangers"] else "last"]
        own["strangers"], own["calm"] = own["strangers"] + 1, 0
        own["skipped"] += 1 + answer["gap"]
        if (rows := int(own["strangers"])) >= SPELL_ROWS:
            (start, began), (last, ended) = _moment(*own["first"]), _moment(*own["last"])
            self.spells[len(self.spells) - (rows > SPELL_ROWS) :] = [
                Spell(start, last, began, ended, rows)
            ]

    def _next_labels(self, answers: Records) -> Records:
        labels = self.labels(answers)
        labels["gap"][:1] += self.state["skipped"][0]
        return labels

    def _note_change(self, label: Records) -> None:
        own = self.detector[0]
        at = (own["count"] - own["change_age"]) % shifts.RING
        row, time = _moment(own["rows"][at], own["times"][at])
        size = float(own["ended_size"]) * self.usual_error
        if own["change"] != shifts.QUIET and not math.isnan(size):
            last = self.events[-1]
            if row < last.raised_row:  # It was over already, but has been open since then.
                row, time = last.raised_row, last.raised_time
            self.events[-1] = last._replace(end_row=row, end_time=time, size=size)
        if own["change"] == shifts.RAISED:
            now, raised = _moment(label["row"], label["time"])
            self.events.append(Event(row, now, None, time, raised, None, 0.0, self.usual_error))
        if own["age"]:
            ages = 1 + np.arange(min(own["age"], shifts.LEVEL_ROWS))
            latest = (own["count"] - ages) % shifts.RING
            latest = latest[own["is_spike"][latest] == 0]
            size = float(own["errors"][latest].sum() / max(len(latest), 1)) * self.usual_error
            self.events[-1] = self.events[-1]._replace(size=size)


def _moment(row: float, time: float) -> tuple[int, float | None]:
    return int(row), None if math.isnan(time) else float(time)
