"""Where a raster's own pixels lie, whether it says so by a transform, control points or RPCs."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from affine import Affine
from msgspec.structs import replace
from rasterio.control import GroundControlPoint
from rasterio.errors import TransformWarning
from rasterio.io import DatasetReader
from rasterio.transform import GCPTransformer, RPCTransformer

from terrablink.arrays import Array
from terrablink.imagery.grid import LON_LAT, Grid, parse_crs, reproject, wrap_longitude

_MAX_SPLINE_POINTS = 400  # solving takes their cube in time; a Sentinel-1 scene has 210


class PlacementHints(NamedTuple):
    """What is known of a raster's place beyond what its file says."""

    crs: str | None = None
    """For a file that has none."""
    heights: Callable[[Grid], Array] | None = None
    """Metres on all of a grid, NaN where unknown, for a file that RPCs place."""


def _has_sensor_model(dataset: DatasetReader) -> bool:
    """Whether control points or RPCs place it, and no affine transform."""
    return dataset.transform.is_identity and (len(dataset.gcps[0]) >= 3 or dataset.rpcs is not None)


def by_rpcs(dataset: DatasetReader) -> bool:
    """Whether RPCs alone place it."""
    return _has_sensor_model(dataset) and len(dataset.gcps[0]) < 3


def _make_sensor_model(dataset: DatasetReader) -> tuple[GCPTransformer | RPCTransformer, str | None, float]:
    """The sensor model, its CRS, and the mean height of the ground.

    Control points follow the terrain, which no polynomial does, so a thin-plate spline goes through them.
    """
    if by_rpcs(dataset):
        return RPCTransformer(dataset.rpcs), LON_LAT, dataset.rpcs.height_off
    points, crs = dataset.gcps
    if crs and crs.is_geographic:
        for point in points:
            point.x = float(wrap_longitude(np.asarray(point.x), points[0].x))
    return GCPTransformer(_select_spline_points(points), tps=True), crs.to_wkt() if crs else None, 0.0


def _select_spline_points(points: list[GroundControlPoint]) -> list[GroundControlPoint]:
    """Few enough for a thin-plate spline, of which no two coincide in the image or on the ground."""
    in_the_image = {(point.row, point.col): point for point in points}
    distinct = list({(point.x, point.y): point for point in in_the_image.values()}.values())
    if len(distinct) <= _MAX_SPLINE_POINTS:
        return distinct
    return [distinct[at] for at in np.random.default_rng(0).choice(len(distinct), _MAX_SPLINE_POINTS, replace=False)]


def _read_transform(dataset: DatasetReader) -> Affine:
    t, steps = dataset.transform, dataset.width - 1
    if dataset.driver == "NITF" and dataset.crs and dataset.crs.is_geographic and t.a * steps < -180:
        # GDAL joins corners on both sides of the antimeridian the long way round, and so mirrored.
        step = t.a + 360 / steps
        return Affine(step, t.b, t.c + (t.a - step) / 2, t.d, t.e, t.f)
    return t


def read_native_grid(dataset: DatasetReader) -> Grid:
    """The raster's own lattice or, for control points and RPCs, a north-up one that holds it."""
    if not _has_sensor_model(dataset):
        crs = dataset.crs.to_wkt() if dataset.crs and not dataset.transform.is_identity else None
        if crs is None and any(k.endswith("#units") and v == "degrees_east" for k, v in dataset.tags().items()):
            crs = LON_LAT
        return Grid.of(crs, _read_transform(dataset), dataset.width, dataset.height)
    model, crs, height = _make_sensor_model(dataset)
    col, row = Grid.of(None, Affine.identity(), dataset.width, dataset.height).lattice(9)
    with model:
        x, y = model.xy(row.ravel(), col.ravel(), np.full(col.size, height), offset="ul")
    if crs and parse_crs(crs).is_geographic:
        x = wrap_longitude(np.asarray(x), x[0])
    design = np.c_[col.ravel(), row.ravel(), np.ones(col.size)]
    step_x, step_y = np.hypot(*np.linalg.lstsq(design, np.c_[x, y])[0][:2])
    transform = Affine(step_x, 0, np.min(x), 0, -step_y, np.max(y))
    width, height_px = int(np.ceil(np.ptp(x) / step_x)), int(np.ceil(np.ptp(y) / step_y))
    return Grid.of(crs, Affine(*map(float, transform[:6])), width, height_px)


def locate_in_source(
    dataset: DatasetReader, grid: Grid, col: Array, row: Array, crs: str | None = None, height_m: float | None = None
) -> tuple[Array, Array]:
    """The dataset's columns and rows at positions of `grid`. `crs` is for a dataset that has none."""
    native = read_native_grid(dataset)
    native = replace(native, crs=native.crs or crs)
    x, y = grid.to_xy(col, row)
    if not _has_sensor_model(dataset):
        return native.to_pixel(x, y, grid.crs)
    # A fitted model folds back on itself far from its image, so only nearby points are asked.
    near_col, near_row = native.to_pixel(*reproject(x, y, grid.crs, native.crs))
    near = (abs(near_col / native.width - 0.5) < 0.75) & (abs(near_row / native.height - 0.5) < 0.75)
    x, y = native.to_xy(near_col[near], near_row[near])
    result = np.full((2, *np.shape(col)), np.nan)
    model, _, mean_height_m = _make_sensor_model(dataset)
    height = mean_height_m if height_m is None else height_m
    with model, warnings.catch_warnings(action="ignore", category=TransformWarning):
        if near.any():
            result[1][near], result[0][near] = model.rowcol(x, y, np.full(len(x), height), op=np.positive)
    return result[0], result[1]


def whole_pixel_offset(dataset: DatasetReader, grid: Grid, crs: str | None = None) -> tuple[int, int] | None:
    """The dataset's (column, row) of the grid's corner, if the two lattices coincide."""
    col, row = grid.lattice(3)
    moved = np.stack(locate_in_source(dataset, grid, col, row, crs)) - [col, row]
    whole = np.round(moved[:, :1, :1])
    # A hundredth of a pixel allows for transforms that were stored with few digits.
    if _has_sensor_model(dataset) or not np.all(abs(moved - whole) < 0.01):
        return None
    return int(whole[0, 0, 0]), int(whole[1, 0, 0])
