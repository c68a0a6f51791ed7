"""Centred sufficient statistics, and the ways to make and combine them.

A row is [y, x₁ … x_d]. Its terms are the row followed by, at degree 2, one product for each of
`pairs`. Products are taken about the set's own mean, so no statistic depends on where the origin
is. Covariances are divided by the weight, so forgetting changes one number. Only their lower
triangles are kept up.
"""

from typing import NamedTuple

import numpy as np

from ..numeric.jit import Floats, Ints, compiled, inlined, vectorised

Four = tuple[int, int, int, int]


class Moments(NamedTuple):
    """The statistics of many sets of rows, one set to a slot."""

    weight: Floats  # [slot]
    mean: Floats  # [slot, term]
    cov: Floats  # [slot, term, term]
    pairs: Ints  # [product, 2]: the two columns of each product


def new_moments(slots: int, columns: int, pairs: Ints) -> Moments:
    terms = columns + len(pairs)
    return Moments(
        np.zeros(slots), np.zeros((slots, terms)), np.zeros((slots, terms, terms)), pairs
    )


@compiled
def covariance(cov: Floats, a: int, b: int) -> float:
    return float(cov[max(a, b), min(a, b)])


@compiled
def squared_radius(moments: Moments, slot: int, metric: Floats) -> float:
    """The mean squared distance of a set's rows from their mean. It is never quite 0."""
    total = 1e-150
    for c in range(1, len(metric)):
        total += metric[c] * moments.cov[slot, c, c]
    return total


@compiled
def copy_moments(into: Moments, slot: int, source: Moments, origin: int) -> None:
    into.weight[slot] = source.weight[origin]
    for a in range(into.mean.shape[1]):
        into.mean[slot, a] = source.mean[origin, a]
        for b in range(a + 1):
            into.cov[slot, a, b] = source.cov[origin, a, b]


@compiled
def recentre(moments: Moments, slot: int, old: Floats, new: Floats) -> None:
    """Take the products about the point `new`, where they were about `old`."""
    mean, cov, pairs = moments.mean[slot], moments.cov[slot], moments.pairs
    first = len(mean) - len(pairs)
    for p in range(first, len(mean)):
        i, j = pairs[p - first, 0], pairs[p - first, 1]
        di, dj = old[i] - new[i], old[j] - new[j]
        mean[p] += di * (mean[j] - old[j]) + dj * (mean[i] - old[i]) + di * dj
        cov[p, p] += di * cov[p, j] + dj * cov[p, i]
        for b in range(len(mean)):
            if b != p:
                cov[max(p, b), min(p, b)] += di * covariance(cov, j, b) + dj * covariance(cov, i, b)
        cov[p, p] += di * cov[p, j] + dj * cov[p, i]


@compiled
def absorb(
    into: Moments, slot: int, source: Moments, origin: int, weight: float, spare: Moments
) -> None:
    """Add a set, counted at `weight`, to a slot. Overwrites the first two slots of `spare`."""
    if weight <= 0.0:
        return
    if into.weight[slot] <= 0.0:
        copy_moments(into, slot, source, origin)
        into.weight[slot] = weight
        return
    total = into.weight[slot] + weight
    kept, added = into.weight[slot] / total, weight / total
    into.weight[slot] = total
    mean, cov = into.mean[slot], into.cov[slot]
    other_mean, other_cov = source.mean[origin], source.cov[origin]
    gap = spare.mean[1]
    if len(into.pairs):
        centre = spare.mean[1]
        for a in range(len(mean)):
            centre[a] = mean[a] + added * (other_mean[a] - mean[a])
        copy_moments(spare, 0, source, origin)
        other_mean, other_cov = spare.mean[0], spare.cov[0]
        recentre(spare, 0, other_mean, centre)
        recentre(into, slot, mean, centre)
    for a in range(len(mean)):
        gap[a] = other_mean[a] - mean[a]
        # Step from the heavier side, or a featherweight's mean would round the result.
        mean[a] = mean[a] + added * gap[a] if added < 0.5 else other_mean[a] - kept * gap[a]
        spread = kept * added * gap[a]
        for b in range(a + 1):
            cov[a, b] = kept * cov[a, b] + added * other_cov[a, b] + spread * gap[b]


@vectorised
def dot(a: Floats, b: Floats, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += a[i] * b[i]
    return total


@inlined
def centre(into: Moments, slot: int, block: Floats, weights: Floats, n: int) -> float:
    """Set a slot's weight and means, and centre the block. Returns 1 over the weight."""
    mean, pairs = into.mean[slot], into.pairs
    first = len(mean) - len(pairs)
    total = 0.0
    for i in range(n):
        total += weights[i]
    into.weight[slot] = total
    share = 1.0 / total if total > 1e-300 else 0.0
    for a in range(len(mean)):
        line = block[a]
        if a >= first:
            left, right = block[pairs[a - first, 0]], block[pairs[a - first, 1]]
            for i in range(n):
                line[i] = left[i] * right[i]
        pivot, shift = line[0] if n else 0.0, 0.0  # Keeps a constant's variance exactly zero.
        for i in range(n):
            line[i] -= pivot
            shift += line[i] * weights[i]
        shift *= share
        for i in range(n):
            line[i] -= shift
        mean[a] = pivot + shift
    return share


@inlined
def cross(
    block: Floats, weights: Floats, n: int, share: float, a: int, four: Four, cov: Floats
) -> None:
    """Set a centred term's covariances with four others, whose sums share their loads."""
    b0, b1, b2, b3 = four
    line, line0, line1, line2, line3 = block[a], block[b0], block[b1], block[b2], block[b3]
    sum0 = sum1 = sum2 = sum3 = 0.0
    for i in range(n):
        weighted = weights[i] * line[i]
        sum0 += weighted * line0[i]
        sum1 += weighted * line1[i]
        sum2 += weighted * line2[i]
        sum3 += weighted * line3[i]
    cov[a, b0], cov[a, b1] = sum0 * share, sum1 * share
    cov[a, b2], cov[a, b3] = sum2 * share, sum3 * share


@vectorised
def summarise(into: Moments, slot: int, block: Floats, weights: Floats, n: int) -> None:
    """Set a slot from the first n rows of `block[term, row]`, and leave the block centred."""
    share, cov = centre(into, slot, block, weights, n), into.cov[slot]
    for a in range(len(cov)):
        for b in range(0, a + 1, 4):
            cross(
                block, weights, n, share, a, (b, min(b + 1, a), min(b + 2, a), min(b + 3, a)), cov
            )


@vectorised
def summarise_some(
    into: Moments, slot: int, block: Floats, weights: Floats, n: int, some: Ints, rest: Ints
) -> None:
    """As `summarise`, with covariances only among `some` terms, and variances for the `rest`."""
    share, cov = centre(into, slot, block, weights, n), into.cov[slot]
    for k in range(len(some)):
        for j in range(0, k + 1, 4):
            four = some[j], some[min(j + 1, k)], some[min(j + 2, k)], some[min(j + 3, k)]
            cross(block, weights, n, share, some[k], four, cov)
    for a in rest:
        line, total = block[a], 0.0
        for i in range(n):
            total += weights[i] * line[i] * line[i]
        cov[a, a] = total * share
