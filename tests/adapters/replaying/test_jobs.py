"""A saved model remembers its job, and goes on as one run would."""

import json
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from helpers import DATA, command, read_arrow, refusal, scores, sensor_log, write_arrow
from runs_helpers import in_pieces, whole, write_csv

from streamlwr import BayesianLWR
from streamlwr.adapters import Fleet, replay
from streamlwr.adapters.replaying.seen import by_order, ledger
from streamlwr.saving import container

FORMAT_1 = DATA / "format-1"
LOG = sensor_log(400, keys=["p", "q", None])


@pytest.fixture
def saved(tmp_path):
    log = write_arrow(tmp_path / "monday.arrow", LOG[:200].drop_columns("station"))
    scores("replay", log, "--target", "y", "--delay", "2d", "--save", tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(
    ("dropped", "flags", "grows"),
    [
        ([], "--target y --delay 2d", False),
        ([], "--target y --delay 7 --key station --confidence-level 0.8", True),
        ([], "--target y,b --delay 5h --key station", False),
        ([], "--target y --horizon 3h --known a --delay 90m", True),
        ([], "--target y --time none --delay 3", False),
        (["time"], "--target y --horizon 4 --key station", False),
        (["time"], "--target y --delay 30", True),
    ],
)
def test_any_cuts_give_the_output_of_one_run(tmp_path, dropped, flags, grows):
    table, cuts = LOG.drop_columns(dropped), [1, 24, 25, 190]
    expected, summary = whole(tmp_path, table, *flags.split())
    output, summaries = in_pieces(tmp_path, table, cuts, *flags.split(), grows=grows)
    assert output == expected and len(output) == 400
    assert [one["skipped"] for one in summaries] == [grows * cut for cut in (0, *cuts)]
    assert sum(one["learned"] for one in summaries) == summary["learned"]
    assert summaries[-1]["pending"] == summary["pending"] > 0


def test_labels_that_are_not_due_wait_in_the_file(saved):
    model, found = BayesianLWR.load(saved), scores("inspect", saved)
    assert model.n_learned + model.n_distrusted == 152
    assert (found["pending"], found["rows_read"], found["features"]) == (48, 200, ["a", "b"])
    assert "--target y --features a,b --time time --delay 2d" in command("inspect", saved).stdout


@pytest.mark.parametrize("path", sorted(set(FORMAT_1.glob("*.arrow")) - {*FORMAT_1.glob("*log*")}))
def test_inspect_opens_every_released_file(path):
    assert "format: 1" in command("inspect", path).stdout


def test_the_same_log_again_is_skipped_in_any_format(saved, tmp_path):
    again = write_csv(tmp_path / "again.csv", LOG[:200].select(["y", "b", "a", "time"]))
    summary = scores("replay", again, "--model", saved, "--out", out := tmp_path / "out.arrow")
    assert (summary["skipped"], summary["rows"], summary["learned"]) == (200, 0, 0)
    assert summary["rmse"] is None and not summary["problems"] and not len(read_arrow(out))


@pytest.mark.parametrize("dropped", [[], ["time"]])
def test_exports_that_overlap_are_learned_once_even_when_most_rows_are_forgotten(
    tmp_path, monkeypatch, dropped
):
    monkeypatch.setattr(ledger, "BLOCK", 16)
    monkeypatch.setattr(by_order, "LATEST", 16)
    monkeypatch.setattr(by_order, "SAMPLED", 32)
    table, model = LOG.drop_columns(dropped), tmp_path / "model"
    replay(table[:300], target="y", save=model)
    assert replay(table[:301], model, save=model).skipped == 300
    assert replay(table[77:350], model, save=model).skipped == 301 - 77
    assert replay(table[5:205], model, save=model).rows == 0
    assert scores("inspect", model)["rows_read"] == 350


def test_untimed_rows_that_recur_by_chance_are_not_skipped(tmp_path):
    valve = np.random.default_rng(0).integers(0, 2, 900) * 1.0
    table, model = pa.table({"valve": valve, "y": valve}), tmp_path / "model"
    replay(table[:300], target="y", save=model)
    assert replay(table[300:600], model, save=model).skipped == 0
    assert replay(table, model).skipped == 600


def test_a_growing_log_without_a_time_may_be_cut_among_idle_rows(tmp_path):
    valve = np.random.default_rng(0).integers(0, 2, 300) * 1.0
    valve[140:190] = 0
    table = pa.table({"valve": valve, "y": valve})
    output, _ = in_pieces(tmp_path, table, [150, 155, 170, 172], "--target", "y", grows=True)
    assert output == whole(tmp_path, table, "--target", "y")[0]


def test_a_label_that_was_filled_in_since_is_learned(tmp_path):
    late = pc.if_else(np.arange(400) == 199, None, LOG["y"])
    replay(LOG.set_column(3, "y", late)[:200], target="y", save=(model := tmp_path / "model"))
    summary = replay(LOG, model)
    assert (summary.skipped, summary.rows) == (199, 201)


@pytest.mark.parametrize("start", [0, 150])
def test_an_identical_stretch_is_skipped_however_many_labels_were_filled_in(tmp_path, start):
    late = pc.if_else(np.arange(400) >= 200, None, LOG["y"])
    replay(LOG.set_column(3, "y", late)[:300], target="y", save=(model := tmp_path / "model"))
    summary = replay(LOG[start:], model)
    assert (summary.skipped, summary.rows, summary.problems) == (200 - start, 200, [])


def test_only_the_jobs_columns_are_used(saved, tmp_path):
    plain = LOG[200:].drop_columns("station")
    wider = plain.append_column("leak", plain["y"]).append_column("odd", [[[1]] * 200])
    assert replay(wider, saved).rmse == replay(plain, saved).rmse
    with pytest.warns(UserWarning, match="no values of: b"):
        assert replay(plain.drop_columns("b"), saved).rows == 200


@pytest.mark.parametrize(
    "flags",
    [
        "--target a",
        "--features a",
        "--delay 0",
        "--key station",
        "--time none",
        "--horizon 1h",
        "--degree 2",
    ],
)
def test_a_flag_that_contradicts_the_job_is_refused_by_name(saved, tmp_path, flags):
    log = write_arrow(tmp_path / "log", LOG[200:])
    assert f"leave out {flags.split()[0]}" in refusal(
        "replay", log, "--model", saved, *flags.split()
    )


def test_a_new_job_keeps_only_the_model(saved, tmp_path):
    flags = ["--model", saved, "--new-job", "--target", "y", "--key", "station", "--save", saved]
    summary = scores("replay", write_arrow(tmp_path / "log", LOG[200:]), *flags)
    assert (summary["keys"], summary["pending"]) == (3, 0)
    assert all(model.n_learned > 152 for model in Fleet.load(saved).values())


def test_flags_that_agree_with_the_job_are_taken(saved, tmp_path):
    flags = ["--target", "Y", "--features", "b", "--features", "a", "--delay", "48h", "--degree", 1]
    assert (
        scores("replay", write_arrow(tmp_path / "log", LOG), "--model", saved, *flags)["rows"]
        == 200
    )


def test_the_way_of_reading_text_is_remembered(tmp_path):
    (first := tmp_path / "1.csv").write_text(
        "when;a;line;y\n31/01/2024;ERR;x;2\n31/01/2024;1;z;3\n"
    )
    (second := tmp_path / "2.csv").write_text("when;a;line;y\n01/02/2024;ERR;7;4\n")
    scores("replay", first, "--target", "y", "--missing", "ERR", "--save", model := tmp_path / "m")
    scores("replay", second, "--model", model, "--out", out := tmp_path / "out.csv")
    assert "2024-02-01" in out.read_text()
    assert "leave out --date-order" in refusal(
        "replay", second, "--model", model, "--date-order", "mdy"
    )


def test_a_model_without_a_job_works_with_flags(tmp_path):
    replay(LOG[:200], model := BayesianLWR(), "y", features=["a", "b"])
    model.save(path := tmp_path / "model")
    log = write_arrow(tmp_path / "log", LOG[200:].append_column("leak", LOG["y"][200:]))
    assert "--target" in refusal("replay", log, "--model", path)
    assert scores("replay", log, "--model", path, "--target", "y", "--save", path)["scored"] == 200
    assert BayesianLWR.load(path).features == ("a", "b")


def test_predict_needs_no_labels_and_no_time_and_skips_nothing(saved, tmp_path):
    out = tmp_path / "out.arrow"
    for columns in (["time", "a", "b", "y"], ["time", "a", "b"], ["a", "b"]):
        log = write_arrow(tmp_path / "log", LOG.select(columns))
        summary = scores("predict", log, "--model", saved, "--out", out)
        assert (summary["rows"], summary["learned"]) == (400, 0)
        assert (summary["rmse"] is None) == ("y" not in columns)
        assert np.abs(read_arrow(out)["prediction"].to_numpy() - LOG["y"].to_numpy()).mean() < 0.3


def test_predict_takes_a_key_only_for_a_fleet(saved, tmp_path):
    log = write_arrow(tmp_path / "log", LOG.append_column("site", LOG["station"]))
    assert "leave out --key" in refusal("predict", log, "--model", saved, "--key", "station")
    replay(LOG, target="y", key="station", save=saved)
    assert scores("predict", log, "--model", saved, "--key", "site")["keys"] == 3


def test_a_log_without_a_time_is_clocked_by_its_rows(tmp_path, monkeypatch):
    times, prequential = [], BayesianLWR.prequential

    def watched(self, batch, *others):
        times.append(batch.times.tolist())
        return prequential(self, batch, *others)

    monkeypatch.setattr(BayesianLWR, "prequential", watched)
    untimed, model = LOG.drop_columns("time"), tmp_path / "model"
    log = write_arrow(tmp_path / "log", untimed[:3])
    assert "row number" in command("replay", log, "--target", "y", "--save", model).stderr
    replay(untimed[3:5], model)
    assert times[-1] == [3, 4]
    replay(untimed[:3], in_memory := BayesianLWR(), "y")
    replay(untimed[3:5], in_memory, "y")
    assert times[-1] == [3, 4]
    assert replay(LOG[:2], target="y", time="none").time is None and np.isnan(times[-1]).all()


@pytest.mark.parametrize("write", [write_csv, write_arrow])
def test_save_replaces_no_file_of_another_kind(tmp_path, write):
    log, other = write_arrow(tmp_path / "log", LOG[:30]), write(tmp_path / "other", LOG)
    before = other.read_bytes()
    assert "will not replace" in refusal("replay", log, "--target", "y", "--save", other)
    assert other.read_bytes() == before
    other.write_bytes(b"")  # As mktemp leaves it
    assert scores("replay", log, "--target", "y", "--save", other)["rows"] == 30


@pytest.mark.parametrize("flags", [(), ("--save-every", 100)])
def test_a_run_reads_the_file_that_it_goes_on_from_once(saved, tmp_path, monkeypatch, flags):
    paths, read = [], container.read
    monkeypatch.setattr(container, "read", lambda path, *k: paths.append(path) or read(path, *k))
    scores("replay", tmp_path / "monday.arrow", "--model", saved, "--save", saved, *flags)
    assert paths == [saved]


def test_a_trained_job_is_replaced_with_a_word(saved, tmp_path):
    def told(*flags):
        result = command("replay", tmp_path / "monday.arrow", *flags, "--save", saved)
        assert result.exit_code == 0
        return result.stderr

    (other := tmp_path / "other").write_bytes(saved.read_bytes())
    assert "will replace" not in told("--model", saved)
    assert "model of y, which a fresh one will replace" in told("--target", "b")
    assert "model of b, which another one will replace" in told("--model", other)


@pytest.mark.parametrize("flag", ["--out", "--save", "--report"])
def test_a_file_that_cannot_be_replaced_loses_nothing(tmp_path, monkeypatch, flag):
    files = {"--out": "out.csv", "--save": "model.lwr", "--report": "report.html"}
    BayesianLWR().save(locked := tmp_path / files[flag])
    before = locked.read_bytes()
    replace = os.replace

    def as_on_windows(source, target):
        if Path(target) == locked:
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    flags = [word for name, file in files.items() for word in (name, tmp_path / file)]
    result = command("replay", write_arrow(tmp_path / "log", LOG[:30]), "--target", "y", *flags)
    spare = locked.with_suffix(f".new{locked.suffix}")
    assert result.exit_code == 1 and str(spare) in result.stderr
    assert locked.read_bytes() == before
    spare.rename(locked)
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 31
    assert (
        BayesianLWR.load(tmp_path / "model.lwr").n_learned
        and "<h1>" in (tmp_path / "report.html").read_text()
    )


@pytest.mark.parametrize("key", [None, "station"])
def test_several_targets_each_get_what_they_would_alone(tmp_path, key):
    flags = ["--delay", 2, *(["--key", key] if key else [])]
    output, summary = whole(tmp_path, LOG, "--target", "y", "--target", "b", *flags)
    log, model = tmp_path / "whole-log.arrow", tmp_path / "whole.model"
    assert summary["learned"] == sum(one["learned"] for one in summary["targets"].values())
    assert list(scores("predict", log, "--model", model)["targets"]) == ["y", "b"]
    assert "target b:" in command("inspect", model).stdout
    for target, other in ("yb", "by"):
        alone, own = whole(tmp_path, LOG.drop_columns(other), "--target", target, *flags)
        assert summary["targets"][target]["rmse"] == own["rmse"]
        for column in ("prediction", "lower", "upper", "surprise", "left_out"):
            assert output[f"{target}_{column}"] == alone[column]
    assert not key or set(Fleet.load(model)) == {"p", "q", None}


def test_a_target_is_a_feature_of_another_only_if_named(tmp_path):
    table = LOG.rename_columns(["time", "a", "Strain, ppm", "y", "station"])
    targets, report = ["y", "Strain, ppm"], tmp_path / "report.html"
    summary = replay(table, target="y,Strain, ppm", features=["a", *targets], report=report)
    assert [set(summary.targets[t].model.features) for t in targets] == [
        {"a", targets[1]},
        {"a", "y"},
    ]
    assert report.read_text().count("<article") == 2
    assert json.loads(json.dumps(summary.to_dict()))["rmse"] is None
