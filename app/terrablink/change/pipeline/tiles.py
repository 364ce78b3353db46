"""The job that is run for each tile, here or on another machine."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely
from affine import Affine
from rasterio.features import geometry_mask

from terrablink.arrays import Array
from terrablink.change import score_maps
from terrablink.change.clouds.suspicion import as_holes, suspected_at
from terrablink.change.cues.cue import GridCue
from terrablink.change.cues.cutting import cut_cues
from terrablink.change.cues.following import Follower
from terrablink.change.cues.peaks import find_peaks
from terrablink.change.cues.window import Window
from terrablink.change.detectors.scoring import Scorer
from terrablink.change.pair import CELL, Pair, Radiometry, paired, valid_cells
from terrablink.change.pipeline.source import Source, read_pair
from terrablink.imagery.frames import FrameBands
from terrablink.imagery.grid import Box
from terrablink.imagery.masks import CLOUD
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.reading import overviews
from terrablink.imagery.reading.stack import Stack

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
    """The frames of which each tile leaves its part of an overview."""


class TileResult(NamedTuple):
    levels: Array
    cues: list[GridCue]
    overviews: list[tuple[FrameBands, Pixels]]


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
    windows: dict[int, Window]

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
        self.overviews: list[tuple[FrameBands, Pixels]] = []
        self.has_suspects = False
        self._clouded = np.zeros(self.wanted.shape, bool)
        self._planes: dict[str, Pixels] = {}

    def _read(self, source: Source, *, screened: bool) -> Pixels:
        frame_id = source.date.frame.id
        if frame_id not in self._planes and source.members:
            self._planes[frame_id] = source.planes(self._stack, self._box)
        elif frame_id not in self._planes:
            bands = source.bands(self._stack, self._box)
            self._keep_overview(source.date, bands)
            self._planes[frame_id] = source.as_planes(bands)
        planes = self._planes[frame_id]
        pixels = as_holes(planes, source.suspicion, self._box) if screened else planes
        self.has_suspects |= pixels is not planes
        if not pixels.all_clear:
            self._clouded |= pixels.state[::CELL, ::CELL] == CLOUD
        return pixels

    def _keep_overview(self, date: FrameBands, bands: Pixels) -> None:
        if date.frame.id in self._target.to_overview:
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

    def _window(self, pair: Pair, comparison: Comparison, *, screened: bool) -> Window:
        sources = comparison.before, self._target.after
        ids = sources[0].date.frame.id, sources[1].date.frame.id
        read = partial(read_pair, self._stack, sources, comparison.dates, screened=screened)
        return Window(pair, comparison.dates, ids, self._box, self._stack.grid.box, read)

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
        suspicions = {c.before.date.frame.id: c.before.suspicion for c in self._target.comparisons}
        for cue in cues:
            both = [suspicions[cue.before], self._target.after.suspicion]
            cue.suspected = suspected_at(both, np.array([cue.row]), np.array([cue.col]))[0] or "haze"
        return cues

    def levels(self, scores: _Scores) -> Array:
        own = self.own_cells
        levels = score_maps.to_levels(scores.score[own])
        np.copyto(levels, self._clouded[own] & self.wanted[own], where=~scores.compared[own])
        return levels
