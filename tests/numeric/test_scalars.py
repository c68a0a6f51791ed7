import numpy as np
import pytest

from streamlwr.numeric.scalars import select


@pytest.mark.parametrize("n", [1, 2, 7, 60])
def test_select_finds_each_rank_among_ties_and_infinities(rng, n):
    values = rng.choice([-np.inf, np.inf, *range(n)], n)
    assert [select(values.copy(), n, k) for k in range(n)] == sorted(values)


@pytest.mark.parametrize("values", [[3.0, 1.0, 2.0], [np.nan, 1.0, 2.0], [1.0, np.nan, np.nan]])
@pytest.mark.parametrize("k", [-1, 0, 2, 3, 50])
def test_select_ends_with_one_of_the_values_whatever_they_and_the_rank_are(values, k):
    found = select(np.array(values), len(values), k)
    assert np.isclose(found, values, equal_nan=True).any()
