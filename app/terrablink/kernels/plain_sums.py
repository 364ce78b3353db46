"""The kernels that sum over squares, in numpy and OpenCV."""

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.kernels.plain import logarithm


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
