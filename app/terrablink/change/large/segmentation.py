"""From two overviews to regions of change: the log ratio, its kinds, their connected patches, and exact edges."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.change.large.params import PARAMS
from terrablink.change.large.radiometric_fit import BandMatching, PairSample, RadiometricFit, fit_radiometry
from terrablink.imagery.filters import blur_masked, blur_reach, dilate, erode

Slices = tuple[slice, slice]

SIGMA_PER_MEDIAN = 1.4826
"""A normal variable's standard deviation over the median of its size."""

# These bound the work, and hardly alter the result.
_MAX_SAMPLES = 4000  # they fix a median to 2% of the spread
_PIXELS_PER_SAMPLE = 8  # after the blur, closer samples would repeat each other
_DETAIL_SIDE_PX = 256  # only the average of detail over wide ground is used
_GUESSES = 32
_MIN_PATCH_PX = 12


@dataclass(frozen=True)
class LogRatio:
    """Two overviews, and how far each pixel departs from what the difference in light alone would have made it."""

    before: Array
    """(planes, rows, cols), blurred."""
    after: Array
    valid: Array
    sample: Array
    """(2, n) rows and columns, spread over the valid pixels."""
    factor: int
    matching: BandMatching
    fit: RadiometricFit
    departure: Array
    """(planes, rows, cols), and zero where not valid."""
    unchanged: Array
    """(planes, m) departures of unchanged ground."""
    detail: "Detail"


def compute_log_ratio(before: Array, after: Array, valid: Array, factor: int) -> LogRatio:
    """Of two (planes, rows, cols) overviews, whose pixels are `factor` pixels of the grid a side."""
    pixels = sample_pixels(valid)
    matching = BandMatching.fit(read_pixels(before, pixels), read_pixels(after, pixels))
    blur_px = PARAMS.blur_px if factor == 1 else PARAMS.coarse_blur_px
    before, after = (blur_masked(date, valid, blur_px) for date in matching.apply(before, after))
    detail = _compare_detail(before, after, valid)

    row_col, likeness = _to_full_resolution(pixels, factor), detail.likeness[*pixels // detail.step]
    sample = PairSample(read_pixels(before, pixels), read_pixels(after, pixels), row_col, likeness)
    fit, unchanged = fit_radiometry(sample)

    rows, cols = (_to_full_resolution(np.arange(side), factor) for side in valid.shape)
    departure = fit.measure_departure(before, after, rows[:, None], cols)
    departure *= valid
    return LogRatio(before, after, valid, pixels, factor, matching, fit, departure, unchanged, detail)


def sample_pixels(mask: Array) -> Array:
    """(2, n) rows and columns, spread over a mask. Golden-ratio steps fall in line with no grid."""
    inside = np.flatnonzero(mask)
    count = min(_MAX_SAMPLES, -(-len(inside) // _PIXELS_PER_SAMPLE))
    places = np.arange(count) * (np.sqrt(5) - 1) / 2 % 1
    return np.stack(np.divmod(inside[np.sort(places * len(inside)).astype(np.intp)], mask.shape[1]))


def read_pixels(planes: Array, row_col: Array) -> Array:
    """(planes, n), with each plane contiguous, which makes sums along it several times faster."""
    return np.stack([plane[*row_col] for plane in planes])


def _to_full_resolution(index: Array, factor: int) -> Array:
    return (index * factor + (factor - 1) / 2).astype(np.float32)


class Detail(NamedTuple):
    """The fine detail of two dates' brightness, around every `step`th row and column."""

    likeness: Array
    """The correlation of the dates' detail."""
    texture: Array
    """The amount of detail on the date that has more, where that date's whole scene has 1."""
    step: int

    def median_at(self, plane: Array, row_col: Array) -> float:
        """Of `likeness` or `texture`, over (2, n) pixels of the overview."""
        return float(np.median(plane[*row_col // self.step]))


def _compare_detail(before: Array, after: Array, valid: Array) -> Detail:
    step = max(1, round(np.sqrt(valid.size) / _DETAIL_SIDE_PX))
    x, y = (_high_pass(date[:, ::step, ::step], valid[::step, ::step]) for date in (before, after))
    window = (PARAMS.detail_window_px, PARAMS.detail_window_px)
    amount_x, amount_y = (np.sqrt(abs(cv2.blur(fine * fine, window))) for fine in (x, y))
    likeness = cv2.blur(x * y, window) / (amount_x * amount_y + np.float32(1e-6))
    return Detail(likeness, np.maximum(amount_x, amount_y), step)


def _high_pass(planes: Array, valid: Array) -> Array:
    """Brightness less its blur, with a root mean square of 1."""
    brightness = planes.mean(axis=0, keepdims=True)
    fine = np.where(valid, (brightness - blur_masked(brightness, valid, PARAMS.detail_sigma_px))[0], 0)
    spread = np.sqrt(np.square(fine).sum() / max(np.count_nonzero(valid), 1))
    return fine / np.float32(spread + 1e-20)


class ChangeKind(NamedTuple):
    """One way to depart, such as becoming water."""

    direction: Array
    """(planes,) unit vector of the departure."""
    level: float
    """The mean departure along it."""

    @classmethod
    def of(cls, mean_departure: Array) -> "ChangeKind":
        level = float(np.linalg.norm(mean_departure))
        return cls((mean_departure / level).astype(np.float32), level)

    @property
    def threshold(self) -> float:
        """Beyond half the level, a pixel is nearer to this change than to none."""
        return self.level / 2

    def project(self, departure: Array) -> Array:
        """How far each of some (planes, ...) departures goes in this direction."""
        return np.einsum("p,p...->...", self.direction, departure)


def find_strongest_kind(departures: Array) -> ChangeKind:
    """Of some (planes, n) departures d, the one c that maximises the sum of max(|d|^2 - |d - c|^2, 0).

    This is two-means with one mean held at no change, so unlike Otsu's threshold it needs no balance of the classes.
    """
    energy = np.cumsum(np.square(departures).sum(axis=0), dtype=float)
    guesses = departures[:, np.searchsorted(energy, (np.arange(_GUESSES) + 0.5) / _GUESSES * energy[-1])]
    explained = 2 * guesses.T @ departures - np.square(guesses).sum(axis=0)[:, None]
    return ChangeKind.of(guesses[:, np.maximum(explained, 0).sum(axis=1).argmax()])


@dataclass(frozen=True)
class Components:
    """The connected patches of a mask."""

    labels: Array
    """(rows, cols) each pixel's patch. Patch 0 is the background, and is empty in the other fields."""
    area_px: Array
    """(patches,)"""
    starts: Array
    """(patches, 2) the row and column at which each patch's box starts."""
    stops: Array
    mean_departure: Array
    """(patches, planes)"""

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

    def group_into_events(self) -> Iterator[Array]:
        """The numbers of each event's patches, main one first. Events come in order of their main patch's energy."""
        level = np.linalg.norm(self.mean_departure, axis=1)
        free = self.area_px >= _MIN_PATCH_PX
        mains = np.flatnonzero(self.area_px >= PARAMS.min_area_px)
        for main in mains[np.argsort(-self.area_px[mains] * level[mains] ** 2)]:
            if free[main]:
                free[main] = False
                strong = level >= PARAMS.min_part_level * level[main]
                sizeable = self.area_px >= PARAMS.min_part_area * self.area_px[main]
                parts = self._chain(main, np.flatnonzero(free & strong & sizeable))
                free[parts] = False
                yield parts

    def _chain(self, main: int, others: Array) -> Array:
        """`main`, and those of `others` that a chain of short gaps joins to it."""
        parts = newest = np.array([main])
        gap_px = np.full(len(others), np.inf)
        while len(newest) and len(others):
            gap_px = np.minimum(gap_px, self._measure_gaps_px(others, newest).min(axis=1))
            near = gap_px <= PARAMS.gap * np.sqrt(self.area_px[parts].sum())
            newest, others, gap_px = others[near], others[~near], gap_px[~near]
            parts = np.concatenate([parts, newest])
        return parts

    def _measure_gaps_px(self, these: Array, those: Array) -> Array:
        """(these, those) distances between boxes."""
        down, across = (
            np.maximum(starts[these, None] - stops[those], starts[those] - stops[these, None]).clip(min=0)
            for starts, stops in zip(self.starts.T, self.stops.T, strict=True)
        )
        return np.sqrt(down**2 + across**2)

    def cut_out(self, parts: Array, margin_px: int) -> tuple[Slices, Array]:
        """The box around some patches, and their mask within it."""
        top, left = np.maximum(self.starts[parts].min(axis=0) - margin_px, 0).tolist()
        bottom, right = np.minimum(self.stops[parts].max(axis=0) + margin_px, self.labels.shape).tolist()
        box = slice(top, bottom), slice(left, right)
        chosen = np.zeros(len(self.area_px), bool)
        chosen[parts] = True
        return box, chosen.take(self.labels[box])


@dataclass(frozen=True, eq=False)
class EdgeRule:
    """Classes the full-resolution pixels near an overview's edge, by the threshold that drew that edge."""

    matching: BandMatching
    fit: RadiometricFit
    kind: ChangeKind
    factor: int

    @property
    def margin_px(self) -> int:
        """How far a window should reach beyond the pixels that are wanted from it."""
        return PARAMS.edge_doubt_px * self.factor + blur_reach(PARAMS.edge_blurs_px[1])

    def refine(self, before: Array, after: Array, valid: Array, *, coarse: Array, origin: tuple[int, int]) -> Array:
        """The (rows, cols) mask of the change in a full-resolution window of (planes, rows, cols) dates.

        `coarse` is the overview's mask repeated onto the window, whose first pixel has the row and column `origin`.
        """
        doubt_px = PARAMS.edge_doubt_px * self.factor
        sure = erode(coarse, doubt_px)
        doubtful = dilate(coarse, doubt_px) & ~sure & valid
        if not doubtful.any():
            return coarse & valid
        score = self._score(before, after, valid, origin)
        blur_px = self._choose_blur_px(score, doubtful)
        if blur_px >= PARAMS.edge_blurs_px[0]:
            score = blur_masked(score[None], valid, blur_px)[0]
        return (sure & valid) | (doubtful & (score > self.kind.threshold))

    def _score(self, before: Array, after: Array, valid: Array, origin: tuple[int, int]) -> Array:
        rows = np.arange(valid.shape[0], dtype=np.float32) + origin[0]
        cols = np.arange(valid.shape[1], dtype=np.float32) + origin[1]
        before, after = self.matching.apply(np.where(valid, before, 0), np.where(valid, after, 0))
        return self.kind.project(self.fit.measure_departure(before, after, rows[:, None], cols))

    def _choose_blur_px(self, score: Array, where: Array) -> float:
        """A Gaussian blur of sigma divides white noise by 2 sqrt(pi) sigma. Steps between neighbours show the noise."""
        steps = np.diff(score, axis=1)[where[:, 1:] & where[:, :-1]]
        noise = SIGMA_PER_MEDIAN * float(np.median(abs(steps))) / np.sqrt(2) if steps.size else 0.0
        return min(PARAMS.edge_sigmas * noise / self.kind.threshold / (2 * np.sqrt(np.pi)), PARAMS.edge_blurs_px[1])
