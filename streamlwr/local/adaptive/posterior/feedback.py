"""Whether an input follows the target, as under a controller, and what that does to its gain.

Each input u and the target y are regressed on the past of all, and on the other inputs:

    A u = B y + own shocks          C y = D u + errors

At a frequency, the errors move u by |B|² var(errors) for each |C|² var(own shocks) that it moves by
itself (Geweke, 1982). Only its own movement tells the gain. The rest passes for a slope of about
sd(errors) / sd(u), so the gain's doubt is that, times the odds of the two at slow frequencies.
"""

import math
from typing import NamedTuple

import numpy as np

from ....numeric.jit import Floats, Ints

EDGES = np.array([0, 1, 2, 3, 5, 8, 16, 32, 64])  # Of the windows of the past, in labels
FEWEST_WINDOWS = 2  # A PI controller has two lags.
MOST_TERMS, LABELS_PER_TERM = 600, 8
SLOW = 2 * np.pi * np.arange(1, 17) / 1024  # Radians per label: periods of 64 and longer
MOST_ODDS = 100.0
RIDGE = 1e-9  # A controller's law is exact, and inputs may be copies of one another.


class Feedback(NamedTuple):
    odds: Floats  # [input]: its movement that follows the target, over its own
    variances: Floats  # [input]: to add to its gain's


def feedback_in(inputs: Floats, targets: Floats) -> Feedback:
    """From the rows [label, input] that had these targets, in time order."""
    (labels, d), series = inputs.shape, np.column_stack([inputs, targets])
    found = Feedback(np.zeros(d), np.zeros(d))
    windows = min(min(labels // LABELS_PER_TERM, MOST_TERMS) // (d + 1) - 1, len(EDGES) - 1)
    if windows < FEWEST_WINDOWS:
        return found
    spreads, edges = series.std(axis=0), EDGES[: windows + 1]
    edges, windows = edges[4 * edges < labels], np.count_nonzero(4 * edges < labels) - 1
    is_varying = (spreads > 1e-12 * np.abs(series[-1])) & np.isfinite(spreads)
    if not is_varying[d]:
        return found
    standard = np.where(is_varying, series - series.mean(axis=0), 0.0) / np.fmax(spreads, 1e-300)
    terms = _with_past(standard, edges)  # [label, present or window, series]
    flat = terms.reshape(len(terms), -1)
    cov = np.cov(flat, rowvar=False) + RIDGE * np.eye(flat.shape[1])
    precision = np.linalg.inv(cov)
    of_target = precision[d].reshape(-1, d + 1) / precision[d, d]
    # An input is set before its row's target is known.
    before = precision - np.outer(precision[d], precision[d]) / precision[d, d]
    waves = np.exp(-1j * np.outer(np.arange(1, edges[-1] + 1), SLOW))
    waves = np.vstack([np.ones(len(SLOW)), np.add.reduceat(waves, edges[:-1])])
    waves[1:] /= np.diff(edges)[:, None]
    errors = 1 / precision[d, d] / np.abs(of_target[:, d] @ waves) ** 2
    past_targets = np.arange(2 * d + 1, len(cov), d + 1)
    for i in np.flatnonzero(is_varying[:d]):
        law, shocks = before[i] / before[i, i], 1 / before[i, i]
        pull = law[past_targets]
        doubt = before[np.ix_(past_targets, past_targets)] - np.outer(pull, pull) / shocks
        if len(terms) * pull @ np.linalg.solve(doubt, pull) / shocks < windows * math.log(labels):
            continue  # Granger's test, at Schwarz's threshold
        a, b = law.reshape(-1, d + 1)[:, [i, d]].T @ waves
        loop = np.abs(a - b * (of_target[:, i] @ waves) / (of_target[:, d] @ waves)) ** 2
        followed, own = np.sum(np.abs(b) ** 2 * errors / loop), np.sum(shocks / loop)
        found.odds[i] = odds = min(followed / own, MOST_ODDS)
        slope = spreads[d] / spreads[i] * math.sqrt(errors.sum() / (followed + own))
        found.variances[i] = (odds * slope) ** 2
    return found


def _with_past(series: Floats, edges: Ints) -> Floats:
    sums = np.vstack([np.zeros(series.shape[1]), np.cumsum(series, axis=0)])
    at = np.arange(edges[-1], len(series))
    means = -np.diff(sums[at[:, None] - edges], axis=1) / np.diff(edges)[:, None]
    return np.concatenate([series[at, None], means], axis=1)
