"""Forecasting: giving each row the inputs of some time before it."""

import datetime as dt
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ..logs.names import fold
from ..logs.roles import FEATURE
from .tables import ByKey, State, key_codes, last_by, stacked


class Horizon:
    """Replaces a row's features by its key's as they stood `length` earlier, but for the known."""

    def __init__(self, length: float | dt.timedelta, known: Sequence[str], state: State) -> None:
        self._length, self._known = length, {fold(FEATURE + name) for name in known}
        self._recent = state.get("horizon")

    def state(self) -> State:
        return {} if self._recent is None else {"horizon": self._recent}

    def join(self, rows: pa.Table) -> pa.Table:
        if not len(rows):
            return rows
        both = stacked(self._recent, rows)
        keys, place = ByKey.of(key_codes(both)[0]), np.arange(len(both))
        if isinstance(self._length, dt.timedelta):
            clock = both["t"].to_numpy()[keys.order]
            # Half a microsecond on, so that rounding cannot pass over the row at that very time
            moment = clock - self._length.total_seconds() + 5e-7
        else:
            clock, moment = place.astype(float), place - self._length
        # It never moves back, so that older rows can be let go.
        source = np.maximum.accumulate(last_by(clock, moment, place))
        found = (source >= keys.start) & (clock[source] <= moment)
        self._recent = both.take(np.sort(keys.order[place >= source[keys.stop - 1]]))

        new = keys.places()[len(both) - len(rows) :]
        earlier = both.take(pa.array(keys.order[source[new]], mask=~found[new]))
        shifted = {
            n for n in rows.column_names if n.startswith(FEATURE) and fold(n) not in self._known
        }
        return pa.table({n: (earlier if n in shifted else rows)[n] for n in rows.column_names})
