"""The smoothing kernels, at a row and over a whole node."""

import math

from ...kdtree.moments import covariance
from ...kdtree.tree import Tree, mean_distance
from ...numeric.jit import Floats, compiled

KERNELS = ("gaussian", "tricube", "epanechnikov", "uniform")
GAUSSIAN, TRICUBE, EPANECHNIKOV, UNIFORM = range(4)
WIDEST = 1e8  # Squared widths. Leaning a wider node in full would round its spread away.


@compiled
def kernel_weight(shape: int, squared: float) -> float:
    """At a squared distance in widths."""
    if shape == GAUSSIAN:
        return math.exp(-0.5 * squared)
    if squared > 1.0:
        return 0.0
    if shape == TRICUBE:
        return (1 - squared * math.sqrt(squared)) ** 3
    return 1 - squared if shape == EPANECHNIKOV else 1.0


@compiled
def as_gaussian(
    tree: Tree, node: int, query: Floats, shape: int, inverse: float, radius: float
) -> tuple[float, float, bool]:
    """A kernel over one node as a Gaussian: a weight, then as in `Queue`, in squared widths."""
    if shape == GAUSSIAN or (radius > 0.25 and farthest(tree, node, query) * inverse > 1):
        # A cell wider than a compact kernel gets the Gaussian of like spread, or it would be lost.
        return 1.0, min(5 if shape else 1, WIDEST / max(radius, 0.0)), True
    squared = mean_distance(tree.moments, node, query, tree.metric) * inverse
    weight = kernel_weight(shape, squared)
    if shape == UNIFORM or weight <= 0 or radius <= 0:
        return weight, 0.0, False
    steepness = 2 / weight
    if shape == TRICUBE:
        mean, cov, metric = tree.moments.mean[node], tree.moments.cov[node], tree.metric
        along = 0.0  # A quarter of the variance of the squared distance
        for a in range(1, len(query)):
            for b in range(1, len(query)):
                offsets = metric[a] * (mean[a] - query[a]) * metric[b] * (mean[b] - query[b])
                along += covariance(cov, a, b) * offsets * inverse**2
        u = math.sqrt(squared)
        steepness, inside = 9 * u / (1 - u**3), 1 - u**3
        weight += along * (27 * squared * inside - 4.5 * inside**2 / u)
    return max(weight, 0.0), min(steepness, 1 / radius), False


@compiled
def farthest(tree: Tree, node: int, query: Floats) -> float:
    """The squared distance to the far corner of a node's box."""
    total = 0.0
    for c in range(1, len(query)):
        total += (
            tree.metric[c] * max(query[c] - tree.low[node, c], tree.high[node, c] - query[c]) ** 2
        )
    return total
