"""Rebuilding subtrees, with a cap on the work so that a live stream never stalls.

A small subtree is rebuilt from its rows. A large one keeps a few dozen subtrees whole and only
the nodes above them are rebuilt, from their cached statistics.
"""

from typing import NamedTuple

import numpy as np

from ..numeric.jit import Floats, Ints, allocating, compiled
from .clock import decay
from .heap import pop, push
from .moments import Moments, summarise
from .tree import (
    LEAF_ROWS,
    LIVE,
    NONE,
    Tree,
    attach,
    cut_between,
    free_bucket,
    free_node,
    refresh,
    take_bucket,
    take_node,
)

MAX_REBUILT_ROWS = 2048
MIN_LEAF_ROWS = 11  # The smallest side of a cut through LEAF_ROWS rows
MAX_PIECES = 512
PIECES = 32  # A subtree is kept whole when it is under 1 / PIECES of the one being rebuilt


class Items(NamedTuple):
    """What is being arranged: rows, or subtrees that stand at their means."""

    points: Floats  # [item, column]
    sizes: Floats
    weights: Floats
    stamps: Floats
    serials: Floats
    times: Floats
    subtrees: Ints
    order: Ints
    heap_keys: Floats
    heap_items: Ints


@compiled
def widest_axis(items: Items, start: int, stop: int, metric: Floats) -> int:
    """By mean absolute deviation, which passes over rare flags that no even cut separates."""
    best, widest = min(1, len(metric) - 1), 0.0
    for c in range(1, len(metric)):
        pivot = items.points[items.order[start], c]
        mean = deviation = 0.0
        for at in range(start, stop):
            mean += items.points[items.order[at], c] - pivot
        mean /= stop - start
        for at in range(start, stop):
            deviation += abs(items.points[items.order[at], c] - pivot - mean)
        if deviation * deviation * metric[c] > widest * (1 + 1e-6):
            best, widest = c, deviation * deviation * metric[c]
    return best


@compiled
def partition(items: Items, start: int, stop: int, axis: int) -> int:
    """Sort along an axis and return where to cut: near the middle, between unequal values."""
    order, keys, heaped = items.order, items.heap_keys, items.heap_items
    size, total = 0, 0.0
    for at in range(start, stop):
        size = push(keys, heaped, size, items.points[order[at], axis], order[at])
        total += items.sizes[order[at]]
    best, lowest, below = start + 1, np.inf, 0.0
    for at in range(start, stop):
        order[at] = heaped[0]
        if at > start:
            lopsided = abs(below / total - 0.5)
            clean = lopsided <= 0.16 and keys[0] > items.points[order[at - 1], axis]
            if lopsided - clean < lowest:
                best, lowest = at, lopsided - clean
        below += items.sizes[order[at]]
        size = pop(keys, heaped, size)
    return best


@compiled
def fill_leaf(tree: Tree, node: int, items: Items, start: int, stop: int, block: Floats) -> None:
    bucket = take_bucket(tree.header[0], tree.next_free_bucket)
    leaf, n = tree.nodes[node], stop - start
    leaf.bucket, leaf.size, leaf.count = bucket, n, n
    leaf.stamp, leaf.priority, leaf.serial = -np.inf, 0.0, 0.0
    for i in range(n):
        item = items.order[start + i]
        tree.weights[bucket, i] = items.weights[item]
        tree.stamps[bucket, i] = items.stamps[item]
        tree.serials[bucket, i] = items.serials[item]
        tree.times[bucket, i] = items.times[item]
        leaf.stamp = max(leaf.stamp, items.stamps[item])
        leaf.priority = max(leaf.priority, items.serials[item])
        leaf.serial += items.serials[item] / n
    for c in range(len(tree.metric)):
        low, high = np.inf, -np.inf
        for i in range(n):
            value = items.points[items.order[start + i], c]
            tree.rows[bucket, c, i] = block[c, i] = value
            low, high = min(low, value), max(high, value)
        tree.low[node, c], tree.high[node, c] = low, high
    weights = items.heap_keys
    for i in range(n):
        weights[i] = tree.weights[bucket, i] * decay(tree.stamps[bucket, i], leaf.stamp)
    summarise(tree.moments, node, block, weights, n)


@compiled
def dismantle(tree: Tree, top: int, by_rows: bool, items: Items, stack: Ints) -> int:
    """Free the nodes under `top`, and list the rows or whole subtrees that they held."""
    header, nodes = tree.header[0], tree.nodes
    small = 0 if nodes[top].size <= MAX_REBUILT_ROWS else nodes[top].size // PIECES
    most = len(items.points) - 2
    oldest = nodes[top].stamp - header.memory
    stack[0] = top
    n, depth = 0, 1
    while depth:
        depth -= 1
        node = stack[depth]
        here = nodes[node]
        if here.left != NONE and here.size > small and (by_rows or n + depth + 2 <= most):
            stack[depth], stack[depth + 1] = here.left, here.right
            depth += 2
        elif by_rows:
            for i in range(here.size):
                # One row stays whatever its stamp: an empty leaf would pass for a free node.
                is_only = n == depth == 0 and i == here.size - 1
                if is_only or not tree.stamps[here.bucket, i] < oldest:
                    for c in range(len(tree.metric)):
                        items.points[n, c] = tree.rows[here.bucket, c, i]
                    items.sizes[n], items.weights[n] = 1.0, tree.weights[here.bucket, i]
                    items.stamps[n] = tree.stamps[here.bucket, i]
                    items.serials[n] = tree.serials[here.bucket, i]
                    items.times[n] = tree.times[here.bucket, i]
                    n += 1
            free_bucket(header, tree.next_free_bucket, here.bucket)
        else:
            for c in range(len(tree.metric)):
                items.points[n, c] = tree.moments.mean[node, c]
            items.sizes[n], items.subtrees[n] = here.size, node
            n += 1
            continue
        free_node(header, nodes, node)
    return n


@allocating
def rebuild(tree: Tree, top: int, side: int, block: Floats, spare: Moments) -> int:
    """Replace a subtree by a balanced one, and return that. The nodes above are left stale."""
    header, nodes = tree.header[0], tree.nodes
    size, above = nodes[top].size, nodes[top].parent
    fits = header.leaves + size // MIN_LEAF_ROWS <= header.max_leaves
    by_rows = side == LIVE and size <= MAX_REBUILT_ROWS and fits
    most = (size if size <= MAX_REBUILT_ROWS else MAX_PIECES) + 2
    real, whole = np.empty((6, most)), np.empty((7, 2 * most), np.int64)
    items = Items(
        np.empty((most, len(tree.metric))),
        real[0], real[1], real[2], real[3], real[4], whole[0], whole[1], real[5], whole[2],
    )  # fmt: skip
    starts, stops, parents, made = whole[3], whole[4], whole[5], whole[6]
    n = dismantle(tree, top, by_rows, items, starts)
    for item in range(n):
        items.order[item] = item

    starts[0], stops[0], parents[0] = 0, n, above
    done, queued = 0, 1
    while done < queued:
        start, stop, parent = starts[done], stops[done], parents[done]
        if not by_rows and stop - start == 1:
            node = items.subtrees[items.order[start]]
        else:
            node = take_node(header, nodes)
            if by_rows and stop - start < LEAF_ROWS:
                fill_leaf(tree, node, items, start, stop, block)
            else:
                axis = widest_axis(items, start, stop, tree.metric)
                middle = partition(items, start, stop, axis)
                last, first = items.order[middle - 1], items.order[middle]
                nodes[node].axis = axis
                nodes[node].cut = cut_between(items.points[last, axis], items.points[first, axis])
                starts[queued], stops[queued], parents[queued] = start, middle, node
                starts[queued + 1], stops[queued + 1], parents[queued + 1] = middle, stop, node
                queued += 2
        attach(nodes, tree.roots, side, parent, NONE if done else top, node)
        made[done] = node
        done += 1
    for right_child in range(queued - 1, 0, -2):
        refresh(tree, parents[right_child], side, spare)
    return int(made[0])
