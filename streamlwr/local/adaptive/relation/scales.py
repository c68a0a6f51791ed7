"""The multiscale fit: local polynomials from global to very local, each the prior of the next.

Scale 0 is the whole stream. The wide scales are cached ancestors of the query's leaf. The local
scales weigh the nearest rows by a kernel that falls to zero at their edge. With a scale's weighted
scatter S = Σ w φφᵀ and s = Σ w φy, and a diagonal prior precision P, its coefficients are

    b_j = (S + P)⁻¹ (s + P b_{j-1})
"""

from typing import NamedTuple

import numpy as np

from ....kdtree.moments import Moments, absorb, new_moments, recentre, summarise_some
from ....kdtree.tree import FOLDED, LEAF_ROWS, LIVE, NONE, Tree, decay, mean_distance
from ....numeric.jit import Floats, Ints, compiled, merged
from ....numeric.linalg import backward, factorise, forward
from .beliefs import Beliefs
from .leading import Leading, hold_in_moments, hold_in_rows, new_leading
from .neighbours import CAPACITY, Neighbours, new_neighbours

WIDE_ROWS = (24000.0, 6000.0, 1500.0, 400.0)
LOCAL_ROWS = (48.3, 5.1)  # Not whole, so that no set of rows has exactly this mass.
FIRST_LOCAL = 1 + len(WIDE_ROWS)
SCALES = FIRST_LOCAL + len(LOCAL_ROWS)
CELLS = SCALES  # The slot of the moments in which a local scale's cells are added up
WHOLE_STEP = 8  # Loops over a multiple of this many rows have no slow end.
NOISE_PRIOR_ROWS = 4.0
CONFLICT = 5.0  # In standard deviations of a scale's targets
LEVEL_PRIOR_SHARE = 0.1  # The prior on a scale's level, as a share of that on its slopes
SMALLEST_STEP = 1e-4  # Of squared radius from one scale to the next, as when rows coincide


class Fits(NamedTuple):
    """One query's fits, and the room to make them."""

    moments: Moments  # [scale], with means taken from the query
    coefficients: Floats  # [scale, term]: the value at the query, then the slopes
    precision: Floats  # [scale, term]: of the prior
    noise: Floats  # [scale]: variance
    leverage: Floats  # [scale]: the variance of the value, over the noise
    radius: Floats  # [scale]: mean squared distance
    unknown: Floats  # [column]: the share of all rows that lacked its feature
    metric_gradient: Floats  # [column]: of the prediction, by log metric; by log recency at 0
    ridge_gradient: Floats  # [scale]: of the scale's value, by log ridge
    centre: Floats  # [term]: the prior mean of scale 0
    every: Ints  # The terms that are not idle
    leading: Leading
    factor: Floats  # [scale, fitted term, fitted term]: of S + P, for the slopes
    solved: Floats  # [2, fitted term]
    pull: Floats  # [term]: the factored matrix's inverse, times the scale's mean
    block: Floats  # [term, neighbour]
    kernel: Floats  # [neighbour]
    influence: Floats  # [neighbour]
    found: Neighbours


def new_fits(is_idle: Ints, pairs: Ints) -> Fits:
    columns, terms = len(is_idle), len(is_idle) + len(pairs)
    every = np.append(np.flatnonzero(is_idle == 0), np.arange(columns, terms))
    return Fits(
        moments=new_moments(CELLS + 1, columns, pairs),
        coefficients=np.zeros((SCALES, terms)),
        precision=np.zeros((SCALES, terms)),
        noise=np.zeros(SCALES),
        leverage=np.zeros(SCALES),
        radius=np.zeros(SCALES),
        unknown=np.zeros(columns),
        metric_gradient=np.zeros(columns),
        ridge_gradient=np.zeros(SCALES),
        centre=np.zeros(terms),
        every=every,
        leading=new_leading(every, len(pairs) > 0),
        factor=np.zeros((SCALES, len(every), len(every))),
        solved=np.zeros((2, terms)),
        pull=np.zeros(terms),
        block=np.zeros((terms, CAPACITY)),
        kernel=np.zeros(CAPACITY),
        influence=np.zeros(CAPACITY),
        found=new_neighbours(),
    )


@compiled
def gather_wide(
    tree: Tree, query: Floats, now: float, unit: float, offered: Ints, into: Moments, spare: Moments
) -> None:
    """Fill the wide scales from ancestors of the nearest leaves, climbing the nearer tree first."""
    nodes, moments = tree.nodes, tree.moments
    live = folded = NONE
    live_weight = folded_weight = rows = 0.0
    for scale in range(FIRST_LOCAL - 1, 0, -1):
        into.weight[scale] = 0.0
        if 3 * WIDE_ROWS[scale - 1] > tree.header[0].arrivals:
            continue
        while rows < WIDE_ROWS[scale - 1] and max(offered[LIVE], offered[FOLDED]) != NONE:
            side = LIVE if offered[FOLDED] == NONE else FOLDED
            if min(offered[LIVE], offered[FOLDED]) != NONE:
                to_live = mean_distance(moments, offered[LIVE], query, tree.metric)
                if to_live < mean_distance(moments, offered[FOLDED], query, tree.metric):
                    side = LIVE
            node = offered[side]
            weight = moments.weight[node] * decay(nodes[node].stamp, now) / unit
            if side == LIVE:
                before, live, live_weight = live, node, weight
            else:
                before, folded, folded_weight = folded, node, weight
            rows += nodes[node].count - (0 if before == NONE else nodes[before].count)
            offered[side] = nodes[node].parent
        absorb(into, scale, moments, live, live_weight, spare)
        absorb(into, scale, moments, folded, folded_weight, spare)


@compiled
def gather_local(
    tree: Tree, fits: Fits, scale: int, query: Floats, n: int, width: float, spare: Moments
) -> None:
    found, weights, block, moments = fits.found, fits.kernel, fits.block, fits.moments
    held, slopes = fits.leading.held, fits.coefficients[FIRST_LOCAL - 1]
    address, flat = found.address, tree.rows.reshape(-1)
    cells = 0
    for i in range(n):
        weights[i] = found.weight[i] * (1 - found.distance[i] / width)
        cells += address[i] < 0
    padded = (n + WHOLE_STEP - 1) // WHOLE_STEP * WHOLE_STEP
    for i in range(n, padded):
        weights[i], address[i] = 0.0, address[0]
    for c in range(len(tree.metric)):
        line, column = block[c], flat[c * LEAF_ROWS :]
        for i in range(0 if cells else padded):
            line[i] = column[np.uint64(address[i])]
        for i in range(padded if cells else 0):
            at = address[i]
            line[i] = column[at] if at >= 0 else tree.moments.mean[-1 - at, c]
    moments.weight[CELLS] = 0.0
    for i in range(n if cells else 0):
        if address[i] < 0:
            absorb(moments, CELLS, tree.moments, -1 - address[i], weights[i], spare)
            weights[i] = 0.0
    hold_in_rows(held, slopes, query, block, padded)
    summarise_some(moments, scale, block, weights, padded, fits.leading.terms, held)
    if moments.weight[CELLS] > 0.0:
        hold_in_moments(held, slopes, query, moments, CELLS)
        absorb(moments, scale, moments, CELLS, moments.weight[CELLS], spare)


@merged
def fitted_terms(fits: Fits, scale: int, terms: int) -> Ints:
    return (fits.every if scale < FIRST_LOCAL else fits.leading.terms)[:terms]


@compiled
def condition(fits: Fits, scale: int, query: Floats, terms: int) -> None:
    """Condition the coarser scale's fit on this scale's statistics."""
    moments, factor, pull = fits.moments, fits.factor[scale], fits.pull
    mean, cov, weight = moments.mean[scale], moments.cov[scale], moments.weight[scale]
    coarser = max(scale - 1, 0)
    fit, prior = fits.coefficients[scale], fits.coefficients[coarser]
    precision, fitted = fits.precision[scale], fitted_terms(fits, scale, terms)
    slopes, levers, n = fits.solved[0], fits.solved[1], len(fitted)
    recentre(moments, scale, mean, query)
    for c in range(1, len(query)):
        mean[c] -= query[c]
    squares, expected = weight * cov[0, 0], prior[0]
    for a in fitted[1:]:
        expected += prior[a] * mean[a]
    # The prior has heavy tails: it gives way to many rows that plainly contradict it.
    if 0 < scale <= FIRST_LOCAL:
        kept = (CONFLICT**2 * cov[0, 0] + 1e-300) / (
            CONFLICT**2 * cov[0, 0] + (mean[0] - expected) ** 2 + 1e-300
        )
        for a in range(terms):
            precision[a] *= max(kept, 1e-9)
    for i in range(1, n):
        a = fitted[i]
        for j in range(1, i + 1):
            factor[i, j] = weight * cov[a, np.uint64(fitted[j])]
        factor[i, i] += precision[a]
        squares += precision[a] * prior[a] ** 2
        slopes[i], levers[i] = weight * cov[a, 0] + precision[a] * prior[a], mean[a]
    factorise(factor, 1, n)
    squares -= forward(factor, slopes, 1, n)
    backward(factor, slopes, 1, n)
    fits.leverage[scale] = forward(factor, levers, 1, n) + 1 / (weight + precision[0])
    backward(factor, levers, 1, n)
    for a in range(1, terms if n < terms else 0):
        fit[a], pull[a] = prior[a], 0.0

    trust, surprise = weight / (weight + precision[0]), mean[0] - expected
    value, gradient = expected + trust * surprise, -surprise * trust * (1 - trust)
    for i in range(1, n):
        a = fitted[i]
        fit[a], pull[a] = slopes[i], levers[i]
        value -= fit[a] * mean[a]
        gradient += pull[a] * precision[a] * (fit[a] - prior[a])
    fit[0], fits.ridge_gradient[scale] = value, gradient
    squares = max(squares, 0.0) + surprise**2 * trust * precision[0]
    prior_squares = NOISE_PRIOR_ROWS * fits.noise[coarser]
    if 0 < scale <= FIRST_LOCAL and weight > 4 * terms:
        prior_squares = min(prior_squares, squares)
    fits.noise[scale] = (prior_squares + squares) / (NOISE_PRIOR_ROWS + weight)


@compiled
def set_prior(fits: Fits, scale: int, metric: Floats, ridge: float) -> None:
    """As if `ridge` rows, spread like the scale's own, had confirmed the coarser fit."""
    precision, pairs, columns = fits.precision[scale], fits.moments.pairs, len(metric)
    varying = 0
    for c in range(1, columns):
        varying += metric[c] > 0
    for c in range(1, columns):
        if metric[c] <= 0:
            precision[c] = 1.0
        elif scale:
            precision[c] = fits.radius[scale] / (varying * metric[c])
        else:
            precision[c] = max(fits.moments.cov[0, c, c], 1e-12 / metric[c])
            if fits.unknown[c]:  # One that few rows had must not pass for what a line misses there.
                precision[c] /= min(precision[c] * metric[c], 1.0) ** (fits.unknown[c] ** 2)
    for p in range(len(pairs)):
        precision[columns + p] = precision[pairs[p, 0]] * precision[pairs[p, 1]]
    for a in range(1, len(precision)):
        precision[a] *= ridge
    precision[0] = LEVEL_PRIOR_SHARE * ridge


@merged
def fit_scale(
    fits: Fits, scale: int, query: Floats, metric: Floats, ridge: float, terms: int
) -> None:
    """Fit a scale below the first. One with no rows repeats the coarser one."""
    if fits.moments.weight[scale] <= 0.0:
        fits.noise[scale], fits.radius[scale] = fits.noise[scale - 1], fits.radius[scale - 1]
        fits.leverage[scale], fits.ridge_gradient[scale] = fits.leverage[scale - 1], 0.0
        for a in range(terms):
            fits.coefficients[scale, a] = fits.coefficients[scale - 1, a]
        return
    smallest = SMALLEST_STEP * fits.radius[scale - 1]
    fits.radius[scale] = max(mean_distance(fits.moments, scale, query, metric), smallest)
    set_prior(fits, scale, metric, ridge)
    condition(fits, scale, query, terms)


@merged
def fit_whole(
    fits: Fits, query: Floats, metric: Floats, ridge: float, terms: int, rows: int, beliefs: Beliefs
) -> None:
    """Fit scale 0, whose prior is level at the mean target, joined with the user's beliefs."""
    moments, prior, precision = fits.moments, fits.coefficients[0], fits.precision[0]
    fits.radius[0] = max(mean_distance(moments, 0, query, metric), 1e-12)
    fits.noise[0] = moments.cov[0, 0, 0] / (1 + rows)
    set_prior(fits, 0, metric, ridge)
    for a in range(len(prior)):
        plain = 0.0 if a else moments.mean[0, 0]
        precision[a] += beliefs.precision[a]
        fits.centre[a] = plain + beliefs.precision[a] / precision[a] * (beliefs.mean[a] - plain)
        prior[a] = fits.centre[a]
    condition(fits, 0, query, terms)
