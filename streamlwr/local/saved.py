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
from .parts import Arrays, Saved, filled, versions_of

# The rest of the store's header follows from the parameters, or from the tree's shape.
_CLOCK = "arrivals", "epoch", "now", "previous", "step", "set_back", "latest", "doubted"
_DOUBTED = "doubted_times", "doubted_weights", "doubted_stamps", "doubted_serials"
_LIMITS = "max_points", "max_leaves", "max_cells"
_KEPT = [*_CLOCK, *_DOUBTED, *_LIMITS]


def pack(engine: Engine) -> tuple[dict[str, Any], list[tuple[str, np.ndarray]]]:
    """The header entries and the named arrays that hold an engine's `snapshot`."""
    tree, shape = engine.tree, shape_of(engine.tree)
    header = {
        "columns": [encode(list(column)) for column in engine.schema.columns],
        "waiting": encode(engine.schema.waiting),
        "distrusted": engine.distrusted,
        "versions": versions_of(engine.state),
        "shape": SHAPE_VERSION,
    }
    groups = {
        "rows": rows_of(tree, shape.places),
        "held": engine.held_rows(),
        "cells": cells_of(tree),
        "store.header": tree.header[_KEPT],
        "store.metric": tree.metric,
        "store.ahead": tree.ahead,
        "state": engine.state,
        "shape": shape,
    }
    return header, [pair for name, group in groups.items() for pair in arrays(group, name)]


def unpack(engine: Engine, header: dict[str, Any], parts: dict[str, Any]) -> None:
    """Give a new engine what `pack` gave, in any released format. Other entries are ignored."""
    try:
        if header.get("format") == 1:
            header, parts = migrations.local_model(header, parts)
        columns = tuple(Column(*decode(column)) for column in header["columns"])
        schema = Schema(
            columns,
            engine.schema.degree,
            engine.schema.marks_absence,
            decode(header.get("waiting")),
        )
        empty = _empty_tree(engine.tree, schema, parts)
        rows, held, cells = _knowledge(empty, parts)
        if header.get("shape") == SHAPE_VERSION and "shape.nodes" in parts:
            shape = Shape(*(parts[f"shape.{name}"] for name in Shape._fields))
            tree = shaped(empty, rows, cells, shape)
        else:
            tree = rebuilt(empty, rows, cells)
        states = _under("state.", parts), _under("format1.", parts)
        saved = Saved(rows, cells, held, header["distrusted"], header["versions"], *states)
    except Damaged:
        raise
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise Damaged(f"parts ({error!r})") from error
    engine.schema, engine.tree = schema, tree
    try:
        engine.restore(saved)
    except (KeyError, IndexError, TypeError) as error:
        raise Damaged(f"state ({error!r})") from error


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


def _knowledge(empty: Tree, parts: Arrays) -> tuple[Rows, Rows, Cells]:
    columns, terms = len(empty.metric), empty.moments.mean.shape[1]
    rows, held = (filled(no_rows(columns), parts, name, varies=True) for name in ("rows", "held"))
    cells = filled(no_cells(columns, terms), parts, "cells", varies=True)
    require(all(len(set(map(len, group))) == 1 for group in (rows, held, cells)), "lengths")
    require(np.isfinite(rows.stamps).all() and np.isfinite(cells.stamps).all(), "stamps")
    require(np.isfinite(rows.values).all() and (cells.counts > 0).all(), "rows or cells")
    arrivals, kept = empty.header["arrivals"][0], len(rows.values) + len(cells.counts)
    require(kept <= arrivals and (kept > 0) == (arrivals > 0), "row count")
    return rows, held, cells


def _under(prefix: str, parts: Arrays) -> Arrays:
    return {name[len(prefix) :]: part for name, part in parts.items() if name.startswith(prefix)}
