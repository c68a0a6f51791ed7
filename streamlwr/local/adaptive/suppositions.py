"""Predictions from the inputs alone, for made-up rows with made-up histories."""

import math

import numpy as np

from ...inputs.limits import limited_times
from ...inputs.schema import FLAG, NUMBER
from ...numeric.jit import Floats, Ints
from ...numeric.pinning import Pinned
from .disturbance.spectrum import TIME_CONSTANTS
from .dynamics.history import RINGS
from .dynamics.terms import BY_RESPONSE, BY_SIMULATION
from .engine import AdaptiveEngine
from .past import means_between, search_ring, slots_at, span_of
from .state import OF_FREE, Parts

RECALLED_LABELS = 4  # From which the disturbance at a past time is judged


class Suppositions:
    """About the moment of the query that the engine has just answered.

    A *situation* is an array [1 + window, place]: a step's numbers, and then each feature's means
    over the windows of its past, oldest first. Without a moment, only `fork` is of use.
    """

    def __init__(self, engine: AdaptiveEngine, steps: Pinned) -> None:
        self.engine, self.steps, scratch, state = engine, steps, engine.scratch, engine.state
        self.time, self.regime = scratch.moment["time"].item(), scratch.plan["first"].item()
        self.numbers = steps.value.rows[0].copy()
        self.edges, history = np.zeros(1), state.history
        if not math.isnan(self.time):
            self.places = scratch.sources[scratch.terms.inputs, 0]
            if np.isnan(self.numbers[1:]).any():  # The history may have stood in for them.
                self.numbers = numbers_of(scratch.sources, scratch.given[None])[0]
            latest, rows = span_of(history)[1], history.clock["rows"].item()
            ends = self.time - (history.edges[::-1] + 1) * history.clock["step"].item()
            self.edges = np.minimum(ends, latest)
            # A row for each edge, and then the latest, for an unknown input to keep its reading
            slots = np.full(1 << len(ends).bit_length(), (rows - 1) % len(history.times))
            rings = {name: getattr(history, name).take(slots, axis=0) for name in RINGS}
            history = history._replace(clock=history.clock.copy(), **rings)
            history.clock["rows"], history.times[: len(ends)] = len(ends) + 1, self.edges
        parts = tuple(map(_without_simulation, state.parts))
        ignoring = np.ones(1, np.int64)
        own = state._replace(history=history, parts=parts, ignores_labels=ignoring)
        self.fork = engine.fork(own, without=("drift",))

    def present(self) -> Floats:
        return np.asarray(self._with_past(self.numbers[None], np.array([self.time]))[0])

    def past(self, since: float) -> tuple[Floats, Floats, Floats]:
        """The situations at a user's time and at the latest labels before it.

        Also those labels' targets, and the weights that carry their errors on to that time.
        """
        state, scratch = self.engine.state, self.engine.scratch
        history, parts = state.history, state.parts[self.regime]
        time, oldest = limited_times(since) + history.clock["shift"].item(), span_of(history)[0]
        if time < oldest:
            raise ValueError(f"since is {oldest - time:g} before the oldest row of the history")
        ring, count = parts.dynamics.labels.ring, parts.dynamics.labels.tally["count"].item()
        stop = int(search_ring(ring["time"], count, time))
        labels = ring[np.arange(max(stop - RECALLED_LABELS, 0), stop) % len(ring)]
        labels = labels[(oldest <= labels["time"]) & (labels["time"] < time)]
        times = np.append(time, labels["time"])

        slots, columns = slots_at(history, times), np.tile(scratch.given, (len(times), 1))
        columns[:, scratch.terms.inputs] = history.values[slots]
        held = history.categories[slots]
        columns[:, scratch.terms.categories] = np.where(held < 0, np.nan, held)
        situations = self._with_past(numbers_of(scratch.sources, columns), times)

        variances = parts.disturbance.spectrum.variances[OF_FREE]
        gaps = np.abs(times[1:, None] - times)[..., None] / parts.disturbance.unit
        cov = np.exp(-gaps / TIME_CONSTANTS[1:]) @ variances[1:]
        white = max(variances[0], 1e-9 * variances.sum(), 1e-300) * np.eye(len(labels))
        is_log, targets = state.regimes.summaries["is_log"][self.regime], labels["target"]
        weights = np.linalg.solve(cov[:, 1:] + white, cov[:, 0])
        return situations, np.exp(targets) if is_log else targets, weights

    def _with_past(self, numbers: Floats, times: Floats) -> Floats:
        situations = numbers[:, None].repeat(len(self.edges), axis=1)
        edges = self.edges + (times - self.time)[:, None]
        situations[:, 1:, self.places] = means_between(self.engine.state.history, edges)
        return situations

    def predict(self, situations: Floats) -> Floats:
        fork, steps, history, n = self.fork, self.steps, self.fork.state.history, len(self.edges)
        values = history.values[None, : n + 1].repeat(len(situations), axis=0)
        values[:, 1:n] = situations[:, 1:, self.places]
        lengths = np.zeros((n + 1, 1))
        lengths[1:, 0] = history.times[1 : n + 1] - history.times[:n]
        integrals = (lengths * (values - history.origins)).cumsum(axis=1)
        arrays = steps.value.rows[0], history.values[: n + 1], history.integrals[: n + 1]
        mu, answers = steps.value.forecasts["mu"], []
        for situation in zip(situations[:, 0], values, integrals):
            arrays[0][:], arrays[1][:], arrays[2][:] = situation
            fork.run(steps, 0, 1)
            answers.append(mu[0])
        return np.array(answers)


def _without_simulation(parts: Parts) -> Parts:
    """Its state mixes all inputs' pasts, so its weight goes to the linear model of the windows."""
    stacks = parts.dynamics.stacks
    if not stacks.weights[BY_SIMULATION]:
        return parts
    weights = stacks.weights.copy()
    weights[BY_RESPONSE], weights[BY_SIMULATION] = weights[BY_RESPONSE] + weights[BY_SIMULATION], 0
    return parts._replace(dynamics=parts.dynamics._replace(stacks=stacks._replace(weights=weights)))


def numbers_of(sources: Ints, columns: Floats) -> Floats:
    """From rows of the store's columns to steps' numbers: the inverse of `expand`."""
    places, codes = sources.T
    is_number = (codes == NUMBER) | (codes == FLAG)
    numbers = np.full((len(columns), places.max() + 1), -1.0)
    numbers[:, places[is_number]] = columns[:, is_number]
    rows, at = np.nonzero((codes >= 0) & (columns != 0))
    numbers[rows, places[at]] = codes[at] * columns[rows, at]
    return numbers
