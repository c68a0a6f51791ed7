"""The text of `debug_one`."""

import sys

import numpy as np

from ..bayes.posterior import Posterior
from ..local.adaptive.regimes.listing import Regime
from ..local.engine import Engine

NEAREST = 5


def debug_text(
    engine: Engine, posterior: Posterior, regimes: tuple[Regime, ...], level: float
) -> str:
    band, tree = posterior.future.interval(level), engine.answering_tree
    metric = tree.metric
    lines = [
        f"prediction  {posterior.future.mu:.6g}",
        f"interval    {band.lower:.6g} to {band.upper:.6g}, at {100 * level:g}%",
        f"noise sd    {posterior.noise.quantile(0.5):.4g}",
        f"support     {posterior.support:.4g} of {engine.arrivals} rows",
        *(f"regime      {regime}" for regime in regimes if len(regimes) > 1),
        "",
    ]
    names = [str(column.name) for column in engine.schema.columns]
    table = [["feature", "value", "scale", "slope", "± sd"]]
    for at, name in enumerate(names, 1):
        row = [
            name,
            f"{posterior._origin[at]:.6g}",
            f"{metric[at] ** -0.5:.4g}" if metric[at] else "-",
        ]
        if engine.schema.degree:
            slope = posterior.coefficients.along(np.eye(len(posterior.coefficients.names))[at])
            row += [f"{slope.mu:.4g}", f"{slope.sigma:.2g}"]
        table.append([*row, "-", "-"][:5])
    nearest = [[f"{value:.6g}" for value in row] for row in _nearest(engine, posterior._origin)]
    return "\n".join(
        [*lines, *_align(table), "", "nearest rows", *_align([["y", *names], *nearest])]
    )


def _nearest(engine: Engine, query: np.ndarray) -> np.ndarray:
    """With their targets as they were given, and not on a log scale."""
    tree = engine.answering_tree
    k = [each is tree for each in engine.trees].index(True)
    rows = engine.latest_rows(k, sys.maxsize).values
    rows[:, 0] = engine.given_targets(rows[:, 0])
    with np.errstate(over="ignore"):
        distances = (rows[:, 1:] - query[1:]) ** 2 @ tree.metric[1:]
    return np.asarray(rows[np.argsort(distances)[:NEAREST]])


def _align(table: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table)]
    return ["  ".join(cell.rjust(width) for cell, width in zip(row, widths)) for row in table]
