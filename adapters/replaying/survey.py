"""A first look through a finished log, so that a doubt stops the run before anything is learned."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..joins.tag_order import TagOrder
from .reading import JobReader
from .seen.seen import Seen


class Verdict(NamedTuple):
    """On one file."""

    is_another_source: bool = False  # Which only reuses the times of this run's earlier files
    overlaps: bool = False
    last_time: float = np.inf


class Survey(NamedTuple):
    files: dict[int, Verdict]  # By their numbers
    is_by_tag: bool = False


def survey_of(reader: JobReader, seen: Seen | None, is_wanted: Callable[[], bool]) -> Survey:
    """`reader` and `seen` are used up."""
    files, order = {}, TagOrder()
    for (number, file), tables in itertools.groupby(reader, lambda _: reader.file):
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
        if doubt and not doubt.is_another_source:
            raise ValueError(doubt.message)
        files[number] = Verdict(doubt is not None, overlaps and not doubt, last_time)
    return Survey(files, order.is_by_tag)
