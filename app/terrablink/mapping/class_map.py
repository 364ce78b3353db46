"""The map of all groups for one set of training samples, without small patches, by tile or whole."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import cache, cached_property, partial
from itertools import islice
from typing import TypeVar

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.budget import CACHES, Worth
from terrablink.cache import Cache
from terrablink.cores import core_count, worker_threads
from terrablink.imagery.grid import Box, Grid
from terrablink.mapping.area.pixel_areas import PixelAreas
from terrablink.mapping.features.feature_cache import TILE_PX
from terrablink.mapping.map_tiles import MapTile, Period, Runs
from terrablink.mapping.prediction import Predictor
from terrablink.mapping.training_samples import NO_GROUP, MinPatch, TrainingSamples
from terrablink.mapping.training_set import Training
from terrablink.progress import Progress

_FIRST_REACH_PX = 128
_SCALE_SLACK = 0.005  # a projection's scale must not make 50 pixels of 10 m less than half a hectare


class Sieve:
    def __init__(self, least: MinPatch, areas: PixelAreas) -> None:
        """A size in square metres leaves nothing out while pixels have no known size."""
        self._least, self._areas = least, areas
        self._least_px = areas.in_pixels(least.amount) if least.in_metres else least.amount

    def reach_px(self, level: int) -> int:
        """How far round a box to look at first. 0 if no patch can be too small."""
        least_px = self._least_px / 4**level
        return min(int(np.ceil(least_px)), _FIRST_REACH_PX) if least_px > 1 else 0

    def small_patches(self, piece: MapTile, level: int, around: Box, box: Box, grid: Box) -> Array | None:
        """(episodes, rows, columns) of `box`, from a piece `around` it. None if one of them may go on beyond that."""
        own = box.slices_in(around)
        small = np.zeros((len(piece.group), *box.shape), bool)
        for group in np.unique(piece.group[piece.group != NO_GROUP]):
            its = piece.group == group
            ground = its.any(axis=0)
            count, patches = cv2.connectedComponents(ground.view(np.uint8), connectivity=4)
            if self._least.in_metres:
                pixels_m2 = self._areas.in_box(around, level)[ground]
                sizes = np.bincount(patches[ground], pixels_m2, count) * (1 + _SCALE_SLACK)
            else:
                sizes = np.bincount(patches[ground], minlength=count) * 4**level
            is_small, is_cut = sizes < self._least.amount, np.zeros(count, bool)
            is_small[0] = False
            rims = patches[0], patches[:, 0], patches[-1], patches[:, -1]
            for rim, edge, grid_edge in zip(rims, around, grid, strict=True):
                is_cut[rim] |= edge != grid_edge
            if (is_small & is_cut)[patches[own]].any():
                return None
            small |= its[:, *own] & is_small[patches[own]]
        return small


Result = TypeVar("Result")

_CACHE_BYTES = 64 << 20
_RUNS_BYTES = 96 << 20
_MAX_SMALL_PIXELS = 2_200_000  # about a view's worth of tiles
_BLOCK_PX = 768
_STRIP_PX = 6144
_MAX_DATES_IN_A_BLOCK = 32  # a longer series goes tile by tile


class ClassMap:
    """It never changes, and any thread may use it. Making one reads and fits nothing."""

    def __init__(self, training: Training, lessons: TrainingSamples, areas: PixelAreas) -> None:
        self.scenery, self.grid = training.scenery, training.scenery.grid
        self.lessons, self.areas, self._training = lessons, areas, training
        self._date_count = len(self.scenery.imagery.times)
        self._sieve = Sieve(lessons.least_patch, areas)
        self.small = self.grid.width * self.grid.height <= _MAX_SMALL_PIXELS
        """Whether all of it is kept at full resolution, which makes every level exact."""
        self._tile_count = -(-self.grid.width // TILE_PX) * -(-self.grid.height // TILE_PX)
        self._pieces: Cache[MapTile] = CACHES.admit(Cache(_CACHE_BYTES), Worth.DECODED)
        self._whole = cache(partial(_whole, self.grid))
        self._runs: Cache[Runs] = Cache(_RUNS_BYTES)
        self._pixels: dict[tuple[int, int], MapTile] = {}
        self._fitted: Predictor | None = None
        self._lock = threading.Lock()

    @cached_property
    def all_dates(self) -> Period:
        return Period.of(self.scenery.imagery.times)

    def prepare(self) -> Predictor:
        with self._lock:
            if self._fitted is None:
                self.scenery.prepare()
                self._fitted = Predictor(self._training, self.lessons)
            return self._fitted

    def piece(self, level: int, box: Box, *, rough: bool = False) -> MapTile:
        """Any box of the grid made `2 ** level` times coarser. In a large scene, a level above 0 is a preview.

        A `rough` piece takes a third of the work, and differs along the edges of patches.
        """
        inside = box.within(self._whole(level))
        if inside.empty:
            return MapTile.unseen(box.shape, self._date_count)
        if level and self.small:
            found = self._thinned(level, inside, rough)
        else:
            found = self._sieved(level, inside, partial(self._from_tiles, level, rough=rough))
        return found if inside == box else MapTile.joined(box, [(inside, found)], self._date_count)

    def tiles_behind(self, levels: Iterable[int]) -> int:
        """About how many described tiles go into a view of one tile at each of these levels."""
        count = sum(4.0**level if level < 0 or self.small else 1 for level in levels)
        if self._sieve.reach_px(0):
            count = (np.sqrt(count) + 2) ** 2  # patches are followed into the tiles all round
        return min(int(np.ceil(count)), self._tile_count)

    def magnified(self, factor: int, box: Box, *, rough: bool = False) -> MapTile:
        """Any box of the grid made `factor` times finer."""
        rows, cols = np.arange(box.top, box.bottom) // factor, np.arange(box.left, box.right) // factor
        source = Box(int(rows[0]), int(cols[0]), int(rows[-1]) + 1, int(cols[-1]) + 1)
        return self.piece(0, source, rough=rough).picked(rows - source.top, cols - source.left)

    def pixel(self, row: int, col: int) -> MapTile:
        """In a large scene that takes a fraction of its tile's work."""
        if (row, col) not in self._pixels:
            draw = partial(self._from_tiles if self.small else self._draw_tile, 0)
            self._pixels[row, col] = self._sieved(0, Box(row, col, row + 1, col + 1), draw).each(np.copy)
        return self._pixels[row, col]

    def each_block(self, use: Callable[[Box, MapTile], Result], progress: Progress, stage: str) -> Iterator[Result]:
        """What `use` makes of each block at full resolution, in order. It runs on every core, in bounded memory."""
        return self._in_turn(lambda box: use(box, self._block(box)), progress, stage)

    def each_block_of_runs(self, use: Callable[[Runs], Result], progress: Progress, stage: str) -> Iterator[Result]:
        """The same, from blocks that are kept. So a second table or file does not work the map out again."""

        def runs(box: Box) -> Runs:
            return Runs.of(box, self._block(box), self.scenery.wanted(0, box))

        return self._in_turn(lambda box: use(self._runs.get(box, partial(runs, box))), progress, stage)

    def _in_turn(self, work: Callable[[Box], Result], progress: Progress, stage: str) -> Iterator[Result]:
        progress(stage, 0)
        boxes = _blocks(self.grid.box, self._block_px)
        waiting: deque[Future[Result]] = deque()
        with worker_threads() as pool:
            self.prepare()
            upcoming = (pool.submit(work, box) for box in boxes)
            for done in range(1, len(boxes) + 1):
                waiting.extend(islice(upcoming, 2 * core_count() - len(waiting)))
                yield waiting.popleft().result()
                progress(stage, done / len(boxes))

    def _block(self, box: Box) -> MapTile:
        return self._sieved(0, box, partial(self._from_tiles, 0) if self.small else self._drawn_once)

    @property
    def _block_px(self) -> int:
        """A block holds every date at once."""
        return TILE_PX if self.small or self._date_count > _MAX_DATES_IN_A_BLOCK else _BLOCK_PX

    def _drawn_once(self, box: Box) -> MapTile:
        return self.prepare().draw(0, box, self.scenery.describe(0, box))

    def _from_tiles(self, level: int, box: Box, *, rough: bool = False) -> MapTile:
        whole = self._whole(level)
        tiles = [cell.within(whole) for cell in box.cells(TILE_PX)]
        if tiles == [box]:
            return self._tile(level, box, rough)
        return MapTile.joined(box, [(tile, self._tile(level, tile, rough)) for tile in tiles], self._date_count)

    def _tile(self, level: int, tile: Box, rough: bool) -> MapTile:
        return self._pieces.get((level, tile, rough), partial(self._draw_tile, level, tile, rough=rough))

    def _draw_tile(self, level: int, tile: Box, *, rough: bool = False) -> MapTile:
        return self.prepare().draw(level, tile, self.scenery.tile(level, tile), rough=rough)

    def _thinned(self, level: int, box: Box, rough: bool) -> MapTile:
        """The middle pixel of each square."""
        factor = 2**level
        fine_box = box.scaled(factor).within(self.grid.box)
        fine = self.piece(0, fine_box, rough=rough)
        rows, cols = (np.minimum(np.arange(0, n, factor) + factor // 2, n - 1) for n in fine_box.shape)
        return fine.picked(rows, cols)

    def _sieved(self, level: int, box: Box, draw: Callable[[Box], MapTile]) -> MapTile:
        """Without the patches under the least size, but for what was drawn or forced."""
        if not (reach_px := self._sieve.reach_px(level)):
            return draw(box)
        whole = self._whole(level)
        around = box.grown(reach_px).within(whole)
        piece = draw(around)
        while (small := self._sieve.small_patches(piece, level, around, box, whole)) is None:
            around = around.grown(reach_px := 2 * reach_px).within(whole)
            piece = self._from_tiles(level, around)
        small &= ~self.prepare().outlined_by_hand(level, box)
        own = piece.part(box.slices_in(around))
        return own._replace(group=own.group * ~small, sureness=own.sureness * ~small.any(axis=0))


def _whole(grid: Grid, level: int) -> Box:
    return grid.coarser(2**level).box


def _blocks(whole: Box, side_px: int) -> list[Box]:
    """Down one strip after another, so that the chunks which blocks share are still cached, at any width.

    They start half a chunk early, so that fewer of their halos reach into a further chunk.
    """
    early = TILE_PX
    lattice = Box(0, 0, whole.bottom + early, whole.right + early).cells(side_px)
    in_strips = sorted(lattice, key=lambda cell: cell.left // _STRIP_PX)
    blocks = (Box(*(edge - early for edge in cell)).within(whole) for cell in in_strips)
    return [block for block in blocks if not block.empty]
