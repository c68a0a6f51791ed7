"""A first look through a finished log, so that a doubt stops the run before anything is learned."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..joins.tag_order import TagOrder
from .reading import JobReader
from .seen.by_time import rounded
from .seen.copies import are_alike
from .seen.seen import Doubt, Seen


class Verdict(NamedTuple):
    """On one file."""

    is_another_source: bool = False  # Which only reuses the times of this run's earlier files
    overlaps: bool = False
    last_time: float = np.inf


class Survey(NamedTuple):
    files: dict[int, Verdict]  # By their numbers
    is_by_tag: bool = False


def survey_of(reader: JobReader, seen: Seen | None, is_wanted: Callable[[], bool]) -> Survey:
    """`seen` is used up."""
    files, order, rivals = {}, TagOrder(), dict[int, Doubt]()
    for (number, file), tables in _files_of(reader):
        order.begin_file()
        last_time = -np.inf
        if seen:
            seen.begin(file, None)
        for rows in tables:
            if not is_wanted():
                return Survey({})
            last_time = np.fmax.reduce(rows["t"].to_numpy(), initial=last_time)
            if reader.job.long:
                order.add(rows)
            if seen:
                seen.sift(rows)
        overlaps, doubt = (seen.overlaps, seen.end()) if seen else (False, None)
        if doubt and not doubt.rival_times:
            raise ValueError(doubt.message)
        rivals |= {number: doubt} if doubt else {}
        files[number] = Verdict(doubt is not None, overlaps and not doubt, last_time)
    if rivals:
        _refuse_copies(reader, rivals)
    return Survey(files, order.is_by_tag)


def _files_of(reader: JobReader) -> Iterator[tuple[tuple[int, str], Iterator[pa.Table]]]:
    again = reader.again()
    return itertools.groupby(again, lambda _: again.file)


def _refuse_copies(reader: JobReader, rivals: dict[int, Doubt]) -> None:
    """A file whose values are an earlier one's but for rounding is no other source."""
    times = np.unique([t for one in rivals.values() for t in one.rival_times])
    earlier: list[pa.Table] = []
    for (number, _), tables in _files_of(reader):
        parts = (rows.filter(np.isin(rounded(rows["t"].to_numpy()), times)) for rows in tables)
        own = pa.concat_tables(parts, promote_options="default")
        if number in rivals and any(are_alike(own, other) for other in earlier):
            raise ValueError(rivals[number].message)
        earlier.append(own)
