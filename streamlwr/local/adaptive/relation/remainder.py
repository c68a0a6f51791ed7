"""The remainder: a Gaussian-process prior on what a wide fit misses, over the nearest rows.

In units of the target's spread, and with each feature in units of its own,

    y_i = trend(x_i) + g(x_i) + e_i
    Cov(g(x), g(x')) = signal · (1 + r + r²/3) exp(-r),   r² = 5 Σ_c metric_c (x_c - x'_c)²
    Cov(e_i, e_j)    = nugget · δ_ij / w_i + passing / (1 + |i - j| / PASSING_ROWS)²

The first is Matérn's 5/2 kernel. The second lets errors persist from row to row. While rows are
few, the trend is not trusted, and the kernel gains a term for each of its coefficients. Rows at the
edge of the neighbourhood fade out, which keeps the surface continuous. See Rasmussen and Williams
(2006), chapters 2, 4 and 5.
"""

import math
from typing import NamedTuple

import numpy as np

from ....kdtree.tree import LEAF_ROWS, Tree
from ....numeric.jit import Floats, Ints, Records, compiled, vectorised
from ....numeric.linalg import factorise
from ....numeric.scalars import clip, exp_minus, select, square
from .beliefs import Beliefs
from .neighbours import CAPACITY, UNBOUNDED, Neighbours
from .scales import FIRST_LOCAL, Fits

MOST_ROWS, FEWEST_ROWS = 78, 26  # In the neighbourhood, which starts to shrink
PRECIOUS_ROWS = 200  # once the stream is longer than this.
TREND_ROWS = 512  # From here on, the trend's coefficients are taken from the wide fit alone.
FADING_SHARE = 0.25  # Of the neighbourhood's squared radius
OFF_CENTRE = 4.0  # At this multiple of its own rows' mean leverage, a wide fit counts for half.
PASSING_ROWS = 16.0
UNRELATED = 1e3  # A distance in time at which errors have nothing in common
JITTER = 1e-10  # Of the prior variance, which keeps the factorisation sound without noise
SIGNAL, NUGGET, PASSING = range(3)  # The first log hyperparameters. Column c's metric is at 2 + c.
FIRST_LOGS = (0.0, -3.5, -7.0)
PRIOR_SDS = (2.0, 2.5, 2.5)
FIRST_LOG_METRIC = -1.0  # Summed over the features
SUMMARY = np.dtype(
    [
        ("rows", "f8"),  # How many the hyperparameters rest on, in effect
        ("noise_doubt", "f8"),  # The posterior variance of the nugget's log
        ("unevenness", "f8"),  # The variance of the local misfit's log, less what chance explains
        ("log_misfit", "f8"),  # Its mean
    ]
)
RESULT = np.dtype(
    [
        ("rows", "i8"),
        ("bases", "i8"),  # How many of the trend's terms are in the kernel
        ("value", "f8"),
        ("variance", "f8"),  # Of the value
        ("noise", "f8"),  # Variance
        ("misfit", "f8"),  # yᵀK⁻¹y for each row: 1 where the hyperparameters suit
        ("inflation", "f8"),  # The posterior mean of the factor by which variances differ here
        ("freedom", "f8"),  # The share of the prior variance that the rows leave
    ]
)


class Remainder(NamedTuple):
    offsets: Floats  # [hyperparameter]: of its log, from the prior mean
    information: Floats  # [hyperparameter, hyperparameter]: Fisher's, for each row
    summary: Records  # [1]


class Process(NamedTuple):
    """One query's process. The query is the point after the last row."""

    result: Records  # [1]
    values: Floats  # [hyperparameter]
    stretch: Floats  # [column]: from the feature's units to the kernel's
    trend: Floats  # [term]: about the query
    base_scales: Floats  # [term]: the prior standard deviations of what `trend` misses
    chosen: Ints  # [row]: among the neighbours
    arrivals: Ints  # [row]
    distances: Floats  # [row]: squared, in the tree's metric
    points: Floats  # [column, point]: from the query. Column 0 is the age
    bases: Floats  # [term, point]
    residuals: Floats  # [row]
    whitened: Floats  # [row]: L⁻¹ residuals
    weights: Floats  # [row]
    fades: Floats  # [row]
    blur: Floats  # [row]: the variance that comes of a cell's standing at its mean
    factor: Floats  # [point, point]
    line: Floats
    pairs: Floats  # [pair of points]: squared distances, and then covariances
    apart: Floats  # [pair of points]: in time


def new_remainder(columns: int) -> Remainder:
    summary = np.zeros(1, SUMMARY)
    summary["noise_doubt"] = 4.0
    return Remainder(np.zeros(columns + 2), np.zeros((columns + 2, columns + 2)), summary)


def new_process(columns: int, terms: int, rows: int) -> Process:
    """For a neighbourhood of at most so many rows."""
    points = rows + 1
    return Process(
        result=np.zeros(1, RESULT),
        values=np.zeros(columns + 2),
        stretch=np.zeros(columns),
        trend=np.zeros(terms),
        base_scales=np.zeros(terms),
        chosen=np.zeros(CAPACITY + 1, np.int64),
        arrivals=np.zeros(points, np.int64),
        distances=np.zeros(points),
        points=np.zeros((1 + (columns + 1) // 3 * 3, 2 * points + 8)),
        bases=np.zeros(((terms + 2) // 3 * 3, 2 * points + 8)),
        residuals=np.zeros(points),
        whitened=np.zeros(points),
        weights=np.zeros(points),
        fades=np.zeros(points),
        blur=np.zeros(points),
        factor=np.zeros((points + 1, points + 3)),
        line=np.zeros(CAPACITY),
        pairs=np.zeros((points // 2 + 1) * (points + 3)),
        apart=np.zeros((points // 2 + 1) * (points + 3)),
    )


@compiled
def shift_of_nugget(beliefs: Beliefs, variance: float) -> float:
    """Of its log. A stated noise is in the target's units, whatever its `variance` is so far."""
    if not (beliefs.noise[1] and variance > 0):
        return 0.0
    share = beliefs.noise[1] / (beliefs.noise[1] + 2 / PRIOR_SDS[NUGGET] ** 2)
    return float(share * (math.log(beliefs.noise[0] / variance) - FIRST_LOGS[NUGGET]))


@compiled
def set_hyperparameters(
    remainder: Remainder, spreads: Floats, beliefs: Beliefs, process: Process
) -> None:
    """`spreads` are the columns' standard deviations, and 0 for a constant."""
    varying = 0
    for c in range(1, len(spreads)):
        varying += spreads[c] > 0
    for k in range(len(process.values)):
        first = FIRST_LOGS[k] if k <= PASSING else FIRST_LOG_METRIC - math.log(max(varying, 1))
        process.values[k] = math.exp(first + remainder.offsets[k])
    process.values[NUGGET] *= math.exp(shift_of_nugget(beliefs, spreads[0] ** 2))
    for c in range(1, len(spreads)):
        process.stretch[c] = math.sqrt(process.values[2 + c]) / spreads[c] if spreads[c] else 0.0


@compiled
def passing_share(remainder: Remainder, beliefs: Beliefs, variance: float) -> float:
    """How much of the noise's variance successive rows have in common."""
    offsets = remainder.offsets
    odds = FIRST_LOGS[NUGGET] + offsets[NUGGET] - FIRST_LOGS[PASSING] - offsets[PASSING]
    return 1 / (1 + math.exp(odds + shift_of_nugget(beliefs, variance)))


@compiled
def set_trend(
    fits: Fits, spreads: Floats, terms: int, rows: int, beliefs: Beliefs, process: Process
) -> None:
    """From the prior's trend with no rows, to the finest wide fit with TREND_ROWS of them."""
    doubt, pairs, offset = max(1 - rows / TREND_ROWS, 0.0), fits.moments.pairs, fits.moments.mean[0]
    trend, scales, level = process.trend, process.base_scales, fits.coefficients[0, 0]
    for a in range(1, terms):
        level += (fits.coefficients[0, a] - fits.centre[a]) * offset[a]
    for a in range(terms):
        trend[a] = fits.coefficients[0, a]
    for scale in range(1, FIRST_LOCAL):  # Each counts only as far as its rows surround the query.
        off_centre = fits.leverage[scale] * fits.moments.weight[scale] / (OFF_CENTRE * terms)
        for a in range(terms if fits.moments.weight[scale] > 0 else 0):
            trend[a] += (fits.coefficients[scale, a] - trend[a]) / (1 + off_centre**2)
    for a in range(terms):
        wide = trend[a]
        trend[a] = wide + doubt * ((fits.centre[a] if a else level) - wide)
        if a >= len(spreads):
            size = spreads[pairs[a - len(spreads), 0]] * spreads[pairs[a - len(spreads), 1]]
        else:
            size = spreads[a] if a else 1.0
        precision = size**2 * (min(terms, len(fits.every)) - 1 if a else 1)
        precision += beliefs.precision[a] * spreads[0] ** 2 / beliefs.noise[0]
        scales[a] = doubt / math.sqrt(precision) if size > 0 else 0.0
    process.result[0].bases = terms if doubt else 0


@compiled
def choose(found: Neighbours, n: int, rows: int, in_order: bool, process: Process) -> int:
    """Pick the nearest neighbours, for a stream of this many rows. Returns how many.

    Unless the rows came `in_order` of time, their errors are taken to be independent.
    """
    most = int(clip(MOST_ROWS * math.sqrt(PRECIOUS_ROWS / rows), FEWEST_ROWS, MOST_ROWS))
    most = min(most, len(process.residuals) - 1)
    width, chosen, k = UNBOUNDED, process.chosen, 0
    if n > most:
        for i in range(n):
            process.line[i] = found.distance[i]
        width = clip(select(process.line, n, most), 1e-300, UNBOUNDED)
    for i in range(n):
        chosen[k] = i
        k += found.distance[i] < (1 - 1e-7) * width
    k = min(k, most)
    for j in range(k):
        process.arrivals[j] = rows - int(found.age[chosen[j]])
        process.distances[j] = found.distance[chosen[j]]
        process.weights[j] = max(found.weight[chosen[j]], 1e-100)
        process.fades[j] = min((1 - found.distance[chosen[j]] / width) / FADING_SHARE, 1.0)
        process.points[0, j] = found.age[chosen[j]] * (1 / PASSING_ROWS if in_order else UNRELATED)
    process.result[0].rows = k
    return k


@vectorised
def gather(
    tree: Tree, found: Neighbours, query: Floats, fits: Fits, unit: float, process: Process
) -> None:
    """Place the chosen rows about the query, and take the trend from their targets."""
    k, bases, pairs = process.result[0].rows, process.result[0].bases, fits.moments.pairs
    points, residuals, trend = process.points, process.residuals, process.trend
    columns, centre = len(query), fits.moments.mean[0]
    for j in range(k):
        at, process.blur[j] = found.address[process.chosen[j]], 0.0
        if at >= 0:
            bucket, slot = divmod(at, columns * LEAF_ROWS)
            residuals[j] = tree.rows[bucket, 0, slot] - trend[0]
            for c in range(1, columns):
                points[c, j] = tree.rows[bucket, c, slot] - query[c]
        else:
            cell, radius = -1 - at, 0.0
            residuals[j] = tree.moments.mean[cell, 0] - trend[0]
            for c in range(1, columns):
                points[c, j] = tree.moments.mean[cell, c] - query[c]
                radius += process.stretch[c] ** 2 * tree.moments.cov[cell, c, c]
            # Half the curvature, whose variance is 25 · signal, times the cell's squared radius
            process.blur[j] = process.values[SIGNAL] * min(25 / 4 * radius**2, 1.0)
    for c in range(1, columns):
        points[c, k] = 0.0
    for p in range(len(pairs)):
        a, b = pairs[p, 0], pairs[p, 1]
        for j in range(k):
            residuals[j] -= trend[columns + p] * points[a, j] * points[b, j]
        for j in range(k + 1 if bases else 0):
            product = (points[a, j] - centre[a]) * (points[b, j] - centre[b])
            process.bases[columns + p, j] = process.base_scales[columns + p] * product
    for c in range(columns):
        for j in range(k + 1 if c < bases else 0):
            process.bases[c, j] = process.base_scales[c] * (points[c, j] - centre[c] if c else 1.0)
        for j in range(k if c else 0):
            residuals[j] -= trend[c] * points[c, j]
            points[c, j] *= process.stretch[c]
    for j in range(k):
        residuals[j] /= unit


@compiled
def is_any_of_three(scales: Floats, first: int) -> bool:
    last = len(scales) - 1
    return bool(scales[first] or scales[min(first + 1, last)] or scales[min(first + 2, last)])


@vectorised
def fill_covariance(process: Process, faded: bool) -> None:
    """Fill the lower triangle for the rows and the query, and factorise it.

    Pairs are taken as (i, i + shift) round a circle, so that every loop has full length.
    """
    k, bases, values = process.result[0].rows, process.result[0].bases, process.values
    points, factor, pairs, apart = process.points, process.factor, process.pairs, process.apart
    n, signal, passing = k + 1, values[SIGNAL], values[PASSING]
    padded = (n + 3) // 4 * 4
    points[0, k] = 1e100  # The query shares no row's passing error.
    for c in range(len(points)):
        first, second = points[c], points[c, n:]
        for i in range(n):
            second[i] = first[i]
    for a in range(bases):
        for i in range(n):
            process.bases[a, n + i] = process.bases[a, i]
    shifts = n // 2 + 1
    for i in range(shifts * padded):
        pairs[i] = 0.0
    for c in range(1, len(points), 3):  # Three columns at a time; spare ones are 0.
        u0, u1, u2 = points[c], points[c + 1], points[c + 2]
        for shift in range(shifts if is_any_of_three(process.stretch, c) else 0):
            squares, v0, v1, v2 = pairs[shift * padded :], u0[shift:], u1[shift:], u2[shift:]
            for i in range(padded):
                squares[i] += square(u0[i] - v0[i]) + square(u1[i] - v1[i]) + square(u2[i] - v2[i])
    for shift in range(shifts):
        times, here, there = apart[shift * padded :], points[0], points[0, shift:]
        for i in range(padded):
            times[i] = 1 + abs(here[i] - there[i])
    for i in range(shifts * padded):
        r = math.sqrt(5 * pairs[i])
        pairs[i] = signal * (1 + r + r * r * (1 / 3)) * exp_minus(r) + passing / square(apart[i])
    for a in range(0, bases, 3):
        u0, u1, u2 = process.bases[a], process.bases[a + 1], process.bases[a + 2]
        for shift in range(shifts if is_any_of_three(process.base_scales, a) else 0):
            sums, v0, v1, v2 = pairs[shift * padded :], u0[shift:], u1[shift:], u2[shift:]
            for i in range(padded):
                sums[i] += u0[i] * v0[i] + u1[i] * v1[i] + u2[i] * v2[i]
    for shift in range(shifts):
        sums = pairs[shift * padded :]
        below, wrapped, rest = factor[shift:], factor[n - shift :], sums[n - shift :]
        for i in range(n - shift):
            below[i, i] = sums[i]
        for i in range(shift):
            wrapped[i, i] = rest[i]
    factor[k, k] += JITTER * factor[k, k] - passing
    for j in range(k):
        noise = values[NUGGET] / process.weights[j] + process.blur[j] + JITTER * factor[j, j]
        factor[j, j] += noise / (process.fades[j] if faded else 1.0)
    process.result[0].freedom = factor[k, k]
    for j in range(n + 1):  # As one more row, the residuals are whitened on the way.
        factor[n, j] = process.residuals[j] if j < k else 0.0
    factorise(factor, 0, n + 1)


@compiled
def evenness_weight(remainder: Remainder, rows: int) -> float:
    """How far to believe that the noise differs here, by how much it has from place to place."""
    unevenness = max(remainder.summary[0].unevenness, 0.0)
    return float(unevenness / (unevenness + 2 / max(rows, 1)))


@compiled
def predict(remainder: Remainder, unit: float, stated: float, process: Process) -> None:
    """The value kᵀK⁻¹y and its variance, once the covariance is factorised.

    The noise differs from place to place, but for the share of it that is `stated`.
    """
    result, factor, whitened = process.result[0], process.factor, process.whitened
    k, value, counted, squares = result.rows, 0.0, 0.0, 0.0
    for j in range(k):
        whitened[j] = factor[k + 1, j]
        counted += process.fades[j]
        squares += whitened[j] ** 2
        value += factor[k, j] * whitened[j]
    result.misfit = max(squares, 1e-3) / max(counted, 1e-3)
    result.inflation = result.misfit ** (evenness_weight(remainder, k) * (1 - stated))
    variance = 1 / factor[k, k] ** 2 if factor[k, k] else 0.0
    result.value, result.freedom = process.trend[0] + unit * value, variance / result.freedom
    result.variance = unit**2 * result.inflation * variance
    result.noise = unit**2 * result.inflation * (process.values[NUGGET] + process.values[PASSING])
