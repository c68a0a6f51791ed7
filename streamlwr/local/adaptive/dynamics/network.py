"""What is not linear in the history: a sum of learned ridge functions of its terms.

    f(u) = sᵀu + Σ_j v_j h(w_jᵀu),     h(a) = (a + √(a² + 1/4)) / 2

This is a network with one hidden layer. Its weights follow Huber's loss on replayed labels by Adam
(Kingma and Ba, 2015), and it answers with their running mean. They are noisy estimates, so they are
kept in single precision, which trains twice as fast.

Examples come in pairs. If their errors have the correlation ρ, the loss is on the whitened ones,

    (e₁ - e₂) / √2      √((1 - ρ) / (1 + ρ)) · (e₁ + e₂) / √2

so that a slow disturbance is not learned. Most inputs have no part in what is not linear, so
besides a normal prior, each input's weights w have a group lasso (Yuan and Lin, 2006).
"""

import math

import numpy as np
from numpy import float32

from ....numeric.jit import Floats, Singles, vectorised
from ....numeric.scalars import clip

UNITS = 16
SKIP, OUTPUT = UNITS, UNITS + 1  # The rows of the weights that hold s and v
BATCH = 16
LANES = 8  # Rows are padded with zeros to a multiple of this, which their loops take at a time.
FIRST_RATE, RATE_STEPS = 0.008, 2000
DECAY, PRIOR_LABELS = 0.002, 3.0  # The prior's pull on the weights: lasting, and over the labels
LASSO, LASSO_LABELS = 0.3, 200  # Its pull is LASSO / √(labels + LASSO_LABELS), as noise's would be.
MOMENTUM_RATE, ENERGY_RATE = 0.2, 0.005
LEAST_ENERGY = 1e-4
TINY = 1e-15  # Keeps what decays from becoming subnormal, which is slow
HUBER = 1.5  # In standard deviations of the target
CURRENT, MOMENTUM, ENERGY, AVERAGE = range(4)


def padded(inputs: int) -> int:
    return max(-(-inputs // LANES) * LANES, UNITS)


def new_network(inputs: int) -> Singles:
    """[CURRENT … AVERAGE, unit … OUTPUT, input]. Input 0 is the constant 1."""
    network, rng = np.zeros((4, OUTPUT + 1, padded(inputs)), float32), np.random.RandomState(0)
    network[CURRENT, :UNITS, :inputs] = rng.normal(0, inputs**-0.5, (UNITS, inputs))
    network[CURRENT, :UNITS, 0] = rng.normal(0, 0.5, UNITS)
    network[AVERAGE] = network[CURRENT]
    return network


@vectorised
def output(weights: Singles, inputs: Floats | Singles, sums: Floats | Singles) -> float:
    """f of the inputs, in their precision. Leaves each unit's w_jᵀu in `sums`."""
    n, total = weights.shape[1], float32(0)
    for j in range(0, UNITS, 8):  # Eight at a time share their loads.
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = float32(0)
        for a in range(n):
            u, w = inputs[a], weights[j:]
            s0, s1, s2, s3 = s0 + w[0, a] * u, s1 + w[1, a] * u, s2 + w[2, a] * u, s3 + w[3, a] * u
            s4, s5, s6, s7 = s4 + w[4, a] * u, s5 + w[5, a] * u, s6 + w[6, a] * u, s7 + w[7, a] * u
        sums[j], sums[j + 1], sums[j + 2], sums[j + 3] = s0, s1, s2, s3
        sums[j + 4], sums[j + 5], sums[j + 6], sums[j + 7] = s4, s5, s6, s7
    for a in range(n):
        total += weights[SKIP, a] * inputs[a]
    for j in range(len(sums)):
        root = math.sqrt(sums[j] * sums[j] + float32(0.25))
        total += weights[OUTPUT, j] * float32(0.5) * (sums[j] + root)
    return float(total)


@vectorised
def set_gradient(
    weights: Singles, batch: Singles, targets: Floats, rho: float, pulls: Singles, gradient: Singles
) -> None:
    """Of a batch's loss, laid out as the weights are. `pulls` is room for [example, unit + 1]."""
    n, half = weights.shape[1], float32(0.5)
    for a in range(weights.size):
        gradient[a] = TINY
    by_output = gradient[OUTPUT * n :]
    for i in range(BATCH):
        pulls[i, SKIP] = output(weights, batch[i], pulls[i, :-1]) - targets[i]
    of_change, of_level = math.sqrt(0.5), math.sqrt(0.5 * (1 - rho) / (1 + rho))
    for i in range(0, BATCH, 2):
        first, second = float(pulls[i, SKIP]), float(pulls[i + 1, SKIP])
        change = of_change * clip(of_change * (first - second), -HUBER, HUBER)
        level = of_level * clip(of_level * (first + second), -HUBER, HUBER)
        pulls[i, SKIP], pulls[i + 1, SKIP] = level + change, level - change
    for i in range(BATCH):
        pull, error = pulls[i, :-1], pulls[i, SKIP]
        for j in range(len(pull)):
            root = math.sqrt(pull[j] * pull[j] + half * half)
            by_output[j] += error * half * (pull[j] + root)
            pull[j] = error * weights[OUTPUT, j] * half * (float32(1) + pull[j] / root)
    for j in range(SKIP + 1):
        row = gradient[j * n :]
        for i in range(0, BATCH, 8):
            p, u = pulls[i:], batch[i:]
            p0, p1, p2, p3 = p[0, j], p[1, j], p[2, j], p[3, j]
            p4, p5, p6, p7 = p[4, j], p[5, j], p[6, j], p[7, j]
            for a in range(n):
                some = p0 * u[0, a] + p1 * u[1, a] + p2 * u[2, a] + p3 * u[3, a]
                row[a] += some + p4 * u[4, a] + p5 * u[5, a] + p6 * u[6, a] + p7 * u[7, a]


@vectorised
def prune(weights: Singles, length: float, kept: Singles) -> None:
    """Take `length` off the root mean square of each input's w, but for the constant's."""
    n = weights.shape[1]
    for a in range(n):
        kept[a] = TINY
    for j in range(0, UNITS, 4):
        w = weights[j:]
        for a in range(n):
            kept[a] += w[0, a] * w[0, a] + w[1, a] * w[1, a] + w[2, a] * w[2, a] + w[3, a] * w[3, a]
    for a in range(n):
        kept[a] = max(float32(1) - float32(length * UNITS**0.5) / math.sqrt(kept[a]), float32(0))
    kept[0] = 1
    for j in range(UNITS):
        for a in range(n):
            weights[j, a] *= kept[a]


@vectorised
def descend(
    network: Singles, gradient: Singles, step: int, labels: int, pace: float, averaging: float
) -> None:
    """Take step number `step`, from 1, and move the running mean by at least `averaging`.

    `pace` is a factor on the step. The gradient is overwritten.
    """
    flat = network.reshape(len(network), -1)
    own, momentum, energy, average = flat[CURRENT], flat[MOMENTUM], flat[ENERGY], flat[AVERAGE]
    rate = float32(pace * FIRST_RATE / math.sqrt(1 + step / RATE_STEPS))
    decay = float32(DECAY + PRIOR_LABELS / labels)
    energy_rate = float32(max(1 / step, ENERGY_RATE))
    mixing = float32(max(4 / (step + 4), averaging))
    for a in range(len(own)):
        momentum[a] += float32(MOMENTUM_RATE) * (gradient[a] - momentum[a])
        energy[a] += energy_rate * (gradient[a] * gradient[a] - energy[a])
        pull = momentum[a] / math.sqrt(energy[a] + float32(LEAST_ENERGY))
        own[a] -= rate * (pull + decay * own[a])
        average[a] += mixing * (own[a] - average[a])
    prune(network[CURRENT], float(rate) * LASSO / math.sqrt(labels + LASSO_LABELS), gradient)
