"""Chance constraints on what other models forecast."""

import math
from dataclasses import dataclass
from typing import Any

from ...bayes.distributions import Distribution, check_level
from ...inputs.schema import Features, to_number

NO_CHANCE = 1e-12  # Below this, a difference of two probabilities is mostly rounding.


@dataclass(frozen=True)
class Limit:
    """For `suggest` and `advise`: a model's next observation must stay in bounds.

    Parameters
    ----------
    model
        A model of the limited quantity, such as an impurity. It is asked as it is at each call.
    low, high
        The bounds, which count as inside. Either may be None.
    probability
        The least chance of staying inside that will do.

    Examples
    --------
    >>> from streamlwr import BayesianLWR
    >>> Limit(BayesianLWR(), high=1.0).probability
    0.95
    """

    model: Any
    low: float | None = None
    high: float | None = None
    probability: float = 0.95

    def __post_init__(self) -> None:
        if not hasattr(self.model, "predict_dist_one"):
            raise TypeError(f"a limit's model must have predict_dist_one: not {self.model!r:.60}")
        check_level(self.probability, "probability")
        for end, no_bound in (("low", -math.inf), ("high", math.inf)):
            given = getattr(self, end)
            bound = None if given in (None, no_bound) else to_number(given, f"a limit's {end}")
            if bound != bound:
                raise ValueError(f"a limit's {end} is NaN")
            object.__setattr__(self, end, bound)
        if self.low is None and self.high is None:
            raise ValueError("a limit needs a low or a high")
        if self.low is not None and self.high is not None and self.low > self.high:
            raise ValueError(f"a limit's low, {self.low:g}, is above its high, {self.high:g}")

    def chance(self, x: Features, t: Any = None) -> float:
        """Returns the probability that the next observation at `x`, and at time `t`, is inside.

        >>> from streamlwr import BayesianLWR
        >>> Limit(BayesianLWR(), high=0.0).chance({"heat": 60})
        0.5
        """
        return self._inside(self._forecast(x, t))

    def _shortfall(self, x: Features, t: Any) -> float:
        """The log of the chance, over the log of what it should be: at most 1 if that is met."""
        future = self._forecast(x, t)
        log_chance = math.log(max(chance := self._inside(future), NO_CHANCE))
        if chance < NO_CHANCE:  # Then the distance alone tells which miss is nearer.
            gap = min(abs(future.mu - end) for end in (self.low, self.high) if end is not None)
            log_chance -= gap / NO_CHANCE
        return log_chance / math.log(self.probability)

    def _forecast(self, x: Features, t: Any) -> Any:
        return self.model.predict_dist_one(x, **({} if t is None else {"t": t}))

    def _inside(self, future: Distribution) -> float:
        # A forecast may pile up on the low bound itself.
        under = 0.0 if self.low is None else future.cdf(math.nextafter(self.low, -math.inf))
        return float((1.0 if self.high is None else future.cdf(self.high)) - under)


class NoSafeSetting(ValueError):
    """`advise` found no setting that keeps every limit.

    The `message` names the `nearest` miss, a dict, whose `chances` are by limit.

    >>> NoSafeSetting("the nearest miss is...", {"heat": 40.0}, [0.8]).nearest
    {'heat': 40.0}
    """

    def __init__(self, message: str, nearest: dict[Any, Any], chances: list[float]) -> None:
        super().__init__(message, nearest, chances)
        self.nearest, self.chances = nearest, chances

    def __str__(self) -> str:
        return str(self.args[0])


def limits_in(given: Any) -> list[Limit]:
    limits = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(limit, Limit) for limit in limits):
        raise TypeError(f"limits must be a list of Limit, not {given!r:.60}")
    return limits


def shortfall(limits: list[Limit], x: Features, t: Any = None) -> float:
    """At most 1 where all the limits are kept."""
    return max((limit._shortfall(x, t) for limit in limits), default=0.0)
