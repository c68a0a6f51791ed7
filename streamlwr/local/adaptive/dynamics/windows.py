"""The inputs' windows outside compiled code: for screening inputs, and for showing to users."""

import numpy as np

from ....numeric.jit import Floats
from .history import History
from .labels import Labels
from .linear import RESPONSE
from .terms import Dynamics, count_given, fade_of

SCREENED_EDGES = np.array([0, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 144, 233, 400])  # In rows back


def windows_at_labels(history: History, labels: Labels, most: int) -> tuple[Floats, Floats, Floats]:
    """For the latest labels: every input's value, its means over windows, and the target."""
    count, length = int(labels.tally["count"][0]), len(history.times)
    oldest = max(int(history.clock["rows"][0]) - length, 0)
    used = labels.ring[np.arange(max(count - most, 0), count) % len(labels.ring)]
    used = used[used["row"] >= oldest]
    slots = np.maximum(used["row"][:, None] - 1 - SCREENED_EDGES, oldest) % length
    areas, spans = np.diff(history.integrals[slots], axis=1), np.diff(history.times[slots])
    means = history.origins + areas / np.where(spans, spans, np.inf)[..., None]
    return history.values[used["row"] % length], means, used["target"]


def variances_of_history(dynamics: Dynamics, history: History) -> Floats:
    """[chosen input, 2]: of its linear part of the target, as it has moved and when steady."""
    linear, n = dynamics.linear, len(history.chosen)
    found = np.zeros((n, 2))
    for which in range(n if linear.summary["due"][0] else 0):
        own = slice(which, n * len(history.edges), n)
        weights, lower = linear.coefficients[RESPONSE, own], np.tril(linear.moments[own, own])
        moved = weights @ (lower + np.tril(lower, -1).T) @ weights
        found[which] = moved, weights.sum() ** 2 * lower[0, 0]
    return found


def window_posterior(
    dynamics: Dynamics, edges: Floats, which: int, inputs: int
) -> tuple[Floats, Floats]:
    """Of a chosen input's RESPONSE coefficients: of its present value, and of each window."""
    linear, rows = dynamics.linear, dynamics.progress["rows"][0]
    summary, windowed = linear.summary[0], inputs * len(edges)
    n = count_given(dynamics)
    levels, changes = np.tril(linear.moments[:, :-1]), np.triu(linear.moments[:, 1:]).T
    lower = (1 - summary["persistence"]) ** 2 * levels + summary["persistence"] * changes
    scatter = summary["weight"] * (lower + np.tril(lower, -1).T)
    spreads = np.sqrt(np.diag(levels)[:n])
    fades = np.repeat([fade_of(back, rows) for back in (0, *edges[:-1])], inputs)
    fades = np.append(fades, np.ones(n - windowed))
    is_varying = spreads > np.maximum(1e-12 * np.abs(linear.mean[:n]), 1e-100)  # As in `solve`
    scales = np.divide(fades, spreads, np.zeros(n), where=is_varying)
    precision = scatter[:n, :n] * np.outer(scales, scales) + np.diag(
        linear.precisions[RESPONSE, :n]
    )
    precision *= 1 + 1e-12 * np.eye(n)  # Terms may be copies, beside a prior that rounding loses.
    errors = linear.coefficients[RESPONSE] - np.eye(len(scatter))[-1]
    noise = max(errors @ scatter @ errors, 0.0) / (summary["weight"] + 1e-300)
    own = slice(which, windowed, inputs)
    sds = np.minimum(np.sqrt(noise) * scales[own], 1e100)
    cov = np.linalg.inv(precision)[own, own] * np.outer(sds, sds)
    return linear.coefficients[RESPONSE, own], cov
