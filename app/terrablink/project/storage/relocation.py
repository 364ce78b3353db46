"""Finding a project's imagery after it, or the project, has moved."""

import os
from collections import defaultdict
from contextlib import closing, suppress
from itertools import takewhile
from pathlib import Path, PurePath, PureWindowsPath

from msgspec.structs import replace

from terrablink.errors import Error
from terrablink.imagery import addresses, archives
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.addresses import Address
from terrablink.imagery.footprints import mutual_share
from terrablink.imagery.raster.datasets import DatasetPool
from terrablink.imagery.raster.georeference import read_native_grid
from terrablink.project import home
from terrablink.project.storage.folder import FETCHED
from terrablink.project.storage.records import Detection

_MIN_SHARED_FOOTPRINT = 0.95


def _is_available(file: str) -> bool:
    if Address(file).is_networked and not home.allowed(file):
        return False
    return Address(file).remote or (not file.startswith("/vsi") and os.path.exists(file))  # noqa: PTH110 (it never raises)


def list_missing(survey: Survey) -> list[str]:
    """The survey's files that are gone, and its web addresses that this user has not given."""
    return sorted(file for file in survey.files() if not _is_available(file))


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
    for file in [*list_missing(survey), *(name for name in survey.folders if not _is_available(name))]:
        with suppress(ValueError):  # of paths on two drives
            guess = os.path.normpath(folder / os.path.relpath(file, detection.folder))
            if not Address(file).is_networked and os.path.exists(guess):  # noqa: PTH110
                home.allow([guess])
                places[file] = guess
    return _replace_paths(survey, places) if places else survey


def point_to_copy(survey: Survey, original: str, copy: Path) -> Survey:
    """Make a copy of a project use its own fetched scenes, even while the original's are there."""
    fetched = PureWindowsPath(original, FETCHED)  # it splits at either kind of slash
    names = (name for name in (*survey.files(), *survey.folders) if name.startswith(original))
    paths = {name: path for name in names if (path := PureWindowsPath(name)).is_relative_to(fetched)}
    places = {name: str(copy.joinpath(FETCHED, *path.relative_to(fetched).parts)) for name, path in paths.items()}
    return _replace_paths(survey, places) if places else survey


def find_in_folder(survey: Survey, folder: Path) -> Survey:
    """Point each missing file to the file of its name below `folder` whose path ends most like its old one."""
    by_name = defaultdict(set)
    for address in archives.list_files(folder.absolute()):
        by_name[Path(address.file).name].add(address.file)
    places = {}
    for file in list_missing(survey):
        old = PureWindowsPath(file)  # it splits at either kind of slash
        agreement = {candidate: _count_shared_ending(old, Path(candidate)) for candidate in by_name[old.name]}
        best = [candidate for candidate, count in agreement.items() if count == max(agreement.values())]
        if len(best) > 1:
            raise Error(f"{folder.name} holds several files named {old.name}. Choose the folder with the right one.")
        if best:
            places[file] = best[0]
    if not places:
        raise Error(f"None of the missing imagery is in {folder.name}. Choose the folder that holds it.")
    home.allow(places.values())
    found = _replace_paths(survey, places)
    _require_same_footprints(found, set(places.values()))
    return found


def _count_shared_ending(path: PurePath, other: PurePath) -> int:
    pairs = zip(reversed(path.parts), reversed(other.parts), strict=False)
    return sum(takewhile(bool, (part == other_part for part, other_part in pairs)))


def _require_same_footprints(survey: Survey, files: set[str]) -> None:
    granules = [granule for acquisition in survey.acquisitions for granule in acquisition.granules]
    with closing(DatasetPool()) as datasets:
        for granule in granules:
            if (address := granule.bands[0].address).file in files:
                with datasets.open(address) as dataset:
                    grid = read_native_grid(dataset)
                if mutual_share(grid, granule.grid) < _MIN_SHARED_FOOTPRINT:
                    raise Error(f"{address.file} has the right name but shows another place. Choose another folder.")
