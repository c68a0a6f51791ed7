"""The warning that names a log's wrong dates."""

import numpy as np
import pyarrow as pa
import pytest
from helpers import DATA, command
from logs_helpers import column, reader_of

from streamlwr.adapters.logs.clock import Clock
from streamlwr.adapters.logs.findings import Findings
from streamlwr.numeric.timeline import LASTING_ROWS

START, DAY = 1.7e9, 86_400.0
TIMES = START + 3600.0 * np.arange(300)


def problems_of(times, size):
    clock = Clock(findings := Findings(), None, False)
    for at in range(0, len(times), size):
        clock.seconds(times[at : at + size], "when", pa.timestamp("s"))
    return findings.problems


def test_a_replay_names_the_rows_of_a_logger_that_rebooted():
    result = command("replay", DATA / "logs" / "reboot_1970.jsonl", "--target", "ENERGY.Power")
    assert result.exit_code == 0
    told = " ".join(result.output.split())
    assert float(told.split("coverage streamlwr ")[1].split()[0]) < 0.09  # The RMSE
    assert "9 rows have a wrong date in 'Time'" in told
    assert "row 201 (1970-01-01), 202 (1970-01-01), 203 (1970-01-01), 701 (1970-01-01)" in told


@pytest.mark.parametrize("size", [1, 7, 1000])
@pytest.mark.parametrize(("wrong", "day"), [(0.0, "1970-01-01"), (4.1e9, "2099-12-03")])
@pytest.mark.parametrize("count", [2, LASTING_ROWS - 1])
def test_wrong_dates_are_counted_however_the_log_is_cut(count, wrong, day, size):
    times = TIMES.copy()
    times[100 : 100 + count] = times[200] = wrong
    (problem,) = problems_of(times, size)
    assert problem.startswith(f"{count + 1} rows have a wrong date")
    assert f"row 101 ({day}), 102 ({day})" in problem


def test_rows_without_a_time_keep_their_numbers():
    times = [None, *TIMES[:50], 0.0, *TIMES[50:]]
    reader = reader_of(pa.table({"when": times, "y": [1.0] * len(times)}), time="when")
    assert len(column(reader, "y")) == len(times)
    assert reader.log.problems[1].endswith("row 52 (0 s)")


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize(
    "kind", ["gap", "set back", "late row", "by tag", "shuffled", "two clocks"]
)
def test_dates_that_may_be_right_are_not_called_wrong(rng, kind, size):
    rows = np.arange(len(TIMES))
    times = {
        "gap": TIMES + 400 * DAY * (rows >= 100),
        "set back": TIMES - 400 * DAY * ((rows >= 100) & (rows < 100 + LASTING_ROWS)),
        "late row": np.insert(TIMES, 250, TIMES[10]),
        "by tag": np.concatenate([TIMES, TIMES[::49], TIMES]),
        "shuffled": rng.permutation(TIMES),
        "two clocks": START + rows + 7200 * (rows % 10 == 0),
    }
    assert problems_of(times[kind], size) == []
