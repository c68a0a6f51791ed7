"""What `suggest` and `advise` both start from: a region, a goal, limits and the trials so far."""

import copy
import datetime as dt
import functools
import math
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from ...inputs.batch import Action
from ...inputs.limits import LARGEST
from ...inputs.schema import Features, to_number
from ...local.batches import Predictions
from ...numeric.jit import Floats
from .limits import limits_in
from .region import region_of
from .trials import Trials, chance_of_failure, is_far_above

if TYPE_CHECKING:
    from ..local import BayesianLWR

FEW = 500  # Up to this many trials are quick to learn again, and to measure distances to.
SIGNS = {"min": 1, "max": -1, "explore": 0}


class Campaign:
    """`losses` and `worked` are the results and the points of the trials that did not fail.

    `model` is the user's until it has to change, and from then on one of the campaign's own.
    """

    def __init__(
        self,
        model: "BayesianLWR",
        trials: Trials,
        region: Any,
        goal: str | float,
        limits: Any,
        failed: list[Features],
    ) -> None:
        self.model, self.region, self.limits = model, region_of(region), limits_in(limits)
        self.sign, self.target = _sign_and_target(goal)
        self.explores = goal == "explore"
        self._warn_of_strangers()
        rows, self._trials, self._original = trials.rows, trials, model
        if self.explores and len(rows.targets):  # Then a penalty may lie on either side.
            self.target = float(np.median(rows.targets))
        points, losses = self.region.points_of_batch(rows), self.loss(rows.targets)
        self._works = ~is_far_above(losses)
        self.losses, self.worked = losses[self._works], points[self._works]
        self.failed = np.vstack([self.region.points_of(failed, "failed"), points[~self._works]])
        # Whether the trials are few, and all that the model knows: none is folded or has a history.
        self._can_refit = model.n_learned <= len(losses) <= FEW and np.isnan(rows.times).all()

    def loss(self, values: Floats) -> Floats:
        return self.sign * values if self.sign else np.abs(values - self.target)

    def leave_out_penalties(self) -> None:
        if not self._works.all():
            self._refit(self._trials.rows.targets, self.model.guard)

    def believe_the_rest(self) -> None:
        """Leave out the penalties, and take in the other far results, which may be what is sought.

        One that is far better than the rest may also be an error code. Drawn in to one range beyond
        them, it still attracts the search, and cannot ruin the fit.
        """
        targets, rest = self._trials.rows.targets, self.losses[~is_far_above(-self.losses)]
        if self.sign and 0 < len(rest) < len(self.losses):
            targets = self.sign * np.maximum(self.sign * targets, rest.min() - np.ptp(rest))
        if self._trials.aside or len(rest) < len(targets):
            self._refit(targets.clip(-LARGEST, LARGEST), guard=False)

    def _refit(self, targets: Floats, guard: bool) -> None:
        if self._can_refit:
            self.model = self.model.clone({"guard": guard})
            rows = self._trials.rows._replace(targets=targets)
            self.model.prequential(rows, np.flatnonzero(self._works), Action.LEARN)

    def stand_in_for(self, trial: Features) -> None:
        """Learn the forecast in place of a pending result, which leaves less to learn near it."""
        if self.model is self._original:
            self.model = copy.deepcopy(self.model)
        fixed = self.region.setting(self.region.low)
        x = {name: trial.get(name, value) for name, value in fixed.items()}
        needs_time = isinstance(self.model.half_life, dt.timedelta)
        t = self._trials.rows.times.max(initial=0) if needs_time else None
        self.model._learn_estimate(self._usual | x, self.model.predict_one(x), t)

    @functools.cached_property
    def _usual(self) -> dict[Any, float]:
        """For numbers that the region leaves out. A first gap in each would reshape the model."""
        columns = self._trials.rows.features.items()
        numbers = {name: c for name, c in columns if isinstance(c, np.ndarray) and len(c)}
        return {name: float(np.median(c)) for name, c in numbers.items()}

    def predict(self, points: Floats, time: float = math.nan) -> Predictions:
        batch = self.region.batch(points, time)
        return self.model.prequential(batch, np.arange(len(points)), Action.PREDICT)

    def chance_of_failure(self, points: Floats) -> Floats:
        return chance_of_failure(self.region, points, self.failed[-FEW:], self.worked[-FEW:])

    def _warn_of_strangers(self) -> None:
        """It is no error, since the trial may be the first to vary a new feature."""
        others = (getattr(limit.model, "features", ()) for limit in self.limits)
        known = dict.fromkeys(self.model.features) | {name: None for f in others for name in f}
        named = [axis.name for axis in self.region.axes if not np.isnan(axis.knots).any()]
        if self.model.features and (strangers := [name for name in named if name not in known]):
            warnings.warn(
                f"the region names {', '.join(map(repr, strangers))}, which the model has not "
                f"learned and so cannot allow for. Its features are: {repr([*known])[1:-1]:.2000}",
                stacklevel=5,
            )


def _sign_and_target(goal: str | float) -> tuple[int, float]:
    if isinstance(goal, str):
        if goal in SIGNS:
            return SIGNS[goal], 0.0
    elif not math.isnan(target := to_number(goal, "goal")):
        return 0, target
    raise ValueError(f'goal must be "min", "max", "explore" or a target value, not {goal!r}')


def expected_cost(costs: Floats, chances: Floats, wasted: float) -> Floats:
    """For trials that have these `chances` of being wasted, which is never better than not."""
    return np.asarray(costs + chances * np.maximum(wasted - costs, 0))
