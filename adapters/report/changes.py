"""Whether the relation, or the inputs, changed in the course of the log.

A model that follows drift hides both, so a monitor goes over a sample of the labelled rows.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamlwr.inputs.batch import Action, Batch, Text
from streamlwr.models.monitor import LEAST_LABELS, Event, Monitor
from streamlwr.numeric.jit import Floats

from .sample import batch_in

NORMAL_SHARE = 1 / 4  # Of the labels
LOGS_PER_FALSE_EVENT = 100
GROWN_ERROR = 2.0  # Errors that grow so much show a change that has no one direction.
RANGE_MARGIN, LEAST_SHARE = 0.1, 0.01  # Of an input's known range, and of the rows beyond that


class Changes(NamedTuple):
    """A model of the first labels, against the later ones."""

    first_row: int  # That was watched
    events: list[Event]
    rows: Floats
    errors: Floats
    growth: float  # The median error of the last labels, over that of the last normal ones
    usual_error: float

    @property
    def is_changed(self) -> bool:
        return bool(self.events) or self.growth > GROWN_ERROR


class Excursion(NamedTuple):
    """An input that left its known range."""

    name: Hashable
    known: Sequence[float]  # Empty for a category
    later: Sequence[float | str]
    share: float  # Of the later rows
    first_row: int


def changes_in(labels: pa.Table) -> Changes | None:
    """None if there are too few labels to tell."""
    batch = batch_in(labels)
    rows = np.flatnonzero(~np.isnan(batch.targets))
    if len(rows) < 2 * LEAST_LABELS:
        return None
    normal = max(int(NORMAL_SHARE * len(rows)), LEAST_LABELS)
    monitor = Monitor(None, normal, LOGS_PER_FALSE_EVENT * len(rows))
    actions = np.tile([Action.PREDICT, Action.LEARN], len(rows))
    errors = batch.targets[rows] - monitor.prequential(batch, np.repeat(rows, 2), actions).mu
    errors[:1] = np.nan
    early, late = (np.median(np.abs(e)) for e in (errors[normal // 2 : normal], errors[-normal:]))
    growth = float(late / max(early, 0.01 * np.std(batch.targets[rows]), 1e-300))
    first, numbers = monitor.watching_from or 0, labels["row"].to_numpy()[rows]
    return Changes(first, monitor.events, numbers, errors, growth, monitor.usual_error or 0.0)


def excursions_in(batch: Batch, first_row: int) -> list[Excursion]:
    """The inputs that from `first_row` on were outside what came before, the most often first."""
    assert batch.numbers is not None
    found, is_later = [], batch.numbers >= first_row
    for name, values in batch.features.items():
        if isinstance(values, Text):
            is_out = (values.codes >= 0) & ~np.isin(values.codes, values.codes[~is_later])
            known, later = [], [values.categories[code] for code in np.unique(values.codes[is_out])]
        elif np.isnan(values[~is_later]).all() or np.isnan(values[is_later]).all():
            continue
        else:
            known, later = (
                [np.nanmin(v), np.nanmax(v)] for v in (values[~is_later], values[is_later])
            )
            margin = RANGE_MARGIN * (known[1] - known[0])
            is_out = (values < known[0] - margin) | (values > known[1] + margin)
        if is_out.any() and (share := is_out.sum() / is_later.sum()) >= LEAST_SHARE:
            found.append(Excursion(name, known, later, share, int(batch.numbers[is_out.argmax()])))
    return sorted(found, key=lambda excursion: -excursion.share)
