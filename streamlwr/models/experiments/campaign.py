"""What `suggest` and `advise` both start from: a region, a goal, limits and the trials so far."""

import math
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from ...inputs.batch import Action, Batch
from ...inputs.limits import LARGEST
from ...inputs.schema import Features, to_number
from ...local.batches import Predictions
from ...numeric.jit import Floats
from .limits import limits_in
from .region import region_of
from .trials import chance_of_failure, is_far_above

if TYPE_CHECKING:
    from ..local import BayesianLWR

FEW = 500  # Up to this many trials are quick to learn again, and to measure distances to.
SIGNS = {"min": 1, "max": -1, "explore": 0}


class Campaign:
    """`losses` and `worked` are the results and the points of the trials that did not fail."""

    def __init__(
        self,
        model: "BayesianLWR",
        trials: Batch,
        region: Any,
        goal: str | float,
        limits: Any,
        failed: list[Features],
    ) -> None:
        self.model, self.region, self.limits = model, region_of(region), limits_in(limits)
        self.sign, self.target = _sign_and_target(goal)
        self.explores = goal == "explore"
        self._warn_of_strangers()
        if self.explores and len(trials.targets):  # Then a penalty may lie on either side.
            self.target = float(np.median(trials.targets))
        points, losses = self.region.points_of_batch(trials), self.loss(trials.targets)
        self._trials, self.is_penalty = trials, is_far_above(losses)
        self.losses, self.worked = losses[~self.is_penalty], points[~self.is_penalty]
        self.failed = np.vstack([self.region.points_of(failed, "failed"), points[self.is_penalty]])
        # Whether the trials are few, and all that the model knows: none is folded or has a history.
        self.can_refit = model.n_learned <= len(losses) <= FEW and np.isnan(trials.times).all()
        # Far results that the guard has dropped, so that nothing tells where they were
        self.lost = max(model.n_learned + model.n_distrusted - len(losses), 0) * self.can_refit

    def loss(self, values: Floats) -> Floats:
        return self.sign * values if self.sign else np.abs(values - self.target)

    def refit(self, guard: bool) -> None:
        """Go on with a new model of the trials, which leaves out the penalties."""
        rows, targets = np.flatnonzero(~self.is_penalty), self._trials.targets.copy()
        # A result far better than the rest is a find or an error code. Drawn in to one range
        # beyond them, it still attracts the search, and cannot ruin the fit.
        if self.sign and not guard and (rest := self.losses[~is_far_above(-self.losses)]).size:
            targets[rows] = self.sign * np.maximum(self.losses, rest.min() - np.ptp(rest))
        self.model = self.model.clone({"guard": guard})
        trials = self._trials._replace(targets=targets.clip(-LARGEST, LARGEST))
        self.model.prequential(trials, rows, Action.LEARN)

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
