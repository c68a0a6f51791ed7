"""Adding a row, and folding old ones to keep memory flat."""

import numpy as np

from ..numeric.jit import Floats, Records, compiled, merged
from .build import MAX_REBUILT_ROWS, MIN_LEAF_ROWS, rebuild
from .clock import decay, follow_clock, move_to, stamp_at, stamp_in_doubt
from .moments import Moments, absorb
from .tree import (
    FOLDED,
    LEAF_ROWS,
    LIVE,
    NONE,
    Tree,
    attach,
    cut_between,
    free_bucket,
    free_node,
    refresh,
    route,
    take_bucket,
    take_node,
)

SPARE_SLOTS = 3  # Two for `absorb`, then one that holds a single row
ONE_ROW = 2
LOPSIDED = 0.75


@compiled
def has_room(tree: Tree) -> bool:
    """Whether the arrays can take one more row, with any rebuild that it sets off."""
    header = tree.header[0]
    rebuilt = min(header.arrivals + 1, MAX_REBUILT_ROWS) // MIN_LEAF_ROWS
    leaves = min(header.leaves + rebuilt + 1, header.max_leaves)
    cells = 0 if tree.roots[FOLDED] == NONE else tree.nodes[tree.roots[FOLDED]].size
    return bool(leaves <= len(tree.rows) and 2 * (leaves + cells + 1) <= len(tree.nodes))


@compiled
def scapegoat(nodes: Records, leaf: int, side: int) -> int:
    """The highest lopsided node above a leaf, or NONE."""
    found, node = NONE, nodes[leaf].parent
    smallest = 4 * LEAF_ROWS if side == LIVE else 6
    while node != NONE:
        here = nodes[node]
        heavier = max(nodes[here.left].size, nodes[here.right].size)
        if here.size >= smallest and heavier > LOPSIDED * here.size:
            found = node
        node = here.parent
    return int(found)


@compiled
def refresh_above(tree: Tree, node: int, side: int, spare: Moments) -> None:
    while tree.nodes[node].parent != NONE:
        node = tree.nodes[node].parent
        refresh(tree, node, side, spare)


@compiled
def most_urgent(nodes: Records, root: int, size: int) -> int:
    """Follow the lowest priority down to a leaf, or to a node of the given size.

    Sizes alone rule out a child that is too small, since a priority may be infinite or NaN.
    """
    node = root
    while nodes[node].left != NONE and nodes[node].size > size:
        left, right = nodes[nodes[node].left], nodes[nodes[node].right]
        goes_left = right.size < size or (left.size >= size and left.priority <= right.priority)
        node = nodes[node].left if goes_left else nodes[node].right
    return node


@compiled
def make_cell(tree: Tree, node: int, as_point: bool) -> None:
    """Cells from many passes over a region overlap, whereas their means make a clean kd-tree."""
    cell = tree.nodes[node]
    cell.left = cell.right = cell.bucket = NONE
    cell.size, cell.priority = 1, np.inf
    for c in range(len(tree.metric) if as_point else 0):
        tree.low[node, c] = tree.high[node, c] = tree.moments.mean[node, c]


@merged
def fold_leaf(tree: Tree, point_cells: bool, spare: Moments) -> int:
    """Turn the leaf that has waited longest for a new row into a cell that is in neither tree."""
    header, nodes, roots = tree.header[0], tree.nodes, tree.roots
    cell = most_urgent(nodes, roots[LIVE], 0)
    parent = nodes[cell].parent
    if parent == NONE:
        roots[LIVE] = NONE
    else:
        sibling = nodes[parent].left + nodes[parent].right - cell
        attach(nodes, roots, LIVE, nodes[parent].parent, parent, sibling)
        free_node(header, nodes, parent)
        refresh_above(tree, sibling, LIVE, spare)
    free_bucket(header, tree.next_free_bucket, nodes[cell].bucket)
    make_cell(tree, cell, point_cells)
    return cell


@compiled
def file_cell(tree: Tree, cell: int) -> None:
    """Put a cell in the folded tree, beside the one in whose place its mean lies."""
    header, nodes, roots, mean = tree.header[0], tree.nodes, tree.roots, tree.moments.mean
    if roots[FOLDED] == NONE:
        attach(nodes, roots, FOLDED, NONE, NONE, cell)
        return
    neighbour = route(nodes, roots[FOLDED], mean[cell])
    axis, widest = 0, -1.0
    for c in range(1, len(tree.metric)):
        apart = tree.metric[c] * (mean[cell, c] - mean[neighbour, c]) ** 2
        if apart > widest:
            axis, widest = c, apart
    fork = take_node(header, nodes)
    attach(nodes, roots, FOLDED, nodes[neighbour].parent, neighbour, fork)
    nodes[fork].axis, nodes[fork].cut = axis, cut_between(mean[cell, axis], mean[neighbour, axis])
    below = mean[cell, axis] < mean[neighbour, axis]
    nodes[fork].left, nodes[fork].right = (cell, neighbour) if below else (neighbour, cell)
    nodes[cell].parent = nodes[neighbour].parent = fork


@merged
def settle(tree: Tree, leaf: int, point_cells: bool, block: Floats, spare: Moments) -> None:
    """Rebalance at a full leaf or a new cell (if not NONE), then fold and merge to the limits."""
    header, nodes, roots = tree.header[0], tree.nodes, tree.roots
    rows = header.arrivals
    is_doubled = 2 * LEAF_ROWS <= rows <= MAX_REBUILT_ROWS and not rows & (rows - 1)
    if is_doubled and point_cells and leaf == NONE:  # Its top cuts had a metric that was a guess.
        leaf = roots[LIVE]
    while True:
        if leaf != NONE:
            side = FOLDED if nodes[leaf].bucket == nodes[leaf].left == NONE else LIVE
            if side == FOLDED:
                file_cell(tree, leaf)
                refresh_above(tree, leaf, side, spare)
            lopsided = scapegoat(nodes, leaf, side)
            # Split first: a large rebuild keeps leaves whole.
            for node in (leaf if side == LIVE else NONE, lopsided):
                if node != NONE:
                    refresh_above(tree, rebuild(tree, node, side, block, spare), side, spare)
        while roots[FOLDED] != NONE and nodes[roots[FOLDED]].size > header.max_cells:
            pair = most_urgent(nodes, roots[FOLDED], 2)
            free_node(header, nodes, nodes[pair].left)
            free_node(header, nodes, nodes[pair].right)
            make_cell(tree, pair, point_cells)
            refresh_above(tree, pair, FOLDED, spare)
        crowded = header.leaves > header.max_leaves - header.max_leaves // 32 - 3
        if roots[LIVE] == NONE or not (crowded or nodes[roots[LIVE]].size > header.max_points):
            return
        leaf = fold_leaf(tree, point_cells, spare)


@compiled
def add_above(
    tree: Tree, leaf: int, row: Floats, weight: float, stamp: float, spare: Moments
) -> None:
    """Add a row to the statistics and boxes of a leaf and of the nodes above it."""
    for c in range(len(row)):
        spare.mean[ONE_ROW, c] = row[c]
    node, moments = leaf, tree.moments
    while node != NONE:
        here = tree.nodes[node]
        moments.weight[node] *= decay(here.stamp, stamp)
        here.stamp = max(here.stamp, stamp)
        absorb(moments, node, spare, ONE_ROW, weight * decay(stamp, here.stamp), spare)
        for c in range(len(row)):
            tree.low[node, c] = min(tree.low[node, c], row[c])
            tree.high[node, c] = max(tree.high[node, c], row[c])
        node = here.parent


@compiled
def place(tree: Tree, row: Floats, weight: float, time: float, stamp: float, serial: int) -> int:
    """Store and count a row, and return its leaf. `add_above` and `settle` must follow."""
    header, nodes = tree.header[0], tree.nodes
    if tree.roots[LIVE] == NONE:
        root = tree.roots[LIVE] = take_node(header, nodes)
        nodes[root].bucket = take_bucket(header, tree.next_free_bucket)
        nodes[root].size = nodes[root].count = 0
        nodes[root].stamp, nodes[root].serial, tree.moments.weight[root] = stamp, 0.0, 0.0
        for c in range(len(row)):
            tree.low[root, c] = tree.high[root, c] = row[c]
    node = leaf = route(nodes, tree.roots[LIVE], row)
    bucket, slot = nodes[leaf].bucket, nodes[leaf].size
    tree.weights[bucket, slot], tree.stamps[bucket, slot] = weight, stamp
    tree.serials[bucket, slot] = nodes[leaf].priority = serial
    tree.times[bucket, slot] = time
    for c in range(len(row)):
        tree.rows[bucket, c, slot] = row[c]
    while node != NONE:
        here = nodes[node]
        here.size += 1
        here.count += 1
        here.serial += (serial - here.serial) / here.count
        if node != leaf:
            here.priority = min(nodes[here.left].priority, nodes[here.right].priority)
        node = here.parent
    return leaf


@compiled
def restamp(tree: Tree, row: Floats, serial: int, stamp: float) -> int:
    """Give a stored row a later stamp, and return its leaf or, if it was folded, a cell."""
    header, nodes, root = tree.header[0], tree.nodes, tree.roots[LIVE]
    if root != NONE:
        likely = route(nodes, root, row)  # A tie or a large rebuild can put it elsewhere.
        for turn in range(-1, header.nodes_used):
            node = likely if turn < 0 else turn
            leaf = nodes[node]
            if leaf.bucket != NONE and leaf.priority >= serial:
                for slot in range(leaf.size):
                    if tree.serials[leaf.bucket, slot] == serial:
                        tree.stamps[leaf.bucket, slot] = stamp
                        return node
    return NONE if tree.roots[FOLDED] == NONE else route(nodes, tree.roots[FOLDED], row)


@compiled
def stamp_by_time(tree: Tree, row: Floats, weight: float, time: float, spare: Moments) -> float:
    """Move the clock on for a new row, and settle the rows in doubt or add it to them."""
    header = tree.header[0]
    n = header.doubted
    believed = follow_clock(header, time)
    for i in range(n):
        own, stored = header.doubted_times[i], header.doubted_stamps[i]
        if own <= believed and stamp_at(header, own) > stored:
            stamp = move_to(header, own)
            leaf = restamp(tree, tree.ahead[i], header.doubted_serials[i], stamp)
            missing = header.doubted_weights[i] * (1 - decay(stored, stamp))
            add_above(tree, leaf, tree.ahead[i], missing, stamp, spare)
    if time <= believed:
        return move_to(header, time)
    stamp = stamp_in_doubt(header, time)
    header.doubted_times[n], header.doubted_weights[n] = time, weight
    header.doubted_stamps[n], header.doubted_serials[n] = stamp, header.arrivals + 1
    for c in range(len(row)):
        tree.ahead[n, c] = row[c]
    return stamp


@merged
def insert(
    tree: Tree,
    row: Floats,
    weight: float,
    time: float,
    point_cells: bool,
    block: Floats,
    spare: Moments,
) -> None:
    """Add a row. The caller has checked `has_room`.

    With `point_cells`, a new cell's box is its mean. That suits a search for the nearest cells, and
    not a sum over all that a kernel reaches. Such a tree's metric is learned, so it is built anew
    as it doubles, while it is small.
    """
    header = tree.header[0]
    if header.by_time:
        stamp = stamp_by_time(tree, row, weight, time, spare)
    else:
        stamp = header.now = header.arrivals / header.half_life
    header.arrivals += 1
    leaf = place(tree, row, weight, time, stamp, header.arrivals)
    add_above(tree, leaf, row, weight, stamp, spare)
    settle(tree, leaf if tree.nodes[leaf].size == LEAF_ROWS else NONE, point_cells, block, spare)
