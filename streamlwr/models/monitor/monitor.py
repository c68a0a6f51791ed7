"""The anomaly detector for one target."""

import copy
import datetime as dt
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
from river import base

from ...bayes.priors import Prior
from ...inputs.batch import Action, Batch
from ...inputs.schema import Features, to_number
from ...numeric.jit import Ints
from ..local import BayesianLWR
from . import saved
from .base import Watcher, names_in
from .batches import Answers, play
from .period import Until
from .stream import Stream
from .watch import Watch


class Monitor(Watcher, base.SupervisedAnomalyDetector):
    """Learns what is normal, then raises an event when the target lastingly departs from it.

    That is a shift, a drift, more noise, an oscillation or a reading that is stuck.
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
    sensors
        The features that a fault may move too. Their new values do not stop the watch.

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

    KIND = "Monitor"
    _files = saved
    _stream: Stream

    def __init__(
        self,
        model: BayesianLWR | None = None,
        normal_until: Until = None,
        rows_per_false_event: float = 10_000,
        sensors: Sequence[Hashable] | None = None,
    ) -> None:
        self.model = BayesianLWR() if model is None else model
        self.sensors = sensors
        if not isinstance(self.model, BayesianLWR):
            raise TypeError(f"model must be a BayesianLWR, not {type(model).__name__}")
        if isinstance(self.model.half_life, dt.timedelta):
            raise ValueError(
                "a monitor holds its reference fixed, and a half_life that is a duration would age "
                "it away. Leave that out, or give it in rows"
            )
        super().__init__(normal_until, rows_per_false_event)
        names = None if sensors is None else names_in(sensors, "sensors")
        self._stream = Stream(self.model, normal_until, rows_per_false_event, names)

    @property
    def usual_error(self) -> float | None:
        """The root mean square of the errors in the normal period, once that is over."""
        phase = self._stream.phase
        return phase.bearings.usual_error if isinstance(phase, Watch) else None

    @property
    def features(self) -> tuple[Any, ...]:
        """The names of the model's features."""
        return self.model.features

    @property
    def n_learned(self) -> int:
        """How many rows went into the model: the normal ones, and those with new inputs."""
        return self.model.n_learned

    @property
    def n_distrusted(self) -> int:
        """How many of the rows that it was taught the model has left out as glitches."""
        return self.model.n_distrusted

    @property
    def n_blanked(self) -> int:
        """How many absurd feature values the model has taken as unknown."""
        return self.model.n_blanked

    @property
    def prior(self) -> Prior | None:
        """The model's."""
        return self.model.prior

    @property
    def confidence_level(self) -> float:
        """The model's, for the intervals that `prequential` gives."""
        return self.model.confidence_level

    @confidence_level.setter
    def confidence_level(self, level: float) -> None:
        self.model.confidence_level = level

    def learn_one(self, x: Features, y: Any, t: Any = None) -> None:
        """Take the target `y` at the features `x`: learn it if normal or new, or else watch it.

        `t` is its time, as for `BayesianLWR`. Without it, the rows are taken to be evenly spaced.

        >>> monitor = Monitor(normal_until=60)
        >>> for row in range(70):
        ...     monitor.learn_one({"load": row % 5}, 3.0 * (row % 5))
        >>> monitor.watching_from, monitor.n_learned
        (60, 60)
        """
        with self._lock:
            self._stream.learn(x, to_number(y, "the target y"), to_number(t, "t"))

    def observe(self, x: Features, t: Any) -> None:
        """Add the features `x` at time `t` to the inputs' history, with no label (yet).

        >>> monitor = Monitor()
        >>> monitor.observe({"feed": 2.0}, t=0)
        >>> monitor.learn_one({}, 4.0, t=0)  # The lab's result for that moment
        >>> monitor.features
        ('feed',)
        """
        if np.isnan(time := to_number(t, "t")):
            raise ValueError("observe needs the row's time t")
        with self._lock:
            self._stream.observe(x, time)

    def score_one(self, x: Features, y: Any, t: Any = None) -> float:
        """Returns the evidence of a departure, if `learn_one` took `x`, `y` and `t` next.

        From 1 up, an event would be open. It is 0 in the normal period. Scoring changes nothing.

        >>> monitor = Monitor(normal_until=200)
        >>> for row in range(220):
        ...     monitor.learn_one({"load": row % 5}, 3.0 * (row % 5) + (row >= 210))
        >>> monitor.score_one({"load": 0}, 1.0) >= 1
        True
        """
        with self._lock:
            return self._stream.score(x, to_number(y, "the target y"), to_number(t, "t"))

    def learn_many(self, X: Any, y: Any, t: Any = None) -> None:
        """Take the rows of the frame `X` in order, each with its `y` and `t`, as `learn_one` would.

        >>> import pyarrow as pa
        >>> load, monitor = np.arange(220) % 5, Monitor(normal_until=200)
        >>> monitor.learn_many(pa.table({"load": load}), 3.0 * load + (np.arange(220) >= 210))
        >>> monitor.events[-1].start_row
        210
        """
        from ...inputs.frames import batch_of

        batch = batch_of(X, y, None, t)
        self.prequential(batch, np.arange(len(batch.targets)), Action.LEARN)

    def prequential(
        self, batch: Batch, rows: Ints, actions: Ints | Action, level: float | None = None
    ) -> Answers:
        """Do `actions[i]` with row `rows[i]` of the `batch`, as `BayesianLWR.prequential` does.

        Returns the reference's answer to each prediction, with its interval at `level`, and whether
        an event was open. Events go by the batch's `numbers`, if it has them.

        >>> batch = Batch({"load": np.arange(2.0)}, np.full(2, 5.0), np.ones(2), np.arange(2.0))
        >>> answers = Monitor().prequential(batch, np.arange(2), [Action.LEARN, Action.PREDICT])
        >>> answers.mu, answers.alarm
        (array([5.]), array([0.]))
        """
        actions = np.broadcast_to(actions, len(rows))
        with self._lock:
            return play(self._stream, batch, rows, actions, level or self.confidence_level)

    def take_over(self, other: Self) -> None:
        twin = copy.deepcopy(other)
        self.model.take_over(twin.model)
        twin._stream.model = self.model
        vars(self).update(vars(twin) | {"model": self.model})
