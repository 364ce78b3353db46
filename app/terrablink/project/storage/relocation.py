"""Finding a project's imagery after it, or the project, has moved."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path, PureWindowsPath

from msgspec.structs import replace

from terrablink.errors import Error
from terrablink.imagery import addresses, archives
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.addresses import Address
from terrablink.imagery.footprints import mutual_share
from terrablink.imagery.raster.datasets import DatasetPool
from terrablink.imagery.raster.georeference import read_native_grid
from terrablink.project import home
from terrablink.project.storage.records import Detection

_MIN_SHARED_FOOTPRINT = 0.95

_ByEnding = Mapping[tuple[str, ...], set[str]]
"""Files, under every ending of their paths."""


def is_available(file: str) -> bool:
    """Whether a file is there or, if it is on a network, this user has given it."""
    if Address(file).is_networked and not home.allowed(file):
        return False
    return Address(file).remote or (not file.startswith("/vsi") and os.path.exists(file))  # noqa: PTH110 (it never raises)


def list_missing(survey: Survey) -> list[str]:
    """The survey's files that are gone, and its web addresses that this user has not given."""
    return sorted(file for file in survey.files() if not is_available(file))


def require_imagery(survey: Survey) -> None:
    """Raise `Error` if any imagery is missing."""
    if not (files := list_missing(survey)):
        return
    if Address(files[0]).remote:
        raise Error(
            f"This needs {files[0]}, an address that you did not give. Name it or its folder in the variable "
            f"{addresses.VARIABLE}, with any token, or use File > Locate missing imagery."
        )
    raise Error(f"This needs the imagery, and {files[0]} is not at hand. Use File > Locate missing imagery.")


def _replace_paths(survey: Survey, places: dict[str, str]) -> Survey:
    survey = replace(survey, folders=tuple(places.get(name, name) for name in survey.folders))
    return survey.relocated(lambda address: replace(address, file=places.get(address.file, address.file)))


def follow_project(detection: Detection, folder: Path) -> Survey:
    """Look for missing files where they would be had they moved together with the project, which is at `folder`."""
    if str(folder) == detection.folder:
        return detection.survey
    survey = point_to_copy(detection.survey, detection.folder, folder)
    places = {}
    for file in [*list_missing(survey), *(name for name in survey.folders if not is_available(name))]:
        with suppress(ValueError):  # of paths on two drives
            guess = os.path.normpath(folder / os.path.relpath(file, detection.folder))
            if not Address(file).is_networked and os.path.exists(guess):  # noqa: PTH110
                home.allow([guess])
                places[file] = guess
    return _replace_paths(survey, places) if places else survey


def point_to_copy(survey: Survey, original: str, copy: Path) -> Survey:
    """Make a copy of a project use its own fetched scenes, even while the original's are there."""
    inside = PureWindowsPath(original)  # it splits at either kind of slash
    names = (name for name in (*survey.files(), *survey.folders) if name.startswith(original))
    paths = {name: path for name in names if (path := PureWindowsPath(name)).is_relative_to(inside)}
    places = {name: str(copy.joinpath(*path.relative_to(inside).parts)) for name, path in paths.items()}
    return _replace_paths(survey, places) if places else survey


def find_in_folder(surveys: Mapping[str, Survey], folder: Path) -> dict[str, Survey]:
    """The surveys, by site, of which missing files are below `folder`, pointed to those files.

    A site whose files have only namesakes there is left as it is, since sites often name their files alike.
    """
    in_use = {file for survey in surveys.values() for file in survey.files()}
    missing = {site: list_missing(survey) for site, survey in surveys.items()}
    wanted = _index_by_ending(file for files in missing.values() for file in files)
    offered = _index_by_ending({address.file for address in archives.list_files(folder.absolute())} - in_use)
    found, refusals = {}, []
    for site, survey in surveys.items():
        try:
            if places := _match_files(missing[site], wanted, offered, folder):
                found[site] = _move_files(survey, places)
        except Error as error:
            refusals.append(error)
    if not found:
        nothing = Error(f"None of the missing imagery is in {folder.name}. Choose the folder that holds it.")
        raise refusals[0] if refusals else nothing
    return found


def _list_endings(file: str) -> list[tuple[str, ...]]:
    """From the whole path down to the name alone."""
    parts = PureWindowsPath(file).parts  # it splits at either kind of slash
    return [parts[start:] for start in range(len(parts))]


def _index_by_ending(files: Iterable[str]) -> _ByEnding:
    index = defaultdict(set)
    for file in files:
        for ending in _list_endings(file):
            index[ending].add(file)
    return dict(index)


def _match_files(missing: list[str], wanted: _ByEnding, offered: _ByEnding, folder: Path) -> dict[str, str]:
    """For each missing file, the one whose path ends most like its own, unless another missing file's ends so too."""
    places = {}
    for file in missing:
        ending = next((ending for ending in _list_endings(file) if ending in offered), None)
        if ending and len(offered[ending]) > 1:
            raise Error(f"{folder.name} holds several files named {ending[-1]}. Choose the folder with the right one.")
        if ending and len(wanted[ending]) == 1:
            (places[file],) = offered[ending]
    return places


def _move_files(survey: Survey, places: dict[str, str]) -> Survey:
    home.allow(places.values())
    moved = _replace_paths(survey, places)
    _require_same_footprints(moved, set(places.values()))
    return moved


def _require_same_footprints(survey: Survey, files: set[str]) -> None:
    granules = [granule for acquisition in survey.acquisitions for granule in acquisition.granules]
    with closing(DatasetPool()) as datasets:
        for granule in granules:
            if (address := granule.bands[0].address).file in files:
                with datasets.open(address) as dataset:
                    grid = read_native_grid(dataset)
                if mutual_share(grid, granule.grid) < _MIN_SHARED_FOOTPRINT:
                    raise Error(f"{address.file} has the right name but shows another place. Choose another folder.")
