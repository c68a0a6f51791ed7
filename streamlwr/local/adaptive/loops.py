"""Looking for control loops in a regime's labels, as seldom as will do."""

from typing import NamedTuple

import numpy as np

from .dynamics.history import MOST_ROWS, History
from .dynamics.labels import MOST_LABELS, Labels
from .posterior.feedback import Feedback, feedback_in

LOOKS_PER_DOUBLING, LONGEST_WAIT = 16, 256  # The latter in labels
ROW_MARGIN = 1024  # The history's oldest rows are left out, and so many more at a time.


class Look(NamedTuple):
    key: tuple[object, ...]  # What it rests on
    feedback: Feedback


def look_for_loops(history: History, labels: Labels, last: Look | None) -> Look:
    """It goes by a round number of labels, so an answer never depends on earlier questions."""
    count, rows = int(labels.tally["count"][0]), int(history.clock["rows"][0])
    count -= count % min(max(2 ** count.bit_length() // (2 * LOOKS_PER_DOUBLING), 1), LONGEST_WAIT)
    oldest = max((rows - MOST_ROWS) // ROW_MARGIN * ROW_MARGIN + 2 * ROW_MARGIN, 0)
    newest = labels.ring[(count - 1) % len(labels.ring)]
    key = count, oldest, newest.tobytes(), history.origins[history.chosen].tobytes()
    if last and last.key == key:
        return last
    numbers = np.arange(max(count - MOST_LABELS + 2 * LONGEST_WAIT, 0), count)
    used = labels.ring[numbers % len(labels.ring)]
    used = used[used["row"] >= oldest]
    inputs = history.values[used["row"] % len(history.times)][:, history.chosen]
    with np.errstate(all="ignore"):  # What overflows counts as constant.
        return Look(key, feedback_in(inputs, used["target"]))
