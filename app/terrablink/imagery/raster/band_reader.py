"""Reading the bands of one file in its own pixels, and finding every kind of nodata in them.

Nodata may be a tagged or a customary fill value, NaN, a mask band, an alpha band, or a black or white border that
nothing declares.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from rasterio.enums import Compression, Resampling
from rasterio.io import DatasetReader
from rasterio.windows import Window

from terrablink.arrays import Array
from terrablink.imagery import masks
from terrablink.imagery.acquisitions import Band
from terrablink.imagery.grid import Box
from terrablink.imagery.raster.datasets import find_mask_bands

_CLIPPED_LEVEL = 8  # of 255: dark ground that a stretch has clipped to 0 lies among values below this
_RINGING_LEVEL, _RINGING_PX = 6, 4  # lossy compression blurs a border and speckles it


class StoredValues(NamedTuple):
    """(bands, rows, columns) in a file's own units, and where any band is missing (None for nowhere)."""

    values: Array
    missing: Array | None


WindowReader = Callable[[Box, int], StoredValues]
"""Reads a box that lies inside a raster, decimated by a whole factor."""


class BandReader:
    """A `WindowReader` for some bands of one file. With `zero_is_fill`, an undeclared black border is nodata."""

    def __init__(
        self, dataset: DatasetReader, bands: Sequence[Band], alpha_index: int | None, *, zero_is_fill: bool = True
    ) -> None:
        self._dataset, self._bands, self._alpha_index = dataset, bands, alpha_index
        first = bands[0]
        self._nodata = dataset.nodatavals[first.index - 1] if first.fill is None else first.fill
        self._has_mask_band = find_mask_bands(dataset)[first.index - 1]
        self._is_paletted = first.palette_channel is not None
        self._is_lossy = _is_lossy(dataset)
        declares_border = self._has_mask_band or alpha_index or (self._nodata == 0 and not self._is_lossy)
        self._seeks_black_border = zero_is_fill and not declares_border and not self._is_paletted

    def __call__(self, box: Box, factor: int) -> StoredValues:
        values = self._read_values(box, factor)
        missing = [mask for mask in self._find_missing(values, box, factor) if mask is not None and mask.any()]
        if self._is_paletted:
            values = self._apply_palette(values[0])
        return StoredValues(values, np.logical_or.reduce(missing) if missing else None)

    def _read_values(self, box: Box, factor: int) -> Array:
        dataset, indexes, window = self._dataset, [band.index for band in self._bands], _window_options(box, factor)
        # Overviews are averages already, and nearest neighbours keep fill from bleeding.
        if len({dataset.dtypes[index - 1] for index in indexes}) == 1:
            values = dataset.read(indexes, resampling=Resampling.nearest, **window)
        else:
            values = np.stack([dataset.read(index, **window) for index in indexes])
        return abs(values) if values.dtype.kind == "c" else values

    def _find_missing(self, values: Array, box: Box, factor: int) -> Iterator[Array | None]:
        """A mask for each kind of nodata that the file may have."""
        yield masks.find_nodata(values, self._nodata)
        if self._has_mask_band:
            yield self._dataset.read_masks(self._bands[0].index, **_window_options(box, factor)) == 0
        if self._alpha_index:
            yield self._dataset.read(self._alpha_index, **_window_options(box, factor)) == 0
        # One band's minimum rules out black in most boxes, and costs less than the test itself.
        if self._seeks_black_border and not values[0].min() > 0 and self._is_black(values).any():
            yield self._find_border(self._find_black_border, box, factor)
        if self._bands[0].white_collar and find_white_pixels(self._dataset, values).any():
            yield self._find_border(self._find_white_border, box, factor)

    def _find_border(self, find: Callable[[Array], Array], box: Box, factor: int) -> Array:
        """At full resolution a margin is read too, since an object that the box cuts would look like a border."""
        if factor > 1:
            return find(self._read_values(box, factor))
        wide = box.grow(masks.BORDER_MARGIN).intersect(Box(0, 0, self._dataset.height, self._dataset.width))
        return find(self._read_values(wide, factor))[box.slices_in(wide)]

    def _find_black_border(self, values: Array) -> Array:
        may_be_clipped = values.dtype == np.uint8 and not self._is_lossy
        nearly_zero = values.max(axis=0) <= _CLIPPED_LEVEL if may_be_clipped else None
        return masks.find_zero_border(self._is_black(values), _RINGING_PX * self._is_lossy, nearly_zero)

    def _find_white_border(self, values: Array) -> Array:
        return masks.find_zero_border(find_white_pixels(self._dataset, values), _RINGING_PX * self._is_lossy)

    def _is_black(self, values: Array) -> Array:
        return np.asarray(values.max(axis=0) <= _RINGING_LEVEL if self._is_lossy else ~values.any(axis=0))

    def _apply_palette(self, entries: Array) -> Array:
        table = self._dataset.colormap(self._bands[0].index)
        colours = np.array([table.get(entry, (0, 0, 0, 0)) for entry in range(max(table) + 1)], np.uint8)
        pixels = colours.take(entries.astype(np.intp), axis=0, mode="clip")
        return np.stack([pixels[..., band.palette_channel] for band in self._bands])


def read_quality(dataset: DatasetReader, index: int, kind: str, box: Box, factor: int) -> StoredValues:
    """A quality band, as pixel states. With its first three arguments bound, it is a `WindowReader`."""
    return StoredValues(masks.decode_quality_mask(kind, dataset.read([index], **_window_options(box, factor))), None)


def find_white_pixels(dataset: DatasetReader, values: Array) -> Array:
    """Where (bands, rows, columns) of the dataset's integers are all at their highest."""
    return np.asarray(values.min(axis=0) >= np.iinfo(values.dtype).max - _RINGING_LEVEL * _is_lossy(dataset))


def _window_options(box: Box, factor: int) -> dict[str, Any]:
    rows, cols = box.shape
    return {"window": Window(box.left, box.top, cols, rows), "out_shape": Box(0, 0, rows, cols).coarsen(factor).shape}


def _is_lossy(dataset: DatasetReader) -> bool:
    return dataset.driver in ("JPEG", "WEBP") or dataset.compression in (Compression.jpeg, Compression.webp)
