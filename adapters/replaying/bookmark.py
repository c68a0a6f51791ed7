"""How a run over finished files resumes, under --save-every and --checkpoint alike.

The feed starts over from the state that the run began with, and passes over the rows that were
played. So the rest come exactly as in an unbroken run, whatever the order of their times, and
however many of them are equal. A log that is live, or has changed, begins another run, in which
`seen/` knows the old rows.
"""

import hashlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..joins.tables import State, marked
from ..logs.sources import Log

BEGAN = "began "  # Before the names of the tables that the run began with


class Place(NamedTuple):
    """Among the rows that a feed gives."""

    rows: int = 0
    shown: int = 0  # Of those
    check: int = 0  # The total of their numbers in the log

    def after(self, rows: pa.Table) -> "Place":
        shown, check = int(marked(rows, "shown").sum()), int(np.sum(rows["row"].to_numpy()))
        return Place(self.rows + len(rows), self.shown + shown, self.check + check)


class Bookmark:
    """`run` names this run, if its saves are to have a bookmark. `state` is the last save's."""

    def __init__(self, state: State, run: str | None) -> None:
        self._run, self._saved, self._reached = run, state, Place()
        [mark] = state["bookmark"].to_pylist() if "bookmark" in state else [{"run": ""}]
        resumes = mark.pop("run") == run
        self.played = Place(**mark) if resumes else Place()  # Before this run was stopped
        self.start: State = {
            name.removeprefix(BEGAN): table
            for name, table in state.items()
            if name != "bookmark" and name.startswith(BEGAN) == resumes
        }

    def rest_of(self, tables: Iterator[pa.Table], log: Log) -> Iterator[pa.Table]:
        spare = []
        while (count := self.played.rows - self._reached.rows) > 0:
            if (rows := next(tables, None)) is None:
                break
            self._reached, spare = self._reached.after(rows[:count]), [rows[count:]]
        if self._reached != self.played and log.is_wanted:
            cause = "the run was begun by a version that played other rows of this log"
            raise ValueError(f"{cause}. Finish it with that version, or start afresh")
        for rows in itertools.chain(filter(len, spare), tables):
            self._reached = self._reached.after(rows) if self._run else self._reached
            yield rows

    def added_to(self, state: State, is_midway: bool) -> State:
        """The feed's present state, as it is to be saved."""
        if self._reached.rows < self.played.rows:  # The models are further on than that.
            return self._saved
        if not (self._run and is_midway):
            return state
        mark = pa.Table.from_pylist([{"run": self._run, **self._reached._asdict()}])
        return state | {"bookmark": mark} | {BEGAN + n: table for n, table in self.start.items()}


def digest_of(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
