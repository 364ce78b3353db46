"""Assembling a box of an acquisition from its decoded chunks, with its measured shift taken out.

Values are interpolated by Keys' cubic kernel with a = -0.75, which is OpenCV's. A pixel takes the state of the nearest
source pixel. Within the kernel's reach of nodata it takes that pixel's value too, so that nodata is never mixed in.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.filters import dilate
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.masks import CLEAR, NODATA
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.shift import Shift, normalise_position

_STEPS_PER_PX = 32
"""A shift is rounded to these steps, so that a pixel's value does not depend on the box that it is read in."""

_KERNEL_REACH_PX = 2

ChunkReader = Callable[[Box], dict[Box, Pixels]]
"""The decoded chunks that touch a box, by their own boxes."""


def read_shifted(read_chunks: ChunkReader, box: Box, out: Pixels, shift: Shift, grid: Grid, zoom: float) -> None:
    """Fill `out` with a box of `grid`, in the stored units. `zoom` is the pixels of `grid` in one of the shift's."""
    if shift.varies:
        _resample(read_chunks, _VaryingShift(box, shift, grid, zoom), out)
        return
    steps = [round(zoom * _STEPS_PER_PX * amount) for amount in shift.centre_px]
    whole_px, rest = np.divmod(steps, _STEPS_PER_PX)
    box = box.move(*whole_px.tolist())
    if rest.any():
        _resample(read_chunks, _SubpixelShift(box, *rest.tolist()), out)
        return
    mosaic = _Mosaic(read_chunks, box)
    mosaic.paste_state(out.state)
    for band, plane in enumerate(out.values):
        mosaic.paste_band(band, plane)


class _Mosaic:
    """A box that is made of chunks. Beyond them it is nodata."""

    def __init__(self, read_chunks: ChunkReader, box: Box) -> None:
        self._parts = []
        for chunk_box, chunk in read_chunks(box).items():
            shared = chunk_box.intersect(box)
            self._parts.append((shared.slices_in(box), chunk.crop(*shared.slices_in(chunk_box))))
        self._has_gaps = sum(part.state.size for _, part in self._parts) < box.shape[0] * box.shape[1]

    def paste_state(self, out: Array) -> None:
        if self._has_gaps:
            out[:] = NODATA
        for place, part in self._parts:
            out[place] = part.state

    def paste_band(self, band: int, out: Array) -> None:
        if self._has_gaps:
            out[:] = 0
        for place, part in self._parts:
            out[place] = part.values[band]


class _Interpolator(Protocol):
    """Takes a plane of the box `source` to the box that was asked for."""

    source: Box

    def cubic(self, plane: Array) -> Array: ...

    def nearest(self, plane: Array) -> Array: ...


def _resample(read_chunks: ChunkReader, interpolator: _Interpolator, out: Pixels) -> None:
    """A band at a time, so that it stays in the processor's cache."""
    mosaic = _Mosaic(read_chunks, interpolator.source)
    state, source = np.empty(interpolator.source.shape, np.uint8), np.empty(interpolator.source.shape, np.float32)
    mosaic.paste_state(state)
    worst_state = state.max()
    out.state[:] = CLEAR if worst_state == CLEAR else interpolator.nearest(state)
    beside_nodata = None
    if worst_state == NODATA:
        beside_nodata = interpolator.nearest(dilate(state == NODATA, _KERNEL_REACH_PX).view(np.uint8)).view(bool)
    for band, plane in enumerate(out.values):
        mosaic.paste_band(band, source)
        plane[:] = interpolator.cubic(source)
        if beside_nodata is not None:
            np.copyto(plane, interpolator.nearest(source), where=beside_nodata)


class _SubpixelShift:
    """The same steps to the right and down everywhere, each less than a pixel. That is a separable filter."""

    def __init__(self, box: Box, right_steps: int, down_steps: int) -> None:
        self.source = box.grow(_KERNEL_REACH_PX + 1)
        self._weights = _cubic_weights(right_steps), _cubic_weights(down_steps)
        # OpenCV lays the third of four weights on the pixel that it computes, and the second belongs there.
        self._filtered = box.move(1, 1).slices_in(self.source)
        self._nearest = box.move(_nearest_px(right_steps), _nearest_px(down_steps)).slices_in(self.source)

    def cubic(self, plane: Array) -> Array:
        return cv2.sepFilter2D(plane, -1, *self._weights)[self._filtered]

    def nearest(self, plane: Array) -> Array:
        return plane[self._nearest]


class _VaryingShift:
    """A shift of its own for each pixel."""

    def __init__(self, box: Box, shift: Shift, grid: Grid, zoom: float) -> None:
        cols, rows = np.arange(box.left, box.right), np.arange(box.top, box.bottom)
        by_row, by_col = shift.factors(*normalise_position(grid, cols + 0.5, rows + 0.5))
        self._steps = np.rint(by_row @ (zoom * _STEPS_PER_PX * by_col)).astype(np.float32)
        """(2, rows, columns): to the right and down."""
        left, top = (self._steps.min(axis=(1, 2)) // _STEPS_PER_PX).astype(int).tolist()
        right, bottom = (self._steps.max(axis=(1, 2)) // _STEPS_PER_PX).astype(int).tolist()
        reached = Box(box.top + top, box.left + left, box.bottom + bottom, box.right + right)
        self.source = reached.grow(_KERNEL_REACH_PX + 1)
        self._cols = (cols - self.source.left).astype(np.float32)
        self._rows = (rows - self.source.top).astype(np.float32)[:, None]

    @cached_property
    def _cubic_maps(self) -> tuple[Array, Array]:
        return self._cols + self._steps[0] / _STEPS_PER_PX, self._rows + self._steps[1] / _STEPS_PER_PX

    @cached_property
    def _nearest_maps(self) -> tuple[Array, ...]:
        return tuple(np.ceil(places - 0.5) for places in self._cubic_maps)

    def cubic(self, plane: Array) -> Array:
        return cv2.remap(plane, *self._cubic_maps, cv2.INTER_CUBIC)

    def nearest(self, plane: Array) -> Array:
        return cv2.remap(plane, *self._nearest_maps, cv2.INTER_NEAREST)


def _nearest_px(steps: int) -> int:
    """Of two pixels that are equally near, the first."""
    return int(steps > _STEPS_PER_PX / 2)


def _cubic_weights(steps: int) -> Array:
    """Of the pixels at -1, 0, 1 and 2, for a place that lies `steps` beyond pixel 0."""
    d = abs(np.arange(-1, 3) - steps / _STEPS_PER_PX)
    return np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, ((-0.75 * d + 3.75) * d - 6) * d + 3)
