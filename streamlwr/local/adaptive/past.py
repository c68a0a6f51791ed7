"""Reading the inputs' history from Python, and short histories that stand in for it."""

import numpy as np

from ...numeric.jit import Floats, Ints
from ...numeric.pinning import copied
from ...numeric.timeline import LASTING_ROWS
from .dynamics.history import MOST_ROWS, RINGS, STEP_SAMPLES, History


def search_ring(ring: Floats, count: int, times: Floats | float) -> Ints:
    """How many of the `count` entries that a ring of times has had came before each time."""
    if count <= len(ring):
        return np.asarray(ring[:count].searchsorted(times))
    # Rows with wrong dates may have overwritten the oldest few.
    oldest, head = count - len(ring) + LASTING_ROWS, count % len(ring)
    start = oldest % len(ring)
    if start <= head:
        return np.asarray(oldest + ring[start:head].searchsorted(times))
    return np.asarray(oldest + ring[start:].searchsorted(times) + ring[:head].searchsorted(times))


def span_of(history: History) -> tuple[float, float]:
    """The times of its oldest row and its latest."""
    rows, mask = history.clock["rows"].item(), len(history.times) - 1
    oldest = rows - MOST_ROWS + LASTING_ROWS if rows > MOST_ROWS else 0
    return history.times.item(oldest & mask), history.times.item((rows - 1) & mask)


def slots_at(history: History, times: Floats) -> Ints:
    """Of the rows that stood at these times."""
    later = search_ring(history.times, history.clock["rows"].item(), np.nextafter(times, np.inf))
    return np.asarray(np.maximum(later - 1, 0) % len(history.times))


def means_between(history: History, edges: Floats) -> Floats:
    """[..., window, input], for times that rise along the last axis."""
    rows = history.clock["rows"].item()
    slots = np.minimum(search_ring(history.times, rows, edges), rows - 1) % len(history.times)
    leads, values = (edges - history.times[slots])[..., None], history.values[slots]
    integrals = history.integrals[slots] + leads * (values - history.origins)
    areas = integrals[..., 1:, :] - integrals[..., :-1, :]
    lengths = (edges[..., 1:] - edges[..., :-1])[..., None]
    return np.asarray(history.origins + areas / np.where(lengths, lengths, 1.0))


def excerpt(history: History, first: int, room: int) -> History:
    """A copy from the row `first` on, with room for more. Rows are numbered anew."""
    rows = history.clock["rows"].item()
    first = max(first - first % STEP_SAMPLES, rows - MOST_ROWS + LASTING_ROWS, 0)
    length = min(1 << (rows - first + room).bit_length(), MOST_ROWS)
    slots = np.arange(first, first + length) % len(history.times)
    rings = {name: getattr(history, name).take(slots, axis=0) for name in RINGS}
    rest = {name: copied(part) for name, part in history._asdict().items() if name not in RINGS}
    rest["clock"]["rows"] = rows - first
    return History(**rings, **rest)
