"""The kernels of the views and of maps, in numpy and OpenCV."""

import cv2
import numpy as np

from terrablink.arrays import Array

_STRIP_VALUES = 65_536  # what stays in the processor's cache between steps


def ratio(x_planes: int, lift: float, pixels: Array, mean: Array, whitening: Array, weights: Array, out: Array) -> None:
    """The sum of the squared Mahalanobis distances q_x, q_y and q_xy with these `weights`, for (planes, pixels).

    The rows of `whitening` give x whitened, y whitened, and the whitened error of predicting y from x.
    With a `lift` above 0, each q counts as log(1 + q / lift).
    """
    planes = len(pixels)
    sums = np.zeros((3, len(whitening)), np.float32)
    sums[0, :x_planes] = sums[1, x_planes:planes] = sums[2, :x_planes] = sums[2, planes:] = 1 / (lift or 1)
    step = _STRIP_VALUES // max(4, planes)
    for start in range(0, len(out), step):
        white = whitening @ (pixels[:, start : start + step] - mean[:, None])
        distances = sums @ np.square(white, out=white)
        out[start : start + step] = weights @ (np.log(distances + 1) if lift else distances)


def logarithm(dark: float, lift: float, values: Array, out: Array) -> None:
    """log(max(values - dark, 0) + lift), for a flat array."""
    np.subtract(values, np.float32(dark), out=out)
    np.log(np.add(np.maximum(out, 0, out=out), np.float32(lift), out=out), out=out)


def less_enlarged(plane: Array, half: Array, out: Array) -> None:
    """A plane less another of half its size, which is enlarged bilinearly. `out` may be `plane`."""
    np.subtract(plane, cv2.resize(half, plane.shape[::-1]), out=out)


def cell_variance(plane: Array, out: Array) -> None:
    """Of each square of 2 x 2 pixels."""
    corners = [plane[row::2, col::2] for row in (0, 1) for col in (0, 1)]
    mean = sum(corners) / 4
    out[:] = sum(np.square(corner - mean) for corner in corners) / 4


def mix(matrix: Array, offset: Array, planes: Array, out: Array) -> None:
    """matrix @ pixel + offset, for each pixel of (planes, rows, columns)."""
    np.add(np.tensordot(matrix, planes, 1), offset[:, None, None], out=out)


def draw_in(most: float, vectors: Array, squared_length: Array) -> None:
    """Shortens (axes, count) vectors in place, the short ones hardly and all to under `most`. Gives their lengths."""
    squared = np.einsum("ac,ac->c", vectors, vectors)
    stretch = 1 + squared / np.float32(most**2)
    vectors /= np.sqrt(stretch)
    np.divide(squared, stretch, out=squared_length)
