"""Fetching the scenes of one site's search into that site's folder, and reading them."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from terrablink import catalogue
from terrablink.catalogue import Finder, Results
from terrablink.catalogue.client import MAX_FAILURES_IN_A_ROW
from terrablink.errors import Error
from terrablink.imagery import survey as surveys
from terrablink.imagery import vectors
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.grid import LON_LAT
from terrablink.imagery.inputs import Input
from terrablink.progress import Progress
from terrablink.project import home
from terrablink.project.storage.folder import FETCHED
from terrablink.project.watch import saved_searches, watched_folders
from terrablink.project.watch.saved_searches import SavedSearch


class Fetched(NamedTuple):
    folders: list[Path]
    """One for each scene."""
    failures: list[str]
    """A sentence for each scene that could not be fetched."""


def save_search(results: Results, site_folder: Path, site: str = "", *, detected_as: str | None) -> None:
    """Store a site's search, and delete what an unfinished one of another area, collection or bands has fetched.

    `detected_as` is what to call the site if it has been detected. Then another search is refused.
    """
    saved = saved_searches.read_search(site_folder)
    if not (saved and saved.search.fetch_key == results.search.fetch_key):
        if detected_as:
            raise Error(f"{detected_as} was made from another area, collection or bands. Choose a new name.")
        if saved:
            shutil.rmtree(site_folder / FETCHED, ignore_errors=True)
    saved_searches.write_search(site_folder, SavedSearch(results.search, results.unticked, site))


def repeat_search(finder: Finder, saved: SavedSearch, progress: Progress) -> Results:
    """Search over all its dates, since a catalogue may list a scene long after it was taken."""
    results = finder.try_find(saved.search, progress)
    return results.only({scene.id for scene in results.scenes}.difference(saved.unticked))


def leave_out_fetched(results: Results, site_folder: Path) -> Results:
    lacking = (scene for scene in results.scenes if not (site_folder / FETCHED / scene.folder_name).is_dir())
    return replace(results, scenes=tuple(lacking))


def fetch_scenes(results: Results, site_folder: Path, progress: Progress, *, requester_pays: bool) -> Fetched:
    """One dead link does not stop the rest."""
    if results.failure:
        raise Error(results.failure)
    fetched, in_a_row = Fetched([], []), 0
    target = site_folder / FETCHED
    for _, outcome in catalogue.fetch(results.search, results.scenes, target, progress, requester_pays=requester_pays):
        in_a_row = in_a_row + 1 if isinstance(outcome, Error) else 0
        if in_a_row == MAX_FAILURES_IN_A_ROW:
            raise Error(f"{outcome} What was fetched is kept, and the next run resumes from there.")
        if isinstance(outcome, Error):
            fetched.failures.append(str(outcome))
        elif outcome:
            fetched.folders.append(outcome)
    return fetched


def fetch_survey(
    results: Results, site_folder: Path, progress: Progress, *, requester_pays: bool, dem: Input | None = None
) -> Survey:
    """Fetch all the scenes of a site, and read them. It is limited to the search's area."""
    if not results.scenes:
        raise Error(results.why_empty)
    folders, failures = fetch_scenes(results, site_folder, progress, requester_pays=requester_pays)
    if not folders or (failures and len(folders) < 2):
        raise Error(failures[0] if failures else "None of these scenes has pixels in the area. Check the area.")
    home.allow([results.search.catalogue])
    survey = _note_failures(surveys.read_survey(folders, dem=dem, progress=progress), failures)
    home.allow(survey.files())
    survey = watched_folders.start_watching(survey, [site_folder / FETCHED])
    return surveys.limit_to_area(survey, vectors.place_area(results.search.area, LON_LAT, survey.grid))


def _note_failures(survey: Survey, failures: Sequence[str]) -> Survey:
    notes = (f"{failure} An update will try it again." for failure in failures)
    return structs.replace(survey, notes=(*survey.notes, *notes))


def list_new_scene_files(survey: Survey, site_folder: Path) -> dict[Path, list[Path]]:
    """The fetched files that a site does not use yet."""
    if not (own := site_folder / FETCHED).is_dir():
        return {}
    found = watched_folders.find_new_files([structs.replace(survey, folders=(str(own),))], lambda top: top == own)
    return {top.path: files for top, files in found.items()}
