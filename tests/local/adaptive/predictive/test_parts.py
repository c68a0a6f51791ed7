"""Calibration and bounds, against known distributions."""

import numpy as np
import pytest
from helpers import streams
from scipy import stats

from streamlwr import Predictive
from streamlwr.bayes.predictive import KNOT_MEANS, KNOTS, LEVELS
from streamlwr.local.adaptive.predictive import bounds, calibration


def test_calibration_finds_the_quantiles_of_skewed_errors():
    covariates, levels = np.zeros(7), []
    for rng in streams(8):
        state = calibration.new_calibrations(1).view(np.recarray)[0]
        for error in rng.exponential(size=6000) - 1:
            state.seen += 1
            z, knots = error / np.exp(state.offset), state.knots.copy()
            calibration.calibrate(
                state, covariates, np.zeros(2), knots, z, 1.0, True, np.zeros(len(KNOTS))
            )
            levels += [1 + np.exp(state.offset) * knots] * int(state.seen > 3000)
    assert stats.expon.cdf(levels).mean(axis=0) == pytest.approx(LEVELS, abs=0.03)


@pytest.mark.parametrize(
    ("low", "high"), [(-np.inf, np.inf), (0.0, np.inf), (-1.0, 2.5), (-9.0, -2.0)]
)
def test_a_forecasts_methods_agree(low, high):
    knots = np.array([-1.5, -1.1, -0.7, -0.2, 0.5, 2.2, 3.7])
    knots -= knots @ KNOT_MEANS
    mu = bounds.censored_mean(0.5, 2.0, knots, low, high)
    future = Predictive(mu, 2.0, 0.5, low, high, tuple(knots))
    draws = future.sample(400_000, seed=0)
    assert (future.mu, future.sigma) == pytest.approx((draws.mean(), draws.std()), abs=0.015)
    assert future.quantile(LEVELS) == pytest.approx(np.clip(0.5 + 2 * knots, low, high))
    assert [future.interval(0.8).lower, future.interval(0.8).upper] == pytest.approx(
        future.quantile([0.1, 0.9])
    )
    grid = np.linspace(max(low, -30), min(high, 40), 40_001)[1:-1]
    assert future.cdf(grid[::400]) == pytest.approx(
        [np.mean(draws <= v) for v in grid[::400]], abs=0.004
    )
    piled = sum(future(bound) for bound in (low, high) if np.isfinite(bound))
    assert np.trapezoid(future(grid), grid) + piled == pytest.approx(1, abs=2e-3)
