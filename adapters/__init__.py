"""The outside world: logs, replay, fleets, the report and the command line."""

from .logs.roles import iter_arrow
from .logs.text import TextOptions
from .replaying.fleet import Fleet
from .replaying.run import replay
from .replaying.scores import Summary

__all__ = ["Fleet", "Summary", "TextOptions", "iter_arrow", "replay"]
