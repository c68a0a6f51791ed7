"""The variance of a fit away from its rows: in a gap, off their pattern, or beyond their range."""

import math

from ....inputs.limits import LARGEST
from ....kdtree.moments import squared_radius
from ....numeric.jit import Floats, compiled
from ....numeric.scalars import clip
from .scales import FIRST_LOCAL
from .state import Workspace

REACH = 0.5  # How many ranges beyond the data a fit is followed before it levels off
SOFTNESS = 1.5  # In spreads, squared: over which the variance beyond the data sets in
CONSTANT_SPREAD = 0.5  # A constant is taken to be able to move by this share of itself,
CONSTANT_REACH = 4.0  # and the variance stops growing after this many such moves.
BEYOND_TARGET, BEYOND_FIT = 1.3, 0.5  # Of their variances, for each squared spread outside
MOST_BEYOND = 4.0  # In the target's variances: the most of the latter
MISSED_SHARE = 0.85  # Of what the scales miss in a gap. The remainder's variance has the rest.
USUAL_DISTANCE = 1.2  # Up to this multiple of a far but usual distance, a query is among the rows.
UNSEEN_BEND = 0.06  # The share of the target's variance that may lie off any fit, far from the rows


@compiled
def spread_of_constant(value: float) -> float:
    return CONSTANT_SPREAD * (abs(value) if abs(value) > 1e-30 else 1.0)


@compiled
def pull_in(low: Floats, high: Floats, work: Workspace) -> float:
    """Bring the query within reach of the data. Returns how far outside them it lay.

    That starts softly at the edge, and then grows ever more slowly.
    """
    row, outside = work.row, 0.0
    for c in range(1, len(row)):
        span = high[c] - low[c]
        work.query[c] = clip(row[c], low[c] - REACH * span, high[c] + REACH * span)
        moved = clip(max(low[c] - row[c], row[c] - high[c]), 0.0, LARGEST)
        if work.spreads[c]:
            squared = min(moved / work.spreads[c], 1e9) ** 2
            outside += math.log1p(squared**2 / (SOFTNESS + squared)) if squared else 0.0
        elif work.markers[c] >= 0 and not work.is_idle[c]:
            outside += min(moved / spread_of_constant(low[c]), CONSTANT_REACH) ** 2
    return outside


@compiled
def variance_beyond(outside: float, of_fit: float, of_target: float) -> float:
    return outside * (BEYOND_TARGET * of_target + min(BEYOND_FIT * of_fit, MOST_BEYOND * of_target))


@compiled
def variance_off_pattern(work: Workspace) -> float:
    """Along directions that the rows leave open, just after the whole stream's fit.

    There that fit rests on its prior, under which a spread of any feature may move the target by
    one of its own.
    """
    fits, total = work.fits, 0.0
    for c in range(1, min(work.terms[0], len(work.row))):
        if work.spreads[c] and work.markers[c] >= 0:
            own = fits.precision[0, c] - work.beliefs.precision[c]
            total += (fits.pull[c] * own / work.spreads[c]) ** 2
    return float(total * work.spreads[0] ** 2)


@compiled
def measure_gap(metric: Floats, nearest: float, log_usual: float, work: Workspace) -> float:
    """How much further than usual the nearest row is, squared.

    `nearest` is the squared distance to it, and `log_usual` as in `log_distance`.
    """
    result = work.result[0]
    whole = metric[0] * work.spreads[0] ** 2  # The squared radius of all the rows
    result.log_distance = 0.5 * math.log(nearest / whole + 1e-12) if whole else 0.0
    distance = math.exp(result.log_distance)
    gap = max(distance - USUAL_DISTANCE * math.exp(log_usual), 0.0)
    result.nearness = 1 - (gap / distance) ** 2
    return float(gap * gap * whole)


@compiled
def variance_in_gap(metric: Floats, gap: float, work: Workspace) -> float:
    """What a scale's line misses is unknown once the rows are as far off as it is wide."""
    result, fits, total = work.result[0], work.fits, 0.0
    result.closeness, result.bend = 1 / (1 + result.outside) ** 2, 0.0
    if not gap > 0.0:
        return 0.0
    finer = min(result.noise, fits.noise[FIRST_LOCAL])
    for scale in range(FIRST_LOCAL, -1, -1):
        if fits.moments.weight[scale] > 0.0:
            width = squared_radius(fits.moments, scale, metric)
            missed = max(fits.noise[scale] - finer, 0.0)
            missed += 0.0 if scale else UNSEEN_BEND * work.spreads[0] ** 2
            total += MISSED_SHARE * missed * gap / (gap + width)
            finer = max(finer, fits.noise[scale])
            result.closeness *= width / (gap + width)
    result.bend = 4 * total / math.exp(2 * result.log_distance)  # A parabola doubles its chord.
    return total
