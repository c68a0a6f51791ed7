"""Hand span from hand length, with a prior slope of 1 and log-normal noise. Simulated data."""

import matplotlib.pyplot as plt
import numpy as np

from streamlwr import BasisRegression, LogNormalNoise, PolynomialBasis, plot

rng = np.random.default_rng(3)
lengths = rng.normal(18.5, 1.2, 25)
spans = 20.5 + 1.15 * (lengths - 18.5) + rng.normal(0, 0.8, 25)

centred = PolynomialBasis(["length"], centre={"length": 18.5})
prior = LogNormalNoise(mean=[20, 1], covariance=[4, 0.25], log_mean=0, log_sd=1)
model = BasisRegression(centred, prior)

_, (left, middle, right) = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
plot.density(model.coefficients["length"], label="prior", ax=middle)
plot.density(model.noise, label="prior", ax=right)
for length, span in zip(lengths, spans):
    model.learn_one({"length": length}, span)

left.plot(lengths, spans, "k.")
plot.slice(model, "length", (14, 23), ax=left).set(ylabel="span (cm)", title="simulated hands")
plot.density(model.coefficients["length"], label="posterior", ax=middle).set_xlabel("slope")
plot.density(model.noise, label="posterior", ax=right).set_xlabel("noise sd (cm)")
plt.savefig("hand_span.png")
