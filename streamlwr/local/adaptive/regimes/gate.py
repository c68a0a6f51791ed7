"""The regime that a query is in: the one in force, unless the inputs foretell another.

An *onset* is a regime's row after another's. For each feature, a regime counts its onsets and its
chances of one, over its own range of the feature and in bins of that. The range whose rate p
differs most surely from the regime's overall rate π gives the probability, or the row's bin if that
differs from its range in turn. With h onsets in n chances, the evidence is the log likelihood ratio

    h log(p / π) + (n - h) log((1 - p) / (1 - π))

Onsets, and not rows, are counted because a slow input would explain any one burst. It leaves no gap
between two regimes' ranges, though, so a gap tells them apart from their first occasion.
"""

import math

from ....numeric.jit import Floats, compiled
from .codes import is_overload, is_patterned
from .state import (
    BINS,
    LASTING_ROWS,
    NONE,
    Regimes,
    excess,
    is_established,
    target_range,
)

FORETOLD = 0.8  # A probability that puts a regime before the one in force
EVIDENCE = 6.0  # That chance seldom gives to one feature.
MISSES = (0.5, 3.0)  # That are added before that is judged, for a reading and for a code
RECURRING = 8.0  # Onsets, after which a regime that nothing foretells counts at its own rate,
TAIL_REACH = 1000.0  # if it is within so many ranges.
LEAST_GAP = 0.5  # In the wider of the two ranges beside it
OVERDUE = 7.0  # A regime has ended once so many onsets were expected in vain.
ONSET_DECAY = 1 - 1 / 128


@compiled
def bin_of(regimes: Regimes, k: int, c: int, value: float) -> int:
    """NONE outside the regime's range."""
    low, high = regimes.low[k, c], regimes.high[k, c]
    if not low <= value <= high:
        return NONE
    return min(int(BINS * ((value - low) / (high - low))), BINS - 1) if high > low else 0


@compiled
def evidence_of(onsets: float, chances: float, overall: float) -> float:
    total, misses = 0.0, chances - onsets
    if onsets > 0:
        total += onsets * math.log(onsets / chances / overall)
    if misses > 0 and overall < 1:
        total += misses * math.log(misses / chances / (1 - overall))
    return total


@compiled
def rate_at(regimes: Regimes, k: int, row: Floats) -> tuple[float, bool]:
    """The probability of an onset at a row, and whether the inputs surely foretell one."""
    summary, onsets, chances = regimes.summaries[k], regimes.onsets[k], regimes.chances[k]
    rate = overall = summary.onsets / max(summary.chances, 1.0)
    best = EVIDENCE + math.log(len(row))
    sure = 0.0
    for c in range(1, len(row) if summary.onsets > 1.5 else 0):
        at = bin_of(regimes, k, c, row[c])
        b, evidence = BINS, evidence_of(onsets[c, BINS], chances[c, BINS], overall)
        if at != NONE and chances[c, at] > 0:
            finer = evidence_of(onsets[c, at], chances[c, at], onsets[c, b] / chances[c, b])
            b, evidence = (at, evidence + finer) if finer > EVIDENCE / 2 else (b, evidence)
        if evidence > best and not math.isnan(row[c]):
            best, rate = evidence, onsets[c, b] / chances[c, b] * (at != NONE)
            sure = rate * chances[c, b] / (chances[c, b] + MISSES[int(summary.is_code != 0)])
    return rate, sure >= FORETOLD


@compiled
def is_tail(regimes: Regimes, k: int) -> bool:
    """Whether it keeps coming, and may be real. One value is a code if it is low, or looks it."""
    summary, (own, _) = regimes.summaries[k], target_range(regimes, k)
    low, high = target_range(regimes, regimes.tally[0].current)
    out = excess(summary.total / max(summary.rows, 1), low, high)  # What it would add is its mean.
    is_like_code = summary.is_code or (not summary.moves and (out < 0 or is_patterned(own)))
    is_near = abs(out) < TAIL_REACH * (high - low) or low == high
    return bool(summary.onsets >= RECURRING and is_near and not is_like_code)


@compiled
def side_of_gap(regimes: Regimes, k: int, other: int, row: Floats) -> int:
    """1 if a row is on k's side of the widest gap between the two regimes' inputs, or else -1.

    With no gap, it is 0.
    """
    low, high, in_favour, against = regimes.low, regimes.high, LEAST_GAP, LEAST_GAP
    for c in range(1, len(row)):
        gap = max(low[k, c] - high[other, c], low[other, c] - high[k, c])
        is_known = min(regimes.known[k, c], regimes.known[other, c]) >= LASTING_ROWS
        if gap > 0 and is_known and not math.isnan(row[c]):
            width = gap / max(high[k, c] - low[k, c], high[other, c] - low[other, c])
            if abs(excess(row[c], low[k, c], high[k, c])) > gap / 2:
                against = max(against, width)
            else:
                in_favour = max(in_favour, width)
    return 1 if in_favour > against else -int(against > LEAST_GAP)


@compiled
def probability_of(regimes: Regimes, k: int, row: Floats) -> float:
    """For a regime that is not in force."""
    summary, tally = regimes.summaries[k], regimes.tally[0]
    if summary.is_code and is_overload(summary.mean):
        return 0.0
    side = 0 if summary.is_code else side_of_gap(regimes, k, tally.current, row)
    if side > 0:
        return 1.0
    if k == tally.previous and is_established(regimes, k):  # It may be back, as it has been before.
        stays = 1 - (summary.onsets + 1) / min(summary.rows, 1 / (1 - ONSET_DECAY))
        if stays > FORETOLD:
            return float(stays * tally.run / LASTING_ROWS)
    rate, is_told = rate_at(regimes, k, row)
    return rate if not side and (is_told or is_tail(regimes, k)) else 0.0


@compiled
def choose(regimes: Regimes, row: Floats) -> tuple[int, int, float]:
    """The likeliest regime, the next (or NONE), and that one's share."""
    first, second, most, next_most = NONE, NONE, 0.0, 0.0
    current, left = regimes.tally[0].current, 1.0
    for turn in range(len(regimes.summaries) + 1):
        k = turn if turn < len(regimes.summaries) else current
        if k == current:
            p = left if turn != k else 0.0
        else:
            p = probability_of(regimes, k, row) * (regimes.summaries[k].overdue < OVERDUE)
            left -= p
        rows = regimes.summaries[k].rows
        if p > most or (p == most > 0 and rows > regimes.summaries[first].rows):
            first, most, second, next_most = k, p, first, most * (most < 1)
        elif p > next_most and most < 1:
            second, next_most = k, p
    return (first, second, next_most / (most + next_most)) if next_most else (first, NONE, 0.0)


@compiled
def note_outcome(regimes: Regimes, home: int, row: Floats) -> None:
    """Learn that a row's target went to `home`, before that has taken it in."""
    tally = regimes.tally[0]
    for k in range(len(regimes.summaries)):
        summary, onsets, chances = regimes.summaries[k], regimes.onsets[k], regimes.chances[k]
        expected = probability_of(regimes, k, row) if k != tally.current else 0.0
        summary.overdue = 0.0 if k == home else summary.overdue + expected
        if k == tally.previous or not summary.rows:
            continue
        is_onset = k == home
        summary.was_foretold |= is_onset and expected > 0
        kept = ONSET_DECAY if is_onset else 1.0
        summary.onsets, summary.chances = (
            kept * summary.onsets + is_onset,
            kept * summary.chances + 1,
        )
        for c in range(1, len(row)):
            for b in range(BINS + 1 if is_onset else 0):
                onsets[c, b], chances[c, b] = kept * onsets[c, b], kept * chances[c, b]
            at = bin_of(regimes, k, c, row[c])
            if at != NONE:
                for b in (at, BINS):
                    onsets[c, b], chances[c, b] = onsets[c, b] + is_onset, chances[c, b] + 1
