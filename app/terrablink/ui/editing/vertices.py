"""An outline as a list of vertices that can be moved, added and deleted."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.imagery.grid import Grid

_MAX_LOOP_SHARE = 0.05  # of a polygon's area: a smaller loop is a slip of the hand, and a larger one a bow tie


@dataclass(frozen=True, eq=False)
class Vertices:
    """Ring after ring, each without its closing vertex. They stay in the CRS, so that no untouched one is rounded."""

    grid: Grid
    xy: Array
    ring_of: Array
    """Each vertex's ring."""
    part_of: Array
    """Each ring's polygon, whose first ring is its shell."""

    @classmethod
    def of(cls, outline: shapely.Geometry, grid: Grid) -> "Vertices":
        rings, part_of = shapely.get_rings(shapely.get_parts(outline), return_index=True)
        xy, ring_of = shapely.get_coordinates(rings, return_index=True)
        is_open = np.diff(ring_of, append=-1) == 0
        return cls(grid, xy[is_open], ring_of[is_open], part_of)

    @cached_property
    def pixels(self) -> Array:
        return np.c_[self.grid.to_pixel(*self.xy.T)]

    @cached_property
    def following(self) -> Array:
        """The next vertex round each one's ring. An edge has the number of the vertex at which it starts."""
        is_last = np.diff(self.ring_of, append=-1) != 0
        return np.where(is_last, np.searchsorted(self.ring_of, self.ring_of), np.arange(len(self.xy)) + 1)

    def find_feet(self, pixel: Array) -> tuple[Array, Array]:
        """On each edge, the point that is nearest to a pixel, and how far along it lies, from 0 to 1."""
        starts, steps = self.pixels, self.pixels[self.following] - self.pixels
        squares = np.maximum((steps**2).sum(axis=1), np.finfo(float).tiny)
        shares = np.clip(((pixel - starts) * steps).sum(axis=1), 0, squares) / squares
        return starts + shares[:, None] * steps, shares

    def move(self, chosen: Array, from_px: Array, to_px: Array) -> "Vertices":
        xy = self.xy.copy()
        xy[chosen] += np.subtract(self.grid.to_xy(*to_px), self.grid.to_xy(*from_px))
        return replace(self, xy=xy)

    def insert(self, edge: int, share: float) -> "Vertices":
        """The new vertex has the number `edge + 1`."""
        point = self.xy[edge] + share * (self.xy[self.following[edge]] - self.xy[edge])
        ring_of = np.insert(self.ring_of, edge + 1, self.ring_of[edge])
        return replace(self, xy=np.insert(self.xy, edge + 1, point, axis=0), ring_of=ring_of)

    def delete(self, chosen: Array) -> "Vertices":
        """A hole or a part that is left with under three vertices goes too."""
        kept = np.ones(len(self.xy), bool)
        kept[chosen] = False
        is_ring = np.bincount(self.ring_of[kept], minlength=len(self.part_of)) >= 3
        is_ring &= is_ring[np.searchsorted(self.part_of, self.part_of)]
        kept &= is_ring[self.ring_of]
        return Vertices(self.grid, self.xy[kept], _renumber(self.ring_of[kept]), _renumber(self.part_of[is_ring]))

    def redraw(self, edge: int, share: float, path_px: Array) -> "Vertices":
        """Replace a stretch of a ring by a path that leaves it on an edge, and comes back where it ends nearest.

        Of the two stretches between those places, the one that encloses more stays.
        """
        on_ring = np.flatnonzero(self.ring_of == self.ring_of[edge])
        feet, shares = self.find_feet(path_px[-1])
        last = np.linalg.norm(feet[on_ring] - path_px[-1], axis=1).argmin()
        leaves, returns = edge - on_ring[0] + share, last + shares[on_ring[last]]
        path, ring = np.c_[self.grid.to_xy(*path_px[1:-1].T)], self.xy[on_ring]
        choices = (
            np.r_[_take_stretch(ring, returns, leaves), path],
            np.r_[_take_stretch(ring, leaves, returns), path[::-1]],
        )
        kept = max(choices, key=lambda xy: shapely.Polygon(xy).area if len(xy) >= 3 else 0)
        if len(kept) < 3:
            return self
        before, after = slice(on_ring[0]), slice(on_ring[-1] + 1, None)
        ring_of = np.r_[self.ring_of[before], np.full(len(kept), self.ring_of[edge]), self.ring_of[after]]
        return replace(self, xy=np.r_[self.xy[before], kept, self.xy[after]], ring_of=ring_of)

    @cached_property
    def shape(self) -> shapely.Geometry:
        """It may cross itself."""
        parts = shapely.polygons(shapely.linearrings(self.xy, indices=self.ring_of), indices=self.part_of)
        return parts[0] if len(parts) == 1 else shapely.multipolygons(parts)

    @cached_property
    def valid_shape(self) -> shapely.Geometry | None:
        """Without the small loops that it makes where it crosses itself. None if it makes a large one."""
        if self.shape.is_valid:
            return self.shape
        parts = [part if part.is_valid else _drop_loops(part) for part in shapely.get_parts(self.shape)]
        return shapely.union_all(parts) if all(parts) else None


def _take_stretch(ring: Array, start: float, stop: float) -> Array:
    """The points from one place round a ring to another. A place is an edge's number plus a share of that edge."""
    stop = start + ((stop - start) % len(ring) or len(ring))
    wholes, shares = np.divmod(np.r_[start, np.arange(np.floor(start) + 1, np.ceil(stop)), stop], 1)
    here, following = (ring[(wholes.astype(int) + step) % len(ring)] for step in (0, 1))
    return here + shares[:, None] * (following - here)


def _renumber(numbers: Array) -> Array:
    return np.unique(numbers, return_inverse=True)[1]


def _drop_loops(polygon: shapely.Polygon) -> shapely.Polygon | None:
    mended = shapely.make_valid(polygon, method="structure", keep_collapsed=False)
    largest = max(shapely.get_parts(mended), key=shapely.area, default=None)
    return largest if largest and largest.area >= (1 - _MAX_LOOP_SHARE) * mended.area else None
