"""Kinds of input that break similar libraries, all at the defaults."""

import datetime as dt
import math
import pickle
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import fitted, frame, predicted, prequential, ripple, rmse, row

from streamlwr import BayesianLWR, NormalGamma

BOTH = pytest.mark.parametrize("options", [{}, {"neighbors": 30}])


def test_sigma_is_the_noise(rng):
    sigmas = []
    for x in rng.uniform(0, 100, (4, 3000)):
        model = fitted(x, 2 * x + rng.normal(0, 9, 3000))
        sigmas += [model.predict_dist_one({"a": a}).sigma for a in x[:50]]
    assert np.median(sigmas) == pytest.approx(9, rel=0.12)


@pytest.mark.parametrize("whole_numbers", [False, True])
@pytest.mark.parametrize(
    ("x_unit", "x_shift", "y_unit"), [(1, 0, 100), (1e-7, 0, 1e-9), (3.7e5, -2e6, 1)]
)
def test_units_never_matter(rng, x_unit, x_shift, y_unit, whole_numbers):
    """In about one stream of fifty, rounding tips a setting over one of its steps."""
    gaps, t = [], np.arange(3000)
    for X in (rng.integers if whole_numbers else rng.uniform)(2, 14, (3, 3000, 3)):
        y, moved = ripple(X / 12) + rng.normal(0, 0.1, 3000), X * [x_unit, 1, 1 / x_unit]
        plain = prequential(BayesianLWR(), X, y, t)
        other = prequential(BayesianLWR(), moved + np.array([x_shift, 0, 0]), y * y_unit, t)
        apart = np.array([other.mu, other.upper]) / y_unit - [plain.mu, plain.upper]
        gaps.append(np.abs(apart[:, 20:]).max(axis=1))
    assert (np.median(gaps, axis=0) < [1e-6, 1e-5]).all() and np.max(gaps) < 0.1


@BOTH
def test_a_feature_that_comes_alive_is_used(rng, options):
    model = BayesianLWR(**options)
    for i in range(900):
        b = rng.normal() if i >= 300 else math.nan
        x = {"a": i, "b": b}
        assert math.isfinite(model.predict_dist_one(x).sigma)
        model.learn_one(x, 0.01 * i + (5 * b if i >= 300 else 0) + rng.normal(0, 0.1))
    assert model.posterior({"a": 890, "b": 0.0}).gradient["b"].mu == pytest.approx(5, abs=0.3)


@BOTH
def test_text_is_a_category(rng, options):
    model, levels = BayesianLWR(**options), {"idle": 0, "run": 10, "boost": 25}
    for mode in rng.choice(list(levels), 900).tolist():
        rpm = rng.uniform(899, 901)
        model.learn_one({"rpm": rpm, "mode": mode}, levels[mode] + rng.normal(0, 0.2))
    known = {mode: model.predict_dist_one({"rpm": 900, "mode": mode}) for mode in levels}
    assert {mode: known[mode].mu for mode in levels} == pytest.approx(levels, abs=0.3)
    assert model.predict_dist_one({"rpm": 900, "mode": "new"}).sigma > 3 * known["run"].sigma


def test_an_unknown_value_widens_the_interval(rng):
    X = rng.normal(size=(1000, 2))
    model = fitted(X, X @ [1, 5] + rng.normal(0, 0.1, 1000))
    answers = [
        model.predict_dist_one(x) for x in ({"a": 0}, {"a": 0, "b": None}, {"b": np.nan, "a": 0})
    ]
    assert answers[0] == answers[1] == answers[2] and 3 < answers[0].sigma < 9


@BOTH
@pytest.mark.parametrize(
    ("x", "y", "extra", "named"),
    [
        ({"a": 2.0, "new": 3}, math.inf, {}, "target"),
        ({"a": 2.0}, None, {}, "target"),
        ({"a": 2.0}, {}, {}, "target"),
        ({"a": 2.0}, "3", {}, "target"),
        ({"a": math.inf}, 1, {}, "'a'"),
        ({"new": 2, "a": 10**400}, 1, {}, "'a'"),
        ({"new": 2, "a": [1]}, 1, {}, "'a'"),
        ({"new": 2, "a": "1.5"}, 1, {}, "'a'"),
        ({"a": 2.0}, 1.0, {"w": -1.0}, "weight"),
        ({"a": 2.0}, 1.0, {"w": math.nan}, "weight"),
        ({"new": 2.0}, 1.0, {"t": "noon"}, "t must"),
        ([2.0], 1.0, {}, "dict"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(rng, options, x, y, extra, named):
    model = fitted(rng.random(50), rng.random(50), **options)
    before = pickle.dumps(model)
    with pytest.raises((ValueError, TypeError), match=named):
        model.learn_one(x, y, **extra)
    model.learn_one({"a": 2.0, "other": "new"}, 1.0, w=0)
    model.predict_one({"a": 2.0, "other": "new"})
    assert pickle.dumps(model) == before


@BOTH
@pytest.mark.parametrize(
    ("column", "value"), [("a", np.inf), ("a", {}), ("y", np.nan), ("y", "x"), ("w", -1)]
)
def test_a_bad_row_refuses_its_whole_batch(rng, options, column, value):
    model, data = BayesianLWR(**options), pd.DataFrame(rng.random((60, 3)), columns=list("ayw"))
    data = data.astype({column: object})
    data.at[40, column] = value
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="row 40"):
        model.learn_many(data[["a"]], data["y"], data["w"])
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("options", [{}, {"bandwidth": 20.0}, {"degree": 2}])
def test_a_large_offset_costs_no_accuracy(rng, options):
    x = np.arange(2000.0)
    y = np.sin(x / 50) + rng.normal(0, 0.05, 2000)
    near, far = (prequential(BayesianLWR(**options), x + shift, y).mu for shift in (0, 1.7e9))
    assert rmse(far[50:], y[50:]) == pytest.approx(rmse(near[50:], y[50:]), rel=0.02)


def test_extrapolation_levels_off():
    model = fitted(np.arange(81), 3.0 * np.arange(81))
    near, far, farther = (model.predict_dist_one({"a": a}) for a in (81, 1e6, sys.float_info.max))
    assert near.mu == pytest.approx(243, abs=0.5)
    assert 240 < far.mu == farther.mu < 500 and 100 * near.sigma < far.sigma < math.inf


def test_a_nearly_constant_feature_that_moves_does_no_harm(rng):
    X = np.column_stack([rng.random(300), 5 + 1e-9 * rng.random(300)])
    X[144:, 1] += rng.random(156)
    y = 63_000 + 1000 * X[:, 0] + rng.normal(0, 50, 300)
    errors = np.abs(prequential(BayesianLWR(), X, y).mu - y)
    assert errors[20:].max() < 2000 and errors[200:].mean() < 70


@pytest.mark.parametrize("options", [{}, {"bandwidth": 0.5}])
def test_slopes_that_the_data_cannot_separate_are_wide(rng, options):
    a = rng.random(2000)
    model = fitted(
        np.column_stack([a, 2 * a, 5 + 0 * a]), 3 * a + rng.normal(0, 0.05, 2000), **options
    )
    posterior = model.posterior({"a": 0.5, "b": 1.0, "c": 5})
    along = posterior.slope({"a": 1, "b": 2})
    assert posterior.mean.mu == pytest.approx(1.5, abs=0.03)
    assert along.mu == pytest.approx(3 / 5**0.5, abs=0.1)
    assert all(slope.sigma > 3 * along.sigma for slope in posterior.gradient.values())
    assert model.predict_dist_one({"a": 0.5, "b": 1.0, "c": 6}).sigma > 1.5 * posterior.future.sigma


@pytest.mark.parametrize("at", [0, 1, 9, 40, 1000])
@pytest.mark.parametrize("column", [0, 2])
@pytest.mark.parametrize("glitch", [-9999, 1e12, sys.float_info.max])
def test_one_glitch_does_no_lasting_harm(rng, glitch, column, at):
    data = 20 * rng.random((at + 1020, 3))
    data[:, 2] = 10 * ripple(data / 20) + rng.normal(size=len(data))
    dirty, after = data.copy(), slice(max(at + 1, 20), None)
    dirty[at, column] = glitch
    model, t = BayesianLWR(), np.arange(len(data))
    clean = prequential(BayesianLWR(), data[:, :2], data[:, 2], t)
    hit = prequential(model, dirty[:, :2], dirty[:, 2], t)
    assert rmse(hit.mu[after], data[after, 2]) < 1.1 * rmse(clean.mu[after], data[after, 2])
    widths = [np.mean((run.upper - run.lower)[after]) for run in (hit, clean)]
    assert widths[0] == pytest.approx(widths[1], rel=0.1)
    assert (model.n_blanked, model.n_distrusted) == ((0, 1) if column else (1, 0))


@pytest.mark.parametrize("at", [3, 20, 60, 1000])
@pytest.mark.parametrize("code", [-9999, 65535])
def test_an_error_code_near_wide_readings_is_still_a_glitch(rng, code, at):
    X = rng.random((at + 1000, 2))
    y = 20_000 + 10_000 * ripple(X) + rng.normal(0, 300, len(X))
    clean = fitted(np.delete(X, at, axis=0), np.delete(y, at))
    y[at] = code
    assert np.array_equal(predicted(fitted(X, y), X), predicted(clean, X))


def test_a_counter_may_pass_through_an_error_code():
    assert fitted(-np.arange(1100), -np.arange(1100)).n_distrusted == 0


@pytest.mark.parametrize(
    "glitches",
    [
        {300: -9999, 800: -9999, 1000: np.float32(-9999.9), 1200: -32768, 1300: -999},
        dict.fromkeys([*range(40), *range(900, 1100)], -9999),
        dict.fromkeys(range(900, 915), 1e12),
    ],
    ids=["mixed codes", "outages", "fifteen running"],
)
def test_glitches_of_the_target_never_vouch_for_each_other(rng, glitches):
    X = rng.random((1500, 2))
    y = ripple(X) + rng.normal(0, 0.1, len(X))
    y[list(glitches)] = list(glitches.values())
    model = fitted(X, y)
    assert model.n_distrusted == len(glitches) and rmse(predicted(model, X), ripple(X)) < 0.05


@pytest.mark.parametrize(
    "outage", [slice(0, 10), slice(0, 16), slice(0, 300), slice(500, 1000), slice(500, None)]
)
def test_a_sensor_that_gives_an_error_code_counts_as_unknown(rng, outage):
    X = rng.random((3000, 2))
    y = np.sin(9 * X[:, 0]) + 0.3 * X[:, 1] + rng.normal(0, 0.1, len(X))
    X[outage, 1] = -9999
    model = BayesianLWR()
    assert rmse(prequential(model, X, y).mu[2000:], y[2000:]) < 0.15 and model.n_distrusted < 20
    assert model.posterior({"a": 0.5, "b": 0.5}).gradient["b"].mu == pytest.approx(0.3, abs=0.2)


@pytest.mark.parametrize("level", [999, 4000])
def test_a_new_level_that_keeps_recurring_is_learned(rng, level):
    price = rng.choice([199.0, 299, 499, 699], 2000)
    price[500::5] = level
    model = fitted(price, 0.8 * price + rng.normal(0, 10, len(price)))
    assert model.n_distrusted < 6
    assert model.predict_one({"a": level}) == pytest.approx(0.8 * level, abs=10)


def test_a_first_row_that_is_a_glitch_gives_one_model_in_any_batches():
    table, y = pa.table({"a": [1e300, 2.0, 3.0], "b": [None, 2.0, 5.0]}), [1.0, 2.0, 3.0]
    one, many = BayesianLWR(), BayesianLWR()
    many.learn_many(table, y)
    for x, target in zip(table.to_pylist(), y):
        one.learn_one(x, target)
    assert one.debug_one({"a": 2.5}) == many.debug_one({"a": 2.5})


def test_a_recurring_error_code_stays_out(rng):
    X = rng.random((4000, 2))
    y, dirty = ripple(X) + rng.normal(0, 0.1, 4000), X.copy()
    dirty[100::50, 0] = dirty[2010:2020, 0] = -9999
    model = fitted(dirty, y)
    assert (model.n_learned, model.n_blanked) == (4000, np.count_nonzero(dirty == -9999))
    assert rmse(predicted(model, X), ripple(X)) < 0.04


@pytest.mark.parametrize("glitch", [-9999, 1e12, sys.float_info.max])
def test_a_late_feature_may_start_with_a_glitch(rng, glitch):
    X = rng.random((2000, 2))
    y, dirty = X @ [1, 4] + rng.normal(0, 0.1, 2000), X.copy()
    dirty[:300, 1], dirty[300, 1] = np.nan, glitch
    assert rmse(prequential(BayesianLWR(), dirty, y).mu[1000:], y[1000:]) < 0.125


@pytest.mark.parametrize("step", [10, 1e4])
@pytest.mark.parametrize("slope", [0, 5])
def test_a_real_step_is_learned(rng, slope, step):
    x = rng.random(3200)
    y = slope * x + rng.normal(size=3200) + step * (np.arange(3200) >= 3000)
    model = BayesianLWR()
    errors = (prequential(model, x, y).mu - y)[3100:]
    assert rmse(errors, 0) < max(1.5, 0.05 * step) and model.n_distrusted <= 1


@BOTH
def test_batches_of_any_size_give_the_same_model(rng, options):
    rows = [
        {
            "a": rng.normal(),
            "late": rng.normal() if i > 99 else None,
            "on": 1.0 if i % 9 == 4 else None,
        }
        | {"gappy": None if i % 11 == 7 else float(i > 200 or 1), "from one": 1.0 + i // 60}
        | {"mode": None if i % 13 == 0 else "abcde"[rng.integers(1 + i // 100)]}
        for i in range(500)
    ]
    y, w, table = rng.normal(size=500), rng.integers(0, 3, 500), pa.Table.from_pylist(rows)
    one = BayesianLWR(**options)
    for i, x in enumerate(rows):
        one.learn_one(x, y[i], w[i], i)
    for size in (1, 7, 500):
        model = BayesianLWR(**options)
        for i in range(0, 500, size):
            part = slice(i, i + size)
            model.learn_many(table[part], y[part], w[part], np.arange(500)[part])
        assert model.predict_many(table).to_pylist() == [one.predict_one(x) for x in rows]


def test_disordered_times_and_a_weeks_gap(rng):
    model, start = BayesianLWR(), dt.datetime(2024, 1, 1)
    for i in range(600):
        t = start + dt.timedelta(minutes=i // 2 + int(rng.integers(-3, 1)))
        model.learn_one({"a": (a := rng.random())}, a + rng.normal(0, 0.1), t=t)
    soon, later = (
        model.predict_dist_one({"a": 0.5}, t + dt.timedelta(days)) for days in (0.003, 7)
    )
    assert soon.mu == pytest.approx(0.5, abs=0.1) and later.sigma > 1.2 * soon.sigma


@BOTH
def test_forgetting_neither_decays_the_prior_nor_overflows(rng, options):
    model = fitted(rng.random(200), rng.random(200), half_life=10, **options)
    model.learn_many(frame(np.full(100_000, 0.5)), np.full(100_000, 7.0))
    assert model.predict_one({"a": 0.5}) == pytest.approx(7.0)
    assert 0 < model.posterior({"a": 0.9}).future.sigma < math.inf
    assert abs(model.predict_one({"a": 0.9}) - 7) < 7


def test_a_half_life_forgets_and_still_fits_locally(rng):
    X, queries = rng.random((60_000, 2)), rng.random((200, 2))
    y = np.where(np.arange(60_000) < 55_000, -ripple(X), ripple(X)) + rng.normal(0, 0.05, 60_000)
    assert rmse(predicted(fitted(X, y, half_life=500), queries), ripple(queries)) < 0.04


def test_limits_are_named():
    with pytest.raises(ValueError, match="'serial' has more than 256 categories"):
        BayesianLWR().learn_many(
            pa.table({"serial": [f"n{i}" for i in range(5000)]}), np.zeros(5000)
        )
    with pytest.raises(ValueError, match="limit of 400 columns"):
        BayesianLWR().learn_one(dict.fromkeys(range(401), 2.0), 1)
    with pytest.raises(ValueError, match="at most 12 numeric features"):
        BayesianLWR(degree=2).learn_one(row(range(13)), 1)


def test_kinds_of_value():
    moment = dt.datetime(2024, 1, 1, 12)
    model = BayesianLWR()
    for i in range(30):
        model.learn_one({0: i % 2 == 0, "when": moment + dt.timedelta(hours=i), (1, "b"): i % 5}, i)
    expected = model.predict_one({0: 1.0, "when": 1704110400.0, (1, "b"): 2.0})
    for when in (
        moment,
        moment.replace(tzinfo=dt.UTC),
        np.datetime64(moment, "ns"),
        pd.Timestamp(moment),
    ):
        assert model.predict_one({"when": when, (1, "b"): Decimal(2), 0: np.True_}) == expected
    assert model.predict_one({0: pd.NA, "when": pd.NaT}) == model.predict_one({})


@pytest.mark.parametrize(
    "options",
    [
        {"bandwidth": 0},
        {"bandwidth": {"a": -1}},
        {"neighbors": 2.5},
        {"degree": 3},
        {"kernel": "tricube"},
        {"kernel": "box", "bandwidth": 1},
        {"memory": -1},
        {"memory": 5, "bandwidth": 1},
        {"bounds": (3, 1)},
        {"bounds": 0},
        {"guard": "off"},
        {"prior": NormalGamma([1, 2]), "bandwidth": 1},
        {"half_life": dt.timedelta(0)},
        {"max_points": 0},
        {"tolerance": math.nan},
        {"confidence_level": 95},
    ],
)
def test_bad_parameters_are_named(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        BayesianLWR(**options)


@BOTH
def test_two_threads_share_a_model(options):
    model = BayesianLWR(max_points=500, **options)

    def work(seed):
        for i, (a, b) in enumerate(np.random.default_rng(seed).random((4000, 2))):
            model.learn_one({"a": a, f"extra {seed} {i // 2000}": b}, 2 * a)
            model.predict_one({"a": a})

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, [1, 2]))
    assert model._engine.arrivals == 8000
    assert model.predict_one({"a": 0.5}) == pytest.approx(1.0, abs=0.05)


@pytest.mark.parametrize("idle", [2000, 50_000])
@pytest.mark.parametrize("timed", [False, True])
def test_intervals_hold_again_soon_after_an_idle_spell(rng, idle, timed):
    X = rng.random((idle + 3000, 2))
    y = ripple(X) + rng.normal(0, 0.05, len(X))
    X[1000:-2000], y[1000:-2000] = 0.5, 0.06
    surprise = prequential(BayesianLWR(), X, y, np.arange(len(y)) if timed else None).surprise
    covered = (surprise[-1800:] > 0.1).reshape(3, -1).mean(axis=1)
    assert covered == pytest.approx(0.9, abs=0.08)


@pytest.mark.parametrize("at", [999, 1001, 1002])
def test_a_glitch_beside_a_real_step_is_still_a_glitch(rng, at):
    X = rng.random((2000, 2))
    y = ripple(X) + rng.normal(0, 0.1, 2000) + 100 * (np.arange(2000) >= 1000)
    y[at], model = 1e12, BayesianLWR()
    assert rmse(prequential(model, X, y).mu[1700:], y[1700:]) < 1 and model.n_distrusted == 1


def test_glitches_in_different_columns_are_no_step(rng):
    data = rng.random((600, 3))
    data[[500, 501, 502], [0, 1, 2]] = -9999
    model = fitted(data[:, :2], data[:, 2])
    assert (model.n_blanked, model.n_distrusted) == (2, 1)


def test_a_setpoint_that_jumps_and_stays_is_learned(rng):
    x = np.append(rng.random(300), np.full(60, 500.0))
    model = fitted(x, np.minimum(x, 1.5))
    assert model.n_distrusted == 0 and model.predict_one({"a": 500}) == pytest.approx(1.5, abs=0.05)


@pytest.mark.parametrize("noise", [0.0, 0.1])
def test_a_rare_regime_is_learned(rng, noise):
    a, boost = rng.random(6000), np.arange(6000) % 150 == 149
    model, table = BayesianLWR(), pa.table({"a": a, "mode": np.where(boost, "boost", "run")})
    model.learn_many(table, np.where(boost, 50, a) + rng.normal(0, noise, 6000))
    assert model.n_distrusted == 0
    assert model.predict_one({"a": 0.5, "mode": "boost"}) == pytest.approx(50, abs=1)


@pytest.mark.parametrize("options", [{}, {"half_life": dt.timedelta(hours=10)}])
@pytest.mark.parametrize("at", [0, 1, 1000])
def test_one_date_far_in_the_future_does_no_lasting_harm(rng, at, options):
    X, t = rng.random((3000, 2)), 60.0 * np.arange(3000)
    y = ripple(X) + np.cumsum(rng.normal(0, 0.05, 3000))
    wrong = t + 3e7 * (np.arange(3000) == at)
    clean, hit = (prequential(BayesianLWR(**options), X, y, times).mu for times in (t, wrong))
    assert rmse(hit[2500:], y[2500:]) < 1.15 * rmse(clean[2500:], y[2500:])


def test_targets_and_times_of_a_batch_are_never_misread():
    model, X = BayesianLWR(half_life=dt.timedelta(1)), frame([2, 3])
    with pytest.raises(TypeError, match="one value for each row"):
        model.learn_many(X, {10: 1.0, 20: 2.0}, t=0)
    model.learn_many(X, [1, 2], t=[dt.datetime(1970, 1, 2), 2 * 86_400])
    assert model._engine.tree.header["now"] == 1


def test_a_dead_input_is_filled_along_a_curve(rng):
    ratios = []
    for _ in range(10):
        Z = rng.uniform(-2, 2, (3400, 2))
        X = np.column_stack([Z[:, 0] ** 2 + np.sin(2 * Z[:, 1]) + rng.normal(0, 0.05, 3400), Z])
        y = 3 * X[:, 0] + X[:, 1] + rng.normal(0, 0.2, 3400)
        whole, rest = fitted(X[:3000], y[:3000]), fitted(X[:3000, 1:], y[:3000])
        X[:, 0], without = np.nan, rmse(predicted(rest, X[3000:, 1:]), y[3000:])
        ratios.append(rmse(predicted(whole, X[3000:]), y[3000:]) / without)
    assert np.mean(ratios) < 1.3


@BOTH
def test_a_query_with_none_of_the_learned_features_gets_a_warning(rng, options):
    model = fitted(rng.random((50, 2)), rng.random(50), **options)
    with pytest.warns(UserWarning, match=r"it has \['A', 'B'\], and the model \['a', 'b'\]"):
        model.predict_one({"A": 0.5, "B": 0.5})
    with pytest.warns(UserWarning, match="none of the features"):
        model.predict_many(pa.table({"A": [0.5]}))
    with warnings.catch_warnings(action="error"):
        model.predict_one({}), model.predict_one({"A": 0.5, "b": None})


@pytest.mark.parametrize(("noise", "added", "most"), [(0, 12, 0.12), (0.1, 1, 0.15)])
def test_idle_features_that_come_late_do_not_upset_a_mature_model(rng, noise, added, most):
    X = rng.random((3200, 2 + added))
    y = ripple(X) + rng.normal(0, noise, 3200)
    run = prequential(fitted(X[:3000, :2], y[:3000]), X[3000:], y[3000:])
    assert rmse(run.mu, y[3000:]) < most


def test_a_feature_that_comes_late_to_an_exact_model_is_still_found(rng):
    X = rng.random((4500, 3))
    y = ripple(X) + np.sin(5 * X[:, 2]) * X[:, 0] * (np.arange(4500) >= 3000)
    run = prequential(fitted(X[:3000, :2], y[:3000]), X[3000:], y[3000:])
    assert rmse(run.mu[1000:], y[4000:]) < 0.1
