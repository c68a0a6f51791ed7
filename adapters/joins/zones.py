"""Putting labels on the log's clock, where only some of their times and the log's have a zone."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamlwr.numeric.jit import Floats

from ..logs.spelling import Spelling

LAST_SECOND = 2**37  # Some 4,000 years from 1970. What lies past it is no date.


class Zones:
    """`zone` is that of the times that have none."""

    def __init__(self, zone: str | None, log: Spelling | None) -> None:
        self._zone = zone
        # The column whose clock the others are put on, and whether it has zones
        self._first = None if log is None else ("the log's time", log.has_zone)

    def aligned(
        self, t: Floats, column: str, spelling: Spelling | None, is_arrival: bool
    ) -> Floats:
        """In the hour that autumn repeats, a sample is taken to be early and its arrival late."""
        if spelling is None:
            return t
        first, has_zone = self._first = self._first or (column, spelling.has_zone)
        if spelling.has_zone == has_zone:
            return t
        if self._zone is None:
            zoned, bare = (first, column) if has_zone else (column, first)
            raise ValueError(
                f"{zoned} has a time zone and {bare} has none, so the labels could be joined hours "
                "off. Give the zone of the latter, as in --time-zone Europe/Berlin, +02:00 or UTC"
            )
        whole = np.where(np.abs(t) < LAST_SECOND, t, 0).astype(np.int64)
        if has_zone:
            which = "latest" if is_arrival else "earliest"
            moments = pa.array(whole, pa.timestamp("s"))
            moved = pc.assume_timezone(moments, self._zone, ambiguous=which, nonexistent="latest")
        else:
            moved = pc.local_timestamp(pa.array(whole, pa.timestamp("s", self._zone)))
        return np.asarray(t + (moved.cast(pa.int64()).to_numpy() - whole))
