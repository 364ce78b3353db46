"""Cues for a date's large changes: found on the overviews, outlined at full resolution, and set among the rest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import shapely
from rasterio.features import geometry_mask

from terrablink.arrays import Array
from terrablink.change import cue_evidence
from terrablink.change.cues.cue import GridCue, make_peak_points, parse_outlines
from terrablink.change.cues.extraction import BESIDE_PX
from terrablink.change.large.large_changes import LargeChange, find_large_changes
from terrablink.change.large.params import PARAMS
from terrablink.change.preparation import Dates, PreparedDate
from terrablink.imagery.clouds.cloud_mask import classify_suspected
from terrablink.imagery.filters import dilate, erode
from terrablink.imagery.grid import Box
from terrablink.imagery.masks import CLOUD
from terrablink.imagery.pixels import Pixels, block_mean
from terrablink.imagery.polygons import clip_to_grid, trace_mask

# These bound the work.
_MAX_LESSER = 4  # changes that do not lead; each costs reading its edge again
_MIN_SUSPECTED_SHARE = 0.01  # of the scene, below which no large change is sought under suspected cloud
_BLOCK_PX = 512
_MAX_MASK_PIXELS = 16_000_000
_MAX_CORNERS = 200_000


@dataclass(frozen=True)
class _DatePair:
    dates: Dates
    before: PreparedDate
    after: PreparedDate

    @property
    def factor(self) -> int:
        return self.dates.reader.overview_factor

    def read_overviews(self, *, screened: bool) -> tuple[Pixels, Pixels]:
        read = partial(self.dates.reader.read_overview, screened=screened)
        return read(self.before), read(self.after)

    def match_up(self, before: Pixels, after: Pixels, box: Box, step_px: int) -> tuple[Array, Array, Array]:
        """The two dates' shared bands, and the mask of the ground in the area of interest that both show."""
        valid = before.clear & after.clear
        if (area := self.dates.reader.area_px) is not None:
            valid &= geometry_mask([area], box.shape, box.to_grid(step_px), invert=True)
        first, second = self.before.band_names, self.after.band_names
        shared = [name for name in first if name in second]
        if first == second or not shared or not all(map(self.dates.channels.matches_by_name, (first, second))):
            return before.values, after.values, valid
        return before.values[list(map(first.index, shared))], after.values[list(map(second.index, shared))], valid

    def find_changes(self, *, screened: bool) -> list[LargeChange]:
        overviews = self.match_up(*self.read_overviews(screened=screened), self.dates.reader.overview_box, self.factor)
        return find_large_changes(*overviews, factor=self.factor)


def find_large_cues(dates: Dates, before: PreparedDate, after: PreparedDate) -> list[GridCue]:
    """A date's large changes since `before`. Both have their complete cloud masks."""
    pair = _DatePair(dates, before, after)
    return _find_on_clear_ground(pair) + _find_under_suspected_cloud(pair)


def _find_on_clear_ground(pair: _DatePair) -> list[GridCue]:
    changes, cues = pair.find_changes(screened=True), []
    leading = sum(change.traits.leads for change in changes)
    for change in changes[: leading + _MAX_LESSER]:
        outline = _trace_outline(pair, change, refine=True)
        if pair.before.members or pair.after.members:
            # Between two periods, small patches that lie apart have dates of their own, and so keep their own cues.
            parts = shapely.get_parts(outline)
            outline = shapely.union_all(parts[shapely.area(parts) >= PARAMS.min_large_px])
        if not outline.is_empty:
            cues.append(cue := _measure_cue(pair, change, outline))
            cue.suspected = "haze" if _is_fringe_of_cloud(pair, change) else ""
    return cues


def _is_fringe_of_cloud(pair: _DatePair, change: LargeChange) -> bool:
    """What clings to a far larger cloud is the rest of its haze or shadow."""
    before, after = pair.read_overviews(screened=True)
    cloud = (before.state == CLOUD) | (after.state == CLOUD)
    if change.mask.sum() > PARAMS.max_fringe_area * cloud.sum():
        return False
    rim = dilate(change.mask, PARAMS.rim_px) & ~change.mask
    return bool(cloud[change.box][rim].mean() >= PARAMS.min_cloudy_rim)


def _find_under_suspected_cloud(pair: _DatePair) -> list[GridCue]:
    """A flood that was taken for cloud must still be there when the analyst brings suspected cloud back."""
    before, after = pair.read_overviews(screened=True)
    unscreened_before, unscreened_after = pair.read_overviews(screened=False)
    suspected = unscreened_before.clear & unscreened_after.clear & ~(before.clear & after.clear)
    if suspected.mean() < _MIN_SUSPECTED_SHARE:
        return []
    leading = (change for change in pair.find_changes(screened=False) if change.traits.leads)
    hidden = [change for change in leading if suspected[change.box][change.mask].mean() > 0.5]
    # A cloud has no edge that is worth refining.
    cues = [_measure_cue(pair, change, _trace_outline(pair, change, refine=False)) for change in hidden[:_MAX_LESSER]]
    cloud_masks = [pair.before.cloud_mask, pair.after.cloud_mask]
    for cue in cues:
        cue.suspected = classify_suspected(cloud_masks, np.array([cue.row]), np.array([cue.col]))[0] or "haze"
    return cues


def _measure_cue(pair: _DatePair, change: LargeChange, outline: shapely.Geometry) -> GridCue:
    row, col = (at * pair.factor + pair.factor // 2 for at in change.row_col)
    if not shapely.contains_xy(outline, col + 0.5, row + 0.5):
        inside = max(shapely.get_parts(outline), key=lambda part: part.area).representative_point()
        row, col = int(inside.y), int(inside.x)
    cue = cue_evidence.measure_cue(pair.dates.reader, pair.before, pair.after, row, col, outline)
    cue.large, cue.pair_score = change.traits, change.traits.times_ordinary
    return cue


def _trace_outline(pair: _DatePair, change: LargeChange, *, refine: bool) -> shapely.Geometry:
    """A vast or ragged outline has steps of several pixels, which bounds its memory and the time to draw it."""
    rows, cols = change.box
    whole = Box(rows.start, cols.start, rows.stop, cols.stop).scale(pair.factor)
    step = 1
    while step < pair.factor and math.prod(whole.shape) > _MAX_MASK_PIXELS * step**2:
        step *= 2
    mask = _enlarge(change.mask, pair.factor // step)
    if refine:
        blocks = _list_edge_blocks(change, whole, pair.factor)
        refined_blocks = pair.dates.pool.map(partial(_refine_block, pair, change, whole), blocks)
        for block, refined in zip(blocks, refined_blocks, strict=True):
            mask[block.coarsen(step).slices_in(whole.coarsen(step))] = _reduce(refined, step)
    mask = _sieve(mask)
    if not mask.any():
        mask, step = change.mask, pair.factor
    while shapely.get_num_coordinates(outline := trace_mask(mask, (whole.left, whole.top), step)) > _MAX_CORNERS:
        even_sided = np.pad(mask, [(0, side % 2) for side in mask.shape])
        mask, step = _sieve(_reduce(even_sided, 2)), 2 * step
    return clip_to_grid(outline, pair.dates.survey.grid.box)


def _list_edge_blocks(change: LargeChange, whole: Box, factor: int) -> list[Box]:
    reach = math.ceil(change.edge.margin_px / factor)
    edge = dilate(change.mask, reach) & ~erode(change.mask, reach)
    blocks = [block.intersect(whole) for block in whole.split_into_squares(max(_BLOCK_PX, factor))]
    return [block for block in blocks if edge[block.coarsen(factor).slices_in(whole.coarsen(factor))].any()]


def _refine_block(pair: _DatePair, change: LargeChange, whole: Box, block: Box) -> Array:
    """The change's full-resolution mask in one block of `whole`, which is its box on the grid."""
    factor = pair.factor
    box = block.grow(math.ceil(change.edge.margin_px / factor) * factor).intersect(whole)
    coarse = _enlarge(change.mask[box.coarsen(factor).slices_in(whole.coarsen(factor))], factor)
    before, after = (pair.dates.reader.read_mirrored(date, box) for date in (pair.before, pair.after))
    refined = change.edge.refine(*pair.match_up(before, after, box, 1), coarse=coarse, origin=(box.top, box.left))
    return refined[block.slices_in(box)]


def _enlarge(mask: Array, factor: int) -> Array:
    return mask.repeat(factor, axis=0).repeat(factor, axis=1)


def _reduce(mask: Array, factor: int) -> Array:
    """True where half of a block is."""
    return block_mean(mask.astype(np.float32), factor) > 0.5 - 1e-3 if factor > 1 else mask


def _sieve(mask: Array) -> Array:
    """Without the smallest holes and parts."""

    def drop_small(some: Array) -> Array:
        _, labels, stats, _ = cv2.connectedComponentsWithStats(some.view(np.uint8))
        return some & (stats[:, cv2.CC_STAT_AREA] >= PARAMS.min_hole_px).take(labels)

    return drop_small(~drop_small(~mask))


def add_large_cue(large: GridCue, cues: list[GridCue]) -> list[GridCue]:
    """The cues with a large one among them, unless one of them shows it well enough.

    A large change that leads replaces the cues that show the same, and the others that peak in it become its parts.
    """
    assert large.large
    outline = shapely.from_wkb(large.outline)
    shapely.prepare(outline)
    near = _select_near(outline, [cue for cue in cues if bool(cue.suspected) == bool(large.suspected)])
    same = {id(cue) for cue, its in zip(near, parse_outlines(near), strict=True) if _shows_same(outline, its)}
    if same and (outline.area < PARAMS.min_large_px or not large.large.leads):
        return cues
    if not large.large.leads:
        large.pair_score = PARAMS.lesser_score * max((cue.pair_score for cue in near), default=0.0)
        return [*cues, large]
    for cue in near:
        cue.part = True
    return [large, *(cue for cue in cues if id(cue) not in same)]


def _select_near(outline: shapely.Geometry, cues: Sequence[GridCue]) -> list[GridCue]:
    """The small cues that peak on or beside an outline."""
    if not (small := [cue for cue in cues if not cue.large]):
        return []
    near = shapely.STRtree(make_peak_points(small)).query(outline, "dwithin", distance=BESIDE_PX)
    return [small[at] for at in sorted(near.tolist())]


def _shows_same(one: shapely.Geometry, other: shapely.Geometry) -> bool:
    least_shared = PARAMS.same_overlap * max(one.area, other.area)
    return bool(min(one.area, other.area) >= least_shared and (one & other).area >= least_shared)
