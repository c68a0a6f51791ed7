"""The examples, the docstrings and the manual's code all run."""

import doctest
import importlib
import inspect
import os
import pkgutil
import re
import runpy
import subprocess
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import typer
from helpers import COMMAND, ROOT, WEATHER

import streamlwr
from streamlwr import adapters, plot
from streamlwr.adapters.cli.commands import app
from streamlwr.models.decisions import Decisions

matplotlib.use("Agg")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CLAIMS = {
    "sharpening": lambda v: v["sigmas"] == sorted(v["sigmas"], reverse=True),
    "two_rows": lambda v: v["slopes"]["north"].sigma > 10 * v["slopes"]["east"].sigma,
    "bands": lambda v: (p := v["model"].posterior({"x": 3})).future.sigma > 3 * p.mean.sigma,
    "response_surface": lambda v: np.abs(v["here"] - v["PEAK"]).max() < v["REACH"],
    "campaign": lambda v: (made := v["reactor"](**v["best"]))[0] > 87 and made[1] < 1,
    "hand_span": lambda v: 1.15 in v["model"].coefficients["length"].interval(0.95),
    "questions": lambda v: (
        np.std(v["moment"] - v["measured"]) < np.std(v["next_row"] - v["measured"])
        and np.all(v["long_run"] < v["steady"])
    ),
    "explanation": lambda v: v["why"].parts == pytest.approx(v["truth"], abs=0.2),
    "savings": lambda v: np.sum(np.abs(v["savings"] - v["truth"]) < v["margins"]) >= 10,
    "soft_sensor": lambda v: np.std(v["prediction"] - v["purity"][v["last"]]) < 0.15,
    "shape": lambda v: v["errors"][-1] < v["errors"][0] / 4 and v["gaps"][-1] < v["gaps"][0] / 2,
}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "replay_data").symlink_to(WEATHER)


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.stem)
def test_examples_show_what_they_claim(path):
    assert CLAIMS[path.stem](runpy.run_path(str(path)))
    assert Path(f"{path.stem}.png").stat().st_size > 10_000


def test_docstrings():
    names = [module.name for module in pkgutil.walk_packages(streamlwr.__path__, "streamlwr.")]
    results = {name: doctest.testmod(importlib.import_module(name)) for name in names}
    assert sum(result.attempted for result in results.values()) > 50
    assert [name for name, result in results.items() if result.failed] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs(page):
    """Shell blocks are run if they start with our command."""
    text, names = page.read_text(), {}
    path = f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}"
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, names)
        elif language == "csv":
            Path("trials.csv").write_text(code)
        elif language == "sh" and code.startswith("streamlwr"):
            subprocess.run(["sh", "-ec", code], env=os.environ | {"PATH": path}, check=True)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / link if link else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], link


def test_the_reference_names_every_call_and_flag():
    commands = typer.main.get_command(app).commands
    flags = [flag for c in commands.values() for p in c.params for flag in p.opts if flag[0] == "-"]
    own = vars(streamlwr.BayesianLWR) | vars(Decisions)
    members = [name for name in own if name[0] != "_" and name.islower()]
    plots = [name for name, f in vars(plot).items() if inspect.getmodule(f) is plot]
    names = [*streamlwr.__all__, *adapters.__all__, *commands, *flags, *members, *plots]
    words = set(re.findall(r"[\w-]+", (ROOT / "docs" / "reference.md").read_text()))
    assert [name for name in names if name not in words and name[0] != "_"] == []
