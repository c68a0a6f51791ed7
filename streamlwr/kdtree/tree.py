"""The store's layout, and the small operations on its nodes.

Two trees share the arrays. The leaves of the LIVE tree hold raw rows. The leaves of the FOLDED
tree are cells: statistics whose rows are gone. Cuts only route inserts; searches go by the
boxes, which may overlap.

Forgetting is kept as stamps, in half-lives: at stamp `now`, a weight counts 2^(stamp - now).
"""

import math
from typing import NamedTuple

import numpy as np

from ..numeric.jit import Floats, Ints, Records, compiled, inlined, vectorised
from ..numeric.scalars import square
from ..numeric.timeline import LASTING_ROWS, TIMELINE
from .clock import decay as decay
from .clock import stamp_of_query as stamp_of_query
from .moments import Moments, absorb, copy_moments

LEAF_ROWS = 32
MAX_DEPTH = 256  # Far beyond what balancing allows: 2⁶³ rows stay under 160 levels.
LIVE, FOLDED = 0, 1
NONE = -1

NODE = np.dtype(
    [
        ("left", "i8"),  # NONE in a leaf
        ("right", "i8"),  # In a free node, the next free one
        ("parent", "i8"),
        ("bucket", "i8"),  # Where a live leaf's rows are; NONE elsewhere
        ("axis", "i8"),
        ("cut", "f8"),
        ("size", "i8"),  # What is balanced: raw rows below, or cells below. 0 in a free node
        ("count", "i8"),  # Rows below, raw or folded
        ("stamp", "f8"),  # Of the newest row below
        ("serial", "f8"),  # The mean arrival number of the rows below
        ("priority", "f8"),  # The lowest below is the next to be folded, or merged
    ]
)
HEADER = np.dtype(
    [
        ("arrivals", "i8"),
        ("half_life", "f8"),  # Infinite when nothing is forgotten
        ("by_time", "i8"),  # Whether the half-life is in seconds, and not in rows
        ("epoch", "f8"),  # The time of stamp 0
        ("now", "f8"),  # The latest stamp
        ("previous", "f8"),  # The last time that was believed
        ("step", "f8"),  # The usual time from one row to the next
        ("set_back", "f8"),  # How far the clock was last set back
        *TIMELINE.descr,
        ("memory", "f8"),  # Rows more than this many half-lives old may be dropped
        ("max_points", "i8"),
        ("max_leaves", "i8"),
        ("max_cells", "i8"),
        ("leaves", "i8"),
        ("nodes_used", "i8"),
        ("buckets_used", "i8"),
        ("free_node", "i8"),
        ("free_bucket", "i8"),
        ("doubted_times", "f8", LASTING_ROWS),  # Of the rows in doubt, as they were stored
        ("doubted_weights", "f8", LASTING_ROWS),
        ("doubted_stamps", "f8", LASTING_ROWS),
        ("doubted_serials", "i8", LASTING_ROWS),
    ]
)


class Tree(NamedTuple):
    header: Records  # [1]
    roots: Ints  # [LIVE or FOLDED]
    metric: Floats  # [column]: squared distance per squared unit. Column 0 is the target
    nodes: Records  # [node]
    low: Floats  # [node, column]
    high: Floats  # [node, column]
    moments: Moments  # [node]
    rows: Floats  # [bucket, column, row]
    weights: Floats  # [bucket, row]
    stamps: Floats  # [bucket, row]
    serials: Floats  # [bucket, row]: arrival numbers
    next_free_bucket: Ints  # [bucket]
    times: Floats  # [bucket, row]: as given. NaN for none
    ahead: Floats  # [LASTING_ROWS, column]: the rows in doubt, as in clock.py


@compiled
def take_node(header: Records, nodes: Records) -> int:
    node: int = header.free_node
    if node == NONE:
        node = header.nodes_used
        header.nodes_used += 1
    else:
        header.free_node = nodes[node].right
    nodes[node].left = nodes[node].right = nodes[node].parent = nodes[node].bucket = NONE
    nodes[node].axis, nodes[node].cut = 0, 0.0
    return node


@compiled
def free_node(header: Records, nodes: Records, node: int) -> None:
    nodes[node].size, nodes[node].right = 0, header.free_node
    header.free_node = node


@compiled
def take_bucket(header: Records, next_free: Ints) -> int:
    header.leaves += 1
    bucket: int = header.free_bucket
    if bucket == NONE:
        bucket = header.buckets_used
        header.buckets_used += 1
    else:
        header.free_bucket = next_free[bucket]
    return bucket


@compiled
def free_bucket(header: Records, next_free: Ints, bucket: int) -> None:
    header.leaves -= 1
    next_free[bucket] = header.free_bucket
    header.free_bucket = bucket


@compiled
def attach(nodes: Records, roots: Ints, side: int, parent: int, old: int, new: int) -> None:
    """Put `new` where `old` was: under `parent`, or at the root."""
    nodes[new].parent = parent
    if parent == NONE:
        roots[side] = new
    elif nodes[parent].left == old:
        nodes[parent].left = new
    else:
        nodes[parent].right = new


@compiled
def cut_between(a: float, b: float) -> float:
    """Not quite the midpoint, where whole numbers would land and rounding would pick the side."""
    return a + 0.50031831 * (b - a)


@compiled
def route(nodes: Records, root: int, point: Floats) -> int:
    """The leaf that a point belongs in. A tie goes to the smaller side, to spread duplicates."""
    node = root
    while nodes[node].left != NONE:
        here = nodes[node]
        if point[here.axis] == here.cut:
            node = here.left if nodes[here.left].size <= nodes[here.right].size else here.right
        else:
            node = here.left if point[here.axis] < here.cut else here.right
    return node


@inlined
def box_distance(low: Floats, high: Floats, node: int, point: Floats, metric: Floats) -> float:
    """The squared distance from a point to the nearest part of a node's box."""
    total = 0.0
    for c in range(1, len(metric)):
        below, above = low[node, c] - point[c], point[c] - high[node, c]
        gap = (below if below > 0.0 else 0.0) + (above if above > 0.0 else 0.0)
        total += metric[c] * gap * gap
    return total


@compiled
def mean_distance(moments: Moments, slot: int, point: Floats, metric: Floats) -> float:
    """The mean squared distance from a point to a set's rows."""
    total = 0.0
    for c in range(1, len(metric)):
        total += metric[c] * ((moments.mean[slot, c] - point[c]) ** 2 + moments.cov[slot, c, c])
    return total


@vectorised
def row_distances(rows: Floats, n: int, point: Floats, metric: Floats, out: Floats) -> None:
    """The squared distance from a point to each of the first n of `rows[column, row]`."""
    for i in range(n):
        out[i] = 0.0
    for c in range(1, len(metric), 2):  # Two columns at a time, the last perhaps for nothing
        d = min(c + 1, len(metric) - 1)
        x, y, of_x, of_y = point[c], point[d], metric[c], metric[d] * (d > c)
        for i in range(n):
            out[i] += of_x * square(rows[c, i] - x) + of_y * square(rows[d, i] - y)


@compiled
def refresh(tree: Tree, node: int, side: int, spare: Moments) -> None:
    """Recompute an inner node from its children."""
    nodes, moments = tree.nodes, tree.moments
    a, b = nodes[node].left, nodes[node].right
    here, left, right = nodes[node], nodes[a], nodes[b]
    here.size, here.count = left.size + right.size, left.count + right.count
    here.stamp = max(left.stamp, right.stamp)
    here.serial = (left.serial * left.count + right.serial * right.count) / here.count
    here.priority = min(left.priority, right.priority)
    for c in range(len(tree.metric)):
        tree.low[node, c] = min(tree.low[a, c], tree.low[b, c])
        tree.high[node, c] = max(tree.high[a, c], tree.high[b, c])
    copy_moments(moments, node, moments, a)
    moments.weight[node] *= decay(left.stamp, here.stamp)
    absorb(moments, node, moments, b, moments.weight[b] * decay(right.stamp, here.stamp), spare)
    if side == FOLDED and here.size == 2:
        # Merge first the cells that are tight in the inputs and the target, or long forgotten.
        spread = 1e-300
        for c in range(len(tree.metric)):
            spread += tree.metric[c] * moments.cov[node, c, c]
        # In the target's units, since the whole metric may grow or shrink between two refreshes.
        here.priority = math.log2(spread / (tree.metric[0] or 1.0)) + here.stamp


@compiled
def fill_unknown(row: Floats, mean: Floats, out: Floats) -> None:
    for c in range(len(row)):
        out[c] = mean[c] if math.isnan(row[c]) else row[c]


@compiled
def overall(tree: Tree, now: float, into: Moments, slot: int, spare: Moments) -> None:
    """Set a slot to the statistics of everything learned."""
    into.weight[slot] = 0.0
    latest = tree.header[0].now
    for root in tree.roots:
        if root != NONE:
            weight = tree.moments.weight[root] * decay(tree.nodes[root].stamp, latest)
            absorb(into, slot, tree.moments, root, weight, spare)
    into.weight[slot] *= decay(latest, now)
