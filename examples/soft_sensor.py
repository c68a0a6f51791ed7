"""A soft sensor: minute readings of two inputs, and a lab result every half hour, an hour late."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import lfilter

from streamlwr import BayesianLWR, plot

MINUTES, EVERY, DELAY = 14 * 1440, 30, 60
rng = np.random.default_rng(0)


def lagged(x, dead_time, lag):
    kept = np.exp(-1 / lag)
    return lfilter([0] * dead_time + [1 - kept], [1, -kept], x)


steam, feed = (lagged(rng.normal(0, 8, MINUTES), 0, 30) for _ in range(2))
purity = 90 + 2 * lagged(steam, 20, 15) - lagged(feed, 8, 25)

model, forecasts = BayesianLWR(), []
for t in range(MINUTES):
    x = {"steam": steam[t], "feed": feed[t]}
    if t >= MINUTES - 600:
        band = model.predict_one(x, t=t, with_interval=True)
        forecasts.append((model.predict_one(x, t=t), band.lower, band.upper))
    model.observe(x, t)
    if (sampled := t - DELAY) >= 0 and sampled % EVERY == 0:
        model.learn_one({}, purity[sampled] + rng.normal(0, 0.2), t=sampled)

prediction, lower, upper = np.transpose(forecasts)
_, axes = plt.subplot_mosaic("TT;SF", figsize=(8, 5.4), layout="constrained")
last = np.arange(MINUTES - 600, MINUTES)
axes["T"].fill_between(last, lower, upper, alpha=0.25, linewidth=0, label="95% interval")
axes["T"].plot(last, prediction, label="soft sensor")
axes["T"].plot(last, purity[last], "k--", linewidth=0.8, label="truth")
axes["T"].set(xlabel="minute", ylabel="purity")
axes["T"].legend(ncols=3)
plot.response(model, "steam", ax=axes["S"])
plot.response(model, "feed", ax=axes["F"])
plt.savefig("soft_sensor.png")
