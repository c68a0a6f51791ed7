"""The report's pictures, as PNG data addresses.

No name from the log is drawn: the page has those as text, in the browser's own fonts.
"""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from streamlwr.models.response import Response
from streamlwr.numeric.jit import Floats

from ..replaying.scores import SCORED, SQUARED
from .changes import Changes
from .sample import Buckets

BLUE, INK, GREY, ORANGE = "#2563eb", "#1f2937", "#9ca3af", "#d97706"
SHADES = {"normal period": "#16a34a", "unfamiliar inputs": "#6b7280", "event": "#dc2626"}
SMOOTHED_POINTS, PAUSE_STEPS = 150, 20
LEFT, RIGHT, BELOW, ABOVE = 0.85, 0.2, 0.5, 0.3  # Margins in inches: fixed, so that times line up
Span = tuple[str, float, float]  # One of SHADES, from a row to a row


def band(traces: Floats, is_dated: bool, level: float | None) -> str:
    """`traces` has the rows of `statistics.TRACED`, then the error. A `level` is of the band."""
    figure, ax = _figure(10.5, 2.5)
    rows, times, actual, prediction, lower, upper, _ = traces
    across = _across(ax, rows, times, is_dated)(rows)
    if level:
        label = f"{100 * level:g}% interval"
        ax.fill_between(across, lower, upper, color=BLUE, alpha=0.2, lw=0, label=label)
    ax.plot(across, prediction, color=BLUE, lw=1, label="prediction")
    size = 7 if np.count_nonzero(~np.isnan(actual)) < 60 else 3
    ax.plot(across, actual, ".", color=INK, ms=size, label="actual")
    # A glitch, or the first rows' wide intervals, must not flatten everything else.
    if level and not np.isnan(prediction).all():
        low, high = np.nanquantile(np.append(actual, prediction), [0.01, 0.99])
        margin = 0.15 * (high - low) + 0.6 * np.nanmedian(upper - lower)
        if low - margin < high + margin:
            ax.set_ylim(low - margin, high + margin)
    return _png(figure, ax)


def signed_error(
    traces: Floats, is_dated: bool, frozen: Changes | None, spans: Sequence[Span], is_skewed: bool
) -> str:
    """The median of skewed errors is not 0, so those are averaged."""
    figure, ax = _figure(10.5, 2.7)
    rows, times, errors = traces[[0, 1, -1]]
    place = _across(ax, rows, times, is_dated)
    lines = [(rows, errors, BLUE, "this run")]
    if frozen:
        middle = np.mean if is_skewed else np.median
        groups = np.array_split(
            np.arange(1, len(frozen.rows)), min(SMOOTHED_POINTS, len(frozen.rows) - 1)
        )
        own = [np.array([middle(a[g]) for g in groups]) for a in (frozen.rows, frozen.errors)]
        lines.append((own[0], own[1], ORANGE, "a model of the start of the log"))
    reach = 0.0
    for at, values, colour, label in lines:
        known = ~np.isnan(values)
        ax.plot(place(at[known]), values[known], color=colour, lw=1.2, label=label)
        settled = np.abs(values[known][np.count_nonzero(known) // 20 :])
        reach = max(reach, float(np.quantile(settled, 0.995)) if len(settled) else 0.0)
    _shade(ax, place, spans)
    ax.axhline(0, color=INK, lw=0.7)
    if reach:
        ax.set_ylim(-1.3 * reach, 1.3 * reach)
    ax.set_ylabel("actual − predicted")
    return _png(figure, ax)


def evidence(traces: Floats, is_dated: bool, spans: Sequence[Span]) -> str:
    """`traces` are a plant's rows, times and scores."""
    figure, ax = _figure(10.5, 2.3)
    rows, times, scores = traces
    place = _across(ax, rows, times, is_dated)
    ax.plot(place(rows), np.where(scores > 0, scores.clip(max=2), np.nan), color=BLUE, lw=1.2)
    ax.axhline(1, color=INK, lw=0.8, ls="--", label="alarm limit")
    _shade(ax, place, spans)
    ax.set(ylabel="score, up to 2", ylim=(0, 2.1))
    return _png(figure, ax)


def beside_expected(traces: Floats, is_dated: bool, spans: Sequence[Span]) -> str:
    """`traces` are rows, times, a sensor's readings, and what was expected of it."""
    figure, top, bottom = _figure(10.5, 3.1, panels=2)
    place = _across(bottom, traces[0], traces[1], is_dated)
    rows, _, readings, expected = traces = broken_at_pauses(traces)
    top.plot(place(rows), expected, color=BLUE, lw=0.8, label="expected")
    top.plot(place(rows), readings, color=INK, lw=0.8, label="reading")
    bottom.plot(place(rows), readings - expected, color=ORANGE, lw=0.8)
    bottom.axhline(0, color=INK, lw=0.7)
    bottom.set_ylabel("difference")
    for ax, values in ((top, traces[2:]), (bottom, readings - expected)):
        _shade(ax, place, spans)
        low, high = np.nanquantile(values, [0.002, 0.998])  # A glitch must not flatten the rest.
        if low < high:
            ax.set_ylim(low - 0.15 * (high - low), high + 0.15 * (high - low))
    return _png(figure, top)


def broken_at_pauses(traces: Floats) -> Floats:
    """With a NaN after each row and time that a pause follows, so that no line crosses it."""
    steps = np.diff(traces[1])
    usual = np.median(steps[steps > 0]) if (steps > 0).any() else np.inf
    [before] = np.nonzero(steps > PAUSE_STEPS * usual)
    blanks = np.vstack([traces[:2, before], np.full((len(traces) - 2, len(before)), np.nan)])
    return np.insert(traces, before + 1, blanks, axis=1)


def rolling_error(errors: Buckets, with_baselines: bool) -> str:
    figure, ax = _figure(6.2, 3.1)
    means = errors.means()
    window = np.ones(max(means.shape[1] // (25 if errors.sums[SCORED].sum() > 500 else 8), 1))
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
        steps = range(1, 10) if decades < 0.7 else (1, 2, 5) if decades < 3 else (1,)
        ax.yaxis.set_major_locator(LogLocator(subs=steps))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_formatter(NullFormatter())
    ax.set(xlabel="row", ylabel=f"RMSE of the last {errors.length * len(window):,} rows")
    return _png(figure, ax)


def calibration(claimed: Any, actual: Any) -> str:
    """Of intervals' levels, or of the chances of a 1."""
    figure, ax = _figure(4.1, 3.1)
    ax.plot([0, 1], [0, 1], color=GREY, lw=1, label="ideal")
    ax.plot(claimed, actual, "o-", color=BLUE, ms=4, lw=1.2, label="streamlwr")
    top = min(1.02, 1.2 * max([*claimed, *actual], default=1))
    ax.set(xlabel="claimed", ylabel="actual", xlim=(0, top), ylim=(0, top))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1.0))
    return _png(figure, ax)


def response(found: Response, unit: str, length: float) -> str:
    """With time in a `unit` of that `length`."""
    figure, ax = _figure(3.4, 1.9)
    shown = found.times <= found.settling_time
    times = np.append([-0.08 * found.settling_time, 0], found.times[shown]) / length
    mean, lower, upper = (np.append([0, 0], a[shown]) for a in (found.mean, *found.band))
    ax.fill_between(times, lower, upper, color=BLUE, alpha=0.2, lw=0)
    ax.plot(times, mean, color=BLUE, lw=1.4)
    ax.axhline(0, color=INK, lw=0.7)
    if found.dead_time:
        ax.axvline(found.dead_time / length, color=ORANGE, lw=1, ls="--")
    ax.set_xlabel(f"{unit} after the step")
    return _png(figure)


def _shade(ax: Any, place: Any, spans: Sequence[Span]) -> None:
    for kind, colour in SHADES.items():
        for at, (_, *ends) in enumerate(span for span in spans if span[0] == kind):
            style = {"color": colour, "alpha": 0.16 if kind == "event" else 0.1, "lw": 0.8}
            ax.axvspan(*place(np.array(ends)), label=None if at else kind, **style)


def _across(ax: Any, rows: Floats, times: Floats, is_dated: bool) -> Any:
    """Label the axis, and return what places rows on it: at their dates, if those are in order."""
    if not (is_dated and (np.diff(times) >= 0).all() and np.abs(times).max() < 3e10):
        ax.set_xlabel("row")
        return lambda at: np.maximum(at, rows[0]) + 1
    ax.xaxis.set_major_locator(locator := dates.AutoDateLocator())
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    return lambda at: (1e3 * np.interp(at, rows, times)).astype("M8[ms]")


def _figure(width: float, height: float, panels: int = 1) -> tuple[Any, ...]:
    """The figure, and then its axes from the top down."""
    figure = Figure((width, height), dpi=150)
    figure.subplots_adjust(LEFT / width, BELOW / height, 1 - RIGHT / width, 1 - ABOVE / height)
    for ax in figure.subplots(panels, sharex=True, squeeze=False)[:, 0]:
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(color="#e5e7eb", lw=0.6)
        ax.set_axisbelow(True)
        ax.ticklabel_format(axis="y", scilimits=(-2, 5))  # Or the labels would outgrow the margin.
    return figure, *figure.axes


def _png(figure: Figure, ax: Any = None) -> str:
    if ax:
        ax.legend(frameon=False, ncols=5, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)
    figure.savefig(image := io.BytesIO(), format="png")
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
