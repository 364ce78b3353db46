"""The catalogue search that each site follows. It is stored beside the scenes that it has fetched."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from terrablink.catalogue.query import Search
from terrablink.errors import Error
from terrablink.files import replacing, writing
from terrablink.imagery.sites import fold_name, make_distinct
from terrablink.project.storage.folder import FETCHED, SAVED_SEARCH
from terrablink.project.storage.records import SITES, Detection


class SavedSearch(msgspec.Struct, frozen=True):
    """The search that a site was started from, and the ids of the scenes that the user did not want."""

    search: Search
    unticked: tuple[str, ...] = ()
    site: str = ""
    """The name that its site will have once it is detected. Empty for the search of a single area."""


def read_search(site_folder: Path) -> SavedSearch | None:
    if not (file := _search_file(site_folder)).exists():
        return None
    try:
        return msgspec.json.decode(file.read_bytes(), type=SavedSearch)
    except (OSError, msgspec.DecodeError) as error:
        raise Error(f"{file} cannot be read ({error}). Restore it from a copy, or delete it.") from error


def write_search(site_folder: Path, saved: SavedSearch) -> None:
    with writing(site_folder):
        _search_file(site_folder).parent.mkdir(parents=True, exist_ok=True)
    with replacing(_search_file(site_folder)) as draft:
        draft.write_bytes(msgspec.json.encode(saved))


def _search_file(site_folder: Path) -> Path:
    return site_folder / FETCHED / SAVED_SEARCH


def find_search(project: Path, detections: Mapping[str, Detection], site: str | None = None) -> Search | None:
    """The search that a site follows. With no name, that of the first site that has one."""
    folders = (one.find_folder(project) for one in detections.values() if site in (None, one.site))
    return next((saved.search for saved in map(read_search, folders) if saved), None)


def name_sites(project: Path, detections: Mapping[str, Detection], searches: Mapping[str, Search]) -> dict[str, str]:
    """The site for each place of a list, by the place's name: the one that follows its search, or else its namesake.

    Places are often numbered, so one that is put into the list changes the names of those after it.
    """
    followers: dict[Hashable, list[str]] = {}
    for site, detection in detections.items():
        with suppress(Error):  # the site's own job reports it
            if saved := read_search(detection.find_folder(project)):
                followers.setdefault(saved.search.fetch_key, []).append(site)
    names = {}
    for place, search in searches.items():
        if sites := followers.get(search.fetch_key):
            names[place] = sites.pop(sites.index(place) if place in sites else 0)
    known_names, claimed = {fold_name(site): site for site in detections}, set(names.values())
    others = {place: known_names.get(fold_name(place), place) for place in searches if place not in names}
    displaced = [place for place, name in others.items() if name in claimed]
    renamed = make_distinct(displaced, [*detections, *others.values()])
    return names | others | dict(zip(displaced, renamed, strict=True))


def list_undetected(project: Path, detections: Mapping[str, Detection]) -> list[Path]:
    """The folders of the sites that have a search, and have had no scenes or have failed so far."""
    detected = {detection.find_folder(project) for detection in detections.values()}
    searched = (file.parent.parent for file in (project / SITES).glob(f"*/{FETCHED}/{SAVED_SEARCH}"))
    return sorted(set(searched) - detected)
