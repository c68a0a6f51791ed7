"""The numbers that loggers write in place of a reading."""

from ....inputs.limits import LARGEST
from ....numeric.jit import compiled

# Whole nines above zero are left out: they are prices too.
ERROR_CODES = (
    *(-999.0, -9999.0, -99999.0, -999999.0, -999.9, -9999.9, 999.9, 9999.9, -999.25, -999.99),
    *(-32768.0, -32767.0, 32767.0, 65535.0, -(2.0**31), 2.0**31 - 1, 2.0**32 - 1),
)
OVERLOADS = (1e30, 9.9e37, 9.91e37, 9.969209968386869e36, 1e38, 3.4028234663852886e38)  # Or minus
OVERLOAD = 1e38  # Stands for a target that the statistics could not hold
CODE_MARGIN = 0.1  # In ranges, so that a reading may pass through a code
ROUNDING = 1e-7  # As in single precision


@compiled
def is_overload(value: float) -> bool:
    """What an instrument or a file format writes for infinity. It is never a reading."""
    found = abs(value) > LARGEST
    for code in OVERLOADS:
        found |= abs(abs(value) - code) < ROUNDING * code
    return found


@compiled
def is_code(value: float) -> bool:
    if not abs(value) >= 999.0:
        return False
    found = is_overload(value)
    for code in ERROR_CODES:
        found |= abs(value - code) < ROUNDING * abs(code)
    return found


@compiled
def is_patterned(value: float) -> bool:
    """For a code of their own, people choose a number such as 888, 6999 or 255."""
    whole = int(value) if 100 < value < 1e18 else 2
    return (whole % 1000 > 0 and whole % 1000 % 111 == 0) or whole & (whole + 1) == 0
