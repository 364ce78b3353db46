"""The tiles that the segmenting model encodes for the Outline tool, their scale, and the cache that holds them."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.cache import Cache
from terrablink.change.settings import Settings
from terrablink.cores import core_count
from terrablink.embeddings.pictures import Colouring, read_picture
from terrablink.embeddings.segmenter import Encoding, Segmenter
from terrablink.imagery.grid import Box
from terrablink.imagery.reader import Reader
from terrablink.ui.models.view_source import ViewSource

MAX_BYTES = 200_000_000

_READER_BYTES = 16 << 20
_MAX_COLOURINGS = 64


@dataclass(frozen=True)
class ScaleParams:
    """A zoom is how many of the model's pixels stand for one of the grid's. It is a power of two."""

    model_pixel_m: float = 0.35
    """Houses are outlined best from 0.25 to 0.5 m."""
    min_zoom: float = 1 / 16
    max_zoom: float = 8
    max_per_screen_px: float = 3
    """Of the model's pixels. What is too small to click needs none, and so a few tiles cover any view."""
    screen_px_per_guessed: float = 2.5
    """Without a pixel size, the imagery is enlarged once the view is so much larger still."""
    sizes_px: tuple[float, float] = (24, 110)
    """In the model's pixels, the roots of the areas that it outlines well."""
    overlap: float = 0.25
    """Of neighbouring tiles, so that every place lies well inside one."""


PARAMS = ScaleParams()


class SiteImagery(NamedTuple):
    """What a worker needs to read a site."""

    source: ViewSource
    settings: Settings
    pixel_size_m: float | None

    @classmethod
    def of(cls, source: ViewSource) -> "SiteImagery":
        assert source.site
        grid = source.survey.grid
        return cls(source, source.site.settings, grid.pixel_size if grid.geod else source.site.pixel_size)

    @property
    def box(self) -> Box:
        return self.source.survey.grid.box

    def choose_zoom(self, view_zoom: float, usual_size_px: float | None) -> float:
        """From the size of a pixel. If that is unknown, from the view's zoom and the size of what has been kept."""
        if self.pixel_size_m:
            doublings = round(math.log2(self.pixel_size_m / PARAMS.model_pixel_m))
        else:
            doublings = max(math.floor(math.log2(view_zoom / PARAMS.screen_px_per_guessed)), 0)
            if usual_size_px:
                least, most = (math.log2(size_px / usual_size_px) for size_px in PARAMS.sizes_px)
                doublings = min(max(doublings, math.ceil(least)), math.floor(most))
        doublings = min(doublings, math.floor(math.log2(view_zoom * PARAMS.max_per_screen_px)))
        return min(max(2.0**doublings, PARAMS.min_zoom), PARAMS.max_zoom)

    def open(self) -> Reader:
        source, settings = self.source, self.settings
        return Reader(
            source.survey,
            source.suspected_clouds,
            source.overview_file,
            bands=settings.bands,
            use_quality=settings.cloud_masks,
            cache_bytes=_READER_BYTES,
        )


class Place(NamedTuple):
    """A column and row at a site, with the dates and the zoom at which the model is to look there."""

    imagery: SiteImagery
    pixel: Array
    dates: tuple[int, ...]
    zoom: float


class EncodedTile(NamedTuple):
    """The key of an encoding."""

    imagery: SiteImagery
    date: int
    box: Box
    zoom: float


class Encodings:
    """A segmenting model with the tiles that it has encoded last. Any thread may call it."""

    def __init__(self, segmenter: Segmenter) -> None:
        self.segmenter = segmenter
        self._kept: Cache[Encoding] = Cache(MAX_BYTES)
        self._colourings: Cache[Colouring] = Cache.counting(_MAX_COLOURINGS)
        self._tile_bytes = 1

    @property
    def capacity(self) -> int:
        """How many tiles fit. It is known once one has been encoded."""
        return MAX_BYTES // self._tile_bytes

    def measure_stride_px(self, zoom: float) -> int:
        return round(self.segmenter.side_px / zoom * (1 - PARAMS.overlap))

    def find_tiles(self, place: Place) -> list[EncodedTile]:
        """For each of its dates, the tile in which a place lies most centrally."""
        side_px, stride_px = round(self.segmenter.side_px / place.zoom), self.measure_stride_px(place.zoom)
        read_px = math.ceil(1 / place.zoom)  # a reduced tile starts on a pixel of the level that it is read from
        corner = []
        for position, length in zip(place.pixel[::-1], place.imagery.box.shape, strict=True):
            last = math.ceil(max(length - side_px, 0) / read_px) * read_px
            starts = np.array([*range(0, last, stride_px), last])
            corner.append(int(starts[abs(starts + side_px / 2 - position).argmin()]))
        box = Box(0, 0, side_px, side_px).move(corner[1], corner[0])
        return [EncodedTile(place.imagery, date, box, place.zoom) for date in place.dates]

    def holds(self, tile: EncodedTile) -> bool:
        """Asking counts as a use, so that the tile stays."""
        return self._kept.peek(tile) is not None

    def get(self, tile: EncodedTile) -> Encoding:
        """It takes seconds, unless the tile is held."""
        return self._kept.get(tile, partial(self._encode, tile))

    def clear(self) -> None:
        self._kept.clear()
        self._colourings.clear()

    def _encode(self, tile: EncodedTile) -> Encoding:
        with tile.imagery.open() as reader:
            colouring = self._colourings.get((tile.imagery, tile.date), partial(Colouring.of, reader, tile.date))
            picture = read_picture(reader, tile.date, tile.box, tile.zoom, colouring)
        with self.segmenter.limit_threads(max(core_count() - 1, 1)):  # one core stays for the window and for clicks
            encoding = self.segmenter.encode_picture(picture)
        self._tile_bytes = encoding.nbytes
        return encoding
