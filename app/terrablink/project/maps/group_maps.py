"""The maps of all of a project's groups over all of its sites, as of one moment."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from terrablink.errors import Error
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.mapping.area.totals import Total, Totals
from terrablink.mapping.periods import Days
from terrablink.progress import Progress, silent
from terrablink.project.log.groups import Group
from terrablink.project.maps.map_files import Patch
from terrablink.project.maps.maps_by_site import MapsBySite
from terrablink.project.maps.site_maps import Location, Names, SiteMaps, get_number
from terrablink.units import Area


@dataclass(frozen=True)
class Maps:
    """Totals, patches and files. It never changes and does not touch the project, so any thread may use it.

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
            raise Error(f"Name one of the sites: {join_names(list(self.sites))}.")
        return site

    def select(self, sites: Iterable[str]) -> "Maps":
        """The same maps, at some of the sites only."""
        return replace(self, sites=self.sites.select(map(self._require_site, sites)))

    @property
    def is_empty(self) -> bool:
        """Whether nothing has been taught that could put ground in a group."""
        return self.sites.is_empty

    def get_number(self, group: str) -> int:
        """The value that a group has in a `MapTile`."""
        return get_number(self.groups, group)

    def totals(
        self,
        by: Location = "group",
        *,
        groups: Names = None,
        period: Days | None = None,
        zone_field: str | None = None,
        zone_layer: str | None = None,
        progress: Progress = silent,
    ) -> Totals:
        """`by` is "group", "year", "month", "date", or a vector file of zones."""
        return self.at().totals(
            by, groups=groups, period=period, zone_field=zone_field, zone_layer=zone_layer, progress=progress
        )

    def trace_patches(
        self, groups: Names = None, *, period: Days | None = None, progress: Progress = silent
    ) -> list[Patch]:
        """The polygons of the episodes that began in the period: by group and date, and then the largest first."""
        return self.at().trace_patches(groups, period=period, progress=progress)

    def write(
        self,
        path: Location,
        groups: Names = None,
        *,
        dates: bool = False,
        period: Days | None = None,
        overwrite: bool = False,
        progress: Progress = silent,
    ) -> None:
        """In the format that the suffix names, whole or not at all. Polygons have their dates in any case."""
        self.at().write(path, groups, dates=dates, period=period, overwrite=overwrite, progress=progress)


@dataclass(frozen=True)
class GroupMap:
    """One group's part of a `Maps`. Later teaching does not change it."""

    maps: Maps
    name: str

    @cached_property
    def _total(self) -> Total:
        return self.maps.totals(groups=self.name).rows[0]

    @property
    def area_px(self) -> int:
        return self._total.area_px

    @property
    def area_m2(self) -> float | None:
        """On the ellipsoid. None without georeferencing or a pixel size."""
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
    ) -> None:
        """A .tif holds 1 in the group, 0 outside and 255 where not seen; with `dates`, YYYYMMDD, 0 and -1."""
        self.maps.write(path, self.name, dates=dates, period=period, overwrite=overwrite, progress=progress)
