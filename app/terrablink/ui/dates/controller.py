"""Changing what a project is made of: the table of dates, detection, added dates and updates."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
from PySide6.QtCore import QTimer, Signal

from terrablink.change.settings import Settings
from terrablink.errors import Error, WouldBill, WouldConnect
from terrablink.imagery.acquisitions import Survey
from terrablink.progress import Progress
from terrablink.project import Project, creation, home, image_models, monitoring, overview_file
from terrablink.ui.canvas.sketch import PolygonTool
from terrablink.ui.dates.date_table import DateTable
from terrablink.ui.dates.method_choice import ModelHint
from terrablink.ui.dates.site_detection import SiteDetection, open_prepared
from terrablink.ui.error_reporter import strip_advice
from terrablink.ui.models.display_settings import DisplaySettings
from terrablink.ui.widgets import dialogs
from terrablink.ui.workers import make_subprocess_task
from terrablink.ui.workspace import Controller, Workspace


class _Consent(NamedTuple):
    """What the user has allowed an update to do."""

    connect: bool = False
    requester_pays: bool = False


class _ConsentRequest(NamedTuple):
    text: str
    verb: str
    consent: _Consent
    """What a yes amounts to."""


class DatesController(Controller):
    """Runs whatever rewrites a project's dates in another process, and emits `built` with the result."""

    table_wanted = Signal(bool)
    """Whether the table of dates should show."""
    built = Signal(object, list)
    """With a project that has been detected or updated, now open, and what the analyst should know of it."""
    noticed = Signal(list)
    """After an update that found no date, with a sentence for each thing that waits, failed or was left out."""
    segmenter_accepted = Signal(str)
    """With the name of the segmenting model that was offered together with an image model."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.table = DateTable()
        self.model_hint = ModelHint(self.session, self.loading)
        self.target: Path | None = None
        """The project that the table's survey is detected into."""
        self.site_detection = SiteDetection(self.session, self.loading)
        self._site: str | None = None
        """The name of the site that the table shows, if that has been detected before."""
        self._known_acquisitions: list[str] | None = None
        """The ids of that site's acquisitions when the table was opened."""

        self.table.survey_changed.connect(self._preview)
        self.table.date_chosen.connect(self.display.go_to)
        self.table.accepted.connect(self.detect)
        self.table.rejected.connect(self.leave_table)
        self.table.draw_area.connect(partial(self.canvas.use_tool, "area"))
        self.table.worker.failed.connect(self.viewport.failed)
        hint = "Click round the area to compare, and double-click to finish. Esc cancels."
        self.canvas.add_tool(PolygonTool("area", hint, self.canvas.use_once(self.table.limit_to)))
        self.model_hint.accepted.connect(self._detect_with_model)
        self.loading.busy_changed.connect(lambda: QTimer.singleShot(0, self, self._return_to_table))
        self.session.site_changed.connect(self._follow_site)
        self.site_detection.opened.connect(self.built)
        self.site_detection.finished.connect(self.noticed)
        self.site_detection.running_changed.connect(self.changed)
        self.site_detection.failed.connect(self.errors.report)

    @property
    def busy(self) -> bool:
        return self.site_detection.busy

    # The table of dates

    def begin(self, path: Path, survey: Survey) -> None:
        """Show imagery that has no project yet, and will have one at `path`."""
        self.target = path
        self._site = self._known_acquisitions = None
        self.display.preview(survey, overview_file(path), DisplaySettings(date=1))
        self.session.load(None)
        self.table.begin(survey, Settings())

    def show_table(self, shown: bool) -> None:
        self.display.editing_dates = shown
        self.table_wanted.emit(shown)
        if shown:
            self.model_hint.hide()
        else:
            self.model_hint.refresh()

    def revisit_table(self) -> None:
        """Bring the table back, to detect again."""
        self.session.poll()
        if (project := self.session.project) and (site := self.session.site):
            site.require_imagery()
            self.leave_table()
            self.target, self._site = project.path, site.name
            self._known_acquisitions = [acquisition.id for acquisition in site.survey.acquisitions]
            self.table.begin(site.survey, site.settings, site.model)
        self.show_table(self.table.survey is not None)

    def leave_table(self) -> None:
        self.show_table(False)
        if self.canvas.tool == "area":
            self.canvas.use_tool(None)
        if (project := self.session.project) and self.session.site and self.display.project is not project:
            self.display.load(project, self.session.site)

    def _follow_site(self) -> None:
        """The table is that of one site, so going to another closes it."""
        if self.display.editing_dates and self.session.site and self.session.site.name != self._site:
            self.leave_table()

    def _preview(self) -> None:
        if self.table.survey and self.display.source:
            self.display.preview(self.table.survey, self.display.source.overview_file)

    def _return_to_table(self) -> None:
        """A detection that was cancelled or refused leads back to its table."""
        if not self.loading.busy and self.table.survey and self.display.survey and self.display.project is None:
            self.show_table(True)

    # Detection

    def detect(self) -> None:
        """Detect with the table's dates and settings. The imagery can be explored meanwhile."""
        survey = self.table.survey
        path = self.target
        assert survey and path
        home.allow(survey.files())
        if (offer := self.table.model.offer) and self.table.settings.model:
            self._accept(offer)
        self.show_table(False)
        self.table.worker.cancel()
        analyst = self.session.project.analyst if self.session.project else home.analyst()
        build = partial(
            creation.build,
            survey,
            self.table.settings,
            path,
            site=self._site,
            analyst=analyst,
            known_acquisitions=self._known_acquisitions,
        )
        self._build_and_open(build, "Detecting", path)

    def _accept(self, offer: image_models.Offer) -> None:
        image_models.accept(offer.model)
        if offer.segmenter:
            self.segmenter_accepted.emit(offer.segmenter)

    def _detect_with_model(self, offer: image_models.Offer) -> None:
        """Detect the site on view again as it is, but with an image model that the user has accepted."""
        self.session.poll()
        if (project := self.session.project) and (site := self.session.site):
            site.require_imagery()
            self._accept(offer)
            build = partial(
                creation.build,
                site.survey,
                msgspec.structs.replace(site.settings, model=offer.model),
                project.path,
                site=site.name,
                analyst=project.analyst,
                known_acquisitions=[acquisition.id for acquisition in site.survey.acquisitions],
            )
            self._build_and_open(build, "Detecting", project.path)

    def add_dates(self, images: Sequence[Path]) -> None:
        """Each goes to the site that it shows, or begins a new one. Without a position, it is of the site on view."""
        project, site = self.session.project, self.session.site
        if not (project and site):
            return
        files = [str(image) for image in images]
        if self.session.several_sites:
            placed = site.survey.grid.is_georeferenced
            self._add_to_sites(project, files if placed else {site.name: files}, "Adding dates")
        else:
            self._build_and_open(
                partial(_add_images, project.path, files, project.analyst), "Adding dates", project.path
            )

    def add_sites(self, folder: Path) -> None:
        """Images without a position would pass for more dates of a known site, so their folder names a new one."""
        if (project := self.session.project) and (site := self.session.site):
            by_place = site.survey.grid.is_georeferenced or any(entry.is_dir() for entry in folder.iterdir())
            self._add_to_sites(project, [str(folder)] if by_place else {folder.name: [str(folder)]}, "Adding sites")

    def _add_to_sites(self, project: Project, images: list[str] | dict[str, list[str]], step: str) -> None:
        add = partial(creation.add, project.path, images, analyst=project.analyst)
        self.site_detection.start(add, project.path, step)

    def _build_and_open(self, build: Callable[..., None], step: str, path: Path) -> None:
        def task(progress: Progress) -> Project:
            make_subprocess_task(build, step)(progress)
            return open_prepared(path)

        self.loading.start(task, lambda project: self.built.emit(project, project.notices()))

    # Updates from the project's folders or its saved search

    def update(self) -> None:
        if project := self.session.project:
            if not (project.saved_search() or project.watched_folders()):
                raise Error(f"{project.path.name} has no folder and no saved search to look in. Use File > Add dates.")
            self._start_update(project.path, project.analyst, _Consent())

    def _start_update(self, path: Path, analyst: str, consent: _Consent) -> None:
        task = make_subprocess_task(partial(_run_update, path, analyst, consent), "Looking for new dates")
        self.loading.start(task, partial(self._finish_update, path, analyst))

    def _finish_update(self, path: Path, analyst: str, outcome: monitoring.Update | _ConsentRequest) -> None:
        if isinstance(outcome, _ConsentRequest):
            again = partial(self._start_update, path, analyst, outcome.consent)
            dialogs.confirm(self.window, outcome.text, outcome.verb, again, risky=True)
            return
        notices = [*outcome.about_figures, *outcome.failures, *outcome.waiting, *outcome.left_out]
        if outcome.dates:
            self._open_updated(path, notices)
        else:
            self.session.announced.emit(str(outcome))
            self.noticed.emit(notices)

    def _open_updated(self, path: Path, notices: Sequence[str]) -> None:
        """Open the updated project. Of its own notices, give only those that the update has brought."""
        known = self.session.project.notices() if self.session.project else []

        def announce(project: Project) -> None:
            notes = tuple(note for site in project.sites() for note in site.survey.notes)
            fresh = [one for one in project.notices() if one not in known and not one.endswith(notes)]
            self.built.emit(project, [*notices, *fresh])

        self.loading.start(partial(open_prepared, path), announce)


def _add_images(path: Path, images: Sequence[str], analyst: str, progress: Progress) -> None:
    creation.add(path, images, analyst=analyst, progress=progress).close()


def _run_update(path: Path, analyst: str, consent: _Consent, progress: Progress) -> monitoring.Update | _ConsentRequest:
    try:
        return monitoring.update(
            path, connect=consent.connect, requester_pays=consent.requester_pays, analyst=analyst, progress=progress
        )
    except WouldConnect as refusal:
        return _ConsentRequest(strip_advice(refusal), "Connect", consent._replace(connect=True))
    except WouldBill as refusal:
        return _ConsentRequest(strip_advice(refusal), "Fetch and pay", consent._replace(requester_pays=True))
