"""What a plant's sensors are expected to read, and so the channels that its charts watch.

Each sensor has three channels, in usual errors:

    READING    its distance from its normal mean
    PATTERN    its error given the other columns of the row, by a mixture
    DYNAMICS   its error given those, the last two rows and the inputs' longer history, linearly

A last channel is the root mean square of the DYNAMICS errors, which adds up small ones of many
sensors. The other views would let one sensor that wanders stand for all.
"""

import itertools
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import scipy

from ....numeric.jit import Floats, Ints
from ..charts import CHARTS, ECHO_ROWS, JUMP, QUICK, SLOW, STUCK
from .mixture import Errors, Mixture
from .scaling import Scaling

READING, PATTERN, DYNAMICS = range(VIEWS := 3)
EDGES = ECHO_ROWS * 2 ** np.arange(6)  # The inputs' history is their means between these lags.
LEAST_ERROR = 1e-3  # In a sensor's standard deviations
# Inputs at a distance r beyond the known ones, in standard deviations, may move a sensor by
# EXTRAPOLATION × r (1 + r) of its own. That fades with the plant's memory of them.
EXTRAPOLATION, FADING = 4.0, 1 - 1 / 16
LEAST_WIDENING = 1 / 3  # Of the sensors' joint error. It counts as one usual error.
UNFAMILIAR = 0.1  # The r from which a row counts as that


class Past(NamedTuple):
    """What the next row's errors depend on."""

    rows: Floats  # The latest, as standard columns, with NaN for a gap
    excess: float = 0.0  # r


class Seen(NamedTuple):
    """Of some rows."""

    channels: Floats  # [row, channel]
    expected: Floats  # [row, sensor], in its own units
    excess: Floats
    past: Past  # After the last


@dataclass
class Reference:
    scaling: Scaling
    pattern: Mixture
    dynamics: Mixture
    factors: Floats  # For each view of each sensor: its validated errors over the claimed ones
    usual_errors: Floats  # Each sensor's given the others, in its own units
    known_inputs: Floats  # Standard, of the healthy rows
    usual_distance: float  # From a healthy row's inputs to the nearest others
    _tree: Any = field(default=None, init=False)

    def start(self) -> Past:
        return no_past(len(self.scaling.sensors), len(self.scaling.inputs))

    def see(self, values: Floats, gaps: Floats, past: Past) -> Seen:
        """For rows [row, place], with so many missing before each. This changes nothing."""
        own, standard = self.scaling.sensors, self.scaling.standard(values)
        distinct = self.scaling.without_copies(standard)
        lagged, latest = with_history(distinct, gaps, past.rows, len(own))
        excess = np.zeros(len(values))
        if len(self.scaling.inputs):
            self._tree = self._tree or scipy.spatial.KDTree(self.known_inputs)
            distances = distances_from(self._tree, standard[:, len(own) :])
            excess = faded(distances - self.usual_distance, past.excess)
        pattern, dynamics = self.pattern.errors(distinct), self.dynamics.errors(lagged)
        channels = channels_of(standard, pattern, dynamics, self.factors, excess)
        expected = own["mean"] + own["scale"] * (standard - pattern.errors)[:, : len(own)]
        return Seen(channels, expected, excess, Past(latest, float(excess[-1])))


def no_past(sensors: int, inputs: int) -> Past:
    return Past(np.full((EDGES[-1] if inputs else ECHO_ROWS, sensors + inputs), math.nan))


def with_history(rows: Floats, gaps: Floats, past: Floats, sensors: int) -> tuple[Floats, Floats]:
    """Each row followed by its history; and the `past` for the row after the last."""
    reach = len(past)
    at = reach - 1 + np.cumsum(1 + np.minimum(gaps, reach)).astype(int)
    whole = np.full((at[-1] + 1, rows.shape[1]), math.nan)
    whole[:reach], whole[at] = past, rows
    parts = [whole[at - lag] for lag in range(ECHO_ROWS + 1)]
    if reach > ECHO_ROWS:
        earlier = whole[:, sensors:][at[:, None] - np.arange(1, reach + 1)]
        is_known = ~np.isnan(earlier)
        sums, counts = (
            np.add.reduceat(a, EDGES[:-1], axis=1, dtype=float)
            for a in (np.where(is_known, earlier, 0.0), is_known)
        )
        parts.append((sums / np.where(counts, counts, math.nan)).reshape(len(rows), -1))
    return np.hstack(parts), whole[-reach:].copy()


def distances_from(tree: Any, inputs: Floats) -> Floats:
    """To the nearest known inputs, by those that each row has."""
    is_whole = ~np.isnan(inputs).any(axis=1)
    distances = np.zeros(len(inputs))
    distances[is_whole] = tree.query(inputs[is_whole])[0]
    for row in np.flatnonzero(~is_whole):
        distances[row] = math.sqrt(np.nansum((tree.data - inputs[row]) ** 2, axis=1).min())
    return distances


def faded(excess: Floats, before: float) -> Floats:
    each = itertools.accumulate(excess.tolist(), lambda a, b: max(FADING * a, b), initial=before)
    return np.array([*each][1:])


def channels_of(
    standard: Floats, pattern: Errors, dynamics: Errors, factors: Floats, excess: Floats
) -> Floats:
    """Each view of each sensor; the bare readings, to show what is stuck; the joint error."""
    sensors = len(factors) // VIEWS
    readings, views = standard[:, :sensors], (pattern, dynamics)
    errors = np.concatenate([readings, *(own.errors[:, :sensors] for own in views)], axis=1)
    claimed = [np.ones(readings.shape), *(own.variances[:, :sensors] for own in views)]
    beyond = (EXTRAPOLATION * excess * (1 + excess))[:, None]
    errors /= np.sqrt(np.concatenate(claimed, axis=1) * factors**2 + LEAST_ERROR**2 + beyond**2)
    squares = errors[:, DYNAMICS * sensors :] ** 2
    is_known = ~np.isnan(squares)
    joint = np.sqrt(np.where(is_known, squares, 0.0).sum(axis=1) / is_known.sum(axis=1).clip(1))
    wider = np.maximum(joint - 1, 0.0)[:, None] / LEAST_WIDENING
    channels = np.concatenate([errors, readings, wider], axis=1)
    # At new inputs a valve may well rest at its end.
    channels[(excess > UNFAMILIAR) | ~is_known.any(axis=1), VIEWS * sensors :] = math.nan
    return channels


def armed_charts(sensors: int) -> Ints:
    """[channel, chart]."""
    armed = np.zeros(((VIEWS + 1) * sensors + 1, CHARTS), int)
    armed[: VIEWS * sensors, :STUCK] = armed[VIEWS * sensors : -1, STUCK] = 1
    # A spike and its echo would pass for a jump.
    armed[DYNAMICS * sensors : VIEWS * sensors, JUMP] = 0
    armed[-1, [QUICK, SLOW]] = 1
    return armed
