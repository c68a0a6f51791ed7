"""Taking whole nodes: weighing their cached statistics by the kernel, as if they were Gaussian.

The matrices are too small to vectorise, so nodes are queued side by side and done together.
"""

import math
from typing import NamedTuple

import numpy as np

from ...kdtree.moments import Moments, copy_moments, dot, recentre, summarise
from ...numeric.jit import Floats, Ints, compiled, vectorised

LANES = 64


class Queue(NamedTuple):
    nodes: Ints  # [lane]
    weights: Floats
    steepness: Floats  # Rows are weighed by exp(-steepness · distance² / 2),
    is_kernel: Floats  # which is the kernel itself (1), or only its shape within the node (0)
    mean: Floats  # [term, lane]
    cov: Floats  # [`entry`, lane]
    gain: Floats  # [term, lane]
    work: Floats  # [4, lane]
    centre: Floats  # [column]
    plain: Moments  # The arrays of the sums, with products as ordinary terms


def new_queue(sums: Moments) -> Queue:
    terms = sums.mean.shape[1]
    return Queue(
        nodes=np.zeros(LANES, np.int64),
        weights=np.zeros(LANES),
        steepness=np.zeros(LANES),
        is_kernel=np.zeros(LANES),
        mean=np.zeros((terms, LANES)),
        cov=np.zeros((terms * (terms + 1) // 2, LANES)),
        gain=np.zeros((terms, LANES)),
        work=np.zeros((4, LANES)),
        centre=np.zeros(terms - len(sums.pairs)),
        plain=sums._replace(pairs=sums.pairs[:0]),
    )


@compiled
def entry(a: int, b: int) -> int:
    """Where a covariance is in a lower triangle that is laid out row by row."""
    return max(a, b) * (max(a, b) + 1) // 2 + min(a, b)


@compiled
def gather(queue: Queue, n: int, moments: Moments, sums: Moments, slot: int) -> None:
    """Copy the queued nodes into their lanes, with all products about one centre."""
    for c in range(len(queue.centre)):
        queue.centre[c] = moments.mean[queue.nodes[0], c]
    for a in range(len(queue.mean)):
        for lane in range(n):
            queue.mean[a, lane] = moments.mean[np.uint64(queue.nodes[lane]), a]
        for b in range(a + 1):
            cov = queue.cov[entry(a, b)]
            for lane in range(n):
                cov[lane] = moments.cov[np.uint64(queue.nodes[lane]), a, b]
    for lane in range(n if len(moments.pairs) else 0):
        node = queue.nodes[lane]
        copy_moments(sums, slot, moments, node)
        recentre(sums, slot, moments.mean[node], queue.centre)
        for a in range(len(queue.centre), len(queue.mean)):  # Only the products have changed.
            queue.mean[a, lane] = sums.mean[slot, a]
            for b in range(a + 1):
                queue.cov[entry(a, b), lane] = sums.cov[slot, a, b]


@vectorised
def lean(queue: Queue, n: int, query: Floats, metric: Floats) -> None:
    """Weigh each lane's rows by their distance from the query.

    This is a Kalman update along each axis in turn, so every linear relation among the terms is
    kept exactly.
    """
    exponent, volume, precision, gap = queue.work[0], queue.work[1], queue.work[2], queue.work[3]
    for i in range(n):
        exponent[i], volume[i] = 0.0, 1.0
    for c in range(1, len(query)):
        variance, centre, scale, place = queue.cov[entry(c, c)], queue.mean[c], metric[c], query[c]
        for i in range(n):
            ratio = 1 + queue.steepness[i] * scale * (variance[i] if variance[i] > 0.0 else 0.0)
            precision[i], gap[i] = queue.steepness[i] * scale / ratio, place - centre[i]
            exponent[i] += precision[i] * gap[i] * gap[i]
            volume[i] *= ratio
        for a in range(len(queue.mean)):
            gain, along, mean = queue.gain[a], queue.cov[entry(a, c)], queue.mean[a]
            for i in range(n):
                gain[i] = along[i]
                mean[i] += along[i] * precision[i] * gap[i]
        for a in range(len(queue.mean)):
            for b in range(a + 1):
                cov, left, right = queue.cov[entry(a, b)], queue.gain[a], queue.gain[b]
                for i in range(n):
                    cov[i] -= left[i] * precision[i] * right[i]
    for i in range(n):
        if queue.is_kernel[i]:
            queue.weights[i] *= math.exp(-0.5 * exponent[i]) / math.sqrt(volume[i])


@compiled
def pool(queue: Queue, n: int, sums: Moments, slot: int) -> None:
    """Set a slot to the lanes together: the spread between their means, and that within them."""
    summarise(queue.plain, slot, queue.mean, queue.weights, n)
    if sums.weight[slot] > 1e-300:
        for a in range(len(queue.mean)):
            for b in range(a + 1):
                within = dot(queue.cov[entry(a, b)], queue.weights, n)
                sums.cov[slot, a, b] += within / sums.weight[slot]
    recentre(sums, slot, queue.centre, sums.mean[slot])
