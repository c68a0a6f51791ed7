"""One self-contained page that says whether to trust the model."""

import functools
from collections.abc import Sequence
from importlib import resources
from typing import Any

import numpy as np

from streamlwr.extras import require
from streamlwr.inputs.batch import Batch
from streamlwr.models.monitor import Monitor

from ..logs.roles import Roles, RowReader
from ..replaying.fleet import Fleet, Key
from ..replaying.job import Job
from ..replaying.models import Model, regressor_of
from ..replaying.saved import template_of
from ..replaying.scores import ROWS, SCORED, Summary
from . import verdicts
from .changes import Changes, changes_in, excursions_in
from .effects import Effect, effects, responses, unknown_share
from .plant import PlantReport
from .problems import lasting, problems_of, settings_of, unit_for
from .sample import batch_in
from .statistics import LEVELS, SHOWN_EVENTS, Statistics, spans_of
from .verdicts import Part, Verdict

SHOWN_KEYS, SHOWN_FEATURES, SHOWN_RESPONSES = 2000, 40, 12
SAMPLED_MODELS = 6


class Report(Statistics):
    """One target's part of the page."""

    def __init__(self, reader: RowReader, roles: Roles, is_new: bool) -> None:
        super().__init__(is_new)
        self.reader, self.roles = reader, roles

    def section(self, summary: Summary, job: Job) -> dict[str, Any]:
        """What the template shows."""
        assert summary.model is not None
        self.settle()
        held, is_monitor = summary.model, summary.events is not None
        batches = {key: batch_in(own.rows.table()) for key, own in self.followed.items()}
        changes: dict[Key, Changes] = {}
        for key, own in () if is_monitor else self.followed.items():
            changes |= {key: found} if (found := changes_in(own.labels.table())) else {}
        events = summary.events or [
            event._asdict() | {"key": key, "causes": []}
            for key, found in changes.items()
            for event in found.events
        ]
        changed = {key for key, found in changes.items() if found.is_changed}
        keys = verdicts.key_rows(self.by_key, summary, changed | {event["key"] for event in events})

        # The charts are of one key: that with the largest event, or else the weakest.
        by_size = verdicts.largest_first(events)
        candidates = [*(event["key"] for event in by_size), *(row["name"] for row in keys)]
        key = next((key for key in candidates if key in self.followed), None)
        sampled = list(dict.fromkeys([key, *batches]))[:SAMPLED_MODELS] if batches else []
        models = {key: _model_of(held, key) for key in sampled}
        model = models.get(key, template_of(held))
        found_effects = effects((regressor_of(models[key]), batches[key]) for key in sampled)
        watched = model.watching_from if isinstance(model, Monitor) else None
        watched = changes[key].first_row if key in changes else watched

        parts = verdicts.parts_of(self.scores.table(), summary.confidence_level)
        if is_monitor:
            judged = self._judge_monitor(summary, model, batches.get(key))
        else:
            judged = self._judge(summary, parts, changes, keys)
        if batches and not summary.baselines and model.n_learned:
            share = unknown_share(regressor_of(model), batches[key])
            judged += verdicts.on_inputs(share, "so its predictions there are guesses")
        spans = spans_of(watched, events, summary, key)
        return {
            "summary": summary,
            "roles": self.roles,
            "is_monitor": is_monitor,
            "plant": None,
            "verdicts": judged,
            "grade": verdicts.worst(judged),
            "headline": verdicts.headline(judged, is_monitor),
            "key": key,
            "charts": self._charts(summary, key, changes.get(key), spans, parts[1])
            if batches
            else {},
            "run_length": self.followed[key].trace.length if batches else 1,
            "parts": parts,
            "events": events[-SHOWN_EVENTS:],
            "excursions": excursions_in(batches[key], watched)[:SHOWN_FEATURES] if watched else [],
            "ranges": self.extremes,
            "effects": found_effects[:SHOWN_FEATURES],
            "responses": self._responses(model, found_effects, summary),
            # One row this far out is to be expected in a log of this length.
            "surprises": [row for row in self.surprises if row["surprise"] * summary.scored < 1],
            "problems": problems_of(self, summary, self.reader.is_dated, has_target=True),
            "settings": settings_of(job, template_of(held), summary),
            "keys": [row | {"rows": int(row["totals"][ROWS])} for row in keys[:SHOWN_KEYS]],
        }

    def _judge(
        self, summary: Summary, parts: Any, changes: dict[Key, Changes], keys: list[dict[str, Any]]
    ) -> list[Verdict]:
        if summary.coverage is None:
            return [Verdict(verdicts.DOUBTFUL, "Skill", "No row could be scored.")]
        return [
            verdicts.on_skill(summary, self.scores.table()),
            verdicts.on_chances(*parts)
            if summary.family == "binary"
            else verdicts.on_coverage(summary, *parts),
            verdicts.on_changes(changes, summary, self.scores.table()),
            *([verdicts.on_keys(keys)] if summary.keys else []),
        ]

    def _judge_monitor(self, summary: Summary, model: Model, batch: Batch | None) -> list[Verdict]:
        unfamiliar = sum(spell["rows"] for spell in summary.unfamiliar or ())
        share = min(unfamiliar / max(self.labelled, 1), 1.0)
        judged = [verdicts.on_events(summary), *verdicts.on_silence(summary)]
        judged += verdicts.on_inputs(share, "which learned them and could see no fault there")
        if isinstance(model, Monitor) and model.usual_error and batch and batch.numbers is not None:
            is_normal = (batch.numbers < (model.watching_from or 0)) & ~np.isnan(batch.targets)
            if np.count_nonzero(is_normal) >= verdicts.LEAST_SCORED:
                judged.append(verdicts.on_reference(model.usual_error, batch.targets[is_normal]))
        return judged

    def _charts(
        self,
        summary: Summary,
        key: Key,
        frozen: Changes | None,
        spans: list[Any],
        across: list[Part],
    ) -> dict[str, str]:
        from . import charts

        own, is_dated, level = self.followed[key], self.reader.is_dated, summary.confidence_level
        whole = own.trace.means()
        drawn = None if summary.family == "binary" else level
        pictures = {"whole": charts.band(whole, is_dated, drawn)}
        if own.trace.length > 1:
            pictures["recent"] = charts.band(own.recent, is_dated, drawn)
        if scored := self.errors.sums[SCORED].sum():
            shaded, is_skewed = own.within(spans), bool(summary.family)
            pictures["signed"] = charts.signed_error(whole, is_dated, frozen, shaded, is_skewed)
        if scored and summary.events is None:
            pictures["errors"] = charts.rolling_error(self.errors, bool(summary.baselines))
            if summary.family == "binary":
                points = [part.predicted for part in across], [part.actual for part in across]
                pictures["coverage"] = charts.calibration(*points)
            else:
                pictures["coverage"] = charts.calibration(LEVELS, self.covered / scored)
        return pictures

    def _responses(
        self, model: Model, found: list[Effect], summary: Summary
    ) -> list[dict[str, Any]]:
        from . import charts

        names = [effect.name for effect in found if effect.slopes][:SHOWN_RESPONSES]
        shown, is_dated = [], self.reader.is_dated
        for name, response in responses(regressor_of(model), names).items():
            bare = "units of time" if summary.time else "rows"
            unit = unit_for(response.settling_time / 2) if is_dated else (bare, 1.0)
            dead_time = lasting(response.dead_time, is_dated) + ("" if is_dated else f" {bare}")
            low, high = response.lower[-1], response.upper[-1]
            if low * high <= 0:  # An effect that may be none has no dead time to show.
                response = response._replace(dead_time=0.0)
            shown.append(
                {"name": name, "gain": response.gain, "low": low, "high": high}
                | {"dead_time": dead_time if response.dead_time else None}
                | {"is_clear": low * high > 0, "chart": charts.response(response, *unit)}
            )
        return shown


AnyReport = Report | PlantReport


def report_for(reader: RowReader, roles: Roles, is_new: bool, is_plant: bool) -> AnyReport:
    require("matplotlib", "plot")
    require("jinja2", "plot")
    return PlantReport(reader, roles) if is_plant else Report(reader, roles, is_new)


def render(reports: Sequence[AnyReport], summaries: Sequence[Summary], job: Job) -> str:
    """The page, with a section for each target."""
    page: str = _template().render(
        sections=[report.section(summary, job) for report, summary in zip(reports, summaries)],
        files=[file.name for file in reports[0].reader.log.files],
    )
    return page


@functools.cache
def _template() -> Any:
    jinja = require("jinja2", "plot")
    environment = jinja.Environment(autoescape=True, undefined=jinja.StrictUndefined)
    environment.filters |= {"number": verdicts.number, "percent": _percent, "count": _count}
    text = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    return environment.from_string(text)


def _model_of(held: Model | Fleet, key: Key) -> Model:
    return held.get(key, held.template) if isinstance(held, Fleet) else held


def _count(value: float) -> str:
    return f"{int(value):,}"


def _percent(value: float | None) -> str:
    return "–" if value is None else f"{value:.1%}"
