"""Finding a project's imagery after it, or the project, has moved."""

import os
from collections import defaultdict
from contextlib import closing, suppress
from itertools import takewhile
from pathlib import Path, PureWindowsPath

from msgspec.structs import replace

from terrablink.errors import Error
from terrablink.imagery import addresses, archives
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.addresses import Address
from terrablink.imagery.footprints import share_within
from terrablink.imagery.raster.datasets import Datasets
from terrablink.imagery.raster.georeference import native_grid
from terrablink.project import home
from terrablink.project.storage.folder import FETCHED
from terrablink.project.storage.records import Detection


def _at_hand(file: str) -> bool:
    if Address(file).networked and not home.allowed(file):
        return False
    return Address(file).remote or (not file.startswith("/vsi") and os.path.exists(file))  # noqa: PTH110 (it never raises)


def missing(survey: Survey) -> list[str]:
    return sorted(file for file in survey.files() if not _at_hand(file))


def require(survey: Survey) -> None:
    if not (files := missing(survey)):
        return
    if Address(files[0]).remote:
        raise Error(
            f"This needs {files[0]}, an address that you did not give. Name it or its folder in the variable "
            f"{addresses.VARIABLE}, with any token, or use File > Locate missing imagery."
        )
    raise Error(f"This needs the imagery, and {files[0]} is not at hand. Use File > Locate missing imagery.")


def _moved(survey: Survey, places: dict[str, str]) -> Survey:
    survey = replace(survey, folders=tuple(places.get(name, name) for name in survey.folders))
    return survey.relocated(lambda address: replace(address, file=places.get(address.file, address.file)))


def moved_along(detection: Detection, folder: Path) -> Survey:
    """The survey, with lost files found where they would be had they moved together with the project."""
    if str(folder) == detection.folder:
        return detection.survey
    survey, places = with_own_imagery(detection.survey, detection.folder, folder), {}
    for file in [*missing(survey), *(name for name in survey.folders if not _at_hand(name))]:
        with suppress(ValueError):  # of paths on two drives
            guess = os.path.normpath(folder / os.path.relpath(file, detection.folder))
            if not Address(file).networked and os.path.exists(guess):  # noqa: PTH110
                home.allow([guess])
                places[file] = guess
    return _moved(survey, places) if places else survey


def with_own_imagery(survey: Survey, original: str, copy: Path) -> Survey:
    """A copy of a project uses its own fetched scenes, even while the original's are there."""
    fetched = PureWindowsPath(original, FETCHED)  # it splits at either kind of slash
    names = (name for name in (*survey.files(), *survey.folders) if name.startswith(original))
    paths = {name: path for name in names if (path := PureWindowsPath(name)).is_relative_to(fetched)}
    places = {name: str(copy.joinpath(FETCHED, *path.relative_to(fetched).parts)) for name, path in paths.items()}
    return _moved(survey, places) if places else survey


def found_in(survey: Survey, folder: Path) -> Survey:
    """Each lost file becomes the one of its name below `folder` whose path ends most like it."""
    by_name = defaultdict(set)
    for address in archives.files_in(folder.absolute()):
        by_name[Path(address.file).name].add(address.file)
    places = {}
    for file in missing(survey):
        old = PureWindowsPath(file).parts[::-1]  # it splits at either kind of slash

        def agreement(candidate: str, old: tuple[str, ...] = old) -> int:
            return sum(takewhile(bool, map(str.__eq__, old, Path(candidate).parts[::-1])))

        candidates = sorted(by_name[old[0]], key=agreement, reverse=True)
        if len(candidates) > 1 and agreement(candidates[0]) == agreement(candidates[1]):
            raise Error(f"{folder.name} holds several files named {old[0]}. Choose the folder with the right one.")
        if candidates:
            places[file] = candidates[0]
    if not places:
        raise Error(f"None of the missing imagery is in {folder.name}. Choose the folder that holds it.")
    home.allow(places.values())
    found = _moved(survey, places)
    with closing(Datasets()) as datasets:
        for granule in (granule for acquisition in found.acquisitions for granule in acquisition.granules):
            if (address := granule.bands[0].address).file in places.values():
                with datasets.open(address) as dataset:
                    grid = native_grid(dataset)
                if min(share_within(grid, granule.grid), share_within(granule.grid, grid)) < 0.95:
                    raise Error(f"{address.file} has the right name but shows another place. Choose another folder.")
    return found
