"""Relative radiometric normalisation: how two dates' values relate on unchanged ground, and the log ratio from that.

The unchanged ground is found by its detail and not by being in the majority, so a flood may cover most of the scene.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.change.large.params import PARAMS
from terrablink.change.pair import log_brightness


class PairSample(NamedTuple):
    """Both dates at some valid pixels of the overview."""

    before: Array
    """(planes, n)"""
    after: Array
    """(planes, n)"""
    row_col: Array
    """(2, n), in full-resolution pixels."""
    likeness: Array
    """(n,) the correlation of the two dates' detail around each pixel."""

    def select(self, chosen: Array) -> "PairSample":
        return PairSample(*(field.compress(chosen, axis=-1) for field in self))


@dataclass(frozen=True, eq=False)
class RadiometricFit:
    """On unchanged ground, after = gain * before + offset + haze . (row, col), plane by plane.

    A pixel's departure from that is a log ratio, since speckle, shade and moisture all multiply:

        departure = log(lifted((after - offset - haze . (row, col)) / gain)) - log(lifted(before))
        lifted(value) = max(value - black, 0) + lift
    """

    gain: Array
    offset: Array
    haze_per_px: Array
    """(planes, 2). The other fields are (planes,)."""
    black: Array
    lift: Array

    def measure_departure(self, before: Array, after: Array, rows: Array, cols: Array) -> Array:
        """(planes, ...) from two dates of that shape. `rows` and `cols` broadcast against a plane."""
        departure, log_before = np.empty(before.shape, np.float32), np.empty(before.shape[1:], np.float32)
        for index, (per_row, per_col) in enumerate(self.haze_per_px):
            plane = np.subtract(after[index], self.offset[index], out=departure[index])
            if per_row or per_col:
                plane -= per_row * rows
                plane -= per_col * cols
            plane /= self.gain[index]
            log_brightness(plane, self.black[index], self.lift[index], out=plane)
            plane -= log_brightness(before[index], self.black[index], self.lift[index], out=log_before)
        return departure


def fit_radiometry(sample: PairSample) -> tuple[RadiometricFit, Array]:
    """The fit, and the (planes, m) departures of the unchanged ground that it rests on."""
    sample = _drop_clipped(sample)
    black = np.minimum(_estimate_black(sample.before), _estimate_black(sample.after))
    lift = _choose_lift(sample.before, black)
    unchanged = _vote_for_unchanged(sample, black)
    for _ in range(PARAMS.fit_rounds):
        fit = _fit_unchanged(sample.select(unchanged), black, lift)
        departure = fit.measure_departure(sample.before, sample.after, *sample.row_col)
        size = np.linalg.norm(departure, axis=0)
        unchanged = size <= PARAMS.unchanged_reach * np.median(size[unchanged])
    return fit, departure.compress(unchanged, axis=1)


def _drop_clipped(sample: PairSample) -> PairSample:
    """Ground that is clipped to black on both dates agrees perfectly, and says nothing of the rest."""
    both = np.concatenate([sample.before, sample.after])
    height = both - both.min(axis=1, keepdims=True)
    clipped = (height <= PARAMS.clipped_within * height.mean(axis=1, keepdims=True)).all(axis=0)
    return sample if clipped.mean() > PARAMS.max_clipped else sample.select(~clipped)


def _estimate_black(values: Array) -> Array:
    """Zero is black, except in signed values such as an index, whose black is put well below the least."""
    least, mean = values.min(axis=1), values.mean(axis=1)
    signed = least < -PARAMS.lift * abs(mean)
    return np.where(signed, 2 * least - mean, 0)


def _choose_lift(values: Array, black: Array) -> Array:
    return np.maximum(PARAMS.lift * (values.mean(axis=1) - black), 1e-12)


def _vote_for_unchanged(sample: PairSample, black: Array) -> Array:
    """A mask of the pixels nearest to the commonest log ratio, where ground that kept its detail has the most votes.

    A plain median would lie in the event once that covers half of the scene.
    """
    log_before, log_after = (
        log_brightness(date, black[:, None], _choose_lift(date, black)[:, None])
        for date in (sample.before, sample.after)
    )
    ratio = log_after - log_before
    implausibility = np.square(ratio).mean(axis=0) / PARAMS.implausible_log_gain**2
    discount = np.interp(implausibility, (0, 1), (1, PARAMS.implausible_discount))
    votes = (np.maximum(sample.likeness, 0) ** PARAMS.likeness_power + PARAMS.min_vote) / discount
    distance = np.linalg.norm(ratio - _weighted_median(ratio, votes)[:, None], axis=0)
    return distance <= _weighted_median(distance, votes)


def _weighted_median(values: Array, weights: Array) -> Array:
    return np.quantile(values, 0.5, axis=-1, weights=weights, method="inverted_cdf")


def _fit_unchanged(unchanged: PairSample, black: Array, lift: Array) -> RadiometricFit:
    before, after, row_col, _ = (field.astype(float) for field in unchanged)
    haze = _fit_haze(_centre(before), _centre(after), _centre(row_col))
    after -= haze @ row_col
    tiny = 1e-6 * lift
    gain_alone = np.maximum(after.mean(axis=1) - black, tiny) / np.maximum(before.mean(axis=1) - black, tiny)
    # The ratio of spreads, unlike a regression's slope, is not flattened by noise on the first date.
    gain_with_offset = (after.std(axis=1) + tiny) / (before.std(axis=1) + tiny)
    trust = np.interp(_correlate(before, after), PARAMS.offset_correlation, (0, 1))
    gain = trust * gain_with_offset + (1 - trust) * gain_alone
    offset = after.mean(axis=1) - gain * before.mean(axis=1)
    return RadiometricFit(*(field.astype(np.float32) for field in (gain, offset, haze, black, lift)))


def _fit_haze(before: Array, after: Array, row_col: Array) -> Array:
    """(planes, 2) slopes of `after` across the scene that `before` does not explain. All three are centred."""
    to_slopes = np.linalg.pinv(row_col @ row_col.T) @ row_col
    slopes_before, slopes_after = before @ to_slopes.T, after @ to_slopes.T
    level_before, level_after = before - slopes_before @ row_col, after - slopes_after @ row_col
    gain = _regress(level_before, level_after)
    misfit = np.square(level_after - gain * level_before).sum(axis=1)
    misfit_without = np.square(after - _regress(before, after) * before).sum(axis=1)
    explains = misfit < (1 - PARAMS.haze_explains) * misfit_without
    return (slopes_after - gain * slopes_before) * explains[:, None]


def _regress(x: Array, y: Array) -> Array:
    """(planes, 1) slopes of y on x, through the origin."""
    return (x * y).sum(axis=1, keepdims=True) / (np.square(x).sum(axis=1, keepdims=True) + 1e-30)


def _correlate(x: Array, y: Array) -> Array:
    return (_centre(x) * _centre(y)).mean(axis=1) / (x.std(axis=1) * y.std(axis=1) + 1e-30)


def _centre(values: Array) -> Array:
    return values - values.mean(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class BandMatching:
    """Gives two dates of different sensors one comparable plane each. Dates with equally many planes keep them."""

    weights: tuple[Array, Array] | None
    """Of the earlier date's planes and of the later one's."""

    @classmethod
    def fit(cls, before: Array, after: Array) -> "BandMatching":
        """From (planes, n) samples: the mean of the date with fewer planes, and the other's nearest mix."""
        if len(before) == len(after):
            return cls(None)
        if len(before) < len(after):
            return cls((_weigh_evenly(before), _fit_mix(after, before.mean(axis=0))))
        return cls((_fit_mix(before, after.mean(axis=0)), _weigh_evenly(after)))

    def apply(self, before: Array, after: Array) -> tuple[Array, Array]:
        """Both (planes, rows, cols) dates with equally many planes."""
        if self.weights is None:
            return before, after
        return np.tensordot(self.weights[0], before, 1)[None], np.tensordot(self.weights[1], after, 1)[None]


def _weigh_evenly(planes: Array) -> Array:
    return np.full(len(planes), 1 / len(planes), np.float32)


def _fit_mix(planes: Array, target: Array) -> Array:
    """Least-squares weights that sum to one. Planes with negative ones are dropped, so the mix is a brightness."""
    centred = _centre(planes).astype(float)
    kept = np.arange(len(planes))
    while len(kept):
        fitted = np.linalg.lstsq(centred[kept].T, target - target.mean())[0]
        if fitted.min() > 0:
            weights = np.zeros(len(planes), np.float32)
            weights[kept] = fitted / fitted.sum()
            return weights
        kept = np.delete(kept, fitted.argmin())
    return _weigh_evenly(planes)
