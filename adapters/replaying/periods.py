"""A baseline's totals by period, beside what was measured."""

import logging
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamlwr.models.baseline import Baseline, empty_baseline
from streamlwr.models.local import BayesianLWR
from streamlwr.numeric.jit import Floats, Ints

from .columns import ByColumn, columns_of, places_by_key
from .fleet import Fleet
from .models import Model, model_to_bytes
from .saved import template_of

UNITS = {"hour": "h", "day": "D", "week": "D", "month": "M", "year": "Y", "all": None}
KEPT = ("t", "key", "y", "scored", "prediction", "scale", "mean_scale")


def frozen(held: Model | Fleet) -> Model | Fleet:
    """The baseline of a model, or of each key's. A key with too few rows is left out."""
    model = template_of(held)
    if isinstance(model, Baseline):
        return held
    assert isinstance(model, BayesianLWR)
    if not isinstance(held, Fleet):
        return model.baseline()
    fleet = Fleet(empty_baseline(model))
    for key, own in held.items():
        try:
            fleet.store(key, model_to_bytes(template_of(frozen(own))))
        except ValueError as error:
            logging.getLogger("streamlwr").info("For %r, %s.", key, error)
    return fleet


class Periods:
    """Gathers one target's results. Periods are cut in the `zone`, or else in the times' own."""

    def __init__(self, period: str, time_kind: pa.DataType | None, zone: str | None) -> None:
        if UNITS[period] and not (time_kind is not None and pa.types.is_timestamp(time_kind)):
            raise ValueError(
                f"--total {period} needs a time that is a date: give --time, or else --total all"
            )
        own = getattr(time_kind, "tz", None)
        self._period, self._zone, self._tables = period, own and (zone or own), list[pa.Table]()

    def add(self, results: ByColumn) -> None:
        if len(results["prediction"]):
            table = pa.table({name: results[name] for name in KEPT if name in results})
            self._tables.append(table.filter(np.isfinite(results["prediction"])))

    def totals(self, held: Model | Fleet, level: float) -> list[dict[str, Any]]:
        """For each key, its periods in order and then all of them together."""
        if not sum(map(len, self._tables)):
            return []
        rows, found = columns_of(pa.concat_tables(self._tables)), []
        is_fleet, everything = isinstance(held, Fleet), np.arange(len(rows["t"]))
        for key, places in (places_by_key(rows["key"]) if is_fleet else {None: everything}).items():
            baseline = held[key] if isinstance(held, Fleet) else held
            assert isinstance(baseline, Baseline)
            for period, at in (self._groups(rows["t"], places) | {"all": places}).items():
                found.append({"key": key, "period": period} | _total(baseline, rows, at, level))
        return found

    def _groups(self, times: Floats, places: Ints) -> dict[str, Ints]:
        if not (unit := UNITS[self._period]):
            return {}
        places = places[np.isfinite(times[places])]
        moments = pa.array((times[places] * 1e6).round().astype(np.int64))
        local = pc.local_timestamp(moments.cast(pa.timestamp("us", self._zone)))
        starts = local.to_numpy().astype(f"M8[{unit}]")
        if self._period == "week":
            starts = np.busday_offset(starts, 0, "backward", "Mon")
        order = np.argsort(starts, kind="stable")
        names, firsts = np.unique(starts[order], return_index=True)
        return dict(zip(map(str, names), np.split(places[order], firsts[1:])))


def _total(baseline: Baseline, rows: ByColumn, at: Ints, level: float) -> dict[str, Any]:
    """Where there are targets, only the rows that have a sound one count, on both sides."""
    is_scored = rows["scored"][at] == 1
    at = at[is_scored] if is_scored.any() else at
    total = baseline.total_of(
        *(rows[name][at] for name in ("prediction", "scale", "mean_scale", "t"))
    )
    margin, actual = total.interval(level).upper - total.mu, float(rows["y"][at].sum())
    difference = actual - total.mu
    measured = {"actual": actual, "difference": difference}
    measured |= {"lower": difference - margin, "upper": difference + margin}
    expected = {"rows": len(at), "expected": total.mu, "margin": margin}
    return expected | (measured if is_scored.any() else dict.fromkeys(measured))
