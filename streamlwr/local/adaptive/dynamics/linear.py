"""Bayesian linear models on the history's terms, all from two running covariances.

G is the covariance of the terms z and the target, and D the mean square of their change from one
label to the next. If errors persist with correlation ρ, generalised least squares needs the rows
z - ρ z₋₁, whose covariance is (1 - ρ)² G + ρ D.

A coefficient has the prior N(0, noise / λ), in units of its term's spread and narrower for older
windows. Each λ follows MacKay's (1992) evidence update, drawn towards those of the windows beside
it, so that the prior comes to have the shape of the response. A slow disturbance has more power
than ρ allows for, and a window that varies as slowly must stand out from that.
"""

import math
from typing import NamedTuple

import numpy as np

from ....numeric.jit import Floats, Ints, Records, compiled, merged, vectorised
from ....numeric.linalg import backward, factorise, forward, invert
from ....numeric.scalars import clip, independent_share

# LEVEL and RESPONSE need no labels, and only RESPONSE allows for errors that persist.
# ONE_STEP has the latest labels, and SIMULATION is made to run on its own outputs.
LEVEL, RESPONSE, ONE_STEP, SIMULATION = range(4)
MODELS = 4
FORGETTING = 2.0  # The covariances rest on about 1 / (1 + FORGETTING) of the labels.
# In well-determined coefficients: the pull of a λ towards that of the windows beside it, of theirs
# towards their input's, and of that towards the λ of all.
SHARING, INPUT_SHARING, GROUP_SHARING = 1.5, 0.03, 0.1
USUAL_POWER = 1.5  # By chance, errors may have this multiple of the power that a model allows for.
# By model: the weight of the power past that. The evidence keeps any term that is a standard error
# from 0, which is too few for gains.
SLOW_CAUTION = (1.0, 8.0, 0.0, 0.0)
FIRMEST = 100.0  # A prior never outweighs the rows by more than this, so a term can come back.
MOST_PERSISTENCE = 0.999
FEWEST_SHARE, FEWEST_ROWS = 0.1, 20.0  # Persistent errors never discount the labels below these.
REFITS_PER_FOLD, LONGEST_WAIT = 16, 1024  # As the labels grow
REFITS_PER_MEMORY, SHORTEST_WAIT = 8, 16  # When they are forgotten sooner
EAGER_LABELS = 200  # Until then each refit takes three evidence steps.
SUMMARY = np.dtype([("labels", "i8"), ("weight", "f8"), ("due", "i8"), ("persistence", "f8")])


class Linear(NamedTuple):
    """The target is the last term."""

    summary: Records  # [1]
    mean: Floats  # [term]
    previous: Floats  # [term]
    moments: Floats  # [term, term + 1]: G in the lower triangle, and D above it
    coefficients: Floats  # [model, term]
    precisions: Floats  # [model, term]: λ
    gain_variances: Floats  # [group]: of the sum of its coefficients in the RESPONSE model


class Design(NamedTuple):
    """Which terms there are, and room to solve for their coefficients."""

    used: Ints  # [model, term]: 1 or 0
    groups: Ints  # [term]
    fades: Floats  # [term]: the prior standard deviation, beside that of the present's
    spectrum: Floats  # [term]: the errors' power for each label, at the pace of the term
    terms: Floats  # [term], and room for `fill_windows`
    gaps: Floats  # [term]
    changes: Floats  # [term]
    members: Ints
    scales: Floats  # [member]
    factor: Floats  # [member, member]
    inverse: Floats  # [member, member]: of the factor
    solved: Floats  # [member]
    column: Floats  # [member]
    determined: Floats  # [member]: MacKay's γ
    doubts: Floats  # [member]: the factor on the noise that it sees
    by_group: Floats  # [2, group]
    inputs: Ints  # [1]: how far apart one input's successive windows are


def new_linear(terms: int) -> Linear:
    return Linear(
        summary=np.zeros(1, SUMMARY),
        mean=np.zeros(terms),
        previous=np.zeros(terms),
        moments=np.zeros((terms, terms + 1)),
        coefficients=np.zeros((MODELS, terms)),
        precisions=np.ones((MODELS, terms)),
        gain_variances=np.zeros(terms),
    )


def new_design(used: Ints, groups: Ints, spare: int) -> Design:
    n = len(groups)
    vectors = {
        name: np.zeros(n)
        for name in ("gaps", "changes", "scales", "solved", "column", "determined", "doubts")
    }
    return Design(
        used,
        groups,
        fades=np.ones(n),
        spectrum=np.zeros(n),
        terms=np.zeros(n + spare),
        members=np.zeros(n, np.int64),
        factor=np.zeros((n, n)),
        inverse=np.zeros((n, n)),
        by_group=np.zeros((2, groups.max() + 1)),
        inputs=np.array([spare]),
        **vectors,
    )


@vectorised
def evaluate(linear: Linear, model: int, terms: Floats) -> float:
    mean, coefficients, total = linear.mean, linear.coefficients[model], 0.0
    for a in range(len(mean) - 1):
        total += coefficients[a] * (terms[a] - mean[a])
    return float(mean[-1] + total)


@vectorised
def add_terms(linear: Linear, design: Design, weight: float) -> None:
    summary, n, gaps, changes = linear.summary[0], len(linear.mean), design.gaps, design.changes
    summary.weight *= 1 - FORGETTING / (summary.labels + FORGETTING + FEWEST_ROWS)
    summary.weight += weight
    rate = weight / summary.weight
    for a in range(n):
        gaps[a] = design.terms[a] - linear.mean[a]
        changes[a] = (design.terms[a] - linear.previous[a]) * (summary.labels > 0)
        linear.mean[a] += rate * gaps[a]
        linear.previous[a] = design.terms[a]
    summary.labels += 1
    kept = 1 - rate
    for a in range(n):
        lower, upper, later = linear.moments[a], linear.moments[a, a + 1 :], changes[a:]
        gap, change = kept * rate * gaps[a], rate * changes[a]
        for b in range(a + 1):
            lower[b] = kept * lower[b] + gap * gaps[b]
        for b in range(n - a):
            upper[b] = kept * upper[b] + change * later[b]


@compiled
def remembered(linear: Linear) -> int:
    """How many labels back the covariances reach: all, unless `forget` has aged them."""
    summary = linear.summary[0]
    return int(min(summary.labels, (1 + FORGETTING) * summary.weight))


@compiled
def share_remembered(linear: Linear) -> float:
    return float((remembered(linear) + FEWEST_ROWS) / (linear.summary[0].labels + FEWEST_ROWS))


@compiled
def forget(linear: Linear, kept: float) -> None:
    """Count the labels so far for less, which brings the next refit nearer."""
    summary = linear.summary[0]
    if kept < 1.0:
        summary.weight *= kept
        wait = max(remembered(linear) // REFITS_PER_MEMORY, SHORTEST_WAIT)
        summary.due = min(summary.due, summary.labels + wait)


@compiled
def whitened(linear: Linear, a: int, b: int, persistence: float) -> float:
    """An entry of (1 - ρ)² G + ρ D, for a ≥ b."""
    moments = linear.moments
    return float((1 - persistence) ** 2 * moments[a, b] + persistence * moments[b, a + 1])


@compiled
def persistence_of_errors(linear: Linear) -> float:
    """Of the RESPONSE model, from their variance and that of their changes."""
    weights, last = linear.coefficients[RESPONSE], len(linear.mean) - 1
    level = change = 0.0
    for a in range(last + 1):
        for b in range(a + 1):
            product = (weights[a] - (a == last)) * (weights[b] - (b == last)) * (1 + (a != b))
            level += product * linear.moments[a, b]
            change += product * linear.moments[b, a + 1]
    # Both overflow if a term has grown vastly since the last fit.
    return min(1 - change / (2 * level), MOST_PERSISTENCE) if abs(change) < 2 * level else 0.0


@compiled
def solve(linear: Linear, model: int, design: Design) -> None:
    """Fit a model, and improve its prior."""
    summary, last, precisions = linear.summary[0], len(linear.mean) - 1, linear.precisions[model]
    members, scales, factor, solved = design.members, design.scales, design.factor, design.solved
    rho, rows = summary.persistence * (model == RESPONSE), summary.weight
    if model == LEVEL:
        share = max(independent_share(summary.persistence), FEWEST_SHARE)
        rows = max(rows * share, min(rows, FEWEST_ROWS))
    n = 0
    for a in range(last):
        variance = linear.moments[a, a]
        if design.used[model, a] and variance > max(1e-24 * linear.mean[a] ** 2, 1e-200):
            members[n], scales[n] = a, design.fades[a] / math.sqrt(variance)
            n += 1
        linear.coefficients[model, a] = 0.0
    for i in range(n):
        solved[i] = rows * scales[i] * whitened(linear, last, members[i], rho)
        for j in range(i + 1):
            factor[i, j] = (
                rows * scales[i] * scales[j] * whitened(linear, members[i], members[j], rho)
            )
        factor[i, i] += precisions[members[i]]
    factorise(factor, 0, n)
    total = rows * whitened(linear, last, last, rho)
    squares = total - forward(factor, solved, 0, n)
    backward(factor, solved, 0, n)

    counts, sizes = design.by_group[0], design.by_group[1]
    for group in range(len(counts)):
        counts[group] = sizes[group] = 0.0
    all_counts = all_sizes = 0.0
    invert(factor, n, design.inverse)
    variances = design.column
    for i in range(n):
        row, variances[i] = design.inverse[i], 0.0
        for j in range(i + 1):
            variances[j] += row[j] * row[j]
    for i in range(n):
        a = members[i]
        design.determined[i] = max(1 - precisions[a] * variances[i], 0.0)
        linear.coefficients[model, a] = solved[i] * scales[i]
        squares -= precisions[a] * solved[i] ** 2
        counts[design.groups[a]] += design.determined[i]
        sizes[design.groups[a]] += solved[i] ** 2
        all_counts, all_sizes = all_counts + design.determined[i], all_sizes + solved[i] ** 2
    noise = max(squares, 1e-12 * total) / max(rows - all_counts, 1.0)
    allowed = USUAL_POWER * noise * summary.weight / (rows * (1 - rho) ** 2) + 1e-300
    for i in range(n):
        excess = clip(design.spectrum[members[i]] / allowed - 1, 0.0, 1e12)  # The noise may be 0.
        design.doubts[i] = 1 + SLOW_CAUTION[model] * excess
    for group in range(len(counts) if model == RESPONSE else 0):
        for i in range(n):
            is_own = design.groups[members[i]] == group
            design.column[i] = is_own * scales[i] * math.sqrt(design.doubts[i])
        linear.gain_variances[group] = noise * forward(factor, design.column, 0, n)
    for i in range(n if all_sizes > 1e-200 else 0):  # Forgetting can leave the target no variance.
        a, overall = members[i], all_sizes / (all_counts + 1e-6)
        group = design.groups[a]
        shared = (sizes[group] + GROUP_SHARING * overall) / (counts[group] + GROUP_SHARING)
        size, count = INPUT_SHARING * shared, INPUT_SHARING
        for j in range(max(i - design.inputs[0], 0), min(i + design.inputs[0] + 1, n)):
            if design.groups[members[j]] == group and abs(members[j] - a) <= design.inputs[0]:
                size, count = size + solved[j] ** 2, count + design.determined[j]
        variance = (solved[i] ** 2 + SHARING * size / count) / (design.determined[i] + SHARING)
        most = FIRMEST * rows * scales[i] ** 2 * whitened(linear, a, a, rho)
        precisions[a] = max(min(design.doubts[i] * noise / variance, most), 1e-6)


@merged
def refit(linear: Linear, design: Design, effort: float) -> None:
    """With `effort` from 0 to 1, which sets how soon the next is due."""
    summary = linear.summary[0]
    wait = 2 + summary.labels // REFITS_PER_FOLD
    wait = wait if summary.labels < EAGER_LABELS else int(wait / math.sqrt(effort))
    summary.due = summary.labels + min(wait, LONGEST_WAIT)
    summary.persistence = persistence_of_errors(linear)
    for model in range(MODELS):
        for _ in range(3 if summary.labels < EAGER_LABELS else 1):
            solve(linear, model, design)
