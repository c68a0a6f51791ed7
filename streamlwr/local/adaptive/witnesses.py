"""Whether earlier suspects vouch for one: by lasting, by recurring, or by sharing its inputs."""

import math

from ...kdtree.tree import LIVE, NONE, Tree
from ...numeric.jit import Floats, compiled
from ...numeric.scalars import square
from .drift import RING, Drift
from .guard import WITNESSES, Guard, is_code

ALIKE = 3.0  # Suspects are alike if they are as far out to within this factor.
LASTING_ROWS = 4
RECURRENCES, RECURRENCE_ROWS = 6, 1200
LEVEL_REACH = 30.0  # In ranges. Beyond it, a feature's one repeated value stays unknown.
TARGET_REACH = 1000.0  # In ranges. Beyond it, recurring alone does not make a target real.
CHANCE, CODE_CHANCE = 1e-3, 1e-6  # That inputs seem to explain suspects when they do not
SAMPLED_ROWS = 256
DOUBTED, LASTS, REAL = range(3)


@compiled
def is_alike(other: float, value: float, far: float) -> bool:
    if is_code(value) or is_code(other):
        return other == value
    return 1 / ALIKE < 1 + (other - value) / far < ALIKE


@compiled
def count_chances(guard: Guard, value: float, far: float, speed: float) -> float:
    """How many times a feature could have left the place of a suspect target's like, and did not.

    `speed` is its mean squared change in a row, over the square of that place's width.
    """
    chances, before = 0.0, 0
    for age in range(WITNESSES + 1):  # Oldest first, and then the suspect itself
        place = (guard.next_place[0] + age) % WITNESSES
        at = guard.offered_at[place, 0] if age < WITNESSES else guard.counts[0].offered + 1
        if age == WITNESSES or (at and is_alike(guard.witnesses[place, 0], value, far)):
            if before and at > before + 1:
                chances += min((at - before) ** 2 * speed, 1.0)
            before = at
    return chances


@compiled
def is_explained(
    guard: Guard, tree: Tree, drift: Drift, changes: Floats, scored: int, row: Floats, far: float
) -> bool:
    """Whether, in some feature, a suspect target and its like lie where ordinary rows seldom do.

    If a share p of ordinary rows lies among k occasions, chance does as well with probability about
    k p^(k-1). A slow feature is a clock, so occasions count only as far as it had time to move
    between them, and the rows since the first are counted apart.
    """
    nodes, root, first = tree.nodes, tree.roots[LIVE], guard.counts[0].offered
    for c in range(1, len(row) if root != NONE else 0):
        low = high = row[c]
        for place in range(WITNESSES):
            if guard.offered_at[place, 0] and is_alike(guard.witnesses[place, 0], row[0], far):
                other, first = guard.rows[place, c], min(first, guard.offered_at[place, 0])
                if math.isnan(other) or is_code(other):
                    low = math.nan
                low, high = other if other < low else low, max(high, other)
        if math.isnan(low) or is_code(row[c]):
            continue
        chances = count_chances(guard, row[0], far, changes[c] / (square(high - low) + 1e-300))
        lately = sampled = among_late = among_sampled = 1
        for back in range(min(guard.counts[0].offered - first, RING, scored)):
            slot = (scored - back) % RING
            if not is_alike(drift.rows[0, slot] + drift.errors[slot], row[0], far):
                lately += 1
                among_late += low <= drift.rows[c, slot] <= high
        share = among_late / lately
        allowed = (CODE_CHANCE if is_code(row[0]) else CHANCE) / ((chances + 1) * (len(row) - 1))
        if share**chances > allowed:
            continue
        samples = min(SAMPLED_ROWS, nodes[root].size)
        for turn in range(samples):
            node, at = root, nodes[root].size * turn // samples
            while nodes[node].left != NONE:
                left = nodes[nodes[node].left].size
                node, at = (nodes[node].left, at) if at < left else (nodes[node].right, at - left)
            if not is_alike(tree.rows[nodes[node].bucket, 0, at], row[0], far):
                sampled += 1
                among_sampled += low <= tree.rows[nodes[node].bucket, c, at] <= high
        if max(share, among_sampled / sampled) ** chances <= allowed:
            return True
    return False


@compiled
def is_absurd(guard: Guard, value: float, far: float, varied: bool) -> bool:
    """Whether a target that recurs is too far out to be real, or is a code of the logger's own.

    For a code, people choose one number such as 888, 6999, 255 or -200.
    """
    span, whole = guard.high[0] - guard.low[0], int(min(abs(value), 1e18))
    is_patterned = (whole % 1000 > 0 and whole % 1000 % 111 == 0) or whole & (whole + 1) == 0
    is_like_code = (abs(far) > LEVEL_REACH * span and is_patterned) or value < 0 <= guard.low[0]
    return bool(span > 0 and (abs(far) > TARGET_REACH * span or (is_like_code and not varied)))


@compiled
def hear_witnesses(guard: Guard, c: int, value: float, far: float) -> tuple[int, int]:
    """DOUBTED, LASTS or REAL for the next row's suspect value, and on how many occasions it came.

    An occasion is a run of suspect rows.
    """
    now, before = guard.counts[0].offered + 1, -1
    running, occasions, recent, varied, counted = 1, 0, 0, False, False
    for age in range(WITNESSES):  # Oldest first
        place = (guard.next_place[c] + age) % WITNESSES
        at, other = guard.offered_at[place, c], guard.witnesses[place, c]
        if at != before + 1:
            running, counted = 1, False
        before = at
        if at and is_alike(other, value, far):
            running += 1
            occasions += not counted
            recent += not counted and now - at <= RECURRENCE_ROWS
            varied, counted = varied or other != value, True
    if now != before + 1:
        running, counted = 1, False
    occasions, recent = occasions + (not counted), recent + (not counted)
    is_near = abs(far) < LEVEL_REACH * (guard.high[c] - guard.low[c])
    if is_code(value) or (c and not (varied or is_near)):
        return DOUBTED, occasions
    if recent >= RECURRENCES and not (c == 0 and is_absurd(guard, value, far, varied)):
        return REAL, occasions
    return (LASTS if running >= LASTING_ROWS else DOUBTED), occasions


@compiled
def add_witness(guard: Guard, c: int, value: float) -> int:
    """Returns its place. A long run of one value takes only a few, so as to leave the others."""
    place, now = guard.next_place[c], guard.counts[0].offered
    run = True
    for back in range(1, LASTING_ROWS + 1):
        earlier = (place - back) % WITNESSES
        run &= guard.offered_at[earlier, c] == now - back and guard.witnesses[earlier, c] == value
    if run:
        for back in range(1, LASTING_ROWS + 1):
            guard.offered_at[(place - back) % WITNESSES, c] += 1
        return int(place - 1) % WITNESSES
    guard.witnesses[place, c], guard.offered_at[place, c] = value, now
    guard.next_place[c] = (place + 1) % WITNESSES
    return int(place)
