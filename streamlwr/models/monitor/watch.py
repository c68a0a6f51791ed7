"""Turning a reference's answers into events, once the normal errors are known.

The search for shifts watches the errors' mean. The charts watch their noise about that, and the
target for being stuck. An event is open while either finds something.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...inputs.limits import LARGEST
from ...numeric.jit import Floats, Records
from ..local import BayesianLWR
from .charts import CHARTS, MOMENT, NOISE, OFF_DELAY, STUCK, Charts
from .detector import LABEL, SPIKE_SCALES, TRACE, Detector
from .events import RELAPSE_ROWS, Journal, moment_of
from .fitting import fit_detector
from .healthy import without_spikes
from .lessons import IDLE_LABELS, Course
from .limits import fit_charts
from .novelty import RESTART_GAP, Novelty
from .ranges import Ranges
from .reference import Answer, Label, answer_for
from .shifts import LEVEL_ROWS, PLAIN_SIZE, scan

LEAST_ERROR = 0.01  # Of the reference's own scale, for a target that is predicted exactly
FARTHEST = 1e9  # In usual errors
ARMED = np.eye(CHARTS, dtype=int)[[NOISE, STUCK]]  # For the errors, and for the target
ON_DELAY = 2 * OFF_DELAY  # A model errs in short bursts, as on a holiday, and those are no fault.


@dataclass
class Bearings:
    usual_error: float
    skipped: float = math.inf  # Labels since the last that was watched
    allowance: float = 0.0  # The last label's, for a restart
    shift: float = 0.0  # The latest that the last event had, in usual errors
    square: float = 0.0  # The running mean of its squared errors,
    count: int = 0  # and how many those are


@dataclass
class Watch:
    """Watches labels at familiar inputs, and teaches the model the others."""

    bearings: Bearings
    novelty: Novelty
    course: Course
    detector: Detector
    charts: Charts
    journal: Journal

    def __post_init__(self) -> None:
        self._trace = np.zeros(1, TRACE)  # For `scan` to write in, and never read

    @classmethod
    def of(cls, normal: Records, journal: Journal, rows_per_false_event: float) -> "Watch":
        """From the ANSWERs of healthy labels that the reference had not learned."""
        novelty = Novelty.of(normal)
        kept = np.flatnonzero(normal["mean_scale"] <= novelty.limit(in_spell=False))
        gaps = np.add.reduceat(normal["gap"][: kept[-1] + 1] + 1, np.append(0, kept[:-1] + 1)) - 1
        normal = normal[kept]
        errors = without_spikes(np.clip(normal["error"], -LARGEST, LARGEST))[0]
        usual = max(float(np.sqrt(np.mean(errors**2))), LEAST_ERROR * novelty.scale)
        rows = [_in_usual_errors(Answer(*row), usual, novelty) for row in normal.tolist()]
        labels = np.array(rows, LABEL)
        labels["gap"] = gaps
        detector = fit_detector(labels, rows_per_false_event)
        channels, moments = _charted(labels, labels["error"] - errors / usual)
        moments["gap"][np.isinf(gaps)] = 1  # Another copy took over, and no time passed.
        charts = fit_charts(channels, moments, ARMED, rows_per_false_event)
        charts.status["on_delay"] = ON_DELAY
        return cls(Bearings(usual), novelty, Course.after(len(normal)), detector, charts, journal)

    @property
    def offset(self) -> float:
        """The shift of the open event, or else 0."""
        return float(self.detector.state["shift"][0]) * self.bearings.usual_error

    @property
    def limit(self) -> float:
        """Inputs are unfamiliar where the mean's scale is above this."""
        return self.novelty.limit(self.journal.in_spell)

    def score(self, model: BayesianLWR, label: Label, ranges: Ranges | None) -> float:
        """The score if this label were taken."""
        answer = self._answer(model, label, ranges)
        detector, charts = self.detector.copy(), self.charts.copy()
        if answer.mean_scale <= self.limit and not self._is_excused(answer):
            self._scan(detector, charts, self._labels([answer]))
        return float(max(detector.state["score"][0], charts.status["score"][0]))

    def take(self, model: BayesianLWR, label: Label, ranges: Ranges | None) -> None:
        own, course, journal = self.bearings, self.course, self.journal
        answer = self._answer(model, label, ranges)
        course.observe(model, label.x, label.moment)
        if answer.mean_scale <= self.limit:
            self.take_familiar(model, [answer])
            return
        journal.note_unfamiliar(moment_of(answer.row, answer.time))
        # An open fault is no part of the new condition.
        label = label._replace(y=label.y - self.offset)
        course.take(model, label, own.usual_error, self.novelty, journal.in_spell)
        own.allowance = self._allowance(answer)
        # A new reference's errors do not go on from the old one's.
        own.skipped += 1 + answer.gap if course.earlier else math.inf
        if ranges:
            ranges.teach(label.x)
            if not course.earlier:
                ranges.accept()

    def take_familiar(self, model: BayesianLWR, answers: Sequence[Answer]) -> list[bool]:
        """Watch these labels. Returns whether an event is open after each."""
        own, journal, alarms = self.bearings, self.journal, list[bool]()
        restarts = [at for at, answer in enumerate(answers) if answer.gap >= RESTART_GAP]
        while (done := len(alarms)) < len(answers):
            is_excused = self._is_excused(answers[done])
            own.allowance = self._allowance(answers[done])
            if is_excused:
                own.skipped += 1 + answers[done].gap
                alarms.append(journal.alarm)
                continue
            stop = next((at for at in restarts if at > done), len(answers))
            delay, state = int(self.charts.status["delay"][0]), self.detector.state[0]
            if own.allowance or state["shift"]:  # So as not to pass the end of the charts' alarm
                stop = min(stop, done + (1 if own.allowance else delay or OFF_DELAY))
            labels, own.skipped = self._labels(answers[done:stop]), 0.0
            shifts, statuses = self._scan(self.detector, self.charts, labels)
            for at, score in enumerate(statuses["score"].tolist()):
                has_turned = at == len(shifts) - 1 and bool(self.detector.state["change"][0])
                journal.since += 1
                if has_turned or score >= 1 or journal.alarm:
                    shift, answer = float(shifts[at]), answers[done + at]
                    self._note(statuses[at], shift, has_turned, answer, model.family)
                alarms.append(journal.alarm)
            is_over = delay and not statuses["delay"][-1]
            if is_over and journal.alarm and journal.events[-1].kind != "shift":
                state["shift_age"] = 1  # A shift among noise may be chance: measure it anew.
        journal.note_familiar(len(answers))
        if self.course.earlier and journal.calm >= IDLE_LABELS:
            self.course.end(model)
            own.skipped = math.inf
        return alarms

    def _answer(self, model: BayesianLWR, label: Label, ranges: Ranges | None) -> Answer:
        """Where only sensors are new, the reference is held to be as sure as at familiar ones."""
        answer = answer_for(self.course.earlier or model, label)
        if ranges and answer.mean_scale > self.limit and not ranges.are_left_by(label.x):
            scale = min(answer.scale, math.hypot(self.novelty.scale, self.limit))
            return answer._replace(scale=scale, mean_scale=self.limit)
        return answer

    def _labels(self, answers: Sequence[Answer]) -> Records:
        usual, skipped = self.bearings.usual_error, self.bearings.skipped
        rows = [
            _in_usual_errors(answer, usual, self.novelty, 0.0 if at else skipped)
            for at, answer in enumerate(answers)
        ]
        return np.array(rows, LABEL)

    def _allowance(self, answer: Answer) -> float:
        return self.novelty.allowance(
            self.bearings.allowance, answer.gap, self.bearings.usual_error
        )

    def _is_excused(self, answer: Answer) -> bool:
        """Whether a restart explains its error, so that it is passed over."""
        room, usual = self._allowance(answer), self.bearings.usual_error
        return room > 0 and abs(answer.error - self.offset) < (room + SPIKE_SCALES) * usual

    def _scan(self, detector: Detector, charts: Charts, labels: Records) -> tuple[Floats, Records]:
        """Take labels until a shift starts or ends. Returns the shift and STATUS after each."""
        shifts = np.empty(len(labels))
        count = scan(*detector, labels, self._trace, shifts)
        return shifts[:count], charts.take(*_charted(labels[:count], shifts[:count]))

    def _note(
        self, status: Records, shift: float, has_turned: bool, answer: Answer, family: str | None
    ) -> None:
        """Raise, divide, amend or end the event."""
        journal, own, state = self.journal, self.bearings, self.detector.state[0]
        now, is_charted = moment_of(answer.row, answer.time), bool(status["score"] >= 1)
        change = moment_of(state["change_row"], state["change_time"])
        # Errors that soon swing the other way are an oscillation, and so is what soon follows.
        is_swing = shift * own.shift < 0 and own.count < LEVEL_ROWS
        is_swing |= bool(has_turned and shift and own.count and journal.events[-1].kind == "noise")
        if is_swing := is_swing and journal.since < LEVEL_ROWS:
            journal.since = 0
        is_ebbing = abs(shift) < abs(own.shift) and own.count < LEVEL_ROWS  # It may yet swing.
        is_further = has_turned and shift and not (is_charted or is_swing or is_ebbing)
        if journal.alarm and (is_further or not (shift or is_charted)):
            if has_turned and journal.events[-1].kind == "shift":
                journal.amend(size=float(state["ended_size"]) * own.usual_error)
            elif not has_turned or status["end_row"] > change[0]:  # The charts saw it last.
                change = moment_of(status["end_row"], status["end_time"])
            journal.end(change)
            journal.since = RELAPSE_ROWS if is_further else 0
        if not (shift or is_charted):
            return
        start = change if shift else moment_of(status["start_row"], status["start_time"])
        if not journal.alarm and journal.begin(start, now):
            own.count, own.shift, is_swing = 0, 0.0, False
        if shift or status["is_beyond"] or not own.count:
            own.count, own.shift = own.count + 1, shift or own.shift
            square = min(abs(answer.error) / own.usual_error, FARTHEST) ** 2
            own.square += (square - own.square) / min(own.count, LEVEL_ROWS)
        kind = journal.events[-1].kind
        if family == "binary" and shift:  # Its runs and its noise come of its mean.
            kind = "shift"
        elif status["is_stuck"]:
            kind = "stuck"
        elif kind == "shift" and (is_swing or (is_charted and abs(shift) < PLAIN_SIZE)):
            kind = "noise"
        size = shift if kind == "shift" else math.sqrt(own.square)
        journal.amend(size=size * own.usual_error, usual_error=own.usual_error, kind=kind)


def _charted(labels: Records, shifts: Floats) -> tuple[Floats, Records]:
    """The channels and MOMENTs of LABELs, whose errors have been shifted by so much."""
    channels, moments = np.empty((len(labels), len(ARMED))), np.empty(len(labels), MOMENT)
    channels[:, 0] = (labels["error"] - shifts) / np.sqrt(1 + labels["doubt"])
    channels[:, 1] = labels["error"] + labels["prediction"]
    for name in ("row", "time", "gap"):
        moments[name] = labels[name]
    return channels, moments


def _in_usual_errors(
    answer: Answer, usual: float, novelty: Novelty, skipped: float = 0.0
) -> tuple[float, ...]:
    """The numbers of a LABEL."""
    error, prediction, scale, mean_scale, _, gap, row, time, _ = answer
    error = max(min(error / usual, FARTHEST), -FARTHEST)
    doubt = novelty.unusual(scale, mean_scale, usual)
    return error, prediction / usual, doubt, gap + skipped, row, time
