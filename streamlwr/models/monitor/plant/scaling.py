"""From a plant's rows to standard columns: the sensors first, and then the inputs."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ....numeric.jit import Floats, Ints
from ..healthy import without_spikes
from ..limits import LEAST_VALUES
from .table import Columns

FARTHEST = 1e5  # In standard deviations
COPY = 1 - 1e-9  # A correlation that only a copy reaches, in whatever units

COLUMN = np.dtype(
    [
        ("place", "i8"),  # In a row
        ("code", "f8"),  # Of the category that it flags; NaN for a number
        ("mean", "f8"),
        ("scale", "f8"),
        ("rounding", "f8"),  # The variance of that, in squared scales
        ("original", "i8"),  # The column that it is a copy of,
        ("sign", "f8"),  # and how; 0 if it is none
    ]
)


class Scaling(NamedTuple):
    sensors: np.ndarray  # COLUMNs
    inputs: np.ndarray

    def standard(self, values: Floats) -> Floats:
        """[row, column] for [row, place]."""
        return np.hstack([_standard(values, own) for own in self if len(own)])

    def without_copies(self, standard: Floats) -> Floats:
        """A copy would vouch for its original in any fault, so only their difference is kept."""
        if not len(copies := np.flatnonzero(self.sensors["sign"])):
            return standard
        own, distinct = self.sensors[copies], standard.copy()
        distinct[:, copies] -= own["sign"] * standard[:, own["original"]]
        return distinct


def fit_scaling(values: Floats, columns: Columns, inputs: Sequence[Hashable]) -> Scaling:
    """For healthy rows, whose spikes become NaN. Text that is no input is left out."""
    sensors, others = list[tuple[float, ...]](), list[tuple[float, ...]]()
    for name, place in columns.places.items():
        is_known = ~np.isnan(values[:, place])
        if len(known := values[is_known, place]) < LEAST_VALUES:
            continue
        if name not in columns.codes:
            step = float(np.diff(np.unique(known)).min(initial=np.ptp(known)))
            if name not in inputs:
                is_spike = known != without_spikes(known, step)[0]
                values[np.flatnonzero(is_known)[is_spike], place], known = np.nan, known[~is_spike]
            (others if name in inputs else sensors).append(_column(place, np.nan, known, step))
        elif name in inputs:
            others += [
                _column(place, code, 1.0 * (known == code), 0.0) for code in np.unique(known)
            ]
    own = Scaling(np.array(sensors, COLUMN), np.array(others, COLUMN))
    if sensors:
        standard = np.nan_to_num(own.standard(values))
        own.sensors["original"], own.sensors["sign"] = _originals(standard, len(sensors))
    return own


def _column(place: int, code: float, known: Floats, step: float) -> tuple[float, ...]:
    if not np.ptp(known):  # A constant is measured by its own size.
        return place, code, known[0], abs(known[0]) or 1.0, 0.0, 0, 0.0
    return place, code, known.mean(), known.std(), (step / known.std()) ** 2 / 12, 0, 0.0


def _standard(values: Floats, columns: np.ndarray) -> Floats:
    own, codes = values[:, columns["place"]], columns["code"]
    own = np.where(np.isnan(own + codes), own, own == codes)
    return np.asarray(((own - columns["mean"]) / columns["scale"]).clip(-FARTHEST, FARTHEST))


def _originals(standard: Floats, sensors: int) -> tuple[Ints, Floats]:
    """For each sensor, the first earlier one that it copies, and the sign."""
    unit = standard[:, :sensors] / np.maximum(np.linalg.norm(standard[:, :sensors], axis=0), 1e-9)
    correlations = np.tril(unit.T @ unit, -1)
    signs = np.sign(correlations) * (np.abs(correlations) > COPY)
    originals = np.abs(signs).argmax(axis=1)
    return originals, signs[np.arange(sensors), originals]
