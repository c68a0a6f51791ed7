"""Each family's log loss, beside a GLM and LightGBM: python benchmarks/families.py [NAME...]"""

import sys
import time
import warnings

import lightgbm
import numpy as np
import statsmodels.api as sm
from common import run_chosen, seconds, test_then_train
from scipy import optimize, special, stats

from streamlwr import Action, BayesianLWR
from streamlwr.inputs.frames import batch_of
from streamlwr.sklearn import BayesianLWRRegressor

ROWS, TESTED, FEATURES, SEEDS, LEVEL = 4000, 4000, 6, range(3), 0.9
SHAPE = 3.0  # Of the gamma noise in counts and positive targets
TRUTHS = {  # On the link's scale
    "linear": lambda X: X[:, :4] @ [0.6, -0.45, 0.3, 0.15],
    "smooth": lambda X: (
        np.sin(1.5 * X[:, 0] + X[:, 1]) + 1.5 * np.exp(-(X[:, 2:4] ** 2).sum(1) / 2) - 1
    ),
    "steps": lambda X: 2.0 * ((X[:, 0] > 0) ^ (X[:, 1] > 0.3)) + 0.3 * X[:, 2] - 1.2,
}
OBJECTIVES = {"count": "poisson", "binary": "binary", "positive": "gamma"}


def law(family, mean, shape):
    if family == "count":
        return stats.nbinom(shape, shape / (shape + mean))
    return stats.bernoulli(mean) if family == "binary" else stats.gamma(shape, scale=mean / shape)


def loss(family, y, mean, shape):
    found = law(family, mean, shape)
    return -np.mean(found.logpdf(y) if family == "positive" else found.logpmf(y))


def least_loss(family, y, mean):
    """A peer gives only means, so it is granted the dispersion that suits the test rows best."""
    return optimize.minimize_scalar(lambda s: loss(family, y, mean, np.exp(s)), bounds=(-4, 9)).fun


def drawn(family, truth, n, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, FEATURES))
    mean = special.expit(2 * truth(X)) if family == "binary" else np.exp(truth(X))
    return X, law(family, mean, SHAPE).rvs(random_state=rng).astype(float), mean


def glm(family, X, y):
    kinds = sm.families
    count, positive = kinds.NegativeBinomial(alpha=1 / SHAPE), kinds.Gamma(kinds.links.Log())
    kind = {"count": count, "binary": kinds.Binomial(), "positive": positive}[family]
    fitted = sm.GLM(y, sm.add_constant(X), kind).fit()
    return lambda new: fitted.predict(sm.add_constant(new))


def boosted(family, X, y):
    """With as many trees as suit the last fifth of the rows."""
    options = {"objective": OBJECTIVES[family], "learning_rate": 0.05, "num_leaves": 15}
    options |= {"verbose": -1, "num_threads": 1}
    cut, stop = len(y) * 4 // 5, [lightgbm.early_stopping(30, verbose=False)]
    first, last = lightgbm.Dataset(X[:cut], y[:cut]), lightgbm.Dataset(X[cut:], y[cut:])
    trees = lightgbm.train(options, first, 2000, [last], callbacks=stop).best_iteration
    return lightgbm.train(options, lightgbm.Dataset(X, y), trees).predict


def trial(family, truth, seed):
    X, y, mean = drawn(family, truth, ROWS + TESTED, seed)
    known, (new, later) = (X[:ROWS], y[:ROWS]), (X[ROWS:], y[ROWS:])
    model = BayesianLWR(family=family)
    model.learn_many(*known)
    found = model.prequential(
        batch_of(new, later, None, None), np.arange(TESTED), Action.PREDICT, LEVEL
    )
    peers = (least_loss(family, later, peer(family, *known)(new)) for peer in (glm, boosted))
    coverage = np.mean((found.lower <= later) & (later <= found.upper))
    return loss(family, later, mean[ROWS:], SHAPE), found.log_loss.mean(), *peers, coverage


def accuracy():
    """Log loss on new rows in nats, and the coverage of 90% intervals: the mean of three seeds."""
    print("| Family | Truth | The truth's own | streamlwr | GLM | LightGBM | Coverage |")
    for family in OBJECTIVES:
        for name, truth in TRUTHS.items():
            *losses, coverage = np.mean([trial(family, truth, seed) for seed in SEEDS], axis=0)
            cells = family, name, *(f"{each:.3f}" for each in losses), f"{coverage:.1%}"
            print(f"| {' | '.join(cells)} |", flush=True)


def _costs(family, X, y):
    model, xs = BayesianLWR(family=family), [dict(enumerate(x)) for x in X[:2000].tolist()]
    calls = [
        (len(y), model.learn_many, X, y),
        (len(y), model.predict_many, X),
        (len(y), lambda: model.predict_many(X, with_interval=True)),
        (len(xs), test_then_train, model, xs, y.tolist()),
    ]
    return np.array([seconds(*call, clock=time.process_time) / n for n, *call in calls])


def speed():
    """Processor time, over that of the default model on the same rows."""
    print("| Family | Rows | learn_many | predict_many | With intervals | Predict and learn one |")
    for family in OBJECTIVES:
        _costs(family, *drawn(family, TRUTHS["smooth"], 50, 0)[:2])
        for n in (500, 50_000):
            X, y, _ = drawn(family, TRUTHS["smooth"], n, 0)
            ratios = _costs(family, X, y) / _costs(None, X, y)
            print(f"| {family} | {n:,} | {' | '.join(f'{r:.1f}' for r in ratios)} |", flush=True)


def _wrapper_costs(X, y):
    regressor, model = BayesianLWRRegressor(), BayesianLWR()
    pairs = [
        ((regressor.fit, X, y), (model.learn_many, X, y)),
        ((regressor.predict, X), (model.predict_many, X)),
        ((regressor.predict, X, True), (model.predict_many, X)),
    ]
    times = [[seconds(*call, clock=time.process_time) for call in pair] for pair in pairs]
    return [ours / bare for ours, bare in times]


def wrapper():
    """The scikit-learn regressor's processor time, over that of learn_many or predict_many."""
    print("| Rows | fit | predict | With return_std |")
    _wrapper_costs(*drawn("positive", TRUTHS["smooth"], 50, 0)[:2])
    for n in (100, 50_000):
        ratios = _wrapper_costs(*drawn("positive", TRUTHS["smooth"], n, 0)[:2])
        print(f"| {n:,} | {' | '.join(f'{r:.1f}' for r in ratios)} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("error", RuntimeWarning)
    run_chosen([accuracy, speed, wrapper], sys.argv[1:])
