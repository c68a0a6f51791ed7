"""Why did the purity fall in the last half hour? The steam was cut, and acts with a lag."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import lfilter

from streamlwr import BayesianLWR, plot

MINUTES = 3000
rng = np.random.default_rng(0)
steam, feed, reflux = rng.normal(size=(3, MINUTES // 20)).repeat(20, axis=1)
steam[-100:], feed[-100:], reflux[-100:] = 1.0, 0.0, 0.0
steam[-25:], feed[-10:] = -0.5, -1.0
purity = 90 + lfilter([0] * 5 + [0.4], [1, -0.8], steam) - feed + reflux / 2
purity += rng.normal(0, 0.1, MINUTES)

model = BayesianLWR()
for t in range(MINUTES):
    x = {"steam": steam[t], "feed": feed[t], "reflux": reflux[t]}
    model.learn_one(x, purity[t], t=t)
why = model.explain(x, t=MINUTES, since=MINUTES - 30)
truth = {"steam": -3.0, "feed": 1.0, "reflux": 0.0}
print(why, truth, sep="\n")

_, ax = plt.subplots(figsize=(7, 2.8), layout="constrained")
plot.explanation(why, ax).legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
plt.savefig("explanation.png")
