"""Expanding the paths and addresses that the user gave into raster files."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePath

from terrablink.errors import Error
from terrablink.imagery import archives
from terrablink.imagery.addresses import Address
from terrablink.imagery.raster.datasets import DatasetPool
from terrablink.imagery.sources import stac
from terrablink.imagery.sources.files import File, FolderTree

Input = str | os.PathLike[str]

_RASTER_SUFFIXES = {
    ".tif", ".tiff", ".jp2", ".j2k", ".ntf", ".nitf", ".nc", ".nc4", ".vrt", ".png", ".jpg", ".jpeg", ".img",
    ".pix", ".hgt", ".webp", ".bmp", ".bsq", ".bil", ".bip", ".envi", ".zarr",
}  # fmt: skip
_SIDE_FILE = re.compile(
    r"\.(tfw|tifw|jgw|pgw|j2w|wld|prj|ovr|msk|rpb|imd|til|sta|xml|json|geojson|txt|md|csv|html|kml|kmz|gml|shp|shx|dbf)$",
    re.IGNORECASE,
)
_PRODUCT_METADATA = re.compile(
    r"(\.hdr|_MTL\.(txt|xml|json)|^(MTD_MSIL|DIM_|VOL_).+\.xml|^manifest\.safe)$", re.IGNORECASE
)
"""Files by which people open a whole product."""


def expand_inputs(datasets: DatasetPool, inputs: Iterable[Input]) -> list[File]:
    """List the rasters of files, folders, archives and addresses: in the order given, and by name within a folder."""
    given = [resolve_input(one) for one in inputs]
    everything: list[Address] = []
    rasters: list[tuple[Address, PurePath | None]] = []
    seen = set(given)
    # Selecting everything in a folder brings the images' side files along.
    for address in [one for one in given if not _is_side_file(one)] or given:
        inside = _list_contents(address)
        if inside is None:
            everything.append(address)
            rasters.append((address, None))
            continue
        if not (found := select_rasters(inside) + list(filter(archives.is_unlisted, inside))):
            raise Error(f"{address.name} holds no imagery. Give image files, or the folder that holds them.")
        is_container = Path(address.file).is_dir() or archives.is_archive(address.file)
        root = address.path if is_container else address.path.parent
        rasters += [(one, root) for one in found if one not in seen or one == address]
        seen.update(found)
        everything += inside
    folders = FolderTree(everything)
    return [File(address, folders.at(address.path.parent), datasets, root) for address, root in rasters]


def _is_side_file(address: Address) -> bool:
    name = address.path.name
    return (
        not address.remote
        and bool(_SIDE_FILE.search(name))
        and not (_PRODUCT_METADATA.search(name) or _list_stac_assets(address))
    )


def _list_stac_assets(address: Address) -> list[Address]:
    """The files of a STAC item that lie beside it or in a folder there. Its links to servers are not followed."""
    if address.path.suffix.lower() not in (".json", ".geojson"):
        return []
    folder = Path(address.file).parent
    found = []
    for asset in stac.read_assets(address):
        link = asset.path
        places = (folder / link.parent.name / link.name, folder / link.name, folder / f"{asset.key}{link.suffix}")
        found += [Address(os.path.normpath(place)) for place in places if place.is_file()][:1]
    return select_rasters(found)


def _list_contents(address: Address) -> list[Address] | None:
    """The files that a folder or archive holds, or that a metadata file stands for. None for a raster."""
    path = Path(address.file)
    if address.remote or archives.is_zarr(path):
        return None
    if path.is_dir() or archives.is_archive(path.name):
        return archives.list_files(path, keep_damaged=True)
    if _PRODUCT_METADATA.search(path.name):
        return _list_described_files(path)
    return _list_stac_assets(address) or None


def _list_described_files(path: Path) -> list[Address]:
    """The files of the product that a metadata file describes, or the image of an ENVI header."""
    if path.suffix.lower() != ".hdr" and "_MTL." not in path.name.upper():
        return archives.list_files(path.parent)
    beside = [Address(str(other)) for other in sorted(path.parent.iterdir())]
    if path.suffix.lower() == ".hdr":
        return [one for one in beside if path.stem in (one.path.name, one.path.stem)]
    return [one for one in beside if one.path.name.startswith(path.stem[: -len("MTL")])]


def expand_found(datasets: DatasetPool, by_folder: Mapping[Path, Sequence[Path]]) -> list[File]:
    """List some of the rasters and archives in folders, as if those folders had been given."""
    inside = {top: [one for path in paths for one in archives.list_files(path)] for top, paths in by_folder.items()}
    folders = FolderTree([address for addresses in inside.values() for address in addresses])
    return [
        File(address, folders.at(address.path.parent), datasets, top)
        for top, addresses in inside.items()
        for address in addresses
        if not address.member or select_rasters([address])
    ]


def locate_input(given: Input) -> Address:
    """The address of an input, whether or not anything is there."""
    address = Address(os.fspath(given))
    return address if address.remote else Address(os.path.normpath(Path(given).expanduser().absolute()))


def resolve_input(given: Input) -> Address:
    address = locate_input(given)
    if not (address.remote or Path(address.file).exists()):
        raise Error(f"{address.file} does not exist. Check the path.")
    return address


def select_rasters(files: Sequence[Address]) -> list[Address]:
    """The files that are rasters by their suffixes, or by an ENVI header beside them."""
    headers = {one.path.with_suffix("") for one in files if one.path.suffix.lower() == ".hdr"}
    return [
        one
        for one in files
        if one.path.suffix.lower() in _RASTER_SUFFIXES
        or one.path in headers
        or (one.path.suffix.lower() in (".dat", ".raw") and one.path.with_suffix("") in headers)
    ]
