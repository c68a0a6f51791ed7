"""The state of the dynamics, and the terms that the linear models and the networks share.

The terms are the present inputs, their window means, the present categories, and those named below.
"""

import math
from typing import NamedTuple

import numpy as np

from ....numeric.jit import Floats, Ints, Records, Singles, compiled, inlined, vectorised
from ....numeric.network import (
    BATCH,
    LARGEST_INPUT,
    Network,
    Room,
    ask,
    new_network,
    new_room,
    padded,
)
from ....numeric.scalars import clip, running_rate
from .history import STEP_SAMPLES, History, count_windows, oldest_row
from .labels import Labels, label_at, new_labels
from .linear import (
    LEVEL,
    MODELS,
    RESPONSE,
    SIMULATION,
    Design,
    Linear,
    new_design,
    new_linear,
)

LAGS = 6
RELATION = 0  # Places after the windows. The relation's value at this row,
LAST_LABELS = 1  # the latest labels,
POWERS = LAST_LABELS + LAGS  # the square and cube of the latest,
LAST_RELATIONS = POWERS + 2  # the relation's values at the latest two,
PRODUCTS = LAST_RELATIONS + 2  # three products of those,
NEAR_CHANGES = PRODUCTS + 3  # and the mean change of the label at like inputs, at two scales
TARGET = NEAR_CHANGES + 2
LABEL_SIGNALS = LAGS + 5  # The inputs that only the LED network has
FADE_STEPS = 8.0  # A window this far back has half of the present's prior spread.
SPANS = 8.0  # So has one that fits into the history only this many times.
UNITS = 16  # Of a network
LARGEST_POWER = 8.0  # Of a label that is squared or cubed, in standard deviations
FREE, LED = range(2)  # The network that needs no labels, and the one that has the latest
FIRST_LABELS = 16  # The networks wait for these.
SCALING_RATE = 1 / 4096
# The predictions that need no label. The simulation has no steady state of its own.
BY_RELATION, BY_LEVEL, BY_RESPONSE, BY_NETWORK, BY_SIMULATION = range(5)
MEMBERS, STEADY_MEMBERS = 5, 4
RESULT = np.dtype(
    [
        ("row", "i8"),  # In the history
        ("free", "f8"),  # The stack of the members,
        ("spread", "f8"),  # and the variance among them
        ("one_step_linear", "f8"),
        ("one_step_network", "f8"),
    ]
)
PROGRESS = np.dtype(
    [
        ("steps", "i8"),
        ("credit", "f8"),
        ("first", "i8"),
        ("behind", "i8"),
        ("rows", "i8"),
        ("origin", "f8"),
        ("unit", "f8"),
        ("least_error", "f8"),  # The least that the usual error has lately been
    ]
)


class Stacks(NamedTuple):
    weights: Floats  # [member]
    products: Floats  # [member, member]
    steady_weights: Floats  # The same, for what-if questions
    steady_products: Floats
    last_errors: Floats


def new_stacks() -> Stacks:
    every, steady = np.eye(MEMBERS), np.eye(STEADY_MEMBERS)
    first = every[BY_RELATION].copy(), steady[BY_RELATION].copy()
    return Stacks(first[0], 0 * every, first[1], 0 * steady, np.zeros(STEADY_MEMBERS))


class Dynamics(NamedTuple):
    progress: Records  # [1]: the `first` label that is used, and how many it is `behind`
    labels: Labels
    stacks: Stacks
    linear: Linear
    free: Network
    led: Network
    centres: Floats  # [network input], then the two networks' targets
    variances: Floats
    scales: Floats  # What standardises each


class Workspace(NamedTuple):
    inputs: Ints  # The columns that have a history
    chosen: Ints  # Those of them that have terms
    categories: Ints  # The columns of which only the present value counts
    present: Floats  # [input]
    known: Floats  # [chosen input]: the share of its own variance that its terms have shown
    result: Records  # [1]
    members: Floats
    errors: Floats  # [member]
    near_changes: Floats
    intervals: Floats  # The latest, between rows
    design: Design
    signals: Floats  # [network input], then the two networks' targets
    targets: Floats  # [FREE or LED, example]
    room: Room


def _given(inputs: int, categories: int) -> int:
    """How many terms come from the features."""
    return inputs * (1 + count_windows(inputs)) + categories


def no_dynamics() -> Dynamics:
    """For a model that has had no time yet, since the real thing is large."""
    free = led = Network(*np.zeros((3, 0, 0, 0), np.float32))
    small = np.zeros(1, PROGRESS), new_labels(), new_stacks()
    return Dynamics(*small, new_linear(0), free, led, *np.zeros((3, 0)))


def new_dynamics(inputs: int, categories: int) -> Dynamics:
    given = _given(inputs, categories)
    free, led = (new_network(given + 2 + LABEL_SIGNALS, UNITS, False) for _ in range(2))
    free.first[:, given + 2 :] = 0.0
    linear, by_signal = new_linear(given + TARGET + 1), np.zeros((3, led.line.shape[-1] + 2))
    return Dynamics._make([*no_dynamics()[:3], linear, free, led, *by_signal])


def new_workspace(inputs: Ints, chosen: Ints, categories: Ints) -> Workspace:
    n, given = len(chosen), _given(len(chosen), len(categories))
    led = padded(given + 2 + LABEL_SIGNALS)
    used = np.ones((MODELS, given + TARGET + 1), np.int64)
    used[LEVEL, given + LAST_LABELS :] = used[RESPONSE, given:] = 0
    used[SIMULATION, given + RELATION] = used[SIMULATION, given + LAST_RELATIONS :] = 0
    starts = LAST_LABELS, POWERS, LAST_RELATIONS, PRODUCTS, NEAR_CHANGES
    others = n + np.searchsorted(starts, np.arange(TARGET + 1), "right")
    groups = np.append(np.arange(given) % max(n, 1), others)
    groups[given - len(categories) : given] = others[-1] + 1
    return Workspace(
        inputs,
        inputs[chosen],
        categories,
        present=np.zeros(len(inputs)),
        known=np.ones(n),
        result=np.zeros(1, RESULT),
        members=np.zeros(MEMBERS),
        errors=np.zeros(MEMBERS),
        near_changes=np.zeros(2),
        intervals=np.zeros(STEP_SAMPLES),
        design=new_design(used, groups, n),
        signals=np.zeros(led + 2),
        targets=np.zeros((2, BATCH)),
        room=new_room(led, UNITS, False),
    )


@compiled
def count_given(dynamics: Dynamics) -> int:
    return len(dynamics.linear.mean) - TARGET - 1


@inlined
def standard(dynamics: Dynamics, target: float) -> float:
    progress = dynamics.progress[0]
    if not progress.unit:
        return 0.0
    return clip((target - progress.origin) / progress.unit, -LARGEST_POWER, LARGEST_POWER)


@compiled
def fill_label_terms(
    dynamics: Dynamics, known: int, relation: float, near: Floats, terms: Floats
) -> None:
    """For a row that comes after `known` labels."""
    own, labels = terms[count_given(dynamics) :], dynamics.labels
    own[RELATION] = relation
    for lag in range(LAGS):
        own[LAST_LABELS + lag] = label_at(labels, known - 1 - lag).target if known else relation
    for lag in range(2):
        own[LAST_RELATIONS + lag] = (
            label_at(labels, known - 1 - lag).relation if known else relation
        )
        own[NEAR_CHANGES + lag] = near[lag]
    y, f = standard(dynamics, own[LAST_LABELS]), standard(dynamics, relation)
    before = standard(dynamics, own[LAST_RELATIONS])
    own[POWERS], own[POWERS + 1] = y * y, y * y * y
    own[PRODUCTS], own[PRODUCTS + 1], own[PRODUCTS + 2] = y * f, f * f, (f - before) * (y - before)


@compiled
def fill_simulated_terms(
    dynamics: Dynamics, history: History, row: int, low: float, high: float, terms: Floats
) -> None:
    """Put the simulation's own outputs, from before a row, in the place of the latest labels."""
    own, mask = terms[count_given(dynamics) :], len(history.times) - 1
    for lag in range(LAGS):
        value = history.simulated[max(row - 1 - lag, oldest_row(history)) & mask]
        own[LAST_LABELS + lag] = clip(value, low, high)
    y = standard(dynamics, own[LAST_LABELS])
    own[POWERS], own[POWERS + 1] = y * y, y * y * y


@vectorised
def fill_signals(dynamics: Dynamics, work: Workspace) -> None:
    """The networks' inputs and targets. Differences stand in for terms that are nearly the same."""
    terms, out, inputs = work.design.terms, work.signals, len(work.chosen)
    given = count_given(dynamics)
    for a in range(inputs):
        out[1 + a] = terms[a]
    for a in range(given - len(work.categories), given):
        out[1 + a] = terms[a]
    for start in range(inputs, given - len(work.categories), max(inputs, 1)):
        into, window = out[1 + start :], terms[start:]
        for a in range(inputs):
            into[a] = window[a] - terms[a]
    own, rest = terms[given:], out[given + 2 :]
    relation, last = own[RELATION], own[LAST_LABELS]
    out[1 + given], rest[0] = relation, last
    for lag in range(1, LAGS):
        rest[lag] = own[LAST_LABELS + lag - 1] - own[LAST_LABELS + lag]
    rest[LAGS], rest[LAGS + 1] = relation - last, relation - own[LAST_RELATIONS]
    rest[LAGS + 2] = own[LAST_RELATIONS] - own[LAST_RELATIONS + 1]
    rest[LAGS + 3], rest[LAGS + 4] = own[NEAR_CHANGES], own[NEAR_CHANGES + 1]
    out[-2], out[-1] = own[TARGET] - relation, own[TARGET] - last


@compiled
def fade_of(steps_back: float, rows: int) -> float:
    """A window's prior spread. One that is long beside the whole history only tells the time."""
    return 1 / (1 + steps_back / FADE_STEPS) / (1 + (SPANS * steps_back / max(rows, 1)) ** 2)


@compiled
def set_scales(dynamics: Dynamics, history: History, work: Workspace) -> None:
    n, given, fades = len(work.chosen), count_given(dynamics), work.design.fades
    scales, centres, variances = dynamics.scales, dynamics.centres, dynamics.variances
    for a in range(len(scales)):
        scales[a] = centres[1 + given]  # For now, the size of what each is a difference of
    for k in range(len(history.edges)):
        fade = fade_of(history.edges[k - 1], dynamics.progress[0].rows) if k else 1.0
        for a in range(n):
            fades[k * n + a], scales[1 + k * n + a] = fade * work.known[a], centres[1 + a]
    for a in range(len(scales)):  # What varies only by rounding is constant.
        is_varying = variances[a] > max(1e-20 * scales[a] ** 2, 1e-200)
        scales[a] = is_varying / math.sqrt(variances[a] + 1e-300)
    for a in range(given):
        scales[1 + a] *= fades[a]


@vectorised
def standardise(dynamics: Dynamics, work: Workspace, out: Floats | Singles) -> None:
    signals, centres, scales = work.signals, dynamics.centres, dynamics.scales
    for a in range(len(out)):
        value = (signals[a] - centres[a]) * scales[a]
        value = value if value < LARGEST_INPUT else LARGEST_INPUT
        out[a] = value if value > -LARGEST_INPUT else -LARGEST_INPUT
    out[0] = 1.0


@compiled
def ask_network(dynamics: Dynamics, which: int, work: Workspace) -> float:
    """What a network adds to the relation (FREE) or to the latest label (LED), as it was asked."""
    at = len(work.signals) - 2 + which
    value = ask(dynamics.led if which else dynamics.free, work.room)
    return float(dynamics.centres[at] + math.sqrt(dynamics.variances[at]) * value)


@compiled
def note_signals(dynamics: Dynamics, work: Workspace) -> None:
    """Follow the signals' means and variances, and the target's for its powers."""
    progress, linear = dynamics.progress[0], dynamics.linear
    labels = linear.summary[0].labels
    rate = running_rate(1 + labels / 2, SCALING_RATE) if labels > 1 else 1.0
    for a in range(len(work.signals)):
        gap = work.signals[a] - dynamics.centres[a]
        dynamics.centres[a] += rate * gap
        dynamics.variances[a] = (1 - rate) * (dynamics.variances[a] + rate * gap * gap)
    # The powers' basis stays put, or the covariances would mix different terms.
    last = len(linear.mean) - 1
    spread = math.sqrt(linear.moments[last, last])
    moved = spread + abs(linear.mean[last] - progress.origin)
    if labels == FIRST_LABELS or (
        labels > FIRST_LABELS and moved > LARGEST_POWER / 3 * progress.unit
    ):
        progress.origin, progress.unit = linear.mean[last], spread
