"""A table, whose rows have no order, as a stream."""

import numpy as np

from ..numeric.jit import Floats, Ints
from .batch import Batch, Text


def in_no_order(batch: Batch) -> tuple[Batch, Ints]:
    """The batch, and a shuffled order to learn it in that depends only on what its rows hold.

    Equal rows that chance cannot explain are copies, as in a bootstrap sample. Each would flatter
    the prediction of the next, so the first gets the weight of all.
    """
    rows = np.flatnonzero(batch.weights)
    columns = [*batch.features.values(), batch.targets]
    ranks = [_ranks(column)[rows] for column in columns]
    order = np.lexsort([batch.weights[rows], *ranks])
    rows, weights = rows[order], batch.weights.copy()
    chance = np.prod([np.sum((np.bincount(own) / len(rows)) ** 2) for own in ranks])
    if chance * len(rows) ** 2 < 1 and (weights >= 0).all():
        firsts = np.flatnonzero(np.diff(np.array(ranks)[:, order], prepend=-1).any(axis=0))
        totals, rows = np.add.reduceat(weights[rows], firsts), rows[firsts]
        weights[rows] = totals
    return batch._replace(weights=weights), np.random.default_rng(0).permutation(rows)


def _ranks(column: Floats | Text) -> Ints:
    if isinstance(column, Text):
        return np.append(np.argsort(np.argsort(column.categories)) + 1, 0)[column.codes]
    return np.unique(column, return_inverse=True)[1]
