"""Saying what a saved file holds."""

import datetime as dt
import shlex
from pathlib import Path
from typing import Any

from streamlwr.models.basis import BasisRegression
from streamlwr.models.local import BayesianLWR
from streamlwr.models.monitor import Watcher
from streamlwr.saving import container

from ..replaying import checkpoint, fleet
from ..replaying.fleet import Fleet, Key
from ..replaying.lengths import spelled
from ..replaying.models import KINDS, Model, parameters_set
from ..replaying.prequential import Progress
from ..replaying.saved import SEVERAL, Saved, pending_in, template_of
from ..replaying.seen.seen import Seen
from .terminal import printable

SHOWN_KEYS = 10


def described(path: Path) -> dict[str, Any]:
    """What `inspect --json` prints."""
    others = checkpoint.KIND, BasisRegression.__name__
    contents = container.read(path, *KINDS, fleet.KIND, SEVERAL, *others)
    header = contents.header
    found = {"kind": header["kind"], "format": header.get("format", container.VERSION)}
    if header["kind"] == checkpoint.KIND:
        digests = "log", checkpoint.START
        return found | {k: v for k, v in header["identity"].items() if v and k not in digests}
    if header["kind"] not in (*KINDS, fleet.KIND, SEVERAL):
        return found | {"parameters": header["parameters"]}
    saved = Saved.from_contents(contents)
    found["parameters"] = _set_parameters(template_of(saved.models[0]))
    found["job"] = saved.job and vars(saved.job)
    if saved.job:
        found["flags"] = shlex.join(word for flag in saved.job.flags() for word in flag)
        found["clock"] = saved.job.time or "the row number"
        found["rows_read"] = Seen(saved.feed).total
    each = list(map(_learning, saved.models, saved.progress))
    if saved.job and len(each) > 1:
        return found | {"targets": dict(zip(saved.job.target or (), each))}
    return found | each[0]


def as_text(found: dict[str, Any], indent: str = "") -> str:
    lines = []
    for name, value in found.items():
        if name == "targets":
            lines += [f"target {printable(t)}:\n{as_text(own, '  ')}" for t, own in value.items()]
        elif name != "job" or value is None:  # The flags say what a job is.
            lines.append(printable(f"{indent}{name.replace('_', ' ')}: {_words(value)}"))
    return "\n".join(lines)


def _words(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}={item}" for name, item in value.items()) or "the defaults"
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    return f"{value:,}" if isinstance(value, int) else "none" if value is None else str(value)


def _set_parameters(model: Model) -> dict[str, Any]:
    return {
        name: spelled(value) if isinstance(value, dt.timedelta) else value
        for name, value in parameters_set(model).items()
    }


def _learning(held: Model | Fleet, progress: dict[Key, Progress]) -> dict[str, Any]:
    features: dict[str, None] = {}
    counts = {"learned": 0, "distrusted": 0, "pending": pending_in(progress)}
    for model in held.values() if isinstance(held, Fleet) else [held]:
        features |= dict.fromkeys(map(str, model.features))
        counts["learned"] += model.n_learned
        counts["distrusted"] += model.n_distrusted
        if isinstance(model, Watcher):
            counts["events"] = counts.get("events", 0) + len(model.events)
            counts["open_events"] = counts.get("open_events", 0) + model.alarm
    found = {"features": list(features), **counts}
    if isinstance(held, BayesianLWR) and len(held.regimes) > 1:
        found["regimes"] = list(map(str, held.regimes))
    if isinstance(held, Fleet):
        return found | {"keys": len(held), "first_keys": list(held)[:SHOWN_KEYS]}
    return found
