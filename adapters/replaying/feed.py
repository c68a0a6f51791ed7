"""The rows that a run plays: a log's, less those read before, and joined as the job says."""

import dataclasses
import functools
import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..joins.backfill import IS_NEW
from ..joins.chain import Chain
from ..joins.horizon import Horizon
from ..joins.labels import Labels
from ..joins.long import Long, Pivot
from ..joins.tables import TARGET, State, marked, with_column
from ..logs.clock import DaysSoFar
from ..logs.formats import BATCH_ROWS
from ..logs.names import Columns, fold, listed
from ..logs.roles import FEATURE
from ..logs.sources import Source
from .bookmark import Bookmark, digest_of
from .columns import ByColumn
from .job import Job
from .label_file import LabelFile
from .reading import JobReader, Need
from .seen.by_time import Overlap
from .seen.seen import Seen
from .survey import Survey, Verdict, survey_of


class _Piece(NamedTuple):
    rows: pa.Table
    is_new: np.ndarray
    file: object
    read_until: float  # The latest time read before its file. NaN unless that goes back.


class Feed:
    """Gives tables with the columns row, t, time, key, one for each target, and the features.

    `state` is what an earlier run's feed left. `open` must come first, and settles `job`.
    """

    def __init__(
        self, source: Source, job: Job, need: Need, state: State, idle: Callable[[], None]
    ) -> None:
        self.job, self._need, self._idle = job, need, idle
        self._lab = LabelFile(job, need) if job.labels else None
        self.reader = JobReader(source, job, need, self._lab.targets if self._lab else (), idle)
        self.log, self.problems = self.reader.log, self.reader.log.problems
        is_marked = need.saves_midway and self.log.files and not self.log.is_live
        run = repr((self.digests, need.typed, need.overlap)) if is_marked else None
        self.bookmark = Bookmark(state, run)
        owed = () if need.learns else ("labels", "long open")  # Predicting needs only the inputs.
        self._state = state = {
            n: t for n, t in self.bookmark.start.items() if not n.startswith(owed)
        }
        self._seen = Seen(state) if need.learns else None
        self._survey, self._is_sorting = Survey({}), False
        # The file that the last run was following, until it has been seen again
        self._followed = state["followed"]["file"][0].as_py() if "followed" in state else None
        self._days = DaysSoFar(state.get("clock"))
        self._labels = Labels(self._lab.more, job.duration("stale"), state) if self._lab else None
        self.features: dict[str, bool] = {}  # Each that has come, and whether it has had a value
        self.time_kind: pa.DataType | None = None  # What the seconds in `t` stand for
        self.numbered: int | None = None  # If set, rows get a `number` that counts on from it.
        self.is_settled = True  # Whether every row that has been read has been given
        self._is_midway = True

    @functools.cached_property
    def digests(self) -> list[str]:
        """Of the finished files, and of the labels."""
        labels = [Path(self.job.labels)] if self.job.labels else []
        return [*map(digest_of, self.log.files + labels)]

    def open(self) -> None:
        """Read the first rows, so that a wrong name fails early; and all, if they may be old."""
        self.reader.settle()
        tables = iter(self.reader)
        first = next(tables)
        self._tables, job = itertools.chain([first], tables), self.reader.job
        if self.reader.rows.is_dated:
            self.time_kind = pa.timestamp("us", getattr(first["time"].type, "tz", None))
        elif "time" in first.column_names:
            self.time_kind = pa.float64()
        if self._lab:
            self._lab.follow(job, self._state, self.log.is_live, self.reader.rows.time_spelling)
        self._names = [n.removeprefix(FEATURE) for n in first.column_names if n.startswith(FEATURE)]
        if job.known and not job.long:
            known = Columns(self._names, "the log").find_all(job.known)
            job = dataclasses.replace(job, known=known)
        self.job = job
        self._chain = Chain(self._joins, self._labels, self._state)
        may_repeat = self._seen and (self._seen.total or len(self.log.files) > 1)
        seen = Seen(self._state) if may_repeat and not self._need.overlap else None
        if (seen or job.long) and not self.log.is_live:
            self._survey = survey_of(self.reader, seen, self._is_wanted)
            if not self.log.is_wanted:  # No row may be played on half a survey.
                self._tables = itertools.chain([first[:0]])

    def _joins(self, state: State) -> tuple[Long | None, Horizon | None]:
        job, length = self.job, self.job.length("horizon")
        pivot = Pivot(job.target or (), job.features, *map(job.duration, ("every", "stale")))
        horizon = Horizon(length, listed(job.known or (), self._names), state) if length else None
        return Long(pivot, state) if job.long else None, horizon

    def _is_wanted(self) -> bool:
        self._idle()
        return self.log.is_wanted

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
        file: object = None
        for piece in self._by_time(self._pieces()) if self._survey.is_by_tag else self._pieces():
            self.is_settled = False
            rest = self._chain.end_file() if piece.file != file else ()
            file = piece.file
            yield from self._given(itertools.chain(rest, self._joined(piece)))
        yield from self._given(self._chain.close(self._need.may_go_on))
        # A log in order of tag that was read only in part has been played in another order.
        self._is_midway = not self.log.is_wanted and not self._survey.is_by_tag
        if self._labels:
            self._labels.read_on()
        self._report()

    def _pieces(self) -> Iterator[_Piece]:
        seen = self._seen
        if not seen:
            yield from (_Piece(t, np.ones(len(t), bool), None, np.nan) for t in self._tables)
            return
        for file, tables in itertools.groupby(self._tables, lambda _: self.reader.file):
            verdict = self._survey.files.get(file[0], Verdict())
            is_earlier = self._chain.has_passed(verdict.last_time)
            if is_another := verdict.is_another_source:
                self.problems.append(
                    f"{file[1]} has an earlier file's times with other values, so it was played "
                    "as another source. If they are the same readings, give --overlap time"
                )
            seen.begin(file[1], Overlap.NONE if is_another else self._need.overlap)
            for table in tables:
                self.is_settled = False
                rows, is_new = seen.sift(table)
                self._check_followed(not is_new.all() or seen.has_met_last)
                goes_back = is_earlier or verdict.overlaps or seen.overlaps
                yield _Piece(rows, is_new, file, seen.last_time if goes_back else np.nan)
            if doubt := seen.end():
                self.problems.append(doubt.warning)

    def _by_time(self, pieces: Iterator[_Piece]) -> Iterator[_Piece]:
        """A log in order of tag is sorted in memory. It cannot be saved half way."""
        until = self._seen.last_time if self._seen else np.nan
        tables = [with_column(piece.rows, IS_NEW, piece.is_new) for piece in pieces]
        rows = pa.concat_tables(tables, promote_options="default").sort_by("t")
        is_new, rows = rows[IS_NEW].to_numpy(), rows.drop_columns(IS_NEW)
        for start in range(0, len(rows), BATCH_ROWS):
            part = slice(start, start + BATCH_ROWS)
            self._is_sorting = part.stop < len(rows)
            yield _Piece(rows[part], is_new[part], None, until if self.skipped else np.nan)

    def _joined(self, piece: _Piece) -> Iterator[pa.Table]:
        rows, is_new, _, until = piece
        if not np.isfinite(until):
            rows = self._days.added(rows if is_new.all() else rows.filter(is_new))
            if self._lab and self._days.days:
                raise ValueError("to go on in a later run, --labels needs times with dates")
            yield from self._chain.join(rows)
            return
        passed = np.append(np.nan, rows["t"].to_numpy()[~is_new])[-1]  # The last old row's time
        for table in self._chain.join_among(rows, is_new, until):
            yield with_column(table, "passed", np.full(len(table), passed))

    def _check_followed(self, is_known: bool) -> None:
        """A file that was rotated between two runs took its last rows with it."""
        file = self.reader.rows.file
        if self._need.follow and self._followed == os.path.abspath(file):
            self._followed = None
            if not is_known:
                problem = (
                    f"{file} is not the file that the last run was reading, so rows may be "
                    "missing. If it was rotated, run again with the old file named before it"
                )
                logging.getLogger("streamlwr").warning("Warning: %s.", problem)
                self.problems.append(problem)

    def _given(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        for rows, following in itertools.pairwise(itertools.chain(tables, [None])):
            assert rows is not None
            if self.numbered is not None:
                counts = self.numbered + np.cumsum(marked(rows, "shown"), dtype=int)
                rows = rows.append_column("number", [np.maximum(counts - 1, 0)])
                self.numbered = int(counts.max(initial=self.numbered))
            for name in rows.column_names:
                if name.startswith(FEATURE) and not self.features.get(name[len(FEATURE) :]):
                    is_empty = rows[name].is_null(nan_is_null=True).to_numpy().all()
                    self.features[name[len(FEATURE) :]] = not is_empty
            self.is_settled = following is None and self._chain.is_settled and not self._is_sorting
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
        state = self._days.state() | self._chain.state()
        if self._need.follow and self.log.files + self.log.folders:
            state["followed"] = pa.table({"file": [os.path.abspath(self.reader.rows.file)]})
        for seen in (self._seen, self._lab and self._lab.seen):
            state |= seen.state() if seen else {}
        return self.bookmark.added_to(state, self._is_midway)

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
        long = self._chain.long
        named: Sequence[str] = long.unseen() if long else ()
        named = [name for name in named if not self._lab or name not in self._lab.targets]
        tags = f". Its tags are: {', '.join(self.reader.tags):.2000}" if named else ""
        # A tag may yet come in a later run, and a live feed may have been stopped before it.
        if named and not (self._need.may_go_on or self._need.has_job or self.log.is_live):
            raise ValueError(f"the log has no tag {named[0]!r}{tags}")
        had = {fold(name) for name, has_values in self.features.items() if has_values}
        unseen = [*named, *(name for name in self._need.features if fold(name) not in had)]
        if unseen and not self.skipped and (self.log.is_wanted or self.log.is_live):
            names = ", ".join(dict.fromkeys(unseen))
            self.problems.append(f"the log has no values of: {names}{tags}")
        self.problems += self._seen.problems if self._seen else []
        if long and long.unplaced:
            self.problems.append(f"{long.unplaced:,} readings have no time or no tag")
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
