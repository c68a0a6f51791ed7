"""What every model's `predict_one` returns."""

from typing import Any

from ..bayes.distributions import Distribution


def answer(future: Distribution, level: float, with_interval: bool, with_dist: bool) -> Any:
    """The distribution itself, its interval at `level`, or else its mean."""
    if with_interval and with_dist:
        raise ValueError("ask for with_interval or with_dist, not both")
    return future if with_dist else future.interval(level) if with_interval else future.mu
