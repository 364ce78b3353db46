"""Training samples as the log stores them, and their places on the grid, with the suspected cloud that they overrule.

Places are stored in map coordinates and dates as acquisition ids, so that they outlive the grid and added dates.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import chain
from typing import Any, Literal, NamedTuple

import cv2
import msgspec
import numpy as np
import shapely
from rasterio.features import geometry_mask

from terrablink.change.series.dating import STILL
from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.clouds.cloud_mask import CloudMask
from terrablink.imagery.clouds.screen import UNSUSPECTED
from terrablink.imagery.grid import Box, Grid
from terrablink.mapping.map_tiles import NO_GROUP
from terrablink.mapping.training_samples import ANY_DATE, ForcedPolygon, MinPatch, PointSample
from terrablink.project.log.event_log import Log
from terrablink.project.storage.stored_events import MIN_PATCH, Edit, EditField, EditValue

_CLEARED_RIM_PX = 3

CloudMasks = Mapping[str, CloudMask]
"""By acquisition id."""


class TrainingRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    """The detail of an edit of the log's field "lesson". The edit's value is the group."""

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

    def to_pixels(self, grid: Grid) -> shapely.Geometry:
        return vectors.to_pixels(shapely.from_wkt(self.wkt), self.crs, grid)


# Reading the log


def read_detail(log: Log, field: EditField, key: str, kind: type) -> Any:
    """The detail of an edit, decoded as `kind`. None if it has been undone or cleared."""
    return next((_decode(edit.detail, kind) for edit in _find_edits(log, field, key)), None)


def read_detail_text(log: Log, field: EditField, key: str) -> str:
    """The detail of an edit as it is stored. Empty if it has been undone or cleared."""
    return next((edit.detail for edit in _find_edits(log, field, key)), "")


def read_site(log: Log, field: EditField, key: str) -> str | None:
    """The site that an edit is about. None if it has been undone or cleared."""
    return next((edit.site for edit in _find_edits(log, field, key)), None)


def _find_edits(log: Log, field: EditField, key: str) -> Iterator[Edit]:
    """The one that holds comes first."""
    events = (entry.event for entry in reversed(log.entries(field, key)) if entry.value)
    return (edit for event in events for edit in event.edits if (edit.field, edit.key) == (field, key))


def read_values(log: Log, field: EditField) -> Iterator[tuple[str, EditValue]]:
    """The keys and values that have been neither undone nor cleared, oldest first."""
    for key in log.registers[field]:
        if value := log.value(field, key):
            yield key, value


def read_min_patch(log: Log) -> MinPatch:
    amount, _, unit = str(log.value("choice", MIN_PATCH) or 0).partition(" ")
    return MinPatch(float(amount), in_metres=unit == "m²")


@lru_cache(maxsize=256)
def _decode(detail: str, kind: type) -> Any:
    try:
        return msgspec.json.decode(detail, type=kind)
    except msgspec.DecodeError as error:
        raise Error(f"The project's log is damaged ({error}). Restore it from a copy.") from error


# Placing samples on the grid


class ClearGround(NamedTuple):
    """Where an analyst saw the ground through suspected cloud."""

    shape_px: shapely.Geometry
    """A point clears its whole patch of cloud. An outline clears itself and a rim."""
    acquisition_ids: tuple[str, ...] | None
    """None means all."""


class PlacedRecords(NamedTuple):
    """One or more `TrainingRecord`s, in the grid's pixels."""

    spots: tuple[PointSample, ...] = ()
    forced: tuple[ForcedPolygon, ...] = ()
    clear_ground: tuple[ClearGround, ...] = ()
    spot_places_px: tuple[tuple[float, float], ...] = ()
    """The exact column and row of each spot."""
    spot_times: tuple[datetime, ...] = ()
    forced_times: tuple[datetime, ...] = ()
    """When each was taught."""

    def stamp(self, time: datetime) -> "PlacedRecords":
        return self._replace(spot_times=(time,) * len(self.spots), forced_times=(time,) * len(self.forced))

    @classmethod
    def concatenate(cls, parts: Sequence["PlacedRecords"]) -> "PlacedRecords":
        return cls(*(tuple(chain(*columns)) for columns in zip(*parts, strict=True)))


def place_record(record: TrainingRecord, group: int, survey: Survey, cloud_masks: CloudMasks) -> PlacedRecords:
    """Spots off the grid, which may have been cut down since, are left out."""
    shape, index_of = record.to_pixels(survey.grid), survey.index_of
    on, until = index_of.get(record.on, ANY_DATE), index_of.get(record.until, STILL)
    if record.kind == "spots":
        col_row = shapely.get_coordinates(shape)
        on_the_grid = ((col_row >= 0) & (col_row < (survey.grid.width, survey.grid.height))).all(axis=1)
        places_px = tuple((col, row) for col, row in col_row[on_the_grid].tolist())
        spots = tuple(PointSample(int(row), int(col), group, on, until) for col, row in places_px)
        ids = (record.cloud_on,) if record.cloud_on else None
        cleared = tuple(ClearGround(shapely.Point(spot.col, spot.row), ids) for spot in spots if record.overrules_cloud)
        return PlacedRecords(spots, (), cleared, places_px)
    if not np.isfinite(shape.bounds).all():
        return PlacedRecords()
    # Ground that is forced into a group was seen: in a pair on both dates, and in a series on its own.
    seen_on = tuple(index_of) if len(index_of) == 2 else (record.on or record.until,)
    clear_ground = () if group == NO_GROUP else find_clear_ground(shape, seen_on, survey.grid, cloud_masks)
    return PlacedRecords((), (ForcedPolygon(shape, group, on, until),), clear_ground)


# Overruling suspected cloud


def find_clear_ground(
    shape_px: shapely.Geometry, seen_on: tuple[str, ...], grid: Grid, cloud_masks: CloudMasks
) -> tuple[ClearGround, ...]:
    """Nothing unless cloud is suspected within the outline, so that most samples leave the features as they are."""
    masks = {one: cloud_masks[one] for one in seen_on if one in cloud_masks}
    if not masks or (on_the_grid := shapely.clip_by_rect(shape_px, *grid.box.bounds)).is_empty:
        return ()
    hidden_on = tuple(one for one, mask in masks.items() if _has_cloud_within(mask, on_the_grid))
    return (ClearGround(shape_px, hidden_on),) if hidden_on else ()


def _has_cloud_within(mask: CloudMask, shape_px: shapely.Geometry) -> bool:
    box = Box.around(shape_px, mask.factor)
    rows, cols = np.nonzero(mask.read_box(box, mask.factor) != UNSUSPECTED)
    rows_px, cols_px = box.centres(mask.factor)
    return bool(shapely.intersects_xy(shape_px, cols_px[cols], rows_px[rows]).any())


def overrule_cloud(cloud_masks: CloudMasks, clear_ground: Sequence[ClearGround], grid: Grid) -> dict[str, CloudMask]:
    """The masks without what analysts have seen through. One of which nothing is left is dropped."""
    remaining = {}
    for acquisition_id, mask in cloud_masks.items():
        shapes = [shape for shape, ids in clear_ground if ids is None or acquisition_id in ids]
        if cleared := _erase(mask, shapes, grid) if shapes else mask:
            remaining[acquisition_id] = cleared
    return remaining


def _erase(mask: CloudMask, shapes: Sequence[shapely.Geometry], grid: Grid) -> CloudMask | None:
    box = grid.box.coarsen(mask.factor)
    marks = mask.read_box(box, mask.factor)
    if points := [shape for shape in shapes if not shape.area]:
        _, patches = cv2.connectedComponents((marks != UNSUSPECTED).view(np.uint8))
        cols, rows = (shapely.get_coordinates(points) // mask.factor).astype(int).T
        marks[np.isin(patches, patches[rows, cols])] = UNSUSPECTED
    if outlines := [shape.buffer(_CLEARED_RIM_PX, quad_segs=2) for shape in shapes if shape.area]:
        marks[geometry_mask(outlines, box.shape, box.to_grid(mask.factor), all_touched=True, invert=True)] = UNSUSPECTED
    return CloudMask.of(marks, mask.factor)
