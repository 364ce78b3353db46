"""Making a project from the results of a search."""

import shutil
from pathlib import Path

from msgspec.structs import replace

from terrablink import catalogue
from terrablink.catalogue import Results, Search
from terrablink.change.detectors import DEFAULT_METHOD, detector_named
from terrablink.change.settings import Settings
from terrablink.errors import Error
from terrablink.imagery import survey as surveys
from terrablink.imagery import vectors
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.grid import LON_LAT
from terrablink.imagery.inputs import Input
from terrablink.progress import Progress, silent
from terrablink.project import creation, home
from terrablink.project.project import Project, open_project
from terrablink.project.storage import folder
from terrablink.project.watch import watched_folders
from terrablink.project.watch.watched_folders import SavedSearch

_MAX_FAILURES_IN_A_ROW = 3  # by then it is the server that fails, and not a scene


def start(
    results: Results,
    project: Input,
    *,
    method: str = DEFAULT_METHOD,
    dem: Input | None = None,
    requester_pays: bool = False,
    analyst: str | None = None,
    progress: Progress = silent,
) -> Project:
    """Fetch the area of each scene into `project`, find its changes, and open it. A run that was stopped resumes."""
    path = Path(project).expanduser().absolute()
    detector_named(method)
    survey = fetched_survey(results, path, dem=dem, requester_pays=requester_pays, progress=progress)
    creation.build(survey, Settings(method), path, progress=progress, analyst=analyst)
    return open_project(path, analyst=analyst)


def fetched_survey(
    results: Results, path: Path, *, dem: Input | None = None, requester_pays: bool = False, progress: Progress = silent
) -> Survey:
    """The first half of `start`, for a caller that shows the dates before it calls `building.build`."""
    search = results.search
    if not results.scenes:
        raise Error("No scene is chosen. Tick at least two dates.")
    catalogue.require_consent(results.scenes, requester_pays=requester_pays)
    with folder.locked(path):
        _make_room(path, search)
        watched_folders.write(path, SavedSearch(search, results.unticked))
        scene_folders, failures = fetch_all(results, path, requester_pays=requester_pays, progress=progress)
    if not scene_folders or (failures and len(scene_folders) < 2):
        raise Error(failures[0] if failures else "None of these scenes has pixels in the area. Check the area.")
    home.allow([search.catalogue])
    survey = surveys.read_survey(scene_folders, dem=dem, progress=progress)
    home.allow(survey.files())
    notes = (*survey.notes, *(f"{failure} An update will try it again." for failure in failures))
    survey = watched_folders.watching(replace(survey, notes=notes), [path / folder.FETCHED])
    return surveys.limited_to(survey, vectors.placed_area(search.area, LON_LAT, survey.grid))


def fetch_all(
    results: Results, path: Path, *, requester_pays: bool, progress: Progress
) -> tuple[list[Path], list[str]]:
    """The scenes' folders, and a sentence for each that failed. A dead link holds no other scene up."""
    scene_folders: list[Path] = []
    failures: list[str] = []
    in_a_row = 0
    fetches = catalogue.fetch(
        results.search, results.scenes, path / folder.FETCHED, progress, requester_pays=requester_pays
    )
    for _, outcome in fetches:
        in_a_row = in_a_row + 1 if isinstance(outcome, Error) else 0
        if in_a_row == _MAX_FAILURES_IN_A_ROW:
            raise Error(f"{outcome} What was fetched is kept, and the next run resumes from there.")
        if isinstance(outcome, Error):
            failures.append(str(outcome))
        elif outcome:
            scene_folders.append(outcome)
    return scene_folders, failures


def _make_room(path: Path, search: Search) -> None:
    """What an abandoned search of another area has fetched is of no use to this one."""
    saved = watched_folders.read(path)
    if saved and saved.search.fetches_like(search):
        return
    if folder.is_finished(path):
        raise Error(f"{path.name} was made from another area, collection or bands. Choose a new name.")
    if saved:
        shutil.rmtree(path / folder.FETCHED, ignore_errors=True)
