"""The kernels that sum products and squares, in numpy and OpenCV."""

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.kernels.plain import logarithm

_CLUSTERS_AT_ONCE = 64  # their costs stay in the processor's cache


def correlate(fixed: Array, moving: Array, out: Array) -> None:
    """The sum of the products of `fixed` with `moving`, at each (down, across) that keeps it inside."""
    out[:] = cv2.matchTemplate(moving, fixed, cv2.TM_CCORR)


def mean_products(one: Array, other: Array, out: Array) -> None:
    """Of two planes, in each of the equal blocks into which the shape of `out` divides them."""
    out[:] = cv2.resize(one * other, out.shape[::-1], interpolation=cv2.INTER_AREA)


def sum_logs(reach: int, dark: float, lift: float, plane: Array, state: Array, points: Array, out: Array) -> None:
    """The sums of `logarithm` where the state is 0: over the 3 x 3 pixels at each point, and over all within `reach`.

    `out` is (2, points). The points are (row, column), in the order of their rows, and lie that far inside the plane.
    """
    logs = np.array(plane, order="C")
    logarithm(dark, lift, logs.reshape(-1), logs.reshape(-1))
    out[:] = sums_around(logs * (state == 0), points, 1, reach)


def sums_around(plane: Array, points: Array, *reaches: int) -> Array:
    """(reaches, points): over the square that reaches so far from each (row, column)."""
    table, (rows, cols), sums = cv2.integral(plane, sdepth=cv2.CV_64F), points.T, []
    for reach in reaches:
        top, left, bottom, right = rows - reach, cols - reach, rows + reach + 1, cols + reach + 1
        sums.append(table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left])
    return np.array(sums)


def cheapest_merges(centres: Array, sizes: Array, nearest: Array) -> None:
    """For each of (axes, clusters) centres, the first other with the least Ward cost: |a - b|^2 / (1 / m + 1 / n)."""
    rows = centres.T.astype(float)
    squares, ones = (rows**2).sum(axis=1), np.ones(len(rows))
    left, right = np.c_[rows, squares, ones], np.c_[-2 * rows, ones, squares].T.copy()
    for start in range(0, len(rows), _CLUSTERS_AT_ONCE):
        strip = slice(start, start + _CLUSTERS_AT_ONCE)
        cost = left[strip] @ right
        cost /= 1 / sizes[strip, None] + 1 / sizes
        np.fill_diagonal(cost[:, strip], np.inf)
        nearest[strip] = cost.argmin(axis=1)
