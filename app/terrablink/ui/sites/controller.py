"""Getting about a project of several sites: their list, the globe, and the flights between them."""

import shapely
from PySide6.QtWidgets import QVBoxLayout

from terrablink.imagery.acquisitions import Survey
from terrablink.project import Project, Site
from terrablink.ui.models.session import NO_FLIGHT
from terrablink.ui.sites.globe_view import GlobeView, SiteMark
from terrablink.ui.sites.site_list import SiteList
from terrablink.ui.sites.site_rows import MappedAreas, SiteRow, read_rows
from terrablink.ui.viewer.controller import ClearDateFinder
from terrablink.ui.workers import make_timer
from terrablink.ui.workspace import Controller, Workspace

_REFRESH_MS = 250  # a label is answered first, and the counts follow


class SitesController(Controller):
    """Holds the list and the globe, neither of which shows in a project of one site."""

    def __init__(self, workspace: Workspace, clear_date: ClearDateFinder) -> None:
        super().__init__(workspace)
        self._clear_date = clear_date
        self.list = SiteList()
        self.globe = GlobeView()
        self.list_wanted = True
        self._room_needed = False
        self.on_earth = False
        """Whether any of several sites has a place on the globe."""
        self._mapped = MappedAreas({}, exact=False)
        self._mapped_as_of: tuple[Project, int] | None = None
        self._mapped_is_followed = False
        self._footprints: dict[str, tuple[Survey, shapely.Geometry | None]] = {}
        self._refreshing = make_timer(self, self._refresh, _REFRESH_MS, once=True)
        over_canvas = QVBoxLayout(self.canvas)
        over_canvas.setContentsMargins(0, 0, 0, 0)
        over_canvas.addWidget(self.globe)
        self.globe.hide()
        self.list.hide()
        self._connect()

    def _connect(self) -> None:
        session, navigator = self.session, self.viewport.navigator
        self.list.chosen.connect(self._choose_row)
        self.globe.site_chosen.connect(self.show_site)
        session.loaded.connect(self._follow_sites)
        session.sites_changed.connect(self._follow_sites)
        session.revised.connect(self._refresh_soon)
        session.site_changed.connect(self._mark_site)
        session.selection_changed.connect(self._follow_selection)
        self.display.coverage_saved.connect(self._refresh_soon)
        self.display.changed.connect(self._place_list)
        self.display.loaded.connect(self.leave_globe)
        self.canvas.tool_changed.connect(self.leave_globe)
        navigator.moved_by_hand.connect(self.leave_globe)
        navigator.zoomed_past_scene.connect(self.show_globe)

    @property
    def busy(self) -> bool:
        return self._refreshing.isActive() or not self.globe.settled

    @property
    def several(self) -> bool:
        """Counting those that have failed or still wait."""
        return len(self.list.table.rows) > 1

    # The list

    def toggle_list(self) -> None:
        self.list_wanted = not self.list_wanted
        self._place_list()

    def make_room(self, needed: bool) -> None:
        """Put the list away while the board or the table of dates is open, which leaves the view little enough."""
        self._room_needed = needed
        self._place_list()

    def show_mapped_areas(self, areas: MappedAreas) -> None:
        """There are none while nothing measures them. The last then stay until the project changes."""
        project = self.session.project
        self._mapped_is_followed = bool(areas.by_site)
        if project and areas.by_site:
            self._mapped, self._mapped_as_of = areas, (project, project.version)
        self._refresh_soon()

    def _get_mapped_areas(self, project: Project) -> MappedAreas:
        still_good = self._mapped_is_followed or self._mapped_as_of == (project, project.version)
        return self._mapped if still_good else MappedAreas({}, exact=False)

    def _follow_sites(self) -> None:
        project = self.session.project
        sites = project.sites() if project else []
        self.on_earth = len(sites) > 1 and any(site.survey.grid.on_earth for site in sites)
        self._refresh()

    def _refresh_soon(self) -> None:
        if self.several and not self._refreshing.isActive():
            self._refreshing.start()

    def _refresh(self) -> None:
        self._refreshing.stop()
        project = self.session.project
        several = project is not None and (self.session.several_sites or bool(project.unfinished_sites()))
        self.list.show_rows(read_rows(project, self._get_mapped_areas(project)) if project and several else [])
        self._place_list()
        if self.display.on_globe:
            self._mark_globe()
        self.changed.emit()

    def _place_list(self) -> None:
        """During a check, its mapped areas would hint at the answers."""
        self.list.setVisible(self.several and self.list_wanted and not (self.display.checking or self._room_needed))

    def _mark_site(self) -> None:
        self.list.show_on_view(self.session.site.name if self.session.site else None)

    def _choose_row(self, row: SiteRow) -> None:
        if row.site:
            self.fly_to(row.site)
        elif row.failure:
            self.session.announced.emit(f"{row.name}: {row.failure}")

    # Going to a site

    def fly_to(self, site: Site) -> None:
        """By way of the globe, if both ends are on it. The site's imagery loads during the flight."""
        here = self.session.site
        from_earth = self.display.on_globe or (here and here != site and here.survey.grid.on_earth)
        if not (from_earth and site.survey.grid.on_earth and self.can_show_globe):
            self.show_site(site.name)
            return
        self.show_globe()
        self._enter(site.name)
        self.globe.fly_to(site.name)

    def show_site(self, name: str) -> None:
        """Show all of a site, on one date."""
        self.leave_globe()
        self._enter(name)
        self.viewport.visit(name, self.viewport.navigator.fit)

    def _enter(self, name: str) -> None:
        """A first visit begins on a clear date, as the opening of a project does."""
        seen = name in self.display.sites.settings or (self.session.site and self.session.site.name == name)
        self.session.go_to_site(name)
        self.display.pause()
        if not seen:
            self._clear_date.show()

    def step(self, by: int) -> None:
        """Show the next or the previous site of the list, as that is sorted."""
        sites = [row.site for row in self.list.table.rows if row.site]
        if self.session.site in sites:
            self.show_site(sites[(sites.index(self.session.site) + by) % len(sites)].name)

    def toggle_queue(self) -> None:
        """Narrow the queue to the site on view, or widen it again."""
        session = self.session
        session.set_filter(site=session.site.name if session.site and session.filter.site is None else None)

    # The globe

    @property
    def can_show_globe(self) -> bool:
        return self.on_earth and self.display.site is not None and not self.display.checking

    def toggle_globe(self) -> None:
        if self.display.on_globe:
            self.leave_globe()
        else:
            self.show_globe()

    def show_globe(self) -> None:
        if self.can_show_globe and self.session.site and not self.display.on_globe:
            self.display.on_globe = True
            self.canvas.hovered.emit(None)
            self._mark_globe()
            self.globe.show()
            self.globe.setGeometry(self.canvas.rect())
            self.globe.open_from(self.session.site.name)
            self.changed.emit()

    def leave_globe(self) -> None:
        if self.display.on_globe:
            self.display.on_globe = False
            self.globe.stop()
            self.globe.hide()
            self.changed.emit()

    def _mark_globe(self) -> None:
        rows = sorted(self.list.table.rows, key=lambda row: row.name)
        self.globe.set_sites(
            [SiteMark(row.name, self._find_footprint(row.site), row.progress.findings) for row in rows if row.site]
        )

    def _find_footprint(self, site: Site) -> shapely.Geometry | None:
        if site.name not in self._footprints or self._footprints[site.name][0] is not site.survey:
            self._footprints[site.name] = site.survey, site.footprint
        return self._footprints[site.name][1]

    def _follow_selection(self, seconds: float) -> None:
        if seconds != NO_FLIGHT and self.session.selected:
            self.leave_globe()
