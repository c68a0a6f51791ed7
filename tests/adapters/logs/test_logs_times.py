"""Times, however they are spelled or counted."""

import datetime as dt
import itertools

import pandas as pd
import pyarrow as pa
import pytest
from helpers import read_arrow, refusal, scores, write_arrow
from logs_helpers import CASES, column, reader_of, written

from streamlwr.adapters.logs import formats

START = dt.datetime(2023, 5, 14, 20)
MOMENTS = [START + dt.timedelta(minutes=50 * i) for i in range(30)]
SECONDS = [moment.replace(tzinfo=dt.UTC).timestamp() for moment in MOMENTS]


def log_of(tmp_path, times, name="when"):
    return written(tmp_path, f"{name}\ty\n" + "".join(f"{time}\t1\n" for time in times))


def steps_in(reader):
    times = column(reader, "t")
    return {round(b - a, 3) for a, b in zip(times, times[1:])}  # noqa: RUF007


@pytest.mark.parametrize(
    "format",
    [
        "%Y-%m-%d %H:%M:%S.%f",
        "%Y-%m-%d %H:%M:%S,000",
        "%Y-%m-%d %H:%M:%S:000",
        "%Y-%m-%dT%H:%M:%S.000000000Z",
        "%Y-%m-%d_%H-%M-%S",
        "%Y-%m-%d-%H.%M.%S.%f",
        "%Y.%m.%d %H:%M UTC",
        "%Y-%m-%d %H:%M:%S +0000 UTC",
        "%Y%m%dT%H%M%SZ",
        "%Y%m%d_%H%M",
        "%Y%m%d:%H%M",
        "%a %b %d %Y %H:%M:%S GMT+0000 (Coordinated Universal Time)",
        "%Y%m%d %H:%M",
        "%Y年%m月%d日 %H:%M",
        "%d.%m.%Y %H.%M.%S",
        "%d/%m/%Y %Hh%M",
        "%d-%b-%y %H:%M:%S",
        "%d%b%Y:%H:%M:%S",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%a %b %d %H:%M:%S %Y",
        "%a %b %d %H:%M:%S UTC %Y",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%A, %B %dth, %Y at %I:%M\u202f%p",
        "%m/%d/%Y %I:%M:%S.%f %p",
        "%Y-%m-%dT%H:%M/PT50M",
        "%d.%m.%Y %H:%M - %d.%m.%Y 23:59",
    ],
)
def test_spellings_that_need_no_flag(tmp_path, format):
    log = log_of(tmp_path, (moment.strftime(format) for moment in MOMENTS))
    assert column(reader_of(log), "t") == SECONDS


@pytest.mark.parametrize("format", ["%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%d%H%M%S000"])
def test_packed_stamps_in_text_and_as_integers(tmp_path, format):
    stamps = [int(moment.strftime(format)) for moment in MOMENTS]
    for log in (log_of(tmp_path, stamps), pa.table({"when": stamps, "y": SECONDS})):
        assert column(reader_of(log, time="when", timed=True), "time") == MOMENTS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2023-12-31 24:00", "2024-01-01"),
        ("31/12/2023 24:00:00", "2024-01-01"),
        ("2023123124", "2024-01-01"),
        ("2016-12-31 23:59:60", "2017-01-01"),
        ("2023-05-14 02:00 CEST", "2023-05-14"),
        ("14 Sept 2023 5:30+05:30", "2023-09-14"),
        ("5/14/2023 12:05:00.25 AM", "2023-05-14 00:05:00.25"),
        ("20230514", "2023-05-14"),
        ("2023-05", "2023-05-01"),
        ("2023-05-14T20", "2023-05-14 20:00"),
        ("5/14/2023 8 PM", "2023-05-14 20:00"),
        ("5/14/2023 0:30 AM", "2023-05-14 00:30"),
        ("5/14/2023 13:30 PM", "2023-05-14 13:30"),
        ("5/14/2023 11:00 AM - 1:00 PM", "2023-05-14 11:00"),
        ("5/14/2023 8:00 - 9:00 PM", "2023-05-14 20:00"),
        ("5/14/2023 8:00-9:00 am", "2023-05-14 08:00"),
        ("5/14/2023 11:00 - 12:00 PM", "2023-05-14 11:00"),
        ("5/14/2023 11:00 - 12:00 AM", "2023-05-14 23:00"),
        ("14.05.2023 - 15.05.2023", "2023-05-14"),
        ("2023-05-14T20-30-00Z", "2023-05-14 20:30"),
        ("20230514 08:00 PM", "2023-05-14 20:00"),
        ("14.05.68", "2068-05-14"),
        ("14.05.69", "1969-05-14"),
    ],
)
def test_the_edges_of_days_and_zones(tmp_path, text, expected):
    reader = reader_of(log_of(tmp_path, [text]), time="when")
    assert column(reader, "time") == [dt.datetime.fromisoformat(expected)]


def test_spellings_may_change_within_a_column(tmp_path):
    texts = ["1/6/2023 0:00:00.5", "13/06/23", "", "2023-06-14T01:00+01:00", "15/6/2023 1:00:00.5"]
    times = column(reader_of(log_of(tmp_path, texts)), "time")
    assert [time and f"{time:%Y%m%d %H %f}" for time in times] == [
        "20230601 00 500000",
        "20230613 00 000000",
        None,
        "20230614 00 000000",
        "20230615 01 500000",
    ]


@pytest.mark.parametrize(
    "text",
    [
        *("2023-02-30 10:00", "2023-05-14 25:30", "x7", "31 Apr 2023", "2023-05-14 13:30 AM"),
        "2023-05-14 24:00 PM",
    ],
)
def test_what_is_no_time_is_named(tmp_path, text):
    with pytest.raises(ValueError, match=rf"row 2, column 'when': '{text}' is not a date"):
        list(reader_of(log_of(tmp_path, ["2023-05-14 10:00", text]), time="when"))


@pytest.mark.parametrize("format", ["%H:%M on day %j of %Y", "%y%m%d%H%M", "%d|%m|%Y|%H%M%S|%f"])
@pytest.mark.parametrize("time", ["when", None])
def test_any_other_spelling_has_a_flag(tmp_path, format, time):
    log = log_of(tmp_path, (moment.strftime(format) for moment in MOMENTS))
    assert column(reader_of(log, time=time, time_format=format), "t") == SECONDS
    with pytest.raises(ValueError, match="--time-format"):
        list(reader_of(log, time="when", timed=True))
    with pytest.raises(ValueError, match=r"row 1.*does not fit --time-format"):
        list(reader_of(log, time="when", time_format="%Y-%m-%d"))


@pytest.mark.parametrize(
    ("file", "time", "first", "step"),
    [
        ("hour_24.csv", None, START, 3600),
        ("hour_24.csv", "clock", START, 3600),
        ("dotted_clock.csv", None, START, 3600),
        ("unnamed_time.csv", None, START, 3600),
        ("period_stamp.csv", None, START, 3600),
        ("packed_stamp.csv", "stamp", dt.datetime(2023, 5, 14), 1800),
        ("clock_only.csv", "clock", dt.time(23), 600),
    ],
)
def test_the_times_of_loggers(file, time, first, step):
    [rows] = reader_of(CASES / file, time=time, timed=True)
    assert rows["time"][0].as_py() == first and steps_in([rows]) == {step}
    assert rows.column_names == ["row", "y", "t", "time", "x:load"]


@pytest.mark.parametrize(
    ("file", "time", "unit", "delay"),
    [("serial_days.csv", "when", "d", "150m"), ("uptime_us.csv", "uptime_us", "us", "250ms")],
)
def test_a_bare_number_that_meets_a_duration_needs_its_unit(file, time, unit, delay):
    flags = ["replay", CASES / file, "--target", "y", "--time", time, "--delay"]
    assert "--time-unit" in refusal(*flags, delay)
    timed, counted = scores(*flags, delay, "--time-unit", unit), scores(*flags, 2)
    assert timed["baselines"] == counted["baselines"]


def test_an_uptime_with_the_size_of_a_date_is_not_one(tmp_path):
    log = log_of(tmp_path, range(1_700_000_000, 1_700_900_000, 100_000), "t [µs]")
    with pytest.raises(ValueError, match="--time-unit"):
        list(reader_of(log, time="t [µs]", timed=True))


@pytest.mark.parametrize(
    ("times", "hours"),
    [
        (["23:00", "24:00", "01:00"], [23, 24, 25]),
        (["8:00 AM", "5:00 PM", "8:00 AM"], [8, 17, 32]),
        (["23:30:00", "0:00:00", "23:30:00", "0:30:00"], [23.5, 24, 23.5, 24.5]),
        (["08:00-09:00", "14:00-15:00", "23:00 - 24:00"], [8, 14, 23]),
        (["11:00-12:00 PM", "12:00-1:00 PM", "1:00-2:00 PM"], [11, 12, 13]),
        (["02:30", "02:00", "02:30"], [2.5, 2, 2.5]),
        (["23:00:00", "26:00:00", "126:00:00"], [23, 26, 126]),
    ],
)
def test_a_lone_clock_goes_on_past_midnight(tmp_path, times, hours):
    assert column(reader_of(log_of(tmp_path, times), time="when"), "t") == [3600 * h for h in hours]


def test_a_clock_that_could_be_a_date_follows_the_day(tmp_path):
    log = written(tmp_path, "day;clock;y\n14.05.23;10.10.10;1\n14.05.23;10.10.11;1\n")
    assert column(reader_of(log, date_order="dmy"), "time")[1] == dt.datetime(
        2023, 5, 14, 10, 10, 11
    )


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("given", [{}, {"features": "a"}, {"features": "a", "time": "day"}])
def test_a_frames_day_and_clock_are_joined(as_text, given):
    frame = pd.DataFrame([{"day": m.date(), "clock": m.time(), "a": 1, "y": 1} for m in MOMENTS])
    frame = frame.astype({"day": str, "clock": str}) if as_text else frame
    assert column(reader_of(frame, **given), "t") == SECONDS


@pytest.mark.parametrize("in_file", [False, True])
def test_the_order_of_a_tables_dates_is_looked_for_and_never_guessed(tmp_path, in_file):
    def reader(days):
        table = pa.table({"day": days, "y": [1] * len(days)})
        return reader_of(write_arrow(tmp_path / "log", table) if in_file else table)

    assert column(reader(["01/03/2024"] * 9000 + ["13/03/2024"]), "time")[0].month == 3
    with pytest.raises(ValueError, match=r"row 1, column 'day'.*--date-order"):
        list(reader(["01/03/2024"]))


def test_a_tables_strings_that_are_not_the_time_stay_text(caplog):
    texts = {"made": "2020-01-01", "start": "06:00", "seen": "20:00 14/05/2023"}
    frame = pd.DataFrame({"when": MOMENTS, **texts, "y": 1})
    with caplog.at_level("INFO"):
        [rows] = reader_of(frame)
    assert rows["t"].to_pylist() == SECONDS and caplog.text.count("The column") == 3
    assert {name: rows[f"x:{name}"][0].as_py() for name in texts} == texts


def test_midnights_are_joined_with_a_clock_in_strings():
    days = pd.DatetimeIndex(MOMENTS).normalize()
    frame = pd.DataFrame({"day": days, "clock": [f"{m:%H:%M}" for m in MOMENTS], "y": 1})
    assert column(reader_of(frame, features=[]), "t") == SECONDS


@pytest.mark.parametrize("day", ["2023-05-14", "14.05.2023"])
@pytest.mark.parametrize("period", ["{}:00-{}:00", "{}:00 - {}:00", "{}:00:00-{}:00:00"])
def test_a_period_is_not_taken_for_a_zone(tmp_path, day, period):
    texts = [f"{day} " + period.format(f"{hour:02}", f"{hour + 1:02}") for hour in (8, 9)]
    assert [time.hour for time in column(reader_of(log_of(tmp_path, texts)), "time")] == [8, 9]


def test_a_western_zone_is_not_taken_for_a_period(tmp_path):
    for text in ("2023-05-14T08:00-09:00", "2023-05-14 08:00:00-09:00", "2023-05-14 08:00 -0900"):
        assert column(reader_of(log_of(tmp_path, [text])), "time")[0].hour == 17


def test_a_clock_in_its_own_column_may_have_a_western_zone(tmp_path):
    log = written(tmp_path, "day,clock,y\n2023-05-14,15:00:00-05:00,1\n")
    assert column(reader_of(log), "time") == [START]


def test_what_could_be_a_period_or_a_zone_has_a_note_and_a_flag(tmp_path, caplog):
    log = log_of(tmp_path, ["2023-05-14 22:00-06:00"])
    with caplog.at_level("INFO"):
        assert column(reader_of(log), "time")[0].hour == 22
    assert "--time-format with %z" in caplog.text
    assert column(reader_of(log, time_format="%Y-%m-%d %H:%M%z"), "time")[0].hour == 4


@pytest.mark.parametrize("label", ["06:00-14:00", "22:00 - 06:00", "6:00 AM to 2:00 PM", "-05:00"])
def test_a_shift_or_a_zone_is_a_category(tmp_path, label):
    [rows] = reader_of(written(tmp_path, f"day,shift,clock,y\n2023-05-14,{label},20:00,1\n"))
    assert rows["x:shift"].to_pylist() == [label] and rows["time"].to_pylist() == [START]


@pytest.mark.parametrize(("period", "time"), [("20:00-20:15", None), ("20:00-04:00", "p")])
def test_a_short_period_or_a_named_one_is_the_clock(tmp_path, period, time):
    log = written(tmp_path, f"day,p,y\n2023-05-14,{period},1\n")
    assert column(reader_of(log, time=time), "time") == [START]


@pytest.mark.parametrize(
    "text",
    [
        *("May 14 20:00:01", "14. Mai 2023 20:00", "20:00:00 14/05/2023", "05-14 20:00:00"),
        *("14 de mayo de 2023", "2023年05月14日 20时00分", "2024-W11-3", "13-Mar"),
        *("2023-05-14Z", "2023-05-14 2000", "2023-05-14 20:00.5", "2023/5/14 8:5:3"),
        *("14.05.2023 - 20:00 Uhr", "2023-05-14-20:00:00 (CET)"),
    ],
)
@pytest.mark.parametrize("is_table", [False, True])
def test_an_unknown_spelling_becomes_no_category_unless_asked(tmp_path, text, is_table):
    log = pa.table({"when": [text], "y": [1]}) if is_table else log_of(tmp_path, [text])
    with pytest.raises(ValueError, match="--time-format"):
        list(reader_of(log))
    with pytest.raises(ValueError, match="--time-format"):
        list(reader_of(log, time="when"))
    assert column(reader_of(log, categories="when"), "x:when") == [text]


@pytest.mark.parametrize(("format", "is_noted"), [("%b %d %H:%M", True), ("%y %b %d", False)])
def test_a_format_without_a_year_gets_a_note(tmp_path, caplog, format, is_noted):
    with caplog.at_level("INFO"):
        list(reader_of(log_of(tmp_path, [START.strftime(format)]), time_format=format))
    assert ("has no year" in caplog.text) == is_noted


@pytest.mark.parametrize("clock", ["8:00 p", "08:00:00 p. m.", "20h00"])
def test_other_spellings_of_a_clock_beside_its_day(tmp_path, clock):
    log = written(tmp_path, f"day,clock,y\n2023-05-14,{clock},1\n")
    assert column(reader_of(log), "time") == [START]


def test_days_that_repeat_get_a_note_whose_remedy_works(tmp_path, caplog):
    rows = "".join(f"2023-05-14,{hour}00,1\n" for hour in (22, 23, 24))
    with caplog.at_level("INFO"):
        list(reader_of(log := written(tmp_path, "day,clock,y\n" + rows)))
    assert "name both with --time" in caplog.text
    assert steps_in(reader_of(log, time="day,clock", time_format="%F %H%M")) == {3600}
    assert steps_in(reader_of(log, time="clock", time_format="%H%M")) == {3600}


def test_a_format_reads_the_end_of_a_day_and_names_the_row_that_it_misses(tmp_path):
    texts, format = ["01/01  23:00:00", "01/01  24:00:00"], "%m/%d %H:%M:%S"
    assert steps_in(reader_of(log_of(tmp_path, texts), time_format=format)) == {3600}
    with pytest.raises(ValueError, match=r"row 2.*does not fit"):
        list(reader_of(log_of(tmp_path, [texts[0], "13/01  01:00:00"]), time_format=format))


def test_a_format_reads_weeks(tmp_path):
    reader = reader_of(log_of(tmp_path, ["2024-W11-3"]), time_format="%G-W%V-%u")
    assert column(reader, "time") == [dt.datetime(2024, 3, 13)]


@pytest.mark.parametrize(
    ("file", "is_noted"),
    [("serial_days.csv", True), ("packed_stamp.csv", True), ("totals_row.csv", False)],
)
def test_numbers_that_could_be_the_time_get_a_note(caplog, file, is_noted):
    with caplog.at_level("INFO"):
        list(reader_of(CASES / file))
    assert ("If it is the time, give --time" in caplog.text) == is_noted


def test_a_format_reads_a_tables_strings():
    log = pa.table({"when": [f"{moment:%H:%M %d/%m/%Y}" for moment in MOMENTS], "y": SECONDS})
    assert column(reader_of(log, time_format="%H:%M %d/%m/%Y"), "t") == SECONDS


@pytest.mark.parametrize("name", [None, "elapsed"])
def test_pandas_durations_are_times(tmp_path, name):
    hours = [0, 23, 24, 48.000125]
    index = pd.to_timedelta(hours, "h").round("ms").rename(name)
    pd.DataFrame({"y": [1, 3, 2, 2]}, index).to_csv(log := tmp_path / "log.csv")
    [rows] = reader_of(log, time=name, timed=True)
    assert rows["t"].to_pylist() == rows["time"].to_pylist() == [0, 82800, 86400, 172800.45]


def test_a_day_is_joined_with_the_clock_beside_it(tmp_path):
    log = written(tmp_path, "day,from,to,y\n2023-05-14,20:00,21:00,1\n")
    assert column(reader_of(log), "time") == [START]


@pytest.mark.parametrize("is_growing", [False, True])
def test_a_lone_clock_goes_on_in_a_later_run(tmp_path, is_growing):
    header, *rows = (CASES / "clock_only.csv").read_text().splitlines(keepends=True)
    flags = ["--target", "y", "--time", "clock", "--delay", "30m", "--save", tmp_path / "model"]
    out, parts = tmp_path / "out.arrow", []
    scores("replay", CASES / "clock_only.csv", *flags, "--out", out)
    whole = read_arrow(out).select(["clock", "prediction"]).to_pylist()
    for start, stop in itertools.pairwise([0, 6, 20, 40, 60]):
        log = written(tmp_path, header + "".join(rows[0 if is_growing else start : stop]))
        model = ["--model", tmp_path / "model"] if start else []
        scores("replay", log, *flags, *model, "--out", out)
        parts += read_arrow(out).select(["clock", "prediction"]).to_pylist()
    assert parts == whole
    again = written(tmp_path, header + "".join(rows[20:]))
    assert scores("replay", again, "--model", tmp_path / "model")["skipped"] == 40


@pytest.mark.parametrize(
    ("clocks", "hours"),
    [
        (["08:00 - 09:00", "09:00-10:00", "14:00-15:00"], [8, 9, 14]),
        (["08:00-09:00", "09:00 - 10:00", "10:00 to 11:00"], [8, 9, 10]),
        (["08:00+00:00", "08:00-01:00"], [8, 9]),
    ],
)
def test_periods_may_be_spaced_in_several_ways(tmp_path, clocks, hours):
    log = log_of(tmp_path, [f"2023-05-14 {clock}" for clock in clocks])
    assert [time.hour for time in column(reader_of(log), "time")] == hours


def test_a_format_that_fits_no_column_is_not_asked_for_again(tmp_path):
    log = log_of(tmp_path, ["2023-05-14 20:00 XYZT"])
    with pytest.raises(ValueError, match="XYZT' does not fit --time-format %F %H:%M %Z"):
        list(reader_of(log, time_format="%F %H:%M %Z"))
    assert column(reader_of(log, time_format="%F %H:%M XYZT"), "time") == [START]


def test_a_later_file_may_split_the_day_from_its_clock(tmp_path):
    whole = written(tmp_path, "when,y\n2023-05-14 20:00,1\n", "a.csv")
    split = written(tmp_path, "when,clock,y\n2023-05-14,21:00,2\n", "b.csv")
    assert [time.hour for time in column(reader_of([whole, split]), "time")] == [20, 21]


def test_dotnet_ticks_are_not_taken_for_nanoseconds(tmp_path):
    ticks = [(moment - dt.datetime.min) // dt.timedelta(microseconds=1) * 10 for moment in MOMENTS]
    log = log_of(tmp_path, ticks)
    with pytest.raises(ValueError, match=r"--time-unit .*ticks for the 100 ns of \.NET"):
        list(reader_of(log, time="when", timed=True))
    assert steps_in(reader_of(log, time="when", timed=True, time_unit="ticks")) == {3000}


def feed_of(log):
    """A row at a time."""
    table = pa.table(log)
    return pa.RecordBatchReader.from_batches(table.schema, table.to_batches(1))


@pytest.mark.parametrize(
    ("header", "format"),
    [
        ("day,clock,half", "%m/%d/%Y,%I:%M:%S,%p"),
        ("day clock half", "%m/%d/%Y %I:%M %p"),
        ("when;half", "%Y-%m-%d %I:%M; %p"),
        ("day,half,clock", "%Y-%m-%d,%p,%I:%M"),
        ("half,when", "%p,%Y-%m-%d %I:%M"),
        ("when,site,half", "%Y-%m-%d %I:%M,north,%p"),
    ],
)
def test_am_and_pm_may_have_a_column_of_their_own(tmp_path, header, format):
    mark = next(mark for mark in ",; " if mark in header)
    lines = [f"{header}{mark}y", *(f"{moment:{format}}{mark}1" for moment in MOMENTS)]
    [rows] = reader_of(written(tmp_path, "\n".join(lines)))
    assert rows["time"].to_pylist() == MOMENTS and "x:half" not in rows.column_names


def test_am_and_pm_follow_a_clock_in_the_users_format(tmp_path):
    log = written(tmp_path, "day,clock,half,y\n2023-05-14,0800,PM,1\n")
    assert column(reader_of(log, time="clock", time_format="%I%M"), "time") == [START]


def test_am_and_pm_beside_another_clock_are_a_feature(tmp_path):
    [rows] = reader_of(written(tmp_path, "when,start,shift,y\n2023-05-14 20:00,06:00,PM,1\n"))
    assert (rows["x:start"][0].as_py(), rows["x:shift"][0].as_py()) == (6 * 3600, "PM")


def test_am_and_pm_elsewhere_are_a_feature_if_the_time_is_in_order_without_them():
    times = [dt.datetime(2023, 5, day, hour) for day in (14, 15) for hour in (8, 10, 12)]
    slots = ["PM", "AM", "AM", "AM", "PM", "PM"]
    [rows] = reader_of(pa.table({"when": times, "y": range(6), "slot": slots}))
    assert (rows["time"].to_pylist(), rows["x:slot"].to_pylist()) == (times, slots)


@pytest.mark.parametrize("source", [pa.table, feed_of])
@pytest.mark.parametrize(
    ("format", "is_doubted"),
    [("%F %I:%M", True), ("%I:%M", True), ("%F %I:%M %p", False), ("%H:%M", False)],
)
def test_a_twelve_hour_clock_without_am_and_pm_gets_a_warning(source, format, is_doubted):
    log = {"when": [f"{moment:{format}}" for moment in MOMENTS], "y": SECONDS}
    list(reader := reader_of(source(log), time="when"))
    assert ["AM and PM" in problem for problem in reader.log.problems] == [True] * is_doubted


def test_am_and_pm_follow_a_typed_clock_in_a_feed():
    log = {
        "clock": [m.time().replace(hour=m.hour % 12 or 12) for m in MOMENTS],
        "half": ["p.m." if m.hour >= 12 else "a.m." for m in MOMENTS],
        "y": SECONDS,
    }
    assert steps_in(reader_of(feed_of(log), time="clock")) == {3000}


@pytest.mark.parametrize(
    ("times", "text"),
    [
        (["2023-05-14", "2023-05-14"], {}),
        (["2023-05-14 13:30", "2023-05-15 01:00"], {}),
        (["2023-05-14 12:30", "2023-05-15 01:00"], {"categories": "shift"}),
    ],
)
def test_am_and_pm_may_be_shifts(times, text):
    [rows] = reader_of(pa.table({"when": times, "shift": ["AM", "PM"], "y": [1, 2]}), **text)
    assert rows["time"].to_pylist() == [*map(dt.datetime.fromisoformat, times)]
    assert rows["x:shift"].to_pylist() == ["AM", "PM"]


@pytest.mark.parametrize(("clock", "half"), [("13:30", "AM"), ("11:30", "night")])
def test_a_half_that_cannot_be_one_is_named(clock, half):
    log = feed_of({"clock": ["11:00", clock], "half": ["AM", half], "y": [1, 2]})
    with pytest.raises(ValueError, match=f"row 2, column 'half': '{half}'.*--categories"):
        list(reader_of(log, time="clock"))


@pytest.mark.parametrize("source", ["csv", "batches", "feed"])
def test_a_day_may_be_written_on_its_first_row_alone(tmp_path, monkeypatch, caplog, source):
    days = [f"{m:%F}" if m == START or m.hour == 0 else None for m in MOMENTS]
    frame = pd.DataFrame({"day": days, "clock": [f"{m:%H:%M}" for m in MOMENTS], "y": 1})
    monkeypatch.setattr(formats, "BATCH_ROWS", 2 if source == "batches" else 100)
    log = written(tmp_path, frame.to_csv(index=False)) if source == "csv" else frame
    with caplog.at_level("INFO"):
        assert column(reader_of(feed_of(log) if source == "feed" else log), "time") == MOMENTS
    assert "the day above" in caplog.text


def test_a_day_is_not_carried_past_midnight(tmp_path):
    def days(*rows):
        log = written(tmp_path, "day,clock,y\n" + "".join(f"{row},1\n" for row in rows))
        return [time and time.day for time in column(reader_of(log), "time")]

    first = ",22:00", "2023-05-14,23:00", ","
    assert days(*first, ",23:30", "2023-05-17,01:00", ",02:00") == [None, 14, None, 14, 17, 17]
    with pytest.raises(ValueError, match=r"row 4, column 'day': '00:10.*Write that row's day"):
        days(*first, ",00:10")


def test_rows_without_a_time_are_kept_counted_and_named():
    log = {"when": [None, None, *MOMENTS[:9], None, *MOMENTS[9:]], "y": [5.0] * 33}
    for source in (pa.table(log), feed_of(log)):
        assert len(column(reader := reader_of(source, time="when"), "y")) == 33
        assert reader.log.problems == ["3 rows have no time in 'when': row 1, 2, 12"]


@pytest.mark.parametrize(
    ("clock", "hour"),
    [("08:00 UTC-05:00", 13), ("8:00 AM GMT-05:00", 13), ("8:00 AM-09:00", 8), ("08.00-09:00", 8)],
)
def test_a_lone_clock_has_a_zone_after_a_name_and_else_an_end(tmp_path, clock, hour):
    path = written(tmp_path, f"day,clock,y\n2024-03-13,{clock},1\n2024-03-14,{clock},2\n")
    assert [time.hour for time in column(reader_of(path), "time")] == [hour, hour]
