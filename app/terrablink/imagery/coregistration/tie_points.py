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
from terrablink.imagery.coregistration.correlation import EdgeStrength, edges_of
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.raster.stack import Stack
from terrablink.imagery.shift import Shift, across

REACH_PX = 16
PATCH_PX = 64
PATCH_REACH_PX = 8
_MIN_CLEAR_PIXELS = 600
_KNOWN_BYTES = 24 << 20  # a sample's windows


class TiePoints(NamedTuple):
    """(ties, 2) columns and rows each."""

    places_px: Array
    shifts_px: Array

    @classmethod
    def joined(cls, parts: Iterable["TiePoints"]) -> "TiePoints":
        return cls(*map(np.concatenate, zip(NO_TIES, *parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.places_px)

    def misses_px(self, shift: Shift, grid: Grid) -> Array:
        """What `shift` leaves unexplained of each."""
        return self.shifts_px - shift.at(*across(grid, *self.places_px.T))

    def distances_px(self, shift: Shift, grid: Grid) -> Array:
        return np.linalg.norm(self.misses_px(shift, grid), axis=1)


NO_TIES = TiePoints(np.empty((0, 2)), np.empty((0, 2)))


@dataclass(frozen=True)
class MatchWindow:
    """A box of both dates. The moving one has `guess` taken out, and is `REACH_PX` wider all round."""

    grid: Grid
    box: Box
    guess: Shift
    fixed: EdgeStrength
    moving: EdgeStrength

    def whole_tie(self) -> TiePoints:
        return self._tie(self.box, correlation.match(self.fixed, self.moving, correlation.ALONE))

    def patch_ties(self, patches: Iterable[Box], around_px: Sequence[int] = (0, 0)) -> TiePoints:
        """Each patch is sought within `PATCH_REACH_PX` of `around_px` from the guess."""
        return TiePoints.joined(self._patch_tie(patch.within(self.box), *around_px) for patch in patches)

    def agreement(self) -> float:
        """How well the guess lines the dates up: the sum of the cells' correlations."""
        return float(np.nansum(correlation.cell_correlations(self.fixed, self._moving_in(self.box))))

    def _patch_tie(self, patch: Box, right: int, down: int) -> TiePoints:
        if min(patch.shape) < PATCH_PX // 2:
            return NO_TIES
        fixed = self.fixed.part(patch.moved(-self.box.left, -self.box.top))
        moving = self._moving_in(patch.moved(right, down).grown(PATCH_REACH_PX))
        found_px = correlation.match(fixed, moving, correlation.AMONG_OTHERS)
        return self._tie(patch, None if found_px is None else np.add(found_px, (right, down)))

    def _moving_in(self, box: Box) -> EdgeStrength:
        return self.moving.part(box.moved(REACH_PX - self.box.left, REACH_PX - self.box.top))

    def _tie(self, box: Box, found_px: Array | None) -> TiePoints:
        if found_px is None:
            return NO_TIES
        place_px = np.array([box.middle_px])
        if not self.guess.varies:
            return TiePoints(place_px, found_px[None] + np.sum(self.guess.terms, axis=0))
        return TiePoints(place_px, found_px + self.guess.at(*across(self.grid, *(place_px + found_px).T)))


def _edges_in(stack: Stack, date: AcquisitionBands, box: Box) -> EdgeStrength | None:
    """None if the date shows next to nothing there."""
    pixels = stack.read(date.acquisition, box, date.bands)
    return edges_of(pixels) if np.count_nonzero(pixels.clear) >= _MIN_CLEAR_PIXELS else None


class KnownEdges:
    """Those of the dates that others are measured from. Every date of a series meets the same windows."""

    def __init__(self) -> None:
        self._cache: Cache[EdgeStrength | None] = Cache(_KNOWN_BYTES, size=lambda edges: edges.nbytes if edges else 0)

    def of(self, stack: Stack, date: AcquisitionBands, box: Box) -> EdgeStrength | None:
        return self._cache.get((date.acquisition.id, box), partial(_edges_in, stack, date, box))


@dataclass(frozen=True)
class DatePair:
    """A date that stays where it is, and one whose shift is sought."""

    stack: Stack
    fixed: AcquisitionBands
    moving: AcquisitionBands
    pool: ThreadPoolExecutor
    known: KnownEdges

    @property
    def grid(self) -> Grid:
        return self.stack.grid

    @property
    def most_bands(self) -> int:
        return max(len(self.fixed.bands), len(self.moving.bands))

    def window(self, box: Box, guess: Shift) -> MatchWindow | None:
        """None if either date shows next to nothing there."""
        if (fixed := self.known.of(self.stack, self.fixed, box)) is None:
            return None
        guessed = AcquisitionBands(replace(self.moving.acquisition, shift=guess), self.moving.bands)
        moving = _edges_in(self.stack, guessed, box.grown(REACH_PX))
        return moving and MatchWindow(self.grid, box, guess, fixed, moving)


_NEGLIGIBLE_PX = 0.08  # below this, resampling would blur more than it aligns
_TIES_PER_TERM = 2.5
_MAX_CONDITION = 12  # ties that crowd into a corner or onto a line say nothing of the rest of the scene
_REWEIGHTINGS = 8
_MIN_SCATTER_PX = 0.02
_WORTHWHILE_SHARE = 0.6  # of the scatter, at most, is left by a model that is worth its terms
_WORTHWHILE_GAIN_PX = 0.1
_DECIMALS = 4


class ShiftFit(NamedTuple):
    shift: Shift
    scatter_px: float
    """The median miss, made larger for the terms that were fitted."""


def _measured(terms: Array) -> Shift:
    return Shift("measured", tuple((col, row) for col, row in np.round(terms, _DECIMALS).tolist()))


def similarity(grid: Grid, pivot_px: complex, shift_px: complex, slope: complex) -> Shift:
    """The shift that is `shift_px + slope * (place - pivot_px)`, where each is column + i row."""
    half_width, half_height = grid.width / 2, grid.height / 2
    at_centre = shift_px + slope * (complex(half_width, half_height) - pivot_px)
    terms = np.array([at_centre, slope * half_width, slope * 1j * half_height])
    return _measured(np.c_[terms.real, terms.imag])


def fit_shift(ties: TiePoints, grid: Grid) -> ShiftFit:
    """A constant; or a turn and scale, a plane or a quadratic, each only if it explains the ties much better."""
    constant = np.median(ties.shifts_px, axis=0, keepdims=True)
    scatter_px = float(np.median(np.linalg.norm(ties.shifts_px - constant, axis=1)))
    best = ShiftFit(_measured(constant if np.hypot(*constant[0]) >= _NEGLIGIBLE_PX else constant[:0]), scatter_px)
    for design, as_shift in _models(ties, grid):
        if best.scatter_px <= _WORTHWHILE_GAIN_PX:
            break
        terms, scatter_px = _robust_fit(design, ties.shifts_px @ [1, 1j])
        if scatter_px < min(_WORTHWHILE_SHARE * best.scatter_px, best.scatter_px - _WORTHWHILE_GAIN_PX):
            best = ShiftFit(as_shift(terms), scatter_px)
    return best


def _models(ties: TiePoints, grid: Grid) -> Iterator[tuple[Array, Callable[[Array], Shift]]]:
    """Those that the ties can bear: each one's design matrix, and the shift that its complex terms make."""
    places = ties.places_px @ [1, 1j]
    pivot = places.mean()
    if ties.size >= _TIES_PER_TERM * 2:
        yield np.c_[np.ones(ties.size), places - pivot], lambda terms: similarity(grid, pivot, *terms)
    basis = Shift.basis(*across(grid, *ties.places_px.T))
    for count in (3, 6):
        if ties.size >= _TIES_PER_TERM * count and np.linalg.cond(basis[:, :count]) <= _MAX_CONDITION:
            yield basis[:, :count], lambda terms: _measured(np.c_[terms.real, terms.imag])


def _robust_fit(design: Array, shifts: Array) -> tuple[Array, float]:
    """Least squares with Cauchy's weights. Gives the terms and their scatter."""
    count, term_count = design.shape
    weights = np.ones(count)
    for _ in range(_REWEIGHTINGS):
        terms = np.linalg.lstsq(design * weights[:, None], shifts * weights)[0]
        misses = abs(design @ terms - shifts)
        weights = 1 / np.hypot(1, misses / (2 * np.median(misses) + _MIN_SCATTER_PX))
    return terms, float(np.median(misses) * np.sqrt(count / (count - term_count)))
