"""Six batches of five trials, some of which fail; then the best setting that keeps a limit."""

import warnings

import matplotlib.pyplot as plt
import numpy as np

from streamlwr import BayesianLWR, Limit

rng, region = np.random.default_rng(0), {"heat": (40, 80), "flow": (0, 4)}
warnings.filterwarnings("ignore", "too few trials")  # As is to be expected of the first ones


def reactor(heat, flow):
    """The yield, the impurity, and whether it boils dry."""
    return 90 - (heat - 68) ** 2 / 20 - 6 * (flow - 2.2) ** 2, heat / 50 - flow / 8, flow < 0.8


output, impurity, worked, failed = BayesianLWR(), BayesianLWR(), [], []
limits = [Limit(impurity, high=1.0)]
for _ in range(6):
    for x in output.suggest(region, "max", rng, n=5, failed=failed, limits=limits):
        made, spoilt, is_dry = reactor(**x)
        (failed if is_dry else worked).append(x)
        if not is_dry:
            output.learn_one(x, made + rng.normal(0, 0.3))
            impurity.learn_one(x, spoilt + rng.normal(0, 0.01))
best = output.advise(region, "max", limits)

_, ax = plt.subplots(figsize=(6.5, 4), layout="constrained")
grid = np.meshgrid(np.linspace(40, 80, 81), np.linspace(0, 4, 81))
made, spoilt, is_dry = reactor(*grid)
ax.contour(*grid, made, [50, 60, 70, 80, 85, 88, 89.5], colors="lightgrey").clabel()
ax.contourf(*grid, spoilt, [1, 2], colors="tab:orange", alpha=0.15)
ax.contourf(*grid, is_dry, [0.5, 1], colors="grey", alpha=0.15)
ax.text(74, 1.9, "impure"), ax.text(42, 0.3, "boils dry")
for trials, style, label in ((worked, "C0o", "trials"), (failed, "kx", "failed")):
    ax.plot(*zip(*(x.values() for x in trials)), style, label=label, clip_on=False)
ax.plot(*best.values(), "r*", markersize=14, label="advice")
ax.set(xlabel="heat", ylabel="flow")
ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
plt.savefig("campaign.png")
