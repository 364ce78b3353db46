"""Cues for a date's large changes: found on the overviews, and outlined at full resolution."""

from functools import partial

import cv2
import numpy as np
import shapely
from affine import Affine
from rasterio.features import geometry_mask

from terrablink.arrays import Array
from terrablink.change import cue_evidence
from terrablink.change.cues.cue import GridCue
from terrablink.change.cues.duplicates import MIN_LARGE_PX
from terrablink.change.large.large_changes import LargeChange, find_large_changes
from terrablink.change.preparation import Dates, PreparedDate
from terrablink.imagery.clouds.cloud_mask import suspected_at
from terrablink.imagery.filters import dilate, erode
from terrablink.imagery.grid import Box
from terrablink.imagery.masks import CLOUD
from terrablink.imagery.pixels import block_mean
from terrablink.imagery.polygons import clipped, polygon_of

_MAX_LESSER = 4  # of the changes that do not lead. Each costs reading its edge again.
_MIN_SUSPECTED_SHARE = 0.01  # of the scene, from which suspected cloud could hide a large change
_BLOCK_PX = 512
_MAX_MASK_PIXELS = 16_000_000
_MIN_HOLE_PX = 6  # smaller holes and parts are noise along the edge
_MAX_SKIRT_SHARE = 0.25  # of the cloud's area
_SKIRT_RIM_PX, _MIN_CLINGING = 3, 0.3  # that share of so wide a rim is cloud
_MAX_CORNERS = 200_000

_DatePair = tuple[PreparedDate, PreparedDate]


def large_cues(dates: Dates, before: PreparedDate, after: PreparedDate) -> list[GridCue]:
    """A date's large changes since `before`. Both have their complete cloud masks."""
    cues, pair = [], (before, after)
    for change in _on_the_ground(dates, before, after):
        outline = _outline(dates, pair, change, screened=True)
        outline = _main_parts(outline) if (before.members or after.members) else outline
        if not outline.is_empty:
            cues.append(cue := _cue(dates, pair, change, outline))
            cue.suspected = "haze" if _skirts_cloud(dates, pair, change) else ""
    for change in _under_suspected_cloud(dates, before, after):
        cues.append(cue := _cue(dates, pair, change, _outline(dates, pair, change, screened=False)))
        suspected_clouds = [before.cloud_mask, after.cloud_mask]
        cue.suspected = suspected_at(suspected_clouds, np.array([cue.row]), np.array([cue.col]))[0] or "haze"
    return cues


def _in_the_area(dates: Dates) -> Array:
    reader = dates.reader
    if reader.area_px is None:
        return np.ones(reader.overview_box.shape, bool)
    return geometry_mask([reader.area_px], reader.overview_box.shape, Affine.scale(reader.overview_factor), invert=True)


def _find(dates: Dates, pair: _DatePair, *, screened: bool) -> list[LargeChange]:
    before, after = (dates.reader.read_overview(date, screened=screened) for date in pair)
    seen = before.clear & after.clear & _in_the_area(dates)
    x, y = _common_bands(dates, pair, before.values, after.values)
    return find_large_changes(x, y, seen, factor=dates.reader.overview_factor)


def _common_bands(dates: Dates, pair: _DatePair, x: Array, y: Array) -> tuple[Array, Array]:
    """The same bands of two dates' planes, if their names show that they differ in order or number."""
    first, second = (date.band_names for date in pair)
    shared = [name for name in first if name in second]
    if first == second or not shared or not all(map(dates.channels.matches_by_name, (first, second))):
        return x, y
    return x[[first.index(name) for name in shared]], y[[second.index(name) for name in shared]]


def _on_the_ground(dates: Dates, before: PreparedDate, after: PreparedDate) -> list[LargeChange]:
    changes = _find(dates, (before, after), screened=True)
    leading = sum(change.traits.leads for change in changes)
    return changes[: leading + _MAX_LESSER]


def _skirts_cloud(dates: Dates, pair: _DatePair, change: LargeChange) -> bool:
    """What clings to a far larger cloud is the rest of its haze or shadow."""
    cloud = np.logical_or(*(dates.reader.read_overview(date).state == CLOUD for date in pair))
    if change.mask.sum() > _MAX_SKIRT_SHARE * cloud.sum():
        return False
    mask = np.zeros(cloud.shape, bool)
    mask[change.box] = change.mask
    return bool(cloud[dilate(mask, _SKIRT_RIM_PX) & ~mask].mean() >= _MIN_CLINGING)


def _under_suspected_cloud(dates: Dates, before: PreparedDate, after: PreparedDate) -> list[LargeChange]:
    """A flood that was taken for cloud must still be there when the analyst brings suspected cloud back."""
    screened, plain = (
        dates.reader.read_overview(before, screened=on).clear & dates.reader.read_overview(after, screened=on).clear
        for on in (True, False)
    )
    suspected = plain & ~screened
    if suspected.mean() < _MIN_SUSPECTED_SHARE:
        return []
    changes = _find(dates, (before, after), screened=False)
    leading = [change for change in changes if change.traits.leads]
    return [change for change in leading if suspected[change.box][change.mask].mean() > 0.5][:_MAX_LESSER]


def _cue(dates: Dates, pair: _DatePair, change: LargeChange, outline: shapely.Geometry) -> GridCue:
    factor = dates.reader.overview_factor
    row, col = (at * factor + factor // 2 for at in change.row_col)
    if not shapely.contains_xy(outline, col + 0.5, row + 0.5):
        inside = max(shapely.get_parts(outline), key=lambda part: part.area).representative_point()
        row, col = int(inside.y), int(inside.x)
    cue = cue_evidence.measure_cue(dates.reader, *pair, row, col, outline)
    cue.large, cue.pair_score = change.traits, change.traits.times_ordinary
    return cue


def _main_parts(outline: shapely.Geometry) -> shapely.Geometry:
    """Between two periods, small patches that lie apart have dates of their own, and so keep their own cues."""
    parts = shapely.get_parts(outline)
    return shapely.union_all(parts[shapely.area(parts) >= MIN_LARGE_PX])


def _outline(dates: Dates, pair: _DatePair, change: LargeChange, *, screened: bool) -> shapely.Geometry:
    """A vast or ragged one has steps of several pixels, which bounds its memory and the time to draw it."""
    factor, grid = dates.reader.overview_factor, dates.survey.grid
    rows, cols = change.box
    whole = Box(rows.start, cols.start, rows.stop, cols.stop).scaled(factor)
    step = 1
    while step < factor and whole.shape[0] * whole.shape[1] > _MAX_MASK_PIXELS * step**2:
        step *= 2
    mask = change.mask.repeat(factor // step, axis=0).repeat(factor // step, axis=1)
    if screened:  # a cloud has no edge worth refining
        blocks = _blocks_on_the_edge(change, whole, factor)
        refine = partial(_refined, dates, pair, change, whole)
        for block, refined in zip(blocks, dates.pool.map(refine, blocks), strict=True):
            mask[_coarse_slices(block, whole, step)] = _thinned(refined, step)
    mask = _tidied(mask)
    if not mask.any():
        mask, step = change.mask, factor
    while shapely.get_num_coordinates(outline := polygon_of(mask, (whole.left, whole.top), step)) > _MAX_CORNERS:
        mask, step = _tidied(_thinned(np.pad(mask, [(0, side % 2) for side in mask.shape]), 2)), 2 * step
    return clipped(outline, grid.box)


def _blocks_on_the_edge(change: LargeChange, whole: Box, factor: int) -> list[Box]:
    reach = -(-change.edge.margin_px // factor)
    edge = dilate(change.mask, reach) & ~erode(change.mask, reach)
    blocks = [block.within(whole) for block in whole.cells(max(_BLOCK_PX, factor))]
    return [block for block in blocks if edge[_coarse_slices(block, whole, factor)].any()]


def _coarse_slices(box: Box, whole: Box, step_px: int) -> tuple[slice, slice]:
    """Where a box lies in a mask of `whole` whose pixels are `step_px` wide."""
    part, mask = (Box(*(edge // step_px for edge in one)) for one in (box, whole))
    return part.slices_in(mask)


def _refined(dates: Dates, pair: _DatePair, change: LargeChange, whole: Box, block: Box) -> Array:
    factor = dates.reader.overview_factor
    box = block.grown(-(-change.edge.margin_px // factor) * factor).within(whole)
    coarse = change.mask[_coarse_slices(box, whole, factor)].repeat(factor, 0).repeat(factor, 1)
    before, after = (dates.reader.read_mirrored(date, box) for date in pair)
    x, y = _common_bands(dates, pair, before.values, after.values)
    seen = before.clear & after.clear
    if dates.reader.area_px is not None:
        seen &= geometry_mask([dates.reader.area_px], box.shape, Affine.translation(box.left, box.top), invert=True)
    return change.edge.refined(x, y, seen, coarse=coarse, origin=(box.top, box.left))[block.slices_in(box)]


def _thinned(mask: Array, step: int) -> Array:
    return block_mean(mask.astype(np.float32), step) > 0.5 - 1e-3 if step > 1 else mask


def _tidied(mask: Array) -> Array:
    def remove_specks(some: Array) -> Array:
        _, labels, stats, _ = cv2.connectedComponentsWithStats(some.view(np.uint8))
        return some & (stats[:, cv2.CC_STAT_AREA] >= _MIN_HOLE_PX).take(labels)

    return remove_specks(~remove_specks(~mask))
