"""Playing a fleet in this process, on all its cores."""

import abc
import copy
import functools
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence

from .columns import ByColumn
from .fleet import Fleet, Key
from .models import Model, footprint, model_to_bytes
from .prequential import Player, Progress, Results, Schedule
from .rounds import ROUND_ROWS, Round
from .runners import Played, Runner, Threads

OPEN_BYTES = 2 * 2**30  # Of models that a run keeps unpacked


class FleetRunner(Runner):
    """Subclasses say where the keys are played."""

    round_rows = ROUND_ROWS

    def __init__(self, fleet: Fleet, schedule: Schedule, progress: dict[Key, Progress]) -> None:
        super().__init__(schedule, progress)
        self.fleet, self._fresh = fleet, model_to_bytes(fleet.template)

    def start(self, tables: Sequence[ByColumn]) -> Callable[[], Results]:
        return self._start(Round.of(tables))

    def finish(self) -> None:
        self._start(Round.last([key for key, one in self.progress.items() if one.pending]))()

    def _start(self, batch: Round) -> Callable[[], Results]:
        new = dict.fromkeys(key for key in batch.places if key not in self.fleet)
        for key in new:  # Now, so that keys keep the order in which they came.
            self.fleet.store(key, self._fresh)
        wait = self._hand_out(batch, set(new))

        def results() -> Results:
            played = wait()
            for key in batch.places:
                self._collect(key, played[key])
            return batch.results

        return results

    @abc.abstractmethod
    def _hand_out(self, batch: Round, new: set[Key]) -> Callable[[], dict[Key, Played]]:
        """Begin to play each key. The `new` ones start from the template."""


class ThreadRunner(FleetRunner):
    """Keeps the models that had the latest rows unpacked, within its `share` of `OPEN_BYTES`."""

    def __init__(
        self,
        fleet: Fleet,
        schedule: Schedule,
        progress: dict[Key, Progress],
        threads: Threads,
        share: float,
    ) -> None:
        super().__init__(fleet, schedule, progress)
        self._threads, self._room = threads, int(share * OPEN_BYTES)
        self._open: OrderedDict[Key, tuple[Model, int]] = OrderedDict()  # With their sizes
        self._changed: set[Key] = set()  # Of those, since they were last packed
        self._lock = threading.Lock()

    def flush(self) -> None:
        with self._lock:
            for key in list(self._changed):
                self._pack(key)

    def _hand_out(self, batch: Round, new: set[Key]) -> Callable[[], dict[Key, Played]]:
        # Open models go before others can push them out, and long turns before short ones.
        keys = sorted(batch.places, key=lambda k: (k not in self._open, -len(batch.places[k])))
        turns = {
            key: self._threads.start(
                functools.partial(self._play, batch, key, key in new), len(batch.places[key])
            )
            for key in keys
        }
        return lambda: {key: turn() for key, turn in turns.items()}

    def _play(self, batch: Round, key: Key, is_new: bool) -> Played:
        with self._lock:
            model, size = self._open.pop(key, (None, 0))
            self._changed.discard(key)
            self._room += size
        if model is None:
            model = copy.deepcopy(self.fleet.template) if is_new else self.fleet[key]
        player = Player(model, self.schedule, self.progress.get(key))
        try:
            batch.play(key, player, self._threads.check_wanted)
        finally:
            self._keep(key, model, footprint(model, player.progress.rows))
        return Played.by(player)

    def _keep(self, key: Key, model: Model, size: int) -> None:
        with self._lock:
            self._open[key] = model, size
            self._changed.add(key)
            self._room -= size
            while self._room < 0:
                if (oldest := next(iter(self._open))) in self._changed:
                    self._pack(oldest)
                self._room += self._open.pop(oldest)[1]

    def _pack(self, key: Key) -> None:
        self.fleet.store(key, model_to_bytes(self._open[key][0]))
        self._changed.remove(key)
