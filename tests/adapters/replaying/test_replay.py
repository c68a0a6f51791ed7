import csv
import datetime as dt
import io
import logging
import os
import pty
import re
import signal
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import (
    COMMAND,
    ROOT,
    WEATHER,
    command,
    read_arrow,
    refusal,
    rmse,
    scores,
    sensor_log,
    write_arrow,
)
from river import evaluate, metrics

from streamlwr import BayesianLWR
from streamlwr.adapters import TextOptions, iter_arrow, replay
from streamlwr.adapters.cli.terminal import notes_and_errors
from streamlwr.adapters.logs import formats
from streamlwr.inputs.batch import Action
from streamlwr.inputs.frames import batch_of

EWR, RUNS = WEATHER / "EWR.arrow", ROOT / "tests" / "data" / "runs"


@pytest.fixture
def log(tmp_path):
    return write_arrow(tmp_path / "log.arrow", sensor_log(400))


@pytest.mark.parametrize("options", [{}, {"neighbors": 40}])
@pytest.mark.parametrize("delay", [0, 24, dt.timedelta(hours=5.5)])
def test_equals_the_row_by_row_interface(tmp_path, monkeypatch, options, delay):
    monkeypatch.setattr(formats, "BATCH_ROWS", 300)
    table, out = read_arrow(EWR)[:1500], tmp_path / "out.arrow"
    trained = BayesianLWR(**options)
    summary = replay(table, trained, "pressure", delay=delay, out=out)

    model, waiting, expected, labels = BayesianLWR(**options), [], [], []
    left_out = read_arrow(out)["left_out"].to_numpy()
    for i, x in enumerate(table.to_pylist()):
        y, t = x.pop("pressure"), x.pop("time")
        while waiting and (
            waiting[0][0] + delay < i if isinstance(delay, int) else waiting[0][3] + delay <= t
        ):
            old, old_x, old_y, old_t = waiting.pop(0)
            model.learn_one(old_x, old_y, t=old_t)
            labels += [] if left_out[old] else [old_y]
        band = model.predict_one(x, t, with_interval=True)
        answers = model.predict_one(x, t), band.lower, band.upper
        expected.append((*answers, labels[-1], np.mean(labels)) if labels else [np.nan] * 5)
        model.prequential(
            batch_of(pa.Table.from_pylist([x]), None, None, t), np.zeros(1, int), Action.OBSERVE
        )
        waiting += [(i, x, y, t)] * (y is not None)
    for _, old_x, old_y, old_t in waiting:
        model.learn_one(old_x, old_y, t=old_t)

    got, (mu, lower, upper, last, mean) = read_arrow(out), np.array(expected).T
    assert got.column_names == [
        "time",
        "pressure",
        "prediction",
        "lower",
        "upper",
        "surprise",
        "left_out",
    ]
    np.testing.assert_array_equal(got["prediction"], mu)
    np.testing.assert_allclose([got["lower"], got["upper"]], [lower, upper], rtol=1e-6)
    assert got["time"] == table["time"]
    assert trained.predict_dist_one(x) == model.predict_dist_one(x)
    y = table["pressure"].to_numpy()
    known = ~np.isnan(y + mu) & ~left_out
    assert (summary.rows, summary.scored, summary.learned) == (1500, known.sum(), model.n_learned)
    assert summary.coverage == np.mean(((lower <= y) & (y <= upper))[known])
    errors = (
        summary.rmse,
        summary.baselines["last target"]["rmse"],
        summary.baselines["running mean"]["rmse"],
    )
    assert errors == pytest.approx([rmse(values[known], y[known]) for values in (mu, last, mean)])


def test_iter_arrow_feeds_river(log):
    rows = iter_arrow(log, "y", time="time")
    score = evaluate.progressive_val_score(rows, BayesianLWR(), metrics.MAE())
    summary, first = replay(log, BayesianLWR(), target="y"), read_arrow(log)["y"][0].as_py()
    assert summary.scored == 399  # River also scores the first row, as a prediction of 0.
    assert 400 * score.get() - abs(first) == pytest.approx(399 * summary.mae)


def test_rows_before_the_first_label_have_no_prediction_and_no_score(tmp_path):
    assert replay(RUNS / "high_offset.csv", target="y").rmse < 0.1
    summary = replay(
        RUNS / "high_offset.csv", target="y", delay=4, out=(out := tmp_path / "o.arrow")
    )
    assert read_arrow(out)["prediction"].is_null().to_pylist() == [True] * 5 + [False] * 195
    assert max(summary.rmse, *(errors["rmse"] for errors in summary.baselines.values())) < 1.5


@pytest.mark.parametrize("delay", [0, 3])
def test_rows_that_the_guard_suspects_are_left_out_of_the_scores(tmp_path, monkeypatch, delay):
    prequential = BayesianLWR.prequential

    def suspecting(self, batch, rows, actions, level):
        codes = batch.targets[rows[actions == Action.PREDICT]] == -9999
        return prequential(self, batch, rows, actions, level)._replace(suspect=1.0 * codes)

    monkeypatch.setattr(BayesianLWR, "prequential", suspecting)
    table, is_code = sensor_log(200), np.isin(np.arange(200), [120, 121, 150])
    coded = table.set_column(3, "y", [np.where(is_code, -9999, table["y"])])
    log = pa.RecordBatchReader.from_batches(coded.schema, coded.to_batches(11))
    summary = replay(log, target="y", delay=delay, out=(out := tmp_path / "out.arrow"))
    assert read_arrow(out)["left_out"].to_pylist() == is_code.tolist()
    assert (summary.left_out, summary.scored) == (3, 196 - delay)
    assert (summary.learned, summary.distrusted) == (197, 3)
    assert max(summary.rmse, *(errors["rmse"] for errors in summary.baselines.values())) < 1.5


def test_the_real_log(tmp_path):
    features = "hour,humid,wind_dir,wind_speed,precip,pressure,visib"
    summary = scores("replay", EWR, "--target", "temp", "--features", features)
    assert summary["rmse"] < summary["baselines"]["last target"]["rmse"]
    assert summary["coverage"] == pytest.approx(0.95, abs=0.01)
    assert (summary["blanked"], summary["distrusted"]) == (1, 0)  # The wind of 1,048 mph
    scores("replay", EWR, "--target", "wind_speed", "--out", tmp_path / "out.parquet")
    worst = pq.read_table(tmp_path / "out.parquet").sort_by("surprise")
    assert worst["wind_speed"][0].as_py() == pytest.approx(1048, abs=1)


def test_the_summary_is_readable(log):
    result = command("replay", log, "--target", "y", "--confidence-level", 0.8)
    for words in (
        "400 rows",
        "rows per second",
        "RMSE",
        "80% interval",
        "running mean",
        "last target",
    ):
        assert words in result.stdout
    assert "Using 'time' as the time" in result.stderr


def test_a_terminal_gets_a_progress_bar(log):
    ours, theirs = pty.openpty()
    arguments = [COMMAND, "replay", log, "--target", "y"]
    subprocess.run(arguments, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True)
    os.close(theirs)
    shown = b""
    while b"100%" not in shown:
        shown += os.read(ours, 2**16)
    assert b"400 rows" in shown


def test_model_flags_reach_the_model(log, tmp_path):
    flags = [
        "--bandwidth",
        "a=0.2,b=1",
        "--kernel",
        "tricube",
        "--degree",
        2,
        "--half-life",
        "2d12h",
    ]
    scores("replay", log, "--target", "y", *flags, "--save", tmp_path / "model")
    model = BayesianLWR.load(tmp_path / "model")
    assert (model.bandwidth, model.kernel, model.degree) == ({"a": 0.2, "b": 1}, "tricube", 2)
    assert model.half_life == dt.timedelta(hours=60)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "z"], "no column 'z'. Its columns are: time, a, b, y"),
        (["--target", "y", "--features", "a,q"], "no column 'q'"),
        (["--target", "y", "--features", "a,y"], "cannot be a feature"),
        (["--target", "y", "--delay", "soon"], "delay"),
        (["--target", "y", "--confidence-level", "95"], "between 0 and 1"),
        (["--target", "y", "--out", "out.xlsx"], "must end in"),
        (["--target", "y", "--out", "-", "--json"], "standard output"),
        (["--target", "y", "--workers", "2"], "--key"),
        (["--target", "y", "--model", "nowhere"], "nowhere"),
        (["--target", "y", "--save", "no/folder"], "does not exist"),
    ],
)
def test_bad_options_are_named(log, flags, message):
    assert message in refusal("replay", log, *flags)


def test_a_duration_needs_a_time(tmp_path):
    log = write_arrow(tmp_path / "log", sensor_log(9).drop_columns("time"))
    assert "--time" in refusal("replay", log, "--target", "y", "--delay", "2h")


@pytest.mark.parametrize("flag", ["--out", "--save", "--report", "--checkpoint"])
def test_an_input_is_never_overwritten(log, tmp_path, flag):
    before, alias = log.read_bytes(), tmp_path / "alias.arrow"
    alias.symlink_to(log)
    assert "one of the logs" in refusal("replay", log, "--target", "y", flag, alias)
    assert log.read_bytes() == before


def test_a_failed_run_leaves_the_earlier_output(log, tmp_path):
    (out := tmp_path / "out.csv").write_text("earlier")
    (bad := tmp_path / "bad.csv").write_text("time,a,b,y\n2024-06-01,1,ERR,2\n")
    assert "bad.csv" in refusal("replay", log, bad, "--target", "y", "--out", out)
    assert out.read_text() == "earlier" and len(list(tmp_path.iterdir())) == 3


def test_two_days_equal_one_run_and_predict_does_not_learn(tmp_path):
    table, model = sensor_log(600), tmp_path / "model"
    days = [
        write_arrow(tmp_path / f"{i}.arrow", part)
        for i, part in enumerate((table[:300], table[300:]))
    ]
    scores("replay", *days, "--target", "y", "--out", tmp_path / "whole.arrow")
    scores("replay", days[0], "--target", "y", "--save", model)

    before, unlabelled = (
        model.read_bytes(),
        write_arrow(tmp_path / "new", table[300:].drop_columns("y")),
    )
    summary = scores("predict", unlabelled, "--model", model, "--out", tmp_path / "frozen.arrow")
    batch = batch_of(table[300:].select(["a", "b"]), None, None, table["time"][300:])
    steps = np.repeat(np.arange(300), 2), np.tile([Action.PREDICT, Action.OBSERVE], 300)
    expected = (loaded := BayesianLWR.load(model)).prequential(batch, *steps).mu
    assert read_arrow(tmp_path / "frozen.arrow")["prediction"].to_pylist() == expected.tolist()
    runs = [replay(table, loaded, "y", learn=False).rmse for _ in range(2)]
    assert runs[0] == runs[1]
    assert summary["learned"] == 0 and summary["rmse"] is None and model.read_bytes() == before
    assert scores("predict", days[1], "--model", model, "--target", "y")["rmse"] < 0.15

    scores(
        "replay",
        days[1],
        "--target",
        "y",
        "--model",
        model,
        "--save",
        model,
        "--out",
        tmp_path / "second.arrow",
    )
    assert read_arrow(tmp_path / "second.arrow") == read_arrow(tmp_path / "whole.arrow")[300:]


@pytest.mark.parametrize("kind", [pa.string(), pa.binary(), pa.large_binary()])
def test_text_stays_text_in_a_spreadsheet(tmp_path, kind):
    keys = ["=1+1", "@SUM(A1)", "-2", "\tx", "plain"]
    log = write_arrow(
        tmp_path / "log", pa.table({"=key": pa.array(keys, kind), "prediction": [-1.0] * 5})
    )
    scores("replay", log, "--target", "prediction", "--key", "=key", "--out", tmp_path / "out.csv")
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header[:3] == ["'=key", "prediction", "prediction_"]
    assert [row[:2] for row in rows] == [[re.sub("^(?!plain)", "'", key), "-1"] for key in keys]


def test_a_live_pipe_answers_each_batch_as_it_comes():
    table, pipe = sensor_log(30), subprocess.PIPE
    arguments = [COMMAND, "replay", "-", "--target", "y", "--out", "-"]
    with subprocess.Popen(arguments, stdin=pipe, stdout=pipe) as process:
        writer, reader, answers = pa.ipc.new_stream(process.stdin, table.schema), None, []
        for batch in table.to_batches(10):
            writer.write_batch(batch)
            process.stdin.flush()
            reader = reader or pa.ipc.open_stream(process.stdout)
            answers += reader.read_next_batch()["prediction"].to_pylist()
        writer.close()
        process.stdin.close()
        assert len(reader.read_all()) == 0
    assert process.returncode == 0
    error = rmse(answers[1:], table["y"].to_numpy()[1:])
    assert answers[0] is None and error == pytest.approx(replay(table, target="y").rmse)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGHUP, "reader leaves"])
def test_a_stopped_pipe_keeps_its_model(tmp_path, stop):
    table, pipe, saved = sensor_log(30), subprocess.PIPE, tmp_path / "model"
    arguments = [COMMAND, "replay", "-", "--target", "y", "--out", "-", "--save", saved]
    arguments += ["--report", report := tmp_path / "report.html"]
    with subprocess.Popen(arguments, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0) as process:
        writer = pa.ipc.new_stream(process.stdin, table.schema)
        writer.write_table(table[:20])
        pa.ipc.open_stream(io.BufferedReader(process.stdout)).read_next_batch()
        process.stdout.close()
        if stop == "reader leaves":
            writer.write_table(table[20:])
        else:
            process.send_signal(stop)
        assert b"Traceback" not in process.stderr.read()
    rows, status = (30, 0) if stop == "reader leaves" else (20, 130)
    replay(table[:rows], expected := BayesianLWR(), "y")
    assert process.returncode == status and report.exists()
    assert BayesianLWR.load(saved).predict_one({"a": 0.3}) == expected.predict_one({"a": 0.3})


def test_bandwidths_match_columns_in_any_case(log):
    runs = (["--bandwidth", widths] for widths in ("a=0.2,b=0.3", "A=0.2,B=0.3"))
    lower, upper = (scores("replay", log, "--target", "y", *run)["rmse"] for run in runs)
    assert lower == upper


def test_one_wrong_date_does_not_release_later_labels_early():
    hours = np.arange(300.0)
    times = 3600 * np.where(hours == 10, 1e5, hours)
    table = pa.table({"t": times, "y": hours})
    with pytest.warns(UserWarning, match="1 row has a wrong date"):
        summary = replay(table, target="y", time="t", delay="48h", text=TextOptions(time_unit="s"))
    assert summary.baselines["last target"]["mae"] > 40


def test_a_saved_model_finds_its_features_or_says_so(log, tmp_path):
    scores("replay", log, "--target", "y", "--save", model := tmp_path / "model")
    flags = ["--model", model, "--target", "y"]
    upper = write_arrow(tmp_path / "upper", read_arrow(log).rename_columns(["time", "A", "B", "Y"]))
    assert scores("predict", upper, *flags)["rmse"] == scores("predict", log, *flags)["rmse"]
    other = write_arrow(tmp_path / "other", read_arrow(log).rename_columns(["time", "p", "q", "y"]))
    assert "none of the model's features" in refusal("predict", other, *flags)


def test_an_output_is_kept_out_of_the_folder_of_logs(log, tmp_path):
    assert "another folder" in refusal(
        "replay", tmp_path, "--target", "y", "--out", tmp_path / "p.csv"
    )


def test_a_note_is_not_repeated_but_a_warning_is(capsys):
    logger = logging.getLogger("streamlwr")
    with notes_and_errors(resumable=False):
        for log in (logger.info, logger.info, logger.warning, logger.warning):
            log("Compiling." if log == logger.info else "Not learned.")
    assert capsys.readouterr().err == "Compiling.\nNot learned.\nNot learned.\n"
