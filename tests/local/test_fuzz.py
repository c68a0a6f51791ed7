"""Any sequence of public calls gives finite answers, or an error that says what is wrong.

FUZZ_SEEDS is how many sequences to try. With NUMBA_BOUNDSCHECK=1 a stray index is an IndexError;
without it, it may corrupt memory in silence.
"""

import copy
import datetime as dt
import faulthandler
import json
import math
import os
import pickle
import sys
import traceback
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from helpers import DATA, SEED

import streamlwr
from streamlwr import BayesianLWR, KnownNoise, LogNormalNoise, NormalGamma

SEEDS = int(os.environ.get("FUZZ_SEEDS", 30))
FIRST_SEED = 10_000 * SEED
ONCE_FAILED = 130, 136, 158, 239, 240, 449, 10_017, 40_003, 40_011, 50_016, 80_004, 130_012
ONCE_FAILED += 140_001, 300_295
PATIENCE = 900  # Seconds for a sequence, which may have to compile
PACKAGE = Path(streamlwr.__file__).parent
CODES = (-9999.0, -999.0, 32767.0, 65535.0, 9.9e37, 3.4028234663852886e38, 888.0)
EXTREMES = (0.0, -0.0, 5e-324, 1e-300, 1e-160, 1e-60, 1e15, 1e30, 1e59, 1e60, 1e61, 1e154, 1e300)
INVALID = (math.inf, -math.inf, math.nan, None, "text", [1.0], 10**400)
PRIORS = (
    NormalGamma(0.0, 0.1, 2.0, 1.0),
    KnownNoise(1.0, 100.0, 0.25),
    LogNormalNoise(0.0, 100.0, 0.0, 1.0),
)
KINDS = (  # Taken in turn, so that a few seeds reach them all
    {},
    {"guard": False},
    {"half_life": 50},
    {"half_life": dt.timedelta(minutes=5)},
    {"bandwidth": 1.0},
    {"memory": 10},
    {"bounds": (0, None)},
    {"degree": 0},
    {"degree": 2},
    {"neighbors": 10},
    {"max_points": 40},
    {"prior": PRIORS[0]},
    {"family": "count"},
    {"family": "binary"},
    {"family": "positive"},
)
INTO_FAMILY = {
    "count": lambda y: float(min(round(abs(y)), 1e15)) if math.isfinite(y) else y,
    "binary": lambda y: float(y > 1),
    "positive": lambda y: min(max(abs(y), 1e-60), 1e60),
}
OPTIONS = {
    "half_life": (0.01, 3, 500, dt.timedelta(microseconds=1), dt.timedelta(days=7)),
    "degree": (0, 2),
    "max_points": (1, 20, 200),
    "prior": PRIORS,
}
SELF_TUNING_OPTIONS = {
    "guard": (False,),
    "memory": (0, 0.5, 3, 2000, dt.timedelta(seconds=30), dt.timedelta(days=400)),
    "bounds": ((0, 1), (None, 5.0), (-math.inf, math.inf), (-1e-6, 1e-6)),
}
TEXTBOOK_OPTIONS = {
    "kernel": ("tricube", "epanechnikov", "uniform"),
    "bandwidth": (1e-60, 1e-6, 1e6, 1e100),
    "neighbors": (1, 300),
    "tolerance": (0, 10.0),
}


class Chance:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def __call__(self, probability):
        return self.rng.random() < probability

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]


class Sensor:
    """Ordinary readings at a scale that may jump, with wild ones among them."""

    def __init__(self, chance, wildness):
        self.chance, self.read = chance, 0
        self.wildness = wildness * chance.pick(0, 1, 1, 3)
        self.kind = chance.pick("noise", "noise", "walk", "ramp", "constant", "whole")
        self.scale, self.offset = chance.pick(1.0, 1.0, 1e-6, 1e6), chance.pick(0.0, 0.0, 1e3)
        if chance(self.wildness):
            self.scale = chance.pick(1e-300, 1e-150, 1e-70, 1e30, 1e55)
        self.state, self.burst, self.stuck = 1.0, 0, 0.0

    def __call__(self, signal=0.0):
        chance, noise = self.chance, float(self.chance.rng.normal())
        self.read += 1
        if chance(self.wildness / 4):
            self.scale = chance.pick(1e-6, 1.0, 1e6)
        # The first values are taken on trust, so that is where a wild one does most harm.
        if not self.burst and chance(self.wildness * (5 if self.read < 16 else 1)):
            self.burst = chance.pick(1, 1, 1, 1, 5, 40)
            sign, size = chance.pick(1, -1), 10 ** float(chance.rng.uniform(-300, 300))
            self.stuck = chance.pick(chance.pick(*CODES), sign * chance.pick(*EXTREMES, size))
        if self.burst:
            self.burst -= 1
            return self.stuck
        self.state = {
            "noise": noise,
            "walk": 0.98 * self.state + 0.2 * noise,
            "ramp": self.read / 100,
            "constant": 1.0,
            "whole": float(round(noise)),
        }[self.kind]
        return self.scale * (self.offset + self.state + signal)


class Category:
    def __init__(self, chance):
        self.chance, self.count, self.state = chance, chance.pick(1, 2, 6, 6, 14), 0.0

    def __call__(self):
        return f"c{self.chance.rng.integers(self.count)}"


class Feed:
    """Rows whose features come and go, with weights and a clock that may misbehave."""

    def __init__(self, chance, is_timed, is_narrow, family):
        self.into_family = INTO_FAMILY.get(family, lambda y: y)
        self.chance, self.is_timed, self.most = chance, is_timed, 4 if is_narrow else 14
        self.wildness, self.gaps = chance.pick(0.002, 0.02, 0.1), chance.pick(0, 0.02, 0.3)
        self.churn, self.disorder = chance.pick(0, 0.01, 0.05), chance.pick(0, 0.02, 0.2)
        self.weighted, self.step = chance.pick(0, 0, 0.05, 0.5), chance.pick(1, 60, 1e-6, 86400)
        self.now, self.sources, self.named = chance.pick(0.0, 1.7e9, -5e5), {}, 0
        self.target = Sensor(chance, self.wildness)
        for _ in range(chance.pick(0, 1, 2, 3, self.most)):
            self.add_feature()

    def add_feature(self):
        self.named += 1
        is_text = self.chance(0.3)
        source = Category(self.chance) if is_text else Sensor(self.chance, self.wildness)
        self.sources[f"{'g' if is_text else 'f'}{self.named}"] = source

    def x(self):
        chance = self.chance
        if chance(self.churn) and self.named < self.most + 4:
            self.add_feature()
        if self.sources and chance(self.churn / 3):
            del self.sources[chance.pick(*self.sources)]
        x = {name: source() for name, source in self.sources.items()}
        for name in [name for name in x if chance(self.gaps)]:
            x[name] = None
            if chance(0.5):
                del x[name]
        return x

    def y(self):
        signal = sum(np.tanh(source.state).item() for source in self.sources.values())
        return self.into_family(self.target(signal))

    def w(self):
        return (
            self.chance.pick(0, 1e-300, 1e-12, 0.01, 3, 1e6, 1e29)
            if self.chance(self.weighted)
            else 1
        )

    def t(self):
        chance = self.chance
        if self.is_timed == chance(self.disorder / 10):
            return None
        if not chance(self.disorder):
            self.now += self.step
            return self.now
        if chance(0.15):
            return chance.pick(0.0, 5e-324, 1e-300, 1e18, -1e18, 1e300, -1e300, 1.7e308)
        time = self.now + self.step * chance.pick(0, 0, 1e-6, -1, -30, -2e4, 50, 1e6)
        self.now = chance.pick(time, self.now)
        return time

    def row(self):
        """x, y, w and t. Now and then one of them is of no use at all."""
        x, numbers = self.x(), [self.y(), self.w(), self.t()]
        if self.chance(0.01):
            numbers[self.chance.pick(0, 1, 2)] = self.chance.pick(*INVALID)
        if x and self.chance(0.01):
            x[self.chance.pick(*x)] = self.chance.pick(*INVALID)
        return x, *numbers

    def batch(self, n):
        rows = [(self.x(), self.y(), self.w(), self.t()) for _ in range(n)]
        xs, y, w, t = ([row[k] for row in rows] for k in range(4))
        names = sorted({name for x in xs for name in x}) or ["f0"]
        kinds = {"f": pa.float64(), "g": pa.string()}
        X = pa.table({name: pa.array([x.get(name) for x in xs], kinds[name[0]]) for name in names})
        return X, np.array(y), np.array(w, float), np.array(t, float) if self.is_timed else None


def assert_finite(*answers):
    for answer in answers:
        assert np.isfinite(answer).all(), answer


def assert_proper(distribution):
    band = distribution.interval(0.9)
    assert_finite(distribution.mu, distribution.sigma, band.lower, band.upper)
    assert band.lower <= band.upper


class User:
    """Makes one call at a time, and checks what comes back."""

    def __init__(self, seed, folder):
        self.chance = chance = Chance(seed)
        self.path, self.waiting = folder / "model.arrow", []
        kind = KINDS[seed % len(KINDS)]
        is_textbook = "bandwidth" in kind or "neighbors" in kind
        options = OPTIONS | (TEXTBOOK_OPTIONS if is_textbook else SELF_TUNING_OPTIONS)
        share = chance.pick(0, 0.3)
        self.parameters = kind | {k: chance.pick(*v) for k, v in options.items() if chance(share)}
        for name in ("prior", "bounds") if "family" in kind else ():
            self.parameters.pop(name, None)
        self.model = BayesianLWR(**self.parameters)
        is_timed = isinstance(self.model.half_life, dt.timedelta) or chance(0.7)
        self.feed = Feed(chance, is_timed, self.model.degree == 2, self.model.family)
        self.delay = chance.pick(0, 0, 3, 40) if is_timed else 0

    def learn_one(self):
        x, _, _, t = row = self.feed.row()
        self.waiting.append(row)
        due = self.waiting.pop(0) if len(self.waiting) > self.delay else None
        if due:
            self.model.learn_one({} if self.delay and self.chance(0.1) else due[0], *due[1:])
        if self.delay:
            self.model.observe(x, t)

    def observe(self):
        self.model.observe(self.feed.x(), self.feed.t())

    def query(self):
        x, _, _, t = self.feed.row()
        return self.chance.pick(x, x, x, {}, {"stranger": 1.0}), self.chance.pick(t, t, None)

    def predict_one(self):
        x, t = self.query()
        assert_finite(self.model.predict_one(x, t))
        assert_proper(self.model.predict_dist_one(x, t))

    def learn_many(self):
        self.model.learn_many(*self.feed.batch(self.chance.pick(0, 1, 5, 40, 40, 400)))

    def predict_many(self):
        X, _, _, t = self.feed.batch(self.chance.pick(1, 20))
        answers = self.model.predict_many(X, t, with_interval=True)
        assert_finite(*(column.to_numpy() for column in answers.columns))

    def posterior(self):
        posterior = self.model.posterior(*self.query())
        for part in (posterior.mean, posterior.future, posterior.noise):
            assert_proper(part)
        for slope in posterior.gradient.values() if self.model.degree else ():
            assert_proper(slope)
        assert_finite(posterior.support, posterior.coefficients.mu)

    def response(self):
        assert_finite(*self.model.response(self.chance.pick(*self.model.features or ["f0"])))

    def debug_one(self):
        x, t = self.query()
        words = f"{self.model.debug_one(x)} {self.model.explain(x, t)}".replace(",", " ").split()
        assert not {"nan", "inf", "-inf"} & set(words), words
        why = self.model.explain(x, t, since=t and t - 60)
        assert_finite(why.start, why.recent, *why.parts.values())

    def go_on_from(self, twin):
        assert (twin.n_learned, twin.features) == (self.model.n_learned, self.model.features)
        self.model = twin

    def pickle(self):
        self.go_on_from(pickle.loads(pickle.dumps(self.model)))

    def copy(self):
        self.go_on_from(copy.deepcopy(self.model))

    def save(self):
        self.model.save(self.path)
        self.go_on_from(BayesianLWR.load(self.path))


CALLS = {
    User.learn_one: 130,
    User.predict_one: 40,
    User.observe: 10,
    User.posterior: 6,
    User.learn_many: 3,
    User.predict_many: 3,
    User.response: 2,
    User.debug_one: 2,
    User.save: 2,
    User.pickle: 1,
    User.copy: 1,
}
NEVER_REFUSED = User.save, User.pickle, User.copy


def is_clear(error):
    """Whether the library raised it on purpose, unlike that of `int(nan)` or `math.log(0)`."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    return PACKAGE in Path(last.filename).parents and last.line.startswith("raise ")


@pytest.fixture(autouse=True)
def no_endless_loop():
    """Compiled code heeds no signal, so only ending the process stops it."""
    faulthandler.dump_traceback_later(PATIENCE, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()


@pytest.mark.parametrize("seed", sorted({*range(FIRST_SEED, FIRST_SEED + SEEDS), *ONCE_FAILED}))
def test_any_calls_give_finite_answers_or_a_clear_error(seed, tmp_path):
    warnings.simplefilter("ignore", UserWarning)
    user = User(seed, tmp_path)
    calls = [call for call, share in CALLS.items() for _ in range(share)]
    for turn in range(user.chance.pick(100, 500, 1000)):
        call = user.chance.pick(*calls)
        try:
            call(user)
        except Exception as error:
            is_refusal = isinstance(error, ValueError | TypeError) and is_clear(error)
            if not is_refusal or call in NEVER_REFUSED:
                error.add_note(f"In call {turn}, {call.__name__}, with {user.parameters}")
                raise
    assert user.model.n_learned, "every row was refused"
    assert_proper(user.model.predict_dist_one({}))
    kept = min(user.model.n_learned, user.model.max_points or math.inf)
    if seed % 5 == 0 and kept > 100 and not user.model.half_life:
        X, _, _, _ = user.feed.batch(20)
        assert_proper(user.model.baseline().total(X))


@pytest.mark.parametrize(
    "parameters", [{}, {"guard": False}, {"half_life": 200}, {"half_life": dt.timedelta(hours=1)}]
)
def test_a_huge_early_feature_and_targets_that_jump_give_finite_answers(parameters):
    model = BayesianLWR(**parameters)
    for line in (DATA / "calls_that_abort.jsonl").read_text().splitlines():
        arguments = json.loads(line)
        getattr(model, arguments.pop("call"))(**arguments)
        assert_proper(model.predict_dist_one(arguments["x"], arguments["t"]))
