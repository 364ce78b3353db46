"""Teaching a map: each action is checked against the imagery, and logged as one undoable event.

Places are in the site's CRS. A `group` is made if it is new, and None means no group. `on` is the number of the
date that shows the change, if the analyst gave one.
"""

import uuid
from collections.abc import Iterable
from itertools import islice

import msgspec
import numpy as np
import shapely
from msgspec.structs import replace

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.grid import Grid
from terrablink.imagery.reader import Reader
from terrablink.mapping.area.pixel_areas import PixelAreas
from terrablink.mapping.features.feature_cache import RowCol
from terrablink.mapping.periods import Period
from terrablink.project.log.journal import Journal
from terrablink.project.maps.mapper import SiteMapper
from terrablink.project.maps.training_log import TrainingRecord, read_min_patch
from terrablink.project.storage.stored_events import IN_NO_GROUP, MIN_PATCH, Edit, format_min_patch
from terrablink.units import Area

_MAX_STROKE_SPOTS = 24
_MIN_STROKE_STEP_PX = 4.0


def teach_spot(mapper: SiteMapper, x: float, y: float, group: str | None, on: int | None) -> None:
    """A spot under suspected cloud is taken as word that the ground shows there."""
    reader, (point,) = mapper.reader, _to_points([(x, y)])
    place = f"({point[0]:.10g}, {point[1]:.10g})"
    if (pixel := _find_pixel(reader, point)) is None:
        raise Error(f"The spot {place} is off the imagery. Choose one within the project's area, in its CRS.")
    if not _is_seen(mapper, pixel, screened=False):
        raise Error(f"The spot {place} was not seen: it is under cloud, or has no data. Choose clear ground.")
    record = TrainingRecord("spots", _to_wkt(shapely.multipoints([point])), reader.grid.crs)
    if not _is_seen(mapper, pixel):
        record = replace(record, overrules_cloud=True)
    elif hidden_on := _find_hidden_closing_date(reader, pixel, on):
        record = replace(record, overrules_cloud=True, cloud_on=hidden_on)
    _log_record(mapper, "teach", record, group, on)


def teach_stroke(mapper: SiteMapper, path: Iterable[tuple[float, float]], group: str | None, on: int | None) -> None:
    """Teach evenly spaced spots along a path. Those on ground that was not seen are left out."""
    reader = mapper.reader
    points = _resample_path(_to_points(path), reader.grid)
    seen = [point for point in points if (pixel := _find_pixel(reader, point)) and _is_seen(mapper, pixel)]
    if not seen:
        raise Error("That stroke lies off the imagery or under cloud. Draw it on clear ground.")
    record = TrainingRecord("spots", _to_wkt(shapely.multipoints(seen)), reader.grid.crs)
    _log_record(mapper, "stroke", record, group, on)


def force_polygon(mapper: SiteMapper, outline: shapely.Geometry, group: str | None, on: int | None) -> None:
    grid = mapper.detection.survey.grid
    record = TrainingRecord("forced", _to_wkt(vectors.check_polygon(outline, grid)), grid.crs)
    _log_record(mapper, "force", record, group, on)


def _log_record(mapper: SiteMapper, action: str, record: TrainingRecord, group: str | None, on: int | None) -> None:
    def make_edits() -> list[Edit]:
        acquisitions = mapper.detection.survey.acquisitions
        dated = replace(record, on="" if on is None else acquisitions[on].id, until=acquisitions[-1].id)
        group_key, group_edits = (IN_NO_GROUP, []) if group is None else mapper.journal.groups.ensure(group, None)
        detail = msgspec.json.encode(dated).decode()
        return [*group_edits, Edit("lesson", uuid.uuid4().hex, group_key, detail=detail, site=mapper.site)]

    mapper.journal.act(action, make_edits)


# The minimum mapping unit


def get_min_patch(journal: Journal) -> Area:
    """Its pixels are those in the middle of the grid, at the first site whose pixels have a known size."""
    amount, in_metres = read_min_patch(journal.log)
    if not in_metres and len(journal.detections) > 1:
        return Area.of(amount, 0.0, in_metres=False)
    areas = _pixel_areas(journal)
    if in_metres:
        return Area.of(areas.in_pixels(amount), amount, in_metres=areas.known)
    return Area.of(amount, amount * areas.middle_pixel_m2, in_metres=areas.known)


def set_min_patch(journal: Journal, area_px: float | None, area_m2: float | None) -> None:
    """With several sites, pixels are each site's own. Square metres hold wherever pixels have a known size."""
    amount = area_px if area_m2 is None else area_m2
    if amount is None or (area_px is not None and area_m2 is not None):
        raise Error("Give the least size of a patch once: in pixels, or as `area_m2`.")
    if not 0 <= amount < np.inf:
        raise Error(f"A patch cannot have a least size of {amount}. Give a positive area, or 0 for no limit.")

    def make_edits() -> list[Edit]:
        areas = _pixel_areas(journal)
        if area_m2 is not None and not areas.known:
            raise Error("These pixels have no known size, so the least patch cannot be in square metres. Give pixels.")
        value = format_min_patch(area_px or 0, area_m2 or 0, areas if len(journal.detections) == 1 else None)
        is_unchanged = value == (journal.log.value("choice", MIN_PATCH) or "0")
        return [] if is_unchanged else [journal.log.edit("choice", MIN_PATCH, value)]

    journal.act("least patch", make_edits)


def _pixel_areas(journal: Journal) -> PixelAreas:
    """Those of the first site whose pixels have a known size, if any has."""
    detections = list(journal.detections.values())
    of_each = (PixelAreas(detection.survey.grid, detection.pixel_size_m) for detection in detections)
    return next((areas for areas in of_each if areas.known), PixelAreas(detections[0].survey.grid, None))


# Places


def _is_seen(mapper: SiteMapper, pixel: RowCol, *, screened: bool = True) -> bool:
    """Whether a pixel is clear on two dates. A click on a map that is showing reads no file."""
    if mapper.features.is_known_to_be_seen(pixel):
        return True
    reader = mapper.reader
    clear_dates = (date for date in range(len(reader.times)) if reader.is_clear(date, *pixel, screened=screened))
    return len(list(islice(clear_dates, 2))) == 2


def _find_hidden_closing_date(reader: Reader, pixel: RowCol, on: int | None) -> str:
    """The id of the date `on`, or of the last, if only its suspected cloud hides a pixel at the series' end."""
    closing = range(Period.of(reader.times).closing, len(reader.times))
    date = closing[-1] if on is None else on
    if date not in closing or not reader.is_suspected(date, *pixel):
        return ""
    if any(reader.is_clear(other, *pixel) for other in closing) or not reader.is_clear(date, *pixel, screened=False):
        return ""
    return reader.survey.acquisitions[date].id


def _find_pixel(reader: Reader, point: Array) -> RowCol | None:
    """None off the grid or the area of interest."""
    grid, area = reader.grid, reader.area_px
    col, row = np.floor(grid.to_pixel(*point)).tolist()
    on_the_grid = 0 <= col < grid.width and 0 <= row < grid.height
    in_area = on_the_grid and (area is None or shapely.intersects_xy(area, col + 0.5, row + 0.5))
    return (int(row), int(col)) if in_area else None


def _to_points(points: Iterable[tuple[float, float]]) -> Array:
    """(points, 2). Anything but finite pairs of numbers is refused."""
    try:
        array = np.array([(x, y) for x, y in points], float)
    except (TypeError, ValueError) as error:
        raise Error("A place is two numbers, x and y. Give them in the project's CRS.") from error
    if not array.size or not np.isfinite(array).all():
        raise Error("A place is two finite numbers, x and y. Give them in the project's CRS.")
    return array


def _resample_path(points: Array, grid: Grid) -> Array:
    points_px = np.c_[grid.to_pixel(*points.T)]
    along_px = np.r_[0, np.cumsum(np.linalg.norm(np.diff(points_px, axis=0), axis=1))]
    count = int(min(1 + np.ceil(along_px[-1] / _MIN_STROKE_STEP_PX), _MAX_STROKE_SPOTS))
    stops_px = np.linspace(0, along_px[-1], count)
    return np.stack([np.interp(stops_px, along_px, axis) for axis in points.T], axis=1)


def _to_wkt(shape: shapely.Geometry) -> str:
    return shapely.to_wkt(shape, rounding_precision=-1)
