"""Compiling ahead of time: `python -m streamlwr.compile`."""

from .bayes.priors import NormalGamma
from .kdtree.capacity import EMPTY_TREE, fold_excess
from .models.basis import BasisRegression
from .models.local import BayesianLWR
from .models.monitor.shifts import compile_scan


def compile_all() -> None:
    """Compile and cache all that any model will need, so that no later run has to wait."""
    models = BayesianLWR(), BayesianLWR(bandwidth=1.0), BasisRegression(_line, NormalGamma())
    for model in models:
        model.learn_one({"x": 0.0}, 0.0)
        model.posterior({"x": 0.0})
    fold_excess(EMPTY_TREE)
    compile_scan()


def _line(x: dict[str, float]) -> list[float]:
    return [1.0, x["x"]]


if __name__ == "__main__":
    compile_all()
