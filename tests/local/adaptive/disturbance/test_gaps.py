"""Forecasts across gaps: tied stamps, labels that stop, and wrong dates."""

import numpy as np
import pytest
from helpers import fitted, lagged, predicted, prequential, ripple, rmse, streams, wandering

from streamlwr import BayesianLWR


def width(run, start):
    return np.mean((run.upper - run.lower)[start:])


def test_stamps_to_the_minute_serve_as_well_as_exact_ones(rng):
    x, t = wandering(rng, 5000, 0.9), 30.0 * np.arange(5000)
    y = 2 * lagged(x, 2, 6) + 0.3 * wandering(rng, 5000, 0.98) + rng.normal(0, 0.1, 5000)
    exact, coarse = (
        prequential(BayesianLWR(), x, y, times, 30, observe=True) for times in (t, t // 60 * 60)
    )
    assert width(coarse, 2000) < 1.3 * width(exact, 2000)
    assert np.mean(coarse.surprise[2000:] > 0.1) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("every", [1, 7])
def test_rows_of_several_series_may_share_their_times(rng, every):
    X, t = rng.random((6000, 2)), np.arange(6000) // 3
    y = 3 * ripple(X) + rng.normal(0, 0.1, 6000)
    labelled = np.arange(6000) % every == 0
    run = prequential(BayesianLWR(), X, y, t, 24, observe=True, labelled=labelled)
    assert 0.85 < np.mean(run.surprise[3000:] > 0.1) < 0.96 and width(run, 3000) < 0.6


@pytest.mark.parametrize("change", ["season", "upset", "none"])
def test_intervals_hold_after_the_labels_stop(change):
    shares, t = [], np.arange(5000)
    for rng in streams(6):
        x, noise = wandering(rng, 5000, 0.95), 0.3 * wandering(rng, 5000, 0.7)
        if change == "season":  # The noise and the level both follow it.
            season = np.cos(2 * np.pi * t / 5000 + rng.normal(0, 0.5))
            noise = noise * (1 + 0.4 * season) + 0.3 * season
        if change == "upset":  # The input swings further than ever, where the gain is another.
            x *= 1 + 1.5 * (t > 4200)
        y = 2 * lagged(x + 0.05 * x * np.abs(x), 3, 5) + noise
        run = prequential(BayesianLWR(), x, y, t, observe=True, labelled=t < 4000)
        shares.append(np.mean(run.surprise[4000:] > 0.1))
    assert 0.72 < np.mean(shares) < 0.99  # A season that was never seen costs some.


@pytest.mark.parametrize("delay", [0, 24])
@pytest.mark.parametrize(("leap", "rows"), [(-1.6e9, 9), (2e9, 9), (2e9, 40), (-3600.0, 2000)])
def test_wrong_dates_and_a_clock_set_back_do_no_lasting_harm(rng, leap, rows, delay):
    x, t = wandering(rng, 3000, 0.9), 1.7e9 + 10.0 * np.arange(3000)
    y = 2 * lagged(x, 5, 8) + rng.normal(0, 0.1, 3000)
    wrong = t + leap * (abs(np.arange(3000) - 1000 - rows / 2 + 0.5) < rows / 2)
    clean, hit = (prequential(BayesianLWR(), x, y, at, delay, observe=True) for at in (t, wrong))
    assert rmse(hit.mu[2000:], y[2000:]) < 1.15 * rmse(clean.mu[2000:], y[2000:])


def test_a_model_can_predict_without_its_latest_labels_until_the_next(rng):
    x, t = rng.normal(size=2000), np.arange(2000)
    y = x + wandering(rng, 2000, 0.9)
    y[-5:] += 4 - (y - x)[-5:]
    model = fitted(x, y, t=t)
    following = predicted(model, [0.0], 2000)
    model._engine.ignore_labels()
    assert following > 2.5 and abs(predicted(model, [0.0], 2000)) < 1.5
    model.learn_one({"a": 0.0}, 4.0, t=2000)
    assert predicted(model, [0.0], 2001) > 2.5
