"""Taking the state from a file of any released format, and checking it."""

import math
from typing import TYPE_CHECKING

import numpy as np

from ...numeric.checks import require
from ...numeric.network import COPIES
from ..parts import Saved, filled
from .dynamics.history import MOST_ROWS, RINGS, count_windows
from .dynamics.labels import MOST_LABELS
from .format2 import from_format_2
from .predictive.horizons import FIRST_TIMED, HORIZONS
from .regimes.state import MOST_REGIMES
from .relearning import learn_stored, start_again
from .reshaping import RELEARNED_LABELS
from .state import STORED, Parts, State, new_parts, new_state

if TYPE_CHECKING:
    from .engine import AdaptiveEngine

# Raise a part's version when an array of it is added or changes its meaning, and migrate it here.
VERSIONS = dict.fromkeys(["regimes", "screening", *Parts._fields], 1) | {
    "history": 2,
    "dynamics": 4,
}
WARMING_ROWS = 4000


def restore(engine: "AdaptiveEngine", saved: Saved) -> None:
    """The engine's schema and trees are in place."""
    schema, state = engine.schema, new_state(engine.schema)
    if "regimes" in saved.versions:
        history = filled(state.history, saved.state, "history")
        sizes = (len(saved.state[f"parts.{k}.dynamics.scales"]) for k in range(len(engine.trees)))
        parts = tuple(new_parts(schema, history if size else None) for size in sizes)
        engine.state = filled(state._replace(parts=parts), saved.state, "")
    elif saved.versions.get("horizons") == 3:  # Format 2
        engine.state = from_format_2(schema, engine.trees[0], saved.state)
    else:
        engine.state = state
        start_again(engine, 0, saved.rows, saved.cells, WARMING_ROWS)
        old = saved.format1.get("heads.calibration")
        new = engine.state.parts[0].predictive.horizons.calibrations[0]
        if old is not None and old["seen"][0] > 2 * new["seen"]:  # Most rows were not seen again.
            new["seen"], new["size"] = old["seen"][0], old["size"][0]
    check(engine.state, [int(tree.header["arrivals"][0]) for tree in engine.trees])
    if "regimes" not in saved.versions:  # The guard had held these back, or left them out for good.
        tally = engine.state.regimes.tally
        tally["labels"], tally["dropped"] = (
            engine.arrivals,
            saved.distrusted - len(saved.held.values),
        )
        if len(saved.held.values):
            learn_stored(engine, STORED, saved.held)


def check(state: State, rows: list[int]) -> None:
    """Compiled code follows these counts without checking bounds."""
    regimes, history, tally = state.regimes, state.history, state.regimes.tally[0]
    require({len(array) for array in regimes[1:]} == {len(rows)}, "regimes")
    numbers = [tally[name] for name in ("current", "previous", "candidate")]
    require(0 <= min(numbers) <= max(numbers) < len(rows) <= MOST_REGIMES + 1, "regimes")
    require((regimes.known >= 0).all() and np.isfinite([regimes.low, regimes.high]).all(), "ranges")
    require(len({len(getattr(history, name)) for name in RINGS}) == 1, "history")
    require(np.isfinite(history.times).all() and np.isfinite(history.edges).all(), "times")
    require(np.isin(history.chosen, np.arange(len(history.origins))).all(), "inputs")
    require(len(history.edges) == count_windows(len(history.chosen)) + 1, "windows")
    require(
        np.isin(state.screening.is_idle, (0, 1)).all() and not state.screening.is_idle[0], "inputs"
    )
    _check_ring(history.clock["rows"][0], history.times, MOST_ROWS)
    for parts, count in zip(state.parts, rows):
        labels, progress = parts.dynamics.labels, parts.dynamics.progress[0]
        listed, is_clocked = labels.tally["count"][0], len(parts.dynamics.scales) > 0
        _check_ring(listed, labels.ring, MOST_LABELS)
        lengths = {len(array) for array in parts.predictive.horizons}
        require(
            lengths == {HORIZONS if is_clocked else FIRST_TIMED} and (is_clocked or not listed),
            "clock",
        )
        require(listed <= parts.relation.order.tally["scored"][0] <= count, "counts")
        require(np.isfinite(labels.ring["time"]).all(), "times")
        require(0 <= progress["behind"] <= RELEARNED_LABELS and progress["first"] >= 0, "counts")
        copies = {len(weights) for weights in parts.relation.smooth.network}
        steps = parts.relation.smooth.progress["steps"][0]
        require(steps >= 0 and (copies == {COPIES} or (copies == {0} and not steps)), "network")
        credits = progress["credit"], parts.relation.smooth.progress["credit"][0]
        require(all(0 <= credit < 1 for credit in credits), "counts")


def _check_ring(count: int, ring: np.ndarray, most: int) -> None:
    room = math.inf if len(ring) == most else len(ring)
    require(len(ring).bit_count() == 1 and 0 <= count <= room, "rings")
