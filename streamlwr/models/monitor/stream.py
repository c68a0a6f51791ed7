"""A monitor's course, row by row: first the normal period, and then the watch."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from ...inputs.schema import Features
from ..local import BayesianLWR
from .clock import Clock
from .events import Event, Journal
from .normal import NormalPeriod
from .period import Until
from .ranges import Ranges
from .reference import Label, check_target, has_compiled_answers, ignore_labels
from .watch import Watch


@dataclass
class Stream:
    """Times are in seconds, or NaN. A row that is refused changes nothing."""

    model: BayesianLWR
    normal_until: Until
    rows_per_false_event: float
    sensors: tuple[Hashable, ...] | None
    clock: Clock = field(default_factory=Clock)
    phase: NormalPeriod | Watch = field(default_factory=NormalPeriod)

    def __post_init__(self) -> None:
        self.ranges = Ranges(self.sensors) if self.sensors else None

    @property
    def journal(self) -> Journal | None:
        return self.phase.journal if isinstance(self.phase, Watch) else None

    @property
    def events(self) -> list[Event]:
        return self.journal.events if self.journal else []

    @property
    def alarm(self) -> bool:
        return isinstance(self.phase, Watch) and self.phase.journal.alarm

    def has_been_calm(self, labels: int) -> bool:
        """Whether so many labels in a row were watched, by a model with compiled answers."""
        is_calm = isinstance(self.phase, Watch) and self.phase.journal.calm >= labels
        return is_calm and has_compiled_answers(self.model)

    def reference(self) -> BayesianLWR:
        """The model that predicts."""
        if isinstance(self.phase, Watch):
            return self.phase.course.earlier or self.model
        return self.phase.reference(self.model, self.normal_until)

    def observe(self, x: Features, time: float) -> None:
        if isinstance(self.phase, Watch):
            self.phase.course.observe(self.model, x, time)
        else:
            self.phase.observe(self.model, self.reference(), x, time)
        self.clock.note_row(time)

    def score(self, x: Features, y: float, time: float) -> float:
        if isinstance(self.phase, Watch):
            return self.phase.score(self.model, self._label(x, y, time, None), self.ranges)
        return 0.0

    def learn(self, x: Features, y: float, time: float, number: int | None = None) -> None:
        """Events call the row by its `number`, or else by the count of labels before it."""
        label, earlier = self._label(x, y, time, number), self.reference()
        if isinstance(self.phase, NormalPeriod) and self.phase.is_over(label):
            if self.phase.progress.is_unsure(time, self.clock):
                return self.clock.note_label(time)
            journal = Journal(int(label.row), self.phase.progress.overrun)
            self.phase = Watch.of(self.phase.typical_answers(), journal, self.rows_per_false_event)
            ignore_labels(self.model)
        if isinstance(self.phase, Watch):
            self.phase.take(self.model, label, self.ranges)
        else:
            self.phase.learn(self.model, earlier, label)
            if self.ranges:
                self.ranges.teach(x)
                self.ranges.accept()
        self.clock.note_label(time)

    def _label(self, x: Features, y: float, time: float, number: int | None) -> Label:
        check_target(self.model, y)
        clock = self.clock
        row = clock.labels if number is None else number
        return Label(x, y, clock.moment(time), clock.gap_before(time), row, time)
