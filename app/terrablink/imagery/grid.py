"""Grids of pixels, boxes within them, and where their pixels lie on the ground."""

from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np
from affine import Affine
from numpy.typing import ArrayLike
from pyproj import CRS, Geod, Transformer
from pyproj.exceptions import ProjError

from terrablink.arrays import Array

if TYPE_CHECKING:
    import shapely

LON_LAT = "OGC:CRS84"

CELL = 2
"""Scores are pooled onto cells of this many pixels a side."""


class Box(NamedTuple):
    """Rows `top:bottom` and columns `left:right`. It may reach outside its grid."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def of_pixel(cls, row: int, col: int) -> "Box":
        return cls(row, col, row + 1, col + 1)

    @classmethod
    def around(cls, shape_px: "shapely.Geometry", cell_px: int = 1) -> "Box":
        """The pixels that a shape's bounds touch, or the cells of `cell_px` pixels a side."""
        left, top, right, bottom = (int(edge // cell_px) for edge in shape_px.bounds)
        return cls(top, left, bottom + 1, right + 1)

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def is_empty(self) -> bool:
        return min(self.shape) <= 0

    @property
    def bounds(self) -> tuple[int, int, int, int]:
        """Left, top, right and bottom, as shapely takes them."""
        return self.left, self.top, self.right, self.bottom

    @property
    def middle_px(self) -> tuple[float, float]:
        """Column and row."""
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    def grow(self, margin: int) -> "Box":
        return Box(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)

    def move(self, right: int, down: int) -> "Box":
        return Box(self.top + down, self.left + right, self.bottom + down, self.right + right)

    def scale(self, factor: int) -> "Box":
        """The same ground in a grid that is `factor` times finer."""
        return Box(*(edge * factor for edge in self))

    def coarsen(self, factor: int) -> "Box":
        """The cells of `factor` pixels a side that cover this box."""
        return Box(self.top // factor, self.left // factor, -(-self.bottom // factor), -(-self.right // factor))

    def intersect(self, other: "Box") -> "Box":
        """The intersection, which may be `is_empty`."""
        top, left = max(self.top, other.top), max(self.left, other.left)
        return Box(top, left, min(self.bottom, other.bottom), min(self.right, other.right))

    def slices_in(self, outer: "Box") -> tuple[slice, slice]:
        """Where this box lies in an array that holds `outer`."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )

    def centres(self, step_px: float = 1) -> tuple[Array, Array]:
        """For a box of a grid made `step_px` times coarser: the middles of its rows and columns, in the finer grid."""
        return (np.arange(self.top, self.bottom) + 0.5) * step_px, (np.arange(self.left, self.right) + 0.5) * step_px

    def to_grid(self, step_px: float = 1) -> Affine:
        """For such a box: the transform from its own columns and rows to those of the finer grid."""
        return Affine.scale(step_px) @ Affine.translation(self.left, self.top)

    def split_into_squares(self, size: int) -> Iterator["Box"]:
        """The whole squares of the `size` lattice that touch this box, row by row."""
        for top in range(self.top // size * size, self.bottom, size):
            for left in range(self.left // size * size, self.right, size):
                yield Box(top, left, top + size, left + size)


@lru_cache(maxsize=64)
def parse_crs(text: str) -> CRS:
    return CRS.from_user_input(text)


@lru_cache(maxsize=64)
def _make_geod(crs: str) -> Geod | None:
    return parse_crs(crs).get_geod()


@lru_cache(maxsize=64)
def _in_degrees(crs: str) -> bool:
    return parse_crs(crs).is_geographic


@lru_cache(maxsize=64)
def find_transformer(source: str, target: str) -> Transformer | None:
    """None where no route exists, as between Mars and the Earth."""
    try:
        return Transformer.from_crs(parse_crs(source), parse_crs(target), always_xy=True)
    except ProjError:
        return None


def reproject(x: Array, y: Array, source: str | None, target: str | None) -> tuple[Array, Array]:
    """Points in another CRS, NaN where they have no place there. No CRS means no change."""
    if source is None or target is None or source == target:
        return x, y
    if (route := find_transformer(source, target)) is None:
        return np.full(np.shape(x), np.nan), np.full(np.shape(y), np.nan)
    # As lists for single points, which pyproj would otherwise try as scalars.
    moved = route.transform(x.ravel().tolist(), y.ravel().tolist()) if x.size == 1 else route.transform(x, y)
    x, y = (np.where(np.isfinite(v), v, np.nan).reshape(x.shape) for v in map(np.asarray, moved))
    return x, y


def wrap_longitude(lon: Array, centre: float) -> Array:
    """Longitudes moved by whole turns to within 180 degrees of `centre`."""
    return lon - 360 * np.round((lon - centre) / 360)


class Grid(msgspec.Struct, frozen=True):
    """A raster's lattice. Positions are (column, row), with pixel centres at halves."""

    crs: str | None
    coefficients: tuple[float, float, float, float, float, float]
    """Of the affine transform from column and row to x and y: a to f."""
    width: int
    height: int

    @classmethod
    def of(cls, crs: str | None, transform: Affine, width: int, height: int) -> "Grid":
        t = transform
        return cls(crs, (t.a, t.b, t.c, t.d, t.e, t.f), width, height)

    @property
    def transform(self) -> Affine:
        return Affine(*self.coefficients)

    @property
    def box(self) -> Box:
        return Box(0, 0, self.height, self.width)

    @property
    def is_georeferenced(self) -> bool:
        """Whether it has any georeferencing, if only a world file."""
        return self.crs is not None or not self.transform.is_identity

    @property
    def on_earth(self) -> bool:
        return self.crs is not None and find_transformer(self.crs, LON_LAT) is not None

    @property
    def geod(self) -> Geod | None:
        return _make_geod(self.crs) if self.crs else None

    def crop(self, box: Box) -> "Grid":
        moved = self.transform @ Affine.translation(box.left, box.top)
        return Grid.of(self.crs, moved, box.shape[1], box.shape[0])

    def coarsen(self, factor: float) -> "Grid":
        """With pixels of `factor` times the side, and enough of them to cover this one."""
        width, height = (max(1, int(np.ceil(n / factor - 1e-6))) for n in (self.width, self.height))
        return Grid.of(self.crs, self.transform @ Affine.scale(factor), width, height)

    def to_xy(self, col: ArrayLike, row: ArrayLike, crs: str | None = None) -> tuple[Array, Array]:
        """Map coordinates in `crs`, or in the grid's own."""
        a, b, c, d, e, f = self.coefficients
        u, v = np.asarray(col, float), np.asarray(row, float)
        return reproject(np.asarray(a * u + b * v + c), np.asarray(d * u + e * v + f), self.crs, crs)

    def to_pixel(self, x: ArrayLike, y: ArrayLike, crs: str | None = None) -> tuple[Array, Array]:
        """Column and row of map coordinates given in `crs`, or in the grid's own."""
        u, v = reproject(np.asarray(x, float), np.asarray(y, float), crs, self.crs)
        if self.crs and _in_degrees(self.crs):
            u = wrap_longitude(u, float(self.to_xy(self.width / 2, self.height / 2)[0]))
        back = ~self.transform
        return back.a * u + back.b * v + back.c, back.d * u + back.e * v + back.f

    def to_lon_lat(self, col: ArrayLike, row: ArrayLike) -> tuple[Array, Array]:
        """Degrees on the grid's own body: WGS 84 on the Earth. Needs `geod`."""
        lon, lat = self.to_xy(col, row, self.degrees_crs)
        return wrap_longitude(lon, 0), lat

    @property
    def degrees_crs(self) -> str:
        """The CRS of `to_lon_lat`."""
        geodetic = parse_crs(self.crs).geodetic_crs if self.crs and not self.on_earth else None
        return geodetic.to_wkt() if geodetic else LON_LAT

    def ground_matrix(self) -> Array:
        """2 x 2: a step in (column, row) as metres east and north on the map, at the centre.

        Without a CRS the unit is the world file's, or the pixel with rows running south.
        """
        a, b, _, d, e, _ = self.coefficients
        if not self.is_georeferenced:
            return np.diag([1.0, -1.0])
        linear = np.array([[a, b], [d, e]])
        if (geod := self.geod) is None:
            return linear
        x, y = map(float, self.to_xy(self.width / 2, self.height / 2))
        step = np.abs(linear).max() / 2
        xs, ys = np.array([x - step, x + step, x, x]), np.array([y, y, y - step, y + step])
        lon, lat = reproject(xs, ys, self.crs, self.degrees_crs)
        metres = np.asarray(geod.inv(lon[::2], lat[::2], lon[1::2], lat[1::2])[2]) / (2 * step)
        return metres[:, None] * linear if np.all(metres > 0) else linear

    @property
    def pixel_size(self) -> float:
        """Side of a square with a pixel's area, in the unit of `ground_matrix`."""
        return float(np.sqrt(abs(np.linalg.det(self.ground_matrix()))))

    def lattice(self, steps: int) -> tuple[Array, Array]:
        """Columns and rows of `steps` x `steps` points from edge to edge."""
        col, row = np.meshgrid(np.linspace(0, self.width, steps), np.linspace(0, self.height, steps))
        return col, row

    def holds(self, col: Array, row: Array) -> Array:
        """Whether positions lie on the grid, its edges included."""
        return (col >= 0) & (col <= self.width) & (row >= 0) & (row <= self.height)
