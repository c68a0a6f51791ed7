"""Adding up a replay's errors."""

import math
import operator
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from streamlwr.numeric.jit import Floats

from .columns import ByColumn, mask_of
from .fleet import Fleet
from .models import Model
from .prequential import BASELINES

PREDICTORS = ("prediction", *BASELINES)
# The rows of `row_scores`. A model that comes trained can be scored before the baselines can.
ROWS, SCORED, COVERED, SQUARED, ABSOLUTE, COMPARED = 0, 1, 2, slice(3, 6), slice(6, 9), 9
SCORES = 10


@dataclass
class Summary:
    """What a run found. A score is None if no row could be scored.

    With several targets, each has a summary in `targets`. This one then adds up their counts of
    labels, and has no scores.

    `learned` and `distrusted` are how far the model's own counts moved. One falls, and the other
    rises by as much, when the model changes its mind about an earlier run's rows.
    """

    rows: int  # Answered in this run
    skipped: int  # Passed over, as an earlier run had read them
    bad_lines: int  # Of a live feed
    learned: int  # Rows that went into the model
    distrusted: int  # Rows that it took for glitches, or is holding back as such
    blanked: int  # Absurd feature values that it took as unknown
    pending: int  # Labels that are not yet due
    scored: int
    left_out: int  # Of the scores, as their targets looked like glitches
    rmse: float | None
    mae: float | None
    coverage: float | None
    confidence_level: float
    baselines: dict[str, dict[str, float | None]]
    rows_per_second: float
    resumed_from: int | None  # None without a checkpoint
    time: str | None  # The column used as the time
    keys: int | None
    problems: list[str]
    model: Model | Fleet | None = field(repr=False)  # As the run left it
    targets: dict[str, "Summary"] = field(default_factory=dict)
    # For monitors: what they found in all runs so far, and how many are past their normal period
    events: list[dict[str, Any]] | None = None
    unfamiliar: list[dict[str, Any]] | None = None
    watching: int | None = None

    @property
    def fleet(self) -> Fleet | None:
        return self.model if isinstance(self.model, Fleet) else None

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        own = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "model"}
        for name in ("events", "unfamiliar", "watching") if self.events is None else ():
            del own[name]
        return own | {"targets": {name: one.to_dict() for name, one in self.targets.items()}}

    def __getitem__(self, name: str) -> Any:
        return self.to_dict()[name]

    @classmethod
    def of_all(cls, targets: dict[str, "Summary"]) -> "Summary":
        counts: dict[str, Any] = {
            name: sum(getattr(one, name) for one in targets.values())
            for name in ("learned", "distrusted", "blanked", "pending", "scored", "left_out")
        }
        counts |= dict.fromkeys(("rmse", "mae", "coverage", "model"))
        if all(one.events is not None for one in targets.values()):
            counts["watching"] = sum(one.watching or 0 for one in targets.values())
            for name, order in (("events", "raised_row"), ("unfamiliar", "start_row")):
                listed = (each for one in targets.values() for each in getattr(one, name))
                counts[name] = sorted(listed, key=operator.itemgetter(order))
        return replace(next(iter(targets.values())), **counts, baselines={}, targets=targets)


def row_scores(results: ByColumn) -> Floats:
    """[score, row]: what each row adds to the totals."""
    y, scored = results["y"], results["scored"] == 1
    covered = scored & (results["lower"] <= y) & (y <= results["upper"])
    errors = np.abs(y - np.array([results[name] for name in PREDICTORS]))
    counted = scored & ~np.isnan(errors)
    errors = np.where(counted, np.minimum(errors, 1e140), 0.0)  # So that their squares add up
    return np.array([mask_of(results, "shown"), scored, covered, *errors**2, *errors, counted[-1]])


def errors_of(totals: Floats) -> dict[str, dict[str, float | None]]:
    """RMSE and MAE by predictor."""
    counts = totals[[SCORED, COMPARED, COMPARED]].tolist()
    return {
        name: {"rmse": math.sqrt(squared / n) if n else None, "mae": absolute / n if n else None}
        for name, n, squared, absolute in zip(
            PREDICTORS, counts, totals[SQUARED].tolist(), totals[ABSOLUTE].tolist()
        )
    }


def coverage_of(totals: Floats) -> float | None:
    return float(totals[COVERED] / totals[SCORED]) if totals[SCORED] else None
