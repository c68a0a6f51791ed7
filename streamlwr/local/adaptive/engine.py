"""The Python side of the self-tuning model: upkeep between runs of its kernel."""

import datetime as dt

import numpy as np

from ...bayes.posterior import Posterior
from ...inputs.schema import Schema
from ...kdtree.capacity import blank_column, emptied
from ...kdtree.knowledge import Rows, unstored_rows
from ...numeric.checks import require
from ...numeric.jit import Floats
from ...numeric.pinning import Pinned, arrays
from ..engine import Engine
from ..parts import Saved, filled
from ..steps import STEPS, Steps, new_steps
from .describe import describe
from .run import MODEL, run
from .screen import FIRST_VALUES, STUCK_ROWS, WARM_UP, early_glitches
from .state import Scratch, State, new_scratch, new_state

MEMORY = 12.0  # Half-lives after which a row is dropped, so that it cannot crowd out live ones


class TunedEngine(Engine):
    layout, kernel = MODEL, staticmethod(run)
    state: State
    screens_glitches = True

    def __init__(
        self, degree: int, half_life: float | dt.timedelta | None, max_points: int | None
    ) -> None:
        super().__init__(Schema((), degree, marks_absence=True), half_life, max_points, MEMORY)
        self.state = new_state(1, degree)

    @property
    def distrusted(self) -> int:
        queue = self.state.screen.queue[0]
        return int(queue["distrusted"] + queue["held"])

    def new_scratch(self) -> Scratch:
        return new_scratch(len(self.tree.metric), self.tree.moments.pairs)

    def upkeep(self) -> None:
        due = int(self.state.screen.queue["review_due"][0])
        if due == FIRST_VALUES:
            self._review_first_values()
        elif due:
            self._wake(-due)
        else:
            super().upkeep()

    def posterior(self, steps: Pinned) -> Posterior:
        self.run(steps, 0, 1)
        return describe(self.schema, self.tree, self.state, self.scratch, steps.value)

    def widened_state(self, schema: Schema, fills: Floats) -> State:
        state = new_state(1 + len(schema.columns), schema.degree)
        for (_, new), (_, old) in zip(arrays(state), arrays(self.state)):
            new[tuple(map(slice, old.shape))] = old
        for column, fill in enumerate(fills, len(self.tree.metric)):
            _blank(state, column, fill)
            state.screen.rows[:, column] = state.screen.early[:, column] = fill
            state.screen.first_rows[:, column] = fill
            state.last_row[column] = np.nan
            if not schema.columns[column - 1].numeric or fill == 0:
                state.screen.known[column] = min(self.tree.header["arrivals"][0], WARM_UP + 1)
        return state

    def held_rows(self) -> Rows:
        screen = self.state.screen
        at = slice(screen.queue["done"][0], screen.queue["held"][0])
        return unstored_rows(screen.rows[at], screen.weights[at], screen.times[at])

    def restore(self, saved: Saved) -> None:
        super().restore(saved)
        if saved.format1:
            parts = zip(State._fields, self.state)
            self.state = State(*(filled(part, saved.format1, name) for name, part in parts))
        state = self.state
        queue, progress = state.screen.queue[0], state.progress[0]
        require(0 <= queue["done"] <= queue["released"] <= queue["held"] <= STUCK_ROWS, "queue")
        require(queue["done"] < queue["released"] or queue["released"] == 0, "queue")
        require(queue["released"] or queue["held"] < STUCK_ROWS, "queue")
        require(0 <= state.heads.clock["labels"][0] <= progress["scored"], "counts")
        require(progress["degree"] == self.schema.degree, "degree")
        require(state.screen.known >= 0, "counts")
        require(np.isfinite(state.heads.labels["time"]), "times")

    def _review_first_values(self) -> None:
        """Undo a glitch that came before there was anything to compare it with."""
        screen = self.state.screen
        screen.queue["review_due"] = 0
        glitches = {
            int(column): found
            for column in np.flatnonzero(screen.known == WARM_UP)
            if len(found := early_glitches(screen.early[:, column]))
        }
        screen.known[screen.known == WARM_UP] += 1
        if glitches and self.tree.header["arrivals"][0] == WARM_UP:
            self._start_again(np.unique(np.concatenate(list(glitches.values()))))
            return
        for column, found in glitches.items():
            typical = float(np.median(np.delete(screen.early[:, column], found)))
            self._refill(column, typical)
            screen.queue["distrusted"] += len(found)

    def _wake(self, column: int) -> None:
        """Replace the error code that has filled a column by its first reading."""
        screen = self.state.screen
        self._refill(column, float(screen.rows[screen.queue["done"][0], column]))
        self.scratch.reading["valid"] = screen.queue["review_due"] = screen.known[column] = 0

    def _refill(self, column: int, value: float) -> None:
        blank_column(self.tree, column, value)
        _blank(self.state, column, value)

    def _start_again(self, dropped: np.ndarray) -> None:
        screen = self.state.screen
        steps = new_steps(WARM_UP, len(self.tree.metric))
        steps.rows[:], steps.requests["learn"] = screen.first_rows, True
        steps.requests["weight"], steps.requests["time"] = screen.first_weights, screen.first_times
        steps = Steps(*(np.delete(array, dropped, axis=0) for array in steps))
        self.tree = emptied(self.tree)
        self.state = new_state(len(self.tree.metric), self.schema.degree)
        self.state.screen.queue["distrusted"] = screen.queue["distrusted"] + len(dropped)
        self.run(STEPS.pin(steps), 0, len(steps.rows))


def _blank(state: State, column: int, value: float) -> None:
    """Make a column read as if it had always held one value."""
    drift, term = state.drift, column + 1
    state.screen.low[column] = state.screen.high[column] = value
    drift.rows[column] = drift.moments.mean[0, term] = value
    drift.trends[:, term] = drift.moments.cov[0, term] = drift.moments.cov[0, :, term] = 0.0
    drift.factor[column] = drift.factor[:, column] = 0.0
