"""The default detector: the ratio p(x) p(y) / p(x,y), estimated in five views of the pair.

No one Gaussian describes a landscape. So each view has a distribution of its own, and the logs of their ratios are
added, as if they were independent evidence. All views but `detail` are by cell.

    spectrum   All bands.
    contrast   Log bands less their surroundings, which is blind to shade and season.
    spot       Bands less their surroundings, under light tails. It keeps what is faint and tiny.
    detail     One band's finest detail, by pixel.
    texture    That band's local standard deviation.
"""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.change.detectors import hacd
from terrablink.change.detectors.detector import Detector, PixelScore, View
from terrablink.change.detectors.gaussian import Joint
from terrablink.change.pair import Radiometry, log_brightness
from terrablink.imagery.filters import blur
from terrablink.imagery.grid import CELL
from terrablink.imagery.pixels import block_mean, halve

# Below 1, a pixel that has become unlike the whole scene counts for a little more than one that was.
_Y_WEIGHT = 0.85
_SURROUNDINGS_BLUR = 1.8  # in squares of two cells
_DETAIL_BLUR_CELLS = 1.1
_TEXTURE_BLUR_CELLS = 0.6


def _fit_t(nu: float, samples: Array, x_planes: int) -> PixelScore:
    """The ratio under a multivariate t with `nu` degrees of freedom."""
    return Joint.fit(samples, x_planes).heavy_ratio(nu, _Y_WEIGHT)


_SPECTRUM = View(partial(_fit_t, 10), weight=1.1, pooling_cells=0.9)
_CONTRAST = View(partial(_fit_t, 10), weight=1.0, pooling_cells=0.9)
_SPOT = View(hacd.fit_gaussian, weight=0.5, pooling_cells=0.5, rooted=True)
_DETAIL = View(partial(_fit_t, 3.5), weight=1.1, pooling_cells=0.9, one_plane=True)
_TEXTURE = View(partial(_fit_t, 10), weight=0.7, pooling_cells=0.9, one_plane=True)


def _make_planes(x: Array, y: Array, dates: tuple[Radiometry, Radiometry]) -> Iterator[Array]:
    """The views one at a time, so that each is scored while it is still in the processor's cache."""
    spectrum = _spectrum(x, y)
    yield spectrum
    yield _contrast(spectrum, dates)
    yield _spot(spectrum)
    structure = x[dates[0].structure], y[dates[1].structure]
    cell_means = spectrum[dates[0].structure], spectrum[len(x) + dates[1].structure]
    yield _detail(structure, cell_means)
    yield _texture(structure, cell_means)


def _spectrum(x: Array, y: Array) -> Array:
    rows, cols = x.shape[1] // CELL, x.shape[2] // CELL
    spectrum = np.empty((len(x) + len(y), rows, cols), np.float32)
    for plane, out in zip([*x, *y], spectrum, strict=True):
        halve(plane, out)
    return spectrum


def _contrast(spectrum: Array, dates: tuple[Radiometry, Radiometry]) -> Array:
    darks, lifts = np.r_[dates[0].dark, dates[1].dark], np.r_[dates[0].lift, dates[1].lift]
    contrast = np.empty_like(spectrum)
    for plane, dark, lift, out in zip(spectrum, darks, lifts, contrast, strict=True):
        log_brightness(plane, dark, lift, out)
        out -= _surroundings(out)
    return contrast


def _spot(spectrum: Array) -> Array:
    spot = np.empty_like(spectrum)
    for plane, out in zip(spectrum, spot, strict=True):
        np.subtract(plane, _surroundings(plane), out=out)
    return spot


def _surroundings(plane: Array) -> Array:
    """A blur of about 4 cells, done on a coarser copy."""
    return cv2.resize(blur(block_mean(plane, 2), _SURROUNDINGS_BLUR), plane.shape[::-1])


def _detail(structure: tuple[Array, Array], cell_means: tuple[Array, Array]) -> Array:
    detail = np.empty((2, *structure[0].shape), np.float32)
    for plane, means, out in zip(structure, cell_means, detail, strict=True):
        smooth = cv2.resize(blur(means, _DETAIL_BLUR_CELLS), plane.shape[::-1], dst=out)
        np.subtract(plane, smooth, out=out)
    return detail


def _texture(structure: tuple[Array, Array], cell_means: tuple[Array, Array]) -> Array:
    texture = np.empty((2, *cell_means[0].shape), np.float32)
    for plane, means, out in zip(structure, cell_means, texture, strict=True):
        deviation = cv2.resize(means, plane.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        deviation -= plane
        variance = block_mean(np.square(deviation, out=deviation), CELL)
        np.sqrt(blur(variance, _TEXTURE_BLUR_CELLS), out=out)
    return texture


DETECTOR = Detector(
    (_SPECTRUM, _CONTRAST, _SPOT, _DETAIL, _TEXTURE),
    _make_planes,
    "Unusual change",
    "The usual choice. It weighs five views of the ground together.",
)
