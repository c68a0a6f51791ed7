"""Which inputs are idle, and when they are next tried.

An idle input is stored and guarded like any other, but has no slope, metric or history terms.
"""

from typing import NamedTuple

import numpy as np

from ....numeric.jit import Ints, Records, compiled

FEW_INPUTS = 10  # With no more than these, the model's own priors do better than a choice.
# In labels. At first no input has history terms, which are large.
FIRST_WAIT, LONGEST_WAIT = 16, 16384
GROWN_ERROR, HASTE = 1.5, 8  # Errors that have grown so much make the wait so many times shorter.


class Screening(NamedTuple):
    wait: Ints  # [1]
    is_idle: Ints  # [column]
    was_spare: Ints  # [column]: whether the last screening did without it


def new_screening(columns: int) -> Screening:
    return Screening(np.array([FIRST_WAIT]), *np.zeros((2, columns), np.int64))


@compiled
def count_down(screening: Screening, inputs: int, chosen: int, sizes: Records) -> None:
    """For a label, after which the errors have these SIZES."""
    if chosen < inputs:
        screening.wait[0] -= HASTE if chosen and sizes.slow > GROWN_ERROR * sizes.usual else 1
    else:
        screening.wait[0] -= inputs > FEW_INPUTS
