"""Checking one row and handing it to an engine, with as little Python as can be."""

import math
import operator
import struct
from typing import Any

from ..inputs.limits import LARGEST, MAX_WEIGHT, check_weight
from ..inputs.schema import Features, known_values, to_number
from .engine import Engine
from .steps import STEPS, new_steps

_pack_request = struct.Struct("qddd").pack_into
_unpack_forecast = struct.Struct("dddd").unpack_from


class RowPort:
    """One reusable step, laid out for the engine's present columns."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._lay_out()

    def _lay_out(self) -> None:
        self.schema = self.engine.schema
        columns = self.schema.columns
        self.steps = STEPS.pin(new_steps(1, 1 + len(columns)))
        self._row, self._request, self._forecast = (a.view("B").data for a in self.steps.value)
        self._pack_row = struct.Struct(f"{1 + len(columns)}d").pack_into
        names = [column.feature for column in columns]
        plain = names and all(column.kind == "number" for column in columns)
        self._plain_size = len(names) if plain else -1
        self._values = operator.itemgetter(*names) if len(names) > 1 else lambda x: (x[names[0]],)

    def _pack_plain(self, x: Features, y: float) -> bool:
        """Take the common case, a number of ordinary size for every column and nothing else."""
        if self.schema is not self.engine.schema:
            self._lay_out()
        if type(x) is not dict or len(x) != self._plain_size:
            return False
        try:
            values = self._values(x)
            sum(values, 0.0)  # Refuses NumPy's dates, which would pack as nanoseconds.
            self._pack_row(self._row, 0, y, *values)
            return math.hypot(*values) < LARGEST
        except (KeyError, TypeError, OverflowError, struct.error):
            return False

    def ask(self, x: Features, t: Any) -> None:
        """Make the step a query."""
        novelty = 0
        if not self._pack_plain(x, 0.0):
            row, novelty = self.schema.encode(known_values(x))
            self._pack_row(self._row, 0, 0.0, *row)
        _pack_request(
            self._request, 0, 0, 0.0, math.nan if t is None else to_number(t, "t"), novelty
        )

    def forecast(self, x: Features, t: Any) -> tuple[float, ...]:
        """The fields of a FORECAST."""
        self.ask(x, t)
        self.engine.run(self.steps, 0, 1)
        return _unpack_forecast(self._forecast)

    def learn(self, x: Features, y: Any, w: Any, t: Any) -> None:
        engine = self.engine
        time = math.nan if t is None else to_number(t, "t")
        if not (type(y) is type(w) is float and abs(y) < LARGEST and 0 < w < MAX_WEIGHT):
            y, w = to_number(y, "the target y"), to_number(w, "the weight w")
            check_label(engine, y, w)
        if engine.by_time and math.isnan(time):
            raise ValueError(NEEDS_TIME)
        if not self._pack_plain(x, y):
            known = known_values(x)
            for name, value in known.items():
                if type(value) is float and abs(value) > LARGEST:
                    check_size(engine, value, f"feature {name!r}")
            schema, fills = self.schema.extended(known, engine.has_rows)
            if w and schema is not self.schema:
                engine.extend(schema, fills)
                self._lay_out()
            self._pack_row(self._row, 0, y, *self.schema.encode(known)[0])
        if w:
            _pack_request(self._request, 0, 1, w, time, 0.0)
            engine.run(self.steps, 0, 1)


NEEDS_TIME = "half_life is a duration, so each row that is learned needs its time t"


def check_label(engine: Engine, y: float, w: float) -> None:
    if math.isnan(y):
        raise ValueError("the target y is missing (None or NaN)")
    check_size(engine, y, "the target y")
    check_weight(w)


def check_size(engine: Engine, value: float, what: str) -> None:
    if abs(value) > LARGEST and not engine.screens_glitches:
        raise ValueError(f"{what} is {value:g}; past {LARGEST:g} the statistics would overflow")
