"""From the paths and addresses that the user gave to the raster files in them."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePath

from terrablink.errors import Error
from terrablink.imagery import archives
from terrablink.imagery.addresses import Address
from terrablink.imagery.raster.datasets import Datasets
from terrablink.imagery.sources import stac
from terrablink.imagery.sources.files import File, Folders

Input = str | os.PathLike[str]

_RASTERS = {
    ".tif", ".tiff", ".jp2", ".j2k", ".ntf", ".nitf", ".nc", ".nc4", ".vrt", ".png", ".jpg", ".jpeg", ".img",
    ".pix", ".hgt", ".webp", ".bmp", ".bsq", ".bil", ".bip", ".envi", ".zarr",
}  # fmt: skip
_SIDE_FILE = re.compile(
    r"\.(tfw|tifw|jgw|pgw|j2w|wld|prj|ovr|msk|rpb|imd|til|sta|xml|json|geojson|txt|md|csv|html|kml|kmz|gml|shp|shx|dbf)$",
    re.IGNORECASE,
)
_STANDS_FOR = re.compile(r"(\.hdr|_MTL\.(txt|xml|json)|^(MTD_MSIL|DIM_|VOL_).+\.xml|^manifest\.safe)$", re.IGNORECASE)


def address_of(given: Input) -> Address:
    address = Address(os.fspath(given))
    if address.remote:
        return address
    path = Path(given).expanduser().absolute()
    if not path.exists():
        raise Error(f"{path} does not exist. Check the path.")
    return Address(os.path.normpath(path))


def raster_files(datasets: Datasets, inputs: Iterable[Input]) -> list[File]:
    """In the order given, and within a folder in the order of their names."""
    given = [address_of(one) for one in inputs]
    everything: list[Address] = []
    rasters: list[tuple[Address, PurePath | None]] = []
    seen = set(given)
    # Selecting everything in a folder brings the images' side files along.
    for address in [one for one in given if not _is_side_file(one)] or given:
        inside = _contents(address)
        if inside is None:
            everything.append(address)
            rasters.append((address, None))
            continue
        if not (found := rasters_among(inside)):
            raise Error(f"{address.name} holds no imagery. Give image files, or the folder that holds them.")
        is_container = Path(address.file).is_dir() or archives.is_archive(address.file)
        root = address.path if is_container else address.path.parent
        rasters += [(one, root) for one in found if one not in seen]
        seen.update(found)
        everything += inside
    folders = Folders(everything)
    return [File(address, folders.at(address.path.parent), datasets, root) for address, root in rasters]


def found_files(datasets: Datasets, by_folder: Mapping[Path, Sequence[Path]]) -> list[File]:
    """Some of the rasters and archives in folders, read as if those folders had been given."""
    inside = {top: [one for path in paths for one in archives.files_in(path)] for top, paths in by_folder.items()}
    folders = Folders([address for addresses in inside.values() for address in addresses])
    return [
        File(address, folders.at(address.path.parent), datasets, top)
        for top, addresses in inside.items()
        for address in addresses
        if not address.member or rasters_among([address])
    ]


def _is_side_file(address: Address) -> bool:
    name = address.path.name
    return not address.remote and bool(_SIDE_FILE.search(name)) and not (_STANDS_FOR.search(name) or _assets(address))


def _contents(address: Address) -> list[Address] | None:
    """The files that a folder or archive holds, or that a metadata file stands for. None for a raster."""
    path = Path(address.file)
    if address.remote or archives.is_zarr(path):
        return None
    if path.is_dir() or archives.is_archive(path.name):
        return archives.files_in(path)
    if _STANDS_FOR.search(path.name):
        return _described_by(path)
    return _assets(address) or None


def _described_by(path: Path) -> list[Address]:
    """People open a product by its metadata file, and an ENVI image by its header."""
    if path.suffix.lower() != ".hdr" and "_MTL." not in path.name.upper():
        return archives.files_in(path.parent)
    beside = [Address(str(other)) for other in sorted(path.parent.iterdir())]
    if path.suffix.lower() == ".hdr":
        return [one for one in beside if path.stem in (one.path.name, one.path.stem)]
    return [one for one in beside if one.path.name.startswith(path.stem[: -len("MTL")])]


def _assets(address: Address) -> list[Address]:
    """The files of a STAC item that lie beside it or in a folder there. Its links to servers are not followed."""
    if address.path.suffix.lower() not in (".json", ".geojson"):
        return []
    folder, found = Path(address.file).parent, []
    for asset in stac.assets_in(address):
        link = asset.path
        places = (folder / link.parent.name / link.name, folder / link.name, folder / f"{asset.key}{link.suffix}")
        found += [Address(os.path.normpath(place)) for place in places if place.is_file()][:1]
    return rasters_among(found)


def rasters_among(files: Sequence[Address]) -> list[Address]:
    headers = {one.path.with_suffix("") for one in files if one.path.suffix.lower() == ".hdr"}
    return [
        one
        for one in files
        if one.path.suffix.lower() in _RASTERS
        or one.path in headers
        or (one.path.suffix.lower() in (".dat", ".raw") and one.path.with_suffix("") in headers)
    ]
