"""The described imagery, tile by tile. No lesson changes it, so it is kept from one click to the next."""

import threading
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely
from affine import Affine
from rasterio.features import geometry_mask

from terrablink.arrays import Array
from terrablink.budget import CACHES, Worth
from terrablink.cache import Cache
from terrablink.cores import worker_threads
from terrablink.imagery.grid import Box
from terrablink.mapping.describing.changes import Changes
from terrablink.mapping.describing.description import Description, Point
from terrablink.mapping.describing.features import Recipe
from terrablink.mapping.describing.imagery import Change, Imagery
from terrablink.mapping.describing.smoothing import ALIGNMENT
from terrablink.mapping.describing.tokens import TokenRecipe
from terrablink.mapping.tuning import FOR_IMAGES, FOR_MEANS, Tuning

TILE_PX = 256

_CACHE_BYTES = 384 << 20
_MOST_FINE_PIXELS = 300_000  # a larger scene is described in cells of 2 px, which take a quarter of the work
_ORDINARY_DATES = 16  # more count as more pixels
_RIM_PX, _COARSE_RIM_PX = 24, 16  # what snapping to edges reads around a box
_HALO_PX, _COARSE_HALO_PX = 64, 40  # and with what the features' blurs read around that
_MOST_POINTS = 20_000
_SQUARE_PX = 32  # points are described in such squares, since those of one cue or stroke lie close together
_MOST_SQUARES = 8


class _Fitted(NamedTuple):
    changes: Changes
    recipe: Recipe
    tuning: Tuning


class Scenery:
    """Any thread may use it. Making one reads nothing. Boxes count pixels of the grid made `2 ** level` coarser."""

    def __init__(
        self, imagery: Imagery, area_px: shapely.Geometry | None = None, tokens: TokenRecipe | None = None
    ) -> None:
        """Nothing outside `area_px` is mapped."""
        self.imagery, self.grid, self.area_px = imagery, imagery.grid, area_px
        self._tokens = tokens
        load = self.grid.width * self.grid.height * max(1, len(imagery.times) / _ORDINARY_DATES)
        self.cell_px = 1 if load <= _MOST_FINE_PIXELS else 2
        """The side of a cell, in pixels of any level."""
        self._tiles: Cache[Description] = CACHES.admit(Cache(_CACHE_BYTES), Worth.COSTLY)
        self._tiles_to_keep = 0
        self._tile_bytes = 0
        self._squares: Cache[Description] = Cache.counting(_MOST_SQUARES)
        self._points: dict[tuple[int, int], Point] = {}
        self._fitted: _Fitted | None = None
        self._lock = threading.Lock()

    def prepare(self) -> _Fitted:
        """Read a sample of the imagery and fit the features to it, once."""
        with self._lock:
            if self._fitted is None:
                with worker_threads() as pool:
                    changes = Changes(self.imagery, self.cell_px, pool)
                    samples = list(pool.map(partial(self._sample, changes), changes.windows))
                    tuning = FOR_MEANS if changes.averaged else FOR_IMAGES
                    self._fitted = _Fitted(changes, Recipe(samples, self.cell_px, tuning), tuning)
            return self._fitted

    def _sample(self, changes: Changes, window: Box) -> tuple[Change, Array]:
        cells = _aligned(window.grown(_HALO_PX // self.cell_px))
        change, _ = changes.read(cells, 0)
        counts = np.zeros(cells.shape, bool)
        counts[window.slices_in(cells)] = True
        return change, counts & change.seen

    def tile(self, level: int, box: Box) -> Description:
        """As `describe`, but kept."""
        return self._tiles.get((level, box), partial(self._describe_tile, level, box))

    def keep(self, tile_count: int) -> None:
        """Hold on to so many of the latest tiles, however short of memory the window is."""
        self._tiles_to_keep = tile_count
        self._tiles.reserved = tile_count * self._tile_bytes

    def _describe_tile(self, level: int, box: Box) -> Description:
        described = self.describe(level, box)
        self._tile_bytes = max(self._tile_bytes, described.nbytes)
        self.keep(self._tiles_to_keep)
        return described

    def describe(self, level: int, box: Box) -> Description:
        changes, recipe, _ = self.prepare()
        rim_px, halo_px = (_COARSE_RIM_PX, _COARSE_HALO_PX) if level else (_RIM_PX, _HALO_PX)
        core = Box(*(edge // self.cell_px for edge in box[:2]), *(-(-edge // self.cell_px) for edge in box[2:]))
        cells, around = core.grown(rim_px // self.cell_px), _aligned(core.grown(halo_px // self.cell_px))
        change, seen_px = changes.read(around, level)
        cell_px, kept = self.cell_px << level, cells.slices_in(around)
        features = recipe.describe(change, cell_px, kept)
        if self._tokens:
            features = self._tokens.beside(features, cells, cell_px, change.first[kept])
        seen_px = seen_px[cells.scaled(self.cell_px).slices_in(around.scaled(self.cell_px))]
        return Description.of(cells, cell_px, features, change.first[kept], seen_px)

    def wanted(self, level: int, box: Box) -> Array:
        """The pixels that lie in the area of interest."""
        if self.area_px is None:
            return np.ones(box.shape, bool)
        return geometry_mask([self.area_px], box.shape, to_grid(level, box), invert=True)

    def point(self, row: int, col: int) -> Point:
        """Of a pixel of the grid."""
        if (found := self._points.get((row, col))) is None:
            if len(self._points) > _MOST_POINTS:
                self._points.clear()
            found = self._points[row, col] = self._describe_point(row, col)
        return found

    def kept_point(self, row: int, col: int) -> Point | None:
        """If its tile is at hand. The area of interest is not minded."""
        described = self._tiles.peek((0, self._square_round(row, col, TILE_PX)))
        return described.point(row, col) if described else None

    def _square_round(self, row: int, col: int, side_px: int) -> Box:
        return next(Box(row, col, row + 1, col + 1).cells(side_px)).within(self.grid.box)

    def _described_round(self, row: int, col: int) -> Description:
        if self.cell_px == 1:
            return self.tile(0, self._square_round(row, col, TILE_PX))
        square = self._square_round(row, col, _SQUARE_PX)
        return self._squares.get(square, partial(self.describe, 0, square))

    def _describe_point(self, row: int, col: int) -> Point:
        point = self.kept_point(row, col) or self._described_round(row, col).point(row, col)
        wanted = self.area_px is None or shapely.intersects_xy(self.area_px, col + 0.5, row + 0.5)
        return point if wanted else point._replace(seen=False)


def to_grid(level: int, box: Box) -> Affine:
    """From a box's own columns and rows to the grid's."""
    return Affine.scale(2**level) @ Affine.translation(box.left, box.top)


def _aligned(cells: Box) -> Box:
    starts, ends = cells[:2], cells[2:]
    return Box(*(edge - edge % ALIGNMENT for edge in starts), *(edge + -edge % ALIGNMENT for edge in ends))
