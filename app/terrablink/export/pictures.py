"""The imagery in colour and with the map's north up, for people to look at."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

import cv2
import numpy as np
from affine import Affine

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.formats.text import parse_colour
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.clear_dates import find_clear_dates
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.masks import NODATA
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.raster.datasets import DatasetPool
from terrablink.imagery.reader import Reader
from terrablink.project import MapTile, Site, SiteMaps
from terrablink.view.style import ColourMapper, Style, choose_bands

BLANK_GREY = 228

_PREVIEW_PX = 512
_STARK_ENOUGH = 0.8  # as a share of the best contrast
_CASING_SHADE = 0.45


@dataclass(frozen=True)
class PictureFrame:
    """A picture's size, and where the grid lies on it."""

    width: int
    height: int
    from_grid: Affine
    box: Box
    """The part of the grid that it shows."""

    @classmethod
    def of(cls, grid: Grid, box: Box, longest_px: int) -> "PictureFrame":
        """With square pixels and the map's north up, whichever way the grid's rows run."""
        turn = np.diag([1, -1]) @ grid.ground_matrix()
        extent = abs(turn) @ box.shape[::-1]
        zoom = longest_px / extent.max()
        width, height = np.maximum(np.round(zoom * extent), 1).astype(int).tolist()
        (a, b), (d, e) = (zoom * turn).tolist()
        centred = Affine.translation(-(box.left + box.right) / 2, -(box.top + box.bottom) / 2)
        return cls(width, height, Affine(a, b, width / 2, d, e, height / 2) @ centred, box)

    def make_square(self) -> "PictureFrame":
        """Made as wide as it is high, about the same centre."""
        side = max(self.width, self.height)
        moved = Affine.translation((side - self.width) / 2, (side - self.height) / 2) @ self.from_grid
        corners = np.array([~moved @ corner for corner in ((0, 0), (side, 0), (0, side), (side, side))])
        (left, top), (right, bottom) = np.floor(corners.min(axis=0)), np.ceil(corners.max(axis=0))
        return PictureFrame(side, side, moved, Box(int(top), int(left), int(bottom), int(right)))

    @property
    def zoom(self) -> float:
        """Its pixels to one of the grid's."""
        return abs(self.from_grid.determinant) ** 0.5

    @property
    def level(self) -> int:
        """The coarsest at which the grid is still about as fine as the picture."""
        return max(0, round(-np.log2(self.zoom)))

    @property
    def level_box(self) -> Box:
        return self.box.coarsen(2**self.level)

    def warp(self, values: Array, beyond: int, interpolation: int = cv2.INTER_NEAREST) -> Array:
        """The values of `level_box` on the picture's pixels."""
        box = self.level_box
        to_grid = Affine.scale(2**self.level) @ Affine.translation(box.left + 0.5, box.top + 0.5)
        matrix = np.reshape((Affine.translation(-0.5, -0.5) @ self.from_grid @ to_grid)[:6], (2, 3))
        size = self.width, self.height
        warped = cv2.warpAffine(values, matrix, size, flags=interpolation, borderMode=cv2.BORDER_REPLICATE)
        covered = cv2.warpAffine(np.ones(box.shape, np.uint8), matrix, size, flags=cv2.INTER_NEAREST)
        warped[covered == 0] = beyond
        return warped

    def read_map(self, maps: SiteMaps) -> MapTile:
        """The map on the box that `warp` takes."""
        return maps.read(self.level, self.level_box)


class ColourImagery:
    """Pictures of a survey's dates in natural colour, as the view first shows them."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._colour_mapper = ColourMapper(reader)
        self._previews: dict[Acquisition, Pixels] = {}
        self._preview_level = max(0, int(np.ceil(np.log2(max(reader.grid.box.shape) / _PREVIEW_PX))))
        self._preview_box = reader.grid.coarsen(2**self._preview_level).box

    def render(self, acquisition: Acquisition, frame: PictureFrame) -> Array:
        """(rows, columns, 3) uint8, red first."""
        pixels = self._read(acquisition, frame.level_box, frame.level)
        colours = self._colour_mapper.to_colours(acquisition, pixels, Style())
        colours[pixels.state == NODATA] = BLANK_GREY
        return frame.warp(colours, BLANK_GREY, cv2.INTER_CUBIC)

    def choose_later_acquisition(self, acquisitions: Sequence[Acquisition], maps: SiteMaps | None) -> Acquisition:
        """The latest clear one of some dates. With `maps`, it also shows the mapped ground about as well as any.

        The very last is often under cloud or snow, or leafless, so that a clearing looks like the forest.
        """
        survey = self.reader.survey
        index_of = survey.index_of
        indexes = [index_of[acquisition.id] for acquisition in acquisitions]
        clear = [survey.acquisitions[at] for at in find_clear_dates(self.reader, indexes, any_sun=maps is not None)]
        if maps is None or len(clear) == 1:
            return clear[-1]
        mapped = maps.read(self._preview_level, self._preview_box).group.max(axis=0) > 0
        contrasts = {acquisition: _contrast(self._preview(acquisition), mapped) for acquisition in clear}
        least = _STARK_ENOUGH * max(contrasts.values())
        return next(acquisition for acquisition in reversed(clear) if contrasts[acquisition] >= least)

    def _preview(self, acquisition: Acquisition) -> Pixels:
        """The whole of a date, small."""
        if acquisition not in self._previews:
            self._previews[acquisition] = self._read(acquisition, self._preview_box, self._preview_level)
        return self._previews[acquisition]

    def _read(self, acquisition: Acquisition, box: Box, level: int) -> Pixels:
        return self.reader.read_bands(acquisition, choose_bands(acquisition, Style()), box, level)


def _contrast(pixels: Pixels, mapped: Array) -> float:
    """How far the mapped ground's colour lies from the rest's, in standard deviations of the rest."""
    inside, outside = (pixels.values[:, pixels.clear & where] for where in (mapped, ~mapped))
    if not (inside.size and outside.size and (spread := np.linalg.norm(outside.std(axis=1)))):
        return 0.0
    return float(np.linalg.norm(inside.mean(axis=1) - outside.mean(axis=1)) / spread)


def can_read_imagery(site: Site) -> bool:
    """Neither a missing file nor an expired token may keep a site's findings from being reported."""
    if site.missing_imagery():
        return False
    addresses = (next(acquisition.addresses()) for acquisition in site.survey.acquisitions)
    try:
        with closing(DatasetPool()) as datasets:
            for address in (one for one in addresses if one.remote):
                with datasets.open(address):
                    pass
    except Error:
        return False
    return True


@contextmanager
def open_pictures(site: Site) -> Iterator[ColourImagery]:
    site.require_imagery()
    use_quality = site.settings.cloud_masks
    with Reader(site.survey, site.suspected_clouds(), site.overview_file, use_quality=use_quality) as reader:
        yield ColourImagery(reader)


def paint(picture: Array, where: Array, colour: str, fill_opacity: float, line_px: int) -> None:
    """Tint some pixels, and draw a line round the outside of them, so that even a speck shows."""
    rgb = np.array(parse_colour(colour))
    lined, cased = _dilate_round(where, line_px), _dilate_round(where, line_px + 1)
    picture[where] = picture[where] * (1 - fill_opacity) + rgb * fill_opacity
    picture[cased & ~lined] = picture[cased & ~lined] * _CASING_SHADE
    picture[lined & ~where] = rgb


def _dilate_round(where: Array, by_px: int) -> Array:
    pen = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * by_px + 1,) * 2)
    return cv2.dilate(where.view(np.uint8), pen) > 0
