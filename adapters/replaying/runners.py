"""Running batches of rows through one model, or through a fleet."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamlwr.models.local import BayesianLWR
from streamlwr.numeric.jit import Floats, Ints

from .cluster import Executor
from .fleet import Fleet, Key
from .prequential import RESULTS, Player, Schedule, model_from_bytes, model_to_bytes

ROUND_ROWS = 1_000_000  # Each round unpacks and packs every model that has rows in it.
CHUNK_ROWS = 131_072


class Packed(NamedTuple):
    """A player between rounds. Tasks take and give these, so Dask may safely run one twice."""

    key: Key
    model: bytes | None
    progress: bytes | None


class SingleRunner:
    round_rows = 1

    def __init__(self, model: BayesianLWR, schedule: Schedule) -> None:
        self.player, self.schedule, self.distrusted = Player(model), schedule, 0

    def play(self, batches: Sequence[pa.Table]) -> Floats:
        before = self.player.model.n_distrusted
        results = np.hstack([self.player.play(rows, self.schedule) for rows in batches])
        self.distrusted += self.player.model.n_distrusted - before
        return results

    def finish(self) -> None:
        before = self.player.model.n_distrusted
        self.player.finish()
        self.distrusted += self.player.model.n_distrusted - before

    def pack(self) -> Iterator[Packed]:
        yield Packed(None, model_to_bytes(self.player.model), self.player.progress())

    def played_keys(self) -> list[Key]:
        return [None]

    def restore(self, key: Key, model: bytes, progress: bytes) -> None:
        self.player.model.take_over(model_from_bytes(model, self.player.model.prior))
        self.player.resume(progress)


class FleetRunner:
    round_rows = ROUND_ROWS

    def __init__(self, fleet: Fleet, schedule: Schedule, executor: Executor) -> None:
        self.fleet, self.schedule, self.executor, self.distrusted = fleet, schedule, executor, 0
        self._progress: dict[Key, bytes] = {}

    def play(self, batches: Sequence[pa.Table]) -> Floats:
        rows = pa.concat_tables(batches, promote_options="default")
        coded = rows["key"].cast(pa.string()).combine_chunks().dictionary_encode("encode")
        keys, codes = coded.dictionary.to_pylist(), coded.indices.to_numpy()
        rows = rows.drop_columns([c for c in ("key", "time") if c in rows.column_names])
        rows = rows.append_column("key", coded.indices)
        # Groups of neighbouring codes, with about as many rows each
        counts = np.bincount(codes)
        groups = (np.cumsum(counts) - counts) * self.executor.tasks // len(rows)
        edges = np.append(np.flatnonzero(np.diff(groups, prepend=-1)), len(keys))

        submit, shuffled = self.executor.submit, []
        for start in range(0, len(rows), CHUNK_ROWS):
            chunk = rows.take(np.arange(start, min(start + CHUNK_ROWS, len(rows))))
            pieces = submit(split_by_key, chunk, edges)
            shuffled.append([submit(piece, pieces, group) for group in range(len(edges) - 1)])
        jobs = (
            (keys[edges[group] : edges[group + 1]], [chunk[group] for chunk in shuffled])
            for group in range(len(edges) - 1)
        )
        results, first = np.empty((len(RESULTS), len(rows))), rows["row"][0].as_py()
        for numbers, part in self._run(jobs):
            results[:, numbers - first] = part
        return results

    def finish(self) -> None:
        keys = self.played_keys() if self.schedule.delay else []
        size = max(len(keys) // self.executor.tasks, 1)
        deque(self._run((keys[at : at + size], []) for at in range(0, len(keys), size)), maxlen=0)

    def _run(self, jobs: Iterator[tuple[list[Key], list[Any]]]) -> Iterator[tuple[Ints, Floats]]:
        """Only a few tasks are out at a time, so that only their models are in memory."""
        running: deque[Any] = deque()
        template = self.fleet.template
        while (job := next(jobs, None)) or running:
            if job:
                players = [self._packed(key) for key in job[0]]
                arguments = template, self.schedule, Group(players), *job[1]
                running.append(self.executor.submit(play_group, *arguments))
            if not job or len(running) >= self.executor.window:
                players, distrusted, numbers, results = self.executor.result(running.popleft())
                for key, model, progress in players:
                    assert model and progress
                    self.restore(key, model, progress)
                self.distrusted += distrusted
                yield numbers, results

    def problems(self) -> list[str]:
        strangers = [key for key in self.played_keys() if key not in self.fleet]
        listed = ", ".join(map(repr, strangers[:10]))
        return [f"{len(strangers)} keys have no trained model: {listed}"] if strangers else []

    def _packed(self, key: Key) -> Packed:
        return Packed(key, self.fleet.packed(key), self._progress.get(key))

    def pack(self) -> Iterator[Packed]:
        return map(self._packed, self.played_keys())

    def played_keys(self) -> list[Key]:
        return list(self._progress)

    def restore(self, key: Key, model: bytes, progress: bytes) -> None:
        if self.schedule.learns:
            self.fleet.store(key, model)
        self._progress[key] = progress


class Group:
    """Hides players from Dask, which would take a key that names a task for that task."""

    def __init__(self, players: list[Packed]) -> None:
        self.players = players


def split_by_key(rows: pa.Table, edges: Ints) -> list[pa.Table]:
    codes = rows["key"].to_numpy()
    order = np.argsort(codes, kind="stable")
    cuts = np.searchsorted(codes[order], edges)
    return [rows.take(order[start:stop]) for start, stop in pairwise(cuts)]


def piece(pieces: list[pa.Table], group: int) -> pa.Table:
    return pieces[group]


def play_group(
    template: BayesianLWR, schedule: Schedule, group: Group, *pieces: pa.Table
) -> tuple[list[Packed], int, Ints, Floats]:
    """Play each key's rows, in log order. With no rows, let the last labels arrive."""
    packed, distrusted, fresh = [], 0, model_to_bytes(template)
    numbers, results = [np.zeros(0, np.int64)], [np.zeros((len(RESULTS), 0))]
    if pieces:
        rows = pa.concat_tables(pieces).sort_by([("key", "ascending"), ("row", "ascending")])
        rows = rows.combine_chunks()
        _, starts, counts = np.unique(rows["key"].to_numpy(), return_index=True, return_counts=True)
    for at, (key, model, progress) in enumerate(group.players):
        runner = SingleRunner(model_from_bytes(model or fresh, template.prior), schedule)
        runner.player.model.confidence_level = template.confidence_level
        if progress:
            runner.player.resume(progress)
        if pieces:
            own = rows.slice(starts[at], counts[at])
            numbers.append(own["row"].to_numpy())
            results.append(runner.play([own]))
        else:
            runner.finish()
        packed.append(next(runner.pack())._replace(key=key))
        distrusted += runner.distrusted
    return packed, distrusted, np.concatenate(numbers), np.hstack(results)
