"""Summing kernel-weighted statistics over the tree, taking whole nodes where that is safe."""

import math
from typing import NamedTuple

import numpy as np

from ...kdtree.clock import decay
from ...kdtree.heap import pop, push
from ...kdtree.moments import Moments, absorb, covariance, summarise
from ...kdtree.tree import (
    LEAF_ROWS,
    MAX_DEPTH,
    NONE,
    Tree,
    box_distance,
    mean_distance,
    row_distances,
)
from ...numeric.jit import Floats, Ints, Records, compiled
from .whole import LANES, Queue, gather, lean, new_queue, pool

KERNELS = ("gaussian", "tricube", "epanechnikov", "uniform")
GAUSSIAN, TRICUBE, EPANECHNIKOV, UNIFORM = range(4)
# A node is taken whole if its mean squared radius, in squared widths, is under a reach that
# shrinks with the error allowed: as its root where the kernel is smooth, and in step with it across
# a kernel's edge. These factors were set on noise-free data, where the posterior is narrowest.
SMOOTH_REACH = (2.4, 0.03, 0.12, np.inf)
EDGE_REACH = (np.inf, np.inf, 0.07, 0.003)
QUADRATIC_SHARE = 0.45
# A node that can add little may be up to this many times larger. Most of a Gaussian's nodes are in
# its tail, and no other kernel is weighed so exactly.
GAUSSIAN_SLACK, COMPACT_SLACK = 10.0, 3.3
NEGLIGIBLE = 0.02  # A node is passed over if its weight is under this share of the error allowed.
TOTAL, PART = 0, 1
GROUP = 8  # Nodes are judged this many at a time, so that the processor overlaps their work.


JUDGED = np.dtype([("node", "i8"), ("weight", "f8"), ("radius", "f8"), ("is_small", "i8")])


class Walk(NamedTuple):
    sums: Moments  # [TOTAL or PART]
    spare: Moments
    block: Floats  # [term, row]
    weights: Floats  # [row]
    queue: Queue
    stack: Ints
    group: Records  # [GROUP]
    heap_keys: Floats  # [neighbour]
    heap_items: Ints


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
def stack_roots(roots: Ints, stack: Ints) -> int:
    depth = 0
    for root in roots:
        stack[depth] = root
        depth += root != NONE
    return depth


@compiled
def kth_distance(tree: Tree, query: Floats, k: int, walk: Walk) -> float:
    """The squared distance to the k-th nearest row. With fewer rows, beyond the farthest."""
    nodes, metric, stack, keys = tree.nodes, tree.metric, walk.stack, walk.heap_keys
    size, depth = 0, stack_roots(tree.roots, stack)  # The heap holds the nearest so far, negated.
    while depth:
        depth -= 1
        node = stack[depth]
        here = nodes[node]
        if size == k and box_distance(tree.low, tree.high, node, query, metric) >= -keys[0]:
            continue
        if here.left != NONE:
            left_first = query[here.axis] < here.cut
            stack[depth + left_first], stack[depth + 1 - left_first] = here.left, here.right
            depth += 2
            continue
        if here.bucket == NONE:
            walk.weights[0] = mean_distance(tree.moments, node, query, metric)
        else:
            row_distances(tree.rows[here.bucket], LEAF_ROWS, query, metric, walk.weights)
        for i in range(min(here.count, k) if here.bucket == NONE else here.count):
            distance = walk.weights[0 if here.bucket == NONE else i]
            if size == k and distance < -keys[0]:
                size = pop(keys, walk.heap_items, size)
            if size < k:
                size = push(keys, walk.heap_items, size, -distance, node)
    return float(-keys[0] * (k / size) ** (2 / max(len(query) - 1, 1)))


@compiled
def measure(tree: Tree, node: int, query: Floats) -> tuple[float, float]:
    """The squared distance to a node's box, and the mean squared distance of its rows from their
    mean. In so few dimensions, one plain loop is quicker than two vectorised ones."""
    low, high, cov = tree.low[node], tree.high[node], tree.moments.cov[node]
    nearest = radius = 0.0
    for c in range(1, len(query)):
        below, above = low[c] - query[c], query[c] - high[c]
        gap = below if below > above else above
        nearest += tree.metric[c] * gap * (gap if gap > 0.0 else 0.0)
        radius += tree.metric[c] * cov[c, c]
    return nearest, radius


@compiled
def as_gaussian(
    tree: Tree, node: int, query: Floats, shape: int, inverse: float, radius: float
) -> tuple[float, float, bool]:
    """A kernel over one node as a Gaussian: a weight, then as in `Queue`, in squared widths."""
    if shape == GAUSSIAN or (radius > 0.25 and farthest(tree, node, query) * inverse > 1):
        # A cell wider than a compact kernel gets the Gaussian of like spread, or it would be lost.
        return 1.0, min(5 if shape else 1, 1e8 / max(radius, 0.0)), True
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


@compiled
def rough_support(tree: Tree, query: Floats, shape: int, inverse: float, now: float) -> float:
    """A low estimate of the total kernel weight, from the nodes on the way down to the query."""
    nodes, support = tree.nodes, 0.0
    for node in tree.roots:
        while node != NONE:
            here = nodes[node]
            weight = tree.moments.weight[node] * decay(here.stamp, now)
            if weight <= support:
                break
            squared = mean_distance(tree.moments, node, query, tree.metric) * inverse
            support = max(support, weight * kernel_weight(shape, squared))
            node = here.left if here.left == NONE or query[here.axis] < here.cut else here.right
    return support


@compiled
def sum_rows(
    tree: Tree, leaf: Records, query: Floats, shape: int, width: float, now: float, walk: Walk
) -> None:
    """Set the PART to a leaf's rows, each weighed exactly."""
    bucket, weights = leaf.bucket, walk.weights
    row_distances(tree.rows[bucket], LEAF_ROWS, query, tree.metric, weights)
    for i in range(leaf.size):
        own = tree.weights[bucket, i] * decay(tree.stamps[bucket, i], now)
        weights[i] = own * kernel_weight(shape, weights[i] / width)
        for c in range(len(query)):
            walk.block[c, i] = tree.rows[bucket, c, i]
    summarise(walk.sums, PART, walk.block, weights, leaf.size)


@compiled
def accumulate(
    tree: Tree, query: Floats, shape: int, width: float, tolerance: float, now: float, walk: Walk
) -> None:
    """Set the TOTAL to the kernel-weighted statistics. `width` is squared."""
    nodes, metric, moments = tree.nodes, tree.metric, tree.moments
    stack, sums = walk.stack, walk.sums
    inverse = 1 / width
    support = rough_support(tree, query, shape, inverse, now) if tolerance else 0.0
    # The posterior narrows with the support, and the error allowed narrows with it.
    allowed = tolerance / math.sqrt(support + 100)
    share = QUADRATIC_SHARE if len(moments.pairs) else 1.0
    reach = share * SMOOTH_REACH[shape] * math.sqrt(allowed) if tolerance else 0.0
    edge_reach = min(reach, EDGE_REACH[shape] * allowed) if tolerance else 0.0
    least = 1 / (GAUSSIAN_SLACK if shape == GAUSSIAN else COMPACT_SLACK)
    negligible = NEGLIGIBLE * share**4 * allowed * support
    sums.weight[TOTAL], depth = 0.0, stack_roots(tree.roots, stack)
    queue, queued = walk.queue, 0
    while depth:
        n = min(depth, GROUP)
        depth -= n
        for i in range(n):
            judged, node = walk.group[i], stack[depth + i]
            weight = moments.weight[node] * decay(nodes[node].stamp, now)
            nearest, radius = measure(tree, node, query)
            nearest, radius = nearest / width, radius * inverse
            most = weight * kernel_weight(shape, nearest)
            importance = min(most / (support + 1e-300), 1.0)
            on_edge = edge_reach < reach and farthest(tree, node, query) > width
            rising = math.sqrt(importance) if shape == GAUSSIAN else importance
            size = radius * (1 + importance * nearest) * (least + (1 - least) * rising)
            judged.node, judged.radius, judged.weight = node, radius, weight * (most > negligible)
            judged.is_small = size < (edge_reach if on_edge else reach)
        for i in range(n):
            judged = walk.group[i]
            node, radius, here = judged.node, judged.radius, nodes[judged.node]
            if not judged.weight:
                continue
            is_cell = here.left == here.bucket == NONE
            if radius == 0.0 or (judged.is_small and here.count > 8) or is_cell:
                height, steepness, exact = as_gaussian(tree, node, query, shape, inverse, radius)
                queue.nodes[queued], queue.weights[queued] = node, judged.weight * height
                queue.steepness[queued], queue.is_kernel[queued] = steepness * inverse, exact
                queued += height > 0.0
            elif here.left != NONE:
                stack[depth], stack[depth + 1] = here.left, here.right
                depth += 2
            else:
                sum_rows(tree, here, query, shape, width, now, walk)
                absorb(sums, TOTAL, sums, PART, sums.weight[PART], walk.spare)
        if queued > LANES - GROUP or (queued and not depth):
            gather(queue, queued, moments, sums, PART)
            lean(queue, queued, query, metric)
            pool(queue, queued, sums, PART)
            absorb(sums, TOTAL, sums, PART, sums.weight[PART], walk.spare)
            queued = 0


def new_walk(sums: Moments, spare: Moments, neighbors: int) -> Walk:
    terms = sums.mean.shape[1]
    return Walk(
        sums,
        spare,
        block=np.zeros((terms, LEAF_ROWS)),
        weights=np.zeros(LEAF_ROWS),
        queue=new_queue(sums),
        stack=np.zeros(GROUP * (MAX_DEPTH + 3), np.int64),
        group=np.zeros(GROUP, JUDGED),
        heap_keys=np.zeros(neighbors),
        heap_items=np.zeros(neighbors, np.int64),
    )
