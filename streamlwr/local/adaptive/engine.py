"""The Python side of the self-tuning model: upkeep between runs of its compiled code."""

import datetime as dt
import math
from collections.abc import Hashable
from typing import Self

import numpy as np

from ...bayes.posterior import Posterior
from ...bayes.priors import Prior
from ...inputs.schema import Schema
from ...kdtree.capacity import emptied, grown
from ...kdtree.knowledge import Rows
from ...kdtree.tree import Tree
from ...numeric.jit import Floats
from ...numeric.pinning import Pinned, as_records
from ..engine import Engine
from ..parts import Saved
from . import state as needs
from .choosing import with_inputs_chosen
from .loops import Look, look_for_loops
from .options import OPTIONS, PARTS
from .posterior.answers import Polynomial, posterior_of
from .predictive.answers import bands_of, future_of
from .regimes.codes import is_code
from .regimes.features import REACH
from .regimes.merging import least_valued, with_regime, without
from .regimes.state import CONSTANT_REACH, MOST_REGIMES, excess, is_believed, target_range
from .relation.beliefs import Beliefs, beliefs_of
from .relation.metric import start_late_features
from .relation.remainder import NUGGET, PRIOR_SDS
from .relation.state import YOUNG_ROWS
from .reshaping import blank, widened, with_clock, with_network, with_room
from .restoring import VERSIONS, restore
from .reviewing import review
from .run import MODEL, describe, run
from .state import AS_GIVEN, Parts, Scratch, State, model_of, new_parts, new_scratch, new_state

MEMORY = 12.0  # Half-lives after which a row is dropped, so that it cannot crowd out live ones


class AdaptiveEngine(Engine):
    """It has a tree for each regime."""

    entry, versions, observes = staticmethod(run), VERSIONS, True
    state: State
    scratch: Scratch
    source = AS_GIVEN  # Of the steps' rows, as in a PLAN
    _look: Look | None = None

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
        options = degree, guard, given[0], in_seconds, *given[1:], True, *[True] * len(PARTS)
        self.options = np.array([options], OPTIONS)

    @property
    def current(self) -> int:
        """The regime in force."""
        return int(self.state.regimes.tally["current"][0])

    @property
    def tree(self) -> Tree:
        return self.trees[self.current]

    @property
    def answering_tree(self) -> Tree:
        return self.trees[int(self.scratch.plan["first"][0])]

    @property
    def arrivals(self) -> int:
        return super().arrivals if len(self.trees) == 1 else self._count_rows(believed=True)

    @property
    def distrusted(self) -> int:
        return self._count_rows(believed=False) + int(self.state.regimes.tally["dropped"][0])

    @property
    def blanked(self) -> int:
        return int(self.state.regimes.tally["blanked"][0])

    @property
    def believed(self) -> list[int]:
        if len(self.trees) == 1:
            return [0]
        regimes = as_records(self.state.regimes)
        return [k for k in range(len(self.trees)) if is_believed(regimes, k)]

    @property
    def has_history(self) -> bool:
        """Whether a prediction may depend on the rows before it."""
        is_timed = any(parts.dynamics.labels.tally["count"].item() for parts in self.state.parts)
        return is_timed and self.options["memory"].item() != 0

    def _count_rows(self, believed: bool) -> int:
        rows, own = [tree.header["arrivals"].item() for tree in self.trees], self.believed
        return sum(n for k, n in enumerate(rows) if (k in own) == believed)

    def latest_rows(self, k: int, most: int) -> Rows:
        """With their targets in the user's units."""
        rows = super().latest_rows(k, most)
        if self.state.regimes.summaries["is_log"][k]:
            rows.values[:, 0] = np.exp(rows.values[:, 0])
        return rows

    def ignore_labels(self) -> None:
        """Predict from the inputs and their history alone, until the next label."""
        self.state.ignores_labels[0] = True

    def fork(self, state: State, without: tuple[str, ...] = ()) -> Self:
        """A twin with another state, and without some PARTS, to use until this one next changes.

        It shares the trees and the scratch, so it must learn nothing, and screens no inputs.
        """
        self.scratch = self.new_scratch() if self.scratch is None else self.scratch
        options, fork = self.options.copy(), object.__new__(type(self))
        state = state._replace(screening=state.screening._replace(wait=np.ones(1, np.int64)))
        for part in without:
            options[part] = False
        scratch = self.scratch._replace(options=options) if without else self.scratch
        vars(fork).update(vars(self), state=state, options=options, scratch=scratch, is_fork=True)
        fork._pinned = fork.pin(scratch, self._pinned)
        return fork

    def new_scratch(self) -> Scratch:
        beliefs = beliefs_of(self.prior, self.schema)
        rows = max(tree.header["arrivals"].item() for tree in self.trees)
        is_young = rows < YOUNG_ROWS and not any(
            len(parts.relation.smooth.network.line) for parts in self.state.parts
        )
        scratch = new_scratch(self.schema, self.state, self.options.copy(), beliefs, is_young)
        scratch.plan["source"] = self.source
        return scratch

    def pin(self, scratch: Scratch, before: Pinned | None = None) -> Pinned:
        earlier = dict(enumerate(before.value if before else ()))
        each = [
            MODEL.pin(model_of(k, tree, self.state, scratch), earlier.get(k))
            for k, tree in enumerate(self.trees)
        ]
        return Pinned(np.array([pinned.descriptors for pinned in each]), each)

    future, bands = staticmethod(future_of), staticmethod(bands_of)

    def posterior(self, steps: Pinned) -> Posterior:
        self.run(steps, 0, 1)
        fit, joint, n = self.scratch.fit, self.scratch.joint, len(self.schema.coefficient_names)
        numbers = steps.value.forecasts.view(float).tolist()
        followers: list[Hashable] = []
        if self._pinned and self.answering_tree.header["arrivals"][0]:
            followers = self._allow_for_loops() if self.scratch.moment["is_steady"][0] else []
            describe(self._pinned.descriptors, steps.descriptors)
            arrays = fit.query.copy(), joint.mean[:n].copy(), joint.cov[:n, :n].copy()
            polynomial = Polynomial(*arrays, joint.support.item(), *joint.noise.tolist())
        else:
            polynomial = _from_prior(fit.beliefs, n, fit.row.copy(), *numbers[:4])
        return posterior_of(self.schema, numbers, future_of(tuple(numbers)), polynomial, followers)

    def _allow_for_loops(self) -> list[Hashable]:
        """Returns the features that move more by following the target than by themselves."""
        labels = self.state.parts[int(self.scratch.plan["first"][0])].dynamics.labels
        self._look = look_for_loops(self.state.history, labels, self._look)
        (odds, variances), inputs = self._look.feedback, self.scratch.terms.chosen
        self.scratch.additions.feedback[inputs] = variances
        return [self.schema.columns[c - 1].feature for c in inputs[odds > 1]]

    def upkeep(self) -> None:
        if self.state.regimes.tally["review"][0]:
            review(self)
            self.drop_scratch()
            return
        plan, state = self.scratch.plan[0], self.state
        need, k, column = plan["need"], int(plan["home"]), int(plan["column"])
        if need == needs.NEW_REGIME:
            self._begin_regime(float(self.scratch.given[0]), plan["novelty"])
        elif need == needs.CLOCK:
            self.replace(k, self.trees[k], with_clock(state.parts[k], self.schema, state.history))
        elif need == needs.NETWORK:
            self.replace(k, self.trees[k], with_network(state.parts[k]))
        elif need == needs.SCREENING:
            self.state = with_inputs_chosen(
                state, self.trees, self.schema, self.options[0], self.prior is None
            )
            self.drop_scratch()
        elif need == needs.MORE_SCRATCH:
            self.drop_scratch()
        elif need == needs.LONGER_RING:
            self.state = with_room(state)
        elif need == needs.MARKER:
            self.mark_gaps(column)
        elif need == needs.FIRST_READING:  # The rows that lacked it get it too.
            blank(self.trees[k], state, self.schema, k, column, self.scratch.row[column])
        else:
            self.trees[k] = grown(self.trees[k])
        if self.scratch is not None:
            self.scratch.moment["is_fitted"] = False

    def _begin_regime(self, target: float, novelty: float) -> None:
        low, high = target_range(as_records(self.state.regimes), self.current)
        is_response = novelty and abs(excess(target, low, high)) <= REACH * novelty * (
            high - low or CONSTANT_REACH
        )
        self.add_regime(target, bool(is_response))

    def add_regime(self, target: float, is_response: bool = False) -> int:
        """With no rows yet, for a target. Returns its number."""
        if len(self.trees) > MOST_REGIMES:
            k = least_valued(self.state.regimes)
            self.state.regimes.tally["dropped"] += self.trees[k].header["arrivals"]
            self.remove_regime(k, self.current)
        is_a_code = self.screens_glitches and is_code(target)
        regimes = with_regime(self.state.regimes, target, is_a_code, is_response)
        parts = *self.state.parts, new_parts(self.schema)
        self.trees.append(emptied(self.tree))
        self.state = self.state._replace(regimes=regimes, parts=parts)
        return len(parts) - 1

    def remove_regime(self, k: int, heir: int) -> None:
        regimes, parts = without(self.state.regimes, k, heir), self.state.parts
        self.state = self.state._replace(regimes=regimes, parts=parts[:k] + parts[k + 1 :])
        del self.trees[k]

    def replace(self, k: int, tree: Tree, parts: Parts) -> None:
        self.trees[k], old = tree, self.state.parts
        self.state = self.state._replace(parts=(*old[:k], parts, *old[k + 1 :]))

    def mark_gaps(self, column: int) -> None:
        """Give a feature a marker for its gaps, if it has none."""
        if not self.schema.markers[column]:
            self.extend(self.schema.with_marker(column), [0.0])

    def extend(self, schema: Schema, fills: list[float]) -> None:
        # A first value may be a glitch, so it reaches the earlier rows only once it is trusted.
        new = schema.columns[len(self.schema.columns) :]
        super().extend(schema, [0.0 if c.numeric else fill for c, fill in zip(new, fills)])

    def widened_state(self, schema: Schema, fills: Floats) -> State:
        state, first = widened(self.state, schema, fills, self.options[0]), len(self.schema.sources)
        markers = first + np.flatnonzero((schema.markers[first:] < 0) & (fills > 0))
        late = np.append(np.flatnonzero(np.isin(schema.markers, markers)), markers)
        for tree, parts in zip(self.trees, state.parts):
            variance = tree.moments.cov[tree.roots[tree.roots >= 0], 0, 0].max(initial=0.0)
            start_late_features(parts.relation, late, variance)
        return state

    def restore(self, saved: Saved) -> None:
        restore(self, saved)


def _from_prior(
    beliefs: Beliefs, n: int, origin: Floats, mu: float, scale: float, _: float, mean_scale: float
) -> Polynomial:
    """For a model with no rows, from the first numbers of its FORECAST."""
    variance, precision = (
        beliefs.noise[0] if beliefs.precision[0] else scale**2,
        beliefs.precision[:n],
    )
    mean, root = (
        beliefs.mean[:n].copy(),
        np.diag(np.sqrt(variance / np.where(precision, precision, 1))),
    )
    mean[0], root[0, 0] = mu, mean_scale
    doubt = 1 / (beliefs.noise[1] / 2 + 1 / PRIOR_SDS[NUGGET] ** 2)
    return Polynomial(origin, mean, root, 0.0, variance, doubt)
