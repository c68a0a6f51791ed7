"""Learning a new operating condition, and telling when it is known well enough to be watched."""

import copy
from dataclasses import dataclass

from ...inputs.schema import Features
from ..local import BayesianLWR
from .detector import SPIKE_SCALES
from .novelty import Novelty
from .reference import Label, answer_for, ignore_labels, observe

LESSON_SHARE = 1 / 6  # A lesson has this many labels for each error of the normal period,
LESSON_LIMITS = 16, 128  # within these limits.
EXAM_SHARE = 0.5  # Of a lesson's labels
PASS_ERROR = 1.5  # In usual errors, for an exam's root mean square
MOST_LESSONS = 12  # A condition may be noisier than the normal ones, and never pass.
IDLE_LABELS = 2000  # So many familiar labels in a row end the course too.


@dataclass
class Marks:
    lesson: int  # Its length, in labels at unfamiliar inputs
    labels: int = 0  # Such labels in the course so far
    squares: float = 0.0  # The totals of the present exam's errors,
    doubts: float = 0.0  # and of its doubts


@dataclass
class Course:
    """The model takes lessons on unfamiliar labels, each followed by an exam on the next ones.

    Until it passes, an `earlier` copy is the reference. The model itself would be sure of a new
    condition after a label or two, and would lean on them for the labels that are watched.
    """

    marks: Marks
    earlier: BayesianLWR | None = None

    @classmethod
    def after(cls, normal_errors: int) -> "Course":
        least, most = LESSON_LIMITS
        return cls(Marks(min(max(int(LESSON_SHARE * normal_errors), least), most)))

    def observe(self, model: BayesianLWR, x: Features, moment: float) -> None:
        observe(model, x, moment)
        if self.earlier:
            observe(self.earlier, x, moment)

    def take(
        self, model: BayesianLWR, label: Label, usual_error: float, novelty: Novelty, in_spell: bool
    ) -> None:
        """Teach or examine the model on a label at unfamiliar inputs."""
        own, exam = self.marks, int(EXAM_SHARE * self.marks.lesson)
        self.earlier = self.earlier or copy.deepcopy(model)
        lessons, place = divmod(own.labels, own.lesson + exam)
        own.labels += 1
        if place < own.lesson:
            # A stray label is taught with no time, or the labels would seem to have become sparse.
            model._learn_estimate(label.x, label.y, label.moment if in_spell else None)
            own.squares = own.doubts = 0.0
            return
        answer = answer_for(ignore_labels(model), label)
        own.squares += min(abs(answer.error) / usual_error, SPIKE_SCALES) ** 2
        own.doubts += min(answer.mean_scale / novelty.scale, 1.0)
        is_passed = own.squares < exam * PASS_ERROR**2 or lessons + 1 == MOST_LESSONS
        if place + 1 == own.lesson + exam and is_passed:
            novelty.accept(own.doubts / exam, in_spell)
            self.end(model)

    def end(self, model: BayesianLWR) -> None:
        """Make the model the reference again."""
        ignore_labels(model)
        self.earlier, self.marks = None, Marks(self.marks.lesson)
