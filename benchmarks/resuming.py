"""What it costs to know the rows that were read. Run: python benchmarks/resuming.py [NAME...]"""

import sys
import time

import numpy as np
import pyarrow as pa

from streamlwr.adapters.replaying.seen.seen import Seen

LOGS = {  # Their rows, and the steps between their times
    "even": (10**7, lambda rng, n: np.ones(n)),
    "uneven": (10**6, lambda rng, n: rng.integers(500, 1500, n) / 1000),
    "tied": (10**6, lambda rng, n: 60.0 * (np.arange(n) % 2 == 0)),
}


def sifted(state, steps, rows):
    """With the microseconds of CPU that a row took."""
    seen, rng, now, began = Seen(state), np.random.default_rng(0), 1.7e9, time.process_time()
    seen.begin("log", None)
    for start in range(0, rows, 8192):
        t = now + np.cumsum(steps(rng, n := min(8192, rows - start)))
        seen.sift(pa.table({"t": t} | {name: rng.random(n) for name in ("x:a", "x:b", "y:y")}))
        now = t[-1]
    assert seen.end() is None
    return seen, 1e6 * (time.process_time() - began) / rows


def main(names):
    print("Labelled rows; MB saved; microseconds for a new row, and for an old one")
    for name in names or LOGS:
        rows, steps = LOGS[name]
        first, new = sifted({}, steps, rows)
        again, old = sifted(state := first.state(), steps, rows)
        assert again.skipped == rows
        size = sum(table.nbytes for table in state.values()) / 1e6
        print(f"{name:8}{rows:12,}{size:8.1f}{new:8.1f}{old:8.1f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
