"""Cutting a scene into tiles, and the job that scores one and cuts its cues, here or on another machine.

A tile is read with a halo, so its scores and cues are those that the whole scene would give.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely
from affine import Affine
from rasterio.features import geometry_mask

from terrablink.arrays import Array
from terrablink.change import score_maps
from terrablink.change.cues.cue import GridCue
from terrablink.change.cues.extraction import cut_cues
from terrablink.change.cues.pair_window import PairWindow
from terrablink.change.cues.peaks import find_peaks
from terrablink.change.cues.region_growing import ObjectFollower
from terrablink.change.detectors.scoring import Scorer
from terrablink.change.pair import Pair, find_valid_cells, prepare_pair
from terrablink.change.preparation import PreparedDate, require_radiometries
from terrablink.imagery.clouds.cloud_mask import apply_cloud_mask, classify_suspected
from terrablink.imagery.grid import CELL, Box, Grid
from terrablink.imagery.masks import CLOUD
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.raster import overviews
from terrablink.imagery.reader import Reader

HALO_PX = 48
"""Wider than all filters and searches together, so that a tile's edge changes nothing."""

BLOCK_PX = 8
"""Filters work on squares of up to this size, so windows are made of whole ones."""

_EDGE_DISCOUNT = 0.7
_UNCOMPARED = -1
_PANEL_TILES = 12
_LIFT_PX = 256
"""Rows of tiles end in the middle of a chunk. With their halos they then share one row of chunks, and not two."""
_MIN_LIFTED_ROWS = 4
_REACH_PX = HALO_PX + 64  # with room for a shift


@dataclass(frozen=True)
class Comparison:
    """An earlier date, and the detector that was fitted to it and the target's date."""

    before: PreparedDate
    scorer: Scorer
    margin: bool = True
    """Whether cells beside a mask are left out."""


@dataclass(frozen=True)
class Target:
    """A date to score. Each cell is compared with the first of `comparisons` that saw it clearly."""

    after: PreparedDate
    comparisons: tuple[Comparison, ...]
    floor: float
    """The score below which a peak gives no cue."""
    area_px: shapely.Geometry | None = None
    to_overview: frozenset[str] = frozenset()
    """The acquisitions of which each tile leaves its part of an overview."""

    @property
    def dates(self) -> list[PreparedDate]:
        return [self.after, *(comparison.before for comparison in self.comparisons)]


class TileResult(NamedTuple):
    levels: Array
    """Its part of the score map."""
    cues: list[GridCue]
    overviews: dict[str, Pixels]
    """Its parts of them, by acquisition id."""


def score_tile(target: Target, reader: Reader, core: Box) -> TileResult:
    """The ground is scored with suspected cloud masked. What that leaves out is then scored as it is, apart."""
    tile = _Tile(reader, target, core)
    if not tile.wanted[tile.own_cells].any():
        return TileResult(np.full(cells_of(core, core).shape, score_maps.UNSEEN, np.uint8), [], {})
    ground = tile.score(tile.wanted, screened=True)
    cues = tile.cut_cues(ground)
    if tile.has_suspected_cloud:
        suspected = tile.cut_cues(tile.score(tile.wanted & ~ground.compared, screened=False))
        _tag_suspected(target, suspected)
        cues += suspected
    return TileResult(tile.to_levels(ground), cues, tile.overviews)


def _tag_suspected(target: Target, cues: list[GridCue]) -> None:
    """A cue in the margin of suspected cloud is taken for its haze."""
    cloud_masks = {date.id: date.cloud_mask for date in target.dates}
    for cue in cues:
        both = [cloud_masks[cue.before], cloud_masks[cue.after]]
        cue.suspected = classify_suspected(both, np.array([cue.row]), np.array([cue.col]))[0] or "haze"


def read_pair(reader: Reader, before: PreparedDate, after: PreparedDate, box: Box, *, screened: bool) -> Pair:
    x, y = (reader.read_mirrored(date, box, screened=screened) for date in (before, after))
    return prepare_pair(x, y, require_radiometries(before, after))


def make_window(
    reader: Reader, before: PreparedDate, after: PreparedDate, box: Box, pair: Pair, *, screened: bool
) -> PairWindow:
    """For cutting cues from the `pair` that was read in `box`."""
    read_more = partial(read_pair, reader, before, after, screened=screened)
    return PairWindow(pair, require_radiometries(before, after), (before.id, after.id), box, reader.grid.box, read_more)


def add_halo(core: Box, halo: int = HALO_PX) -> Box:
    """The core, filled out to whole blocks, and its halo."""
    bottom, right = (edge + -edge % BLOCK_PX for edge in (core.bottom, core.right))
    return Box(core.top, core.left, bottom, right).grow(halo)


def cells_of(part: Box, box: Box) -> Box:
    """The cells of `part`, counted from the corner of `box`."""
    return part.move(-box.left, -box.top).coarsen(CELL)


def wanted_cells(box: Box, grid: Box, area: shapely.Geometry | None) -> Array:
    """The cells of `box` that lie on the grid and in the area of interest."""
    whole = cells_of(box, box)
    wanted = np.zeros(whole.shape, bool)
    wanted[cells_of(box.intersect(grid), box).slices_in(whole)] = True
    if area is not None:
        wanted &= geometry_mask([area], whole.shape, Affine(CELL, 0, box.left, 0, CELL, box.top), invert=True)
    return wanted


class _Scores(NamedTuple):
    score: Array
    compared_by: Array
    """The number of each cell's comparison."""
    windows: dict[int, PairWindow]
    """By that number."""

    @property
    def compared(self) -> Array:
        return self.compared_by != _UNCOMPARED


class _Tile:
    """Arrays are by cell, over the core and its halo."""

    def __init__(self, reader: Reader, target: Target, core: Box) -> None:
        self._reader, self._target, self._core = reader, target, core
        self._box = box = add_halo(core)
        self.wanted = wanted_cells(box, reader.grid.box, target.area_px)
        self.own_cells = cells_of(core, box).slices_in(cells_of(box, box))
        self.overviews: dict[str, Pixels] = {}
        self.has_suspected_cloud = False
        self._clouded = np.zeros(self.wanted.shape, bool)
        self._planes: dict[str, Pixels] = {}

    def score(self, wanted: Array, *, screened: bool) -> _Scores:
        """Each wanted cell, by the first comparison that sees it."""
        target = self._target
        scores = _Scores(np.zeros(wanted.shape, np.float32), np.full(wanted.shape, _UNCOMPARED, np.int8), {})
        after = self._read(target.after, screened=screened)
        waiting = wanted & find_valid_cells(after.clear, margin=all(one.margin for one in target.comparisons))
        for number, comparison in enumerate(target.comparisons):
            if not waiting.any():
                break
            before = self._read(comparison.before, screened=screened)
            pair = prepare_pair(before, after, require_radiometries(comparison.before, target.after))
            taken = waiting & find_valid_cells(pair.valid, margin=comparison.margin)
            if taken.any():
                np.copyto(scores.score, comparison.scorer(pair), where=taken)
                np.copyto(scores.compared_by, number, where=taken)
                scores.windows[number] = make_window(
                    self._reader, comparison.before, target.after, self._box, pair, screened=screened
                )
                waiting &= ~taken
        if not np.isfinite(scores.score).all():
            np.nan_to_num(scores.score, copy=False, posinf=0)
        self._discount_edges(scores.score)
        return scores

    def _read(self, date: PreparedDate, *, screened: bool) -> Pixels:
        if date.id not in self._planes:
            self._planes[date.id] = self._read_planes(date)
        planes = self._planes[date.id]
        pixels = apply_cloud_mask(planes, date.cloud_mask, self._box) if screened else planes
        self.has_suspected_cloud |= pixels is not planes
        if not pixels.all_clear:
            self._clouded |= pixels.state[::CELL, ::CELL] == CLOUD
        return pixels

    def _read_planes(self, date: PreparedDate) -> Pixels:
        if date.members or date.id not in self._target.to_overview:
            return self._reader.read_mirrored(date, self._box, screened=False)
        bands = self._reader.read_mirrored_bands(date, self._box)
        self.overviews[date.id] = overviews.make_overview(bands.crop(*self._core.slices_in(self._box)))
        return date.to_planes(bands)

    def _discount_edges(self, score: Array) -> None:
        """At the grid's edge a pixel is pooled with its own mirror image, and would count twice."""
        grid = cells_of(self._reader.grid.box, self._box)
        for lines, ends in ((score, (grid.top, grid.bottom - 1)), (score.T, (grid.left, grid.right - 1))):
            for at in ends:
                if 0 <= at < len(lines):
                    lines[at] *= _EDGE_DISCOUNT

    def cut_cues(self, scores: _Scores) -> list[GridCue]:
        peaks = find_peaks(scores.score, cells_of(self._core, self._box), self._target.floor)
        owners = scores.compared_by[peaks.rows, peaks.cols]
        cues = []
        for number, window in scores.windows.items():
            follower = ObjectFollower(window, scores.score, self._target.comparisons[number].scorer)
            cues += cut_cues(window, peaks.select(owners == number), follower)
        return cues

    def to_levels(self, scores: _Scores) -> Array:
        own = self.own_cells
        levels = score_maps.encode_scores(scores.score[own])
        uncompared = ~scores.compared[own]
        levels[uncompared] = score_maps.UNSEEN
        levels[uncompared & self._clouded[own] & self.wanted[own]] = score_maps.CLOUDED
        return levels


def tile_boxes(grid: Grid, side: int) -> list[Box]:
    """Row by row within panels, each narrow enough for the chunks that rows share to stay cached."""
    lift = _LIFT_PX if side > _LIFT_PX and grid.height > _MIN_LIFTED_ROWS * side else 0
    boxes = [cell.move(0, -lift).intersect(grid.box) for cell in grid.box.move(0, lift).split_into_squares(side)]
    panels = -(-grid.width // (_PANEL_TILES * side))
    return sorted(boxes, key=lambda box: (box.left * panels // grid.width, box.top, box.left))


def spent_after(tile: Box, grid: Grid) -> tuple[int, int]:
    """The row and column, above and to the left of which the later tiles of its panel read nothing."""
    bottom = tile.bottom - _REACH_PX * (tile.bottom < grid.height)
    right = tile.right - _REACH_PX * (tile.right < grid.width)
    return bottom, right
