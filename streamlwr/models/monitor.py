"""Watching a target for lasting departures from its normal relation to the inputs."""

import copy
import datetime as dt
import math
import numbers
import os
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from river import base

from ..bayes.priors import Prior
from ..inputs.batch import Action, BadRow, Batch
from ..inputs.schema import Features, to_number
from ..numeric.checks import require
from ..numeric.jit import Floats, Ints, Records
from .local import BayesianLWR
from .locks import new_lock
from .monitor_detector import DETECTOR
from .monitor_normal import PROGRESS, NormalPeriod
from .monitor_steps import CLOCK, LEARN, PREDICT, Steps, batch_of_one, check, clocked, new_clock
from .monitor_watch import ANSWER, STATE, Event, Spell, Watch

if TYPE_CHECKING:
    from ..saving.container import Contents

MOST_AHEAD = 8192  # Labels whose inputs are judged at once


class Answers(NamedTuple):
    """The reference's `Predictions`, and whether an event was open when each was asked for."""

    mu: Floats
    lower: Floats
    upper: Floats
    surprise: Floats
    suspect: Floats
    alarm: Floats


class Monitor(base.SupervisedAnomalyDetector):
    """Learns what is normal, then raises an event when the target lastingly departs from it.

    After the normal period the model learns only at inputs that it does not know, so no fault is
    learned away, however slowly it comes. Such inputs are listed in `unfamiliar`, and are no event.

    Parameters
    ----------
    model
        The reference, which may be trained already, and is trained in place. None is a new
        `BayesianLWR`.
    normal_until
        The healthy period: a number of rows, or the datetime before which it lies. By default it is
        1,000 rows less those that the model has learned, and at least 300.
    rows_per_false_event
        On data like that of the normal period, at most one event in this many labels is false.

    Examples
    --------
    >>> rng, monitor = np.random.default_rng(0), Monitor(BayesianLWR(), normal_until=400)
    >>> for row in range(600):
    ...     load, leak = rng.random(), 0.5 * (row >= 500)
    ...     monitor.learn_one({"load": load}, 3 * load - leak + rng.normal(0, 0.1))
    >>> [event] = monitor.events
    >>> monitor.alarm, event.start_row, round(event.size, 1)
    (True, 500, -0.5)

    References
    ----------
    Willsky and Jones (1976), A generalized likelihood ratio approach to the detection and
    estimation of jumps in linear systems.
    """

    KIND = "Monitor"  # In a saved file

    def __init__(
        self,
        model: BayesianLWR | None = None,
        normal_until: int | dt.date | None = None,
        rows_per_false_event: float = 10_000,
    ) -> None:
        self.model = BayesianLWR() if model is None else model
        self.normal_until, self.rows_per_false_event = normal_until, rows_per_false_event
        if not isinstance(self.model, BayesianLWR):
            raise TypeError(f"model must be a BayesianLWR, not {type(model).__name__}")
        is_count = isinstance(normal_until, numbers.Integral) and int(normal_until) > 0
        if not (is_count or normal_until is None or isinstance(normal_until, dt.date)):
            raise ValueError(
                f"normal_until must be a positive number of rows or a datetime: {normal_until!r}"
            )
        if not (
            isinstance(rows_per_false_event, numbers.Real) and 10 <= rows_per_false_event <= 1e12
        ):
            raise ValueError(
                f"rows_per_false_event must be from 10 to 1e12, not {rows_per_false_event!r}"
            )
        self._clock: Records = new_clock()
        self._lock: threading.Lock = new_lock()
        self._normal: NormalPeriod | None = NormalPeriod()  # Until there is a watch
        self._watch: Watch | None = None

    @property
    def alarm(self) -> bool:
        """Whether an event is open."""
        return self._watch is not None and self._watch.alarm

    @property
    def events(self) -> list[Event]:
        """Every event so far, in order. Only the last can be open."""
        return list(self._watch.events) if self._watch else []

    @property
    def unfamiliar(self) -> list[Spell]:
        """The stretches whose inputs were new to the model, and were learned and not watched."""
        return list(self._watch.spells) if self._watch else []

    @property
    def watching_from(self) -> int | None:
        """The first row after the normal period, or None while that lasts."""
        return int(self._watch.state["first_row"][0]) if self._watch else None

    @property
    def usual_error(self) -> float | None:
        """The standard deviation of the errors in the normal period, once that is over."""
        return self._watch.usual_error if self._watch else None

    @property
    def n_turns(self) -> int:
        """How often an event has been raised or has ended."""
        return 2 * len(self._watch.events) - self.alarm if self._watch else 0

    @property
    def features(self) -> tuple[Any, ...]:
        return self.model.features

    @property
    def n_learned(self) -> int:
        return self.model.n_learned

    @property
    def n_distrusted(self) -> int:
        return self.model.n_distrusted

    @property
    def n_blanked(self) -> int:
        return self.model.n_blanked

    @property
    def prior(self) -> Prior | None:
        return self.model.prior

    @property
    def confidence_level(self) -> float:
        return self.model.confidence_level

    @confidence_level.setter
    def confidence_level(self, level: float) -> None:
        self.model.confidence_level = level

    def learn_one(self, x: Features, y: Any, t: Any = None) -> None:
        """Take the next label: learn it if it is normal or new, and otherwise watch it.

        `t` is as for `BayesianLWR`. Without it, the rows are taken to be evenly spaced.
        """
        self._take_one(x, y, t, Action.LEARN)

    def observe(self, x: Features, t: Any) -> None:
        """Add a row without a label to the inputs' history, as `BayesianLWR.observe` does."""
        if math.isnan(to_number(t, "t")):
            raise ValueError("observe needs the row's time t")
        self._take_one(x, None, t, Action.OBSERVE)

    def score_one(self, x: Features, y: Any, t: Any = None) -> float:
        """The evidence of a departure, counting this label: from 1 up, an event would be open.

        It is 0 in the normal period. Scoring changes nothing.

        >>> Monitor().score_one({"load": 1.0}, 3.0)
        0.0
        """
        with self._lock:
            if not self._watch:
                return 0.0
            asked = batch_of_one(x, y, t), np.zeros(1, int), np.full(1, LEARN)
            check(self.model, *asked)
            steps = clocked(self._clock.copy(), *asked)
            answer = steps.what_if(self.model)
            answer["error"] = steps.batch.targets - steps.predictions(self.model)
            return self._watch.score(answer)

    def learn_many(self, X: Any, y: Any, t: Any = None) -> None:
        """Take a frame's rows in order, as `learn_one` would, and many times faster."""
        from ..inputs.frames import batch_of

        batch = batch_of(X, y, None, t)
        self.prequential(batch, np.arange(len(batch.targets)), Action.LEARN)

    def prequential(
        self, batch: Batch, rows: Ints, actions: Ints | Action, level: float | None = None
    ) -> Answers:
        """As `BayesianLWR.prequential`. Events go by the batch's `numbers`, if it has them."""
        actions = np.broadcast_to(actions, len(rows))
        with self._lock:
            check(self.model, batch, rows, actions)
            clock, found = self._clock.copy(), [np.zeros((len(Answers._fields), 0))]
            steps = clocked(clock, batch, rows, actions)
            if normal := self._normal:
                count = normal.count(steps, self.normal_until, self.model)
                for part in normal.learn(steps[:count], self.model, level or self.confidence_level):
                    found.append(np.vstack([part, np.zeros(part.shape[1])]))
                if len(steps := steps[count:]):
                    self._watch = Watch.of(normal.typical_answers(), self.rows_per_false_event)
                    self._watch.state["first_row"], self._normal = steps.answers["row"][0], None
            if self._watch:
                found += self._watch_over(self._watch, steps, level)
            self._clock = clock
            return Answers(*np.hstack(found))

    def _take_one(self, x: Features, y: Any, t: Any, action: Action) -> None:
        try:
            self.prequential(batch_of_one(x, y, t), np.zeros(1, int), action)
        except BadRow as bad:
            raise ValueError(bad.cause) from None

    def _watch_over(self, watch: Watch, steps: Steps, level: float | None) -> Iterator[Floats]:
        """Watch the labels up to the next with unfamiliar inputs, learn that one, and so on."""
        ahead = MOST_AHEAD
        while len(steps):
            answers = steps.split(ahead)[0].what_if(self.model)
            familiar = watch.count_familiar(answers)
            answers, ahead = answers[: familiar + 1], min(2 * familiar + 1, MOST_AHEAD)
            part, steps = steps.split(len(answers) or 1)
            found, answers["error"], _ = part.play(self.model, level)
            alarms = np.append(watch.alarm, watch.take(answers[:familiar]))
            if familiar < len(answers):
                watch.pass_over(answers[familiar])
                # An open fault is no part of the new condition. And a stray label is taught with no
                # time, or the model would lean on it for the rows that follow.
                part[len(part) - 1 :].teach(self.model, watch.offset, watch.in_spell)
            yield np.vstack(
                [found, alarms[np.cumsum(part.actions == LEARN)[part.actions == PREDICT]]]
            )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the monitor, with its model and events, to an Arrow file at `path`, atomically.

        >>> Monitor(normal_until=500).save("pump.arrow")
        >>> Monitor.load("pump.arrow").normal_until
        500
        """
        from ..saving import container

        container.write(path, self.contents())

    @classmethod
    def load(cls, path: str | os.PathLike[str], prior: Prior | None = None) -> Self:
        """Read a saved monitor, which continues as the original would. Hand over a custom prior."""
        from ..saving import container

        return cls.from_contents(container.read(path, cls.KIND), prior)

    def contents(self) -> "Contents":
        """What `save` writes, for a file that holds more than this monitor."""
        from ..saving.container import Contents

        until = self.normal_until
        header: dict[str, Any] = {
            "kind": self.KIND,
            "normal_until": until.isoformat()
            if isinstance(until, dt.date)
            else until and int(until),
            "rows_per_false_event": float(self.rows_per_false_event),
        }
        with self._lock:
            parts, normal = [("clock", self._clock.copy())], self._normal
            if normal:
                parts += ("normal", normal.progress.copy()), ("answers", normal.answers.copy())
            for name, model in (
                ("model", self.model),
                ("earlier", normal.earlier if normal else None),
            ):
                if model is not None:
                    header[name], own = model.contents()
                    parts += ((f"{name}/{each}", part) for each, part in own)
            if watch := self._watch:
                header |= {"events": self.events, "unfamiliar": self.unfamiliar}
                parts += ("watch", watch.state.copy()), ("detector", watch.detector.copy())
        return Contents(header, parts)

    @classmethod
    def from_contents(cls, contents: "Contents", prior: Prior | None = None) -> Self:
        """The inverse of `contents`. Header entries and parts that others added are ignored."""
        header, parts = contents.header, dict(contents.arrays)

        def model_in(name: str) -> BayesianLWR:
            own = [(n.partition("/")[2], p) for n, p in parts.items() if n.startswith(f"{name}/")]
            return BayesianLWR.from_contents(type(contents)(header[name], own), prior)

        def records(name: str, kind: np.dtype[Any]) -> Any:
            require(parts[name].dtype == kind and (kind == ANSWER or len(parts[name]) == 1), name)
            return parts[name].copy()

        until = header["normal_until"]
        until = dt.datetime.fromisoformat(until) if isinstance(until, str) else until
        monitor = cls(model_in("model"), until, header["rows_per_false_event"])
        monitor._clock = records("clock", CLOCK)
        if "events" not in header:
            monitor._normal = normal = NormalPeriod()
            normal.progress, normal.answers = (
                records("normal", PROGRESS),
                records("answers", ANSWER),
            )
            normal.earlier = model_in("earlier") if "earlier" in header else None
        else:
            events = [Event(*event) for event in header["events"]]
            spells = [Spell(*spell) for spell in header["unfamiliar"]]
            detector = records("detector", DETECTOR)
            require(0 <= detector["fresh"][0] <= len(detector["errors"][0]), "detector")
            monitor._watch = Watch(records("watch", STATE), detector, events, spells)
            monitor._normal = None
        return monitor

    def take_over(self, other: Self) -> None:
        """Forget what this monitor has learned, and go on from a copy of what `other` has."""
        twin = copy.deepcopy(other)
        self.model.take_over(twin.model)
        vars(self).update(vars(twin) | {"model": self.model})

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return copy.deepcopy({n: value for n, value in vars(self).items() if n != "_lock"})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=new_lock())
