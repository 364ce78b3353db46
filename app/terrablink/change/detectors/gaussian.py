"""One Gaussian over both dates, and the ratios p(x) p(y) / p(x,y) that follow from it."""

from dataclasses import dataclass

import numpy as np

from terrablink import kernels
from terrablink.arrays import Array

# Added to the correlation matrix, so that repeated or constant bands and equal images stay finite.
_RIDGE = 1e-6


@dataclass(frozen=True)
class Distances:
    """A score: the weighted sum of the squared Mahalanobis distances q_x, q_y and q_xy of (planes, ...) pixels.

    With a `lift`, each q counts as log(1 + q / lift).
    """

    joint: "Joint"
    weights: tuple[float, float, float]
    lift: float = 0

    def __call__(self, both: Array) -> Array:
        flat = np.ascontiguousarray(both, np.float32).reshape(len(both), -1)
        result = np.empty(flat.shape[1], np.float32)
        kernels.ratio(self.joint.x_planes, self.lift, flat, *self.arrays(), result)
        return result.reshape(both.shape[1:])

    def arrays(self, gain: float = 1) -> tuple[Array, Array, Array]:
        """As the kernels take them, for a score that is `gain` times this one."""
        return self.joint.mean[:, 0], self.joint.whitening, np.multiply(self.weights, gain, dtype=np.float32)


@dataclass(frozen=True)
class Joint:
    """Fitted to (x_planes + y_planes, pixels) samples, x above y."""

    x_planes: int
    y_planes: int
    mean: Array
    whitening: Array
    """Its rows give x whitened, y whitened, and the whitened error of predicting y from x."""

    @classmethod
    def fit(cls, samples: Array, x_planes: int, weights: Array | None = None) -> "Joint":
        centred = samples.astype(float)
        mean = np.average(centred, axis=1, weights=weights)
        centred -= mean[:, None]
        if weights is None:
            covariance = centred @ centred.T / centred.shape[1]
        else:
            covariance = (centred * weights) @ centred.T / weights.sum()
        spread = np.sqrt(np.diag(covariance))
        spread = np.where(spread > 1e-7 * abs(mean), spread, np.maximum(1e-3 * abs(mean), 1e-3))
        correlation = covariance / np.outer(spread, spread)
        np.fill_diagonal(correlation, 1 + _RIDGE)
        joint = np.linalg.inv(np.linalg.cholesky(correlation))
        y_alone = np.zeros_like(joint[x_planes:])
        y_alone[:, x_planes:] = np.linalg.inv(np.linalg.cholesky(correlation[x_planes:, x_planes:]))
        whitening = np.r_[joint[:x_planes], y_alone, joint[x_planes:]] / spread
        centre = mean.astype(np.float32)[:, None]
        return cls(x_planes, len(samples) - x_planes, centre, np.ascontiguousarray(whitening, np.float32))

    def gaussian_ratio(self) -> Distances:
        """log p(x) + log p(y) - log p(x,y) = (q_xy - q_x - q_y) / 2, up to a constant."""
        return Distances(self, (-0.5, -0.5, 0.5))

    def heavy_ratio(self, nu: float, y_weight: float = 1.0) -> Distances:
        """The same under a multivariate t: each q over d bands becomes (nu + d) log(1 + q / (nu - 2)).

        `y_weight` multiplies log p(y).
        """
        a, b = self.x_planes, self.y_planes
        return Distances(self, (-(nu + a) / 2, -(nu + b) * y_weight / 2, (nu + a + b) / 2), lift=nu - 2)

    def tail_weight(self, samples: Array) -> float | None:
        """The t's degrees of freedom by moments; None where the tails are no heavier than Gaussian."""
        q = Distances(self, (0, 0, 1))(samples).astype(float)
        excess = np.mean(q**1.5) / max(np.mean(q**0.5), 1e-30) - (len(samples) + 1)
        return float(2 + (excess + len(samples) + 1) / excess) if excess > 0 else None

    def canonical(self) -> tuple[Array, Array, Array]:
        """Matrices that take centred samples to the canonical variates u and v, and their correlations."""
        a, b = self.x_planes, self.y_planes
        white = self.whitening.astype(float)
        root = np.linalg.inv(np.r_[white[:a], white[a + b :]])
        left, r, right = np.linalg.svd((white[:a] @ root) @ (white[a : a + b] @ root).T, full_matrices=False)
        return left.T @ white[:a], right @ white[a : a + b], np.minimum(r, 1 - _RIDGE)
