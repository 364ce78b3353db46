"""Handing on the map and its totals."""

from functools import partial
from pathlib import Path

from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QWidget

from terrablink.errors import Error
from terrablink.export.totals import write_totals
from terrablink.progress import Progress
from terrablink.project import Totals, open_project
from terrablink.ui.models.jobs import Worker
from terrablink.ui.models.processes import in_process
from terrablink.ui.models.session import Session
from terrablink.ui.models.tallies import AreaTotals
from terrablink.ui.models.totals_table import table_of
from terrablink.ui.widgets import dialogs

_RASTERS = "Cloud-optimised GeoTIFF (*.tif *.tiff)"
_POLYGONS = "GeoPackage, GeoJSON or KMZ (*.gpkg *.geojson *.kmz)"


def _write_map(path: Path, target: Path, dates: bool, overwrite: bool, progress: Progress) -> None:
    with open_project(path) as project:
        project.maps().write(target, dates=dates, overwrite=overwrite, progress=progress)


class MapExports:
    def __init__(self, window: QWidget, session: Session, tallies: AreaTotals, tasks: Worker) -> None:
        self._window = window
        self._session = session
        self._tallies = tallies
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
            self._tasks.add(work, lambda _: self._session.said.emit(f"Wrote {target.name}"))

        dialogs.ask_save(self._window, title, kinds, f"{project.path.stem} {ending}", write)

    def _totals(self) -> Totals:
        if not (self._tallies.counted and self._tallies.totals):
            raise Error("The totals are still being counted. Try again when they show in the Map tab.")
        return self._tallies.totals

    def copy_totals(self) -> None:
        QGuiApplication.clipboard().setText(table_of(self._totals()).for_pasting())
        self._session.said.emit("Copied the totals")

    def ask_totals(self) -> None:
        totals = self._totals()

        def write(target: Path) -> None:
            self._session.act(
                lambda project: write_totals(project, totals, target, overwrite=True), f"Wrote {target.name}"
            )

        if project := self._session.project:
            name = f"{project.path.stem} by {totals.by}.csv"
            dialogs.ask_save(self._window, "Save the totals", "CSV (*.csv)", name, write)
