"""The pixels from which cues are cut."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from terrablink import kernels
from terrablink.arrays import Array
from terrablink.change.pair import Pair, Radiometry, shared_channels
from terrablink.imagery.grid import Box


@dataclass(frozen=True)
class Window:
    """A pair of dates in one box of the grid, with their statistics and their frames' ids."""

    pair: Pair
    dates: tuple[Radiometry, Radiometry]
    frame_ids: tuple[str, str]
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

    def change(self, x: Array, y: Array) -> Array:
        """(channels, ...) from each date's (planes, ...): the difference in robust standard deviations."""
        before, after = (
            weights / date.spread for weights, date in zip(shared_channels(self.dates), self.dates, strict=True)
        )
        usual = after @ self.dates[1].median - before @ self.dates[0].median
        change = np.tensordot(after, y, 1)
        change -= np.tensordot(before, x, 1)
        change -= usual.reshape(-1, *[1] * (change.ndim - 1))
        return change


def patches(values: Array, rows: Array, cols: Array, side: int) -> Array:
    """(planes, cues, side, side), with each cue's pixel at (side // 2, side // 2)."""
    result = np.empty((len(values), len(rows), side, side), values.dtype)
    kernels.squares(values, rows.astype(np.int64) - side // 2, cols.astype(np.int64) - side // 2, result)
    return result
