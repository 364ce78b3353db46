"""Getting imagery and projects into the window, finding their files, and saving them under a name."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path, PureWindowsPath

import msgspec
from PySide6.QtCore import Signal

from terrablink.catalogue import Results
from terrablink.errors import Error
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.addresses import Address, remember_tokens
from terrablink.imagery.places import Place
from terrablink.progress import Progress
from terrablink.project import Project, Site, creation, home, is_finished, is_project, monitoring, open_project
from terrablink.ui.dates.controller import DatesController
from terrablink.ui.dates.site_detection import Run, open_prepared
from terrablink.ui.layers.controller import LayersController
from terrablink.ui.layers.layer_list import VECTOR_SUFFIXES
from terrablink.ui.models.display_settings import DisplaySettings
from terrablink.ui.models.view_source import choose_first_settings
from terrablink.ui.projects.bookmark import Bookmark, SavedView, find_saved_site, load_view
from terrablink.ui.projects.find_dialog import FindDialog
from terrablink.ui.viewer.controller import ViewerController
from terrablink.ui.widgets import dialogs
from terrablink.ui.widgets.controls import Banner
from terrablink.ui.workers import make_subprocess_task
from terrablink.ui.workspace import Controller, Workspace

_MAX_LISTED_ADDRESSES = 8


class ProjectsController(Controller):
    """Opens whatever it is given: a project, imagery to detect, a catalogue's scenes, or vector files to overlay."""

    leaving = Signal()
    """Something else is about to take the place of what is on view."""

    def __init__(
        self, workspace: Workspace, viewer: ViewerController, dates: DatesController, layers: LayersController
    ) -> None:
        super().__init__(workspace)
        self._layers = layers
        self._dates = dates
        self._find_dialog: FindDialog | None = None
        self.banner = Banner()
        """Says what the analyst should know of the project that has just opened; often nothing."""
        self.bookmark = Bookmark(viewer, layers)

        dates.built.connect(self._adopt)
        dates.noticed.connect(self.banner.show_lines)
        self.session.loaded.connect(self._follow_project)
        self.loading.busy_changed.connect(lambda: self._show_waiting(""))

    def close(self) -> None:
        if self._find_dialog:
            self._find_dialog.reject()
        self.bookmark.close()

    # Opening

    def open(
        self, inputs: Sequence[str], dem: str | None = None, *, ask: bool = True, home_path: Path | None = None
    ) -> None:
        """Open a project, or images. Without `ask` they are detected as they were understood."""
        if len(inputs) == 1 and is_project(inputs[0]):
            self._open_project(Path(inputs[0]), dem)
        elif self.display.survey and all(Path(name).suffix.lower() in VECTOR_SUFFIXES for name in inputs):
            self._layers.list.add([Path(name) for name in inputs])
        else:
            self.loading.start(
                lambda progress: creation.read_sites(inputs, dem, progress=progress),
                partial(self._open_imagery, inputs, dem, ask, home_path),
            )

    def _open_imagery(
        self, inputs: Sequence[str], dem: str | None, ask: bool, home_path: Path | None, found: Survey | list[Place]
    ) -> None:
        if isinstance(found, Survey):
            self._open_survey(ask, home_path, dem, found)
            return
        path = home_path or _unnamed_region_path(inputs)
        path = _find_earlier_project(path) or path
        detect = partial(creation.detect, inputs, path, dem=dem, analyst=home.analyst())
        self._open_sites(path, [place.name for place in found], detect)

    def _open_sites(self, path: Path, names: Sequence[str], detect: Run) -> None:
        """Open the project of several sites as far as it goes, and detect those that it lacks."""

        def resume(project: Project) -> None:
            self._adopt(project)
            if project.unfinished_sites() or set(names) - {site.name for site in project.sites()}:
                self._dates.site_detection.start(detect, path)

        if is_finished(path):
            self.loading.start(partial(open_prepared, path), resume)
            return
        self.bookmark.save()
        self._dates.site_detection.start(detect, path)
        waiting = f"Detecting {len(names):,} sites. The review can begin once the first is done."
        if self.display.survey:
            self.canvas.toast(waiting)
        self._show_waiting(waiting)

    def _show_waiting(self, text: str) -> None:
        self.canvas.panes.waiting_text = text
        self.canvas.update()

    @property
    def detecting_sites(self) -> bool:
        return self._dates.site_detection.running

    @property
    def opening(self) -> bool:
        return self.loading.busy or self._dates.site_detection.busy

    @property
    def target(self) -> Path | None:
        """The project of the imagery on view, which may have yet to be detected."""
        return self._dates.target

    def open_addresses(self, text: str) -> None:
        addresses = text.split()
        if not addresses or not all(Address(address).remote for address in addresses):
            raise Error("Give addresses that start with https:// or s3://.")
        self.open(addresses)

    def show_find_dialog(self) -> None:
        if self._find_dialog is None:
            self._find_dialog = FindDialog(self.window, self.viewport)
            self._find_dialog.fetch_wanted.connect(self._open_found)
        self._find_dialog.show()
        self._find_dialog.raise_()
        self._find_dialog.activateWindow()

    def _open_found(self, ticked: Results, ask: bool) -> None:
        """Fetch a search's scenes. The same search with the same ticks leads back to its project, and its labels."""
        path = home.unnamed_project(ticked.search.collection, repr((ticked.search, sorted(ticked.unticked))))
        if ticked.sites:
            path = _find_earlier_project(path) or path
            self._open_sites(path, list(ticked.sites), partial(_fetch_sites, ticked, path))
            return
        if earlier := _find_earlier_project(path):
            self._open_project(earlier, notices=["This search already has a project. Update adds what it lacks."])
            return
        fetch = partial(monitoring.fetch_survey, ticked, path, requester_pays=ticked.requester_pays)
        self.loading.start(make_subprocess_task(fetch, "Fetching"), partial(self._open_survey, ask, path, None))

    def _open_project(self, path: Path, dem: str | None = None, notices: Sequence[str] = ()) -> None:
        self.loading.start(partial(open_prepared, path), partial(self._adopt, dem=dem, notices=notices))

    def _open_survey(self, ask: bool, home_path: Path | None, dem: str | None, survey: Survey) -> None:
        """Open the project that these images already have, or else begin one."""
        path = home_path or _unnamed_project_path(survey)
        notices = []
        if (saved := home.saved_as(path)) and not is_finished(saved):
            home.forget_saved_as(path)  # or work that is done now would be hidden if that project came back
            notices.append(
                f"These images were saved as {saved}, which is no longer there, so the work done since is not shown. "
                "If it was moved, open it with File > Open folder or project."
            )
        if earlier := _find_earlier_project(path):
            self._open_project(earlier, dem, notices)
            return
        self.bookmark.save()
        self.leaving.emit()
        self._layers.list.clear()
        self.display.sites.forget()
        self._dates.begin(path, survey)
        self.banner.show_lines(notices)
        if ask and len(survey.acquisitions) > 1:
            if len(survey.acquisitions) > 2:
                self.display.go_to(0)  # the table's first row is the marked one
            self._dates.show_table(True)
        else:
            self._dates.detect()

    def _adopt(self, project: Project, notices: Sequence[str] = (), dem: str | None = None) -> None:
        """Put an opened project in the window, in view of the one before."""
        self.bookmark.save()
        self.leaving.emit()
        explored = self._find_explored_site(project)
        view = None if explored else load_view(project)
        site = explored or (find_saved_site(project, view) if view else None) or self._choose_site(project)
        self._dates.target = project.path
        self._dates.show_table(False)
        if dem:
            self._set_dem(project, dem)
        self._show(project, site, view, explored=explored is not None)
        self.session.load(project, site)
        with suppress(Error, OSError):  # the list of recent projects is not worth a message
            home.remember(project.path)
        self.banner.show_lines(notices)
        if not self.viewport.has_imagery:
            self.locate_imagery()

    def _set_dem(self, project: Project, dem: str) -> None:
        """Give a DEM to each site that it covers. It is refused only if it covers none."""
        refusals = []
        for site in project.sites():
            try:
                site.set_dem(dem)
            except Error as error:
                refusals.append(str(error))
        if len(refusals) == len(project.sites()):
            self.errors.report(refusals[0])

    def _choose_site(self, project: Project) -> Site:
        """The one on view, if the same project is opened again. Otherwise that of the first cue."""
        session = self.session
        if session.project and session.site and session.project.path == project.path:
            name = session.site.name
        else:
            name = project.cue(queue[0]).site if (queue := project.listed()) else ""
        return next((site for site in project.sites() if site.name == name), project.sites()[0])

    def _find_explored_site(self, project: Project) -> Site | None:
        """The site whose imagery has been on view while the project was detected or updated."""
        survey = self.display.survey
        if survey is None or self._dates.target != project.path:
            return None
        same_ground = [site for site in project.sites() if site.survey.grid == survey.grid]
        same_name = (site for site in same_ground if self.session.site and site.name == self.session.site.name)
        return next(same_name, same_ground[0] if same_ground else None)

    def _show(self, project: Project, site: Site, view: SavedView | None, *, explored: bool) -> None:
        """Load the display. If the imagery has been `explored` during the detection, the view stays as it is."""
        if view:
            shown = view.shown
        else:
            base = self.display.shown if explored else DisplaySettings(date=1)
            shown = msgspec.structs.replace(base, threshold=choose_first_settings(project, site).threshold)
        if not explored:
            self._layers.list.clear()
            self.display.sites.forget()
            self.display.sites.settings |= view.other_sites if view else {}
        self.bookmark.pending = view
        self.bookmark.first_visit = view is None
        self.display.load(project, site, shown)

    def _follow_project(self) -> None:
        """Load the display again if another window has detected its site again, or the imagery has been found."""
        source = self.display.source
        if self.display.project is self.session.project and source and source.outdated:
            self.display.reload()

    def save_as(self, path: Path) -> None:
        def finish(copy: Project) -> None:
            self._adopt(copy)
            self.session.announced.emit(f"Saved as {copy.path}")

        if project := self.session.project:
            self.bookmark.save()
            self.loading.start(partial(_save_copy, project.path, path), finish)

    # Missing imagery

    def locate_imagery(self) -> None:
        project = self.session.project
        site = self.session.site
        if not (project and site and (missing := site.missing_imagery() or project.missing_imagery())):
            if self.viewport.has_imagery:
                dialogs.inform(self.window, "No imagery is missing.")
            else:
                self.display.reload()
        elif addresses := [file for file in missing if Address(file).is_networked and not home.allowed(file)]:
            self._ask_to_fetch(addresses)
        else:
            self._ask_for_folder(missing)

    def _ask_to_fetch(self, addresses: list[str]) -> None:
        def fetch() -> None:
            home.allow(addresses)
            self.display.reload()

        lines = addresses[:_MAX_LISTED_ADDRESSES]
        if len(addresses) > _MAX_LISTED_ADDRESSES:
            lines.append("…")
        text = "This project's imagery is on a network, at addresses that you did not give:\n\n" + "\n".join(lines)
        dialogs.confirm(self.window, text, "Fetch it", fetch)

    def _ask_for_folder(self, missing: list[str]) -> None:
        text = (
            f"{len(missing)} of this project's files are not at hand, such as {PureWindowsPath(missing[0]).name}. "
            "You can still review and label by the chips."
        )
        ask = partial(dialogs.ask_folder, self.window, "The folder that holds the imagery", self._relink)
        dialogs.confirm(self.window, text, "Find them…", ask)

    def _relink(self, folder: Path) -> None:
        self.session.act(lambda project: project.relink(folder), "Found the imagery")

    def renew_tokens(self, text: str) -> None:
        """Take signed addresses, of images or of their folders, parted by spaces."""
        if not all(Address(address).remote for address in text.split()):
            raise Error("Give addresses that start with https://, each with its token.")
        remember_tokens(text.split())
        self.display.reload()


def _fetch_sites(ticked: Results, path: Path, progress: Progress) -> None:
    monitoring.fetch_sites(ticked, path, requester_pays=ticked.requester_pays, progress=progress).raise_failures()


def _save_copy(source: Path, target: Path, progress: Progress) -> Project:
    with open_project(source) as original:
        original.save_as(target)
    home.note_saved_as(source, target.absolute())
    return open_prepared(target)


def _unnamed_project_path(survey: Survey) -> Path:
    """It depends on the images' paths and contents, so that other images under old names get their own project."""
    files = sorted({Path(address.file) for acquisition in survey.acquisitions for address in acquisition.addresses()})
    stamps = [
        (str(file), file.stat().st_size, file.stat().st_mtime_ns) if file.exists() else str(file) for file in files
    ]
    first = survey.acquisitions[0].granules[0].bands[0].address.path
    return home.unnamed_project(first.parent.name if len(survey.acquisitions) > 1 else first.stem, repr(stamps))


def _unnamed_region_path(inputs: Sequence[str]) -> Path:
    """It depends on the paths alone, so that a site that has been mended or added joins the same project."""
    addresses = [Address(name) for name in inputs]
    given = sorted(one.file if one.remote else str(Path(one.file).expanduser().resolve()) for one in addresses)
    first = Path(given[0])
    return home.unnamed_project(first.name if len(given) == 1 else first.parent.name, repr(given))


def _find_earlier_project(unnamed: Path) -> Path | None:
    """The project that was made there before, under the name that it has now."""
    return next((path for path in (home.saved_as(unnamed), unnamed) if path and is_finished(path)), None)
