"""Learning the remainder's hyperparameters θ, by the marginal likelihood of neighbourhoods.

With α = K⁻¹y and v_a = (∂K/∂θ_a) α, one neighbourhood gives the gradient and the average
information (Gilmour, Thompson and Cullis, 1995):

    g_a = (αᵀv_a - tr(K⁻¹ ∂K/∂θ_a)) / 2        F_ab = v_aᵀ K⁻¹ v_b / 2

Each stands for the whole stream in a damped Newton step, under a normal prior on θ. While one
neighbourhood holds every row, this is exact Fisher scoring, and the rows' order hardly matters.
"""

import math
from typing import NamedTuple

import numpy as np

from ....kdtree.moments import dot
from ....numeric.jit import Floats, compiled, vectorised
from ....numeric.linalg import add_rows, backward, factorise, forward, invert
from ....numeric.scalars import clip, exp_minus, running_rate, square
from .beliefs import Beliefs
from .remainder import NUGGET, PASSING, PRIOR_SDS, SIGNAL, Process, Remainder

METRIC_SD = 1.5  # Of each feature's log metric, and again of a part that they share
ANCHORED = 0.8  # Were all of the local factor taken out, nothing would fix the overall size.
DAMPING = 0.3
LARGEST_STEP, LARGEST_OFFSET = 1.0, 20.0
STEPS_PER_FOLD = 64  # Steps for each e-fold growth of the stream,
LONGEST_WAIT = 128  # and at least one in this many rows
# A step is this share of Newton's when a neighbourhood holds every row, and less as it holds fewer.
NEWTON_RATE, AVERAGING_RATE, SLOWEST_RATE = 0.7, 0.15, 0.01
PLAIN_MISFIT = 1.0  # Past this mean log misfit, θ is plainly wrong, and gets the largest share.


class Scoring(NamedTuple):
    inverse_root: Floats  # [row, row]: L⁻¹
    alpha: Floats  # [row]
    directions: Floats  # [hyperparameter, row]: v
    gradient: Floats  # [hyperparameter]
    hessian: Floats  # [hyperparameter, hyperparameter]
    traces: Floats  # [row]
    slopes: Floats  # [row]


def new_scoring(columns: int, rows: int) -> Scoring:
    n, k = columns + 2, rows
    shapes = (k, k), (k,), (n, k), (n,), (n, n), (k,), (k,)
    return Scoring(*(np.zeros(shape) for shape in shapes))


@compiled
def is_due(scored: int) -> bool:
    return scored >= 2 and scored % min(1 + scored // STEPS_PER_FOLD, LONGEST_WAIT) == 0


@compiled
def note_misfit(remainder: Remainder, process: Process, scored: int) -> None:
    """Follow how much the noise differs from place to place."""
    summary, result = remainder.summary[0], process.result[0]
    rate, gap = running_rate(1 + scored / 4, 0.001), math.log(result.misfit) - summary.log_misfit
    summary.log_misfit += rate * gap
    summary.unevenness += rate * (gap * gap - 2 / max(result.rows, 1) - summary.unevenness)


@vectorised
def score_neighbourhood(process: Process, work: Scoring) -> None:
    """Set g, and the directions to L⁻¹v, from a factorised covariance with no row faded."""
    k, factor, points, values = (
        process.result[0].rows,
        process.factor,
        process.points,
        process.values,
    )
    roots, alpha, v, gradient = work.inverse_root, work.alpha, work.directions, work.gradient
    inverse, slopes, squared = work.traces, work.slopes, process.line
    for i in range(k):
        alpha[i] = process.residuals[i] / process.result[0].inflation ** (ANCHORED / 2)
    invert(factor, k, roots)
    forward(factor, alpha, 0, k)
    backward(factor, alpha, 0, k)
    for a in range(len(gradient)):
        gradient[a] = 0.0
    for i in range(k):
        for j in range(k):
            inverse[j], squared[j], slopes[j] = 0.0, 0.0, 2 * roots[j, i]
        # A row of K⁻¹ up to the diagonal, before which each entry counts for both halves
        add_rows(roots, slopes, i, k, i + 1, inverse)
        inverse[i] /= 2
        for c in range(1, len(process.stretch)):
            for j in range(k if process.stretch[c] else 0):
                squared[j] += square(points[c, i] - points[c, j])
        by_signal = by_passing = signal_trace = passing_trace = 0.0
        for j in range(k):
            r, apart = math.sqrt(5 * squared[j]), 1 + abs(points[0, i] - points[0, j])
            decay = values[SIGNAL] * exp_minus(r)
            matern, passing = (1 + r + r * r / 3) * decay, values[PASSING] / (apart * apart)
            slopes[j] = -5 / 6 * (1 + r) * decay
            by_signal += matern * alpha[j]
            by_passing += passing * alpha[j]
            signal_trace += matern * inverse[j]
            passing_trace += passing * inverse[j]
        noise = values[NUGGET] / process.weights[i]
        v[SIGNAL, i], v[PASSING, i], v[NUGGET, i] = by_signal, by_passing, noise * alpha[i]
        gradient[SIGNAL] -= signal_trace
        gradient[PASSING] -= passing_trace
        gradient[NUGGET] -= noise * inverse[i]
        for c in range(1, len(process.stretch)):
            total = trace = 0.0
            for j in range(k if process.stretch[c] else 0):
                change = slopes[j] * square(points[c, i] - points[c, j])
                total += change * alpha[j]
                trace += change * inverse[j]
            v[2 + c, i] = total
            gradient[2 + c] -= trace
    for a in range(len(gradient)):
        if a <= PASSING or process.stretch[a - 2]:
            gradient[a] = (gradient[a] + dot(v[a], alpha, k)) / 2
            forward(factor, v[a], 0, k)


@compiled
def take_step(remainder: Remainder, k: int, rows: float, beliefs: Beliefs, work: Scoring) -> None:
    """Move θ by a scored neighbourhood of k rows, out of a stream of `rows`."""
    offsets, information, hessian = remainder.offsets, remainder.information, work.hessian
    n, step, v, seen = len(offsets), work.gradient, work.directions, k / max(rows, k)
    rate = clip(max(NEWTON_RATE * seen * seen, AVERAGING_RATE * seen), SLOWEST_RATE, 1.0)
    rate = NEWTON_RATE if remainder.summary[0].log_misfit > PLAIN_MISFIT else rate
    shared = 1 / (n - PASSING)  # The metrics' prior precision is (I - shared · 11ᵀ) / METRIC_SD².
    for a in range(n):
        step[a] /= seen
        for b in range(n):
            if min(a, b) > PASSING:
                prior = ((a == b) - shared) / METRIC_SD**2
            else:
                prior = (a == b) / PRIOR_SDS[min(a, b)] ** 2
            step[a] -= prior * offsets[b]
            if b <= a:
                own = dot(v[a], v[b], k) / (2 * k)
                information[a, b] += min(2 * rate, 1.0) * (own - information[a, b])
                hessian[a, b] = k / seen * information[a, b] + prior + DAMPING * (a == b)
    step[NUGGET] -= beliefs.noise[1] / 2 * offsets[NUGGET]
    hessian[NUGGET, NUGGET] += beliefs.noise[1] / 2
    factorise(hessian, 0, n)
    forward(hessian, step, 0, n)
    backward(hessian, step, 0, n)
    for a in range(n):
        moved = offsets[a] + clip(rate * step[a], -LARGEST_STEP, LARGEST_STEP)
        offsets[a], step[a] = clip(moved, -LARGEST_OFFSET, LARGEST_OFFSET), a == NUGGET
    summary = remainder.summary[0]
    summary.rows = min(k / seen, k / math.sqrt(rate))
    summary.noise_doubt = forward(hessian, step, 0, n) * k / seen / summary.rows
