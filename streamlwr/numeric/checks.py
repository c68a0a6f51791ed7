"""Refusing saved arrays that compiled code, which checks no bounds, must never see."""

from typing import Any

import numpy as np


class Damaged(ValueError):
    def __init__(self, what: str) -> None:
        super().__init__(f"the saved model is damaged: inconsistent {what}")


def require(holds: Any, what: str) -> None:
    """Raise `Damaged`, naming `what`, unless a condition or a whole array of them is true."""
    if not (holds.all() if isinstance(holds, np.ndarray) else holds):
        raise Damaged(what)
