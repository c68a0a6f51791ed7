"""What one run hands to the next: the models, their job, and how far it has got.

With one target the file is that of its model or fleet, which `load` opens as ever. The run adds
the header entry "run", and tables whose names begin with "run/".
"""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa

from streamlwr.saving import container

from ..joins.tables import State
from . import fleet
from .columns import columns_of, table_of
from .fleet import Fleet, Key
from .job import Job
from .models import KINDS, Model, model_from_contents
from .paths import same_file
from .prequential import Progress

SEVERAL = "model for several targets"
_OURS = "run/"
_COUNTS = [name for name in Progress._fields if name != "waiting"]


@dataclass
class Saved:
    """`models` and `progress` have an entry for each target, in the job's order."""

    models: list[Model | Fleet]
    job: Job | None = None  # None for a model that no run has saved
    progress: list[dict[Key, Progress]] = field(default_factory=list)
    feed: State = field(default_factory=dict)  # The rows read, and what the joins hold
    output: dict[str, Any] | None = None  # How far the output had come
    checkpoint: dict[str, Any] | None = None  # The header of a checkpoint that holds this
    path: container.StrPath | None = None  # The file that holds just this, if it was loaded

    @classmethod
    def load(cls, path: container.StrPath, like: Model | None = None) -> Self:
        saved = cls.from_contents(container.read(path, *KINDS, fleet.KIND, SEVERAL), like)
        saved.path = path
        return saved

    def is_from(self, path: container.StrPath) -> bool:
        return self.path is not None and same_file(self.path, path)

    def contents(self) -> container.Contents:
        """As things stand now. A fleet's models are read later, as the parts are asked for."""
        each = [model.contents() for model in self.models]
        header, parts = each[0]
        if len(each) > 1:
            header = {"kind": SEVERAL, "models": [contents.header for contents in each]}
            parts = ((f"{at}/{n}", part) for at, own in enumerate(each) for n, part in own.arrays)
        tables = dict(self.feed)
        for at, progress in enumerate(self.progress):
            tables |= _progress_tables(progress, at)
        run = {"job": self.job and vars(self.job), "output": self.output}
        ours = ((_OURS + name, table) for name, table in tables.items())
        header = header | {"run": run}
        header = self.checkpoint | {"held": header} if self.checkpoint else header
        return container.Contents(header, itertools.chain(parts, ours))

    @classmethod
    def from_contents(cls, contents: container.Contents, like: Model | None = None) -> Self:
        header, tables = contents.header, State()
        parts = _without_ours(contents.arrays, tables)
        if header["kind"] == SEVERAL:
            groups = itertools.groupby(parts, lambda part: part[0].partition("/")[0])
            models = [
                _unpack(own, ((name.partition("/")[2], part) for name, part in group), like)
                for own, (_, group) in zip(header["models"], groups)
            ]
        else:
            models = [_unpack(header, parts, like)]
        deque(parts, maxlen=0)
        run = header.get("run", {})
        progress = [_progress_in(tables, at) for at in range(len(models))]
        job = Job(**run["job"]) if run.get("job") else None
        return cls(models, job, progress, tables, run.get("output"))


def template_of(model: Model | Fleet) -> Model:
    return model.template if isinstance(model, Fleet) else model


def pending_in(progress: dict[Key, Progress]) -> int:
    return sum(one.pending for one in progress.values())


def _unpack(header: Any, parts: Iterable[tuple[str, Any]], like: Model | None) -> Model | Fleet:
    contents = container.Contents(header, parts)
    if header["kind"] == fleet.KIND:
        return Fleet.from_contents(contents, like)
    return model_from_contents(contents, like)


def _without_ours(parts: Iterable[tuple[str, Any]], ours: State) -> Iterator[tuple[str, Any]]:
    for name, part in parts:
        if name.startswith(_OURS):  # A copy, since Windows cannot replace a file that is mapped
            ours[name.removeprefix(_OURS)] = part.take(np.arange(len(part)))
        else:
            yield name, part


def _progress_tables(progress: dict[Key, Progress], target: int) -> State:
    """A row for each key, and the labels that they wait for, one key after another."""
    waiting = [table_of(one.waiting) for one in progress.values() if one.waiting]
    counts = {name: [getattr(one, name) for one in progress.values()] for name in _COUNTS}
    counts["pending"] = [one.pending for one in progress.values()]
    tables = {f"progress {target}": pa.table({"key": pa.array(progress, pa.string())} | counts)}
    if waiting:
        pending = pa.concat_tables(waiting, promote_options="default")
        tables[f"pending {target}"] = pending.combine_chunks()
    return tables


def _progress_in(tables: State, target: int) -> dict[Key, Progress]:
    counts, pending = (tables.pop(f"{name} {target}", None) for name in ("progress", "pending"))
    progress, start = {}, 0
    for row in [] if counts is None else counts.to_pylist():
        key, size = row.pop("key"), row.pop("pending")
        waiting = columns_of(pending.slice(start, size)) if pending is not None and size else None
        progress[key], start = Progress(**row, waiting=waiting), start + size
    return progress
