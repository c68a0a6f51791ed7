"""A simulated 3-D shape, completed from a few landmarks by a low-rank Gaussian process."""

import matplotlib.pyplot as plt
import numpy as np

from streamlwr import BasisRegression, GaussianKernel, GaussianProcessBasis, LogNormalNoise

rng = np.random.default_rng(2)
polar, turn = np.mgrid[0.05 : np.pi - 0.05 : 18j, 0 : 2 * np.pi : 28j].reshape(2, -1)
mean = np.column_stack([np.sin(polar) * np.cos(turn), np.sin(polar) * np.sin(turn), np.cos(polar)])
points = [dict(zip("xyz", point)) for point in mean.tolist()]

# Smooth displacements along each axis. A quarter of the points is enough to find their modes.
kernel = GaussianKernel(width=1.2, variance=0.06 * np.eye(3))
basis = GaussianProcessBasis(kernel, points[::4], rank=27)  # Gives 3 × 27 values
alphas = rng.normal(size=27)
truth = mean + [basis(x) @ alphas for x in points]
model = BasisRegression(basis, LogNormalNoise(0, 1, log_mean=np.log(0.02**2), log_sd=1))

figure, seen, errors = plt.figure(figsize=(11, 3.8), layout="constrained"), [], []
for panel, landmarks in enumerate((2, 6, 16), 1):
    while len(seen) < landmarks:
        seen.append(point := int(rng.integers(len(mean))))
        model.learn_one(points[point], truth[point] - mean[point] + rng.normal(0, 0.02, 3))
    shape = mean + [model.predict_one(x) for x in points]
    doubt = np.sqrt([model.predict_variance_one(x).coefficients.sum() for x in points])
    errors.append(np.linalg.norm(shape - truth, axis=1).mean())

    ax = figure.add_subplot(1, 3, panel, projection="3d")
    ax.plot_wireframe(*truth.T.reshape(3, 18, 28), color="grey", linewidth=0.3)
    dots = ax.scatter(*shape.T, c=doubt, vmin=0, vmax=0.4, s=8, depthshade=False)
    ax.plot(*truth[seen].T, "r^", zorder=9)
    ax.set_title(f"{landmarks} landmarks: mean error {errors[-1]:.2f}")
    ax.set_axis_off()
    ax.set_box_aspect((1, 1, 1), zoom=1.35)
figure.colorbar(dots, ax=figure.axes, label="posterior sd of position", shrink=0.8)
plt.savefig("shape.png")
