"""A deep network of the features, for a smooth relation in more of them than rows can fill.

It is trained on the store's raw rows, drawn evenly, so it needs no memory of its own.
"""

import math
from typing import NamedTuple

import numpy as np

from ....kdtree.tree import LIVE, NONE, Tree, decay
from ....numeric.jit import Floats, Records, compiled
from ....numeric.network import (
    BATCH,
    COPIES,
    LARGEST_INPUT,
    Network,
    Room,
    ask,
    descend,
    new_network,
    new_room,
    set_gradient,
)
from ....numeric.scalars import clip, spread_evenly

UNITS = 32
REPLAYS = 16.0  # For each row,
EARLY_STEPS, FIRST_STEPS = 8000.0, 1000.0  # and more at first, when it has most to learn
FIRST_ROWS = 64
PACE, PACE_STEPS, AVERAGING = 0.008, 2000.0, 0.01
PROGRESS = np.dtype([("steps", "i8"), ("credit", "f8")])


class Smooth(NamedTuple):
    progress: Records  # [1]
    network: Network


Smooth.VARYING = ("network",)  # type: ignore[attr-defined]


class Workspace(NamedTuple):
    room: Room
    targets: Floats  # [example]


def new_smooth(inputs: int, is_begun: bool = False) -> Smooth:
    """The weights are large beside a few rows, so there are none before FIRST_ROWS."""
    return Smooth(np.zeros(1, PROGRESS), new_network(inputs, UNITS, True, COPIES * is_begun))


def new_workspace(inputs: int, is_needed: bool) -> Workspace:
    return Workspace(new_room(inputs, UNITS * is_needed, True), np.zeros(BATCH))


@compiled
def standard(offset: float, spread: float) -> float:
    return clip(offset / spread, -LARGEST_INPUT, LARGEST_INPUT) if spread else 0.0


@compiled
def consult(smooth: Smooth, mean: Floats, spreads: Floats, work: Workspace) -> float:
    """At the point from which the features' `mean` is taken."""
    for c in range(len(spreads)):
        work.room.asked[0, c] = standard(-mean[c], spreads[c]) if c else 1.0
    return float(mean[0] + spreads[0] * ask(smooth.network, work.room))


@compiled
def replay(
    smooth: Smooth,
    tree: Tree,
    mean: Floats,
    spreads: Floats,
    unit: float,
    effort: float,
    work: Workspace,
) -> None:
    """Train for one more row, with `effort` from 0 to 1. Weights are multiples of `unit`."""
    progress, nodes, room, root = smooth.progress[0], tree.nodes, work.room, tree.roots[LIVE]
    progress.credit += effort * REPLAYS / BATCH * (1 + EARLY_STEPS / (progress.steps + FIRST_STEPS))
    progress.credit *= len(smooth.network.line) > 0
    while progress.credit >= 1:
        progress.credit -= 1
        progress.steps += 1
        for i in range(BATCH if root != NONE else 0):
            node, rank = root, int(nodes[root].size * spread_evenly(BATCH * progress.steps + i))
            while nodes[node].left != NONE:
                below = nodes[nodes[node].left].size
                node, rank = (
                    (nodes[node].left, rank) if rank < below else (nodes[node].right, rank - below)
                )
            bucket, rows = nodes[node].bucket, tree.rows[nodes[node].bucket]
            for c in range(len(spreads)):
                room.batch[i, c] = standard(rows[c, rank] - mean[c], spreads[c])
            work.targets[i], room.batch[i, 0] = room.batch[i, 0], 1.0
            kept = decay(tree.stamps[bucket, rank], tree.header[0].now)
            room.weights[i] = min(tree.weights[bucket, rank] * kept / unit, BATCH)
        set_gradient(smooth.network, work.targets, 0.0, room)
        pace = PACE / math.sqrt(1 + progress.steps / PACE_STEPS)
        rows = tree.header[0].arrivals
        descend(smooth.network, room.gradient, progress.steps, rows, pace, AVERAGING)
