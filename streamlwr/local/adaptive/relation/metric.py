"""The metric: each feature is measured against its spread, times its relevance."""

import math

from ....kdtree.tree import Tree, overall
from ....numeric.jit import Floats, Ints, compiled, inlined
from ....numeric.scalars import clip, share_of_variance
from ....numeric.sizes import MAE_TO_SD
from .leading import choose_leading
from .state import Relation, Workspace
from .tuning import LARGEST_LOG_METRIC, stepped, stepped_exp

MARKER_SPREAD = 1.0  # A rare gap must not put its row far from all others.
LEAST_SPREAD = 1e-75  # A coefficient goes as one over its term's, and its square must stay finite.


@compiled
def measure(tree: Tree, now: float, low: Floats, high: Floats, work: Workspace) -> None:
    """Put the statistics of all rows in slot 0 of the fits, and note each column's spread."""
    overall(tree, now, work.fits.moments, 0, work.spare)
    mean, cov, unknown = work.fits.moments.mean[0], work.fits.moments.cov[0], work.fits.unknown
    degree = 1 + (work.fits.coefficients.shape[1] > len(work.spreads))
    for c in range(len(work.spreads)):
        span, marker = high[c] - low[c], c if work.markers[c] < 0 else work.markers[c]
        unknown[c] = clip(mean[marker], 0.0, 1.0) if 0 < marker < len(unknown) else 0.0
        # Forgetting can shrink a variance without limit, but not the span.
        work.variance[c] = variance = max(cov[c, c], 1e-16 * span**2)
        if unknown[c]:
            variance /= share_of_variance(1 - unknown[c], variance, span)
        spread = math.sqrt(variance)
        is_varied = spread ** (degree if c else 1) > LEAST_SPREAD and span > 0
        work.spreads[c] = spread if is_varied else 0.0
        if work.markers[c] < 0 and span > 0:
            work.spreads[c] = MARKER_SPREAD
        work.spreads[c] *= not work.is_idle[c]
    work.spreads[0] = work.spreads[0] or (abs(low[0]) if abs(low[0]) > LEAST_SPREAD else 1.0)


def start_late_features(relation: Relation, columns: Ints, target_variance: float) -> None:
    """Their first relevance is the share of the target's spread that the others leave."""
    if len(columns) and relation.sizes["seen"][0] and target_variance:
        left = MAE_TO_SD * relation.sizes["usual"][0] / math.sqrt(target_variance)
        first = clip(math.log(left + 1e-300), -LARGEST_LOG_METRIC, 0.0)
        relation.tuning.log_metric[columns] = relation.remainder.offsets[2 + columns] = first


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
