"""What is not linear in the history: a sum of learned ridge functions of its terms.

    f(u) = sᵀu + Σ_j v_j h(w_jᵀu),     h(a) = (a + √(a² + 1/4)) / 2

This is a network with one hidden layer. Its weights follow Huber's loss on replayed labels by Adam
(Kingma and Ba, 2015), under a normal prior, and it answers with their running mean.
"""

import math
from typing import NamedTuple

import numpy as np

from ...numeric.jit import Floats, vectorised

UNITS = 16
SKIP, OUTPUT = UNITS, UNITS + 1  # The row of the weights that holds s, and the turn of v
BATCH = 16
FIRST_RATE, RATE_STEPS = 0.008, 2000
DECAY, PRIOR_LABELS = 0.02, 10.0  # The prior's pull on the weights: lasting, and over the labels
MOMENTUM_RATE, ENERGY_RATE, AVERAGING_RATE = 0.2, 0.005, 0.02
HUBER = 3.0  # In standard deviations of the target
CURRENT, MOMENTUM, ENERGY, AVERAGE = range(4)


class Network(NamedTuple):
    weights: Floats  # [CURRENT … AVERAGE, unit + 1, input]. Input 0 is the constant 1.
    outputs: Floats  # [CURRENT … AVERAGE, unit]


def new_network(inputs: int) -> Network:
    weights, rng = np.zeros((4, UNITS + 1, inputs)), np.random.RandomState(0)
    weights[CURRENT, :UNITS] = rng.normal(0, inputs**-0.5, (UNITS, inputs))
    weights[CURRENT, :UNITS, 0] = rng.normal(0, 0.5, UNITS)
    weights[AVERAGE] = weights[CURRENT]
    return Network(weights, np.zeros((4, UNITS)))


@vectorised
def output(weights: Floats, outputs: Floats, inputs: Floats, n: int, sums: Floats) -> float:
    """f of the first n inputs. Leaves each unit's w_jᵀu in `sums`."""
    for j in range(0, UNITS, 4):  # Four at a time share their loads.
        w0, w1, w2, w3 = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
        s0 = s1 = s2 = s3 = 0.0
        for a in range(n):
            u = inputs[a]
            s0, s1, s2, s3 = s0 + w0[a] * u, s1 + w1[a] * u, s2 + w2[a] * u, s3 + w3[a] * u
        sums[j], sums[j + 1], sums[j + 2], sums[j + 3] = s0, s1, s2, s3
    total = 0.0
    for a in range(n):
        total += weights[SKIP, a] * inputs[a]
    for j in range(UNITS):
        total += outputs[j] * 0.5 * (sums[j] + math.sqrt(sums[j] ** 2 + 0.25))
    return total


@vectorised
def descend(
    network: Network,
    batch: Floats,
    targets: Floats,
    n: int,
    pulls: Floats,
    gradient: Floats,
    step: int,
    labels: int,
) -> None:
    """Take step number `step`, from 1, on the first n inputs of a batch's rows."""
    current, outputs = network.weights[CURRENT], network.outputs[CURRENT]
    for j in range(UNITS):
        gradient[j] = 0.0
    for i in range(BATCH):
        pull = pulls[i]
        error = min(max(output(current, outputs, batch[i], n, pull) - targets[i], -HUBER), HUBER)
        for j in range(UNITS):
            root = math.sqrt(pull[j] ** 2 + 0.25)
            gradient[j] += error * 0.5 * (pull[j] + root)
            pull[j] = error * outputs[j] * 0.5 * (1 + pull[j] / root)
        pull[SKIP] = error
    rate, decay = FIRST_RATE / math.sqrt(1 + step / RATE_STEPS), DECAY + PRIOR_LABELS / labels
    energy_rate, averaging = max(1 / step, ENERGY_RATE), max(4 / (step + 4), AVERAGING_RATE)
    for j in range(OUTPUT, -1, -1):
        if j != OUTPUT:
            for a in range(n):
                gradient[a] = 0.0
            for i in range(0, BATCH, 4):
                p0, p1, p2, p3 = pulls[i, j], pulls[i + 1, j], pulls[i + 2, j], pulls[i + 3, j]
                u0, u1, u2, u3 = batch[i], batch[i + 1], batch[i + 2], batch[i + 3]
                for a in range(n):
                    gradient[a] += p0 * u0[a] + p1 * u1[a] + p2 * u2[a] + p3 * u3[a]
            own, momentum = current[j], network.weights[MOMENTUM, j]
            energy, average = network.weights[ENERGY, j], network.weights[AVERAGE, j]
        else:
            own, momentum = outputs, network.outputs[MOMENTUM]
            energy, average = network.outputs[ENERGY], network.outputs[AVERAGE]
        for a in range(UNITS if j == OUTPUT else n):
            momentum[a] += MOMENTUM_RATE * (gradient[a] - momentum[a])
            energy[a] += energy_rate * (gradient[a] ** 2 - energy[a])
            own[a] -= rate * (momentum[a] / math.sqrt(energy[a] + 1e-4) + decay * own[a])
            average[a] += averaging * (own[a] - average[a])
