"""A box of the map of all groups: as planes, or run-length encoded."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import shapely
from rasterio.features import geometry_mask

from terrablink.arrays import Array
from terrablink.imagery.grid import Box
from terrablink.mapping.periods import Period, new_clear_dates

TILE_PX = 256

NO_GROUP = 0
MAX_GROUPS = 254
NOT_SEEN = 255
"""The classes of a map. Groups have the numbers from 1 to `MAX_GROUPS`."""

FULL_CONFIDENCE = 100
"""The confidence of a margin of 1, as at a taught spot."""


class MapTile(NamedTuple):
    """The first three are (episodes, rows, columns): each pixel's mapped episodes in time order.

    The arrays are shared, so nobody may write to them.
    """

    group: Array
    """uint8: a group's number, or `NO_GROUP` where the pixel has no such episode."""
    first: Array
    last: Array
    """int16: the numbers of the first and last dates on which it is present. The last may be `STILL`."""
    confidence: Array
    """(rows, columns) uint8: by how much the class leads the next best."""
    clear_dates: Array
    """(bytes, rows, columns), as `periods` packs them. Outside the area of interest there are none."""

    @classmethod
    def unseen(cls, shape: tuple[int, int], date_count: int, episodes: int = 1) -> "MapTile":
        first, last = np.zeros((2, episodes, *shape), np.int16)
        group, confidence = np.zeros((episodes, *shape), np.uint8), np.zeros(shape, np.uint8)
        return cls(group, first, last, confidence, new_clear_dates(date_count, shape))

    @classmethod
    def mosaic(cls, box: Box, tiles: Sequence[tuple[Box, "MapTile"]], date_count: int) -> "MapTile":
        """Join what some tiles, each with its own box, share with `box`."""
        whole = cls.unseen(box.shape, date_count, episodes=max(len(tile.group) for _, tile in tiles))
        for tile_box, tile in tiles:
            shared = tile_box.intersect(box)
            targets, sources = whole.crop(shared, box), tile.crop(shared, tile_box)
            for target, source in zip(targets, sources, strict=True):
                target[: len(source)] = source
        return whole

    @property
    def nbytes(self) -> int:
        return sum(planes.nbytes for planes in self if not is_broadcast(planes))

    def apply(self, function: Callable[[Array], Array]) -> "MapTile":
        """To each of its arrays."""
        return MapTile(*map(function, self))

    def crop(self, box: Box, own_box: Box) -> "MapTile":
        """A view of a part of it."""
        rows, cols = box.slices_in(own_box)
        return self.apply(lambda planes: planes[..., rows, cols])

    def take(self, rows: Array, cols: Array) -> "MapTile":
        return self.apply(lambda planes: planes[..., rows, :][..., cols])

    def has_begun(self, period: Period, group: int) -> Array:
        """For each pixel, whether an episode of a group began in a period."""
        return ((self.group == group) & period.holds(self.first)).any(axis=0)

    def to_classes(self, period: Period, groups: Sequence[int] | None = None) -> Array:
        """Each pixel's group, `NO_GROUP` or `NOT_SEEN` in a period. Of several, it is the last that began."""
        classes = np.where(period.is_seen(self.clear_dates), np.uint8(NO_GROUP), np.uint8(NOT_SEEN))
        for group, first in zip(self.group, self.first, strict=True):
            wanted = group != NO_GROUP if groups is None else np.isin(group, groups, kind="table")
            np.copyto(classes, group, where=wanted & period.holds(first))
        return classes


class Runs(NamedTuple):
    """A map tile as runs of like pixels, row by row. It is small enough to keep, and quick to add up."""

    box: Box
    lengths: Array
    tile: MapTile
    """With the runs in place of rows and columns. Its confidence means nothing."""
    in_area: Array
    """Whether each run lies in the area of interest."""

    @classmethod
    def encode(cls, box: Box, tile: MapTile, in_area: Array) -> "Runs":
        flat = tile.apply(lambda planes: planes.reshape(*planes.shape[:-2], -1))
        is_start = np.r_[True, np.diff(in_area.ravel())]
        for plane in (*flat.group, *flat.clear_dates):
            is_start[1:] |= plane[1:] != plane[:-1]
        for group, first, last in zip(flat.group, flat.first, flat.last, strict=True):
            at = np.flatnonzero(group)
            is_start[at] |= (first[at] != first[at - 1]) | (last[at] != last[at - 1])
        starts = np.flatnonzero(is_start)
        lengths = np.diff(starts, append=in_area.size).astype(np.int32)
        return cls(box, lengths, flat.apply(lambda planes: planes[..., starts]), in_area.ravel()[starts])

    @property
    def nbytes(self) -> int:
        return self.lengths.nbytes + self.tile.nbytes + self.in_area.nbytes

    def decode(self, values: Array) -> Array:
        """(rows, columns), from a value for each run."""
        return np.repeat(values, self.lengths).reshape(self.box.shape)

    def sum_by_run(self, plane: Array) -> Array:
        return np.add.reduceat(plane.ravel(), np.cumsum(self.lengths) - self.lengths)


def is_broadcast(values: Array) -> bool:
    """Whether an array is one value, broadcast to its shape. Constant planes are kept so, and take no memory."""
    return not any(values.strides)


def rasterize_mask(shape_px: shapely.Geometry, box: Box, step_px: int = 1) -> Array:
    """The pixels of a box of the grid made `step_px` times coarser whose centres lie within a shape."""
    return geometry_mask([shape_px], box.shape, box.to_grid(step_px), invert=True)
