"""Two rows on a horizontal line: one slope is known, and the other is not."""

import matplotlib.pyplot as plt

from streamlwr import BayesianLWR, KnownNoise, plot

model = BayesianLWR(bandwidth=3.0, prior=KnownNoise(mean=0, covariance=4.0, variance=0.04))
model.learn_one({"east": -1.0, "north": 0.0}, 0.0)
model.learn_one({"east": 1.0, "north": 0.0}, 2.0)
slopes = model.posterior({"east": 0.0, "north": 0.0}).gradient

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
plot.surface(model, {"east": (-2, 2), "north": (-2, 2)}, ax=left)
left.plot([-1, 1], [0, 0], "ko")
for name, slope in slopes.items():
    plot.density(slope, span=(-4, 4), label=name, ax=right)
right.set_xlabel("slope")
plt.savefig("two_rows.png")
