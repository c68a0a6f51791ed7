"""What a saved file holds of an engine's state, and filling a new state from that.

A state is a nest of tuples of arrays. A named tuple may have a class attribute, written without an
annotation, that names its arrays whose length may differ from a new one's: `VARYING = ("times",)`.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..kdtree.knowledge import Cells, Rows
from ..numeric.checks import require

Arrays = Mapping[str, np.ndarray]


class Saved(NamedTuple):
    """What `Engine.restore` is handed. The rows and cells are in its first tree already."""

    rows: Rows
    cells: Cells
    held: Rows  # Held back as glitches, in formats 1 and 2
    distrusted: int  # Rows left out as glitches, counting those held back
    versions: Mapping[str, int]  # By part. Empty from format 1
    state: Arrays  # By path, such as "history.times". Read-only
    format1: Arrays  # The state of a self-tuning model of format 1, by path. Otherwise empty


def filled(example: Any, saved: Arrays, path: str, varies: bool = False) -> Any:
    """A writable copy of the arrays saved under `path`, with the example's types and shapes.

    If it `varies`, an array's length may differ. A record's fields are matched by name.
    """
    if not isinstance(example, np.ndarray):
        varying, names = (
            getattr(example, "VARYING", ()),
            getattr(example, "_fields", range(len(example))),
        )
        parts = (
            filled(part, saved, f"{path}.{name}".lstrip("."), varies or name in varying)
            for name, part in zip(names, example)
        )
        return tuple.__new__(type(example), parts)
    array = saved[path]
    require(array.ndim == example.ndim and array.shape[varies:] == example.shape[varies:], path)
    copy = np.zeros(array.shape, example.dtype)
    if array.dtype == example.dtype or example.dtype.names is None:
        np.copyto(copy, array)
    else:
        for field in example.dtype.names:
            copy[field] = array[field]
    return copy
