"""One Gaussian over both dates, and the ratios p(x) p(y) / p(x,y) that follow from it."""

from dataclasses import dataclass

import numpy as np

from terrablink import kernels
from terrablink.arrays import Array

# Added to the correlation matrix, so that repeated or constant bands and equal images stay finite.
_RIDGE = 1e-6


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
        mean = np.average(samples.astype(float), axis=1, weights=weights)
        covariance = np.cov(samples, aweights=weights, bias=True)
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

    def weighted_distances(self, both: Array, weights: tuple[float, float, float], lift: float = 0) -> Array:
        """The weighted sum of the squared Mahalanobis distances q_x, q_y and q_xy, for (bands, ...) pixels.

        With a `lift`, each q counts as log(1 + q / lift).
        """
        flat = np.ascontiguousarray(both, np.float32).reshape(len(both), -1)
        result = np.empty(flat.shape[1], np.float32)
        kernels.ratio(self.x_planes, lift, flat, self.mean[:, 0], self.whitening, np.array(weights, np.float32), result)
        return result.reshape(both.shape[1:])

    def gaussian_ratio(self, both: Array) -> Array:
        """log p(x) + log p(y) - log p(x,y) = (q_xy - q_x - q_y) / 2, up to a constant."""
        return self.weighted_distances(both, (-0.5, -0.5, 0.5))

    def heavy_ratio(self, both: Array, nu: float, y_weight: float = 1.0) -> Array:
        """The same under a multivariate t: each q over d bands becomes (nu + d) log(1 + q / (nu - 2)).

        `y_weight` multiplies log p(y).
        """
        a, b = self.x_planes, self.y_planes
        return self.weighted_distances(both, (-(nu + a) / 2, -(nu + b) * y_weight / 2, (nu + a + b) / 2), lift=nu - 2)

    def tail_weight(self, samples: Array) -> float | None:
        """The t's degrees of freedom by moments; None where the tails are no heavier than Gaussian."""
        q = self.weighted_distances(samples, (0, 0, 1)).astype(float)
        excess = np.mean(q**1.5) / max(np.mean(q**0.5), 1e-30) - (len(samples) + 1)
        return float(2 + (excess + len(samples) + 1) / excess) if excess > 0 else None

    def canonical(self) -> tuple[Array, Array, Array]:
        """Matrices that take centred samples to the canonical variates u and v, and their correlations."""
        a, b = self.x_planes, self.y_planes
        white = self.whitening.astype(float)
        root = np.linalg.inv(np.r_[white[:a], white[a + b :]])
        left, r, right = np.linalg.svd((white[:a] @ root) @ (white[a : a + b] @ root).T, full_matrices=False)
        return left.T @ white[:a], right @ white[a : a + b], np.minimum(r, 1 - _RIDGE)
