"""The outside world: logs, replay, fleets, the report and the command line."""

from .logs.options import TextOptions
from .logs.stream import iter_arrow
from .replaying.fleet import Fleet
from .replaying.run import replay
from .replaying.scores import Summary

__all__ = ["Fleet", "Summary", "TextOptions", "iter_arrow", "replay"]
