"""Which features a trained model leans on, from its posteriors at rows that it has kept."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamlwr.kdtree.capacity import raw_rows
from streamlwr.models.local import BayesianLWR

QUERIES = 60


class Effect(NamedTuple):
    name: str
    size: float  # How far the target typically moves when the feature moves by its own spread
    slopes: list[float]  # The 10%, 50% and 90% points of the local slopes; empty for a category


def effects(models: Iterable[BayesianLWR], queries: int = QUERIES) -> list[Effect]:
    """The largest first."""
    sizes, slopes = defaultdict(list), defaultdict(list)
    for model in models:
        rows, columns = raw_rows(model._engine.tree)[:, 1:], model._engine.schema.columns
        if not len(rows) or not model.degree:
            continue
        centre, spread = rows.mean(axis=0), rows.std(axis=0)
        for row in rows[np.linspace(0, len(rows) - 1, min(queries, len(rows))).astype(int)]:
            x = {c.feature: value for c, value in zip(columns, row.tolist()) if c.numeric}
            x |= {c.feature: c.category for c, v in zip(columns, row) if c.category and v == 1}
            for column, value in zip(columns, row):
                if column.kind == "absent" and value == 1:
                    del x[column.feature]
            fit, shifts = model.posterior(x).coefficients.mu[1:], defaultdict[str, float](float)
            for at, column in enumerate(columns):
                if column.numeric and column.feature in x:
                    slopes[str(column.feature)].append(fit[at])
                    sizes[str(column.feature)].append(abs(fit[at]) * spread[at])
                elif column.kind == "category":
                    shifts[str(column.feature)] += fit[at] * (row[at] - centre[at])
            for name, shift in shifts.items():
                sizes[name].append(abs(shift))
    found = [
        Effect(
            name,
            float(np.mean(values)),
            np.quantile(slopes[name], [0.1, 0.5, 0.9]).tolist() if slopes[name] else [],
        )
        for name, values in sizes.items()
    ]
    return sorted(found, key=lambda effect: -effect.size)
