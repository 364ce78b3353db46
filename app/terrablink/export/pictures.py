"""The imagery in colour and with the map's north up, for people to look at."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

import cv2
import numpy as np
from affine import Affine

from terrablink.arrays import Array
from terrablink.imagery import band_roles
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.clouds.cloud_mask import as_holes
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.masks import NODATA
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.raster.overviews import Overviews
from terrablink.imagery.raster.stack import Stack
from terrablink.imagery.stretch import Stretch
from terrablink.project import Maps, MapTile, Project, overview_file

BLANK_GREY = 228

_GLANCE_PX = 512
_MAX_TRIED = 24  # of the latest dates, in search of a clear one
_CLEAR_ENOUGH = 0.97  # as a share of the clearest's clear ground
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

    def squared(self) -> "PictureFrame":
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
        factor, box = 2**self.level, self.box
        return Box(box.top // factor, box.left // factor, -(-box.bottom // factor), -(-box.right // factor))

    def laid(self, values: Array, beyond: int, interpolation: int = cv2.INTER_NEAREST) -> Array:
        """The values of `level_box` on the picture's pixels."""
        box = self.level_box
        to_grid = Affine.scale(2**self.level) @ Affine.translation(box.left + 0.5, box.top + 0.5)
        matrix = np.reshape((Affine.translation(-0.5, -0.5) @ self.from_grid @ to_grid)[:6], (2, 3))
        size = self.width, self.height
        laid = cv2.warpAffine(values, matrix, size, flags=interpolation, borderMode=cv2.BORDER_REPLICATE)
        covered = cv2.warpAffine(np.ones(box.shape, np.uint8), matrix, size, flags=cv2.INTER_NEAREST)
        laid[covered == 0] = beyond
        return laid

    def piece(self, maps: Maps) -> MapTile:
        """The map on the box that `laid` takes."""
        return maps.piece(self.level, self.level_box)


class ColourImagery:
    def __init__(self, project: Project, stack: Stack, overviews: Overviews) -> None:
        self._grid, self._stack, self._overviews = project.survey.grid, stack, overviews
        self._suspected_clouds = project.suspected_clouds()
        self._glances: dict[Acquisition, Pixels] = {}
        self._glance_level = max(0, int(np.ceil(np.log2(max(self._grid.box.shape) / _GLANCE_PX))))
        self._glance_box = self._grid.coarser(2**self._glance_level).box

    def picture(self, acquisition: Acquisition, sheet: PictureFrame) -> Array:
        """(rows, columns, 3) uint8, red first."""
        glance, pixels = self._glance(acquisition), self._read(acquisition, sheet.level_box, sheet.level)
        colours = Stretch.of(glance.values[:, glance.clear]).colours(pixels.values)
        if colours.ndim == 2:
            colours = cv2.cvtColor(colours, cv2.COLOR_GRAY2RGB)
        colours[pixels.state == NODATA] = BLANK_GREY
        return sheet.laid(colours, BLANK_GREY, cv2.INTER_CUBIC)

    def later_acquisition(self, acquisitions: Sequence[Acquisition], maps: Maps | None) -> Acquisition:
        """Of the last dates, the latest that is about as clear as any, and shows the mapped ground about as well.

        The very last is often under cloud or snow, or leafless, so that a clearing looks like the forest.
        """
        glances = {acquisition: self._glance(acquisition) for acquisition in acquisitions[-_MAX_TRIED:]}
        most_clear = max(glance.clear.sum() for glance in glances.values())
        clear = [
            acquisition for acquisition, glance in glances.items() if glance.clear.sum() >= _CLEAR_ENOUGH * most_clear
        ]
        if maps is None or len(clear) == 1:
            return clear[-1]
        mapped = maps.piece(self._glance_level, self._glance_box).group.max(axis=0) > 0
        contrasts = {acquisition: _contrast(glances[acquisition], mapped) for acquisition in clear}
        return [
            acquisition for acquisition in clear if contrasts[acquisition] >= _STARK_ENOUGH * max(contrasts.values())
        ][-1]

    def _glance(self, acquisition: Acquisition) -> Pixels:
        """The whole of a date, small, with suspected cloud masked."""
        if acquisition not in self._glances:
            box, level = self._glance_box, self._glance_level
            pixels = self._read(acquisition, box, level)
            self._glances[acquisition] = as_holes(pixels, self._suspected_clouds.get(acquisition.id), box, 2**level)
        return self._glances[acquisition]

    def _read(self, acquisition: Acquisition, box: Box, level: int) -> Pixels:
        return self._overviews.read(
            self._stack, acquisition, box, band_roles.colour_bands(acquisition.band_names), level
        )


def _contrast(pixels: Pixels, mapped: Array) -> float:
    """How far the mapped ground's colour lies from the rest's, in standard deviations of the rest."""
    inside, outside = (pixels.values[:, pixels.clear & where] for where in (mapped, ~mapped))
    if not (inside.size and outside.size and (spread := np.linalg.norm(outside.std(axis=1)))):
        return 0.0
    return float(np.linalg.norm(inside.mean(axis=1) - outside.mean(axis=1)) / spread)


@contextmanager
def pictures_of(project: Project) -> Iterator[ColourImagery]:
    project.require_imagery()
    grid = project.survey.grid
    with Stack(grid) as stack, closing(Overviews(grid, overview_file(project.path))) as overviews:
        yield ColourImagery(project, stack, overviews)


def paint(picture: Array, where: Array, colour: str, fill_opacity: float, line_px: int) -> None:
    """Tint some pixels, and draw a line round the outside of them, so that even a speck shows."""
    rgb = np.array(list(bytes.fromhex(colour[1:])))
    lined, cased = _grown(where, line_px), _grown(where, line_px + 1)
    picture[where] = picture[where] * (1 - fill_opacity) + rgb * fill_opacity
    picture[cased & ~lined] = picture[cased & ~lined] * _CASING_SHADE
    picture[lined & ~where] = rgb


def _grown(where: Array, by_px: int) -> Array:
    pen = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * by_px + 1,) * 2)
    return cv2.dilate(where.view(np.uint8), pen) > 0
