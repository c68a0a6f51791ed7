"""No row or label is learned twice or lost, however a log is cut, repeated or filled in."""

import threading

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from helpers import SEED, refusal, scores, sensor_log, write_arrow
from runs_helpers import live, melted, write_csv

from streamlwr import BayesianLWR
from streamlwr.adapters import replay
from streamlwr.adapters.joins import labels as label_join
from streamlwr.adapters.logs import formats
from streamlwr.adapters.replaying.seen import by_order, ledger
from streamlwr.adapters.replaying.seen.seen import Seen
from streamlwr.inputs.batch import Action

LOG = sensor_log(400, SEED)
DAY = np.datetime64("2024-03-10")


@pytest.fixture(autouse=True)
def in_small_pieces(monkeypatch):
    """So that most rows are packed or thinned out, and files have several tables."""
    monkeypatch.setattr(ledger, "BLOCK", 64)
    monkeypatch.setattr(by_order, "LATEST", 32)
    monkeypatch.setattr(by_order, "SAMPLED", 64)
    monkeypatch.setattr(formats, "BATCH_ROWS", 100)


@pytest.fixture
def learned(monkeypatch):
    """The feature `a` and the label of every row that a model is taught."""
    pairs, prequential = [], BayesianLWR.prequential

    def watched(self, batch, rows, actions, level=None):
        taught = rows[np.broadcast_to(actions, len(rows)) == Action.LEARN]
        inputs = batch.features.get("a", np.full(len(batch.targets), np.nan))
        pairs.extend(zip(np.nan_to_num(inputs[taught], nan=-1), batch.targets[taught]))
        return prequential(self, batch, rows, actions, level)

    monkeypatch.setattr(BayesianLWR, "prequential", watched)
    return pairs


@pytest.fixture
def run(tmp_path):
    """Goes on from its last save."""

    def run(log, **options):
        model = tmp_path / "model"
        start = model if model.exists() else BayesianLWR(bandwidth=0.5)
        return replay(log, start, "y", save=model, **options)

    return run


def pairs_in(table):
    return sorted(zip(table["a"].to_pylist(), table["y"].to_pylist()))


def changed(table, name, values):
    return table.set_column(table.column_names.index(name), name, [values])


def unlabelled(table, is_blank):
    return changed(table, "y", pc.if_else(is_blank, None, table["y"].combine_chunks()))


def coarse(rng, days):
    a, y = 1.0 * rng.integers(0, 2, (2, len(days)))
    return pa.table({"day": DAY + days, "a": a, "y": y})


@pytest.mark.parametrize("trial", range(4))
@pytest.mark.parametrize("form", ["wide", "tied", "long", "by tag"])
def test_any_exports_of_a_log_teach_each_label_once(tmp_path, run, learned, form, trial):
    rng, n = np.random.default_rng([SEED, trial]), 200
    steps = rng.choice([0, 0, 1, 60] if form == "tied" else [1, 60, 60, 61], n)
    times = np.datetime64("2024-01-01", "s") + np.cumsum(steps)
    log = pa.table({"time": times, "a": rng.random(n), "b": rng.random(n), "y": rng.random(n)})
    options = {} if form in ("wide", "tied") else {"long": "tag,value"}
    if trial % 2:
        log, options["key"] = log.append_column("station", [rng.choice(["p", "q"], n)]), "station"

    def export():
        start, stop = np.sort(rng.choice(n + 1, 2, replace=False))
        is_hole = np.isin(times, rng.choice(times, rng.choice([0, 20])))
        is_hole[start] = False
        return unlabelled(log, rng.random(n) < rng.choice([0, 0.3]))[start:stop].filter(
            ~is_hole[start:stop]
        )

    def written(at, table):
        table = table if "long" not in options else melted(table)
        table = table.sort_by("tag") if form == "by tag" else table
        return rng.choice([write_arrow, write_csv])(tmp_path / f"export-{at}", table)

    for tables in [*([export() for _ in range(rng.integers(1, 4))] for _ in range(4)), [log]]:
        files = [written(at, table) for at, table in enumerate(tables)]
        try:
            run(files * rng.integers(1, 3), **options)
        except (
            ValueError
        ) as error:  # Each of two exports has rows of one time that the other lacks.
            assert form == "tied" and "--overlap values" in str(error)
            run(files, overlap="values", **options)
    replay(files, tmp_path / "model")  # The last stamp of a long log waits for a run that ends.
    assert sorted(learned) == pairs_in(log)


@pytest.mark.parametrize("options", [{}, {"horizon": "2h"}, {"long": "tag,value"}])
def test_holes_and_labels_that_are_filled_in_are_learned_with_their_inputs(run, learned, options):
    def formed(table):
        return melted(table) if "long" in options else table

    is_hole, is_late = np.arange(400) % 40 // 5 == 3, np.arange(400) % 40 == 30
    run(formed(unlabelled(LOG, is_late).filter(~is_hole)), **options)
    learned.clear()
    summary = run(formed(LOG), **options)
    inputs = changed(LOG, "a", np.roll(LOG["a"], 2 if "horizon" in options else 0))
    assert sorted(learned) == pairs_in(inputs.filter(is_hole | is_late))
    assert (summary.rows, summary.problems) == (60, [])
    assert run(formed(LOG), **options).rows == 0


def test_late_readings_of_a_target_meet_held_inputs_and_disturb_no_later_row(run, learned):
    slow = changed(LOG, "a", pc.if_else(np.arange(400) % 7 == 0, LOG["a"].combine_chunks(), None))
    is_late = (np.arange(400) % 9 == 0) & (np.arange(400) // 100 == 1)
    for part in (unlabelled(slow, is_late)[:300], slow[70:250], slow[300:]):
        run(melted(part), long="tag,value")
    held = changed(LOG, "a", pc.fill_null_forward(slow["a"].combine_chunks()))
    assert sorted(learned) == pairs_in(held)


def test_a_file_of_earlier_readings_disturbs_no_later_row(run, learned):
    slow = changed(LOG, "a", pc.if_else(np.arange(400) % 7 == 0, LOG["a"].combine_chunks(), None))
    for part in (slow[140:300], slow[:140], slow[300:]):
        run(melted(part), long="tag,value")
    held = changed(LOG, "a", pc.fill_null_forward(slow["a"].combine_chunks()))
    assert sorted(learned) == pairs_in(held)


def test_an_old_lab_result_finds_its_inputs_in_the_log(tmp_path, monkeypatch, run, learned):
    monkeypatch.setattr(label_join, "RECENT_BYTES", 1)
    log, lab = LOG.drop_columns("y"), LOG.select(["time", "y"])
    run(log[:300], labels=write_csv(tmp_path / "lab.csv", lab[::20]))
    summary = run(log, labels=write_csv(tmp_path / "lab.csv", lab[::10]))
    assert sorted(learned) == pairs_in(LOG[::10]) and not summary.problems


def test_a_second_label_of_a_row_is_learned_alone(tmp_path):
    replay(unlabelled(LOG, np.arange(400) < 50), target="y,b", save=(model := tmp_path / "model"))
    counts = {t: s.learned + s.distrusted for t, s in replay(LOG, model).targets.items()}
    assert counts == {"y": 50, "b": 0}


@pytest.mark.parametrize("dropped", [[], ["time"]])
def test_exports_that_overlap_in_one_folder_are_learned_once(tmp_path, learned, dropped):
    for start in (0, 100, 200):
        write_csv(tmp_path / f"{start}.csv", LOG.drop_columns(dropped)[start : start + 200])
    assert scores("replay", tmp_path, "--target", "y")["skipped"] == 200
    assert sorted(learned) == pairs_in(LOG)


@pytest.mark.parametrize("rows_at_once", [1, 1000])
def test_a_feed_that_goes_back_over_its_own_rows_skips_them(run, learned, rows_at_once):
    log = sensor_log(30, SEED).take(np.repeat(range(30), 2))
    log = changed(log, "y", np.arange(60.0)).append_column("station", [["p", "q"] * 30])
    with pytest.warns(UserWarning, match="20 rows of the log repeat an earlier one"):
        run(live(pa.concat_tables([log[:40], log[20:]]), rows_at_once), key="station")
    assert sorted(learned) == pairs_in(log)


@pytest.mark.filterwarnings("ignore:.*repeat an earlier one")
def test_equal_rows_and_reused_times_in_one_file_are_all_learned(run, learned, rng):
    log = coarse(rng, rng.integers(0, 9, 300))
    assert run(log, time="day").rows == 300 and run(log).rows == 0
    assert sorted(learned) == pairs_in(log)


@pytest.mark.parametrize("days", [1, 4])
def test_coarse_rows_of_the_same_days_are_refused_until_a_flag_settles_it(run, learned, rng, days):
    first, second = (coarse(rng, np.arange(n) * days // n) for n in (200, 600))
    run(first, time="day")
    assert run(first).rows == 0
    with pytest.raises(ValueError, match="If all are new, give --overlap none"):
        run(second)
    assert len(learned) == 200
    assert run(second, overlap="none").rows == 600 == len(learned) - 200


def test_another_source_over_the_same_times_is_refused_before_anything_is_learned(run, learned):
    def plant(seed):  # At night every plant reads the same.
        table, night = sensor_log(240, seed), np.arange(240) % 24 < 10
        return pa.table(
            {"time": table["time"]} | {c: pc.if_else(night, 0.0, table[c]) for c in "aby"}
        )

    run(plant(SEED)[200:])
    with pytest.raises(ValueError, match=r"at 2024-03-18 10:00:00, with other values.*lap none"):
        run(plant(SEED + 1), save_every=1)
    assert len(learned) == 40
    assert run(plant(SEED + 1), overlap="none").rows == 240
    assert run(plant(SEED)[200:]).rows == run(plant(SEED + 1)).rows == 0


def test_stations_in_one_folder_are_all_played_with_a_warning(tmp_path):
    for at in range(2):
        write_csv(tmp_path / f"{at}.csv", changed(LOG, "y", np.maximum(np.arange(400.0) * at, 1)))
    summary = scores("replay", tmp_path, "--target", "y", "--bandwidth", 1)
    assert summary["rows"] == 800 and "as another source" in summary["problems"][0]


@pytest.mark.parametrize("long", [[], ["--long", "tag,value"]])
@pytest.mark.parametrize("spelling", [".0f", ".2f", ".3g"])
def test_a_rounded_copy_in_the_same_run_is_refused(tmp_path, learned, spelling, long):
    copy = LOG[290:]
    for name in "aby":
        copy = changed(copy, name, [float(f"{v:{spelling}}") for v in copy[name].to_pylist()])
    logs = [
        write_csv(tmp_path / f"{at}.csv", melted(table) if long else table)
        for at, table in enumerate([LOG[:300], copy])
    ]
    for files in (logs, logs[::-1]):
        assert "--overlap time" in refusal("replay", *files, "--target", "y", *long)
    assert not learned
    scores("replay", *logs, "--target", "y", "--overlap", "time", *long)
    assert sorted(learned) == sorted(pairs_in(LOG[:300]) + pairs_in(copy[10:]))


def test_stations_with_coarse_values_are_no_copies(tmp_path, rng):
    for at in range(2):
        values = {name: np.round(rng.random(60), 1) for name in "ay"}
        write_csv(tmp_path / f"{at}.csv", pa.table({"time": LOG["time"][:60]} | values))
    assert scores("replay", tmp_path, "--target", "y", "--bandwidth", 1)["rows"] == 120


@pytest.mark.parametrize("rows", [[120], range(400)])
def test_values_that_were_corrected_are_refused_until_a_flag_settles_it(tmp_path, run, rows):
    run(LOG[:200])
    log = changed(LOG, "a", LOG["a"].to_numpy() + 0.01 * np.isin(range(400), rows))[100:]
    flags = "replay", write_csv(tmp_path / "log.csv", log), "--model", tmp_path / "model"
    assert "--overlap time" in refusal(*flags)
    assert scores(*flags, "--overlap", "time")["rows"] == 200
    assert scores(*flags, "--overlap", "values")["rows"] == 200 + min(len(rows), 100)
    assert "time, values or none" in refusal(*flags, "--overlap", "all")
    saving = "--save", tmp_path / "model", "--save-every", 9
    assert "could not resume" in refusal(*flags, *saving, "--overlap", "none")


def test_a_run_that_is_stopped_during_its_first_look_learns_nothing(run):
    run(LOG[:20])
    (stop := threading.Event()).set()
    assert run(LOG, stop=stop).rows == 0 and run(LOG).rows == 380


def test_a_feed_that_differs_is_played_with_a_warning(run):
    run(LOG[:20])
    with pytest.warns(UserWarning, match="with other values.*rows that differ were played"):
        assert run(live(sensor_log(20, SEED + 1))).rows == 20


def test_single_precision_and_other_units_of_time_change_no_row(run):
    log = changed(LOG, "time", LOG["time"].to_numpy() + np.arange(400) * np.timedelta64(7, "ms"))
    run(log)
    kinds = {"time": pa.timestamp("ns")} | dict.fromkeys("aby", pa.float32())
    assert run(log.cast(pa.schema(kinds))).rows == 0


def test_a_log_without_a_time_that_was_edited_is_refused(run, learned):
    log = LOG.drop_columns("time")
    run(unlabelled(log, np.arange(400) == 290)[:300])
    with pytest.raises(ValueError, match=r"has no time, and repeats rows.*--overlap values"):
        run(log)
    run(log, overlap="values")
    assert sorted(learned) == pairs_in(log)


def test_idle_rows_without_a_time_are_not_taken_for_old_ones(run):
    run(idle := pa.table({"a": np.zeros(30), "y": np.zeros(30)}))
    with pytest.raises(ValueError, match="by chance"):
        run(idle)
    assert run(idle, overlap="none").rows == 30


def test_a_row_takes_a_few_bytes(monkeypatch):
    monkeypatch.setattr(ledger, "BLOCK", 2**13)
    seen, (a, y) = Seen({}), np.random.default_rng(SEED).random((2, n := 400_000))
    seen.begin("log", None)
    for rows in pa.table({"t": 1.7e9 + np.arange(n), "x:a": a, "y:y": y}).to_batches(8192):
        seen.sift(pa.table(rows))
    assert sum(table.nbytes for table in seen.state().values()) < 3 * n
