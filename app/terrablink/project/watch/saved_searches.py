"""The catalogue search that each site follows. It is stored beside the scenes that it has fetched."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from terrablink.catalogue.query import Search
from terrablink.errors import Error
from terrablink.files import replacing, writing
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


def list_undetected(project: Path, detections: Mapping[str, Detection]) -> list[Path]:
    """The folders of the sites that have a search, and have had no scenes or have failed so far."""
    detected = {detection.find_folder(project) for detection in detections.values()}
    searched = (file.parent.parent for file in (project / SITES).glob(f"*/{FETCHED}/{SAVED_SEARCH}"))
    return sorted(set(searched) - detected)
