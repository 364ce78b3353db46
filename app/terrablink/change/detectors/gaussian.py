"""One Gaussian over both dates, and the ratios p(x) p(y) / p(x,y) that follow from it.

q_x and q_y are the squared Mahalanobis distances of a pixel on each date alone, and q_xy that of both dates stacked.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from terrablink.arrays import Array

# Added to the correlation matrix, so that repeated or constant bands and equal images stay finite.
_RIDGE = 1e-6
_STRIP_VALUES = 131_072  # what stays in the processor's cache from one step to the next


@dataclass(frozen=True)
class MahalanobisScore:
    """The sum of q_x, q_y and q_xy with these `weights`. With a `lift`, each q counts as log(1 + q / lift)."""

    joint: "Joint"
    weights: tuple[float, float, float]
    lift: float = 0

    def __call__(self, both: Array) -> Array:
        """The scores of (planes, ...) pixels."""
        pixels = both.reshape(len(both), -1)
        scores, weights = np.empty(pixels.shape[1], np.float32), np.array(self.weights, np.float32)
        step = _STRIP_VALUES // len(pixels)
        for start in range(0, len(scores), step):
            strip = slice(start, start + step)
            distances = self.joint.distances(pixels[:, strip], unit=self.lift or 1)
            if self.lift:
                distances += 1
                np.log(distances, out=distances)
            np.matmul(weights, distances, out=scores[strip])
        return scores.reshape(both.shape[1:])


@dataclass(frozen=True)
class Joint:
    """A Gaussian fitted to (x_planes + y_planes, pixels) samples, x above y."""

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

    def distances(self, pixels: Array, unit: float = 1) -> Array:
        """(3, pixels): q_x, q_y and q_xy of (planes, pixels), in multiples of `unit`."""
        white = (self.whitening / np.float32(unit**0.5)) @ np.subtract(pixels, self.mean, dtype=np.float32)
        return self._summing @ np.square(white, out=white)

    @cached_property
    def _summing(self) -> Array:
        """(3, whitened rows): which squares each distance sums. q_xy is q_x plus the error of predicting y from x."""
        of_x_y_and_error = np.array([[1, 0, 0], [0, 1, 0], [1, 0, 1]], np.float32)
        return of_x_y_and_error.repeat([self.x_planes, self.y_planes, self.y_planes], axis=1)

    def gaussian_ratio(self) -> MahalanobisScore:
        """log p(x) + log p(y) - log p(x,y) = (q_xy - q_x - q_y) / 2, up to a constant."""
        return MahalanobisScore(self, (-0.5, -0.5, 0.5))

    def heavy_ratio(self, nu: float, y_weight: float = 1.0) -> MahalanobisScore:
        """The same under a multivariate t: each q over d bands becomes (nu + d) log(1 + q / (nu - 2)).

        `y_weight` multiplies log p(y).
        """
        a, b = self.x_planes, self.y_planes
        return MahalanobisScore(self, (-(nu + a) / 2, -(nu + b) * y_weight / 2, (nu + a + b) / 2), lift=nu - 2)

    def tail_weight(self, samples: Array) -> float | None:
        """The t's degrees of freedom by moments; None where the tails are no heavier than Gaussian."""
        q = self.distances(samples)[2].astype(float)
        excess = np.mean(q**1.5) / max(np.mean(q**0.5), 1e-30) - (len(samples) + 1)
        return float(2 + (excess + len(samples) + 1) / excess) if excess > 0 else None

    def canonical(self) -> tuple[Array, Array, Array]:
        """Matrices that take centred samples to the canonical variates u and v, and their correlations."""
        a, b = self.x_planes, self.y_planes
        white = self.whitening.astype(float)
        root = np.linalg.inv(np.r_[white[:a], white[a + b :]])
        left, r, right = np.linalg.svd((white[:a] @ root) @ (white[a : a + b] @ root).T, full_matrices=False)
        return left.T @ white[:a], right @ white[a : a + b], np.minimum(r, 1 - _RIDGE)
