"""A replay from end to end: log, models, scores and files."""

import contextlib
import datetime as dt
import logging
import time as timer
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamlwr.inputs.batch import BadRow
from streamlwr.models.local import BayesianLWR
from streamlwr.numeric.jit import Floats
from streamlwr.saving.container import StrPath, atomically

from ..logs.roles import FEATURE, Roles, RowReader
from ..logs.sources import Source
from ..logs.text import TextOptions
from .checkpoint import Checkpoint, identity_of, journal_path
from .cluster import open_executor
from .fleet import Fleet
from .output import check_paths, open_output
from .prequential import RESULTS, Schedule
from .runners import FleetRunner, SingleRunner
from .scores import ROWS, SCORED, SCORES, Summary, coverage_of, errors_of, row_scores

CHECKPOINTED_ROUND_ROWS = 200_000


def replay(
    source: Source,
    model: BayesianLWR | Fleet | None = None,
    target: str | None = None,
    *,
    features: Sequence[str] | None = None,
    time: str | None = None,
    delay: int | str | dt.timedelta = 0,
    confidence_level: float | None = None,
    learn: bool = True,
    out: StrPath | None = None,
    save: StrPath | None = None,
    report: StrPath | None = None,
    checkpoint: StrPath | None = None,
    key: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    text: TextOptions | None = None,
    progress: Callable[[int, float], None] | None = None,
) -> Summary:
    """Predict each row of a log, then learn it. The options are those of `streamlwr replay`.

    The model is trained in place. With `key`, it is the template of a new fleet, which the summary
    holds; or pass a `Fleet` to continue it. `progress` is told the rows done and the share of the
    log that is read.
    """
    model = _checked(BayesianLWR() if model is None else model, key, workers, scheduler)
    if learn and target is None:
        raise ValueError("name the target column")
    first = model.template if isinstance(model, Fleet) else model
    schedule = Schedule.of(delay, learn)
    trained = next(iter(model.values()), first) if isinstance(model, Fleet) else model
    widths = first.bandwidth if isinstance(first.bandwidth, Mapping) else ()
    known = [name for name in (*widths, *trained.features) if isinstance(name, str)]
    timed = schedule.by_time or (learn and isinstance(first.half_life, dt.timedelta))
    roles = Roles(target, features, time, key)
    reader = RowReader(source, roles, text, known, meets_duration=timed)
    journal = checkpoint and journal_path(checkpoint)
    check_paths(reader.log, None if out == "-" else out, save, report, checkpoint, journal)

    with contextlib.ExitStack() as stack:
        stack.enter_context(_at_level(first, confidence_level))
        tag = "resumable" if checkpoint else None
        sinks = [stack.enter_context(open_output(out, reader, tag))] if out else []
        page = None
        if report:
            from ..report.page import Report

            page_file, page = stack.enter_context(atomically(report, tag)), Report(reader)
            sinks.append(page.add_results)
        batches = _inspected(reader, trained, schedule, page and page.add_rows)
        first.predict_one({})  # Compile now, so that workers and the rate are spared it.
        runner: SingleRunner | FleetRunner
        if isinstance(model, Fleet):
            executor = stack.enter_context(open_executor(workers, scheduler))
            runner = FleetRunner(model, schedule, executor)
        else:
            runner = SingleRunner(model, schedule)
        saved = (
            Checkpoint(checkpoint, identity_of(reader, model, schedule), runner)
            if checkpoint
            else None
        )
        resumed_from = saved.rows if saved else 0

        totals, began = np.zeros(SCORES), timer.perf_counter()
        if save and reader.log.is_live:
            stack.enter_context(_saved_on_failure(model, save, totals))
        for results in _results(batches, runner, saved, reader):
            totals += row_scores(results).sum(axis=1)
            for sink in sinks:
                sink(results)
            if progress:
                progress(int(totals[ROWS]), reader.log.fraction)
        if isinstance(runner, FleetRunner):
            reader.log.problems += runner.problems()
        errors = errors_of(totals)
        summary = Summary(
            rows=int(totals[ROWS]),
            learned=int(totals[SCORED]) if learn else 0,
            distrusted=max(runner.distrusted, 0),
            rmse=errors["prediction"]["rmse"],
            mae=errors.pop("prediction")["mae"],
            coverage=coverage_of(totals),
            confidence_level=first.confidence_level,
            baselines=errors if learn else {},
            rows_per_second=float(totals[ROWS] - resumed_from) / (timer.perf_counter() - began),
            resumed_from=resumed_from if saved else None,
            time=reader.roles.time,
            keys=len(runner.played_keys()) if key else None,
            problems=reader.log.problems,
            fleet=model if isinstance(model, Fleet) else None,
        )
        if page:
            page_file.write(page.render(summary, model).encode())
    if save:  # Last, so that a run which fails can be repeated from the same model.
        model.save(save)
    for problem in summary.problems:
        warnings.warn(problem, stacklevel=2)
    return summary


def _results(
    batches: Iterator[pa.Table],
    runner: SingleRunner | FleetRunner,
    saved: Checkpoint | None,
    reader: RowReader,
) -> Iterator[pa.Table]:
    """One table of results for each batch of rows, however the work was divided or resumed."""
    for earlier in saved.earlier_results() if saved else ():
        next(batches)
        yield earlier
    most = min(runner.round_rows, CHECKPOINTED_ROUND_ROWS) if saved else runner.round_rows
    try:
        for group in _rounds(batches, 1 if reader.log.is_live else most):
            answers = np.split(runner.play(group), np.cumsum([len(rows) for rows in group]), axis=1)
            tables = []
            for rows, columns in zip(group, answers):
                kept = {
                    c: rows[c] for c in ("row", "y", "t", "time", "key") if c in rows.column_names
                }
                tables.append(pa.table(kept | dict(zip(RESULTS, columns))))
            if saved:
                saved.record(tables)
            yield from tables
        if saved:
            saved.save()
        runner.finish()
    except BadRow as bad:
        cause = bad.cause.replace("the target y", f"the target {reader.roles.target!r}")
        raise ValueError(f"{reader.log.locate(bad.row)}: {cause}") from None


def _rounds(batches: Iterator[pa.Table], most_rows: int) -> Iterator[list[pa.Table]]:
    group: list[pa.Table] = []
    rows = size = 0
    for batch in batches:
        group.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
        if rows >= most_rows or size >= 128 * most_rows:
            yield group
            group, rows, size = [], 0, 0
    if group:
        yield group


def _inspected(
    reader: RowReader, model: BayesianLWR, schedule: Schedule, inspect: Any
) -> Iterator[pa.Table]:
    """The log's batches. The first is read at once, so that a wrong name fails early."""
    batches, known = iter(reader), list(model.features)
    first = next(batches)
    if reader.roles.time is None and (
        schedule.by_time or (isinstance(model.half_life, dt.timedelta) and schedule.learns)
    ):
        raise ValueError("a delay or half-life that is a duration needs a time: give --time")

    if known and not any(FEATURE + str(name) in first.column_names for name in known):
        raise ValueError(f"the log has none of the model's features: {', '.join(map(str, known))}")

    def all_batches() -> Iterator[pa.Table]:
        for rows in (rows for part in ([first], batches) for rows in part):
            if inspect:
                inspect(rows)
            yield rows
        if unseen := [str(name) for name in known if name not in reader.text_features]:
            reader.log.problems.append(f"the log has no values of: {', '.join(unseen)}")

    return all_batches()


def _checked(
    model: Any, key: str | None, workers: int | None, scheduler: str | None
) -> BayesianLWR | Fleet:
    if not isinstance(model, BayesianLWR | Fleet):
        raise TypeError(
            f"replay takes a BayesianLWR or a Fleet, not {type(model).__name__}. "
            "For other River models, use iter_arrow"
        )
    if workers is not None and (scheduler is not None or workers < 1):
        raise ValueError("give either a positive number of workers or a scheduler")
    if key is None and (workers or scheduler or isinstance(model, Fleet)):
        raise ValueError("a fleet, workers and a scheduler all need a key column: give --key")
    return Fleet(model) if key is not None and not isinstance(model, Fleet) else model


@contextlib.contextmanager
def _saved_on_failure(model: BayesianLWR | Fleet, path: StrPath, totals: Floats) -> Iterator[None]:
    """A live stream cannot be played again, so what it has taught is kept."""
    try:
        yield
    except BaseException:
        if totals[SCORED]:
            model.save(path)
            logging.getLogger("streamlwr").info("Saved what was learned so far to %s.", path)
        raise


@contextlib.contextmanager
def _at_level(model: BayesianLWR, level: float | None) -> Iterator[None]:
    before = model.confidence_level
    if level is not None:
        model.confidence_level = model.clone({"confidence_level": level}).confidence_level
    try:
        yield
    finally:
        model.confidence_level = before
