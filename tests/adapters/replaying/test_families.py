"""Replaying counts, pass or fail, and positive targets: the scores and the report."""

import html
import re

import numpy as np
import pyarrow as pa
import pytest
from helpers import command, prequential, read_arrow, refusal, scores, write_arrow

from streamlwr import BayesianLWR
from streamlwr.adapters import replay
from streamlwr.adapters.report.verdicts import on_chances, parts_of


def log_of(rng, family, n=600, level=0.0, slope=1.0):
    a = rng.normal(size=n)
    mean = np.exp(level + slope * a)
    y = {
        "count": rng.poisson(mean),
        "binary": rng.random(n) < mean / (1 + mean),
        "positive": rng.gamma(3, mean / 3),
    }[family]
    return pa.table({"t": np.arange(n), "a": a, "y": y})


def verdicts(path):
    found = re.findall(r'<p class="verdict (\w+)"><b>(\w+)\.</b> (.*?)</p>', path.read_text())
    return {topic: (grade, html.unescape(text)) for grade, topic, text in found}


@pytest.mark.parametrize("family", ["count", "binary", "positive"])
def test_the_log_loss_is_the_models_own(rng, family):
    log = log_of(rng, family)
    summary = replay(log.drop_columns("t"), BayesianLWR(family=family), "y", time="none")
    found = prequential(BayesianLWR(family=family), log["a"].to_numpy(), 1.0 * log["y"].to_numpy())
    assert summary.family == family
    assert summary.log_loss == pytest.approx(found.log_loss[1:].mean())
    assert replay(log, target="y").log_loss is None


def test_late_labels_wait_in_a_saved_job(rng, tmp_path):
    log, model = log_of(rng, "count"), tmp_path / "model.arrow"
    parts = {"all": log, "first": log[:300], "second": log[300:]}
    whole, first, second = (write_arrow(tmp_path / f"{k}.arrow", v) for k, v in parts.items())
    flags = "--target", "y", "--family", "count", "--delay", 20
    one, two = tmp_path / "one.arrow", tmp_path / "two.arrow"
    assert "Log loss" in command("replay", whole, *flags, "--out", one).stdout
    assert scores("replay", first, *flags, "--save", model)["pending"] > 0
    assert scores("replay", second, "--model", model, "--out", two)["family"] == "count"
    assert read_arrow(one)[300:].equals(read_arrow(two))


def test_a_target_outside_the_family_is_refused_as_it_comes(tmp_path):
    (log := tmp_path / "log.csv").write_text("a,faults\n1,2\n2,0\n3,1.5\n")
    flags = "--target", "faults", "--family", "count", "--delay", 5, "--save", tmp_path / "m.arrow"
    assert "row 3: the target 'faults' is 1.5, but family" in refusal("replay", log, *flags)


@pytest.mark.parametrize(("family", "topic"), [("count", "Intervals"), ("binary", "Chances")])
def test_the_report_sees_skill_at_rare_events(rng, tmp_path, family, topic):
    """Though a guess of 0 has a smaller absolute error, and the intervals cover too much."""
    model, page = BayesianLWR(family=family), tmp_path / "report.html"
    model = replay(log_of(rng, family, 2000, -3.5, 1.5), model, "y", time="none").model
    replay(log_of(rng, family, 1500, -3.5, 1.5), model, "y", time="none", learn=False, report=page)
    found = verdicts(page)
    assert found["Skill"][0] == found[topic][0] == "good"
    assert "deviance" in found["Skill"][1] and "Log loss" in page.read_text()


def test_chances_that_are_too_low_are_named(rng):
    chances = rng.uniform(0, 0.2, 3000)
    for factor, grade in ((1, "good"), (2.5, "doubtful")):
        y = 1.0 * (rng.random(3000) < factor * chances)
        table = pa.table({"y": y, "prediction": chances, "lower": 0 * y, "upper": 0 * y + 1})
        assert on_chances(*parts_of(table, 0.95)).grade == grade
