"""The prediction at one point, after 0, 1, 2, 3 and 100 rows."""

import matplotlib.pyplot as plt
import numpy as np

from streamlwr import BayesianLWR, KnownNoise, plot

rng = np.random.default_rng(1)
prior = KnownNoise(mean=0, covariance=4.0, variance=0.25)
model = BayesianLWR(bandwidth=0.5, prior=prior)

_, ax = plt.subplots(figsize=(7, 3.5), layout="constrained")
sigmas = []
for rows in range(101):
    if rows in (0, 1, 2, 3, 100):
        mean = model.posterior({"x": 0.5}).mean
        plot.density(mean, span=(-1, 3), label=f"n = {rows}, sd {mean.sigma:.2f}", ax=ax)
        sigmas.append(mean.sigma)
    x = rng.random()
    model.learn_one({"x": x}, 2 * x + rng.normal(0, 0.5))

ax.set_xlabel("mean response at x = 0.5 (truly 1)")
plt.savefig("sharpening.png")
