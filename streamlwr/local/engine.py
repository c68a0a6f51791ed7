"""What both models do around their compiled code: own the store, grow it, and add columns."""

import abc
import copy
import datetime as dt
import math
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from ..bayes.distributions import Distribution
from ..bayes.posterior import Posterior
from ..inputs.schema import Schema, Values
from ..kdtree.capacity import fold_to_fit, grown, new_tree, trimmed, widened
from ..kdtree.knowledge import Rows, places_of_rows, rows_of
from ..kdtree.tree import Tree
from ..numeric.jit import Floats, Ints, Records
from ..numeric.pinning import Pinned, arrays, copied
from .parts import Saved


class Engine(abc.ABC):
    """Subclasses keep what they learn in `trees` and `state`, and nothing in `scratch`."""

    entry: Callable[[Ints, Ints, int, int], int]
    state: Any
    versions: Mapping[str, int] = {}  # Of the state's parts, in a saved file
    _pinned: Pinned | None = None
    scratch: Any = None
    screens_glitches = False
    has_family = False
    observes = False  # Whether a row without a label is of any use
    forecasts_are_exact = True  # If not, only `posterior` has the right distributions.
    is_fork = False  # One that only answers questions, and gains no columns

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
        self.trees = [new_tree(max_points, length or math.inf, self.by_time, memory)]

    @property
    def tree(self) -> Tree:
        return self.trees[0]

    @property
    def answering_tree(self) -> Tree:
        """The one that answered the last query."""
        return self.tree

    @property
    def believed(self) -> list[int]:
        """The trees whose rows are not distrusted."""
        return [0]

    @property
    def arrivals(self) -> int:
        return int(self.trees[0].header["arrivals"][0])

    @property
    def distrusted(self) -> int:
        return 0

    @property
    def blanked(self) -> int:
        return 0

    def latest_rows(self, k: int, most: int) -> Rows:
        """Those of tree k that have not been folded."""
        return rows_of(self.trees[k], places_of_rows(self.trees[k])[-most:])

    def given_targets(self, stored: Floats) -> Floats:
        """Those of `latest_rows`, as they were given."""
        return stored

    def run(self, steps: Pinned, start: int, stop: int) -> None:
        """Take the steps from `start` to `stop`."""
        before = None
        while True:
            if self._pinned is None:
                self.scratch = self.new_scratch() if self.scratch is None else self.scratch
                self._pinned, before = self.pin(self.scratch, before), None
            start = self.entry(self._pinned.descriptors, steps.descriptors, start, stop)
            if start < 0:
                return
            self._pinned, before = None, self._pinned
            self.upkeep()

    def predictor(self, steps: Pinned) -> Callable[[int, int], int]:
        """A way to take steps that only predict, which one more thread may use at the same time."""
        own = self.pin(self.new_scratch())
        return lambda start, stop: self.entry(own.descriptors, steps.descriptors, start, stop)

    def upkeep(self) -> None:
        """Do what compiled code stopped for."""
        self.trees[0] = grown(self.tree)

    @abc.abstractmethod
    def pin(self, scratch: Any, before: Pinned | None = None) -> Pinned:
        """For `entry`, as in `Layout.pin`."""

    @abc.abstractmethod
    def new_scratch(self) -> Any: ...

    @abc.abstractmethod
    def future(self, forecast: tuple[float, ...]) -> Distribution:
        """From the numbers of a FORECAST."""

    @abc.abstractmethod
    def bands(self, forecasts: Records, level: float, targets: Floats) -> tuple[Floats, ...]:
        """Each forecast's interval, and the probability of a value as far out as its target."""

    def log_losses(self, forecasts: Records, targets: Floats) -> Floats:
        """Minus the log of each target's probability or density, for a model with a family."""
        return np.full(len(targets), np.nan)

    def refuses(self, targets: Any) -> Any:
        """Which of them `check_target` would."""
        return False

    def check_target(self, y: float) -> None:  # noqa: B027
        """Refuse one that is outside the model's family."""

    def stand_ins(self, estimate: float) -> list[tuple[float, float]]:
        """The targets and weights to learn for a number that was worked out, and not observed."""
        return [(estimate, 1.0)]

    @abc.abstractmethod
    def posterior(self, steps: Pinned) -> Posterior:
        """Of the one step in `steps`."""

    @abc.abstractmethod
    def widened_state(self, schema: Schema, fills: Floats) -> Any: ...

    def check_schema(self, schema: Schema) -> None:  # noqa: B027
        """Refuse columns that the model's parameters do not cover."""

    def metric_for(self, schema: Schema, old: Floats) -> Floats:
        return np.pad(old, (0, 1 + len(schema.columns) - len(old)))

    def take_in(self, values: Values) -> None:
        """Add any columns that a row needs."""
        schema, fills = self.schema.extended(values, self.arrivals + self.distrusted)
        if schema is not self.schema:
            self.extend(schema, fills)

    def extend(self, schema: Schema, fills: list[float]) -> None:
        """Move to a schema with more columns, in which earlier rows hold `fills`."""
        self.check_schema(schema)
        if fills:
            values, pairs, self._pinned = np.array(fills, float), schema.pairs, None
            self.state = self.widened_state(schema, values)
            for k, tree in enumerate(self.trees):
                metric = self.metric_for(schema, tree.metric)
                tree = fold_to_fit(tree, len(metric), pairs, self.max_points)
                self.trees[k] = widened(tree, values, pairs)._replace(metric=metric)
        self.schema = schema
        self.drop_scratch()

    def drop_scratch(self) -> None:
        self.scratch = self._pinned = None

    def saved_state(self) -> dict[str, Any]:
        """By its path in a file."""
        return {"state": self.state}

    def restore(self, saved: Saved) -> None:  # noqa: B027
        """Take the saved state, once `schema` and `trees` are in place."""

    def snapshot(self) -> Self:
        """An independent copy without spare room."""
        snapshot = object.__new__(type(self))
        own = {"trees": list(map(trimmed, self.trees)), "state": copied(self.state)}
        vars(snapshot).update(vars(self), **own, scratch=None, _pinned=None)
        return snapshot

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = self.snapshot()
        shared = vars(self).keys() - {"trees", "state", "scratch", "_pinned", "schema"}
        vars(twin).update({name: copy.deepcopy(vars(self)[name], memo) for name in shared})
        return twin

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # A pickle may hand back read-only arrays, which compiled code cannot learn in.
        if not all(array.flags.carray for _, array in arrays((*self.trees, self.state))):
            *self.trees, self.state = copied((*self.trees, self.state))
