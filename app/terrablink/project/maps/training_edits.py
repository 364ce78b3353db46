"""The edits by which maps are taught. Places are stored in map coordinates, so they outlive the grid."""

import uuid
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import shapely
from msgspec.structs import replace

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.grid import Grid
from terrablink.mapping.area.pixel_areas import PixelAreas
from terrablink.mapping.features.feature_cache import FeatureCache
from terrablink.mapping.map_tiles import Period
from terrablink.mapping.training_samples import MinPatch
from terrablink.project.log.event_log import Log
from terrablink.project.log.journal import Journal
from terrablink.project.maps.survey_imagery import SurveyImagery
from terrablink.project.storage.events import IN_NO_GROUP, MIN_PATCH, Edit, Field, Value, least_patch_value


class Detailed(NamedTuple):
    key: str
    value: Value
    detail: Any


def standing(log: Log, field: Field, kind: type) -> Iterator[Detailed]:
    """Those that have been neither undone nor cleared, oldest first, with their details read as `kind`."""
    for key in log.registers[field]:
        if value := log.value(field, key):
            yield Detailed(key, value, detail_of(log, field, key, kind))


def detail_of(log: Log, field: Field, key: str, kind: type) -> Any:
    """None unless it stands."""
    events = (entry.event for entry in log.entries(field, key) if entry.value)
    edits = (edit for event in events for edit in event.edits if (edit.field, edit.key) == (field, key))
    return next((_decoded(edit.detail, kind) for edit in edits), None)


@lru_cache(maxsize=256)
def _decoded(detail: str, kind: type) -> Any:
    try:
        return msgspec.json.decode(detail, type=kind)
    except msgspec.DecodeError as error:
        raise Error(f"The project's log is damaged ({error}). Restore it from a copy.") from error


class Sight:
    def __init__(self, imagery: SurveyImagery, scenery: FeatureCache) -> None:
        self.grid, self.area_px = imagery.grid, imagery.area_px
        self._imagery, self._scenery = imagery, scenery

    def sees(self, row: int, col: int, *, screened: bool = True) -> bool:
        """Whether a pixel is clear on two dates. A click on a map that is showing reads no file."""
        dates = range(len(self._imagery.times))
        clear = (date for date in dates if self._imagery.is_clear(date, row, col, screened=screened))
        return self._scenery.known_to_be_seen((row, col)) or (next(clear, None), next(clear, None))[1] is not None

    def hidden_at_the_end(self, row: int, col: int, on: int | None) -> str:
        """The id of the acquisition `on`, or the last, if suspected cloud there is all that keeps a pixel from being
        seen.
        """
        imagery = self._imagery
        closing = range(Period.of(imagery.times).closing, len(imagery.times))
        date = closing[-1] if on is None else on
        if date not in closing or not imagery.is_suspected(date, row, col):
            return ""
        hidden = not any(imagery.is_clear(other, row, col) for other in closing)
        return imagery.acquisition_ids[date] if hidden and imagery.is_clear(date, row, col, screened=False) else ""


_MAX_STROKE_SPOTS = 24
_MIN_STROKE_STEP_PX = 4.0


class TrainingSample(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: Literal["spots", "forced"]
    wkt: str
    crs: str | None = None
    overrules_cloud: bool = False
    """Its spot lay under suspected cloud, which the analyst has thereby called ground."""
    on: str = ""
    until: str = ""
    """The ids of the acquisition that the analyst was looking at, and of the last that the project had."""
    cloud_on: str = ""
    """The acquisition on which alone it overrules cloud."""

    def shape_px(self, grid: Grid) -> shapely.Geometry:
        return vectors.to_pixels(shapely.from_wkt(self.wkt), self.crs, grid)


def spot(imagery: Sight, x: float, y: float, on: int | None) -> TrainingSample:
    points = _coordinates([(x, y)])
    place = f"({points[0, 0]:.10g}, {points[0, 1]:.10g})"
    if (pixel := _pixel(imagery, points[0])) is None:
        raise Error(f"The spot {place} is off the imagery. Choose one within the project's area, in its CRS.")
    if not imagery.sees(*pixel, screened=False):
        raise Error(f"The spot {place} was not seen: it is under cloud, or has no data. Choose clear ground.")
    lesson = TrainingSample("spots", _wkt(shapely.multipoints(points)), imagery.grid.crs)
    if not imagery.sees(*pixel):
        return replace(lesson, overrules_cloud=True)
    hidden_on = imagery.hidden_at_the_end(*pixel, on)
    return replace(lesson, overrules_cloud=True, cloud_on=hidden_on) if hidden_on else lesson


def stroke(imagery: Sight, path: Iterable[tuple[float, float]]) -> TrainingSample:
    """Evenly spaced spots along a path. Those on ground that was not seen are left out."""
    points = _spaced(_coordinates(path), imagery.grid)
    seen = [point for point in points if (pixel := _pixel(imagery, point)) and imagery.sees(*pixel)]
    if not seen:
        raise Error("That stroke lies off the imagery or under cloud. Draw it on clear ground.")
    return TrainingSample("spots", _wkt(shapely.multipoints(seen)), imagery.grid.crs)


def forced_area(grid: Grid, outline: shapely.Geometry) -> TrainingSample:
    if not isinstance(outline, shapely.Polygon | shapely.MultiPolygon):
        raise Error("Only a polygon can force ground in or out. Draw one of three corners or more.")
    _coordinates(shapely.get_coordinates(outline))
    valid = shapely.make_valid(shapely.force_2d(outline), method="structure", keep_collapsed=False)
    lesson = TrainingSample("forced", _wkt(valid), grid.crs)
    if not valid.area or not lesson.shape_px(grid).intersects(shapely.box(0, 0, grid.width, grid.height)):
        raise Error("That polygon covers none of the imagery. Give its corners in the project's CRS.")
    return lesson


def lesson_edits(journal: Journal, lesson: TrainingSample, group: str | None, on: int | None) -> list[Edit]:
    """The group is made if it is new."""
    acquisitions = journal.detection.survey.acquisitions
    lesson = replace(lesson, on="" if on is None else acquisitions[on].id, until=acquisitions[-1].id)
    key, edits = (IN_NO_GROUP, []) if group is None else journal.groups.ensure(group, None)
    return [*edits, Edit("lesson", uuid.uuid4().hex, key, detail=msgspec.json.encode(lesson).decode())]


def least_patch(journal: Journal) -> MinPatch:
    amount, _, unit = str(journal.log.value("choice", MIN_PATCH) or 0).partition(" ")
    return MinPatch(float(amount), unit == "m²")


def least_patch_edits(journal: Journal, area_px: float | None, area_m2: float | None) -> list[Edit]:
    amount = area_px if area_m2 is None else area_m2
    if amount is None or (area_px is not None and area_m2 is not None):
        raise Error("Give the least size of a patch once: in pixels, or as `area_m2`.")
    if not 0 <= amount < np.inf:
        raise Error(f"A patch cannot have a least size of {amount}. Give a positive area, or 0 for no limit.")
    areas = PixelAreas(journal.detection.survey.grid, journal.detection.pixel_size_m)
    if area_m2 is not None and not areas.known:
        raise Error("These pixels have no known size, so the least patch cannot be in square metres. Give pixels.")
    value = least_patch_value(amount if area_m2 is None else 0, area_m2 or 0, areas)
    return (
        []
        if value == (journal.log.value("choice", MIN_PATCH) or "0")
        else [journal.log.edit("choice", MIN_PATCH, value)]
    )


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
    count = int(min(1 + np.ceil(along_px[-1] / _MIN_STROKE_STEP_PX), _MAX_STROKE_SPOTS))
    stops_px = np.linspace(0, along_px[-1], count)
    return np.stack([np.interp(stops_px, along_px, axis) for axis in points.T], axis=1)


def _wkt(shape: shapely.Geometry) -> str:
    return shapely.to_wkt(shape, rounding_precision=-1)
