"""Weighing the evidence that a step or a ramp began at some recent label.

A shift of size δ adds δ g[0], δ g[1], ... to the innovations, where g is its *signature* (Willsky
and Jones, 1976). Each hypothesis has an onset and a normal belief N(m, p) about δ. It forecasts an
innovation of squared scale v as Student's t about g m with squared scale v + g² p, and its evidence
is the log of how much likelier it has found the innovations than the healthy forecast has.
"""

import math

import numpy as np

from ...numeric.jit import Records, compiled
from .innovations import REACH

STEP, RAMP = range(SHAPES := 2)
KEPT = 32  # Of each shape. A new one takes the place of the one with the least evidence.
STRIDES = np.array([1, REACH // KEPT])  # Labels from one onset to the next
PRIOR_SDS = np.array([2.0, 0.005])  # Of a step, and of a ramp's rise in a row

HYPOTHESIS = np.dtype(
    [
        ("evidence", "f8"),  # -inf for an empty place
        ("size", "f8"),
        ("variance", "f8"),
        ("age", "i8"),  # In labels
        ("errors", "f8"),  # Their total,
        ("doubts", "f8"),  # and that of the reference's unusual doubts
        ("shift", "f8"),  # The size of the event that was open before it, or 0
        ("row", "f8"),  # Of the onset
        ("time", "f8"),
    ]
)


@compiled
def propose(kept: Records, shape: int, label: Records, shift: float) -> None:
    """Add the hypothesis that a change from `shift` begins at this label."""
    weakest = 0
    for k in range(KEPT):
        weakest = k if kept[k].evidence < kept[weakest].evidence else weakest
    new = kept[weakest]
    new.evidence = new.size = new.errors = new.doubts = 0.0
    new.shift = shift
    new.variance, new.age, new.row, new.time = PRIOR_SDS[shape] ** 2, 0, label.row, label.time


@compiled
def surprise(innovation: float, variance: float, dof: float) -> float:
    """Minus the log density of Student's t, but for a constant."""
    return ((dof + 1) * math.log1p(innovation**2 / (dof * variance)) + math.log(variance)) / 2


@compiled
def update(own: Records, signature: float, innovation: float, variance: float, dof: float) -> float:
    """Learn the size from one innovation. Returns how surprising that was."""
    left, unsure = innovation - signature * own.size, signature**2 * own.variance
    # What is left counts for less if the noise's share of it is far out in the tail.
    noise = left * variance / (variance + unsure)
    gain = (
        own.variance * signature / (max(variance, (dof * variance + noise**2) / (dof + 1)) + unsure)
    )
    own.size += gain * left
    own.variance *= 1 - gain * signature
    return surprise(left, variance + unsure, dof)
