"""From what compiled code wrote to the distributions that users get."""

import math

import numpy as np
import scipy

from ...bayes.coefficients import Coefficients
from ...bayes.distributions import Distribution, StudentT
from ...bayes.noise import LogNormal
from ...bayes.posterior import Posterior
from ...bayes.predictive import KNOTS, Predictive, bent, straightened
from ...inputs.schema import Schema
from ...numeric.jit import Floats, Records
from ..steps import Steps
from .remainder import NUGGET, PRIOR_SDS
from .state import Scratch

BOUND_SCALES = 8.0  # The mean's distribution has no need of a bound that is further off.


def future_of(forecast: tuple[float, ...]) -> Predictive:
    mu, scale, _, _, location, low, high = forecast[:7]
    return Predictive(mu, scale, location, low, high, forecast[7 : 7 + len(KNOTS)])


def bands_of(forecasts: Records, level: float, targets: Floats) -> tuple[Floats, ...]:
    location, scale, heights = forecasts["location"], forecasts["scale"], forecasts["knots"]
    low, high, end = forecasts["low"], forecasts["high"], scipy.special.ndtri(0.5 - level / 2)
    ends = location + scale * bent(heights, np.array([end, -end])).T
    lower, upper = np.minimum(np.maximum(ends, low), high)
    u = straightened(heights, (targets - location) / scale)[0]
    # All that has piled up on a bound is as far out as a target there.
    u = np.where(targets <= low, np.minimum(u, 0), np.where(targets >= high, np.maximum(u, 0), u))
    return lower, upper, 2 * scipy.special.ndtr(-np.abs(u))


def posterior_of(schema: Schema, scratch: Scratch, steps: Steps, has_rows: bool) -> Posterior:
    """Once the one step has been run and, if the model has rows, described."""
    numbers = steps.forecasts.view(float).tolist()
    mu, scale, dof, mean_scale, _, low, high = numbers[:7]
    n = len(names := schema.coefficient_names)
    if has_rows:
        centre, axes = scratch.joint.mean[:n].copy(), scratch.joint.cov[:n, :n].copy()
        support, (variance, doubt) = scratch.joint.support.item(), scratch.joint.noise.tolist()
    else:
        beliefs, support = scratch.beliefs, 0.0
        doubt = 1 / (beliefs.noise[1] / 2 + 1 / PRIOR_SDS[NUGGET] ** 2)
        variance = beliefs.noise[0] if beliefs.precision[0] else scale**2
        centre, axes = (
            beliefs.mean[:n].copy(),
            np.diag(
                np.sqrt(variance / np.where(beliefs.precision[:n], beliefs.precision[:n], 1.0))
            ),
        )
        centre[0], axes[0, 0] = mu, mean_scale
    mean: Distribution = StudentT(mu, mean_scale, dof)
    if min(mu - low, high - mu) < BOUND_SCALES * mean_scale:
        mean = Predictive.with_mean(mu, mean_scale, low, high)
    return Posterior(
        mean=mean,
        future=future_of(tuple(numbers)),
        noise=LogNormal(math.sqrt(variance), math.sqrt(doubt) / 2),
        coefficients=Coefficients.student(names, centre, axes, dof),
        support=support,
        _schema=schema,
        _origin=scratch.query.copy(),
    )
