"""A simulated 3-D shape, from landmarks and from a scan, by a low-rank Gaussian process."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial import KDTree

from streamlwr import BasisRegression, GaussianKernel, GaussianProcessBasis, LogNormalNoise

rng = np.random.default_rng(2)
polar, turn = np.mgrid[0.05 : np.pi - 0.05 : 18j, 0 : 2 * np.pi : 28j].reshape(2, -1)
mean = np.column_stack([np.sin(polar) * np.cos(turn), np.sin(polar) * np.sin(turn), np.cos(polar)])
points = [dict(zip("xyz", point)) for point in mean.tolist()]

# Smooth displacements along each axis. A quarter of the points is enough to find their modes.
kernel = GaussianKernel(width=1.2, variance=0.06 * np.eye(3))
basis = GaussianProcessBasis(kernel, points[::4], rank=27)  # Gives 3 × 27 values
modes = np.array([basis(x) for x in points])
truth = mean + modes @ rng.normal(size=27)
figure = plt.figure(figsize=(13, 3.6), layout="constrained")


def fit(matches, seen):
    """The model, and its shape, if the points numbered `matches` are at `seen`."""
    model = BasisRegression(basis, LogNormalNoise(0, 1, log_mean=np.log(0.02**2), log_sd=1))
    for point, position in zip(matches, seen):
        model.learn_one(points[point], position - mean[point])
    return model, mean + modes @ model.coefficients.mu


def draw(panel, model, shape, seen, title):
    doubt = np.sqrt([model.predict_variance_one(x).coefficients.sum() for x in points])
    ax = figure.add_subplot(1, 4, panel, projection="3d")
    ax.plot_wireframe(*truth.T.reshape(3, 18, 28), color="grey", linewidth=0.3)
    ax.plot(*seen.T, "r^", markersize=6 if len(seen) < 50 else 2, zorder=9)
    ax.set_title(title)
    ax.set_axis_off()
    ax.set_box_aspect((1, 1, 1), zoom=1.35)
    return ax.scatter(*shape.T, c=doubt, vmin=0, vmax=0.4, s=8, depthshade=False)


# A landmark is a known point of the shape.
landmarks, errors = rng.integers(len(mean), size=16), []
seen = truth[landmarks] + rng.normal(0, 0.02, (16, 3))
for panel, n in enumerate((2, 6, 16), 1):
    model, shape = fit(landmarks[:n], seen[:n])
    errors.append(np.linalg.norm(shape - truth, axis=1).mean())
    draw(panel, model, shape, seen[:n], f"{n} landmarks\nmean error {errors[-1]:.2f}")

# A scan's points could be any. Match each to the closest point so far, fit, and match again.
scan = rng.permutation(truth)[:150] + rng.normal(0, 0.02, (150, 3))
shape, matches, gaps = mean, None, []
for _ in range(40):
    gaps.append(KDTree(shape).query(truth)[0].mean())  # From the true surface, for the title
    closest = KDTree(shape).query(scan)[1]
    if np.array_equal(closest, matches):
        break
    model, shape = fit(matches := closest, scan)
dots = draw(
    4, model, shape, scan, f"150 unmatched points\nmean gap {gaps[-1]:.2f}, from {gaps[0]:.2f}"
)

figure.colorbar(dots, ax=figure.axes, label="posterior sd of position", shrink=0.8)
plt.savefig("shape.png")
