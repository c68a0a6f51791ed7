"""Explanations, against plants whose parts are known."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import fitted, frame, lagged, rmse, row, streams, wandering

from streamlwr import BayesianLWR, Explanation, LogNormalNoise, plot


def plant(rng, n):
    """Two stepped inputs and an idle one; and each one's part of the target."""
    a, b = (rng.normal(size=n).repeat(hold)[:n] for hold in (50, 110))
    parts = np.column_stack([2 * lagged(a, 6, 10), -lagged(b, 12, 5), np.zeros(n)])
    return (
        np.column_stack([a, b, wandering(rng, n)]),
        parts,
        parts.sum(axis=1) + rng.normal(0, 0.1, n),
    )


def total(why):
    return why.start + sum(why.parts.values()) + why.recent


def test_parts_lead_from_the_average_through_curves_categories_and_flags(rng):
    X = pd.DataFrame({"a": rng.normal(size=2000), "b": rng.random(2000), "idle": rng.random(2000)})
    X["line"], X["open"] = rng.choice(["east", "west", "north"], 2000), rng.random(2000) < 0.8
    true = pd.DataFrame({"a": X.a**2, "b": -4 * X.b, "idle": 0.0, "open": 2.0 * X.open})
    true["line"] = X.line.map({"east": 0.0, "west": 3.0, "north": -1.0})
    model, y = BayesianLWR(), true.sum(axis=1) + rng.normal(0, 0.1, 2000)
    model.learn_many(X, y)
    found = [model.explain(x) for x in X[:60].to_dict("records")]
    assert (
        rmse(pd.DataFrame([why.parts for why in found])[[*true]], (true - true.mean())[:60].values)
        < 0.12
    )
    assert found[0].start == pytest.approx(y.mean(), abs=0.25)
    assert [*map(total, found)] == pytest.approx(model.predict_many(X[:60]).tolist())
    assert max(abs(why.recent) for why in found) < 0.1


def test_an_interaction_is_shared_equally(rng):
    X = rng.uniform(-1, 1, (2000, 3))
    why = fitted(X, X[:, 0] * X[:, 1] + X[:, 2]).explain(row([0.8, 0.8, 0.1]))
    assert why.parts == pytest.approx({"a": 0.32, "b": 0.32, "c": 0.1}, abs=0.06)


@pytest.mark.parametrize(("every", "upset"), [(1, 0), (5, 0), (1, 1)])
def test_a_move_starts_from_the_old_prediction_and_is_put_down_to_history(every, upset):
    trials = []
    for rng in streams(1 + 2 * upset):
        (X, parts, y), model, errors, made = plant(rng, 3500), BayesianLWR(), [], {}
        y += upset * wandering(rng, 3500, 0.99)
        for t, x in enumerate(map(row, X)):
            made[t] = model.predict_one(x, t=60 * t)
            if t >= 3000 and t % 10 == 0:
                why = model.explain(x, t=60 * t, since=60 * (t - 80))
                assert total(why) == pytest.approx(made[t]) and why.prediction == made[t]
                true = parts[t] - parts[t - 80]
                errors.append([*([why.parts[c] for c in "abc"] - true), why.start - made[t - 80]])
            model.observe(x, 60 * t) if t % every else model.learn_one(x, y[t], t=60 * t)
        trials.append(np.sqrt(np.mean(np.square(errors), axis=0)))
    *of_parts, of_start = np.median(trials, axis=0)
    assert max(of_parts) < 0.15 + upset and of_start < 0.2


def test_among_many_tags_a_move_a_plan_and_a_total_rest_on_the_few_that_matter():
    trials, t = [], np.arange(2060)
    for rng in streams(5):
        X, parts, y = plant(rng, 2060)
        X = np.column_stack([*(wandering(rng, 2060) for _ in range(50)), X])
        model = fitted(X[:2000], y[:2000], t=t[:2000])
        why, true = model.explain(row(X[2000]), 2000, since=1850), parts[2000] - parts[1850]
        assert total(why) == pytest.approx(why.prediction)
        found = np.array([why.parts[name] for name in row(X[0])])
        of_parts = np.abs(found - np.append(np.zeros(50), true)).max()
        of_plan = rmse(model.predict_many(frame(X[2000:]), t[2000:]), y[2000:])
        trials.append((of_parts, of_plan, np.count_nonzero(found)))
    assert (np.median(trials, axis=0) < [0.25, 0.25, 10]).all()
    assert y[2000:].sum() in model.baseline().total(frame(X[2000:]), t[2000:]).interval(0.999)


def test_a_step_that_has_not_yet_acted_gets_no_part(rng):
    X, _, y = plant(rng, 3000)
    model, stepped = fitted(X, y, t=np.arange(3000)), row(X[-1] + [1, 0, 0])
    assert abs(model.explain(stepped, t=3000, since=2999).parts["a"]) < 0.4
    steady = [model.explain(x).parts["a"] for x in (stepped, row(X[-1]))]
    assert steady[0] - steady[1] == pytest.approx(2, abs=0.5)


@pytest.mark.parametrize("t", [None, np.arange(2000)])
def test_a_disturbance_is_put_down_to_the_latest_labels(rng, t):
    X, upset = rng.normal(size=(2000, 2)), 0.3 * wandering(rng, 2000, 0.9)
    upset[-20:] = 1.5
    model = fitted(X, X[:, 0] + upset + rng.normal(0, 0.05, 2000), t=t)
    why = model.explain(row([1, 0]), t=None if t is None else 2000)
    assert why.prediction > 1.2 and why.recent == pytest.approx(why.prediction - 1, abs=0.3)
    assert why.parts["a"] == pytest.approx(1, abs=0.3)


def test_unknown_values_and_an_empty_row(rng):
    X, _, y = plant(rng, 1000)
    model = fitted(X, y, t=np.arange(1000))
    for x in ({}, {"a": None, "b": 0.5}, {"a": 1e200, "new": 1}):
        for t, since in ((None, None), (1000, None), (1000, 990), (5000, 4000)):
            why = model.explain(x, t, since)
            assert total(why) == pytest.approx(model.predict_one(x, t)) and [
                *sorted(why.parts)
            ] == [*"abc"]
    model.observe(row(X[0]), 1000)
    assert model.explain({}, 1000, 950) == model.explain(row(X[0]), 1000, 950)


def test_the_ring_may_have_wrapped(rng):
    X, parts, y = plant(rng, 33_000)
    model = fitted(X[:500], y[:500], t=np.arange(500))
    for t in range(500, 31_000):
        model.observe(row(X[t]), t)
    for t in range(31_000, 33_000):
        model.learn_one(row(X[t]), y[t], t=t)
    for since in (700, 32_700, 32_800):
        why, true = model.explain(row(X[-1]), 32_999, since), parts[-1] - parts[since]
        assert [why.parts[c] for c in "abc"] == pytest.approx(true, abs=0.5)
    with pytest.raises(ValueError, match="before the oldest row of the history"):
        model.explain(row(X[-1]), t=32_999, since=5)


@pytest.mark.parametrize("prior", [None, LogNormalNoise(0, 100, -4, 2)])
def test_the_textbook_model_has_no_recent_labels(rng, prior):
    X = rng.random((200, 2))
    why = fitted(X, X @ [2, -1], bandwidth=1.0, prior=prior).explain(row([1, 1]))
    assert [*why.parts.values()] == pytest.approx([2, -1] * (1 - X.mean(axis=0)), abs=0.02)
    assert why.recent == pytest.approx(0, abs=1e-9)


def test_explaining_leaves_no_trace(rng):
    X, _, y = plant(rng, 600)
    asked = fitted(X[:500], y[:500], t=np.arange(500))
    twin = pickle.loads(pickle.dumps(asked))
    for t in range(500, 600):
        asked.explain(row(X[t]), t, since=t - 9 if t % 2 else None)
        for model in (asked, twin):
            model.learn_one(row(X[t]), y[t], t=t)
    assert asked.explain(row(X[0]), 600) == twin.explain(row(X[0]), 600)


def test_bad_arguments_are_named(rng):
    X, _, y = plant(rng, 200)
    timed, x = fitted(X, y, t=np.arange(200)), row(X[0])
    assert BayesianLWR().explain(x) == (0, {}, 0, 0)
    for model, t, since, cause in [
        (timed, None, 5, "no later than t"),
        (timed, 200, 201, "no later than t"),
        (timed, 200, dt.timedelta(seconds=50), "not a duration"),
        (timed, 100, 50, "not before its latest label"),
        (fitted(X, y), 200, 50, "taught with times"),
        (fitted(X, y, bandwidth=1.0), 200, 50, "self-tuning"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.explain(x, t, since)
    with pytest.raises(TypeError, match="since must be a number"):
        timed.explain(x, 200, "noon")


def test_the_table_and_the_plot_stay_short():
    parts = {f"$tag {i}": 1 / (1 + i) for i in range(30)}
    why = Explanation(1e4, parts, 0.5, 1e4 + sum(parts.values()) + 0.5)
    lines = str(why).splitlines()
    assert len(lines) == 12 and lines[9].split() == ["22", "other", "features", "+1.277"]
    ax = plot.explanation(why)
    ax.figure.canvas.draw()
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([step for _, step in why.steps])
    assert ax.texts[-2].get_text() == "+1.277"
    assert not ax.get_legend().get_window_extent().overlaps(ax.bbox)
