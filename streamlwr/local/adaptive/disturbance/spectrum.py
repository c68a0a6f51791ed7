"""The variances of a disturbance's components, from the Haar wavelet variances of its errors.

At level k, two successive blocks of 2^k errors give the squared difference d² of their means. For
components with variances v_j and correlations ρ_j,

    E d² = Σ_j v_j φ_j      φ_j = mean ρ_j within the first + within the second - 2 · between them

Each φ follows by recursion, exactly and for any times. The levels are nearly independent, so the v
maximise the sum of their χ² likelihoods. This is the method of wavelet moments (Guerrier, Skaloud,
Stebler and Victoria-Feser, 2013). Unlike the one-step likelihood, it fits long gaps as well as
short ones when the model is only roughly right.
"""

import math
from typing import NamedTuple

import numpy as np

from ....kdtree.moments import dot
from ....numeric.jit import Floats, Records, compiled, inlined, vectorised
from ....numeric.scalars import running_rate
from ....numeric.stacking import forgetting_rate

COMPONENTS = 8  # White noise, and then AR(1) processes
TIME_CONSTANTS = (0.0, *(2.0 * 4**j for j in range(COMPONENTS - 1)))  # In labels' spacings
LEVELS = 14
FEWEST_PAIRS = 24.0  # A level remembers at least these,
MOST_PAIRS = 64.0  # and counts for at most these, since the model is only roughly right.
RECENCY = 5.0  # The first fits are the worst, so pair n counts as n^(RECENCY - 1).
LARGEST_SQUARE = 25.0  # As a multiple of its level's mean
LEAST_SHARE = 1e-4  # Of the first level's variance: from where a component can come back
UNSEEN_SHARE = 0.15  # Of the errors' mean square: the prior for a component slower than the stream
BLOCK = np.dtype(
    [
        ("is_waiting", "i8"),  # For a second one
        ("start", "f8"),
        ("end", "f8"),
        ("within", "f8", COMPONENTS),  # The mean correlation among its errors,
        ("with_start", "f8", COMPONENTS),  # and of those with its two ends
        ("with_end", "f8", COMPONENTS),
    ]
)


class Spectrum(NamedTuple):
    variances: Floats  # [series, component]
    squares: Floats  # [series]: the errors' mean square
    blocks: Records  # [level]. The last is the block that is being carried up.
    means: Floats  # [level, series]: of those blocks
    pairs: Floats  # [level]
    powers: Floats  # [level, series]: the mean d²
    design: Floats  # [level, component]: the mean φ


def new_spectrum(series: int) -> Spectrum:
    return Spectrum(
        variances=np.zeros((series, COMPONENTS)),
        squares=np.zeros(series),
        blocks=np.zeros(LEVELS + 1, BLOCK),
        means=np.zeros((LEVELS + 1, series)),
        pairs=np.zeros(LEVELS),
        powers=np.zeros((LEVELS, series)),
        design=np.zeros((LEVELS, COMPONENTS)),
    )


@inlined
def set_correlations(gap: float, out: Floats) -> None:
    """Of each component over a gap, in spacings. Each time constant is four times the last."""
    correlation = math.exp(-abs(gap) / TIME_CONSTANTS[COMPONENTS - 1])
    for j in range(COMPONENTS - 1, 0, -1):
        out[j] = correlation
        correlation *= correlation * (correlation > 1e-30)  # Subnormal numbers are slow.
        correlation *= correlation
    out[0] = 0.0


@compiled
def merge(spectrum: Spectrum, level: int, unit: float, room: Floats) -> None:
    """Compare the carried block with the one that waits at a level, and then join them."""
    first, second, means = spectrum.blocks[level], spectrum.blocks[LEVELS], spectrum.means
    spectrum.pairs[level] = pairs = spectrum.pairs[level] + 1
    counted = max((pairs + 3) / RECENCY, 1.0)
    rate = running_rate(counted, min(forgetting_rate(pairs), 1 / FEWEST_PAIRS))
    set_correlations((second.start - first.end) / unit, room[0])
    set_correlations((second.start - first.start) / unit, room[1])
    set_correlations((second.end - first.end) / unit, room[2])
    for j in range(COMPONENTS):
        within = first.within[j] + second.within[j]
        between = 2 * first.with_end[j] * room[0, j] * second.with_start[j]
        spectrum.design[level, j] += rate * (max(within - between, 0.0) - spectrum.design[level, j])
        second.within[j] = (within + between) / 4
        second.with_start[j] = (first.with_start[j] + room[1, j] * second.with_start[j]) / 2
        second.with_end[j] = (second.with_end[j] + room[2, j] * first.with_end[j]) / 2
    for s in range(means.shape[1]):
        square, power = (means[LEVELS, s] - means[level, s]) ** 2, spectrum.powers[level, s]
        if pairs > FEWEST_PAIRS and power > 0:
            square = min(square, LARGEST_SQUARE * power)
        spectrum.powers[level, s] += rate * (square - power)
        means[LEVELS, s] = (means[LEVELS, s] + means[level, s]) / 2
    second.start, first.is_waiting = first.start, False


@compiled
def add_errors(spectrum: Spectrum, time: float, errors: Floats, unit: float, room: Floats) -> None:
    """Carry a block of one error up the levels, as a binary counter would. `room` is [3, ·]."""
    carried, means, count = spectrum.blocks[LEVELS], spectrum.means, 2 * spectrum.pairs[0] + 1
    carried.start = carried.end = time
    for j in range(COMPONENTS):
        carried.within[j] = carried.with_start[j] = carried.with_end[j] = 1.0
    for s in range(len(errors)):
        means[LEVELS, s] = errors[s]
        spectrum.squares[s] += forgetting_rate(count) * (errors[s] ** 2 - spectrum.squares[s])
    for level in range(LEVELS):
        block = spectrum.blocks[level]
        if block.is_waiting:
            merge(spectrum, level, unit, room)
            continue
        block.is_waiting, block.start, block.end = True, carried.start, carried.end
        for j in range(COMPONENTS):
            block.within[j] = carried.within[j]
            block.with_start[j], block.with_end[j] = carried.with_start[j], carried.with_end[j]
        for s in range(len(errors)):
            means[level, s] = means[LEVELS, s]
        return


@vectorised
def improve(spectrum: Spectrum, s: int, least: float, room: Floats) -> None:
    """Take a multiplicative step up the likelihood of one series (Févotte and others, 2009).

    No variance falls below `least`.
    """
    variances, observed, expected = spectrum.variances[s], room[0], room[1]
    prior, span = math.inf, 2 * spectrum.pairs[0] + 1
    for square in spectrum.squares:  # What has not been seen yet would be in every series alike.
        prior = min(prior, UNSEEN_SHARE * square)
    for j in range(COMPONENTS):
        floor = LEAST_SHARE * spectrum.powers[0, s] / (1 + TIME_CONSTANTS[j])
        variances[j] = max(variances[j] or prior, floor, least)
        observed[j] = expected[j] = 0.0
    for level in range(LEVELS):
        if not spectrum.pairs[level]:
            break
        design = spectrum.design[level]
        total = dot(design, variances, COMPONENTS)
        weight = 1 / (1 / spectrum.pairs[level] + 1 / MOST_PAIRS) / total
        misfit = spectrum.powers[level, s] / total
        for j in range(COMPONENTS):
            share = weight * design[j] * variances[j]
            observed[j] += share * misfit
            expected[j] += share
    for j in range(COMPONENTS):
        unseen = (TIME_CONSTANTS[j] / (TIME_CONSTANTS[j] + span)) ** 2 + 1e-9
        moved = (variances[j] * observed[j] + unseen * prior) / (expected[j] + unseen)
        variances[j] = max(moved, least)


@compiled
def power_at(spectrum: Spectrum, s: int, length: float) -> float:
    """The errors' power for each label, at the pace of a mean over `length` labels (Allan, 1966).

    It is the fitted one, since a long level's own rests on a few pairs and is often far too low.
    Past the longest blocks so far, the variance of such a mean is taken to stay.
    """
    level = 0
    while level + 1 < LEVELS and 1.5 * 2**level < length and spectrum.pairs[level + 1] > 0:
        level += 1
    return float(dot(spectrum.design[level], spectrum.variances[s], COMPONENTS) / 2 * length)
