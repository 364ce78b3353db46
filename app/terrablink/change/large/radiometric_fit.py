"""How two dates' values relate on unchanged ground, and how far each pixel departs from that."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.change.pair import log_brightness


@dataclass(frozen=True, eq=False)
class Matching:
    """The weights of each date's planes. There are none if the dates have equally many, which are then kept."""

    weights: tuple[Array, Array] | None

    @classmethod
    def of(cls, before: Array, after: Array) -> "Matching":
        """From (planes, n) samples: the mean of the date with fewer planes, and the other's nearest mix."""
        if len(before) == len(after):
            return cls(None)
        if len(before) < len(after):
            return cls((_even(before), _best_mix(after, before.mean(axis=0))))
        return cls((_best_mix(before, after.mean(axis=0)), _even(after)))

    def matched(self, before: Array, after: Array) -> tuple[Array, Array]:
        """Both (planes, rows, cols) dates with equally many planes."""
        if self.weights is None:
            return before, after
        return np.tensordot(self.weights[0], before, 1)[None], np.tensordot(self.weights[1], after, 1)[None]


def _even(planes: Array) -> Array:
    return np.full(len(planes), 1 / len(planes), np.float32)


def _best_mix(planes: Array, target: Array) -> Array:
    """Least-squares weights that sum to one. Planes with negative ones are dropped, so the mix is a brightness."""
    centred = (planes - planes.mean(axis=1, keepdims=True)).astype(float)
    kept = np.arange(len(planes))
    while len(kept):
        fitted = np.linalg.lstsq(centred[kept].T, target - target.mean())[0]
        if fitted.min() > 0:
            weights = np.zeros(len(planes), np.float32)
            weights[kept] = fitted / fitted.sum()
            return weights
        kept = np.delete(kept, fitted.argmin())
    return _even(planes)


LIFT = 0.15
"""Added before the logarithm, as a share of the mean, so that noise in black water is not a large ratio."""

ORDINARY_REACH = 2.5
"""Ground is ordinary up to this many times the median departure of ordinary ground: 1.7 sigma in one plane."""

ROUNDS = 4
"""Rounds of fitting and choosing the ordinary ground anew. More change no figure."""

TRUSTED_CORRELATION = (0.8, 0.95)
"""Below the first, an offset between dates cannot be told from noise and none is fitted. Above the second it is."""

HAZE_EXPLAINS = 0.5
"""A slope across the scene is fitted only if it explains this share of the misfit. Weaker ones extrapolate badly."""

CLIPPED_WITHIN = 0.02
"""A value is clipped if it is above the least by no more than this share of the mean's height."""

MAX_CLIPPED = 0.75
"""Where more of the scene than this is at its least value, that value is the ordinary ground."""

LIKENESS_POWER = 6
"""Ground votes for being unchanged with this power of its likeness. Fields seen through water keep a little."""

MIN_VOTE = 0.0005
"""The vote of ground without shared detail, as at a likeness of 0.28. It decides only if no ground has any."""

IMPLAUSIBLE_LOG_GAIN = 0.7
"""Ground whose plain ratio is a factor of two or more from one is the less likely to be the unchanged."""

IMPLAUSIBLE_DISCOUNT = 5.0
"""Its vote is divided by this, so 40% of the scene outvotes 60% that dimmed but kept its detail. A greater discount
would let a flood pass for unchanged wherever it cancels the gain between two sensors."""


class Samples(NamedTuple):
    """Both dates at some valid pixels of the overview."""

    before: Array
    """(planes, n)"""
    after: Array
    """(planes, n)"""
    row_col: Array
    """(2, n), in full-resolution pixels."""
    likeness: Array
    """(n,) the correlation of the two dates' detail around each pixel."""


@dataclass(frozen=True, eq=False)
class RadiometricFit:
    """On unchanged ground, after = gain * before + offset + haze . (row, col), plane by plane.

    The departure from it is a log ratio, since speckle, shade and moisture all multiply:

        departure = log(lifted((after - offset - haze . (row, col)) / gain)) - log(lifted(before))
        lifted(value) = max(value - black, 0) + lift
    """

    gain: Array
    offset: Array
    haze_per_px: Array
    """(planes, 2). The other fields are (planes,)."""
    black: Array
    lift: Array

    def departure(self, before: Array, after: Array, rows: Array, cols: Array) -> Array:
        """(planes, ...) from two dates of that shape. `rows` and `cols` broadcast against a plane."""
        result, earlier = np.empty(before.shape, np.float32), np.empty(before.shape[1:], np.float32)
        for index, (per_row, per_col) in enumerate(self.haze_per_px):
            matched = np.subtract(after[index], self.offset[index], out=result[index])
            if per_row or per_col:
                matched -= per_row * rows
                matched -= per_col * cols
            matched /= self.gain[index]
            log_brightness(matched, self.black[index], self.lift[index], out=matched)
            matched -= log_brightness(before[index], self.black[index], self.lift[index], out=earlier)
        return result


def fit_radiometry(samples: Samples) -> tuple[RadiometricFit, Array]:
    """The balance, and the (planes, m) departures of the ordinary ground that it was fitted on."""
    samples = _unclipped(samples)
    black = np.minimum(_black(samples.before), _black(samples.after))
    ordinary = _surely_unchanged(samples, black)
    for _ in range(ROUNDS):
        balance = _fitted(samples, ordinary, black)
        departure = balance.departure(samples.before, samples.after, *samples.row_col)
        size = np.linalg.norm(departure, axis=0)
        ordinary = size <= ORDINARY_REACH * np.median(size[ordinary])
    return balance, departure.compress(ordinary, axis=1)


def _unclipped(samples: Samples) -> Samples:
    """Without ground that is clipped to black on both dates, which agrees perfectly and says nothing of the rest."""
    both = np.concatenate([samples.before, samples.after])
    least = both.min(axis=1, keepdims=True)
    clipped = (both - least <= CLIPPED_WITHIN * (both.mean(axis=1, keepdims=True) - least)).all(axis=0)
    if clipped.mean() > MAX_CLIPPED:
        return samples
    return Samples(*(field.compress(~clipped, axis=-1) for field in samples))


def _surely_unchanged(samples: Samples, black: Array) -> Array:
    """The samples nearest to the commonest log ratio, where ground that kept its detail has the most votes.

    A plain median would lie in the event once that covers half of the scene.
    """
    ratio = _plain_logarithm(samples.after, black) - _plain_logarithm(samples.before, black)
    implausible = np.square(ratio).mean(axis=0) / IMPLAUSIBLE_LOG_GAIN**2
    discount = np.interp(implausible, (0, 1), (1, IMPLAUSIBLE_DISCOUNT))
    votes = (np.maximum(samples.likeness, 0) ** LIKENESS_POWER + MIN_VOTE) / discount
    distance = np.linalg.norm(ratio - _voted_median(ratio, votes)[:, None], axis=0)
    return distance <= _voted_median(distance, votes)


def _voted_median(values: Array, votes: Array) -> Array:
    return np.quantile(values, 0.5, axis=-1, weights=votes, method="inverted_cdf")


def _plain_logarithm(values: Array, black: Array) -> Array:
    return np.log(np.maximum(values - black[:, None], 0) + _lift(values, black)[:, None])


def _black(values: Array) -> Array:
    """Zero is black, except in signed values such as an index, whose black is put well below the least."""
    least, mean = values.min(axis=1), values.mean(axis=1)
    signed = least < -LIFT * abs(mean)
    return np.where(signed, 2 * least - mean, 0)


def _lift(values: Array, black: Array) -> Array:
    return np.maximum(LIFT * (values.mean(axis=1) - black), 1e-12)


def _fitted(samples: Samples, ordinary: Array, black: Array) -> RadiometricFit:
    lift = _lift(samples.before, black)
    before = samples.before.compress(ordinary, axis=1).astype(float)
    after = samples.after.compress(ordinary, axis=1).astype(float)
    row_col = samples.row_col.compress(ordinary, axis=1).astype(float)

    haze = _haze(_centred(before), _centred(after), _centred(row_col))
    after -= haze @ row_col
    tiny = 1e-6 * lift
    gain_alone = np.maximum(after.mean(axis=1) - black, tiny) / np.maximum(before.mean(axis=1) - black, tiny)
    # The ratio of spreads, unlike a regression's slope, is not flattened by noise on the first date.
    gain_with_offset = (after.std(axis=1) + tiny) / (before.std(axis=1) + tiny)
    trust = np.interp(_correlation(before, after), TRUSTED_CORRELATION, (0, 1))
    gain = trust * gain_with_offset + (1 - trust) * gain_alone
    offset = after.mean(axis=1) - gain * before.mean(axis=1)
    return RadiometricFit(*(field.astype(np.float32) for field in (gain, offset, haze, black, lift)))


def _haze(before: Array, after: Array, row_col: Array) -> Array:
    """(planes, 2) slopes of `after` across the scene that `before` does not explain. All three are centred."""
    to_slopes = np.linalg.pinv(row_col @ row_col.T) @ row_col
    slopes_before, slopes_after = before @ to_slopes.T, after @ to_slopes.T
    level_before, level_after = before - slopes_before @ row_col, after - slopes_after @ row_col
    gain = _regression(level_before, level_after)
    misfit = np.square(level_after - gain * level_before).sum(axis=1)
    misfit_without = np.square(after - _regression(before, after) * before).sum(axis=1)
    explains = misfit < (1 - HAZE_EXPLAINS) * misfit_without
    return (slopes_after - gain * slopes_before) * explains[:, None]


def _regression(x: Array, y: Array) -> Array:
    return (x * y).sum(axis=1, keepdims=True) / (np.square(x).sum(axis=1, keepdims=True) + 1e-30)


def _correlation(x: Array, y: Array) -> Array:
    return (_centred(x) * _centred(y)).mean(axis=1) / (x.std(axis=1) * y.std(axis=1) + 1e-30)


def _centred(values: Array) -> Array:
    return values - values.mean(axis=1, keepdims=True)
