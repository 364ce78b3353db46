"""The files that no export or map may replace, even when told to overwrite."""

import os
from collections.abc import Iterable
from pathlib import Path

from terrablink.errors import Error
from terrablink.files import writing
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.addresses import Address
from terrablink.project.storage import relocation
from terrablink.project.storage.fingerprints import list_with_vrt_sources
from terrablink.project.storage.folder import is_project


def require_unprotected(path: Path, surveys: Iterable[Survey]) -> None:
    """Refuse a file that lies inside any project, or is one of the surveys' images. Links are followed."""
    require_all_unprotected([path], surveys)


def require_all_unprotected(paths: Iterable[Path], surveys: Iterable[Survey]) -> None:
    """The images are listed once, and only if any of the files exists."""
    existing = {}
    for path in paths:
        real_path = Path(os.path.realpath(path))
        with writing(real_path):
            if real_path.is_file():
                if owner := next(filter(is_project, real_path.parents), None):
                    raise Error(f"{path.name} lies inside the project {owner.name}. Choose a name outside it.")
                existing[_identify(real_path)] = path
    for survey in surveys if existing else ():
        for image in _list_local_images(survey):
            if image.exists() and (taken := existing.get(_identify(image))):
                raise Error(f"{taken.name} is one of the project's own images. Choose another name.")


def _identify(file: Path) -> tuple[int, int]:
    """It is the same by any name or link."""
    status = file.stat()
    return status.st_dev, status.st_ino


def _list_local_images(survey: Survey) -> list[Path]:
    """The files on this machine, with those that a VRT among them is made of."""
    present = survey.files() - set(relocation.list_missing(survey))
    return [Path(file) for file in list_with_vrt_sources(file for file in present if not Address(file).remote)]
