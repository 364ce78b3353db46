"""Where and when a site changed, to choose the ground and the two dates that show it best."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change.series.dating import STILL
from terrablink.export.pictures import PictureFrame
from terrablink.export.report.scope import SiteScope
from terrablink.imagery import vectors
from terrablink.imagery.clear_dates import choose_clearest_pair
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.reader import Reader
from terrablink.mapping.map_tiles import MapTile, Runs
from terrablink.progress import silent
from terrablink.project import Project, SiteMaps


@dataclass(frozen=True)
class CloseUpParams:
    """What makes a change easy to see in a picture 8 cm wide."""

    max_span: float = 40.0
    """Times the side of the typical patch, which is then 2 mm wide. A wider scene gets a close-up."""
    close_span: float = 10.0
    """That of a close-up."""
    min_span_px: int = 96
    max_aspect: float = 2.5
    """A longer strip gets a close-up too."""
    max_centres: int = 200
    """How many of the largest patches are tried as a close-up's centre."""
    max_possible: int = 4
    max_dates_read: int = 12
    missed_slack: float = 0.25
    """A date is tried if it misses no more than this share of the change beyond what the best one does."""


PARAMS = CloseUpParams()


@dataclass(frozen=True)
class MapPicture:
    """The map of a report's groups and dates on a frame."""

    frame: PictureFrame
    tile: MapTile
    """Of the frame's `level_box`."""
    of_groups: Array
    """(episodes, rows, columns): which are of the report's groups, on any date."""
    reported: Array
    """Those of them that began on its dates."""

    @classmethod
    def read(cls, maps: SiteMaps, frame: PictureFrame, groups: Sequence[str], firsts: Sequence[int]) -> "MapPicture":
        """From the map at full resolution. A cell is mapped if any of its pixels is, so that no speck is lost."""
        numbers, factor, box = [maps.get_number(name) for name in groups], 2**frame.level, frame.level_box

        def mask_reported(tile: MapTile) -> Array:
            return np.isin(tile.group, numbers) & np.isin(tile.first, firsts)

        def pool(runs: Runs) -> tuple[Box, MapTile]:
            count = len(runs.lengths)
            ranks = runs.decode((np.arange(count) + count * mask_reported(runs.tile).any(axis=0)).astype(np.int32))
            for axis, lines in enumerate(runs.box.centres()):
                ranks = np.maximum.reduceat(ranks, np.flatnonzero(np.diff(lines // factor, prepend=-1)), axis)
            chosen = ranks % count
            return runs.box.coarsen(factor), runs.tile.apply(lambda by_run: by_run[..., chosen])

        inside = shapely.box(*box.scale(factor).bounds).buffer(-0.25)
        blocks = list(maps.class_map.map_runs(pool, silent, "Drawing the map", near=inside))
        tile = MapTile.mosaic(box, blocks, len(maps.survey.acquisitions))
        return cls(frame, tile, np.isin(tile.group, numbers), mask_reported(tile))

    def list_patches(self) -> Array:
        """(patches, 3): the column and row of each one's middle, and its area, in the grid's pixels."""
        _, _, sizes, middles = cv2.connectedComponentsWithStats(self.reported.any(axis=0).view(np.uint8))
        box, factor = self.frame.level_box, 2**self.frame.level
        corner = np.array([box.left, box.top])
        return np.c_[(corner + middles[1:] + 0.5) * factor, sizes[1:, cv2.CC_STAT_AREA] * factor**2]


# The ground


def frame_changes(own: SiteScope, maps: SiteMaps | None, groups: Sequence[str], side_px: int) -> PictureFrame:
    """The whole scene if its changes show at that scale. Otherwise the part with most findings, or most map."""
    grid = own.site.survey.grid

    def list_mapped(frame: PictureFrame) -> Array:
        return MapPicture.read(maps, frame, groups, list(own.firsts)).list_patches() if maps else np.zeros((0, 3))

    frame, findings = PictureFrame.of(grid, grid.box, side_px), _list_findings(own)
    patches = np.r_[list_mapped(frame), findings]
    is_strip = max(frame.width, frame.height) > PARAMS.max_aspect * min(frame.width, frame.height)
    if not len(patches) or not (is_strip or _is_too_wide(grid.box, patches)):
        return frame
    box = _close_in(grid, findings if len(findings) else patches)
    if not len(findings) and len(finer := list_mapped(PictureFrame.of(grid, box, side_px))):
        box = _close_in(grid, finer)  # the whole scene's cells made its specks seem larger
    return PictureFrame.of(grid, box, side_px).make_square()


def _list_findings(own: SiteScope) -> Array:
    """As `MapPicture.list_patches`, of those whose interest is the highest. Of possible changes, the first few."""
    grid = own.site.survey.grid
    records = [record for record in own.findings if record.fields.interest == own.findings[0].fields.interest]
    if not all(record.is_finding for record in records):
        records = records[: PARAMS.max_possible]
    outlines = vectors.to_pixels(np.array([record.outline for record in records], object), grid.crs, grid)
    middles = shapely.get_coordinates(shapely.centroid(shapely.envelope(outlines)))
    return np.c_[middles, np.maximum(shapely.area(outlines), 1)]


def _measure_typical_side(patches: Array) -> float:
    """Half of the ground is in patches at least so wide."""
    areas = patches[:, 2]
    return math.sqrt(np.quantile(areas, 0.5, weights=areas, method="inverted_cdf"))


def _is_too_wide(box: Box, patches: Array) -> bool:
    return max(box.shape) > max(PARAMS.max_span * _measure_typical_side(patches), 2 * PARAMS.min_span_px)


def _close_in(grid: Grid, patches: Array) -> Box:
    """The square that holds the most of their ground, well within its edges."""
    stretch = _measure_stretch(grid)
    wanted_px = max(PARAMS.close_span * _measure_typical_side(patches), PARAMS.min_span_px)
    span_px = min(wanted_px, *(stretch * (grid.width, grid.height)))
    middles, areas = patches[:, :2], patches[:, 2]
    tried = middles[np.argsort(-areas, kind="stable")[: PARAMS.max_centres]]
    held = max(((abs(middles - centre) * stretch).max(axis=1) < 0.4 * span_px for centre in tried), key=areas.dot)
    return _place_square(grid, (middles[held].min(axis=0) + middles[held].max(axis=0)) / 2, span_px)


def frame_outline(grid: Grid, outline: shapely.Geometry, margin: float, min_span_px: int) -> Box:
    """A square `margin` times as wide as an outline in the grid's CRS."""
    low, high = np.reshape(vectors.to_pixels(outline, grid.crs, grid).bounds, (2, 2))
    return _place_square(grid, (low + high) / 2, max(min_span_px, margin * max((high - low) * _measure_stretch(grid))))


def _place_square(grid: Grid, col_row: Array, span_px: float) -> Box:
    """A box that is square on the ground, about a position, and moved off the grid's edge as far as it can be."""
    stretch, size = _measure_stretch(grid), np.array([grid.width, grid.height])
    sides = np.maximum(np.round(min(span_px, max(stretch * size)) / stretch), 1).astype(int)
    spare = size - sides
    left, top = np.where(spare < 0, spare // 2, np.clip(np.round(col_row - sides / 2), 0, spare)).astype(int).tolist()
    return Box(top, left, top + int(sides[1]), left + int(sides[0]))


def _measure_stretch(grid: Grid) -> Array:
    """A pixel's width and height over the side of a square one. In degrees they differ, away from the equator."""
    return np.linalg.norm(grid.ground_matrix(), axis=0) / grid.pixel_size


# The dates


class Bracket(NamedTuple):
    """The indexes of a date before the changes in a picture, and of one that shows them."""

    before: int
    after: int
    missed: float
    """The share of their ground that was there already, had yet to come, or had gone."""


class _Episodes(NamedTuple):
    """An entry for each changed cell or finding."""

    first: Array
    last: Array
    is_reported: Array


def bracket_changes(
    project: Project, reader: Reader, own: SiteScope, frame: PictureFrame, mapped: MapPicture | None
) -> Bracket:
    """Clear dates between which as much of the reported change shows as can, and little of other periods."""
    if len(own.site.survey.acquisitions) == 2:
        return Bracket(0, 1, 0.0)
    first, last, is_reported = _list_episodes(project, own, frame, mapped)
    date_count, total = len(own.site.survey.acquisitions), is_reported.sum()

    def share_by(dates: Array) -> Array:
        """For each date, the entries that have it or an earlier one, over all that are reported."""
        return np.bincount(np.minimum(dates, date_count), minlength=date_count + 1).cumsum()[:date_count] / total

    begun, ended = share_by(first[is_reported]), share_by(last[is_reported].astype(int) + 1)
    others = share_by(first[~is_reported])
    start, end = own.dates
    befores = _shortlist({at: begun[at] + max(others[start] - others[at], 0) for at in reversed(range(end))})
    afters = _shortlist({at: 1 - begun[at] + ended[at] for at in own.firsts})
    before, after = choose_clearest_pair(reader, frame.box.intersect(own.site.survey.grid.box), befores, afters)
    return Bracket(before, after, float(begun[before] + afters[after]))


def _list_episodes(project: Project, own: SiteScope, frame: PictureFrame, mapped: MapPicture | None) -> _Episodes:
    """Those of the map, or else the findings in the frame. With neither, a lasting change on each date stands in."""
    if mapped and mapped.reported.any():
        return _Episodes(
            *(planes[mapped.of_groups] for planes in (mapped.tile.first, mapped.tile.last, mapped.reported))
        )
    index_of, cues = own.site.survey.index_of, (project.cue(one.fields.id) for one in own.select_within(frame.box))
    spans = [
        (first, first if cue.lasted is False else STILL)
        for cue in cues
        if (first := index_of.get(cue.after_frame, 0)) in own.firsts
    ] or [(first, STILL) for first in own.firsts]
    first, last = np.transpose(spans)
    return _Episodes(first, last, np.ones(len(spans), bool))


def _shortlist(missed: Mapping[int, float]) -> dict[int, float]:
    """The first of the dates that miss least, and an even few of those that are nearly as good."""
    best = min(missed, key=missed.__getitem__)
    good = [at for at in missed if missed[at] <= missed[best] + PARAMS.missed_slack]
    return {at: float(missed[at]) for at in (best, *good[:: math.ceil(len(good) / PARAMS.max_dates_read)])}
