"""Summing kernel-weighted statistics over the tree, taking whole nodes where that is safe."""

import math
from typing import NamedTuple

import numpy as np

from ...kdtree.clock import decay
from ...kdtree.heap import pop, push
from ...kdtree.moments import Moments, absorb, summarise
from ...kdtree.tree import (
    LEAF_ROWS,
    MAX_DEPTH,
    NONE,
    Tree,
    box_distance,
    mean_distance,
    row_distances,
)
from ...numeric.jit import Floats, Ints, Records, compiled, inlined
from .kernels import GAUSSIAN, WIDEST, as_gaussian, farthest, kernel_weight
from .whole import LANES, Queue, gather, lean, new_queue, pool

# A node is taken whole if its mean squared radius, in squared widths, is under a reach that
# shrinks with the error allowed: as its root where the kernel is smooth, and in step with it across
# a kernel's edge. These factors were set on noise-free data, where the posterior is narrowest.
SMOOTH_REACH = (2.4, 0.03, 0.12, np.inf)
EDGE_REACH = (np.inf, np.inf, 0.07, 0.003)
QUADRATIC_SHARE = 0.45
# A node that can add little to the total counts as smaller, down to the first of these shares of
# its size. Under the second share of the error allowed, it is passed over. In a large store most of
# the time would go on a Gaussian kernel's tail, where the bolder pair adds little error.
CAREFUL, BOLD = (0.3, 0.001), (0.1, 0.02)
LARGE_STORE = 50_000  # Rows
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


@inlined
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
    is_bold = shape == GAUSSIAN and tree.header[0].arrivals > LARGE_STORE
    least, passed_over = BOLD if is_bold else CAREFUL
    negligible = passed_over * share**4 * allowed * support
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
            rising = math.sqrt(importance) if is_bold else importance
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
                height, steepness, exact = 1.0, 1.0, True
                if shape != GAUSSIAN or radius > WIDEST:
                    height, steepness, exact = as_gaussian(
                        tree, node, query, shape, inverse, radius
                    )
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
