"""The disturbance that depends on the inputs. It goes by rows, so it needs no clock.

The smoother averages the relation's recent errors at similar inputs. The trend is a linear fit of
those errors on the features and on the relation's own value. Either can be had as it stood some
rows ago, which is how the model learns what late labels are worth. Both fade away from the recent
inputs.
"""

import math
from typing import NamedTuple

import numpy as np

from ....kdtree.insert import SPARE_SLOTS
from ....kdtree.moments import Moments, absorb, new_moments
from ....kdtree.tree import row_distances
from ....numeric.jit import Floats, Ints, Records, compiled, vectorised
from ....numeric.linalg import backward, factorise, forward
from ....numeric.scalars import clip, running_rate

RING = 128
QUICK_ROWS, QUICK_DECAY = 4, 0.4
SMOOTHER_DECAY = np.tile(0.5 ** (np.arange(RING)[::-1] / 16), 2)
TREND_DECAY = 0.5 ** (1 / 24)
SMOOTHER_WIDTH = 0.12  # Squared, as a share of the recent inputs' spread
PRIOR_ROWS = 0.1  # That say that there is no drift
SLOPE_ROWS, GAIN_ROWS = 0.3, 0.03  # The same for the trend's slopes, and its factor on the relation
STRANGE = 4.0  # At this multiple of the usual leverage, the recent inputs are half familiar.
LEVERAGE_RATE = 0.01
SAMPLED_ROWS, USUAL_MISS = 32, 0.15  # In spreads: how far the nearest of so many may be by chance
PLACE = np.dtype([("leverage", "f8"), ("familiarity", "f8")])  # Of a query, among the recent inputs


class Drift(NamedTuple):
    """The trend's terms are [error, relation's value, x₁ … x_d]. Rings go by arrival number."""

    rows: Floats  # [column, ring], with the relation's value in column 0
    errors: Floats  # [ring]
    weights: Floats  # [ring]
    trends: Floats  # [ring, term]: the trend's value at that row just after it, then its slopes
    moments: Moments  # [1]
    factor: Floats  # [term, term]
    usual_leverage: Floats  # [1]


def new_drift(columns: int) -> Drift:
    return Drift(
        rows=np.zeros((columns, RING)),
        errors=np.zeros(RING),
        weights=np.zeros(RING),
        trends=np.zeros((RING, columns + 1)),
        moments=new_moments(1, columns + 1, np.zeros((0, 2), np.int64)),
        factor=np.zeros((columns + 1, columns + 1)),
        usual_leverage=np.zeros(1),
    )


class Workspace(NamedTuple):
    columns: Ints  # Those that the trend has a slope for, from 0
    place: Records  # [1]
    similarity: Floats  # [ring]
    spare: Moments


def new_workspace(is_idle: Ints) -> Workspace:
    spare = new_moments(SPARE_SLOTS, len(is_idle) + 1, np.zeros((0, 2), np.int64))
    return Workspace(np.flatnonzero(is_idle == 0), np.zeros(1, PLACE), np.zeros(RING), spare)


def blank(drift: Drift, column: int, value: float) -> None:
    """Make a column read as if it had always held one value."""
    term = column + 1
    drift.rows[column] = drift.moments.mean[0, term] = value
    drift.trends[:, term] = drift.moments.cov[0, term] = drift.moments.cov[0, :, term] = 0.0
    drift.factor[:] = 0.0


@vectorised
def locate_query(drift: Drift, point: Floats, metric: Floats, work: Workspace) -> None:
    """Set its kernel weight with each of the ring's rows, and its PLACE."""
    similarity, place, offset, width = work.similarity, work.place[0], work.spare.mean[0], 1e-300
    row_distances(drift.rows, RING, point, metric, similarity)
    for a in range(1, len(work.columns)):
        c = work.columns[a]
        width += SMOOTHER_WIDTH * metric[c] * drift.moments.cov[0, c + 1, c + 1]
        offset[a] = point[c] - drift.moments.mean[0, c + 1]
    for i in range(RING):
        similarity[i] = drift.weights[i] * (width / (width + similarity[i])) ** 2
    place.leverage = drift.moments.weight[0] * forward(drift.factor, offset, 1, len(work.columns))
    strange = place.leverage / (STRANGE * drift.usual_leverage[0] + 1)
    place.familiarity = 1 / (1 + min(strange, 1e9) ** 6)


@compiled
def variance_unsampled(
    drift: Drift, latest: int, point: Floats, metric: Floats, spreads: Floats
) -> float:
    """At a feature's value that the latest labels have not had, when labels are sparse.

    Samples at fixed hours calibrate the model for those hours, and flatter it at the others. Two
    unrelated targets differ by twice their variance.
    """
    total = 0.0
    for c in range(1, len(point)):
        nearest = math.inf if latest else 0.0
        for back in range(min(SAMPLED_ROWS, latest)):
            nearest = min(nearest, abs(drift.rows[c, (latest - back) % RING] - point[c]))
        total += metric[c] * max(nearest - USUAL_MISS * spreads[c], 0.0) ** 2
    return float(2 * total / metric[0]) if metric[0] else 0.0


@vectorised
def smoother(drift: Drift, similarity: Floats, latest: int, skipped: int) -> float:
    """As it was before the newest `skipped` rows."""
    decay = SMOOTHER_DECAY[RING - 1 - (latest - skipped) % RING :]
    oldest = SMOOTHER_DECAY[max(skipped - 1, 0)] if skipped else 0.0
    total, mass = 0.0, PRIOR_ROWS
    for i in range(RING):
        weight = similarity[i] * decay[i] if decay[i] > oldest else 0.0
        total += weight * drift.errors[i]
        mass += weight
    return total / mass


@compiled
def latest_errors(drift: Drift, similarity: Floats, latest: int) -> float:
    """A smoother of the last few errors alone.

    Its kernel is the root of the other's: so fresh an error says something of unlike inputs too.
    """
    total, mass, kept = 0.0, PRIOR_ROWS, 1.0
    for back in range(QUICK_ROWS):
        slot = (latest - back) % RING
        weight = kept * math.sqrt(similarity[slot] * drift.weights[slot])
        total += weight * drift.errors[slot]
        mass += weight
        kept *= QUICK_DECAY
    return total / mass


@compiled
def trend(drift: Drift, point: Floats, arrival: int) -> float:
    """At [relation's value, x₁ … x_d], as it was just after an arrival."""
    slot = arrival % RING
    total = drift.trends[slot, 0]
    for c in range(len(point)):
        total += drift.trends[slot, c + 1] * (point[c] - drift.rows[c, slot])
    return float(total)


@compiled
def remember(
    drift: Drift,
    point: Floats,
    error: float,
    weight: float,
    arrival: int,
    burst: float,
    variance: Floats,
    work: Workspace,
) -> None:
    """Add the row that was just located, and refit the trend.

    That forgets faster after a `burst`, the ratio of the very latest errors to the recent ones.
    """
    moments, factor, slot, row = drift.moments, drift.factor, arrival % RING, work.spare
    usual, rate = drift.usual_leverage, running_rate((arrival + 1) / 2, LEVERAGE_RATE)
    usual[0] += rate * (min(work.place[0].leverage, 10 * usual[0] + 1) - usual[0])
    drift.errors[slot], drift.weights[slot], row.mean[2, 0] = error, weight, error
    for c in range(len(point)):
        drift.rows[c, slot] = row.mean[2, c + 1] = point[c]
    moments.weight[0] *= TREND_DECAY ** clip((0.7 * burst) ** 3, 1.0, 12.0)
    absorb(moments, 0, row, 2, weight, row)

    total, mean, cov, fit = moments.weight[0], moments.mean[0], moments.cov[0], drift.trends[slot]
    # The relation's value goes last, so that the factor's leading block is that of the features.
    columns, last, solved = work.columns, len(work.columns), row.mean[0]
    factor[last, last] = total * cov[1, 1]
    for a in range(1, last):
        own = cov[columns[a] + 1, 1:]
        for b in range(1, a + 1):
            factor[a, b] = total * own[np.uint64(columns[b])]
        factor[last, a] = total * own[0]
    for a in range(1, last + 1):
        column = columns[a] if a < last else 0
        ridge = SLOPE_ROWS if column else GAIN_ROWS
        factor[a, a] += ridge * variance[column] if variance[column] > 0 else 1e200
        solved[a] = total * cov[column + 1, 0]
    factorise(factor, 1, last + 1)
    forward(factor, solved, 1, last + 1)
    backward(factor, solved, 1, last + 1)
    fit[0] = mean[0] * total / (total + PRIOR_ROWS)
    for c in range(len(point) if last < len(point) else 0):
        fit[c + 1] = 0.0
    for a, c in enumerate(columns):
        fit[c + 1] = solved[a or last]
        fit[0] += fit[c + 1] * (point[c] - mean[c + 1])
