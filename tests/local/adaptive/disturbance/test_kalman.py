"""The disturbance, against a Gaussian process with the same covariance."""

import numpy as np
import pytest
from helpers import plain, wandering

from streamlwr.local.adaptive.disturbance import kalman, spectrum
from streamlwr.local.adaptive.format2 import follow_errors

TAUS = np.array(spectrum.TIME_CONSTANTS[1:])


def covariance(times, variances):
    gaps = np.abs(times[:, None] - times)[..., None]
    return variances[0] * np.eye(len(times)) + np.exp(-gaps / TAUS) @ variances[1:]


def awkward_times(rng, n):
    """Tied, regular and far apart."""
    return np.cumsum(rng.choice([0, 1, 1, 1, 3.7, 500], n))


@pytest.mark.parametrize("gap", [0, 1, 40, 1e5])
def test_the_filter_is_a_gaussian_process(rng, gap):
    variances, times = rng.random(spectrum.COMPONENTS), awkward_times(rng, 60)
    cov = covariance(np.append(times, times[-1] + gap), variances)
    errors = rng.multivariate_normal(np.zeros(60), cov[:-1, :-1])
    state, room = plain(kalman.new_disturbance(1)), kalman.new_room()
    state.spectrum.variances[0], state.covariances[0] = variances, np.diag(variances)
    for step, error in zip(np.diff(times, prepend=times[0]), errors):
        spectrum.set_correlations(step, room[0])
        kalman.filter_error(
            state.states[0, 0], state.covariances[0], variances, room[0], error, room[1]
        )
    state.times[0], mean = times[-1], np.zeros(1)
    kalman.expect(state, 0, times[-1] + gap, room, mean)
    weights = np.linalg.solve(cov[:-1, :-1], cov[-1, :-1])
    assert mean[0] == pytest.approx(weights @ errors, abs=1e-8)
    assert kalman.variance_after(state, 0, gap, room) == pytest.approx(
        cov[-1, -1] - weights @ cov[-1, :-1]
    )


@pytest.mark.parametrize("level", [0, 2, 5])
def test_a_levels_design_gives_the_variance_of_its_haar_coefficient(rng, level):
    n, variances = 2 ** (level + 1), rng.random(spectrum.COMPONENTS)
    times, errors, state = (
        awkward_times(rng, n),
        rng.normal(size=n),
        plain(spectrum.new_spectrum(1)),
    )
    for time, error in zip(times, errors):
        spectrum.add_errors(state, time, np.array([error]), 1.0, kalman.new_room())
    haar = np.repeat([-2 / n, 2 / n], n // 2)
    assert state.powers[level, 0] == pytest.approx((haar @ errors) ** 2)
    assert state.design[level] @ variances == pytest.approx(
        haar @ covariance(times, variances) @ haar
    )


@pytest.mark.parametrize(
    ("make", "truth"),
    [
        (lambda rng, n: rng.normal(size=n), lambda gap: 1.0),
        (lambda rng, n: wandering(rng, n, 0.95), lambda gap: 1 - 0.95 ** (2 * gap)),
        (lambda rng, n: np.cumsum(rng.normal(size=n)), lambda gap: gap),
    ],
    ids=["white", "autoregressive", "random walk"],
)
def test_the_variance_at_each_gap_is_learned(rng, make, truth):
    gaps, found = (1, 8, 64), []
    for _ in range(6):
        state, errors = kalman.new_disturbance(1), make(rng, 8000)[:, None]
        follow_errors(state, 0, np.arange(8000.0), errors, 1.0, 1e-12, kalman.new_room())
        found.append([kalman.variance_after(state, 0, gap, kalman.new_room()) for gap in gaps])
    assert np.mean(found, axis=0) == pytest.approx([truth(gap) for gap in gaps], rel=0.25)
