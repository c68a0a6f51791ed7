"""The conjugate update of a linear model, on square roots. Local and global models share it.

A prior or a set of rows is an upper triangle R with RᵀR = Σ w [φ, y][φ, y]ᵀ, and updating is
rotating more rows in. Write the result as [[A, b], [0, e]], and let W be the rows' weight. Then

    1 / variance ~ Gamma(shape + W / 2, rate + e² / 2)
    coefficients | variance ~ N(A⁻¹b, variance · A⁻¹A⁻ᵀ)

An infinite shape means that the variance is known to be `rate`.
"""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ..numeric.jit import Floats, allocating, compiled, entry_point
from ..numeric.linalg import rotate_in, rotate_rows_in
from .coefficients import Coefficients
from .distributions import Constant, Distribution
from .noise import GammaNoise

Forecast = tuple[float, float, float, float]  # mu, scale, dof, and the mean response's scale


class Evidence(NamedTuple):
    """Weighted rows, as a prior is given them.

    Attributes
    ----------
    names
        Of the M coefficients.
    root
        A matrix of M + 1 columns with rootᵀ·root = Σ w [φ, y][φ, y]ᵀ, where φ is a row's basis.
    weight
        Σ w.

    Examples
    --------
    >>> rows = np.array([[1.0, 4.0], [1.0, 6.0]])  # φ = 1, and y is 4 and then 6
    >>> evidence = Evidence(["level"], np.linalg.qr(rows, mode="r"), weight=2.0)
    >>> (evidence.root.T @ evidence.root).round()
    array([[ 2., 10.],
           [10., 52.]])
    """

    names: Sequence[Hashable]
    root: Floats
    weight: float


class Fit(NamedTuple):
    """What a prior makes of `Evidence`.

    Attributes
    ----------
    coefficients
        Their joint posterior.
    noise
        The posterior of the noise's standard deviation.
    noise_scales
        What the noise adds to the squared scale of each of the coefficients' components.
    log_evidence
        The log probability of the targets.

    Examples
    --------
    >>> from streamlwr import KnownNoise
    >>> no_rows = Evidence(["level"], np.zeros((2, 2)), weight=0.0)
    >>> fit = KnownNoise(mean=3, covariance=1, variance=4).posterior(no_rows)
    >>> fit.coefficients["level"], fit.noise.mu, fit.noise_scales
    (StudentT(mu=3, sigma=1), 2.0, array([4.]))
    """

    coefficients: Coefficients
    noise: Distribution
    noise_scales: Floats
    log_evidence: float


class Conjugate(NamedTuple):
    """A prior as made-up rows."""

    root: Floats
    shape: float
    rate: float

    def updated(self, evidence: Evidence) -> Floats:
        """The root of the posterior."""
        rotate_rows_in(root := self.root.copy(), np.array(evidence.root, float, order="C"))
        return root

    def posterior(self, evidence: Evidence) -> Fit:
        return self.fit(evidence.names, self.updated(evidence), evidence.weight)

    def fit(self, names: Sequence[Hashable], root: Floats, weight: float) -> Fit:
        """The posterior whose root is known, after rows of this total weight."""
        mean, axes = np.empty(len(names)), np.zeros((len(names), len(names)))
        shape, variance, log_evidence = _solve(*self, root, weight, mean, axes)
        known = math.isinf(shape)
        noise = Constant(math.sqrt(variance)) if known else GammaNoise(shape, shape * variance)
        joint = Coefficients.student(names, mean, axes, 2 * shape)
        return Fit(joint, noise, np.array([variance]), log_evidence)


@compiled
def noise_after(root: Floats, shape: float, rate: float, weight: float) -> tuple[float, float]:
    """The posterior's shape, and its rate over its shape."""
    if shape == math.inf:
        return shape, rate
    return shape + weight / 2, (rate + root[-1, -1] ** 2 / 2) / (shape + weight / 2)


@compiled
def whiten(root: Floats, design: Floats) -> float:
    """Overwrite φ with A⁻ᵀφ, and return the mean there, φᵀA⁻¹b."""
    mu, last = 0.0, len(root) - 1
    for a in range(last):
        solved = design[a] = design[a] / root[a, a]
        for b in range(a + 1, last):
            design[b] -= solved * root[a, b]
        mu += solved * root[a, last]
    return mu


@compiled
def forecast(root: Floats, design: Floats, shape: float, rate: float, weight: float) -> Forecast:
    """The Student-t forecast at φ, which is overwritten. The shape and rate are the prior's."""
    mu, leverage = whiten(root, design), 0.0
    for a in range(len(root) - 1):
        leverage += design[a] ** 2
    shape, variance = noise_after(root, shape, rate, weight)
    sd = math.sqrt(variance)
    return mu, sd * math.sqrt(1 + leverage), 2 * shape, sd * math.sqrt(leverage)


@entry_point
def forecast_at(root: Floats, design: Floats, shape: float, rate: float, weight: float) -> Forecast:
    return forecast(root, design, shape, rate, weight)


@entry_point
def add_row(roots: Floats, design: Floats, y: float, w: float) -> None:
    """Update each of `roots[root]` with one row."""
    _add_row(roots, design, y, w)


@allocating
def _add_row(roots: Floats, design: Floats, y: float, w: float) -> None:
    row, scale = np.empty(len(design) + 1), math.sqrt(w)
    for root in roots:
        for a in range(len(design)):
            row[a] = scale * design[a]
        row[-1] = scale * y
        rotate_in(root, row)


@entry_point
def _solve(
    prior: Floats,
    shape: float,
    rate: float,
    root: Floats,
    weight: float,
    mean: Floats,
    axes: Floats,
) -> tuple[float, float, float]:
    """Fill in the coefficients' mean and axes. Returns `noise_after`, and the log evidence."""
    after, variance = noise_after(root, shape, rate, weight)
    log_evidence = -weight / 2 * math.log(2 * math.pi)
    for a in range(len(mean)):
        axes[a, a] = 1.0
        mean[a] = whiten(root, axes[a])
        for b in range(a, len(mean)):
            axes[a, b] *= math.sqrt(variance)
        log_evidence += math.log(prior[a, a] / root[a, a])
    if shape == math.inf:
        log_evidence -= weight / 2 * math.log(variance) + root[-1, -1] ** 2 / (2 * variance)
    else:
        log_evidence += shape * math.log(rate) - after * math.log(after * variance)
        log_evidence += math.lgamma(after) - math.lgamma(shape)
    return after, variance, log_evidence
