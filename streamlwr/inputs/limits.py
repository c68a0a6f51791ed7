"""The sizes past which input is refused."""

LARGEST = 1e60  # Sums of fourth powers must not overflow.
MAX_WEIGHT = 1e30
MAX_COLUMNS = 400
MAX_CATEGORIES = 256
MAX_QUADRATIC_FEATURES = 12
