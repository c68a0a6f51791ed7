"""The remainder's joint posterior of the value and the slopes at a query.

Each is a linear functional of the process, so its covariances are derivatives of the kernel k(ρ),
for ρ the squared distance: k' = -5/6 · signal · (1 + r) exp(-r).
"""

import math
from typing import NamedTuple

import numpy as np

from ....kdtree.moments import dot
from ....numeric.jit import Floats, compiled
from ....numeric.linalg import forward
from .remainder import MOST_ROWS, SIGNAL, Process
from .scales import Fits
from .tuning import MEMBERS


class Joint(NamedTuple):
    """Of the local polynomial's coefficients."""

    mean: Floats  # [term]
    cov: Floats  # [term, term]: the lower triangle
    remainder: Floats  # [term]: the remainder's own mean
    cross: Floats  # [term, row]: L⁻¹ times the covariances with the rows
    work: Floats  # [term, term]
    inflation: Floats  # [term]: factors on the covariance
    bias: Floats  # [term]: the variance of what `shrunk` misses of the coefficients at the query
    shrunk: Floats  # [term]: a scale's coefficients, less what may be its noise
    members: Floats  # [member, term]: those, for each member of the stack
    unknown: Floats  # [term]: the variance that comes of being away from the rows
    support: Floats  # [1]
    noise: Floats  # Its variance, and the variance of that one's log


def new_joint(terms: int) -> Joint:
    vectors = ("mean", "remainder", "inflation", "bias", "shrunk", "unknown")
    return Joint(
        cov=np.zeros((terms, terms)),
        cross=np.zeros((terms, MOST_ROWS)),
        work=np.zeros((terms, terms)),
        members=np.zeros((MEMBERS, terms)),
        support=np.zeros(1),
        noise=np.zeros(2),
        **{name: np.zeros(terms) for name in vectors},
    )


@compiled
def describe_remainder(process: Process, fits: Fits, unit: float, terms: int, joint: Joint) -> None:
    """Set the remainder's mean, and its covariance in `cov`."""
    k, bases, signal = process.result[0].rows, process.result[0].bases, process.values[SIGNAL]
    points, stretch, pairs, centre = (
        process.points,
        process.stretch,
        fits.moments.pairs,
        fits.moments.mean[0],
    )
    columns, cross, cov, of_bases = len(stretch), joint.cross, joint.cov, joint.work
    for j in range(k):
        squared = 0.0
        for c in range(1, columns):
            squared += points[c, j] ** 2
        r = math.sqrt(5 * squared)
        decay = signal * math.exp(-r)
        slope = -5 / 6 * (1 + r) * decay
        cross[0, j] = (1 + r + r * r / 3) * decay
        for c in range(1, min(terms, columns)):
            cross[c, j] = -2 * slope * stretch[c] * points[c, j]

    shown = min(terms, columns)
    for t in range(terms):  # How each coefficient depends on those of the trend's terms
        for s in range(terms):
            cov[t, s] = 0.0
            of_bases[t, s] = (
                0.0
                if s >= bases
                else process.bases[s, k]
                if not t
                else process.base_scales[s] * (s == t)
            )
        cov[t, t] = signal * (5 / 3 * stretch[t] ** 2 if t else 1.0) if t < shown else 0.0
    for p in range(len(pairs)):
        a, b, t = pairs[p, 0], pairs[p, 1], columns + p
        of_bases[a, t] -= process.base_scales[t] * centre[b]
        of_bases[b, t] -= process.base_scales[t] * centre[a]

    size = unit**2 * process.result[0].inflation
    for t in range(shown):
        for s in range(bases):
            for j in range(k if of_bases[t, s] else 0):
                cross[t, j] += of_bases[t, s] * process.bases[s, j]
        forward(process.factor, cross[t], 0, k)
        joint.remainder[t] = process.trend[t] + unit * dot(cross[t], process.whitened, k)
        for s in range(t + 1):
            prior = cov[t, s] + dot(of_bases[t], of_bases[s], bases)
            cov[t, s] = size * (prior - dot(cross[t], cross[s], k))
