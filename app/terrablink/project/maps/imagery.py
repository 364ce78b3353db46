"""A project's imagery, as mapping reads it."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import shapely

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
_SERIES_BYTES = 128 << 20  # kept even in a window, or each tile of a series would decode every date again


class SurveyImagery:
    """Any thread may read. Radar comes as amplitude, and suspected cloud is masked like a provider's."""

    def __init__(
        self, survey: Survey, settings: Settings, suspicions: Mapping[str, Suspicion], overview_file: Path
    ) -> None:
        self.grid, self.times = survey.grid, [frame.when for frame in survey.frames]
        self.area_px = shapely.from_wkt(survey.area_wkt) if survey.area_wkt else None
        self._frames = compared_frames(survey, settings)
        self._suspicions = [suspicions.get(frame.id) for frame in survey.frames]
        self._stack = Stack(survey.grid, use_quality=settings.cloud_masks, cache_bytes=_CACHE_BYTES)
        CACHES.admit(self._stack.cache, Worth.DECODED).reserved = _SERIES_BYTES if len(self.times) > 2 else 0
        self._overview_file = overview_file
        self._overviews: Overviews | None = None
        self._sources: list[Source] = []
        self._lock = threading.Lock()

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

    def sees(self, row: int, col: int, *, screened: bool = True) -> bool:
        """Whether a pixel is clear on two dates. Without `screened`, suspected cloud counts as clear."""
        pixel, clear_dates = Box(row, col, row + 1, col + 1), 0
        for (frame, bands), suspicion in zip(self._frames, self._suspicions, strict=True):
            clear_dates += as_holes(
                self._stack.read(frame, pixel, bands), suspicion if screened else None, pixel
            ).clear.item()
            if clear_dates == 2:
                return True
        return False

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


def overruled(
    suspicions: Mapping[str, Suspicion], grid: Grid, pixels: Sequence[tuple[int, int]]
) -> dict[str, Suspicion]:
    """Without the patches of suspected cloud that hold any of some pixels, where an analyst saw the ground."""
    if not pixels:
        return dict(suspicions)
    left = {}
    for frame_id, suspicion in suspicions.items():
        factor = suspicion.factor
        marks = suspicion.on(grid.coarser(factor).box, factor)
        _, patches = cv2.connectedComponents((marks != UNSUSPECTED).view(np.uint8))
        marks[np.isin(patches, [patches[row // factor, col // factor] for row, col in pixels])] = UNSUSPECTED
        if remaining := Suspicion.of(marks, factor):
            left[frame_id] = remaining
    return left
