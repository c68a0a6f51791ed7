import re
import sys

import numpy as np
import pyarrow as pa
import pytest
from helpers import WEATHER, fitted, refusal, scores, sensor_log, write_arrow

from streamlwr import plot
from streamlwr.adapters import replay
from streamlwr.adapters.report.effects import effects
from streamlwr.adapters.report.statistics import BUCKETS, Buckets


def test_the_page_tells_the_story_of_the_real_log(tmp_path):
    summary = scores(
        "replay", WEATHER, "--target", "visib", "--key", "station", "--report", tmp_path / "r.html"
    )
    page = (tmp_path / "r.html").read_text()
    for words in (
        f"{summary['coverage']:.1%}",
        "humid",
        "1048",
        "taken for a glitch",
        "wind_gust is unknown",
        "LGA",
    ):
        assert words in page
    assert page.count("data:image/png") == 4 and len(page) < 1.5e6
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
    first, second, third = effects([fitted(X, X @ [1, -4, 0] + rng.normal(0, 0.1, 2000))])
    assert [first.name, second.name, third.name] == ["b", "a", "c"]
    assert (first.size, first.slopes[1]) == pytest.approx((4, -4), abs=0.2)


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
