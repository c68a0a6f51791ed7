import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import NAMES, fitted, lagged
from scipy import stats

from streamlwr import (
    BasisRegression,
    BayesianLWR,
    KnownNoise,
    Limit,
    NoSafeSetting,
    PolynomialBasis,
)

UNIT = {"a": (0, 1), "b": (0, 1)}


@pytest.fixture
def plant(rng):
    """The output a + b, and a waste of a² + b² with noise of 0.05."""
    X = rng.random((500, 2))
    return [fitted(X, (X**power).sum(axis=1) + rng.normal(0, 0.05, 500)) for power in (1, 2)]


@pytest.mark.parametrize("probability", [0.5, 0.95])
def test_advice_takes_the_risk_that_it_is_allowed(plant, probability):
    output, waste = plant
    x = output.advise(UNIT, "max", [limit := Limit(waste, high=0.8, probability=probability)])
    assert probability <= limit.chance(x) < probability + 0.01
    room = 0.8 - 0.05 * stats.norm.ppf(probability)
    assert x["a"] ** 2 + x["b"] ** 2 == pytest.approx(room, abs=0.035)
    assert x["a"] + x["b"] > 0.97 * np.sqrt(2 * room)
    assert output.advise(UNIT, "max", [limit]) == x


@pytest.mark.parametrize(("ends", "corner"), [({"high": -0.2}, 0), ({"low": 50}, 1)])
def test_the_nearest_miss_is_named(plant, ends, corner):
    output, waste = plant
    with pytest.raises(NoSafeSetting, match=r"nearest miss is .* for 0\.95 asked") as raised:
        output.advise(UNIT, 1.0, [Limit(waste, **ends)])
    miss = pickle.loads(pickle.dumps(raised.value))
    assert miss.nearest == pytest.approx({"a": corner, "b": corner}, abs=0.2)
    assert miss.chances == [Limit(waste, **ends).chance(miss.nearest)]


def test_several_limits_and_a_table(plant, rng):
    output, waste = plant
    table, limits = pd.DataFrame(rng.random((700, 2)), columns=[*UNIT]), [Limit(waste, 0.4, 0.9)]
    limits.append(Limit(output, low=0.8))
    rows = table.to_dict("records")
    safe = [x for x in rows if all(limit.chance(x) >= 0.95 for limit in limits)]
    assert output.advise(table, "min", limits) == min(safe, key=output.predict_one)


def test_advice_finds_a_peak_among_six_features(rng):
    X, peak = rng.random((1500, 6)), rng.uniform(0.3, 0.7, 6)
    model = fitted(X, -((X - peak) ** 2).sum(axis=1), degree=2)
    x = model.advise(dict.fromkeys(NAMES[:6], (0, 1)), "max")
    assert list(x.values()) == pytest.approx(peak, abs=0.02)


@pytest.mark.parametrize("guard", [True, False])
def test_advice_keeps_out_of_where_trials_got_a_penalty(rng, guard):
    a = np.append(np.linspace(0, 0.7, 30), [0.95, 0.75, 0.85])
    model = fitted(a, np.where(a > 0.7, 1e6, -a + rng.normal(0, 0.01, 33)), guard=guard)
    assert 0.65 < model.advise({"a": (0, 1)}, "min")["a"] < 0.73


def test_a_far_regime_is_not_taken_for_penalties(rng):
    model = BayesianLWR(guard=False)
    for at, a in enumerate(rng.random(120)):
        is_dear = at % 3 == 0
        model.learn_one({"a": a, "grade": "xy"[is_dear]}, 1000 + 30 * a if is_dear else -a)
    assert model.advise({"a": (0, 1), "grade": "y"}, "min")["a"] < 0.1


def test_advice_at_a_time_allows_for_the_history(rng):
    feed = np.append(rng.uniform(-2, 2, 1499), 1.0)
    y = feed + lagged(feed, 1, 1e-9) + rng.normal(0, 0.02, 1500)
    model = fitted(feed, y, t=np.arange(1500.0))
    assert model.advise({"a": (-2, 2)}, 1.0)["a"] == pytest.approx(0.5, abs=0.1)
    assert model.advise({"a": (-2, 2)}, 1.0, t=1500)["a"] == pytest.approx(0, abs=0.1)
    limit = Limit(model, high=1.0)
    assert model.advise({"a": (-2, 2)}, "max", [limit], t=1500)["a"] == pytest.approx(0, abs=0.15)


def test_a_chance_in_closed_form_and_on_a_bound(rng):
    known = BasisRegression(PolynomialBasis(["a"]), KnownNoise(0, 3, variance=1))
    assert Limit(known, -2, 2).chance({"a": 0}) == pytest.approx(0.6827, abs=1e-4)
    a = rng.random(400)
    rain = fitted(a, np.maximum(a - 0.5 + rng.normal(0, 0.05, 400), 0), bounds=(0, None))
    assert Limit(rain, low=0).chance({"a": 0.1}) == 1
    assert Limit(rain, high=0).chance({"a": 0.1}) > 0.5 > Limit(rain, high=0).chance({"a": 0.9})


def test_bad_arguments_are_named():
    model = fitted([2, 3, 4], [1, 2, 3])
    for ask, named in (
        (lambda: Limit(model), "low or a high"),
        (lambda: Limit(model, 2, 1), "above its high"),
        (lambda: Limit(model, high="1"), "high must be a number"),
        (lambda: Limit(model, low=np.nan), "low is NaN"),
        (lambda: Limit(model, high=1, probability=95), "probability"),
        (lambda: Limit("impurity", high=1), "predict_dist_one"),
        (lambda: model.advise({"a": (0, 1)}, "explore"), "never explores"),
        (lambda: model.advise({"a": (0, 1)}, 2, [Limit(BayesianLWR(), 0)]), "learned nothing"),
        (lambda: BayesianLWR().advise({"a": (0, 1)}, "min"), "learned nothing"),
    ):
        with pytest.raises((ValueError, TypeError), match=named):
            ask()
