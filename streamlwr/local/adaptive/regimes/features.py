"""A feature's value that is far outside its regime's range is unknown, so the row is not lost.

The further out a value is, the more harm it would do to the fits, and so the more rows must have
been far before it is taken as it is: n rows widen the reach by √(1 + n).
"""

import math

from ....inputs.limits import LARGEST
from ....numeric.jit import Floats, Ints, compiled
from .codes import CODE_MARGIN, is_code, is_overload
from .state import CONSTANT_REACH, OPENING_ROWS, Regimes, excess, grown_span, is_alike

REACH = 3.0  # In ranges
OUTLASTING, LONGEST_BURST = 2, 2000  # Far values that run so many times the rest, or so many rows


@compiled
def is_far(regimes: Regimes, k: int, c: int, value: float) -> bool:
    low, high, known = regimes.low[k, c], regimes.high[k, c], regimes.known[k, c]
    out = excess(value, low, high)
    if not out:
        return False
    if is_code(value):
        return is_overload(value) or not known or abs(out) > CODE_MARGIN * (high - low)
    reach = REACH * grown_span(regimes, k, c) if high > low else CONSTANT_REACH
    reach *= math.sqrt(1 + regimes.far[k, c].rows)
    return bool(known >= OPENING_ROWS and abs(out) > max(reach, abs(low) / 2 * (high == low)))


@compiled
def screen(regimes: Regimes, k: int, inputs: Ints, is_query: bool, row: Floats) -> None:
    """Make far values unknown. In a query they may be meant, unless rows have shown them."""
    for c in inputs:
        value, far = row[c], regimes.far[k, c]
        if is_far(regimes, k, c, value):
            middle = (regimes.low[k, c] + regimes.high[k, c]) / 2
            is_seen = value == far.value and far.rows > 0
            is_seen |= far.run > 0 and is_alike(value - middle, far.value - middle)
            if not is_query or is_seen or (is_code(value) and abs(value) <= LARGEST):
                row[c] = math.nan


@compiled
def note_far(regimes: Regimes, k: int, inputs: Ints, given: Floats, screened: Floats) -> int:
    """Count the values that were just made unknown, and return how many there are."""
    blanked = 0
    for c in inputs:
        far, value = regimes.far[k, c], given[c]
        if not math.isnan(screened[c]):
            far.run = 0
        elif not math.isnan(value):
            blanked += 1
            if not is_code(value):
                far.is_varied = far.run > 0 and (far.is_varied != 0 or value != far.value)
                far.value, far.rows, far.run = value, far.rows + 1, far.run + 1
    return blanked


@compiled
def has_new_range(regimes: Regimes, k: int, c: int) -> bool:
    """Whether a feature's far values have outlasted its others, as when its units change."""
    far = regimes.far[k, c]
    return bool(far.is_varied and far.run >= min(OUTLASTING * regimes.known[k, c], LONGEST_BURST))
