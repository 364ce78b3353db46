"""Where a project's next images are expected: its folders, with the files that it has not met, and its saved search."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from terrablink.catalogue.query import Search
from terrablink.errors import Error
from terrablink.files import replacing, writing
from terrablink.imagery import dates, inputs
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.addresses import Address
from terrablink.imagery.archives import MAX_FILES, is_archive, is_hidden, is_zarr
from terrablink.project.storage.folder import DATABASE, FETCHED, SAVED_SEARCH

_MARK_DIGITS = 12
_YEAR_OR_MONTH = re.compile(r"(19|20)\d\d([-_]?\d\d)?|\d\d")


class Watched(NamedTuple):
    path: Path
    whole: bool
    """The user gave it. Otherwise it merely holds images, and only subfolders that look like imagery are entered."""


def watched(survey: Survey) -> list[Watched]:
    """The folders that were given, and those that the images lie in, without any that another includes."""
    found = {Path(name): True for name in survey.folders if not Address(name).networked or _files_in(survey, name)}
    for home in _homes(survey):
        found.setdefault(home, False)
    return [
        Watched(path, whole)
        for path, whole in sorted(found.items())
        if not any(other in found and (found[other] or not whole) for other in path.parents)
    ]


def _files_in(survey: Survey, folder: str) -> bool:
    return any(Path(file).is_relative_to(folder) for file in survey.files())


def _files_by_date(survey: Survey) -> list[set[Path]]:
    return [
        {Path(one.file) for one in acquisition.addresses() if not one.remote} for acquisition in survey.acquisitions
    ]


def _homes(survey: Survey) -> set[Path]:
    """For each image, the folder in which the next would arrive: above any that is named for its date."""
    by_date = _files_by_date(survey)
    dates_within = Counter(folder for files in by_date for folder in {up for file in files for up in file.parents})
    homes = set()
    for parent in {file.parent for files in by_date for file in files}:
        own = [folder for folder in (parent, *parent.parents) if dates_within[folder] == 1 < len(by_date)]
        dated = [folder for folder in own if _is_named_by_date(folder)]
        home = dated[-1].parent if dated else parent
        while _YEAR_OR_MONTH.fullmatch(home.name):
            home = home.parent
        homes.add(home)
    return homes


def _is_named_by_date(folder: Path) -> bool:
    return bool(_YEAR_OR_MONTH.fullmatch(folder.name)) or dates.date_in(folder.name) is not None


def imagery_in(folder: Watched, survey: Survey) -> list[Path]:
    """Rasters and archives, by their names alone."""
    in_use = {up for files in _files_by_date(survey) for file in files for up in file.parents}

    def enters(inner: Path) -> bool:
        return folder.whole or inner.parent != folder.path or inner in in_use or _is_named_by_date(inner)

    files = [Address(str(path)) for path in islice(_walk(folder.path, enters), MAX_FILES)]
    archives = [one for one in files if is_archive(one.file)]
    return sorted(Path(one.file) for one in (*inputs.rasters_among(files), *archives))


def _walk(top: Path, enters: Callable[[Path], bool]) -> Iterator[Path]:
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
            folders[:] = [one for one in folders if not is_hidden(one) and enters(here / one)]
            yield from (here / file for file in files if not is_hidden(file))


def mark(file: Path) -> str:
    """It outlasts a move of the folder. It has the size, so a file that was met half copied is new when whole."""
    size = 0
    with suppress(OSError):
        size = file.stat().st_size
    place = file.parent.name if _is_named_by_date(file.parent) or not dates.date_in(file.name) else ""
    return hashlib.sha256(os.fsencode(f"{place}/{file.name} {size}")).hexdigest()[:_MARK_DIGITS]


def record_files(survey: Survey, files: Iterable[Path]) -> Survey:
    return replace(survey, met=tuple(sorted({*survey.met, *map(mark, files)})))


def watching(survey: Survey, given: Iterable[Path]) -> Survey:
    """The survey of what the user has just given. Whatever else lies in its folders now was not wanted."""
    survey = replace(survey, folders=tuple(str(path) for path in given if not is_zarr(path)))
    return record_files(survey, (file for folder in watched(survey) for file in imagery_in(folder, survey)))


def own_files(survey: Survey) -> set[Path]:
    return {Path(file) for file in survey.files() if not Address(file).remote}


def unmet(survey: Survey) -> dict[Path, list[Path]]:
    """By watched folder. A file of the project's own counts only if it holds several dates, as a cube may grow."""
    dates_in_file = Counter(file for files in _files_by_date(survey) for file in files)
    own, met = {file for file in own_files(survey) if dates_in_file[file] < 2}, set(survey.met)
    found = {}
    for folder in watched(survey):
        found[folder.path] = [file for file in imagery_in(folder, survey) if file not in own and mark(file) not in met]
        own.update(found[folder.path])  # one watched folder may lie within another
    return found


class SavedSearch(msgspec.Struct, frozen=True):
    search: Search
    unticked: tuple[str, ...] = ()


def _file(project: Path) -> Path:
    return project / FETCHED / SAVED_SEARCH


def read(project: Path) -> SavedSearch | None:
    if not (file := _file(project)).exists():
        return None
    try:
        return msgspec.json.decode(file.read_bytes(), type=SavedSearch)
    except (OSError, msgspec.DecodeError) as error:
        raise Error(f"{file} cannot be read ({error}). Restore it from a copy, or delete it.") from error


def write(project: Path, saved: SavedSearch) -> None:
    with writing(project):
        _file(project).parent.mkdir(exist_ok=True)
    with replacing(_file(project)) as draft:
        draft.write_bytes(msgspec.json.encode(saved))
