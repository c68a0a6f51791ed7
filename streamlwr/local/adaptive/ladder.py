"""The ladder: fits from global to very local, each the prior of the next.

Rung 0 is the whole stream. The wide rungs are cached ancestors of the query's leaf. The local
rungs weigh the nearest rows by a kernel that falls to zero at their edge.
"""

from typing import NamedTuple

import numpy as np

from ...kdtree.moments import Moments, absorb, new_moments, recentre, summarise
from ...kdtree.tree import FOLDED, LEAF_ROWS, LIVE, NONE, Tree, decay, mean_distance
from ...numeric.jit import Floats, Ints, compiled, vectorised
from ...numeric.linalg import backward, factorise, forward
from .neighbours import (
    CAPACITY,
    UNBOUNDED,
    Neighbours,
    handicap,
    narrow,
    new_neighbours,
    search,
    width_for,
)

WIDE_ROWS = (24000.0, 6000.0, 1500.0, 400.0)
LOCAL_ROWS = (64.3, 16.3, 5.1, 1.53)  # Not whole, so that no set of rows has exactly this mass.
FIRST_LOCAL = 1 + len(WIDE_ROWS)
RUNGS = FIRST_LOCAL + len(LOCAL_ROWS)
NOISE_PRIOR_ROWS = 4.0
LEVEL_PRIOR_SHARE = 0.1  # The prior on a rung's level, as a share of that on its slopes


class Settings(NamedTuple):
    """What the ladder has tuned, apart from the tree's metric."""

    shares: Floats  # [rung]: of the average
    ridge: Floats  # [rung]: the strength of the prior, in rows
    recency: Floats  # [1]: how much further away old rows count


class Ladder(NamedTuple):
    """One query's fits, and the room to make them."""

    moments: Moments  # [rung], with means taken from the query
    coefficients: Floats  # [rung, term]: the value at the query, then the slopes
    precision: Floats  # [rung, term]: of the prior
    noise: Floats  # [rung]: variance
    leverage: Floats  # [rung]: the variance of the value, over the noise
    radius: Floats  # [rung]: mean squared distance
    metric_gradient: Floats  # [column]: of the prediction, by log metric; by log recency at 0
    ridge_gradient: Floats  # [rung]: of the rung's value, by log ridge
    factor: Floats  # [term, term]
    pull: Floats  # [term]: the factored matrix's inverse, times the rung's mean
    block: Floats  # [term, neighbour]
    kernel: Floats  # [neighbour]
    influence: Floats  # [neighbour]
    found: Neighbours


def new_ladder(columns: int, pairs: Ints) -> Ladder:
    terms = columns + len(pairs)
    return Ladder(
        moments=new_moments(RUNGS, columns, pairs),
        coefficients=np.zeros((RUNGS, terms)),
        precision=np.zeros((RUNGS, terms)),
        noise=np.zeros(RUNGS),
        leverage=np.zeros(RUNGS),
        radius=np.zeros(RUNGS),
        metric_gradient=np.zeros(columns),
        ridge_gradient=np.zeros(RUNGS),
        factor=np.zeros((terms, terms)),
        pull=np.zeros(terms),
        block=np.zeros((terms, CAPACITY)),
        kernel=np.zeros(CAPACITY),
        influence=np.zeros(CAPACITY),
        found=new_neighbours(),
    )


@compiled
def gather_wide(
    tree: Tree, query: Floats, now: float, offered: Ints, into: Moments, spare: Moments
) -> None:
    """Fill the wide rungs from ancestors of the nearest leaves, climbing the nearer tree first."""
    nodes, moments = tree.nodes, tree.moments
    live = folded = NONE
    live_weight = folded_weight = rows = 0.0
    for rung in range(FIRST_LOCAL - 1, 0, -1):
        into.weight[rung] = 0.0
        if 3 * WIDE_ROWS[rung - 1] > tree.header[0].arrivals:
            continue
        while rows < WIDE_ROWS[rung - 1] and max(offered[LIVE], offered[FOLDED]) != NONE:
            side = LIVE if offered[FOLDED] == NONE else FOLDED
            if min(offered[LIVE], offered[FOLDED]) != NONE:
                to_live = mean_distance(moments, offered[LIVE], query, tree.metric)
                if to_live < mean_distance(moments, offered[FOLDED], query, tree.metric):
                    side = LIVE
            node = offered[side]
            weight = moments.weight[node] * decay(nodes[node].stamp, now)
            if side == LIVE:
                before, live, live_weight = live, node, weight
            else:
                before, folded, folded_weight = folded, node, weight
            rows += nodes[node].count - (0 if before == NONE else nodes[before].count)
            offered[side] = nodes[node].parent
        absorb(into, rung, moments, live, live_weight, spare)
        absorb(into, rung, moments, folded, folded_weight, spare)


@compiled
def gather_local(
    tree: Tree, ladder: Ladder, rung: int, n: int, width: float, spare: Moments
) -> None:
    found, weights, block = ladder.found, ladder.kernel, ladder.block
    address, flat = found.address, tree.rows.reshape(-1)
    cells = 0
    for i in range(n):
        weights[i] = found.weight[i] * (1 - found.distance[i] / width)
        cells += address[i] < 0
    for c in range(len(tree.metric)):
        line, column = block[c], flat[c * LEAF_ROWS :]
        for i in range(n):
            at = address[i]
            line[i] = column[np.uint64(at)] if at >= 0 else tree.moments.mean[-1 - at, c]
    for i in range(n if cells else 0):
        ladder.influence[i] = weights[i]
        weights[i] *= address[i] >= 0
    summarise(ladder.moments, rung, block, weights, n)
    for i in range(n if cells else 0):
        if address[i] < 0:
            absorb(ladder.moments, rung, tree.moments, -1 - address[i], ladder.influence[i], spare)


@compiled
def fit_rung(ladder: Ladder, rung: int, query: Floats, terms: int) -> None:
    """Condition the coarser rung's fit on this rung's statistics."""
    moments, factor, pull = ladder.moments, ladder.factor, ladder.pull
    mean, cov, weight = moments.mean[rung], moments.cov[rung], moments.weight[rung]
    coarser = max(rung - 1, 0)
    fit, prior = ladder.coefficients[rung], ladder.coefficients[coarser]
    precision = ladder.precision[rung]
    recentre(moments, rung, mean, query)
    for c in range(1, len(query)):
        mean[c] -= query[c]
    squares, expected = weight * cov[0, 0], prior[0]
    for a in range(1, terms):
        for b in range(1, a + 1):
            factor[a, b] = weight * cov[a, b]
        factor[a, a] += precision[a]
        squares += precision[a] * prior[a] ** 2
        expected += prior[a] * mean[a]
        fit[a], pull[a] = weight * cov[a, 0] + precision[a] * prior[a], mean[a]
    factorise(factor, 1, terms)
    squares -= forward(factor, fit, 1, terms)
    backward(factor, fit, 1, terms)
    ladder.leverage[rung] = forward(factor, pull, 1, terms) + 1 / (weight + precision[0])
    backward(factor, pull, 1, terms)

    trust, surprise = weight / (weight + precision[0]), mean[0] - expected
    value, gradient = expected + trust * surprise, -surprise * trust * (1 - trust)
    for a in range(1, terms):
        value -= fit[a] * mean[a]
        gradient += pull[a] * precision[a] * (fit[a] - prior[a])
    fit[0], ladder.ridge_gradient[rung] = value, gradient
    squares = max(squares, 0.0) + surprise**2 * trust * precision[0]
    prior_squares = NOISE_PRIOR_ROWS * ladder.noise[coarser]
    ladder.noise[rung] = (prior_squares + squares) / (NOISE_PRIOR_ROWS + weight)


@vectorised
def add_metric_gradient(
    ladder: Ladder, rung: int, n: int, terms: int, width: float, metric: Floats, share: float
) -> None:
    """How the rung's value moves with the metric, through the kernel weights and the prior."""
    block, found, fit = ladder.block, ladder.found, ladder.coefficients[rung]
    influence, residual, excess = ladder.influence, ladder.kernel, ladder.found.distance
    level = 1 / (ladder.moments.weight[rung] + ladder.precision[rung, 0])
    for i in range(n):
        influence[i], residual[i] = level, block[0, i]
    for a in range(1, terms):
        pull, slope = ladder.pull[a], fit[a]
        for i in range(n):
            influence[i] -= pull * block[a, i]
            residual[i] -= slope * block[a, i]
    # The width and the nearest row's distance move too, so as to keep the kernel's mass.
    total = moved = spread = nearest = 0.0
    for i in range(n):
        influence[i] *= residual[i] * found.weight[i]
        total += influence[i]
        moved += influence[i] * excess[i]
        spread += excess[i]
        nearest += excess[i] == 0.0
    if spread <= 0.0:
        return
    by_width = moved / spread
    by_nearest = (total - n * by_width) / nearest
    gradient = 0.0
    for i in range(n):
        influence[i] -= by_width + (by_nearest if excess[i] == 0.0 else 0.0)
        gradient += influence[i] * found.age[i]
    ladder.metric_gradient[0] -= share * gradient / width
    for c in range(1, len(metric)):
        offset, gradient = ladder.moments.mean[rung, c], 0.0
        for i in range(n):
            gradient += influence[i] * (block[c, i] + offset) ** 2
        change = fit[c] - ladder.coefficients[rung - 1, c]
        by_prior = ladder.pull[c] * ladder.precision[rung, c] * change
        ladder.metric_gradient[c] -= share * (metric[c] * gradient / width + by_prior)


@compiled
def set_prior(ladder: Ladder, rung: int, metric: Floats, ridge: float) -> None:
    """As if `ridge` rows, spread like the rung's own, had confirmed the coarser fit."""
    precision, pairs, columns = ladder.precision[rung], ladder.moments.pairs, len(metric)
    varying = 0
    for c in range(1, columns):
        varying += metric[c] > 0
    for c in range(1, columns):
        if metric[c] <= 0:
            precision[c] = 1.0
        elif rung:
            precision[c] = ladder.radius[rung] / (varying * metric[c])
        else:
            precision[c] = max(ladder.moments.cov[0, c, c], 1e-12 / metric[c])
    for p in range(len(pairs)):
        precision[columns + p] = precision[pairs[p, 0]] * precision[pairs[p, 1]]
    for a in range(1, len(precision)):
        precision[a] *= ridge
    precision[0] = LEVEL_PRIOR_SHARE * ridge


@compiled
def climb(
    tree: Tree,
    settings: Settings,
    query: Floats,
    now: float,
    terms: int,
    ladder: Ladder,
    spare: Moments,
) -> None:
    """Fit every rung. Slot 0 of the ladder's moments holds the whole stream's on entry."""
    found, metric, moments = ladder.found, tree.metric, ladder.moments
    n = search(tree, query, now, found)
    gather_wide(tree, query, now, found.nearest, moments, spare)
    handicap(found, n, tree.header[0].arrivals, settings.recency[0])
    for c in range(len(query)):
        ladder.metric_gradient[c] = 0.0
    for a in range(len(ladder.pull)):
        ladder.coefficients[0, a] = 0.0
    ladder.coefficients[0, 0] = moments.mean[0, 0]
    ladder.noise[0] = moments.cov[0, 0, 0] / (1 + tree.header[0].arrivals)

    width = UNBOUNDED
    for rung in range(RUNGS):
        if rung >= FIRST_LOCAL:
            width = width_for(
                found.distance, found.copies, n, LOCAL_ROWS[rung - FIRST_LOCAL], width
            )
            n = narrow(found, n, width)
            gather_local(tree, ladder, rung, n, width, spare)
        if rung and moments.weight[rung] <= 0.0:
            ladder.noise[rung], ladder.radius[rung] = (
                ladder.noise[rung - 1],
                ladder.radius[rung - 1],
            )
            ladder.leverage[rung], ladder.ridge_gradient[rung] = ladder.leverage[rung - 1], 0.0
            for a in range(terms):
                ladder.coefficients[rung, a] = ladder.coefficients[rung - 1, a]
            continue
        smallest = 1e-4 * ladder.radius[rung - 1] if rung else 1e-12
        ladder.radius[rung] = max(mean_distance(moments, rung, query, metric), smallest)
        set_prior(ladder, rung, metric, settings.ridge[rung])
        fit_rung(ladder, rung, query, terms)
        if rung > FIRST_LOCAL and width < UNBOUNDED:
            share = 0.1 + settings.shares[rung]
            for finer in range(rung + 1, RUNGS):
                share += 0.3 * settings.shares[finer]
            add_metric_gradient(ladder, rung, n, terms, width, metric, share)
