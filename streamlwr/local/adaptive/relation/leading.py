"""The leading features: the few that get slopes of their own where there are only a few rows.

The local scales rest on some dozens of rows. With many features they fit the
most relevant ones, and hold the other slopes at the coarser fit's b. That is a fit to the target

    y - Σ_held b_c (x_c - q_c)

which is y at the query q, and it costs in proportion to the features and not to their cube.
"""

from typing import NamedTuple

import numpy as np

from ....kdtree.moments import Moments, covariance
from ....numeric.jit import Floats, Ints, compiled
from ....numeric.scalars import select

MOST_LEADING = 32


class Leading(NamedTuple):
    terms: Ints  # In order, from 0 for the level
    held: Ints  # The other columns
    ranked: Floats  # [column]


def new_leading(every: Ints, is_quadratic: bool) -> Leading:
    """Among `every` term. A quadratic has few features, and fits them all."""
    n = len(every) if is_quadratic else 1 + MOST_LEADING
    return Leading(every[:n].copy(), every[n:].copy(), np.zeros(len(every)))


@compiled
def choose_leading(relevance: Floats, every: Ints, leading: Leading) -> None:
    """By each column's relevance. Ties go to the earlier."""
    terms, held, ranked = leading.terms, leading.held, leading.ranked
    if not len(held):
        return
    for i, c in enumerate(every[1:]):
        ranked[i] = relevance[c]
    least = select(ranked, len(every) - 1, len(held))
    n, ties = 1, len(terms) - 1
    for c in every[1:]:
        ties -= relevance[c] > least
    for i in range(1, len(every)):
        c = every[i]
        ties -= relevance[c] == least
        leads = relevance[c] > least or (relevance[c] == least and ties >= 0)
        if i - n == len(held) or (leads and n < len(terms)):  # Whatever the numbers, both fill up.
            terms[n] = c
            n += 1
        else:
            held[i - n] = c


@compiled
def hold_in_rows(held: Ints, slopes: Floats, query: Floats, block: Floats, n: int) -> None:
    """Take the held slopes out of the targets of the first n rows of `block[column, row]`."""
    targets = block[0]
    for c in held:
        line, slope, origin = block[c], slopes[c], query[c]
        for i in range(n):
            targets[i] -= slope * (line[i] - origin)


@compiled
def hold_in_moments(held: Ints, slopes: Floats, query: Floats, moments: Moments, slot: int) -> None:
    """The same, for a set's statistics."""
    mean, cov = moments.mean[slot], moments.cov[slot]
    for c in held:
        mean[0] -= slopes[c] * (mean[c] - query[c])
        cov[0, 0] = max(cov[0, 0] + slopes[c] * (slopes[c] * cov[c, c] - 2 * cov[c, 0]), 0.0)
        for a in range(1, len(mean)):
            cov[a, 0] -= slopes[c] * covariance(cov, a, c)
