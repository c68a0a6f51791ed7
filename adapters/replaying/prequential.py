"""Test-then-train for one model: each row is predicted, and learned once its label is due."""

import contextlib
import math
from collections import Counter
from typing import Any, Literal, NamedTuple

import numpy as np

from streamlwr import Regime
from streamlwr.inputs.batch import Action, BadRow, Batch, Text
from streamlwr.inputs.frames import feature_of
from streamlwr.inputs.limits import LARGEST
from streamlwr.inputs.schema import Code
from streamlwr.models import turns
from streamlwr.models.monitor import PlantMonitor
from streamlwr.numeric.jit import Floats, Ints

from ..logs.names import is_listed
from ..logs.roles import FEATURE
from .columns import ByColumn, appended, mask_of, taken
from .lengths import is_time
from .models import Model, regressor_of

Results = dict[str, Floats]  # By column, each with a value for every row
BASELINES = turns.RESULTS[turns.RUNNING_MEAN :]


class Schedule(NamedTuple):
    delay: float  # Until a label arrives: in rows, or in seconds
    lead: float  # How much later still a forecast may use it
    by_time: bool
    clock: Literal["time", "rows", "none"]  # What the model is told of a row's time
    level: float  # Of the intervals
    learns: bool
    is_live: bool  # A bad row is then passed over, and stops nothing.
    categories: tuple[str, ...] = ()  # As --categories has them
    explained: tuple[str, ...] | None = None  # The features, if predictions are to be explained


def explanation_columns(features: tuple[str, ...] | None) -> list[str]:
    return [] if features is None else ["start", *(f"part_{name}" for name in features), "recent"]


class Progress(NamedTuple):
    """All that a player knows beside its model."""

    rows: int = 0
    time: float = -math.inf  # Of the last row that had one
    labels: int = 0  # That the baselines have had, with their total and the last of them
    total: float = 0.0
    last: float = math.nan
    waiting: ByColumn | None = None  # Rows whose labels are not yet `due`

    @property
    def pending(self) -> int:
        return len(self.waiting["due"]) if self.waiting else 0


class Player:
    """A model, the labels that it is still waiting for, and two baselines under the same delay."""

    def __init__(self, model: Model, schedule: Schedule, progress: Progress | None = None) -> None:
        self.model, self.schedule, self.progress = model, schedule, progress or Progress()
        self.tally: Counter[str] = Counter()  # How far the model's counts have moved
        self.faults: list[BadRow] = []  # The rows that were passed over
        self.begun: list[Regime] = []  # The regimes that the model has come to believe

    def play(self, rows: ByColumn) -> Results:
        """Takes row, y, t and the features; joins add shown, counts, arrives, passed."""
        n, before, waiting = len(rows["row"]), self.progress, self.progress.waiting
        if self.schedule.explained is not None and n > 1:  # Each before the next is observed
            each = [self.play(taken(rows, slice(at, at + 1))) for at in range(n)]
            return {name: np.concatenate([one[name] for one in each]) for name in each[0]}
        shown, counts = mask_of(rows, "shown"), mask_of(rows, "counts")
        numbers, t = before.rows + shown.cumsum(), rows["t"]
        clock, due = self._clock(rows, numbers)
        if "passed" in rows:  # Old rows follow, and will not be played to bring these labels due.
            due = np.where((due if self.schedule.by_time else t) < rows["passed"], -np.inf, due)
        if self.schedule.clock != "time":
            t = numbers - 1.0 if self.schedule.clock == "rows" else np.full(n, np.nan)
        own = {"row": rows["row"], "y": rows["y"], "t": t, "due": due, "left_out": np.zeros(n)}
        table = own | {name: rows[name] for name in rows if name.startswith(FEATURE)}
        table |= {"number": rows["number"]} if "number" in rows else {}
        if waiting is not None:
            table = appended(waiting, table)

        is_labelled = ~np.isnan(table["y"]) & self.schedule.learns
        is_labelled[before.pending :] &= counts
        steps = turns.in_order(clock, shown & ~np.isnan(t), table["due"], is_labelled)
        explanation = self._explain(rows, t)
        results = self._run(table, *steps, counts) | explanation
        if n:
            time = float(clock[-1]) if self.schedule.by_time else before.time
            self.progress = self.progress._replace(rows=int(numbers[-1]), time=time)
        self.tally["left_out"] += int(np.count_nonzero(results["left_out"][counts]))
        return results

    def finish(self) -> None:
        """No run will follow, so the labels still on their way arrive."""
        if (table := self.progress.waiting) is not None:
            steps = np.argsort(table["due"], kind="stable")
            self._run(table, steps, np.full(len(steps), Action.LEARN), steps[:0], np.zeros(0, bool))

    def _explain(self, rows: ByColumn, t: Floats) -> Results:
        """Of a lone row. If it is invalid, playing it says so."""
        if (names := self.schedule.explained) is None:
            return {}
        numbers = np.full((len(names) + 2, len(t)), np.nan)
        x = {
            name.removeprefix(FEATURE): cells[0]
            if isinstance(cells, np.ndarray)
            else cells[0].as_py()
            for name, cells in rows.items()
            if name.startswith(FEATURE) and len(t)
        }
        if len(t) and self.model.n_learned:
            with contextlib.suppress(TypeError, ValueError):
                why = regressor_of(self.model).explain(x, t[0])
                numbers[:, 0] = why.start, *(why.parts.get(n, 0.0) for n in names), why.recent
        return dict(zip(explanation_columns(names), numbers))

    def _clock(self, rows: ByColumn, numbers: Ints) -> tuple[Floats, Floats]:
        """The clock at each row, and the reading at which its label is due."""
        delay, lead = self.schedule.delay, self.schedule.lead
        if not self.schedule.by_time:
            clock = numbers.astype(float)
            return clock, clock + (delay + lead + 1 if delay or lead else -np.inf)
        times = np.concatenate(([self.progress.time], rows["t"]))
        latest = np.maximum.accumulate(np.where(np.isnan(times), 0, np.arange(len(times))))
        clock = times[latest[1:]]  # A row without a time stands at the one before.
        arrives = rows.get("arrives", np.nan)
        return clock, np.where(np.isnan(arrives), clock + delay, np.fmax(arrives, clock)) + lead

    def _run(
        self, table: ByColumn, steps: Ints, actions: Ints, later: Ints, counts: turns.Flags
    ) -> Results:
        """Take the steps, and leave the rows `later` waiting. `counts` is of the new rows."""
        features: dict[Any, Any] = {
            name.removeprefix(FEATURE): values
            if isinstance(values, np.ndarray)
            else feature_of(values, name)
            for name, values in table.items()
            if name.startswith(FEATURE)
        }
        for name, values in features.items():
            if isinstance(values, Text) and is_listed(name, self.schedule.categories):
                features[name] = values._replace(categories=[*map(Code, values.categories)])
        targets = table["y"].copy()
        batch = Batch(features, targets, np.ones(len(targets)), table["t"], table.get("number"))
        before, is_sound = self._counts(), np.ones(len(targets), bool)
        # Someone may be waiting. A lone label begins a regime only by bearing out distrusted ones.
        has_several = np.count_nonzero(actions == Action.LEARN) > 1
        known = self._regimes() if has_several or before["distrusted"] else {}
        while True:
            try:
                self._try_out(batch, later[later >= self.progress.pending])
                answers = self.model.prequential(batch, steps, actions, self.schedule.level)
                break
            except BadRow as bad:
                batch = self._pass_over(bad, batch, is_sound, int(table["row"][bad.row]))
                is_kept = is_sound[steps] & ~(np.isnan(targets[steps]) & (actions == Action.LEARN))
                steps, actions = steps[is_kept], actions[is_kept]
                later = later[~np.isnan(targets[later])]
        for name, count in self._counts().items():
            self.tally[name] += count - before[name]
        if has_several or self.model.n_distrusted < before["distrusted"]:
            self.begun += [new for began, new in self._regimes().items() if began not in known]

        is_informed = before["learned"] + before["distrusted"] > 0
        is_informed |= isinstance(self.model, PlantMonitor)  # It needs no label.
        columns = np.empty((turns.FIRST_ANSWER + len(answers), len(counts)))
        left_out, was = np.array(table["left_out"], float), self.progress
        labels, total, last = turns.account(
            steps,
            actions,
            np.array(answers),
            answers._fields.index("suspect"),
            answers._fields.index("average") if "average" in answers._fields else 0,
            is_informed,
            targets,
            left_out,
            counts.copy(),
            was.labels,
            was.total,
            was.last,
            columns,
        )
        waiting = taken(table | {"left_out": left_out}, later) if len(later) else None
        self.progress = Progress(was.rows, was.time, labels, total, last, waiting)
        results = dict(zip((*turns.RESULTS, *answers._fields), columns))
        results = {name: results[name] for name in results if name not in ("suspect", "average")}
        results["prediction"], results["y"] = results.pop("mu"), targets[was.pending :]
        return results

    def _try_out(self, batch: Batch, later: Ints) -> None:
        """A label that cannot be learned is refused as it comes, and not in some later run."""
        if not len(later):
            return
        numbers = [batch.targets, *(v for v in batch.features.values() if not isinstance(v, Text))]
        odd = (np.abs([values[later] for values in numbers]) > LARGEST).any(axis=0)
        odd |= np.isnan(batch.times[later]) & is_time(regressor_of(self.model).half_life)
        if odd.any():
            self.model.clone().prequential(batch, later[odd], Action.LEARN)

    def _pass_over(self, bad: BadRow, batch: Batch, is_sound: np.ndarray, row: int) -> Batch:
        """Try again without the row's label and, if that is not enough, without the row."""
        if not self.schedule.is_live or not is_sound[bad.row]:
            raise BadRow(row, bad.cause) from None
        if not self.faults or self.faults[-1].row != row:
            self.faults.append(BadRow(row, bad.cause))
        if not np.isnan(batch.targets[bad.row]):
            batch.targets[bad.row] = np.nan
            return batch
        is_sound[bad.row] = False
        features = {
            name: values if isinstance(values, Text) else np.where(is_sound, values, np.nan)
            for name, values in batch.features.items()
        }
        return batch._replace(features=features, times=np.where(is_sound, batch.times, np.nan))

    def _regimes(self) -> dict[int, Regime]:
        """Those after the first that are believed, by their beginnings."""
        regimes: tuple[Regime, ...] = getattr(self.model, "regimes", ())
        return {regime.began: regime for regime in regimes[1:] if regime.status != "distrusted"}

    def _counts(self) -> dict[str, int]:
        model = self.model
        return {
            "learned": model.n_learned,
            "distrusted": model.n_distrusted,
            "blanked": model.n_blanked,
            "turns": getattr(model, "n_turns", 0),
        }
