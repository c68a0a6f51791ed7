"""The anomaly detector for a whole plant."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from river import base

from ....inputs.batch import Action, BadRow, Batch
from ....inputs.schema import Features, to_number
from ....numeric.jit import Floats, Ints
from ..base import Watcher, names_in
from ..period import Until
from . import saved
from .stream import PlantStream


class PlantAnswers(NamedTuple):
    """What `PlantMonitor.prequential` gives: arrays with a value for each row that it took.

    Attributes
    ----------
    mu, lower, upper, surprise, suspect
        NaN, since a plant has no one target.
    score, alarm
        Once the row was known: as from `score_one`; and 1 if an event was open, or else 0.

    Examples
    --------
    >>> batch = Batch({"flow": np.ones(1)}, np.ones(1), np.ones(1), np.zeros(1))
    >>> PlantMonitor().prequential(batch, np.arange(1), Action.PREDICT).alarm
    array([0.])
    """

    mu: Floats
    lower: Floats
    upper: Floats
    surprise: Floats
    suspect: Floats
    score: Floats
    alarm: Floats


class PlantMonitor(Watcher, base.AnomalyDetector):
    """Learns how a plant's sensors move together, then raises an event when they lastingly do not.

    That is a shift, a drift, more noise, an oscillation or a reading that is stuck. An event's
    `causes` are the sensors that take part, the likeliest first.

    Parameters
    ----------
    normal_until
        The healthy period: a number of rows, or the datetime before which it lies. By default it is
        1,000 rows.
    inputs
        Set points, loads and weather. They explain the sensors, are not watched, and may take new
        values without an alarm. Every other column of numbers is a sensor.
    rows_per_false_event
        On data like that of the normal period, at most one event in this many rows is false.

    Examples
    --------
    >>> rng, monitor = np.random.default_rng(0), PlantMonitor(normal_until=400)
    >>> for row in range(600):
    ...     a, b, c = rng.random() + rng.normal(0, 0.02, 3)
    ...     monitor.learn_one({"inlet": a, "meter": b + 0.2 * (row >= 500), "outlet": c})
    >>> [event] = monitor.events
    >>> monitor.alarm, event.start_row, event.causes[0], round(event.size, 1)
    (True, 500, 'meter', 0.2)
    """

    KIND = "PlantMonitor"
    _files = saved
    _stream: PlantStream
    # What a replay asks of any model. This one gives no intervals, and has no guard.
    confidence_level, n_distrusted, n_blanked = 0.9, 0, 0

    def __init__(
        self,
        normal_until: Until = None,
        inputs: Sequence[Hashable] = (),
        rows_per_false_event: float = 10_000,
    ) -> None:
        super().__init__(normal_until, rows_per_false_event)
        self.inputs = inputs
        self._stream = PlantStream(normal_until, names_in(inputs, "inputs"), rows_per_false_event)

    @property
    def features(self) -> tuple[Any, ...]:
        """Every column that has had a value."""
        return tuple(self._stream.columns.places)

    @property
    def sensors(self) -> list[Hashable]:
        """The columns that are watched: none in the normal period."""
        return self._stream.sensors

    @property
    def silent(self) -> list[Hashable]:
        """The sensors that have stopped coming."""
        watch = self._stream.watch
        own = watch.charts.channels if watch else ()
        return [name for name, it in zip(self.sensors, own) if it["missing"] > it["patience"]]

    @property
    def n_learned(self) -> int:
        """How many rows were taken as healthy: the normal ones, and those with new inputs."""
        return self._stream.sample.offered

    def learn_one(self, x: Features, t: Any = None) -> None:
        """Take the readings `x`: learn them if normal, or else watch them.

        A reading may be absent, None or NaN. `t` is the row's time, which shows gaps and restarts.

        >>> monitor = PlantMonitor(normal_until=60)
        >>> for row in range(70):
        ...     monitor.learn_one({"flow": row % 5, "level": row % 3})
        >>> monitor.watching_from, monitor.sensors
        (60, ['flow', 'level'])
        """
        with self._lock:
            time = np.array([to_number(t, "t")])
            self._stream.take(self._stream.columns.row_of(x), time)

    def score_one(self, x: Features, t: Any = None) -> float:
        """Returns the evidence of a fault, if `learn_one` took `x` and `t` next.

        From 1 up, an event would be open. It is 0 in the normal period. Scoring changes nothing.

        >>> monitor = PlantMonitor(normal_until=200)
        >>> for row in range(220):
        ...     monitor.learn_one({"flow": row % 5 + 50 * (row >= 210)})
        >>> monitor.score_one({"flow": 50}) >= 1
        True
        """
        with self._lock:
            return self._stream.score(self._stream.columns.copy().row_of(x), to_number(t, "t"))

    def expected_one(self, x: Features) -> dict[Hashable, float]:
        """Returns what each sensor in `x` should read, given the rest of `x`.

        It is empty in the normal period.

        >>> monitor = PlantMonitor(normal_until=200)
        >>> for row in range(201):
        ...     monitor.learn_one({"in": row % 50, "out": 2 * (row % 50) + row % 3 - 1})
        >>> round(monitor.expected_one({"in": 20, "out": 0})["out"])
        40
        """
        with self._lock:
            values, watch = self._stream.columns.copy().row_of(x), self._stream.watch
            found = (
                watch.reference.see(values, np.zeros(1), watch.past).expected[0] if watch else []
            )
            return {name: float(v) for name, v in zip(self.sensors, found) if not math.isnan(v)}

    def learn_many(self, X: Any, t: Any = None) -> None:
        """Take the rows of the frame `X` in order, each with its `t`, as `learn_one` would.

        >>> import pyarrow as pa
        >>> rows, monitor = np.arange(220), PlantMonitor(normal_until=200)
        >>> monitor.learn_many(pa.table({"flow": rows % 5 + 50 * (rows >= 210)}))
        >>> monitor.events[-1].start_row
        210
        """
        from ....inputs.frames import batch_of

        batch = batch_of(X, None, None, t)
        self.prequential(batch, np.arange(len(batch.times)), Action.PREDICT)

    def prequential(
        self, batch: Batch, rows: Ints, actions: Ints | Action, level: float | None = None
    ) -> PlantAnswers:
        """Take those `rows` of the `batch` whose `actions` are PREDICT, which a replay asks once.

        Returns the score and the alarm after each. A plant has no labels, and no use for a `level`.

        >>> batch = Batch({"flow": np.ones(2)}, np.ones(2), np.ones(2), np.arange(2.0))
        >>> PlantMonitor().prequential(batch, np.arange(2), Action.PREDICT).score
        array([0., 0.])
        """
        rows = rows[np.broadcast_to(actions, len(rows)) == Action.PREDICT]
        if (is_infinite := np.isinf(batch.times[rows])).any():
            raise BadRow(int(rows[is_infinite.argmax()]), "t is infinite")
        numbers = None if batch.numbers is None else batch.numbers[rows]
        with self._lock:
            values = self._stream.columns.rows_of(batch, rows)
            scores = self._stream.take(values, batch.times[rows], numbers)
        return PlantAnswers._make((*np.full((5, len(rows)), math.nan), scores, 1.0 * (scores >= 1)))

    def _get_params(self) -> dict[str, Any]:
        """River's `clone` fails on an empty tuple."""
        return super()._get_params() | {"inputs": self.inputs or []}
