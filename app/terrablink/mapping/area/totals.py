"""Adding up a map's true areas by period and zone. In each sum, ground counts once however many episodes it has.

A *tally* is a (groups + 1, 3, 2) array. For each group, and last for any of them, it has the ground that is `MAPPED`,
`SEEN` and `NOT_SEEN`, as pixels and as square metres. `tabulate` turns tallies into `Totals`.
"""

from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.imagery.grid import Box
from terrablink.mapping.area.shared_ground import Claims, Periods, SharedGround
from terrablink.mapping.map_tiles import MapTile, Runs, rasterize_mask
from terrablink.mapping.periods import Period
from terrablink.progress import Progress, silent
from terrablink.units import Area, Unit, choose_unit

MAPPED, SEEN, NOT_SEEN = range(3)
"""Mapped ground is a part of the seen, and the seen and the not seen are all of the ground."""


OUTSIDE = -1
"""The number of the zone that is all of the area of interest outside the others."""


class SiteTallies(NamedTuple):
    """Of the ground that is counted at one site."""

    by_period: Array
    """Of its area of interest."""
    by_zone: dict[int, Array]
    """By the zone's number. Each has all of its ground on the grid, whatever others share it."""


def make_tallies(count: int, group_count: int) -> Array:
    return np.zeros((count, group_count + 1, 3, 2))


def tally_site(
    ground: SharedGround,
    groups: Sequence[int],
    periods: Sequence[Periods],
    zones_px: Mapping[int, shapely.Geometry] | None = None,
    progress: Progress = silent,
    watch: Callable[[Runs], None] | None = None,
) -> SiteTallies:
    """In one pass over the map. Zones are tallied in the first period. `watch` is shown each block, with its twins."""
    numbers, tree = list(zones_px or ()), shapely.STRtree(list((zones_px or {}).values()))

    def tally_block(runs: Runs, claims: Claims) -> SiteTallies:
        if watch:
            watch(claims.restore_twins(runs))
        areas_m2 = ground.source.areas.in_box(runs.box)
        sizes = np.c_[runs.lengths, runs.sum_by_run(areas_m2)] * runs.in_area[:, None]
        by_period = np.array([_tally_counted(runs.tile, claims, sizes, groups, period) for period in periods])
        if zones_px is None:
            return SiteTallies(by_period, {})
        near = {numbers[at]: tree.geometries[at] for at in tree.query(shapely.box(*runs.box.bounds)).tolist()}
        return SiteTallies(by_period, _tally_zones(runs, claims, areas_m2, groups, periods[0], near))

    by_period, by_zone = make_tallies(len(periods), len(groups)), dict[int, Array]()
    for of_block in ground.map_runs(tally_block, progress, "Adding up"):
        by_period += of_block.by_period
        by_zone |= {number: by_zone.get(number, 0) + tally for number, tally in of_block.by_zone.items()}
    return SiteTallies(by_period, by_zone)


def _tally_zones(
    runs: Runs,
    claims: Claims,
    areas_m2: Array,
    groups: Sequence[int],
    periods: Periods,
    zones_px: Mapping[int, shapely.Geometry],
) -> dict[int, Array]:
    box = runs.box
    run_of, outside = runs.decode(np.arange(len(runs.lengths))), runs.decode(runs.in_area)

    def tally_pixels(part: Box, mask: Array) -> Array:
        numbers, pixels_m2 = run_of[part.slices_in(box)][mask], areas_m2[part.slices_in(box)][mask]
        start, stop = (int(numbers[0]), int(numbers[-1]) + 1) if len(numbers) else (0, 0)
        sizes = np.c_[np.bincount(numbers - start), np.bincount(numbers - start, pixels_m2)]
        tile = runs.tile.apply(lambda by_run: by_run[..., start:stop])
        return _tally_counted(tile, claims.take(slice(start, stop)), sizes, groups, periods)

    tallies = {}
    for number, shape in zones_px.items():
        part = Box.around(shape).intersect(box)
        if not part.is_empty and not (clipped := shapely.clip_by_rect(shape, *part.grow(1).bounds)).is_empty:
            mask = rasterize_mask(clipped, part)
            tallies[number] = tally_pixels(part, mask)
            outside[part.slices_in(box)] &= ~mask
    return tallies | {OUTSIDE: tally_pixels(box, outside)}


def _tally_counted(runs: MapTile, claims: Claims, sizes: Array, groups: Sequence[int], periods: Periods) -> Array:
    """Of the runs that are counted at the site. For a group that any site maps there, those may be others."""
    period = periods.get(claims.site)
    if not claims.by_site:
        return _tally(runs, sizes, groups, period)
    tally = _tally(runs, sizes * claims.mask_counted(periods)[:, None], groups, period)
    present = {group for of_site in claims.by_site for group in np.unique(of_site.tile.group).tolist()}
    for row, counted in _list_rows(groups, present).items():
        tally[row] = _tally(runs, sizes * claims.mask_counted(periods, counted)[:, None], counted, period)[-1]
    return tally


def _list_rows(groups: Sequence[int], present: Container[int]) -> dict[int, list[int]]:
    """The rows of a tally that may have mapped ground, each with its groups."""
    return {row: [group] for row, group in enumerate(groups) if group in present} | {len(groups): list(groups)}


def _tally(runs: MapTile, sizes: Array, groups: Sequence[int], period: Period | None) -> Array:
    """`sizes` has the pixels and square metres of each run. Mapped ground counts as seen. With no period, none is."""
    (tally,) = make_tallies(1, len(groups))
    if period is None:
        tally[:, NOT_SEEN] = sizes.sum(axis=0)
        return tally
    seen = period.is_seen(runs.clear_dates)
    tally[:, SEEN], tally[:, NOT_SEEN] = sizes[seen].sum(axis=0), sizes[~seen].sum(axis=0)
    began = runs.group * period.holds(runs.first)
    changed = np.flatnonzero(began.any(axis=0))
    began, sizes, seen = began[:, changed], sizes[changed], seen[changed]
    for row, counted in _list_rows(groups, present=set(np.unique(began).tolist())).items():
        mapped = np.isin(began, counted).any(axis=0)
        seen_because_mapped = sizes[mapped & ~seen].sum(axis=0)
        tally[row, MAPPED] += sizes[mapped].sum(axis=0)
        tally[row, SEEN] += seen_because_mapped
        tally[row, NOT_SEEN] -= seen_because_mapped
    return tally


class Total(NamedTuple):
    """The ground on which an episode of a group began, at one site, or in one period or zone."""

    group: str
    part: str
    """A site, year, month, date or zone. Empty in totals by group."""
    area_px: int
    area_m2: float | None
    seen: Area
    not_seen: Area
    """Of its own ground, in its own period. Any of that may have changed too."""
    count: int | None = None  # type: ignore[assignment]  # it hides the method of a tuple
    """Of its objects. None for a group in which a count means nothing, such as a flood, or if nothing was seen."""
    confirmed: int = 0
    """How many of those an analyst has confirmed. 0 where there is no count."""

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
    """One of "group", "site", "year", "month", "date" and "zone"."""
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
    missing: tuple[str, ...] = ()
    """The sites whose imagery could not be read. Their ground is not seen."""
    notes: tuple[str, ...] = ()
    """What a reader must be told about the sites, in sentences."""

    @property
    def unit(self) -> Unit:
        """One for all of its figures. It is the pixel unless every site has a pixel size."""
        mapped = [row.area for row in self.overall if row.area_px]
        return choose_unit(*(mapped or (self.seen, self.not_seen)))

    @property
    def repeats_ground(self) -> bool:
        return any(sum(row.area_px for row in self.of_group(one.group)) > one.area_px for one in self.overall)

    def of_group(self, group: str) -> list[Total]:
        return [row for row in self.rows if row.group == group]


def tabulate(
    by: str,
    *,
    groups: Sequence[str],
    parts: Sequence[str],
    by_part: Array,
    overall: Array,
    counts: Mapping[str, Array] | None = None,
    unsized: Collection[str] = (),
    missing: tuple[str, ...] = (),
    notes: tuple[str, ...] = (),
) -> Totals:
    """From a tally for each part, and one for the whole. A sum that takes in an `unsized` site has no square metres.

    `counts` has, for each group that is counted, its objects and its confirmed ones in each part and last in the whole.
    """

    def area(amount: Array, part: str = "") -> Area:
        return Area.of(*amount, in_metres=part not in unsized if part and by == "site" else not unsized)

    def total(group: str, part: str, amounts: Array, at: int = -1) -> Total:
        row = Total(group, part, *area(amounts[MAPPED], part), area(amounts[SEEN], part), area(amounts[NOT_SEEN], part))
        if not counts or group not in counts:
            return row
        count, confirmed = counts[group][at].tolist()
        return row if row.unknown and not count else row._replace(count=count, confirmed=confirmed)

    rows = [total(name, part, by_part[at, row], at) for row, name in enumerate(groups) for at, part in enumerate(parts)]
    return Totals(
        by=by,
        groups=tuple(groups),
        parts=tuple(parts),
        rows=tuple(rows),
        overall=tuple(total(name, "", overall[row]) for row, name in enumerate(groups)),
        seen=area(overall[-1, SEEN]),
        not_seen=area(overall[-1, NOT_SEEN]),
        not_seen_by_part=tuple(map(area, by_part[:, -1, NOT_SEEN], parts)),
        missing=missing,
        notes=notes,
    )
