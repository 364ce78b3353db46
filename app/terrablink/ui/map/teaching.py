"""Teaching a map: the active group, the clicks, strokes and polygons that train it, and where it is least sure."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import shapely
from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.clear_dates import find_clear_dates, find_latest_clear_date
from terrablink.imagery.reader import Reader
from terrablink.project import Group, Moment, Project, Site, clean_name
from terrablink.ui.canvas.canvas import Canvas
from terrablink.ui.canvas.sketch import BrushTool, PolygonTool
from terrablink.ui.map.pixel_focus import PixelFocus, SitePoint
from terrablink.ui.models.display_settings import DisplaySettings
from terrablink.ui.models.session import NO_FLIGHT, Session
from terrablink.ui.widgets import dialogs
from terrablink.ui.workers import Worker

_MAP_TOOLS = ("teach", "force_out")
_FORCE_OUT_HINT = "Click round ground that is in no group, and double-click to finish. Esc cancels."
_FIRST_DATES = 8  # of a series, among which a clear one is sought to show the ground before any change
_MAX_UNCERTAIN_PLACES = 12  # that the key goes through while nothing is taught


class ActiveGroup(QObject):
    """The group that is being taught or checked. It may be only a name, until its first training sample."""

    changed = Signal()
    chosen = Signal()
    """By the analyst, even if it is the same as before."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self._key = ""
        self._new_name = ""
        """The name of a group that its first training sample will make."""
        self._project = session.project
        session.loaded.connect(self._reset)
        session.revised.connect(self._follow)

    @property
    def groups(self) -> list[Group]:
        """The groups that have a map."""
        return self._session.mapped_groups

    @property
    def group(self) -> Group | None:
        """The group that was chosen, or else the newest."""
        groups = [] if self._new_name else self.groups
        return next((group for group in groups if group.key == self._key), groups[-1] if groups else None)

    @property
    def name(self) -> str:
        """Empty if there is no group, and none has been named."""
        return group.name if (group := self.group) else self._new_name

    def choose(self, name: str) -> None:
        name = clean_name(name)
        known = self._session.project.find_group(name) if self._session.project else None
        if known and known.interest == "ignore":
            raise Error(f"{known.name} is ignored, so it has no map. Choose another group, or change its interest.")
        self._key = known.key if known else ""
        self._new_name = "" if known else name
        self.chosen.emit()
        self.changed.emit()

    def try_to_choose(self, name: str) -> None:
        """As by a key, where an ignored group is a slip that needs no dialog."""
        try:
            self.choose(name)
        except Error as error:
            self._session.announced.emit(str(error))

    def _reset(self) -> None:
        """The choice outlives a new detection of the same project."""
        earlier, self._project = self._project, self._session.project
        if not (earlier and self._project and earlier.path == self._project.path):
            self._key = self._new_name = ""

    def _follow(self) -> None:
        project = self._session.project
        if self._new_name and project and (made := project.find_group(self._new_name)):
            self._key = made.key
            self._new_name = ""
        self.changed.emit()


class _TeachTool(BrushTool):
    """Its caption names the group that a click teaches."""

    def __init__(self, active_group: ActiveGroup, stroked: Callable[[Array, bool], object]) -> None:
        super().__init__("teach", "", stroked)
        self._active_group = active_group

    def caption(self) -> str:
        name = self._active_group.name or "it"
        return f"Click or drag: this is {name}. Right button: this is not. Shift-drag pans. Esc ends."


class TeachingTools:
    """Stores what the Teach and Force out tools draw at the site on view, as training samples.

    While one is in hand, an earlier date lies beside the one on view, so that nothing old is taught as new.
    """

    def __init__(self, window: QWidget, canvas: Canvas, active_group: ActiveGroup, focus: PixelFocus) -> None:
        self._window = window
        self._canvas = canvas
        self._session = canvas.session
        self._display = canvas.display
        self._active_group = active_group
        self._focus = focus
        self._uncertain_visited = 0
        self._shown_before: DisplaySettings | None = None
        self.worker = Worker(canvas)
        self.worker.failed.connect(canvas.viewport.failed)
        canvas.add_tool(_TeachTool(active_group, self._teach_stroke))
        canvas.add_tool(PolygonTool("force_out", _FORCE_OUT_HINT, canvas.use_once(self._force_out)))
        canvas.tool_changed.connect(self._follow_tool)
        self._session.revised.connect(self._reset_uncertain)
        self._display.loaded.connect(self._release_tool)
        canvas.viewport.scene_loader.opened.connect(self._follow_scene)
        active_group.chosen.connect(canvas.update)

    def ask_group(self, then: Callable[[], object] | None = None) -> None:
        """Ask for a new group's name. Afterwards call `then`, or else select the teach tool."""

        def choose(name: str, _: str) -> None:
            self._active_group.choose(name)
            (then or self.select_tool)()

        dialogs.ask_text(
            self._window, "New group", "Name the kind of change to map, such as Flood or Clearing:", choose
        )

    def select_tool(self) -> None:
        if self._canvas.tool != "teach":
            self._canvas.use_tool("teach")

    def _release_tool(self) -> None:
        if self._canvas.tool in _MAP_TOOLS and self._display.project is None:
            self._canvas.use_tool(None)

    def _follow_tool(self) -> None:
        teaching = self._canvas.tool in _MAP_TOOLS
        if teaching == self._display.teaching:
            return
        self._display.teaching = teaching
        if teaching:
            self._session.select(None, NO_FLIGHT)
            self._shown_before = self._display.shown
            self._display.set(map=True, overlays=True, mode="side")
            self._show_both_dates()
        else:
            self.worker.cancel()
            self._focus.clear()
            self._restore_comparison()

    def _follow_scene(self) -> None:
        """Another site may have come on view, with dates of its own."""
        if self._display.teaching and self._display.shown.mode == "side" and not self._session.selected:
            self._show_both_dates()

    def _show_both_dates(self) -> None:
        """The map has the changes of all dates, so the earlier picture is the first clear one.

        The later is the date on view, which says which change a click is about. The first date would show none.
        """
        display, scene = self._display, self._canvas.viewport.scene
        on_first = self._shown_before is not None and self._shown_before.mode == "single" and display.shown.date == 0
        later = None if on_first else display.latest_date
        display.set(date=later or display.count - 1, other=0)
        if scene and display.count > 2 and not self._focus.is_wanted:
            dates = display.pair
            reader = scene.textures.reader
            self.worker.start(lambda _: _choose_dates(reader, later), partial(self._show_clear_dates, dates))

    def _show_clear_dates(self, replaced: tuple[int, int], dates: tuple[int, int]) -> None:
        if self._display.pair == replaced:
            self._display.set(other=dates[0], date=dates[1])

    def _restore_comparison(self) -> None:
        """A comparison that the analyst chose meanwhile stays. A flicker of the whole map does not come back."""
        display, before = self._display, self._shown_before
        assert before
        earlier_mode = "single" if before.mode == "flicker" else before.mode
        display.set(mode=earlier_mode if display.shown.mode == "side" else display.shown.mode)

    def _teach_stroke(self, path_px: Array, positive: bool) -> None:
        site = self._display.site
        if not (site and len(path_px) and site.survey.grid.holds(*path_px.T).any()):
            return
        if positive and not self._active_group.name:
            self.ask_group(partial(self._teach_stroke, path_px, positive))
            return
        group = self._active_group.name if positive else None
        on = self._date_shown() if positive or self._is_mapped_on_the_date_shown(path_px[0]) else None
        if self._session.teach(partial(_teach, site, path_px, group, on)):
            self._focus.clear()

    def _force_out(self, shape_px: shapely.Geometry) -> None:
        if site := self._display.site:
            outline = vectors.to_map(shape_px, site.survey.grid)
            self._session.teach(
                lambda project: project.force(outline, None, site=site.name), "Forced that ground out of the map"
            )

    def _date_shown(self) -> Moment | None:
        """The date on screen, which says which change a training sample is about. The first date shows none."""
        site = self._display.site
        if site is None or not 0 < self._display.latest_date < len(site.survey.acquisitions):
            return None
        acquisition = site.survey.acquisitions[self._display.latest_date]
        return acquisition.when or acquisition.name

    def _is_mapped_on_the_date_shown(self, point_px: Array) -> bool:
        """If so, a negative sample is about that episode alone. All episodes show while the map is taught."""
        maps, (col, row) = self._session.maps, np.floor(point_px).astype(int).tolist()
        if (
            not maps
            or maps.is_empty
            or len(maps.survey.acquisitions) == 2
            or not maps.survey.grid.holds(col + 0.5, row + 0.5)
        ):
            return False
        pixel, date = maps.class_map.read_pixel(row, col), self._display.latest_date
        return bool(((pixel.group != 0) & (pixel.first <= date) & (date <= pixel.last)).any())

    def _reset_uncertain(self) -> None:
        self._uncertain_visited = 0
        self.worker.cancel()

    def go_to_least_sure(self) -> None:
        """Fly to where the maps are least sure, at any site. Until they are taught, each call goes to the next."""
        maps = self._session.all_maps
        self.select_tool()
        if not maps or maps.is_empty:
            return
        count = self._uncertain_visited % _MAX_UNCERTAIN_PLACES + 1
        self._uncertain_visited += 1
        self.worker.start(lambda progress: maps.sites.find_least_sure(count, progress=progress), self._show_uncertain)

    def _show_uncertain(self, places: Sequence[tuple[str, float, float]]) -> None:
        if places:
            self._session.select(None, NO_FLIGHT)
            self._focus.show(SitePoint(*places[-1]), self._display.show_pair)


def _choose_dates(reader: Reader, later: int | None) -> tuple[int, int]:
    """The first clear date before a later one, which is the latest clear one if none is given."""
    later = later or find_latest_clear_date(reader)
    return find_clear_dates(reader, range(min(later, _FIRST_DATES)))[0], later


def _teach(site: Site, path_px: Array, group: str | None, on: Moment | None, project: Project) -> None:
    grid = site.survey.grid
    places = list(zip(*grid.to_xy(*path_px.T), strict=True))
    if len(places) > 1:
        project.teach_stroke(places, group, on=on, site=site.name)
    else:
        project.teach(*places[0], group, on=on, site=site.name)
