"""The window of both dates from which a tile's cues are cut."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from terrablink.arrays import Array
from terrablink.change.pair import Pair, Radiometry, weigh_shared_channels
from terrablink.imagery.grid import Box
from terrablink.imagery.pixels import cut_squares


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
        """The pair in a box of the grid: cut from this window if it lies inside, and otherwise read."""
        if box.intersect(self.box) != box:
            return self.read(box)
        rows, cols = box.slices_in(self.box)
        x, y, valid, (before, after) = self.pair
        return Pair(
            x[:, rows, cols], y[:, rows, cols], valid[rows, cols], (before.crop(rows, cols), after.crop(rows, cols))
        )

    @cached_property
    def on_the_grid(self) -> Array:
        """The pixels that lie on the grid. Beyond its edge, a window holds a mirror image."""
        inside = np.zeros(self.box.shape, bool)
        inside[self.box.intersect(self.grid_box).slices_in(self.box)] = True
        return inside

    @cached_property
    def seen(self) -> Array:
        """The pixels of the grid that both dates show."""
        return self.pair.valid & self.on_the_grid if self.at_the_edge else self.pair.valid

    @property
    def at_the_edge(self) -> bool:
        return self.box.intersect(self.grid_box) != self.box

    def change(self, x: Array, y: Array) -> Array:
        """(channels, ...) from each date's (planes, ...): the difference in robust standard deviations."""
        before, after, usual = self._differencing
        change = after @ y.reshape(len(y), -1)
        change -= before @ x.reshape(len(x), -1)
        change -= usual
        return change.reshape(-1, *x.shape[1:])

    @cached_property
    def _differencing(self) -> tuple[Array, Array, Array]:
        """Each date's (channels, planes) weights, and the (channels, 1) difference of the dates' medians."""
        before, after = (
            weights / date.spread for weights, date in zip(weigh_shared_channels(self.dates), self.dates, strict=True)
        )
        usual = after @ self.dates[1].median - before @ self.dates[0].median
        return before, after, usual[:, None]

    def change_around(self, rows: Array, cols: Array, side: int) -> Array:
        """(channels, cues, side, side), as `cut_patches` cuts them."""
        return self.change(cut_patches(self.pair.x, rows, cols, side), cut_patches(self.pair.y, rows, cols, side))


def cut_patches(planes: Array, rows: Array, cols: Array, side: int) -> Array:
    """(planes, cues, side, side), with each cue's pixel at (side // 2, side // 2)."""
    return cut_squares(planes, rows - side // 2, cols - side // 2, side)
