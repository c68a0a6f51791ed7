"""Compiling ahead of time: `python -m streamlwr.compile`."""

import subprocess
import sys

from .bayes.priors import NormalGamma
from .kdtree.capacity import EMPTY_TREE, fold_excess
from .local.adaptive.format2 import compile_follow_errors
from .local.adaptive.run import compile_describe
from .local.families.run import compile_family
from .models.basis import BasisRegression
from .models.local import BayesianLWR
from .models.monitor.charts import compile_plot
from .models.monitor.plant.causes import compile_tally
from .models.monitor.shifts import compile_scan
from .models.turns import compile_turns


def compile_all() -> None:
    """Compile and cache all that any model will need, so that no later run has to wait."""
    # The default model's rows take longest, so a second process does the rest meanwhile.
    command = "from streamlwr.compile import _compile_rest; _compile_rest()"
    with subprocess.Popen([sys.executable, "-P", "-c", command]):
        BayesianLWR().learn_one({"x": 0.0}, 0.0)
    _compile_rest()


def _compile_rest() -> None:
    _use(BayesianLWR(bandwidth=1.0))
    _use(BasisRegression(lambda x: [1.0, x["x"]], NormalGamma()))
    compile_family()
    fold_excess(EMPTY_TREE)
    compile_scan()
    compile_plot()
    compile_tally()
    compile_turns()
    compile_describe()
    compile_follow_errors()


def _use(model: BayesianLWR | BasisRegression) -> None:
    model.learn_one({"x": 0.0}, 0.0)
    model.posterior({"x": 0.0})


if __name__ == "__main__":
    compile_all()
