"""The self-tuning model's entry point, and how it learns a row: test first, then train."""

import math

from ...kdtree.capacity import EMPTY_TREE
from ...kdtree.insert import has_room, insert
from ...kdtree.tree import Tree, overall, stamp_of_query
from ...numeric.jit import Floats, Ints, compiled, entry_point
from ...numeric.pinning import Layout
from ..steps import EMPTY_SCALE, Model, unpin_steps
from .drift import remember
from .heads import (
    BEHIND_ROWS,
    FAR_STEPS,
    LAST_HEAD,
    OF_LADDER,
    WITH_CLOCK,
    WITHOUT_CLOCK,
    add_label,
    has_gone_back,
    track,
    train,
)
from .predict import ask, forecast, on_the_clock
from .reading import examine
from .screen import admit, blank_codes, trust, waking_column
from .state import Scratch, State, new_scratch, new_state
from .tuning import clip, tune

MAX_REPEATS = 16
IDLE_REPEATS = 128  # By now the row is learned, and its errors say nothing of any other's.
GOLDEN = 0.6180339887498949


@compiled
def is_repeat(state: State, row: Floats, time: float) -> bool:
    """Bagging hands over a row several times running, and its copy would predict it too well."""
    progress, last = state.progress[0], state.last_row
    same = True
    for c in range(len(row)):
        same &= row[c] == last[c] or (math.isnan(row[c]) and math.isnan(last[c]))
        last[c] = row[c]
    at_once = time == progress.last_time or (math.isnan(time) and math.isnan(progress.last_time))
    progress.repeats, progress.last_time = (progress.repeats + 1) * same, time
    return bool(at_once and 0 < progress.repeats < MAX_REPEATS)


@compiled
def rehearse(state: State, scratch: Scratch, residual: float, time: float) -> None:
    """Train the heads: without the clock, on the next row, and on one delay of 2 to 64 rows."""
    heads, outlook, turn = state.heads, scratch.outlook, state.progress[0].scored
    delay = int(2 ** (1 + 5 * (turn * GOLDEN % 1)) + 0.5)
    for lag in (0, 1, delay):
        if lag and not (on_the_clock(heads, time) and lag <= heads.clock[0].labels):
            break
        at = ask(state, scratch, time, lag)
        if at < LAST_HEAD + 1:
            train(heads, at, residual, outlook, turn)
        if lag < 2:
            sizes = heads.sizes[WITH_CLOCK if lag else WITHOUT_CLOCK]
            track(sizes, residual - outlook.verdict[0].correction, scratch.reading[0].floor)


@compiled
def retune(state: State, scratch: Scratch, residual: float) -> float:
    """Tune the ladder, and update what queries are compared with. Returns the error, capped."""
    progress, reading, sizes = state.progress[0], scratch.reading[0], state.heads.sizes[OF_LADDER]
    error, scored = track(sizes, residual, reading.floor), int(sizes.seen)
    # A run of unusual errors means a change, which makes the rows before it misleading.
    haste = clip((sizes.slow / (sizes.usual + reading.floor)) ** 2, 1.0, 8.0)
    robust = clip(error, -4 * sizes.slow, 4 * sizes.slow)
    tune(state.tuning, scratch.ladder, reading.value, robust, scored, haste, scratch.rung_values)

    rate, usual = max(2 / (scored + 1), 0.002), state.drift.usual_leverage
    progress.log_noise += rate * (reading.log_noise - progress.log_noise)
    progress.log_radius += rate * (reading.log_radius - progress.log_radius)
    usual[0] += max(rate, 0.01) * (min(reading.leverage, 10 * usual[0] + 1) - usual[0])
    return error


@compiled
def score(state: State, scratch: Scratch, target: float, weight: float, time: float) -> None:
    """Teach every part of the model what its error on an examined row was."""
    progress, heads, reading = state.progress[0], state.heads, scratch.reading[0]
    residual = error = target - reading.value
    if progress.repeats <= IDLE_REPEATS:
        rehearse(state, scratch, residual, time)
        error = retune(state, scratch, residual)
    scored = progress.scored = progress.scored + 1
    sizes, point = heads.sizes[WITHOUT_CLOCK], scratch.query
    haste = clip((0.7 * sizes.fast / (sizes.slow + reading.floor)) ** 3, 1.0, 12.0)
    remember(
        state.drift, point, error, weight, scored, haste, scratch.variance, scratch.drift_spare
    )
    is_first = not (heads.clock[0].labels or math.isnan(time))
    if is_first or on_the_clock(heads, time) or has_gone_back(heads, time):
        add_label(heads, time, target, residual, reading.floor)


@compiled
def rescale(tree: Tree, state: State, scratch: Scratch) -> None:
    """Measure each column against its spread, times the relevance that it has earned."""
    whole = scratch.ladder.moments
    overall(tree, tree.header[0].now, whole, 0, scratch.spare)
    total = 0.0
    for c in range(len(tree.metric) - 1, -1, -1):
        # Forgetting can shrink a variance without limit, but not the range.
        span = state.screen.high[c] - state.screen.low[c]
        variance = max(whole.cov[0, c, c], 1e-16 * span**2)
        relevance = state.tuning.relevance[c] if c else total
        tree.metric[c] = relevance / variance if variance > 1e-150 and span > 0 else 0.0
        total += relevance


@compiled
def horizon(tree: Tree, state: State) -> float:
    """The latest time to believe of one row alone: a wrong date would age all that is known."""
    header, step = tree.header[0], state.heads.clock[0].step
    if not (header.by_time and step > 0):
        return math.inf
    latest = header.epoch + header.now * header.half_life
    return float(latest + max(header.half_life, FAR_STEPS * step))


@compiled
def follow_clock_back(tree: Tree, state: State, time: float) -> None:
    """After a wrong date, or a reset clock, ages go on from where they were."""
    header, clock = tree.header[0], state.heads.clock[0]
    first_was_ahead = header.arrivals == 1 and time < header.epoch - header.half_life
    if clock.behind >= BEHIND_ROWS or first_was_ahead:
        header.epoch, clock.behind = time - header.now * header.half_life, 0


MODEL = Layout(lambda: Model(EMPTY_TREE, new_state(1, 1), new_scratch(1, EMPTY_TREE.moments.pairs)))
unpin_model = MODEL.unpin


@entry_point
def run(pinned_model: Ints, pinned_steps: Ints, start: int, stop: int) -> int:
    """Take steps until `stop`, and return -1; or return the step to resume at after upkeep."""
    model, steps = unpin_model(pinned_model), unpin_steps(pinned_steps)
    tree, state, scratch = model.tree, model.state, model.scratch
    header, screen, queue = tree.header[0], state.screen, state.screen.queue[0]
    step = start
    while step < stop or queue.released:
        learning = queue.released > 0
        if learning and not queue.review_due:
            queue.review_due = -waking_column(screen, screen.rows[queue.done])
        if queue.review_due or (learning and not has_room(tree)):
            return step
        if learning:
            row, time = screen.rows[queue.done], screen.times[queue.done]
        else:
            row, request = steps.rows[step], steps.requests[step]
            time = request.time
            step += 1
            if request.learn:
                usual_error = state.heads.sizes[OF_LADDER].usual
                admit(screen, row, request.weight, time, usual_error, horizon(tree, state))
                continue
        blank_codes(screen, row)
        if header.arrivals:
            examine(tree, state, row, stamp_of_query(header, time), scratch)
        if not learning:
            out = steps.forecasts[step - 1]
            if header.arrivals:
                forecast(state, scratch, steps.requests[step - 1], out)
            else:
                out.mu, out.scale, out.dof, out.mean_scale = 0.0, EMPTY_SCALE, 3.0, EMPTY_SCALE / 2
            continue

        weight = screen.weights[queue.done]
        if not is_repeat(state, row, time) and header.arrivals:
            score(state, scratch, row[0], weight, time)
        if header.by_time:
            follow_clock_back(tree, state, time)
        for c in range(1 if header.arrivals else len(row)):
            scratch.row[c] = 0.0 if math.isnan(row[c]) else row[c]
        trust(screen, scratch.row, header.arrivals)
        insert(tree, scratch.row, weight, time, True, scratch.ladder.block, scratch.spare)
        rescale(tree, state, scratch)
        scratch.reading[0].valid = False
    return step if queue.review_due else -1
