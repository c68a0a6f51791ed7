"""The flags of `streamlwr monitor`, and the monitors that they start from."""

import datetime as dt
from dataclasses import dataclass
from typing import Annotated, Any

from streamlwr.models.local import BayesianLWR
from streamlwr.models.monitor import Monitor

from ..replaying.fleet import Fleet
from ..replaying.models import Model, model_to_bytes
from ..replaying.saved import Saved, template_of
from ..replaying.setup import check_parameters
from .flags import option

WATCHING = "Monitoring"


@dataclass
class MonitorFlags:
    normal_until: Annotated[
        str | None, option("The log is healthy before this.", "2024-03-01|5000", WATCHING)
    ] = None
    rows_per_false_event: Annotated[
        float | None, option("On healthy data. Default: 10000.", "N", WATCHING)
    ] = None

    def watching(self, start: Saved) -> Saved:
        """Saved monitors as they are; or else a new one around each model."""
        given: dict[str, Any] = {n: value for n, value in vars(self).items() if value is not None}
        if self.normal_until is not None:
            given["normal_until"] = _rows_or_time(self.normal_until)
        if isinstance(template_of(start.models[0]), Monitor):
            check_parameters(start, given)
        elif self.normal_until is None:
            raise ValueError("say how much of the log is healthy, with --normal-until TIME or ROWS")
        else:
            start.models, start.path = [_around(held, given) for held in start.models], None
        return start


def _around(held: Model | Fleet, parameters: dict[str, Any]) -> Any:
    if not isinstance(held, Fleet):
        assert isinstance(held, BayesianLWR)
        return Monitor(held, **parameters)
    fleet = Fleet(_around(held.template, parameters))
    for key, model in held.items():
        fleet.store(key, model_to_bytes(_around(model, parameters)))
    return fleet


def _rows_or_time(text: str) -> int | dt.datetime:
    try:
        return int(text) if text.strip().isdigit() else dt.datetime.fromisoformat(text.strip())
    except ValueError:
        raise ValueError(
            f"--normal-until must be a number of rows, or like 2024-03-01T06:00: not {text!r}"
        ) from None
