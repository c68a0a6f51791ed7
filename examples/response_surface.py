"""Sample until the way uphill is certain, move, and stop when a peak is probably in reach."""

import matplotlib.pyplot as plt
import numpy as np

from streamlwr import BayesianLWR

rng = np.random.default_rng(0)
PEAK, REACH = np.array([4.0, 3.0]), 0.8


def process(a, b):
    return 10 * np.exp(-((a - PEAK[0]) ** 2 + 1.5 * (b - PEAK[1]) ** 2) / 16)


model, path, trials = BayesianLWR(bandwidth=REACH, degree=2), [np.zeros(2)], []
while len(trials) < 600:
    here = path[-1]
    for a, b in here + rng.uniform(-REACH, REACH, (8, 2)):
        model.learn_one({"a": a, "b": b}, process(a, b) + rng.normal(0, 0.2))
        trials.append((a, b))

    posterior = model.posterior(dict(zip("ab", here)))
    region = {name: (at - REACH, at + REACH) for name, at in zip("ab", here)}
    if posterior.prob_optimum(region, "max", seed=rng) > 0.95:
        break
    uphill = {name: slope.mu for name, slope in posterior.gradient.items()}
    if posterior.prob_gradient_within(uphill, np.radians(25), seed=rng) > 0.9:
        step = np.array(list(uphill.values()))
        path.append(here + REACH * step / np.linalg.norm(step))

_, ax = plt.subplots(figsize=(6, 4.5), layout="constrained")
grid = np.meshgrid(np.linspace(-1, 6, 80), np.linspace(-1, 5, 80))
ax.contour(*grid, process(*grid), colors="lightgrey")
ax.plot(*np.transpose(trials), ".", color="grey", label=f"{len(trials)} trials")
ax.plot(*np.transpose(path), "o-", label="path")
ax.plot(*PEAK, "r*", markersize=12, label="true peak")
ax.add_patch(plt.Rectangle(here - REACH, 2 * REACH, 2 * REACH, fill=False, label="final region"))
ax.set(xlabel="a", ylabel="b", aspect="equal")
ax.legend(loc="lower right")
plt.savefig("response_surface.png")
