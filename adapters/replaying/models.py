"""What a run needs of a model. Any class that has it, and is listed in `KINDS`, can be played."""

import inspect
from typing import Any, Protocol, Self

from streamlwr.inputs.batch import Action, Batch
from streamlwr.models.baseline import Baseline
from streamlwr.models.local import BayesianLWR
from streamlwr.models.monitor import Monitor, PlantMonitor
from streamlwr.numeric.jit import Ints
from streamlwr.saving import container


class Model(Protocol):
    """As `BayesianLWR` documents these.

    `prequential` gives a named tuple of arrays with at least mu, lower, upper, surprise and
    suspect. Each further field becomes a column of the run's results.
    """

    KIND: str
    confidence_level: float

    @property
    def features(self) -> tuple[Any, ...]: ...
    @property
    def n_learned(self) -> int: ...
    @property
    def n_distrusted(self) -> int: ...
    @property
    def n_blanked(self) -> int: ...
    def prequential(
        self, batch: Batch, rows: Ints, actions: Ints | Action, level: float | None = None
    ) -> Any: ...
    def clone(self) -> Self: ...
    def take_over(self, other: Self) -> None: ...
    def contents(self) -> container.Contents: ...
    @classmethod
    def from_contents(cls, contents: container.Contents, prior: Any = None) -> Self: ...


KINDS: dict[str, type[Model]] = {
    BayesianLWR.KIND: BayesianLWR,
    Baseline.KIND: Baseline,
    Monitor.KIND: Monitor,
    PlantMonitor.KIND: PlantMonitor,
}
# Measured, with the arrays' spare room: a new model, each column of it, each value in its store and
# history, and the size at which a model stops growing.
NEW_BYTES, COLUMN_BYTES, VALUE_BYTES, GROWN_BYTES = 300_000, 60_000, 190, 300_000_000


def model_to_bytes(model: Model) -> bytes:
    return container.to_bytes(model.contents())


def model_from_bytes(data: bytes, like: Model | None = None) -> Model:
    return model_from_contents(container.from_bytes(data, *KINDS), like)


def model_from_contents(contents: container.Contents, like: Model | None = None) -> Model:
    """Code is never saved, so a custom prior comes from a model `like` this one."""
    return KINDS[contents.header["kind"]].from_contents(contents, getattr(like, "prior", None))


def footprint(model: Model, rows: int) -> int:
    """Roughly the bytes that a model takes in memory, once it has been shown this many rows."""
    columns = len(model.features) + 1
    grown = min(max(rows, model.n_learned) * columns * VALUE_BYTES, GROWN_BYTES)
    return NEW_BYTES + columns * COLUMN_BYTES + grown


def parameters_of(model: Model) -> dict[str, Any]:
    """A monitor's include those of its model."""
    own = {name: getattr(model, name) for name in inspect.signature(type(model)).parameters}
    own |= {"inputs": tuple(own["inputs"])} if "inputs" in own else {}
    own.pop("sensors", None)  # They follow from the job.
    return parameters_of(own.pop("model")) | own if isinstance(model, Monitor) else own


def parameters_set(model: Model) -> dict[str, Any]:
    """Those that differ from the defaults."""
    defaults = parameters_of(type(model)())
    return {name: value for name, value in parameters_of(model).items() if value != defaults[name]}


def regressor_of(model: Model) -> BayesianLWR:
    regressor = model.model if isinstance(model, Monitor) else model
    assert isinstance(regressor, BayesianLWR)
    return regressor
