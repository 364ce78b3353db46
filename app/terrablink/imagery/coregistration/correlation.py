"""Matching a window of ground by its edges, and refusing a match that chance or a few objects could give."""

from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.grid import Box
from terrablink.imagery.pixels import Pixels

MAX_BANDS = 6
MARGIN_PX = 3
"""So near a mask, the filters would find the mask's own edge."""

_BAND_PASS_PX = (13, 13)


class EdgeStrength(NamedTuple):
    """Band-passed edge strength, which seasons and sensors agree on better than on brightness."""

    strength: Array
    """0 where it is not usable."""
    usable: Array
    """1.0 or 0.0."""

    @property
    def nbytes(self) -> int:
        return self.strength.nbytes + self.usable.nbytes

    def part(self, box: Box) -> "EdgeStrength":
        inside = np.s_[box.top : box.bottom, box.left : box.right]
        return EdgeStrength(self.strength[inside], self.usable[inside])


def edges_of(pixels: Pixels) -> EdgeStrength:
    clear = pixels.clear
    energy = np.zeros(clear.shape, np.float32)
    mask = None if clear.all() else clear.view(np.uint8)
    for plane in pixels.values[:: -(-len(pixels.values) // MAX_BANDS)]:
        if (spread := cv2.meanStdDev(plane, mask=mask)[1].item()) > 0:
            smooth = cv2.GaussianBlur(plane, (5, 5), 0.7)
            for across, down in ((1, 0), (0, 1)):
                cv2.accumulateSquare(cv2.Sobel(smooth, -1, across, down, ksize=1, scale=1 / spread), energy)
    strength = cv2.sqrt(cv2.sqrt(energy))
    if mask is None:
        return EdgeStrength(strength - cv2.blur(strength, _BAND_PASS_PX), np.ones_like(strength))
    usable = cv2.erode(mask, np.ones((2 * MARGIN_PX + 1,) * 2, np.uint8)).astype(np.float32)
    local = cv2.blur(strength * usable, _BAND_PASS_PX) / np.maximum(cv2.blur(usable, _BAND_PASS_PX), 1e-3)
    return EdgeStrength((strength - local) * usable, usable)


_SUMMIT_PX = 3  # what lies nearer than this to a peak is part of it
_CELL_PX = 16
_CHANCE_CORRELATION = 0.125  # its standard deviation in a cell, between unrelated ground
_MIN_CELLS = 6
_MAX_OBJECT_CELLS = 32  # what half a dozen boats and their wakes cover
_MAX_OBJECT_SHARE = 0.25
_ISLAND_CELLS = 4
_ISLAND_SHARE = 0.8
_FLAT = 1e-6  # a cell with less edge energy than this has no texture


class Standard(NamedTuple):
    """What a match must show."""

    contrast: float
    """Of the peak, in standard deviations of the rest of the correlation surface."""
    lead: float
    """The peak over the next highest."""
    support: float


ALONE = Standard(contrast=5.5, lead=1.2, support=4.0)
"""For a match that may be the only evidence."""
AMONG_OTHERS = Standard(contrast=3.5, lead=1.3, support=2.5)
"""For a small patch, which counts only if its neighbours agree."""


class CorrelationPeak(NamedTuple):
    col: int
    row: int
    fraction_px: Array
    contrast: float
    lead: float


class Correlator:
    """Correlates planes with one that is larger, at every shift that keeps them inside it.

    In single precision this takes half the time of OpenCV's `matchTemplate`.
    """

    def __init__(self, larger: Array) -> None:
        self._rows, self._cols = larger.shape
        self._spectrum = self._transform(larger)

    def _transform(self, plane: Array) -> Array:
        padded = np.zeros((cv2.getOptimalDFTSize(self._rows), cv2.getOptimalDFTSize(self._cols)), np.float32)
        padded[: len(plane), : plane.shape[1]] = plane
        return cv2.dft(padded, nonzeroRows=len(plane))

    def surface(self, plane: Array) -> Array:
        rows, cols = self._rows - len(plane) + 1, self._cols - plane.shape[1] + 1
        crossed = cv2.mulSpectrums(self._spectrum, self._transform(plane), 0, conjB=True)
        return cv2.idft(crossed, flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE, nonzeroRows=rows)[:rows, :cols]


def peak_of(surface: Array, valid: Array | None = None) -> CorrelationPeak | None:
    """None if it lies on the rim, and so perhaps beyond."""
    _, top, _, (col, row) = cv2.minMaxLoc(surface)
    if not (0 < row < surface.shape[0] - 1 and 0 < col < surface.shape[1] - 1):
        return None
    rest = np.ones(surface.shape, np.uint8) if valid is None else valid.astype(np.uint8)
    cv2.circle(rest, (col, row), _SUMMIT_PX, (0,), cv2.FILLED)
    mean, spread = (value.item() for value in cv2.meanStdDev(surface, mask=rest))
    if spread == 0:
        return None
    height = top - mean
    runner_up = cv2.minMaxLoc(surface, rest)[1] - mean
    lines = np.array([surface[row, col - 1 : col + 2], surface[row - 1 : row + 2, col]])
    low, middle, high = np.log(np.maximum(lines.T - mean, 0.01 * height))  # the peak is near Gaussian
    fraction_px = (low - high) / (2 * np.minimum(low - 2 * middle + high, -1e-9))
    return CorrelationPeak(col, row, fraction_px, height / spread, height / max(runner_up, 1e-9 * height))


def _cell_means(one: Array, other: Array) -> Array:
    """Of the product of two planes."""
    rows, cols = (max(side // _CELL_PX, 1) for side in one.shape)
    whole_cells = np.s_[: rows * _CELL_PX, : cols * _CELL_PX]
    return cv2.resize(one[whole_cells] * other[whole_cells], (cols, rows), interpolation=cv2.INTER_AREA)


def cell_correlations(fixed: EdgeStrength, moving: EdgeStrength) -> Array:
    """Of two windows of one size, in each cell; NaN unless both show most of it."""
    shared = _cell_means(fixed.usable, moving.usable) > 0.5
    one, other = fixed.strength, moving.strength
    energies = np.sqrt(_cell_means(one, one) * _cell_means(other, other))
    return np.where(shared, _cell_means(one, other) / np.maximum(energies, _FLAT), np.nan)


def _support(cells: Array) -> float:
    """How widely two windows agree, in standard deviations of chance.

    Each cell has one vote, however strong its edges. The best cells count no more than the best of the others,
    so a few objects that moved together carry nothing.
    """
    votes = np.sort(cells[~np.isnan(cells)])
    if len(votes) < _MIN_CELLS:
        return 0.0
    objects = min(_MAX_OBJECT_CELLS, int(_MAX_OBJECT_SHARE * len(votes)))
    return float(np.minimum(votes, votes[-1 - objects]).sum() / (_CHANCE_CORRELATION * np.sqrt(len(votes))))


def _has_island(cells: Array) -> bool:
    """Whether the cells agree all over a square that is wider than a boat."""
    agreeing = (cells > 2 * _CHANCE_CORRELATION).astype(np.float32)
    shares = cv2.blur(agreeing, (_ISLAND_CELLS, _ISLAND_CELLS), borderType=cv2.BORDER_CONSTANT)
    return bool(shares.max() > _ISLAND_SHARE)


def meets(standard: Standard, peak: CorrelationPeak, fixed: EdgeStrength, moving: EdgeStrength) -> bool:
    if peak.contrast <= standard.contrast or peak.lead < standard.lead:
        return False
    rows, cols = fixed.strength.shape
    cells = cell_correlations(fixed, moving.part(Box(0, 0, rows, cols).moved(peak.col, peak.row)))
    return _support(cells) >= standard.support or _has_island(cells)


def match(fixed: EdgeStrength, moving: EdgeStrength, standard: Standard) -> Array | None:
    """(columns, rows) from `fixed` to the same ground in `moving`, which is wider by one reach all round."""
    peak = peak_of(Correlator(moving.strength).surface(fixed.strength))
    if peak is None or not meets(standard, peak, fixed, moving):
        return None
    reach_px = (len(moving.strength) - len(fixed.strength)) // 2
    return np.array([peak.col, peak.row]) - reach_px + peak.fraction_px
