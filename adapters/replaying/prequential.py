"""Test-then-train for one model: each row is predicted, and learned once its label is due."""

import datetime as dt
import math
import re
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from streamlwr.inputs.batch import BadRow, Batch
from streamlwr.inputs.frames import feature_of
from streamlwr.inputs.limits import LARGEST
from streamlwr.models.local import BayesianLWR
from streamlwr.numeric.jit import Floats, Ints
from streamlwr.saving import container

from ..logs.roles import FEATURE

RESULTS = ("prediction", "lower", "upper", "surprise", "running mean", "last target")
_SECONDS = {"ms": 1e-3, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}


def parse_length(text: str, what: str) -> float | dt.timedelta:
    """A number of rows, such as 24, or a duration, such as 2h or 1h30m."""
    number, tidy = r"(\d+\.?\d*(?:e\d+)?|\.\d+)", text.lower().replace(" ", "")
    if re.fullmatch(number, tidy):
        return float(tidy)
    part = rf"{number}(ms|sec|min|[smhdw])"
    if not re.fullmatch(f"({part})+", tidy) or re.search(r"\d{9}", tidy):
        raise ValueError(
            f"{what} must be rows, such as 24, or a duration, such as 2h: not {text!r}"
        )
    return dt.timedelta(seconds=sum(float(n) * _SECONDS[u] for n, u in re.findall(part, tidy)))


class Schedule(NamedTuple):
    delay: float  # In rows, or in seconds
    by_time: bool
    learns: bool

    @classmethod
    def of(cls, delay: int | str | dt.timedelta, learns: bool) -> Self:
        length = parse_length(delay, "the delay") if isinstance(delay, str) else delay
        by_time = isinstance(length, dt.timedelta)
        amount = length.total_seconds() if isinstance(length, dt.timedelta) else length
        if not 0 <= amount < math.inf or not (by_time or amount == int(amount)):
            raise ValueError(f"the delay must be a whole number of rows or a duration, not {delay}")
        return cls(float(amount), by_time and amount > 0, learns)


class Player:
    """A model, the labels that it is still waiting for, and two baselines under the same delay."""

    def __init__(self, model: BayesianLWR) -> None:
        self.model = model
        self.waiting: pa.Table | None = None  # Rows, with the clock reading when each is `due`
        self.clock, self.labels, self.total, self.last = -math.inf, 0, 0.0, 0.0

    def play(self, rows: pa.Table, schedule: Schedule) -> Floats:
        """Returns [one of RESULTS, row]."""
        n = len(rows)
        if schedule.by_time:
            times = np.append(self.clock, rows["t"].to_numpy())
            latest = np.maximum.accumulate(np.where(np.isnan(times), 0, np.arange(n + 1)))
            clock = times[latest[1:]]  # A row without a time stands at the one before.
            due = clock + schedule.delay
        else:
            clock = max(self.clock, 0.0) + np.arange(1.0, n + 1)
            due = clock + schedule.delay + 1
        self.clock = float(clock[-1])
        table = rows.select([c for c in rows.column_names if c not in ("time", "key")])
        table = table.append_column("due", pa.array(due))
        if self.waiting is not None:
            table = pa.concat_tables([self.waiting, table], promote_options="default")
        first = len(table) - n
        labelled = np.flatnonzero(~np.isnan(table["y"].to_numpy()) & schedule.learns)
        # The prediction that each label comes just before
        after = np.maximum(labelled - first + 1, 0)
        ahead = first_reaching(clock, table["due"].to_numpy()[labelled], after)
        ready = (ahead < n) | (schedule.delay == 0)
        turns = np.append(2 * ahead[ready], 2 * np.arange(n) + 1)
        order = np.argsort(turns, kind="stable")
        steps = np.append(labelled[ready], first + np.arange(n))[order]
        self.waiting = None if ready.all() else table.take(labelled[~ready]).combine_chunks()
        return self._run(table, steps, turns[order] % 2 == 0)

    def finish(self) -> None:
        """The log is over, so the labels still on their way arrive."""
        if (table := self.waiting) is not None:
            self.waiting, steps = None, np.argsort(table["due"].to_numpy(), kind="stable")
            self._run(table, steps, np.ones(len(steps), bool))

    def _run(self, table: pa.Table, steps: Ints, learn: np.ndarray) -> Floats:
        features: dict[Any, Any] = {
            name.removeprefix(FEATURE): feature_of(table[name], name)
            for name in table.column_names
            if name.startswith(FEATURE)
        }
        targets = table["y"].to_numpy()
        batch = Batch(features, targets, np.ones(len(table)), table["t"].to_numpy())
        try:
            answers = self.model.prequential(
                batch, steps, learn.astype(np.int64), self.model.confidence_level
            )
        except BadRow as bad:
            raise BadRow(table["row"][bad.row].as_py(), bad.cause) from None
        labels, known = np.clip(targets[steps[learn]], -LARGEST, LARGEST), np.cumsum(learn)[~learn]
        totals, lasts = np.cumsum(np.append(self.total, labels)), np.append(self.last, labels)
        means = totals[known] / np.maximum(self.labels + known, 1)
        self.labels += len(labels)
        self.total, self.last = float(totals[-1]), float(lasts[-1])
        band = answers.lower, answers.upper
        return np.array([answers.mu, *band, answers.surprise, means, lasts[known]])

    def progress(self) -> bytes:
        """Everything but the model."""
        header = {"kind": "progress", "counts": [self.clock, self.labels, self.total, self.last]}
        waiting = [] if self.waiting is None else [table_to_bytes(self.waiting)]
        arrays = [("waiting", container.as_array(data)) for data in waiting]
        return container.to_bytes(container.Contents(header, arrays))

    def resume(self, progress: bytes) -> None:
        header, arrays = container.from_bytes(progress, "progress")
        self.clock, self.labels, self.total, self.last = header["counts"]
        for _, data in arrays:
            self.waiting = table_from_bytes(data.tobytes())


def first_reaching(clock: Floats, due: Floats, start: Ints) -> Ints:
    """For each due time, the first place from its start where the clock is there; or the end.

    The clock may go back, so one wrong date does not make every later label due.
    """
    maxima = [np.append(clock, np.inf)]  # Over the next 1, 2, 4 … places
    while 2 ** len(maxima) <= len(clock):
        ahead = np.minimum(np.arange(len(clock) + 1) + 2 ** (len(maxima) - 1), len(clock))
        maxima.append(np.maximum(maxima[-1], maxima[-1][ahead]))
    for level in reversed(range(len(maxima))):
        start = start + 2**level * (maxima[level][start] < due)
    return start


def model_to_bytes(model: BayesianLWR) -> bytes:
    return container.to_bytes(model.contents())


def model_from_bytes(data: bytes, prior: Any = None) -> BayesianLWR:
    return BayesianLWR.from_contents(container.from_bytes(data, BayesianLWR.KIND), prior)


def table_to_bytes(table: pa.Table) -> bytes:
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def table_from_bytes(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()
