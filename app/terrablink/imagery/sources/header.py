"""What a raster file says of itself."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader
from rasterio.windows import Window

from terrablink.errors import Error
from terrablink.imagery import band_roles, masks
from terrablink.imagery.acquisitions import Band, Granule
from terrablink.imagery.addresses import Address
from terrablink.imagery.own_exports import is_export
from terrablink.imagery.raster.georeference import by_rpcs, native_grid
from terrablink.imagery.raster.scene_sample import probes

MAX_SIDE_PX = 1_000_000
MAX_BANDS = 1000

_CUBE_DRIVERS = ("netCDF", "Zarr")
_MAX_BAND_NAME_LETTERS = 16
_MAX_MICROMETRES = 100  # a larger wavelength is in nanometres
_COLOURS = {ColorInterp.red: "red", ColorInterp.green: "green", ColorInterp.blue: "blue"}


@dataclass(frozen=True)
class Header:
    granule: Granule | None = None
    """Its bands but alpha, under the names that it gives them. None for a cube, whose variables are rasters."""
    descriptions: tuple[str, ...] = ()
    """One for each of those bands."""
    dtype: str = ""
    tags: dict[str, str] = field(default_factory=dict)
    unit: str = ""
    is_export: bool = False

    @property
    def count(self) -> int:
        return len(self.descriptions)

    @property
    def holds_integers(self) -> bool:
        """Floats have usually been scaled to reflectance already."""
        return "int" in self.dtype

    @property
    def described_roles(self) -> tuple[str, ...]:
        """Empty unless every band's description gives one."""
        found = tuple(filter(None, band_roles.roles_from_names(self.descriptions)))
        return found if len(found) == self.count else ()


def read_header(dataset: DatasetReader, address: Address) -> Header:
    if not dataset.count or dataset.driver in _CUBE_DRIVERS:
        return Header()
    if dataset.count > MAX_BANDS:
        raise Error(f"{address.name} has {dataset.count:,} bands, past the limit of {MAX_BANDS:,}. Take a subset.")
    check_whole(dataset, address)
    alpha = _true_alpha(dataset)
    indexes = [index for index in dataset.indexes if index != alpha]
    bands = _bands(dataset, address, indexes)
    return Header(
        Granule(native_grid(dataset), bands, alpha_index=alpha, by_rpcs=by_rpcs(dataset)),
        tuple((dataset.descriptions[index - 1] or "").strip() for index in indexes),
        dataset.dtypes[0],
        dataset.tags() | dataset.tags(ns="ENVI") | dataset.tags(ns="IMAGERY"),
        unit_of(dataset),
        is_export(dataset, local=not address.remote),
    )


def unit_of(dataset: DatasetReader) -> str:
    """That of the first band's values."""
    tags = {key.lower(): value for key, value in (dataset.tags() | dataset.tags(1)).items()}
    return dataset.units[0] or tags.get("units") or tags.get("unit") or tags.get("vertical_units", "")


def stored_band(dataset: DatasetReader, address: Address, index: int, name: str) -> Band:
    return Band(name, address, index, dataset.scales[index - 1] or 1.0, dataset.offsets[index - 1])


def _bands(dataset: DatasetReader, address: Address, indexes: list[int]) -> tuple[Band, ...]:
    if dataset.colorinterp[0] == ColorInterp.palette:
        return tuple(Band(name, address, palette_channel=channel) for channel, name in enumerate(_COLOURS.values()))
    empty = _empty_bands(dataset, indexes)
    return tuple(
        stored_band(dataset, address, index, f"empty {index}" if index in empty else name)
        for index, name in zip(indexes, _band_names(dataset, indexes), strict=True)
    )


def _band_names(dataset: DatasetReader, indexes: list[int]) -> list[str]:
    descriptions = [(dataset.descriptions[index - 1] or "").strip() for index in indexes]
    found = band_roles.roles_from_names(descriptions)
    colours = [_COLOURS.get(dataset.colorinterp[index - 1]) for index in indexes]
    if not any(found):
        if wavelengths := _wavelengths_nm(dataset, indexes):
            found = band_roles.roles_from_wavelengths(wavelengths)
        elif all(colours[:3]) and len(indexes) in (3, 4):
            found = [*colours[:3], "nir"][: len(indexes)]
    short = [text if len(text) <= _MAX_BAND_NAME_LETTERS else "" for text in descriptions]
    return band_roles.distinct([role or text for role, text in zip(found, short, strict=True)])


def check_whole(dataset: DatasetReader, address: Address) -> None:
    """Refuse at once what is too large, or ends early."""
    if max(dataset.shape) > MAX_SIDE_PX:
        raise Error(
            f"{address.name} is {dataset.width:,} x {dataset.height:,} pixels, past the limit of "
            f"{MAX_SIDE_PX:,} a side. Cut out the area of interest first."
        )
    if dataset.driver == "ENVI" and not (address.member or address.remote):
        # GDAL reads the missing end of an ENVI file as zeros.
        needed = dataset.count * dataset.width * dataset.height * np.dtype(dataset.dtypes[0]).itemsize
        if dataset.tags(ns="ENVI").get("file_compression") != "1" and Path(address.file).stat().st_size < needed:
            raise Error(f"{address.name} is truncated: it is shorter than its header says. Copy it again.")
    dataset.read(dataset.count, window=Window(dataset.width - 1, dataset.height - 1, 1, 1))


def _true_alpha(dataset: DatasetReader) -> int | None:
    if dataset.count < 2 or ColorInterp.alpha not in dataset.colorinterp:
        return None
    index = dataset.colorinterp.index(ColorInterp.alpha) + 1
    sample = np.stack([dataset.read(index, window=window) for window in probes(dataset)])
    return index if masks.is_true_alpha(sample) else None


def _empty_bands(dataset: DatasetReader, indexes: list[int]) -> set[int]:
    """Bands that are all nodata, such as an imaging spectrometer's bad ones. Each would mask every pixel."""

    def has_values(index: int, window: Window) -> bool:
        values = dataset.read([index], window=window)
        missing = masks.missing_values(abs(values) if values.dtype.kind == "c" else values, dataset.nodata)
        return missing is None or not missing.all()

    empty = set(indexes)
    if len(indexes) == 1 or (dataset.nodata is None and dataset.dtypes[0].startswith("uint")):
        return set()
    for window in probes(dataset):
        empty = {index for index in empty if not has_values(index, window)}
    return empty if len(empty) < len(indexes) else set()


def _wavelengths_nm(dataset: DatasetReader, indexes: list[int]) -> list[float]:
    try:
        centres = [float(dataset.tags(i)["wavelength"]) for i in indexes]
    except (KeyError, ValueError):
        return []
    return [centre * 1000 if centre < _MAX_MICROMETRES else centre for centre in centres]
