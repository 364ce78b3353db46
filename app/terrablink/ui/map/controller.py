"""Leading from the first finding to the map, and bringing the Map tab forward when it is needed."""

from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QWidget

from terrablink.errors import Error
from terrablink.export import write_totals
from terrablink.progress import Progress
from terrablink.project import Area, Totals, open_project
from terrablink.ui.canvas.canvas import Canvas
from terrablink.ui.map.area_totals import AreaTotals, build_totals_table
from terrablink.ui.map.panel import MapPanel
from terrablink.ui.map.teaching import ActiveGroup
from terrablink.ui.models.session import Session
from terrablink.ui.widgets import dialogs
from terrablink.ui.widgets.controls import HintBar
from terrablink.ui.widgets.panel_layout import PanelLayout
from terrablink.ui.workers import Worker, in_process
from terrablink.units import HECTARE, PIXEL, SQUARE_METRE, Unit
from terrablink.view.clear_dates import latest_clear_date


class MapGuide:
    def __init__(
        self, canvas: Canvas, active_group: ActiveGroup, hint: HintBar, layout: PanelLayout, panel: MapPanel
    ) -> None:
        self._canvas = canvas
        self._session = canvas.session
        self._display = canvas.display
        self._active_group = active_group
        self._hint = hint
        self._layout = layout
        self._panel = panel
        self._hinted = False
        self._at_work = False, False
        self.worker = Worker(canvas)
        self.worker.failed.connect(canvas.viewport.problem)
        hint.followed.connect(self.show_whole_map)
        self._display.loaded.connect(self.worker.cancel)
        self._session.loaded.connect(self._begin)
        self._session.revised.connect(self._offer)
        self._display.changed.connect(self._follow_display)

    def _begin(self) -> None:
        self._hint.hide()
        self._hinted = bool(self._active_group.groups)

    def _offer(self) -> None:
        if not self._active_group.groups:
            self._hint.hide()
        elif not self._hinted:
            self._hinted = True
            self._hint.setVisible(self._canvas.viewport.has_imagery and not self._display.shown.map)

    def show_whole_map(self) -> None:
        """On the latest clear date, ready to be taught."""
        viewport = self._canvas.viewport
        if not ((scene := viewport.scene) and self._display.project):
            return
        self._canvas.use_tool("teach")
        self._display.set(mode="single", map=True, overlays=True)
        self._layout.show_tab(self._panel)
        viewport.navigator.fit()
        self.worker.start(lambda _: latest_clear_date(scene.textures), self._display.go_to)

    def _follow_display(self) -> None:
        display = self._display
        if display.shown.map:
            self._hint.hide()
        at_work = display.teaching, display.checking
        if at_work != self._at_work and any(at_work):
            self._layout.show_tab(self._panel)
        self._at_work = at_work


_RASTERS = "Cloud-optimised GeoTIFF (*.tif *.tiff)"
_POLYGONS = "GeoPackage, GeoJSON or KMZ (*.gpkg *.geojson *.kmz)"


def _write_map(path: Path, target: Path, dates: bool, overwrite: bool, progress: Progress) -> None:
    with open_project(path) as project:
        project.maps().write(target, dates=dates, overwrite=overwrite, progress=progress)


class MapExports:
    def __init__(self, window: QWidget, session: Session, area_totals: AreaTotals, tasks: Worker) -> None:
        self._window = window
        self._session = session
        self._area_totals = area_totals
        self._tasks = tasks

    def ask_raster(self) -> None:
        self._ask("Export the map", _RASTERS, "map.tif", dates=False)

    def ask_dates(self) -> None:
        self._ask("Export the map's dates", _RASTERS, "dates.tif", dates=True)

    def ask_polygons(self) -> None:
        self._ask("Export the map's polygons", _POLYGONS, "map.gpkg", dates=False)

    def _ask(self, title: str, kinds: str, ending: str, *, dates: bool) -> None:
        project = self._session.project
        maps = self._session.maps
        if not (project and maps) or maps.empty:
            raise Error("There is no map to export yet. Label a cue, or press Q and click a change.")

        def write(target: Path) -> None:
            agreed = target.exists()
            work = in_process(partial(_write_map, project.path, target, dates, agreed), "Exporting")
            self._tasks.add(work, lambda _: self._session.announced.emit(f"Wrote {target.name}"))

        dialogs.ask_save(self._window, title, kinds, f"{project.path.stem} {ending}", write)

    def _totals(self) -> Totals:
        if not (self._area_totals.counted and self._area_totals.totals):
            raise Error("The totals are still being counted. Try again when they show in the Map tab.")
        return self._area_totals.totals

    def copy_totals(self) -> None:
        QGuiApplication.clipboard().setText(build_totals_table(self._totals()).to_tsv())
        self._session.announced.emit("Copied the totals")

    def ask_totals(self) -> None:
        totals = self._totals()

        def write(target: Path) -> None:
            self._session.act(
                lambda project: write_totals(project, totals, target, overwrite=True), f"Wrote {target.name}"
            )

        if project := self._session.project:
            name = f"{project.path.stem} by {totals.by}.csv"
            dialogs.ask_save(self._window, "Save the totals", "CSV (*.csv)", name, write)


_MIN_PIXEL_FOR_HECTARES_M2 = 25


def _number(text: str) -> float:
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = np.nan
    if not 0 <= number < np.inf:
        raise Error("Give a number that is not negative, such as 0.5.")
    return number


def _units(pixel: Area) -> list[Unit]:
    """The most suitable first."""
    if pixel.m2 is None:
        return [PIXEL]
    return [HECTARE, SQUARE_METRE, PIXEL] if pixel.m2 >= _MIN_PIXEL_FOR_HECTARES_M2 else [SQUARE_METRE, HECTARE, PIXEL]


class Sizes:
    def __init__(self, window: QWidget, session: Session) -> None:
        self._window = window
        self._session = session

    def ask_least_patch(self) -> None:
        project = self._session.project
        if not (project and (maps := self._session.maps)):
            return
        pixel = Area(1, maps.areas.middle_pixel_m2 if maps.areas.known else None)
        units = {unit.name: unit for unit in _units(pixel)}

        def answer(text: str, unit_name: str) -> None:
            amount, unit = _number(text), units[unit_name]
            size = {"area_px": amount} if unit.m2 is None else {"area_m2": amount * unit.m2}
            said = f"Patches under {amount:,g} {unit.symbol} are left out" if amount else "Patches of any size count"
            self._session.teach(lambda project: project.set_least_patch(**size), said)

        now = f"{_units(pixel)[0].amount(project.least_patch):.4g}"
        prompt = "Leave smaller patches out of every map and total. 0 keeps them all."
        dialogs.ask_text(self._window, "Least patch", prompt, answer, now, list(units))

    def ask_pixel_size(self) -> None:
        def answer(text: str, _: str) -> None:
            if project := self._session.project:
                project.set_pixel_size(_number(text) if text.strip() else None)
                self._session.refresh_list()

        size_m = self._session.project.pixel_size if self._session.project else None
        prompt = "The side of one pixel on the ground, in metres. Leave it empty to measure in pixels."
        dialogs.ask_text(self._window, "Pixel size", prompt, answer, f"{size_m:g}" if size_m else "")
