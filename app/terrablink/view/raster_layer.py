"""A raster file as a layer: how its values become colours, its tiles, and its values at a place."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import shapely
from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.formats.text import parse_colour
from terrablink.imagery import band_roles, masks
from terrablink.imagery.acquisitions import Band
from terrablink.imagery.addresses import Address
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.own_exports import DATES_BAND, EXPORT_TAG
from terrablink.imagery.raster.band_reader import BandReader, StoredValues
from terrablink.imagery.raster.datasets import DatasetPool
from terrablink.imagery.raster.georeference import PlacementHints, locate_in_source, read_native_grid
from terrablink.imagery.raster.reprojection import read_warped
from terrablink.imagery.stretch import Stretch
from terrablink.view.quadtree import FINEST_LEVEL, Tile
from terrablink.view.style import RAMPS


@dataclass(frozen=True)
class RasterParams:
    sample_side_px: int = 512
    stretch_percentiles: tuple[float, float] = (1, 99)
    slow_pixels: int = 25_000_000
    """A larger file without overviews is slow to show whole."""
    max_pixels_without_overviews: int = 500_000_000
    min_photograph_levels: int = 64
    """One band of bytes with so many values is a photograph, a scan or a hillshade."""
    max_bands: int = 64
    """Later ones are not offered."""


PARAMS = RasterParams()

GREY = "grey"
"""In place of a colour: from black to white."""

_LATTICE_STEPS = 17
_MAKE_OVERVIEWS = "Add them with gdaladdo, or save it as a COG."
_LEVELS = np.arange(256, dtype=np.uint8)
_VIRIDIS = cv2.applyColorMap(_LEVELS[None], cv2.COLORMAP_VIRIDIS)[0, :, ::-1]
_RGB = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)


class RasterFile:
    """An open file, and what a sample of it says about its values. For any thread. Bands count from 1."""

    def __init__(self, path: Path) -> None:
        self._address = Address(str(path))
        self._datasets = DatasetPool()
        self.notes: tuple[str, ...] = ()
        try:
            with self._datasets.open(self._address) as dataset:
                self._check_size(dataset)
                self._describe(dataset)
        except Error:
            self.close()
            raise

    def _check_size(self, dataset: DatasetReader) -> None:
        if not dataset.count:
            raise Error(f"{self._address.name} holds several rasters. Save the one that you want as a GeoTIFF.")
        pixels = 0 if dataset.overviews(1) else dataset.width * dataset.height
        if pixels > PARAMS.max_pixels_without_overviews:
            raise Error(f"{self._address.name} is too large to show without overviews. {_MAKE_OVERVIEWS}")
        if pixels > PARAMS.slow_pixels:
            self.notes = (f"It has no overviews, so wide views are slow. {_MAKE_OVERVIEWS}",)

    def _describe(self, dataset: DatasetReader) -> None:
        self.grid = read_native_grid(dataset)
        self._alpha = _find_alpha(dataset)
        indexes = [index for index in dataset.indexes[: PARAMS.max_bands] if index != self._alpha]
        self.band_names = {index: dataset.descriptions[index - 1] or f"Band {index}" for index in indexes}
        self.is_score = dataset.tags().get(EXPORT_TAG) == "score"
        self._zero_is_nothing = dataset.descriptions == (DATES_BAND,)
        self.palette = _read_palette(dataset)
        """(entries, 4) red, green, blue and alpha. None without one."""
        tags = dataset.tags(1)
        self.class_names = {int(key[6:]): tags[key] for key in tags if key.startswith("CLASS_") and key[6:].isdecimal()}
        self.colour_bands = () if self.is_score else _choose_colour_bands(dataset, self.band_names)
        """Red, green and blue. Empty if it has no such."""
        self._is_bytes = set(dataset.dtypes) == {"uint8"}
        self._scales, self._offsets = dataset.scales, dataset.offsets
        samples = self._sample(dataset, indexes)
        self.ranges = {index: _measure_range(values) for index, values in zip(indexes, samples, strict=True)}
        """The stored values at the two ends of each band's ramp."""
        self.is_mask = self.palette is None and len(samples) == 1 and np.isin(samples[0], (0, 1, 255)).all()
        self.is_grey = self._is_bytes and len(np.unique(samples[0])) >= PARAMS.min_photograph_levels

    def _sample(self, dataset: DatasetReader, indexes: list[int]) -> list[Array]:
        """Each band's values that are data, from all over the raster."""
        whole = Box(0, 0, dataset.height, dataset.width)
        shape = whole.coarsen(1 + max(whole.shape) // PARAMS.sample_side_px).shape
        samples = []
        for plane in dataset.read(indexes, out_shape=shape, masked=True):
            values = abs(plane.compressed()) if plane.dtype.kind == "c" else plane.compressed()
            missing = self._find_missing(values[None]) if values.size else None
            samples.append(values if missing is None else values[~missing])
        return samples

    def _find_missing(self, values: Array) -> Array | None:
        return values[0] <= 0 if self._zero_is_nothing else masks.find_nodata(values, None)

    def close(self) -> None:
        self._datasets.close()

    def unscale(self, index: int, stored: float) -> float:
        return stored * self._scales[index - 1] + self._offsets[index - 1]

    def _read(self, dataset: DatasetReader, indexes: tuple[int, ...], box: Box, factor: int) -> StoredValues:
        bands = [Band("", self._address, index) for index in indexes]
        stored = BandReader(dataset, bands, self._alpha, zero_is_fill=False)(box, factor)
        if self._zero_is_nothing and (stored.values <= 0).any():
            return stored._replace(missing=self._find_missing(stored.values))
        return stored

    def find_footprint(self, grid: Grid) -> shapely.Geometry:
        """In a site's pixels. It is empty if the raster has no place on that site."""
        if self.grid.is_georeferenced != grid.is_georeferenced:
            return shapely.Polygon()
        cols, rows = grid.to_pixel(*self.grid.to_xy(*self.grid.lattice(_LATTICE_STEPS)), self.grid.crs)
        # A map of the world may have no point of its own near enough to be projected.
        site_cols, site_rows = grid.lattice(_LATTICE_STEPS)
        is_covered = self.grid.holds(*self.grid.to_pixel(*grid.to_xy(site_cols, site_rows), grid.crs))
        points = np.c_[np.r_[cols.ravel(), site_cols[is_covered]], np.r_[rows.ravel(), site_rows[is_covered]]]
        return shapely.multipoints(points[np.isfinite(points).all(axis=1)]).convex_hull

    def read_values(self, grid: Grid, pixel: Array) -> dict[str, str]:
        """Each band's value at a (column, row) of a site, as text. Empty where the raster has no data."""
        if self.grid.is_georeferenced != grid.is_georeferenced:
            return {}
        with self._datasets.open(self._address) as dataset:
            col, row = (axis[0] for axis in locate_in_source(dataset, grid, pixel[:1], pixel[1:]))
            if not (0 <= col < dataset.width and 0 <= row < dataset.height):
                return {}
            box = Box.of_pixel(int(row), int(col))
            stored = {index: self._read(dataset, (index,), box, 1) for index in self.band_names}
        values = {index: one.values.item() for index, one in stored.items() if one.missing is None}
        return {
            self.band_names[index] if len(stored) > 1 else "Value": self._name_value(index, value)
            for index, value in values.items()
        }

    def _name_value(self, index: int, stored: float) -> str:
        number = format_number(self.unscale(index, stored))
        return f"{self.class_names[int(stored)]} ({number})" if index == 1 and stored in self.class_names else number

    def read_tile(self, grid: Grid, tile: Tile, indexes: tuple[int, ...]) -> StoredValues | None:
        """Colours are resampled smoothly. A single band keeps its values, which may be classes."""
        if self.grid.is_georeferenced != grid.is_georeferenced:
            return None
        with self._datasets.open(self._address) as dataset:
            read = partial(self._read, dataset, indexes)
            coarse = grid.coarsen(2.0**tile.level)
            return read_warped(dataset, read, coarse, tile.box, PlacementHints(), smooth=len(indexes) > 1)

    def choose_stretch(self, indexes: tuple[int, ...]) -> Stretch:
        if len(indexes) > 1 and self._is_bytes:
            return Stretch((0,) * len(indexes), (255,) * len(indexes))
        lows, highs = zip(*(self.ranges[index] for index in indexes), strict=True)
        return Stretch(lows, highs)


def format_number(value: float) -> str:
    return f"{value:.0f}" if float(value).is_integer() and abs(value) < 1e15 else f"{value:.5g}"


def _find_alpha(dataset: DatasetReader) -> int | None:
    if ColorInterp.alpha not in dataset.colorinterp[1:]:
        return None
    index = dataset.colorinterp.index(ColorInterp.alpha, 1) + 1
    return index if masks.is_true_alpha(dataset.read(index, out_shape=(PARAMS.sample_side_px,) * 2)) else None


def _read_palette(dataset: DatasetReader) -> Array | None:
    if dataset.colorinterp[0] != ColorInterp.palette:
        return None
    table = dataset.colormap(1)
    palette = np.array([table.get(entry, (0, 0, 0, 0)) for entry in range(max(table) + 1)], np.uint8)
    if EXPORT_TAG in dataset.tags() or dataset.tags(1).get("CLASS_0") == "not mapped":
        palette[0, 3] = 0  # a TIFF's palette stores no alpha
    return palette


def _choose_colour_bands(dataset: DatasetReader, names: dict[int, str]) -> tuple[int, ...]:
    if len(names) < len(_RGB):
        return ()
    roles = band_roles.replace_with_roles(list(names.values()))
    if all(colour in dataset.colorinterp for colour in _RGB) and "red" not in roles:
        return tuple(dataset.colorinterp.index(colour) + 1 for colour in _RGB)
    return tuple(list(names)[at] for at in band_roles.choose_colour_bands(roles))


def _measure_range(values: Array) -> tuple[float, float]:
    """Without the extremes, unless they are all that differs, as in a mask of a few pixels."""
    if not values.size:
        return 0, 1
    low, high = np.percentile(values, PARAMS.stretch_percentiles, method="nearest").tolist()
    low, high = (low, high) if high > low else (values.min().item(), values.max().item())
    return (low, high) if high > low else (min(low - 1, 0) if low else 0, high or 1)


@dataclass(frozen=True)
class RasterTiles:
    """Paints a file in one style."""

    file: RasterFile
    band: int = 0
    """0 for its red, green and blue, or else its first band."""
    colour: str = ""
    """A single band shows as more or less of this. Without one, it shows as a ramp."""

    has_lines = False

    @property
    def indexes(self) -> tuple[int, ...]:
        file = self.file
        return (self.band,) if self.band in file.band_names else file.colour_bands or (min(file.band_names),)

    @property
    def has_ramp(self) -> bool:
        return len(self.indexes) == 1 and self.file.palette is None

    @property
    def ramp(self) -> Array:
        """(256, 4) red, green, blue and alpha."""
        if self.colour == GREY:
            return np.c_[_LEVELS, _LEVELS, _LEVELS, np.full(256, 255)].astype(np.uint8)
        if self.colour:
            return np.c_[np.tile(parse_colour(self.colour), (256, 1)), _LEVELS].astype(np.uint8)
        if self.file.is_score:
            return np.c_[RAMPS["heat"], _LEVELS].astype(np.uint8)
        return np.c_[_VIRIDIS, np.full(256, 255)].astype(np.uint8)

    def find_finest_level(self, grid: Grid) -> int:
        own_size = self.file.grid.pixel_size if self.file.grid.crs or not grid.crs else grid.pixel_size
        return int(np.clip(np.floor(np.log2(own_size / grid.pixel_size) + 0.4), FINEST_LEVEL, 0))

    def paint(self, grid: Grid, tile: Tile, density: float) -> Array | None:
        if (stored := self.file.read_tile(grid, tile, self.indexes)) is None:
            return None
        picture = self._to_colours(stored.values)
        if stored.missing is not None:
            picture[stored.missing] = 0
        return cv2.cvtColor(cv2.cvtColor(picture, cv2.COLOR_RGBA2mRGBA), cv2.COLOR_RGBA2BGRA)

    def _to_colours(self, values: Array) -> Array:
        if self.file.palette is not None and len(values) == 1:
            return self.file.palette.take(values[0], axis=0, mode="clip")
        levels = self.file.choose_stretch(self.indexes).levels(np.nan_to_num(values.astype(float)))
        return cv2.cvtColor(levels, cv2.COLOR_RGB2RGBA) if len(values) > 1 else self.ramp.take(levels, axis=0)
