"""Adding up a map's true areas by period and zone. In each sum, ground counts once however many episodes it has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
from rasterio.features import geometry_mask

from terrablink.arrays import Array
from terrablink.imagery.grid import Box
from terrablink.mapping.class_map import ClassMap
from terrablink.mapping.features.feature_cache import to_grid
from terrablink.mapping.map_tiles import MapTile, Period, Runs
from terrablink.progress import Progress, silent
from terrablink.units import Area, Unit, unit_for

MAPPED, SEEN, NOT_SEEN = range(3)
"""Mapped ground is a part of the seen, and the seen and the not seen are all of the ground."""

# A tally is (groups + 1, 3, 2): for each group and then for any of them, those three as pixels and square metres.


class Zone(NamedTuple):
    name: str
    shape_px: shapely.Geometry


def by_period(atlas: ClassMap, groups: Sequence[int], periods: Sequence[Period], progress: Progress = silent) -> Array:
    """A tally for each period, of the area of interest."""

    def of_block(runs: Runs) -> Array:
        sizes = np.c_[runs.lengths, runs.summed(atlas.areas.in_box(runs.box))] * runs.wanted[:, None]
        return np.array([_tally(runs.piece, sizes, groups, period) for period in periods])

    return np.sum(list(atlas.each_block_of_runs(of_block, progress, "Adding up")), axis=0)


def by_zone(
    atlas: ClassMap, groups: Sequence[int], period: Period, zones: Sequence[Zone], progress: Progress = silent
) -> Array:
    """A tally for each zone, and last for the area of interest outside them all.

    Each zone has all of its ground, whatever others share it. What lies beyond the imagery was not seen.
    """
    shapes = np.array([zone.shape_px for zone in zones], object)
    tree, grid = shapely.STRtree(shapes), atlas.grid

    def of_block(runs: Runs) -> dict[int, Array]:
        box, areas_m2 = runs.box, atlas.areas.in_box(runs.box)
        run_of, outside = runs.spread(np.arange(len(runs.lengths))), runs.spread(runs.wanted)

        def of_pixels(part: tuple[slice, slice], mask: Array) -> Array:
            its = run_of[part][mask]
            start, stop = (int(its[0]), int(its[-1]) + 1) if len(its) else (0, 0)
            sizes = np.c_[np.bincount(its - start), np.bincount(its - start, areas_m2[part][mask])]
            return _tally(runs.piece.each(lambda planes: planes[..., start:stop]), sizes, groups, period)

        found = {}
        for at in tree.query(shapely.box(box.left, box.top, box.right, box.bottom)).tolist():
            if not (part := _box_round(shapes[at]).within(box)).empty:
                near = shapely.clip_by_rect(shapes[at], part.left - 1, part.top - 1, part.right + 1, part.bottom + 1)
                if not near.is_empty:
                    mask = geometry_mask([near], part.shape, to_grid(0, part), invert=True)
                    found[at] = of_pixels(part.slices_in(box), mask)
                    outside[part.slices_in(box)] &= ~mask
        return found | {len(zones): of_pixels(box.slices_in(box), outside)}

    total = np.zeros((len(zones) + 1, len(groups) + 1, 3, 2))
    for block in atlas.each_block_of_runs(of_block, progress, "Adding up"):
        for at, tally in block.items():
            total[at] += tally
    off_the_grid = shapely.difference(shapes, shapely.box(0, 0, grid.width, grid.height))
    for tally, beyond in zip(total[:-1], off_the_grid, strict=True):
        if round(beyond.area):
            tally[:, NOT_SEEN] += beyond.area, atlas.areas.of_shape(beyond)
    return total


def _box_round(shape: shapely.Geometry) -> Box:
    left, top, right, bottom = np.floor(shape.bounds).astype(int).tolist()
    return Box(top, left, bottom + 1, right + 1)


def _tally(piece: MapTile, sizes: Array, groups: Sequence[int], period: Period) -> Array:
    """Of runs, each with its pixels and square metres."""
    seen, tally = period.seen(piece.clear), np.zeros((len(groups) + 1, 3, 2))
    tally[:, SEEN], tally[:, NOT_SEEN] = sizes[seen].sum(axis=0), sizes[~seen].sum(axis=0)
    began = piece.group * period.holds(piece.first)
    at = np.flatnonzero(began.any(axis=0))
    began, sizes, seen = began[:, at], sizes[at], seen[at]
    present = {*np.unique(began).tolist()}
    chosen = [(row, [group]) for row, group in enumerate(groups) if group in present]
    for row, some in [*chosen, (len(groups), list(groups))]:
        mapped = np.isin(began, some).any(axis=0)
        partly_seen = sizes[mapped & ~seen].sum(axis=0)
        tally[row] += sizes[mapped].sum(axis=0), partly_seen, -partly_seen
    return tally


class Total(NamedTuple):
    """The ground on which an episode of a group began, in one period or zone."""

    group: str
    part: str
    """A year, month, date or zone. Empty in totals by group."""
    area_px: int
    area_m2: float | None
    seen: Area
    not_seen: Area
    """Of its own ground, in its own period. Any of that may have changed too."""

    @property
    def area(self) -> Area:
        return Area(self.area_px, self.area_m2)

    @property
    def unknown(self) -> bool:
        """Whether none of its ground was seen, so that its area of 0 says nothing."""
        return bool(self.not_seen.px) and not self.seen.px


@dataclass(frozen=True)
class Totals:
    by: str
    """One of "group", "year", "month", "date" and "zone"."""
    groups: tuple[str, ...]
    parts: tuple[str, ...]
    rows: tuple[Total, ...]
    """One for each group and part, in that order, empty ones included."""
    overall: tuple[Total, ...]
    """One for each group. Ground counts once, though episodes recur or zones overlap."""
    seen: Area
    not_seen: Area
    """In the whole period. With `seen`, it is the whole area of interest."""
    not_seen_by_part: tuple[Area, ...]
    """What none of the groups has mapped."""

    @property
    def unit(self) -> Unit:
        """One for all of its figures."""
        mapped = [row.area for row in self.overall if row.area_px]
        return unit_for(*(mapped or (self.seen, self.not_seen)))

    @property
    def repeats_ground(self) -> bool:
        return any(sum(row.area_px for row in self.of_group(one.group)) > one.area_px for one in self.overall)

    def of_group(self, group: str) -> list[Total]:
        return [row for row in self.rows if row.group == group]


def tabulate(
    by: str, groups: Sequence[str], parts: Sequence[str], by_part: Array, overall: Array, *, in_metres: bool
) -> Totals:
    """From a tally for each part, and one for the whole."""

    def area(amount: Array) -> Area:
        return Area.of(*amount, in_metres=in_metres)

    def total(group: str, part: str, amounts: Array) -> Total:
        return Total(group, part, *area(amounts[MAPPED]), area(amounts[SEEN]), area(amounts[NOT_SEEN]))

    rows = [total(name, part, by_part[at, row]) for row, name in enumerate(groups) for at, part in enumerate(parts)]
    return Totals(
        by=by,
        groups=tuple(groups),
        parts=tuple(parts),
        rows=tuple(rows),
        overall=tuple(total(name, "", overall[row]) for row, name in enumerate(groups)),
        seen=area(overall[-1, SEEN]),
        not_seen=area(overall[-1, NOT_SEEN]),
        not_seen_by_part=tuple(map(area, by_part[:, -1, NOT_SEEN])),
    )
