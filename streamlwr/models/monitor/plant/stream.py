"""A plant monitor's course: first the normal period, and then the watch."""

import math
import warnings
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ....numeric.jit import Floats, Ints, Records
from ..charts import MOMENT, Charts
from ..clock import Clock
from ..events import Event, Journal, Moment, moment_of
from ..limits import fit_charts
from ..period import LEAST_LABELS, Period, Until
from . import causes
from .reference import UNFAMILIAR, Past, Reference, armed_charts
from .scaling import fit_scaling
from .table import BLOCK_ROWS, Columns, Sample
from .validation import CHUNK, fit_reference

LESSON_SHARE, LONGEST_LESSON = 0.5, 1000  # New inputs are learned after this share of the sample.


@dataclass
class Marks:
    unlearned: int = 0  # Rows at new inputs that have joined the sample since the last fit
    skipped: float = math.inf  # Rows since the last that joined it
    is_held: int = 0  # Whether the open event was raised at familiar inputs


@dataclass
class Watch:
    reference: Reference
    charts: Charts
    past: Past
    tally: Records  # Of the last event
    marks: Marks = field(default_factory=Marks)


@dataclass
class PlantStream:
    """Rows are [row, place] by its `columns`. Times are in seconds, or NaN."""

    normal_until: Until
    inputs: tuple[Hashable, ...]
    rows_per_false_event: float
    columns: Columns = field(default_factory=Columns)
    clock: Clock = field(default_factory=Clock)
    period: Period = field(default_factory=Period)
    sample: Sample = field(default_factory=Sample)
    watch: Watch | None = None
    journal: Journal | None = None

    def __post_init__(self) -> None:
        self.period.set_length(self.normal_until)

    @property
    def sensors(self) -> list[Hashable]:
        """Those that are watched."""
        names = list(self.columns.places)
        places = self.watch.reference.scaling.sensors["place"].tolist() if self.watch else []
        return [names[place] for place in places]

    @property
    def events(self) -> list[Event]:
        """An open one is described only when it is asked for."""
        events = list(self.journal.events) if self.journal else []
        if self.watch and events and events[-1].end_row is None:
            events[-1] = events[-1]._replace(**self._described(self.watch, is_open=True))
        return events

    def score(self, values: Floats, time: float) -> float:
        """If one row were taken."""
        if not (watch := self.watch):
            return 0.0
        moments = np.array([(self.clock.labels, time, self.clock.gap_before(time))], MOMENT)
        seen, charts = watch.reference.see(values, moments["gap"], watch.past), watch.charts.copy()
        if not self._is_blind(watch, seen.excess[0]):
            charts.take(seen.channels, moments)
        return float(charts.status["score"][0])

    def take(self, values: Floats, times: Floats, numbers: Ints | None = None) -> Floats:
        """Returns the score after each row. Events go by the `numbers`, or else count the rows."""
        self.period.is_over(times[0] if len(times) else 0.0)  # It may refuse them.
        moments, scores, done = np.empty(len(times), MOMENT), np.zeros(len(times)), 0
        for at, time in enumerate(times.tolist()):
            row = self.clock.labels if numbers is None else numbers[at]
            moments[at] = row, time, self.clock.gap_before(time)
            if not self.watch:
                done += self._take_normal(values[at], moments[at])
            self.clock.note_label(time)
        while self.watch and done < len(times):
            rows = slice(done, done + CHUNK)
            done += self._watch_rows(self.watch, values[rows], moments[rows], scores[rows])
        return scores

    def _take_normal(self, values: Floats, moment: Records) -> bool:
        """Returns False if the row is the first to be watched."""
        row, time, gap = moment.item()
        if self.period.is_unsure(time, self.clock):
            return True
        if not self.period.rows and self.period.is_over(time) and self._begin_watch(int(row)):
            return False
        self.sample.add(values, gap)
        self.period.note_label(time)
        if self.period.rows and self.period.is_over(time):  # So the next row can be scored.
            self._begin_watch(int(row) + 1)
        return True

    def _begin_watch(self, row: int) -> bool:
        if self.period.overrun > LEAST_LABELS and self.period.labels % BLOCK_ROWS:
            return False  # No sensor has had enough values, and asking at every row would be slow.
        if is_ready := self._fit():
            self.journal = Journal(row, self.period.overrun)
            if absent := [name for name in self.inputs if name not in self.columns.places]:
                warnings.warn(f"these inputs have had no values: {absent}", stacklevel=6)
        return is_ready

    def _fit(self) -> bool:
        """Returns whether any sensor has had enough values."""
        table = self.sample.table(len(self.columns.places))
        gaps, values, moments = table[:, 0], table[:, 1:], np.zeros(len(table), MOMENT)
        scaling = fit_scaling(values, self.columns, self.inputs)
        if not (count := len(scaling.sensors)):
            return False
        reference, channels = fit_reference(scaling, values, gaps)
        moments["gap"] = gaps
        charts = fit_charts(channels, moments, armed_charts(count), self.rows_per_false_event)
        self.watch = Watch(reference, charts, reference.start(), np.zeros(count, causes.TALLY))
        if not len(scaling.inputs):  # Then nothing is ever new.
            self.sample.rows.clear()
        return True

    def _watch_rows(self, watch: Watch, values: Floats, moments: Records, scores: Floats) -> int:
        """Returns how many were taken, which is all unless the reference was fitted anew."""
        journal, marks, reference = self.journal, watch.marks, watch.reference
        assert journal
        channels, expected, excesses, watch.past = reference.see(values, moments["gap"], watch.past)
        errors = np.ascontiguousarray(values[:, reference.scaling.sensors["place"]] - expected)
        lesson = min(LESSON_SHARE * len(reference.known_inputs), LONGEST_LESSON)
        for at, ((row, time, gap), excess) in enumerate(zip(moments.tolist(), excesses.tolist())):
            if not self._is_blind(watch, excess):
                status = watch.charts.take(channels[at : at + 1], moments[at : at + 1])[0]
                journal.since += 1
                if status["delay"] or journal.alarm:
                    self._note(watch, status, errors[at], moment_of(row, time), excess)
            scores[at], marks.skipped = watch.charts.status["score"][0], marks.skipped + gap + 1
            if excess <= UNFAMILIAR:
                journal.note_familiar(1)
                continue
            journal.note_unfamiliar(moment_of(row, time))
            if not journal.alarm:
                self.sample.add(values[at], marks.skipped - 1)
                marks.unlearned, marks.skipped = marks.unlearned + 1, 0.0
                if marks.unlearned >= lesson:
                    self._fit()
                    return at + 1
        return len(values)

    def _is_blind(self, watch: Watch, excess: float) -> bool:
        """New inputs widen the limits, which must not pass for the end of a fault."""
        return excess > UNFAMILIAR and bool(watch.marks.is_held)

    def _note(
        self, watch: Watch, status: Records, errors: Floats, now: Moment, excess: float
    ) -> None:
        journal = self.journal
        assert journal
        if not status["delay"]:
            journal.amend(**self._described(watch, is_open=False))
            journal.end(moment_of(status["end_row"], status["end_time"]))
            watch.marks.is_held = False
            return
        if is_first := not journal.alarm:
            if journal.begin(moment_of(status["start_row"], status["start_time"]), now):
                watch.tally = np.zeros_like(watch.tally)
            watch.marks.is_held = excess <= UNFAMILIAR
        if is_first or status["is_beyond"]:
            raised = journal.events[-1].raised_row
            causes.add_row(watch.tally, watch.charts.channels, errors, raised)

    def _described(self, watch: Watch, is_open: bool) -> dict[str, Any]:
        return causes.described(watch.tally, self.sensors, watch.reference.usual_errors, is_open)
