"""What both models do around their compiled code: own the store, grow it, and add columns."""

import abc
import copy
import datetime as dt
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ..bayes.distributions import Distribution
from ..bayes.posterior import Posterior
from ..inputs.schema import Schema, Values
from ..kdtree.capacity import fold_to_fit, grown, new_tree, trimmed, widened
from ..kdtree.knowledge import Rows, no_rows
from ..kdtree.tree import Tree
from ..numeric.jit import Floats, Ints, Records
from ..numeric.pinning import Layout, Pinned, arrays, copied
from .parts import Saved, restored
from .steps import Model


class Engine(abc.ABC):
    """Subclasses keep what they learn in `tree` and `state`, and nothing in `scratch`."""

    layout: Layout[Model]
    entry: Callable[[Ints, Ints, int, int], int]
    state: Any
    _pinned: Pinned | None = None
    scratch: Any = None
    screens_glitches = False
    observes = False  # Whether a row without a label is of any use
    forecasts_are_exact = True  # If not, only `posterior` has the right distributions.

    def __init__(
        self,
        schema: Schema,
        half_life: float | dt.timedelta | None,
        max_points: int | None,
        memory: float,
    ) -> None:
        self.schema, self.max_points = schema, max_points
        self.by_time = isinstance(half_life, dt.timedelta)
        length = half_life.total_seconds() if isinstance(half_life, dt.timedelta) else half_life
        self.tree: Tree = new_tree(max_points, length or math.inf, self.by_time, memory)

    @property
    def arrivals(self) -> int:
        return int(self.tree.header["arrivals"][0])

    @property
    def distrusted(self) -> int:
        return 0

    @property
    def blanked(self) -> int:
        return 0

    @property
    def sources(self) -> Ints:
        return self.schema.sources

    def run(self, steps: Pinned, start: int, stop: int) -> None:
        """Take the steps from `start` to `stop`."""
        before = None
        while True:
            if self._pinned is None:
                self.scratch = self.new_scratch() if self.scratch is None else self.scratch
                model = Model(self.tree, self.sources, self.state, self.scratch)
                self._pinned, before = self.layout.pin(model, before), None
            start = self.entry(self._pinned.descriptors, steps.descriptors, start, stop)
            if start < 0:
                return
            self._pinned, before = None, self._pinned
            self.upkeep()

    def predictor(self, steps: Pinned) -> Callable[[int, int], int]:
        """A way to take steps that only predict, which one more thread may use at the same time."""
        own = self.layout.pin(Model(self.tree, self.sources, self.state, self.new_scratch()))
        return lambda start, stop: self.entry(own.descriptors, steps.descriptors, start, stop)

    def upkeep(self) -> None:
        """Do what compiled code stopped for."""
        self.tree = grown(self.tree)

    @abc.abstractmethod
    def new_scratch(self) -> Any: ...

    @abc.abstractmethod
    def future(self, forecast: tuple[float, ...]) -> Distribution:
        """From the numbers of a FORECAST."""

    @abc.abstractmethod
    def bands(self, forecasts: Records, level: float, targets: Floats) -> tuple[Floats, ...]:
        """Each forecast's interval, and the probability of a value as far out as its target."""

    @abc.abstractmethod
    def posterior(self, steps: Pinned) -> Posterior:
        """Of the one step in `steps`."""

    @abc.abstractmethod
    def widened_state(self, schema: Schema, fills: Floats) -> Any: ...

    def check_schema(self, schema: Schema) -> None:  # noqa: B027
        """Refuse columns that the model's parameters do not cover."""

    def metric_for(self, schema: Schema) -> Floats:
        return np.pad(self.tree.metric, (0, 1 + len(schema.columns) - len(self.tree.metric)))

    def take_in(self, values: Values) -> None:
        """Add any columns that a row needs."""
        schema, fills = self.schema.extended(values, self.arrivals + self.distrusted)
        if schema is not self.schema:
            self.extend(schema, fills)

    def extend(self, schema: Schema, fills: list[float]) -> None:
        """Move to a schema with more columns, in which earlier rows hold `fills`."""
        self.check_schema(schema)
        tree, state, values = self.tree, self.state, np.array(fills, float)
        if fills:
            state, metric = self.widened_state(schema, values), self.metric_for(schema)
            self._pinned = None
            tree = fold_to_fit(tree, len(metric), schema.pairs, self.max_points)
            tree = widened(tree, values, schema.pairs)._replace(metric=metric)
        self.schema, self.tree, self.state = schema, tree, state
        self.drop_scratch()

    def drop_scratch(self) -> None:
        self.scratch = self._pinned = None

    def held_rows(self) -> Rows:
        """The rows that are held back, which a file lists so that any later version has them."""
        return no_rows(len(self.tree.metric))

    def restore(self, saved: Saved) -> None:
        """Take the saved parts, once `schema` and `tree` are in place. See `parts.restored`."""
        self.state, _ = restored(self.widened_state(self.schema, np.zeros(0)), saved)

    def snapshot(self) -> Self:
        """An independent copy without spare room."""
        snapshot = object.__new__(type(self))
        own = {"tree": trimmed(self.tree), "state": copied(self.state)}
        vars(snapshot).update(vars(self), **own, scratch=None, _pinned=None)
        return snapshot

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = self.snapshot()
        shared = vars(self).keys() - {"tree", "state", "scratch", "_pinned", "schema"}
        vars(twin).update({name: copy.deepcopy(vars(self)[name], memo) for name in shared})
        return twin

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # A pickle may hand back read-only arrays, which compiled code cannot learn in.
        if not all(array.flags.carray for _, array in arrays((self.tree, self.state))):
            self.tree, self.state = copied((self.tree, self.state))
