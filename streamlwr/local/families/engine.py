"""The self-tuning model's engine, with a family's forecasts in the place of its own."""

import datetime as dt
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ...bayes.distributions import Distribution
from ...bayes.posterior import Posterior
from ...bayes.predictive import KNOTS
from ...inputs.schema import Schema
from ...numeric.checks import require
from ...numeric.jit import Floats, Records
from ...numeric.pinning import Pinned, copied
from ..adaptive.engine import MEMORY, AdaptiveEngine
from ..adaptive.state import AS_GIVEN, State
from ..parts import Saved, filled
from ..steps import FORECAST, LEARN, PREDICT, STEPS, Steps
from .answers import bands_of, future_of, log_losses_of, posterior_of
from .blending import SPREAD
from .glm import fit_glm
from .kinds import BINARY, COUNT, FAMILIES, LIFTED_ZERO, TARGETS, is_outside, stand_ins
from .run import WORKER, Family, new_family, new_worker, run
from .slopes import blended_slopes
from .terms import design_of, terms_for
from .waiting import new_waiting, padded, with_room

MOST_ROWS = 16_384  # That the GLM is fitted to,
REFITS = 5  # each time that one in so many is new
_KNOTS, _LOG_SCALE = (FORECAST.fields[name][1] // 8 for name in ("knots", "log_scale"))  # type: ignore[index]


class FamilyEngine(AdaptiveEngine):
    """The local model learns the 0s and 1s as they are, and other targets on a log scale."""

    versions, has_family = AdaptiveEngine.versions | {"family": 1}, True
    _worker: Pinned | None = None
    _is_local = False  # While the local model is asked alone

    def __init__(
        self,
        family: str,
        degree: int,
        half_life: float | dt.timedelta | None,
        max_points: int | None,
        memory: float | dt.timedelta | None,
        guard: bool,
    ) -> None:
        self.kind = FAMILIES.index(family)
        bounds = (-math.inf, math.inf) if self.kind == BINARY else None  # The link does their job.
        super().__init__(degree, None, half_life, max_points, memory, bounds, guard)
        self.family = new_family(self.kind)
        self.options["splits"] = self.state.regimes.summaries["is_log"] = self.kind != BINARY
        length = half_life.total_seconds() if isinstance(half_life, dt.timedelta) else half_life
        self.half_life = length or math.inf

    def refuses(self, targets: Any) -> Any:
        return is_outside(self.kind, targets)

    def check_target(self, y: float) -> None:
        if is_outside(self.kind, y):
            family, fitting = FAMILIES[self.kind], TARGETS[self.kind]
            raise ValueError(f'the target y is {y!r}, but family="{family}" needs {fitting}')

    def stand_ins(self, estimate: float) -> list[tuple[float, float]]:
        return stand_ins(self.kind, estimate)

    def given_targets(self, stored: Floats) -> Floats:
        return stored.round() if self.kind == COUNT else stored

    def run(self, steps: Pinned, start: int, stop: int) -> None:
        # The local model runs alone to go over its stored rows, too, and for its upkeep.
        if self._is_local or self.source != AS_GIVEN or start == stop:
            return super().run(steps, start, stop)
        while start < stop:
            end = self._next_fit(steps, start, stop)
            self._run_local(steps, start, end)
            while start >= 0:
                self._worker = self._worker or WORKER.pin(new_worker(self.family))
                if (start := run(self._worker.descriptors, steps.descriptors, start, end)) >= 0:
                    self._make_room()
            start = end

    def _next_fit(self, steps: Pinned, start: int, stop: int) -> int:
        """The local model waits there, since the GLM's terms follow its columns and metric."""
        if stop - start == 1:
            return stop
        room = len(self.family.rows) - self.family.tally["kept"][0]
        labels = np.flatnonzero(steps.value.requests["action"][start:stop] == LEARN)
        return start + int(labels[room - 1]) + 1 if room <= len(labels) else stop

    def _run_local(self, steps: Pinned, start: int, stop: int) -> None:
        """Leave with each step the forecast for its row."""
        actions, forecasts = steps.value.requests["action"][start:stop], steps.value.forecasts
        self._lift_zeros(steps, start, stop)
        if len(actions) == 1 and (action := actions[0]) != PREDICT:
            actions[0] = PREDICT
            super().run(steps, start, stop)
            actions[0], forecast = action, forecasts[start].copy()
            super().run(steps, start, stop)
            forecasts[start] = forecast
            return
        if len(actions) == 1 or (actions == PREDICT).all():
            return super().run(steps, start, stop)
        turns = 1 + (actions != PREDICT)
        both = Steps(*(array[start:stop].repeat(turns, axis=0) for array in steps.value))
        firsts = turns.cumsum() - turns
        both.requests["action"][firsts] = PREDICT
        super().run(STEPS.pin(both), 0, len(both.rows))
        forecasts[start:stop] = both.forecasts[firsts]

    def _lift_zeros(self, steps: Pinned, start: int, stop: int) -> None:
        """The family's `run` puts them back."""
        if self.kind == COUNT:
            targets = steps.value.rows[start:stop, 0]
            targets[targets == 0] = LIFTED_ZERO

    def _make_room(self) -> None:
        if self.family.tally["kept"][0] == len(self.family.rows):
            self._refit()
        else:
            self._take(self.family._replace(waiting=with_room(self.family.waiting)))

    def _refit(self) -> None:
        old, most = self.family, min(MOST_ROWS, self.max_points or MOST_ROWS)
        rows, notes = old.rows[-most:], old.notes[-most:]
        stamps = notes["time"] if self.by_time else np.arange(len(rows))
        kept = 0.5 ** np.minimum(np.abs(stamps[-1] - stamps) / self.half_life, MEMORY)
        weights = kept * notes["weight"] / np.average(notes["weight"], weights=kept)
        guess = old.glm.summary["centre"] + design_of(old.glm.terms, rows) @ old.glm.coefficients
        terms, groups = terms_for(rows, self.schema.sources, self.tree.metric)
        design, dispersion = design_of(terms, rows), math.exp(old.settings.values[SPREAD])
        glm = fit_glm(self.kind, terms, groups, design, rows[:, 0], weights, guess, dispersion)
        live = np.flatnonzero(kept > 0.5**MEMORY)
        room, old.tally["kept"] = 1 + int(max(kept.sum(), len(live) / REFITS)) // REFITS, len(live)
        self._take(
            old._replace(glm=glm, rows=padded(rows[live], room), notes=padded(notes[live], room))
        )

    def _take(self, family: Family) -> None:
        self.family, self._worker = family, None

    def predictor(self, steps: Pinned) -> Callable[[int, int], int]:
        local, own = super().predictor(steps), WORKER.pin(new_worker(self.family))

        def predict(start: int, stop: int) -> int:
            self._lift_zeros(steps, start, stop)
            local(start, stop)
            return run(own.descriptors, steps.descriptors, start, stop)

        return predict

    def future(self, forecast: tuple[float, ...]) -> Distribution:
        knots = forecast[_KNOTS : _KNOTS + len(KNOTS)]
        return future_of(self.kind, bool(forecast[_LOG_SCALE]), forecast[0], forecast[1], knots)

    def bands(self, forecasts: Records, level: float, targets: Floats) -> tuple[Floats, ...]:
        return bands_of(self.kind, forecasts, level, targets)

    def log_losses(self, forecasts: Records, targets: Floats) -> Floats:
        return log_losses_of(self.kind, forecasts, targets)

    def posterior(self, steps: Pinned) -> Posterior:
        self._is_local = True
        try:
            local = super().posterior(steps)
        finally:
            self._is_local = False
        self.run(steps, 0, 1)
        forecast, row = steps.value.forecasts[0], steps.value.rows[0]
        future = self.future(tuple(steps.value.forecasts.view(float).tolist()))
        slopes = blended_slopes(self.family, local, forecast["mu"], row, self.schema.sources)
        return posterior_of(local, forecast, future, slopes)

    def extend(self, schema: Schema, fills: list[float]) -> None:
        super().extend(schema, fills)
        old = self.family
        if new := [schema.number_for(name, None) for name in schema.is_text][
            old.rows.shape[1] - 1 :
        ]:
            kept, observed = (
                np.hstack([a, np.tile(new, (len(a), 1))]) for a in (old.rows, old.waiting.rows)
            )
            self._take(old._replace(rows=kept, waiting=old.waiting._replace(rows=observed)))

    def fork(self, state: State, without: tuple[str, ...] = ()) -> Self:
        fork = super().fork(state, without)
        fork._take(self.family._replace(waiting=new_waiting(self.family.rows.shape[1])))
        return fork

    def snapshot(self) -> Self:
        snapshot = super().snapshot()
        snapshot._take(copied(self.family))
        return snapshot

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        self._worker = None  # It holds addresses.
        return super().__deepcopy__(memo)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._take(copied(self.family))

    def saved_state(self) -> dict[str, Any]:
        return super().saved_state() | {"state.family": self.family}

    def restore(self, saved: Saved) -> None:
        super().restore(saved)
        new = new_family(self.kind, 1 + len(self.schema.is_text))
        family = filled(new, saved.state, "family")
        _check(family, new)
        self._take(family)


def _check(family: Family, new: Family) -> None:
    """Compiled code follows these counts and places without checking bounds."""
    tally, glm, (factors, pairs) = family.tally[0], family.glm, family.glm.terms
    require(tally["kind"] == new.tally["kind"] and 0 <= tally["kept"] <= tally["labels"], "family")
    require(tally["kept"] <= len(family.rows) == len(family.notes) > 0, "family's rows")
    waiting, (count, labelled) = family.waiting, family.waiting.tally[0]
    require(0 <= labelled <= count <= len(waiting.times) > 0, "family's rows")
    require(len({len(array) for array in waiting[1:]}) == 1, "family's rows")
    require(family.settings.cells["setting"] == new.settings.cells["setting"], "family's settings")
    require(0 < len(factors) <= len(pairs) == len(glm.coefficients), "family's terms")
    require(len(glm.covariance) == len(pairs) ** 2, "family's terms")
    require((pairs >= 0) & (pairs < len(factors)), "family's terms")
    require((factors["place"] >= 0) & (factors["place"] < new.rows.shape[1]), "family's terms")
