"""One cue for each object of a date, though several peaks and tiles found it.

A tile follows an object only within a square around its peak. A cue whose scores run on beyond that is *open*, and is
finished here on the whole score map. A cue that proves to belong to a stronger one is its *part*.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change import score_maps
from terrablink.change.cues.cue import GridCue, make_peak_points, parse_outlines, sort_by_score
from terrablink.change.cues.extraction import BESIDE_PX
from terrablink.change.cues.peaks import JOIN, STRONG_SCORE
from terrablink.change.cues.region_growing import WIDE_PX
from terrablink.imagery.grid import CELL, Box
from terrablink.imagery.polygons import OutlineRasteriser, clip_to_grid, is_nearly_same, trace_mask
from terrablink.imagery.raster.datasets import DatasetPool

_FAR_CELLS = 160  # how far from its peak an open cue is followed
_BLOCK_CELLS = 1024  # of the score map, read at a time
_JOINED = 2  # the flood fill's mark
_TOUCHING_PX = 2
_TOUCHING = (np.hypot(*np.ogrid[-2:3, -2:3]) < 2.5).view(np.uint8)
"""The pixels whose edges come within one pixel of the middle one's."""
_NEIGHBOUR_SHARE = 0.7  # of its score, since pooling has lent it some of a stronger neighbour's
_SHARED_AREA = 0.5  # of a cue's outline, from which it lies on an extensive one


def join_cues(cues: Sequence[GridCue], score_map: Path, grid_box: Box) -> list[GridCue]:
    """Strongest first. Cues on suspected cloud are joined among themselves, so that none hides one on the ground."""
    ground = _finish_open(sort_by_score(cue for cue in cues if not cue.suspected), score_map, grid_box)
    suspected = sort_by_score(cue for cue in cues if cue.suspected)
    return sort_by_score(_drop_covered(ground) + _drop_covered(suspected))


def _finish_open(cues: Sequence[GridCue], score_map: Path, grid_box: Box) -> list[GridCue]:
    """Follow the scores of each object that outgrew its square.

    If they lead to a higher peak, it is a part of that one. If not, a diffuse object is outlined by them.
    """
    cells = np.array([(cue.row, cue.col) for cue in cues]).reshape(-1, 2) // CELL
    by_block = defaultdict(list)
    for at, cue in enumerate(cues):
        if cue.open and not cue.part:
            by_block[tuple((cells[at] // _BLOCK_CELLS).tolist())].append(at)
    min_levels = (
        score_maps.encode_scores(JOIN * np.array([[cue.pair_score] for cue in cues])).ravel().tolist() if cues else []
    )
    with closing(DatasetPool()) as datasets:
        for (row, col), members in sorted(by_block.items()):
            block = Box.of_pixel(row, col).scale(_BLOCK_CELLS).grow(_FAR_CELLS)
            levels = score_maps.read_levels(datasets, score_map, block)
            nearby = np.flatnonzero(((cells >= block[:2]) & (cells < block[2:])).all(axis=1))
            for at in members:
                cue, around = cues[at], Box.of_pixel(*cells[at].tolist()).grow(_FAR_CELLS)
                marks = _flood_fill(levels[around.slices_in(block)], min_levels[at])
                cue.part = _joins_any(marks, cells[nearby[nearby < at]] - around[:2])
                if cue.diffuse and not cue.part:
                    outline = trace_mask(marks == _JOINED, (CELL * around.left, CELL * around.top), CELL)
                    cue.outline = clip_to_grid(outline, grid_box).wkb
    return [cue for cue in cues if not cue.part or cue.pair_score >= STRONG_SCORE]


def _flood_fill(levels: Array, min_level: int) -> Array:
    """`_JOINED` on the cells that join the middle one at that level or above."""
    marks = cv2.threshold(levels, max(min_level - 1, score_maps.LOWEST), 1, cv2.THRESH_BINARY)[1]
    marks[_FAR_CELLS, _FAR_CELLS] = 1
    cv2.floodFill(marks, None, (_FAR_CELLS, _FAR_CELLS), _JOINED, flags=8)
    return marks


def _joins_any(marks: Array, cells: Array) -> bool:
    """Whether the flood fill reached any of some (n, 2) cells, which may lie outside it."""
    rows, cols = cells.T
    within = (np.minimum(rows, cols) >= 0) & (np.maximum(rows, cols) < len(marks))
    return _JOINED in marks[rows[within], cols[within]]


def _drop_covered(cues: Sequence[GridCue]) -> list[GridCue]:
    """Of cues that come strongest first, drop those that a stronger one stands for.

    That is a part with an outline at its place, a cue with the same outline, and any on a long or wide object. A
    part that stays gives up the ground of the stronger outlines, so that none is counted twice. One that touches
    none of them is an object of its own.
    """
    if not cues:
        return []
    outlines, peaks = parse_outlines(cues), make_peak_points(cues)
    left, top, right, bottom = shapely.bounds(outlines).T
    extensive = np.maximum(right - left, bottom - top) > 2 * WIDE_PX
    part = np.array([cue.part for cue in cues])
    owner, at = shapely.STRtree(peaks).query(outlines, "dwithin", distance=BESIDE_PX)
    owner, at = owner[owner < at], at[owner < at]
    covering = part[at] | extensive[owner] | shapely.intersects(outlines[owner], peaks[at])
    kept = np.ones(len(cues), bool)
    for weaker, stronger in sorted(zip(at[covering].tolist(), owner[covering].tolist(), strict=True)):
        if not kept[stronger]:
            continue
        if part[weaker]:
            kept[weaker] = False
        elif extensive[stronger]:
            kept[weaker] &= not _lies_on(outlines[weaker], outlines[stronger], cues[stronger])
        else:
            kept[weaker] &= not is_nearly_same(outlines[weaker], outlines[stronger])
    _trim_parts(cues, outlines, kept & part, kept)
    return [cue for cue, keep in zip(cues, kept, strict=True) if keep]


def _lies_on(outline: shapely.Geometry, stronger: shapely.Geometry, its_cue: GridCue) -> bool:
    return not its_cue.diffuse and (outline & stronger).area >= _SHARED_AREA * outline.area


def _trim_parts(cues: Sequence[GridCue], outlines: Array, parts: Array, kept: Array) -> None:
    """Take the ground of stronger outlines from the parts. Masks do it several times quicker than overlays."""
    if not len(chosen := np.flatnonzero(parts)):
        return
    reaches = shapely.bounds(outlines[chosen]).astype(int) + _TOUCHING_PX * np.array([-1, -1, 1, 1])
    at, other = shapely.STRtree(outlines).query(shapely.box(*reaches.T))
    stronger = (other < chosen[at]) & kept[other]
    drawn = np.union1d(chosen, other[stronger])
    stencils, others = OutlineRasteriser(outlines[drawn]), np.searchsorted(drawn, other[stronger])
    neighbours = np.split(others, np.searchsorted(at[stronger], np.arange(1, len(chosen))))
    for part, (left, top, right, bottom), near in zip(chosen.tolist(), reaches.tolist(), neighbours, strict=True):
        cue, box = cues[part], Box(top, left, bottom, right)
        own = stencils.rasterise([int(drawn.searchsorted(part))], box)
        taken = stencils.rasterise(near, box) if len(near) else np.zeros_like(own)
        if not (cv2.dilate(own.view(np.uint8), _TOUCHING) & taken).any():
            cue.part, cue.pair_score = False, _NEIGHBOUR_SHARE * cue.pair_score
        elif (own & taken).any() and (rest := own & ~taken).any():  # it stays whole if nothing would be left
            cue.outline = trace_mask(rest, (left, top)).wkb
