"""The search for shifts alone, on errors that are made up."""

import numpy as np
import pytest
import scipy

from streamlwr.models.monitor.detector import ENDED, LABEL, RAISED, TRACE
from streamlwr.models.monitor.fitting import fit_detector, trace
from streamlwr.models.monitor.hypotheses import KEPT, PRIOR_SDS, STEP
from streamlwr.models.monitor.shifts import scan

SMOOTH, RINGING = [1, -1.9, 0.9025], [1, -1.6, 0.95]


def noise(rng, n, poles=(1,), shocks=None):
    """With a standard deviation of about 1, if the shocks have that."""
    shocks = rng.normal(size=n + 500) if shocks is None else np.append(np.zeros(500), shocks)
    echoes = scipy.signal.lfilter([1.0], poles, np.arange(2000) == 0)
    return scipy.signal.lfilter([1.0], poles, shocks)[500:] / np.linalg.norm(echoes)


def labels_of(errors, gaps=0):
    labels = np.zeros(len(errors), LABEL)
    labels["error"], labels["row"], labels["gap"] = errors, np.arange(len(errors)), gaps
    labels["gap"][0] = np.inf
    return labels


def fitted(errors, rows=10_000):
    return fit_detector(labels_of(errors), rows)


def changes(detector, errors, kind=RAISED, gaps=0):
    """The rows at which a copy of the detector raises, or ends, an event."""
    twin, labels, done, found = detector.copy(), labels_of(errors, gaps), 0, []
    while done < len(labels):
        done += scan(*twin, labels[done:], np.zeros(1, TRACE), np.zeros(len(labels)))
        found += [done - 1] * int(twin.state["change"][0] == kind)
    return found


@pytest.mark.parametrize("correlation", [0.0, 0.7])
@pytest.mark.parametrize("rows", [1000, 10_000])
def test_false_events_come_about_as_often_as_was_set(rng, correlation, rows):
    poles = [1, -correlation]
    detectors = [fitted(noise(rng, 8000, poles), rows) for _ in range(4)]
    assert 5 <= sum(len(changes(own, noise(rng, 10 * rows, poles))) for own in detectors) <= 50


@pytest.mark.parametrize("poles", [[1], [1, -0.8], SMOOTH, RINGING])
def test_a_short_normal_period_with_heavy_tails_raises_few_events(rng, poles):
    def healthy(n):
        return noise(rng, n, poles, rng.standard_t(5, n) * 0.6**0.5)

    assert sum(len(changes(fitted(healthy(700)), healthy(5000))) for _ in range(90)) <= 90


def test_a_ramp_is_found_in_errors_that_persist(rng):
    detector = fitted(noise(rng, 8000, [1, -0.98]))
    assert 300 < changes(detector, noise(rng, 2000, [1, -0.98]) + np.linspace(0, 5, 2000))[0] < 1600


@pytest.mark.parametrize("poles", [SMOOTH, RINGING])
def test_a_step_in_smooth_or_ringing_errors_is_seen_at_once_and_ends_with_it(rng, poles):
    rows, raised, ended = np.arange(900), [], []
    for _ in range(12):
        detector = fitted(noise(rng, 3000, poles))
        for _ in range(25):
            errors = noise(rng, 900, poles) + 2 * ((rows >= 100) & (rows < 600))
            raised.append(changes(detector, errors) in ([102], [103], [104]))
            ended.append(600 < min(changes(detector, errors, ENDED), default=0) < 625)
    assert np.mean(raised) >= 0.85 and np.mean(ended) >= 0.8


def test_a_calm_spell_shows_a_step_that_a_restless_one_would_hide(rng):
    """Such errors give each fit a threshold of its own, so it takes many to tell the usual one."""

    def spells(n):
        return rng.normal(size=n) * np.where(np.arange(n) // 100 % 2, 1.4, 0.15)

    def is_seen(onset):
        return bool(changes(detector, spells(onset + 10) + 0.8 * (np.arange(onset + 10) >= onset)))

    trials = []
    for _ in range(75):
        detector = fitted(spells(4000))
        trials.append((is_seen(260), is_seen(160), len(changes(detector, spells(20_000)))))
    calm, restless, false_events = np.transpose(trials)
    assert calm.mean() >= 7 / 9 and restless.mean() <= 2 / 9 and np.median(false_events) <= 4


def test_missing_labels_are_no_jump(rng):
    detector, errors = fitted(noise(rng, 3000, SMOOTH)), noise(rng, 20_000, SMOOTH)
    kept = np.flatnonzero(np.arange(20_000) % 200 >= 30)
    assert len(changes(detector, errors[kept], gaps=np.diff(kept, prepend=-1) - 1)) <= 4


def test_with_gaussian_errors_the_evidence_is_the_bayes_factor_of_least_squares(rng):
    detector = fitted(noise(rng, 2000, [1, -0.8]) + noise(rng, 2000))
    own, errors = detector.filter[0], noise(rng, 300, [1, -0.8]) + 3 * (np.arange(300) >= 280)
    own["weights"], own["floor"], own["skew"], own["dof"] = 0, 4.0, 0, 1e9
    detector.state["thresholds"] = detector.state["spike"] = np.inf
    labels = labels_of(errors)
    labels["gap"] = 0

    def whitened(values):
        labels["error"] = values
        return (values - trace(detector, labels)["past"] @ own["coefficients"]) / 2

    step, innovations = whitened(1.0 * (np.arange(300) >= 280)), whitened(errors)
    precision = step @ step + PRIOR_SDS[STEP] ** -2
    evidence = (
        (step @ innovations) ** 2 / precision - np.log(precision * PRIOR_SDS[STEP] ** 2)
    ) / 2
    scan(*detector, labels, np.zeros(1, TRACE), np.zeros(len(labels)))
    [found] = detector.hypotheses[:KEPT][detector.hypotheses["row"][:KEPT] == 280]
    assert (found["evidence"], found["size"]) == pytest.approx(
        (evidence, step @ innovations / precision)
    )
