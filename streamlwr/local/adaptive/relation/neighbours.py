"""The rows and cells nearest to a query, found by a search of bounded cost."""

from typing import NamedTuple

import numpy as np

from ....kdtree.heap import pop, push
from ....kdtree.tree import (
    FOLDED,
    LEAF_ROWS,
    NONE,
    Tree,
    box_distance,
    decay,
    mean_distance,
    route,
    row_distances,
)
from ....numeric.jit import Floats, Ints, compiled, vectorised

SEARCHED_ROWS = 160
MAX_OPENED = 40  # For each tree
CAPACITY = SEARCHED_ROWS + LEAF_ROWS
OLD_SHARE = 0.1  # A row this share of the stream back has half of the full recency penalty.
UNBOUNDED = 1e199  # A kernel width that takes in every row that is not hidden


class Neighbours(NamedTuple):
    distance: Floats  # Squared
    weight: Floats
    copies: Floats  # How many rows each stands for, after forgetting
    age: Floats  # In rows
    penalty: Floats  # What its age adds to its distance
    address: Ints  # Of a row's target in the flattened buckets; -1 - node for a cell
    nearest: Ints  # [LIVE or FOLDED]: the nearest node reached in each tree, or NONE
    heap_keys: Floats
    heap_items: Ints


def new_neighbours() -> Neighbours:
    return Neighbours(
        distance=np.zeros(CAPACITY),
        weight=np.zeros(CAPACITY),
        copies=np.zeros(CAPACITY),
        age=np.zeros(CAPACITY),
        penalty=np.zeros(CAPACITY),
        address=np.zeros(CAPACITY, np.int64),
        nearest=np.zeros(2, np.int64),
        heap_keys=np.zeros(2 * MAX_OPENED + 3),
        heap_items=np.zeros(2 * MAX_OPENED + 3, np.int64),
    )


@compiled
def search(
    tree: Tree, query: Floats, metric: Floats, now: float, unit: float, found: Neighbours
) -> int:
    """Visit leaves best first until enough rows are seen. Returns the number of neighbours.

    Weights are taken as multiples of `unit`.
    """
    header, nodes = tree.header[0], tree.nodes
    keys, items = found.heap_keys, found.heap_items
    size, oldest = 0, header.now - header.memory
    for side in range(2):
        found.nearest[side] = NONE
        if tree.roots[side] != NONE and nodes[tree.roots[side]].stamp >= oldest:
            size = push(keys, items, size, 0.0, 2 * tree.roots[side] + side)
    n = seen = 0
    unreached, to_open = size, size * MAX_OPENED
    while size and (seen < SEARCHED_ROWS or unreached):
        node, side = items[0] >> 1, items[0] & 1
        size = pop(keys, items, size)
        here = nodes[node]
        if not to_open and seen < SEARCHED_ROWS:
            node = route(nodes, node, query)  # Many boxes are equally near: go straight down each.
            here = nodes[node]
        if here.left != NONE and seen < SEARCHED_ROWS:
            to_open -= 1
            for child in (here.left, here.right):
                # Rounded, so that boxes which are equally far stay so in other units.
                gap = np.float32(box_distance(tree.low, tree.high, child, query, metric))
                if nodes[child].stamp >= oldest:
                    size = push(keys, items, size, float(gap), 2 * child + side)
            continue
        if found.nearest[side] == NONE:
            found.nearest[side] = node
            unreached -= 1
        if seen >= SEARCHED_ROWS:
            continue
        if here.bucket == NONE:
            kept = decay(here.stamp, now)
            found.distance[n] = mean_distance(tree.moments, node, query, metric)
            found.weight[n] = tree.moments.weight[node] * kept / unit
            found.copies[n] = here.count * kept
            found.age[n], found.address[n] = max(header.arrivals - here.serial, 0.0), -1 - node
            n += 1
            seen += min(here.count, LEAF_ROWS)
            continue
        # Whole buckets vectorise; the next leaf overwrites what lies past this one's rows.
        bucket, arrivals = here.bucket, float(header.arrivals)
        row_distances(tree.rows[bucket], LEAF_ROWS, query, metric, found.distance[n:])
        weight, count, age = found.weight[n:], found.copies[n:], found.age[n:]
        address, first = found.address[n:], bucket * len(query) * LEAF_ROWS
        weights, serials = tree.weights[bucket], tree.serials[bucket]
        for i in range(len(weights)):
            weight[i], count[i] = weights[i] * (1 / unit), 1.0
        for i in range(len(serials)):
            age[i], address[i] = arrivals - serials[i], first + i
        for i in range(here.size if header.half_life < np.inf else 0):
            count[i] = decay(tree.stamps[bucket, i], now)
            weight[i] *= count[i]
        n += here.size
        seen += here.size
    return int(n)


@vectorised
def penalise_age(found: Neighbours, n: int, arrivals: int, hidden: int, recency: float) -> float:
    """Push old rows further out, hide the newest, and measure distances from the nearest row.

    Where errors persist, the newest rows share the query's. Were they seen, the fits would be tuned
    to copy them, and would fail on other inputs. This is h-block exclusion (Burman, Chow and Nolan,
    1994). Returns the squared distance to the nearest row, as it was.
    """
    distance, age, penalty, count = found.distance, found.age, found.penalty, found.copies
    total, closest, nearest = 0.0, UNBOUNDED, UNBOUNDED
    for i in range(n):
        total += distance[i]
        closest = min(closest, distance[i])
    most, horizon, older = recency * total / max(n, 1), OLD_SHARE * arrivals, max(-hidden, 0)
    for i in range(n):
        new = (age[i] < hidden) & (count[i] > 0.5)  # A row that is half forgotten is not new.
        penalty[i] = most * (age[i] + older) / (age[i] + older + horizon)
        distance[i] = 2 * UNBOUNDED if new else distance[i] + penalty[i]
    for i in range(n):
        nearest = min(nearest, distance[i])
    rounding = 1e-7 * nearest
    for i in range(n):
        distance[i] = distance[i] - nearest if distance[i] - nearest > rounding else 0.0
    return closest


@compiled
def share_of_cells(found: Neighbours, n: int) -> float:
    """Among the nearest neighbours, which are at distance 0."""
    cells = nearest = 0
    for i in range(n if found.nearest[FOLDED] != NONE else 0):
        nearest += found.distance[i] == 0.0
        cells += found.distance[i] == 0.0 and found.address[i] < 0
    return cells / max(nearest, 1)


@compiled
def narrow(found: Neighbours, n: int, width: float) -> int:
    """Keep the neighbours within `width`, but for their ages."""
    distance, weight, count = found.distance, found.weight, found.copies
    penalty, address = found.penalty, found.address
    kept = np.uint64(0)
    for i in range(n):
        excess = distance[i]
        distance[kept], weight[kept], count[kept] = excess, weight[i], count[i]
        penalty[kept], address[kept] = penalty[i], address[i]
        kept += np.uint64(excess < (1 - 1e-7) * width)
    return int(np.int64(kept))


@vectorised
def width_for(excess: Floats, count: Floats, n: int, mass: float, width: float) -> float:
    """The h, below `width`, at which the kernel 1 - excess / h sums to about `mass` rows.

    Each pass solves for h exactly over the rows still inside, so h only falls.
    """
    for _ in range(8):
        inside = total = 0.0
        for i in range(n):
            counted = count[i] if excess[i] < width else 0.0
            inside += counted
            total += counted * excess[i]
        if inside <= mass:
            break
        narrower = min(max(total / (inside - mass), 1e-300), width)
        settled, width = narrower > 0.9531 * width, narrower
        if settled:
            break
    return width
