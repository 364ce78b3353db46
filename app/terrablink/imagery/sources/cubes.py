"""Files that hold many dates: netCDF and Zarr cubes, and stacks whose bands are described as `20230604_B4`."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import cftime
import numpy as np
from msgspec.structs import replace
from rasterio.io import DatasetReader

from terrablink.errors import Error
from terrablink.imagery import band_roles, dates
from terrablink.imagery.acquisitions import Acquisition, Band, Granule, MaskKind, Quality
from terrablink.imagery.addresses import Address
from terrablink.imagery.grid import Grid
from terrablink.imagery.raster.georeference import native_grid
from terrablink.imagery.raster.scene_sample import probes
from terrablink.imagery.sources import file_names
from terrablink.imagery.sources.files import File
from terrablink.imagery.sources.header import check_whole, stored_band

_COMPLETE = ("scl", "qa_pixel", "udm2", "fmask")
"""Legends that tell of shadow and snow as well as of cloud."""


def best_masks(masks: Sequence[Quality]) -> list[Quality]:
    """A complete classification alone, or else all there are: Earth Engine leaves one or the other of them empty."""
    complete = [mask for mask in masks if mask.kind in _COMPLETE]
    return complete[:1] or list(dict.fromkeys(masks))


def masks_among(file: File, bands: Sequence[Band], descriptions: Sequence[str]) -> list[Quality]:
    kinds = [(band, _kind(file, band, text)) for band, text in zip(bands, descriptions, strict=False)]
    return best_masks([Quality(kind, band.address, band.index) for band, kind in kinds if kind])


def _kind(file: File, band: Band, description: str) -> MaskKind | None:
    word = band_roles.squeezed(description)
    if word.startswith("mskclassi") or (word in file_names.CLOUD and _is_flag(file, band)):
        return "flag"
    return file_names.NAMED_MASKS.get(word)


def _is_flag(file: File, band: Band) -> bool:
    with file.datasets.open(band.address) as dataset:
        return all(np.isin(dataset.read(band.index, window=window), (0, 1)).all() for window in probes(dataset))


_ZARR_AXIS = re.compile(r"DIM_(.+)_INDEX")

_Step = tuple[datetime | None, int]
"""A time, and a count that tells apart the steps that share it."""


class _Axis(NamedTuple):
    units: str
    calendar: str
    value_tag: str
    """The tag in which each band has its place on the axis."""


class _Variable(NamedTuple):
    grid: Grid
    steps: list[_Step]
    """One for each band."""
    bands: list[Band]
    tags: dict[str, str]


def read_cube(file: File) -> list[Acquisition]:
    """Only the variables on the largest lattice, with all of its dates, are used."""
    variables = [variable for address in _variables_in(file) if (variable := _read_variable(file, address))]
    if not variables:
        raise Error(f"{file.address.name} holds no raster bands. Give an image file.")
    largest = max(variables, key=lambda one: (one.grid.width * one.grid.height, len(set(one.steps))))
    steps: dict[_Step, list[Band]] = {step: [] for step in largest.steps}
    for variable in variables:
        if variable.grid == largest.grid and set(variable.steps) == steps.keys():
            for step, band in zip(variable.steps, variable.bands, strict=True):
                steps[step].append(band)
    acquisitions = []
    for (when, _), bands in steps.items():
        dated = (when, "time axis") if when else dates.acquisition_time(largest.tags, file.name)
        acquisitions.append(Acquisition(file.name, (_granule(file, largest.grid, bands),), *dated))
    return acquisitions


def _variables_in(file: File) -> list[Address]:
    with file.datasets.open(file.address) as dataset:
        if dataset.count:
            return [file.address]
        names = [(name.partition(":")[0].upper(), name.rpartition(":")[2]) for name in dataset.subdatasets]
    return [replace(file.address, variable=f'{driver}:"{{file}}":{name}') for driver, name in names]


def _read_variable(file: File, address: Address) -> _Variable | None:
    if address.variable.startswith("ZARR") and not _is_raster(file, address):
        return None
    with file.datasets.open(address) as dataset:
        if not dataset.count:
            return None
        check_whole(dataset, address)
        name = dataset.tags(1).get("NETCDF_VARNAME") or address.variable.rpartition(":")[2].rpartition("/")[2]
        bands = [stored_band(dataset, address, index, name) for index in dataset.indexes]
        return _Variable(native_grid(dataset), _steps(dataset, address), bands, dataset.tags())


def _is_raster(file: File, address: Address) -> bool:
    """GDAL lists every array of a Zarr store, though it may hold coordinates, a scalar or text."""
    with suppress(Error), file.datasets.open(address) as dataset:
        return bool(dataset.height > 1)
    return False


def _granule(file: File, grid: Grid, bands: list[Band]) -> Granule:
    """The variables of one step, under distinct names."""
    labels = [band.name for band in bands]
    names = [role or label or "band" for role, label in zip(band_roles.roles_from_names(labels), labels, strict=True)]
    counts = Counter(names)
    named = [
        replace(band, name=name if counts[name] == 1 and band.name else f"{name} {number}")
        for number, (name, band) in enumerate(zip(names, bands, strict=True), 1)
        if name != "quality" or len(counts) == 1
    ]
    return Granule(grid, tuple(named)).with_masks(masks_among(file, bands, labels) if len(counts) > 1 else [])


def _axes(dataset: DatasetReader) -> list[_Axis]:
    """Those beyond rows and columns."""
    if dataset.driver == "Zarr":
        tags = dataset.tags(1)
        names = [found[1] for key in tags if (found := _ZARR_AXIS.fullmatch(key))]
        return [_Axis(tags.get(f"DIM_{name}_UNIT", ""), "proleptic_gregorian", f"DIM_{name}_VALUE") for name in names]
    tags = dataset.tags()
    return [
        _Axis(tags.get(f"{name}#units", ""), tags.get(f"{name}#calendar", "standard"), f"NETCDF_DIM_{name}")
        for name in tags.get("NETCDF_DIM_EXTRA", "").strip("{}").split(",")
    ]


def _steps(dataset: DatasetReader, address: Address) -> list[_Step]:
    axes = _axes(dataset)
    axis = next((axis for axis in axes if " since " in axis.units), None)
    if axis is None:
        return [(None, 0)] * dataset.count
    times = _times(dataset, address, axis)
    if len(axes) > 1:  # the bands of one time lie along the other axis
        return [(when, 0) for when in times]
    seen: Counter[datetime] = Counter()
    steps: list[_Step] = []
    for when in times:
        steps.append((when, seen[when]))
        seen[when] += 1
    return steps


def _times(dataset: DatasetReader, address: Address, axis: _Axis) -> list[datetime]:
    values, units = [float(dataset.tags(index)[axis.value_tag]) for index in dataset.indexes], axis.units
    if units.startswith("nanoseconds"):
        values, units = [value / 1000 for value in values], units.replace("nano", "micro")
    try:
        moments = cftime.num2date(values, units, axis.calendar)
        return [datetime(*moment.timetuple()[:6], tzinfo=UTC) for moment in moments]  # type: ignore[misc]
    except (ValueError, OverflowError) as error:
        raise Error(f"{address.name} has a time axis that gives no real dates ({error}).") from error


def read_dated_bands(file: File, granule: Granule) -> list[Acquisition]:
    """The list is empty for a file of one date."""
    if file.header.count < 2:
        return []
    steps: dict[datetime | None, list[Band]] = defaultdict(list)
    for band, description in zip(granule.bands, file.header.descriptions, strict=False):
        dates.refuse_ambiguous(description, f"band {band.index} of {file.address.name}, {description},")
        steps[dates.date_in(description)].append(replace(band, name=_label(description)))
    undated = steps.pop(None, [])
    if len(steps) < 2:
        return []
    if undated:
        raise Error(
            f"The bands of {file.address.name} are dates, but band {undated[0].index} has none. "
            "Describe it by its date too, or take it out."
        )
    return [Acquisition(file.name, (_step(file, granule, bands),), when, "band name") for when, bands in steps.items()]


def _label(description: str) -> str:
    """The part of a description that names the band."""
    tokens = file_names.split_words(description)
    if quality := [token for token in tokens if band_roles.names_quality(token)]:
        return quality[0]
    return next((word.label for word in file_names.band_words(description)), "")


def _step(file: File, granule: Granule, bands: list[Band]) -> Granule:
    labels = [band.name for band in bands]
    names = band_roles.distinct(
        [role or label for role, label in zip(band_roles.roles_from_names(labels), labels, strict=True)]
    )
    named = tuple(replace(band, name=name) for band, name in zip(bands, names, strict=True))
    return replace(granule, bands=named).with_masks(masks_among(file, bands, labels))
