"""The ground that a sample was drawn from, kept so that ground which is seen later can be told from it."""

import zlib
from collections.abc import Sequence

import msgspec
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.grid import Box, Grid

_ON_THE_LATTICE_PX = 1e-3


class Gap(msgspec.Struct, frozen=True, array_like=True):
    """A box that is not all in the ground."""

    box: Box
    bits: bytes

    @classmethod
    def of(cls, box: Box, ground: Array) -> "Gap":
        return cls(box, zlib.compress(np.packbits(ground).tobytes()))

    @property
    def ground(self) -> Array:
        bits = np.frombuffer(zlib.decompress(self.bits), np.uint8)
        return np.unpackbits(bits, count=int(np.prod(self.box.shape))).reshape(self.box.shape).view(bool)


class Ground(msgspec.Struct, frozen=True):
    """All of a grid but for its gaps."""

    grid: Grid
    gaps: tuple[Gap, ...] = ()

    def box_in(self, grid: Grid) -> Box | None:
        """Where its grid lies in another, which may have been enlarged since. None if it is no part of that."""
        own = self.grid
        col, row = map(float, grid.to_pixel(*own.to_xy(0, 0)))
        box = own.box.moved(round(col), round(row))
        step_px = np.subtract(grid.to_pixel(*own.to_xy(own.width, own.height)), (box.right, box.bottom))
        fits = max(abs(col - box.left), abs(row - box.top), *abs(step_px)) < _ON_THE_LATTICE_PX
        return box if own.crs == grid.crs and fits and box.within(grid.box) == box else None

    def mask(self, grid: Grid, box: Box) -> Array:
        """Of a box of a grid that holds its own."""
        mask, whole = np.zeros(box.shape, bool), self.box_in(grid)
        assert whole
        if not (shared := whole.within(box)).empty:
            mask[shared.slices_in(box)] = True
        for gap in self.gaps:
            its = gap.box.moved(whole.left, whole.top)
            if not (shared := its.within(box)).empty:
                mask[shared.slices_in(box)] = gap.ground[shared.slices_in(its)]
        return mask


def outside(grounds: Sequence[Ground], grid: Grid, box: Box) -> Array:
    """The pixels of a box that are in none of them."""
    return ~np.any([np.zeros(box.shape, bool), *(ground.mask(grid, box) for ground in grounds)], axis=0)
