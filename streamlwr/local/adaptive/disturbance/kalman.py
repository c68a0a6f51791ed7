"""What persists in the errors of a prediction: a sum of AR(1) components, followed by Kalman.

    e(t) = Σ_j d_j(t)      Cov(d_j(t), d_j(t + h)) = v_j exp(-h / τ_j)

The first component is white noise, and the slowest are random walks for as long as a stream lasts.
With A = diag exp(-h / τ_j), state m and covariance P, an error after any gap h has

    mean 1ᵀAm      variance 1ᵀ(APA + diag v_j (1 - A_jj²))1

so late, sparse, tied and irregular labels need no rules of their own. Several predictions are
followed side by side, each as a *series* with variances of its own, from spectrum.py.
"""

from typing import NamedTuple

import numpy as np

from ....numeric.jit import Floats, compiled, vectorised
from .spectrum import COMPONENTS, Spectrum, add_errors, improve, new_spectrum, set_correlations

RING = 64  # The state is kept as it was after each of the latest labels.
FIRST_LABELS = 16  # Until then the variances are so rough that the covariance starts afresh.
EAGER_LABELS = 256  # Until then each label improves the variances of every series.
LONGEST_CARRY = 2.0  # Intervals, over which a last change is carried on
UNIT_CHANGE = 8.0  # The time constants stay put until the labels' spacing is off by this factor.


class Disturbance(NamedTuple):
    unit: Floats  # [1]: the labels' spacing, in which the time constants are measured
    times: Floats  # [ring]
    states: Floats  # [ring, series, component]
    covariances: Floats  # [series, component, component]
    spectrum: Spectrum


def new_disturbance(series: int) -> Disturbance:
    states, covariances = (RING, series, COMPONENTS), (series, COMPONENTS, COMPONENTS)
    arrays = np.ones(1), np.zeros(RING), np.zeros(states), np.zeros(covariances)
    return Disturbance(*arrays, new_spectrum(series))


def new_room() -> Floats:
    return np.zeros((3, COMPONENTS))


@vectorised
def expect(disturbance: Disturbance, label: int, time: float, room: Floats, out: Floats) -> None:
    """Each series' mean error at a time, given the labels up to number `label`."""
    slot, kept = label % RING, room[0]
    set_correlations((time - disturbance.times[slot]) / disturbance.unit[0], kept)
    for s in range(len(out)):
        total = 0.0
        for j in range(COMPONENTS):
            total += kept[j] * disturbance.states[slot, s, j]
        out[s] = total


@compiled
def momentum(disturbance: Disturbance, s: int, label: int, time: float) -> float:
    """How far a series would move by a time, at the pace of its last change."""
    slot, before, change = label % RING, (label - 1) % RING, 0.0
    for j in range(1, COMPONENTS):
        change += disturbance.states[slot, s, j] - disturbance.states[before, s, j]
    gap, interval = (
        time - disturbance.times[slot],
        disturbance.times[slot] - disturbance.times[before],
    )
    return float(change * min(gap / interval, LONGEST_CARRY)) if interval > 0 and label else 0.0


@vectorised
def variance_after(disturbance: Disturbance, s: int, gap: float, room: Floats) -> float:
    """Of a series' error about its mean, so long after the latest label."""
    kept, cov, total = room[0], disturbance.covariances[s], 0.0
    set_correlations(gap / disturbance.unit[0], kept)
    for i in range(COMPONENTS):
        total += disturbance.spectrum.variances[s, i] * (1 - kept[i] ** 2)
        for j in range(COMPONENTS):
            total += kept[i] * cov[i, j] * kept[j]
    return max(total, 0.0)


@vectorised
def filter_error(
    state: Floats, cov: Floats, variances: Floats, kept: Floats, error: float, gain: Floats
) -> None:
    """One step of the filter, over a gap with the correlations `kept`."""
    total = 0.0
    for i in range(COMPONENTS):
        state[i] *= kept[i]
        error -= state[i]
        along = fresh = variances[i] * (1 - kept[i] ** 2)
        for j in range(COMPONENTS):
            cov[i, j] *= kept[i] * kept[j]
            along += cov[i, j]
        cov[i, i] += fresh
        gain[i], total = along, total + along
    if not total > variances[0] / 2:  # Only rounding leaves it surer than its white noise allows.
        total = 0.0
        for i in range(COMPONENTS):
            error, total = error + state[i], total + variances[i]
            state[i], gain[i] = 0.0, variances[i]
            for j in range(COMPONENTS):
                cov[i, j] = variances[i] * (i == j)
    precision = 1 / total
    for i in range(COMPONENTS):
        share = gain[i] * precision
        state[i] += share * error
        for j in range(COMPONENTS):
            cov[i, j] -= share * gain[j]


@compiled
def update(
    disturbance: Disturbance,
    label: int,
    time: float,
    errors: Floats,
    spacing: float,
    least: float,
    room: Floats,
) -> None:
    """Take in the errors at label number `label`. No variance is believed below `least`."""
    spectrum, unit, states = disturbance.spectrum, disturbance.unit, disturbance.states
    if label < FIRST_LABELS or not 1 / UNIT_CHANGE < spacing / unit[0] < UNIT_CHANGE:
        unit[0] = spacing
    add_errors(spectrum, time, errors, unit[0], room)
    for s in range(len(errors)):
        if label < EAGER_LABELS or label % len(errors) == s or not spectrum.variances[s, 0]:
            improve(spectrum, s, least, room)
    slot, before, kept = label % RING, (label - 1) % RING, room[0]
    set_correlations((time - disturbance.times[before]) / unit[0], kept)
    disturbance.times[slot] = time
    for s in range(len(errors)):
        cov, variances = disturbance.covariances[s], spectrum.variances[s]
        for i in range(COMPONENTS):
            states[slot, s, i] = states[before, s, i]
            for j in range(COMPONENTS if label < FIRST_LABELS else 0):
                cov[i, j] = variances[i] * (i == j)
        filter_error(states[slot, s], cov, variances, kept, errors[s], room[1])
