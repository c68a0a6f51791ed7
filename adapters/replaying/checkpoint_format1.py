"""Opening the checkpoints of format 1."""

import ast
import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from streamlwr.saving import container

from ..logs.names import listed
from ..logs.options import TextOptions
from .columns import ByColumn, columns_of
from .fleet import Fleet
from .job import Job, options_set
from .models import model_from_bytes
from .prequential import Progress
from .saved import Saved, template_of


def migrate(
    header: dict[str, Any], parts: Iterable[tuple[str, Any]], job: Job, start: Saved
) -> tuple[Saved, list[str], Counter[str]]:
    """What it holds; how this run differs from its own, but for log and model; and its tally."""
    identity, start_model = header["identity"], start.models[0]
    template = template_of(start_model)
    schedule = job.schedule(template.confidence_level, learns=True, is_live=False)
    fleet, progress = Fleet(template), {}
    tally = Counter(distrusted=header["counts"][3])
    files = (part.tobytes() for _, part in parts)
    for key in header["keys"]:
        model = model_from_bytes(packed := next(files), template)
        fleet.store(key, packed)
        progress[key] = _progress(next(files), by_time=identity["delay"][1])
        before = start_model.get(key, template) if isinstance(start_model, Fleet) else template
        tally["learned"] += model.n_learned - before.n_learned
    later = (job.horizon, job.labels, job.long)
    alike = {
        "target": [identity["target"]] == job.target,
        "list of features": identity["list of features"] == (job.features and sorted(job.features)),
        "time": identity["time"] == job.time,
        "key": identity["key"] == job.key,
        "delay": identity["delay"][:2] == [schedule.delay, schedule.by_time] and not any(later),
        "way of reading text": _split(_options_in(identity["way of reading text"]))
        == _split(job.text),
    }
    held = Saved([fleet if identity["key"] else fleet[None]], None, [progress])
    return held, [name for name, agrees in alike.items() if not agrees], tally


def results_today(results: ByColumn) -> ByColumn:
    """Format 1 scored every row that had a target."""
    if "scored" in results:
        return results
    scored = ~np.isnan(results["y"])
    return results | {"scored": 1.0 * scored, "left_out": 0.0 * scored}


def _progress(data: bytes, by_time: bool) -> Progress:
    header, parts = container.from_bytes(data, "progress")
    (clock, labels, total, last), waiting = header["counts"], None
    for _, part in parts:
        table = pa.ipc.open_stream(part.tobytes()).read_all()
        waiting = columns_of(table) | {"left_out": np.zeros(len(table))}
    rows, time = (0, clock) if by_time else (int(max(clock, 0)), -math.inf)
    return Progress(rows, time, labels, total, last if labels else math.nan, waiting)


def _options_in(text: str) -> dict[str, Any]:
    """From the `repr` of the text options."""
    call: Any = ast.parse(text, mode="eval").body
    return options_set(TextOptions(**{k.arg: ast.literal_eval(k.value) for k in call.keywords}))


def _split(options: dict[str, Any]) -> dict[str, Any]:
    """Format 1 knew no unit of time, and took a bare number for seconds."""
    kept = {name: value for name, value in options.items() if (name, value) != ("time_unit", "s")}
    return {name: listed(v) if isinstance(v, list) else v for name, v in kept.items()}
