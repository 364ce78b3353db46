"""The controller of exports, which also says which of the analyst's own features are affected."""

from functools import partial
from pathlib import Path

import numpy as np
import shapely

from terrablink.export import write_affected
from terrablink.imagery.own_features import OwnFeatures
from terrablink.progress import Progress
from terrablink.project import Affected, AffectedFeature, Project
from terrablink.ui.briefing.controller import BriefingController
from terrablink.ui.exports.affected_dialog import AffectedDialog
from terrablink.ui.exports.writer import ExportWriter, Job
from terrablink.ui.map.controller import MapController
from terrablink.ui.workspace import Controller, Workspace

_AFFECTED_FILES = "CSV (*.csv);;GeoPackage (*.gpkg);;Shapefile (*.shp)"
_SPAN_PER_FEATURE = 2.0


class ExportController(Controller):
    """Holds what the Export dialog's forms need, and the dialog of what is affected."""

    def __init__(self, workspace: Workspace, mapping: MapController, briefing: BriefingController) -> None:
        super().__init__(workspace)
        self._active_group = mapping.active_group
        self.area_totals = mapping.area_totals
        self.briefing = briefing
        self.writer = ExportWriter(self.window, self.session, self.tasks)
        self.affected = AffectedDialog(self.window, self.session)
        self.affected.save_wanted.connect(self._ask_affected_target)
        self.affected.feature_chosen.connect(self._go_to_feature)
        self.affected.finished.connect(self._hide_feature)

    @property
    def busy(self) -> bool:
        return self.affected.worker.busy

    def close(self) -> None:
        self.affected.reject()
        self.affected.worker.close()

    def ask_affected(self) -> None:
        self.affected.begin(self._active_group.name)

    def _ask_affected_target(self, answer: Affected) -> None:
        job = Job(partial(_write_affected, answer), f"{answer.file.stem} affected.csv", _AFFECTED_FILES)
        self.writer.ask_target(job, self.affected)

    def _go_to_feature(self, answer: Affected, feature: AffectedFeature) -> None:
        """At the first site that has any of it."""
        alone = OwnFeatures(answer.file.name, answer.crs, np.array([feature.shape]), fields={}, rows=[{}], total=1)
        for site in self.session.project.sites() if self.session.project else ():
            grid = site.survey.grid
            for shape_px in alone.place(grid).shapes_px:
                on_grid = shape_px & shapely.box(*grid.box.bounds)
                self.viewport.visit(site.name, partial(self.canvas.fly_to_feature, on_grid, _SPAN_PER_FEATURE))
                return
        self.session.announced.emit(f"{feature.name} is not on the imagery")

    def _hide_feature(self) -> None:
        self.canvas.outline_feature(None)


def _write_affected(answer: Affected, project: Project, target: Path, overwrite: bool, _: Progress) -> str:
    write_affected(project, answer, target, overwrite=overwrite)
    return f"Wrote {target.name}"
