"""Playing a fleet on Dask, whose workers keep the models from round to round.

The keys are dealt into partitions. Each round's task takes the partition that the round before
left, and changes none of its inputs. Rows travel inside their tasks, so the scheduler can play a
lost partition's whole chain again, with the same results.
"""

import copy
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .cluster import Cluster
from .fleet import Fleet, Key
from .fleet_runner import FleetRunner
from .models import Model, footprint, model_from_bytes, model_to_bytes
from .prequential import Player, Progress, Results, Schedule
from .rounds import Round
from .runners import Played

CHAIN_BYTES = 2**29  # Of tasks on the scheduler. Past this, the chains are begun anew.
TASK_BYTES = 2**16  # Allowed for a task beside its rows, which bounds a live feed's chains too


# These are no tuples or dicts, in which Dask would take a key that names a task for that task.
@dataclass
class Orders:
    """One partition's share of a round."""

    batch: Round
    schedule: Schedule
    progress: dict[Key, Progress | None]
    template: Model
    packed: dict[Key, bytes]  # The trained models that it does not hold yet


@dataclass
class Partition:
    models: dict[Key, Model] = field(default_factory=dict)
    sizes: dict[Key, int] = field(default_factory=dict)
    played: dict[Key, Played] = field(default_factory=dict)  # In the latest round
    results: Results = field(default_factory=dict)

    def __sizeof__(self) -> int:
        """By this Dask sees that it is dear to move, and when to spill it to disk."""
        return sum(self.sizes.values()) + sum(part.nbytes for part in self.results.values())


@dataclass
class Wanted:
    keys: list[Key]


def play(before: Partition | None, orders: Orders) -> Partition:
    after = Partition(dict(before.models), dict(before.sizes)) if before else Partition()
    batch = Round(orders.batch.rows, orders.batch.places)
    for key, progress in orders.progress.items():
        if key in orders.packed:
            model = model_from_bytes(orders.packed[key], orders.template)
        else:
            model = copy.deepcopy(after.models.get(key, orders.template))
        batch.play(key, player := Player(model, orders.schedule, progress))
        after.models[key], after.played[key] = model, Played.by(player)
        after.sizes[key] = footprint(model, player.progress.rows)
    after.results = batch.results
    return after


def outcome(partition: Partition) -> tuple[dict[Key, Played], Results]:
    return partition.played, partition.results


def pack(partition: Partition, wanted: Wanted) -> dict[Key, bytes]:
    return {key: model_to_bytes(partition.models[key]) for key in wanted.keys}


class ClusterRunner(FleetRunner):
    def __init__(
        self, fleet: Fleet, schedule: Schedule, progress: dict[Key, Progress], cluster: Cluster
    ) -> None:
        super().__init__(fleet, schedule, progress)
        self._cluster, self._template_bytes = cluster, len(model_to_bytes(fleet.template))
        self._changed: defaultdict[int, set[Key]] = defaultdict(set)  # Since they were gathered
        self._begin_chains()

    def flush(self) -> None:
        tasks = [
            self._cluster.submit(pack, self._chains[at], Wanted(list(keys)))
            for at, keys in self._changed.items()
        ]
        while tasks:  # Each is let go of once it is stored.
            for key, packed in self._cluster.result(tasks.pop(0)).items():
                self.fleet.store(key, packed)
        self._changed.clear()

    def _begin_chains(self) -> None:
        self._chains: dict[int, Any] = {}  # The future of each partition
        self._homes: dict[Key, int] = {}
        self._loads = [0] * self._cluster.partitions  # The rows with which their keys came
        self._chain_bytes = 0

    def _hand_out(self, batch: Round, new: set[Key]) -> Callable[[], dict[Key, Played]]:
        if self._chain_bytes > CHAIN_BYTES:
            self.flush()
            self._begin_chains()
        arriving, tasks = self._deal(batch), []
        shares = defaultdict(list)
        for key in batch.places:
            shares[self._homes[key]].append(key)
        for at, keys in sorted(shares.items()):
            own, places = batch.part(keys)
            packed = {key: self.fleet.packed(key) or b"" for key in arriving & set(keys) - new}
            progress = {key: self.progress.get(key) for key in keys}
            orders = Orders(own, self.schedule, progress, self.fleet.template, packed)
            after = self._cluster.submit(play, self._chains.get(at), orders)
            tasks.append((at, after, self._cluster.submit(outcome, after), places))
            waiting = (one.waiting for one in progress.values() if one and one.waiting)
            sent = (column.nbytes for rows in (own.rows, *waiting) for column in rows.values())
            self._chain_bytes += TASK_BYTES + self._template_bytes + places.nbytes + sum(sent)

        def wait() -> dict[Key, Played]:
            played: dict[Key, Played] = {}
            while tasks:
                at, after, task, places = tasks.pop(0)
                theirs, results = self._cluster.result(task)
                batch.put(places, results)
                played |= theirs
                self._chains[at] = after  # Only now, so that a failure leaves the round before.
                self._changed[at].update(theirs)
            if self.schedule.is_live:  # Its rows cannot be read again if the cluster is lost.
                self.flush()
            return played

        return wait

    def _deal(self, batch: Round) -> set[Key]:
        """Give the keys that have no partition one, the busiest first and each to the emptiest."""
        keys = [key for key in batch.places if key not in self._homes]
        for key in sorted(keys, key=lambda key: -len(batch.places[key])):
            self._homes[key] = at = self._loads.index(min(self._loads))
            self._loads[at] += len(batch.places[key]) or 1
        return set(keys)
