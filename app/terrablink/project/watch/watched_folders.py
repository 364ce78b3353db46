"""Where an update looks for new imagery: a project's watched folders."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from terrablink.imagery import dates, inputs
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.addresses import Address
from terrablink.imagery.archives import MAX_FILES, is_archive, is_hidden, is_zarr
from terrablink.project.storage.folder import DATABASE
from terrablink.project.storage.records import Detection
from terrablink.project.watch.saved_searches import read_search  # noqa: F401

_DIGEST_DIGITS = 12
_YEAR_OR_MONTH = re.compile(r"(19|20)\d\d([-_]?\d\d)?|\d\d")


class WatchedFolder(NamedTuple):
    path: Path
    given: bool
    """Whether the user gave it. If it merely holds given images, only subfolders that look like imagery are entered."""


def list_watched(survey: Survey) -> list[WatchedFolder]:
    """The folders that were given, and those that the images lie in, less any that another includes."""
    found = {
        Path(name): True for name in survey.folders if not Address(name).is_networked or _has_files_in(survey, name)
    }
    for arrival in _find_arrival_folders(survey):
        found.setdefault(arrival, False)
    return [
        WatchedFolder(path, given)
        for path, given in sorted(found.items())
        if not any(other in found and (found[other] or not given) for other in path.parents)
    ]


def list_for_user(project: Path, detections: Iterable[Detection]) -> list[Path]:
    """The folders that any site watches, less the project's own."""
    watched = {folder.path for detection in detections for folder in list_watched(detection.survey)}
    return sorted(path for path in watched if not path.is_relative_to(project))


def _has_files_in(survey: Survey, folder: str) -> bool:
    return any(Path(file).is_relative_to(folder) for file in survey.files())


def _find_arrival_folders(survey: Survey) -> set[Path]:
    """The folders in which the next images would arrive: those of the present ones, above any folder named by date."""
    by_date = _files_by_date(survey)
    dates_within = Counter(folder for files in by_date for folder in {up for file in files for up in file.parents})
    arrival_folders = set()
    for parent in {file.parent for files in by_date for file in files}:
        own = [folder for folder in (parent, *parent.parents) if dates_within[folder] == 1 < len(by_date)]
        dated = [folder for folder in own if _is_named_by_date(folder)]
        arrival = dated[-1].parent if dated else parent
        while _YEAR_OR_MONTH.fullmatch(arrival.name):
            arrival = arrival.parent
        arrival_folders.add(arrival)
    return arrival_folders


def _files_by_date(survey: Survey) -> list[set[Path]]:
    return [
        {Path(one.file) for one in acquisition.addresses() if not one.remote} for acquisition in survey.acquisitions
    ]


def _is_named_by_date(folder: Path) -> bool:
    return bool(_YEAR_OR_MONTH.fullmatch(folder.name)) or dates.find_date(folder.name) is not None


def find_new_files(survey: Survey) -> dict[Path, list[Path]]:
    """The files that no update has seen, by watched folder. A cube that is in use counts too, since it may grow."""
    dates_in_file = Counter(file for files in _files_by_date(survey) for file in files)
    own = {file for file in list_local_files(survey) if dates_in_file[file] < 2}
    seen = set(survey.seen_files)
    found = {}
    for folder in list_watched(survey):
        found[folder.path] = [
            file for file in _list_imagery(folder, survey) if file not in own and _make_file_key(file) not in seen
        ]
        own.update(found[folder.path])  # one watched folder may lie within another
    return found


def _list_imagery(folder: WatchedFolder, survey: Survey) -> list[Path]:
    """The rasters and archives in a watched folder, judged by their names alone."""
    in_use = {up for files in _files_by_date(survey) for file in files for up in file.parents}

    def should_enter(inner: Path) -> bool:
        return folder.given or inner.parent != folder.path or inner in in_use or _is_named_by_date(inner)

    files = [Address(str(path)) for path in islice(_walk(folder.path, should_enter), MAX_FILES)]
    archives = [one for one in files if is_archive(one.file)]
    return sorted(Path(one.file) for one in (*inputs.select_rasters(files), *archives))


def _walk(top: Path, should_enter: Callable[[Path], bool]) -> Iterator[Path]:
    visited = set()
    for name, folders, files in os.walk(top, followlinks=True):
        here = Path(name)
        if (real := here.resolve()) in visited or DATABASE in files:
            folders.clear()
        elif is_zarr(here):
            folders.clear()
            yield here
        else:
            visited.add(real)
            folders[:] = [one for one in folders if not is_hidden(one) and should_enter(here / one)]
            yield from (here / file for file in files if not is_hidden(file))


def _make_file_key(file: Path) -> str:
    """From its name and size, so that it survives a move of the folder, and a half-copied file is new once whole."""
    size = 0
    with suppress(OSError):
        size = file.stat().st_size
    place = file.parent.name if _is_named_by_date(file.parent) or not dates.find_date(file.name) else ""
    return hashlib.sha256(os.fsencode(f"{place}/{file.name} {size}")).hexdigest()[:_DIGEST_DIGITS]


def start_watching(survey: Survey, given: Iterable[Path], elsewhere: Collection[Path] = ()) -> Survey:
    """Watch the folders that the user gave. Files that lie there already and are not in the survey stay ignored.

    `elsewhere` are the files of other sites. If there are any, only the folders of this site's images are its own.
    """
    watching = replace(survey, folders=tuple(str(path) for path in given if not is_zarr(path)))
    own_folders = list_watched(replace(survey, folders=()) if elsewhere else watching)
    present = (file for folder in own_folders for file in _list_imagery(folder, survey))
    return mark_files_seen(watching, (file for file in present if file not in elsewhere))


def mark_files_seen(survey: Survey, files: Iterable[Path]) -> Survey:
    """Note files that no later update need look at."""
    return replace(survey, seen_files=tuple(sorted({*survey.seen_files, *map(_make_file_key, files)})))


def list_local_files(survey: Survey) -> set[Path]:
    """The survey's local files."""
    return {Path(file) for file in survey.files() if not Address(file).remote}
