"""Cutting a scene into tiles, and the job that is run for each, here or on another machine."""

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
from terrablink.change.cues.region_growing import Follower
from terrablink.change.detectors.scoring import Scorer
from terrablink.change.pair import Pair, Radiometry, paired, valid_cells
from terrablink.change.source import Source, read_pair
from terrablink.imagery.acquisitions import AcquisitionBands
from terrablink.imagery.clouds.cloud_mask import as_holes, suspected_at
from terrablink.imagery.grid import CELL, Box, Grid
from terrablink.imagery.masks import CLOUD
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.raster import overviews
from terrablink.imagery.raster.stack import Stack

HALO_PX = 48
"""Wider than all filters and searches together, so that a tile's edge changes nothing."""

BLOCK_PX = 8
"""Filters work on squares of up to this size, so windows are made of whole ones."""

_EDGE_DISCOUNT = 0.7
_UNCOMPARED = -1


@dataclass(frozen=True)
class Comparison:
    before: Source
    dates: tuple[Radiometry, Radiometry]
    scorer: Scorer
    margin: bool = True
    """Whether cells beside a mask are left out."""


@dataclass(frozen=True)
class Target:
    """A date to score. Each cell is compared with the first of `comparisons` that saw it clearly."""

    after: Source
    comparisons: tuple[Comparison, ...]
    floor: float
    area: shapely.Geometry | None = None
    to_overview: frozenset[str] = frozenset()
    """The acquisitions of which each tile leaves its part of an overview."""


class TileResult(NamedTuple):
    levels: Array
    cues: list[GridCue]
    overviews: list[tuple[AcquisitionBands, Pixels]]


def surrounding(core: Box, halo: int = HALO_PX) -> Box:
    """The core, filled out to whole blocks, and its halo."""
    bottom, right = (edge + -edge % BLOCK_PX for edge in (core.bottom, core.right))
    return Box(core.top, core.left, bottom, right).grown(halo)


def cells_of(part: Box, box: Box) -> Box:
    """The cells of `part`, counted from the corner of `box`."""
    top, left = part.top - box.top, part.left - box.left
    return Box(top // CELL, left // CELL, -(-(part.bottom - box.top) // CELL), -(-(part.right - box.left) // CELL))


def wanted_cells(box: Box, grid: Box, area: shapely.Geometry | None) -> Array:
    """The cells of `box` that lie on the grid and in the area of interest."""
    whole = cells_of(box, box)
    wanted = np.zeros(whole.shape, bool)
    wanted[cells_of(box.within(grid), box).slices_in(whole)] = True
    if area is not None:
        wanted &= geometry_mask([area], whole.shape, Affine(CELL, 0, box.left, 0, CELL, box.top), invert=True)
    return wanted


def score_tile(stack: Stack, target: Target, core: Box) -> TileResult:
    """The ground is scored with suspected cloud as holes. What that leaves out is then scored as it is, apart."""
    tile = _Tile(stack, target, core)
    if not tile.wanted[tile.own_cells].any():
        return TileResult(np.full(cells_of(core, core).shape, score_maps.UNSEEN, np.uint8), [], [])
    ground = tile.scored(tile.wanted, screened=True)
    cues = tile.cues(ground)
    if tile.has_suspects:
        cues += tile.tagged(tile.cues(tile.scored(tile.wanted & ~ground.compared, screened=False)))
    return TileResult(tile.levels(ground), cues, tile.overviews)


class _Scores(NamedTuple):
    score: Array
    compared_by: Array
    """The number of each cell's comparison."""
    windows: dict[int, PairWindow]

    @property
    def compared(self) -> Array:
        return self.compared_by != _UNCOMPARED


class _Tile:
    """Arrays are by cell, over the core and its halo."""

    def __init__(self, stack: Stack, target: Target, core: Box) -> None:
        self._stack, self._target, self._core = stack, target, core
        self._box = box = surrounding(core)
        self.wanted = wanted_cells(box, stack.grid.box, target.area)
        self.own_cells = cells_of(core, box).slices_in(cells_of(box, box))
        self.overviews: list[tuple[AcquisitionBands, Pixels]] = []
        self.has_suspects = False
        self._clouded = np.zeros(self.wanted.shape, bool)
        self._planes: dict[str, Pixels] = {}

    def _read(self, source: Source, *, screened: bool) -> Pixels:
        acquisition_id = source.date.acquisition.id
        if acquisition_id not in self._planes and source.members:
            self._planes[acquisition_id] = source.planes(self._stack, self._box)
        elif acquisition_id not in self._planes:
            bands = source.bands(self._stack, self._box)
            self._keep_overview(source.date, bands)
            self._planes[acquisition_id] = source.as_planes(bands)
        planes = self._planes[acquisition_id]
        pixels = as_holes(planes, source.suspected_cloud, self._box) if screened else planes
        self.has_suspects |= pixels is not planes
        if not pixels.all_clear:
            self._clouded |= pixels.state[::CELL, ::CELL] == CLOUD
        return pixels

    def _keep_overview(self, date: AcquisitionBands, bands: Pixels) -> None:
        if date.acquisition.id in self._target.to_overview:
            self.overviews.append((date, overviews.coarse(bands.part(*self._core.slices_in(self._box)))))

    def scored(self, wanted: Array, *, screened: bool) -> _Scores:
        target = self._target
        scores = _Scores(np.zeros(wanted.shape, np.float32), np.full(wanted.shape, _UNCOMPARED, np.int8), {})
        after = self._read(target.after, screened=screened)
        waiting = wanted & valid_cells(after.clear, margin=all(c.margin for c in target.comparisons))
        for number, comparison in enumerate(target.comparisons):
            if not waiting.any():
                break
            pair = paired(self._read(comparison.before, screened=screened), after, comparison.dates)
            taken = waiting & valid_cells(pair.valid, margin=comparison.margin)
            if taken.any():
                np.copyto(scores.score, comparison.scorer(pair), where=taken)
                np.copyto(scores.compared_by, number, where=taken)
                scores.windows[number] = self._window(pair, comparison, screened=screened)
                waiting &= ~taken
        if not np.isfinite(scores.score).all():
            np.nan_to_num(scores.score, copy=False, posinf=0)
        self._discount_edges(scores.score)
        return scores

    def _window(self, pair: Pair, comparison: Comparison, *, screened: bool) -> PairWindow:
        sources = comparison.before, self._target.after
        ids = sources[0].date.acquisition.id, sources[1].date.acquisition.id
        read = partial(read_pair, self._stack, sources, comparison.dates, screened=screened)
        return PairWindow(pair, comparison.dates, ids, self._box, self._stack.grid.box, read)

    def _discount_edges(self, score: Array) -> None:
        """At the grid's edge a pixel is pooled with its own mirror image, and would count twice."""
        grid = cells_of(self._stack.grid.box, self._box)
        for lines, ends in ((score, (grid.top, grid.bottom - 1)), (score.T, (grid.left, grid.right - 1))):
            for at in ends:
                if 0 <= at < len(lines):
                    lines[at] *= _EDGE_DISCOUNT

    def cues(self, scores: _Scores) -> list[GridCue]:
        peaks = find_peaks(scores.score, cells_of(self._core, self._box), self._target.floor)
        owners = scores.compared_by[peaks.rows, peaks.cols]
        cues = []
        for number, window in scores.windows.items():
            follower = Follower(window, scores.score, self._target.comparisons[number].scorer)
            cues += cut_cues(window, peaks.some(owners == number), follower)
        return cues

    def tagged(self, cues: list[GridCue]) -> list[GridCue]:
        """A cue in the margin of suspected cloud is taken for its haze."""
        suspected_clouds = {c.before.date.acquisition.id: c.before.suspected_cloud for c in self._target.comparisons}
        for cue in cues:
            both = [suspected_clouds[cue.before], self._target.after.suspected_cloud]
            cue.suspected = suspected_at(both, np.array([cue.row]), np.array([cue.col]))[0] or "haze"
        return cues

    def levels(self, scores: _Scores) -> Array:
        own = self.own_cells
        levels = score_maps.to_levels(scores.score[own])
        np.copyto(levels, self._clouded[own] & self.wanted[own], where=~scores.compared[own])
        return levels


_PANEL_TILES = 12
_LIFT_PX = 256
"""Rows of tiles end in the middle of a chunk. With their halos they then share one row of chunks, and not two."""
_MIN_LIFTED_ROWS = 4
_REACH_PX = HALO_PX + 64  # with room for a shift


def tile_boxes(grid: Grid, side: int) -> list[Box]:
    """Row by row within panels, each narrow enough for the chunks that rows share to stay cached."""
    lift = _LIFT_PX if side > _LIFT_PX and grid.height > _MIN_LIFTED_ROWS * side else 0
    boxes = [cell.moved(0, -lift).within(grid.box) for cell in grid.box.moved(0, lift).cells(side)]
    panels = -(-grid.width // (_PANEL_TILES * side))
    return sorted(boxes, key=lambda box: (box.left * panels // grid.width, box.top, box.left))


def spent_after(tile: Box, grid: Grid) -> tuple[int, int]:
    """The row and column, above and to the left of which the later tiles of its panel read nothing."""
    bottom = tile.bottom - _REACH_PX * (tile.bottom < grid.height)
    right = tile.right - _REACH_PX * (tile.right < grid.width)
    return bottom, right
