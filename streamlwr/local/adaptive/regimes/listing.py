"""The regimes as users see them."""

from typing import NamedTuple

from ....numeric.pinning import as_records
from .state import Regimes, is_believed, target_range


class Regime(NamedTuple):
    """One of `BayesianLWR.regimes`: targets far from all others, with a model of their own.

    Attributes
    ----------
    rows, low, high
        How many rows it has, and the range of their targets.
    began
        How many labels the model had had before its first.
    status
        "in force" if it answers by default; "foretold" if it has been predicted though it was not;
        "past" if it may come back; or "distrusted", if its rows count in `n_distrusted`.

    Examples
    --------
    >>> from streamlwr import BayesianLWR
    >>> model = BayesianLWR()
    >>> for i in range(100):
    ...     model.learn_one({"load": i % 7}, -9999 if i == 50 else 2 * (i % 7))
    >>> model.regimes[1]
    Regime(rows=1, low=-9999.0, high=-9999.0, began=50, status='distrusted')
    """

    rows: int
    low: float
    high: float
    began: int
    status: str

    def __str__(self) -> str:
        rows = f"{self.rows:,} row{'s' * (self.rows != 1)}"
        return f"{self.low:.6g} to {self.high:.6g} ({rows}, {self.status})"


def listed(state: Regimes) -> tuple[Regime, ...]:
    regimes, found = as_records(state), []
    for k, summary in enumerate(regimes.summaries):
        status = "foretold" if summary.was_foretold else "past"
        status = "in force" if k == regimes.tally[0].current else status
        status = status if is_believed(regimes, k) else "distrusted"
        found.append(
            Regime(int(summary.rows), *target_range(regimes, k), int(summary.began), status)
        )
    return tuple(regime for regime in found if regime.rows)
