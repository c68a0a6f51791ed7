"""Watching a target for lasting departures from its normal relation to the inputs."""

from .events import Event, Spell
from .monitor import Monitor
from .normal import LEAST_LABELS

__all__ = ["LEAST_LABELS", "Event", "Monitor", "Spell"]
