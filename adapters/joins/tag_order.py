"""Telling a long log that gives all of one tag's readings, and then all of the next."""

import numpy as np
import pyarrow as pa

from .tables import ByKey, key_codes


class TagOrder:
    def __init__(self) -> None:
        self._is_in_blocks, self._goes_back = True, False
        self._times: dict[str | None, float] = {}  # Each key's latest
        self.begin_file()

    @property
    def is_by_tag(self) -> bool:
        """Whether no file returns to a tag that a key has left, and the time goes back with one."""
        return self._is_in_blocks and self._goes_back

    def begin_file(self) -> None:
        self._tags: dict[str | None, dict[str, None]] = {}  # Each key's, in order

    def add(self, readings: pa.Table) -> None:
        readings = readings.filter(readings["tag"].is_valid())
        if not self._is_in_blocks or not len(readings):
            return
        codes, keys = key_codes(readings)
        grouped, coded = ByKey.of(codes), readings["tag"].combine_chunks().dictionary_encode()
        tags, t = coded.indices.to_numpy()[grouped.order], readings["t"].to_numpy()[grouped.order]
        starts = np.flatnonzero((np.diff(tags, prepend=-1) != 0) | (grouped.start == range(len(t))))
        for start, stop in zip(starts, [*starts[1:], len(t)]):
            key, tag = keys[codes[grouped.order[start]]], coded.dictionary[tags[start]].as_py()
            had = self._tags.setdefault(key, {})
            if tag not in had:
                self._goes_back |= bool(t[start] < self._times.get(key, -np.inf))
            elif tag != next(reversed(had)):
                self._is_in_blocks = False
                return
            had[tag], self._times[key] = None, t[stop - 1]
