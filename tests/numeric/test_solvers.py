"""Small numerical routines, against the library's."""

import numpy as np
import pytest
from scipy import optimize

from streamlwr.numeric import stacking
from streamlwr.numeric.linalg import factorise, invert
from streamlwr.numeric.scalars import exp_minus, select


def test_stacking_finds_the_best_convex_mix(rng):
    errors = rng.normal(size=(3000, 4)) @ rng.normal(size=(4, 4))
    weights, products = np.eye(4)[0], np.zeros((4, 4))
    for turn, error in enumerate(errors, 1):
        stacking.update_weights(weights, products, error, turn, 1.0, turn, 0, 1.0, 1.0)
    total = {"type": "eq", "fun": lambda w: w.sum() - 1}
    best = optimize.minimize(
        lambda w: w @ products @ w, weights, bounds=[(0, 1)] * 4, constraints=total
    )
    assert weights @ products @ weights < 1.01 * best.fun
    assert weights.sum() == pytest.approx(1) and weights.min() >= 0


@pytest.mark.parametrize("n", [1, 2, 7, 12])
def test_a_factor_is_inverted(rng, n):
    cov, inverse = np.cov(rng.normal(size=(n, 30))).reshape(n, n), np.ones((n, n))
    factorise(factor := cov.copy(), 0, n)
    invert(factor, n, inverse)
    assert inverse == pytest.approx(np.linalg.inv(np.linalg.cholesky(cov)))


def test_small_numerical_helpers(rng):
    assert [exp_minus(x) for x in np.linspace(0, 60, 200)] == pytest.approx(
        np.exp(-np.linspace(0, 60, 200)), abs=1e-10
    )
    values = rng.integers(0, 20, 50).astype(float)
    assert [select(values.copy(), 50, k) for k in range(50)] == sorted(values)
