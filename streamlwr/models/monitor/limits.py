"""Setting the charts' limits from healthy errors.

A chart's limit is its standard deviation in the normal period, times a quantile of Student's t.
A channel that wandered has few degrees of freedom, and so is given room.

Tails may be heavier than that. So the limit is also at least the chart's healthy peak, scaled as
the peak of n normal values grows: with √log n.
"""

import math

import numpy as np
import scipy

from ...numeric.jit import Floats, Ints, Records
from .charts import CHARTS, JUMP, MEMORIES, NOISE, STATUS, STUCK, Charts, plot
from .healthy import autocorrelations, time_and_dof

LEAST_VALUES = 16  # A channel with fewer is not watched.
LEAST_SHIFT = 1.0  # In usual errors. A smaller one may be the reference's own bias.
LEAST_INNOVATION = 0.05  # So that a channel which was constant has a scale
LEAST_GROWTH = 1.5  # Of the innovations' standard deviation
LEAST_STUCK, STUCK_MARGIN = 8, 3  # In rows, and in the longest healthy runs
SILENT_PAUSES = 20  # A channel has stopped after this many times its mean pause between values.


def fit_charts(errors: Floats, moments: Records, armed: Ints, rows_per_alarm: float) -> Charts:
    """Charts for errors [row, channel] like these, with those `armed` [channel, chart].

    Each chart is given the chance of 1 / (channels × `rows_per_alarm`) to be out at a row. That
    errs on the safe side, as charts pass their limits together, and for several rows at a time.
    """
    charts, chance = Charts.idle(len(armed)), 1 / (len(armed) * rows_per_alarm)
    for k, own in enumerate(charts.channels):
        column = np.ascontiguousarray(errors[:, k : k + 1])
        if len(known := column[~np.isnan(column)]) < LEAST_VALUES:
            continue
        own["mean"], own["patience"] = known.mean(), SILENT_PAUSES * len(column) / len(known)
        deviations = _traces(own, column, moments)[CHARTS]
        own["persistence"] = autocorrelations(deviations)[1]
        innovations = _traces(own, column, moments)[CHARTS + 1]
        is_fresh = ~np.isnan(innovations)  # There is none soon after a gap.
        own["variance"] = np.nansum(innovations**2) / max(is_fresh.sum(), 1)
        traces = _traces(own, column, moments)
        traces[JUMP] = known - own["mean"]
        if armed[k, :STUCK].any():
            own["limits"][:NOISE] = _shift_limits(traces[:NOISE], chance)
        if armed[k, NOISE] and is_fresh.sum() >= LEAST_VALUES:
            own["limits"][NOISE] = _noise_limit(traces[NOISE, is_fresh], own["variance"], chance)
        own["limits"][STUCK], own["is_armed"] = _stuck_limit(traces[STUCK], chance), armed[k]
    return charts


def _traces(channel: Records, errors: Floats, moments: Records) -> Floats:
    """[trace, row] as `plot` writes them, for the rows that are known, with no limits."""
    charts, traces = Charts.idle(1), np.zeros((len(errors), 1, CHARTS + 2))
    charts.channels[0] = channel
    plot(*charts, errors, moments, np.empty(len(errors), STATUS), traces)
    return np.asarray(traces[~np.isnan(errors[:, 0]), 0].T)


def _shift_limits(traces: Floats, chance: float) -> Floats:
    """A short trace understates a running mean's spread, so that is also worked out.

    For n errors of variance σ² and correlation time τ, a mean with the memory m is off theirs by
    a variance of about σ² τ (1 / (τ + 2m − 2) + 1 / n).
    """
    errors, (time, dof) = traces[JUMP], time_and_dof(traces[JUMP])
    shares = time * (1 / (time + 2 * MEMORIES[:NOISE] - 2) + 1 / len(errors))
    by_theory = -scipy.special.stdtrit(dof, chance) * errors.std() * np.sqrt(shares)
    by_trace = [_reach(own, np.abs(own).max(), chance) for own in traces]
    return np.asarray(np.maximum(by_theory, by_trace).clip(LEAST_SHIFT))


def _noise_limit(values: Floats, variance: float, chance: float) -> float:
    """A mean of squares has a cube root that is close to normal (Wilson and Hilferty, 1931)."""
    roots = np.cbrt(values + variance)
    limit = (roots.mean() + _reach(roots, roots.max() - roots.mean(), chance)) ** 3
    return float(max(limit, LEAST_GROWTH**2 * max(variance, LEAST_INNOVATION**2)) - variance)


def _stuck_limit(repeats: Floats, chance: float) -> float:
    """Runs are taken to be geometric. A channel that never moved cannot be stuck."""
    if not (moves := np.count_nonzero(repeats[1:] == 0)):
        return math.inf
    by_chance = math.log(chance) / math.log1p(-moves / len(repeats))
    return float(max(by_chance, STUCK_MARGIN * (repeats.max() + 1), LEAST_STUCK))


def _reach(values: Floats, peak: float, chance: float) -> float:
    """How far from their mean such values are with this chance."""
    dof = time_and_dof(values)[1]
    by_peak = peak * math.sqrt(-math.log(chance) / math.log1p(dof))
    return float(max(-scipy.special.stdtrit(dof, chance) * values.std(), by_peak))
