"""Running tables of rows through one model, or through a fleet."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamlwr.inputs.batch import BadRow
from streamlwr.numeric.jit import Ints

from ..logs.joins import key_codes
from .cluster import Executor
from .columns import ByColumn, columns_of, taken
from .fleet import Fleet, Key
from .models import Model, model_from_bytes, model_to_bytes
from .prequential import Player, Progress, Results, Schedule

ROUND_ROWS = 1_000_000  # Each round unpacks and packs every model that has rows in it.
CHUNK_ROWS = 131_072
OPEN_MODELS = 512  # Of a live fleet


class Runner:
    """Plays one target. `progress` is kept up to date in place, as the model is."""

    round_rows = 1  # How many rows it would rather have at once

    def __init__(self, schedule: Schedule, progress: dict[Key, Progress]) -> None:
        self.schedule, self.progress = schedule, progress
        self.played: dict[Key, None] = {}  # The keys of this run, in order
        self.tally: Counter[str] = Counter()
        self.faults: list[BadRow] = []

    def play(self, tables: Sequence[ByColumn]) -> Results:
        raise NotImplementedError

    def finish(self) -> None:
        """Let the labels that are waiting arrive."""
        raise NotImplementedError

    def flush(self) -> None:
        """Bring the model up to date, for it to be saved or handed over."""

    def _collect(self, key: Key, player: "Player | Played") -> None:
        self.progress[key], self.played[key] = player.progress, None
        self.tally.update(player.tally)
        self.faults += player.faults

    def _play(self, key: Key, model: Model, rows: ByColumn) -> Results:
        player = Player(model, self.schedule, self.progress.get(key))
        results = player.play(rows)
        self._collect(key, player)
        return results


class SingleRunner(Runner):
    def __init__(self, model: Model, schedule: Schedule, progress: dict[Key, Progress]) -> None:
        super().__init__(schedule, progress)
        self.model = model

    def play(self, tables: Sequence[ByColumn]) -> Results:
        return _joined([self._play(None, self.model, rows) for rows in tables])

    def finish(self) -> None:
        player = Player(self.model, self.schedule, self.progress.get(None))
        player.finish()
        self._collect(None, player)


class Packed(NamedTuple):
    """A player between rounds. Tasks take these, so Dask may safely run one twice."""

    key: Key
    model: bytes | None
    progress: Progress | None


class Played(NamedTuple):
    key: Key
    model: bytes
    progress: Progress
    tally: Counter[str]
    faults: list[BadRow]


class FleetRunner(Runner):
    round_rows = ROUND_ROWS

    def __init__(
        self, fleet: Fleet, schedule: Schedule, progress: dict[Key, Progress], executor: Executor
    ) -> None:
        super().__init__(schedule, progress)
        self.fleet, self.executor = fleet, executor

    def play(self, tables: Sequence[ByColumn]) -> Results:
        rows = pa.concat_tables(map(pa.table, tables), promote_options="default")
        codes, keys = key_codes(rows)
        rows = rows.drop_columns([c for c in ("key", "time") if c in rows.column_names])
        rows = rows.append_column("key", [codes]).append_column("at", [np.arange(len(rows))])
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
        return _in_order([part for parts in self._run(jobs) for part in parts], len(rows))

    def finish(self) -> None:
        self.flush()
        keys = [key for key, progress in self.progress.items() if progress.pending]
        size = max(len(keys) // self.executor.tasks, 1)
        deque(self._run((keys[at : at + size], []) for at in range(0, len(keys), size)), maxlen=0)

    def _run(self, jobs: Iterator[tuple[list[Key], list[Any]]]) -> Iterator[list["Part"]]:
        """Only a few tasks are out at a time, so that only their models are in memory."""
        running: deque[Any] = deque()
        while (job := next(jobs, None)) or running:
            if job:
                players = [Packed(k, self.fleet.packed(k), self.progress.get(k)) for k in job[0]]
                arguments = self.fleet.template, Group(players, self.schedule), *job[1]
                running.append(self.executor.submit(play_group, *arguments))
            if not job or len(running) >= self.executor.window:
                played, parts = self.executor.result(running.popleft())
                for player in played:
                    self.fleet.store(player.key, player.model)
                    self._collect(player.key, player)
                yield parts


class LiveFleetRunner(FleetRunner):
    """Rows come a few at a time, so the models that had the latest are kept unpacked."""

    def __init__(self, fleet: Fleet, schedule: Schedule, progress: dict[Key, Progress]) -> None:
        super().__init__(fleet, schedule, progress, Executor())
        self._open: OrderedDict[Key, Model] = OrderedDict()

    def play(self, tables: Sequence[ByColumn]) -> Results:
        return _joined(list(map(self._play_keys, tables)))

    def _play_keys(self, rows: ByColumn) -> Results:
        places = defaultdict(list)
        for at, key in enumerate(rows["key"].cast(pa.string()).to_pylist()):
            places[key].append(at)
        parts = []
        for key, own in places.items():
            picked = taken(rows, np.array(own)) if len(places) > 1 else rows
            parts.append((np.array(own), self._play(key, self._opened(key), picked)))
        return _in_order(parts, len(rows["row"])) if len(parts) > 1 else parts[0][1]

    def flush(self) -> None:
        for key, model in self._open.items():
            self.fleet.store(key, model_to_bytes(model))

    def finish(self) -> None:
        super().finish()
        self._open.clear()

    def _opened(self, key: Key) -> Model:
        if key not in self._open:
            if len(self._open) >= OPEN_MODELS:
                oldest, model = self._open.popitem(last=False)
                self.fleet.store(oldest, model_to_bytes(model))
            if key not in self.fleet:  # Now, so that keys keep the order in which they came.
                self.fleet.store(key, model_to_bytes(self.fleet.template))
            self._open[key] = self.fleet[key]
        self._open.move_to_end(key)
        return self._open[key]


Part = tuple[Ints, Results]  # Some rows' places in a round, and their results


class Group:
    """Hides players from Dask, which would take a key that names a task for that task."""

    def __init__(self, players: list[Packed], schedule: Schedule) -> None:
        self.players, self.schedule = players, schedule


def split_by_key(rows: pa.Table, edges: Ints) -> list[pa.Table]:
    codes = rows["key"].to_numpy()
    order = np.argsort(codes, kind="stable")
    cuts = np.searchsorted(codes[order], edges)
    return [rows.take(order[start:stop]) for start, stop in pairwise(cuts)]


def piece(pieces: list[pa.Table], group: int) -> pa.Table:
    return pieces[group]


def play_group(template: Model, group: Group, *pieces: pa.Table) -> tuple[list[Played], list[Part]]:
    """Play each key's rows, in log order. With no rows, let the last labels arrive."""
    played, results, fresh = [], [], model_to_bytes(template)
    if pieces:
        table = pa.concat_tables(pieces).sort_by([("key", "ascending"), ("at", "ascending")])
        rows, starts = columns_of(table), np.unique(table["key"].to_numpy(), return_index=True)[1]
        spans = [slice(*ends) for ends in pairwise([*starts, len(table)])]
    for at, (key, model, progress) in enumerate(group.players):
        player = Player(model_from_bytes(model or fresh, template), group.schedule, progress)
        if pieces:
            results.append(player.play(taken(rows, spans[at])))
        else:
            player.finish()
        packed = model_to_bytes(player.model)
        played.append(Played(key, packed, player.progress, player.tally, player.faults))
    return played, [(rows["at"], _joined(results))] if pieces else []


def _joined(parts: list[Results]) -> Results:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _in_order(parts: list[Part], n: int) -> Results:
    results = {name: np.empty(n) for name in parts[0][1]}
    for places, part in parts:
        for name, values in part.items():
            results[name][places] = values
    return results
