"""The Python side of the self-tuning model: upkeep between runs of its compiled code."""

import contextlib
import copy
import datetime as dt
import math
from collections.abc import Iterator

import numpy as np

from ...bayes.posterior import Posterior
from ...bayes.priors import Prior
from ...inputs.schema import Schema
from ...kdtree.capacity import blank_column
from ...kdtree.knowledge import Rows, cells_of, rows_of, unstored_rows
from ...numeric.jit import Floats, Ints
from ...numeric.pinning import Pinned
from ..engine import Engine
from ..parts import Saved, restored
from .admission import OUTLASTING
from .answers import bands_of, future_of, posterior_of
from .guard import CALM_ROWS, REVIEWS, WARM_UP, WITNESSES
from .options import OPTIONS, PARTS, beliefs_of
from .relearning import observed_rows, part, relearn
from .reshaping import blank, check, widened, with_dynamics, with_room
from .review import GROSS, Finding, early_glitches, judge_episode, opening_burst
from .run import MODEL, describe, run
from .state import Scratch, State, inputs_of, new_scratch, new_state

MEMORY = 12.0  # Half-lives after which a row is dropped, so that it cannot crowd out live ones


class AdaptiveEngine(Engine):
    layout, entry = MODEL, staticmethod(run)
    state: State
    scratch: Scratch
    observes = True
    _sources: Ints | None = None

    def __init__(
        self,
        degree: int,
        prior: Prior | None,
        half_life: float | dt.timedelta | None,
        max_points: int | None,
        memory: float | dt.timedelta | None,
        bounds: tuple[float | None, float | None] | None,
        guard: bool,
    ) -> None:
        super().__init__(Schema((), degree, marks_absence=True), half_life, max_points, MEMORY)
        self.state, self.prior, self.screens_glitches = new_state(self.schema), prior, guard
        in_seconds = isinstance(memory, dt.timedelta)
        length = memory.total_seconds() if isinstance(memory, dt.timedelta) else memory
        given = [
            math.nan if value is None else value for value in (length, *(bounds or (None,) * 2))
        ]
        options = degree, guard, given[0], in_seconds, *given[1:], *[True] * len(PARTS)
        self.options = np.array([options], OPTIONS)

    @property
    def distrusted(self) -> int:
        return int(self.state.guard.counts["distrusted"][0])

    @property
    def blanked(self) -> int:
        return int(self.state.guard.counts["blanked"][0])

    @property
    def sources(self) -> Ints:
        return self.schema.sources if self._sources is None else self._sources

    @contextlib.contextmanager
    def unguarded(self, sources: Ints) -> Iterator[None]:
        """For steps whose rows are in other columns, and are trusted."""
        options, self.options = self.options, self.options.copy()
        self.options["guard"], self._sources = False, sources
        self.drop_scratch()
        yield
        self.options, self._sources = options, None
        self.drop_scratch()

    def new_scratch(self) -> Scratch:
        return new_scratch(self.schema, self.options.copy(), beliefs_of(self.prior, self.schema))

    future, bands = staticmethod(future_of), staticmethod(bands_of)

    def posterior(self, steps: Pinned) -> Posterior:
        self.run(steps, 0, 1)
        if (has_rows := self.arrivals > 0) and self._pinned:
            describe(self._pinned.descriptors, steps.descriptors)
        return posterior_of(self.schema, self.scratch, steps.value, has_rows)

    def upkeep(self) -> None:
        guard = self.state.guard
        if guard.counts["review"][0]:
            self._review()
        elif self.scratch.moment["is_first"][0]:
            self.state = with_dynamics(self.state)
        elif roomier := with_room(self.state):
            self.state = roomier
        elif not self._ready_columns(guard.rows[guard.queue[guard.counts["done"][0]]]):
            super().upkeep()

    def _ready_columns(self, row: Floats) -> bool:
        """Mark a feature's first gap, or put its first reading in the rows that lacked one."""
        guard = self.state.guard
        for column in inputs_of(self.schema):
            if math.isnan(row[column]):
                if not self.schema.markers[column]:
                    self._add_marker(column)
                    return True
            elif self.arrivals and not guard.known[column] and guard.low[column] != row[column]:
                blank_column(self.tree, column, row[column])
                blank(self.state, column, row[column])
                self.drop_scratch()
                return True
        return False

    def _add_marker(self, column: int) -> None:
        self.extend(self.schema.with_marker(column), [0.0])

    def extend(self, schema: Schema, fills: list[float]) -> None:
        # A first value may be a glitch, so it reaches the earlier rows only once it is trusted.
        new = schema.columns[len(self.schema.columns) :]
        super().extend(schema, [0.0 if c.numeric else fill for c, fill in zip(new, fills)])

    def widened_state(self, schema: Schema, fills: Floats) -> State:
        return widened(self.state, schema, fills, self.options[0], self.arrivals)

    def _review(self) -> None:
        guard, findings = self.state.guard, list[Finding | None]()
        guard.counts["review"] = 0
        for column in np.flatnonzero(guard.known == WARM_UP).tolist():
            findings.append(early_glitches(int(column), guard.early[:, column]))
            guard.known[column] += 1
        features = np.flatnonzero(self.schema.markers >= 0)[1:]
        for column in (c for c in (0, *inputs_of(self.schema)) if guard.known[c] in REVIEWS[1:]):
            guard.known[column] += 1
            # Copying out the rows is worth it only if the range dwarfs that of the latest ones.
            latest = self.state.running.last_row[column]
            if guard.high[column] - guard.low[column] > GROSS * abs(np.nan_to_num(latest)):
                findings.append(opening_burst(int(column), rows_of(self.tree), features))
        episodes = guard.episodes
        is_over = episodes["calm"] >= CALM_ROWS
        is_over |= self.arrivals >= OUTLASTING * (episodes["start"] + CALM_ROWS)
        for column in np.flatnonzero(is_over & (episodes["start"] > 0)).tolist():
            findings.append(judge_episode(column, episodes[column], rows_of(self.tree), features))
            episodes["start"][column] = episodes["calm"][column] = 0
        if found := [finding for finding in findings if finding]:
            self._undo(found)

    def _undo(self, findings: list[Finding]) -> None:
        for column in sorted({finding.column for finding in findings} - {0}):
            if not self.schema.markers[column]:
                self._add_marker(column)
        old, rows, cells, observed = (
            self.state.guard,
            rows_of(self.tree),
            cells_of(self.tree),
            observed_rows(self),
        )
        counts, markers = old.counts[0], self.schema.markers
        for finding in findings:
            column, before = finding.column, len(rows.values) + cells.counts.sum()
            is_bad = finding.covers(rows.values[:, column])
            cells = part(cells, ~finding.covers(cells.mean[:, column]))
            if column:
                was_known = (
                    rows.values[:, markers[column]] == 0 if markers[column] < len(markers) else True
                )
                counts["blanked"] += np.count_nonzero(is_bad & was_known)
                rows.values[is_bad, column] = np.nan
                observed[0][finding.covers(observed[0][:, column]), column] = np.nan
            else:
                rows = part(rows, ~is_bad)
            dropped = before - len(rows.values) - cells.counts.sum()
            counts["distrusted"] += dropped
            self.tree.header["arrivals"] -= dropped
        relearn(self, rows, cells, observed)
        new = self.state.guard
        old.low[:], old.high[:], old.early[:] = new.low, new.high, new.early
        old.known[:] = new.known + (new.known == WARM_UP)
        self.state = self.state._replace(guard=old)

    def held_rows(self) -> Rows:
        guard = self.state.guard
        places = np.flatnonzero(guard.weights[:WITNESSES])
        places = places[np.argsort(guard.offered_at[places, 0])]
        return unstored_rows(guard.rows[places], guard.weights[places], guard.times[places])

    def restore(self, saved: Saved) -> None:
        is_clocked = len(saved.state.get("dynamics.linear.mean", ())) > 0
        self.state, still_new = restored(new_state(self.schema, is_clocked), saved)
        if still_new:
            self._warm(saved, still_new)
        check(self.state)

    def _warm(self, saved: Saved, parts: set[str]) -> None:
        twin = copy.copy(self)
        relearn(twin, saved.rows, saved.cells, observed_rows(self))
        self.state = self.state._replace(**{name: getattr(twin.state, name) for name in parts})
        if self.state.history.clock["rows"][0]:
            self.state = with_dynamics(self.state)
        old, new = saved.format1.get("heads.calibration"), self.state.horizons.calibrations[0]
        if old is not None and old["seen"][0] > 2 * new["seen"]:  # Most rows were not seen again.
            new["seen"], new["size"] = old["seen"][0], old["size"][0]
        if "guard" not in parts:
            return
        guard, held = self.state.guard, part(saved.held, slice(-WITNESSES, None))
        n = len(held.values)
        guard.known[guard.known == WARM_UP] += 1
        guard.counts["distrusted"], guard.counts["offered"] = (
            saved.distrusted,
            self.arrivals + saved.distrusted,
        )
        guard.rows[:n], guard.weights[:n], guard.times[:n] = held.values, held.weights, held.times
        guard.witnesses[:n, 0], guard.next_place[0] = held.values[:, 0], n % WITNESSES
        guard.offered_at[:n, 0] = guard.counts["offered"][0] - np.arange(n)[::-1]
