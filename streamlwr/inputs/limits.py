"""The sizes past which input is refused, or is brought back."""

from typing import Any

import numpy as np

LARGEST = 1e60  # Sums of fourth powers must not overflow.
SMALLEST_TIME = 1e-60
MAX_WEIGHT = 1e30
MAX_COLUMNS = 400
MAX_CATEGORIES = 256
MAX_NUMERALS = 40  # Categories of one feature that read as numbers
MAX_QUADRATIC_FEATURES = 12


def check_weight(w: float) -> None:
    if not 0 <= w < MAX_WEIGHT:
        raise ValueError(f"the weight w must be from 0 to {MAX_WEIGHT:g}, not {w}")


def limited_times(times: Any) -> Any:
    """Keep every interval, and the ratio of any two, finite. A wrong date is no reason to stop."""
    return np.minimum(np.maximum(times, -LARGEST), LARGEST) * (abs(times) > SMALLEST_TIME)
