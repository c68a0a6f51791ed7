import numba
import numpy as np
import pytest
from scipy import optimize, special

from streamlwr.numeric import network
from streamlwr.numeric.network import AVERAGE, BATCH, CURRENT, new_network, new_room

INPUTS = UNITS = 16


@numba.njit
def gradient_and_answer(net, targets, rho, room):
    network.set_gradient(net, targets, rho, room)
    return network.ask(net, room)


def outputs(line, first, second, rows):
    total = rows @ line[0]
    for layer in (first, second) if len(second) else (first,):
        sums = rows @ layer[:-1]
        rows = (sums + np.sqrt(sums**2 + 0.25)) / 2
        total += rows @ layer[-1]
    return total


def random_network(rng, inputs, is_deep):
    net = new_network(inputs, UNITS, is_deep)
    for weights in net:
        weights[::AVERAGE] += rng.normal(0, 0.1, weights.shape[1:])
    return net


@pytest.mark.parametrize(("rho", "is_deep"), [(0.0, True), (0.5, False)])
def test_a_network_has_the_gradient_of_its_loss(rng, rho, is_deep):
    net, room = random_network(rng, INPUTS, is_deep), new_room(INPUTS, UNITS, is_deep)
    room.batch[:], targets = rng.normal(size=room.batch.shape), rng.normal(0, 1.5, BATCH)
    room.asked[0] = room.batch[0]
    weights = [each[CURRENT].astype(float) for each in net]
    cuts = np.cumsum([each.size for each in weights])[:-1]

    def loss(flat):
        layers = [a.reshape(like.shape) for a, like in zip(np.split(flat, cuts), weights)]
        pairs = (outputs(*layers, room.batch) - targets).reshape(-1, 2)
        variances, axes = np.array([1 - rho, 1 + rho]), np.array([[1, 1], [-1, 1]]) / np.sqrt(2)
        axes = axes if rho else np.eye(2)
        return special.huber(network.HUBER, pairs @ axes * np.sqrt((1 - rho) / variances)).sum()

    answer = gradient_and_answer(net, targets, rho, room)
    expected = optimize.approx_fprime(np.concatenate([each.ravel() for each in weights]), loss)
    found = np.concatenate([each.ravel() for each in room.gradient])
    assert found == pytest.approx(expected, abs=1e-3)
    assert answer == pytest.approx(outputs(*weights, room.asked)[0])


def test_pruning_shortens_each_inputs_weights_as_a_group(rng):
    before = rng.normal(size=(24, UNITS)) * np.geomspace(0.01, 1, 24)[:, None]
    weights, lengths = before.copy(), np.sqrt(np.mean(before[1:-1] ** 2, axis=1, keepdims=True))
    network.prune(weights, 0.1)
    before[1:-1] *= np.maximum(1 - 0.1 / lengths, 0)
    assert weights == pytest.approx(before, abs=1e-6) and 0 < np.mean(lengths < 0.1) < 1


def test_a_network_answers_the_same_with_more_inputs(rng):
    old, new = random_network(rng, INPUTS, True), new_network(3 * INPUTS, UNITS, True)
    places, rows = 2 * np.arange(INPUTS), rng.normal(size=(5, 3 * INPUTS))
    network.carry(old, new, np.arange(INPUTS), places)
    before = outputs(*(each[AVERAGE] for each in old), rows[:, places])
    assert outputs(*(each[AVERAGE] for each in new), rows) == pytest.approx(before)
