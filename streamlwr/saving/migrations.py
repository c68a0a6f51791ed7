"""From the parts of format 1 to those of format 2. Only names and numbers are used, no classes."""

from typing import Any

import numpy as np

Parts = dict[str, Any]
_NONE = -1


def local_model(header: dict[str, Any], old: Parts) -> tuple[dict[str, Any], Parts]:
    """The header and parts of a local model. Its old state is handed on under `format1.`."""
    store, nodes = old["tree.header"], old["tree.nodes"]
    folded = (nodes["left"] == _NONE) & (nodes["bucket"] == _NONE)
    new = {"store.header": store, "store.metric": old["tree.metric"]}
    new |= _rows(old) | _held_rows(old)
    new |= {"shape.roots": old["tree.roots"], "shape.nodes": nodes}
    for name, field in (("counts", "count"), ("stamps", "stamp"), ("arrivals", "serial")):
        new[f"cells.{name}"] = nodes[field][folded]
    for path in ("low", "high", "moments.weight", "moments.mean", "moments.cov"):
        name, array = path.removeprefix("moments."), old[f"tree.{path}"]
        new[f"cells.{name.replace('weight', 'weights')}"] = array[folded]
        new[f"shape.{name}"] = array[~folded]
    for name, array in old.items():
        if name.startswith("state."):
            new[f"format1.{name.removeprefix('state.')}"] = array
    queue = old.get("state.screen.queue")
    distrusted = 0 if queue is None else int(queue["distrusted"][0]) + len(new["held.values"])
    return header | {"shape": 1, "versions": {}, "distrusted": distrusted}, new


def timeline(header: np.ndarray, saved: np.ndarray) -> None:
    """Fill in a store's header from one that was saved with at most one row in doubt."""
    names = saved.dtype.names or ()
    if "latest" in names or not (header["by_time"][0] and header["arrivals"][0]):
        return
    header["latest"] = header["epoch"] + header["now"] * header["half_life"]
    if "ahead" in names and saved["ahead"][0] == header["arrivals"][0]:
        header["doubted"], header["doubted_serials"] = 1, saved["ahead"]
        header["doubted_times"], header["doubted_stamps"] = saved["ahead_time"], header["now"]
        header["doubted_weights"] = saved["ahead_weight"]


def _rows(old: Parts) -> Parts:
    store, nodes, serials = old["tree.header"][0], old["tree.nodes"], old["tree.serials"]
    leaves, slots = nodes[nodes["bucket"] != _NONE], np.arange(serials.shape[1])
    places = (leaves["bucket"][:, None].astype(int) * len(slots) + slots)[
        slots < leaves["size"][:, None]
    ]
    places = places[np.argsort(serials.ravel()[places])]
    at = np.divmod(places, len(slots))
    stamps = old["tree.stamps"][at]
    # A time was kept only as a stamp, and only when the half-life was a duration.
    by_time = store["by_time"]
    times = store["epoch"] + stamps * store["half_life"] if by_time else stamps * np.nan
    return {
        "shape.places": places,
        "rows.values": old["tree.rows"][at[0], :, at[1]],
        "rows.weights": old["tree.weights"][at],
        "rows.times": times,
        "rows.stamps": stamps,
        "rows.arrivals": serials[at].astype(np.int64),
    }


def _held_rows(old: Parts) -> Parts:
    values, weights, times = np.zeros((0, len(old["tree.metric"]))), np.zeros(0), np.zeros(0)
    if (queue := old.get("state.screen.queue")) is not None:
        waiting = slice(queue["done"][0], queue["held"][0])
        values, weights, times = (
            old[f"state.screen.{name}"][waiting] for name in ("rows", "weights", "times")
        )
    return {
        "held.values": values,
        "held.weights": weights,
        "held.times": times,
        "held.stamps": np.full(len(values), np.nan),
        "held.arrivals": np.zeros(len(values), np.int64),
    }
