"""Telling a rounded copy of some rows from another source's rows at the same times."""

import numpy as np
import pyarrow as pa

from .by_time import rounded
from .hashes import fingerprints, mixed, places

UNITS = 10.0 ** np.arange(-15, 16)[:, None]  # Of a number's last digit
SINGLE = 1e-6  # The relative error of a number that has been kept in single precision


def are_alike(ours: pa.Table, theirs: pa.Table) -> bool:
    """Whether they share some moments, and have the same values there, but for rounding."""
    _, here, there = np.intersect1d(_moments(ours), _moments(theirs), return_indices=True)
    for name in {*ours.column_names} & {*theirs.column_names} - {"row", "t", "time", "key"}:
        a, b = ours[name].take(here), theirs[name].take(there)
        if a.type == b.type == pa.string() and not a.equals(b):
            return False
        if a.type == b.type == pa.float64() and _differ(a.to_numpy(), b.to_numpy()):
            return False
    return len(here) > 0


def _moments(rows: pa.Table) -> np.ndarray:
    """With each row's place among its ties."""
    own = mixed(rounded(rows["t"].to_numpy()).view(np.uint64) + fingerprints(rows, ("key", "tag")))
    return np.asarray(own + places(own).view(np.uint64))


@np.errstate(over="ignore", invalid="ignore")
def _differ(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether any pair is a whole unit apart, in the last digit of the shorter number."""
    slack, unit = SINGLE * np.abs(a), np.maximum(_last_digit(a), _last_digit(b))
    return bool((np.abs(a - b) >= np.maximum(unit - slack, 2 * slack + UNITS[0])).any())


def _last_digit(values: np.ndarray) -> np.ndarray:
    is_whole = np.abs(np.round(values / UNITS) * UNITS - values) <= SINGLE * np.abs(values)
    return np.where(values == 0, 1.0, (UNITS * is_whole).max(axis=0))
