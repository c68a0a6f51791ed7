"""Labels in a file of their own, long exports and forecasts."""

import datetime as dt
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from helpers import read_arrow, refusal, scores, sensor_log, write_arrow
from runs_helpers import in_pieces, live, melted, whole, write_csv

from streamlwr import BayesianLWR
from streamlwr.adapters import replay
from streamlwr.adapters.logs import formats
from streamlwr.inputs.batch import Action
from streamlwr.numeric.timeline import LASTING_ROWS

LOG = sensor_log(300, keys=["p", "q"])
HOUR, SECOND = np.timedelta64(1, "h"), np.timedelta64(1, "s")
START = LOG["time"][0].value / 1e6


@pytest.fixture
def steps(monkeypatch):
    """What models are asked to do: (action, hours from the start, features, target)."""
    taken, prequential = [], BayesianLWR.prequential

    def watched(self, batch, rows, actions, level=None):
        for row, action in zip(rows, np.broadcast_to(actions, len(rows))):
            x = {name: v[row] for name, v in batch.features.items() if not np.isnan(v[row])}
            if batch.times[row]:  # Not the warm-up
                taken.append((action, (batch.times[row] - START) / 3600, x, batch.targets[row]))
        return prequential(self, batch, rows, actions, level)

    monkeypatch.setattr(BayesianLWR, "prequential", watched)
    return taken


def only(steps, action):
    return [step[1:] for step in steps if step[0] == action]


def lab_results(offset=17, late=5):
    lab = LOG.take(np.arange(3, 280, 7)).select(["time", "station", "y"])
    sampled = lab["time"].to_numpy() + offset * SECOND
    arrived = sampled + (late + np.arange(len(lab)) % 3 * 9) * HOUR
    return lab.set_column(0, "time", [sampled]).append_column("arrived", [arrived])


def test_every_row_is_observed_right_after_it_is_predicted(steps):
    replay(LOG[:4], target="y", features=["a"], delay=1)
    names = " ".join(f"{Action(action).name[0]}{hour:.0f}" for action, hour, *_ in steps)
    assert names == "P0 O0 P1 O1 L0 P2 O2 L1 P3 O3 L2 L3"


@pytest.mark.parametrize("offset", [0, 17])
@pytest.mark.parametrize("rows_at_once", [8192, 4])
def test_a_label_meets_the_inputs_of_its_time_and_is_learned_on_arrival(
    tmp_path, monkeypatch, steps, offset, rows_at_once
):
    lab = lab_results(offset)
    labels = write_csv(
        tmp_path / "lab.csv", lab[::-1].rename_columns(["sampled", *lab.column_names[1:]])
    )
    batches = LOG.drop_columns(["y", "station"]).to_batches(rows_at_once)
    log, out = pa.RecordBatchReader.from_batches(batches[0].schema, batches), tmp_path / "out.arrow"
    summary = replay(log, target="y", labels=labels, arrived="arrived", out=out)
    arrivals = dict(
        zip(lab["y"].to_pylist(), (lab["arrived"].cast("int64").to_numpy() / 1e6 - START) / 3600)
    )
    observed = -1
    for action, hour, x, y in steps:
        observed = hour if action == Action.OBSERVE else observed
        if action == Action.LEARN:
            [row] = LOG[int(hour) : int(hour) + 1].to_pylist()
            assert (x, y) == ({"a": row["a"], "b": row["b"]}, row["y"])
            assert hour % 1 == pytest.approx(offset / 3600)
            assert observed < arrivals.pop(y) <= observed + 1 or observed == 299
    assert not arrivals and summary.rows == len(only(steps, Action.OBSERVE)) == 300
    assert read_arrow(out)["y"] == pc.if_else(
        pc.is_in(LOG["time"], lab_results(0)["time"]), LOG["y"], None
    )
    assert len(lab) - 4 <= summary.scored + summary.left_out < len(lab)


def test_labels_at_the_logs_own_times_give_what_one_table_would(tmp_path):
    lab, flags = lab_results(0), ["--target", "y", "--key", "station", "--delay", "6h"]
    merged = LOG.set_column(3, "y", pc.if_else(pc.is_in(LOG["time"], lab["time"]), LOG["y"], None))
    expected, summary = whole(tmp_path, merged, *flags)
    labels = write_arrow(tmp_path / "lab.arrow", lab.drop_columns("arrived"))
    output, joined = whole(tmp_path, LOG.drop_columns("y"), *flags, "--labels", labels)
    assert output == expected and joined["learned"] == summary["learned"]


@pytest.mark.parametrize("key", [[], ["--key", "station"]])
def test_labels_go_on_day_by_day(tmp_path, key):
    labels, log = write_csv(tmp_path / "lab.csv", lab_results()), LOG.drop_columns("y")
    flags = ["--target", "y", "--labels", labels, "--arrived", "arrived", *key]
    expected, summary = whole(tmp_path, log, *flags)
    output, summaries = in_pieces(tmp_path, log, [11, 60, 61, 200], *flags)
    assert output == expected
    assert sum(one["learned"] for one in summaries) == summary["learned"] > 30


def test_a_result_that_turns_up_in_a_later_file_finds_its_inputs(tmp_path):
    lab, log, model = lab_results(), LOG.drop_columns(["y", "station"]), tmp_path / "model"
    options = {"target": "y", "arrived": "arrived", "out": (out := tmp_path / "out.arrow")}
    replay(log, labels=write_csv(tmp_path / "all.csv", lab), **options)
    expected, outputs = read_arrow(out)["prediction"], []
    for start in range(0, 300, 20):
        times = log["time"].to_numpy()[[start, start + 19]]
        arrived = lab["arrived"].to_numpy()
        today = lab.filter((times[0] - HOUR < arrived) & (arrived <= times[1]))
        labels = write_csv(tmp_path / "today.csv", today)
        replay(
            log[start : start + 20], model if start else None, labels=labels, save=model, **options
        )
        outputs += read_arrow(out)["prediction"].to_pylist()
    assert outputs == expected.to_pylist()


def test_labels_that_cannot_be_joined_are_counted_and_a_wrong_date_spoils_none(tmp_path, steps):
    times = LOG["time"].to_numpy().copy()
    times[25] += 10**5 * HOUR
    log = LOG.drop_columns(["y", "station"]).set_column(0, "time", [times])[20:]
    with (
        pytest.warns(UserWarning, match="1 row has a wrong date"),
        pytest.warns(UserWarning, match="3 labels from before"),
    ):
        replay(
            log,
            target="y",
            labels=write_csv(tmp_path / "lab.csv", lab_results().select(["time", "y"])),
        )
    learned = only(steps, Action.LEARN)
    assert len(learned) == 37
    assert all(x["a"] == LOG["a"][int(hour)].as_py() for hour, x, _ in learned)


def zoned(table, name, zone):
    """Times in UTC as text: with this offset or, for "", as a clock in New York shows them."""
    there = dt.datetime.strptime(zone, "%z").tzinfo if zone else ZoneInfo("America/New_York")
    moments = (m.replace(tzinfo=dt.UTC).astimezone(there) for m in table[name].to_pylist())
    text = [f"{moment:%F %T}{zone}" for moment in moments]
    return table.set_column(table.column_names.index(name), name, [text])


@pytest.mark.parametrize(
    ("log_zone", "sample_zone", "arrival_zone"),
    [("", "+02:00", "+02:00"), ("+01:00", "", ""), ("", "", "Z"), ("Z", "", "Z")],
)
def test_times_with_and_without_a_zone_need_one(
    tmp_path, steps, log_zone, sample_zone, arrival_zone
):
    """New York's clocks go forward in the log's eighth hour."""

    def flags(log_zone, sample_zone, arrival_zone):
        log = write_csv(tmp_path / "log.csv", zoned(LOG.drop_columns("y"), "time", log_zone))
        lab = zoned(zoned(lab_results(), "time", sample_zone), "arrived", arrival_zone)
        labels = write_csv(tmp_path / "lab.csv", lab)
        return "replay", log, "--target", "y", "--features", "a", "--labels", labels

    def played(*flags):
        steps.clear()
        assert scores(*flags, "--arrived", "arrived")["problems"] == []
        return [(action, x, str(y)) for action, _, x, y in steps]

    expected = played(*flags("Z", "+02:00", "Z"))
    assert played(*flags("", "", "")) == expected
    mixed, out = flags(log_zone, sample_zone, arrival_zone), tmp_path / "out.csv"
    message = refusal(*mixed, "--arrived", "arrived", "--out", out)
    assert "has a time zone" in message and "--time-zone" in message and not out.exists()
    assert played(*mixed, "--time-zone", "America/New_York") == expected


def test_a_job_takes_a_zone_when_it_needs_one_and_keeps_it(tmp_path):
    log = LOG.drop_columns("y")
    log = log.set_column(0, "time", log["time"].cast(pa.timestamp("us", "UTC")))
    lab, model = lab_results().select(["time", "y"]), tmp_path / "model"
    labels = write_csv(tmp_path / "lab.csv", zoned(lab[:5], "time", "Z"))
    replay(log[:100], target="y", labels=labels, save=model)
    write_csv(labels, zoned(lab, "time", ""))
    with pytest.raises(ValueError, match="the log's time has a time zone and 'time' of the labels"):
        replay(log[:200], model, save=model)
    with pytest.raises(ValueError, match=r"--time-zone must be like .* not 'New York'"):
        replay(log[:200], model, time_zone="New York")
    replay(log[:200], model, time_zone="America/New_York", save=model)
    with pytest.raises(ValueError, match="saved with --time-zone America/New_York"):
        replay(log, model, time_zone="UTC")
    last = replay(log, model).model
    assert last.n_learned + last.n_distrusted == len(lab)
    assert replay(log, model, learn=False).rows == len(log)


@pytest.mark.parametrize("write", [write_csv, write_arrow])
def test_a_result_with_only_a_day_arrives_at_its_end(tmp_path, write):
    lab, log = lab_results(late=1), LOG.drop_columns("y")
    days, outputs = lab["arrived"].cast(pa.date32()), []
    for arrived in (days, [days.to_numpy() + 86400 * SECOND]):
        labels = write(tmp_path / "lab", lab.set_column(3, "arrived", arrived))
        outputs += whole(tmp_path, log, "--target", "y", "--labels", labels, "--arrived", "arrived")
    assert outputs[0] == outputs[2] and not outputs[1]["problems"]


def test_a_result_cannot_arrive_before_its_sample(tmp_path):
    lab, log = lab_results(late=-3), LOG.drop_columns("y")
    flags = ["--target", "y", "--labels", write_csv(tmp_path / "lab.csv", lab)]
    _, summary = whole(tmp_path, log, *flags, "--arrived", "arrived")
    assert summary["learned"] + summary["distrusted"] == 26
    assert "14 labels that arrived before their sample was taken were" in summary["problems"][0]
    _, summary = whole(tmp_path, log, *flags, "--arrived", "arrived", "--delay", "30d")
    assert summary["pending"] == 14 and "wait for --delay" in summary["problems"][0]


def timed(hours):
    return LOG["time"].to_numpy()[0] + (np.asarray(hours) * 3600).astype(int) * SECOND


def lab_run(folder, hours, sampled, *flags):
    """The output and summary, which no cut changes. A row's feature and a label are their hours."""
    log = pa.table({"time": timed(hours), "a": np.asarray(hours, float)})
    lab = write_arrow(folder / "lab.arrow", pa.table({"time": timed(sampled), "y": sampled}))
    flags = "--target", "y", "--labels", lab, "--no-guard", *flags
    expected, summary = whole(folder, log, *flags)
    assert in_pieces(folder, log, [50, 51, 52, 54, 120], *flags)[0] == expected
    return expected, summary


@pytest.mark.parametrize("wrong", [[50], [50, 51], range(50, 90), [50, 51, 60, 61, 62, 130, 131]])
@pytest.mark.parametrize("leap", [24 * 30, 10**5])
def test_wrong_dates_spoil_no_later_label(tmp_path, steps, wrong, leap):
    hours, sampled = np.arange(200), np.arange(1, 198, 5) + 0.25
    hours[list(wrong)] += leap
    output, summary = lab_run(tmp_path, hours, sampled)
    kept = [s for s in sampled if int(s) not in wrong]
    assert {(y, x["a"]) for _, x, y in only(steps, Action.LEARN)} == {(s, int(s)) for s in kept}
    assert output["y"].drop_null().to_pylist() == kept or len(wrong) == 1
    told = {problem: int(problem.split()[0]) for problem in summary["problems"]}
    named = sum(count for problem, count in told.items() if "wrong date" in problem)
    assert named == (len(wrong) if len(wrong) < LASTING_ROWS else 0)
    assert sum(told.values()) - named == len(sampled) - len(kept)


def test_samples_from_outages_are_left_out_and_counted(tmp_path):
    hours, sampled = np.r_[0:51, 81:150, 200:260], np.arange(0, 255, 5) + 0.25
    output, summary = lab_run(tmp_path, hours, sampled)
    kept = [s for s in sampled if int(s) in hours]
    assert output["y"].drop_null().to_pylist() == kept
    assert (summary["learned"], summary["pending"]) == (len(kept), 0)
    assert summary["problems"][0].startswith("16 labels sampled in a gap")
    _, summary = lab_run(tmp_path, hours, sampled, "--stale", "3d")
    assert (summary["learned"], summary["problems"]) == (len(sampled), [])
    assert lab_run(tmp_path, hours, sampled, "--stale", "6h")[1]["learned"] == len(kept) + 2
    assert scores("predict", tmp_path / "whole-log.arrow", "--model", tmp_path / "whole.model")


def test_a_clock_that_was_set_late_hides_no_outage(tmp_path):
    hours = np.r_[-(10**5) : 3 - 10**5, 0:100, 150:200]
    _, summary = lab_run(tmp_path, hours, np.arange(0, 195, 5) + 0.25)
    assert summary["learned"] == 29 and summary["problems"][0].startswith("10 labels sampled in")


@pytest.mark.parametrize("kind", ["at random", "in bursts", "on change"])
def test_an_uneven_log_loses_no_label(tmp_path, kind):
    rng = np.random.default_rng(0)
    gaps = {
        "at random": rng.exponential(1, 400),
        "in bursts": rng.lognormal(0, 2, 400),
        "on change": np.where(np.arange(400) % 40 == 9, rng.uniform(2, 50, 400), 1 / 60),
    }
    hours = np.cumsum(gaps[kind])
    # A first silence that is longer than all before it cannot be told from a wrong date.
    _, summary = lab_run(tmp_path, hours, np.linspace(hours[10], hours[-2], 60))
    assert summary["learned"] == 60
    assert all("from long before" in problem for problem in summary["problems"])
    assert bool(summary["problems"]) == (kind != "at random")


@pytest.mark.parametrize("key", [[], ["--key", "station"]])
def test_a_long_export_gives_what_the_wide_table_would_however_it_is_cut(tmp_path, key):
    wide = LOG if key else LOG.drop_columns("station")
    wide = wide.set_column(3, "y", pc.if_else(np.arange(300) % 3 == 0, None, wide["y"]))
    expected, summary = whole(tmp_path, wide, "--target", "y", "--delay", "2h", *key)
    flags = ["--target", "y", "--delay", "2h", "--long", "tag,value", *key]
    output, pivoted = whole(tmp_path, melted(wide), *flags)
    assert output == expected and pivoted["learned"] == summary["learned"]
    output, summaries = in_pieces(
        tmp_path, melted(wide), [1, 8, 100, 101, 102, 103, 104, 105], *flags
    )
    assert output["prediction"] == expected["prediction"]
    assert sum(one["learned"] for one in summaries) == summary["learned"]


def test_a_target_is_not_known_in_advance(tmp_path):
    flags = "--target", "y", "--horizon", "1h", "--known", "Y"
    assert "'Y' is a target" in refusal("replay", write_arrow(tmp_path / "log", LOG), *flags)


def test_only_the_tags_in_use_must_hold_numbers(tmp_path):
    def export(word, name):
        lines = (
            f"{r['time']},a,{r['a']}\n{r['time']},pump,{word}\n{r['time']},y,{r['y']}\n"
            for r in LOG[:30].to_pylist()
        )
        (tmp_path / name).write_text("time,tag,value\n" + "".join(lines))
        return "replay", tmp_path / name, "--target", "y", "--long", "tag,value", "--features"

    with_words, with_numbers = export("RUNNING", "words.csv"), export(1, "numbers.csv")
    assert scores(*with_words, "a")["rmse"] == scores(*with_numbers, "a")["rmse"]
    assert "row 2, column 'value'" in refusal(*with_words, "a,pump")


@pytest.mark.parametrize("names", ["--target yy", "--target y --features a,yy"])
def test_a_tag_that_never_comes_is_told_with_those_that_do(tmp_path, names):
    log = write_arrow(tmp_path / "log", melted(LOG[:30]))
    flags = "replay", log, "--long", "tag,value", *names.split()
    assert "no tag 'yy'. Its tags are: a, b, y" in refusal(*flags)
    [problem] = scores(*flags, "--save", tmp_path / "model")["problems"]
    assert problem.endswith("yy. Its tags are: a, b, y")


def readings(*triples):
    hours, tags, values = zip(*triples)
    times = LOG["time"].to_numpy()[0] + (np.array(hours) * 3600).astype(int) * SECOND
    return pa.table({"time": times, "tag": tags, "value": np.array(values, float)})


def test_a_grid_holds_features_and_never_a_target_or_a_later_reading(steps):
    log = readings(
        (0, "a", 1), (0.5, "b", 2), (0.7, "y", 9), (1.2, "a", 3), (1.9, "a", 4), (4.5, "a", 5)
    )
    summary = replay(log, target="y", long=["tag", "value"], every="1h", stale="2h")
    assert [(hour, x) for hour, x, _ in only(steps, Action.PREDICT)] == [
        (0, {"a": 1}),
        (1, {"a": 1, "b": 2}),
        (2, {"a": 4, "b": 2}),
        (3, {"a": 4}),
        (5, {"a": 5}),
    ]
    assert only(steps, Action.LEARN) == [(1, {"a": 1, "b": 2}, 9)] and summary.rows == 5


def test_a_value_goes_stale_by_its_own_tags_pace(steps):
    triples = [(h, "y", h) for h in range(100)] + [(h, "fast", 1) for h in range(10)]
    log = readings(*sorted(triples + [(h, "slow", 2) for h in range(0, 50, 10)]))
    replay(log, target="y", long="tag,value")
    seen = only(steps, Action.PREDICT)
    assert max(hour for hour, x, _ in seen if "fast" in x) == 29
    assert all("slow" in x for _, x, _ in seen)


def test_a_long_export_takes_labels_from_a_file_and_numbers_as_tags(tmp_path):
    log = melted(LOG.drop_columns("station").rename_columns(["time", "1", "2", "y"]), "12")
    flags = ["--target", "y", "--long", "tag,value", "--features", "2,1", "--save", tmp_path / "m"]
    labels = write_csv(tmp_path / "lab.csv", lab_results().select(["time", "y"]))
    summary = scores("replay", write_csv(tmp_path / "log.csv", log), *flags, "--labels", labels)
    assert (summary["rows"], summary["scored"] + summary["left_out"]) == (300, 39) and not summary[
        "problems"
    ]
    assert set(BayesianLWR.load(tmp_path / "m").features) == {"1", "2"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--long tag", "two columns"),
        ("--every 1m", "needs --long"),
        ("--long tag,value --every 5", "duration"),
        ("--long tag,value --time none", "--time"),
        ("--known tag", "needs --horizon"),
        ("--horizon 1h --delay 3", "both be"),
        ("--arrived time", "--labels"),
        ("--horizon 1h --known y --long tag,value", "'y' is a target"),
    ],
)
def test_what_cannot_be_joined_is_refused(tmp_path, flags, message):
    log = write_arrow(tmp_path / "log", melted(LOG[:30]).sort_by("tag"))
    assert message in refusal("replay", log, "--target", "y", *flags.split())


def test_a_feed_in_order_of_tag_is_refused():
    with pytest.raises(ValueError, match="a live feed's readings in order of time"):
        replay(live(melted(LOG[:30]).sort_by("tag"), 100), target="y", long="tag,value")


@pytest.mark.parametrize("horizon", ["3h", 3])
def test_a_forecast_has_earlier_inputs_and_the_known_ones(steps, horizon):
    replay(LOG[:20], target="y", features=["a"], horizon=horizon, known=["b"])
    a, b = LOG["a"].to_pylist(), LOG["b"].to_pylist()
    expected = [({"a": a[i - 3]} if i >= 3 else {}) | {"b": b[i]} for i in range(20)]
    assert [x for _, x, _ in only(steps, Action.PREDICT)] == expected
    before_row_10 = steps[: [step[:2] for step in steps].index((Action.PREDICT, 10))]
    assert [hour for hour, *_ in only(before_row_10, Action.LEARN)] == list(range(8))


@pytest.mark.parametrize("key", [None, "station"])
@pytest.mark.parametrize("delay", [None, "2h"])
def test_no_later_value_can_leak_into_a_forecast(tmp_path, monkeypatch, key, delay):
    monkeypatch.setattr(formats, "BATCH_ROWS", 64)

    def forecasts(table):
        out = tmp_path / "out.arrow"
        options = {"features": ["a", "b"], "horizon": "6h", "known": ["b"], "delay": delay}
        replay(table, target="y", key=key, out=out, **options)
        return read_arrow(out).select(["prediction", "lower", "upper"])

    other, later = sensor_log(300, seed=1), np.arange(300) > 200
    changed = LOG
    for at, name in ((1, "a"), (3, "y")):
        changed = changed.set_column(at, name, pc.if_else(later, other[name], LOG[name]))
    ours, theirs = forecasts(LOG), forecasts(changed)
    assert ours[:207] == theirs[:207] and ours[207:215] != theirs[207:215]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(12))
def test_any_joins_of_an_untidy_log_may_be_cut_anywhere(tmp_path, seed):
    rng, n, options = np.random.default_rng(seed), 150, {}
    times = np.datetime64("2024-01-01", "s") + np.cumsum(rng.choice([0, 1, 60, 60, 4000], n))
    times[rng.integers(n)] += rng.choice([0, 10**7, -(10**7)]) * SECOND
    keys, values = rng.choice(list("pqr"), n), pa.array(rng.random(n), mask=rng.random(n) < 0.1)
    log = pa.table({"time": pa.array(times, mask=rng.random(n) < 0.02), "k": keys, "y": values})
    log = log.append_column("tag", [rng.choice(list("aaabby"), n)])
    if seed % 2:
        options = {"long": "tag,y"} | ({"every": "2m"} if seed % 4 == 1 else {})
    sampled = rng.choice(n, 30)
    lab = {
        "time": times[sampled] + rng.choice([0, 17], 30),
        "k": keys[sampled],
        "y": rng.random(30),
    }
    labels = write_arrow(tmp_path / "lab.arrow", pa.table(lab))
    for name, value in {"key": "k", "horizon": "5m", "delay": "20m", "labels": labels}.items():
        options |= {name: value} if rng.random() < 0.5 else {}
    files = {"out": tmp_path / "out.arrow", "save": tmp_path / "model"}
    replay(log, target="y", **options, **files)
    expected, outputs = read_arrow(files["out"]), []
    for start, stop in pairwise([0, *sorted(rng.choice(np.arange(1, n), 3, replace=False)), n]):
        replay(log[start:stop], files["save"] if start else None, "y", **options, **files)
        outputs.append(read_arrow(files["out"]))
    assert pa.concat_tables(outputs).to_pylist() == expected.to_pylist(), options
