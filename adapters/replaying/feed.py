"""The rows that a run plays: a log's, less those of earlier runs, and joined as the job says."""

import dataclasses
import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from ..joins.horizon import Horizon
from ..joins.labels import Labels
from ..joins.long import Long, Pivot
from ..joins.tables import TARGET, State, marked
from ..logs.clock import DaysSoFar
from ..logs.names import Columns, fold, listed
from ..logs.roles import FEATURE
from ..logs.sources import Source
from .columns import ByColumn
from .job import Job
from .label_file import LabelFile
from .reading import JobReader, Need
from .seen import Seen


class Feed:
    """Gives tables with the columns row, t, time, key, one for each target, and the features.

    `state` is what an earlier run's feed left. `open` must come first, and settles `job`.
    """

    def __init__(
        self, source: Source, job: Job, need: Need, state: State, idle: Callable[[], None]
    ) -> None:
        if not need.learns:  # It has the latest inputs to go on from, and owes nothing.
            state = {
                n: table for n, table in state.items() if not n.startswith(("labels", "long open"))
            }
        self.job, self._need, self._state = job, need, state
        self._lab = None
        if job.labels:
            self._lab = LabelFile(job, need, state.get("labels read"))
        self.reader = JobReader(source, job, need, self._lab.targets if self._lab else (), idle)
        self.log, self.problems = self.reader.log, self.reader.log.problems
        self._seen = Seen(state.get("read")) if need.remembers else None
        # The file that the last run was following, until it has been seen again
        self._followed = state["followed"]["file"][0].as_py() if "followed" in state else None
        self._days = DaysSoFar(state.get("clock"))
        self._long: Long | None = None
        self._horizon: Horizon | None = None
        self._labels = Labels(self._lab.more, job.duration("stale"), state) if self._lab else None
        self.features: dict[str, bool] = {}  # Each that has come, and whether it has had a value
        self.time_kind: pa.DataType | None = None  # What the seconds in `t` stand for
        self.numbered: int | None = None  # If set, rows get a `number` that counts on from it.
        self.is_settled = True  # Whether every row that has been read has been given

    def open(self) -> None:
        """Read the first rows, so that a wrong name fails early."""
        tables = iter(self.reader)
        first = next(tables)
        self._tables, job = itertools.chain([first], tables), self.reader.job
        if self.reader.is_dated:
            self.time_kind = pa.timestamp("us", getattr(first["time"].type, "tz", None))
        elif "time" in first.column_names:
            self.time_kind = pa.float64()
        if self._lab:
            self._lab.follow(job, self.log.is_live, self.reader.time_spelling)
        if job.long:
            pivot = Pivot(job.target or (), job.features, *map(job.duration, ("every", "stale")))
            self._long = Long(pivot, self._state)
        if job.length("horizon"):
            names = [n.removeprefix(FEATURE) for n in first.column_names if n.startswith(FEATURE)]
            if job.known and not job.long:
                job = dataclasses.replace(job, known=Columns(names, "the log").find_all(job.known))
            self._horizon = Horizon(
                job.length("horizon"), listed(job.known or (), names), self._state
            )
        self.job = job

    @property
    def targets(self) -> Sequence[str | None]:
        """One for each model. A run that only predicts may not know its target."""
        return self.job.target or (None,)

    @property
    def skipped(self) -> int:
        return self._seen.skipped if self._seen else 0

    @property
    def waiting(self) -> int:
        """Labels whose time the log has not reached."""
        return self._labels.waiting if self._labels else 0

    def __iter__(self) -> Iterator[pa.Table]:
        for rows in self._tables:
            self.is_settled = False
            if self._seen:
                read, rows = rows, self._seen.new_rows(rows, self.reader.file, self.log.is_live)
                self._check_followed(len(rows) < len(read) or self._seen.has_met_last)
            rows = self._days.added(rows)
            if self._lab and self._days.days:
                raise ValueError("to go on in a later run, --labels needs times with dates")
            yield from self._joined(self._long.join(rows) if self._long else [rows])
        if self._long:
            yield from self._joined(self._long.close(self._need.may_go_on))
        if self._labels:
            self._labels.read_on()
        self._report()

    def _check_followed(self, is_known: bool) -> None:
        """A file that was rotated between two runs took its last rows with it."""
        file = self.reader.file
        if self._need.follow and self._followed == os.path.abspath(file):
            self._followed = None
            if not is_known:
                problem = (
                    f"{file} is not the file that the last run was reading, so rows may be "
                    "missing. If it was rotated, run again with the old file named before it"
                )
                logging.getLogger("streamlwr").warning("Warning: %s.", problem)
                self.problems.append(problem)

    def _joined(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        for rows, following in itertools.pairwise(itertools.chain(tables, [None])):
            assert rows is not None
            if self._horizon:
                rows = self._horizon.join(rows)
            if self._labels:
                rows = self._labels.join(rows)
            if self.numbered is not None:
                counts = self.numbered + np.cumsum(marked(rows, "shown"), dtype=int)
                rows = rows.append_column("number", [np.maximum(counts - 1, 0)])
                self.numbered = int(counts.max(initial=self.numbered))
            for name in rows.column_names:
                if name.startswith(FEATURE) and not self.features.get(name[len(FEATURE) :]):
                    is_empty = rows[name].is_null(nan_is_null=True).to_numpy().all()
                    self.features[name[len(FEATURE) :]] = not is_empty
            self.is_settled = following is None
            yield rows

    def of_target(self, rows: ByColumn, target: str | None) -> ByColumn:
        """The rows as one target's model takes them, with that target as y."""
        own = f"{TARGET}{target}"
        columns = {
            name: column
            for name, column in rows.items()
            if not name.startswith(TARGET) and name != f"{FEATURE}{target}"
        }
        columns["y"] = rows[own] if own in rows else np.full(len(rows["row"]), np.nan)
        if self._labels and own in self._labels.targets:  # The log's rows only show such labels.
            columns["counts"] = ~rows["shown"]
        return columns

    def state(self) -> State:
        state = self._days.state()
        for join in (self._long, self._horizon, self._labels):
            state |= join.state() if join else {}
        if self._need.follow and self.log.files + self.log.folders:
            state["followed"] = pa.table({"file": [os.path.abspath(self.reader.file)]})
        if self._lab:
            state["labels read"] = self._lab.seen.state()
        return state | ({"read": self._seen.state()} if self._seen else {})

    def job_to_save(self) -> Job:
        """With the columns that were read, so that a later log's further ones are left alone."""
        job = dataclasses.replace(self.job, text=self.reader.text_options())
        if job.features is None and not job.long:
            job = dataclasses.replace(job, features=list(self.features))
        return job

    def locate(self, row: int) -> str:
        """In words. The rows of a file of labels are numbered from -1 downwards."""
        return f"{self.job.labels}, row {-row}" if row < 0 else self.log.locate(row)

    def _report(self) -> None:
        named: Sequence[str] = self._long.unseen() if self._long else ()
        named = [name for name in named if not self._lab or name not in self._lab.targets]
        tags = f". Its tags are: {', '.join(self.reader.tags):.2000}" if named else ""
        # A tag may yet come in a later run, and a live feed may have been stopped before it.
        if named and not (self._need.may_go_on or self._need.has_job or self.log.is_live):
            raise ValueError(f"the log has no tag {named[0]!r}{tags}")
        had = {fold(name) for name, has_values in self.features.items() if has_values}
        unseen = [*named, *(name for name in self._need.features if fold(name) not in had)]
        if unseen and not self.skipped:
            names = ", ".join(dict.fromkeys(unseen))
            self.problems.append(f"the log has no values of: {names}{tags}")
        if self._seen and self._seen.same_times:
            self.problems.append(
                f"{self._seen.same_times:,} rows have times that an earlier run read, but were "
                "played, as too many values differ. If they are the same readings saved another "
                "way, they are now learned twice: cut the overlap from such a log"
            )
        if self._long and self._long.unplaced:
            self.problems.append(f"{self._long.unplaced:,} readings have no time or no tag")
        if self._lab and self._labels:
            self.problems += self._lab.problems
            for cause, count in (+self._labels.lost).items():
                self.problems.append(f"{count:,} labels {cause} were left out")
            if self._labels.in_gaps > 0:
                self.problems.append(
                    f"{self._labels.in_gaps:,} labels sampled in a gap of the log were left out. "
                    "If its values hold through such a silence, say for how long with --stale"
                )
            if self._labels.doubtful:
                self.problems.append(
                    f"{self._labels.doubtful:,} labels were joined to a row from long before their "
                    "sample. If the logger was down, say how long a row holds with --stale"
                )
