"""The map's areas, kept up to date in the background while something shows them."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
from PySide6.QtCore import QObject, Signal

from terrablink.arrays import Array
from terrablink.errors import Cancelled, Error
from terrablink.imagery.addresses import Address
from terrablink.progress import Progress
from terrablink.project import Area, Maps, Project, Total, Totals, home, open_project
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.workers import Task, Worker, make_subprocess_task, make_timer
from terrablink.units import add_areas, format_count

BY_SITE, BY_ZONE = "site", "zone"
ESTIMATING = "Estimating every site"

_BREAKDOWNS = ("group", "year", "month", "date")
_ZONES_MEMO = "zones"
_POLL_MS = 30
_ESTIMATE_DELAY_MS = 1500  # in a run of labels, the next cues need the cores and the memory
_COUNT_DELAY_MS = 2000  # a count of a large scene is lost at the next training sample
_MAX_QUICK_PIXELS = 1_000_000  # of the sites that are not on view. More are counted in another process.
_MAX_QUICK_OBJECTS = 20  # tracing more would hold up the next click, so the count waits for a pause


class ZoneFile(NamedTuple):
    """A vector file whose polygons divide the totals, and the field that names them."""

    path: str
    layer: str
    field: str


class _Count(NamedTuple):
    tables: list[Totals]
    refusal_of_zones: str
    patches: dict[str, Array]


Areas = dict[str, Area]
"""By group."""


class AreaTotals(QObject):
    """The area and the count of each group, at each site and at all.

    After a change it waits for the view, estimates the site on view, and then counts every pixel. Other sites are
    read only while a panel shows them.
    """

    changed = Signal()
    failed = Signal(str)

    def __init__(self, viewport: Viewport) -> None:
        super().__init__(viewport)
        self._viewport = viewport
        self._session = viewport.session
        self.by = _BREAKDOWNS[0]
        self._had_several_sites = False
        self.zones: ZoneFile | None = None
        self.site_areas: dict[str, Areas] = {}
        self.areas: Areas = {}
        """Of all sites. Both stay until newer ones are known."""
        self.exact = False
        self.counted = False
        """Whether `totals` are those of the map as it is now."""
        self.patches: dict[str, Array] = {}
        """Where the patches of the counted map lie, at the site that was on view."""
        self._estimated: dict[str, bool] = {}
        """The sites that have been measured since the map changed, and whether exactly."""
        self._totals: dict[str, Totals] = {}
        self._maps: Maps | None = None
        self._watched = False
        self._estimating = Worker(self)
        self.counting = Worker(self)
        self._awaiting_view = make_timer(self, self._start_when_drawn, _POLL_MS)
        self._estimate_delay = make_timer(self, self._estimate, _ESTIMATE_DELAY_MS, once=True)
        self._count_delay = make_timer(self, self._measure_all_sites, _COUNT_DELAY_MS, once=True)
        for worker in (self._estimating, self.counting):
            worker.failed.connect(self.failed)
        self._session.loaded.connect(self._reset)
        self._session.sites_changed.connect(self._follow_new_sites)
        self._session.revised.connect(self._follow)
        self._session.site_changed.connect(self._follow_site)
        self._session.selection_changed.connect(self._postpone)
        viewport.display.changed.connect(self._follow)

    @property
    def breakdowns(self) -> tuple[str, ...]:
        """Besides that by zone."""
        return (*_BREAKDOWNS, BY_SITE) if self._session.several_sites else _BREAKDOWNS

    @property
    def totals(self) -> Totals | None:
        return self._totals.get(self.by)

    def get_counted(self, by: str) -> Totals | None:
        """None while they are out of date."""
        return self._totals.get(by) if self.counted else None

    @property
    def busy(self) -> bool:
        waiting = any(wait.isActive() for wait in (self._awaiting_view, self._estimate_delay, self._count_delay))
        return waiting or self._estimating.busy or self.counting.busy

    @property
    def area_texts(self) -> dict[str, str]:
        """Of the site on view, by group. Once every pixel is counted, so are the objects."""
        site = self._session.site.name if self._session.site else ""
        if self.exact and (totals := self._totals.get(BY_SITE)):
            return {row.group: _describe_total(row) for row in totals.rows if row.part == site}
        return _describe(self.site_areas.get(site, {}), exact=self._estimated.get(site, False))

    @property
    def overall_texts(self) -> dict[str, str]:
        if self.exact:
            return {row.group: _describe_total(row, with_confirmed=True) for row in self._list_group_totals()}
        return _describe(self.areas, exact=False)

    @property
    def uncounted(self) -> set[str]:
        """The names of the mapped groups in which a count means nothing, as far as is known."""
        return {row.group for row in self._list_group_totals() if row.area_px and row.count is None}

    def _list_group_totals(self) -> tuple[Total, ...]:
        """As they were last counted."""
        return self._totals["group"].rows if self._totals else ()

    def watch(self, watched: bool) -> None:
        """Say whether a panel shows the totals. The map's key shows the site on view whenever the map is on."""
        self._watched = watched
        self._follow()
        if watched and self._maps and not (self.counted or self.busy):
            self._measure_all_sites()

    def divide_by(self, breakdown: str) -> None:
        self.by = breakdown
        self.changed.emit()

    def use_zones(self, zones: ZoneFile) -> None:
        """Divide the totals by zone. The project remembers the file, if it can be written to."""
        self.zones = zones
        home.allow([zones.path])
        if project := self._session.project:
            with suppress(Error):
                project.set_memo(_ZONES_MEMO, msgspec.json.encode(zones))
        self.by = BY_ZONE
        self._totals.pop(BY_ZONE, None)
        self._restart()

    def _reset(self) -> None:
        session = self._session
        later = session.site.survey.acquisitions[1:] if session.site else ()
        years = {acquisition.when.year for acquisition in later if acquisition.when}
        self.by = BY_SITE if session.several_sites else "year" if len(years) > 1 else "group"
        self._had_several_sites = session.several_sites
        self.zones = _load_zones(session.project) if session.project else None
        self._maps = None
        self._restart()

    def _follow_new_sites(self) -> None:
        """A review that began with the first site goes by site once there is a second."""
        if self._session.several_sites and not self._had_several_sites and self.by != BY_ZONE:
            self._had_several_sites = True
            self.divide_by(BY_SITE)

    def _follow(self) -> None:
        if self._maps is None and not (self._watched or self._viewport.display.shown.map):
            return
        maps = self._session.all_maps if self._watched or self._viewport.display.shown.map else None
        if maps is self._maps:
            return
        if maps and maps.is_empty:
            maps = None
        if maps != self._maps:
            self._maps = maps
            self._restart()

    def _follow_site(self) -> None:
        """A check hides the areas, and goes to another site with each answer."""
        site, is_shown = self._session.site, not self._viewport.display.checking
        if self._maps and site and is_shown and not (self.counted or site.name in self._estimated):
            self._awaiting_view.start()
        self.changed.emit()

    def _restart(self) -> None:
        self._estimating.cancel()
        self.counting.cancel()
        self._estimate_delay.stop()
        self._count_delay.stop()
        self.counted = False
        self.patches = {}
        self._estimated = {}
        if self._maps:
            self._awaiting_view.start()
        else:
            self._awaiting_view.stop()
            self.areas, self.site_areas, self._totals = {}, {}, {}
        self.changed.emit()

    def _postpone(self) -> None:
        """While the analyst goes from cue to cue, a count that no panel shows waits for a pause."""
        for wait in (self._estimate_delay, self._count_delay):
            if wait.isActive() and not self._watched:
                wait.start()

    def _start_when_drawn(self) -> None:
        if not (self._maps and self._viewport.render_loop.map_sharp):
            return
        self._awaiting_view.stop()
        if self._is_quick and sum(row.count or 0 for row in self._list_group_totals()) <= _MAX_QUICK_OBJECTS:
            self._count()
        elif self.area_texts and not (self._watched or self._viewport.display.teaching):
            self.exact = False
            self._estimate_delay.start()
            self.changed.emit()
        else:
            self._estimate()

    @property
    def _is_quick(self) -> bool:
        """Whether every pixel of every site can be counted at once."""
        maps, on_view = self._maps, self._session.maps
        if not (maps and on_view and on_view.quick_is_exact):
            return False
        others = (one.survey.grid for site, one in maps.sites.detections.items() if site != on_view.site)
        return sum(grid.width * grid.height for grid in others) <= _MAX_QUICK_PIXELS

    def _estimate(self) -> None:
        """The site on view, unless its imagery is missing."""
        if maps := self._session.maps:
            show = partial(self._show_site_on_view, exact=maps.quick_is_exact)
            self._estimating.start(lambda _: {maps.site: maps.quick_areas()}, show)
        else:
            self._show_site_on_view({}, exact=False)

    def _show_site_on_view(self, areas: dict[str, Areas], *, exact: bool) -> None:
        if not (self.counted or self.counting.busy):
            self._count_delay.start()
        self._show_estimates(areas, exact=exact)

    def _show_estimates(self, areas: dict[str, Areas], *, exact: bool) -> None:
        """The areas of all sites are the sum of the latest of each, once each has some."""
        if self.counted or not self._maps:
            return
        self.site_areas = self.site_areas | areas
        self._estimated = dict.fromkeys(areas, exact) | self._estimated
        self.exact = False
        self.areas = {}
        for group in self._maps.groups:
            known = [one[group.name] for one in self.site_areas.values() if group.name in one]
            if len(known) == len(self._maps.sites):
                self.areas[group.name] = add_areas(known)
        self.changed.emit()

    def _measure_all_sites(self) -> None:
        """Several large sites take long to count, so they are all estimated first."""
        project, several = self._session.project, self._session.several_sites
        if not project or (several and not self._watched):
            return
        if several and (maps := self._session.maps) and not maps.quick_is_exact:
            estimate = make_subprocess_task(partial(_estimate_sites_of_file, project.path), ESTIMATING)
            self.counting.start(estimate, self._show_estimates_and_count)
        else:
            self._count()

    def _show_estimates_and_count(self, areas: dict[str, Areas]) -> None:
        self._count()
        self._show_estimates(areas, exact=False)

    def _count(self) -> None:
        project = self._session.project
        assert project and self._maps and self._session.site
        site = self._session.site.name
        task: Task = partial(_count_totals, self._maps, self.zones, site)
        if not self._is_quick:
            task = make_subprocess_task(partial(_count_totals_of_file, project.path, self.zones, site), "Counting")
        self.counting.start(task, self._show_count)

    def _show_count(self, counted: _Count) -> None:
        self._totals = {totals.by: totals for totals in counted.tables}
        self.areas = {row.group: row.area for row in self._totals["group"].rows}
        self.site_areas = {site: {} for site in self._totals[BY_SITE].parts}
        for row in self._totals[BY_SITE].rows:
            self.site_areas[row.part][row.group] = row.area
        self.exact = self.counted = True
        self.patches = counted.patches
        if counted.refusal_of_zones:
            self.zones = None
            if self.by == BY_ZONE:
                self.by = _BREAKDOWNS[0]
                self.failed.emit(counted.refusal_of_zones)
        self.changed.emit()


def _describe(areas: Areas, *, exact: bool) -> dict[str, str]:
    return {group: ("" if exact else "about ") + str(area) for group, area in areas.items()}


def _describe_total(total: Total, *, with_confirmed: bool = False) -> str:
    if total.count is None:
        return str(total.area)
    confirmed = f", {total.confirmed:,} confirmed" if with_confirmed else ""
    return f"{format_count(total.count, 'object')}{confirmed} · {total.area}"


def _load_zones(project: Project) -> ZoneFile | None:
    """The project's last zones, if their file is still there. A share that this user did not choose is not read."""
    memo = project.memo(_ZONES_MEMO)
    zones = msgspec.json.decode(memo, type=ZoneFile) if memo else None
    available = (
        zones and (not Address(zones.path).is_networked or home.allowed(zones.path)) and Path(zones.path).exists()
    )
    return zones if available else None


def _count_totals(maps: Maps, zones: ZoneFile | None, site: str, progress: Progress) -> _Count:
    tables, refusal_of_zones = _tabulate(maps, zones, progress)
    is_mapped = site in maps.sites and site not in tables[0].missing
    return _Count(tables, refusal_of_zones, {site: maps.at(site).locate_patches(progress)} if is_mapped else {})


def _tabulate(maps: Maps, zones: ZoneFile | None, progress: Progress) -> tuple[list[Totals], str]:
    """In every breakdown, from one walk over the sites. With it comes why the zones were refused, if they were."""
    breakdowns = [*_BREAKDOWNS, BY_SITE]
    if not zones:
        return maps.tabulate(breakdowns, progress=progress), ""
    try:
        with_zones = [*breakdowns, zones.path]
        return maps.tabulate(with_zones, zone_field=zones.field or None, zone_layer=zones.layer, progress=progress), ""
    except Cancelled:
        raise
    except Error as error:
        return maps.tabulate(breakdowns, progress=progress), str(error)


def _count_totals_of_file(path: Path, zones: ZoneFile | None, site: str, progress: Progress) -> _Count:
    with open_project(path) as project:
        return _count_totals(project.maps(), zones, site, progress)


def _estimate_sites_of_file(path: Path, progress: Progress) -> dict[str, Areas]:
    with open_project(path) as project:
        maps, site_areas = project.maps(), {}
        for site, areas in maps.estimate_areas():
            site_areas[site] = areas
            progress(ESTIMATING, len(site_areas) / len(maps.sites))
        return site_areas
