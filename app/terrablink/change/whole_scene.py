"""Overviews of the whole scene, on which cloud and large changes are found, so that no tile cuts them."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from terrablink.cache import Cache
from terrablink.change.channels import MAX_PLANES
from terrablink.change.source import Source
from terrablink.imagery.acquisitions import AcquisitionBands
from terrablink.imagery.grid import Box
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.raster import overviews
from terrablink.imagery.raster.stack import Stack

_MAX_PIXELS = 2_100_000
_MAX_VALUES = 16_000_000
_IN_USE = 5  # the overviews of the dates that a series works on at one time
_MIN_KEPT_BYTES, _MAX_KEPT_BYTES = 64 << 20, 130 << 20  # the most is two of the largest
_PART_PX, _HYPERSPECTRAL_PART_PX = 1024, 256  # of the grid, read at a time


class WholeScene:
    def __init__(self, stack: Stack, stored: overviews.Overviews, pool: ThreadPoolExecutor, bands: int) -> None:
        self.stack, self.stored, self.pool = stack, stored, pool
        self._part_px = _PART_PX if bands <= MAX_PLANES else _HYPERSPECTRAL_PART_PX
        most_pixels = min(_MAX_PIXELS, _MAX_VALUES // min(bands, MAX_PLANES))
        self.level = 0
        while stack.grid.width * stack.grid.height > most_pixels * 4**self.level:
            self.level += 1
        self.factor: int = 2**self.level
        self.box = stack.grid.coarser(self.factor).box
        overview_bytes = math.prod(self.box.shape) * (4 * min(bands, MAX_PLANES) + 1)
        self._cache: Cache[Pixels] = Cache(min(max(_IN_USE * overview_bytes, _MIN_KEPT_BYTES), _MAX_KEPT_BYTES))
        self._arriving: dict[AcquisitionBands, dict[Box, Pixels]] = {}
        """The parts of overviews that scoring has left."""
        self._given_out = set[str]()
        self._stores = max(stack.grid.box.shape) > overviews.WORTHWHILE_PX

    @property
    def costly(self) -> bool:
        """Whether an overview takes a decoding of its own, unless scoring the date has left one."""
        return self.level >= overviews.LEVEL

    def overview(self, source: Source) -> Pixels:
        return self._cache.get(source.date, partial(self._read, source))

    def glance(self, source: Source) -> tuple[Pixels, int]:
        """The overview, or the stored one if that is coarser; and its factor."""
        if self.costly or not self._stores:
            return self.overview(source), self.factor
        box = self.stack.grid.coarser(overviews.FACTOR).box
        return self._planes(source, overviews.LEVEL, box), overviews.FACTOR

    def _planes(self, source: Source, level: int, box: Box) -> Pixels:
        return source.as_planes(self.stored.read(self.stack, source.date.acquisition, box, source.date.bands, level))

    def unmade(self, dates: Sequence[AcquisitionBands]) -> frozenset[str]:
        """The ids of those whose overviews the caller is to `keep`. No date is given out twice."""
        if not self._stores:
            return frozenset()
        unmade = frozenset(date.acquisition.id for date in dates) - self._given_out
        self._given_out |= unmade
        return unmade

    def start_date(self) -> None:
        self._arriving.clear()

    def keep(self, source: Source, box: Box, coarse: Pixels) -> None:
        """Store what scoring a box of the grid has left. Holding it too spares reading it back."""
        self.stored.put(source.date.acquisition, source.date.bands, _coarser(box, overviews.FACTOR, coarse), coarse)
        if not self.costly or box.top % self.factor or box.left % self.factor or source.date in self._cache:
            return
        planes = source.as_planes(coarse.shrunk(self.factor // overviews.FACTOR))
        self._arriving.setdefault(source.date, {})[_coarser(box, self.factor, planes)] = planes

    def _read(self, source: Source) -> Pixels:
        parts = self._arriving.pop(source.date, {})
        arrived = sum(pixels.state.size for pixels in parts.values()) == math.prod(self.box.shape)
        if not arrived or self.stack.has_overviews(source.date.acquisition):
            boxes = [part.within(self.box) for part in self.box.cells(max(self._part_px // self.factor, 1))]
            parts = dict(zip(boxes, self.pool.map(partial(self._planes, source, self.level), boxes), strict=True))
        whole = Pixels.unfilled(min(len(source.date.bands), MAX_PLANES), self.box.shape)
        for part, pixels in parts.items():
            whole.paste(pixels, part, self.box)
        return whole


def _coarser(box: Box, factor: int, pixels: Pixels) -> Box:
    top, left, (rows, cols) = box.top // factor, box.left // factor, pixels.state.shape
    return Box(top, left, top + rows, left + cols)
