"""The kernel on features: the rational quadratic 1 / (1 + |f - f_i|^2)^2, through a few inducing points.

That is the Nystrom method. It bounds the cost of a tile, however many rows were taught.
"""

from collections.abc import Iterator

import numpy as np

from terrablink.arrays import Array
from terrablink.mapping.features.feature_cache import FEATURE_STEP

_KERNEL_VALUES_AT_ONCE = 100_000  # so that they stay in the processor's cache
_MIN_UNEXPLAINED = 1e-4  # a row whose kernel the inducing points give to within this does not become one


def apply_kernel(one_plus_squared_distance: Array) -> Array:
    """It overwrites what it is given."""
    root = np.reciprocal(one_plus_squared_distance, out=one_plus_squared_distance)
    return np.square(root, out=root)


def choose_inducing_points(features: Array, max_count: int) -> tuple[list[int], Array]:
    """Their rows, and a pivoted Cholesky factor of the kernel. Each is the row least like those before it."""
    basis = np.zeros((min(max_count, len(features)), len(features)))
    squared_lengths = (features**2).sum(axis=1)
    unexplained, chosen = np.ones(len(features)), list[int]()
    while len(chosen) < len(basis) and unexplained.max() > _MIN_UNEXPLAINED:
        row = int(unexplained.argmax())
        kernel = apply_kernel(1 + squared_lengths + squared_lengths[row] - 2 * (features @ features[row]))
        basis[len(chosen)] = (kernel - basis[:, row] @ basis) / np.sqrt(unexplained[row])
        unexplained -= basis[len(chosen)] ** 2
        chosen.append(row)
    return chosen, basis[: len(chosen)]


class KernelSums:
    """Some fitted functions of the features, each a weighted sum of the kernels at the inducing points.

    Its methods take (dimensions, cells) features in units of `FEATURE_STEP`, and their true squared lengths.
    """

    def __init__(self, points: Array, factor: Array, coefficients: Array) -> None:
        """`factor` is the points' own columns of the basis, in which `coefficients` are (points, functions)."""
        # A row's product with a cell's quantised features, |f|^2 and 1 gives 1 + |f - p|^2.
        factors = np.c_[-2 * FEATURE_STEP * points, np.ones(len(points)), 1 + (points**2).sum(axis=1)]
        self._distance_factors = factors.astype(np.float32)
        self._weights = np.linalg.solve(np.triu(factor), coefficients).T.astype(np.float32)

    def evaluate(self, quantised: Array, squared_length: Array) -> Array:
        """(functions, cells). This is most of the work that follows a click."""
        sums = np.zeros((len(self._weights), len(squared_length)), np.float32)
        for cells, kernels in self._compute_kernels(quantised, squared_length):
            sums[:, cells] = self._weights @ kernels
        return sums

    def measure_likeness(self, quantised: Array, squared_length: Array) -> Array:
        """Each cell's kernel with the inducing point that it is most like."""
        likeness = np.zeros(len(squared_length), np.float32)
        for cells, kernels in self._compute_kernels(quantised, squared_length):
            likeness[cells] = kernels.max(axis=0)
        return likeness

    def _compute_kernels(self, quantised: Array, squared_length: Array) -> Iterator[tuple[slice, Array]]:
        dimensions, cell_count = quantised.shape
        at_once = _KERNEL_VALUES_AT_ONCE // max(self._distance_factors.shape)
        buffer = np.ones((dimensions + 2, at_once), np.float32)
        for start in range(0, cell_count, at_once):
            cells = slice(start, start + at_once)
            terms = buffer[:, : min(at_once, cell_count - start)]
            terms[:-2] = quantised[:, cells]
            terms[-2] = squared_length[cells]
            yield cells, apply_kernel(self._distance_factors @ terms)
