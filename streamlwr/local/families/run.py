"""What a family has learned, and its entry point. That follows the local model's, step for step."""

import math
from typing import NamedTuple

import numpy as np

from ...numeric.jit import Floats, Ints, Records, compiled, entry_point
from ...numeric.pinning import Layout
from ..adaptive.regimes.codes import is_code
from ..steps import OBSERVE, PREDICT, STEPS, new_steps, unpin_steps
from .blending import Settings, error_of, follow, new_settings, write_forecast
from .glm import GLM, new_glm, top_for
from .kinds import COUNT, LIFTED_ZERO
from .opinions import OPINIONS, read_glm, read_local
from .terms import design_of
from .waiting import Waiting, find, new_waiting

PERSISTENCE_RATE = 0.002
TALLY = np.dtype(
    [
        *((name, "i8") for name in ("kind", "labels", "kept")),
        ("mean_weight", "f8"),
        ("error", "f8"),  # The last one; and running means of
        ("products", "f8"),  # each times the one before,
        ("squares", "f8"),  # and times itself
    ]
)
NOTE = np.dtype([("weight", "f8"), ("time", "f8")])


class Family(NamedTuple):
    tally: Records  # [1]
    settings: Settings
    glm: GLM
    rows: Floats  # The latest labelled ones, as in the steps; and room until the GLM's next fit
    notes: Records  # [row]
    waiting: Waiting


Family.VARYING = ("rows", "notes")  # type: ignore[attr-defined]


class Worker(NamedTuple):
    """With the room for one step."""

    family: Family
    terms: Floats
    opinions: Records  # [1]


def new_family(kind: int, numbers: int = 1) -> Family:
    """For rows of so many `numbers`."""
    room = np.zeros((1, numbers)), np.zeros(1, NOTE), new_waiting(numbers)
    return Family(
        np.array([(kind, 0, 0, 0.0, 0.0, 0.0, 0.0)], TALLY), new_settings(kind), new_glm(), *room
    )


def new_worker(family: Family) -> Worker:
    return Worker(family, np.zeros(len(family.glm.coefficients)), np.zeros(1, OPINIONS))


WORKER = Layout(lambda: new_worker(new_family(COUNT)))
unpin = WORKER.unpin


@compiled
def learn(family: Family, row: Floats, request: Records, opinions: Records) -> None:
    """A label of an observed row is judged as that was, and gets the features that it lacks."""
    tally, waiting = family.tally[0], family.waiting
    at, note = find(waiting, row, request.time), family.notes[tally.kept]
    overlap = 0.0
    if at >= 0:
        overlap = (waiting.tally[0].count - 1 - at) / max(at - waiting.tally[0].labelled, 1)
        opinions, waiting.tally[0].labelled = waiting.opinions[at], at
    tally.mean_weight += (request.weight - tally.mean_weight) / (tally.labels + 1)
    weight, summary = request.weight / tally.mean_weight, family.glm.summary[0]
    # Late labels' forecasts overlap, and so say the same thing as far as their errors persist.
    error = error_of(tally.kind, row[0], opinions, summary, family.settings.values)
    tally.products += PERSISTENCE_RATE * (error * tally.error - tally.products)
    tally.squares += PERSISTENCE_RATE * (error * error - tally.squares)
    weight /= 1 + overlap * max(0.0, tally.products / tally.squares)
    tally.error = error
    follow(tally.kind, row[0], weight, tally.labels, opinions, summary, family.settings)
    for place in range(len(row)):
        value = waiting.rows[at, place] if at >= 0 and math.isnan(row[place]) else row[place]
        family.rows[tally.kept, place] = math.nan if place and is_code(value) else value
    note.weight, note.time = request.weight, request.time
    tally.labels, tally.kept = tally.labels + 1, tally.kept + 1


@entry_point
def run(pinned: Ints, pinned_steps: Ints, start: int, stop: int) -> int:
    """Take steps that hold the local model's forecasts, each from just before it took that step.

    Returns -1; or, once the kept or the waiting rows are full, the step to resume at.
    """
    worker, steps = unpin(pinned), unpin_steps(pinned_steps)
    family, waiting = worker.family, worker.family.waiting
    tally, observed, summary = family.tally[0], waiting.tally[0], family.glm.summary[0]
    for step in range(start, stop + 1):
        if tally.kept == len(family.rows) or observed.count == len(waiting.times):
            return step
        if step == stop:
            break
        request, row, out = steps.requests[step], steps.rows[step], steps.forecasts[step]
        if tally.kind == COUNT and row[0] == LIFTED_ZERO:
            row[0] = 0.0
        is_observed = request.action == OBSERVE
        opinions = waiting.opinions[observed.count] if is_observed else worker.opinions[0]
        read_glm(family.glm, row, worker.terms, opinions)
        read_local(tally.kind, out, tally.labels, opinions)
        if is_observed:
            for place in range(len(row)):
                waiting.rows[observed.count, place] = row[place]
            waiting.times[observed.count], observed.count = request.time, observed.count + 1
        elif request.action == PREDICT:
            write_forecast(tally.kind, opinions, summary, family.settings, out)
        else:  # A suspect label may be the first of a new regime.
            summary.top = max(summary.top, top_for(tally.kind, row[0]))
            if not out.suspect:
                learn(family, row, request, opinions)
    return -1


def compile_family() -> None:
    family, steps = new_family(COUNT), STEPS.pin(new_steps(0, 1))
    worker = WORKER.pin(new_worker(family))
    run(worker.descriptors, steps.descriptors, 0, 0)
    design_of(family.glm.terms, family.rows)
