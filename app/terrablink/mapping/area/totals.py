"""Adding up a map's true areas by period and zone. In each sum, ground counts once however many episodes it has.

A *tally* is a (groups + 1, 3, 2) array. For each group, and last for any of them, it has the ground that is `MAPPED`,
`SEEN` and `NOT_SEEN`, as pixels and as square metres. `tabulate` turns tallies into `Totals`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.imagery.grid import Box
from terrablink.mapping.class_map import ClassMap
from terrablink.mapping.map_tiles import MapTile, Runs, rasterize_mask
from terrablink.mapping.periods import Period
from terrablink.progress import Progress, silent
from terrablink.units import Area, Unit, choose_unit

MAPPED, SEEN, NOT_SEEN = range(3)
"""Mapped ground is a part of the seen, and the seen and the not seen are all of the ground."""


class Zone(NamedTuple):
    name: str
    shape_px: shapely.Geometry


def tally_by_period(
    class_map: ClassMap, groups: Sequence[int], periods: Sequence[Period], progress: Progress = silent
) -> Array:
    """A tally for each period, of the area of interest."""

    def tally_block(runs: Runs) -> Array:
        sizes = np.c_[runs.lengths, runs.sum_by_run(class_map.areas.in_box(runs.box))] * runs.in_area[:, None]
        return np.array([_tally(runs.tile, sizes, groups, period) for period in periods])

    return np.sum(list(class_map.map_runs(tally_block, progress, "Adding up")), axis=0)


def tally_by_zone(
    class_map: ClassMap, groups: Sequence[int], period: Period, zones: Sequence[Zone], progress: Progress = silent
) -> Array:
    """A tally for each zone, and last for the area of interest outside them all.

    Each zone has all of its ground, whatever others share it. What lies beyond the imagery was not seen.
    """
    shapes = np.array([zone.shape_px for zone in zones], object)
    tree = shapely.STRtree(shapes)

    def tally_block(runs: Runs) -> dict[int, Array]:
        box, areas_m2 = runs.box, class_map.areas.in_box(runs.box)
        run_of, outside = runs.decode(np.arange(len(runs.lengths))), runs.decode(runs.in_area)

        def tally_pixels(part: Box, mask: Array) -> Array:
            numbers, pixels_m2 = run_of[part.slices_in(box)][mask], areas_m2[part.slices_in(box)][mask]
            start, stop = (int(numbers[0]), int(numbers[-1]) + 1) if len(numbers) else (0, 0)
            sizes = np.c_[np.bincount(numbers - start), np.bincount(numbers - start, pixels_m2)]
            return _tally(runs.tile.apply(lambda by_run: by_run[..., start:stop]), sizes, groups, period)

        tallies = {}
        for at in tree.query(shapely.box(*box.bounds)).tolist():
            part = Box.around(shapes[at]).intersect(box)
            if not part.is_empty and not (clipped := shapely.clip_by_rect(shapes[at], *part.grow(1).bounds)).is_empty:
                mask = rasterize_mask(clipped, part)
                tallies[at] = tally_pixels(part, mask)
                outside[part.slices_in(box)] &= ~mask
        return tallies | {len(zones): tally_pixels(box, outside)}

    total = np.zeros((len(zones) + 1, len(groups) + 1, 3, 2))
    for of_block in class_map.map_runs(tally_block, progress, "Adding up"):
        for at, tally in of_block.items():
            total[at] += tally
    off_the_grid = shapely.difference(shapes, shapely.box(*class_map.grid.box.bounds))
    for tally, beyond in zip(total[:-1], off_the_grid, strict=True):
        if round(beyond.area):
            tally[:, NOT_SEEN] += beyond.area, class_map.areas.of_shape(beyond)
    return total


def _tally(runs: MapTile, sizes: Array, groups: Sequence[int], period: Period) -> Array:
    """`sizes` has the pixels and square metres of each run. Mapped ground counts as seen."""
    seen, tally = period.is_seen(runs.clear_dates), np.zeros((len(groups) + 1, 3, 2))
    tally[:, SEEN], tally[:, NOT_SEEN] = sizes[seen].sum(axis=0), sizes[~seen].sum(axis=0)
    began = runs.group * period.holds(runs.first)
    changed = np.flatnonzero(began.any(axis=0))
    began, sizes, seen = began[:, changed], sizes[changed], seen[changed]
    present = set(np.unique(began).tolist())
    groups_of_row = {row: [group] for row, group in enumerate(groups) if group in present} | {len(groups): list(groups)}
    for row, counted in groups_of_row.items():
        mapped = np.isin(began, counted).any(axis=0)
        seen_because_mapped = sizes[mapped & ~seen].sum(axis=0)
        tally[row, MAPPED] += sizes[mapped].sum(axis=0)
        tally[row, SEEN] += seen_because_mapped
        tally[row, NOT_SEEN] -= seen_because_mapped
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
        return choose_unit(*(mapped or (self.seen, self.not_seen)))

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
