"""The control charts alone, on errors that are made up."""

import numpy as np
import pytest
from helpers import wandering

from streamlwr.models.monitor.charts import CHARTS, MOMENT, QUICK, SLOW
from streamlwr.models.monitor.limits import fit_charts


def moments(rows):
    own = np.zeros(rows, MOMENT)
    own["row"] = np.arange(rows)
    return own


def fitted(errors, rows=10_000):
    return fit_charts(errors[:, None], moments(len(errors)), np.ones((1, CHARTS), int), rows)


def alarms(charts, errors):
    return charts.copy().take(errors[:, None].copy(), moments(len(errors)))["delay"] > 0


def test_within_their_limits_the_charts_are_running_means(rng):
    charts, errors = fitted(rng.normal(size=1000)), 0.2 * rng.normal(size=100)
    [own] = charts.channels
    charts.take(errors[:, None], moments(100))
    for chart, memory in ((QUICK, 8), (SLOW, 32)):
        weights = (1 - 1 / memory) ** np.arange(100)[::-1] / memory
        assert own["values"][chart] == pytest.approx(weights @ (errors - own["mean"]))


@pytest.mark.parametrize("tails", [5, 100])
@pytest.mark.parametrize("memory", [0.0, 0.8, 0.97])
def test_false_alarms_are_rarer_than_was_set(rng, memory, tails):
    def healthy(n):
        return wandering(rng, n, memory) * np.sqrt(tails / rng.chisquare(tails, n))

    trials = [alarms(fitted(healthy(1000)), healthy(10_000)) for _ in range(20)]
    assert np.sum(np.diff(np.array(trials, int)) == 1) <= 20


@pytest.mark.parametrize("size", [3, 30, 1e6])
def test_a_shift_of_any_size_is_soon_raised_and_soon_over(rng, size):
    rows = np.arange(600)
    errors = rng.normal(size=600) + size * ((rows >= 100) & (rows < 400))
    found = alarms(fitted(rng.normal(size=1000)), errors)
    assert found[115:400].all() and not (found[:100].any() or found[440:].any())


def test_what_a_large_fault_leaves_behind_ends_its_alarm_but_is_raised_again(rng):
    errors = rng.normal(size=2000) + np.repeat([50, 2.5], [100, 1900])
    found = alarms(fitted(rng.normal(size=1000)), errors)
    assert found[5:100].all() and not found[150:200].any() and found[1000:].all()


def test_rows_just_after_gaps_do_not_make_a_channel_look_calm(rng):
    gapped = moments(200)
    gapped["gap"][::16] = 100
    charts = fit_charts(rng.normal(size=(200, 1)), gapped, np.ones((1, CHARTS), int), 10_000)
    assert not alarms(charts, rng.normal(size=500)).any()


def test_a_channel_that_wandered_is_given_room(rng):
    walks = np.cumsum(rng.normal(size=(60, 1000)), axis=1) / 10
    normal, later = walks[:, :400], walks[:, 400:]
    is_out = np.abs(later.T - normal.mean(axis=1)) > 3 * normal.std(axis=1)  # Shewhart's limits
    assert np.mean([alarms(fitted(a), b).mean() for a, b in zip(normal, later)]) < is_out.mean() / 2
