"""Monitoring a site: starting a project from a catalogue search, and adding the dates that arrive later."""

import shutil
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from terrablink import catalogue
from terrablink.catalogue import Results, Search
from terrablink.change.detect import RunOptions
from terrablink.change.detectors import DEFAULT_METHOD, get_detector
from terrablink.change.settings import Settings
from terrablink.errors import Error, WouldConnect
from terrablink.imagery import survey as surveys
from terrablink.imagery import vectors
from terrablink.imagery.acquisitions import Acquisition, Survey
from terrablink.imagery.grid import LON_LAT
from terrablink.imagery.inputs import Input
from terrablink.progress import Progress, silent
from terrablink.project import creation, home
from terrablink.project.log.journal import Journal
from terrablink.project.log.updates import RevisedTotal
from terrablink.project.maps.assessment import GroupAssessment
from terrablink.project.project import Project, open_project
from terrablink.project.storage import fingerprints, folder, relocation
from terrablink.project.watch import saved_searches, watched_folders
from terrablink.project.watch.arrivals import sort_arrivals
from terrablink.project.watch.saved_searches import SavedSearch
from terrablink.units import format_count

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
    get_detector(method)
    survey = fetch_survey(results, path, dem=dem, requester_pays=requester_pays, progress=progress)
    creation.build(survey, Settings(method), path, progress=progress, analyst=analyst)
    return open_project(path, analyst=analyst)


def fetch_survey(
    results: Results, path: Path, *, dem: Input | None = None, requester_pays: bool = False, progress: Progress = silent
) -> Survey:
    """Fetch the scenes and read them. It is the first half of `start`, for a caller that shows the dates first."""
    search = results.search
    if not results.scenes:
        raise Error("No scene is chosen. Tick at least two dates.")
    catalogue.require_consent(results.scenes, requester_pays=requester_pays)
    with folder.lock_project(path):
        _clear_abandoned_search(path, search)
        saved_searches.write_search(path, SavedSearch(search, results.unticked))
        scene_folders, failures = _fetch_scenes(results, path, requester_pays=requester_pays, progress=progress)
    if not scene_folders or (failures and len(scene_folders) < 2):
        raise Error(failures[0] if failures else "None of these scenes has pixels in the area. Check the area.")
    home.allow([search.catalogue])
    survey = surveys.read_survey(scene_folders, dem=dem, progress=progress)
    home.allow(survey.files())
    notes = (*survey.notes, *(f"{failure} An update will try it again." for failure in failures))
    survey = watched_folders.start_watching(msgspec.structs.replace(survey, notes=notes), [path / folder.FETCHED])
    return surveys.limit_to_area(survey, vectors.place_area(search.area, LON_LAT, survey.grid))


def _clear_abandoned_search(path: Path, search: Search) -> None:
    """Delete what an unfinished search of another area, collection or bands has fetched."""
    saved = saved_searches.read_search(path)
    if saved and saved.search.fetches_like(search):
        return
    if folder.is_finished(path):
        raise Error(f"{path.name} was made from another area, collection or bands. Choose a new name.")
    if saved:
        shutil.rmtree(path / folder.FETCHED, ignore_errors=True)


def _fetch_scenes(
    results: Results, path: Path, *, requester_pays: bool, progress: Progress
) -> tuple[list[Path], list[str]]:
    """The fetched scenes' folders, and a sentence for each scene that failed. One dead link does not stop the rest."""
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


@dataclass(frozen=True)
class Update:
    """What one update did. `Project.news` says what is new to an analyst, over all updates."""

    dates: tuple[Acquisition, ...] = ()
    """The acquisitions that were added, or gained a granule."""
    waiting: tuple[str, ...] = ()
    """A sentence for each thing that the next update will try again."""
    left_out: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()
    """A sentence for each scene that could not be fetched. These are tried again too."""
    revised: tuple[RevisedTotal, ...] = ()
    """The earlier totals, by group and year, that the new dates have changed."""
    checked: tuple[str, ...] = ()
    """The groups whose estimates now cover only what there was before. `sample(..., extend=True)` extends them."""

    @property
    def about_figures(self) -> list[str]:
        """A sentence for each total and estimate that it has touched."""
        extending = "still holds for the dates that were checked. To cover the new ones, use Map > Extend the check."
        return [
            *(f"Revised: {revision}." for revision in self.revised),
            *(f"The estimate of {group} {extending}" for group in self.checked),
        ]

    def __str__(self) -> str:
        if not self.dates:
            return "No new dates."
        titles = ", ".join(acquisition.title for acquisition in self.dates)
        return f"Added {format_count(len(self.dates), 'date')}: {titles}."


def update(
    project: Input,
    *,
    requester_pays: bool = False,
    connect: bool = False,
    model: Input | None = None,
    scheduler: str | None = None,
    analyst: str | None = None,
    progress: Progress = silent,
) -> Update:
    """Add the new dates, and keep every label. The project may be open elsewhere meanwhile.

    It raises `WouldBill` and `WouldConnect` rather than ask, and `Error` if another detection is at work.
    `model` is as for `add`.
    """
    path = folder.find_finished_project(project)
    with folder.lock_project(path), closing(Journal(path, analyst or home.analyst())) as journal:
        known = journal.get_detection()
        relocation.require_imagery(known.survey)
        if not (saved_searches.read_search(path) or watched_folders.list_watched(known.survey)):
            raise Error(f"{path.name} has no folder and no saved search to look in. Use `terrablink add`.")
        failures = _fetch_new_scenes(path, progress, requester_pays=requester_pays, connect=connect)
        found = sort_arrivals(known, path / folder.FETCHED, progress)
        if changed := fingerprints.find_changed_images(known.survey, known.fingerprints):
            found.waiting.append(fingerprints.describe_changed(changed))
        done = Update((), tuple(found.waiting), tuple(found.left_out), tuple(failures))
        if not found.delivery:
            return done
        dates, revised = creation.extend(journal, found.delivery, RunOptions(progress, scheduler), found.settled, model)
        checked = tuple(group.name for group in journal.groups.all if GroupAssessment(journal, group).find_chain())
    return replace(done, dates=tuple(dates), revised=revised, checked=checked)


def _fetch_new_scenes(path: Path, progress: Progress, *, requester_pays: bool, connect: bool) -> list[str]:
    """Repeat the whole saved search, since a catalogue may list a scene long after its date. Gives the failures."""
    if (saved := saved_searches.read_search(path)) is None:
        return []
    address = saved.search.catalogue
    if not (connect or home.allowed(address)):
        raise WouldConnect(f"{path.name} follows {address}, a catalogue that you did not give. Allow it (--connect).")
    home.allow([address])
    results = catalogue.find(saved.search, progress, may_be_empty=True)
    wanted = tuple(scene for scene in results.scenes if scene.id not in saved.unticked)
    new = tuple(scene for scene in wanted if not (path / folder.FETCHED / scene.folder_name).is_dir())
    _, failures = _fetch_scenes(replace(results, scenes=new), path, requester_pays=requester_pays, progress=progress)
    return failures
