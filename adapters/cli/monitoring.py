"""The flags of `streamlwr monitor`, and the monitors that they start from."""

import datetime as dt
from dataclasses import dataclass
from typing import Annotated, Any

from streamlwr.models.local import BayesianLWR
from streamlwr.models.monitor import Monitor, PlantMonitor, Watcher

from ..logs.names import listed
from ..replaying.fleet import Fleet
from ..replaying.models import Model, model_to_bytes, parameters_set
from ..replaying.saved import Saved, template_of
from ..replaying.setup import check_parameters, is_trained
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
    inputs: Annotated[
        list[str] | None,
        option("With no --target: set points, loads and weather, not watched.", "A,B", WATCHING),
    ] = None

    def watching(self, start: Saved, has_target: bool) -> Saved:
        """Saved monitors as they are; or else a new one around each model, or for the plant."""
        given: dict[str, Any] = {n: value for n, value in vars(self).items() if value is not None}
        if self.normal_until is not None:
            given["normal_until"] = _rows_or_time(self.normal_until)
        template = template_of(start.models[0])
        is_spoken_for = has_target or start.job or is_trained(start.models[0])
        is_plant = isinstance(template, PlantMonitor) or not (
            is_spoken_for or isinstance(template, Monitor)
        )
        if self.inputs is not None:
            given["inputs"] = tuple(listed(self.inputs))
            if not is_plant:
                raise ValueError("--inputs is for a whole plant. A target's inputs are --features")
        if isinstance(template, Watcher):
            check_parameters(start, given)
        elif self.normal_until is None:
            raise ValueError("say how much of the log is healthy, with --normal-until TIME or ROWS")
        elif not is_plant:
            start.models, start.path = [_around(held, given) for held in start.models], None
        elif parameters := parameters_set(template):
            raise ValueError(
                f"a whole plant's monitor has no {', '.join(parameters)}: give --target"
            )
        else:
            start = Saved([PlantMonitor(**given)])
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
