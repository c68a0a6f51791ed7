"""What healthy errors look like, and so the thresholds that give a chosen rate of false events."""

import numpy as np
import scipy

from ..numeric.jit import Floats, Records
from .monitor_detector import (
    DECAYS,
    DETECTOR,
    LEVEL_ROWS,
    MEANS,
    NEIGHBOURS,
    RING,
    TESTS,
    TIME_CONSTANTS,
    WINDOWS,
    scan,
)

SPIKE_SDS = 4.0
LEAST_BIAS = 0.1  # In standard deviations of the error: no reference is truer than this.
LEAST_VARIANCE = 1e-4  # So that a smooth or constant error still has a filter
DISTINCT_WINDOWS = 2.0  # The windows overlap, and raise false events as this many separate ones do.
LEAST_DOF = 8.0
PARTS = 8  # Of the normal errors. The peaks of the highest two show how heavy the tails are.
WHITTLE_ROUNDS = 8


def fit_detector(labels: Records, rows_per_false_event: float) -> Records:
    """A detector for errors like those of these LABELs, which are healthy."""
    detector = np.zeros(1, DETECTOR)
    own, n = detector[0], len(labels)
    errors, own["spike"] = without_spikes(labels["error"], LEAST_VARIANCE**0.5)
    white, variances = fit_components(errors)
    own["variances"], own["volatility"] = variances, 1.0
    _set_filter(own, white, variances)

    variance = white + variances.sum()
    own["usual_doubt"] = labels["doubt"][n // 2 :].mean()
    own["bias"] = LEAST_BIAS**2 * variance + variance_of_mean(white, variances, n)
    own["wander"] = np.sqrt(own["bias"] + variance_of_mean(white, variances, LEVEL_ROWS))
    own["mean_variances"] = [variance_of_mean(white, variances, rows) for rows in MEANS]
    own["odds"] = np.log(rows_per_false_event * RING**0.5)
    own["thresholds"], own["stretches"] = np.inf, 1.0

    persistence = n * variance_of_mean(white, variances, n) / variance  # In rows
    changes, statistics = _changes(own, persistence), np.zeros((n, TESTS))
    scan(detector.copy(), labels, statistics)
    own["stretches"] = _stretches(statistics, _levels(changes, n))

    # The statistics are Student-t. Persistent errors tell their own variance less well, as if there
    # were fewer of them; and a short window keeps some of the errors' kurtosis.
    doubt = np.minimum(np.append(WINDOWS, MEANS), persistence) / (2 * n)
    weights = np.cumsum(own["signature"] ** 4)[WINDOWS - 1] / own["information"][WINDOWS - 1] ** 2
    kurtosis = _kurtosis(statistics[:, 0]) * np.append(weights / weights[0], WINDOWS[0] / MEANS)
    chance = scipy.special.ndtr(-_levels(changes, DISTINCT_WINDOWS * rows_per_false_event))
    unsure = -scipy.special.stdtrit(np.maximum(1 / doubt, LEAST_DOF), chance)
    dof = 4 + 6 / np.maximum(kurtosis, 1e-6)
    heavy = -scipy.special.stdtrit(dof, chance) * np.sqrt(1 - 2 / dof)
    own["thresholds"] = np.maximum(unsure * own["stretches"], heavy)
    return detector


def without_spikes(errors: Floats, least_sd: float = 0.0) -> tuple[Floats, float]:
    """The errors with a local median in each spike's place, and how far from that a spike is."""
    padded = np.pad(errors, (NEIGHBOURS - 1, 0), "edge")
    medians = np.median(np.lib.stride_tricks.sliding_window_view(padded, NEIGHBOURS), axis=1)
    distances = np.abs(errors - medians)
    sd = max(np.quantile(distances, 0.95) / scipy.special.ndtri(0.975), least_sd)
    return np.where(distances > SPIKE_SDS * sd, medians, errors), SPIKE_SDS * sd


def fit_components(errors: Floats) -> tuple[float, Floats]:
    """The variances of the white noise and of each AR(1) component, by Whittle's likelihood.

    That is least squares on the periodogram, reweighted by the fitted spectrum.
    """
    n = len(errors)
    power = np.abs(np.fft.rfft(errors)) ** 2 / n + LEAST_VARIANCE
    cosines = np.cos(2 * np.pi * np.fft.rfftfreq(n))[:, None]
    decays = np.append(0.0, DECAYS[n / 2 > TIME_CONSTANTS])
    spectra = (1 - decays**2) / (1 - 2 * decays * cosines + decays**2)
    variances = np.full(len(decays), power.mean() / len(decays))
    for _ in range(WHITTLE_ROUNDS):
        fitted = spectra @ variances
        variances += scipy.optimize.nnls(spectra / fitted[:, None], power / fitted)[0]
        variances /= 2  # Full steps can go round in circles.
    return float(variances[0]), np.pad(variances[1:], (0, len(DECAYS) + 1 - len(decays)))


def variance_of_mean(white: float, variances: Floats, rows: int) -> float:
    """Of that many errors in a row."""
    ends = 2 * DECAYS * (1 - DECAYS**rows) / (rows * (1 - DECAYS) ** 2)
    return float(white + variances @ ((1 + DECAYS) / (1 - DECAYS) - ends)) / rows


def _set_filter(own: Records, white: float, variances: Floats) -> None:
    """The steady-state Kalman filter, and its innovations after a unit shift."""
    noise, ones = np.diag(variances * (1 - DECAYS**2)), np.ones((len(DECAYS), 1))
    cov = scipy.linalg.solve_discrete_are(np.diag(DECAYS), ones, noise, [[white]])
    own["innovation_variance"] = variance = cov.sum() + white
    own["gains"] = gains = cov.sum(axis=1) / variance
    components = np.zeros(len(DECAYS))
    for age in range(RING):
        surprise = 1 - components.sum()
        own["signature"][age] = surprise / np.sqrt(variance)
        components = DECAYS * (components + gains * surprise)
    own["information"] = np.cumsum(own["signature"] ** 2)
    settled = own["signature"][-1] * np.cumsum(own["signature"])
    own["leaks"] = (settled / own["information"])[WINDOWS - 1]


def _changes(own: Records, persistence: float) -> Floats:
    """For each test, how much its statistic's correlation with an earlier one falls in a row."""
    signature, information = own["signature"], own["information"][WINDOWS - 1]
    of_windows = 1 - np.cumsum(signature[1:] * signature[:-1])[WINDOWS - 2] / information
    return np.append(of_windows, 2 / (MEANS + persistence))


def _levels(changes: Floats, rows: float) -> Floats:
    """The level that each test's statistic, if Gaussian, crosses once in that many rows.

    Only z² times `changes` of the rows beyond a level z are new crossings (Pickands, 1969).
    """
    levels = np.full(TESTS, 3.0)
    for _ in range(8):
        new = -np.expm1(-(levels**2) * changes)
        levels = np.maximum(-scipy.special.ndtri(np.minimum(0.5 / (rows * new), 0.5)), 1.0)
    return levels


def _kurtosis(values: Floats) -> float:
    """The excess over a Gaussian's, less a standard error."""
    excess = np.mean(values**4) / max(np.mean(values**2) ** 2, 1e-300) - 3
    return max(float(excess - np.sqrt(24 / len(values))), 0.0)


def _stretches(statistics: Floats, expected: Floats) -> Floats:
    """How much further than a Gaussian's each window's statistic went, beyond chance."""
    parts = np.array_split(np.abs(statistics), PARTS)
    peaks = np.sort([part.max(axis=0) for part in parts], axis=0)[-2:].mean(axis=0)
    return np.asarray(np.maximum(peaks / expected - 1 / expected**2, 1.0))
