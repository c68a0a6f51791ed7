import csv
import io
import itertools

import numpy as np
import pytest
from helpers import command, refusal

RANGES = "--range", "heat=40:80", "--range", "base=KOH,-OMe"


def made(heat, base):
    """The yield, best at 65, and the impurity, which passes 1 at 55."""
    return 90 - (heat - 65) ** 2 / 10 - 20 * (base == "KOH"), heat / 55


def suggested(sheet, *flags, goal="max"):
    result = command("suggest", sheet, "--target", "yield", "--goal", goal, *flags)
    assert result.exit_code == 0, result.stderr or result.exception
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.fixture
def trials(rng):
    settings = zip(rng.uniform(40, 80, 40).round(1).tolist(), itertools.cycle(["KOH", "-OMe"]))
    return [(*x, *(made(*x) + rng.normal(0, [0.1, 0.01])).round(3).tolist()) for x in settings]


@pytest.fixture
def sheet(tmp_path, trials):
    lines = ["heat,base,yield,impurity", *(",".join(map(str, trial)) for trial in trials)]
    (path := tmp_path / "trials.csv").write_text("\n".join(lines) + "\n")
    return path


def test_a_campaign_goes_from_a_bare_header_to_the_best_setting(tmp_path):
    (sheet := tmp_path / "trials.csv").write_text("heat,base,yield\n")
    for _ in range(5):
        with sheet.open("a") as file:
            for x in suggested(sheet, *RANGES, "-n", 4):
                assert x["base"] in (
                    "KOH",
                    "'-OMe",
                )  # Or a spreadsheet would take it for a formula.
                heat = float(x["heat"])
                result = "Failed" if heat > 75 else made(heat, x["base"])[0]
                print(heat, x["base"], result, sep=",", file=file)
    (best,) = suggested(sheet, *RANGES, "--advise")
    assert float(best["heat"]) == pytest.approx(65, abs=1.5) and best["base"] == "'-OMe"


@pytest.mark.parametrize("how", ["--advise", "-n3"])
def test_a_limit_is_kept(sheet, how):
    chosen = suggested(sheet, *RANGES, "--limit", "impurity:,1.0", how)
    assert 50 < float(chosen[0]["heat"]) < 55 and all(float(x["heat"]) < 55 for x in chosen)


@pytest.mark.parametrize("flags", [RANGES, ("--limit", "impurity:,1.2")])
def test_a_sheet_as_people_save_it_gives_the_clean_one_s_trials(tmp_path, trials, sheet, flags):
    lines = ["Run;heat ;base;Yield;Impurity;Notes"]
    for run, trial in enumerate(trials, 1):
        cells = [run, *trial, "cloudy, then clear" * (run % 7 == 0)]
        lines.append(";".join(str(cell).replace(".", ",") for cell in cells))
    (saved := tmp_path / "saved.csv").write_text("\r\n".join([*lines, ";;;;;", ""]), "utf-8-sig")
    assert suggested(saved, *flags, "-n", 3) == suggested(sheet, *flags, "-n", 3)


def test_no_candidate_is_suggested_that_is_done_pending_or_failed(tmp_path):
    (table := tmp_path / "all.csv").write_text(
        "Heat,lot,yield\n" + "".join(f"{heat},{lot},\n" for heat in (40, 60, 80) for lot in "AB")
    )
    (sheet := tmp_path / "trials.csv").write_text("heat,lot,yield\n40,A,7\n60,A,\n80,A,failed\n")
    chosen = suggested(sheet, "--candidates", table, "-n", 3)
    assert sorted((x["Heat"], x["lot"]) for x in chosen) == [("40", "B"), ("60", "B"), ("80", "B")]
    said = command("suggest", sheet, "--target", "yield", "--goal", "max", "--candidates", table)
    assert "1 done, 1 pending, 1 failed" in said.stderr


def test_a_value_is_hit_with_levels_and_a_fixed_setting(sheet):
    levels = ",".join(map(str, np.arange(40, 66, 5)))
    flags = "--range", f"heat={levels}", "--range", "base=KOH", "--advise"
    assert suggested(sheet, *flags, goal="60") == [{"heat": "55", "base": "KOH"}]


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--range heat", "--range must be like"),
        ("--range heat=40:hot", "--range must be like"),
        ("--range heat=80:40", "'heat' must be (low, high)"),
        ("--range hate=40:80", "no column 'hate'"),
        ("--range heat=40:80 --range Heat=1:2", "twice"),
        ("--range yield=0:1", "is a result"),
        ("--range heat=40:80 --candidates all.csv", "not both"),
        ("--limit impurity", "--limit must be like"),
        ("--limit impurity:1", "--limit impurity must be like"),
        ("--limit base:,1", "row 1: 'base' is 'KOH', not a number"),
        ("--limit impurity:,1 --probability 95", "probability"),
        ("--limit impurity:,0.1 --advise", "The nearest miss is"),
        ("-n 0", "n must be"),
    ],
)
def test_bad_flags_are_named(sheet, flags, named):
    assert named in refusal("suggest", sheet, "--target", "yield", "--goal", "max", *flags.split())
