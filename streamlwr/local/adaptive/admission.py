"""Taking rows through the guard: holding them back, releasing them, and trusting their values."""

import math

from ...numeric.jit import Floats, compiled
from .guard import CALM_ROWS, REVIEWS, WARM_UP, WITNESSES, Guard, excess, margin
from .witnesses import DOUBTED, LASTS, add_witness, hear_witnesses, is_alike

OUTLASTING = 4  # An episode this many times as long as what came before it is reviewed.


@compiled
def open_episode(guard: Guard, c: int, arrivals: int, usual_error: float) -> None:
    episode = guard.episodes[c]
    if not episode.start or arrivals - episode.widened > 2 * CALM_ROWS:
        room = margin(guard, c, usual_error)
        episode.start, episode.low, episode.high = (
            arrivals,
            guard.low[c] - room,
            guard.high[c] + room,
        )
    episode.widened, episode.calm = arrivals, 0


@compiled
def screen_features(guard: Guard, row: Floats, arrivals: int, is_new: bool, is_due: bool) -> None:
    """If a row `is_due`, make unknown the features that nothing vouches for.

    Only a new row bears witness.
    """
    for c in range(1, len(row)):
        far = excess(guard, c, row[c], 0.0)
        if far == 0.0:
            continue
        verdict, _ = hear_witnesses(guard, c, row[c], far)
        if is_new:
            guard.counts[0].offered += 1
            add_witness(guard, c, row[c])
            guard.counts[0].offered -= 1
        if is_due and verdict == LASTS:
            open_episode(guard, c, arrivals, 0.0)
        elif is_due and verdict == DOUBTED:
            row[c] = math.nan
            guard.counts[0].blanked += 1


@compiled
def release(guard: Guard, place: int) -> None:
    counts = guard.counts[0]
    guard.queue[counts.released], guard.queued_weights[counts.released] = (
        place,
        guard.weights[place],
    )
    guard.weights[place] = 0.0
    counts.released += 1


@compiled
def admit(
    guard: Guard, row: Floats, weight: float, time: float, far: float, verdict: int, arrivals: int
) -> None:
    """Queue a row, after the held ones that it bears out; or, if `far` and DOUBTED, hold it."""
    counts, place = guard.counts[0], WITNESSES
    counts.offered += 1
    if far != 0.0:
        place = add_witness(guard, 0, row[0])
        counts.distrusted += 1
    guard.weights[place], guard.times[place] = weight, time
    for c in range(len(row)):
        guard.rows[place, c] = row[c]
    if far == 0.0:
        release(guard, place)
    elif verdict != DOUBTED:
        run_start = counts.offered
        for back in range(1, WITNESSES):
            run_start -= guard.offered_at[(place - back) % WITNESSES, 0] == run_start - 1
        for age in range(1, WITNESSES + 1):
            other = (place + age) % WITNESSES
            is_borne_out = verdict != LASTS or guard.offered_at[other, 0] >= run_start
            if (
                guard.weights[other]
                and is_borne_out
                and is_alike(guard.rows[other, 0], row[0], far)
            ):
                release(guard, other)
                counts.distrusted -= 1


@compiled
def trust(guard: Guard, row: Floats, arrivals: int, is_on: bool) -> None:
    """Take a row that was just learned into the trusted ranges, and off the queue."""
    counts = guard.counts[0]
    for c in range(len(row)):
        if math.isnan(row[c]):
            continue
        known, episode = guard.known[c], guard.episodes[c]
        guard.low[c] = min(guard.low[c], row[c]) if known else row[c]
        guard.high[c] = max(guard.high[c], row[c]) if known else row[c]
        if known < WARM_UP:
            guard.early[known, c] = row[c]
        guard.known[c] += 1
        counts.review |= is_on and (
            known + 1 == REVIEWS[0] or known + 1 == REVIEWS[1] or known + 1 == REVIEWS[2]
        )
        if episode.start:
            episode.calm = (episode.calm + 1) * (episode.low <= row[c] <= episode.high)
            counts.review |= episode.calm >= CALM_ROWS or arrivals == OUTLASTING * (
                episode.start + CALM_ROWS
            )
    counts.done += 1
    if counts.done == counts.released:
        counts.released = counts.done = 0
