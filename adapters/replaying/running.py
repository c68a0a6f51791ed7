"""Playing a feed through each target's models, and handing the results on."""

import contextlib
import itertools
import logging
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from streamlwr.inputs.batch import BadRow

from .checkpoint import Checkpoint
from .cluster import Cluster
from .cluster_runner import ClusterRunner
from .columns import ByColumn, columns_of, taken
from .feed import Feed
from .fleet import Fleet
from .fleet_runner import ThreadRunner
from .formats import ANSWERS, PLANT_ANSWERS
from .prequential import BASELINES, Schedule
from .runners import Runner, SingleRunner, Threads
from .saved import Saved

CHECKPOINTED_ROUND_ROWS = 200_000
CARRIED = ("row", "number", "t", "time", "key", "shown")  # From the rows to their results
NO_RESULTS = dict.fromkeys(("y", "scored", *ANSWERS, *PLANT_ANSWERS, *BASELINES), np.zeros(0))


class Running:
    """Iterating gives, for each of the feed's tables, the results of each target.

    They are the same however the work was divided or resumed.
    """

    def __init__(
        self,
        feed: Feed,
        run: Saved,
        schedule: Schedule,
        threads: Threads,
        cluster: Cluster | None,
        saved: Checkpoint | None,
    ) -> None:
        self.feed, self._checkpoint = feed, saved
        self.targets = feed.targets
        self.runners: list[Runner] = []
        count = len(run.models)
        for model, progress in zip(run.models, run.progress):
            if not isinstance(model, Fleet):
                beside = threads if count > 1 else None
                self.runners.append(SingleRunner(model, schedule, progress, beside))
            elif cluster:
                self.runners.append(ClusterRunner(model, schedule, progress, cluster))
            else:
                self.runners.append(ThreadRunner(model, schedule, progress, threads, 1 / count))
        for runner, tally in zip(self.runners, saved.tallies if saved else ()):
            runner.tally, runner.played = tally, dict.fromkeys(runner.progress)
        self.bad_rows = 0
        self.is_settled = True  # Whether every row that was read has been played and handed on
        self.on_rows: Callable[[pa.Table], None] = lambda rows: None  # Told of the log's rows
        self.on_round: Callable[[], None] = lambda: None  # Called between rounds

    def __iter__(self) -> Iterator[list[ByColumn]]:
        bookmark, log, tables = self.feed.bookmark, self.feed.log, iter(self.feed)
        most = 1 if log.is_live else self.runners[0].round_rows
        if self._checkpoint:  # Its report is of the whole log.
            most = min(most, CHECKPOINTED_ROUND_ROWS)
            yield from self._checkpoint.earlier_results(bookmark)
            tables = bookmark.rest_of(self._told(tables), log)
        else:
            tables = self._told(bookmark.rest_of(tables, log))
        for group in _rounds(tables, most):
            self.is_settled = False
            results = self._play([*map(columns_of, group)])
            self._report_faults()
            self._report_regimes()
            if self._checkpoint:
                self._checkpoint.record(results)
            yield from results
            del group, results  # Or the next round would be read and played beside them.
            self.is_settled = self.feed.is_settled
            self.on_round()

    def finish(self) -> None:
        for target, runner in zip(self.targets, self.runners):
            with self._located(target):
                runner.finish()

    def flush(self) -> None:
        for runner in self.runners:
            runner.flush()

    def _told(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        for rows in tables:
            self.on_rows(rows)
            yield rows

    def _play(self, group: list[ByColumn]) -> list[list[ByColumn]]:
        """[table, target]. Every target is begun before any is waited for."""
        waits, each = [], []
        for target, runner in zip(self.targets, self.runners):
            own = [self.feed.of_target(rows, target) for rows in group if len(rows["row"])]
            waits.append(runner.start(own) if own else NO_RESULTS.copy)
        for target, wait in zip(self.targets, waits):
            with self._located(target):
                each.append(wait())
        edges = itertools.accumulate((len(rows["row"]) for rows in group), initial=0)
        return [
            [
                {name: rows[name] for name in CARRIED if name in rows} | taken(own, slice(*ends))
                for own in each
            ]
            for rows, ends in zip(group, itertools.pairwise(edges))
        ]

    def _report_faults(self) -> None:
        faults: dict[int, str] = {}
        for target, runner in zip(self.targets, self.runners):
            faults |= {bad.row: self._described(bad, target) for bad in runner.faults}
            runner.faults.clear()
        self.bad_rows += len(faults)
        for fault in faults.values():
            logging.getLogger("streamlwr").warning("Not learned: %s.", fault)

    def _report_regimes(self) -> None:
        for target, runner in zip(self.targets, self.runners):
            for key, regime in runner.begun:
                whose = repr(target) + ("" if key is None else f" for {key!r}")
                message = "A regime of %s began at its label %s: %s."
                logging.getLogger("streamlwr").info(message, whose, f"{regime.began + 1:,}", regime)
            runner.begun.clear()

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
