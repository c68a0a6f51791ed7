"""A small network: a line, a layer of learned ridge functions and, if it is deep, one more.

    f(u) = sᵀu + vᵀa + qᵀb      a = h(Wᵀu)      b = h(Vᵀa)      h(z) = (z + √(z² + 1/4)) / 2

Its weights follow Huber's loss on replayed rows by Adam (Kingma and Ba, 2015), and it answers with
their running mean. They are noisy estimates, so they are kept in single precision.

Examples come in pairs. If their errors have the correlation ρ, the loss is on the whitened ones,

    (e₁ - e₂) / √2      √((1 - ρ) / (1 + ρ)) · (e₁ + e₂) / √2

so that a slow disturbance is not learned. Most inputs have no part in what is not linear, so
besides a normal prior, each input's row of W has a group lasso (Yuan and Lin, 2006).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32

from .jit import Floats, Ints, Singles, vectorised
from .products import LANES, multiply
from .scalars import clip, independent_share

BATCH = 16
DECAY, PRIOR_ROWS = 0.002, 3.0  # The prior's pull on the weights: lasting, and over the rows
LASSO, LASSO_ROWS = 0.3, 200  # Its pull is LASSO / √(rows + LASSO_ROWS), as noise's would be.
LASSO_STEPS = 4  # It is applied for so many steps at once, since it costs half of one.
MOMENTUM_RATE, ENERGY_RATE = 0.2, 0.005
LEAST_ENERGY = 1e-4
TINY = 1e-15  # Keeps what decays from becoming subnormal, which is slow
HUBER = 1.5  # In standard deviations of the target
LARGEST_INPUT = 12.0  # In its own
CURRENT, MOMENTUM, ENERGY, AVERAGE = range(4)
COPIES = 4


class Network(NamedTuple):
    """Input 0 is the constant 1."""

    line: Singles  # [CURRENT … AVERAGE, 1, input]: s
    first: Singles  # [CURRENT … AVERAGE, input + 1, unit]: W, then v
    second: Singles  # [CURRENT … AVERAGE, unit + 1, unit]: V, then q. Empty unless it is deep


class Room(NamedTuple):
    asked: Floats  # [1, input]
    answer: Floats  # [1]
    asked_units: Floats  # [layer, 1, unit]
    batch: Singles  # [example, input]
    weights: Floats  # [example]
    errors: Singles  # [1, example]
    units: Singles  # [layer, example, unit]
    pulls: Singles  # [2, example, unit]: the loss's gradient by a layer's z; and by a, through b
    turned: Singles  # [unit, unit]: Vᵀ
    gradient: Network


def padded(inputs: int) -> int:
    return -(-inputs // LANES) * LANES


def new_network(inputs: int, units: int, is_deep: bool, copies: int = COPIES) -> Network:
    """`units` is a multiple of LANES. With fewer `copies`, it is only room."""
    n = padded(inputs)
    shapes = (1, n), (n + 1, units), ((units + 1) * is_deep, units)
    network = Network._make(np.zeros((copies, *shape), float32) for shape in shapes)
    if copies < COPIES:
        return network
    rng = np.random.RandomState(0)
    network.first[::AVERAGE, :inputs] = rng.normal(0, max(inputs, 1) ** -0.5, (units, inputs)).T
    network.first[::AVERAGE, :1] = rng.normal(0, 0.5, units)
    if is_deep:
        network.second[::AVERAGE, :units] = rng.normal(0, max(units, 1) ** -0.5, (units, units))
    return network


def carry(old: Network, new: Network, was: Ints, now: Ints) -> None:
    """Make `new` answer as `old` does, with the inputs that were at `was` at `now`."""
    new.first[:], new.second[:] = 0.0, old.second
    new.line[..., now] = old.line[..., was]
    new.first[:, [*now, -1]] = old.first[:, [*was, -1]]


def new_room(inputs: int, units: int, is_deep: bool) -> Room:
    n, by_unit = padded(inputs), (2, BATCH, units)
    return Room(
        asked=np.zeros((1, n)),
        answer=np.zeros(1),
        asked_units=np.zeros((2, 1, units)),
        batch=np.zeros((BATCH, n), float32),
        weights=np.ones(BATCH),
        errors=np.zeros((1, BATCH), float32),
        units=np.zeros(by_unit, float32),
        pulls=np.zeros(by_unit, float32),
        turned=np.zeros((units, units), float32),
        gradient=new_network(inputs, units, is_deep, 1),
    )


@vectorised
def propagate(
    network: Network, copy: int, inputs: Singles, units: Singles, outputs: Singles
) -> None:
    """Set f of each row of `inputs`, in their precision, and leave a and b in `units`."""
    line, below = network.line[copy, 0], inputs
    for i in range(len(inputs)):
        total = float32(0)
        for a in range(len(line)):
            total += line[a] * inputs[i, a]
        outputs[i] = total
    for layer in range(1 + (network.second.shape[1] > 0)):
        weights, own = (network.second if layer else network.first)[copy], units[layer]
        multiply(below, weights, own)
        flat, below, last = own.reshape(-1), own, weights[-1]
        for j in range(len(flat)):
            flat[j] = float32(0.5) * (flat[j] + math.sqrt(flat[j] * flat[j] + float32(0.25)))
        for i in range(len(inputs)):
            total = outputs[i]
            for j in range(len(last)):
                total += last[j] * own[i, j]
            outputs[i] = total


@vectorised
def ask(network: Network, room: Room) -> float:
    """f at `room.asked`."""
    propagate(network, AVERAGE, room.asked, room.asked_units, room.answer)  # type: ignore[arg-type]
    return float(room.answer[0])


@vectorised
def set_gradient(network: Network, targets: Floats, rho: float, room: Room) -> None:
    """Of the loss on `room.batch`."""
    errors, gradient, width = room.errors[0], room.gradient, len(room.turned)
    propagate(network, CURRENT, room.batch, room.units, errors)
    of_change, of_level = math.sqrt(0.5), math.sqrt(0.5 * independent_share(rho))
    for i in range(0, BATCH, 2):
        first, second = errors[i] - targets[i], errors[i + 1] - targets[i + 1]
        if rho:
            change = of_change * clip(of_change * (first - second), -HUBER, HUBER)
            level = of_level * clip(of_level * (first + second), -HUBER, HUBER)
            first, second = level + change, level - change
        errors[i] = room.weights[i] * clip(first, -HUBER, HUBER)
        errors[i + 1] = room.weights[i + 1] * clip(second, -HUBER, HUBER)
    multiply(room.errors, room.batch, gradient.line[0])
    top, pulls = int(network.second.shape[1] > 0), room.pulls[0]
    from_above = room.pulls[1].reshape(-1)
    for layer in range(top, -1, -1):
        weights = (network.second if layer else network.first)[CURRENT]
        into, own = (gradient.second if layer else gradient.first)[0], room.units[layer]
        multiply(room.errors, own, into[-1:])
        multiply(room.errors.T, weights[-1:], pulls)
        flat, units, passed = pulls.reshape(-1), own.reshape(-1), float32(layer < top)
        for j in range(len(flat)):
            slope = units[j] * units[j] / (units[j] * units[j] + float32(1 / 16))  # h', from h
            flat[j] = slope * (flat[j] + passed * from_above[j])
        multiply((room.units[0] if layer else room.batch).T, pulls, into)
        if layer:
            for a in range(width):
                for j in range(width):
                    room.turned[j, a] = weights[a, j]
            multiply(pulls, room.turned, room.pulls[1])


@vectorised
def prune(weights: Singles, length: float) -> None:
    """Take `length` off the root mean square of each input's row of W, but for the constant's."""
    for row in weights[1:-1]:
        squares = float32(TINY)
        for j in range(len(row)):
            squares += row[j] * row[j]
        kept = max(
            float32(1) - float32(length) * math.sqrt(float32(len(row)) / squares), float32(0)
        )
        for j in range(len(row)):
            row[j] *= kept


@vectorised
def descend(
    network: Network, gradient: Network, step: int, rows: int, pace: float, averaging: float
) -> None:
    """Take step number `step`, from 1, and move the running mean by at least `averaging`."""
    rate, decay = float32(pace), float32(DECAY + PRIOR_ROWS / rows)
    energy_rate = float32(max(1 / step, ENERGY_RATE))
    mixing = float32(max(4 / (step + 4), averaging))
    for weights, slopes in (
        (network.line, gradient.line),
        (network.first, gradient.first),
        (network.second, gradient.second),
    ):
        flat, slope = weights.reshape(len(weights), slopes.size), slopes.reshape(slopes.size)
        own, momentum, energy, average = flat[CURRENT], flat[MOMENTUM], flat[ENERGY], flat[AVERAGE]
        for a in range(len(own)):
            latest = slope[a] + float32(TINY)
            momentum[a] += float32(MOMENTUM_RATE) * (latest - momentum[a])
            energy[a] += energy_rate * (latest * latest - energy[a])
            pull = momentum[a] / math.sqrt(energy[a] + float32(LEAST_ENERGY))
            own[a] -= rate * (pull + decay * own[a])
            average[a] += mixing * (own[a] - average[a])
    if step % LASSO_STEPS == 0:
        prune(network.first[CURRENT], LASSO_STEPS * pace * LASSO / math.sqrt(rows + LASSO_ROWS))
