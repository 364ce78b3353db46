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
from terrablink.change.clouds.screen import UNSUSPECTED
from terrablink.change.clouds.suspicion import Suspicion, as_holes
from terrablink.change.pipeline.sensors import radars_of
from terrablink.change.pipeline.settings import Settings, compared_frames
from terrablink.change.pipeline.source import Source
from terrablink.imagery.frames import Survey
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.reading import sampling
from terrablink.imagery.reading.overviews import Overviews
from terrablink.imagery.reading.stack import Stack

_CACHE_BYTES = 208 << 20  # the chunks of a pair that one row of an atlas's blocks shares with the next
_CLEARED_RIM_PX = 3
_SERIES_BYTES = 128 << 20  # kept even in a window, or each tile of a series would decode every date again


class SurveyImagery:
    """Any thread may read. Radar comes as amplitude, and suspected cloud is masked like a provider's."""

    def __init__(
        self, survey: Survey, settings: Settings, suspicions: Mapping[str, Suspicion], overview_file: Path
    ) -> None:
        self.grid, self.times = survey.grid, [frame.when for frame in survey.frames]
        self.frame_ids = [frame.id for frame in survey.frames]
        self.area_px = shapely.from_wkt(survey.area_wkt) if survey.area_wkt else None
        self._frames = compared_frames(survey, settings)
        self._suspicions = [suspicions.get(frame.id) for frame in survey.frames]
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
        frame, bands = self._frames[index]
        if level:
            pixels = self._opened_overviews().read(self._stack, frame, box, bands, level)
        else:
            pixels = self._stack.read(frame, box, bands)
        return as_holes(self._source(index).as_planes(pixels), self._suspicions[index], box, 2**level)

    def is_suspected(self, index: int, row: int, col: int) -> bool:
        suspicion = self._suspicions[index]
        return bool(suspicion and suspicion.at(np.array(row), np.array(col)) != UNSUSPECTED)

    def is_clear(self, index: int, row: int, col: int, *, screened: bool = True) -> bool:
        """Without `screened`, suspected cloud counts as clear."""
        if screened and self.is_suspected(index, row, col):
            return False
        frame, bands = self._frames[index]
        return bool(self._stack.read(frame, Box(row, col, row + 1, col + 1), bands).clear.item())

    def _source(self, index: int) -> Source:
        with self._lock:
            if not self._sources:
                strata = sampling.strata(self.grid.box, max(len(frame.bands) for frame in self._frames))
                with ThreadPoolExecutor(1) as pool:
                    radars = radars_of(self._stack, self._frames, strata, pool)
                self._sources = [Source(frame, radar) for frame, radar in zip(self._frames, radars, strict=True)]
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
    frame_ids: tuple[str, ...] | None
    """None means all."""


def overruled(suspicions: Mapping[str, Suspicion], grid: Grid, clearings: Sequence[Clearing]) -> dict[str, Suspicion]:
    left = {}
    for frame_id, suspicion in suspicions.items():
        shapes = [one.shape_px for one in clearings if one.frame_ids is None or frame_id in one.frame_ids]
        if remaining := _without(suspicion, grid, shapes) if shapes else suspicion:
            left[frame_id] = remaining
    return left


def _without(suspicion: Suspicion, grid: Grid, shapes: Sequence[shapely.Geometry]) -> Suspicion | None:
    factor = suspicion.factor
    marks = suspicion.on(grid.coarser(factor).box, factor)
    if points := [shape for shape in shapes if not shape.area]:
        _, patches = cv2.connectedComponents((marks != UNSUSPECTED).view(np.uint8))
        cols, rows = (shapely.get_coordinates(points) // factor).astype(int).T
        marks[np.isin(patches, patches[rows, cols])] = UNSUSPECTED
    if outlines := [shape.buffer(_CLEARED_RIM_PX, quad_segs=2) for shape in shapes if shape.area]:
        marks[geometry_mask(outlines, marks.shape, Affine.scale(factor), all_touched=True, invert=True)] = UNSUSPECTED
    return Suspicion.of(marks, factor)


def touches(suspicion: Suspicion | None, shape_px: shapely.Geometry) -> bool:
    """Whether any suspected cloud lies within an outline."""
    if suspicion is None:
        return False
    left, top, right, bottom = (int(edge // suspicion.factor) for edge in shape_px.bounds)
    box = Box(top, left, bottom + 1, right + 1)
    rows, cols = np.nonzero(suspicion.on(box, suspicion.factor) != UNSUSPECTED)
    return bool(
        shapely.intersects_xy(shape_px, *((np.array([cols + left, rows + top]) + 0.5) * suspicion.factor)).any()
    )
