"""From a FORECAST to the distributions that users get."""

import numpy as np
import scipy

from ....bayes.distributions import Distribution
from ....bayes.mixtures import Exponentiated, Mixture
from ....bayes.predictive import KNOTS, Predictive, bent, straightened
from ....numeric.jit import Floats, Records


def future_of(forecast: tuple[float, ...]) -> Distribution:
    """From its numbers, in order."""
    mu, scale, _, _, location, low, high = forecast[:7]
    knots, (log_scale, share, *rival) = forecast[7 : 7 + len(KNOTS)], forecast[-5:]
    if not (log_scale or share):
        return Predictive(mu, scale, location, low, high, knots)
    own = (mu - share * rival[0]) / (1 - share)
    future: Distribution = Predictive(own, log_scale or scale, location, low, high, knots)
    if log_scale:
        future = Exponentiated(own, future)
    if share:
        other = Predictive(rival[0], rival[1], rival[0], rival[2], np.inf, KNOTS)
        future = Mixture(future, other, share)
    return future


def bands_of(forecasts: Records, level: float, targets: Floats) -> tuple[Floats, ...]:
    location, heights, is_log = (
        forecasts["location"],
        forecasts["knots"],
        forecasts["log_scale"] > 0,
    )
    scale, own = np.where(is_log, forecasts["log_scale"], forecasts["scale"]), targets.copy()
    own[is_log] = np.log(np.maximum(targets[is_log], 1e-300))
    low, high, end = forecasts["low"], forecasts["high"], scipy.special.ndtri(0.5 - level / 2)
    ends = location + scale * bent(heights, np.array([end, -end])).T
    ends = np.minimum(np.maximum(ends, low), high)
    ends[:, is_log] = np.exp(ends[:, is_log])
    u = straightened(heights, (own - location) / scale)[0]
    # All that has piled up on a bound is as far out as a target there.
    u = np.where(own <= low, np.minimum(u, 0), np.where(own >= high, np.maximum(u, 0), u))
    surprise = 2 * scipy.special.ndtr(-np.abs(u))
    for at in np.flatnonzero(forecasts["share"]):
        future = future_of(tuple(forecasts[at : at + 1].view(float).tolist()))
        ends[:, at] = future.quantile([0.5 - level / 2, 0.5 + level / 2])
        below = future.cdf([np.nextafter(targets[at], -np.inf), targets[at]])
        surprise[at] = min(2 * below[1], 2 - 2 * below[0], 1.0)
    return *ends, surprise
