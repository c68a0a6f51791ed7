"""What the user has fixed: the parameters, and which parts are in use."""

import numpy as np

# Each can be switched off, which is how benchmarks/ablation.py shows what it is worth.
PARTS = (
    *("remainder", "wide_scales", "local_scales", "deep", "drift", "disturbance"),
    *("linear", "network", "shape"),
)
OPTIONS = np.dtype(
    [
        ("degree", "i8"),
        ("guard", "i8"),
        ("memory", "f8"),  # NaN to find it, 0 for no history
        ("memory_in_seconds", "i8"),
        ("low", "f8"),  # The target's bounds. NaN to find one
        ("high", "f8"),
        ("splits", "i8"),  # 0 if only an error code may start a regime, and the scale stays
        *((part, "i8") for part in PARTS),
    ]
)
