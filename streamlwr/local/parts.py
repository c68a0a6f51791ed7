"""An engine's state as parts, each saved by name with a version of its own.

A state is a named tuple of parts, and a part is a named tuple of arrays (nested or not). Two class
attributes of a part, written without annotations, matter here:

    VERSION = 2            # Raise it when an array is added or changes its meaning. Default: 1
    VARYING = ("times",)   # Its arrays whose length may differ from a new part's. Default: none
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..kdtree.knowledge import Cells, Rows
from ..numeric.checks import require

State = TypeVar("State")
Arrays = Mapping[str, np.ndarray]


class Saved(NamedTuple):
    """What `Engine.restore` is handed. The rows and cells are in the engine's tree already."""

    rows: Rows
    cells: Cells
    held: Rows  # Held back by the guard
    distrusted: int  # Rows left out as glitches, counting those held back
    versions: Mapping[str, int]  # By part. Empty from format 1
    state: Arrays  # By path, such as "guard.low". Read-only
    format1: Arrays  # The state of a self-tuning model of format 1, by path. Otherwise empty


def versions_of(state: Any) -> dict[str, int]:
    names = getattr(state, "_fields", ())
    return {name: getattr(part, "VERSION", 1) for name, part in zip(names, state)}


def restored(new: State, saved: Saved) -> tuple[State, set[str]]:
    """Fill a new state with the saved parts of the same name and version.

    Returns the state, and the names of the parts that are still new. The engine must migrate those
    from `saved.state`, or warm them on `saved.rows`. It must also check any index that was filled.
    """
    parts, still_new = {}, set()
    for name, version in versions_of(new).items():
        found = saved.versions.get(name, 0)
        if found > version:
            raise ValueError(
                f"the model was saved by a newer streamlwr than this one: its {name} has version "
                f"{found}, and not {version}. Upgrade streamlwr"
            )
        if found == version:
            parts[name] = filled(getattr(new, name), saved.state, name)
        else:
            still_new.add(name)
    return new._replace(**parts) if parts else new, still_new  # type: ignore[attr-defined]


def filled(example: Any, saved: Arrays, path: str, varies: bool = False) -> Any:
    """A writable copy of the arrays saved under `path`, with the example's types and shapes.

    If it `varies`, an array's length may differ. A record's fields are matched by name.
    """
    if not isinstance(example, np.ndarray):
        varying, names = getattr(example, "VARYING", ()), example._fields
        return example._make(
            filled(part, saved, f"{path}.{name}", varies or name in varying)
            for name, part in zip(names, example)
        )
    array = saved[path]
    require(array.ndim == example.ndim and array.shape[varies:] == example.shape[varies:], path)
    copy = np.zeros(array.shape, example.dtype)
    if array.dtype == example.dtype or example.dtype.names is None:
        np.copyto(copy, array)
    else:
        for field in example.dtype.names:
            copy[field] = array[field]
    return copy
