"""Where an update looks for new imagery: a project's watched folders."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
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
        dated = [folder for folder in own if is_named_by_date(folder)]
        arrival = dated[-1].parent if dated else parent
        while _YEAR_OR_MONTH.fullmatch(arrival.name):
            arrival = arrival.parent
        arrival_folders.add(arrival)
    return arrival_folders


def _files_by_date(survey: Survey) -> list[set[Path]]:
    return [
        {Path(one.file) for one in acquisition.addresses() if not one.remote} for acquisition in survey.acquisitions
    ]


def is_named_by_date(folder: Path) -> bool:
    return bool(_YEAR_OR_MONTH.fullmatch(folder.name)) or dates.find_date(folder.name) is not None


def find_new_files(surveys: Sequence[Survey], is_wanted: Callable[[Path], bool]) -> dict[WatchedFolder, list[Path]]:
    """The files that no site uses or has seen, by watched folder. Each wanted folder is listed once for all sites.

    A cube that is in use counts too, since it may grow.
    """
    watchers = defaultdict(list)
    for survey in surveys:
        for folder in filter(lambda folder: is_wanted(folder.path), list_watched(survey)):
            watchers[folder].append(survey)
    if not watchers:
        return {}
    old = {file for survey in surveys for file in _list_whole_files(survey)}
    listed = {}
    for folder, its_surveys in watchers.items():
        seen = {key for survey in its_surveys for key in survey.seen_files}
        listed[folder] = [file for file in _list_imagery(folder, its_surveys) if file not in old]
        old.update(file for file in listed[folder] if not seen.isdisjoint(_list_keys(file, folder.path)))
    found = {}
    for folder in sorted(listed):
        found[folder] = [file for file in listed[folder] if file not in old]
        old.update(found[folder])  # one watched folder may lie within another
    return found


def _list_whole_files(survey: Survey) -> list[Path]:
    """The files in use, less those that hold several dates."""
    dates_in_file = Counter(file for files in _files_by_date(survey) for file in files)
    return [file for file in list_local_files(survey) if dates_in_file[file] < 2]


def list_holding_folders(survey: Survey) -> set[Path]:
    """The folders that its images lie in, and all those above."""
    parents = {file.parent for files in _files_by_date(survey) for file in files}
    return {folder for parent in parents for folder in (parent, *parent.parents)}


def _list_imagery(folder: WatchedFolder, surveys: Sequence[Survey]) -> list[Path]:
    """The rasters and archives in a watched folder, judged by their names alone."""
    in_use = set() if folder.given else {holder for survey in surveys for holder in list_holding_folders(survey)}

    def should_enter(inner: Path) -> bool:
        return folder.given or inner.parent != folder.path or inner in in_use or is_named_by_date(inner)

    files = [Address(str(path)) for path in islice(_walk(folder.path, should_enter), MAX_FILES * len(surveys))]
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


def _list_keys(file: Path, top: Path) -> tuple[str, str]:
    """The key by which a file is noted as seen, and the one that projects of format 2 gave it.

    It is from the size and the path below the watched folder `top`. So it survives a move of that folder, a half-copied
    file is new once whole, and two sites' files of one name are told apart.
    """
    size = 0
    with suppress(OSError):
        size = file.stat().st_size
    parent = file.parent.name if is_named_by_date(file.parent) or not dates.find_date(file.name) else ""
    return _digest(f"{size} {file.relative_to(top).as_posix()}"), _digest(f"{parent}/{file.name} {size}")


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:_DIGEST_DIGITS]


def start_watching(survey: Survey, given: Iterable[Path]) -> Survey:
    """Watch the folders that the user gave. Files that lie there already and are not in the survey stay ignored."""
    survey = replace(survey, folders=tuple(str(path) for path in given if not is_zarr(path)))
    present = (file for folder in list_watched(survey) for file in _list_imagery(folder, [survey]))
    return mark_files_seen(survey, present)


def mark_files_seen(survey: Survey, files: Iterable[Path]) -> Survey:
    """Note files that no later update need look at."""
    tops = {folder.path for folder in list_watched(survey)}
    keys = (_list_keys(file, top)[0] for file in files for top in tops.intersection(file.parents))
    return replace(survey, seen_files=tuple(sorted({*survey.seen_files, *keys})))


def list_local_files(survey: Survey) -> set[Path]:
    """The survey's local files."""
    return {Path(file) for file in survey.files() if not Address(file).remote}
