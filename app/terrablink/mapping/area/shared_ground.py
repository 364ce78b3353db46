"""Counting once the ground that neighbouring sites share, and each change on it.

A change belongs to the site where the analyst drew it, or else to the one that saw it first. At the others it is a
*repeat*, and is left out. Ground is then counted at a site that maps it, else at one that saw it, else at one that
covers it. Between equals, the sites go in the order of `rank_grid`.

A site's pixel is compared with the neighbour's pixel that holds its centre. All of that is done on runs of like pixels.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import NamedTuple, TypeVar

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.grid import Box, Grid
from terrablink.mapping.area.neighbours import outline_overlap, rank_grid
from terrablink.mapping.area.pixel_areas import PixelAreas, place_knots
from terrablink.mapping.class_map import ClassMap, cut_into_blocks
from terrablink.mapping.map_tiles import NO_GROUP, MapTile, Runs, rasterize_mask
from terrablink.mapping.objects.records import NO_SEGMENTS, Segmentation
from terrablink.mapping.periods import Calendar, Period, find_last_clear_before
from terrablink.progress import Progress

Result = TypeVar("Result")

Periods = Mapping[str, Period]
"""One stretch of time, by site. A site that has no image in it is left out."""

_OFF_THE_GRID, _ON_THE_GRID, _IN_THE_AREA, _SEEN, _MAPPED = np.arange(5, dtype=np.uint8)
"""A site's claim to some ground."""

_BLANK_BLOCK_PX = 1024
_KNOT_SPACING_PX = 64  # over which one grid is a linear function of another
_SAME_ONSET = 0.5  # changes of different groups are one if they may have begun in mostly the same stretch of time


@dataclass(frozen=True, eq=False)
class MapSource:
    """A site's whole map, block by block. Without a class map, none of its ground was seen."""

    site: str
    survey: Survey
    areas: PixelAreas
    class_map: ClassMap | None = None
    segments: Segmentation = NO_SEGMENTS
    counted: Mapping[int, bool] = field(default_factory=dict)
    """Whether a group's objects are counted, for the groups of which an analyst has said so."""

    def map_runs(
        self, use: Callable[[Runs], Result], progress: Progress, stage: str, near: shapely.Geometry | None = None
    ) -> Iterator[Result]:
        if self.class_map:
            yield from self.class_map.map_runs(use, progress, stage, near=near)
            return
        area_px = self.survey.area_px
        boxes = cut_into_blocks(self.survey.grid.box, _BLANK_BLOCK_PX)
        for done, box in enumerate(boxes, 1):
            if near is None or near.intersects(shapely.box(*box.bounds)):
                in_area = np.ones(box.shape, bool) if area_px is None else rasterize_mask(area_px, box)
                yield use(Runs.encode(box, MapTile.unseen(box.shape, len(self.survey.acquisitions)), in_area))
            progress(stage, done / len(boxes))

    def mask_hand_drawn(self, box: Box) -> Array:
        if self.class_map is None:
            return np.zeros(box.shape, bool)
        return self.class_map.fit().overrides.mask_hand_drawn(0, box)


class _SiteRuns(NamedTuple):
    """What one site shows along some runs of pixels."""

    site: str
    calendar: Calendar
    tile: MapTile
    cover: Array
    """`_OFF_THE_GRID`, `_ON_THE_GRID` or `_IN_THE_AREA`."""
    drawn: Array
    """Whether the analyst drew or forced what is there."""

    def take(self, runs: Array | slice) -> "_SiteRuns":
        tile = self.tile.apply(lambda by_run: by_run[..., runs])
        return self._replace(tile=tile, cover=self.cover[runs], drawn=self.drawn[runs])

    def claim(self, period: Period | None, groups: Sequence[int]) -> Array:
        if period is None:
            return self.cover
        mapped = (np.isin(self.tile.group, groups) & period.holds(self.tile.first)).any(axis=0)
        return np.select([mapped, period.is_seen(self.tile.clear_dates)], [_MAPPED, _SEEN], self.cover)


def _find_run_starts(*planes: Array) -> Array:
    """The flat positions at which any of some planes takes a new value."""
    is_start = np.zeros(planes[0].size, bool)
    is_start[0] = True
    for plane in planes:
        flat = plane.ravel()
        is_start[1:] |= flat[1:] != flat[:-1]
    return np.flatnonzero(is_start)


def _split_runs(source: MapSource, runs: Runs, *planes: Array) -> tuple[Array, _SiteRuns]:
    """Cut a block's runs where the analyst drew, and where some planes change. With where each of them starts."""
    run_of, drawn = runs.decode(np.arange(len(runs.lengths), dtype=np.int32)), source.mask_hand_drawn(runs.box)
    starts = _find_run_starts(run_of, drawn, *planes)
    whole = run_of.ravel()[starts]
    cover = np.where(runs.in_area[whole], _IN_THE_AREA, _ON_THE_GRID)
    tile = runs.tile.apply(lambda by_run: by_run[..., whole])
    return starts, _SiteRuns(source.site, Calendar.of(source.survey.acquisitions), tile, cover, drawn.ravel()[starts])


# A neighbour's map


class Border:
    """A site's map where other sites overlap it. It is small, and keeps nothing of the site open."""

    def __init__(self, source: MapSource, others: Sequence[Grid], progress: Progress) -> None:
        self.site, self.grid = source.site, source.survey.grid
        shared = shapely.union_all([outline_overlap(self.grid, other) for other in others])

        def split(runs: Runs) -> tuple[Box, Array, _SiteRuns]:
            return runs.box, *_split_runs(source, runs)

        blocks = list(source.map_runs(split, progress, "Reading shared ground", shared))
        first_runs = np.cumsum([1, *(len(starts) for _, starts, _ in blocks)])
        self._blocks = [(box, starts, first) for (box, starts, _), first in zip(blocks, first_runs[:-1], strict=True)]
        self.runs = _concatenate_runs(source, [runs for _, _, runs in blocks])
        """The first stands for all that lies off its grid."""

    @property
    def nbytes(self) -> int:
        return self.runs.tile.nbytes + 2 * self.runs.cover.nbytes + sum(starts.nbytes for _, starts, _ in self._blocks)

    def find_runs(self, grid: Grid, box: Box) -> Array:
        """For each pixel of a box of another grid, the number of the run that holds its centre."""
        numbers = np.zeros(box.shape, np.int32)
        part = Box.around(outline_overlap(grid, self.grid)).intersect(box)
        if part.is_empty:
            return numbers
        rows, cols = locate_centres(grid, part, self.grid)
        reach = Box(int(rows.min()), int(cols.min()), int(rows.max()) + 1, int(cols.max()) + 1)
        for block, starts, first in self._blocks:
            if not block.intersect(reach).is_empty:
                inside = (rows >= block.top) & (rows < block.bottom) & (cols >= block.left) & (cols < block.right)
                flat = (rows[inside] - block.top) * block.shape[1] + cols[inside] - block.left
                numbers[part.slices_in(box)][inside] = first + np.searchsorted(starts, flat, "right") - 1
        return numbers


def _concatenate_runs(source: MapSource, parts: Sequence[_SiteRuns]) -> _SiteRuns:
    """After one run that is off the grid."""
    acquisitions, ends = source.survey.acquisitions, np.cumsum([1, *(len(part.cover) for part in parts)])
    episodes = max((len(part.tile.group) for part in parts), default=1)
    tile = MapTile.unseen((1, ends[-1]), len(acquisitions), episodes).apply(lambda planes: planes[..., 0, :])
    for part, start, stop in zip(parts, ends[:-1], ends[1:], strict=True):
        for target, values in zip(tile, part.tile, strict=True):
            target[..., start:stop][: len(values)] = values
    cover = np.concatenate([[_OFF_THE_GRID], *(part.cover for part in parts)])
    drawn = np.concatenate([[False], *(part.drawn for part in parts)])
    return _SiteRuns(source.site, Calendar.of(acquisitions), tile, cover, drawn)


def locate_centres(grid: Grid, box: Box, other: Grid) -> tuple[Array, Array]:
    """The row and column of `other` that hold the centre of each pixel of a box; -1 where it has no place there."""
    (knot_rows, down), (knot_cols, across) = (place_knots(centres, _KNOT_SPACING_PX) for centres in box.centres())
    at_knots = other.to_pixel(*grid.to_xy(*np.meshgrid(knot_cols, knot_rows)), grid.crs)
    cols, rows = (np.floor(np.nan_to_num(down @ axis @ across.T, nan=-1)).astype(np.int64) for axis in at_knots)
    return rows, cols


# One change at two sites


class _Episode(NamedTuple):
    """One layer of a site's episodes along some runs. Times are as `Calendar` counts them."""

    group: Array
    absent: Array
    first: Array
    last: Array
    """When the ground was last clear before it, and when it was first and last seen."""


def _date_episodes(runs: _SiteRuns) -> list[_Episode]:
    tile, (earliest, latest) = runs.tile, runs.calendar
    return [
        _Episode(
            group,
            absent=earliest[find_last_clear_before(tile.clear_dates, first)],
            first=latest[first],
            last=latest[np.minimum(last, len(latest) - 1)],
        )
        for group, first, last in zip(tile.group, tile.first, tile.last, strict=True)
    ]


def _are_one_change(one: _Episode, other: _Episode) -> Array:
    """Of one group, they overlap in time. Of two, the sites disagree on what began then."""
    both_absent = np.maximum(one.absent, other.absent)
    overlap = both_absent < np.minimum(one.last, other.last)
    longer_onset = np.maximum(one.first - one.absent, other.first - other.absent)
    same_onset = np.minimum(one.first, other.first) - both_absent > _SAME_ONSET * longer_onset
    return (other.group != NO_GROUP) & np.where(one.group == other.group, overlap, same_onset)


def _drop_repeats(sites: Sequence[_SiteRuns]) -> list[_SiteRuns]:
    """The sites are in order. What the analyst drew at one stands alone, for as long as that site has images."""
    episodes = [_date_episodes(runs) for runs in sites]
    kept = [runs.tile.group.copy() for runs in sites]
    for (at, own), (other_at, theirs) in product(enumerate(sites), repeat=2):
        if at == other_at:
            continue
        overruled, overrules = theirs.drawn & ~own.drawn, own.drawn & ~theirs.drawn
        since, until = theirs.calendar.earliest.min(), theirs.calendar.latest.max()
        for layer, episode in enumerate(episodes[at]):
            is_repeat = overruled & (episode.absent < until) & (since < episode.first)
            for twin in episodes[other_at]:
                is_later = episode.first >= twin.first if other_at < at else episode.first > twin.first
                is_repeat |= _are_one_change(episode, twin) & is_later & ~overrules
            kept[at][layer, is_repeat] = NO_GROUP
    return [runs._replace(tile=runs.tile._replace(group=group)) for runs, group in zip(sites, kept, strict=True)]


# A site among its neighbours


class Claims(NamedTuple):
    """What each of the sites that cover a block shows along its runs. With none, the block is one site's alone."""

    site: str
    by_site: Sequence[_SiteRuns] = ()
    own_group: Array | None = None
    """The site's own groups along all runs of the block, with its repeats."""

    def restore_twins(self, runs: Runs) -> Runs:
        """With the repeats that a neighbour has in the same group, so that things on shared ground are whole."""
        if self.own_group is None:
            return runs
        kept = np.concatenate([of_site.tile.group for of_site in self.by_site])
        has_twin = (self.own_group[:, None] == kept).any(axis=1)
        return runs._replace(tile=runs.tile._replace(group=self.own_group * has_twin))

    def take(self, runs: slice) -> "Claims":
        return self._replace(by_site=[of_site.take(runs) for of_site in self.by_site])

    def mask_counted(self, periods: Periods, groups: Sequence[int] = ()) -> Array:
        """The runs that are counted at this site, in a total of some groups. Only for a block that is shared."""
        claims = [runs.claim(periods.get(runs.site), groups) for runs in self.by_site]
        return np.argmax(claims, axis=0) == [runs.site for runs in self.by_site].index(self.site)


@dataclass(frozen=True, eq=False)
class SharedGround:
    """A site's map beside its neighbours'. Any thread may use it."""

    source: MapSource
    borders: Sequence[Border] = ()

    def map_runs(
        self,
        use: Callable[[Runs, Claims], Result],
        progress: Progress,
        stage: str,
        near: shapely.Geometry | None = None,
    ) -> Iterator[Result]:
        """What `use` makes of each block without its repeats, and of the sites' claims to it."""
        return self.source.map_runs(lambda runs: use(*self._overlay(runs)), progress, stage, near)

    def mask_counted(self, box: Box, tile: MapTile, periods: Periods, precedence: Sequence[str] = ()) -> Array:
        """The pixels of a box that are counted at this site, by who saw them, whatever is mapped.

        Only the sites of `periods` take part. Those of `precedence` come first, in that order.
        """
        counted = np.ones(box.shape, bool)
        site, grid = self.source.site, self.source.survey.grid
        borders = [border for border in self.borders if border.site in periods]
        if not borders:
            return counted
        order = list(dict.fromkeys([*precedence, *self._order]))
        seen = periods[site].is_seen(tile.clear_dates)
        for border in borders:
            seen_there = periods[border.site].is_seen(border.runs.tile.clear_dates)[border.find_runs(grid, box)]
            counted &= ~seen_there if order.index(border.site) < order.index(site) else seen | ~seen_there
        return counted

    @cached_property
    def _order(self) -> list[str]:
        grids = {self.source.site: self.source.survey.grid} | {border.site: border.grid for border in self.borders}
        return sorted(grids, key=lambda site: (rank_grid(grids[site]), site))

    def _overlay(self, runs: Runs) -> tuple[Runs, Claims]:
        site, grid = self.source.site, self.source.survey.grid
        located = ((border, border.find_runs(grid, runs.box)) for border in self.borders)
        if not (found := {border: numbers for border, numbers in located if numbers.any()}):
            return runs, Claims(site)
        starts, own = _split_runs(self.source, runs, *found.values())
        theirs = (border.runs.take(numbers.ravel()[starts]) for border, numbers in found.items())
        by_site = _drop_repeats(sorted([own, *theirs], key=lambda of_site: self._order.index(of_site.site)))
        tile = next(of_site.tile for of_site in by_site if of_site.site == site)
        lengths = np.diff(starts, append=runs.lengths.sum())
        return Runs(runs.box, lengths, tile, own.cover == _IN_THE_AREA), Claims(site, by_site, own.tile.group)
