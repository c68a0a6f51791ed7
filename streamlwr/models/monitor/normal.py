"""A monitor's normal period: when it ends, and what the reference's errors are like in it."""

import copy
import math
from array import array
from dataclasses import dataclass, field

import numpy as np

from ...inputs.schema import Features
from ...numeric.jit import Records
from ..local import BayesianLWR
from .period import USUAL_ROWS, Period, Until
from .reference import ANSWER, Answer, Label, answer_for, ignore_labels, observe

LEAST_USUAL_ROWS = 300  # By default the period is shorter by what the model has learned already.
LEAST_ERRORS, KEPT_ERRORS = 25, 8192  # The guard may keep labels out, which then give none.
GROWTH = 1.5  # The earlier copy is renewed whenever the labels have grown by this factor.
TYPICAL_COPIES = 3  # The last ones. Those before knew too little for their errors to be typical.


@dataclass
class Progress(Period):
    observed: int = 0
    renewed: int = 0  # How many labels there were when the copy was last renewed,
    renewal: int = 1  # and will be at the next time


@dataclass
class NormalPeriod:
    """The model learns each label, while an `earlier` copy of it makes the errors.

    Those are like the errors to come: of a model that is no longer told the target.
    """

    progress: Progress = field(default_factory=Progress)
    answers: "array[float]" = field(default_factory=lambda: array("d"))  # ANSWERs, end to end
    earlier: BayesianLWR | None = None

    def reference(self, model: BayesianLWR, until: Until) -> BayesianLWR:
        """The copy that predicts. The first call sets how long the period lasts."""
        if self.earlier is None:
            self.earlier = ignore_labels(copy.deepcopy(model))
            self.progress.set_length(until, max(USUAL_ROWS - model.n_learned, LEAST_USUAL_ROWS))
        return self.earlier

    def is_over(self, label: Label) -> bool:
        """Whether this label is to be watched."""
        return self.progress.is_over(label.time) and len(self.typical_answers()) >= LEAST_ERRORS

    def observe(self, model: BayesianLWR, earlier: BayesianLWR, x: Features, moment: float) -> None:
        own = self.progress
        for each in (model, earlier):
            observe(each, x, moment)
        own.end = moment if 0 < own.rows == own.observed else own.end
        own.observed += 1

    def learn(self, model: BayesianLWR, earlier: BayesianLWR, label: Label) -> None:
        own, answer = self.progress, answer_for(earlier, label)
        model.learn_one(label.x, label.y, t=label.moment)
        observe(earlier, label.x, label.moment)
        if not answer.is_suspect:
            self.answers.extend(
                answer._replace(gap=math.inf) if own.labels == own.renewed else answer
            )
        own.note_label(label.time)
        if own.labels >= own.renewal:
            own.renewed, self.earlier = own.labels, ignore_labels(copy.deepcopy(model))
            own.renewal += min(math.ceil((GROWTH - 1) * own.labels), KEPT_ERRORS)
            del self.answers[: -KEPT_ERRORS * len(answer)]

    def typical_answers(self) -> Records:
        typical = min(int(self.progress.labels * (1 - GROWTH**-TYPICAL_COPIES)), KEPT_ERRORS)
        return np.frombuffer(self.answers[-typical * len(Answer._fields) :], ANSWER)
