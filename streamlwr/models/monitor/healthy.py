"""What every test asks of a normal period's errors: which are spikes, and how much the rest tell.

Errors that wander tell little. Of n with the autocorrelation ρ, the spread is known as well as that
of n / Σ ρ(k)² independent ones, over all lags k (Bartlett, 1946).
"""

import math

import numpy as np
import scipy

from ...numeric.jit import Floats
from .detector import NEIGHBOURS, SPIKE_SCALES


def without_spikes(errors: Floats, least_sd: float = 0.0) -> tuple[Floats, float]:
    """The errors with a local median in each spike's place, and how far from that a spike is."""
    padded = np.pad(errors, NEIGHBOURS // 2, "reflect")
    medians = np.median(np.lib.stride_tricks.sliding_window_view(padded, NEIGHBOURS), axis=1)
    distances = np.abs(errors - medians)
    spike = SPIKE_SCALES * max(np.quantile(distances, 0.95) / scipy.special.ndtri(0.975), least_sd)
    return np.where(distances > spike, medians, errors), spike


def time_and_dof(values: Floats) -> tuple[float, float]:
    """Σ ρ and n / Σ ρ². Past its first zero, an estimate of ρ is mostly noise.

    A short stretch that looks calm by chance also looks less correlated than it is, so ρ is raised
    by its standard error.
    """
    correlations, n = autocorrelations(values)[1:], len(values)
    own = correlations[np.logical_and.accumulate(correlations > 0)]
    own = np.minimum(own + math.sqrt((1 + 2 * own @ own) / n), 1.0)
    return float(1 + 2 * own.sum()), max(float(n / (1 + 2 * own @ own)), 1.0)


def autocorrelations(values: Floats) -> Floats:
    spectrum = np.abs(np.fft.rfft(np.nan_to_num(values - np.nanmean(values)), 2 * len(values)))
    products = np.fft.irfft(spectrum**2)[: len(values)]
    return np.asarray(products / (products[0] or 1.0))
