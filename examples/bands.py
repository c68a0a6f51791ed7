"""The band of the mean against the band of the next observation, on noisy data."""

import matplotlib.pyplot as plt
import numpy as np

from streamlwr import BayesianLWR, plot

rng = np.random.default_rng(0)
xs = rng.uniform(0, 6, 1500)
ys = np.sin(xs) + rng.normal(size=1500) * (0.1 + 0.08 * xs)
model = BayesianLWR()
for x, y in zip(xs, ys):
    model.learn_one({"x": x}, y)

_, ax = plt.subplots(figsize=(7, 3.8), layout="constrained")
ax.plot(xs, ys, ".", color="grey", markersize=2)
plot.slice(model, "x", (-1.5, 7.5), ax=ax)
plt.savefig("bands.png")
