"""Reading one raster onto a box of another lattice."""

from collections.abc import Callable, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import cv2
import numpy as np
from rasterio.enums import Compression, MaskFlags, Resampling
from rasterio.io import DatasetReader
from rasterio.windows import Window

from terrablink.arrays import Array
from terrablink.imagery import masks
from terrablink.imagery.acquisitions import Band
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.raster.georeference import PlacementHints, source_pixels

_CLIPPED_LEVEL = 8  # of 255
_RINGING_LEVEL, _RINGING_PX = 6, 4  # lossy compression blurs a black border and speckles it
_NODE_STEP = 16
_TOLERANCE_PX = 0.05  # of interpolating between exactly projected nodes


class Layers(NamedTuple):
    """(bands, rows, columns) of stored values, and where any is missing (None for nowhere)."""

    values: Array
    missing: Array | None


SourceReader = Callable[[Box, int], Layers]
"""Reads a box that lies inside a raster, thinned by a whole factor."""


def _window(box: Box, factor: int) -> tuple[Window, tuple[int, int]]:
    rows, cols = box.shape
    return Window(box.left, box.top, cols, rows), (-(-rows // factor), -(-cols // factor))


def _black(values: Array, lossy: bool) -> Array:
    return np.asarray(values.max(axis=0) <= _RINGING_LEVEL if lossy else ~values.any(axis=0))


def _is_lossy(dataset: DatasetReader) -> bool:
    return dataset.driver in ("JPEG", "WEBP") or dataset.compression in (Compression.jpeg, Compression.webp)


def white_pixels(dataset: DatasetReader, values: Array) -> Array:
    """Where (bands, rows, columns) of the dataset's integers are all at their highest."""
    return np.asarray(values.min(axis=0) >= np.iinfo(values.dtype).max - _RINGING_LEVEL * _is_lossy(dataset))


_known_masks: WeakKeyDictionary[DatasetReader, list[bool]] = WeakKeyDictionary()


def _has_masks(dataset: DatasetReader) -> list[bool]:
    """Whether each band has a mask that is no alpha band. Asking is slow, and stops all other threads."""
    if dataset not in _known_masks:
        flags = dataset.mask_flag_enums
        _known_masks[dataset] = [MaskFlags.per_dataset in its and MaskFlags.alpha not in its for its in flags]
    return _known_masks[dataset]


def code_reader(dataset: DatasetReader, index: int, kind: str) -> SourceReader:
    """Reads a quality band as pixel states."""

    def read(box: Box, factor: int) -> Layers:
        window, shape = _window(box, factor)
        return Layers(masks.quality_states(kind, dataset.read([index], window=window, out_shape=shape)), None)

    return read


def band_reader(
    dataset: DatasetReader, bands: Sequence[Band], alpha_index: int | None, *, zero_is_fill: bool = True
) -> SourceReader:
    """Reads bands of one file with every kind of nodata found."""
    first = bands[0]
    indexes = [band.index for band in bands]
    nodata = dataset.nodatavals[first.index - 1] if first.fill is None else first.fill
    has_mask = _has_masks(dataset)[first.index - 1]
    paletted = first.palette_channel is not None
    lossy = _is_lossy(dataset)
    untagged = zero_is_fill and (nodata != 0 or lossy) and not (has_mask or alpha_index or paletted)
    whole = Box(0, 0, dataset.height, dataset.width)

    def stored(box: Box, factor: int) -> Array:
        window, shape = _window(box, factor)
        # Overviews are averages already, and nearest neighbours keep fill from bleeding.
        if len({dataset.dtypes[i - 1] for i in indexes}) == 1:
            values = dataset.read(indexes, window=window, out_shape=shape, resampling=Resampling.nearest)
        else:
            values = np.stack([dataset.read(i, window=window, out_shape=shape) for i in indexes])
        return abs(values) if values.dtype.kind == "c" else values

    def collar(box: Box, factor: int) -> Array:
        wide = box.grown(masks.BORDER_MARGIN).within(whole) if factor == 1 else box
        border = masks.zero_border(white_pixels(dataset, stored(wide, factor)), _RINGING_PX * lossy)
        return border[box.slices_in(wide)] if factor == 1 else border

    def read(box: Box, factor: int) -> Layers:
        window, shape = _window(box, factor)
        values = stored(box, factor)
        found = [masks.missing_values(values, nodata)]
        if has_mask:
            found.append(dataset.read_masks(first.index, window=window, out_shape=shape) == 0)
        if alpha_index:
            found.append(dataset.read(alpha_index, window=window, out_shape=shape) == 0)
        if untagged and not values[0].min() > 0 and _black(values, lossy).any():
            wide = box.grown(masks.BORDER_MARGIN).within(whole) if factor == 1 else box
            around = stored(wide, factor)
            nearly_zero = around.max(axis=0) <= _CLIPPED_LEVEL if around.dtype == np.uint8 and not lossy else None
            border = masks.zero_border(_black(around, lossy), _RINGING_PX * lossy, nearly_zero)
            found.append(border[box.slices_in(wide)] if factor == 1 else border)
        if first.white_collar and white_pixels(dataset, values).any():
            found.append(collar(box, factor))
        if paletted:
            table = dataset.colormap(first.index)
            colours = np.array([table.get(i, (0, 0, 0, 0)) for i in range(max(table) + 1)], np.uint8)
            pixels = colours.take(values[0].astype(np.intp), axis=0, mode="clip")
            values = np.stack([pixels[..., band.palette_channel] for band in bands])
        flagged = [where for where in found if where is not None and where.any()]
        return Layers(values, np.logical_or.reduce(flagged) if flagged else None)

    return read


def read_aligned(dataset: DatasetReader, read: SourceReader, box: Box) -> Layers | None:
    """A box of the dataset's own lattice, which may reach outside it. None if it is all outside."""
    inside = box.within(Box(0, 0, dataset.height, dataset.width))
    if inside.empty:
        return None
    part = read(inside, 1)
    if inside == box:
        return part
    values, missing = np.zeros((len(part.values), *box.shape), part.values.dtype), np.ones(box.shape, bool)
    values[:, *inside.slices_in(box)] = part.values
    missing[inside.slices_in(box)] = False if part.missing is None else part.missing
    return Layers(values, missing)


def _source_map_on_terrain(
    dataset: DatasetReader, grid: Grid, box: Box, setting: PlacementHints
) -> tuple[Array, Array]:
    """A line of sight is straight, so each pixel lies between its places at the lowest and the highest ground."""
    heights = setting.heights(grid.cropped(box)) if setting.heights else None
    if heights is None or np.isnan(heights).all():
        return _source_map(dataset, grid, box, setting.crs)
    lowest = float(np.nanmin(heights))
    highest = float(np.nanmax(heights)) + 1
    low, high = (np.stack(_source_map(dataset, grid, box, setting.crs, height)) for height in (lowest, highest))
    rise = (np.nan_to_num(heights, nan=float(np.nanmean(heights))) - lowest) / (highest - lowest)
    col, row = low + (high - low) * rise
    return col, row


def _source_map(
    dataset: DatasetReader, grid: Grid, box: Box, crs: str | None, height_m: float | None = None
) -> tuple[Array, Array]:
    """The source column and row of each pixel's centre: interpolated, unless that would be wrong."""
    rows, cols = box.shape
    step = _NODE_STEP
    nodes = np.meshgrid(
        box.left + step * (np.arange(-1, -(-cols // step) + 1) + 0.5),
        box.top + step * (np.arange(-1, -(-rows // step) + 1) + 0.5),
    )
    coarse = np.stack(source_pixels(dataset, grid, nodes[0], nodes[1], crs, height_m))
    bend = max(float(np.max(abs(np.diff(coarse, 2, axis=axis)))) for axis in (1, 2)) / 8
    if np.isfinite(coarse).all() and bend < _TOLERANCE_PX:
        fine = [cv2.resize(c, None, fx=step, fy=step)[step : step + rows, step : step + cols] for c in coarse]
        return fine[0], fine[1]
    col, row = np.meshgrid(np.arange(box.left, box.right) + 0.5, np.arange(box.top, box.bottom) + 0.5)
    return source_pixels(dataset, grid, col, row, crs, height_m)


def read_warped(
    dataset: DatasetReader, read: SourceReader, grid: Grid, box: Box, setting: PlacementHints, *, smooth: bool = True
) -> Layers | None:
    """A box of `grid`, resampled: cubically if `smooth`, else by nearest neighbour."""
    col, row = _source_map_on_terrain(dataset, grid, box, setting)
    inside = (col >= 0) & (col < dataset.width) & (row >= 0) & (row < dataset.height)
    if not inside.any():
        return None
    step = np.hypot(np.diff(col[::8], axis=1), np.diff(row[::8], axis=1))
    shrink = float(np.median(step[np.isfinite(step)])) if np.isfinite(step).any() else 1.0
    low, high = ([int(pick(axis[inside])) for axis in (row, col)] for pick in (np.min, np.max))
    source = Box(*low, *high).grown(4 * int(shrink + 1)).within(Box(0, 0, dataset.height, dataset.width))
    # Twice the pixels wanted, to average over; fewer only where a box spans the seam of a world map.
    values, missing = read(source, max(1, int(shrink / 2), max(source.shape) // 8192))
    scale_row, scale_col = np.divide(values.shape[1:], source.shape)
    map_col = np.where(inside, (col - source.left) * scale_col - 0.5, 0).astype(np.float32)
    map_row = np.where(inside, (row - source.top) * scale_row - 0.5, 0).astype(np.float32)

    def remap(plane: Array, how: int) -> Array:
        return cv2.remap(plane, map_col, map_row, how, borderMode=cv2.BORDER_REPLICATE)

    lost = ~inside if missing is None else ~inside | (remap(missing.view(np.uint8), cv2.INTER_NEAREST) > 0)
    if not smooth:
        return Layers(np.stack([remap(plane, cv2.INTER_NEAREST) for plane in values]), lost)
    planes = values.astype(np.float32)
    if missing is not None:
        planes[:, missing] = np.nan
    blur = 0.4 * np.sqrt(max(0, (shrink * scale_col) ** 2 - 1))  # against aliasing
    result = np.empty((len(planes), *box.shape), np.float32)
    for plane, out in zip(planes, result, strict=True):
        out[:] = remap(cv2.GaussianBlur(plane, (0, 0), blur) if blur > 0.3 else plane, cv2.INTER_CUBIC)
        if missing is not None:
            np.copyto(out, remap(plane, cv2.INTER_NEAREST), where=np.isnan(out))
    return Layers(result, lost if lost.any() else None)
