"""The edits by which maps are taught. Places are stored in map coordinates, so they outlive the grid."""

import uuid
from collections.abc import Iterable
from typing import Literal

import msgspec
import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.grid import Grid
from terrablink.project.labels.journal import Journal
from terrablink.project.maps.sight import Sight
from terrablink.project.storage.events import IN_NO_GROUP, LEAST_PATCH, Edit

_MOST_STROKE_SPOTS = 24
_LEAST_STROKE_STEP_PX = 4.0


class Lesson(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: Literal["spots", "forced"]
    wkt: str
    crs: str | None = None
    overrules_cloud: bool = False
    """Its spot lay under suspected cloud, which the analyst has thereby called ground."""

    def shape_px(self, grid: Grid) -> shapely.Geometry:
        return vectors.to_pixels(shapely.from_wkt(self.wkt), self.crs, grid)


def spot(imagery: Sight, x: float, y: float) -> Lesson:
    points = _coordinates([(x, y)])
    place = f"({points[0, 0]:.10g}, {points[0, 1]:.10g})"
    if (pixel := _pixel(imagery, points[0])) is None:
        raise Error(f"The spot {place} is off the imagery. Choose one within the project's area, in its CRS.")
    if not imagery.sees(*pixel, screened=False):
        raise Error(f"The spot {place} was not seen: it is under cloud, or has no data. Choose clear ground.")
    return Lesson("spots", _wkt(shapely.multipoints(points)), imagery.grid.crs, not imagery.sees(*pixel))


def stroke(imagery: Sight, path: Iterable[tuple[float, float]]) -> Lesson:
    """Evenly spaced spots along a path. Those on ground that was not seen are left out."""
    points = _spaced(_coordinates(path), imagery.grid)
    seen = [point for point in points if (pixel := _pixel(imagery, point)) and imagery.sees(*pixel)]
    if not seen:
        raise Error("That stroke lies off the imagery or under cloud. Draw it on clear ground.")
    return Lesson("spots", _wkt(shapely.multipoints(seen)), imagery.grid.crs)


def forced_area(grid: Grid, outline: shapely.Geometry) -> Lesson:
    if not isinstance(outline, shapely.Polygon | shapely.MultiPolygon):
        raise Error("Only a polygon can force ground in or out. Draw one of three corners or more.")
    _coordinates(shapely.get_coordinates(outline))
    valid = shapely.make_valid(shapely.force_2d(outline), method="structure", keep_collapsed=False)
    lesson = Lesson("forced", _wkt(valid), grid.crs)
    if not valid.area or not lesson.shape_px(grid).intersects(shapely.box(0, 0, grid.width, grid.height)):
        raise Error("That polygon covers none of the imagery. Give its corners in the project's CRS.")
    return lesson


def lesson_edits(journal: Journal, lesson: Lesson, group: str | None) -> list[Edit]:
    """The group is made if it is new."""
    key, edits = (IN_NO_GROUP, []) if group is None else journal.groups.ensure(group, None)
    return [*edits, Edit("lesson", uuid.uuid4().hex, key, detail=msgspec.json.encode(lesson).decode())]


def least_patch_px(journal: Journal) -> int:
    stored = str(journal.log.value("choice", LEAST_PATCH))
    return int(stored) if stored.isdecimal() else 0


def least_patch_edits(journal: Journal, area_px: float) -> list[Edit]:
    if not 0 <= area_px < np.inf:
        raise Error(f"A patch cannot have a least size of {area_px}. Give a number of pixels, or 0 for no limit.")
    least = int(np.ceil(area_px))
    return [] if least == least_patch_px(journal) else [journal.log.edit("choice", LEAST_PATCH, str(least))]


def _coordinates(points: Iterable[tuple[float, float]]) -> Array:
    try:
        array = np.array([(x, y) for x, y in points], float)
    except (TypeError, ValueError) as error:
        raise Error("A place is two numbers, x and y. Give them in the project's CRS.") from error
    if not array.size or not np.isfinite(array).all():
        raise Error("A place is two finite numbers, x and y. Give them in the project's CRS.")
    return array


def _pixel(imagery: Sight, point: Array) -> tuple[int, int] | None:
    """Its row and column, or None off the grid or the area of interest."""
    grid, area = imagery.grid, imagery.area_px
    col, row = np.floor(grid.to_pixel(*point)).tolist()
    on_the_grid = 0 <= col < grid.width and 0 <= row < grid.height
    wanted = on_the_grid and (area is None or shapely.intersects_xy(area, col + 0.5, row + 0.5))
    return (int(row), int(col)) if wanted else None


def _spaced(points: Array, grid: Grid) -> Array:
    points_px = np.c_[grid.to_pixel(*points.T)]
    along_px = np.r_[0, np.cumsum(np.linalg.norm(np.diff(points_px, axis=0), axis=1))]
    count = int(min(1 + np.ceil(along_px[-1] / _LEAST_STROKE_STEP_PX), _MOST_STROKE_SPOTS))
    stops_px = np.linspace(0, along_px[-1], count)
    return np.stack([np.interp(stops_px, along_px, axis) for axis in points.T], axis=1)


def _wkt(shape: shapely.Geometry) -> str:
    return shapely.to_wkt(shape, rounding_precision=-1)
