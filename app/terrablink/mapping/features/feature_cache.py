"""The features of the imagery, tile by tile. No training sample changes them, so they are kept between clicks."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.cache import Cache
from terrablink.change.channels import SharedBands
from terrablink.cores import worker_threads
from terrablink.imagery.filters import ALIGNMENT
from terrablink.imagery.grid import Box
from terrablink.learning.tables import space_evenly
from terrablink.mapping import periods
from terrablink.mapping.features import cell_features
from terrablink.mapping.features.cell_features import CellFeatureModel, CellFeatures, EmbeddingFeatures
from terrablink.mapping.features.episode_reader import EpisodeReader, Imagery
from terrablink.mapping.features.shared_features import SHARED_DIMENSIONS, SharedFeatureModel, SharedPlanes
from terrablink.mapping.features.sharp_edges import PixelPair, SharpEdgeFinder, SharpEdges
from terrablink.mapping.features.time_series import EpisodeLayer
from terrablink.mapping.map_tiles import TILE_PX, is_broadcast, rasterize_mask

FEATURE_STEP = 2.0**-12
"""Features are kept as 16-bit multiples of this, which reach to 8."""

RowCol = tuple[int, int]
"""A pixel of the grid."""

_MAX_FINE_PIXELS = 300_000  # a larger scene has cells of 2 px, which take a quarter of the work
_TYPICAL_DATES = 16  # more count as more pixels
_RIM_PX, _COARSE_RIM_PX = 24, 16  # what the guided filter reads around a box
_HALO_PX, _COARSE_HALO_PX = 64, 40  # and with what the features' blurs read around that
_EDGE_RIM_PX = 16
_SQUARE_PX = 32  # single pixels are computed in such squares, since those of one cue or stroke lie close together
_MAX_SQUARES_OF_A_TILE = 5  # more cost as much as the tile does
_CACHE_BYTES = 384 << 20
_SAMPLED_WINDOWS, _SAMPLED_CELLS = 8, 4096
_CACHED_SQUARES, _CACHED_PIXELS = 8, 20_000


class Episode(NamedTuple):
    """One change of one pixel."""

    features: Array
    shared: Array
    magnitude: float
    signature: Array | None
    """If the pixel is inside a sharp change."""
    first: int
    last: int
    strength: float
    distinct: bool


class FeatureLayer(NamedTuple):
    """One episode of some cells, as compact columns. The first layer of a tile has every cell."""

    at: Array | slice
    """Which cells, counted row by row."""
    quantised: Array
    """(dimensions, cells) int16: the features, in units of `FEATURE_STEP`."""
    squared_length: Array
    shared: Array
    """Likewise, the features that other sites share. There are no dimensions where the site learns alone."""
    magnitude: Array
    guides: Array
    first: Array
    last: Array
    strength: Array
    distinct: Array
    edges: SharpEdges | None

    @classmethod
    def pack(
        cls,
        features: CellFeatures,
        shared: Array,
        episodes: EpisodeLayer,
        edges: SharpEdges | None,
        *,
        every_cell: bool,
    ) -> "FeatureLayer":
        """It shares no memory with `episodes`, whose planes may be parts of larger ones."""
        at = slice(None) if every_cell else np.flatnonzero(episodes.own)
        return cls(
            at=at,
            quantised=_quantise(features.vectors[:, at]),
            squared_length=features.squared_length[at],
            shared=_quantise(shared[:, at]),
            magnitude=features.magnitude.ravel()[at],
            guides=features.guides.reshape(len(features.guides), -1)[:, at],
            first=_compact(episodes.first.ravel()[at]),
            last=_compact(episodes.last.ravel()[at]),
            strength=_compact(episodes.strength.ravel()[at]),
            distinct=_compact(episodes.distinct.ravel()[at]),
            edges=edges,
        )

    @property
    def nbytes(self) -> int:
        columns = (column for column in self if isinstance(column, np.ndarray) and not is_broadcast(column))
        return sum(column.nbytes for column in columns) + (self.edges.nbytes if self.edges else 0)

    def locate(self, cells: Array) -> tuple[Array, Array]:
        """Return which of some cells it has, and their columns."""
        if isinstance(self.at, slice):
            return np.arange(len(cells)), cells
        columns = np.minimum(np.searchsorted(self.at, cells), len(self.at) - 1)
        which = np.flatnonzero(self.at[columns] == cells)
        return which, columns[which]

    def select(self, cells: Array) -> "FeatureLayer":
        """Its share of some cells, which are counted anew. It has no edges."""
        which, columns = self.locate(cells)
        at = self.at if isinstance(self.at, slice) else which
        return FeatureLayer._make([at, *(np.take(column, columns, axis=-1) for column in self[1:-1]), None])


class FeatureTile(NamedTuple):
    """The features of a box, and of a rim around it."""

    cells: Box
    cell_px: int
    """In the grid's own pixels."""
    layers: tuple[FeatureLayer, ...]
    clear_dates: Array
    """By pixel of the box's level, as `periods` packs them."""

    @property
    def nbytes(self) -> int:
        clear_bytes = 0 if is_broadcast(self.clear_dates) else self.clear_dates.nbytes
        return sum(layer.nbytes for layer in self.layers) + clear_bytes

    def decimate(self, wide_cells: Box) -> "FeatureTile":
        """Into cells of twice the side, of which each has the values of its upper left quarter."""
        numbers = np.arange(np.prod(self.cells.shape)).reshape(self.cells.shape)
        every_other = numbers[wide_cells.scale(2).slices_in(self.cells)][::2, ::2].ravel()
        layers = tuple(layer.select(every_other) for layer in self.layers)
        return self._replace(cells=wide_cells, cell_px=2 * self.cell_px, layers=layers)

    def episodes_at(self, row: int, col: int) -> tuple[Episode, ...]:
        """Of a pixel of the grid, in a tile of level 0. It has none if it was not clear on two dates."""
        down, across = row - self.cells.top * self.cell_px, col - self.cells.left * self.cell_px
        if not periods.is_clear_twice(self.clear_dates[:, down, across, None]):
            return ()
        cell = down // self.cell_px * self.cells.shape[1] + across // self.cell_px
        return tuple(
            Episode(
                features=layer.quantised[:, at] * np.float32(FEATURE_STEP),
                shared=layer.shared[:, at] * np.float32(FEATURE_STEP),
                magnitude=float(layer.magnitude[at]),
                signature=layer.edges.signature_at(row, col) if layer.edges else None,
                first=int(layer.first[at]),
                last=int(layer.last[at]),
                strength=float(layer.strength[at]),
                distinct=bool(layer.distinct[at]),
            )
            for layer in self.layers
            for at in layer.locate(np.array([cell]))[1]
        )


class CellSample(NamedTuple):
    """Episodes from all over the scene, with their columns as in a `FeatureLayer`."""

    quantised: Array
    squared_length: Array
    shared: Array
    magnitude: Array

    def thin(self, max_count: int) -> "CellSample":
        """A random choice, which is the same every time."""
        chosen = np.random.default_rng(0).permutation(len(self.magnitude))[:max_count]
        return CellSample(*(column[..., chosen] for column in self))

    @classmethod
    def concatenate(cls, parts: Iterable["CellSample"]) -> "CellSample":
        return cls(*(np.concatenate(columns, axis=-1) for columns in zip(*parts, strict=True)))


class SceneModels(NamedTuple):
    """All that is fitted to a sample of the scene."""

    reader: EpisodeReader
    features: CellFeatureModel
    edges: SharpEdgeFinder
    shared: SharedFeatureModel | None


class FeatureCache:
    """Any thread may use it. Making one reads nothing. Boxes count pixels of the grid made `2 ** level` coarser."""

    def __init__(
        self,
        imagery: Imagery,
        area_px: shapely.Geometry | None = None,
        embeddings: EmbeddingFeatures | None = None,
        *,
        shares: bool = False,
        shared_bands: SharedBands | None = None,
    ) -> None:
        """Nothing outside `area_px` is mapped. A site that `shares` what is taught has the shared features too."""
        self.shared_dimensions = SHARED_DIMENSIONS if shares else 0
        self.imagery, self.grid, self.area_px = imagery, imagery.grid, area_px
        self._embeddings, self._shared_bands = embeddings, shared_bands
        load = self.grid.width * self.grid.height * max(1, len(imagery.times) / _TYPICAL_DATES)
        self.cell_px = 1 if load <= _MAX_FINE_PIXELS else 2
        """The side of a cell, in pixels of any level."""
        self._tiles: Cache[FeatureTile] = Cache(_CACHE_BYTES, shared=True)
        self._held_tiles: Cache[FeatureTile] = Cache.counting(0)
        self._squares: Cache[FeatureTile] = Cache.counting(_CACHED_SQUARES)
        self._pixels: dict[RowCol, tuple[Episode, ...]] = {}
        self._models: SceneModels | None = None
        self._sample: Cache[CellSample] = Cache.counting(1)
        self._lock = threading.Lock()

    def fit(self) -> SceneModels:
        """Read a sample of the imagery and fit the features to it, once."""
        with self._lock:
            if self._models is None:
                with worker_threads() as pool:
                    reader = EpisodeReader(self.imagery, self.cell_px, pool)
                    samples = pool.map(partial(self._read_sample, reader), reader.sample_windows)
                    by_cell, by_pixel = zip(*samples, strict=True)
                    params = cell_features.PARAMS_FOR_YEARLY_MEANS if reader.has_yearly_means else cell_features.PARAMS
                    features = CellFeatureModel(by_cell, self.cell_px, params)
                black_levels, root_units = reader.black_levels, reader.root_units
                before, after = map(partial(SharedPlanes.of, self._shared_bands), black_levels, root_units)
                edges = SharpEdgeFinder(by_pixel, black_levels, after)
                shared = SharedFeatureModel(before, after) if self.shared_dimensions else None
                self._models = SceneModels(reader, features, edges, shared)
            return self._models

    def _read_sample(self, reader: EpisodeReader, cells: Box) -> tuple[tuple[EpisodeLayer, Array], PixelPair]:
        window = reader.read(_align(cells.grow(_HALO_PX // self.cell_px)), 0)
        layer, counts = window.layers[0], np.zeros(window.cells.shape, bool)
        counts[cells.slices_in(window.cells)] = True
        pixels = reader.read_pixels(window, layer, cells.scale(self.cell_px).intersect(self.grid.box))
        return (layer, counts & layer.seen), pixels

    @property
    def dimensions(self) -> int:
        """Of a cell's features."""
        return self.fit().features.dimensions + (self._embeddings.dimensions if self._embeddings else 0)

    def mask_area(self, level: int, box: Box) -> Array:
        """The pixels that lie in the area of interest."""
        return np.ones(box.shape, bool) if self.area_px is None else rasterize_mask(self.area_px, box, 2**level)

    # Tiles

    def compute(self, level: int, box: Box) -> FeatureTile:
        """The features of any box within the grid. They are not kept."""
        models = self.fit()
        rim_px, halo_px = (_COARSE_RIM_PX, _COARSE_HALO_PX) if level else (_RIM_PX, _HALO_PX)
        core = box.coarsen(self.cell_px)
        cells = core.grow(rim_px // self.cell_px)
        window = models.reader.read(_align(core.grow(halo_px // self.cell_px)), level)
        kept, cell_px = cells.slices_in(window.cells), self.cell_px << level
        edge_box = core.scale(self.cell_px).grow(_EDGE_RIM_PX).intersect(self.grid.box)
        layers: list[FeatureLayer] = []
        for with_halo in window.layers:
            episodes = EpisodeLayer(*(planes[..., *kept] for planes in with_halo))
            if layers and not episodes.own.any():
                break
            features = models.features.compute(with_halo, cell_px, kept)
            if self._embeddings:
                features = self._embeddings.append_to(features, cells, cell_px, episodes.first)
            shared = features.vectors[:0]
            if models.shared:
                shared = models.shared.compute(with_halo, cell_px, kept, features.magnitude)
            edges = None
            if level == 0 and not self.imagery.speckled:
                edges = models.edges.find(models.reader.read_pixels(window, with_halo, edge_box), edge_box)
            layers.append(FeatureLayer.pack(features, shared, episodes, edges, every_cell=not layers))
        kept_px = cells.scale(self.cell_px).slices_in(window.cells.scale(self.cell_px))
        return FeatureTile(cells, cell_px, tuple(layers), _compact(window.clear_dates[:, *kept_px]))

    def get_tile(self, level: int, box: Box) -> FeatureTile:
        """As `compute`, but kept."""
        tile = self._peek(level, box) or self._tiles.get((level, box), partial(self.compute, level, box))
        self._held_tiles.put((level, box), tile)
        return tile

    def hold(self, tile_count: int) -> None:
        """Hold on to so many of the latest tiles, however short of memory the window is."""
        self._held_tiles.resize(tile_count)

    def _peek(self, level: int, box: Box) -> FeatureTile | None:
        return self._held_tiles.peek((level, box)) or self._tiles.peek((level, box))

    # A sample of the scene

    def get_sample(self) -> CellSample:
        """It is always the same, and holds only ground that was seen."""
        return self._sample.get(None, self._draw_sample)

    def _draw_sample(self) -> CellSample:
        windows = self.fit().reader.sample_windows
        chosen = (windows[at] for at in space_evenly(0, len(windows) - 1, _SAMPLED_WINDOWS))
        boxes = [cells.scale(self.cell_px).intersect(self.grid.box) for cells in chosen]
        with worker_threads() as pool:
            return CellSample.concatenate(pool.map(self._sample_box, boxes)).thin(_SAMPLED_CELLS)

    def _sample_box(self, box: Box) -> CellSample:
        tile = self.get_tile(0, box) if self.cell_px == 1 else self.compute(0, box)
        part = box.slices_in(tile.cells.scale(self.cell_px))
        rows, cols = np.nonzero(periods.is_clear_twice(tile.clear_dates[:, *part]) & self.mask_area(0, box))
        rows, cols = (rows + part[0].start) // self.cell_px, (cols + part[1].start) // self.cell_px
        cells = np.unique(rows * tile.cells.shape[1] + cols)
        thinned = np.sort(np.random.default_rng(0).permutation(cells)[: len(cells) // _SAMPLED_WINDOWS + 1])
        layers = (layer.select(thinned) for layer in tile.layers)
        return CellSample.concatenate(
            CellSample(layer.quantised, layer.squared_length, layer.shared, layer.magnitude) for layer in layers
        )

    # Single pixels

    def find_episodes(self, pixels: Iterable[RowCol]) -> dict[RowCol, tuple[Episode, ...]]:
        """A pixel that is outside the area of interest, or was not clear on two dates, has none."""
        found = {pixel: self._pixels.get(pixel) for pixel in pixels}
        unknown_by_tile = defaultdict(list)
        for pixel in sorted(pixel for pixel, episodes in found.items() if episodes is None):
            unknown_by_tile[self._square_around(pixel, TILE_PX)].append(pixel)
        if len(unknown_by_tile) > 1:
            self.fit()
            with worker_threads() as pool:
                computed = list(pool.map(self._compute_episodes, unknown_by_tile, unknown_by_tile.values()))
        else:
            computed = [self._compute_episodes(tile, unknown) for tile, unknown in unknown_by_tile.items()]
        if len(self._pixels) > _CACHED_PIXELS:
            self._pixels = {}
        for of_tile in computed:
            self._pixels.update(of_tile)
            found.update(of_tile)
        return {pixel: episodes or () for pixel, episodes in found.items()}

    def is_known_to_be_seen(self, pixel: RowCol) -> bool:
        """By its tile, if that is at hand, so that no file is read. The area of interest plays no part."""
        tile = self._peek(0, self._square_around(pixel, TILE_PX))
        return bool(tile and tile.episodes_at(*pixel))

    def _compute_episodes(self, tile_box: Box, pixels: list[RowCol]) -> dict[RowCol, tuple[Episode, ...]]:
        squares = [self._square_around(pixel, _SQUARE_PX) for pixel in pixels]
        tile = self.get_tile(0, tile_box) if self.cell_px == 1 else self._peek(0, tile_box)
        if tile is None and len(set(squares)) > _MAX_SQUARES_OF_A_TILE:
            tile = self.compute(0, tile_box)
        found = {}
        for (row, col), square in zip(pixels, squares, strict=True):
            in_area = self.area_px is None or shapely.intersects_xy(self.area_px, col + 0.5, row + 0.5)
            features = tile or self._squares.get(square, partial(self.compute, 0, square))
            found[row, col] = features.episodes_at(row, col) if in_area else ()
        return found

    def _square_around(self, pixel: RowCol, side_px: int) -> Box:
        return Box.of_pixel(*pixel).coarsen(side_px).scale(side_px).intersect(self.grid.box)


def _quantise(vectors: Array) -> Array:
    if not vectors.size:
        return np.empty(vectors.shape, np.int16)
    return cv2.addWeighted(vectors, 1 / FEATURE_STEP, vectors, 0, 0, dtype=cv2.CV_16S)


def _align(cells: Box) -> Box:
    return cells.coarsen(ALIGNMENT).scale(ALIGNMENT)


def _compact(values: Array) -> Array:
    """A copy, which takes no memory if it has one value throughout."""
    corner = values.flat[0]
    return np.broadcast_to(corner, values.shape) if (values == corner).all() else values.copy()
