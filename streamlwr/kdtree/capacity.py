"""Allocating the store: its memory limits, growth, new columns, and refilling it."""

from typing import NamedTuple

import numpy as np

from ..numeric.jit import Floats, Ints, entry_point
from ..numeric.pinning import Layout
from ..numeric.timeline import LASTING_ROWS
from .build import MAX_REBUILT_ROWS, MIN_LEAF_ROWS
from .insert import SPARE_SLOTS, add_above, has_room, make_cell, place, settle
from .knowledge import Cells, Rows, no_rows, rows_of, write_cells
from .moments import Moments, new_moments
from .tree import FOLDED, HEADER, LEAF_ROWS, NODE, NONE, Tree

MEMORY_BUDGET = 256e6
LEAP_BYTES = 4e6


def new_tree(max_points: int | None, half_life: float, by_time: bool, memory: float) -> Tree:
    """A store with no rows, whose only column is the target."""
    header = np.zeros(1, HEADER)
    header["half_life"], header["by_time"], header["memory"] = half_life, by_time, memory
    header["free_node"] = header["free_bucket"] = NONE
    header["latest"] = np.nan
    pairs = np.zeros((0, 2), np.int64)
    _set_limits(header, 1, pairs, max_points)
    return allocate(header, np.full(2, NONE), np.zeros(1), pairs, 0, 0)


def grown(tree: Tree) -> Tree:
    """A copy with room for more rows."""
    header = tree.header[0]
    node_bytes, bucket_bytes = _sizes(len(tree.metric), tree.moments.pairs)
    held = len(tree.nodes) * node_bytes + len(tree.rows) * bucket_bytes
    # Pages cost nothing until they are written, whereas copying a large store stalls the stream.
    leap = LEAP_BYTES <= held < MEMORY_BUDGET
    rebuilt = min(header["arrivals"] + 1, MAX_REBUILT_ROWS) // MIN_LEAF_ROWS
    budgeted = int(MEMORY_BUDGET / (2 * node_bytes + bucket_bytes)) if leap else 0
    buckets = min(max(2 * (header["leaves"] + 1 + rebuilt), budgeted), header["max_leaves"])
    cells = header["max_cells"] if leap else min(2 * _cells(tree) + 1, header["max_cells"])
    return _copy(tree, np.zeros(0), tree.moments.pairs, 2 * (buckets + cells + 1), buckets)


def emptied(tree: Tree) -> Tree:
    """A store with the same columns and limits, and no rows."""
    header = tree.header.copy()
    for name in ("arrivals", "now", "step", "doubted", "leaves", "nodes_used", "buckets_used"):
        header[name] = 0
    header["latest"] = np.nan
    header["free_node"] = header["free_bucket"] = NONE
    return allocate(header, np.full(2, NONE), 0 * tree.metric, tree.moments.pairs, 0, 0)


def trimmed(tree: Tree) -> Tree:
    """A copy with no spare room, for saving."""
    return widened(tree, np.zeros(0), tree.moments.pairs)


def widened(tree: Tree, fills: Floats, pairs: Ints) -> Tree:
    """A copy in which every row has the new columns `fills`. `pairs` extends the old pairs."""
    nodes = np.count_nonzero(tree.nodes["size"][: tree.header["nodes_used"][0]])
    return _copy(tree, fills, pairs, int(nodes), int(tree.header["leaves"][0]))


def fold_to_fit(tree: Tree, columns: int, pairs: Ints, max_points: int | None) -> Tree:
    """Lower the limits to what rows of this width allow, and fold whatever exceeds them."""
    limits = tree.header.copy()
    _set_limits(limits, columns, pairs, max_points)
    most = limits["max_leaves"][0]
    over = limits["leaves"][0] > most - most // 32 - 3 or _cells(tree) > limits["max_cells"][0]
    if over:
        tree = grown(tree)
    _set_limits(tree.header, columns, pairs, max_points)
    if over:
        fold_excess(tree)
    return tree


def raw_rows(tree: Tree) -> Floats:
    """[row, column]: every row that has not been folded."""
    return rows_of(tree).values


def blank_column(tree: Tree, column: int, value: float) -> None:
    """Give every stored row the same value in one column."""
    nodes, buckets = tree.header["nodes_used"][0], tree.header["buckets_used"][0]
    mean, cov = tree.moments.mean[:nodes], tree.moments.cov[:nodes]
    products = len(tree.metric) + np.flatnonzero((tree.moments.pairs == column).any(axis=1))
    terms = [column, *products]
    mean[:, terms] = cov[:, terms] = cov[:, :, terms] = 0.0
    mean[:, column] = tree.low[:nodes, column] = tree.high[:nodes, column] = value
    tree.rows[:buckets, column] = tree.ahead[:, column] = value


def rebuilt(empty: Tree, rows: Rows, cells: Cells) -> Tree:
    """A tree that holds these rows and cells. `empty` gives its header and columns."""
    n, header = len(cells.counts), empty.header.copy()
    header["nodes_used"] = n
    tree = allocate(header, empty.roots.copy(), empty.metric, empty.moments.pairs, 2 * n, 0)
    tree.ahead[:], tree.nodes["size"][:n] = empty.ahead, 1
    write_cells(tree, np.arange(n), cells)
    done = _Refill.take(tree, rows, n, 0)
    while done < len(rows.values):
        tree = grown(tree)
        done = _Refill.take(tree, rows, 0, done)
    return tree


def with_rows(tree: Tree, rows: Rows) -> Tree:
    """Add rows from another store, as its latest."""
    header, done = tree.header[0], 0
    arrivals = header["arrivals"] + 1 + np.arange(len(rows.values))
    rows = rows._replace(stamps=np.full(len(arrivals), header["now"]), arrivals=arrivals)
    header["arrivals"] += len(arrivals)
    while (done := _Refill.take(tree, rows, 0, done)) < len(arrivals):
        tree = grown(tree)
    return tree


def fold_excess(tree: Tree) -> None:
    """Fold rows and merge cells until the store is within its limits."""
    _Refill.take(tree, no_rows(len(tree.metric)), 0, 0)


class _Refill(NamedTuple):
    tree: Tree
    rows: Rows
    block: Floats
    spare: Moments

    @classmethod
    def of(cls, tree: Tree, rows: Rows) -> "_Refill":
        spare = new_moments(SPARE_SLOTS, len(tree.metric), tree.moments.pairs)
        return cls(tree, rows, np.zeros((spare.mean.shape[1], LEAF_ROWS)), spare)

    @classmethod
    def take(cls, tree: Tree, rows: Rows, cells: int, start: int) -> int:
        pinned = _REFILL.pin(cls.of(tree, rows))
        return _refill(pinned.descriptors, cells, start)


_REFILL = Layout(lambda: _Refill.of(EMPTY_TREE, no_rows(1)))
_unpin_refill = _REFILL.unpin


@entry_point
def _refill(pinned: Ints, cells: int, start: int) -> int:
    """File the first nodes as cells, then add rows. Returns the row that needs more room."""
    work = _unpin_refill(pinned)
    tree, rows = work.tree, work.rows
    for cell in range(cells):
        make_cell(tree, cell, False)
        settle(tree, cell, False, work.block, work.spare)
    settle(tree, NONE, False, work.block, work.spare)
    for i in range(start, len(rows.values)):
        if not has_room(tree):
            return i
        row, weight, stamp = rows.values[i], rows.weights[i], rows.stamps[i]
        leaf = place(tree, row, weight, rows.times[i], stamp, rows.arrivals[i])
        add_above(tree, leaf, row, weight, stamp, work.spare)
        if tree.nodes[leaf].size == LEAF_ROWS:
            settle(tree, leaf, False, work.block, work.spare)
    return len(rows.values)


def _cells(tree: Tree) -> int:
    return 0 if tree.roots[FOLDED] == NONE else int(tree.nodes["size"][tree.roots[FOLDED]])


def _sizes(columns: int, pairs: Ints) -> tuple[int, int]:
    terms = columns + len(pairs)
    node = NODE.itemsize + 8 * (2 * columns + 1 + terms + terms * terms)
    return node, 8 * (LEAF_ROWS * (columns + 4) + 1)


def _set_limits(header: np.ndarray, columns: int, pairs: Ints, max_points: int | None) -> None:
    node, bucket = _sizes(columns, pairs)
    cells = max(int(0.25 * MEMORY_BUDGET / (2 * node)), 8)
    if max_points is None:
        header["max_leaves"] = max(int(0.75 * MEMORY_BUDGET / (2 * node + bucket)), 16)
        header["max_points"], header["max_cells"] = LEAF_ROWS * header["max_leaves"], cells
    else:
        header["max_points"], header["max_leaves"] = max_points, max_points // 8 + 16
        header["max_cells"] = min(max(max_points // 2, 64), cells)


def allocate(
    header: np.ndarray, roots: Ints, metric: Floats, pairs: Ints, nodes: int, buckets: int
) -> Tree:
    columns = len(metric)
    return Tree(
        header,
        roots,
        metric,
        nodes=np.zeros(nodes, NODE),
        low=np.zeros((nodes, columns)),
        high=np.zeros((nodes, columns)),
        moments=new_moments(nodes, columns, pairs),
        rows=np.zeros((buckets, columns, LEAF_ROWS)),
        weights=np.zeros((buckets, LEAF_ROWS)),
        stamps=np.zeros((buckets, LEAF_ROWS)),
        serials=np.zeros((buckets, LEAF_ROWS)),
        next_free_bucket=np.zeros(buckets, np.int64),
        times=np.zeros((buckets, LEAF_ROWS)),
        ahead=np.zeros((LASTING_ROWS, columns)),
    )


def _copy(old: Tree, fills: Floats, pairs: Ints, nodes: int, buckets: int) -> Tree:
    """Pack what is in use at the front of new arrays. No result depends on a node's number."""
    kept = np.flatnonzero(old.nodes["size"][: old.header["nodes_used"][0]])
    n, columns = len(kept), len(old.metric)
    renumber = np.full(old.header["nodes_used"][0] + 1, NONE)  # The last entry maps NONE.
    renumber[kept] = np.arange(n)
    metric = np.concatenate([old.metric, np.zeros(len(fills))])
    new = allocate(old.header.copy(), renumber[old.roots], metric, pairs, nodes, buckets)

    new.ahead[:, :columns], new.ahead[:, columns:] = old.ahead, fills
    new.nodes[:n] = old.nodes[kept]
    for link in ("left", "right", "parent"):
        new.nodes[link][:n] = renumber[new.nodes[link][:n]]
    leaves = np.flatnonzero(new.nodes["bucket"][:n] != NONE)
    held = new.nodes["bucket"][leaves]
    new.nodes["bucket"][leaves] = np.arange(len(held))
    new.header["nodes_used"], new.header["buckets_used"] = n, len(held)
    new.header["free_node"] = new.header["free_bucket"] = NONE

    old_products = np.flatnonzero((pairs < columns).all(axis=1))
    terms = np.concatenate([np.arange(columns), len(metric) + old_products])
    new.moments.weight[:n] = old.moments.weight[kept]
    new.moments.mean[:n, terms] = old.moments.mean[kept]
    new.low[:n, :columns], new.high[:n, :columns] = old.low[kept], old.high[kept]
    new.moments.mean[:n, columns : len(metric)] = fills
    new.low[:n, columns:] = new.high[:n, columns:] = fills
    new.rows[: len(held), columns:] = fills[:, None]
    step = max(2**19 // (len(terms) + LEAF_ROWS) ** 2, 1)  # Keeps the temporary copies small.
    corner = np.ix_(terms, terms) if len(old_products) else np.s_[:columns, :columns]
    for start in range(0, n, step):
        part = slice(start, start + step)
        new.moments.cov[:n][part][:, *corner] = old.moments.cov[kept[part]]
        new.rows[: len(held)][part, :columns] = old.rows[held[part]]
    for name in ("weights", "stamps", "serials", "times"):
        getattr(new, name)[: len(held)] = getattr(old, name)[held]
    return new


EMPTY_TREE: Tree = new_tree(None, np.inf, False, np.inf)
