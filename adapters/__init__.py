"""The outside world: logs, replay, fleets, the report and the command line."""

from .fleet import Fleet
from .replaying import replay
from .rows import iter_arrow
from .scores import Summary
from .text import TextOptions

__all__ = ["Fleet", "Summary", "TextOptions", "iter_arrow", "replay"]
