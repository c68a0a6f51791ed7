"""The known values of a monitor's inputs, where its other features are sensors."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field

from ...inputs.schema import Features, values_of

Bounds = dict[tuple[Hashable, str | None], tuple[float, float]]  # A category has bounds of its own.


@dataclass
class Ranges:
    """A fault makes sensors look new too, so only the inputs may excuse a label from the watch."""

    sensors: tuple[Hashable, ...]
    known: Bounds = field(default_factory=dict)
    taught: Bounds = field(default_factory=dict)  # With the course that is under way

    def are_left_by(self, x: Features) -> bool:
        return self._with(self.known, x) != self.known

    def teach(self, x: Features) -> None:
        self.taught = self._with(self.taught, x)

    def accept(self) -> None:
        self.known = self.taught

    def _with(self, bounds: Bounds, x: Features) -> Bounds:
        wider = dict(bounds)
        for name, value in values_of({n: v for n, v in x.items() if n not in self.sensors}).items():
            key, number = (
                ((name, str(value)), 0.0) if isinstance(value, str) else ((name, None), value)
            )
            if not math.isnan(number):
                low, high = wider.get(key, (number, number))
                wider[key] = min(low, number), max(high, number)
        return wider
