"""How errors carry over gaps that are longer than any that the horizons have rehearsed.

For blocks of 2^j steps, let m_k be the mean error in block k. Then a correction keeps the share
E[m_k m_{k-1}] / E[m_k²] of its worth over such a gap. And the level moves by a variance of about
3/2 E[(m_k - m_{k-1})²], which is exact for a random walk (Allan, 1966).
"""

import math
from typing import NamedTuple

import numpy as np

from ...numeric.jit import Records, compiled
from ...numeric.scalars import clip

FIRST_LEVEL, LEVELS = 5, 12
# Of the relation, which follows drift; and of two fits that are slow to, so that drift shows
OF_RELATION, OF_WIDE_FIT, OF_RESPONSE = range(3)
BLOCK = np.dtype(
    [
        ("start", "f8"),
        ("rows", "f8"),
        ("pairs", "f8"),  # Of successive blocks so far; -1 in the first block
        ("product", "f8"),  # Mean m_k m_{k-1}, of the relation
        ("square", "f8"),
        ("sums", "f8", 3),
        ("last", "f8", 3),
        ("changes", "f8", 3),  # Mean squared
    ]
)
PRIOR_PAIRS = 2.0  # That say that a level goes on from those below, and halves a correction
PRIOR_FADE = 0.5
SLOWEST_GROWTH, RANDOM_WALK = 1.2, 2.0  # Of the variance, from one level to the next
MOST_VARIANCES = 4.0  # Of the target: how far that goes on, past the levels that were seen


class Persistence(NamedTuple):
    blocks: Records  # [level]


def new_persistence() -> Persistence:
    blocks = np.zeros(LEVELS, BLOCK)
    blocks["pairs"] = -1
    return Persistence(blocks)


@compiled
def note_errors(
    persistence: Persistence, time: float, unit: float, errors: tuple[float, float, float]
) -> None:
    for level in range(LEVELS if unit else 0):
        block = persistence.blocks[level]
        if block.rows and time - block.start >= unit * (2 ** (FIRST_LEVEL + level) - 0.5):
            block.pairs += 1
            rate = 3 / (block.pairs + 2) if block.pairs else 0.0  # The first fits are the worst.
            for k in range(3):
                mean, last = block.sums[k] / block.rows, block.last[k]
                block.changes[k] += rate * ((mean - last) ** 2 - block.changes[k])
                if k == OF_RELATION:
                    block.product += rate * (mean * last - block.product)
                    block.square += rate * ((mean * mean + last * last) / 2 - block.square)
                block.last[k], block.sums[k] = mean, 0.0
            block.rows = 0.0
        if not block.rows:
            block.start = time
        block.rows += 1
        for k in range(3):
            block.sums[k] += errors[k]


@compiled
def wander(persistence: Persistence, steps: float) -> float:
    """The Allan variance over so many steps, of the errors that no prediction explains.

    Below the shortest blocks it is taken to be a random walk's, and past the longest to stay.
    """
    at, level = math.log2(steps) - FIRST_LEVEL, 0
    while level + 1 < min(at + 0.5, LEVELS) and persistence.blocks[level + 1].pairs > 0:
        level += 1
    changes = persistence.blocks[level].changes
    return float(min(changes[OF_RELATION], changes[OF_RESPONSE]) / 2 * 2 ** min(at - level, 0.0))


@compiled
def carry_over(
    persistence: Persistence, start: float, stop: float, variance: float
) -> tuple[float, float]:
    """From 2^start steps to 2^stop: the share of a correction left, and the variance added.

    `variance` is the target's.
    """
    fade, growth, moved, ratio = 1.0, 0.0, 0.0, RANDOM_WALK
    for level in range(min(int(stop) + 2 - FIRST_LEVEL, 2 * LEVELS)):
        block = persistence.blocks[min(level, LEVELS - 1)]
        pairs = max(block.pairs, 0.0) if level < LEVELS else 0.0
        trust = pairs / (pairs + PRIOR_PAIRS) if level else 1.0
        measured = 1.5 * min(block.changes[OF_WIDE_FIT], block.changes[OF_RESPONSE])
        before, moved = (
            moved,
            max(
                moved,
                trust * measured + (1 - trust) * min(ratio * moved, MOST_VARIANCES * variance),
            ),
        )
        if before > 0:
            ratio += trust * (clip(moved / before, SLOWEST_GROWTH, RANDOM_WALK) - ratio) / 2
        kept = clip(block.product / block.square, 0.0, 1.0) if block.square > 0 else 0.0
        kept = trust * min(kept, PRIOR_FADE + kept * kept / 2) + (1 - trust) * PRIOR_FADE
        # The part of the octave below this level that lies between the two gaps
        part = max(min(stop, FIRST_LEVEL + level) - max(start, FIRST_LEVEL + level - 1), 0.0)
        fade, growth = fade * kept**part, growth + part * (moved - before)
    return fade, growth
