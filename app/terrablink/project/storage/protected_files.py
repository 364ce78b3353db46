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
    real_path = Path(os.path.realpath(path))
    with writing(real_path):
        if not real_path.is_file():
            return
        if owner := next(filter(is_project, real_path.parents), None):
            raise Error(f"{path.name} lies inside the project {owner.name}. Choose a name outside it.")
        images = (image for survey in surveys for image in _list_local_images(survey))
        if any(image.exists() and real_path.samefile(image) for image in images):
            raise Error(f"{path.name} is one of the project's own images. Choose another name.")


def _list_local_images(survey: Survey) -> list[Path]:
    """The files on this machine, with those that a VRT among them is made of."""
    present = survey.files() - set(relocation.list_missing(survey))
    return [Path(file) for file in list_with_vrt_sources(file for file in present if not Address(file).remote)]
