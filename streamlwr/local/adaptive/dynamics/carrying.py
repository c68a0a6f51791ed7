"""Carrying what the dynamics have learned over to more features, or to one that starts anew."""

import numpy as np

from ....numeric.jit import Ints
from ....numeric.network import carry
from .history import History, features_of
from .linear import Linear
from .terms import LABEL_SIGNALS, TARGET, Dynamics, count_given


def carry_over(old: Dynamics, old_history: History, new: Dynamics, history: History) -> None:
    """Fill in `new`. Each input has as many windows as before."""
    if not len(old.scales):
        return
    (inputs, categories), (all_inputs, _) = features_of(old_history), features_of(history)
    starts, own = all_inputs * np.arange(len(history.edges) + 1), count_given(new)
    windows = (starts[:-1, None] + np.arange(inputs)).ravel()
    given = np.append(windows, starts[-1] + np.arange(categories))
    _carry_linear(old.linear, new.linear, np.append(given, own + np.arange(TARGET + 1)))
    new.linear.gain_variances[:inputs] = old.linear.gain_variances[:inputs]

    was = np.arange(len(given) + 2 + LABEL_SIGNALS)
    now = np.concatenate([[0], 1 + given, 1 + own + np.arange(1 + LABEL_SIGNALS)])
    for before, network in ((old.free, new.free), (old.led, new.led)):
        carry(before, network, was, now)
    for name in ("centres", "variances", "scales"):  # These end in the two targets.
        getattr(new, name)[[*now, -2, -1]] = getattr(old, name)[[*was, -2, -1]]


def _carry_linear(old: Linear, new: Linear, places: Ints) -> None:
    new.summary[:] = old.summary
    for name in ("mean", "previous", "coefficients", "precisions"):
        getattr(new, name)[..., places] = getattr(old, name)
    rows, columns = np.tril_indices(len(places))
    new.moments[places[rows], places[columns]] = old.moments[rows, columns]
    new.moments[places[columns], places[rows] + 1] = old.moments[columns, rows + 1]


def blank(dynamics: Dynamics, history: History, k: int, value: float) -> None:
    """Make input k read as if it had always held one value."""
    if not len(dynamics.scales) or k not in history.chosen:
        return
    k = history.chosen.tolist().index(k)
    linear, terms = dynamics.linear, k + len(history.chosen) * np.arange(len(history.edges))
    linear.mean[terms] = linear.previous[terms] = value
    linear.coefficients[:, terms] = linear.moments[terms] = 0.0
    for term in terms:
        linear.moments[term:, term] = linear.moments[: term + 1, term + 1] = 0.0
    for by_signal in (dynamics.centres, dynamics.variances, dynamics.scales):
        by_signal[1 + terms] = 0.0
    dynamics.centres[1 + k] = value
