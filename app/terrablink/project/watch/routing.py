"""Telling which site each new file of the watched folders is for, and which files show a new place.

A file in a folder of one site is that site's. One in a folder that sites share goes by its ground.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from terrablink.imagery import places
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.addresses import Address
from terrablink.imagery.places import Place
from terrablink.progress import Progress
from terrablink.project.storage import relocation
from terrablink.project.watch import arrivals, watched_folders
from terrablink.project.watch.watched_folders import WatchedFolder


@dataclass
class Routes:
    by_site: dict[str, dict[Path, list[Path]]] = field(default_factory=dict)
    """The new files of known sites, by watched folder."""
    new_places: list[Place] = field(default_factory=list)
    """Those that are ready to be detected."""
    given_folders: list[Path] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    """A sentence for each other place or file."""

    def add(self, site: str, top: Path, file: Path) -> None:
        self.by_site.setdefault(site, {}).setdefault(top, []).append(file)


def route_new_files(
    project: Path, surveys: Mapping[str, Survey], unfinished: Mapping[str, str], progress: Progress
) -> Routes:
    """`unfinished` has a file of each site that has failed or still waits, by its name."""
    forbidden = {top for survey in surveys.values() for top in _list_forbidden_shares(survey)}
    found = watched_folders.find_new_files(
        list(surveys.values()), lambda top: not (top in forbidden or top.is_relative_to(project))
    )
    routes = Routes(given_folders=[top.path for top in found if top.given])
    if not any(found.values()):
        return routes
    holders = _list_holders(surveys, unfinished)
    shared: dict[Path, WatchedFolder] = {}
    for top, files in found.items():
        for file in files:
            if (site := _find_owner(file, top, holders)) and site in surveys:
                routes.add(site, top.path, file)
            else:
                shared[file] = top
    _route_by_ground(routes, shared, surveys, progress)
    return routes


def _list_forbidden_shares(survey: Survey) -> list[Path]:
    """Its folders on a network, if this user did not give its imagery. Even listing one would make a connection."""
    shares = [top.path for top in watched_folders.list_watched(survey) if Address(str(top.path)).is_networked]
    return shares if shares and relocation.list_missing(survey) else []


def _list_holders(surveys: Mapping[str, Survey], unfinished: Mapping[str, str]) -> dict[Path, set[str]]:
    """The sites that have images in or below each folder."""
    holders = defaultdict(set)
    for site, survey in surveys.items():
        for folder in watched_folders.list_holding_folders(survey).union(map(Path, survey.folders)):
            holders[folder].add(site)
    for site, source in unfinished.items():
        for folder in Path(source).parents:
            holders[folder].add(site)
    return holders


def _find_owner(file: Path, top: WatchedFolder, holders: Mapping[Path, set[str]]) -> str | None:
    """The one site of the nearest folder that has any. A new folder in a given one may be a new place's."""
    nearest = next((folder for folder in file.parents if folder in holders), top.path)
    entry = nearest / file.relative_to(nearest).parts[0]
    is_new_folder = entry != file and nearest == top.path and not watched_folders.is_named_by_date(entry)
    sites = holders.get(nearest, set())
    return next(iter(sites)) if len(sites) == 1 and not (top.given and is_new_folder) else None


def _route_by_ground(
    routes: Routes, shared: Mapping[Path, WatchedFolder], surveys: Mapping[str, Survey], progress: Progress
) -> None:
    """Only a folder that the user gave can bring a new site. One that merely holds given images may hold anything."""
    by_folder = defaultdict(list)
    for file, top in shared.items():
        by_folder[top.path].append(file)
    unsorted = set(shared)
    for place in places.sort_found(by_folder, surveys, progress) if shared else ():
        files = sorted({Path(address.file) for address in place.addresses} & shared.keys())
        unsorted -= set(files)
        if place.is_known:
            for file in files:
                routes.add(place.name, shared[file].path, file)
        elif any(shared[file].given for file in files):
            _admit(routes, place, files, progress)
    routes.waiting += arrivals.describe_incomplete(arrivals.find_incomplete(sorted(unsorted), progress))


def _admit(routes: Routes, place: Place, files: Sequence[Path], progress: Progress) -> None:
    if incomplete := arrivals.find_incomplete(files, progress):
        routes.waiting += [f"{place.name}: {sentence}" for sentence in arrivals.describe_incomplete(incomplete)]
    elif place.can_be_compared:
        routes.new_places.append(place)
    else:
        routes.waiting.append(f"{place.name} is a new place with one date. It becomes a site once it has a second.")
