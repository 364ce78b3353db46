"""The maps of all of a project's groups over all of its sites, as of one moment."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from terrablink.errors import Error
from terrablink.formats import cog, vector
from terrablink.formats.destination import Destination, list_parts, name_site_files
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.mapping.area import patches
from terrablink.mapping.area.neighbours import Neighbours
from terrablink.mapping.area.shared_ground import SharedGround
from terrablink.mapping.area.totals import Total, Totals
from terrablink.mapping.objects.records import TracedObject
from terrablink.mapping.periods import Days, require_times
from terrablink.progress import Progress, report_part, silent
from terrablink.project.log.groups import Group
from terrablink.project.maps import map_files
from terrablink.project.maps.area_count import AreaCount
from terrablink.project.maps.map_files import MAP_SUFFIXES, MapClass, Patch
from terrablink.project.maps.maps_by_site import MapsBySite
from terrablink.project.maps.mosaic import Mosaic, walk_sites
from terrablink.project.maps.object_count import SiteObjects
from terrablink.project.maps.site_maps import Location, SiteMaps, get_number
from terrablink.project.storage.protected_files import require_all_unprotected
from terrablink.units import Area

Names = str | Iterable[str] | None


@dataclass(frozen=True)
class Maps:
    """Totals, patches and files. It never changes and does not touch the project, so any thread may use it.

    Sites are read one after another, and the ground that they share counts once.
    Where a method takes `groups`, that is one name or several, and None means all.
    """

    groups: tuple[Group, ...]
    """Those that are not ignored."""
    sites: MapsBySite

    @property
    def digest(self) -> str:
        """Of the imagery, the settings and all that is taught. Copies that share it give the same figures."""
        return self.sites.digest

    def at(self, site: str | None = None) -> SiteMaps:
        """One site's maps. It needs no name if it is the only one."""
        return self.sites[self._require_site(site)]

    def _require_site(self, site: str | None) -> str:
        if site is None and len(self.sites) == 1:
            return next(iter(self.sites))
        if site is None or site not in self.sites:
            problem = "There are several sites" if site is None else f"There is no site {site!r}"
            raise Error(f"{problem}. Name one of: {join_names(list(self.sites))}.")
        return site

    def select(self, sites: str | Iterable[str]) -> "Maps":
        """The same maps, at some of the sites only."""
        if not (names := [sites] if isinstance(sites, str) else list(sites)):
            raise Error("A map needs a site. Select at least one.")
        return replace(self, sites=self.sites.select(map(self._require_site, names)))

    @property
    def is_empty(self) -> bool:
        """Whether nothing has been taught that could put ground in a group."""
        return self.sites.is_empty

    def get_number(self, group: str) -> int:
        """The value that a group has in a `MapTile`."""
        return get_number(self.groups, group)

    def _select_classes(self, groups: Names) -> list[MapClass]:
        names = [groups] if isinstance(groups, str) else [one.name for one in self.groups] if groups is None else groups
        chosen = {number: self.groups[number - 1] for number in map(self.get_number, names)}
        return [MapClass(number, group.name, group.colour) for number, group in chosen.items()]

    def list_sites_with_images(self, period: Days | None = None) -> list[str]:
        """Those at which a change can be first present in a period. If there are none, it is refused."""
        return list(self._mosaic.select_periods(period))

    def require_teachers(self) -> None:
        """Refuse if the maps lack another site's lessons. It is for a figure or a file that has no room to say so."""
        if lost := self.sites.describe_lost_teachers():
            raise Error(f"{lost} Use File > Locate missing imagery, or take `totals`, which say so.")

    # Shared ground

    @cached_property
    def _mosaic(self) -> Mosaic:
        return Mosaic(self.sites)

    @property
    def neighbours(self) -> Neighbours:
        return self._mosaic.neighbours

    def share_ground(self, site: str, progress: Progress = silent) -> SharedGround:
        """A site's map beside its neighbours', which are read where they overlap it."""
        return self._mosaic.share_ground(site, progress)

    # Areas

    def totals(
        self,
        by: Location = "group",
        *,
        groups: Names = None,
        period: Days | None = None,
        zone_field: str | None = None,
        zone_layer: str | None = None,
        counts: bool = True,
        progress: Progress = silent,
    ) -> Totals:
        """`by` is "group", "site", "year", "month", "date", or a vector file of zones.

        Without `counts`, no objects are traced, and it gives areas alone.
        """
        classes = self._select_classes(groups)
        count = AreaCount(self._mosaic, [by], classes, period, zone_field, zone_layer, counts=counts)
        (table,) = self._add_sites(count, progress)
        return table

    def tabulate(
        self,
        breakdowns: Sequence[Location],
        *,
        groups: Names = None,
        period: Days | None = None,
        zone_field: str | None = None,
        zone_layer: str | None = None,
        progress: Progress = silent,
    ) -> list[Totals]:
        """The totals by each of several breakdowns, from one pass over the sites."""
        count = AreaCount(self._mosaic, breakdowns, self._select_classes(groups), period, zone_field, zone_layer)
        return self._add_sites(count, progress)

    def _add_sites(self, count: AreaCount, progress: Progress) -> list[Totals]:
        for site, site_progress in walk_sites(list(self.sites), progress):
            count.add_site(site, site_progress)
        return count.finish()

    def start_count(
        self, breakdowns: Sequence[Location], *, groups: Names = None, period: Days | None = None
    ) -> AreaCount:
        """The same, for a caller that has other work to do at each site while it is open."""
        return AreaCount(self._mosaic, breakdowns, self._select_classes(groups), period)

    def estimate_areas(self) -> Iterator[tuple[str, dict[str, Area]]]:
        """Quick areas by group for one site after another, which add up to about the totals.

        A site that cannot be read is left out. Its totals name it.
        """
        for site in self.sites:
            try:
                areas = self.at(site).quick_areas(self.neighbours.outline_ceded(site))
            except Error:
                continue
            yield site, areas

    # Patches and files

    def trace_patches(
        self, groups: Names = None, *, period: Days | None = None, progress: Progress = silent
    ) -> list[Patch]:
        """The polygons of the episodes that began in the period: by site, group and date, then the largest first."""
        mosaic, classes = self._mosaic, {one.number: one for one in self._select_classes(groups)}
        periods = mosaic.select_periods(period)
        mosaic.require_imagery(periods)
        traced = {}
        for site, site_progress in walk_sites(list(periods), progress):
            ground = mosaic.share_ground(site, site_progress)
            with mosaic.name_failures(site):
                traced[site] = patches.trace_patches(ground, classes, periods[site], site_progress)
        return [
            Patch.of(patch, classes[patch.group], site, mosaic.surveys[site], in_metres=mosaic.areas[site].known)
            for site, of_site in patches.join_across_sites(traced, mosaic.surveys, mosaic.neighbours).items()
            for patch in of_site
        ]

    def trace_objects(
        self, groups: Names = None, *, period: Days | None = None, progress: Progress = silent
    ) -> dict[str, list[TracedObject]]:
        """By site, the findings and the proposed objects that began in the period. Each is at one site only."""
        mosaic, numbers = self._mosaic, [one.number for one in self._select_classes(groups)]
        periods = mosaic.select_periods(period)
        mosaic.require_imagery(periods)
        objects = SiteObjects(mosaic, numbers, periods)
        for site, site_progress in walk_sites(list(periods), progress):
            ground = mosaic.share_ground(site, site_progress)
            with mosaic.name_failures(site):
                objects.judge(ground, report_part(site_progress, 0, 2))
                objects.trace(ground, numbers, report_part(site_progress, 1, 2))
        return objects.finish()

    def make_layer(
        self,
        groups: Names = None,
        *,
        period: Days | None = None,
        name: str = map_files.LAYER_NAME,
        for_lon_lat: bool = False,
        progress: Progress = silent,
    ) -> vector.Layer:
        """The patches, ready to be written. In a project of several sites, each names its own."""
        found = self.trace_patches(groups, period=period, progress=progress)
        with_sites = len(self.sites.all_detections) > 1
        return map_files.make_layer(name, found, self._mosaic.grids, for_lon_lat=for_lon_lat, with_sites=with_sites)

    def write(
        self,
        path: Location,
        groups: Names = None,
        *,
        dates: bool = False,
        period: Days | None = None,
        overwrite: bool = False,
        progress: Progress = silent,
    ) -> list[Path]:
        """Write the format that the suffix names, and give the files. Each is written whole or not at all.

        Polygons go in one file, and have their dates in any case. Of several sites, each that has an image in the
        period gets a raster of its own, as map-north.tif for map.tif.
        """
        target = Path(path).expanduser().absolute()
        classes = self._select_classes(groups)
        if (suffix := target.suffix.lower()) not in MAP_SUFFIXES:
            raise Error(f"{target.name} names no format for a map. End the name in one of: {', '.join(MAP_SUFFIXES)}.")
        if suffix in map_files.RASTER_SUFFIXES:
            return self._write_rasters(target, classes, period, dates=dates, overwrite=overwrite, progress=progress)
        self._write_polygons(target, classes, period, overwrite=overwrite, progress=progress)
        return [target]

    def _write_rasters(
        self,
        path: Path,
        classes: list[MapClass],
        days: Days | None,
        *,
        dates: bool,
        overwrite: bool,
        progress: Progress,
    ) -> list[Path]:
        mosaic, files = self._mosaic, name_site_files(path, list(self.sites))
        periods = mosaic.select_periods(days)
        mosaic.require_imagery(periods)
        self.require_teachers()
        self._require_unprotected(files[site] for site in periods)
        for site in periods:  # so that a refusal does not come after hours, with half of the files written
            Destination(files[site], overwrite=overwrite).check()
            if dates:
                with mosaic.name_failures(site):
                    require_times(mosaic.surveys[site].acquisitions)
        for site, site_progress in walk_sites(list(periods), progress):
            with mosaic.name_failures(site):
                maps = self.at(site)
                maps.require_unchanged()
                with Destination(files[site], overwrite=overwrite).draft() as draft:
                    if dates:
                        times = require_times(maps.survey.acquisitions)
                        map_files.write_dates(maps.class_map, classes, periods[site], times, draft, site_progress)
                    else:
                        map_files.write_classes(maps.class_map, classes, periods[site], draft, site_progress)
            cog.replace_sidecar(files[site], [] if dates else map_files.make_legend(classes))
        return [files[site] for site in periods]

    def _write_polygons(
        self, path: Path, classes: list[MapClass], days: Days | None, *, overwrite: bool, progress: Progress
    ) -> None:
        self._require_unprotected(list_parts(path))
        self.require_teachers()
        chosen = vector.check_format(path, list(self._mosaic.grids.values()))
        destination = Destination(path, chosen.name_layers(map_files.LAYER_NAME), overwrite=overwrite)
        destination.check()
        # Tracing takes long, so it comes before the draft: a GeoPackage may be edited until that is begun.
        names = [one.name for one in classes]
        layer = self.make_layer(names, period=days, for_lon_lat=chosen.is_in_lon_lat, progress=progress)
        with destination.draft() as draft:
            chosen.write(layer, draft)

    def _require_unprotected(self, paths: Iterable[Path]) -> None:
        """The images of the sites that are not selected are protected too."""
        require_all_unprotected(paths, [detection.survey for detection in self.sites.all_detections.values()])


@dataclass(frozen=True)
class GroupMap:
    """One group's part of a `Maps`. Later teaching does not change it."""

    maps: Maps
    name: str

    @cached_property
    def _total(self) -> Total:
        """A bare figure cannot name a site that it lacks, so it is refused."""
        self.maps.require_teachers()
        totals = self.maps.totals(groups=self.name, counts=False)
        if totals.missing:
            raise Error(
                f"There is no area of {self.name!r} for all sites; `totals` adds up the rest. {totals.notes[0]}"
            )
        return totals.rows[0]

    @property
    def area_px(self) -> int:
        return self._total.area_px

    @property
    def area_m2(self) -> float | None:
        """On the ellipsoid. None if any site has neither georeferencing nor a pixel size."""
        return self._total.area_m2

    @property
    def not_seen(self) -> Area:
        return self._total.not_seen

    def write(
        self,
        path: Location,
        *,
        dates: bool = False,
        period: Days | None = None,
        overwrite: bool = False,
        progress: Progress = silent,
    ) -> list[Path]:
        """A .tif holds 1 in the group, 0 outside and 255 where not seen; with `dates`, YYYYMMDD, 0 and -1."""
        return self.maps.write(path, self.name, dates=dates, period=period, overwrite=overwrite, progress=progress)
