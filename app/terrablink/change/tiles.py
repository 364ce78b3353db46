"""The job that is run for each tile, here or on another machine."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change import objects
from terrablink.change.cues import Change, Cutting, cut_changes
from terrablink.change.pair import CELL, Pair, Radiometry, paired, planes_of, valid_cells
from terrablink.change.scoring import Scorer
from terrablink.imagery import overviews
from terrablink.imagery.grid import Box
from terrablink.imagery.masks import CLOUD
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.registration import Look
from terrablink.imagery.stack import Stack

HALO = 48
"""Wider than all filters and searches together, so that a tile's edge changes nothing."""

_BATCH = 256


@dataclass(frozen=True)
class Comparison:
    before: Look
    dates: tuple[Radiometry, Radiometry]
    scorer: Scorer
    margin: bool = True


@dataclass(frozen=True)
class Target:
    """A date to score. Each cell is compared with the first of `comparisons` that saw it clearly."""

    after: Look
    comparisons: tuple[Comparison, ...]
    floor: float
    area: shapely.Geometry | None = None


class TileResult(NamedTuple):
    levels: Array
    changes: list[Change]
    overviews: list[tuple[Look, Pixels]]


def surrounding(core: Box, halo: int = HALO) -> Box:
    """The core, filled out to whole filter blocks, and its halo."""
    return Box(core.top, core.left, core.bottom + -core.bottom % 8, core.right + -core.right % 8).grown(halo)


def read_mirrored(stack: Stack, look: Look, box: Box) -> Pixels:
    """A box of a date's bands, mirrored where it reaches past the grid."""
    inside = box.within(stack.grid.box)
    pixels = stack.read(look.frame, inside, look.bands)
    if inside == box:
        return pixels
    spare = [(inside.top - box.top, box.bottom - inside.bottom), (inside.left - box.left, box.right - inside.right)]
    return Pixels(np.pad(pixels.values, [(0, 0), *spare], "symmetric"), np.pad(pixels.state, spare, "symmetric"))


def as_planes(pixels: Pixels) -> Pixels:
    return Pixels(planes_of(pixels.values), pixels.state)


def pair_of(before: Pixels, after: Pixels, dates: tuple[Radiometry, Radiometry]) -> Pair:
    return paired(before, after, (dates[0].median, dates[1].median))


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
        from rasterio import Affine
        from rasterio.features import geometry_mask

        wanted &= geometry_mask([area], whole.shape, Affine(CELL, 0, box.left, 0, CELL, box.top), invert=True)
    return wanted


def _discount_edges(score: Array, grid_cells: Box) -> None:
    """At the grid's edge a pixel is pooled with its own mirror image, and would count twice."""
    for lines, ends in ((score, grid_cells[::2]), (score.T, grid_cells[1::2])):
        for at in (ends[0], ends[1] - 1):
            if 0 <= at < len(lines):
                lines[at] *= 0.7


def score_tile(stack: Stack, target: Target, core: Box) -> TileResult:
    box = surrounding(core)
    wanted = wanted_cells(box, stack.grid.box, target.area)
    own = cells_of(core, box)
    inner = own.slices_in(cells_of(box, box))
    if not wanted[inner].any():
        return TileResult(np.full(own.shape, objects.UNSEEN, np.uint8), [], [])
    coarse: list[tuple[Look, Pixels]] = []

    def read(look: Look, keep_overview: bool) -> Pixels:
        pixels = read_mirrored(stack, look, box)
        if keep_overview and len(look.bands) <= 16:
            coarse.append((look, overviews.coarse(pixels.part(*core.slices_in(box)))))
        return as_planes(pixels)

    large = max(stack.grid.box.shape) > overviews.BLOCK * overviews.FACTOR
    after = read(target.after, large)
    score, owner = np.zeros(wanted.shape, np.float32), np.full(wanted.shape, -1, np.int8)
    waiting = wanted & valid_cells(after.clear, margin=all(c.margin for c in target.comparisons))
    clouded, pairs = after.state[::CELL, ::CELL] == CLOUD, {}
    for number, comparison in enumerate(target.comparisons):
        if not waiting.any():
            break
        before = read(comparison.before, large and number == 0)
        clouded |= before.state[::CELL, ::CELL] == CLOUD
        pair = pair_of(before, after, comparison.dates)
        if (taken := waiting & valid_cells(pair.valid, margin=comparison.margin)).any():
            np.copyto(score, comparison.scorer(pair), where=taken)
            np.copyto(owner, number, where=taken)
            pairs[number] = pair
            waiting &= ~taken
    np.nan_to_num(score, copy=False, posinf=0)
    _discount_edges(score, cells_of(stack.grid.box, box))
    peaks, changes = objects.find_peaks(score, own, target.floor), []
    for number, pair in pairs.items():
        comparison = target.comparisons[number]
        ids = comparison.before.frame.id, target.after.frame.id
        its = [peak for peak in peaks if owner[peak.row, peak.col] == number]
        for start in range(0, len(its), _BATCH):
            changes += cut_changes(
                Cutting(pair, comparison.dates, ids, box, stack.grid.box), its[start : start + _BATCH]
            )
    levels = objects.to_levels(score[inner])
    np.copyto(levels, (clouded & wanted)[inner], where=owner[inner] < 0)
    return TileResult(levels, changes, coarse)
