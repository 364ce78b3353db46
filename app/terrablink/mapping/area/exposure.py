"""How much of each of many shapes a group's map covers, since when, and how much of each was not seen.

Where sites overlap, a shape is cut exactly along their edges, and each part is measured on the pixels of one site
alone, by what all the sites show there. So nothing counts twice, and nothing is lost at a seam.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change.series.dating import STILL
from terrablink.imagery.grid import Box
from terrablink.imagery.own_features import PlacedFeatures
from terrablink.mapping.area.pixel_areas import PixelAreas
from terrablink.mapping.area.pixel_cover import POLYGONS, PixelCover, measure_whole
from terrablink.mapping.area.shared_ground import Claims, Periods, SharedGround
from terrablink.mapping.map_tiles import TILE_PX, Runs
from terrablink.mapping.periods import Calendar, Period
from terrablink.progress import Progress


@dataclass(frozen=True)
class ExposureParams:
    nudge_px: float = 1e-4
    """A point or a line on the edge of two pixels belongs to the one to the right or below, whatever the rounding."""
    sliver_px: float = 0.1
    sliver_share: float = 1e-3
    """A part that is less than both is only the rounding of a shape's coordinates, and counts for nothing."""
    beyond_share: float = 1e-4
    """A shape's size and the sum of its pixels differ by less than this, if all of it lies on the sites."""


PARAMS = ExposureParams()


class _BlockExposure(NamedTuple):
    """What a block adds to some shapes."""

    numbers: Array
    on_grid: Array
    mapped: Array
    hidden: Array
    first: Array
    last: Array
    missed: Array
    """(shapes, dates of the period): whether some of it was hidden then."""


class Exposure:
    """Add every site at which some shapes lie. Each array has a row for each shape, of amounts as in `pixel_cover`."""

    def __init__(self, dimensions: Array, group: int, periods: Periods) -> None:
        """Of a collection, only the parts of its highest dimension count."""
        self._dimensions, self._group, self._periods = dimensions, group, periods
        self._on_grid, self._hidden, self._whole = np.zeros((3, len(dimensions), 2))
        self._is_within = np.zeros(len(dimensions), bool)
        self.is_sized = np.ones(len(dimensions), bool)
        """Whether its amounts have metres."""
        self.mapped = np.zeros((len(dimensions), 2))
        self.first, self.last = np.full(len(dimensions), np.inf), np.full(len(dimensions), -np.inf)
        """When any of it was first and last mapped, as `Calendar.latest` has it. While it still is, the last is inf."""
        self.dates_hidden = np.zeros(len(dimensions), int)
        """On how many dates of a series some of it was hidden, so that what came and went there may be missed."""

    def add_site(
        self, ground: SharedGround, placed: PlacedFeatures, ceded_px: shapely.Geometry, progress: Progress
    ) -> None:
        """Measure some of the shapes, but for what lies on ground that is `ceded_px` to other sites."""
        areas, numbers, shapes_px = ground.source.areas, placed.positions, placed.shapes_px.copy()
        is_thin = self._dimensions[numbers] < POLYGONS
        shapes_px[is_thin] = shapely.transform(shapes_px[is_thin], lambda points: points + PARAMS.nudge_px)
        self._measure_wholes(numbers, shapes_px, placed.shares, areas)
        slivers_px = np.zeros(len(self._dimensions))
        sizes_px = np.where(is_thin, shapely.length(shapes_px), shapely.area(shapes_px))
        slivers_px[numbers] = np.minimum(PARAMS.sliver_share * sizes_px, PARAMS.sliver_px)

        is_shared = shapely.intersects(shapes_px, ceded_px)
        shapes_px[is_shared] = shapely.difference(shapes_px[is_shared], ceded_px)
        parts_px, owners = self._split_into_parts(numbers, shapes_px)
        tree = shapely.STRtree(parts_px)
        expose = partial(self._expose_block, ground, tree, owners, slivers_px)
        near = _mark_touched_tiles(tree, areas.grid.box)
        period = self._periods[ground.source.site]
        missed = np.zeros((len(self._dimensions), period.end - period.start + 1), bool)
        for block in filter(None, ground.map_runs(expose, progress, "Measuring your features", near)):
            self._on_grid[block.numbers] += block.on_grid
            self.mapped[block.numbers] += block.mapped
            self._hidden[block.numbers] += block.hidden
            np.minimum.at(self.first, block.numbers, block.first)
            np.maximum.at(self.last, block.numbers, block.last)
            missed[block.numbers] |= block.missed
        self.dates_hidden = np.maximum(self.dates_hidden, missed.sum(axis=1))

    def measure_shares(self) -> tuple[Array, Array]:
        """The share of each shape that is mapped, and the share that was hidden or lies beyond the sites."""
        mapped, hidden, on_grid, whole = (
            np.where(self.is_sized, amounts[:, 1], amounts[:, 0])
            for amounts in (self.mapped, self._hidden, self._on_grid, self._whole)
        )
        sticks_out = ~self._is_within & (whole - on_grid > PARAMS.beyond_share * whole)
        whole = np.where(sticks_out, whole, on_grid)
        mapped_shares = np.divide(mapped, whole, out=np.zeros(len(whole)), where=whole > 0)
        seen_shares = np.divide(on_grid - hidden, whole, out=np.zeros(len(whole)), where=whole > 0)
        return mapped_shares.clip(0, 1), (1 - seen_shares).clip(0, 1)

    def _split_into_parts(self, numbers: Array, shapes_px: Array) -> tuple[Array, Array]:
        """Single points, lines and polygons, and the number of each one's shape."""
        while (shapely.get_type_id(shapes_px) >= shapely.GeometryType.MULTIPOINT).any():
            shapes_px, wholes = shapely.get_parts(shapes_px, return_index=True)
            numbers = numbers[wholes]
        counts = (shapely.get_dimensions(shapes_px) == self._dimensions[numbers]) & ~shapely.is_empty(shapes_px)
        return shapes_px[counts], numbers[counts]

    def _measure_wholes(self, numbers: Array, shapes_px: Array, shares: Array, areas: PixelAreas) -> None:
        """Only of those that reach beyond the grid. Any other is as large as the sum of its pixels."""
        self.is_sized[numbers] &= areas.known
        is_within = shapely.covers(shapely.box(*areas.grid.box.bounds), shapely.envelope(shapes_px)) & (shares == 1)
        self._is_within[numbers[is_within]] = True
        for at in np.flatnonzero(~is_within):
            parts_px, _ = self._split_into_parts(numbers[[at]], shapes_px[[at]])
            self._whole[numbers[at]] = measure_whole(parts_px, areas) / shares[at] if len(parts_px) else 0

    def _expose_block(
        self, ground: SharedGround, tree: shapely.STRtree, owners: Array, slivers_px: Array, runs: Runs, claims: Claims
    ) -> _BlockExposure | None:
        if not len(near := tree.query(shapely.box(*runs.box.bounds))):
            return None
        numbers, block_owners = np.unique(owners[near], return_inverse=True)
        cover = PixelCover(tree.geometries[near], block_owners, runs.box, ground.source.areas)
        seen, first, last = map(runs.decode, self._date_runs(ground, runs, claims))
        is_mapped, sliver_px = first < np.inf, slivers_px[numbers]
        mapped, hidden = cover.measure(is_mapped), cover.measure(~seen & ~is_mapped)
        is_affected = mapped[:, 0] > sliver_px
        return _BlockExposure(
            numbers,
            on_grid=cover.measure(np.ones(runs.box.shape, bool)),
            mapped=mapped * is_affected[:, None],
            hidden=hidden * (hidden[:, :1] > sliver_px[:, None]),
            first=_find_least(first, cover, sliver_px),
            last=-_find_least(-last, cover, sliver_px),
            missed=_find_missed_dates(runs, self._periods[claims.site], cover, sliver_px),
        )

    def _date_runs(self, ground: SharedGround, runs: Runs, claims: Claims) -> tuple[Array, Array, Array]:
        """Whether any site saw each run, and the first and last times of the group's episodes that began there."""
        own = claims.site, Calendar.of(ground.source.survey.acquisitions), runs.tile
        shown = [(of_site.site, of_site.calendar, of_site.tile) for of_site in claims.by_site] or [own]
        seen = np.zeros(len(runs.lengths), bool)
        first, last = np.full(len(seen), np.inf), np.full(len(seen), -np.inf)
        for site, (_, times), tile in shown:
            if period := self._periods.get(site):
                seen |= period.is_seen(tile.clear_dates)
                began = (tile.group == self._group) & period.holds(tile.first)
                starts, ends = times.take(tile.first, mode="clip"), times.take(tile.last, mode="clip")
                ends[tile.last == STILL] = np.inf
                first = np.minimum(first, starts.min(axis=0, where=began, initial=np.inf))
                last = np.maximum(last, ends.max(axis=0, where=began, initial=-np.inf))
        return seen, first, last


def _find_least(values: Array, cover: PixelCover, slivers_px: Array) -> Array:
    """For each shape, the least of a plane's values that more than a sliver of it reaches. Infinite if none does."""
    least = np.full(len(slivers_px), np.inf)
    for value in np.unique(values[values < np.inf])[::-1]:
        least[cover.measure_px(values <= value) > slivers_px] = value
    return least


def _find_missed_dates(runs: Runs, period: Period, cover: PixelCover, slivers_px: Array) -> Array:
    """With one date there is nothing to tell: what it hides is not seen, unless a neighbouring site saw it."""
    clear = np.unpackbits(runs.tile.clear_dates, axis=0, bitorder="little")[period.start : period.end + 1]
    missed = np.zeros((len(slivers_px), len(clear)), bool)
    for at in np.flatnonzero(~clear.all(axis=1)) if len(clear) > 1 else ():
        missed[:, at] = cover.measure_px(runs.decode(clear[at] == 0)) > slivers_px
    return missed


def _mark_touched_tiles(tree: shapely.STRtree, whole: Box) -> shapely.Geometry:
    """A point in each tile that a shape touches. Blocks are made of whole tiles."""
    tiles = shapely.box(*np.transpose([square.intersect(whole).bounds for square in whole.split_into_squares(TILE_PX)]))
    touched = tiles[np.unique(tree.query(tiles, "intersects")[0])]
    return shapely.MultiPoint(shapely.centroid(touched).tolist())
