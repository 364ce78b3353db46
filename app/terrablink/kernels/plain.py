"""The kernels in numpy and OpenCV. Each fills its last arrays, and takes its arguments by position.

Values are float32 and indexes int64, and the last axis of every array is contiguous.
"""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from terrablink.arrays import Array

SHIFT_STEPS_PER_PX = 32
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


def shift(values: Array, across: Array, down: Array, out: Array) -> None:
    """Cubic resampling of float32 or uint16 (planes, rows, columns), by Keys' kernel with a = -0.75.

    Pixel (row, col) of `out` is taken at (row + down, col + across). Those two are int32 steps, of which
    `SHIFT_STEPS_PER_PX` make a pixel, and are either (rows, columns) or (1, 1). The kernel must stay within `values`.
    """
    _, rows, cols = out.shape
    values = values.astype(np.float32, copy=False)
    if across.size == 1:
        (left, along), (top, upright) = _cubic(across.item()), _cubic(down.item())
        for plane, result in zip(values, out, strict=True):
            result[:] = cv2.sepFilter2D(plane, -1, along, upright, anchor=(1, 1))[top : top + rows, left : left + cols]
        return
    map_col = (np.arange(cols) + across / SHIFT_STEPS_PER_PX).astype(np.float32)
    map_row = (np.arange(rows)[:, None] + down / SHIFT_STEPS_PER_PX).astype(np.float32)
    for plane, result in zip(values, out, strict=True):
        result[:] = cv2.remap(plane, map_col, map_row, cv2.INTER_CUBIC)


def _cubic(steps: int) -> tuple[int, Array]:
    """The whole pixels, and the weights of the samples at -1, 0, 1 and 2 from there."""
    whole, rest = divmod(steps, SHIFT_STEPS_PER_PX)
    d = abs(np.arange(-1, 3) - rest / SHIFT_STEPS_PER_PX)
    return whole, np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, ((-0.75 * d + 3.75) * d - 6) * d + 3)


def squares(values: Array, tops: Array, lefts: Array, out: Array) -> None:
    """(planes, squares, side, side) from (planes, rows, columns)."""
    every = sliding_window_view(values, out.shape[2:], axis=(1, 2))
    for plane, result in zip(every, out, strict=True):
        result[:] = plane[tops, lefts]


def flood(join: float, strong: float, score: Array, rows: Array, cols: Array, regions: Array, highest: Array) -> None:
    """For each summit, whether it is the `highest` that it joins above `join` of its height, and its region.

    That is the cells that it so joins and that stand no higher, in a (side, side) square around it. Of equal heights
    the first counts as the highest. A summit that is neither the highest nor `strong` is left without a region.
    """
    reach = regions.shape[1] // 2
    for at, (row, col) in enumerate(zip(rows.tolist(), cols.tolist(), strict=True)):
        window = score[row - reach : row + reach + 1, col - reach : col + reach + 1]
        height = window[reach, reach]
        region = _joined_to_the_middle(window >= np.float32(join) * height)
        highest[at] = (window * region).argmax() == window.size // 2
        if highest[at] or height >= strong:
            regions[at] = region if highest[at] else _joined_to_the_middle(region & (window <= height))


def _joined_to_the_middle(mask: Array) -> Array:
    marks, middle = mask.view(np.uint8), len(mask) // 2
    cv2.floodFill(marks, None, (middle, middle), 2, flags=8)
    return marks == 2
