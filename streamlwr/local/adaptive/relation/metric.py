"""The metric: each feature is measured against its spread, times its relevance."""

import math

from ....kdtree.tree import Tree, overall
from ....numeric.jit import Floats, compiled, inlined
from .leading import choose_leading
from .state import Relation, Workspace
from .tuning import stepped, stepped_exp

MARKER_SPREAD = 1.0  # A rare gap must not put its row far from all others.
LEAST_SPREAD = 1e-75  # A coefficient goes as one over its term's, and its square must stay finite.


@compiled
def measure(tree: Tree, now: float, low: Floats, high: Floats, work: Workspace) -> None:
    """Put the statistics of all rows in slot 0 of the fits, and note each column's spread."""
    overall(tree, now, work.fits.moments, 0, work.spare)
    cov = work.fits.moments.cov[0]
    least = LEAST_SPREAD if work.fits.coefficients.shape[1] > len(work.spreads) else LEAST_SPREAD**2
    for c in range(len(work.spreads)):
        span = high[c] - low[c]  # Forgetting can shrink a variance without limit, but not this.
        work.variance[c] = variance = max(cov[c, c], 1e-16 * span**2)
        is_varied = variance > (least if c else LEAST_SPREAD**2) and span > 0
        work.spreads[c] = math.sqrt(variance) if is_varied else 0.0
        if work.markers[c] < 0 and span > 0:
            work.spreads[c] = MARKER_SPREAD
        work.spreads[c] *= not work.is_idle[c]
    work.spreads[0] = work.spreads[0] or (abs(low[0]) if abs(low[0]) > LEAST_SPREAD else 1.0)


@inlined
def log_relevance(relation: Relation, c: int) -> float:
    return float(relation.tuning.log_metric[c] + relation.tuning.adopted[c])


@compiled
def rank_features(relation: Relation, work: Workspace) -> None:
    leading, relevance = work.fits.leading, work.relevance
    for c in range(1, len(relevance) if len(leading.held) else 0):
        relevance[c] = stepped(log_relevance(relation, c)) if work.spreads[c] else -math.inf
    choose_leading(relevance, work.fits.every, leading)


@compiled
def set_metric(relation: Relation, spreads: Floats, metric: Floats) -> None:
    """The target, in column 0, counts as much as all the features."""
    total = 0.0
    for c in range(len(metric) - 1, -1, -1):
        relevance = stepped_exp(log_relevance(relation, c)) if c else total
        metric[c] = relevance / spreads[c] ** 2 if spreads[c] else 0.0
        total += relevance
