"""Teaching the linear models and the networks: with each new label, and with past ones again."""

import math

from ...numeric.jit import compiled, merged
from ...numeric.scalars import clip, spread_evenly
from .dynamics import (
    FIRST_LABELS,
    LAGS,
    Dynamics,
    Workshop,
    count_given,
    fill_label_terms,
    fill_signals,
    note_signals,
    set_scales,
    standardise,
)
from .history import History, fill_windows, oldest_row
from .horizons import BY_RELATION, OF_RELATION, WITH_CLOCK
from .labels import Labels, label_at
from .linear import add_terms, forget, refit, remembered
from .network import BATCH, CURRENT, descend, set_gradient
from .persistence import wander
from .stacking import loss_of
from .state import Scratch, State

IDLE_EFFORT = 0.1  # Where the clock is of no use, the dynamics need only keep watch.
USEFUL_ERROR, GROWN_ERROR = 0.97, 1.25  # As multiples of the relation's usual one
# Recent errors this many times the calmest show a change. At twice that, the linear models keep
# only about so many labels.
CHANGED_ERROR, CHANGE_LABELS = 3.0, 200.0
GETTING_USED = 3.0  # The calmest error may rise as this power of the count of labels.
FIRST_FIT = 4  # Labels
REPLAYS, EARLY_LABELS = 5.0, 10000.0  # For each label, and the count at which that is still doubled
MOST_EAGER = 50.0  # The factor on that at the start
AVERAGING = (0.01, 0.05)  # Of their weights. FREE's is slow, or it would lean on the latest labels.
PACES = (2.0, 1.0)  # So it can take longer steps.
PAIR_GAP = 16  # Labels. The inputs have moved by then, and a slow disturbance has not.
MOST_SHARED = 0.5  # The correlation within a pair, at most, so that the level still counts


@compiled
def recall_terms(
    dynamics: Dynamics, history: History, labels: Labels, number: int, work: Workshop
) -> None:
    """Set the terms as they were for a past label."""
    label, terms, mean = label_at(labels, number), work.design.terms, dynamics.linear.mean
    slot, first = label.row & (len(history.times) - 1), count_given(dynamics) - len(work.categories)
    values = history.values[slot]
    for a in range(len(values)):
        terms[a] = values[a]
    fill_windows(history, label.time, label.row, terms)
    for k in range(len(work.categories)):
        held = history.categories[slot, k]
        terms[first + k] = held if held >= 0 else mean[first + k]
    fill_label_terms(dynamics, labels, number, label.relation, label.near_changes, terms)
    terms[len(mean) - 1] = label.target


@merged
def train_networks(
    dynamics: Dynamics, history: History, labels: Labels, effort: float, work: Workshop
) -> None:
    """Replay past labels, the newer ones more often, with `effort` from 0 to 1."""
    progress, count, n = dynamics.progress[0], labels.tally[0].count, len(work.signals) - 2
    kept = min(
        count - progress.first, len(labels.ring) - LAGS if count > len(labels.ring) else count
    )
    if kept < FIRST_LABELS:
        return
    eagerness = 1 + EARLY_LABELS / (kept + EARLY_LABELS / MOST_EAGER)
    progress.credit += effort * REPLAYS * eagerness / BATCH
    kept = min(kept, max(remembered(dynamics.linear), FIRST_LABELS))
    while progress.credit >= 1:
        progress.credit -= 1
        progress.steps += 1
        for i in range(BATCH):
            back = int(kept * spread_evenly((BATCH * progress.steps + i) // 2) ** 2)
            back = (back + i % 2 * PAIR_GAP) % kept
            while back and label_at(labels, count - 1 - back).row < oldest_row(history):
                back //= 2
            recall_terms(dynamics, history, labels, count - 1 - back, work)
            fill_signals(dynamics, work)
            standardise(dynamics, work, work.batch[i])
            for which in range(2):
                gap = work.signals[n + which] - dynamics.centres[n + which]
                work.targets[which, i] = gap * dynamics.scales[n + which]
        for which in range(2):
            network = dynamics.led if which else dynamics.free
            # The latest label takes what persists out of LED's errors.
            rho = 0.0 if which else min(dynamics.linear.summary[0].persistence, MOST_SHARED)
            targets, gradient = work.targets[which], work.gradient
            set_gradient(network[CURRENT], work.batch, targets, rho, work.pulls, gradient)
            descend(network, gradient, progress.steps, kept, PACES[which], AVERAGING[which])


@compiled
def follow_calmest(state: State) -> float:
    """The least that the usual error with the clock has lately been."""
    sizes, progress = state.horizons.sizes[WITH_CLOCK], state.dynamics.progress[0]
    risen = progress.calmest * (1 + GETTING_USED / (sizes.seen + 1))
    progress.calmest = min(sizes.usual, risen or sizes.usual)
    return float(progress.calmest or math.inf)


@compiled
def is_clock_useful(state: State) -> bool:
    """Whether it lessens the relation's error, with the latest labels or without."""
    sizes, products = state.horizons.sizes, state.horizons.free_products
    free, alone = loss_of(state.horizons.free_weights, products), products[BY_RELATION, BY_RELATION]
    is_useful = sizes[WITH_CLOCK].usual < USEFUL_ERROR * sizes[OF_RELATION].usual
    return bool(is_useful or free < USEFUL_ERROR**2 * alone)


@compiled
def set_spectrum(state: State, work: Workshop) -> None:
    """A window that reaches far back varies slowly, and so can pass for a slow disturbance."""
    clock, edges, inputs = state.history.clock[0], state.history.edges, len(work.inputs)
    spacing = math.exp(state.labels.tally[0].log_spacing)
    for k in range(1, len(edges) if clock.unit else 0):
        reach = edges[k] * clock.step
        power = wander(state.persistence, reach / clock.unit) * reach / spacing
        for a in range(inputs):
            work.design.spectrum[k * inputs + a] = power


@compiled
def teach(state: State, scratch: Scratch, target: float, weight: float) -> None:
    """With the terms that were just consulted or recalled."""
    dynamics, work, summary = state.dynamics, scratch.workshop, state.dynamics.linear.summary[0]
    work.design.terms[len(dynamics.linear.mean) - 1] = target
    sizes, calmest = state.horizons.sizes[WITH_CLOCK], follow_calmest(state)
    add_terms(dynamics.linear, work.design, weight)
    excess = clip(sizes.slow / (CHANGED_ERROR * calmest) - 1, 0.0, 1.0)
    forget(dynamics.linear, 1 - excess / CHANGE_LABELS)
    fill_signals(dynamics, work)
    note_signals(dynamics, work)
    dynamics.progress[0].rows = state.history.clock[0].rows  # Only a label changes the fit.
    set_scales(dynamics, state.history, work)
    # Dynamics may just have begun, which idle networks would not find.
    is_needed = sizes.usual > GROWN_ERROR * calmest or is_clock_useful(state)
    effort = 1.0 if is_needed else IDLE_EFFORT
    if summary.labels >= max(summary.due, FIRST_FIT):
        set_spectrum(state, work)
        refit(dynamics.linear, work.design, effort)
    if scratch.options[0].network:
        train_networks(dynamics, state.history, state.labels, effort, work)


@merged
def catch_up(state: State, scratch: Scratch) -> None:
    """Teach dynamics that were laid out anew the labels that they are behind."""
    dynamics, history, labels = state.dynamics, state.history, state.labels
    progress = dynamics.progress[0]
    while progress.behind:
        number = labels.tally[0].count - progress.behind
        progress.behind -= 1
        if label_at(labels, number).row >= oldest_row(history):
            recall_terms(dynamics, history, labels, number, scratch.workshop)
            teach(state, scratch, label_at(labels, number).target, 1.0)
