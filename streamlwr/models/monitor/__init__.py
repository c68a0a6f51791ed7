"""Watching a target, or a whole plant, for lasting departures from what is normal."""

from .base import Watcher
from .events import Event, Spell
from .limits import SILENT_PAUSES
from .monitor import Monitor
from .period import LEAST_LABELS
from .plant.monitor import PlantMonitor

__all__ = ["LEAST_LABELS", "SILENT_PAUSES", "Event", "Monitor", "PlantMonitor", "Spell", "Watcher"]
