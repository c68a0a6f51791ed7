"""From a family's FORECAST to the distributions that users get."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...bayes.coefficients import Coefficients
from ...bayes.discrete import Bernoulli, NegativeBinomial, Rounded
from ...bayes.distributions import Distribution
from ...bayes.mixtures import Exponentiated
from ...bayes.noise import LogNormal
from ...bayes.posterior import Posterior
from ...bayes.predictive import Predictive
from ...numeric.jit import Floats, Records
from .kinds import BINARY, POSITIVE


def future_of(kind: int, is_log: bool, mu: Any, scale: Any, knots: Any) -> Distribution:
    """The last three may be arrays, with a row for each forecast."""
    if not is_log:
        return Bernoulli(mu) if kind == BINARY else NegativeBinomial.of(mu, scale)
    log = Predictive(math.nan, 1.0, 0.0, -math.inf, math.inf, knots)
    return Exponentiated(mu, log) if kind == POSITIVE else Rounded(mu, log)


def _by_form(kind: int, forecasts: Records) -> Iterator[tuple[Any, Distribution]]:
    for is_log in (False, True):
        if len(own := forecasts[at := forecasts["log_scale"] == is_log]):
            yield at, future_of(kind, is_log, own["mu"], own["scale"], own["knots"])


def bands_of(kind: int, forecasts: Records, level: float, targets: Floats) -> tuple[Floats, ...]:
    lower, upper, surprise = np.empty((3, len(targets)))
    for at, futures in _by_form(kind, forecasts):
        lower[at], upper[at] = futures.quantile(0.5 - level / 2), futures.quantile(0.5 + level / 2)
        below, up_to = futures.cdf(targets[at] - (kind != POSITIVE)), futures.cdf(targets[at])
        surprise[at] = np.minimum(2 * np.minimum(up_to, 1 - below), 1.0)
    return lower, upper, np.where(np.isnan(targets), np.nan, surprise)


def log_losses_of(kind: int, forecasts: Records, targets: Floats) -> Floats:
    losses = np.empty(len(targets))
    for at, futures in _by_form(kind, forecasts):
        losses[at] = -futures.log_pdf(targets[at])
    return np.where(np.isnan(targets), np.nan, losses)


def posterior_of(
    local: Posterior, forecast: Records, future: Distribution, coefficients: Coefficients
) -> Posterior:
    mu, mean_scale, high = (float(forecast[name]) for name in ("mu", "mean_scale", "high"))
    assert isinstance(local.noise, LogNormal)
    noise = math.sqrt(max(future.sigma**2 - mean_scale**2, 0.0)) or future.sigma or mean_scale
    return dataclasses.replace(
        local,
        mean=Predictive.with_mean(mu, mean_scale, 0.0, high),
        future=future,
        noise=LogNormal(noise, local.noise.log_sd),
        coefficients=coefficients,
    )
