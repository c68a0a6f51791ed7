"""What healthy errors look like, and so the thresholds that give a chosen rate of false events."""

import math

import numpy as np
import scipy

from ...numeric.jit import Floats, Records
from .detector import LEAST_ROWS, TRACE, Detector, new_detector
from .healthy import time_and_dof, without_spikes
from .hypotheses import RAMP, SHAPES, STEP, STRIDES
from .innovations import LAGS, LEAST_SCALE, MEAN_ROWS, REACH, SLOW, TERMS
from .shifts import scan

ROUNDS = 4  # The volatility depends on the coefficients, and their weighting on it.
DOFS = 4.0 * 2 ** np.arange(6)
LEAST_CALM = 0.02  # No innovation's variance is less than this share of the median one.
MEAN_PRIOR_SD = 1 / 3  # Of a running mean's coefficient, which may only add to the persistence
# A likelihood ratio passes n at most once in n onsets (Ville's inequality). But it overshoots, and
# neighbouring onsets pass together: on Gaussian errors, its log is that much short of log n.
SHORTFALL = 1.8
PARTS = 8  # Of the normal errors. The peaks of the highest two show what the filter has missed,
PEAK_SD = 1.0  # as far as they are higher than chance would have them.


def fit_detector(labels: Records, rows_per_false_event: float) -> Detector:
    """A detector for errors like those of these LABELs, which are healthy."""
    detector, n = new_detector(), len(labels)
    state, own = detector.state[0], detector.filter[0]
    # Errors that alternate are their own local medians, so a spike must pass their changes too.
    swing = float(np.median(np.abs(np.diff(labels["error"])))) / 2 if n > 1 else 0.0
    errors, state["spike"] = without_spikes(labels["error"], max(swing, LEAST_SCALE))
    state["normal_rows"], own["floor"] = n, np.mean(errors**2) + LEAST_SCALE**2
    weights, variances = np.ones(n), np.ones(n)
    for _ in range(ROUNDS):
        traces = trace(detector, labels)
        is_used = (traces["is_spike"] == 0) & (labels["gap"] < REACH)
        traces, targets = traces[is_used], labels["error"][is_used]
        left = _fit_centre(own, traces["past"], targets, variances[is_used], weights[is_used])
        variances[is_used], weights[is_used] = _fit_scale(own, traces["sizes"] ** 2, left)
        own["sizes"] = traces["sizes"][:, SLOW].mean()
        _set_responses(detector, float(np.mean(left**2)))

    traces = trace(detector, labels)
    own["sizes"] = traces["sizes"][-LEAST_ROWS]
    peaks = np.sort([part.max(axis=0) for part in np.array_split(traces["best"], PARTS)], axis=0)
    stretch = (peaks[-2:].mean(axis=0) - PEAK_SD) / _level(n)
    # The errors' spread is only estimated, so the level is that of Student's t, to first order.
    level, dof = _level(SHAPES * rows_per_false_event), time_and_dof(errors)[1]
    state["thresholds"] = level * np.maximum(stretch, 1 + level / dof)
    return detector


def trace(detector: Detector, labels: Records) -> Records:
    """The TRACE of each label, by a copy of the detector. Any still held back count as spikes."""
    traces, twin = np.zeros(len(labels), TRACE), detector.copy()
    scan(*twin, labels, traces, np.zeros(len(labels)))
    traces["is_spike"][twin.state["done"][0] :] = True
    return traces


def _fit_centre(
    own: Records, past: Floats, errors: Floats, variances: Floats, weights: Floats
) -> Floats:
    """Set the coefficients and the skew by weighted least squares, and return the innovations.

    The first unknown is the coefficients' sum. That is kept below 1 by enough for the errors to
    return within the labels at hand, so that no shift is ever taken to be normal.
    """
    terms = np.column_stack([past[:, 0], past[:, 1:] - past[:, :1]])
    roots, scales = np.sqrt(weights / variances), np.sqrt(variances)
    is_mean = np.arange(TERMS) >= LAGS
    prior = np.diag(np.where(is_mean, 1 / MEAN_PRIOR_SD, LEAST_SCALE))
    highest = np.full(TERMS, np.inf)
    highest[0] = 1 - min(np.median(scales), 1.0) / math.sqrt(len(errors))
    found = scipy.optimize.lsq_linear(
        np.vstack([terms * roots[:, None], prior]),
        np.append((errors - own["skew"] * scales) * roots, np.zeros(TERMS)),
        (np.where(is_mean, 0.0, -np.inf), highest),
        "bvls",
    ).x
    own["coefficients"] = found
    own["coefficients"][0] -= found[1:].sum()
    # The likeliest innovation is off their mean if they are skewed.
    left = errors - terms @ found
    own["skew"] = np.average((left - left.mean()) / scales, weights=weights)
    return np.asarray(left - own["skew"] * scales)


def _fit_scale(own: Records, covariates: Floats, innovations: Floats) -> tuple[Floats, Floats]:
    """Set the weights, floor and degrees of freedom, by EM on Student's likelihood.

    Returns each innovation's squared scale, and how much it counts.
    """
    squares = innovations**2 + LEAST_SCALE**2
    variances = np.full(len(squares), np.median(squares) / scipy.special.ndtri(0.75) ** 2)
    for _ in range(ROUNDS + 1):
        misfits = (DOFS + 1) / 2 * np.log1p(np.outer(squares / variances, 1 / DOFS)).mean(axis=0)
        dof = DOFS[np.argmin(misfits + np.log(DOFS) / 2 + scipy.special.betaln(DOFS / 2, 0.5))]
        counts = (dof + 1) / (dof + squares / variances)
        own["weights"] = scipy.optimize.nnls(
            covariates / variances[:, None], counts * squares / variances
        )[0]
        own["floor"], own["dof"] = max(LEAST_CALM * np.median(variances), LEAST_SCALE**2), dof
        variances = own["floor"] + covariates @ own["weights"]
    return variances, counts


def _set_responses(detector: Detector, variance: float) -> None:
    """The signatures, and what gaps add, for innovations with this variance."""
    own, signatures = detector.filter[0], detector.state["signatures"][0]
    coefficients, lags = own["coefficients"], np.arange(REACH - 1)[:, None]
    of_lags = (1 - 1 / MEAN_ROWS) ** lags / MEAN_ROWS @ coefficients[LAGS:]
    of_lags[:LAGS] += coefficients[:LAGS]
    whitening = np.append(1.0, -of_lags)
    signatures[STEP] = np.cumsum(whitening)
    signatures[RAMP] = np.cumsum(signatures[STEP])
    # Of one innovation. scipy.signal has a filter for this, and takes half a second to import.
    system, impulse = scipy.linalg.toeplitz(whitening, np.zeros(REACH)), np.eye(1, REACH)[0]
    echoes = scipy.linalg.solve_triangular(system, impulse, lower=True, check_finite=False)[1:]
    with np.errstate(over="ignore", invalid="ignore"):
        own["gap_variances"][1:] = np.fmin(variance * np.cumsum(echoes**2), 1.0)
    detector.state["renewals"] = np.minimum(variance + own["gap_variances"], 1.0)


def _level(rows: float) -> Floats:
    """The evidence that each shape reaches once in so many healthy labels."""
    return np.asarray(np.maximum(np.log(rows / STRIDES) - SHORTFALL, 1.0))
