"""A monitor's normal period: when it ends, and what the reference's errors are like in it."""

import copy
import datetime as dt
import math
from collections.abc import Iterator

import numpy as np

from ..inputs.schema import to_number
from ..numeric.jit import Floats, Records
from .local import BayesianLWR
from .monitor_steps import LEARN, OBSERVE, Steps
from .monitor_watch import ANSWER

USUAL_ROWS, LEAST_USUAL_ROWS = 1000, 300  # By default, less what the model has learned already
LEAST_LABELS = 50  # The period goes on until it has had these.
KEPT_ERRORS = 8192
GROWTH = 1.5  # The earlier copy is renewed whenever the labels have grown by this factor.
TYPICAL_COPIES = 3  # The last ones. Those before knew too little for their errors to be typical.
PROGRESS = np.dtype(
    [
        ("rows", "i8"),  # How many are normal, unless it goes by time
        ("end", "f8"),  # The time of the first row after those
        ("observed", "i8"),
        ("labels", "i8"),
        ("renewed", "i8"),  # How many labels there were when the copy was last renewed,
        ("renewal", "i8"),  # and will be at the next time
    ]
)


class NormalPeriod:
    """The model learns each label, while an `earlier` copy of it makes the errors.

    Those are like the errors to come: of a model that is no longer told the target.
    """

    def __init__(self) -> None:
        self.progress = np.array([(0, math.inf, 0, 0, 0, 1)], PROGRESS)
        self.answers = np.zeros(0, ANSWER)
        self.earlier: BayesianLWR | None = None

    def count(self, steps: Steps, until: int | dt.date | None, model: BayesianLWR) -> int:
        """How many of the steps come before the first label that is to be watched."""
        own, is_label, times = self.progress[0], steps.actions == LEARN, steps.answers["time"]
        labels = own["labels"] + np.cumsum(is_label)
        if isinstance(until, dt.date):
            if (is_label & (labels == 1) & np.isnan(times)).any():
                raise ValueError("normal_until is a time, so the rows need their times")
            is_late = times >= to_number(until, "normal_until")
        else:
            usual = max(USUAL_ROWS - model.n_learned, LEAST_USUAL_ROWS)
            own["rows"] = own["rows"] or until or usual
            # A label that comes late is still normal if its row was.
            observed = times[steps.actions == OBSERVE]
            if 0 <= (left := own["rows"] - own["observed"]) < len(observed):
                own["end"] = observed[left]
            own["observed"] += len(observed)
            is_late = (labels > own["rows"]) | (times >= own["end"])
        is_watched = is_label & is_late & (labels > LEAST_LABELS)
        return int(is_watched.argmax()) if is_watched.any() else len(steps)

    def learn(self, steps: Steps, model: BayesianLWR, level: float) -> Iterator[Floats]:
        """Take the steps, and give their predictions as `Steps.play` does."""
        own = self.progress[0]
        while len(steps):
            self.earlier = self.earlier or copy.deepcopy(model)
            part, steps = steps.split(own["renewal"] - own["labels"])
            answers = part.what_if(self.earlier, with_scales=True)
            found, answers["error"], is_suspect = part.play(self.earlier, level)
            part.teach(model)
            answers["gap"][: int(own["labels"] == own["renewed"])] = math.inf
            own["labels"] += len(answers)
            self.answers = np.concatenate([self.answers, answers[~is_suspect]])[-KEPT_ERRORS:]
            if own["labels"] >= own["renewal"]:
                own["renewed"], self.earlier = own["labels"], copy.deepcopy(model)
                own["renewal"] += min(math.ceil((GROWTH - 1) * own["labels"]), KEPT_ERRORS)
            yield found

    def typical_answers(self) -> Records:
        return self.answers[-int(self.progress["labels"][0] * (1 - GROWTH**-TYPICAL_COPIES)) :]
