"""Gains from step tests, and from logs of a plant under control."""

import pickle
import warnings

import numpy as np
import pytest
from helpers import fitted, lagged, row, streams, wandering
from scipy.signal import lfilter

from streamlwr.local.adaptive.posterior.feedback import feedback_in


def steps(rng, n, hold):
    return rng.normal(size=n).repeat(hold)[:n]


def controlled(rng, n, wanted=0.0, other=0.0):
    """The input and target of a plant with gain 2, under a PI controller."""
    upset = other + 0.3 * wandering(rng, n, 0.99) + rng.normal(0, 0.03, n)
    plant, lag = [0, 0, 0, 0, 0.2], [1, -0.9]
    law, integrator = [0, 0.33, -0.3], [1, -1]
    polynomial = np.polynomial.polynomial
    loop = polynomial.polyadd(np.convolve(lag, integrator), np.convolve(plant, law))
    u = lfilter(np.convolve(law, lag), loop, wanted - upset)
    return u, lfilter(plant, lag, u) + upset


def gain_of(X, y):
    return fitted(X, y, t=np.arange(len(y))).response("a", level=0.9)


def test_a_step_test_gives_a_sharp_gain():
    covers, widths = [], []
    for trial, rng in enumerate(streams(10)):
        u = steps(rng, 3000, 70)
        y = 2 * lagged(u, 5, 8) + rng.normal(0, 0.03, 3000) + trial % 2 * wandering(rng, 3000) / 10
        found = gain_of(u, y)
        covers.append(found.lower[-1] < 2 < found.upper[-1])
        widths.append((found.upper[-1] - found.lower[-1]) / 4)
    assert np.mean(covers) >= 0.7 and np.median(widths) < 0.06 and max(widths) < 0.25


def test_a_gain_is_local_and_unknown_beyond_the_steps():
    gains = []
    for rng in streams(3):
        u = steps(rng, 4000, 40)
        y = lagged(2 * u + 0.4 * u**2, 4, 8) + rng.normal(0, 0.05, 4000)
        model = fitted(np.column_stack([u, np.ones(4000)]), y, t=np.arange(4000))
        low, high, far = (model.posterior({"a": a, "b": 1}).gradient for a in (-1, 1, 12))
        gains.append((low["a"].mu, high["a"].mu))
        assert high["a"].sigma < 0.7 and far["a"].sigma > 1.5 and high["b"].sigma > 1.5
    assert np.mean(gains, axis=0) == pytest.approx([1.2, 2.8], abs=0.7)


def test_a_fixed_set_point_hides_the_gain_and_says_so(rng):
    u, y = controlled(rng, 4000)
    X = np.column_stack([u.round(2), wandering(rng, 4000)])
    model = fitted(X, y + X[:, 1] / 10, t=np.arange(4000))
    with pytest.warns(UserWarning, match="'a' follows the target"):
        found = model.response("a")
    assert found.lower[-1] < 2 < found.upper[-1]
    with warnings.catch_warnings(action="error"):
        model.posterior(row([0, 0])).slope({"b": 1})


def test_a_stepped_set_point_shows_the_gain():
    with warnings.catch_warnings(action="error"):
        found = [gain_of(*controlled(rng, 5000, steps(rng, 5000, 200))) for rng in streams(6)]
    assert np.mean([each.lower[-1] < 2 < each.upper[-1] for each in found]) > 0.6
    assert np.median([each.upper[-1] - each.lower[-1] for each in found]) < 1.2


def test_feedback_is_told_from_inputs_that_follow_one_another(rng):
    load = wandering(rng, 4000, 0.99)
    u, y = controlled(rng, 4000, other=lagged(load, 2, 5))
    assert (feedback_in(np.column_stack([u, load]), y).odds > 1).tolist() == [True, False]
    follower = lagged(load, 20, 3) + rng.normal(0, 0.01, 4000)
    y = lagged(load, 2, 5) - follower + 0.2 * wandering(rng, 4000)
    inputs = np.column_stack([follower, load, load, np.ones(4000)])
    assert feedback_in(inputs, y).odds.max() < 0.1


def test_earlier_questions_leave_no_trace_in_a_gain(rng):
    u, y = controlled(rng, 1200, steps(rng, 1200, 200) / 2)
    asked = fitted(u[:1000], y[:1000], t=np.arange(1000))
    twin = pickle.loads(pickle.dumps(asked))
    for t in range(1000, 1200):
        asked.posterior({"a": 0})
        for model in (asked, twin):
            model.learn_one({"a": u[t]}, y[t], t=t)
    assert asked.posterior({"a": 0}).coefficients["a"] == twin.posterior({"a": 0}).coefficients["a"]
