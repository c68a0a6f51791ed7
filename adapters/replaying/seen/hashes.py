"""Fingerprints of rows, and counting equal ones."""

import functools
import hashlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from streamlwr.inputs.frames import numbers_of
from streamlwr.numeric.jit import Ints

from ...logs.cells import as_text
from ...logs.clock import is_clock_only


def fingerprints(rows: pa.Table, names: Iterable[str], precision: str = "f8") -> np.ndarray:
    """Of each row's known values in those of these columns that it has, in any order or format."""
    total = np.zeros(len(rows), np.uint64)
    for name in {*names} & {*rows.column_names}:
        column = rows[name]
        if pa.types.is_null(column.type):
            continue
        if name == "key" or pa.types.is_string(column.type):
            coded = as_text(column).combine_chunks().dictionary_encode()
            words = [float(hash_of(word) >> 11) for word in coded.dictionary.to_pylist()]
            values = np.array([*words, np.nan])[coded.indices.fill_null(-1).to_numpy()]
        elif name == "t" and is_clock_only(rows):  # Its day depends on where the run began.
            values = numbers_of(rows["time"], "the time")
        else:
            with np.errstate(over="ignore"):
                values = column.to_numpy().astype(precision).astype(float)
        hashes = mixed((values + 0.0).view(np.uint64) ^ hash_of(name))  # Adding 0 makes -0 into 0.
        np.add(total, hashes, total, where=~np.isnan(values))
    return total


def mixed(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's mixer."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> shift)) * factor
    return np.asarray(bits ^ (bits >> 31))


@functools.lru_cache(4096)
def hash_of(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def count_in(values: np.ndarray, wanted: np.ndarray) -> Ints:
    """How often each of `wanted` is among the values."""
    values = np.sort(values)
    return np.searchsorted(values, wanted, "right") - np.searchsorted(values, wanted)


def places(values: np.ndarray, earlier: np.ndarray | None = None) -> Ints:
    """How many equal values come before each, here and among `earlier`."""
    order, found = np.argsort(values, kind="stable"), np.empty(len(values), np.int64)
    found[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return found if earlier is None else found + count_in(earlier, values)
