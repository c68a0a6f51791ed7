"""A building's daily energy against the cold: a year's baseline, and the savings after a refit."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import lfilter

from streamlwr import BayesianLWR

YEAR, MONTH, SAVED = 360, 30, 40  # In days, days, and kWh a day
rng, days = np.random.default_rng(1), np.arange(2 * YEAR)
outside = 10 - 10 * np.cos(2 * np.pi * days / YEAR) + rng.normal(0, 3, len(days))
habits = lfilter([1], [1, -0.7], rng.normal(0, 12, len(days)))  # An error that persists
energy = 300 + 25 * np.maximum(15 - outside, 0) + habits - SAVED * (days >= YEAR + 3 * MONTH)

model = BayesianLWR()
model.learn_many(outside[:YEAR, None], energy[:YEAR], t=days[:YEAR])
baseline = model.baseline()

months = days[YEAR:].reshape(-1, MONTH)
totals = [baseline.total(outside[month, None], t=month) for month in months]
savings = np.array([total.mu for total in totals]) - energy[months].sum(axis=1)
margins = np.array([total.interval(0.95).width / 2 for total in totals])
truth = SAVED * MONTH * (np.arange(12) >= 3)

_, ax = plt.subplots(figsize=(7, 3.2), layout="constrained")
ax.bar(range(1, 13), savings, yerr=margins, alpha=0.6, label="expected less actual, 95% interval")
ax.step(range(1, 13), truth, "k--", where="mid", linewidth=0.8, label="truth")
ax.set(xlabel="month (the refit ends in month 3)", ylabel="kWh saved", xticks=range(1, 13))
ax.legend(loc="lower right")
plt.savefig("savings.png")
