"""The map of all groups for one set of training samples, read by box or whole, and sieved of small patches."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import cached_property, partial
from itertools import islice
from typing import TypeVar

import cv2
import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.cache import Cache
from terrablink.cores import core_count, worker_threads
from terrablink.imagery.grid import Box
from terrablink.mapping.area.pixel_areas import PixelAreas
from terrablink.mapping.classifier import Classifier
from terrablink.mapping.map_tiles import NO_GROUP, TILE_PX, MapTile, Runs
from terrablink.mapping.overrides import Overrides
from terrablink.mapping.periods import Period
from terrablink.mapping.prediction import Predictor
from terrablink.mapping.shared_classifier import SharedClassifier, SharedPrior
from terrablink.mapping.training_samples import MinPatch, TrainingSamples
from terrablink.mapping.training_set import TrainingSetBuilder
from terrablink.progress import Progress

Result = TypeVar("Result")

_TILE_CACHE_BYTES, _RUNS_CACHE_BYTES = 64 << 20, 96 << 20
_HELD_PIXELS = 8192
_MAX_SMALL_PIXELS = 2_200_000  # about a view's worth of tiles
_BLOCK_PX, _STRIP_PX = 768, 6144
_MAX_DATES_IN_A_BLOCK = 32  # a block holds every date at once, so a longer series goes tile by tile


class ClassMap:
    """It never changes, and any thread may use it. Making one reads and fits nothing.

    A box at a `level` counts the pixels of the grid made `2 ** level` times coarser.
    """

    def __init__(
        self,
        builder: TrainingSetBuilder,
        training: TrainingSamples,
        areas: PixelAreas,
        fit_shared: Callable[[], SharedClassifier | None] | None = None,
    ) -> None:
        """`fit_shared` gives what other sites teach, if they teach anything."""
        self.features, self.grid = builder.features, builder.features.grid
        self.training, self.areas = training, areas
        self.times = self.features.imagery.times
        self.is_small = self.grid.width * self.grid.height <= _MAX_SMALL_PIXELS
        """Whether all of it is kept at full resolution, which makes every level exact."""
        self._builder, self._fit_shared = builder, fit_shared
        self._sieve = Sieve(training.min_patch, areas)
        self._tiles: Cache[MapTile] = Cache(_TILE_CACHE_BYTES, shared=True)
        self._runs: Cache[Runs] = Cache(_RUNS_CACHE_BYTES)
        self._pixels: Cache[MapTile] = Cache.counting(_HELD_PIXELS)
        self._predictor: Predictor | None = None
        self._lock = threading.Lock()

    @cached_property
    def all_dates(self) -> Period:
        return Period.of(self.times)

    def fit(self) -> Predictor:
        """Fit the features to the scene, and the classifier to the training samples, once."""
        with self._lock:
            if self._predictor is None:
                self.features.fit()
                training_set = self._builder.build(self.training)
                shared = self._fit_shared() if self._fit_shared else None
                prior = SharedPrior(shared, self.training, self._builder) if shared else None
                training_set = prior.extend(training_set) if prior else training_set
                overrides = Overrides(self.training, training_set, self.features)
                classifier = Classifier(training_set, self.grid, overrides.spot_bias, prior)
                self._predictor = Predictor(self.features, training_set, classifier, overrides)
            return self._predictor

    # Boxes

    def read(self, level: int, box: Box, *, rough: bool = False) -> MapTile:
        """Any box. What lies beyond the grid is not seen.

        Below level 0, pixels are repeated. Above it, a large scene gives a preview from coarser imagery. A `rough`
        tile takes a third of the work, and differs along the edges of patches.
        """
        if level < 0:
            return self._read_magnified(2**-level, box, rough)
        inside = box.intersect(self._extent(level))
        if inside.is_empty:
            return MapTile.unseen(box.shape, len(self.times))
        self.fit()
        if level and self.is_small:
            tile = self._read_decimated(2**level, inside, rough)
        else:
            around = self._with_sieve_margin(level, inside)
            tile = self._sieve_box(level, inside, around, self._mosaic_tiles(level, around, rough))
        return tile if inside == box else MapTile.mosaic(box, [(inside, tile)], len(self.times))

    def read_pixel(self, row: int, col: int) -> MapTile:
        """In a large scene that takes a fraction of its tile's work."""
        return self._pixels.get((row, col), partial(self._compute_pixel, Box.of_pixel(row, col)))

    def _compute_pixel(self, box: Box) -> MapTile:
        around = self._with_sieve_margin(0, box)
        unsieved = self._mosaic_tiles(0, around) if self.is_small else self._predict(0, around)
        return self._sieve_box(0, box, around, unsieved).apply(np.copy)

    def count_feature_tiles(self, levels: Iterable[int]) -> int:
        """About how many tiles of features go into a view of one tile at each of these levels."""
        count = sum(4.0**level if level < 0 or self.is_small else 1 for level in levels)
        if self._sieve.margin_px(0):
            count = (np.sqrt(count) + 2) ** 2  # patches are followed into the tiles all round
        return int(min(np.ceil(count), np.prod(self.grid.box.coarsen(TILE_PX).shape)))

    def _read_magnified(self, factor: int, box: Box, rough: bool) -> MapTile:
        source = box.coarsen(factor)
        rows, cols = np.arange(box.top, box.bottom) // factor, np.arange(box.left, box.right) // factor
        return self.read(0, source, rough=rough).take(rows - source.top, cols - source.left)

    def _read_decimated(self, factor: int, box: Box, rough: bool) -> MapTile:
        """The middle pixel of each square."""
        source = box.scale(factor).intersect(self.grid.box)
        rows, cols = (np.minimum(np.arange(0, side, factor) + factor // 2, side - 1) for side in source.shape)
        return self.read(0, source, rough=rough).take(rows, cols)

    def _mosaic_tiles(self, level: int, box: Box, rough: bool = False) -> MapTile:
        """A box within the grid, not yet sieved, from tiles that are kept."""
        extent, tiles = self._extent(level), []
        for square in box.split_into_squares(TILE_PX):
            part = square.intersect(extent)
            tiles.append((part, self._tiles.get((level, part, rough), partial(self._predict, level, part, rough))))
        return tiles[0][1] if tiles[0][0] == box else MapTile.mosaic(box, tiles, len(self.times))

    def _predict(self, level: int, box: Box, rough: bool = False) -> MapTile:
        return self.fit().predict(level, box, self.features.get_tile(level, box), rough=rough)

    def _extent(self, level: int) -> Box:
        return self.grid.box.coarsen(2**level)

    # Small patches

    def _with_sieve_margin(self, level: int, box: Box) -> Box:
        return box.grow(self._sieve.margin_px(level)).intersect(self._extent(level))

    def _sieve_box(self, level: int, box: Box, around: Box, tile: MapTile) -> MapTile:
        """Cut `box` from a tile `around` it, without the small patches. What was drawn or forced stays."""
        if not (margin_px := self._sieve.margin_px(level)):
            return tile
        extent = self._extent(level)
        while (small := self._sieve.find_small_patches(tile, level, around, box, extent)) is None:
            margin_px *= 2
            around = around.grow(margin_px).intersect(extent)
            tile = self._mosaic_tiles(level, around)
        small &= ~self.fit().overrides.mask_hand_drawn(level, box)
        tile = tile.crop(box, around)
        return tile._replace(group=tile.group * ~small, confidence=tile.confidence * ~small.any(axis=0))

    # The whole map

    def map_blocks(self, use: Callable[[Box, MapTile], Result], progress: Progress, stage: str) -> Iterator[Result]:
        """What `use` makes of each block at full resolution, in order. It runs on every core, in bounded memory."""
        return self._run_blocks(lambda box: use(box, self._read_block(box)), progress, stage)

    def map_runs(
        self, use: Callable[[Runs], Result], progress: Progress, stage: str, *, near: shapely.Geometry | None = None
    ) -> Iterator[Result]:
        """The same, from run-length encoded blocks. They are kept, so a second table or file predicts nothing.

        `near` is a shape in pixels, and leaves out the blocks that do not touch it.
        """

        def encode(box: Box) -> Runs:
            return Runs.encode(box, self._read_block(box), self.features.mask_area(0, box))

        return self._run_blocks(lambda box: use(self._runs.get(box, partial(encode, box))), progress, stage, near)

    def _run_blocks(
        self, work: Callable[[Box], Result], progress: Progress, stage: str, near: shapely.Geometry | None = None
    ) -> Iterator[Result]:
        progress(stage, 0)
        by_tile = self.is_small or len(self.times) > _MAX_DATES_IN_A_BLOCK
        blocks = cut_into_blocks(self.grid.box, TILE_PX if by_tile else _BLOCK_PX)
        boxes = [box for box in blocks if near is None or near.intersects(shapely.box(*box.bounds))]
        running: deque[Future[Result]] = deque()
        with worker_threads() as pool:
            self.fit()
            upcoming = (pool.submit(work, box) for box in boxes)
            for done in range(1, len(boxes) + 1):
                running.extend(islice(upcoming, 2 * core_count() - len(running)))
                yield running.popleft().result()
                progress(stage, done / len(boxes))

    def _read_block(self, box: Box) -> MapTile:
        """A large scene's features are not kept, since they would push out those of the view."""
        if self.is_small:
            return self.read(0, box)
        around = self._with_sieve_margin(0, box)
        return self._sieve_box(0, box, around, self.fit().predict(0, around, self.features.compute(0, around)))


def cut_into_blocks(whole: Box, side_px: int) -> list[Box]:
    """Down one strip after another, so that the chunks which blocks share are still cached, at any width.

    They start half a chunk early, so that fewer of their halos reach into a further chunk.
    """
    early = TILE_PX
    squares = Box(0, 0, whole.bottom + early, whole.right + early).split_into_squares(side_px)
    in_strips = sorted(squares, key=lambda square: square.left // _STRIP_PX)
    blocks = (square.move(-early, -early).intersect(whole) for square in in_strips)
    return [block for block in blocks if not block.is_empty]


_MAX_FIRST_MARGIN_PX = 128
_SCALE_SLACK = 0.005  # a projection's scale must not make 50 pixels of 10 m less than half a hectare


class Sieve:
    """Finds the patches under the minimum mapping unit. Unlike GDAL's sieve, it goes by true areas, tile by tile."""

    def __init__(self, min_patch: MinPatch, areas: PixelAreas) -> None:
        """A size in square metres leaves nothing out while pixels have no known size."""
        self._min_patch, self._areas = min_patch, areas
        self._min_px = areas.in_pixels(min_patch.amount) if min_patch.in_metres else min_patch.amount

    def margin_px(self, level: int) -> int:
        """How far round a box to look at first. 0 if no patch can be too small."""
        min_px = self._min_px / 4**level
        return min(int(np.ceil(min_px)), _MAX_FIRST_MARGIN_PX) if min_px > 1 else 0

    def find_small_patches(self, tile: MapTile, level: int, around: Box, box: Box, extent: Box) -> Array | None:
        """(episodes, rows, columns) of `box`, from a tile `around` it. None if one of them may go on beyond that."""
        part = box.slices_in(around)
        small = np.zeros((len(tile.group), *box.shape), bool)
        for group in np.unique(tile.group[tile.group != NO_GROUP]):
            episodes = tile.group == group
            mapped = episodes.any(axis=0)
            count, patches = cv2.connectedComponents(mapped.view(np.uint8), connectivity=4)
            if self._min_patch.in_metres:
                pixels_m2 = self._areas.in_box(around, level)[mapped]
                sizes = np.bincount(patches[mapped], pixels_m2, count) * (1 + _SCALE_SLACK)
            else:
                sizes = np.bincount(patches[mapped], minlength=count) * 4**level
            is_small, is_cut = sizes < self._min_patch.amount, np.zeros(count, bool)
            is_small[0] = False
            borders = patches[0], patches[:, 0], patches[-1], patches[:, -1]
            for border, edge, edge_of_grid in zip(borders, around, extent, strict=True):
                is_cut[border] |= edge != edge_of_grid
            if (is_small & is_cut)[patches[part]].any():
                return None
            small |= episodes[:, *part] & is_small[patches[part]]
        return small
