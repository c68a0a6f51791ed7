"""Fitting the generalised linear model, by penalised iteratively reweighted least squares.

    count: log E y = bᵀφ        binary: logit P(y = 1) = bᵀφ        positive: E log y = bᵀφ

Each group of terms has a prior variance that follows the evidence (MacKay, 1992), so bends and
products vanish where a plain GLM is right.
"""

import math
from typing import NamedTuple

import numpy as np

from ...bayes.predictive import KNOTS, LEVELS
from ...numeric.jit import Floats, Ints, Records, compiled
from .kinds import BINARY, COUNT, POSITIVE
from .terms import Terms, constant_term

FIRST_VARIANCES = (0.25, 0.01, 0.002)  # Of a slope, a bend and a product
LEVEL_VARIANCE = 4.0  # Of the intercept, about the link of the mean target
MOST_VARIANCE = 25.0  # So that a feature which separates the 0s from the 1s keeps a finite slope
MOST_STEPS, LONGEST_STEP, SETTLED = 12, 3.0, 1.0  # On the link's scale; and in nats
EVIDENCE_STEPS = 3
WIDEST_LINK = 20.0  # From the link of the mean target
HEADROOM = 2.0
FAR_SDS = 20.0  # A count pulls no harder than one that is so far above its mean.
SHAPE_ROWS = 200  # The errors' quantiles count as much as a normal's after so many.
SUMMARY = np.dtype(
    [
        ("centre", "f8"),  # The link of the mean target
        ("top", "f8"),  # and of HEADROOM times the largest, past which links do not go
        ("noise", "f8"),  # For positive targets, the sd of their logs' errors,
        ("knots", "f8", len(KNOTS)),  # and the quantiles of those over it
    ]
)


class GLM(NamedTuple):
    terms: Terms
    coefficients: Floats
    covariance: Floats  # Flat
    summary: Records  # [1]


GLM.VARYING = ("coefficients", "covariance")  # type: ignore[attr-defined]


def new_glm() -> GLM:
    summary = np.array([(0.0, WIDEST_LINK, 1.0, KNOTS)], SUMMARY)
    return GLM(constant_term(), np.zeros(1), np.full(1, LEVEL_VARIANCE), summary)


@compiled
def top_for(kind: int, largest: float) -> float:
    return math.inf if kind == BINARY else math.log(HEADROOM * (largest + (kind == COUNT)))


def linearised(kind: int, y: Floats, link: Floats, dispersion: float) -> tuple[Floats, Floats]:
    """Each row's Fisher information, and its error on the link's scale."""
    if kind == POSITIVE:
        return np.ones(len(y)), y - link
    mean = np.exp(link)
    if kind == BINARY:
        return mean / (1 + mean) ** 2, (1 + mean) * np.where(y, 1 / mean, -1.0)
    farthest = FAR_SDS * (1 + np.sqrt(mean + dispersion * mean**2))
    return mean / (1 + dispersion * mean), np.minimum(y - mean, farthest) / mean


def fit_glm(
    kind: int,
    terms: Terms,
    groups: Ints,
    design: Floats,
    y: Floats,
    weights: Floats,
    link: Floats,
    dispersion: float,
) -> GLM:
    """`groups` is from `terms_for`, and `link` is a first guess for each row."""
    top = top_for(kind, y.max())
    y, rows = np.log(y) if kind == POSITIVE else y, weights.sum()
    most = 10 * (np.quantile(y, 0.99, method="lower") + 1) if kind == COUNT else math.inf
    total = weights @ y.clip(max=most)  # A mistyped count must not move the centre far.
    others = rows - total if kind == BINARY else rows
    centre = total / rows if kind == POSITIVE else math.log((total + 0.5) / (others + 0.5))
    variances, used = np.array(FIRST_VARIANCES)[groups[:, 1]], 1.0
    variances[0], link = LEVEL_VARIANCE, link.clip(centre - WIDEST_LINK, centre + WIDEST_LINK)
    for step in range(MOST_STEPS):
        information, errors = linearised(kind, y, link, dispersion)
        information *= weights
        if kind != BINARY:  # Quasi-likelihood: the errors may be larger than is assumed.
            excess = (information @ errors**2 + 1 / rows) / max(rows - used, 1.0)
            information /= max(excess, 1.0) if kind == COUNT else excess
        weighted = design * np.sqrt(information)[:, None]
        gram, moments = weighted.T @ weighted, (information * (link - centre + errors)) @ design
        for _ in range(EVIDENCE_STEPS):
            covariance = np.linalg.inv(gram + np.diag(1 / variances + 1e-10 * np.diag(gram)))
            coefficients, known = covariance @ moments, 1 - np.diag(covariance) / variances
            variances, used = _by_evidence(groups, coefficients, known.clip(0, 1)), known.sum()
        fitted = centre + (design @ coefficients).clip(-WIDEST_LINK, WIDEST_LINK)
        change = fitted - link
        if step and information @ change**2 < 2 * SETTLED * used:
            break
        link = link + (change if kind == POSITIVE else change.clip(-LONGEST_STEP, LONGEST_STEP))
    noise, knots = 1.0, np.array(KNOTS)
    if kind == POSITIVE:
        noise = math.sqrt((weights @ (y - fitted) ** 2 + 1 / rows) / max(rows - used, 1.0))
        seen = np.quantile(y - fitted, LEVELS, weights=weights, method="inverted_cdf") / noise
        knots += rows / (rows + SHAPE_ROWS) * (seen - knots)
    summary = np.array([(centre, top, noise, knots)], SUMMARY)
    return GLM(terms, coefficients, covariance.ravel(), summary)


def _by_evidence(groups: Ints, coefficients: Floats, known: Floats) -> Floats:
    """Each term's prior variance: its group's, drawn towards its sort's as if by one more term.

    `known` is the share of each coefficient that the rows have settled.
    """
    squares, (group, sort) = coefficients**2, groups.T
    first = np.array(FIRST_VARIANCES)[sort]
    of_sort = (np.bincount(sort, squares)[sort] + first) / (np.bincount(sort, known)[sort] + 1)
    own = (np.bincount(group, squares)[group] + of_sort) / (np.bincount(group, known)[group] + 1)
    return np.append(LEVEL_VARIANCE, own[1:].clip(max=MOST_VARIANCE))
