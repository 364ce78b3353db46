"""Adding up the maps of all sites, one site after another, into several tables at once."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from terrablink.arrays import Array
from terrablink.errors import Cancelled, Error
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.mapping import periods
from terrablink.mapping.area import totals
from terrablink.mapping.area.shared_ground import Border, MapSource, Periods, SharedGround
from terrablink.mapping.area.totals import NOT_SEEN, Totals
from terrablink.mapping.objects.census import Census
from terrablink.mapping.periods import Days
from terrablink.progress import Progress, silent
from terrablink.project.maps import zones
from terrablink.project.maps.map_files import MapClass
from terrablink.project.maps.mosaic import Mosaic, hold_still
from terrablink.project.maps.object_count import SiteObjects, count_by_zone, count_objects, select_objects
from terrablink.project.maps.site_maps import Location

Result = TypeVar("Result")

_ZONE = "zone"


class AreaCount:
    """Add every site, in any order, and then finish. A bad period or file of zones is refused before any is read.

    A site that cannot be read counts as not seen, and is named. Only if none can is that an error.
    """

    def __init__(
        self,
        mosaic: Mosaic,
        breakdowns: Sequence[Location],
        classes: Sequence[MapClass],
        days: Days | None,
        zone_field: str | None = None,
        zone_layer: str | None = None,
        *,
        counts: bool = True,
    ) -> None:
        self._mosaic, self._classes = mosaic, classes
        self._numbers = [one.number for one in classes]
        self._whole = mosaic.select_periods(days)
        self._objects = SiteObjects(mosaic, self._numbers, self._whole) if counts else None
        named = ("group", "site", *periods.UNITS)
        self._breakdowns = [str(by) if by in named else _ZONE for by in breakdowns]
        self._parts = {
            unit: periods.split_periods(mosaic.acquisitions, self._whole, unit)
            for unit in periods.UNITS
            if unit in self._breakdowns
        }
        self._zones = _read_zones([by for by in breakdowns if by not in named], mosaic, zone_field, zone_layer)
        self._by_site: dict[str, Array] = {}
        self._by_part = {unit: totals.make_tallies(len(parts), len(classes)) for unit, parts in self._parts.items()}
        self._by_zone = totals.make_tallies(len(self._zones.names) + 1 if self._zones else 0, len(classes))
        self._failures: dict[str, Error] = {}

    def skip_site(self, site: str, reason: Error) -> None:
        """Have a site that is known to be unreadable count as not seen when it is added."""
        self._failures.setdefault(site, reason)

    def add_site(self, site: str, progress: Progress = silent) -> None:
        mosaic = self._mosaic
        if site in self._by_site:
            return
        neighbours = mosaic.neighbours.of(site)
        borders = self._read_borders(site, progress)
        # The parts in which none of these sites has an image are all alike, and are counted as one.
        own_parts = [
            (unit, at, part)
            for unit, parts in self._parts.items()
            for at, part in enumerate(parts.values())
            if any(one in part for one in (site, *neighbours))
        ]
        wanted: list[Periods] = [self._whole, {}, *(part for _, _, part in own_parts)]
        shapes = self._zones.by_site.get(site, {}) if self._zones else None

        def tally(source: MapSource) -> totals.SiteTallies:
            ground, census = SharedGround(source, borders), Census()
            objects = self._objects if source.class_map else None
            watch = census.add if objects else None
            tallies = totals.tally_site(ground, self._numbers, wanted, shapes, progress, watch)
            if objects:
                objects.trace(ground, objects.judge(ground, progress, census), lambda stage, _: progress(stage, 1))
            return tallies

        def tally_blank() -> totals.SiteTallies:
            return tally(mosaic.make_blank(site))

        has_images = site in self._whole
        counted = self._try(site, lambda: tally(mosaic.open(site)), tally_blank) if has_images else tally_blank()
        if self._objects and site in self._failures:
            self._objects.forget(site)
        self._by_site[site], without_images, *by_own_part = counted.by_period
        added = {unit: np.tile(without_images, (len(parts), 1, 1, 1)) for unit, parts in self._parts.items()}
        for (unit, at, _), of_part in zip(own_parts, by_own_part, strict=True):
            added[unit][at] = of_part
        for unit, of_parts in added.items():
            self._by_part[unit] += of_parts
        for at, of_zone in counted.by_zone.items():
            self._by_zone[at] += of_zone

    def _read_borders(self, site: str, progress: Progress) -> list[Border]:
        return [self._read_border(other, hold_still(progress)) for other in self._mosaic.neighbours.of(site)]

    def _read_border(self, site: str, progress: Progress) -> Border:
        mosaic = self._mosaic
        blank = partial(mosaic.cut_border, mosaic.make_blank(site), progress)
        return self._try(site, partial(mosaic.read_border, site, progress), blank)

    def _try(self, site: str, read: Callable[[], Result], instead: Callable[[], Result]) -> Result:
        """A site that has failed once is not tried again, so that its neighbours' counts agree with its own."""
        if site not in self._failures:
            try:
                return read()
            except Cancelled:
                raise
            except Error as error:
                self._failures[site] = error.with_traceback(None)  # which would keep the site open
        if self._failures.keys() >= self._whole.keys():
            with self._mosaic.name_failures(site):
                raise self._failures[site]
        return instead()

    def finish(self) -> list[Totals]:
        """A table for each breakdown."""
        sites = list(self._mosaic.surveys)
        if waiting := [site for site in sites if site not in self._by_site]:
            raise Error(f"The count lacks {join_names(waiting)}. Add every site before finishing it.")
        by_site = np.array([self._by_site[site] for site in sites])
        overall = by_site.sum(axis=0)
        tables = {"group": ([""], overall[None]), "site": (sites, by_site)}
        tables |= {unit: (list(parts), self._by_part[unit]) for unit, parts in self._parts.items()}
        if self._zones:
            by_zone = self._by_zone.copy()
            by_zone[:-1, :, NOT_SEEN] += self._zones.beyond_the_sites[:, None]
            tables[_ZONE] = [*self._zones.names, zones.OUTSIDE_THE_ZONES], by_zone
        make_table = partial(
            totals.tabulate,
            groups=[one.name for one in self._classes],
            overall=overall,
            unsized=[site for site in sites if not self._mosaic.areas[site].known],
            missing=tuple(site for site in sites if site in self._failures),
        )
        counts = self._count_objects(self._objects) if self._objects else {}
        return [
            make_table(
                by, parts=tables[by][0], by_part=tables[by][1], counts=counts.get(by), notes=self._write_notes(by)
            )
            for by in self._breakdowns
        ]

    def _count_objects(self, objects: SiteObjects) -> dict[str, dict[str, Array]]:
        """For each breakdown, the `counts` of `totals.tabulate`."""
        if not (counted := objects.list_counted()):
            return {}
        for site, groups in objects.list_untraced(counted).items():  # it was outvoted by the others
            objects.trace(SharedGround(self._mosaic.open(site), self._read_borders(site, silent)), groups, silent)
        by_site = objects.finish()
        count = partial(count_objects, groups=self._numbers)
        overall = count(by_site)
        by_part = {"group": [overall], "site": [count({site: by_site.get(site, ())}) for site in self._mosaic.surveys]}
        for unit, parts in self._parts.items():
            by_part[unit] = [count(select_objects(by_site, part)) for part in parts.values()]
        if self._zones:
            by_part[_ZONE] = list(count_by_zone(by_site, self._numbers, self._zones.by_site, len(self._zones.names)))
        rows = {one.name: row for row, one in enumerate(self._classes) if one.number in counted}
        return {
            by: {name: np.array([*of_parts, overall])[:, row] for name, row in rows.items()}
            for by, of_parts in by_part.items()
        }

    def _write_notes(self, by: str) -> tuple[str, ...]:
        mosaic, sites = self._mosaic, list(self._mosaic.surveys)
        notes = []
        if failed := [site for site in sites if site in self._failures]:
            reason = self._failures[failed[0]]
            notes.append(f"Counted as not seen, since the imagery cannot be read: {join_names(failed)}. {reason}")
        if idle := [site for site in sites if site not in self._whole]:
            notes.append(f"Counted as not seen, since no image can show a change in this period: {join_names(idle)}.")
        unsized = [site for site in sites if not mosaic.areas[site].known]
        if 0 < len(unsized) < len(sites):
            notes.append(
                f"Areas are in pixels, since there is no pixel size for {join_names(unsized)}. "
                "Give one, or add up the other sites alone."
            )
        if by == "site" and any(map(mosaic.neighbours.of, sites)):
            notes.append("Ground that sites share is counted at one of them, so a site's own map may show more.")
        return *notes, *mosaic.list_gaps()


def _read_zones(files: Sequence[Location], mosaic: Mosaic, field: str | None, layer: str | None) -> zones.Zones | None:
    if not files:
        return None
    if len(files) > 1:
        raise Error("One count can go by one file of zones. Count again for the other.")
    if not (path := Path(files[0]).expanduser()).exists():
        raise Error(f"Totals go by site, year, month, date or a vector file of zones, and there is no file {files[0]}.")
    return zones.read_zones(path, mosaic.areas, field, layer)
