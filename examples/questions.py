"""Four questions about an oven that is slow to heat, and that runs hotter since it was relined."""

import matplotlib.pyplot as plt
import numpy as np

from streamlwr import BayesianLWR

MINUTES, RELINED, SHOWN = 6000, 4000, 150
rng = np.random.default_rng(0)
powers = rng.integers(3, 8, MINUTES // 50).repeat(50)
powers[-SHOWN:] = np.repeat([4, 6, 5], 50)

timed, untimed, heat, history = BayesianLWR(), BayesianLWR(), 0.0, []
for minute, power in enumerate(powers):
    x, heat = {"power": power}, heat + (20 * power - heat) / 8
    y = 100 + heat + 15 * (minute >= RELINED) + rng.normal(0, 1)
    history.append((y, untimed.predict_one(x), timed.predict_one(x, minute), timed.predict_one(x)))
    timed.learn_one(x, y, t=minute)
    untimed.learn_one(x, y)

measured, next_row, moment, steady = np.transpose(history[-SHOWN:])
baseline = timed.baseline()
long_run = np.array([baseline.predict_one({"power": power}) for power in powers[-SHOWN:]])

_, ax = plt.subplots(figsize=(8, 3.6), layout="constrained")
last = np.arange(MINUTES - SHOWN, MINUTES)
ax.plot(last, measured, "k.", markersize=3, label="measured")
ax.plot(last, next_row, linewidth=0.8, label="the next row")
ax.plot(last, moment, label="this moment")
ax.plot(last, steady, label="the steady state")
ax.plot(last, long_run, "--", label="the baseline")
ax.set(xlabel="minute (the power steps from 4 to 6, and then to 5)", ylabel="temperature")
ax.legend()
plt.savefig("questions.png")
