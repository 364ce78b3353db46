"""What mapping asks of the imagery, and the reading of it in cells."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple, Protocol

import numpy as np

from terrablink.arrays import Array
from terrablink.change.change_dates import STILL
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.pixels import Pixels, block_mean


class Imagery(Protocol):
    """The dates of one place, in time order. Any thread may read."""

    @property
    def grid(self) -> Grid: ...

    @property
    def times(self) -> Sequence[datetime | None]: ...

    @property
    def speckled(self) -> bool:
        """Whether any date is radar, of which one pixel alone tells little."""

    def read(self, index: int, box: Box, level: int) -> Pixels:
        """A box that lies within the grid made `2 ** level` times coarser. Only ground to be mapped is clear."""


class Cells(NamedTuple):
    """One date in squares of one or two pixels a side."""

    values: Array
    """(planes, rows, columns): the mean of each cell's clear pixels."""
    clear: Array
    clear_px: Array
    """By pixel, not by cell."""


def in_cells(pixels: Pixels, cell_px: int) -> Cells:
    clear_px = pixels.clear
    if cell_px == 1:
        return Cells(pixels.values, clear_px, clear_px)
    values, clear = pixels.values, clear_px
    spare = [(0, -length % cell_px) for length in clear.shape]
    if np.any(spare):
        values, clear = np.pad(values, [(0, 0), *spare], "edge"), np.pad(clear, spare, "edge")
    if clear.all():
        means = np.stack([block_mean(plane, cell_px) for plane in values])
        return Cells(means, np.ones(means.shape[1:], bool), clear_px)
    weight = clear.astype(np.float32)
    share = block_mean(weight, cell_px)
    sums = np.stack([block_mean(plane * weight, cell_px) for plane in values])
    return Cells(sums / np.maximum(share, np.float32(1e-6)), share > 0, clear_px)


class Change(NamedTuple):
    """One episode of each cell. `before` and `after` are (planes, rows, columns) of tones."""

    before: Array
    after: Array
    seen: Array
    """Whether the cell was clear on two dates."""
    first: Array
    last: Array
    """The numbers of the first and last dates that show `after`. The last may be `STILL`."""
    strength: Array
    distinct: Array
    """Whether it stands out from the noise, so that its dates can be trusted."""
    sudden: Array
    """Whether it is a step onto one date of a series, and not a change between two years."""
    own: Array
    """A cell with fewer episodes repeats its last one, as its neighbours' surroundings. That is not its own."""

    @classmethod
    def of_pair(cls, before: Array, after: Array, seen: Array) -> "Change":
        constants = np.int16(1), np.int16(STILL), np.float32(1), np.True_, np.False_
        first, last, strength, distinct, sudden = (np.broadcast_to(value, seen.shape) for value in constants)
        return cls(before, after, seen, first, last, strength, distinct, sudden, seen)

    @classmethod
    def nothing(cls, planes: int, shape: tuple[int, ...]) -> "Change":
        before, after = np.zeros((2, planes, *shape), np.float32)
        return cls.of_pair(before, after, np.zeros(shape, bool))._replace(distinct=np.zeros(shape, bool))
