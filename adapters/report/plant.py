"""A whole plant's part of the page: when events happened, and which sensors took part."""

import contextlib
from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from streamlwr.models.monitor import PlantMonitor
from streamlwr.numeric.jit import Floats

from ..logs.roles import FEATURE, Roles, RowReader
from ..replaying.fleet import Fleet
from ..replaying.job import Job
from ..replaying.saved import template_of
from ..replaying.scores import Summary
from . import verdicts
from .problems import problems_of, settings_of
from .statistics import SHOWN_EVENTS, TRACED, Followed, Statistics, spans_of
from .verdicts import Verdict

SHOWN_SENSORS, SHOWN_WHEN_HEALTHY, LEADERS = 8, 3, 2  # The last is of each event's causes.


class PlantReport(Statistics):
    sampled_rows = 5000

    def __init__(self, reader: RowReader, roles: Roles) -> None:
        super().__init__(is_new=False)
        self.reader, self.roles = reader, roles

    def add_results(self, results: pa.Table) -> None:
        """The score is traced in a prediction's place."""
        super().add_results(
            results.drop_columns("prediction").append_column("prediction", results["score"])
        )

    def section(self, summary: Summary, job: Job) -> dict[str, Any]:
        """What the template shows."""
        assert summary.model is not None
        self.settle()
        held, events = summary.model, summary.events or []
        by_size = verdicts.largest_first(events)
        keys = [event["key"] for event in by_size if event["key"] in self.followed] or self.followed
        key = next(iter(keys), None)
        monitor = held.get(key, held.template) if isinstance(held, Fleet) else held
        assert isinstance(monitor, PlantMonitor)
        judged = _judged(summary, len(monitor.sensors))
        section: dict[str, Any] = {
            **dict.fromkeys(("excursions", "effects", "responses", "surprises")),
            "summary": summary,
            "roles": self.roles,
            "is_monitor": True,
            "verdicts": judged,
            "grade": verdicts.worst(judged),
            "headline": verdicts.headline(judged, is_monitor=True),
            "key": key,
            "charts": {},
            "plant": {"lanes": {}, "pictures": {}},
            "events": events[-SHOWN_EVENTS:],
            "problems": problems_of(self, summary, self.reader.is_dated, has_target=False),
            "settings": settings_of(job, template_of(held), summary),
        }
        if keys and monitor.sensors:
            spans = self.followed[key].within(spans_of(monitor.watching_from, events, summary, key))
            own = [event for event in by_size if event["key"] == key]
            section |= self._drawn(self.followed[key], monitor, own, spans)
        return section

    def _drawn(
        self, own: Followed, monitor: PlantMonitor, events: list[Any], spans: list[Any]
    ) -> dict[str, Any]:
        from . import charts

        traces = own.trace.means()[[0, 1, TRACED.index("prediction")]]
        sample, is_dated = own.rows.table(), self.reader.is_dated
        axes = [sample[name].to_numpy() for name in ("row", "t")]
        ends = axes[0][0], own.recent[0, -1]
        events = [e for e in events if e["end_row"] is None or e["end_row"] > ends[0]]
        pairs = _beside_expected(sample, monitor)
        leaders = [e["causes"][at] for at in range(LEADERS) for e in events if e["causes"][at:]]
        shown = [name for name in dict.fromkeys(leaders) if name in pairs][:SHOWN_SENSORS]
        shown = shown or sorted(pairs, key=lambda name: -_growth(pairs[name]))[:SHOWN_WHEN_HEALTHY]
        pictures = {
            name: charts.beside_expected(np.vstack([*axes, pairs[name]]), is_dated, spans)
            for name in shown
        }
        return {
            "charts": {"evidence": charts.evidence(traces, is_dated, spans)},
            "run_length": own.trace.length,
            "plant": {"rows": ends, "lanes": _lanes(events, *ends), "pictures": pictures},
        }


def _judged(summary: Summary, sensors: int) -> list[Verdict]:
    judged = [verdicts.on_events(summary)]
    if silent := dict.fromkeys(one["sensor"] for one in summary.silent or ()):
        text = f"These have stopped coming, so they are not watched: {', '.join(silent):.200}."
        judged.append(Verdict(verdicts.DOUBTFUL, "Sensors", text))
    elif sensors:
        text = f"{verdicts.counted(sensors, 'sensor')}, each watched against the rest."
        judged.append(Verdict(verdicts.GOOD, "Sensors", text))
    share = sum(spell["rows"] for spell in summary.unfamiliar or ()) / max(summary.rows, 1)
    return [
        *judged,
        *verdicts.on_inputs(min(share, 1.0), "which could see only gross faults there"),
    ]


def _beside_expected(sample: pa.Table, monitor: PlantMonitor) -> dict[Any, Floats]:
    """[reading or expected, row], for each sensor that has values in the sample."""
    names = [name for name in sample.column_names if name.startswith(FEATURE)]
    rows = sample.select(names).rename_columns([name[len(FEATURE) :] for name in names]).to_pylist()
    pairs: dict[Any, Floats] = defaultdict(lambda: np.full((2, len(rows)), np.nan))
    for at, x in enumerate(rows):
        with contextlib.suppress(ValueError):  # A live run has passed over such a row.
            for name, expected in monitor.expected_one(x).items():
                pairs[name][:, at] = x[name], expected
    return dict(pairs)


def _growth(pair: Floats) -> float:
    """Of a sensor's errors, from the first half of its rows to the second."""
    errors = np.abs(pair[0] - pair[1])[~np.isnan(pair[0])]
    early, late = errors[: len(errors) // 2].sum(), errors[len(errors) // 2 :].sum()
    return float(late / early) if early else 0.0


def _lanes(events: list[Any], first: float, last: float) -> dict[Any, list[Any]]:
    """For each sensor, its events' left edges and widths in percent, and whether it led them."""
    lanes: dict[Any, list[Any]] = {}
    for event in events[:SHOWN_EVENTS]:
        ends = event["start_row"], last if event["end_row"] is None else event["end_row"]
        left, right = np.interp(ends, (first, last), (0, 100)).round(2)
        for name in event["causes"]:
            lanes.setdefault(name, []).append(
                (left, round(right - left, 2), name == event["cause"])
            )
    return lanes
