"""Checking one row and handing it to an engine, with as little Python as can be."""

import math
import operator
import struct
import warnings
from collections.abc import Collection
from typing import Any

from ..inputs.limits import LARGEST, MAX_WEIGHT, SMALLEST_TIME, check_weight, limited_times
from ..inputs.schema import Features, Schema, to_number, values_of
from .engine import Engine
from .steps import LEARN, OBSERVE, PREDICT, STEPS, new_steps

SHOWN_NAMES = 10
_pack_request = struct.Struct("qdd").pack_into


class RowPort:
    """One reusable step, laid out for the engine's present features."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._lay_out()

    def _lay_out(self) -> None:
        schema = self.schema = self.engine.schema
        names = list(schema.is_text)
        self.steps = STEPS.pin(new_steps(1, 1 + len(names)))
        self._row, self._request, forecast = (a.view("B").data for a in self.steps.value)
        self._forecast: memoryview[float] = forecast.cast("d")
        self._pack_row = struct.Struct(f"{1 + len(names)}d").pack_into
        self._size = len(names) if names and not schema.flags else -1
        self._values = operator.itemgetter(*names) if len(names) > 1 else lambda x: (x[names[0]],)
        self._codes = [(names.index(name), codes) for name, codes in schema.codes.items()]

    def _pack_familiar(self, x: Features, y: float) -> bool:
        """Take the common case: the usual keys, with known categories, ordinary numbers or None."""
        if self.schema is not self.engine.schema:
            self._lay_out()
        if type(x) is not dict or len(x) != self._size:
            return False
        try:
            known = values = self._values(x)
            if self._codes:
                known = values = list(values)
                for at, codes in self._codes:
                    values[at] = None if values[at] is None else codes[values[at]]
            try:
                sum(values, 0.0)  # Refuses NumPy's dates, which would pack as nanoseconds.
            except TypeError:
                sum(known := [value for value in values if value is not None], 0.0)
                values = [math.nan if value is None else value for value in values]
            self._pack_row(self._row, 0, y, *values)
            return math.hypot(*known) < LARGEST
        except (KeyError, TypeError, OverflowError, struct.error):
            return False

    def _pack(self, x: Features, y: float, is_kept: bool, w: float = 1.0) -> None:
        values = values_of(x)
        for name, value in values.items() if is_kept else ():
            if type(value) is float and abs(value) > LARGEST:
                check_size(self.engine, value, f"feature {name!r}")
        if is_kept and w:
            self.engine.take_in(values)
            if self.schema is not self.engine.schema:
                self._lay_out()
        number_for = self.schema.number_for
        numbers = [number_for(name, values.get(name)) for name in self.schema.is_text]
        self._pack_row(self._row, 0, y, *numbers)

    def ask(self, x: Features, t: Any, y: float = math.nan, weight: float = 0.0) -> None:
        """Make the step a query."""
        if not self._pack_familiar(x, y):
            self._pack(x, y, False)
            warn_of_strangers(self.schema, x)
        _pack_request(self._request, 0, PREDICT, weight, math.nan if t is None else _seconds(t))

    def forecast(self, x: Features, t: Any, y: float = math.nan) -> "memoryview[float]":
        """The numbers of a FORECAST, until the next. Given `y`, they say if that is suspect."""
        self.ask(x, t, y, 1.0)
        self.engine.run(self.steps, 0, 1)
        return self._forecast

    def observe(self, x: Features, t: Any) -> None:
        if math.isnan(time := _seconds(t)):
            raise ValueError("observe needs the row's time t")
        if not self._pack_familiar(x, math.nan):
            self._pack(x, math.nan, self.engine.observes)
        if self.engine.observes:
            _pack_request(self._request, 0, OBSERVE, 0.0, time)
            self.engine.run(self.steps, 0, 1)

    def learn(self, x: Features, y: Any, w: Any, t: Any) -> None:
        engine, time = self.engine, math.nan if t is None else _seconds(t)
        if not (type(y) is type(w) is float and abs(y) < LARGEST and 0 < w < MAX_WEIGHT):
            y, w = to_number(y, "the target y"), to_number(w, "the weight w")
            check_label(engine, y, w)
        elif engine.has_family:
            engine.check_target(y)
        if engine.by_time and math.isnan(time):
            raise ValueError(NEEDS_TIME)
        if not self._pack_familiar(x, y):
            self._pack(x, y, True, w)
        if w:
            _pack_request(self._request, 0, LEARN, w, time)
            engine.run(self.steps, 0, 1)


def _seconds(t: Any) -> float:
    time = float(t) if type(t) is int and abs(t) < LARGEST else to_number(t, "t")
    is_extreme = abs(time) > LARGEST or 0 < abs(time) <= SMALLEST_TIME
    return float(limited_times(time)) if is_extreme else time


NEEDS_TIME = "half_life is a duration, so each row that is learned needs its time t"


def check_label(engine: Engine, y: float, w: float) -> None:
    if math.isnan(y):
        raise ValueError("the target y is missing (None or NaN)")
    engine.check_target(float(y))
    check_size(engine, y, "the target y")
    check_weight(w)


def check_size(engine: Engine, value: float, what: str) -> None:
    if abs(value) > LARGEST and not engine.screens_glitches:
        raise ValueError(f"{what} is {value:g}; past {LARGEST:g} the statistics would overflow")


def warn_of_strangers(schema: Schema, names: Collection[Any]) -> None:
    """If a query has features, and none that was learned. One-hot keys may well be all new."""
    known = schema.is_text.keys()
    if names and known.isdisjoint(names) and known - schema.flags:
        given, learned = ([*each][:SHOWN_NAMES] for each in (names, known))
        message = "the query has none of the features that were learned"
        warnings.warn(f"{message}: it has {given}, and the model {learned}", stacklevel=5)
