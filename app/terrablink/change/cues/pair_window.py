"""The pixels from which cues are cut."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from terrablink import kernels
from terrablink.arrays import Array
from terrablink.change.pair import Pair, Radiometry, shared_channels
from terrablink.imagery.grid import Box


@dataclass(frozen=True)
class PairWindow:
    """A pair of dates in one box of the grid, with their statistics and their acquisitions' ids."""

    pair: Pair
    dates: tuple[Radiometry, Radiometry]
    acquisition_ids: tuple[str, str]
    box: Box
    grid_box: Box
    read: Callable[[Box], Pair]
    """The same pair in any other box, for a change that runs out of this one."""

    def pair_in(self, box: Box) -> Pair:
        if box.within(self.box) != box:
            return self.read(box)
        rows, cols = box.slices_in(self.box)
        x, y, valid, (before, after) = self.pair
        return Pair(
            x[:, rows, cols], y[:, rows, cols], valid[rows, cols], (before.part(rows, cols), after.part(rows, cols))
        )

    @cached_property
    def on_the_grid(self) -> Array:
        """Beyond it a window holds only its mirror image."""
        inside = np.zeros(self.box.shape, bool)
        inside[self.box.within(self.grid_box).slices_in(self.box)] = True
        return inside

    @cached_property
    def seen(self) -> Array:
        """The pixels of the grid that both dates show."""
        return self.pair.valid & self.on_the_grid if self.at_the_edge else self.pair.valid

    @property
    def at_the_edge(self) -> bool:
        return self.box.within(self.grid_box) != self.box

    def change(self, both: Array) -> Array:
        """(channels, rows, columns) from x's planes above y's: the difference in robust standard deviations."""
        matrix, offset = self._differencing
        change = np.empty((len(matrix), *both.shape[1:]), np.float32)
        kernels.mix(matrix, offset, both, change)
        return change

    @cached_property
    def _differencing(self) -> tuple[Array, Array]:
        before, after = (
            weights / date.spread for weights, date in zip(shared_channels(self.dates), self.dates, strict=True)
        )
        usual = after @ self.dates[1].median - before @ self.dates[0].median
        return np.ascontiguousarray(np.c_[-before, after], np.float32), -usual.astype(np.float32)

    def change_around(self, rows: Array, cols: Array, side: int) -> Array:
        """(channels, cues, side, side), as `patches` cuts them."""
        x, y = self.pair[:2]
        both = np.empty((len(x) + len(y), len(rows), side, side), np.float32)
        patches(x, rows, cols, side, both[: len(x)])
        patches(y, rows, cols, side, both[len(x) :])
        return self.change(both.reshape(len(both), 1, -1)).reshape(-1, *both.shape[1:])


def patches(values: Array, rows: Array, cols: Array, side: int, out: Array | None = None) -> Array:
    """(planes, cues, side, side), with each cue's pixel at (side // 2, side // 2)."""
    result = np.empty((len(values), len(rows), side, side), values.dtype) if out is None else out
    kernels.squares(values, rows.astype(np.int64) - side // 2, cols.astype(np.int64) - side // 2, result)
    return result
