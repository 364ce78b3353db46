"""Resampling a frame by its measured shift."""

from typing import Protocol

import cv2
import numpy as np

from terrablink import kernels
from terrablink.arrays import Array
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.masks import NODATA
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.shift import Shift, across
from terrablink.kernels.plain import SHIFT_STEPS_PER_PX

_KERNEL_REACH_PX = 2
_STEP_BITS = SHIFT_STEPS_PER_PX.bit_length() - 1
_BESIDE_NODATA = np.uint8(128)  # a bit that no state uses


class Reader(Protocol):
    def __call__(self, box: Box, *, narrow: bool = False) -> Pixels:
        """Float32; but with `narrow`, uint16 values may stay so."""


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
    if shift.warp:
        planes = [plane + np.float32(steps_per_px) * shift.warp.plane(u, v, axis) for axis, plane in enumerate(planes)]
    return [np.rint(plane, out=plane).astype(np.int32) for plane in planes]


def _polynomial(terms: Array, u: Array, v: Array) -> Array:
    """In the order of `Shift.basis`. All that depends on one axis alone is worked out along that axis."""
    by_col = (terms[0] + terms[1] * u + terms[4] * u * u).astype(np.float32)
    by_row = (terms[2] * v + terms[5] * v * v).astype(np.float32)
    plane = by_col + by_row[:, None]
    if terms[3]:
        plane += np.outer(v.astype(np.float32), (terms[3] * u).astype(np.float32))
    return plane


def read_shifted(read: Reader, box: Box, shift: Shift, grid: Grid, zoom: float = 1) -> Pixels:
    """`box` with the shift taken out. `zoom` is the pixels of `grid` in one pixel of the shift's."""
    steps = _steps(shift, grid, box, zoom)
    left, top = (int(plane.min()) // SHIFT_STEPS_PER_PX for plane in steps)
    right, bottom = (int(plane.max()) // SHIFT_STEPS_PER_PX for plane in steps)
    moved = Box(box.top + top, box.left + left, box.bottom + bottom, box.right + right)
    if not (shift.varies or np.any(np.remainder(steps, SHIFT_STEPS_PER_PX))):
        return read(moved)
    source = read(moved.grown(_KERNEL_REACH_PX), narrow=True)
    for plane, least_px in zip(steps, (left, top), strict=True):
        plane += (_KERNEL_REACH_PX - least_px) * SHIFT_STEPS_PER_PX  # now from the corner of the source
    values = np.empty((len(source.values), *box.shape), np.float32)
    kernels.shift(source.values, steps[0], steps[1], values)
    if not source.state.any():
        return Pixels(values, np.zeros(box.shape, np.uint8))
    if (source.state == NODATA).any():
        return _without_zeros_mixed_in(source, steps, values)
    return Pixels(values, _nearest(source.state, steps))


def _whole_px(steps: Array) -> Array:
    """The nearest; of two, the lower."""
    return (steps + SHIFT_STEPS_PER_PX // 2 - 1) >> _STEP_BITS


def _nearest(plane: Array, steps: list[Array]) -> Array:
    """A plane of the source, resampled without mixing its pixels."""
    right, down = map(_whole_px, steps)
    if right.size == 1:
        rows, cols = (side - 2 * _KERNEL_REACH_PX for side in plane.shape)
        return plane[down.item() : down.item() + rows, right.item() : right.item() + cols]
    right += np.arange(right.shape[1], dtype=np.int32)
    down += np.arange(len(down), dtype=np.int32)[:, None]
    return cv2.remap(plane, cv2.merge([right.astype(np.int16), down.astype(np.int16)]), None, cv2.INTER_NEAREST)


def _without_zeros_mixed_in(source: Pixels, steps: list[Array], values: Array) -> Pixels:
    """Nodata stays 0, and beside it the nearest pixel is taken."""
    reach = np.ones((2 * _KERNEL_REACH_PX + 1,) * 2, np.uint8)
    beside = cv2.dilate((source.state == NODATA).view(np.uint8), reach)
    marks = _nearest(source.state | beside * _BESIDE_NODATA, steps)
    state = marks & ~_BESIDE_NODATA
    nodata = state == NODATA
    for plane in values:
        np.copyto(plane, 0, where=nodata)
    rows, cols = np.divmod(np.flatnonzero((marks >= _BESIDE_NODATA) & ~nodata), state.shape[1])
    right, down = (_whole_px(np.broadcast_to(axis, state.shape)[rows, cols]) for axis in steps)
    values[:, rows, cols] = source.values[:, rows + down, cols + right]
    return Pixels(values, state)
