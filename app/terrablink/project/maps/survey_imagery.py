"""A project's imagery, as mapping reads it."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from affine import Affine
from rasterio.features import geometry_mask

from terrablink.budget import CACHES, Worth
from terrablink.change.sensors import radars_of
from terrablink.change.settings import Settings, compared_acquisitions
from terrablink.change.source import Source
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.clouds.cloud_mask import CloudMask, as_holes
from terrablink.imagery.clouds.screen import UNSUSPECTED
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.raster import scene_sample
from terrablink.imagery.raster.overviews import Overviews
from terrablink.imagery.raster.stack import Stack

_CACHE_BYTES = 208 << 20  # the chunks of a pair that one row of an atlas's blocks shares with the next
_CLEARED_RIM_PX = 3
_SERIES_BYTES = 128 << 20  # kept even in a window, or each tile of a series would decode every date again


class SurveyImagery:
    """Any thread may read. Radar comes as amplitude, and suspected cloud is masked like a provider's."""

    def __init__(
        self, survey: Survey, settings: Settings, suspected_clouds: Mapping[str, CloudMask], overview_file: Path
    ) -> None:
        self.grid, self.times = survey.grid, [acquisition.when for acquisition in survey.acquisitions]
        self.acquisition_ids = [acquisition.id for acquisition in survey.acquisitions]
        self.area_px = shapely.from_wkt(survey.area_wkt) if survey.area_wkt else None
        self._acquisitions = compared_acquisitions(survey, settings)
        self._suspected_clouds = [suspected_clouds.get(acquisition.id) for acquisition in survey.acquisitions]
        self._stack = Stack(survey.grid, use_quality=settings.cloud_masks, cache_bytes=_CACHE_BYTES)
        CACHES.admit(self._stack.cache, Worth.DECODED).reserved = _SERIES_BYTES if len(self.times) > 2 else 0
        self._overview_file = overview_file
        self._overviews: Overviews | None = None
        self._sources: list[Source] = []
        self._lock = threading.Lock()

    @property
    def speckled(self) -> bool:
        return any(self._source(index).radar for index in range(len(self.times)))

    def close(self) -> None:
        self._stack.close()
        if self._overviews:
            self._overviews.close()

    def read(self, index: int, box: Box, level: int) -> Pixels:
        acquisition, bands = self._acquisitions[index]
        if level:
            pixels = self._opened_overviews().read(self._stack, acquisition, box, bands, level)
        else:
            pixels = self._stack.read(acquisition, box, bands)
        return as_holes(self._source(index).as_planes(pixels), self._suspected_clouds[index], box, 2**level)

    def is_suspected(self, index: int, row: int, col: int) -> bool:
        suspected_cloud = self._suspected_clouds[index]
        return bool(suspected_cloud and suspected_cloud.at(np.array(row), np.array(col)) != UNSUSPECTED)

    def is_clear(self, index: int, row: int, col: int, *, screened: bool = True) -> bool:
        """Without `screened`, suspected cloud counts as clear."""
        if screened and self.is_suspected(index, row, col):
            return False
        acquisition, bands = self._acquisitions[index]
        return bool(self._stack.read(acquisition, Box(row, col, row + 1, col + 1), bands).clear.item())

    def _source(self, index: int) -> Source:
        with self._lock:
            if not self._sources:
                strata = scene_sample.strata(
                    self.grid.box, max(len(acquisition.bands) for acquisition in self._acquisitions)
                )
                with ThreadPoolExecutor(1) as pool:
                    radars = radars_of(self._stack, self._acquisitions, strata, pool)
                self._sources = [
                    Source(acquisition, radar) for acquisition, radar in zip(self._acquisitions, radars, strict=True)
                ]
            return self._sources[index]

    def _opened_overviews(self) -> Overviews:
        with self._lock:
            if self._overviews is None:
                self._overviews = Overviews(self.grid, self._overview_file, self._stack.use_quality)
            return self._overviews


class Clearing(NamedTuple):
    """Where an analyst saw the ground through suspected cloud."""

    shape_px: shapely.Geometry
    """A point clears its whole patch of cloud. An outline clears itself and a rim."""
    acquisition_ids: tuple[str, ...] | None
    """None means all."""


def overruled(
    suspected_clouds: Mapping[str, CloudMask], grid: Grid, clearings: Sequence[Clearing]
) -> dict[str, CloudMask]:
    left = {}
    for acquisition_id, suspected_cloud in suspected_clouds.items():
        shapes = [
            one.shape_px for one in clearings if one.acquisition_ids is None or acquisition_id in one.acquisition_ids
        ]
        if remaining := _without(suspected_cloud, grid, shapes) if shapes else suspected_cloud:
            left[acquisition_id] = remaining
    return left


def _without(suspected_cloud: CloudMask, grid: Grid, shapes: Sequence[shapely.Geometry]) -> CloudMask | None:
    factor = suspected_cloud.factor
    marks = suspected_cloud.on(grid.coarser(factor).box, factor)
    if points := [shape for shape in shapes if not shape.area]:
        _, patches = cv2.connectedComponents((marks != UNSUSPECTED).view(np.uint8))
        cols, rows = (shapely.get_coordinates(points) // factor).astype(int).T
        marks[np.isin(patches, patches[rows, cols])] = UNSUSPECTED
    if outlines := [shape.buffer(_CLEARED_RIM_PX, quad_segs=2) for shape in shapes if shape.area]:
        marks[geometry_mask(outlines, marks.shape, Affine.scale(factor), all_touched=True, invert=True)] = UNSUSPECTED
    return CloudMask.of(marks, factor)


def touches(suspected_cloud: CloudMask | None, shape_px: shapely.Geometry) -> bool:
    """Whether any suspected cloud lies within an outline."""
    if suspected_cloud is None:
        return False
    left, top, right, bottom = (int(edge // suspected_cloud.factor) for edge in shape_px.bounds)
    box = Box(top, left, bottom + 1, right + 1)
    rows, cols = np.nonzero(suspected_cloud.on(box, suspected_cloud.factor) != UNSUSPECTED)
    return bool(
        shapely.intersects_xy(shape_px, *((np.array([cols + left, rows + top]) + 0.5) * suspected_cloud.factor)).any()
    )
