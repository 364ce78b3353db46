"""From two overviews, compared pixel by pixel, to connected regions of one kind of change and their edges."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.change.large.radiometric_fit import Matching, RadiometricFit, Samples, fit_radiometry
from terrablink.imagery.filters import Detail, blur_masked, dilate, erode

BLUR_PX = 1.5
"""The blur of an overview at full resolution. It calms speckle and a pixel of misregistration."""

COARSE_BLUR_PX = 0.8
"""The blur of a coarser overview, whose pixels are means already."""

MAX_SAMPLES = 4000
"""Pixels that a fit rests on. They fix a median to 2% of the spread."""

PIXELS_PER_SAMPLE = 8
"""After the blur, closer samples would repeat each other."""

DETAIL_SIDE_PX = 256
"""Detail is compared on a grid of about this side, as only its average over wide ground is used."""


@dataclass(frozen=True)
class Departures:
    before: Array
    """(planes, rows, cols), blurred."""
    after: Array
    valid: Array
    factor: int
    matching: Matching
    balance: RadiometricFit
    departure: Array
    """(planes, rows, cols) from the balance, and zero where not valid."""
    ordinary: Array
    """(planes, m) departures of ordinary ground."""
    texture: Array
    """As `Detail.texture`, for every `texture_step`th row and column."""
    texture_step: int

    @classmethod
    def of(cls, before: Array, after: Array, valid: Array, factor: int) -> "Departures":
        rows, cols = spread_over(valid)
        matching = Matching.of(values_at(before, rows, cols), values_at(after, rows, cols))
        blur_px = BLUR_PX if factor == 1 else COARSE_BLUR_PX
        before, after = (blur_masked(date, valid, blur_px) for date in matching.matched(before, after))
        step = max(1, round(np.sqrt(valid.size) / DETAIL_SIDE_PX))
        detail = Detail.of(before[:, ::step, ::step], after[:, ::step, ::step], valid[::step, ::step])

        row_col = _full_resolution(np.stack([rows, cols]), factor)
        likeness = detail.likeness[rows // step, cols // step]
        samples = Samples(values_at(before, rows, cols), values_at(after, rows, cols), row_col, likeness)
        balance, ordinary = fit_radiometry(samples)

        all_rows, all_cols = (_full_resolution(np.arange(side), factor) for side in valid.shape)
        departure = balance.departure(before, after, all_rows[:, None], all_cols)
        departure *= valid
        return cls(before, after, valid, factor, matching, balance, departure, ordinary, detail.texture, step)


def spread_over(mask: Array) -> tuple[Array, Array]:
    """The rows and columns of a sample of a mask's pixels. Golden-ratio steps fall in line with no grid."""
    inside = np.flatnonzero(mask)
    count = min(MAX_SAMPLES, -(-len(inside) // PIXELS_PER_SAMPLE))
    places = np.arange(count) * (np.sqrt(5) - 1) / 2 % 1
    return np.divmod(inside[np.sort(places * len(inside)).astype(np.intp)], mask.shape[1])


def values_at(planes: Array, rows: Array, cols: Array) -> Array:
    """(planes, n), with each plane contiguous, which makes sums along it several times faster."""
    return np.stack([plane[rows, cols] for plane in planes])


def _full_resolution(index: Array, factor: int) -> Array:
    return (index * factor + (factor - 1) / 2).astype(np.float32)


SIGMA_PER_MEDIAN = 1.4826
"""A normal variable's standard deviation over the median of its size."""

TRIALS = 32
"""Departures tried as the first guess. A kind that holds a tenth of the energy is then all but sure of one."""

ROUNDS = 6
"""Rounds of moving a guess to the mean of its members. It hardly moves after that."""

MIN_SIGMAS = 2.0
"""No pixel belongs to a change unless it departs by this many times the ordinary variation."""

MIN_VARIATION = 0.01
"""No two dates agree to better than 1%. Without this floor, rounding would stand out in equal images."""

CUT = 0.5
"""A pixel belongs to a change from this share of its level: it is then nearer to the change than to none."""


class Kind(NamedTuple):
    direction: Array
    """(planes,) unit vector of the departure."""
    level: float
    """The mean departure along it."""
    variation: float
    """The robust standard deviation of ordinary ground along it."""

    @classmethod
    def of(cls, mean: Array, ordinary: Array) -> "Kind":
        """From a change's (planes,) mean departure and the (planes, m) departures of ordinary ground."""
        level = float(np.linalg.norm(mean))
        direction = (mean / level).astype(np.float32)
        variation = SIGMA_PER_MEDIAN * float(np.median(abs(direction @ ordinary)))
        return cls(direction, level, max(variation, MIN_VARIATION))

    @property
    def threshold(self) -> float:
        return max(CUT * self.level, MIN_SIGMAS * self.variation)


def strongest_kind(departures: Array, ordinary: Array) -> Kind:
    """The centre c that maximises the sum of max(|d|^2 - |d - c|^2, 0) over (planes, n) departures d.

    This is two-means with one mean held at no change, so unlike Otsu's threshold it needs no balance of the classes.
    """
    energy = np.cumsum(np.square(departures).sum(axis=0), dtype=float)
    guesses = departures[:, np.searchsorted(energy, (np.arange(TRIALS) + 0.5) / TRIALS * energy[-1])]
    explained = 2 * guesses.T @ departures - np.square(guesses).sum(axis=0)[:, None]
    centre = guesses[:, np.maximum(explained, 0).sum(axis=1).argmax()]
    for _ in range(ROUNDS):
        members = centre @ departures > CUT * (centre @ centre)
        centre = departures[:, members].mean(axis=1)
    return Kind.of(centre, ordinary)


Slices = tuple[slice, slice]

MIN_PIECE_PX = 12
"""Smaller pieces are no larger than the blur that made them."""

MIN_PART = 0.005
"""A part has at least this share of its event's main piece. A smaller speck is more likely its own change."""

MIN_PART_LEVEL = 0.6
"""A part departs by at least this share of what the main piece does. Fainter ones only just passed the threshold."""

REACH = 0.7
"""A piece joins an event across a gap of up to this many times the side of a square of the event's area."""

SAME_KIND_COSINE = 0.8
"""Parts depart in directions within 37 degrees: water over crops and over soil do, water and a burn do not."""


@dataclass(frozen=True)
class Components:
    labels: Array
    """(rows, cols) each pixel's piece. Piece 0 is the background, and is empty in the other fields."""
    area_px: Array
    """(pieces,)"""
    starts: Array
    """(pieces, 2) the row and column at which each piece's box starts."""
    stops: Array
    mean: Array
    """(pieces, planes) mean departure."""

    @classmethod
    def of(cls, mask: Array, departure: Array) -> "Components":
        count, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=8)
        inside = np.flatnonzero(mask)
        owners = labels.take(inside).astype(np.intp)
        sums = np.stack([np.bincount(owners, plane.take(inside), count) for plane in departure], axis=1)
        area_px = stats[:, cv2.CC_STAT_AREA].copy()
        area_px[0] = 0
        starts = stats[:, [cv2.CC_STAT_TOP, cv2.CC_STAT_LEFT]]
        stops = starts + stats[:, [cv2.CC_STAT_HEIGHT, cv2.CC_STAT_WIDTH]]
        return cls(labels, area_px, starts, stops, sums / np.maximum(area_px, 1)[:, None])

    def events(self, least_px: float) -> Iterator[Array]:
        """The numbers of each event's pieces, main one first. Events come in order of their main piece's strength."""
        level = np.linalg.norm(self.mean, axis=1)
        free = self.area_px >= MIN_PIECE_PX
        mains = np.flatnonzero(free & (self.area_px >= least_px))
        for main in mains[np.argsort(-self.area_px[mains] * level[mains] ** 2)]:
            if free[main]:
                alike = self.mean @ self.mean[main] >= SAME_KIND_COSINE * level * level[main]
                alike &= level >= MIN_PART_LEVEL * level[main]
                sizeable = self.area_px >= MIN_PART * self.area_px[main]
                free[main] = False
                parts = self._gathered(main, np.flatnonzero(free & alike & sizeable))
                free[parts] = False
                yield parts

    def _gathered(self, main: int, others: Array) -> Array:
        """`main`, and those of `others` that a chain of short gaps joins to it."""
        parts = newest = np.array([main])
        gap_px = np.full(len(others), np.inf)
        while len(newest) and len(others):
            gap_px = np.minimum(gap_px, self._gaps_px(others, newest).min(axis=1))
            near = gap_px <= REACH * np.sqrt(self.area_px[parts].sum())
            newest, others, gap_px = others[near], others[~near], gap_px[~near]
            parts = np.concatenate([parts, newest])
        return parts

    def _gaps_px(self, these: Array, those: Array) -> Array:
        """(these, those) distances between boxes."""
        ahead = self.starts[these, None] - self.stops[those]
        behind = self.starts[those] - self.stops[these, None]
        return np.linalg.norm(np.maximum(np.maximum(ahead, behind), 0), axis=2)

    def box(self, parts: Array, margin_px: int) -> Slices:
        top, left = np.maximum(self.starts[parts].min(axis=0) - margin_px, 0).tolist()
        bottom, right = np.minimum(self.stops[parts].max(axis=0) + margin_px, self.labels.shape).tolist()
        return slice(top, bottom), slice(left, right)

    def mask(self, parts: Array, box: Slices) -> Array:
        chosen = np.zeros(len(self.area_px), bool)
        chosen[parts] = True
        return chosen.take(self.labels[box])


DOUBT_OVERVIEW_PX = 2
"""The overview's edge may be this far off, through its blur. Farther from that edge, the overview is believed."""

CLEAR_SIGMAS = 2.5
"""Pixels are blurred until the threshold is this many times their noise, so that under 1% fall on the wrong side."""

BLURS_PX = (0.5, 2.0)
"""A blur below the first changes nothing and is left out. One above the second would lose more than it mends."""


@dataclass(frozen=True, eq=False)
class EdgeRule:
    """A pixel near the overview's edge has changed if direction . departure > threshold."""

    matching: Matching
    balance: RadiometricFit
    direction: Array
    threshold: float
    factor: int

    @property
    def margin_px(self) -> int:
        """How far a window should reach beyond the pixels that are wanted from it."""
        return DOUBT_OVERVIEW_PX * self.factor + round(2.5 * BLURS_PX[1])

    def refined(self, before: Array, after: Array, valid: Array, *, coarse: Array, origin: tuple[int, int]) -> Array:
        """The (rows, cols) mask of the change in a full-resolution window of (planes, rows, cols) dates.

        `coarse` is the overview's mask repeated onto the window, whose first pixel has the row and column `origin`.
        """
        doubt_px = DOUBT_OVERVIEW_PX * self.factor
        sure = erode(coarse, doubt_px)
        doubtful = dilate(coarse, doubt_px) & ~sure & valid
        if not doubtful.any():
            return coarse & valid
        score = self._score(before, after, valid, origin)
        blur_px = self._blur_px(score, doubtful)
        if blur_px >= BLURS_PX[0]:
            score = blur_masked(score[None], valid, blur_px)[0]
        return sure & valid | doubtful & (score > self.threshold)

    def _score(self, before: Array, after: Array, valid: Array, origin: tuple[int, int]) -> Array:
        rows = np.arange(valid.shape[0], dtype=np.float32) + origin[0]
        cols = np.arange(valid.shape[1], dtype=np.float32) + origin[1]
        before, after = self.matching.matched(np.where(valid, before, 0), np.where(valid, after, 0))
        return np.tensordot(self.direction, self.balance.departure(before, after, rows[:, None], cols), 1)

    def _blur_px(self, score: Array, where: Array) -> float:
        """A Gaussian blur of sigma divides white noise by 2 sqrt(pi) sigma. Steps between neighbours show the noise."""
        steps = np.diff(score, axis=1)[where[:, 1:] & where[:, :-1]]
        noise = SIGMA_PER_MEDIAN * float(np.median(abs(steps))) / np.sqrt(2) if steps.size else 0.0
        return min(CLEAR_SIGMAS * noise / self.threshold / (2 * np.sqrt(np.pi)), BLURS_PX[1])
