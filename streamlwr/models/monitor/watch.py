"""Turning a reference's answers into events, once the normal errors are known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...inputs.limits import LARGEST
from ...numeric.jit import Records
from ..local import BayesianLWR
from .detector import LABEL, RAISED, TRACE, Detector
from .events import Event, Spell, moment_of
from .fitting import fit_detector, without_spikes
from .lessons import IDLE_LABELS, Course
from .novelty import Novelty
from .reference import Answer, Label, answer_for
from .shifts import scan

LEAST_ERROR = 0.01  # Of the reference's own scale, for a target that is predicted exactly
FARTHEST = 1e9  # In usual errors


@dataclass
class Bearings:
    first_row: int  # That came after the normal period
    usual_error: float
    skipped: float = math.inf  # Labels since the last that was watched
    overrun: int = 0  # As in the normal period's progress


@dataclass
class Watch:
    """Watches labels at familiar inputs, and teaches the model the others."""

    bearings: Bearings
    novelty: Novelty
    course: Course
    detector: Detector
    noted: list[Event] = field(default_factory=list)  # An open one's size is out of date.
    spells: list[Spell] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._trace = np.zeros(1, TRACE)  # For `scan` to write in, and never read

    @classmethod
    def of(cls, normal: Records, first_row: int, rows_per_false_event: float) -> "Watch":
        """From the ANSWERs of healthy labels that the reference had not learned."""
        novelty = Novelty.of(normal)
        kept = np.flatnonzero(normal["mean_scale"] <= novelty.limit)
        gaps = np.add.reduceat(normal["gap"][: kept[-1] + 1] + 1, np.append(0, kept[:-1] + 1)) - 1
        normal = normal[kept]
        errors = without_spikes(np.clip(normal["error"], -LARGEST, LARGEST))[0]
        usual = max(float(np.sqrt(np.mean(errors**2))), LEAST_ERROR * novelty.scale)
        rows = [_in_usual_errors(Answer(*row), usual, novelty) for row in normal.tolist()]
        labels = np.array(rows, LABEL)
        labels["gap"] = gaps
        detector = fit_detector(labels, rows_per_false_event)
        return cls(Bearings(first_row, usual), novelty, Course.after(len(normal)), detector)

    @property
    def alarm(self) -> bool:
        return bool(self.noted) and self.noted[-1].end_row is None

    @property
    def offset(self) -> float:
        """The size of the open event, or else 0."""
        return float(self.detector.state["shift"][0]) * self.bearings.usual_error

    @property
    def events(self) -> list[Event]:
        if not self.alarm:
            return list(self.noted)
        return [*self.noted[:-1], self.noted[-1]._replace(size=self.offset)]

    def score(self, model: BayesianLWR, label: Label) -> float:
        """The detector's score if it took this label."""
        answer, detector = answer_for(self.course.earlier or model, label), self.detector.copy()
        if answer.mean_scale <= self.novelty.limit:
            scan(*detector, self._labels([answer]), self._trace)
        return float(detector.state["score"][0])

    def take(self, model: BayesianLWR, label: Label) -> None:
        own, novelty, course = self.bearings, self.novelty, self.course
        answer = answer_for(course.earlier or model, label)
        course.observe(model, label.x, label.moment)
        if answer.mean_scale <= novelty.limit:
            self.take_familiar(model, [answer])
        else:
            novelty.note_strange(answer, self.spells)
            # An open fault is no part of the new condition.
            course.take(model, label._replace(y=label.y - self.offset), own.usual_error, novelty)
            # A new reference's errors do not go on from the old one's.
            own.skipped += 1 + answer.gap if course.earlier else math.inf

    def take_familiar(self, model: BayesianLWR, answers: Sequence[Answer]) -> list[bool]:
        """Watch these labels. Returns whether an event is open after each."""
        labels, alarms = self._labels(answers), list[bool]()
        while len(alarms) < len(answers):
            count = scan(*self.detector, labels[len(alarms) :], self._trace)
            alarms += [self.alarm] * (count - 1)
            if self.detector.state["change"][0]:
                self._note_change(answers[len(alarms)])
            alarms.append(self.alarm)
        self.bearings.skipped = 0.0 if answers else self.bearings.skipped
        self.novelty.note_familiar(len(answers))
        if self.course.earlier and self.novelty.calm >= IDLE_LABELS:
            self.course.end(model)
            self.bearings.skipped = math.inf
        return alarms

    def _labels(self, answers: Sequence[Answer]) -> Records:
        usual, skipped = self.bearings.usual_error, self.bearings.skipped
        rows = [
            _in_usual_errors(answer, usual, self.novelty, 0.0 if at else skipped)
            for at, answer in enumerate(answers)
        ]
        return np.array(rows, LABEL)

    def _note_change(self, answer: Answer) -> None:
        own, usual = self.detector.state[0], self.bearings.usual_error
        row, time = moment_of(own["change_row"], own["change_time"])
        if self.alarm:
            last = self.noted[-1]
            if row < last.raised_row:  # It was over already, but has been open since then.
                row, time = last.raised_row, last.raised_time
            size = float(own["ended_size"]) * usual
            self.noted[-1] = last._replace(end_row=row, end_time=time, size=size)
        if own["change"] == RAISED:
            now, raised = moment_of(answer.row, answer.time)
            self.noted.append(Event(row, now, None, time, raised, None, self.offset, usual))


def _in_usual_errors(
    answer: Answer, usual: float, novelty: Novelty, skipped: float = 0.0
) -> tuple[float, ...]:
    """The numbers of a LABEL."""
    error, prediction, scale, mean_scale, _, gap, row, time = answer
    error = max(min(error / usual, FARTHEST), -FARTHEST)
    return (
        error,
        prediction / usual,
        novelty.unusual(scale, mean_scale, usual),
        gap + skipped,
        row,
        time,
    )
