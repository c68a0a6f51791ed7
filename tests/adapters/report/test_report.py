import re
import sys

import numpy as np
import pyarrow as pa
import pytest
import scipy
from helpers import WEATHER, fitted, frame, refusal, scores, sensor_log, write_arrow

from streamlwr import BayesianLWR, plot
from streamlwr.adapters import replay
from streamlwr.adapters.report.charts import broken_at_pauses
from streamlwr.adapters.report.effects import effects
from streamlwr.adapters.report.sample import BUCKETS, Buckets, Sample
from streamlwr.adapters.report.statistics import Followed
from streamlwr.inputs.frames import batch_of


def test_the_page_tells_the_story_of_the_real_log(tmp_path):
    summary = scores(
        "replay", WEATHER, "--target", "visib", "--key", "station", "--report", tmp_path / "r.html"
    )
    page = (tmp_path / "r.html").read_text()
    for words in (
        f"{summary['coverage']:.1%}",
        "humid",
        "1048",
        "was taken as unknown",
        "wind_gust is unknown",
        "LGA",
    ):
        assert words in page
    assert page.count("data:image/png") >= 5 and len(page) < 1.5e6
    assert not re.search(r'(src|href)="(?!data:)|<script', page)


def test_names_and_keys_stay_text(tmp_path):
    evil = "<script>alert(1)</script> $\\frac{$ {{ 7*7 }}"
    table = sensor_log(300, keys=[evil, "b"]).rename_columns([f"{c}{evil}" for c in "tabyk"])
    replay(table, target=f"y{evil}", key=f"k{evil}", report=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert (
        "<script" not in page
        and "&lt;script&gt;alert(1)&lt;/script&gt; $\\frac{$ {{ 7*7 }}" in page
    )


@pytest.mark.parametrize("y", [[1.0], [None, None], [0.0] * 50, [1.0] * 40 + [1.7e308] + [2.0] * 9])
def test_degenerate_logs_get_a_page(tmp_path, y):
    replay(pa.table({"y": pa.array(y, pa.float64())}), target="y", report=tmp_path / "r.html")
    assert "Problems in the data" in (tmp_path / "r.html").read_text()


def test_effects_rank_the_features(rng):
    X = rng.normal(size=(2000, 3))
    model = fitted(X, X @ [1, -4, 0] + rng.normal(0, 0.1, 2000))
    first, second, third = effects([(model, batch_of(frame(X), None, None, None))])
    assert [first.name, second.name, third.name] == ["b", "a", "c"]
    assert (first.size, first.slopes[1]) == pytest.approx((4 * 2 / np.pi**0.5, -4), rel=0.15)


def test_an_effect_is_a_real_change_however_steep_the_slopes(rng):
    hour = rng.uniform(0, 24, 3000)
    y = np.sin(hour) + rng.normal(0, 0.05, 3000)
    [effect] = effects([(fitted(hour, y), batch_of(frame(hour), None, None, None))])
    assert effect.size == pytest.approx(np.abs(y - rng.permutation(y)).mean(), rel=0.15)


def page_of(tmp_path, table, **options):
    replay(table, report=tmp_path / "r.html", **{"target": "y"} | options)
    page = (tmp_path / "r.html").read_text()
    return page, {topic: grade for grade, topic in re.findall(r'"verdict (\w+)"><b>(\w+)', page)}


def with_column(table, name, values):
    return table.set_column(table.column_names.index(name), name, [values])


def test_a_healthy_log_is_green_with_no_gap_and_no_warm_up_surprise(tmp_path):
    page, grades = page_of(tmp_path, sensor_log(1500), delay="2h")
    assert grades == dict.fromkeys(("Skill", "Intervals", "Relation"), "good")
    assert "gap between" not in page and re.search(r"--delay</code>.*>2h<", page)
    listed = re.findall(r'<tr><td>([\d,]+)</td><td class="left">2024', page)
    assert all(int(row.replace(",", "")) > 30 for row in listed)


def test_drift_a_gap_glitches_and_new_inputs_are_all_told(tmp_path):
    log, rows = sensor_log(1500), np.arange(1500)
    b = log["b"].to_numpy() + 0.5 * (rows > 1200)
    y = log["y"].to_numpy() + 0.5 * (rows > 1200) + rows / 1500
    y[700], b[800] = -9999, 9.9e37
    log = with_column(with_column(log, "y", y), "b", b).filter((rows < 900) | (rows > 970))
    page, grades = page_of(tmp_path, log)
    assert (
        grades["Relation"] == "bad" and "The process has changed" in page and "still open" in page
    )
    assert re.search(r"left their known range.*<td>b</td>", page, re.DOTALL)
    for words in ("glitch: 701 (-9999)", "1 cell blanked", "gap between rows is 3 days"):
        assert words in page


@pytest.mark.parametrize("signal", [0.0, 0.4])
def test_a_nearly_useless_model_is_not_green(tmp_path, rng, signal):
    a = rng.normal(size=1500)
    _, grades = page_of(tmp_path, pa.table({"a": a, "y": signal * a + rng.normal(size=1500)}))
    assert grades["Skill"] == ("doubtful" if signal else "bad")


def test_intervals_that_fail_in_part_of_the_range_are_not_green(tmp_path, rng):
    a = rng.random(2000)
    log = pa.table({"a": a, "y": 10 * a + rng.normal(size=2000) * np.where(a > 0.8, 0.4, 0.2)})
    page, grades = page_of(tmp_path, log, model=BayesianLWR(bandwidth=5.0))
    assert grades["Intervals"] == "doubtful" and "where it predicts" in page


def test_a_soft_sensor_shows_its_response(tmp_path, rng):
    feed = np.repeat(rng.normal(size=300), 10)
    y = scipy.signal.lfilter([0] * 6 + [1.0], [1, -0.5], feed) + rng.normal(0, 0.1, 3000)
    page, _ = page_of(
        tmp_path, pa.table({"进料": feed, "y": np.where(rng.random(3000) < 0.2, y, None)})
    )
    gain, dead_time = re.search(r"进料</b>.*gain ([\d.]+).*\ndead time (\d+) rows", page).groups()
    assert float(gain) == pytest.approx(2, abs=0.3) and abs(int(dead_time) - 6) <= 2


def test_rare_labels_stay_in_view():
    followed = Followed()
    for part in np.array_split(np.arange(9000.0), 7):
        followed.add_traces(np.where(part % 500 == 0, part, np.nan) * np.ones((7, 1)))
    assert np.count_nonzero(~np.isnan(followed.recent[2])) == 12


def test_a_fleet_names_its_weak_and_its_changed_keys(tmp_path, rng):
    log = sensor_log(1800, keys=["fine", "noise", "leak"])
    key, y = log["station"].to_numpy(), log["y"].to_numpy()
    y = np.where(
        key == "noise", rng.normal(size=1800), y + (key == "leak") * (np.arange(1800) > 1200)
    )
    page, grades = page_of(tmp_path, with_column(log, "y", y), key="station")
    assert (grades["Keys"], grades["Relation"]) == ("doubtful", "bad")
    assert "narrow intervals: noise." in page and "Signed error for leak" in page


def test_predicting_far_from_what_was_learned_is_not_green(tmp_path):
    log = sensor_log(600)
    model, far = (
        replay(log, target="y", time="none", features=["a", "b"]).model,
        log["a"].to_numpy() + 3,
    )
    options = {"model": model, "learn": False, "time": "none", "features": ["a", "b"]}
    assert "Inputs" not in page_of(tmp_path, log, **options)[1]
    assert page_of(tmp_path, with_column(log, "a", far), **options)[1]["Inputs"] == "doubtful"


def test_a_sample_is_bounded_even_and_the_same_however_the_rows_come():
    rows, samples = pa.table({"row": np.arange(240_000)}), (Sample(1000), Sample(1000))
    for sample, size in zip(samples, (300, 100_000)):
        for start in range(0, len(rows), size):
            sample.add(rows[start : start + size])
    kept = samples[0].table()["row"].to_numpy()
    assert samples[0].table() == samples[1].table() and len(kept) == pytest.approx(1000, abs=5)
    assert np.diff(kept).max() < 1000 and len(set(kept % 24)) == 24


def test_buckets_stay_bounded():
    buckets = Buckets(1)
    for part in np.array_split(np.arange(2.0**20), 77):
        buckets.add(part[None])
    [means] = buckets.means()
    assert len(means) <= BUCKETS and np.array_equal(
        means, np.arange(2**20).reshape(len(means), -1).mean(axis=1)
    )


@pytest.mark.parametrize(
    ("module", "extra", "flag"),
    [("jinja2", "plot", "--report"), ("distributed", "dask", "--workers")],
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, module, extra, flag):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.chdir(tmp_path)
    log = write_arrow(tmp_path / "log", sensor_log(9, keys=["k"]))
    assert f'pip install ".[{extra}]"' in refusal(
        "replay", log, "--target", "y", "--key", "station", flag, 2
    )


def test_plots_take_and_return_axes(rng):
    from matplotlib.figure import Figure

    X = rng.random((200, 2))
    model, (left, middle, right) = fitted(X, X.sum(axis=1)), Figure().subplots(1, 3)
    assert plot.slice(model, "a", (0, 1), {"b": 0.5}, ax=left) is left
    assert (
        left.lines[0].get_ydata()[80] == pytest.approx(1, abs=0.01) and len(left.collections) == 2
    )
    assert plot.surface(model, {"a": (0, 1), "b": (0, 1)}, ax=middle).get_ylabel() == "b"
    values, heights = plot.density(model.posterior({"a": 0.5}).future, ax=right).lines[0].get_data()
    assert np.trapezoid(heights, values) == pytest.approx(0.99, abs=0.002)


def test_the_page_explains_only_what_it_shows(tmp_path):
    table = sensor_log(900)
    y = table["y"].to_numpy().copy()
    y[100::40] = -9999
    replay(table.set_column(3, "y", [y]), target="y", report=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "Step responses" in page and "dashed line" not in page
    assert "(in brackets) looked like a glitch: 101 (-9999)" in page and "…</li>" in page


def test_no_line_crosses_a_pause():
    traces = np.array([[0, 1, 2, 3, 4], [0, 1, 2, 500, 501], [5, 6, 7, 8, 9]], float)
    assert np.array_equal(broken_at_pauses(traces)[2], [5, 6, 7, np.nan, 8, 9], equal_nan=True)
