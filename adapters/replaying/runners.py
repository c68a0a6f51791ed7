"""What every way of playing a target has in common, and the way for one model."""

import abc
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from streamlwr import Regime
from streamlwr.inputs.batch import BadRow
from streamlwr.numeric.cores import core_count

from .columns import ByColumn
from .fleet import Key
from .models import Model
from .prequential import Player, Progress, Results, Schedule

THREADED_ROWS = 64  # Fewer are played faster than a thread can be woken.
Result = TypeVar("Result")


class Threads(ThreadPoolExecutor):
    """One for each core."""

    def __init__(self) -> None:
        super().__init__(core_count())
        self._is_stopped = threading.Event()

    def start(self, work: Callable[[], Result], rows: int) -> Callable[[], Result]:
        """A call that gives the work's result. Small work is left for that call to do."""
        return self.submit(work).result if rows >= THREADED_ROWS else work

    def check_wanted(self) -> None:
        """For long work to call now and then, since only the main thread hears Ctrl-C."""
        if self._is_stopped.is_set():
            raise CancelledError

    def stop(self) -> None:
        """Drop the work that is still to be done, and wait for the threads to end."""
        self._is_stopped.set()
        self.shutdown(cancel_futures=True)


class Played(NamedTuple):
    """What a player has to tell, beside its results."""

    progress: Progress
    tally: Counter[str]
    faults: list[BadRow]
    begun: list[Regime]

    @classmethod
    def by(cls, player: Player) -> "Played":
        return cls(player.progress, player.tally, player.faults, player.begun)


class Runner(abc.ABC):
    """Plays one target. `progress` is kept up to date in place, and the model is by `flush`."""

    round_rows = 1  # How many rows it would rather have at once

    def __init__(self, schedule: Schedule, progress: dict[Key, Progress]) -> None:
        self.schedule, self.progress = schedule, progress
        self.played: dict[Key, None] = {}  # The keys of this run, in order
        self.tally: Counter[str] = Counter()
        self.faults: list[BadRow] = []
        self.begun: list[tuple[Key, Regime]] = []

    @abc.abstractmethod
    def start(self, tables: Sequence[ByColumn]) -> Callable[[], Results]:
        """Begin a round. The call that is returned sees it to its end."""

    @abc.abstractmethod
    def finish(self) -> None:
        """Let the labels that are waiting arrive."""

    def flush(self) -> None:  # noqa: B027
        """Bring the model up to date, for it to be saved or handed over."""

    def _collect(self, key: Key, played: Played) -> None:
        self.progress[key], self.played[key] = played.progress, None
        self.tally.update(played.tally)
        self.faults += played.faults
        self.begun += [(key, regime) for regime in played.begun]


class SingleRunner(Runner):
    """With `threads`, it plays alongside the other targets' runners."""

    def __init__(
        self,
        model: Model,
        schedule: Schedule,
        progress: dict[Key, Progress],
        threads: Threads | None,
    ) -> None:
        super().__init__(schedule, progress)
        self.model, self._threads = model, threads

    def start(self, tables: Sequence[ByColumn]) -> Callable[[], Results]:
        def play() -> Results:
            player = Player(self.model, self.schedule, self.progress.get(None))
            parts = [player.play(rows) for rows in tables]
            self._collect(None, Played.by(player))
            if len(parts) == 1:
                return parts[0]
            return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

        size = sum(len(rows["row"]) for rows in tables)
        return self._threads.start(play, size) if self._threads else play

    def finish(self) -> None:
        player = Player(self.model, self.schedule, self.progress.get(None))
        player.finish()
        self._collect(None, Played.by(player))
