"""Adding up a replay's errors."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pyarrow as pa

from streamlwr.numeric.jit import Floats

from .fleet import Fleet

PREDICTORS = ("prediction", "running mean", "last target")
# The rows of `row_scores`
ROWS, SCORED, COVERED, SQUARED, ABSOLUTE = 0, 1, 2, slice(3, 6), slice(6, 9)
SCORES = 9


@dataclass
class Summary:
    """What a replay found. A score is None if no row had a target."""

    rows: int
    learned: int  # Rows whose target was handed to the model
    distrusted: int  # Of those, the ones that it took for glitches
    rmse: float | None
    mae: float | None
    coverage: float | None
    confidence_level: float
    baselines: dict[str, dict[str, float | None]]
    rows_per_second: float
    resumed_from: int | None  # None without a checkpoint
    time: str | None  # The column used as the time
    keys: int | None
    problems: list[str]
    fleet: Fleet | None = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "fleet"}

    def __getitem__(self, name: str) -> Any:
        return self.to_dict()[name]


def row_scores(results: pa.Table) -> Floats:
    """[score, row]: what each row adds to the totals."""
    y = results["y"].to_numpy()
    scored = ~np.isnan(y)
    covered = (results["lower"].to_numpy() <= y) & (y <= results["upper"].to_numpy())
    errors = np.array([np.abs(y - results[name].to_numpy()) for name in PREDICTORS])
    errors = np.where(scored, np.minimum(errors, 1e140), 0.0)  # So that their squares add up
    return np.vstack([np.ones(len(y)), scored, covered, errors**2, errors])


def errors_of(totals: Floats) -> dict[str, dict[str, float | None]]:
    """RMSE and MAE by predictor."""
    n = float(totals[SCORED])
    return {
        name: {"rmse": math.sqrt(squared / n) if n else None, "mae": absolute / n if n else None}
        for name, squared, absolute in zip(
            PREDICTORS, totals[SQUARED].tolist(), totals[ABSOLUTE].tolist()
        )
    }


def coverage_of(totals: Floats) -> float | None:
    return float(totals[COVERED] / totals[SCORED]) if totals[SCORED] else None
