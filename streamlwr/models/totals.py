"""The distribution of a sum of targets, when the errors of their predictions persist.

Each error is its prediction's width s times z, and z is white noise plus AR(1) components:

    Var Σ s z = v₀ Σ s² + Σ_k v_k Σ_ij s_i s_j exp(-|t_i - t_j| / τ_k)

The variances v maximise Whittle's (1953) likelihood of errors on held-out rows, by octave.
Akaike's criterion chooses the slowest component, since chance alone would leave each some variance.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ..bayes.distributions import StudentT
from ..local.batches import Predictions
from ..numeric.jit import Floats

BLOCKS = 12  # Of time, that are held out. No time constant is longer than one.
MOST_WAVES = 16.0  # That an octave counts for, since the model is only roughly right
ITERATIONS = 200
UNUSUAL_DOUBT = 2.0  # Past this multiple of its average, a mean's variance is of a new place.
LEAST_DOF, SPACING_ROWS = 4.0, 16


class Errors(NamedTuple):
    """What a baseline's errors are like, on rows that it has not seen."""

    variances: list[float]  # Of z's components, the white one first
    rows: int  # That it was judged on
    spacing: float  # Their usual interval; 0 if they had no times
    scale: float  # Their predictions' root mean square scale,
    mean_scale: float  # and that of their means

    @classmethod
    def of(cls, errors: Floats, held_out: Predictions, times: Floats) -> Self:
        """For rows in time order."""
        scale, mean_scale = (
            math.sqrt(np.mean(s**2)) for s in (held_out.scale, held_out.mean_scale)
        )
        z, lag = errors / _widths(held_out.scale, scale), min(SPACING_ROWS, len(times) - 1)
        intervals = (times[lag:] - times[:-lag]) / lag
        spacing = float(np.median(intervals[intervals > 0])) if (intervals > 0).any() else 0.0
        return cls(_fit_variances(z).tolist(), len(z), spacing, scale, mean_scale)

    def total(self, mu: Floats, scale: Floats, mean_scale: Floats, times: Floats) -> StudentT:
        """Of rows with these `Predictions`. Without times, they follow one another as usual."""
        places = np.arange(len(mu), dtype=float)
        if self.spacing and not np.isnan(times).any():
            places = (times - times.min()) / self.spacing
        order, length = np.argsort(places, kind="stable"), min(len(mu), 1 + float(places.max()))
        widths = _widths(scale, self.scale)
        variance = self._variance(widths[order], places[order])
        # The learned level's own error is in every row. Within a block, held-out errors showed it.
        learned, unseen = np.arange(self.rows, dtype=float), 1 - self.rows / BLOCKS / length
        if unseen > 0:
            variance += unseen * self._variance(
                np.full(self.rows, widths.sum() / self.rows), learned
            )
        unusual = np.maximum(mean_scale**2 - UNUSUAL_DOUBT * self.mean_scale**2, 0.0)
        variance += np.sqrt(unusual).sum() ** 2
        return StudentT(
            float(mu.sum()), math.sqrt(variance) + 1e-150, LEAST_DOF + self.rows / length
        )

    def _variance(self, widths: Floats, places: Floats) -> float:
        total, squares, logs = 0.0, float(widths @ widths), np.log(widths)
        for variance, constant in zip(self.variances[1:], _time_constants(self.rows)):
            ages = places / constant
            so_far = np.exp(np.logaddexp.accumulate(logs + ages) - ages)
            total += variance * max(2 * widths @ so_far - squares, squares)
        return total + self.variances[0] * squares


def _widths(scales: Floats, usual: float) -> Floats:
    """Drawn towards the usual one, or a few overconfident rows would set the variances."""
    return np.asarray(np.sqrt((scales**2 + usual**2) / 2) + 1e-150)


def _time_constants(rows: int) -> Floats:
    return np.array([2.0**k for k in range((rows // BLOCKS).bit_length())])


def _fit_variances(z: Floats) -> Floats:
    """By multiplicative steps, which keep them positive (Févotte and others, 2009)."""
    powers = np.abs(np.fft.rfft(z)[1:]) ** 2 / len(z)
    cosines = np.cos(2 * np.pi * np.arange(1, len(powers) + 1) / len(z))[:, None]
    kept = np.append(0.0, np.exp(-1 / _time_constants(len(z))))
    shapes = (1 - kept**2) / (1 - 2 * kept * cosines + kept**2)
    starts = 2 ** np.arange(len(powers).bit_length()) - 1
    waves = np.diff(starts, append=len(powers))
    powers, shapes = (np.add.reduceat(a, starts).T / waves for a in (powers, shapes))
    weights, variances = 1 / (1 / waves + 1 / MOST_WAVES), np.tri(len(kept))  # [model, component]
    for _ in range(ITERATIONS):
        expected = variances @ shapes + 1e-100
        variances *= (weights * powers / expected**2) @ shapes.T / ((weights / expected) @ shapes.T)
    losses = (np.log(expected) + powers / expected) @ weights + np.arange(len(kept))
    return np.asarray(variances[np.argmin(losses)])
