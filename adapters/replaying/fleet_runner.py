"""Playing a fleet in this process, on all its cores."""

import abc
import functools
from collections.abc import Callable, Sequence

from .columns import ByColumn
from .fleet import Fleet, Key
from .models import footprint
from .prequential import Player, Progress, Results, Schedule
from .rounds import ROUND_ROWS, Round
from .runners import Played, Runner, Threads


class FleetRunner(Runner):
    """Subclasses say where the keys are played."""

    round_rows = ROUND_ROWS

    def __init__(self, fleet: Fleet, schedule: Schedule, progress: dict[Key, Progress]) -> None:
        super().__init__(schedule, progress)
        self.fleet = fleet

    def start(self, tables: Sequence[ByColumn]) -> Callable[[], Results]:
        return self._start(Round.of(tables))

    def finish(self) -> None:
        self._start(Round.last([key for key, one in self.progress.items() if one.pending]))()

    def _start(self, batch: Round) -> Callable[[], Results]:
        new = dict.fromkeys(key for key in batch.places if key not in self.fleet)
        for key in new:  # Now, so that keys keep the order in which they came.
            self.fleet.shelf.add(key)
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
    """Trains the fleet's models in place, and lets them have a `share` of the memory for that."""

    def __init__(
        self,
        fleet: Fleet,
        schedule: Schedule,
        progress: dict[Key, Progress],
        threads: Threads,
        share: float,
    ) -> None:
        super().__init__(fleet, schedule, progress)
        self._threads, fleet.shelf.share = threads, share

    def _hand_out(self, batch: Round, new: set[Key]) -> Callable[[], dict[Key, Played]]:
        # Models in memory go first, so that they can make room, and long turns before short ones.
        at_hand = self.fleet.shelf.reserve(batch.places)
        keys = sorted(batch.places, key=lambda k: (k not in at_hand, -len(batch.places[k])))
        turns = {
            key: self._threads.start(
                functools.partial(self._play, batch, key), len(batch.places[key])
            )
            for key in keys
        }
        return lambda: {key: turn() for key, turn in turns.items()}

    def _play(self, batch: Round, key: Key) -> Played:
        with self.fleet.shelf.lending(key) as model:
            player = Player(model, self.schedule, self.progress.get(key))
            batch.play(key, player, self._threads.check_wanted)
            self.fleet.shelf.resize(key, footprint(model, player.progress.rows))
        return Played.by(player)
