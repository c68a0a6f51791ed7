"""The examples, the docstrings and the manual's code all run."""

import doctest
import importlib
import os
import pkgutil
import re
import runpy
import subprocess
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from helpers import COMMAND, ROOT, WEATHER

import streamlwr

matplotlib.use("Agg")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CLAIMS = {
    "sharpening": lambda v: v["sigmas"] == sorted(v["sigmas"], reverse=True),
    "two_rows": lambda v: v["slopes"]["north"].sigma > 10 * v["slopes"]["east"].sigma,
    "bands": lambda v: (p := v["model"].posterior({"x": 3})).future.sigma > 3 * p.mean.sigma,
    "response_surface": lambda v: np.abs(v["here"] - v["PEAK"]).max() < v["REACH"],
    "campaign": lambda v: (made := v["reactor"](**v["best"]))[0] > 87 and made[1] < 1,
    "hand_span": lambda v: 1.15 in v["model"].coefficients["length"].interval(0.95),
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
def test_a_pages_code_runs_and_its_links_lead_somewhere(page):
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
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
