"""What the store knows, apart from how it is arranged: its rows and its cells."""

from typing import NamedTuple

import numpy as np

from ..numeric.jit import Floats, Ints
from .tree import LEAF_ROWS, NONE, Tree


class Rows(NamedTuple):
    """In the order in which they came."""

    values: Floats  # [row, column]: the target, then the features
    weights: Floats
    times: Floats  # NaN where none is known
    stamps: Floats  # In half-lives. NaN for a row that is not in the store
    arrivals: Ints  # From 1. 0 for a row that is not in the store


class Cells(NamedTuple):
    """The statistics of folded rows, as in `Moments`."""

    counts: Ints
    weights: Floats  # As of the stamp
    stamps: Floats  # Of the newest row
    arrivals: Floats  # The mean
    low: Floats  # [cell, column]
    high: Floats
    mean: Floats  # [cell, term]
    cov: Floats  # [cell, term, term]: the lower triangle


def unstored_rows(values: Floats, weights: Floats, times: Floats) -> Rows:
    """Rows that are kept outside the store, such as those held back."""
    return Rows(values, weights, times, np.full(len(values), np.nan), np.zeros(len(values), int))


def no_rows(columns: int) -> Rows:
    return unstored_rows(np.zeros((0, columns)), np.zeros(0), np.zeros(0))


def no_cells(columns: int, terms: int) -> Cells:
    sizes = (), (), (), (columns,), (columns,), (terms,), (terms, terms)
    return Cells(np.zeros(0, int), *(np.zeros((0, *size)) for size in sizes))


def nodes_in_use(tree: Tree) -> np.ndarray:
    """The first nodes, among which a free one has size 0."""
    return np.asarray(tree.nodes[: tree.header["nodes_used"][0]])


def is_cell(nodes: np.ndarray) -> np.ndarray:
    return np.asarray((nodes["size"] > 0) & (nodes["left"] == NONE) & (nodes["bucket"] == NONE))


def places_of_rows(tree: Tree) -> Ints:
    """`bucket * LEAF_ROWS + slot` for each raw row, in the order in which they came."""
    nodes, slots = nodes_in_use(tree), np.arange(LEAF_ROWS)
    is_leaf = (nodes["size"] > 0) & (nodes["bucket"] != NONE)
    buckets, sizes = nodes["bucket"][is_leaf, None], nodes["size"][is_leaf, None]
    places = (buckets * LEAF_ROWS + slots)[slots < sizes]
    return np.asarray(places[np.argsort(tree.serials.ravel()[places])])


def rows_of(tree: Tree, places: Ints | None = None) -> Rows:
    """A copy of every row that has not been folded, or of those at `places`."""
    places = places_of_rows(tree) if places is None else places
    weights, times, stamps, serials = (
        each.ravel()[places] for each in (tree.weights, tree.times, tree.stamps, tree.serials)
    )
    values = tree.rows[places // LEAF_ROWS, :, places % LEAF_ROWS]
    return Rows(values, weights, times, stamps, serials.astype(np.int64))


def cells_of(tree: Tree) -> Cells:
    """A copy of every cell."""
    at, nodes, moments = np.flatnonzero(is_cell(nodes_in_use(tree))), tree.nodes, tree.moments
    counts, stamps, arrivals = (nodes[name][at] for name in ("count", "stamp", "serial"))
    boxes, cov = (tree.low[at], tree.high[at]), np.tril(moments.cov[at])
    return Cells(counts, moments.weight[at], stamps, arrivals, *boxes, moments.mean[at], cov)


def write_cells(tree: Tree, at: Ints, cells: Cells) -> None:
    """The inverse of `cells_of`, for the nodes `at`."""
    nodes, moments = tree.nodes, tree.moments
    nodes["count"][at], nodes["stamp"][at] = cells.counts, cells.stamps
    nodes["serial"][at], moments.weight[at] = cells.arrivals, cells.weights
    tree.low[at], tree.high[at] = cells.low, cells.high
    moments.mean[at], moments.cov[at] = cells.mean, cells.cov
