"""An engine to and from the parts of a saved file, as in docs/file-format.md."""

from typing import Any

import numpy as np

from ..inputs.schema import Column, Schema
from ..kdtree.capacity import allocate, rebuilt
from ..kdtree.knowledge import Cells, Rows, cells_of, no_cells, no_rows, rows_of
from ..kdtree.shape import SHAPE_VERSION, Shape, shape_of, shaped
from ..kdtree.tree import Tree
from ..numeric.checks import Damaged, require
from ..numeric.pinning import arrays
from ..numeric.timeline import LASTING_ROWS
from ..saving import migrations
from ..saving.values import decode, encode
from .engine import Engine
from .parts import Arrays, Saved, filled

# The rest of the store's header follows from the parameters, or from the tree's shape.
_CLOCK = "arrivals", "epoch", "now", "previous", "step", "set_back", "latest", "doubted"
_DOUBTED = "doubted_times", "doubted_weights", "doubted_stamps", "doubted_serials"
_LIMITS = "max_points", "max_leaves", "max_cells"
_KEPT = [*_CLOCK, *_DOUBTED, *_LIMITS]


def pack(engine: Engine) -> tuple[dict[str, Any], list[tuple[str, np.ndarray]]]:
    """The header entries and the named arrays that hold an engine's `snapshot`."""
    header = {
        "columns": [encode(list(column)) for column in engine.schema.columns],
        "waiting": encode(engine.schema.waiting),
        "distrusted": engine.distrusted,
        "versions": dict(engine.versions),
        "shape": SHAPE_VERSION,
        "stores": len(engine.trees),
    }
    groups = engine.saved_state()
    for k, tree in enumerate(engine.trees):
        shape = shape_of(tree)
        own = {
            "rows": rows_of(tree, shape.places),
            "cells": cells_of(tree),
            "store.header": tree.header[_KEPT],
            "store.metric": tree.metric,
            "store.ahead": tree.ahead,
            "shape": shape,
        }
        groups |= {_prefix(k) + name: group for name, group in own.items()}
    return header, [pair for name, group in groups.items() for pair in arrays(group, name)]


def unpack(engine: Engine, header: dict[str, Any], parts: dict[str, Any]) -> None:
    """Give a new engine what `pack` gave, in any released format. Other entries are ignored."""
    for name, version in header.get("versions", {}).items():
        if version > engine.versions.get(name, version):
            raise ValueError(
                f"the model was saved by a newer streamlwr than this one: its {name} has version "
                f"{version}, and not {engine.versions[name]}. Upgrade streamlwr"
            )
    try:
        if header.get("format") == 1:
            header, parts = migrations.local_model(header, parts)
        columns = tuple(Column(*decode(column)) for column in header["columns"])
        waiting = decode(header.get("waiting"))
        schema = Schema(columns, engine.schema.degree, engine.schema.marks_absence, waiting)
        stores = [
            _store(engine.tree, schema, header, _under(_prefix(k), parts))
            for k in range(header.get("stores", 1))
        ]
        held = no_rows(1 + len(columns))
        held = filled(held, parts, "held", varies=True) if "held.values" in parts else held
        require(len(set(map(len, held))) == 1, "lengths")
        states = _under("state.", parts), _under("format1.", parts)
        saved = Saved(*stores[0][1:], held, header["distrusted"], header["versions"], *states)
    except Damaged:
        raise
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise Damaged(f"parts ({error!r})") from error
    engine.schema, engine.trees = schema, [tree for tree, _, _ in stores]
    try:
        engine.restore(saved)
    except Damaged:
        raise
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise Damaged(f"state ({error!r})") from error


def _prefix(k: int) -> str:
    return f"regime{k}." if k else ""


def _store(
    new: Tree, schema: Schema, header: dict[str, Any], parts: Arrays
) -> tuple[Tree, Rows, Cells]:
    empty = _empty_tree(new, schema, parts)
    rows, cells = _knowledge(empty, parts)
    if header.get("shape") == SHAPE_VERSION and "shape.nodes" in parts:
        shape = Shape(*(parts[f"shape.{name}"] for name in Shape._fields))
        return shaped(empty, rows, cells, shape), rows, cells
    return rebuilt(empty, rows, cells), rows, cells


def _empty_tree(new: Tree, schema: Schema, parts: Arrays) -> Tree:
    header, saved = new.header.copy(), parts["store.header"]
    for name in _KEPT:
        if name in (saved.dtype.names or ()):
            header[name] = saved[name]
    migrations.timeline(header, saved)
    store = header[0]
    require(
        store["max_leaves"] >= 16 and min(store["max_cells"], store["max_points"]) > 0, "limits"
    )
    require(0 <= store["doubted"] < LASTING_ROWS and np.isfinite(store["now"]), "clock")
    metric = filled(np.zeros(1 + len(schema.columns)), parts, "store.metric")
    tree = allocate(header, new.roots, metric, schema.pairs, 0, 0)
    tree.ahead[:] = parts.get("store.ahead", 0.0)
    return tree


def _knowledge(empty: Tree, parts: Arrays) -> tuple[Rows, Cells]:
    columns, terms = len(empty.metric), empty.moments.mean.shape[1]
    rows = filled(no_rows(columns), parts, "rows", varies=True)
    cells = filled(no_cells(columns, terms), parts, "cells", varies=True)
    require(all(len(set(map(len, group))) == 1 for group in (rows, cells)), "lengths")
    require(np.isfinite(rows.stamps).all() and np.isfinite(cells.stamps).all(), "stamps")
    require(np.isfinite(rows.values).all() and (cells.counts > 0).all(), "rows or cells")
    arrivals, kept = empty.header["arrivals"][0], len(rows.values) + len(cells.counts)
    require(kept <= arrivals and (kept > 0) == (arrivals > 0), "row count")
    return rows, cells


def _under(prefix: str, parts: Arrays) -> Arrays:
    return {name[len(prefix) :]: part for name, part in parts.items() if name.startswith(prefix)}
