"""The posterior of one input's coefficients in the RESPONSE model, for showing to users."""

import numpy as np

from ....numeric.jit import Floats
from .linear import RESPONSE
from .terms import Dynamics, count_given, fade_of


def window_posterior(
    dynamics: Dynamics, edges: Floats, which: int, inputs: int
) -> tuple[Floats, Floats]:
    """The mean and covariance of the coefficients of its present value, and of each window."""
    linear, rows = dynamics.linear, dynamics.progress["rows"][0]
    summary, windowed = linear.summary[0], inputs * len(edges)
    n = count_given(dynamics)
    levels, changes = np.tril(linear.moments[:, :-1]), np.triu(linear.moments[:, 1:]).T
    lower = (1 - summary["persistence"]) ** 2 * levels + summary["persistence"] * changes
    scatter = summary["weight"] * (lower + np.tril(lower, -1).T)
    spreads = np.sqrt(np.diag(levels)[:n])
    fades = np.repeat([fade_of(back, rows) for back in (0, *edges[:-1])], inputs)
    fades = np.append(fades, np.ones(n - windowed))
    scales = np.divide(fades, spreads, np.zeros(n), where=spreads > 1e-12 * np.abs(linear.mean[:n]))
    precision = scatter[:n, :n] * np.outer(scales, scales) + np.diag(
        linear.precisions[RESPONSE, :n]
    )
    errors = linear.coefficients[RESPONSE] - np.eye(len(scatter))[-1]
    noise = max(errors @ scatter @ errors, 0.0) / summary["weight"]
    cov = noise * np.linalg.inv(precision) * np.outer(scales, scales)
    own = slice(which, windowed, inputs)
    return linear.coefficients[RESPONSE, own], cov[own, own]
