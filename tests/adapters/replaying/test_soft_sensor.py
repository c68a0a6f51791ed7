"""Replay with the self-tuning model: its history of inputs, its guard and its flags."""

import datetime as dt

import numpy as np
import pyarrow as pa
import pytest
from helpers import ROOT, SEED, lagged, read_arrow, rmse, scores, wandering, write_arrow
from runs_helpers import in_pieces, whole

from streamlwr import BayesianLWR
from streamlwr.adapters import replay

SECOND, MINUTE = np.timedelta64(1, "s"), np.timedelta64(1, "m")
COUNTS = "learned", "distrusted", "blanked"


def plant(n, seed=0):
    """Times, a feed, and a purity that follows it after a dead time and a lag."""
    rng = np.random.default_rng(2 * SEED + seed)
    feed = wandering(rng, n, 0.95)
    y = 2 * lagged(feed, 10, 20) + rng.normal(0, 0.05, n)
    return np.datetime64("2024-01-01", "us") + np.arange(n) * MINUTE, feed, y


def predictions(folder, table, *flags):
    return whole(folder, table, "--target", "y", *flags)[0]["prediction"].to_numpy()


def test_rare_late_lab_results_meet_the_history_of_the_inputs(tmp_path):
    time, feed, y = plant(9000)
    lab = {"time": time[::60], "y": y[::60], "reported": time[::60] + 180 * MINUTE}
    flags = ["--labels", write_arrow(tmp_path / "lab", pa.table(lab)), "--arrived", "reported"]
    log = pa.table({"time": time, "feed": feed})
    ours, static = (predictions(tmp_path, log, *flags, *more) for more in ([], ["--memory", 0]))
    assert rmse(ours[6000:], y[6000:]) < 0.25 * rmse(static[6000:], y[6000:])


def test_lab_rows_between_the_sensors_rows_need_no_features(tmp_path):
    time, feed, y = plant(9000)
    sensors = pa.table({"time": time, "feed": feed})
    lab = pa.table({"time": time[::60] + 17 * SECOND, "y": y[::60]})
    log = pa.concat_tables([sensors, lab], promote_options="default").sort_by("time")
    output, summary = whole(tmp_path, log, "--target", "y", "--delay", "3h")
    ours = output.filter(output["y"].is_null())["prediction"].to_numpy()
    assert rmse(ours[6000:], y[6000:]) < 0.2 * y.std()
    assert summary["learned"] + summary["distrusted"] + summary["pending"] == len(lab)
    at_labs = output.drop_null()[-50:]
    assert rmse(at_labs["prediction"].to_numpy(), at_labs["y"].to_numpy()) < 0.2 * y.std()


def test_memory_limits_how_far_back_the_inputs_act(tmp_path):
    time, feed, y = plant(2000)
    log = pa.table({"time": time, "feed": feed, "y": y})
    short, rows, hours = (
        predictions(tmp_path, log, "--delay", 100, "--memory", length) for length in (5, 120, "2h")
    )
    errors = np.median(np.abs([short, rows, hours] - y)[:, 1200:], axis=1)
    assert errors[0] > 2 * errors[1:].max()
    assert BayesianLWR.load(tmp_path / "whole.model").memory == dt.timedelta(hours=2)


@pytest.mark.parametrize("key", [[], ["--key", "unit"]])
def test_no_answer_passes_the_bounds(tmp_path, key):
    _, feed, _ = plant(200)
    log = pa.table({"feed": feed, "y": np.clip(feed, -0.5, 0.5), "unit": ["p", "q"] * 100})
    output, _ = whole(tmp_path, log, "--target", "y", "--bounds", "-0.5,0.5", *key)
    answers = np.array([output.drop_null()[name] for name in ("prediction", "lower", "upper")])
    assert (answers.min(), answers.max()) == (-0.5, 0.5)


def test_a_code_among_the_targets_is_left_out_unless_there_is_no_guard():
    run = ["replay", ROOT / "tests/data/runs/code_in_target.csv", "--target", "y"]
    guarded, trusting = scores(*run), scores(*run, "--no-guard")
    assert (guarded["left_out"], guarded["distrusted"]) == (3, 3) and guarded["rmse"] < 2
    assert (trusting["left_out"], trusting["distrusted"]) == (0, 0) and trusting["rmse"] > 1000
    assert trusting["learned"] == trusting["rows"] == guarded["learned"] + 3


def glitchy():
    """A code, a burst that varies and so is believed until it ends, and absurd features."""
    time, feed, y = plant(900)
    y[:12] = y[600] = -9999
    y[400:460] = -9999 + np.arange(60) % 2
    feed[[300, 700]] = 1e9
    return pa.table({"time": time, "feed": feed, "y": y})


@pytest.mark.parametrize("flags", [[], ["--delay", "7m"], ["--horizon", "5m"]])
def test_counts_add_up_and_cuts_change_nothing_while_a_burst_is_undone(tmp_path, flags):
    log, flags = glitchy(), ["--target", "y", *flags]
    expected, summary = whole(tmp_path, log, *flags)
    output, each = in_pieces(tmp_path, log, [5, 12, 301, 403, 429, 460, 480, 510], *flags)
    model = BayesianLWR.load(tmp_path / "pieces.model")
    assert output == expected and min(one["learned"] for one in each) < 0
    assert summary["learned"] + summary["distrusted"] + summary["pending"] == len(log)
    for name in COUNTS:
        assert sum(one[name] for one in each) == summary[name] == getattr(model, f"n_{name}") > 0


def test_a_forecast_of_a_lagged_plant_knows_nothing_later(tmp_path):
    def forecasts(feed, y):
        log = pa.table({"time": time, "feed": feed, "y": y})
        replay(log, target="y", horizon="8m", out=tmp_path / "out.arrow")
        return read_arrow(tmp_path / "out.arrow").select(["prediction", "lower", "upper"])

    (time, feed, y), (_, *others) = plant(1500), plant(1500, seed=1)
    ours = forecasts(feed, y)
    theirs = forecasts(*np.where(np.arange(1500) >= 1400, others, [feed, y]))
    assert ours[:1408] == theirs[:1408] and ours[1408:1409] != theirs[1408:1409]
