"""Resampling a frame by its measured shift."""

from collections.abc import Callable

import cv2
import numpy as np

from terrablink import kernels
from terrablink.kernels.plain import SHIFT_STEPS_PER_PX
from terrablink.arrays import Array
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.masks import NODATA
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.shift import Shift, across

_KERNEL_REACH_PX = 2


def _steps(shift: Shift, grid: Grid, box: Box, zoom: float) -> list[Array]:
    """The shift in columns and in rows: at each pixel of the box, or (1, 1) if it does not vary.

    It is rounded to whole steps, so that a pixel's value does not depend on the box it was read in.
    """
    steps_per_px = zoom * SHIFT_STEPS_PER_PX
    if not shift.varies:
        return [np.array([[round(amount * steps_per_px)]], np.int32) for amount in shift.centre_px]
    u, v = across(grid, np.arange(box.left, box.right) + 0.5, np.arange(box.top, box.bottom) + 0.5)
    terms = np.zeros((6, 2))
    terms[: len(shift.terms)] = np.reshape(shift.terms, (-1, 2))
    terms[0] -= shift.nudge_px
    planes = [_polynomial(steps_per_px * coefficients, u, v) for coefficients in terms.T]
    for axis, plane in enumerate(planes) if shift.warp else ():
        assert shift.warp
        plane += np.float32(steps_per_px) * shift.warp.plane(u, v, axis)
    return [np.rint(plane, out=plane).astype(np.int32) for plane in planes]


def _polynomial(terms: Array, u: Array, v: Array) -> Array:
    """In the order of `Shift.basis`. All that depends on one axis alone is worked out along that axis."""
    by_col = (terms[0] + terms[1] * u + terms[4] * u * u).astype(np.float32)
    by_row = (terms[2] * v + terms[5] * v * v).astype(np.float32)
    plane = by_col + by_row[:, None]
    if terms[3]:
        plane += np.outer(v.astype(np.float32), (terms[3] * u).astype(np.float32))
    return plane


def read_shifted(read: Callable[[Box], Pixels], box: Box, shift: Shift, grid: Grid, zoom: float = 1) -> Pixels:
    """`box` with the shift taken out. `zoom` is the pixels of `grid` in one pixel of the shift's."""
    steps = _steps(shift, grid, box, zoom)
    left, top = (int(plane.min()) // SHIFT_STEPS_PER_PX for plane in steps)
    right, bottom = (int(plane.max()) // SHIFT_STEPS_PER_PX for plane in steps)
    moved = Box(box.top + top, box.left + left, box.bottom + bottom, box.right + right)
    if not (shift.varies or np.any(np.remainder(steps, SHIFT_STEPS_PER_PX))):
        return read(moved)
    source = read(moved.grown(_KERNEL_REACH_PX))
    for plane, least_px in zip(steps, (left, top), strict=True):
        plane += (_KERNEL_REACH_PX - least_px) * SHIFT_STEPS_PER_PX  # now from the corner of the source
    values = np.empty((len(source.values), *box.shape), np.float32)
    kernels.shift(source.values, steps[0], steps[1], values)
    if not source.state.any():
        return Pixels(values, np.zeros(box.shape, np.uint8))
    nearest = _nearest(steps, box.shape)
    if (nodata := source.state == NODATA).any():
        # Beside nodata the kernel would mix in zeros.
        beside = nearest(cv2.dilate(nodata.view(np.uint8), np.ones((2 * _KERNEL_REACH_PX + 1,) * 2, np.uint8))) > 0
        for plane, out in zip(source.values, values, strict=True):
            np.copyto(out, nearest(plane), where=beside)
    return Pixels(values, nearest(source.state))


def _nearest(steps: list[Array], shape: tuple[int, int]) -> Callable[[Array], Array]:
    """Resamples a plane of the source without mixing its pixels."""
    rows, cols = shape
    right, down = ((plane + SHIFT_STEPS_PER_PX // 2) // SHIFT_STEPS_PER_PX for plane in steps)
    if right.size == 1:
        return lambda plane: plane[down.item() : down.item() + rows, right.item() : right.item() + cols]
    map_col = right.astype(np.float32) + np.arange(cols, dtype=np.float32)
    map_row = down.astype(np.float32) + np.arange(rows, dtype=np.float32)[:, None]
    return lambda plane: cv2.remap(plane, map_col, map_row, cv2.INTER_NEAREST)
