"""The GLM's terms: a slope for each column and, for the leading ones, bends and products.

A term is the product of two *factors*, of which number 0 is the constant 1. A factor is a ramp from
0 to 1 along a feature, or else tells a category or a gap; less its mean, and times a gain.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ...inputs.schema import MARKER
from ...numeric.jit import Floats, Ints, Records, compiled, entry_point
from ...numeric.scalars import clip
from ..adaptive.regimes.codes import is_code

SLOPE, BEND, PRODUCT = range(3)
LEADING, PIECES = 8, 7  # Columns with bends and products; and the ramps of each
CURVED_ROWS = 100  # With fewer, there are only slopes.
SAMPLED_ROWS = 2000  # That place the factors
OUTER_SHARE = 0.01  # A slope goes on for half a range past all but this share of rows at each end.
FACTOR = np.dtype(
    [
        ("place", "i8"),  # Of its feature, among a row's numbers
        ("low", "f8"),  # NaN for a gap,
        ("high", "f8"),  # and equal to `low` for a category
        ("mean", "f8"),
        ("gain", "f8"),
    ]
)


class Terms(NamedTuple):
    factors: Records
    pairs: Ints  # [term, 2]: its factors


Terms.VARYING = Terms._fields  # type: ignore[attr-defined]


def constant_term() -> Terms:
    return Terms(np.zeros(1, FACTOR), np.zeros((1, 2), np.int64))


@compiled
def factor_at(factor: Records, row: Floats) -> float:
    """NaN if it is unknown."""
    value = math.nan if is_code(row[factor.place]) else row[factor.place]
    if math.isnan(factor.low):
        share = 1.0 * math.isnan(value)
    elif factor.low == factor.high and not math.isnan(value):
        share = 1.0 * (value == factor.low)
    else:
        share = clip((value - factor.low) / (factor.high - factor.low), 0.0, 1.0)
    return float((share - factor.mean) * factor.gain)


@compiled
def unseen(factor: Records, row: Floats) -> float:
    """How far off a factor may be: as it is unknown, or as a slope has run past its ramp's end."""
    if math.isnan(factor_at(factor, row)):
        return float(min(factor.gain / 2, 1.0))
    if factor.gain <= 1:
        return 0.0
    value = row[factor.place]
    past = max(value - factor.high, factor.low - value) / (factor.high - factor.low)
    return float(clip(past, 0.0, 0.5) * factor.gain)


@compiled
def set_terms(factors: Records, pairs: Ints, row: Floats, unknown: float, out: Floats) -> None:
    """The first terms are the factors themselves. One that is not known is `unknown`."""
    out[0] = 1.0
    for k in range(1, len(factors)):
        value = factor_at(factors[k], row)
        out[k] = unknown if math.isnan(value) else value
    for k in range(len(factors), len(pairs)):
        out[k] = out[pairs[k, 0]] * out[pairs[k, 1]]


@entry_point
def _fill(factors: Records, pairs: Ints, rows: Floats, unknown: float, out: Floats) -> None:
    for at in range(len(rows)):
        set_terms(factors, pairs, rows[at], unknown, out[at])


def design_of(terms: Terms, rows: Floats, unknown: float = 0.0) -> Floats:
    """[row, term]"""
    out = np.empty((len(rows), len(terms.pairs)))
    _fill(*terms, rows, unknown, out)
    return out


def terms_for(rows: Floats, sources: Ints, metric: Floats) -> tuple[Terms, Ints]:
    """The terms, and each one's group and sort: [term, 2]. A group shares a prior variance.

    `sources` is as in the schema, and `metric` is the relation's, which picks the leading columns.
    """
    sample = rows[:: -(-len(rows) // SAMPLED_ROWS)].copy()
    slopes, knots, relevance = [], [], []
    for (place, code), weight in zip(sources[1:].tolist(), metric[1:]):
        known = np.sort(rows[~np.isnan(rows[:, place]), place])
        if not len(known) or (known[0] == known[-1] and code != MARKER):
            continue
        if code >= 0 or code == MARKER:
            low = high = math.nan if code == MARKER else code
            inner, spread = known[:0], np.std(known == code)
        else:
            outer = int(OUTER_SHARE * len(known))
            known = known[outer : len(known) - outer] if known[outer] < known[~outer] else known
            inner = np.unique(known[np.linspace(0, len(known) - 1, PIECES + 1).astype(int)])
            spread = (known[-1] - known[0]) / 4
            low, high = known[0] - 2 * spread, known[-1] + 2 * spread
        slopes.append(
            (place, low, high, 0.0, (high - low) / spread if low < high and spread else 1.0)
        )
        knots.append(inner if len(inner) > 2 else inner[:0])
        relevance.append(math.sqrt(weight) * min(spread, 1e100))
    leading = sorted(np.argsort(relevance)[::-1][: LEADING * (len(rows) >= CURVED_ROWS)])
    bends = [
        (slopes[k][0], *ends, 0.0, 1.0) for k in leading for ends in itertools.pairwise(knots[k])
    ]
    products = [
        (i + 1, j + 1)
        for i, j in itertools.combinations(leading, 2)
        if slopes[i][0] != slopes[j][0]
    ]
    factors = np.array([(0, 0.0, 0.0, 0.0, 1.0), *slopes, *bends], FACTOR)
    pairs = np.array([*((k, 0) for k in range(len(factors))), *products], np.int64)
    terms = Terms(factors, pairs)
    values = design_of(terms, sample, math.nan)[:, : len(factors)]
    counts = np.maximum(np.count_nonzero(~np.isnan(values), axis=0), 1)
    factors["mean"] = np.nansum(values, axis=0) / counts / factors["gain"]
    sorts = np.repeat([SLOPE, BEND, PRODUCT], [1 + len(slopes), len(bends), len(products)])
    owners = np.append(factors["place"], np.arange(len(products)))
    groups = np.unique(owners * (PRODUCT + 1) + sorts, return_inverse=True)[1]
    return terms, np.column_stack([groups, sorts])
