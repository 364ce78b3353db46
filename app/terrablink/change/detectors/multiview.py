"""The default detector.

No one Gaussian describes a landscape, so the ratio is estimated in five views and their logs
are added, as if they were independent evidence. A view is both dates' planes, x above y.
"""

from collections.abc import Sequence
from functools import cache, partial
from typing import Generic, NamedTuple, TypeVar

import cv2
import numpy as np

from terrablink import kernels
from terrablink.arrays import Array
from terrablink.change.detectors import hacd
from terrablink.change.detectors.detector import Detector, Fit, PixelScore, Term, View
from terrablink.change.detectors.gaussian import Distances, Joint
from terrablink.change.pair import Radiometry
from terrablink.imagery.filters import blur, blur_reach
from terrablink.imagery.grid import CELL
from terrablink.imagery.pixels import block_mean

# Below 1, a pixel that has become unlike the whole scene counts for a little more than one that was.
_Y_WEIGHT = 0.85
_SURROUNDINGS_BLUR = 1.8  # in squares of two cells
_DETAIL_BLUR_CELLS = 1.1
_TEXTURE_BLUR_CELLS = 0.6
_POOLING_CELLS = 0.9
_MAX_REACH = 4  # of a blur, in the compiled pass

Item = TypeVar("Item")


class _Five(NamedTuple, Generic[Item]):
    spectrum: Item
    """All bands."""
    contrast: Item
    """Log bands less their surroundings: blind to shade and season."""
    detail: Item
    """One band's finest detail, at full resolution."""
    texture: Item
    """That band's local spread."""
    spot: Item
    """Bands less their surroundings, under light tails: it keeps the faint and tiny."""


def _fit_t(nu: float, samples: Array, x_planes: int) -> PixelScore:
    return Joint.fit(samples, x_planes).heavy_ratio(nu, _Y_WEIGHT)


def _t(nu: float) -> Fit:
    """Under a multivariate t with `nu` degrees of freedom."""
    return partial(_fit_t, nu)


_VIEWS = _Five(
    spectrum=View(_t(10), weight=1.1, pooling_cells=_POOLING_CELLS),
    contrast=View(_t(10), weight=1.0, pooling_cells=_POOLING_CELLS),
    detail=View(_t(3.5), weight=1.1, pooling_cells=_POOLING_CELLS, one_plane=True),
    texture=View(_t(10), weight=0.7, pooling_cells=_POOLING_CELLS, one_plane=True),
    spot=View(hacd.fit_gaussian, weight=0.5, pooling_cells=0.5, rooted=True),
)


def _less_surroundings(plane: Array, out: Array) -> None:
    """High-pass at about 4 cells, with the wide blur done on a coarser copy."""
    kernels.less_enlarged(plane, blur(block_mean(plane, 2), _SURROUNDINGS_BLUR), out)


def _fill_date(values: Array, date: Radiometry, out: _Five[Array]) -> None:
    """Write one date's planes of every view, a band at a time, while it is in the processor's cache."""
    for at, (plane, cells) in enumerate(zip(values, out.spectrum, strict=True)):
        cv2.resize(plane, cells.shape[::-1], dst=cells, interpolation=cv2.INTER_AREA)
        _less_surroundings(cells, out.spot[at])
        date.plane_logarithm(at, cells, out.contrast[at])
        _less_surroundings(out.contrast[at], out.contrast[at])
    structure, variance = values[date.structure], out.texture[0]
    kernels.less_enlarged(structure, blur(out.spectrum[date.structure], _DETAIL_BLUR_CELLS), out.detail[0])
    kernels.cell_variance(structure, variance)
    cv2.sqrt(blur(variance, _TEXTURE_BLUR_CELLS), dst=out.texture[0])


def _planes(x: Array, y: Array, dates: tuple[Radiometry, Radiometry]) -> list[Array]:
    pixels = x.shape[1:]
    cells = pixels[0] // CELL, pixels[1] // CELL
    bands = (len(x) + len(y), *cells)
    shapes = _Five(spectrum=bands, contrast=bands, detail=(2, *pixels), texture=(2, *cells), spot=bands)
    planes = [np.empty(shape, np.float32) for shape in shapes]
    halves = [np.split(both, [1 if view.one_plane else len(x)]) for view, both in zip(_VIEWS, planes, strict=True)]
    for side, values in enumerate((x, y)):
        _fill_date(values, dates[side], _Five(*(half[side] for half in halves)))
    return planes


@cache
def _blur_weights() -> Array:
    """Of each blur in the order that the compiled pass takes them, from the middle outwards."""
    sigmas = _SURROUNDINGS_BLUR, _DETAIL_BLUR_CELLS, _TEXTURE_BLUR_CELLS, _POOLING_CELLS, _VIEWS.spot.pooling_cells
    weights = np.zeros((len(sigmas), _MAX_REACH + 1), np.float32)
    for its, sigma in zip(weights, sigmas, strict=True):
        reach = blur_reach(sigma)
        its[: reach + 1] = cv2.getGaussianKernel(2 * reach + 1, sigma)[reach:, 0]
    return weights


def _in_one_pass(x: Array, y: Array, dates: tuple[Radiometry, Radiometry], terms: Sequence[Term]) -> Array:
    """A blur is linear, so the four views that are pooled alike are added first and blurred once."""
    assert kernels.five_views
    spot = _Five(*terms).spot
    lifts, ratios = [], list[Array]()
    for term in terms:
        assert isinstance(term.score, Distances)
        lifts.append(term.score.lift)
        ratios += term.score.arrays(1 if term is spot else term.gain)
    offset = -sum(term.gain * term.centre for term in terms)
    numbers = dates[0].structure, dates[1].structure, spot.origin, spot.gain, offset, *lifts
    logarithms = np.concatenate([np.c_[date.dark, date.lift] for date in dates], dtype=np.float32)
    score = np.empty((x.shape[1] // CELL, x.shape[2] // CELL), np.float32)
    kernels.five_views(*numbers, x, y, logarithms, _blur_weights(), *ratios, score)
    return score


DETECTOR = Detector(tuple(_VIEWS), _planes, _in_one_pass if kernels.five_views else None)
