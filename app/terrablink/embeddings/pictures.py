"""The red, green and blue pictures that a model is shown."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.band_roles import choose_colour_bands
from terrablink.imagery.grid import Box
from terrablink.imagery.pixels import Pixels, clear_state
from terrablink.imagery.reader import Reader, mixing
from terrablink.imagery.stretch import Stretch


class Colouring(NamedTuple):
    """How a date's planes become colours. It holds for the whole scene, so a thing looks alike in every picture."""

    colours: tuple[int, ...]
    """The planes that show as red, green and blue."""
    median: Array
    """(planes,) values, which show where the ground does not."""
    stretch: Stretch

    @classmethod
    def of(cls, reader: Reader, date: int) -> "Colouring":
        observation = reader.observations[date]
        bands = reader.sample(observation.acquisition, observation.bands).values
        planes = observation.to_planes(Pixels(bands[:, None], clear_state((1, bands.shape[1])))).values[:, 0]
        plane_of_band = mixing(len(bands), len(planes)).argmax(axis=0)
        colours = tuple(int(plane_of_band[band]) for band in choose_colour_bands(observation.band_names))
        median = np.median(planes, axis=1) if planes.size else np.zeros(len(planes), np.float32)
        return cls(colours, median, Stretch.of(planes[list(colours)]))

    def paint(self, pixels: Pixels) -> Array:
        """(rows, columns, 3) uint8."""
        return self.stretch.colours(np.where(pixels.clear, pixels.values[at], self.median[at]) for at in self.colours)


class Picture(NamedTuple):
    """A box of a date, enlarged or reduced for a model."""

    box: Box
    """In the grid's pixels. It may reach beyond the grid."""
    rgb: Array
    seen: Array
    """Of each pixel of `rgb`: whether it has data that the provider did not mask."""


def read_picture(reader: Reader, date: int, box: Box, zoom: float = 1, colouring: Colouring | None = None) -> Picture:
    """`zoom` is a power of two. Below 1, the box's edges must be multiples of its inverse."""
    level = max(-round(math.log2(zoom)), 0)
    pixels = reader.read(date, box.coarsen(2**level), level, screened=False)
    rgb, seen = (colouring or Colouring.of(reader, date)).paint(pixels), pixels.clear
    if zoom > 1:
        rgb = cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        seen = seen.repeat(int(zoom), axis=0).repeat(int(zoom), axis=1)
    return Picture(box, rgb, seen)
