"""A fleet's round: its rows by key, and their results in the log's order."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa

from streamlwr.numeric.jit import Ints

from .columns import ByColumn, columns_of, places_by_key, taken
from .fleet import Key
from .prequential import Player, Results

ROUND_ROWS = 1_000_000  # So that each of many keys has enough rows to pay for its turn
SLICE_ROWS = 8192  # Of one key at a time, since a player needs many times its rows' memory


class Round:
    """`places` has the numbers of each key's rows. Threads may play different keys at once."""

    def __init__(self, rows: ByColumn, places: dict[Key, Ints]) -> None:
        self.rows, self.places, self.results = rows, places, Results()
        self._size = sum(map(len, places.values()))

    @classmethod
    def of(cls, tables: Sequence[ByColumn]) -> Self:
        """With the keys in the order in which they first come."""
        rows = tables[0]
        if len(tables) > 1:
            rows = columns_of(pa.concat_tables(map(pa.table, tables), promote_options="default"))
        own = {name: column for name, column in rows.items() if name not in ("key", "time")}
        return cls(own, places_by_key(rows["key"]))

    @classmethod
    def last(cls, keys: Sequence[Key]) -> Self:
        """One without rows, in which the labels that these keys still wait for arrive."""
        return cls({}, dict.fromkeys(keys, np.zeros(0, np.int64)))

    def part(self, keys: Sequence[Key]) -> tuple["Round", Ints]:
        """A round of only these keys' rows, and where those are in this one."""
        places = np.concatenate([self.places[key] for key in keys])
        edges = np.cumsum([0, *(len(self.places[key]) for key in keys)])
        own = {key: np.arange(*ends) for key, ends in zip(keys, pairwise(edges))}
        return Round(taken(self.rows, places), own), places

    def play(self, key: Key, player: Player, between: Callable[[], None] = lambda: None) -> None:
        places = self.places[key]
        if not len(places):
            player.finish()
        elif len(places) == self._size <= SLICE_ROWS:
            self.results = player.play(self.rows)
        else:
            for start in range(0, len(places), SLICE_ROWS):
                between()
                some = places[start : start + SLICE_ROWS]
                self.put(some, player.play(taken(self.rows, some)))

    def put(self, places: Ints, results: Results) -> None:
        for name, values in results.items():
            if name not in self.results:  # Of two threads that find it so, the first's stands.
                self.results.setdefault(name, np.empty(self._size))
            self.results[name][places] = values
