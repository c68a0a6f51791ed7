"""Bad readings must not ruin the model, and real ones must not be lost."""

import datetime as dt
import os
import threading

import numpy as np
import pyarrow as pa
import pytest
from helpers import SEED, fitted, frame, predicted, prequential, ripple, rmse, wandering

from streamlwr import BayesianLWR

CODES = [-9999.0, -999.0, 65535.0, 4294967295.0, 9.9e37]


def stream(rng, n):
    X = rng.random((n, 2))
    return X, 21 + ripple(X) + rng.normal(0, 0.1, n)


def assert_recovers(X, y, dirty_X, dirty_y, last_bad, timed):
    """From 1,000 rows after the last bad one, error and width are within 20% of a clean run's."""
    t, after = np.arange(len(y)) if timed else None, slice(last_bad + 1000, None)
    models = BayesianLWR(), BayesianLWR()
    clean, hit = prequential(models[0], X, y, t), prequential(models[1], dirty_X, dirty_y, t)
    assert rmse(hit.mu[after], y[after]) < 1.2 * rmse(clean.mu[after], y[after])
    assert np.mean((hit.upper - hit.lower)[after]) < 1.2 * np.mean(
        (clean.upper - clean.lower)[after]
    )
    worst = [np.abs(predicted(model, X[:500]) - 21 - ripple(X[:500])).max() for model in models]
    assert worst[1] < worst[0] + 0.15
    return models[1]


def test_garbage_targets_far_apart_never_vouch_for_each_other(rng):
    X, y = stream(rng, 13_000)
    dirty = y.copy()
    dirty[1500:12_000:1500] = 41210, 30977, 52004, 38111, 45000, 36020, 49990
    assert assert_recovers(X, y, X, dirty, 10_500, timed=False).n_distrusted == 7


def test_garbage_targets_that_come_often_are_no_heavy_tail(rng):
    X, y = stream(rng, 5000)
    is_bad = (rng.random(5000) < 0.01) & (np.arange(5000) > 50) & (np.arange(5000) < 3500)
    dirty = np.where(is_bad, rng.uniform(3e4, 5e4, 5000), y)
    assert assert_recovers(X, y, X, dirty, 3500, timed=False).n_distrusted == is_bad.sum()


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("length", [400, 1500])
def test_it_recovers_from_an_outage_of_a_steep_feature(rng, length, timed):
    n = 3500 + length
    X = np.column_stack([wandering(rng, n, 0.9) for _ in range(3)])
    y, gappy = np.sin(X[:, 0]) + 0.5 * X.sum(axis=1) + rng.normal(0, 0.1, n), X.copy()
    gappy[2000 : 2000 + length, 0], t = np.nan, np.arange(n) if timed else None
    hit, clean = (prequential(BayesianLWR(), Z, y, t) for Z in (gappy, X))
    assert rmse(hit.mu[-500:], y[-500:]) < 1.2 * rmse(clean.mu[-500:], y[-500:])
    assert (hit.upper - hit.lower)[-500:].mean() < 1.2 * (clean.upper - clean.lower)[-500:].mean()
    # Meanwhile, the latest labels stand in for the feature.
    assert rmse(hit.mu[2050:2400], y[2050:2400]) < 0.8 * np.std(y - 0.5 * X[:, 1:].sum(axis=1))


@pytest.mark.parametrize("column", [0, 2])
def test_bursts_of_garbage_never_vouch_for_each_other(rng, column):
    X, y = stream(rng, 7500)
    dirty = np.column_stack([X, y])
    for start in range(1500, 7000, 1500):
        dirty[start : start + 12, column] = rng.uniform(3e4, 6e4, 12)
    model = assert_recovers(X, y, dirty[:, :2], dirty[:, 2], 6012, timed=bool(column))
    assert model.n_blanked + model.n_distrusted == 48


def test_a_short_burst_is_not_explained_by_rows_that_happen_to_be_alike(rng):
    X, y = stream(rng, 600)
    X[400:405, 0], X[403:405, 1] = rng.uniform(1e8, 2e8, 5), (0.9, 0.901)
    assert fitted(X, y).n_blanked == 5


def test_surges_that_keep_coming_are_real(rng):
    """About 25 rows of each are far out, and a regime is believed from 100."""
    X, y = stream(rng, 9000)
    surges = [slice(start, start + 30) for start in range(1500, 8500, 1500)]
    for surge in surges:
        y[surge] += 2000 * np.exp(-(np.linspace(-2.6, 2.6, 30) ** 2))
    assert fitted(X, y).n_distrusted < 5


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("column", [0, 2])
@pytest.mark.parametrize(
    ("value", "start", "length"),
    [(9.9e37, 800, 16), (4294967295, 800, 1500), (1e12, 800, 16), (777.7, 800, 1200), (3e9, 0, 40)],
)
def test_it_recovers_from_a_burst_of_any_length(rng, value, start, length, column, timed):
    X, y = stream(rng, start + length + 1500)
    dirty = np.column_stack([X, y])
    dirty[start : start + length, column] = value
    model = assert_recovers(X, y, dirty[:, :2], dirty[:, 2], start + length, timed)
    assert model.n_distrusted == length * bool(column)
    if start or column:  # At the start, it is a feature's real values that are far at first.
        assert model.n_blanked == length * (not column)


@pytest.mark.parametrize("seed", range(12))
def test_it_recovers_from_spikes_bursts_and_codes_anywhere(seed):
    rng = np.random.default_rng([SEED, seed])
    X, y = stream(rng, 4000)
    dirty = np.column_stack([X, y])
    for _ in range(rng.integers(1, 6)):
        start, column = rng.integers(2200), rng.integers(3)
        values = dirty[start : start + rng.choice([1, 1, 2, 5, 20, 300]), column]
        size = rng.choice([-1, 1]) * 10 ** rng.uniform(1.5, 12)
        values[:] = [rng.choice(CODES), size, values + size, size * rng.uniform(1, 2, len(values))][
            rng.integers(4)
        ]
    assert_recovers(X, y, dirty[:, :2], dirty[:, 2], 2500, timed=seed % 2)


@pytest.mark.parametrize("seed", range(12))
def test_rare_real_regimes_are_learned(seed):
    rng = np.random.default_rng([SEED, seed])
    X, y = stream(rng, 6000)
    length, level = rng.choice([1, 1, 3, 25]), rng.choice([-1, 1]) * 10 ** rng.uniform(1.5, 6)
    starts = rng.choice(np.arange(100, 5900, 40), max(40 // length, 6), replace=False)
    inside = (starts[:, None] + np.arange(length)).ravel()
    X[inside, 0] = rng.choice([1.2, 3.0, 40.0]) + rng.choice([0, 0.05]) * rng.random(len(inside))
    y[inside] += level
    model = fitted(X, y, t=np.arange(len(y)) if seed % 2 else None)
    assert np.median(predicted(model, X[inside]) - 21) == pytest.approx(level, rel=0.1)
    assert np.median(np.abs(predicted(model, X[:100]) - y[:100])) < 0.2
    assert model.n_distrusted <= 0.15 * len(inside)


@pytest.mark.parametrize("rows_an_hour", [1, 12])
def test_a_daily_spike_that_the_hour_explains_is_learned(rng, rows_an_hour):
    hour = np.arange(24 * 12 * rows_an_hour) // rows_an_hour % 24
    X = np.column_stack([hour, rng.random(len(hour))])
    model = fitted(X, np.where(hour == 3, 100, 2 + 4 * X[:, 1]))
    assert predicted(model, [[3, 0.5], [15, 0.5]]) == pytest.approx([100, 4], abs=5)


@pytest.mark.parametrize("level", [30_000, 65535])
def test_a_far_level_at_high_load_leaves_the_rest_undisturbed(rng, level):
    load = rng.random(5000)
    model = fitted(load, np.where(load > 0.97, level, 150 + rng.normal(0, 5, 5000)))
    assert model.predict_one({"a": 0.99}) == pytest.approx(level, rel=0.05)
    assert np.abs(predicted(model, np.linspace(0, 0.9, 50)) - 150).max() < 6
    assert model.predict_one({"a": 0.5}, with_interval=True).width < 60


@pytest.mark.parametrize(
    ("usual", "rare", "share"),
    [([1, 2, 3, 4, 5], 100, 0.05), ([1, 2, 3, 4, 5], 65535, 0.2), ([50.0, 50.002], 51.0, 0.2)],
)
def test_a_features_value_never_costs_the_row(rng, usual, rare, share):
    x = np.where(rng.random(3000) < share, rare, rng.choice(usual, 3000))
    model = fitted(x, 2 * np.minimum(x, 100) + rng.normal(0, 0.1, 3000))
    assert model.n_distrusted <= 1
    assert predicted(model, [rare, usual[1]]) == pytest.approx(
        [2 * min(rare, 100), 2 * usual[1]], abs=0.2
    )


@pytest.mark.parametrize("is_whole", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_rare_large_demand_counts_in_the_total(seed, is_whole):
    rng = np.random.default_rng([SEED, seed])
    usual = rng.integers(0, 3, 6000) if is_whole else rng.uniform(0, 2, 6000)
    y = np.where(rng.random(6000) < 0.05, 500, usual)
    assert prequential(BayesianLWR(), rng.random(6000), y).mu.sum() == pytest.approx(
        y.sum(), rel=0.2
    )


def test_a_target_may_saturate_at_a_code(rng):
    distrusted = []
    for x in rng.random((3, 3000)):
        model = fitted(x, np.minimum(80_000 * x + rng.normal(0, 300, 3000), 65535))
        assert model.predict_one({"a": 0.95}) == pytest.approx(65535, abs=200)
        distrusted.append(model.n_distrusted)
    assert np.median(distrusted) < 10


def test_a_slow_input_may_drive_the_target_into_its_limit(rng):
    x = 0.5 - 0.5 * np.cos(np.arange(3000) / 80)
    assert fitted(x, np.minimum(80_000 * x + rng.normal(0, 100, 3000), 65535)).n_distrusted < 10


@pytest.mark.parametrize("seed", range(6))
def test_a_code_is_not_explained_by_a_feature_that_only_tells_the_time(seed):
    rng = np.random.default_rng([SEED, seed])
    X = np.column_stack([np.arange(3000), np.cumsum(rng.normal(size=3000))])
    y = rng.normal(size=3000)
    y[(bad := (rng.random(3000) < 0.4) & (np.arange(3000) % 500 > 450))] = -9999
    assert fitted(X, y).n_distrusted == bad.sum()


def test_scattered_codes_are_as_if_unknown(rng):
    X = rng.random((2000, 6))
    y, gaps = X.sum(axis=1) + rng.normal(0, 0.1, 2000), rng.random(X.shape) < 0.1
    coded, blank = (fitted(np.where(gaps, value, X), y) for value in (-999, np.nan))
    assert (coded.n_learned, coded.n_blanked) == (2000, gaps.sum())
    assert rmse(predicted(coded, X), predicted(blank, X)) < 0.03


@pytest.mark.parametrize("idle", [5, 40, 400])
def test_a_log_that_starts_idle_loses_nothing(rng, idle):
    on = (np.arange(2500) >= idle) & (np.arange(2500) % 700 < 500)
    speed = on * rng.uniform(900, 1500, 2500)
    model = fitted(speed, speed**2 / 100 + rng.normal(0, 0.01 + 20 * on))
    assert model.n_distrusted <= 3
    assert model.predict_one({"a": 1200}) == pytest.approx(14_400, rel=0.01)


def test_features_of_held_rows_vouch_for_a_start(rng):
    """The target goes on leaping, so that rows are held while the speed has plainly changed."""
    speed = np.concatenate([np.zeros(400), rng.uniform(900, 1500, 100), np.zeros(100)])
    speed[400:412] = [1000, 1020, 1010, 990, 1400, 1000, 1010, 1350, 1000, 1480, 1440, 1000]
    model = fitted(speed, speed**2 / 100 + rng.normal(0, 0.01 + speed / 50))
    assert model.n_blanked == 0 and model.n_distrusted <= 4


def test_the_guard_can_be_turned_off(rng):
    X, y = stream(rng, 300)
    y[200], X[250, 0] = -9999, -9999
    on, off = fitted(X, y), fitted(X, y, guard=False)
    assert [(m.n_learned, m.n_distrusted, m.n_blanked) for m in (on, off)] == [
        (299, 1, 1),
        (300, 0, 0),
    ]
    assert np.flatnonzero(prequential(BayesianLWR(), X, y).suspect).tolist() == [200]


@pytest.mark.parametrize("usual", [True, False])
def test_an_explicit_none_is_not_an_absent_key(rng, usual):
    model, errors = BayesianLWR(), []
    for i in range(3000):
        valve = usual if i < 2000 or rng.random() < 0.7 else not usual
        x, y = (
            {"a": rng.random(), "valve": None if rng.random() < 0.2 else valve},
            5.0 * (valve == usual),
        )
        errors += [abs(model.predict_one(x) - y)] * (i > 2050 and x["valve"] is not None)
        model.learn_one(x, y + rng.normal(0, 0.1))
    assert np.mean(errors) < 0.1


def test_numbers_passed_as_text_are_refused(rng):
    model = BayesianLWR()
    with pytest.raises(ValueError, match=r"'flow'.*convert them with float"):
        for value in rng.random(60):
            model.learn_one({"flow": f"{value:.4f}"}, value)


def test_one_off_categories_do_not_widen_a_long_stream(rng):
    X, y = stream(rng, 25_000)
    model, queries = BayesianLWR(), frame(X[:300]).append_column("c", pa.array(["old"] * 300))
    model.learn_many(frame(X).append_column("c", pa.array(["old"] * len(y))), y)
    before = rmse(model.predict_many(queries), 21 + ripple(X[:300]))
    for i in range(100):
        model.learn_one({"a": X[i, 0], "b": X[i, 1], "c": f"new {i}"}, y[i])
    assert len(model.posterior({}).coefficients.names) == 4
    assert rmse(model.predict_many(queries), 21 + ripple(X[:300])) < 1.5 * before
    for i in range(60):
        model.learn_one({"a": X[i, 0], "b": X[i, 1], "c": "new 7"}, y[i] + 1)
    assert model.predict_one({"a": 0.0, "b": 0.5, "c": "new 7"}) == pytest.approx(22, abs=0.3)


@pytest.mark.parametrize("timed", [False, True])
def test_only_relative_weights_matter(rng, timed):
    (X, y), w, t = stream(rng, 800), rng.uniform(0.5, 2, 800), np.arange(800) if timed else None
    tiny, plain = (predicted(fitted(X, y, unit * w, t), X) for unit in (1e-6, 1))
    assert tiny == pytest.approx(plain, abs=1e-4)


def test_a_parameter_takes_effect_or_is_refused(rng):
    model = BayesianLWR()
    model.half_life = dt.timedelta(1)
    with pytest.raises(ValueError, match="needs its time"):
        model.learn_one({"a": 2.0}, 1.0)
    model.learn_one({"a": 2.0}, 1.0, t=0)
    with pytest.raises(AttributeError, match="bandwidth cannot change"):
        model.bandwidth = 0.1
    assert model.bandwidth is None


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_while_a_thread_learns_can_use_the_model(rng):
    (X, y), model = stream(rng, 8000), BayesianLWR()
    model.learn_many(frame(X[:200]), y[:200])
    thread = threading.Thread(target=model.learn_many, args=(frame(X), y))
    thread.start()
    while thread.is_alive() and model.n_learned == 200:
        pass
    if not (child := os.fork()):
        threading.Timer(20, os._exit, [2]).start()
        os._exit(int(abs(model.predict_one({"a": 0.0, "b": 0.5}) - 21) > 0.2))
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("code", [9999, 888, 255, 6553.5, -1, -200])
def test_one_far_value_that_recurs_for_no_cause_is_a_code(rng, code):
    X, is_bad = rng.random((3000, 2)), (rng.random(3000) < 0.01) & (np.arange(3000) > 50)
    y = 50 + X.sum(axis=1)
    model = fitted(X, np.where(is_bad, code, y + rng.normal(0, 0.1, 3000)))
    assert model.n_distrusted == is_bad.sum()
    assert np.abs(predicted(model, X) - y).max() < 0.2
