"""How rows and cells are arranged. It is saved only so that a model continues bit for bit."""

from typing import NamedTuple

import numpy as np

from ..numeric.checks import require
from ..numeric.jit import Floats, Ints, Records
from .capacity import allocate
from .knowledge import Cells, Rows, is_cell, places_of_rows, write_cells
from .tree import FOLDED, LEAF_ROWS, LIVE, MAX_DEPTH, NODE, NONE, Tree


class Shape(NamedTuple):
    roots: Ints
    nodes: Records
    places: Ints  # [row]
    low: Floats  # These five are by node, leaving out the cells.
    high: Floats
    weight: Floats
    mean: Floats
    cov: Floats


SHAPE_VERSION = 1  # A saved shape of any other version is passed over, and the tree is rebuilt.


def shape_of(tree: Tree) -> Shape:
    """Of a tree that has been `trimmed`."""
    others = ~is_cell(tree.nodes)
    statistics = (each[others] for each in (tree.low, tree.high, *tree.moments[:3]))
    return Shape(tree.roots, tree.nodes, places_of_rows(tree), *statistics)


def shaped(empty: Tree, rows: Rows, cells: Cells, shape: Shape) -> Tree:
    """The tree that had this shape. `empty` gives its header and columns."""
    header, leaves = empty.header.copy(), np.count_nonzero(shape.nodes["bucket"] != NONE)
    header["nodes_used"], header["leaves"], header["buckets_used"] = (
        len(shape.nodes),
        leaves,
        leaves,
    )
    pairs, sizes = empty.moments.pairs, (len(shape.nodes), int(leaves))
    tree = allocate(header, empty.roots.copy(), empty.metric, pairs, *sizes)
    tree.roots[:], tree.ahead[:] = shape.roots, empty.ahead
    for name in NODE.names or ():
        tree.nodes[name] = shape.nodes[name]
    folded = is_cell(tree.nodes)
    require(np.count_nonzero(folded) == len(cells.counts), "cells")
    write_cells(tree, np.flatnonzero(folded), cells)
    for array, saved in zip((tree.low, tree.high, *tree.moments[:3]), shape[3:]):
        array[~folded] = saved
    _check_links(tree)
    held = tree.nodes["size"][tree.nodes["bucket"] != NONE].sum()
    require(held == len(shape.places) == len(rows.values), "rows")
    at = np.divmod(shape.places, LEAF_ROWS)
    tree.rows[at[0], :, at[1]], tree.weights[at] = rows.values, rows.weights
    tree.times[at], tree.stamps[at], tree.serials[at] = rows.times, rows.stamps, rows.arrivals
    return tree


def _check_links(tree: Tree) -> None:
    """Compiled code follows these links without checking bounds."""
    header, nodes, n = tree.header[0], tree.nodes, len(tree.nodes)
    left, right, parent, bucket = (nodes[k] for k in ("left", "right", "parent", "bucket"))
    size, count, is_leaf = nodes["size"], nodes["count"], left == NONE
    require(header["max_leaves"] >= header["leaves"] + 3, "limits")
    require(np.isfinite(nodes["stamp"]), "stamps")
    require((nodes["axis"] >= 0) & (nodes["axis"] < len(tree.metric)), "axes")
    inner, roots = np.flatnonzero(~is_leaf), tree.roots[tree.roots != NONE]
    linked = np.concatenate([roots, left[inner], right[inner]])
    require(np.array_equal(np.sort(linked), np.arange(n)), "links")
    require(parent[linked] == np.concatenate([np.full(len(roots), NONE), inner, inner]), "links")
    require(size[inner] == size[left[inner]] + size[right[inner]], "sizes")
    top = np.where(parent == NONE, np.arange(n), parent)
    for _ in range(MAX_DEPTH.bit_length() - 1):  # Each pass doubles how far up `top` reaches.
        top = top[top]
    is_live = top == tree.roots[LIVE]
    require(is_live | (top == tree.roots[FOLDED]), "links")
    require((bucket != NONE) == (is_leaf & is_live), "leaves")
    fits = (size == np.where(is_live, count, 1)) & (size < LEAF_ROWS) & (count > 0)
    require(fits[is_leaf], "leaves")
    require(np.array_equal(np.sort(bucket[bucket != NONE]), np.arange(len(tree.rows))), "buckets")
