"""Saving a replay's progress, so that it can go on exactly where it was stopped.

A checkpoint is a save that serves one run alone. The results so far are in a journal beside it,
which is its bookmark, and from which the output, the scores and the report come out whole.
"""

import dataclasses
import hashlib
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamlwr.saving import container

from . import checkpoint_format1
from .bookmark import Bookmark
from .columns import ByColumn, columns_of
from .fleet import Fleet
from .job import NO_CLOCK, Job
from .journal import Journal, journal_path, table_to_bytes
from .models import parameters_of
from .saved import Saved, template_of
from .saver import TAG

KIND = "checkpoint"
VERSION = 3  # It rises with any change to a new model's state, which changes that one's digest.
INTERVAL = 5.0  # Seconds
START = "starting model, parameter or confidence level"


class Checkpoint:
    """Opening one that exists brings `run`, its models and progress, to where it was stopped."""

    def __init__(
        self, path: container.StrPath, logs: list[str], job: Job, run: Saved, overlap: str | None
    ) -> None:
        """`logs` are the digests of the files."""
        self.path, self._run = Path(path), run
        self._identity = _identity_of(job, run) | {"log": logs, "overlap": overlap}
        self.tallies = [Counter[str]() for _ in run.models]  # Of each target. Runners keep them up.
        self.job = job  # As it is to be played
        journal = journal_path(path)
        if self.path.exists():
            counts = self._restore()
            try:
                self._journal = Journal(journal, *counts)
            except ValueError as error:
                raise ValueError(f"{error}. To start afresh, delete it and {path}") from None
        elif journal.exists() and journal.stat().st_size:
            raise ValueError(f"{journal} is in the way: delete it, or use another path")
        else:
            self._journal = Journal(journal)
            container.write(path, self.standing().contents(), TAG)

    def earlier_results(self, bookmark: Bookmark) -> Iterator[list[ByColumn]]:
        """For each table of rows that was played, the results of each target."""
        tables = map(checkpoint_format1.results_today, map(columns_of, self._journal.tables()))
        while results := list(itertools.islice(tables, len(self._run.models))):
            bookmark.played = bookmark.played.after(pa.table(results[0]))
            yield results

    def record(self, results: Iterable[list[ByColumn]]) -> None:
        """Note the results of everything that was played since the last call."""
        for columns in itertools.chain.from_iterable(results):
            self._journal.append(pa.table(columns))

    def standing(self) -> Saved:
        """The models must be up to date."""
        header: dict[str, Any] = {"kind": KIND, "identity": self._identity, "version": VERSION}
        header |= {"tallies": [*map(dict, self.tallies)], "time": self.job.time}
        header |= {"journal": self._journal.sync()}
        return Saved(self._run.models, None, self._run.progress, checkpoint=header)

    def _restore(self) -> tuple[int, int]:
        header, parts = container.read(self.path, KIND)
        if header.get("format") == 1:
            held, changed, tally = checkpoint_format1.migrate(header, parts, self.job, self._run)
            changed += [START] * (not _goes_on(self._run, held, self.job.confidence_level))
            changed = ["log"] * (header["identity"]["log"] != self._identity["log"]) + changed
            # It told its models no time where the log had none.
            header = {"tallies": [tally], "journal": header["counts"][1:3]}
            header["time"] = self.job.time or NO_CLOCK
        else:
            like = template_of(self._run.models[0])
            changed = [k for k, v in self._identity.items() if header["identity"].get(k) != v]
            held = Saved.from_contents(container.Contents(header["held"], parts), like)
            is_older = header.get("version", 1) < VERSION
            if START in changed and is_older and _goes_on(self._run, held):
                changed.remove(START)
        if changed:
            raise ValueError(
                f"the checkpoint {self.path} is from a run with a different "
                f"{' and '.join(changed)}. To start afresh, delete it and {journal_path(self.path)}"
            )
        ours: Any
        for ours, theirs in zip(self._run.models, held.models):
            if not isinstance(theirs, Fleet):
                theirs.confidence_level = ours.confidence_level
            ours.take_over(theirs)
        self._run.progress = held.progress
        self.tallies = [Counter(tally) for tally in header["tallies"]]
        self.job = dataclasses.replace(self.job, time=header["time"])
        return header["journal"][0], header["journal"][1]


def _goes_on(start: Saved, held: Saved, level: float | None = None) -> bool:
    """Whether the models held have the starting ones' parameters, and have learned no less."""
    for ours, theirs in zip(start.models, held.models):
        template = template_of(ours)
        expected = parameters_of(template) | ({"confidence_level": level} if level else {})
        for key, model in theirs.items() if isinstance(theirs, Fleet) else [(None, theirs)]:
            before = ours.get(key, template) if isinstance(ours, Fleet) else ours
            if parameters_of(model) != expected or model.n_learned < before.n_learned:
                return False
    return True


def _identity_of(job: Job, run: Saved) -> dict[str, Any]:
    """All that the results depend on, by the names that a refusal would give."""
    flags = vars(job) | {"features": job.features and sorted(job.features), "labels": None}
    flags |= {name: flags[name] or "0" for name in ("delay", "horizon")}
    names = {"text": "way of reading text", "features": "list of features"}
    identity = {names.get(name, name.replace("_", " ")): value for name, value in flags.items()}
    return identity | {START: _digest(run.contents())}


def _digest(contents: container.Contents) -> str:
    digest = hashlib.sha256(repr(contents.header).encode())
    for _, part in contents.arrays:
        digest.update(table_to_bytes(part) if isinstance(part, pa.Table) else part.tobytes())
    return digest.hexdigest()
