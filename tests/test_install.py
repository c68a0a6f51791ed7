import ast
import os
import subprocess
import sys

from helpers import ROOT


def python(code, **environment):
    arguments = [sys.executable, "-c", code]
    return subprocess.run(
        arguments, env=os.environ | environment, check=True, capture_output=True, text=True
    ).stdout


def test_the_first_prediction_loads_nothing_heavy():
    loaded = python(
        "import sys, streamlwr; streamlwr.BayesianLWR().predict_one({}); print(*sys.modules)"
    ).split()
    assert not {"scipy.stats", "pyarrow", "matplotlib", "dask", "streamlwr.adapters"} & set(loaded)


def test_the_model_never_imports_the_adapters():
    for path in (ROOT / "streamlwr").rglob("*.py"):
        imports = [
            n
            for n in ast.walk(ast.parse(path.read_text()))
            if isinstance(n, ast.Import | ast.ImportFrom)
        ]
        assert not any("adapters" in ast.unparse(node) for node in imports), path
