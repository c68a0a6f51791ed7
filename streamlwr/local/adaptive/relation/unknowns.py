"""Filling unknown features from the known ones, as if the features were jointly normal.

With the known columns first, the covariance's factor is L = [[A, 0], [B, C]]. The unknown ones then
have the mean m_u + B A⁻¹ (x_k - m_k), and the covariance C Cᵀ. If that leaves the query's place in
doubt, the same is done with the statistics of nearby rows, which follows a curved relation.
"""

import math
from typing import NamedTuple

import numpy as np

from ....kdtree.moments import Moments, covariance, dot, squared_radius
from ....numeric.jit import Floats, Ints, compiled
from ....numeric.linalg import factorise, forward
from ....numeric.scalars import clip

PRIOR_ROWS = 2.0  # That say that the features are independent, or are related here as elsewhere
FARTHEST = 8.0  # In spreads: how far a feature is followed, and how far one is filled
FILLING_ROWS = 16.0  # That a local filling rests on, besides two for each column
LEAST_DOUBT = 0.05  # The share of all rows' squared radius from which one is worth its search


class Filling(NamedTuple):
    order: Ints  # The columns in use, the known ones first
    counts: Ints  # How many of those are known, and how many there are
    factor: Floats
    whitened: Floats


def new_filling(columns: int) -> Filling:
    order, counts = np.zeros(columns, np.int64), np.zeros(2, np.int64)
    return Filling(order, counts, np.zeros((columns, columns)), np.zeros(columns))


@compiled
def fill(row: Floats, whole: Moments, markers: Ints, rows: int, work: Filling, out: Floats) -> None:
    """Copy a row's features, filling them by slot 0 of `whole`. Marker columns tell nothing."""
    order, factor, mean, cov = work.order, work.factor, whole.mean[0], whole.cov[0]
    known = unknown = 0
    for c in range(1, len(row)):
        out[c] = row[c]
        if math.isnan(row[c]):
            unknown += 1
        elif markers[c] >= 0:
            order[known] = c
            known += 1
    work.counts[0] = work.counts[1] = n = known
    if not unknown:
        return
    for c in range(1, len(row)):
        if math.isnan(row[c]):
            order[n] = c
            n += 1
    work.counts[1] = n
    for a in range(n):
        spread = FARTHEST * math.sqrt(cov[order[a], order[a]])
        work.whitened[a] = clip(row[order[a]] - mean[order[a]], -spread, spread)
        for b in range(a + 1):
            factor[a, b] = covariance(cov, order[a], order[b])
        factor[a, a] *= 1 + PRIOR_ROWS / rows
    factorise(factor, 0, n)
    forward(factor, work.whitened, 0, known)
    for a in range(known, n):
        c, shift = order[a], dot(factor[a], work.whitened, known)
        out[c] = mean[c] + clip(
            shift, -FARTHEST * math.sqrt(cov[c, c]), FARTHEST * math.sqrt(cov[c, c])
        )


@compiled
def variance_of_filling(work: Filling, slopes: Floats) -> float:
    """Of a line with these slopes, given what `fill` could not know."""
    total, factor, n = 0.0, work.factor, work.counts[1]
    for b in range(work.counts[0], n):
        along = slopes[work.order[b]] / factor[b, b] if factor[b, b] else 0.0
        for a in range(b + 1, n):
            along += slopes[work.order[a]] * factor[a, b]
        total += along * along
    return total


@compiled
def is_worth_refilling(work: Filling, whole: Moments, markers: Ints, metric: Floats) -> bool:
    """Not if most rows lack the features too, since the query then belongs among those."""
    doubt = 0.0
    for b in range(work.counts[0], work.counts[1]):
        c = work.order[b]
        if 0 < markers[c] < len(markers) and whole.mean[0, markers[c]] > 0.5:
            return False
        doubt += metric[c] / work.factor[b, b] ** 2 if work.factor[b, b] else 0.0
    return bool(work.counts[0] and doubt > LEAST_DOUBT * squared_radius(whole, 0, metric))


@compiled
def add_prior(local: Moments, whole: Moments, metric: Floats) -> None:
    """Draw the covariances in slot 0 towards the whole stream's, shrunk to the same radius."""
    share = PRIOR_ROWS / (PRIOR_ROWS + local.weight[0])
    size = min(squared_radius(local, 0, metric) / squared_radius(whole, 0, metric), 1.0)
    for a in range(len(metric)):
        for b in range(a + 1):
            local.cov[0, a, b] += share * size * whole.cov[0, a, b]
