"""One run, in its three steps: setting up, running and summing up."""

import contextlib
import dataclasses
import datetime as dt
import functools
import logging
import os
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import pyarrow as pa

from streamlwr.models.monitor import PlantMonitor, Watcher
from streamlwr.saving.container import StrPath, atomically

from ..logs.sources import Source
from . import checkpoint, output, setup
from .cluster import open_cluster
from .columns import ByColumn, columns_of
from .events import EventLog, check_events_path
from .feed import Feed
from .fleet import Fleet
from .formats import ANSWERS, named
from .job import NO_CLOCK, Job
from .journal import journal_path
from .paths import check_paths, naming, replacing
from .periods import Periods
from .prequential import explanation_columns
from .runners import Threads
from .running import Running
from .saved import Saved, pending_in, template_of
from .saver import Saver
from .scores import (
    COVERED,
    LOG_LOSS,
    SCORED,
    Summary,
    Totals,
    errors_of,
    mean_of,
    summary_of_all,
)

if TYPE_CHECKING:
    from ..report.page import AnyReport

logger = logging.getLogger("streamlwr")


class Session:
    """Making one checks the flags and reads the first rows. Then `run` it, and `sum_up`."""

    def __init__(
        self,
        source: Source,
        model: setup.Start,
        given: Job,
        options: setup.Options,
        stop: threading.Event,
    ) -> None:
        self._options, self._stop, self._rows = options, stop, 0
        self._failures: list[str] = []  # Files that are finished, but not in their places
        self._saver: Saver | None = None
        self._resumer: Saver | None = None  # Of the file that a stopped run goes on from
        self._output: output.Output | None = None

        run, problems = setup.answering(setup.starting_point(model, options), options)
        self._run = run
        from_file = isinstance(model, Saved | str | os.PathLike)
        job = setup.job_for(run, given, options.learn)
        options.check(job)
        check_events_path(options.events, template_of(run.models[0]))
        need = setup.need_of(run, given, job, options, from_file)
        self._feed = feed = Feed(source, job, need, run.feed, self._between_rounds)
        self._check_paths(job)
        setup.warm_up(template_of(run.models[0]))
        feed.open()
        feed.problems += problems
        if options.save:
            setup.check_save(options.save, run, feed.job)
        setup.fit_to(run, feed.job)
        feed.job = setup.with_clock(run, feed.job, model)
        self._known_keys = set(first) if isinstance(first := run.models[0], Fleet) else set()
        # With no file to wait in, labels would be lost to a caller who keeps the model.
        self._finishes = options.learn and not (options.save or from_file)
        self._is_callers_fleet = options.learn and run.models[0] is model
        # Only the command hands over a `Saved`, and it has no use for the summary's models.
        is_watching = isinstance(template_of(run.models[0]), Watcher)
        self._is_plant = isinstance(template_of(run.models[0]), PlantMonitor)
        has_readers = options.save or options.report or is_watching
        self._needs_models = has_readers or not isinstance(model, Saved)
        self._totals = [Totals() for _ in run.models]
        zone, total = feed.job.time_zone, options.total
        self._periods = [Periods(total, feed.time_kind, zone) for _ in run.models] if total else []
        self._explained = setup.features_of(run) if options.explain else None
        self._pages = self._new_pages() if options.report else []
        self._events: EventLog | None = None
        self._turns: int | None = None  # Of the events, when their file was last written
        if is_watching:
            self._events = EventLog(feed.targets, feed.time_kind, self._is_plant)
            rows = sum(one.rows for one in run.progress[0].values())
            feed.numbered = rows - feed.bookmark.played.shown

    def run(self, progress: Callable[[int, float], None] | None) -> None:
        """Play the log. A live one cannot be played again, so a failure keeps what it gave."""
        options, feed, run = self._options, self._feed, self._run
        with contextlib.ExitStack() as stack:
            saved = None
            if options.checkpoint:
                saved = checkpoint.Checkpoint(
                    options.checkpoint, feed.digests, feed.job, run, options.overlap
                )
                feed.job = saved.job
            if options.out:
                self._output = self._output_to(options.out)
                stack.enter_context(output.closing(self._output, feed.log.is_live))
            level = template_of(run.models[0]).confidence_level
            self._schedule = feed.job.schedule(level, options.learn, feed.log.is_live)
            self._schedule = self._schedule._replace(explained=self._explained)
            cluster = stack.enter_context(open_cluster(options.workers, options.scheduler))
            threads = stack.enter_context(Threads())
            running = Running(feed, run, self._schedule, threads, cluster, saved)
            self._running = running
            running.on_round, running.on_rows = self._between_rounds, self._show_rows
            if options.save:
                self._saver = Saver(options.save, options.save_every, self._standing)
            self._resumer = self._saver
            if saved:
                standing = functools.partial(self._standing, saved)
                self._resumer = Saver(
                    saved.path, dt.timedelta(seconds=checkpoint.INTERVAL), standing
                )
            if self._resumer:
                stack.callback(self._resumer.wait)
            began = time.perf_counter()
            try:
                for results in running:
                    self._take(results)
                    if progress:
                        progress(self._rows, feed.log.fraction)
            except BaseException:
                threads.stop()
                self._save_what_is_safe()
                if self._is_callers_fleet:  # It is trained in place, as far as the run came.
                    with contextlib.suppress(OSError, ValueError):
                        running.flush()
                raise
            if saved and self._resumer:
                self._resumer.save(self._failures)
            if self._finishes:
                running.finish()
            if self._needs_models:
                running.flush()
            self._seconds = time.perf_counter() - began
        if feed.job.time is None and options.learn:
            setup.keep_count(run)

    def sum_up(self) -> Summary:
        """Write the report and the model, and give the scores."""
        options, running = self._options, self._running
        strangers = [key for key in running.runners[0].played if key not in self._known_keys]
        if self._feed.job.key and strangers and not options.learn:
            some = ", ".join(map(repr, strangers[:10]))
            self._feed.problems.append(f"{len(strangers)} keys have no trained model: {some}")
        if self._events:
            self._events.update(self._run.models)
            self._feed.problems += self._events.problems()
        each = [self._summary(at) for at in range(len(running.targets))]
        try:
            if self._events and options.events:
                self._events.write(options.events, self._failures)
            if options.report:
                from ..report.page import render

                page = render(self._pages, each, self._feed.job)
                tag = "resumable" if options.checkpoint else None
                with replacing(options.report, self._failures) as to, atomically(to, tag) as file:
                    file.write(page.encode())
        except BaseException:
            self._save_what_is_safe()
            raise
        if self._saver:  # Last, so that a run which fails can be repeated from the same model.
            self._saver.save(self._failures)
        if self._failures:
            raise OSError("; ".join(self._failures))
        return (
            each[0]
            if len(each) == 1
            else summary_of_all(dict(zip(map(str, running.targets), each)))
        )

    def _check_paths(self, job: Job) -> None:
        options, log = self._options, self._feed.log
        if options.checkpoint and (log.is_live or not log.files):
            raise ValueError(
                "a checkpoint needs logs that are finished files. For a live feed, use --save-every"
            )
        if options.save_every and options.overlap == "none" and log.files + log.folders:
            raise ValueError("with --overlap none, --save-every could not resume: leave one out")
        out = None if options.out == "-" else options.out
        journalled = options.checkpoint or (options.save_every and out)
        outputs = out, options.save, options.report, options.checkpoint, options.events
        labels = [job.labels] if job.labels else []
        check_paths(log, labels, *outputs, journal_path(journalled) if journalled else None)

    def _new_pages(self) -> list["AnyReport"]:
        from ..report.page import report_for

        reader, is_new = self._feed.reader.rows, not setup.is_trained(self._run.models[0])
        return [
            report_for(reader, reader.roles._replace(target=target), is_new, self._is_plant)
            for target in self._feed.targets
        ]

    def _output_to(self, out: StrPath) -> output.Output:
        options, log = self._options, self._feed.log
        if out == "-":
            return output.to_pipe(log, options.format)
        if options.save_every:
            return output.to_lasting_file(out, self._run.output, self._failures)
        if log.is_live and output.is_text(out):
            return output.GrowingFile(out, None)
        return output.WholeFile(out, "resumable" if options.checkpoint else None, self._failures)

    def _show_rows(self, rows: pa.Table) -> None:
        for page, target in zip(self._pages, self._running.targets):
            own = pa.table(self._feed.of_target(columns_of(rows), target))
            page.add_rows(own.filter(own["shown"]) if "shown" in own.column_names else own)

    def _take(self, results: list[ByColumn]) -> None:
        if self._output:  # First, since someone may be waiting for it.
            by_target = dict(zip(self._running.targets, results))
            roles = self._feed.reader.rows.roles
            answers = self._events.answers if self._events else ANSWERS
            columns = (*answers, *explanation_columns(self._explained))
            with naming(self._options.out or "-"):
                self._output.write(named(by_target, roles.time, roles.key, columns))
        if self._events and self._options.events and self._feed.log.is_live:
            self._publish(self._events, self._options.events, results[0])
        for totals, own in zip(self._totals, results):
            totals.add(own)
        for silences, own in zip(self._events.silences.values() if self._events else (), results):
            silences.add(own)
        for periods, own in zip(self._periods, results):
            periods.add(own)
        self._rows = self._totals[0].rows
        for page, own in zip(self._pages, results):
            page.add_results(pa.table(own))

    def _publish(self, events: EventLog, path: StrPath, rows: ByColumn) -> None:
        """Rewrite a live run's file of events whenever one has begun or ended."""
        turns = sum(runner.tally["turns"] for runner in self._running.runners)
        if turns != self._turns:
            is_some = self._turns is not None and "key" in rows
            self._running.flush()
            keys = set(rows["key"].cast(pa.string()).to_pylist()) if is_some else None
            events.update(self._run.models, keys)
            events.write(path, self._failures)
            self._turns = turns

    def _between_rounds(self) -> None:
        if self._stop.is_set():
            self._feed.log.is_wanted = False
        elif self._resumer and (self._running.is_settled or self._options.checkpoint):
            self._resumer.save_if_due(self._rows)

    def _standing(self, saved: checkpoint.Checkpoint | None = None) -> Saved:
        self._running.flush()
        if saved:
            return saved.standing()
        mark = self._output.mark() if self._output and self._options.save_every else None
        job, feed = self._feed.job_to_save(), self._feed.state()
        return dataclasses.replace(self._run, job=job, feed=feed, output=mark)

    def _save_what_is_safe(self) -> None:
        """After a failure. Files can be read again, unless the model has half of some round."""
        log = self._feed.log
        is_whole = self._running.is_settled and self._feed.is_settled
        if self._saver and self._rows and log.is_live and (is_whole or not log.files):
            self._saver.save(self._failures)
            logger.info("Saved what was learned so far to %s.", self._options.save)

    def _summary(self, at: int) -> Summary:
        feed, running, learns = self._feed, self._running, self._options.learn
        runner, totals = running.runners[at], self._totals[at].sums()
        errors, model = errors_of(totals), self._run.models[at]
        family = getattr(template_of(model), "family", None)
        own, resumed = errors.pop("prediction"), feed.bookmark.played.shown
        again = resumed if self._options.checkpoint else 0  # Their results came from its journal.
        return Summary(
            rows=self._rows,
            skipped=feed.skipped + resumed - again,
            bad_lines=feed.log.passed_over + running.bad_rows,
            learned=runner.tally["learned"],
            distrusted=runner.tally["distrusted"],
            blanked=runner.tally["blanked"],
            pending=pending_in(runner.progress) + feed.waiting if learns else 0,
            scored=int(totals[SCORED]),
            left_out=runner.tally["left_out"],
            rmse=own["rmse"],
            mae=own["mae"],
            coverage=mean_of(totals, COVERED),
            family=family,
            log_loss=mean_of(totals, LOG_LOSS) if family else None,
            confidence_level=self._schedule.level,
            baselines=errors if learns else {},
            rows_per_second=(self._rows - again) / self._seconds,
            resumed_from=again if self._options.checkpoint else None,
            time=None if feed.job.time == NO_CLOCK else feed.job.time,
            keys=len(runner.played) if feed.job.key else None,
            problems=feed.problems,
            model=model,
            totals=self._periods[at].totals(model, self._schedule.level) if self._periods else None,
            **(self._events.of(running.targets[at]) if self._events else {}),
        )
