"""The methods of `BayesianLWR` that lead from a forecast to a decision."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from ..bayes.distributions import Seed
from ..inputs.schema import Features
from ..local.engine import Engine
from ..local.rows import RowPort
from .experiments.advise import advise
from .experiments.limits import Limit
from .experiments.suggest import suggest
from .experiments.trials import Trials, trials_of
from .explanation import Explanation, explain
from .importance import lagged_effects, shares
from .response import Response, step_response

if TYPE_CHECKING:
    from .baseline import Baseline
    from .local import BayesianLWR


class Decisions:
    """Only `BayesianLWR` inherits these. None of them changes the model."""

    confidence_level: float
    _engine: Engine
    _port: RowPort
    _lock: Any

    def suggest(
        self,
        region: Any,
        goal: str | float,
        seed: Seed = None,
        n: int | None = None,
        pending: Any = (),
        failed: Any = (),
        limits: Sequence[Limit] = (),
    ) -> Any:
        """Choose the next experiment. Returns its features as a dict or, with `n`, a list of n.

        `region` gives each feature a range `(low, high)`, its levels or a fixed value; or it is a
        frame of candidates. `goal` is "min", "max", "explore" or a target value. `seed` is a number
        or a generator. `pending` are trials under way, and `failed` those that gave no result: each
        a list of dicts, or a frame. A trial keeps the `limits`, or there is a warning.

        >>> from streamlwr import BayesianLWR
        >>> trials = BayesianLWR().suggest({"heat": (40, 80), "line": ["east", "west"]}, "min", n=2)
        >>> sorted(x["line"] for x in trials)
        ['east', 'west']
        """
        return suggest(self._model, self._trials(), region, goal, seed, n, pending, failed, limits)

    def advise(
        self, region: Any, goal: str | float, limits: Sequence[Limit] = (), t: Any = None
    ) -> dict[Any, Any]:
        """Returns the best setting by present knowledge that keeps all `limits`, as a dict.

        `region` and `goal` are as in `suggest`, but it never explores. `t` is as in `predict_one`.
        If no setting keeps the limits, it raises `NoSafeSetting`, which has the nearest miss.

        >>> from streamlwr import BayesianLWR
        >>> model = BayesianLWR()
        >>> for heat in range(40, 80):
        ...     model.learn_one({"heat": heat}, (heat - 60) ** 2)
        >>> model.advise({"heat": range(40, 80, 5)}, "min")
        {'heat': 60}
        """
        return advise(self._model, self._trials(), region, goal, limits, t)

    def response(
        self, feature: Any, at: Features | None = None, level: float | None = None
    ) -> Response:
        """The target's course after a unit step in `feature`, from a steady state at `at`.

        Features that `at` leaves out are at their means. The model must have been taught with `t`.
        Returns a `Response`, whose band is at `level` or else at the model's `confidence_level`.

        >>> import numpy as np
        >>> from streamlwr import BayesianLWR
        >>> model, feed = BayesianLWR(), np.random.default_rng(0).normal(size=600)
        >>> for t in range(3, 600):
        ...     model.learn_one({"feed": feed[t]}, 2 * feed[t - 3], t=t)
        >>> response = model.response("feed")
        >>> round(response.gain), round(response.dead_time)
        (2, 3)
        """
        with self._lock:
            return step_response(self._port, feature, at or {}, level or self.confidence_level)

    def explain(self, x: Features, t: Any = None, since: Any = None) -> Explanation:
        """Returns an `Explanation` of the prediction at `x` and `t`, in parts that add up.

        They lead to it from the average prediction or, with `since`, from the one at that time.

        >>> from streamlwr import BayesianLWR
        >>> model = BayesianLWR()
        >>> for i in range(210):
        ...     model.learn_one({"heat": i % 7, "feed": i % 5}, 2 * (i % 7) - i % 5)
        >>> why = model.explain({"heat": 6, "feed": 4})
        >>> round(why.start), round(why.parts["heat"]), round(why.parts["feed"])
        (4, 6, -2)
        """
        with self._lock:
            return explain(self._port, x, t, since)

    def importance(self) -> dict[Any, float]:
        """Returns each feature's share in how the predictions vary, the largest first.

        A feature counts through its present value and its history alike. The shares add up to 1,
        or are all 0 if no feature moves the prediction.

        >>> import numpy as np
        >>> from streamlwr import BayesianLWR
        >>> model, rng = BayesianLWR(), np.random.default_rng(0)
        >>> for heat, feed, noise in rng.normal(size=(500, 3)):
        ...     model.learn_one({"heat": heat, "feed": feed, "noise": noise}, 2 * heat + feed)
        >>> {name: round(share, 1) for name, share in model.importance().items()}
        {'heat': 0.8, 'feed': 0.2, 'noise': 0.0}
        """
        with self._lock:
            rows, lagged = trials_of(self._engine).rows, lagged_effects(self._engine)
        return shares(self._model, rows, lagged)

    def baseline(self) -> "Baseline":
        """Returns the long-run relation, as a frozen `Baseline` in which every row counts alike.

        It takes about as long as learning the rows four times, for up to 50,000 rows.

        >>> from streamlwr import BayesianLWR
        >>> model = BayesianLWR()
        >>> for day in range(350):
        ...     model.learn_one({"cold": day % 7}, 100 + 5 * (day % 7), t=day)
        >>> round(model.baseline().predict_one({"cold": 2}))
        110
        """
        from .baseline import baseline_of  # Which imports this module

        return baseline_of(self._model)

    def _trials(self) -> Trials:
        with self._lock:
            return trials_of(self._engine)

    @property
    def _model(self) -> "BayesianLWR":
        return cast("BayesianLWR", self)
