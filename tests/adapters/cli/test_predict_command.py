"""`predict` with a baseline, totals and explanations."""

import numpy as np
import pandas as pd
import pytest
from helpers import command, refusal, scores, wandering

from streamlwr import BayesianLWR
from streamlwr.adapters import replay


@pytest.fixture
def logs(rng, tmp_path, monkeypatch):
    """A year to learn, and a quarter in which each day uses 15 less."""
    monkeypatch.chdir(tmp_path)
    log = pd.DataFrame(
        {"time": pd.date_range("2023-01-01", periods=456), "temp": wandering(rng, 456, 0.8)}
    )
    log["day"] = np.where(log.time.dt.day_of_week < 5, "open", "shut")
    log["use"] = 100 + 10 * log.temp.abs() + 20 * (log.day == "open") + 3 * wandering(rng, 456, 0.5)
    log.loc[365:, "use"] -= 15
    log[:365].to_csv("before.csv", index=False), log[365:].to_csv("after.csv", index=False)
    scores("replay", "before.csv", "--target", "use", "--save", "m.arrow")
    return log[:365], log[365:].reset_index(drop=True)


def predict(*flags, log="after.csv", model="m.arrow"):
    return "predict", log, "--model", model, *flags


def test_monthly_totals_show_the_saving(logs):
    after, base = logs[1], BayesianLWR.load("m.arrow").baseline()
    totals = scores(*predict("--baseline", "--total", "month"))["totals"]
    assert [(t["period"], t["rows"]) for t in totals] == [
        ("2024-01", 31),
        ("2024-02", 29),
        ("2024-03", 31),
        ("all", 91),
    ]
    january = base.total(after[["temp", "day"]][:31], t=after.time[:31])
    assert totals[0]["expected"] == pytest.approx(january.mu)
    assert totals[0]["upper"] == pytest.approx(after.use[:31].sum() - january.interval().lower)
    assert abs(totals[-1]["difference"] + 15 * 91) < 2 * totals[-1]["margin"] < 700
    base.save("base.arrow")
    assert (
        scores(*predict("--total", "month", "--target", "use", model="base.arrow"))["totals"]
        == totals
    )
    last = command(*predict("--baseline", "--total", "week")).stdout.splitlines()[-2:]
    assert last[0].split()[:2] == ["2024-03-25", "7"] and f"{after.use.sum():,.0f}" in last[1]


def test_only_rows_with_a_sound_target_are_compared(logs):
    after = logs[1]
    after.loc[3, "use"], after.loc[5, "use"], after.loc[60:, "use"] = np.nan, -9999, np.nan
    after.to_csv("after.csv", index=False)
    january, _, march, both = scores(*predict("--baseline", "--total", "month"))["totals"]
    assert (january["rows"], march["rows"], both["rows"], march["actual"]) == (29, 31, 58, None)
    assert january["actual"] == pytest.approx(after.use[:31].drop([3, 5]).sum())
    assert "±" in command(*predict("--baseline", "--total", "month")).stdout


def test_periods_are_cut_in_the_logs_zone(logs):
    after = logs[1].assign(time=lambda log: log.time.dt.tz_localize("Asia/Tokyo"))
    model = BayesianLWR.load("m.arrow")
    summary = replay(after, model, "use", learn=False, baseline=True, total="year")
    assert [(t["period"], t["rows"]) for t in summary.totals] == [("2024", 91), ("all", 91)]


def test_a_fleet_has_totals_and_explanations_for_each_key(logs):
    for name, log in zip(("before.csv", "after.csv"), logs):
        sites = (
            log.assign(site="a"),
            log.assign(site="b", use=2 * log.use),
            log[:3].assign(site="c"),
        )
        pd.concat(sites).sort_values("time", kind="stable").to_csv(name, index=False)
    scores("replay", "before.csv", "--target", "use", "--key", "site", "--save", "f.arrow")
    found = scores(
        *predict("--baseline", "--total", "all", "--explain", "--out", "o.csv", model="f.arrow")
    )
    a, b = found["totals"]
    assert (a["key"], b["key"], b["expected"]) == ("a", "b", pytest.approx(2 * a["expected"], 0.01))
    assert "1 keys have no trained model: 'c'" in found["problems"]
    starts = pd.read_csv("o.csv").groupby("site").start.mean()
    assert starts.b == pytest.approx(2 * starts.a, 0.02) and np.isnan(starts.c)


def test_explanations_are_columns_that_add_up(logs):
    scores(*predict("--out", "plain.csv")), scores(*predict("--explain", "--out", "why.csv"))
    plain, why = pd.read_csv("plain.csv"), pd.read_csv("why.csv")
    parts = why.drop(columns=plain.columns)
    assert why[plain.columns].equals(plain) and [*parts] == [
        "start",
        "part_day",
        "part_temp",
        "recent",
    ]
    assert parts.sum(axis=1).tolist() == pytest.approx(why.prediction.tolist())
    by_day = parts.part_day.groupby(logs[1].day).mean()
    assert by_day.open - by_day.shut == pytest.approx(20, abs=3)


def test_bad_flags_are_named(logs):
    logs[1].drop(columns="time").to_csv("undated.csv", index=False)
    assert "needs --baseline" in refusal(*predict("--total", "month"))
    assert "one of hour, day" in refusal(*predict("--baseline", "--total", "moon"))
    assert "is a date" in refusal(*predict("--baseline", "--total", "day", log="undated.csv"))
    assert "give --out" in refusal(*predict("--explain"))
    scores("monitor", "before.csv", "--target", "use", "--normal-until", 300, "--save", "w.arrow")
    assert "is a Monitor" in refusal(*predict("--baseline", model="w.arrow"))
    BayesianLWR.load("m.arrow").baseline().save("base.arrow")
    assert "frozen" in refusal("replay", "after.csv", "--target", "use", "--model", "base.arrow")
    with pytest.raises(ValueError, match="learn=False"):
        replay("after.csv", "m.arrow", baseline=True)
