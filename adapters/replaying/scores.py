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
LOG_LOSS, SCORES = 10, 11
SCORED_AT_ONCE = 256
_SCORED_BY = ("y", "scored", "lower", "upper", *PREDICTORS)


@dataclass
class Summary:
    """What `replay` found. `--json` prints the same, and `summary[name]` reads it that way.

    Attributes
    ----------
    rows, skipped, bad_lines
        The rows answered in this run; those passed over as an earlier run had read them; and a live
        feed's lines that could not be used.
    learned, distrusted, blanked
        How far the model's `n_learned`, `n_distrusted` and `n_blanked` moved. One of the first two
        falls when the model changes its mind about an earlier run's rows.
    pending
        Labels that are not yet due.
    scored, left_out
        The rows that were scored, and those that were not as their targets looked like glitches.
    rmse, mae, coverage, confidence_level
        The errors, and the share of targets inside the intervals at that level. A score is None if
        no row could be scored.
    family, log_loss
        The model's family, and the mean of minus the log of the probability or density that it gave
        each target. Both are None for a model without one, and for a monitor.
    baselines
        The "rmse" and "mae" of the "running mean" and the "last target", under the same delay.
    rows_per_second, resumed_from
        The rate, and the rows that a checkpoint had done already (None without one).
    time, keys
        The column used as the time, and how many of a fleet's keys had rows.
    problems
        Damage to the log, in words.
    model
        The model or fleet, as the run left it.
    targets
        With several targets, the summary of each. This one then adds up their counts, and has no
        scores.
    totals
        With `total`: for each "key" and "period", its "rows", "expected" sum and "margin";
        and the "actual" sum, its "difference" from that, and the "lower" and "upper" ends of this.
    events, unfamiliar, watching
        What monitors found in all runs so far, and how many of them are past their normal period.
    silent
        For monitors: each key whose target had stopped coming by the end of this run.

    Examples
    --------
    >>> import pyarrow as pa
    >>> from streamlwr.adapters import replay
    >>> summary = replay(pa.table({"load": [1, 2, 3], "y": [2, 4, 6]}), target="y")
    >>> summary.rows, summary["scored"], summary.baselines["last target"]["mae"]
    (3, 2, 2.0)
    """

    rows: int
    skipped: int
    bad_lines: int
    learned: int
    distrusted: int
    blanked: int
    pending: int
    scored: int
    left_out: int
    rmse: float | None
    mae: float | None
    coverage: float | None
    confidence_level: float
    baselines: dict[str, dict[str, float | None]]
    rows_per_second: float
    resumed_from: int | None
    time: str | None
    keys: int | None
    problems: list[str]
    model: Model | Fleet | None = field(repr=False)
    family: str | None = None
    log_loss: float | None = None
    targets: dict[str, "Summary"] = field(default_factory=dict)
    totals: list[dict[str, Any]] | None = None
    events: list[dict[str, Any]] | None = None
    unfamiliar: list[dict[str, Any]] | None = None
    watching: int | None = None
    silent: list[dict[str, Any]] | None = None

    @property
    def fleet(self) -> Fleet | None:
        """`model` if it is a fleet, and otherwise None."""
        return self.model if isinstance(self.model, Fleet) else None

    def to_dict(self) -> dict[str, Any]:
        """Returns what `--json` prints.

        >>> import pyarrow as pa
        >>> from streamlwr.adapters import replay
        >>> replay(pa.table({"load": [1, 2, 3], "y": [2, 4, 6]}), target="y").to_dict()["learned"]
        3
        """
        own = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "model"}
        for name in ("events", "unfamiliar", "watching", "silent") if self.events is None else ():
            del own[name]
        if self.totals is None:
            del own["totals"]
        return own | {"targets": {name: one.to_dict() for name, one in self.targets.items()}}

    def __getitem__(self, name: str) -> Any:
        return self.to_dict()[name]


def summary_of_all(targets: dict[str, Summary]) -> Summary:
    counts: dict[str, Any] = {
        name: sum(getattr(one, name) for one in targets.values())
        for name in ("learned", "distrusted", "blanked", "pending", "scored", "left_out")
    }
    counts |= dict.fromkeys(("rmse", "mae", "coverage", "log_loss", "model", "totals"))
    if all(one.events is not None for one in targets.values()):
        counts["watching"] = sum(one.watching or 0 for one in targets.values())
        for name in ("events", "unfamiliar", "silent"):
            order = "raised_row" if name == "events" else "start_row"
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
    losses = np.where(scored, np.minimum(results.get("log_loss", 0.0), 1e140), 0.0)
    shown = mask_of(results, "shown")
    return np.array([shown, scored, covered, *errors**2, *errors, counted[-1], losses])


class Totals:
    """The sums of one target's `row_scores`. Lone live rows are scored a few hundred at a time."""

    def __init__(self) -> None:
        self.rows = 0
        self._sums, self._waiting = np.zeros(SCORES), list[ByColumn]()
        self._unscored = 0

    def add(self, results: ByColumn) -> None:
        shown = mask_of(results, "shown")
        self.rows += int(np.count_nonzero(shown))
        self._unscored += len(shown) or 1
        own = {"shown": shown, "log_loss": results.get("log_loss", shown * 0.0)}
        self._waiting.append({name: results[name] for name in _SCORED_BY} | own)
        if self._unscored >= SCORED_AT_ONCE:
            self.sums()

    def sums(self) -> Floats:
        if parts := self._waiting:
            joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
            self._sums += row_scores(joined).sum(axis=1)
            self._waiting, self._unscored = [], 0
        return self._sums


def errors_of(totals: Floats) -> dict[str, dict[str, float | None]]:
    """RMSE and MAE by predictor."""
    counts = totals[[SCORED, COMPARED, COMPARED]].tolist()
    return {
        name: {"rmse": math.sqrt(squared / n) if n else None, "mae": absolute / n if n else None}
        for name, n, squared, absolute in zip(
            PREDICTORS, counts, totals[SQUARED].tolist(), totals[ABSOLUTE].tolist()
        )
    }


def mean_of(totals: Floats, score: int) -> float | None:
    """Over the scored rows."""
    return float(totals[score] / totals[SCORED]) if totals[SCORED] else None
