"""Matching a window of ground by its edges, and refusing a match that chance or a few objects could give."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.coregistration.params import PARAMS, MatchCriteria
from terrablink.imagery.filters import blur, erode
from terrablink.imagery.grid import Box
from terrablink.imagery.pixels import Pixels

_MAX_BANDS = 6
_MASK_MARGIN_PX = 3  # so near a mask, the filters would find the mask's own edge
_MIN_ENERGY = 1e-6  # a cell with less edge energy has no texture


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


def measure_edges(pixels: Pixels) -> EdgeStrength:
    """The root of the gradient's magnitude over a few standardised bands, less its local mean."""
    clear = pixels.clear
    energy = np.zeros(clear.shape, np.float32)
    mask = None if clear.all() else clear.view(np.uint8)
    for plane in pixels.values[:: math.ceil(len(pixels.values) / _MAX_BANDS)]:
        if (spread := cv2.meanStdDev(plane, mask=mask)[1].item()) > 0:
            smooth = blur(plane, PARAMS.edge_blur_px)
            for across, down in ((1, 0), (0, 1)):
                cv2.accumulateSquare(cv2.Sobel(smooth, -1, across, down, ksize=1, scale=1 / spread), energy)
    strength = cv2.sqrt(cv2.sqrt(energy))
    square = PARAMS.band_pass_px, PARAMS.band_pass_px
    if mask is None:
        return EdgeStrength(strength - cv2.blur(strength, square), np.ones_like(strength))
    usable = erode(clear, _MASK_MARGIN_PX).astype(np.float32)
    local_mean = cv2.blur(strength * usable, square) / np.maximum(cv2.blur(usable, square), 1e-3)
    return EdgeStrength((strength - local_mean) * usable, usable)


class CorrelationPeak(NamedTuple):
    col: int
    row: int
    fraction_px: Array
    """The (column, row) of the true peak from there."""
    contrast: float
    lead: float
    """As in `MatchCriteria`."""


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

    def correlate(self, plane: Array) -> Array:
        """The correlation surface: the sum of products at each (down, across) of `plane` within the larger."""
        rows, cols = self._rows - len(plane) + 1, self._cols - plane.shape[1] + 1
        crossed = cv2.mulSpectrums(self._spectrum, self._transform(plane), 0, conjB=True)
        return cv2.idft(crossed, flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE, nonzeroRows=rows)[:rows, :cols]


def find_peak(surface: Array, valid: Array | None = None) -> CorrelationPeak | None:
    """The highest point of a correlation surface. None if it lies on the rim, and so perhaps beyond."""
    _, top, _, (col, row) = cv2.minMaxLoc(surface)
    if not (0 < row < surface.shape[0] - 1 and 0 < col < surface.shape[1] - 1):
        return None
    rest = np.ones(surface.shape, np.uint8) if valid is None else valid.astype(np.uint8)
    cv2.circle(rest, (col, row), PARAMS.peak_radius_px, (0,), cv2.FILLED)
    mean, spread = (value.item() for value in cv2.meanStdDev(surface, mask=rest))
    if spread == 0:
        return None
    height = top - mean
    runner_up = cv2.minMaxLoc(surface, rest)[1] - mean
    lines = np.array([surface[row, col - 1 : col + 2], surface[row - 1 : row + 2, col]])
    low, middle, high = np.log(np.maximum(lines.T - mean, 0.01 * height))  # the peak is near Gaussian
    fraction_px = (low - high) / (2 * np.minimum(low - 2 * middle + high, -1e-9))
    return CorrelationPeak(col, row, fraction_px, height / spread, height / max(runner_up, 1e-9 * height))


def _average_products(one: Array, other: Array) -> Array:
    """The mean of the product of two planes, in each cell."""
    rows, cols = (max(side // PARAMS.vote_cell_px, 1) for side in one.shape)
    whole_cells = np.s_[: rows * PARAMS.vote_cell_px, : cols * PARAMS.vote_cell_px]
    return cv2.resize(one[whole_cells] * other[whole_cells], (cols, rows), interpolation=cv2.INTER_AREA)


def correlate_cells(fixed: EdgeStrength, moving: EdgeStrength) -> Array:
    """The correlation of two windows of one size in each cell, or NaN unless both show most of it."""
    shared = _average_products(fixed.usable, moving.usable) > 0.5
    one, other = fixed.strength, moving.strength
    energies = np.sqrt(_average_products(one, one) * _average_products(other, other))
    return np.where(shared, _average_products(one, other) / np.maximum(energies, _MIN_ENERGY), np.nan)


def _measure_support(cells: Array) -> float:
    """How widely two windows agree, in criteria deviations of chance.

    Each cell has one vote, however strong its edges. The best cells count no more than the best of the others,
    so a few objects that moved together carry nothing.
    """
    votes = np.sort(cells[~np.isnan(cells)])
    if len(votes) < PARAMS.min_cells:
        return 0.0
    objects = min(PARAMS.max_object_cells, int(PARAMS.max_object_share * len(votes)))
    return float(np.minimum(votes, votes[-1 - objects]).sum() / (PARAMS.chance_correlation * np.sqrt(len(votes))))


def _has_island(cells: Array) -> bool:
    """Whether the cells agree all over a square that is wider than a boat."""
    agreeing = (cells > 2 * PARAMS.chance_correlation).astype(np.float32)
    shares = cv2.blur(agreeing, (PARAMS.island_cells, PARAMS.island_cells), borderType=cv2.BORDER_CONSTANT)
    return bool(shares.max() > PARAMS.island_share)


def is_match(criteria: MatchCriteria, peak: CorrelationPeak, fixed: EdgeStrength, moving: EdgeStrength) -> bool:
    if peak.contrast <= criteria.contrast or peak.lead < criteria.lead:
        return False
    rows, cols = fixed.strength.shape
    cells = correlate_cells(fixed, moving.part(Box(0, 0, rows, cols).move(peak.col, peak.row)))
    return _measure_support(cells) >= criteria.support or _has_island(cells)


def match(fixed: EdgeStrength, moving: EdgeStrength, criteria: MatchCriteria) -> Array | None:
    """(columns, rows) from `fixed` to the same ground in `moving`, which is wider by one reach all round."""
    peak = find_peak(Correlator(moving.strength).correlate(fixed.strength))
    if peak is None or not is_match(criteria, peak, fixed, moving):
        return None
    reach_px = (len(moving.strength) - len(fixed.strength)) // 2
    return np.array([peak.col, peak.row]) - reach_px + peak.fraction_px
