"""Forward selection of inputs, by a cheap regression on a few terms of each.

The terms are an input's value, two bends of it, its means over windows of the past and, once those
are used up, the products of two inputs. One joins if its t² is past what the best of so many would
reach by chance. Slow inputs fit any slow error, so both sides are whitened first (Cochrane and
Orcutt, 1949). Inputs may also be many and weak, or noisy copies of one another. So those that are
left stay in if a ridge regression on them all predicts held-out blocks of the rows better.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32

from ....numeric.jit import Floats, Ints, Singles

MOST_TERMS, ROWS_PER_TERM = 150, 4
MARGIN = 4.0  # Of t², over the 2 log(candidates) that the best of them reaches by chance
KNOWN_T2 = 6.0  # For another term of an input that is in. Twice this keeps one in that was before.
BLOCKS, JOINT_GAIN = 5, 0.98  # The latter is a ratio of squared errors.
RIDGES, SLIGHT_RIDGE = (1.0, 10.0), 1e-3  # In rows; the former for each term
FARTHEST, BEND = 6.0, 0.7  # In standard deviations
MOST_UNEXPLAINED = 0.75  # A fit that leaves more cannot say which inputs are of no use.
MOST_PERSISTENCE = 0.95
LEAST_NEWS = 1e-4  # The share of a term that must lie off the chosen ones, in single precision


class Selection(NamedTuple):
    ranked: Ints  # All inputs, those that are needed first
    needed: int  # How many
    error: float  # The fit's standard deviation, from one row to the next


def select_inputs(present: Floats, windows: Floats, targets: Floats, before: Ints) -> Selection:
    """From `present[row, input]` and `windows[row, window, input]`. Those `before` were in use."""
    mean, spread = present.mean(axis=0), present.std(axis=0)
    scale = np.divide(1.0, spread, np.zeros_like(spread), where=spread > 1e-12 * np.abs(mean))
    terms = np.concatenate([present[:, None]] * 3 + [windows], axis=1)
    terms = np.clip((terms - mean) * scale, -FARTHEST, FARTHEST).astype(float32)
    terms[:, 1], terms[:, 2] = np.abs(terms[:, 0]), np.clip(terms[:, 0], -BEND, BEND)
    unit = targets.std() or 1.0
    standard = ((targets - targets.mean()) / unit).astype(float32)
    rho = _persistence(standard)
    found, design = _select(terms, standard, rho, before)
    fit = np.linalg.lstsq(_whitened(design, rho), _whitened(standard, rho))[0]
    if abs((own := _persistence(standard - design @ fit)) - rho) > (1 - rho) / 2:
        found, design = _select(terms, standard, own, before)
    chosen, rest = np.split(found.ranked, [found.needed])
    is_kin = _are_related(terms[:, 0, rest], np.column_stack([terms[:, 0, chosen], standard]))
    ranked = np.concatenate([chosen, rest[is_kin], rest[~is_kin]])
    others = terms[:, :, rest]
    others = np.hstack([others[:, 0], others[:, 3:].mean(axis=1)]) if windows.size else others[:, 0]
    is_dense = _help_together(design, others, standard)
    is_blind = found.error**2 > MOST_UNEXPLAINED * np.var(_whitened(standard, rho))
    needed = len(ranked) if is_dense or is_blind else len(chosen) + int(is_kin.sum())
    return Selection(ranked, needed, found.error * unit)


def _are_related(inputs: Singles, others: Singles) -> Ints:
    """Whether each input goes with one of the others, by Bartlett's (1935) count of their rows."""
    a, b = (x / np.sqrt(np.sum(x * x, axis=0) + 1e-20) for x in (inputs, others))
    both = np.outer(np.sum(a[1:] * a[:-1], axis=0), np.sum(b[1:] * b[:-1], axis=0)).clip(0, 1)
    t2 = (a.T @ b) ** 2 * len(a) * (1 - both) / (1 + both)
    return np.asarray(np.any(t2 > 2 * math.log(t2.size + 1), axis=1))


def _persistence(errors: Singles) -> float:
    rho = errors[1:] @ errors[:-1] / (errors @ errors + 1e-30)
    return float(min(rho, MOST_PERSISTENCE)) if rho > 2 / math.sqrt(len(errors)) else 0.0


def _whitened(series: Singles, rho: float) -> Singles:
    changes = series[1:] - float32(rho) * series[:-1] if rho else series[1:]
    return np.asarray(changes - changes.mean(axis=0))


def _select(
    terms: Singles, targets: Singles, rho: float, before: Ints
) -> tuple[Selection, Singles]:
    """Returns the chosen terms too."""
    d, present, plain = terms.shape[2], terms[:, 0], terms.reshape(len(terms), -1)
    white, left = _whitened(plain, rho), _whitened(targets, rho)
    n, sizes, along = len(left), np.einsum("ij,ij->j", white, white), left @ white
    least, most = LEAST_NEWS * sizes + 1e-20, min(MOST_TERMS, len(left) // ROWS_PER_TERM)
    needed = np.full(d, 2 * math.log(white.shape[1]) + MARGIN)
    needed[before] = 2 * KNOWN_T2
    axes, used, chosen = np.zeros((most, n), float32), list[Singles](), dict[int, None]()
    for k in range(most):
        noise = max(float(left @ left) / (n - k - 1), LEAST_NEWS**2)
        t2 = along**2 / np.where(sizes > least, sizes, np.inf) / noise
        best = int(np.argmax(t2 * (t2.reshape(-1, d) > needed).ravel()))
        term, owners, limit = plain[:, best], [best % d], needed[best % d]
        if t2[best] <= limit:
            owners = _best_pair(present, left, rho)
            term = present[:, owners[0]] * present[:, owners[1]]
            limit = 2 * KNOWN_T2 if chosen.keys() >= {*owners} else 4 * math.log(d) + MARGIN
        axis = _whitened(term, rho)
        size = axis @ axis
        axis -= axes[:k] @ axis @ axes[:k]
        if axis @ axis <= LEAST_NEWS * size or (axis @ left) ** 2 <= limit * noise * (axis @ axis):
            break
        axes[k] = axis = axis / np.sqrt(axis @ axis)
        shares, step = axis @ white, axis @ left
        sizes, along, left = sizes - shares**2, along - step * shares, left - step * axis
        needed[owners] = KNOWN_T2
        used.append(term - term.mean())
        chosen |= dict.fromkeys(owners)

    rest = np.setdiff1d(np.arange(d), [*chosen])
    merits = t2.reshape(-1, d).max(axis=0)[rest]
    ranked = np.append([*chosen], rest[np.argsort(-merits)]).astype(np.int64)
    design = np.array(used, float32).reshape(-1, len(targets)).T
    return Selection(ranked, len(chosen), math.sqrt(noise)), design


def _help_together(design: Singles, others: Singles, targets: Singles) -> bool:
    """Whether the `others`, with a ridge, add to the design in all blocks of the rows but one."""
    table = np.column_stack([np.ones(len(targets), float32), design, others, targets])
    blocks = np.array([block.T @ block for block in np.array_split(table, BLOCKS)], float)
    kept, free = blocks.sum(axis=0) - blocks, 1 + design.shape[1]

    def held_out(n: int, ridge: float) -> Floats:
        prior = np.diag(np.where(np.arange(n) < free, SLIGHT_RIDGE, ridge))
        fits = np.linalg.solve(kept[:, :n, :n] + prior, kept[:, :n, -1:])
        misses = (fits * (blocks[:, :n, :n] @ fits - 2 * blocks[:, :n, -1:])).sum(axis=(1, 2))
        return np.asarray(misses + blocks[:, -1, -1])

    alone, n = held_out(free, 0.0), table.shape[1] - 1
    best = min((held_out(n, ridge * (n - free)) for ridge in RIDGES), key=np.sum)
    most = min(JOINT_GAIN, math.exp(-2 * KNOWN_T2 / len(targets)))  # Few rows gain much by chance.
    return bool(best.sum() < most * alone.sum() and np.sum(best >= alone) <= 1)


def _best_pair(present: Singles, left: Singles, rho: float) -> list[int]:
    """The two inputs whose product goes most with the whitened errors."""
    weights = np.append(float32(0), left) - float32(rho) * np.append(left, float32(0))
    along = np.abs((present.T * weights) @ present)
    return list(divmod(int(np.argmax(along)), len(along)))
