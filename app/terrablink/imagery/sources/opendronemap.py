"""OpenDroneMap projects: the orthophoto is the date, and the photographs and textures around it are not."""

from terrablink.imagery import dates
from terrablink.imagery.sources.files import File
from terrablink.imagery.sources.interface import Claim

_ORTHOPHOTO = "odm_orthophoto"
_WORKING_FOLDERS = {
    _ORTHOPHOTO, "images", "opensfm", "odm_texturing", "odm_texturing_25d", "odm_meshing", "odm_report",
    "odm_georeferencing", "orthophoto_tiles", "dsm_tiles", "dtm_tiles", "submodels",
}  # fmt: skip


def claim(file: File) -> Claim | None:
    if _is_working_file(file):
        return Claim(file.stem, extra=True)
    if not file.name.startswith(f"{_ORTHOPHOTO}."):
        return None
    project = file.folder.parent if file.folder.name == _ORTHOPHOTO else file.folder
    is_final = file.name == f"{_ORTHOPHOTO}.tif"  # and not the uncropped `.original.tif`
    time = dates.find_date(project.name), "folder name"
    return Claim(_ORTHOPHOTO, rendered=not is_final, time=time, overpass=None)


def _is_working_file(file: File) -> bool:
    if file.given_by_name or (file.name.startswith(f"{_ORTHOPHOTO}.") and "submodels" not in file.path.parts):
        return False
    return any(folder.name in _WORKING_FOLDERS and folder.parent.find(_ORTHOPHOTO) for folder in file.folders[:-1])
