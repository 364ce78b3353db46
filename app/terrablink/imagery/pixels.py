"""`Pixels`: values and their mask, which always travel together. Also block means, and squares cut from planes."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from terrablink.arrays import Array
from terrablink.imagery.grid import Box
from terrablink.imagery.masks import CLEAR, CLOUD, NODATA


class Pixels(NamedTuple):
    """(bands, rows, columns) values, 0 where there are none, and a (rows, columns) state from `masks`."""

    values: Array
    state: Array

    @classmethod
    def nodata(cls, bands: int, shape: tuple[int, int]) -> "Pixels":
        """All nodata."""
        return cls(np.zeros((bands, *shape), np.float32), np.full(shape, NODATA, np.uint8))

    @classmethod
    def allocate(cls, bands: int, shape: tuple[int, int]) -> "Pixels":
        return cls(np.empty((bands, *shape), np.float32), np.empty(shape, np.uint8))

    @property
    def clear(self) -> Array:
        return self.state == CLEAR

    @property
    def all_clear(self) -> bool:
        rows = self.state if self.state.strides[0] else self.state[:1]  # one row of a `clear_state` will do
        return bool(rows.max(initial=CLEAR) == CLEAR)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.state.nbytes

    def crop(self, rows: slice, cols: slice) -> "Pixels":
        return Pixels(self.values[:, rows, cols], self.state[rows, cols])

    def paste(self, other: "Pixels", theirs: Box, mine: Box) -> None:
        """Copy in what `other`, which holds the box `theirs`, shares with the box that these hold."""
        shared = theirs.intersect(mine)
        here, there = self.crop(*shared.slices_in(mine)), other.crop(*shared.slices_in(theirs))
        here.values[:], here.state[:] = there.values, there.state

    def downsample(self, factor: int) -> "Pixels":
        """Means over `factor` x `factor` squares, of the pixels that have values.

        A square is cloud if under half of those are clear.
        """
        if factor == 1:
            return self
        spare = [(0, -n % factor) for n in self.state.shape]
        if np.any(spare):
            state = np.pad(self.state, spare, constant_values=NODATA)
            return Pixels(np.pad(self.values, [(0, 0), *spare]), state).downsample(factor)
        values = np.stack([block_mean(plane, factor) for plane in self.values])
        if self.all_clear:
            return Pixels(values, np.zeros(values.shape[1:], np.uint8))
        present = block_mean((self.state != NODATA).astype(np.float32), factor)
        clear = block_mean(self.clear.astype(np.float32), factor)
        state = np.where(present == 0, NODATA, np.where(clear < present / 2, CLOUD, CLEAR)).astype(np.uint8)
        return Pixels(values / np.maximum(present, 1e-6), state)


def clear_state(shape: tuple[int, ...]) -> Array:
    """A read-only state that is clear everywhere. One row stands for all, so it costs no memory or time."""
    return np.broadcast_to(np.full(shape[1], CLEAR, np.uint8), shape)


def block_mean(plane: Array, factor: int) -> Array:
    """Means over squares whose side is a power of two. It halves repeatedly, since OpenCV does only that quickly."""
    while factor > 1:
        plane, factor = halve(plane), factor // 2
    return plane


def halve(plane: Array, out: Array | None = None) -> Array:
    """Means over squares of 2 x 2. Bilinear interpolation gives just those, in half the time of `INTER_AREA`."""
    return cv2.resize(plane, (plane.shape[1] // 2, plane.shape[0] // 2), dst=out, interpolation=cv2.INTER_LINEAR)


def cut_squares(planes: Array, tops: Array, lefts: Array, side: int) -> Array:
    """(planes, squares, side, side) from (planes, rows, columns). The squares lie inside the planes."""
    every_square = sliding_window_view(planes, (side, side), axis=(1, 2))
    return every_square[np.arange(len(planes))[:, None], tops, lefts]
