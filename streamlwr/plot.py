"""Pictures of posteriors. Each draws on the axes given, or on new ones, and returns them."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from .bayes.distributions import Distribution
from .extras import require
from .inputs.schema import Features
from .models.basis import BasisRegression
from .models.explanation import Explanation
from .models.local import BayesianLWR

require("matplotlib", "plot")
if TYPE_CHECKING:
    from matplotlib.axes import Axes

Model = BayesianLWR | BasisRegression
Span = tuple[float, float]


def slice(
    model: Model,
    feature: Hashable,
    span: Span,
    at: Features | None = None,
    level: float = 0.95,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the `model`'s prediction along one `feature`, over `span`, which is `(low, high)`.

    The other features are as in the dict `at`. The mean and the next observation each have a band
    at `level`. Returns the axes: `ax`, or else new ones.

    >>> model = BayesianLWR(bandwidth=3.0)
    >>> for load in range(10):
    ...     model.learn_one({"load": load}, load % 4)
    >>> slice(model, "load", (0, 10)).figure.savefig("slice.png")
    """
    ax, values = _axes(ax), np.linspace(*span, 160)
    posteriors = [model.posterior({**(at or {}), feature: value}) for value in values]
    [line] = ax.plot(values, [p.mean.mu for p in posteriors], label="prediction")
    for part, label, alpha in (("future", "next observation", 0.15), ("mean", "mean", 0.35)):
        bands = [getattr(posterior, part).interval(level) for posterior in posteriors]
        lower, upper = [band.lower for band in bands], [band.upper for band in bands]
        style: dict[str, Any] = {"color": line.get_color(), "alpha": alpha, "linewidth": 0}
        ax.fill_between(values, lower, upper, label=f"{label}, {level:.0%}", **style)
    ax.set_xlabel(str(feature), parse_math=False)
    ax.legend()
    return ax


def surface(
    model: Model,
    region: dict[Any, Span],
    at: Features | None = None,
    level: float = 0.95,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the `model`'s prediction as contours over a `region`: two features' `(low, high)`.

    The other features are as in the dict `at`. The shading is the width of the mean's interval at
    `level`. Returns the axes: `ax`, or else new ones.

    >>> model = BayesianLWR(bandwidth=3.0)
    >>> for i in range(25):
    ...     model.learn_one({"heat": i % 5, "flow": i // 5}, (i % 5) * (i // 5))
    >>> surface(model, {"heat": (0, 4), "flow": (0, 4)}).figure.savefig("surface.png")
    """
    if len(region) != 2:
        raise ValueError(f"the region must have two features, not {list(region)}")
    ax, (across, up) = _axes(ax), region
    xs, ys = (np.linspace(*span, 36) for span in region.values())
    means = [[model.posterior({**(at or {}), across: x, up: y}).mean for x in xs] for y in ys]
    widths = [[mean.interval(level).width for mean in row] for row in means]
    shading = ax.contourf(xs, ys, widths, levels=12, cmap="Oranges", alpha=0.8)
    ax.figure.colorbar(shading, ax=ax, label=f"width of the mean's {level:.0%} interval")
    heights = [[mean.mu for mean in row] for row in means]
    ax.clabel(ax.contour(xs, ys, heights, colors="black", linewidths=0.8), fontsize="small")
    ax.set_xlabel(str(across), parse_math=False)
    ax.set_ylabel(str(up), parse_math=False)
    return ax


def response(
    model: BayesianLWR,
    feature: Hashable,
    at: Features | None = None,
    level: float = 0.95,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the target's course after a unit step in `feature`, with its band, gain and dead time.

    `at` and `level` go to the `model`'s own `response`. Returns the axes: `ax`, or else new ones.

    >>> model, feed = BayesianLWR(), np.random.default_rng(0).normal(size=600)
    >>> for t in range(3, 600):
    ...     model.learn_one({"feed": feed[t]}, 2 * feed[t - 3], t=t)
    >>> response(model, "feed").figure.savefig("response.png")
    """
    ax, found = _axes(ax), model.response(feature, at, level)
    label = f"gain {found.gain:.3g}, dead time {found.dead_time:.3g}"
    [line] = ax.plot(found.times, found.mean, label=label)
    ax.fill_between(found.times, *found.band, color=line.get_color(), alpha=0.25, linewidth=0)
    ax.axhline(0, color="grey", linewidth=0.6)
    ax.axvline(found.dead_time, color=line.get_color(), linestyle=":")
    ax.set_xlim(0, found.settling_time)
    ax.set_xlabel(f"time after a unit step in {feature}", parse_math=False)
    ax.legend()
    return ax


def explanation(why: Explanation, ax: "Axes | None" = None) -> "Axes":
    """Draw the steps of the `Explanation` in `why` as bars, from its start to its prediction.

    Returns the axes: `ax`, or else new ones.

    >>> why = Explanation(10.0, {"heat": 2.5, "feed": -0.75}, 0.25, 12.0)
    >>> explanation(why).figure.savefig("explanation.png")
    """
    if not isinstance(why, Explanation):
        raise TypeError(f"why must be what model.explain returns, not a {type(why).__name__}")
    ax, names, steps = _axes(ax), *zip(*why.steps)
    starts, places = why.start + np.cumsum([0, *steps[:-1]]), range(len(steps))
    bars = ax.barh(places, steps, left=starts, color=["C0" if s > 0 else "C1" for s in steps])
    start, *lines, prediction = why._lines()
    ax.bar_label(bars, [number for _, number in lines], padding=3)
    ax.axvline(why.start, color="grey", linestyle=":", label=", ".join(start))
    ax.axvline(why.prediction, color="black", label=", ".join(prediction))
    ax.set_yticks(places, names, parse_math=False)
    ax.use_sticky_edges = False
    ax.margins(x=0.2)
    ax.yaxis.set_inverted(True)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return ax


def density(
    distribution: Distribution,
    span: Span | None = None,
    label: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a `distribution`'s density over `span`, which is `(low, high)`, or else its central 99%.

    A `label` goes in the legend. Returns the axes: `ax`, or else new ones.

    >>> from streamlwr import StudentT
    >>> ax = density(StudentT(0.0, 2.0, dof=5), label="before")
    >>> density(StudentT(1.0, 0.5, dof=30), label="after", ax=ax).figure.savefig("density.png")
    """
    ax = _axes(ax)
    if distribution.sigma == 0:
        ax.axvline(distribution.mu, label=label)
    else:
        low, high = span or distribution.quantile([0.005, 0.995])
        # Quantiles put points on a peak that is narrow beside the span.
        peak = distribution.quantile(np.linspace(0.002, 0.998, 200))
        values = np.unique(np.append(np.linspace(low, high, 300), np.clip(peak, low, high)))
        ax.plot(values, np.exp(distribution.log_pdf(values)), label=label)
    ax.set_ylabel("density")
    if label is not None:
        for text in ax.legend().get_texts():
            text.set_parse_math(False)
    return ax


def _axes(ax: "Axes | None") -> "Axes":
    axes: Axes = ax or require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    return axes
