"""Tie points between two dates, and the simplest smooth shift that explains them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from terrablink.arrays import Array
from terrablink.cache import Cache
from terrablink.imagery.acquisitions import AcquisitionBands
from terrablink.imagery.coregistration import correlation
from terrablink.imagery.coregistration.correlation import EdgeStrength, measure_edges
from terrablink.imagery.coregistration.params import PARAMS
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.raster.stack import Stack
from terrablink.imagery.shift import Shift, normalise_position

_EDGE_CACHE_BYTES = 24 << 20  # a sample's windows
_REWEIGHTINGS = 8
_MIN_SCATTER_PX = 0.02  # keeps the weights finite where a fit is exact
_STORED_DECIMALS = 4


class TiePoints(NamedTuple):
    """Places in the fixed date, and the shift measured at each. Both are (points, 2) columns and rows."""

    places_px: Array
    shifts_px: Array

    @classmethod
    def concatenate(cls, parts: Iterable["TiePoints"]) -> "TiePoints":
        return cls(*map(np.concatenate, zip(NO_TIE_POINTS, *parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.places_px)

    def residuals_px(self, shift: Shift, grid: Grid) -> Array:
        """(points, 2): what `shift` leaves unexplained of each."""
        return self.shifts_px - shift.at(*normalise_position(grid, *self.places_px.T))

    def distances_px(self, shift: Shift, grid: Grid) -> Array:
        """The lengths of the residuals."""
        return np.linalg.norm(self.residuals_px(shift, grid), axis=1)


NO_TIE_POINTS = TiePoints(np.empty((0, 2)), np.empty((0, 2)))


@dataclass(frozen=True)
class MatchWindow:
    """A box of both dates. The moving one has `guess` taken out, and is wider all round by the reach."""

    grid: Grid
    box: Box
    guess: Shift
    fixed: EdgeStrength
    moving: EdgeStrength

    def match_whole(self) -> TiePoints:
        """One tie point, or none."""
        return self._make_tie_point(self.box, correlation.match(self.fixed, self.moving, PARAMS.window_criteria))

    def match_patches(self, patches: Iterable[Box], around_px: Sequence[int] = (0, 0)) -> TiePoints:
        """Each patch is sought within its reach of the place that lies `around_px` from the guess."""
        return TiePoints.concatenate(self._match_patch(patch.intersect(self.box), *around_px) for patch in patches)

    def measure_agreement(self) -> float:
        """How well the guess lines the dates up: the sum of the cells' correlations."""
        return float(np.nansum(correlation.correlate_cells(self.fixed, self._moving_in(self.box))))

    def _match_patch(self, patch: Box, right: int, down: int) -> TiePoints:
        if min(patch.shape) < PARAMS.patch_px // 2:
            return NO_TIE_POINTS
        fixed = self.fixed.part(patch.move(-self.box.left, -self.box.top))
        moving = self._moving_in(patch.move(right, down).grow(PARAMS.patch_reach_px))
        found_px = correlation.match(fixed, moving, PARAMS.patch_criteria)
        return self._make_tie_point(patch, None if found_px is None else np.add(found_px, (right, down)))

    def _moving_in(self, box: Box) -> EdgeStrength:
        reach_px = PARAMS.window_reach_px
        return self.moving.part(box.move(reach_px - self.box.left, reach_px - self.box.top))

    def _make_tie_point(self, box: Box, found_px: Array | None) -> TiePoints:
        if found_px is None:
            return NO_TIE_POINTS
        # What was found lies on top of the guess, which was taken out of the moving date.
        place_px = np.array([box.middle_px])
        if not self.guess.varies:
            return TiePoints(place_px, found_px[None] + np.sum(self.guess.terms, axis=0))
        return TiePoints(place_px, found_px + self.guess.at(*normalise_position(self.grid, *(place_px + found_px).T)))


def _read_edges(stack: Stack, date: AcquisitionBands, box: Box) -> EdgeStrength | None:
    """None if the date shows next to nothing there."""
    pixels = stack.read(date.acquisition, box, date.bands)
    return measure_edges(pixels) if np.count_nonzero(pixels.clear) >= PARAMS.min_clear_pixels else None


class EdgeCache:
    """Keeps the fixed dates' edge strength, since every date of a series is matched in the same windows."""

    def __init__(self) -> None:
        self._cache: Cache[EdgeStrength | None] = Cache(
            _EDGE_CACHE_BYTES, size=lambda edges: edges.nbytes if edges else 0
        )

    def get(self, stack: Stack, date: AcquisitionBands, box: Box) -> EdgeStrength | None:
        return self._cache.get((date.acquisition.id, box), partial(_read_edges, stack, date, box))


@dataclass(frozen=True)
class DatePair:
    """A date that stays where it is, and one whose shift is sought."""

    stack: Stack
    fixed: AcquisitionBands
    moving: AcquisitionBands
    pool: ThreadPoolExecutor
    edge_cache: EdgeCache

    @property
    def grid(self) -> Grid:
        return self.stack.grid

    @property
    def max_bands(self) -> int:
        return max(len(self.fixed.bands), len(self.moving.bands))

    def read_window(self, box: Box, guess: Shift) -> MatchWindow | None:
        """None if either date shows next to nothing there."""
        if (fixed := self.edge_cache.get(self.stack, self.fixed, box)) is None:
            return None
        guessed = AcquisitionBands(replace(self.moving.acquisition, shift=guess), self.moving.bands)
        moving = _read_edges(self.stack, guessed, box.grow(PARAMS.window_reach_px))
        return moving and MatchWindow(self.grid, box, guess, fixed, moving)


class ShiftFit(NamedTuple):
    shift: Shift
    scatter_px: float
    """The median residual, corrected for the number of terms that were fitted."""


def _make_shift(terms: Array) -> Shift:
    return Shift("measured", tuple((col, row) for col, row in np.round(terms, _STORED_DECIMALS).tolist()))


def make_similarity(grid: Grid, pivot_px: complex, shift_px: complex, slope: complex) -> Shift:
    """The shift that is `shift_px + slope * (place - pivot_px)`, where each is column + i row."""
    half_width, half_height = grid.width / 2, grid.height / 2
    at_centre = shift_px + slope * (complex(half_width, half_height) - pivot_px)
    terms = np.array([at_centre, slope * half_width, slope * 1j * half_height])
    return _make_shift(np.c_[terms.real, terms.imag])


def fit_shift(ties: TiePoints, grid: Grid) -> ShiftFit:
    """A constant; or a rotation and scale, a plane or a quadratic, each only if it fits much better."""
    constant = np.median(ties.shifts_px, axis=0, keepdims=True)
    scatter_px = float(np.median(np.linalg.norm(ties.shifts_px - constant, axis=1)))
    is_negligible = np.hypot(*constant[0]) < PARAMS.negligible_shift_px
    best = ShiftFit(Shift("measured") if is_negligible else _make_shift(constant), scatter_px)
    for design, as_shift in _list_models(ties, grid):
        if best.scatter_px <= PARAMS.min_scatter_gain_px:
            break
        terms, scatter_px = _fit_robustly(design, ties.shifts_px @ [1, 1j])
        if scatter_px < min(PARAMS.max_scatter_share * best.scatter_px, best.scatter_px - PARAMS.min_scatter_gain_px):
            best = ShiftFit(as_shift(terms), scatter_px)
    return best


def _list_models(ties: TiePoints, grid: Grid) -> Iterator[tuple[Array, Callable[[Array], Shift]]]:
    """The models that there are enough tie points for: each one's design matrix, and how its terms make a shift.

    Places, shifts and terms are complex numbers, column + i row.
    """
    places = ties.places_px @ [1, 1j]
    pivot = places.mean()
    if ties.size >= PARAMS.ties_per_term * 2:
        yield np.c_[np.ones(ties.size), places - pivot], lambda terms: make_similarity(grid, pivot, *terms)
    basis = Shift.basis(*normalise_position(grid, *ties.places_px.T))
    for count in (3, 6):  # a plane, and a quadratic
        if ties.size >= PARAMS.ties_per_term * count and np.linalg.cond(basis[:, :count]) <= PARAMS.max_condition:
            yield basis[:, :count], lambda terms: _make_shift(np.c_[terms.real, terms.imag])


def _fit_robustly(design: Array, shifts: Array) -> tuple[Array, float]:
    """Least squares with Cauchy's weights. Gives the terms and their scatter."""
    count, term_count = design.shape
    weights = np.ones(count)
    for _ in range(_REWEIGHTINGS):
        terms = np.linalg.lstsq(design * weights[:, None], shifts * weights)[0]
        residuals = abs(design @ terms - shifts)
        weights = 1 / np.hypot(1, residuals / (2 * np.median(residuals) + _MIN_SCATTER_PX))
    return terms, float(np.median(residuals) * np.sqrt(count / (count - term_count)))
