"""Fitting a plant's reference, and finding what its errors will be like.

Each fifth of the healthy rows is predicted from the rest. Those errors choose the ridges and the
number of components, and set the charts' limits. Whole blocks are held out, as a row's neighbours
in time would give it away.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy

from ....numeric.jit import Floats
from .mixture import Errors, Mixture, completed, fit_mixture
from .reference import (
    LEAST_ERROR,
    UNFAMILIAR,
    Reference,
    channels_of,
    distances_from,
    faded,
    no_past,
    with_history,
)
from .scaling import Scaling

FOLDS = 5
RIDGES = 1e-6, 1e-4, 1e-2, 0.1, 1.0  # In a column's variances
COMPONENTS = 4, 16, 48
ROWS_PER_UNKNOWN = 6  # The least for each column of each component
LEAST_GAIN = 0.05  # In the mean log error, for more components to be worth their time
USUAL_SHARE = 0.95  # Of the healthy rows, whose inputs are within the usual distance of others
CHUNK = 256  # Rows at a time, to bound the memory


class Trial(NamedTuple):
    loss: float  # The sensors' mean log error
    components: int
    ridge: Floats
    folds: list[Mixture]


class Validation:
    """Of models for these `rows`. Those that are `familiar` are scored, on the first `sensors`."""

    def __init__(self, rows: Floats, rounding: Floats, sensors: int, familiar: np.ndarray) -> None:
        self.rows, self.rounding, self.sensors, self.familiar = rows, rounding, sensors, familiar
        self.filled = completed(rows, rounding + RIDGES[1])
        is_whole = np.asarray(~np.isnan(rows).any(axis=1))
        # Values are filled in linearly, which would blur a curved relation.
        has_enough = all(2 * is_whole[fold].sum() > len(fold) for fold in _folds(len(rows)))
        self.is_used = is_whole | (not has_enough)

    def best(self, components: int, ridges: Iterable[Floats | float]) -> Trial:
        trials = (self._trial(components, self.rounding + ridge) for ridge in ridges)
        return min(trials, key=lambda trial: trial.loss)

    def finish(self, trial: Trial) -> tuple[Mixture, Errors]:
        """The model of all rows, and its folds' errors on the rows as they came."""
        whole = fit_mixture(self.filled[self.is_used], trial.components, trial.ridge)
        return whole, _held_out(trial.folds, self.rows)

    def rms(self, errors: Floats) -> Floats:
        """Each sensor's."""
        own = errors[self.familiar, : self.sensors]
        return np.asarray(np.sqrt(np.nansum(own**2, 0) / np.maximum((own == own).sum(0), 1)))

    def _trial(self, components: int, ridge: Floats) -> Trial:
        rests = (np.delete(np.arange(len(self.rows)), fold) for fold in _folds(len(self.rows)))
        folds = [fit_mixture(self.filled[r[self.is_used[r]]], components, ridge) for r in rests]
        errors = _held_out(folds, self.filled).errors
        errors[np.isnan(self.rows) | ~self.is_used[:, None]] = math.nan
        return Trial(float(np.log(self.rms(errors) + LEAST_ERROR).mean()), components, ridge, folds)


def fit_reference(scaling: Scaling, values: Floats, gaps: Floats) -> tuple[Reference, Floats]:
    """Returns it, and the channels of these healthy rows as if it had not learned them."""
    standard, count = scaling.standard(values), len(scaling.sensors)
    rows, rounding = scaling.without_copies(standard), np.concatenate(scaling)["rounding"]
    inputs = np.nan_to_num(standard[:, count:])
    distances = np.zeros(len(rows))
    for fold in _folds(len(rows)) if len(scaling.inputs) else ():
        tree = scipy.spatial.KDTree(np.delete(inputs, fold, axis=0))
        distances[fold] = distances_from(tree, inputs[fold])
    usual_distance = _usual(distances)
    excess = faded(distances - usual_distance, 0.0)
    familiar = excess <= max(UNFAMILIAR, np.median(excess))

    static = Validation(rows, rounding, count, familiar)
    chosen = linear = static.best(1, RIDGES)
    for components in COMPONENTS:
        if static.is_used.sum() < ROWS_PER_UNKNOWN * components * rows.shape[1]:
            break
        if (trial := static.best(components, RIDGES[:1])).loss < chosen.loss - LEAST_GAIN:
            chosen = trial
        elif trial.loss > linear.loss:
            break
    pattern, errors = static.finish(chosen)

    lagged = with_history(rows, gaps, no_past(count, len(scaling.inputs)).rows, count)[0]
    earlier = np.zeros(lagged.shape[1] - rows.shape[1])
    moving = Validation(lagged, np.append(linear.ridge, earlier), count, familiar)
    ridges = (np.append(0 * rounding, earlier + ridge) for ridge in RIDGES[1:])
    dynamics, surprises = moving.finish(moving.best(1, ridges))

    views = (static.rms(own.errors / np.sqrt(own.variances)) for own in (errors, surprises))
    factors = np.concatenate([static.rms(standard), *views])
    usual = np.hypot(static.rms(errors.errors), LEAST_ERROR) * scaling.sensors["scale"]
    reference = Reference(scaling, pattern, dynamics, factors, usual, inputs, usual_distance)
    return reference, channels_of(standard, errors, surprises, factors, excess)


def _usual(distances: Floats) -> float:
    """By the middle fold, since a condition that came only once leaves its own fold far out."""
    return float(
        np.median([np.quantile(distances[f], USUAL_SHARE) for f in _folds(len(distances))])
    )


def _folds(rows: int) -> list[np.ndarray]:
    return np.array_split(np.arange(rows), FOLDS)


def _held_out(mixtures: list[Mixture], rows: Floats) -> Errors:
    found = [
        mixture.errors(rows[fold[start : start + CHUNK]])
        for mixture, fold in zip(mixtures, _folds(len(rows)))
        for start in range(0, len(fold), CHUNK)
    ]
    return Errors(*map(np.concatenate, zip(*found)))
