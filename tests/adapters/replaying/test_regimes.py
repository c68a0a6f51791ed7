"""Replay of logs with glitches and regimes."""

import numpy as np
import pyarrow as pa
import pytest
from helpers import DATA, command, read_arrow, scores, write_arrow
from runs_helpers import live

from streamlwr.adapters import replay


def test_dropouts_to_zero_are_as_if_missing():
    log = DATA / "runs" / "zero_dropouts.csv"
    ours, told = (
        scores("replay", log, "--target", "y", *flags) for flags in ((), ("--missing", "0"))
    )
    assert ours["left_out"] == ours["distrusted"] == 16
    assert ours["rmse"] == pytest.approx(told["rmse"], rel=0.05)


def test_a_first_code_does_not_make_noise_look_predictable(tmp_path):
    log, report = DATA / "runs" / "code_first_pure_noise.csv", tmp_path / "report.html"
    summary = scores("replay", log, "--target", "y", "--report", report)
    assert summary["left_out"] == 1 and "Do not rely on it" in report.read_text()


def test_a_regime_is_announced_and_inspected_and_a_burst_leaves_the_baseline(rng, tmp_path):
    y = rng.normal(size=1500)
    y[300:320] += 1e6
    y[1200:] += 500
    log = write_arrow(tmp_path / "log.arrow", pa.table({"a": rng.random(1500), "y": y}))
    model, out = tmp_path / "model.arrow", tmp_path / "out.arrow"
    result = command("replay", log, "--target", "y", "--save", model, "--out", out)
    assert "A regime of 'y' began at its label 1,201" in result.stderr
    assert np.flatnonzero(read_arrow(out)["left_out"]).tolist() == [
        *range(300, 304),
        *range(1200, 1204),
    ]
    shown = command("inspect", model).stdout
    assert "(20 rows, distrusted)" in shown and "(300 rows, in force)" in shown


def test_a_regime_is_announced_once_among_lone_rows(rng, caplog):
    caplog.set_level("INFO", "streamlwr")
    y = rng.normal(size=260) + 500 * (np.arange(260) >= 200)
    replay(live(pa.table({"a": rng.random(260), "y": y})), target="y")
    assert caplog.text.count("A regime of") == caplog.text.count("began at its label 201") == 1
