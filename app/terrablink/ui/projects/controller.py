"""Getting imagery and projects into the window: opening, detecting, adding dates and saving under a name."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib import resources
from pathlib import Path

import msgspec
import numpy as np
from PySide6.QtCore import QObject, QTimer, Signal

from terrablink.catalogue import Results
from terrablink.change.settings import Settings
from terrablink.errors import Error
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.addresses import Address
from terrablink.progress import Progress
from terrablink.project import (
    Project,
    creation,
    home,
    image_models,
    is_finished,
    is_project,
    monitoring,
    open_project,
    overview_file,
)
from terrablink.ui.canvas.canvas import Canvas
from terrablink.ui.dates.date_table import DateTable
from terrablink.ui.models.display import DisplaySettings
from terrablink.ui.projects.bookmark import Bookmark, load_view
from terrablink.ui.viewer.controller import SUFFIXES, Overlays
from terrablink.ui.workers import Worker, in_process

# Heat first shows from a little under the score that one cue in so many reaches, suspected cloud apart.
_HOT_CUES_ONE_IN = 25
_HEAT_MARGIN = 0.7
_HEAT_THRESHOLD_RANGE = (1, 8)


def _opened(path: Path, progress: Progress | None = None) -> Project:
    project = open_project(path)
    project.prepare()  # here, and not on the GUI thread
    return project


def _added(path: Path, images: Sequence[str], analyst: str, progress: Progress) -> None:
    creation.add(path, images, analyst=analyst, progress=progress).close()


def _copied(source: Path, target: Path, progress: Progress) -> Project:
    with open_project(source) as original:
        original.save_as(target)
    home.note_saved_as(source, target.absolute())
    return _opened(target)


def _unnamed_home(survey: Survey) -> Path:
    """By the images' paths and contents, so that other images under old names get a project of their own."""
    files = sorted({Path(address.file) for acquisition in survey.acquisitions for address in acquisition.addresses()})
    stamps = [
        (str(file), file.stat().st_size, file.stat().st_mtime_ns) if file.exists() else str(file) for file in files
    ]
    first = survey.acquisitions[0].granules[0].bands[0].address.path
    return home.unnamed_project(first.parent.name if len(survey.acquisitions) > 1 else first.stem, repr(stamps))


def _earlier_work(unnamed: Path) -> Path | None:
    """The project that was made there before, under the name that it has now."""
    return next((path for path in (home.saved_as(unnamed), unnamed) if path and is_finished(path)), None)


def _first_threshold(project: Project) -> float:
    cues = project.all_cues()
    scores = np.sort(cues.pair_scores[~cues.suspected])[::-1]
    if not len(scores):
        return DisplaySettings().threshold
    threshold = _HEAT_MARGIN * scores[len(scores) // _HOT_CUES_ONE_IN]
    return round(float(np.clip(threshold, *_HEAT_THRESHOLD_RANGE)), 1)


class Projects(QObject):
    dates_wanted = Signal(bool)
    """Whether the table of dates should show."""
    failed = Signal(str)
    noticed = Signal(list)
    """With what the analyst should know of the project that has just opened; often nothing."""
    imagery_missing = Signal()

    def __init__(self, canvas: Canvas, dates: DateTable, overlays: Overlays, bookmark: Bookmark, work: Worker) -> None:
        super().__init__(canvas)
        self._canvas = canvas
        self._dates = dates
        self._overlays = overlays
        self._bookmark = bookmark
        self._work = work
        self._session = canvas.session
        self._display = canvas.display
        self._scene_loader = canvas.viewport.scene_loader
        self._target: Path | None = None
        """The project that the table's survey is detected into."""
        self._known_acquisitions: list[str] | None = None
        """The ids of its frames when the table was opened, if it existed then."""
        dates.survey_changed.connect(self._preview)
        dates.date_chosen.connect(self._display.go_to)
        dates.accepted.connect(self._detect)
        dates.rejected.connect(self.leave_dates)
        dates.draw_area.connect(partial(canvas.use_tool, "area"))
        canvas.area_drawn.connect(dates.limit_to)
        self._session.loaded.connect(self._follow_project)
        work.busy_changed.connect(lambda: QTimer.singleShot(0, self, self._return_to_dates))

    # Opening

    def open(
        self, inputs: Sequence[str], dem: str | None = None, *, ask: bool = True, home_path: Path | None = None
    ) -> None:
        """Open a project, or images. Without `ask` they are detected as they were understood."""
        if len(inputs) == 1 and is_project(inputs[0]):
            self._open_project(Path(inputs[0]), dem)
        elif self._display.survey and all(Path(name).suffix.lower() in SUFFIXES for name in inputs):
            self._overlays.add([Path(name) for name in inputs])
        else:
            self._work.start(
                lambda progress: creation.understand(inputs, dem, progress=progress),
                partial(self._understood, ask, home_path, dem),
            )

    def open_sample(self, name: str) -> None:
        folder = resources.files("terrablink.samples") / name
        self.open([str(folder)], ask=False, home_path=home.unnamed_project(f"{name} sample", f"{name} {folder}"))

    def open_addresses(self, text: str) -> None:
        addresses = text.split()
        if not addresses or not all(Address(address).remote for address in addresses):
            raise Error("Give addresses that start with https:// or s3://.")
        self.open(addresses)

    def _open_project(self, path: Path, dem: str | None = None, notices: Sequence[str] = ()) -> None:
        self._work.start(partial(_opened, path), partial(self._adopt, dem=dem, notices=notices))

    def open_updated(self, path: Path, notices: Sequence[str]) -> None:
        """Of the project's own notices, only those that the update has brought are given."""
        known = self._session.project.notices() if self._session.project else []

        def adopt(project: Project) -> None:
            fresh = [one for one in project.notices() if one not in (*known, *project.survey.notes)]
            self._adopt(project, notices=[*notices, *fresh])

        self._work.start(partial(_opened, path), adopt)

    def open_found(self, ticked: Results, *, requester_pays: bool, ask: bool) -> None:
        """Fetch a search's scenes. The same search with the same ticks leads back to its project, and its labels."""
        path = home.unnamed_project(ticked.search.collection, repr((ticked.search, sorted(ticked.unticked))))
        if earlier := _earlier_work(path):
            self._open_project(earlier, notices=["This search already has a project. Update adds what it lacks."])
            return
        fetch = partial(monitoring.fetched_survey, ticked, path, requester_pays=requester_pays)
        self._work.start(in_process(fetch, "Fetching"), partial(self._understood, ask, path, None))

    def _understood(self, ask: bool, home_path: Path | None, dem: str | None, survey: Survey) -> None:
        path = home_path or _unnamed_home(survey)
        notices = []
        if (saved := home.saved_as(path)) and not is_finished(saved):
            home.forget_saved_as(path)  # or work that is done now would be hidden if that project came back
            notices.append(
                f"These images were saved as {saved}, which is no longer there, so the work done since is not shown. "
                "If it was moved, open it with File > Open folder or project."
            )
        if earlier := _earlier_work(path):
            self._open_project(earlier, dem, notices)
            return
        self._begin(path, survey)
        self.noticed.emit(notices)
        if ask and len(survey.acquisitions) > 1:
            self.dates_wanted.emit(True)
        else:
            self._detect()

    def _begin(self, path: Path, survey: Survey) -> None:
        """Show imagery that has no project yet."""
        self._bookmark.save()
        self._overlays.clear()
        self._target = path
        self._known_acquisitions = None
        self._scene_loader.overview_file = overview_file(path)
        self._display.load(survey, None, DisplaySettings())
        self._session.load(None)
        self._dates.begin(survey, Settings())

    def _adopt(self, project: Project, dem: str | None = None, notices: Sequence[str] = ()) -> None:
        self._bookmark.save()
        same_ground = self._display.survey is not None and self._display.survey.grid == project.survey.grid
        explored = same_ground and self._target == project.path
        self._target = project.path
        self.dates_wanted.emit(False)
        if dem:
            try:
                project.set_dem(dem)
            except Error as error:
                self.failed.emit(str(error))
        self._show(project, explored)
        self._session.load(project)
        with suppress(Error, OSError):  # the list of recent projects is not worth a message
            home.remember(project.path)
        self.noticed.emit(list(notices))
        if project.missing_imagery():
            self.imagery_missing.emit()
        elif len(project.listed()) and not project.sittings():
            self._canvas.toast(f"{len(project.listed()):,} cues. Press Down for the first.")

    def _show(self, project: Project, explored: bool) -> None:
        """If its imagery has been `explored` during the detection, the view stays as it is."""
        if explored:
            place = None
            shown = msgspec.structs.replace(self._display.shown, threshold=_first_threshold(project))
        else:
            self._overlays.clear()
            place = load_view(project)
            shown = place.shown if place else DisplaySettings(date=1, threshold=_first_threshold(project))
        self._bookmark.pending = place
        self._bookmark.first_visit = place is None
        self._scene_loader.overview_file = overview_file(project.path)
        self._display.load(project.survey, project, shown)

    def _follow_project(self) -> None:
        """Another window has detected again, or the imagery has been found."""
        project = self._session.project
        if project and self._display.project is project and self._display.outdated:
            self._display.load(project.survey, project)

    # The table of dates

    def revisit_dates(self) -> None:
        """Bring the table back, to detect again."""
        self._session.poll()
        if project := self._session.project:
            project.require_imagery()
            self.leave_dates()
            self._target = project.path
            self._known_acquisitions = [acquisition.id for acquisition in project.survey.acquisitions]
            self._dates.begin(project.survey, project.settings, project.model)
        self.dates_wanted.emit(self._dates.survey is not None)

    def leave_dates(self) -> None:
        self.dates_wanted.emit(False)
        if self._canvas.tool == "area":
            self._canvas.use_tool(None)
        if (project := self._session.project) and self._display.project is not project:
            self._display.load(project.survey, project)

    def _preview(self) -> None:
        if self._dates.survey:
            self._display.load(self._dates.survey, None)

    def _return_to_dates(self) -> None:
        """A detection that was cancelled or refused leads back to its table."""
        if not self._work.busy and self._dates.survey and self._display.survey and self._display.project is None:
            self.dates_wanted.emit(True)

    # Writing

    def _detect(self) -> None:
        """The imagery can be explored meanwhile."""
        survey = self._dates.survey
        path = self._target
        assert survey and path
        home.allow(survey.files())
        image_models.accept(self._dates.settings.model)
        self.dates_wanted.emit(False)
        self._dates.worker.cancel()
        analyst = self._session.project.analyst if self._session.project else home.analyst()
        build = partial(
            creation.build,
            survey,
            self._dates.settings,
            path,
            analyst=analyst,
            known_acquisitions=self._known_acquisitions,
        )
        self._build_and_open(build, "Detecting", path)

    def detect_with_model(self, model: str) -> None:
        """Detect the open project again as it is, but with an image model that the user has accepted."""
        self._session.poll()
        if project := self._session.project:
            project.require_imagery()
            image_models.accept(model)
            settings, known = (
                msgspec.structs.replace(project.settings, model=model),
                [one.id for one in project.survey.acquisitions],
            )
            build = partial(
                creation.build,
                project.survey,
                settings,
                project.path,
                analyst=project.analyst,
                known_acquisitions=known,
            )
            self._build_and_open(build, "Detecting", project.path)

    def add_dates(self, images: Sequence[Path]) -> None:
        if project := self._session.project:
            add = partial(_added, project.path, [str(image) for image in images], project.analyst)
            self._build_and_open(add, "Adding dates", project.path)

    def _build_and_open(self, build: Callable[..., None], step: str, path: Path) -> None:
        def work(progress: Progress) -> Project:
            in_process(build, step)(progress)
            return _opened(path)

        self._work.start(work, lambda project: self._adopt(project, notices=project.notices()))

    def save_as(self, path: Path) -> None:
        def saved(copy: Project) -> None:
            self._adopt(copy)
            self._session.announced.emit(f"Saved as {copy.path}")

        if project := self._session.project:
            self._bookmark.save()
            self._work.start(partial(_copied, project.path, path), saved)
