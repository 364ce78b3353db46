"""Writing a project, its objects or a training set in another process, and saying what is affected."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices

from terrablink.errors import Error, WouldOverwrite
from terrablink.export import (
    FORMATS,
    Format,
    export,
    find_format,
    select_ids,
    write_affected,
    write_dataset,
    write_objects,
)
from terrablink.export.dataset.folder import DEFAULT_SIZE_PX, MAX_SIZE_PX, MIN_SIZE_PX
from terrablink.export.report import Wishes
from terrablink.imagery.own_features import OwnFeatures
from terrablink.progress import Progress
from terrablink.project import Affected, AffectedFeature, Filter, Project, open_project
from terrablink.ui.briefing.recorder import name_export
from terrablink.ui.error_reporter import strip_advice
from terrablink.ui.exports.affected_dialog import AffectedDialog, ChosenFeature
from terrablink.ui.exports.report_dialog import ReportDialog
from terrablink.ui.models.session import NO_FLIGHT, Session
from terrablink.ui.widgets import dialogs
from terrablink.ui.workers import make_subprocess_task
from terrablink.ui.workspace import Controller, Workspace
from terrablink.units import format_count

_OBJECT_FILES = "GeoPackage (*.gpkg);;Shapefile (*.shp);;GeoJSON (*.geojson);;KMZ (*.kmz);;CSV (*.csv)"
_AFFECTED_FILES = "CSV (*.csv);;GeoPackage (*.gpkg);;Shapefile (*.shp)"
_MIN_SPAN_PX, _SPAN_PER_FEATURE = 160, 1.5
_CHOSEN_FEATURE = "affected"  # its key among the canvas's overlays

Write = Callable[[Project, Path, bool, Progress], str]
"""It is given the target and whether to overwrite it, and gives what to tell the user."""


class ExportController(Controller):
    """Asks where an export goes, and before it replaces anyone's work."""

    def __init__(self, workspace: Workspace, active_group: Callable[[], str]) -> None:
        super().__init__(workspace)
        self._active_group = active_group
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

    def ask(self, chosen: Format) -> None:
        """A format that holds one grid is written of the site on view."""
        project, site = self.session.project, self.session.site
        if not (project and site):
            return
        if chosen.takes_wishes:
            ReportDialog(self.window, project, site, chosen, self._ask_target).open()
        else:
            self._ask_target(chosen, Wishes(sites=(site.name,) if chosen.of_one_site else None))

    def ask_news_report(self) -> None:
        """The usual report, beginning with what is new."""

        def ask_target(chosen: Format, wishes: Wishes) -> None:
            self._ask_target(chosen, replace(wishes, news=True))

        if (project := self.session.project) and (site := self.session.site):
            dialog = ReportDialog(self.window, project, site, FORMATS["html"], ask_target)
            dialog.setWindowTitle("Report of what is new")
            dialog.open()

    def _ask_target(self, chosen: Format, wishes: Wishes) -> None:
        kinds = f"{chosen.title} ({' '.join(f'*{suffix}' for suffix in chosen.suffixes)})"
        name = name_export(self.session, chosen.suffixes[0], wishes.sites[0] if wishes.sites else None)
        dialogs.ask_target(self.window, f"Export: {chosen.title}", kinds, name, partial(self._export, wishes))

    def _export(self, wishes: Wishes, target: Path) -> None:
        def finish(message: str) -> None:
            self.session.announced.emit(message + remark)
            if (chosen := find_format(target)) and chosen.takes_wishes:
                show = partial(QDesktopServices.openUrl, QUrl.fromLocalFile(str(target)))
                dialogs.confirm(self.window, f"The report is in {target}.", "Open it", show)

        remark = _filter_remark(self.session, target)
        self._write(partial(_export_file, wishes, _choose_cues(self.session, target)), target, finish)

    def _write(self, write: Write, target: Path, finish: Callable[[str], object] | None = None) -> None:
        """If work would be lost, it asks, and then writes again. Without `finish`, the message is shown briefly."""
        if not (project := self.session.project):
            return
        self.session.about_to_act.emit()
        job = partial(_run_write, write, project.path, project.analyst, target)

        def start(*, overwrite: bool) -> None:
            self.tasks.add(make_subprocess_task(partial(job, overwrite), "Exporting"), end)

        def end(outcome: _Outcome) -> None:
            if outcome.is_refused:
                again = partial(start, overwrite=True)
                dialogs.confirm(self.window, f"{outcome.message} Replace it?", "Replace", again, risky=True)
            else:
                (finish or self.session.announced.emit)(outcome.message)

        start(overwrite=False)

    # Objects

    def ask_objects(self) -> None:
        name = name_export(self.session, " objects.gpkg", None)
        dialogs.ask_target(self.window, "Export objects", _OBJECT_FILES, name, partial(self._write, _export_objects))

    def ask_dataset(self) -> None:
        def ask_folder(text: str, _: str) -> None:
            if not (text.strip().isdecimal() and MIN_SIZE_PX <= int(text) <= MAX_SIZE_PX):
                raise Error(f"Give a whole number of pixels from {MIN_SIZE_PX} to {MAX_SIZE_PX:,}.")
            write = partial(_export_dataset, int(text))
            start = partial(self._write, write, finish=partial(dialogs.inform, self.window))
            name = name_export(self.session, " training set", None).replace(".", " ")  # a dot would begin a suffix
            dialogs.ask_target(self.window, "A new folder for the training set", "Folders (*)", name, start)

        prompt = "The side of a tile, in pixels:"
        dialogs.ask_text(self.window, "Export a training set", prompt, ask_folder, str(DEFAULT_SIZE_PX))

    # What is affected

    def ask_affected(self) -> None:
        self.affected.begin(self._active_group())

    def _ask_affected_target(self, answer: Affected) -> None:
        name, write = f"{answer.file.stem} affected.csv", partial(self._write, partial(_export_affected, answer))
        dialogs.ask_target(self.affected, "Save what is affected", _AFFECTED_FILES, name, write)

    def _go_to_feature(self, answer: Affected, feature: AffectedFeature) -> None:
        """At the first site that has any of it."""
        alone = OwnFeatures(answer.file.name, answer.crs, np.array([feature.shape]), fields={}, rows=[{}], total=1)
        for site in self.session.project.sites() if self.session.project else ():
            grid = site.survey.grid
            for shape_px in alone.place(grid).shapes_px:
                self.viewport.visit(site.name, partial(self._show_feature, shape_px & shapely.box(*grid.box.bounds)))
                return
        self.session.announced.emit(f"{feature.name} is not on the imagery")

    def _show_feature(self, shape_px: shapely.Geometry) -> None:
        """The selected cue is let go, so that no key labels it unseen."""
        self.session.select(None, NO_FLIGHT)
        left, top, right, bottom = shape_px.bounds
        span_px = max(_MIN_SPAN_PX, _SPAN_PER_FEATURE * max(right - left, bottom - top))
        self.viewport.navigator.go_to((left + right) / 2, (top + bottom) / 2, span_px)
        self.canvas.overlays[_CHOSEN_FEATURE] = ChosenFeature([shape_px])
        self.canvas.update()

    def _hide_feature(self) -> None:
        self.canvas.overlays.pop(_CHOSEN_FEATURE, None)
        self.canvas.update()


# In the other process


class _Outcome(NamedTuple):
    message: str
    is_refused: bool = False
    """Whether work would have been lost. The message then says which."""


def _run_write(
    write: Write, project: Path, analyst: str, target: Path, overwrite: bool, progress: Progress
) -> _Outcome:
    with open_project(project, analyst=analyst) as opened:
        try:
            return _Outcome(write(opened, target, overwrite, progress))
        except WouldOverwrite as refusal:
            return _Outcome(strip_advice(refusal), is_refused=True)


def _export_file(
    wishes: Wishes, only: Filter | frozenset[str] | None, project: Project, target: Path, overwrite: bool, _: Progress
) -> str:
    export(project, target, overwrite=overwrite, wishes=wishes, only=only)
    return f"Wrote {target.name}"


def _export_objects(project: Project, target: Path, overwrite: bool, progress: Progress) -> str:
    found = write_objects(project, target, overwrite=overwrite, progress=progress)
    return (
        f"Wrote {target.name}: {format_count(len(found), 'object')}, {sum(one.confirmed for one in found):,} confirmed"
    )


def _export_dataset(size_px: int, project: Project, folder: Path, overwrite: bool, progress: Progress) -> str:
    return str(write_dataset(project, folder, size_px=size_px, overwrite=overwrite, progress=progress))


def _export_affected(answer: Affected, project: Project, target: Path, overwrite: bool, _: Progress) -> str:
    write_affected(project, answer, target, overwrite=overwrite)
    return f"Wrote {target.name}"


# Exports that follow the queue's filter


def _filter_applies(session: Session) -> bool:
    return session.exports_follow_filter and session.filter != Filter()


def _format_takes_filter(target: Path) -> bool:
    chosen = find_format(target)
    return chosen is not None and chosen.takes_filter


def _choose_cues(session: Session, target: Path) -> Filter | frozenset[str] | None:
    """The cues to export, or None for all of them. A filter that has to read every site is left to the export."""
    if not (session.project and _filter_applies(session) and _format_takes_filter(target)):
        return None
    return session.filter if session.filter.among is None else select_ids(session.project, session.filter)


def _filter_remark(session: Session, target: Path) -> str:
    """The end of the sentence that says the file was written."""
    if not _filter_applies(session):
        return ""
    return (
        ", with only the cues that pass the filter"
        if _format_takes_filter(target)
        else ". This format cannot follow a filter."
    )
