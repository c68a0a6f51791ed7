"""A `BayesianLWR` as named arrays, and the checks that keep a bad one from compiled code."""

from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..inputs.schema import Column, Schema
from ..kdtree.capacity import allocate
from ..kdtree.tree import FOLDED, LEAF_ROWS, LIVE, MAX_DEPTH, NONE, Tree
from ..local.adaptive.screen import STUCK_ROWS
from ..numeric.pinning import arrays
from .container import Contents
from .values import decode, decode_parameters, encode, encode_parameters

if TYPE_CHECKING:
    from ..models.local import BayesianLWR

KIND = "BayesianLWR"
Model = TypeVar("Model", bound="BayesianLWR")


def pack(model: "BayesianLWR") -> Contents:
    engine = model.__getstate__()["_engine"]
    header = {
        "kind": KIND,
        "parameters": encode_parameters(model._get_params()),
        "columns": [encode(list(column)) for column in engine.schema.columns],
    }
    return Contents(header, [*arrays(engine.tree, "tree"), *arrays(engine.state, "state")])


def unpack(cls: type[Model], contents: Contents, prior: Any = None) -> Model:
    model = cls(**decode_parameters(contents.header["parameters"], prior=prior))
    engine, saved = model._engine, dict(contents.arrays)
    try:
        columns = tuple(Column(*decode(column)) for column in contents.header["columns"])
        schema = Schema(columns, model.degree, engine.schema.marks_absence)
        sizes = len(saved["tree.nodes"]), len(saved["tree.rows"])
        metric = np.zeros(1 + len(columns))
        tree = allocate(engine.tree.header, engine.tree.roots, metric, schema.pairs, *sizes)
        state = engine.widened_state(schema, np.zeros(0))
        for name, array in (*arrays(tree, "tree"), *arrays(state, "state")):
            _require((array.shape, array.dtype) == (saved[name].shape, saved[name].dtype), name)
            array[...] = saved[name]
        _require(np.array_equal(tree.moments.pairs, schema.pairs), "products")
        _check_tree(tree)
        if state:
            _check_state(state, model.degree)
    except (KeyError, IndexError, TypeError) as error:
        raise ValueError(f"the saved model is damaged: {error!r}") from error
    engine.schema, engine.tree, engine.state = schema, tree, state
    return model


def _require(holds: Any, what: str) -> None:
    if not np.all(holds):
        raise ValueError(f"the saved model is damaged: inconsistent {what}")


def _check_tree(tree: Tree) -> None:
    """Kernels follow these links without checking bounds."""
    header, nodes = tree.header[0], tree.nodes
    _require(header["free_node"] == header["free_bucket"] == NONE, "free lists")
    _require(header["nodes_used"] == len(nodes), "node count")
    _require(header["leaves"] == header["buckets_used"] == len(tree.rows), "leaf count")
    _require(header["max_leaves"] >= max(16, header["leaves"] + 3), "limits")
    _require(header["max_cells"] >= 1 and header["memory"] >= 0, "limits")
    _require(np.isfinite(tree.stamps).all() and np.isfinite(nodes["stamp"]).all(), "stamps")
    _require((nodes["axis"] >= 0) & (nodes["axis"] < len(tree.metric)), "axes")
    reached = []
    for side in (LIVE, FOLDED):
        level, parents = tree.roots[[side]], np.array([NONE])
        for _ in range(MAX_DEPTH if level[0] != NONE else 0):
            _require((level >= 0) & (nodes["parent"][level] == parents), "links")
            reached.append(level)
            is_leaf = nodes["left"][level] == NONE
            leaves, inner = nodes[level[is_leaf]], nodes[level[~is_leaf]]
            _require((leaves["bucket"] == NONE) == (side == FOLDED), "leaves")
            _require(leaves["size"] == (leaves["count"] if side == LIVE else 1), "leaves")
            _require((leaves["size"] < LEAF_ROWS) & (leaves["count"] > 0), "leaves")
            _require((inner["left"] != inner["right"]) & (inner["bucket"] == NONE), "links")
            below = nodes["size"][inner["left"]] + nodes["size"][inner["right"]]
            _require(inner["size"] == below, "sizes")
            parents, level = np.tile(level[~is_leaf], 2), np.append(inner["left"], inner["right"])
            if not len(level):
                break
    _require(sum(map(len, reached)) == len(nodes), "links")
    _require((header["arrivals"] > 0) == (len(nodes) > 0), "row count")
    buckets = np.sort(nodes["bucket"][nodes["bucket"] != NONE])
    _require(np.array_equal(buckets, np.arange(len(tree.rows))), "buckets")


def _check_state(state: Any, degree: int) -> None:
    queue, progress = state.screen.queue[0], state.progress[0]
    _require(0 <= queue["done"] <= queue["released"] <= queue["held"] <= STUCK_ROWS, "queue")
    _require(queue["done"] < queue["released"] or queue["released"] == 0, "queue")
    _require(queue["released"] or queue["held"] < STUCK_ROWS, "queue")
    _require(0 <= state.heads.clock["labels"][0] <= progress["scored"], "counts")
    _require((state.screen.known >= 0).all() and progress["degree"] == degree, "counts")
    _require(np.isfinite(state.heads.labels["time"]).all(), "times")
