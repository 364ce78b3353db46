"""Reading any raster, with what a provider has claimed of it laid over what it says itself."""

from collections.abc import Sequence

from msgspec.structs import replace
from pyproj import CRS
from pyproj.exceptions import CRSError

from terrablink.errors import Error
from terrablink.imagery import band_roles, dates
from terrablink.imagery.acquisitions import Acquisition, Band, Granule
from terrablink.imagery.sources import cubes, file_names, files
from terrablink.imagery.sources.cubes import masks_among
from terrablink.imagery.sources.files import File
from terrablink.imagery.sources.interface import Claim, Meaning, meanings

_UNCLAIMED = Claim("")
_COLOURS = ("red", "green", "blue")


def read_acquisitions(file: File, claim: Claim | None = None) -> list[Acquisition]:
    """One acquisition, or one for each date that the file holds."""
    granule = file.header.granule
    if granule is None:
        acquisitions = cubes.read_cube(file)
    else:
        acquisitions = cubes.read_dated_bands(file, granule) or [_acquisition(file, granule, claim or _UNCLAIMED)]
    return [
        replace(acquisition, granules=(_with_side_crs(file, acquisition.granules[0]),)) for acquisition in acquisitions
    ]


def _acquisition(file: File, granule: Granule, claim: Claim) -> Acquisition:
    header, tags = file.header, file.header.tags
    if header.count > 1:
        granule = granule.with_masks(masks_among(file, granule.bands, header.descriptions))
    claimed = claim.bands or _colours_by_name(file, granule)
    if len(claimed) == len(granule.bands):
        granule = replace(granule, bands=_meaning(granule.bands, claimed))
    when, source = claim.time if claim.time[0] else dates.acquisition_time(tags, file.name)
    sensor = claim.sensor or tags.get("SENSOR") or tags.get("sensor_type") or tags.get("SATELLITEID", "")
    return Acquisition(
        file.name, (granule,), when, source, sensor, simulated=tags.get("SIMULATED", "").lower() == "yes"
    )


def _colours_by_name(file: File, granule: Granule) -> tuple[Meaning, ...]:
    """A TIFF of more than 8 bits is seldom tagged with its colours."""
    unnamed = all(band.name.startswith("band ") for band in granule.bands)
    return meanings(_COLOURS) if unnamed and "rgb" in file_names.split_words(file.stem) else ()


def _meaning(bands: Sequence[Band], claimed: Sequence[Meaning]) -> tuple[Band, ...]:
    result = []
    for band, meaning, name in zip(bands, claimed, band_roles.distinct([one.name for one in claimed]), strict=True):
        if meaning.scale is not None:
            band = replace(band, scale=meaning.scale, offset=meaning.offset)
        result.append(replace(band, name=band.name if band.name.startswith("empty ") else name, fill=meaning.fill))
    return tuple(result)


def _with_side_crs(file: File, granule: Granule) -> Granule:
    """GDAL reads a world file beside a TIFF, PNG or JPEG, but not the `.prj` that goes with it."""
    if granule.grid.crs or not granule.grid.placed:
        return granule
    side = file.folder.named(f"{file.stem}.prj") or file.folder.named(f"{file.name}.prj")
    if side is None:
        return granule
    try:
        crs = CRS.from_user_input(files.text_of(side).strip())
    except CRSError as error:
        raise Error(f"{side.name} does not hold a CRS that can be read. Write it as WKT, or delete it.") from error
    return replace(granule, grid=replace(granule.grid, crs=crs.to_wkt()))
