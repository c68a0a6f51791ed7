import datetime as dt
import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import NAMES, SEED, fitted, predicted, ripple, rmse, row, streams
from scipy.spatial.distance import pdist

from streamlwr import BayesianLWR, Limit

BOX = {"a": (-1, 1), "b": (-1, 1)}
MODES = pytest.mark.parametrize("options", [{}, {"bandwidth": 2.0}])


def bowl(x):
    return (x["a"] - 0.3) ** 2 + 2 * (x["b"] + 0.2) ** 2


@MODES
@pytest.mark.parametrize(("goal", "sign"), [("min", 1), ("max", -1)])
def test_suggestions_beat_random_search(options, goal, sign):
    regrets = []
    for rng in map(np.random.default_rng, range(SEED, SEED + 3)):
        model = BayesianLWR(degree=2, **options)
        for trial in range(60):
            x = model.suggest(BOX, goal, seed=rng)
            model.learn_one(x, sign * bowl(x) + rng.normal(0, 0.1))
            regrets += [bowl(x)] * (trial >= 40)
    assert np.mean(regrets) < 0.15 * np.mean([bowl(row(x)) for x in rng.uniform(-1, 1, (4000, 2))])


@MODES
def test_a_target_is_hit_with_other_features_fixed(rng, options):
    model, region = BayesianLWR(**options), {"a": (0, 4), "b": 0.5, "mode": "run"}
    for _ in range(30):
        x = model.suggest(region, 6.0, seed=rng)
        model.learn_one(x, 2 * x["a"] + rng.normal(0, 0.05))
    assert x == {"a": pytest.approx(3, abs=0.1), "b": 0.5, "mode": "run"}
    assert model.suggest(region, 6.0, seed=1) == model.suggest(region, 6.0, seed=1)


@pytest.mark.parametrize("options", [{}, {"bandwidth": 0.3}])
def test_exploring_goes_where_there_is_no_data(rng, options):
    x = rng.random(300) + 2 * rng.integers(0, 2, 300)
    model = fitted(x, np.sin(2 * x) + rng.normal(0, 0.1, 300), **options)
    assert 1 < model.suggest({"a": (0, 3)}, "explore", seed=0)["a"] < 2


@pytest.mark.parametrize("first", [(0.05, 0.37, 0.94, 0.28), (0.42, 0.52, 0.37, 0.0, 1.0)])
def test_a_search_leaves_a_local_minimum_once_it_is_settled(rng, first):
    """Forrester's function has a minimum of -1 at 0.14, and of -6 at 0.76."""
    model, heights = BayesianLWR(), []
    for trial in range(40):
        x = {"a": first[trial]} if trial < len(first) else model.suggest({"a": (0, 1)}, "min", rng)
        heights.append((6 * x["a"] - 2) ** 2 * np.sin(12 * x["a"] - 4))
        model.learn_one(x, heights[-1] + rng.normal(0, 0.04))
    assert min(heights) < -5.9


@pytest.mark.filterwarnings("error")
def test_a_region_that_names_an_unknown_feature_is_warned_of(rng):
    model = fitted(X := rng.random((30, 2)), X[:, 0])
    for stranger in (0, 1), ["east", "west"], 0.5:
        with pytest.warns(UserWarning, match="names 'B'.*Its features are: 'a', 'b'"):
            assert model.suggest({"a": (0, 1), "B": stranger}, "min").keys() == {"a", "B"}
    model.suggest(BOX | {"spare": None}, "min")
    BayesianLWR().suggest(BOX, "min")


def test_suggest_finds_a_narrow_minimum_in_the_right_category():
    def cost(x):
        return (6 * x["a"] - 2) ** 2 * np.sin(12 * x["a"] - 4) + {"east": 4, "west": 0}[x["line"]]

    for rng in map(np.random.default_rng, range(SEED, SEED + 3)):
        model, tried = BayesianLWR(), []
        for _ in range(40):
            tried.append(x := model.suggest({"a": (0, 1), "line": ["east", "west"]}, "min", rng))
            model.learn_one(x, cost(x) + rng.normal(0, 0.05))
        assert min(map(cost, tried)) < -5.9


def test_exploring_fills_the_region_and_not_just_its_edge(rng):
    model, tried = BayesianLWR(), []
    for _ in range(50):
        tried.append(
            list((x := model.suggest({"a": (0, 1), "b": (0, 1)}, "explore", rng)).values())
        )
        model.learn_one(x, ripple(np.array(tried[-1:]))[0] + rng.normal(0, 0.05))
    Q = rng.random((500, 2))
    assert np.mean(np.isin(tried, (0, 1)).any(axis=1)) < 0.45
    assert rmse(predicted(model, Q), ripple(Q)) < 0.05


def test_the_first_trials_are_a_latin_design(rng):
    trials = BayesianLWR().suggest(BOX | {"c": list("uvwxyz")}, "min", rng, n=7)
    for name in BOX:
        assert len({min(int(3.5 * (x[name] + 1)), 6) for x in trials}) >= 6
    assert len({x["c"] for x in trials}) == 6


@pytest.mark.parametrize(("rows", "life"), [(12, None), (2000, None), (50, dt.timedelta(days=1))])
def test_a_batch_is_spread_out_and_changes_nothing(rng, rows, life):
    X = rng.uniform(-1, 1, (rows, 2))
    y = bowl(dict(zip("ab", X.T))) + rng.normal(0, 0.02, rows)
    model = fitted(X, y, t=life and np.arange(rows), half_life=life)
    before = pickle.dumps(model)
    first = model.suggest(BOX, "min", rng, n=4)
    both = first + model.suggest(BOX, "min", rng, n=4, pending=pd.DataFrame(first))
    assert pdist([list(x.values()) for x in both]).min() > 0.03
    assert np.median([bowl(x) for x in both]) < 0.3
    assert pickle.dumps(model) == before


def test_a_batch_in_a_few_of_the_features_is_spread_out_too(rng):
    regrets = []
    for X in rng.uniform(-1, 1, (3, 200, 6)):
        model = fitted(X, bowl(dict(zip("ab", X.T))) + X[:, 2] + rng.normal(0, 0.02, 200))
        batch = model.suggest(BOX, "min", rng, n=5)
        assert pdist([list(x.values()) for x in batch]).min() > 0.03
        assert all(x.keys() == BOX.keys() for x in batch)
        regrets.append(min(map(bowl, batch)))
    assert np.mean(regrets) < 0.1


def test_levels_come_back_as_they_were_given(rng):
    region = {"a": {1, 2}, "b": range(10**12, 0, -7), "c": [1e-9, 1e-3, 5], "d": [0, 1], "e": None}
    model = BayesianLWR()
    for _ in range(15):
        x = model.suggest(region, "min", rng)
        assert type(x["a"]) is type(x["b"]) is int and all(x[k] in region[k] for k in "abc")
        model.learn_one(x, x["a"] + (x["d"] - 0.5) ** 2)
    assert list(x) == list(region) and 0 < x["d"] < 1 and x["e"] is None


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist, None])
def test_every_candidate_is_tried_before_any_is_repeated(rng, kind):
    levels = {"heat": [0.1, 0.2, 0.7], "base": ["x", "y"], "stirred": {False, True}}
    rows = [dict(zip(levels, values)) for values in itertools.product(*levels.values())]
    model, region, tried = BayesianLWR(), kind(rows + rows[:2]) if kind else levels, []
    for _ in range(4):
        for x in model.suggest(region, "max", rng, n=3):
            tried.append(x)
            model.learn_one(x, x["heat"] + (x["base"] == "y") + x["stirred"])
    assert all(tried.count(x) == 1 for x in rows)
    assert model.suggest(region, "max", rng) == rows[-1]
    assert model.suggest(region, "max", rng, pending=rows[1:6], failed=rows[6:]) == rows[0]


def test_a_trial_under_other_fixed_values_is_not_the_same_trial():
    model = BayesianLWR()
    for x in ({"a": 1, "line": "east"}, {"a": 2, "line": "east"}, {"a": 3, "line": "west"}):
        model.learn_one(x, 1.0)
    assert model.suggest({"a": [1, 2, 3], "line": "east"}, "min", 0)["a"] == 3


def test_batches_find_the_best_of_a_large_table(rng):
    """Random search would have 40 of its 1,200 rows, and so a rank of about 30."""
    levels = {"ligand": list("abcdefghij"), "base": list("uvwx"), "salt": list("mnopqr")}
    table = pd.DataFrame(itertools.product(*levels.values(), range(5)), columns=[*levels, "heat"])
    ranks = []
    for _ in range(3):
        effects = [{level: rng.normal() for level in each} for each in levels.values()]
        y = sum(table[name].map(e) for name, e in zip(levels, effects)) - (table.heat - 3) ** 2 / 4
        results, model, best = dict(zip(table.itertuples(False, None), y)), BayesianLWR(), -np.inf
        for _ in range(8):
            for x in model.suggest(table, "max", rng, n=5):
                model.learn_one(x, result := results[tuple(x.values())])
                best = max(best, result)
        ranks.append(np.sum(y > best))
    assert np.median(ranks) <= 3


@pytest.mark.parametrize(
    ("penalty", "guard"), [(None, True), (1e6, True), (50, False), (1e99, True)]
)
def test_the_search_keeps_away_from_failures(rng, penalty, guard):
    """Random search would fail 10 times in 40, and come within 0.03."""
    bests, failures = [], []
    for _ in range(3):
        model, failed, costs = BayesianLWR(guard=guard), [], []
        for _ in range(40):
            x = model.suggest(BOX, "min", rng, failed=() if penalty else failed)
            if x["b"] < 0.5:
                costs.append(bowl(x))
                model.learn_one(x, costs[-1] + rng.normal(0, 0.005))
            elif failed.append(x) or penalty:
                model.learn_one(x, penalty)
        bests.append(min(costs)), failures.append(len(failed))
    assert np.median(bests) < 0.003 and np.median(failures) <= 7


def test_an_optimum_on_the_edge_of_failure_is_approached(rng):
    model, failed, reached = BayesianLWR(), [], 0
    for _ in range(30):
        x = model.suggest({"a": (0, 1)}, "max", rng, failed=failed)
        if x["a"] > 0.7:
            failed.append(x)
        else:
            model.learn_one(x, x["a"] + rng.normal(0, 0.002))
            reached = max(reached, x["a"])
    assert reached > 0.67 and len(failed) < 10


def test_a_far_better_result_is_followed_up_and_an_error_code_is_got_over():
    nearest, best = [], []
    for trial, rng in enumerate(streams(15)):
        X = rng.uniform(-1, 1, (30, 2))
        model, tried = fitted(X, bowl(dict(zip("ab", X.T))) + rng.normal(0, 0.01, 30)), []
        model.learn_one(odd := {"a": -0.6, "b": 0.5}, -999)
        for _ in range(25 if trial < 3 else 5):
            tried.append(x := model.suggest(BOX, "min", rng))
            model.learn_one(x, bowl(x) + rng.normal(0, 0.01))
        nearest.append(min(np.hypot(x["a"] - odd["a"], x["b"] - odd["b"]) for x in tried[:5]))
        best.append(min(map(bowl, tried)))
    assert np.median(nearest) < 0.3 and np.median(best[:3]) < 0.02


def test_a_valley_in_ten_dimensions_is_searched_better_than_at_random(rng):
    region, ratios = dict.fromkeys(NAMES[:10], (0, 1)), []
    for _ in range(15):
        model, floor, heights = BayesianLWR(), rng.uniform(0.2, 0.8, 10), []
        for _ in range(60):
            x = model.suggest(region, "min", rng)
            heights.append(np.sum(np.cumsum(list(x.values()) - floor) ** 2))
            model.learn_one(x, heights[-1])
        drawn = np.sum(np.cumsum(rng.random((50, 60, 10)) - floor, axis=-1) ** 2, axis=-1)
        ratios.append(min(heights) / np.median(drawn.min(axis=1)))
    assert np.median(ratios) < 0.6


@pytest.mark.filterwarnings("ignore:too few trials")
def test_a_limit_is_learned_along_with_the_goal(rng):
    model, spoils, tried = BayesianLWR(), BayesianLWR(), []
    for _ in range(12):
        for x in model.suggest(BOX, "min", rng, n=3, limits=[Limit(spoils, high=0)]):
            tried.append(x)
            model.learn_one(x, bowl(x) + rng.normal(0, 0.01))
            spoils.learn_one(x, x["a"] + rng.normal(0, 0.02))
    assert np.mean([x["a"] > 0 for x in tried[12:]]) < 0.1
    assert min(bowl(x) for x in tried if x["a"] <= 0) < 0.16  # 0.09 on the limit itself


def test_a_limit_that_nothing_keeps_is_warned_of(rng):
    model = fitted(X := rng.uniform(-1, 1, (50, 2)), X[:, 0] + rng.normal(0, 0.02, 50))
    with pytest.warns(UserWarning, match="keep every limit"):
        assert model.suggest(BOX, "max", rng, limits=[Limit(model, high=-1.2)])["a"] < -0.8


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"goal": "best"}, "goal must be"),
        ({"region": {"a": (1, 0)}}, "low, high"),
        ({"region": {"a": (0, np.inf)}}, "finite"),
        ({"region": {"a": 1}}, "needs a feature"),
        ({"region": {"a": []}}, "'a' is empty"),
        ({"region": {"a": [1, 2, "hot"]}}, "mixes text and numbers"),
        ({"region": {"a": ["x", "y"]}}, "'a' has text in the region, but numbers"),
        ({"region": pd.DataFrame({"a": [1, None]})}, "'a' has a missing value"),
        ({"region": pd.DataFrame({"a": []})}, "candidates is empty"),
        ({"region": "a"}, "frame or a list of dicts"),
        ({"region": {"a": {1, 2}}, "n": 3}, "has 2 trials"),
        ({"n": 0}, "n must be"),
        ({"n": 2.5}, "n must be"),
        ({"pending": {"a": 1}}, "pending must be"),
        ({"failed": [{"a": 1}, {"a": pd.NA}]}, "failed trial 1 has no 'a'"),
        ({"limits": [(0, 1)]}, "list of Limit"),
    ],
)
def test_bad_arguments_are_named(arguments, named):
    with pytest.raises((ValueError, TypeError), match=named):
        fitted([2, 3, 4], [1, 2, 3]).suggest(**{"region": {"a": (0, 1)}, "goal": "min"} | arguments)
