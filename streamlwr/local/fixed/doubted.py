"""Exact answers while a leap ahead is in doubt: each query judges the leap by its own time."""

import math

from ...kdtree.clock import UNDERFLOWN, borne_out, decay, stamp_at
from ...kdtree.insert import ONE_ROW
from ...kdtree.moments import absorb
from ...kdtree.tree import Tree, mean_distance
from ...numeric.jit import Floats, Records, compiled
from .kernels import kernel_weight
from .walk import Walk


@compiled
def present(header: Records, time: float) -> tuple[float, float]:
    """A query's stamp, and the latest date that it believes.

    Without a time it stands at the last row, unless no other row would keep any weight.
    """
    if math.isnan(time) and header.doubted:
        last = header.doubted_times[header.doubted - 1]
        time = last if stamp_at(header, last) < header.now + UNDERFLOWN else time
    if math.isnan(time - header.latest):
        return header.now, -math.inf
    believed = borne_out(header, time)
    for i in range(header.doubted):
        time = header.doubted_times[i] if time < header.doubted_times[i] <= believed else time
    return max(header.now, stamp_at(header, time)), believed


@compiled
def add_doubted(
    tree: Tree,
    now: float,
    believed: float,
    query: Floats,
    kernel: int,
    width: float,
    walk: Walk,
    slot: int,
) -> None:
    """Add to a sum what the rows in doubt count for, beyond the weights that they are stored with.

    `width` is squared. If it is infinite, every row counts in full and the query is not read.
    """
    header, spare = tree.header[0], walk.spare
    for i in range(header.doubted):
        time = header.doubted_times[i]
        missing = decay(stamp_at(header, time), now) - decay(header.doubted_stamps[i], now)
        if time <= believed and missing > 0:
            for c in range(len(query)):
                spare.mean[ONE_ROW, c] = tree.ahead[i, c]
            if width < math.inf:
                squared = mean_distance(spare, ONE_ROW, query, tree.metric) / width
                missing *= kernel_weight(kernel, squared)
            absorb(walk.sums, slot, spare, ONE_ROW, missing * header.doubted_weights[i], spare)
