"""The described imagery, tile by tile. No lesson changes it, so it is kept from one click to the next."""

import threading
from collections import defaultdict
from collections.abc import Iterable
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
from terrablink.imagery.filters import ALIGNMENT
from terrablink.imagery.grid import Box
from terrablink.mapping.features.cell_features import EmbeddingFeatures, FeatureModel
from terrablink.mapping.features.cells import Change, Imagery
from terrablink.mapping.features.episode_reader import Changes
from terrablink.mapping.features.feature_tile import Episode, EpisodeLayer, FeatureTile
from terrablink.mapping.features.sharp_edges import EdgeFinder, PixelPair
from terrablink.mapping.params import FOR_EMBEDDINGS, FOR_IMAGES, FOR_MEANS, MapParams

TILE_PX = 256

Place = tuple[int, int]
"""A row and a column of the grid."""

_CACHE_BYTES = 384 << 20
_MAX_FINE_PIXELS = 300_000  # a larger scene is described in cells of 2 px, which take a quarter of the work
_ORDINARY_DATES = 16  # more count as more pixels
_RIM_PX, _COARSE_RIM_PX = 24, 16  # what snapping to edges reads around a box
_HALO_PX, _COARSE_HALO_PX = 64, 40  # and with what the features' blurs read around that
_MAX_POINTS = 20_000
_SQUARE_PX = 32  # points are described in such squares, since those of one cue or stroke lie close together
_MAX_SQUARES = 8
_MAX_SQUARES_OF_A_TILE = 5  # more cost as much as the tile does
_EDGE_RIM_PX = 16


class _Fitted(NamedTuple):
    changes: Changes
    recipe: FeatureModel
    edge_finder: EdgeFinder
    tuning: MapParams


class FeatureCache:
    """Any thread may use it. Making one reads nothing. Boxes count pixels of the grid made `2 ** level` coarser."""

    def __init__(
        self, imagery: Imagery, area_px: shapely.Geometry | None = None, embeddings: EmbeddingFeatures | None = None
    ) -> None:
        """Nothing outside `area_px` is mapped."""
        self.imagery, self.grid, self.area_px = imagery, imagery.grid, area_px
        self._embeddings = embeddings
        load = self.grid.width * self.grid.height * max(1, len(imagery.times) / _ORDINARY_DATES)
        self.cell_px = 1 if load <= _MAX_FINE_PIXELS else 2
        """The side of a cell, in pixels of any level."""
        self._tiles: Cache[FeatureTile] = CACHES.admit(Cache(_CACHE_BYTES), Worth.COSTLY)
        self._tiles_to_keep = 0
        self._tile_bytes = 0
        self._squares: Cache[FeatureTile] = Cache.counting(_MAX_SQUARES)
        self._points: dict[Place, tuple[Episode, ...]] = {}
        self._fitted: _Fitted | None = None
        self._lock = threading.Lock()

    def prepare(self) -> _Fitted:
        """Read a sample of the imagery and fit the features to it, once."""
        with self._lock:
            if self._fitted is None:
                with worker_threads() as pool:
                    changes = Changes(self.imagery, self.cell_px, pool)
                    samples, pairs = zip(*pool.map(partial(self._sample, changes), changes.windows), strict=True)
                    tuning = FOR_MEANS if changes.averaged else FOR_IMAGES
                    self._fitted = _Fitted(
                        changes, FeatureModel(samples, self.cell_px, tuning), EdgeFinder(pairs, changes.blacks), tuning
                    )
            return self._fitted

    def _sample(self, changes: Changes, window: Box) -> tuple[tuple[Change, Array], PixelPair]:
        cells = _aligned(window.grown(_HALO_PX // self.cell_px))
        reading = changes.read(cells, 0)
        change, counts = reading.layers[0], np.zeros(cells.shape, bool)
        counts[window.slices_in(cells)] = True
        pair = changes.by_pixel(reading, change, window.scaled(self.cell_px).within(self.grid.box))
        return (change, counts & change.seen), pair

    @property
    def dimensions(self) -> int:
        """Of a cell's features."""
        _, recipe, _, tuning = self.prepare()
        return recipe.dimensions + bool(tuning.suddenness) + (FOR_EMBEDDINGS.dimensions if self._embeddings else 0)

    def tile(self, level: int, box: Box) -> FeatureTile:
        """As `describe`, but kept."""
        return self._tiles.get((level, box), partial(self._describe_tile, level, box))

    def keep(self, tile_count: int) -> None:
        """Hold on to so many of the latest tiles, however short of memory the window is."""
        self._tiles_to_keep = tile_count
        self._tiles.reserved = tile_count * self._tile_bytes

    def _describe_tile(self, level: int, box: Box) -> FeatureTile:
        described = self.describe(level, box)
        self._tile_bytes = max(self._tile_bytes, described.nbytes)
        self.keep(self._tiles_to_keep)
        return described

    def describe(self, level: int, box: Box) -> FeatureTile:
        changes, recipe, edge_finder, tuning = self.prepare()
        rim_px, halo_px = (_COARSE_RIM_PX, _COARSE_HALO_PX) if level else (_RIM_PX, _HALO_PX)
        core = Box(*(edge // self.cell_px for edge in box[:2]), *(-(-edge // self.cell_px) for edge in box[2:]))
        cells, around = core.grown(rim_px // self.cell_px), _aligned(core.grown(halo_px // self.cell_px))
        reading = changes.read(around, level)
        cell_px, kept = self.cell_px << level, cells.slices_in(around)
        edge_box = core.scaled(self.cell_px).grown(_EDGE_RIM_PX).within(self.grid.box)
        finds_edges = level == 0 and not self.imagery.speckled
        layers: list[EpisodeLayer] = []
        for change in reading.layers:
            its = Change(*(part[..., *kept] for part in change))
            if layers and not its.own.any():
                break
            features = recipe.describe(change, cell_px, kept)
            if tuning.suddenness:
                features = features.with_dimension(tuning.suddenness * its.sudden)
            if self._embeddings:
                features = self._embeddings.beside(features, cells, cell_px, its.first)
            edges = edge_finder.find(changes.by_pixel(reading, change, edge_box), edge_box) if finds_edges else None
            layers.append(EpisodeLayer.of(features, its, edges, whole=not layers))
        clear_px = reading.clear_px[:, *cells.scaled(self.cell_px).slices_in(around.scaled(self.cell_px))]
        return FeatureTile.of(cells, cell_px, layers, clear_px)

    def wanted(self, level: int, box: Box) -> Array:
        """The pixels that lie in the area of interest."""
        if self.area_px is None:
            return np.ones(box.shape, bool)
        return geometry_mask([self.area_px], box.shape, to_grid(level, box), invert=True)

    def episodes_at(self, places: Iterable[Place]) -> dict[Place, tuple[Episode, ...]]:
        """Of pixels of the grid. One that is outside the area of interest, or was never compared, has none."""
        found = {place: self._points.get(place) for place in places}
        by_tile = defaultdict(list)
        for place in sorted(place for place, episodes in found.items() if episodes is None):
            by_tile[self._square_round(place, TILE_PX)].append(place)
        if len(by_tile) > 1:
            self.prepare()
            with worker_threads() as pool:
                described = list(pool.map(self._describe_places, by_tile, by_tile.values()))
        else:
            described = list(map(self._describe_places, by_tile, by_tile.values()))
        if len(self._points) > _MAX_POINTS:
            self._points = {}
        for some in described:
            self._points.update(some)
            found.update(some)
        return {place: episodes or () for place, episodes in found.items()}

    def known_to_be_seen(self, place: Place) -> bool:
        """By its tile, if that is at hand. The area of interest is not minded."""
        described = self._tiles.peek((0, self._square_round(place, TILE_PX)))
        return bool(described and described.episodes(*place))

    def _square_round(self, place: Place, side_px: int) -> Box:
        top, left = (at - at % side_px for at in place)
        return Box(top, left, top + side_px, left + side_px).within(self.grid.box)

    def _describe_places(self, tile: Box, places: list[Place]) -> dict[Place, tuple[Episode, ...]]:
        squares = [self._square_round(place, _SQUARE_PX) for place in places]
        whole = self.tile(0, tile) if self.cell_px == 1 else self._tiles.peek((0, tile))
        if whole is None and len(set(squares)) > _MAX_SQUARES_OF_A_TILE:
            whole = self.describe(0, tile)
        found = {}
        for (row, col), square in zip(places, squares, strict=True):
            wanted = self.area_px is None or shapely.intersects_xy(self.area_px, col + 0.5, row + 0.5)
            described = whole or self._squares.get(square, partial(self.describe, 0, square))
            found[row, col] = described.episodes(row, col) if wanted else ()
        return found


def to_grid(level: int, box: Box) -> Affine:
    """From a box's own columns and rows to the grid's."""
    return Affine.scale(2**level) @ Affine.translation(box.left, box.top)


def _aligned(cells: Box) -> Box:
    starts, ends = cells[:2], cells[2:]
    return Box(*(edge - edge % ALIGNMENT for edge in starts), *(edge + -edge % ALIGNMENT for edge in ends))
