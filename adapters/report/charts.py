"""The report's pictures, as PNG data addresses. They are pixels, so no name in them can act."""

import base64
import io
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from streamlwr.numeric.jit import Floats

from ..replaying.scores import SCORED, SQUARED
from .statistics import LEVELS, Buckets

BLUE, INK, GREY, ORANGE = "#2563eb", "#1f2937", "#9ca3af", "#d97706"


def band(traces: Floats, rows: np.ndarray, is_dated: bool, target: str, level: float) -> str:
    """`traces` has the rows of digest.TRACED. `rows` stands in for times that cannot be drawn."""
    figure, ax = _figure(10.5, 2.7)
    times, actual, prediction, lower, upper = traces
    across: Any = rows
    if is_dated and (np.diff(times) >= 0).all() and np.abs(times).max() < 3e10:
        across = (1e3 * times).astype("M8[ms]")
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator())
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        ax.set_xlabel("row")
    ax.fill_between(
        across, lower, upper, color=BLUE, alpha=0.2, lw=0, label=f"{100 * level:g}% interval"
    )
    ax.plot(across, prediction, color=BLUE, lw=1, label="prediction")
    ax.plot(across, actual, ".", color=INK, ms=3, label="actual")
    ax.set_ylabel(target[:40], parse_math=False)
    # A glitch, or the first rows' wide intervals, must not flatten everything else.
    if not np.isnan(prediction).all():
        low, high = np.nanquantile(np.append(actual, prediction), [0.01, 0.99])
        margin = 0.15 * (high - low) + 0.6 * np.nanmedian(upper - lower)
        if low - margin < high + margin:
            ax.set_ylim(low - margin, high + margin)
    return _png(figure, ax)


def rolling_error(errors: Buckets, with_baselines: bool) -> str:
    figure, ax = _figure(6.2, 3.1)
    means = errors.means()
    window = np.ones(max(means.shape[1] // 25, 1))
    scored = np.convolve(means[SCORED], window, "valid")
    rows = errors.length * (np.arange(len(scored)) + len(window))
    lines = [("streamlwr", BLUE), ("running mean", GREY), ("last target", ORANGE)]
    for squared, (label, colour) in zip(means[SQUARED], lines if with_baselines else lines[:1]):
        with np.errstate(invalid="ignore"):
            rmse = np.sqrt(np.convolve(squared, window, "valid") / scored)
        ax.plot(rows, rmse, color=colour, lw=1.4, label=label, zorder=3 if colour == BLUE else 2)
    if np.nanmax(means[SQUARED]) > 0:
        ax.set_yscale("log")
        decades = np.log10(np.divide(*ax.get_ylim()[::-1]))
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 3 else (1,)))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_formatter(NullFormatter())
    ax.set(xlabel="row", ylabel=f"RMSE of the last {errors.length * len(window):,} rows")
    return _png(figure, ax)


def coverage(actual: Floats) -> str:
    figure, ax = _figure(4.1, 3.1)
    ax.plot([0, 1], [0, 1], color=GREY, lw=1, label="ideal")
    ax.plot(LEVELS, actual, "o-", color=BLUE, ms=4, lw=1.2, label="streamlwr")
    ax.set(xlabel="claimed", ylabel="actual", xlim=(0, 1.02), ylim=(0, 1.02))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1.0))
    return _png(figure, ax)


def _figure(width: float, height: float) -> tuple[Figure, Any]:
    figure = Figure((width, height), dpi=150, layout="constrained")
    ax = figure.subplots()
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#e5e7eb", lw=0.6)
    ax.set_axisbelow(True)
    return figure, ax


def _png(figure: Figure, ax: Any) -> str:
    ax.legend(frameon=False, ncols=3, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)
    figure.savefig(image := io.BytesIO(), format="png")
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
