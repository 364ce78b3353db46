"""Reading any raster into acquisitions, with what a provider claims of it laid over what its header says.

A file may hold many dates: as a netCDF or Zarr cube, or as a stack whose bands are described like `20230604_B4`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import cftime
import numpy as np
from msgspec.structs import replace
from pyproj import CRS
from pyproj.exceptions import CRSError
from rasterio.io import DatasetReader

from terrablink.errors import Error
from terrablink.imagery import band_roles, dates
from terrablink.imagery.acquisitions import Acquisition, Band, Granule, MaskKind, QualityMask, choose_masks
from terrablink.imagery.addresses import Address
from terrablink.imagery.grid import Grid
from terrablink.imagery.raster.georeference import read_native_grid
from terrablink.imagery.raster.scene_sample import choose_probe_windows
from terrablink.imagery.sources import file_names, files
from terrablink.imagery.sources.files import File, read_band_scaling, require_complete
from terrablink.imagery.sources.interface import BandMeaning, Claim, meanings

_UNCLAIMED = Claim("")
_COLOURS = ("red", "green", "blue")

_ZARR_AXIS = re.compile(r"DIM_(.+)_INDEX")

_TimeStep = tuple[datetime | None, int]
"""A time, and a count that tells apart the steps that share it."""


class _CubeAxis(NamedTuple):
    units: str
    calendar: str
    value_tag: str
    """The tag in which each band has its place on the axis."""


class _CubeVariable(NamedTuple):
    grid: Grid
    steps: list[_TimeStep]
    """One for each band."""
    bands: list[Band]
    tags: dict[str, str]


def read_acquisitions(file: File, claim: Claim | None = None) -> list[Acquisition]:
    """An acquisition of one granule for each date that the file holds."""
    granule = file.header.granule
    if granule is None:
        acquisitions = _read_cube(file)
    else:
        acquisitions = _read_dated_bands(file, granule) or [_read_single_date(file, granule, claim or _UNCLAIMED)]
    return [
        replace(acquisition, granules=(_read_prj_file(file, acquisition.granules[0]),)) for acquisition in acquisitions
    ]


def _read_cube(file: File) -> list[Acquisition]:
    """Only the variables that have the largest grid, and all of its dates, are used."""
    variables = [variable for address in _list_variables(file) if (variable := _read_variable(file, address))]
    if not variables:
        raise Error(f"{file.address.name} holds no raster bands. Give an image file.")
    largest = max(variables, key=lambda one: (one.grid.width * one.grid.height, len(set(one.steps))))
    steps: dict[_TimeStep, list[Band]] = {step: [] for step in largest.steps}
    for variable in variables:
        if variable.grid == largest.grid and set(variable.steps) == steps.keys():
            for step, band in zip(variable.steps, variable.bands, strict=True):
                steps[step].append(band)
    acquisitions = []
    for (when, _), bands in steps.items():
        dated = (when, "time axis") if when else dates.find_acquisition_time(largest.tags, file.name)
        acquisitions.append(Acquisition(file.name, (_make_cube_granule(file, largest.grid, bands),), *dated))
    return acquisitions


def _list_variables(file: File) -> list[Address]:
    with file.datasets.open(file.address) as dataset:
        if dataset.count:
            return [file.address]
        names = [(name.partition(":")[0].upper(), name.rpartition(":")[2]) for name in dataset.subdatasets]
    return [replace(file.address, variable=f'{driver}:"{{file}}":{name}') for driver, name in names]


def _read_variable(file: File, address: Address) -> _CubeVariable | None:
    if address.variable.startswith("ZARR") and not _is_raster(file, address):
        return None
    with file.datasets.open(address) as dataset:
        if not dataset.count:
            return None
        require_complete(dataset, address)
        name = dataset.tags(1).get("NETCDF_VARNAME") or address.variable.rpartition(":")[2].rpartition("/")[2]
        bands = [read_band_scaling(dataset, address, index, name) for index in dataset.indexes]
        return _CubeVariable(read_native_grid(dataset), _read_steps(dataset, address), bands, dataset.tags())


def _is_raster(file: File, address: Address) -> bool:
    """GDAL lists every array of a Zarr store, though it may hold coordinates, a scalar or text."""
    with suppress(Error), file.datasets.open(address) as dataset:
        return bool(dataset.height > 1)
    return False


def _read_steps(dataset: DatasetReader, address: Address) -> list[_TimeStep]:
    axes = _read_axes(dataset)
    axis = next((axis for axis in axes if " since " in axis.units), None)
    if axis is None:
        return [(None, 0)] * dataset.count
    times = _read_times(dataset, address, axis)
    if len(axes) > 1:  # the bands of one time lie along the other axis
        return [(when, 0) for when in times]
    seen: Counter[datetime] = Counter()
    steps: list[_TimeStep] = []
    for when in times:
        steps.append((when, seen[when]))
        seen[when] += 1
    return steps


def _read_axes(dataset: DatasetReader) -> list[_CubeAxis]:
    """The axes other than rows and columns."""
    if dataset.driver == "Zarr":
        tags = dataset.tags(1)
        names = [found[1] for key in tags if (found := _ZARR_AXIS.fullmatch(key))]
        return [
            _CubeAxis(tags.get(f"DIM_{name}_UNIT", ""), "proleptic_gregorian", f"DIM_{name}_VALUE") for name in names
        ]
    tags = dataset.tags()
    return [
        _CubeAxis(tags.get(f"{name}#units", ""), tags.get(f"{name}#calendar", "standard"), f"NETCDF_DIM_{name}")
        for name in tags.get("NETCDF_DIM_EXTRA", "").strip("{}").split(",")
    ]


def _read_times(dataset: DatasetReader, address: Address, axis: _CubeAxis) -> list[datetime]:
    values = [float(dataset.tags(index)[axis.value_tag]) for index in dataset.indexes]
    units = axis.units
    if units.startswith("nanoseconds"):
        values = [value / 1000 for value in values]
        units = units.replace("nano", "micro")
    try:
        moments = cftime.num2date(values, units, axis.calendar)
        return [datetime(*moment.timetuple()[:6], tzinfo=UTC) for moment in moments]  # type: ignore[misc]
    except (ValueError, OverflowError) as error:
        raise Error(f"{address.name} has a time axis that gives no real dates ({error}).") from error


def _make_cube_granule(file: File, grid: Grid, bands: list[Band]) -> Granule:
    """A granule of the variables at one time, under distinct names."""
    labels = [band.name for band in bands]
    names = [name or "band" for name in band_roles.replace_with_roles(labels)]
    counts = Counter(names)
    named = [
        replace(band, name=name if counts[name] == 1 and band.name else f"{name} {number}")
        for number, (name, band) in enumerate(zip(names, bands, strict=True), 1)
        if name != "quality" or len(counts) == 1
    ]
    return Granule(grid, tuple(named)).with_masks(_find_mask_bands(file, bands, labels) if len(counts) > 1 else [])


def _find_mask_bands(file: File, bands: Sequence[Band], descriptions: Sequence[str]) -> list[QualityMask]:
    kinds = [(band, _mask_kind(file, band, text)) for band, text in zip(bands, descriptions, strict=False)]
    return choose_masks([QualityMask(kind, band.address, band.index) for band, kind in kinds if kind])


def _mask_kind(file: File, band: Band, description: str) -> MaskKind | None:
    word = band_roles.normalise_word(description)
    if word.startswith("mskclassi") or (word in file_names.CLOUD and _is_flag(file, band)):
        return "flag"
    return file_names.NAMED_MASKS.get(word)


def _is_flag(file: File, band: Band) -> bool:
    with file.datasets.open(band.address) as dataset:
        return all(
            np.isin(dataset.read(band.index, window=window), (0, 1)).all() for window in choose_probe_windows(dataset)
        )


def _read_dated_bands(file: File, granule: Granule) -> list[Acquisition]:
    """An acquisition for each date in the bands' descriptions, or an empty list for a file of one date."""
    if file.header.count < 2:
        return []
    steps: dict[datetime | None, list[Band]] = defaultdict(list)
    for band, description in zip(granule.bands, file.header.descriptions, strict=False):
        dates.refuse_ambiguous(description, f"band {band.index} of {file.address.name}, {description},")
        steps[dates.find_date(description)].append(replace(band, name=_band_label(description)))
    undated = steps.pop(None, [])
    if len(steps) < 2:
        return []
    if undated:
        raise Error(
            f"The bands of {file.address.name} are dates, but band {undated[0].index} has none. "
            "Describe it by its date too, or take it out."
        )
    return [
        Acquisition(file.name, (_make_date_granule(file, granule, bands),), when, "band name")
        for when, bands in steps.items()
    ]


def _band_label(description: str) -> str:
    """The part of a description that names the band."""
    tokens = file_names.split_words(description)
    if quality := [token for token in tokens if band_roles.is_quality_name(token)]:
        return quality[0]
    return next((word.label for word in file_names.find_band_words(description)), "")


def _make_date_granule(file: File, granule: Granule, bands: list[Band]) -> Granule:
    labels = [band.name for band in bands]
    names = band_roles.make_distinct(band_roles.replace_with_roles(labels))
    granule = replace(granule, bands=tuple(bands)).with_band_names(names)
    return granule.with_masks(_find_mask_bands(file, bands, labels))


def _read_single_date(file: File, granule: Granule, claim: Claim) -> Acquisition:
    header, tags = file.header, file.header.tags
    if header.count > 1:
        granule = granule.with_masks(_find_mask_bands(file, granule.bands, header.descriptions))
    claimed = claim.bands or _colours_by_name(file, granule)
    if len(claimed) == len(granule.bands):
        granule = replace(granule, bands=_apply_meanings(granule.bands, claimed))
    when, source = claim.time if claim.time[0] else dates.find_acquisition_time(tags, file.name)
    sensor = claim.sensor or tags.get("SENSOR") or tags.get("sensor_type") or tags.get("SATELLITEID", "")
    return Acquisition(
        file.name, (granule,), when, source, sensor, simulated=tags.get("SIMULATED", "").lower() == "yes"
    )


def _colours_by_name(file: File, granule: Granule) -> tuple[BandMeaning, ...]:
    """Red, green and blue if the name says "rgb". A TIFF of more than 8 bits is seldom tagged with its colours."""
    unnamed = all(band.name.startswith("band ") for band in granule.bands)
    return meanings(_COLOURS) if unnamed and "rgb" in file_names.split_words(file.stem) else ()


def _apply_meanings(bands: Sequence[Band], claimed: Sequence[BandMeaning]) -> tuple[Band, ...]:
    result = []
    for band, meaning, name in zip(
        bands, claimed, band_roles.make_distinct([one.name for one in claimed]), strict=True
    ):
        if meaning.scale is not None:
            band = replace(band, scale=meaning.scale, offset=meaning.offset)
        result.append(replace(band, name=band.name if band.name.startswith("empty ") else name, fill=meaning.fill))
    return tuple(result)


def _read_prj_file(file: File, granule: Granule) -> Granule:
    """Add a missing CRS. GDAL reads a world file beside a TIFF, PNG or JPEG, but not the `.prj` with it."""
    if granule.grid.crs or not granule.grid.is_georeferenced:
        return granule
    side = file.folder.find(f"{file.stem}.prj") or file.folder.find(f"{file.name}.prj")
    if side is None:
        return granule
    try:
        crs = CRS.from_user_input(files.read_text(side).strip())
    except CRSError as error:
        raise Error(f"{side.name} does not hold a CRS that can be read. Write it as WKT, or delete it.") from error
    return replace(granule, grid=replace(granule.grid, crs=crs.to_wkt()))


"""Legends that tell of shadow and snow as well as of cloud."""
