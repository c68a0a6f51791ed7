"""From the numbers of a posterior to the distributions that users get."""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from ....bayes.coefficients import Coefficients
from ....bayes.distributions import Distribution, StudentT
from ....bayes.noise import LogNormal
from ....bayes.posterior import Posterior
from ....bayes.predictive import Predictive
from ....inputs.schema import Schema
from ....numeric.jit import Floats

BOUND_SCALES = 8.0  # The mean's distribution has no need of a bound that is further off.


class Polynomial(NamedTuple):
    """The local one, about an `origin`."""

    origin: Floats
    mean: Floats
    root: Floats  # Of its covariance
    support: float
    noise: float  # Its variance,
    noise_doubt: float  # and the variance of that one's log


def posterior_of(
    schema: Schema,
    forecast: list[float],
    future: Distribution,
    fit: Polynomial,
    followers: list[Hashable],
) -> Posterior:
    mu, _, dof, mean_scale, _, low, high = forecast[:7]
    unit, (log_scale, share) = 1.0, forecast[-5:-3]
    if log_scale or share:  # Its bounds are not the target's.
        unit, low, high = (mu, 0.0, np.inf) if log_scale else (1.0, -np.inf, np.inf)
    mean: Distribution = StudentT(mu, mean_scale, dof)
    if min(mu - low, high - mu) < BOUND_SCALES * mean_scale:
        mean = Predictive.with_mean(mu, mean_scale, low, high)
    return Posterior(
        mean=mean,
        future=future,
        noise=LogNormal(unit * math.sqrt(fit.noise), math.sqrt(fit.noise_doubt) / 2),
        coefficients=Coefficients.student(schema.coefficient_names, fit.mean, fit.root, dof),
        support=fit.support,
        _schema=schema,
        _origin=fit.origin,
        _followers=followers,
    )
