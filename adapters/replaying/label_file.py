"""Reading a file of labels, such as a lab's results."""

import dataclasses
import itertools
import logging
import os
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ..joins.labels import EARLY, usable
from ..joins.tables import TARGET, State
from ..joins.zones import Zones
from ..logs.clock import DAY
from ..logs.findings import BACKWARDS
from ..logs.names import Columns, listed
from ..logs.roles import FEATURE, Roles, RowReader
from ..logs.sources import Log
from ..logs.spelling import Spelling
from .job import Job
from .reading import Need, numbers_in
from .seen.by_time import Overlap
from .seen.seen import Seen

LINES = (".csv", ".tsv", ".txt", ".log", ".jsonl")  # Files that are added to a line at a time
logger = logging.getLogger("streamlwr")


class LabelFile:
    """Gives a file's new labels as `Labels` takes them. Under a live log, it watches for more."""

    def __init__(self, job: Job, need: Need) -> None:
        self._job, self._path, self._need = job, str(job.labels), need
        self._options = dataclasses.replace(job.text_options(), categories=(), names=())
        self.lost: Counter[str] = Counter()
        self._problems: list[str] = []
        log = Log(self._path, Roles(None, job.target, None, job.key), self._options)
        self._names: list[str] = next((table.column_names for _, table in log.tables()), [])
        self._columns = Columns(self._names, self._path)
        wanted = listed(job.target or (), self._names)
        self.targets = [name for name in wanted if name in self._columns]
        if not self.targets:
            self._columns.find(wanted[0])
        self._stamp: tuple[int, int] | None = None
        self._tables: Iterator[pa.Table] = iter(())

    @property
    def problems(self) -> list[str]:
        problems = [*dict.fromkeys([*self._problems, *self.seen.problems])]
        for cause, count in (+self.lost).items():
            fate = "were left out"
            if cause == EARLY:
                has_delay = self._job.length("delay")
                fate = "wait for --delay instead" if has_delay else fate
                fate += f". Mend {self._job.arrived!r}" + ", or give --delay" * (not has_delay)
            problems.append(f"{count:,} labels {cause} {fate}")
        return problems

    def follow(self, job: Job, state: State, is_live: bool, time: Spelling | None) -> None:
        """Take the log's settled job, whose spelling of the targets is used."""
        self._log_time, self.seen = time, Seen(state, "labels read")
        self._job, self.is_watched = job, is_live
        self.targets = [name for name in job.target or () if name in self._columns]
        self._stamp, self._tables = self._look(), self._read()

    def more(self) -> pa.Table | None:
        labels = next(self._tables, None)
        if (
            labels is None
            and self.is_watched
            and (stamp := self._look()) not in (None, self._stamp)
        ):
            self._stamp, self._tables = stamp, self._read_again()
            return next(self._tables, None)
        return labels

    def _look(self) -> tuple[int, int] | None:
        """What tells a change; or None while the file is away, or ends in half a line."""
        try:
            stat = os.stat(self._path)
            if (stamp := (stat.st_size, stat.st_mtime_ns)) != self._stamp and self._path.endswith(
                LINES
            ):
                with open(self._path, "rb") as file:
                    file.seek(-1, os.SEEK_END)
                    return stamp if file.read() in b"\r\n\0" else None
            return stamp
        except OSError:
            return None

    def _read_again(self) -> Iterator[pa.Table]:
        try:
            yield from self._read()
        except (ValueError, OSError) as error:
            logger.warning("Waiting for the labels to be mended: %s.", error)

    def _read(self) -> Iterator[pa.Table]:
        job, arrived = self._job, self._job.arrived and self._columns.find(self._job.arrived)
        is_here = all(part in self._columns for part in listed(job.time or "", self._names))
        time = job.time if is_here else self._other_time(arrived)
        sampled = self._reader(time, self.targets)
        arrivals = self._reader(arrived, []) if arrived else None
        zones, spellings = Zones(job.time_zone, self._log_time), list[Spelling | None]()
        self.lost.clear()
        self.seen.end()  # A reading that failed has not.
        # The log's word that it has no old rows is not for a file that is read whole each time.
        overlap = Overlap.VALUES if self._need.overlap == Overlap.NONE else self._need.overlap
        self.seen.begin(self._path, overlap)
        for rows, late in zip(sampled, arrivals or itertools.repeat(None)):
            if sampled.roles.time is None:
                raise ValueError(f"{self._path} needs the samples' times, in a column {job.time!r}")
            spellings = spellings or [r.time_spelling for r in (sampled, arrivals) if r]
            column = f"{sampled.roles.time!r} of the labels"
            t = zones.aligned(rows["t"].to_numpy(), column, spellings[0], is_arrival=False)
            columns = {"row": -1 - rows["row"].to_numpy(), "t": t}
            columns |= {"key": rows["key"]} if job.key else {}
            if late is not None:
                column = f"{arrived!r} of the labels"
                t = _latest(late["t"].to_numpy(), *spellings)
                columns["arrives"] = zones.aligned(t, column, spellings[1], is_arrival=True)
            for target, name in zip(self.targets, sampled.roles.features or ()):
                columns[TARGET + target] = numbers_in(rows[FEATURE + name], f"the target {name!r}")
            labels = usable(pa.table(columns), bool(arrived) and not job.length("delay"), self.lost)
            labels, is_new = self.seen.sift(self._need.keys.respelled(labels))
            yield labels.filter(is_new)
        # Labels are put in order of time, so their own order is no problem.
        self._problems = sampled.log.findings.problems_but(BACKWARDS)
        if doubt := self.seen.end():
            if not self.is_watched:
                raise ValueError(doubt.message)
            self._problems.append(doubt.warning)

    def _reader(self, time: str | None, features: list[str]) -> RowReader:
        roles, timed = Roles(None, features, time, self._job.key), self._need.meets_duration
        # A day without results is fine.
        return RowReader(self._path, roles, self._options, meets_duration=timed, may_be_empty=True)

    def _other_time(self, arrived: str | None) -> str | None:
        """The one column of timestamps beside that of the arrivals."""
        if arrived is None:
            return None
        log = Log(self._path, Roles(None, None, None, None), self._options)
        fields = next((table.schema for _, table in log.tables() if len(table)), ())
        stamps = [f.name for f in fields if pa.types.is_timestamp(f.type) and f.name != arrived]
        return stamps[0] if len(stamps) == 1 else self._job.time


def _latest(arrives: np.ndarray, sample: Spelling | None, arrival: Spelling | None) -> np.ndarray:
    """Beside samples with a time of day, a result that has only a day is there by its end."""
    if not arrival or arrival.has_clock or not sample or not sample.has_clock:
        return arrives
    return np.where(arrives % DAY == 0, arrives + DAY, arrives)  # Unless a clock was joined to it
