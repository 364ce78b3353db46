"""The edges that one date's imagery shows, and how well they bear out an outline."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.filters import blur, blur_reach, erode
from terrablink.imagery.pixels import Pixels


@dataclass(frozen=True)
class EdgeParams:
    """Lengths are in radii of a group's typical thing."""

    detail: float = 1 / 14
    min_detail_px: float = 0.7
    """The imagery is blurred by the larger of these."""
    surroundings: float = 2.0
    """An edge is measured against the mean gradient within about this distance."""
    wall_reach: float = 1.0
    date_reach: float = 3.0
    """The walls' angle is averaged over the first of these, and their straightness on each date over the second."""
    crossing: float = 0.5
    """So much of the gradient along a wall counts against the gradient across it."""
    max_strength: float = 2.0
    """One glaring stretch must not carry a whole outline."""


PARAMS = EdgeParams()


class Edges(NamedTuple):
    """The structure tensor, as planes in which the mean gradient nearby is 1.

    With a gradient written as a complex number g, `energy` is the sum of |g|² over the bands, and `bearing` that of g².
    """

    energy: Array
    bearing: Array

    @classmethod
    def measure(cls, pixels: Pixels, radius_px: float) -> "Edges":
        """There are none near masked pixels."""
        sigma = max(PARAMS.min_detail_px, PARAMS.detail * radius_px)
        xx, yy, xy = np.zeros((3, *pixels.state.shape), np.float32)
        for band in pixels.values:
            smooth = blur((np.sign(band) * np.sqrt(abs(band))).astype(np.float32), sigma)
            across, down = cv2.Sobel(smooth, -1, 1, 0, ksize=1), cv2.Sobel(smooth, -1, 0, 1, ksize=1)
            xx += across * across
            yy += down * down
            xy += across * down
        seen = erode(pixels.clear, blur_reach(sigma))
        usual = _blur_far(np.sqrt(xx + yy) * seen, PARAMS.surroundings * radius_px)
        weight = seen / np.maximum(usual * usual, np.float32(1e-12))
        return cls((xx + yy) * weight, (xx - yy + 2j * xy) * weight)

    @classmethod
    def blank(cls, shape: tuple[int, ...]) -> "Edges":
        return cls(np.zeros(shape, np.float32), np.zeros(shape, np.complex64))

    def support(self, normal: Array | complex) -> Array:
        """For a wall through each pixel, from 0 to `max_strength`. Its normal is a complex number of length 1."""
        lead = (self.bearing * np.conj(normal) ** 2).real
        across, along = (np.sqrt(np.maximum(self.energy + sign * lead, 0) / 2) for sign in (1, -1))
        return np.clip(across - PARAMS.crossing * along, 0, PARAMS.max_strength)

    def support_regions(self, labels: Array) -> Array:
        """The mean support along each label's outline."""
        mask = labels > 0
        smooth = blur(mask.astype(np.float32), 1.5)
        rim = mask & ~erode(mask, 1)
        slope = cv2.Sobel(smooth, -1, 1, 0)[rim] + 1j * cv2.Sobel(smooth, -1, 0, 1)[rim]
        support = Edges(self.energy[rim], self.bearing[rim]).support(np.exp(1j * np.angle(slope)))
        count = labels.max() + 1
        return np.bincount(labels[rim], support, count) / np.maximum(np.bincount(labels[rim], minlength=count), 1)


class Walls(NamedTuple):
    """The edges of whichever date has the straighter ones at each place, since a thing may have come or gone."""

    edges: Edges
    turns: Array
    """Complex. Its angle is four times that of the walls near each pixel, and its length their straightness."""

    @classmethod
    def find(cls, before: Edges, after: Edges, mapped: Array, radius_px: float) -> "Walls":
        turns = [_average_turns(edges, PARAMS.wall_reach * radius_px) for edges in (before, after)]
        went = _blur_far((abs(turns[0]) - abs(turns[1])) * mapped, PARAMS.date_reach * radius_px) > 0
        edges = Edges(*(np.where(went, *planes) for planes in zip(before, after, strict=True)))
        return cls(edges, np.where(went, *turns))


def _average_turns(edges: Edges, sigma: float) -> Array:
    length = np.maximum(abs(edges.bearing), np.float32(1e-12))
    turns = edges.bearing**2 / (length * np.sqrt(length))
    return _blur_far(turns[..., None].view(np.float32), sigma).view(np.complex64)[..., 0]


def _blur_far(plane: Array, sigma: float) -> Array:
    """On a copy so coarse that the time does not grow with `sigma`."""
    size = np.maximum(np.round(np.divide(plane.shape[1::-1], max(sigma / 3, 1))), 1).astype(int)
    coarse = blur(cv2.resize(plane, size, interpolation=cv2.INTER_AREA), min(sigma, 3))
    return cv2.resize(coarse, plane.shape[1::-1], interpolation=cv2.INTER_LINEAR)
