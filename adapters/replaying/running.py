"""Playing a feed through each target's models, and handing the results on."""

import contextlib
import itertools
import logging
import os
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from streamlwr.inputs.batch import BadRow

from .checkpoint import Checkpoint
from .cluster import Executor
from .columns import ByColumn, columns_of, mask_of, taken
from .feed import Feed
from .fleet import Fleet
from .formats import ANSWERS
from .prequential import BASELINES, Schedule
from .runners import FleetRunner, LiveFleetRunner, Runner, SingleRunner
from .saved import Saved

CHECKPOINTED_ROUND_ROWS = 200_000
THREADED_ROWS = 64  # Fewer are played faster than threads can be woken.
CARRIED = ("row", "t", "time", "key", "shown")  # From the rows to their results
NO_RESULTS = dict.fromkeys(("y", "scored", *ANSWERS, *BASELINES), np.zeros(0))


class Running:
    """Iterating gives, for each of the feed's tables, the results of each target.

    They are the same however the work was divided or resumed.
    """

    def __init__(
        self,
        feed: Feed,
        run: Saved,
        schedule: Schedule,
        executor: Executor,
        saved: Checkpoint | None,
    ) -> None:
        self.feed, self._checkpoint = feed, saved
        self.targets = feed.targets
        self.runners: list[Runner] = []
        for model, progress in zip(run.models, run.progress):
            if not isinstance(model, Fleet):
                self.runners.append(SingleRunner(model, schedule, progress))
            elif schedule.is_live and type(executor) is Executor:
                self.runners.append(LiveFleetRunner(model, schedule, progress))
            else:
                self.runners.append(FleetRunner(model, schedule, progress, executor))
        for runner, tally in zip(self.runners, saved.tallies if saved else ()):
            runner.tally, runner.played = tally, dict.fromkeys(runner.progress)
        self.resumed_from = self.bad_rows = 0
        self.is_settled = True  # Whether every row that was read has been played and handed on
        self.on_rows: Callable[[pa.Table], None] = lambda rows: None  # Told of the log's rows
        self.on_round: Callable[[], None] = lambda: None  # Called between rounds

    def __iter__(self) -> Iterator[list[ByColumn]]:
        most = 1 if self.feed.log.is_live else self.runners[0].round_rows
        if self._checkpoint:
            most = min(most, CHECKPOINTED_ROUND_ROWS)
        tables = yield from self._resumed(self._told(self.feed))
        with ThreadPoolExecutor(min(len(self.runners), os.cpu_count() or 1)) as pool:
            for group in _rounds(tables, most):
                self.is_settled = False
                is_large = len(self.runners) > 1 and sum(map(len, group)) >= THREADED_ROWS
                each = (pool.map if is_large else map)(
                    self._play,
                    self.targets,
                    self.runners,
                    itertools.repeat([*map(columns_of, group)]),
                )
                results = [list(targets) for targets in zip(*each)]
                self._report_faults()
                if self._checkpoint:
                    self._checkpoint.record(results, self._tallies())
                yield from results
                self.is_settled = self.feed.is_settled
                self.on_round()
        if self._checkpoint:
            self._checkpoint.save(self._tallies())

    def finish(self) -> None:
        for target, runner in zip(self.targets, self.runners):
            with self._located(target):
                runner.finish()

    def flush(self) -> None:
        for runner in self.runners:
            runner.flush()

    def _told(self, feed: Feed) -> Iterator[pa.Table]:
        for rows in feed:
            self.on_rows(rows)
            yield rows

    def _resumed(
        self, tables: Iterator[pa.Table]
    ) -> Generator[list[ByColumn], None, Iterator[pa.Table]]:
        """Yield the checkpoint's results, and return the tables of the rows after them."""
        spare: list[pa.Table] = []
        for results in self._checkpoint.earlier_results() if self._checkpoint else ():
            wanted = len(results[0]["row"])
            while wanted:
                rows = spare.pop() if spare else next(tables)
                spare, wanted = [rows[wanted:]] * (len(rows) > wanted), max(wanted - len(rows), 0)
            self.resumed_from += int(mask_of(results[0], "shown").sum())
            yield results
        return itertools.chain(spare, tables)

    def _play(self, target: str | None, runner: Runner, group: list[ByColumn]) -> list[ByColumn]:
        own = [self.feed.of_target(rows, target) for rows in group if len(rows["row"])]
        with self._located(target):
            results = runner.play(own) if own else NO_RESULTS
        edges = itertools.accumulate((len(rows["row"]) for rows in group), initial=0)
        return [
            {name: rows[name] for name in CARRIED if name in rows} | taken(results, slice(*ends))
            for rows, ends in zip(group, itertools.pairwise(edges))
        ]

    def _tallies(self) -> list[Counter[str]]:
        return [runner.tally for runner in self.runners]

    def _report_faults(self) -> None:
        faults: dict[int, str] = {}
        for target, runner in zip(self.targets, self.runners):
            faults |= {bad.row: self._described(bad, target) for bad in runner.faults}
            runner.faults.clear()
        self.bad_rows += len(faults)
        for fault in faults.values():
            logging.getLogger("streamlwr").warning("Not learned: %s.", fault)

    def _described(self, bad: BadRow, target: str | None) -> str:
        cause = bad.cause.replace("the target y", f"the target {target!r}")
        return f"{self.feed.locate(bad.row)}: {cause}"

    @contextlib.contextmanager
    def _located(self, target: str | None) -> Iterator[None]:
        try:
            yield
        except BadRow as bad:
            raise ValueError(self._described(bad, target)) from None


def _rounds(tables: Iterator[pa.Table], most_rows: int) -> Iterator[list[pa.Table]]:
    group: list[pa.Table] = []
    rows = size = 0
    for table in tables:
        group.append(table)
        rows += len(table)
        if not rows or rows >= most_rows or (size := size + table.nbytes) >= 128 * most_rows:
            yield group
            group, rows, size = [], 0, 0
    if group:
        yield group
