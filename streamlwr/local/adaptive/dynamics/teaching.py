"""Teaching the linear models and the networks: with each new label, and with past ones again."""

import math

from ....numeric.jit import Records, compiled, merged
from ....numeric.network import BATCH, descend, set_gradient
from ....numeric.scalars import clip, independent_share, spread_evenly
from ....numeric.stacking import loss_of, update_weights
from .history import History, fill_windows, oldest_row
from .labels import MOST_LABELS, label_at
from .linear import add_terms, forget, refit, remembered, share_remembered
from .terms import (
    BY_RELATION,
    FIRST_LABELS,
    LAGS,
    MEMBERS,
    STEADY_MEMBERS,
    Dynamics,
    Workspace,
    count_given,
    fill_label_terms,
    fill_signals,
    note_signals,
    set_scales,
    standardise,
)

IDLE_EFFORT = 0.1  # Where the clock is of no use, the dynamics need only keep watch.
USEFUL_ERROR, GROWN_ERROR = 0.97, 1.25  # As multiples of the relation's usual one
# Recent errors this many times the least show a change. At twice that, the linear models keep
# only about so many labels.
CHANGED_ERROR, CHANGE_LABELS = 3.0, 200.0
GETTING_USED = 3.0  # The least error may rise as this power of the count of labels.
FIRST_FIT = 4  # Labels
REPLAYS, EARLY_LABELS = 5.0, 12000.0  # For each label, and the count at which that is still doubled
FIRST_REPLAYS = 50.0  # The factor on that at the start
AVERAGING = (0.01, 0.05)  # Of their weights. FREE's is slow, or it would lean on the latest labels.
PACES, PACE_STEPS = (0.016, 0.008), 2000  # So it can take longer steps.
PAIR_GAP = 32  # Labels. The inputs have moved by then, and a slow disturbance has not.
MOST_SHARED = 0.65  # The correlation within a pair, at most, so that the level still counts
STEADY_PERSISTENCE = 0.93  # Likewise, of successive errors in the steady stack


@compiled
def recall_terms(dynamics: Dynamics, history: History, number: int, work: Workspace) -> None:
    """Set the terms as they were for a past label."""
    label, terms, mean = label_at(dynamics.labels, number), work.design.terms, dynamics.linear.mean
    slot, first = label.row & (len(history.times) - 1), count_given(dynamics) - len(work.categories)
    values = history.values[slot]
    for a, c in enumerate(history.chosen):
        terms[a] = values[c]
    fill_windows(history, label.time, label.row, terms)
    for k in range(len(work.categories)):
        held = history.categories[slot, k]
        terms[first + k] = held if held >= 0 else mean[first + k]
    fill_label_terms(dynamics, number, label.relation, label.near_changes, terms)
    terms[len(mean) - 1] = label.target


@merged
def train_networks(
    dynamics: Dynamics, history: History, effort: float, is_late: bool, work: Workspace
) -> None:
    """Replay past labels, the newer ones more often, with `effort` from 0 to 1.

    While labels are late LED is of no use, and FREE gets its share.
    """
    progress, labels, n = dynamics.progress[0], dynamics.labels, len(work.signals) - 2
    count = labels.tally[0].count
    kept = min(count - progress.first, MOST_LABELS - PAIR_GAP - LAGS)
    if kept < FIRST_LABELS:
        return
    rate = REPLAYS * (1 + EARLY_LABELS / (kept + EARLY_LABELS / FIRST_REPLAYS))
    progress.credit += effort * rate * (1 + is_late) / BATCH
    kept = min(kept, max(remembered(dynamics.linear), FIRST_LABELS))
    while progress.credit >= 1:
        progress.credit -= 1
        progress.steps += 1
        for i in range(BATCH):
            back = int(kept * spread_evenly((BATCH * progress.steps + i) // 2) ** 2)
            back = (back + i % 2 * PAIR_GAP) % kept
            while back and label_at(labels, count - 1 - back).row < oldest_row(history):
                back //= 2
            recall_terms(dynamics, history, count - 1 - back, work)
            fill_signals(dynamics, work)
            standardise(dynamics, work, work.room.batch[i])
            for which in range(2):
                gap = work.signals[n + which] - dynamics.centres[n + which]
                work.targets[which, i] = clip(gap * dynamics.scales[n + which], -1e6, 1e6)
        for which in range(2 - is_late):
            network = dynamics.led if which else dynamics.free
            # The latest label takes what persists out of LED's errors.
            rho = 0.0 if which else min(dynamics.linear.summary[0].persistence, MOST_SHARED)
            set_gradient(network, work.targets[which], rho, work.room)
            gradient, pace = (
                work.room.gradient,
                PACES[which] / math.sqrt(1 + progress.steps / PACE_STEPS),
            )
            for a in range(n if which else count_given(dynamics) + 2, n):  # FREE sees no labels.
                gradient.line[0, 0, a] = 0.0
                for j in range(gradient.first.shape[2]):
                    gradient.first[0, a, j] = 0.0
            independent = max(int(kept * independent_share(rho)), 1)  # Its prior goes by these.
            descend(network, gradient, progress.steps, independent, pace, AVERAGING[which])


@compiled
def restack(dynamics: Dynamics, target: float, correlation: float, work: Workspace) -> None:
    """Weigh the members anew by a label. `correlation` is that of successive errors."""
    stacks, errors, count = dynamics.stacks, work.errors, dynamics.labels.tally[0].count
    seen = count * share_remembered(dynamics.linear)  # What they have forgotten no longer counts.
    for member in range(MEMBERS):
        errors[member] = work.members[member] - target
    update_weights(stacks.weights, stacks.products, errors, seen, 1.0, count, BY_RELATION, 0.0, 1.0)
    # Gains are judged by the errors' changes, in which a passing disturbance cancels.
    for member in range(STEADY_MEMBERS):
        before, stacks.last_errors[member] = stacks.last_errors[member], errors[member]
        errors[member] -= min(correlation, STEADY_PERSISTENCE) * before
    weights, products = stacks.steady_weights, stacks.steady_products
    update_weights(weights, products, errors, seen, 1.0, count, BY_RELATION, 0.0, 1.0)


@compiled
def choose_effort(dynamics: Dynamics, sizes: Records, alone: float) -> float:
    """By the SIZES of the errors with the clock, and the usual one of the relation `alone`.

    After a change, this also makes the linear models forget.
    """
    progress, stacks = dynamics.progress[0], dynamics.stacks
    risen = progress.least_error * (1 + GETTING_USED / (sizes.seen + 1))
    progress.least_error = min(sizes.usual, risen or sizes.usual)
    least = progress.least_error or math.inf
    excess = clip(sizes.slow / (CHANGED_ERROR * least) - 1, 0.0, 1.0)
    forget(dynamics.linear, 1 - excess / CHANGE_LABELS)
    free, own = loss_of(stacks.weights, stacks.products), stacks.products[BY_RELATION, BY_RELATION]
    is_useful = sizes.usual < USEFUL_ERROR * alone or free < USEFUL_ERROR**2 * own
    # Dynamics may just have begun, which idle networks would not find.
    return 1.0 if is_useful or sizes.usual > GROWN_ERROR * least else IDLE_EFFORT


@compiled
def is_refit_due(dynamics: Dynamics) -> bool:
    """At the next label, which then needs the `spectrum` of its design."""
    summary = dynamics.linear.summary[0]
    return bool(summary.labels + 1 >= max(summary.due, FIRST_FIT))


@compiled
def teach(
    dynamics: Dynamics,
    history: History,
    weight: float,
    effort: float,
    is_late: bool,
    options: Records,
    work: Workspace,
) -> None:
    """Learn the latest label, whose terms were just consulted; or all that it is `behind`."""
    progress, labels = dynamics.progress[0], dynamics.labels
    count, behind, progress.behind = labels.tally[0].count, progress.behind, 0
    for number in range(max(count - max(behind, 1), 0), count):
        if label_at(labels, number).row < oldest_row(history):
            continue
        if behind:
            recall_terms(dynamics, history, number, work)
        work.design.terms[len(dynamics.linear.mean) - 1] = label_at(labels, number).target
        is_due = is_refit_due(dynamics)
        add_terms(dynamics.linear, work.design, weight)
        fill_signals(dynamics, work)
        note_signals(dynamics, work)
        progress.rows = history.clock[0].rows  # Only a label changes the fit.
        set_scales(dynamics, history, work)
        if is_due and options.linear:
            refit(dynamics.linear, work.design, effort)
        if options.network:
            train_networks(dynamics, history, effort, is_late, work)
