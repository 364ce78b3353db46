"""Detectors that score each pixel from its own bands alone.

Each takes (x_bands + y_bands, pixels) samples, x above y, and gives a function from pixels
stacked the same way to scores. A higher score is more anomalous.
"""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np

from terrablink.arrays import Array
from terrablink.change.gaussian import Joint
from terrablink.change.pair import mixing

PixelScore = Callable[[Array], Array]


def hacd(samples: Array, x_bands: int) -> PixelScore:
    """The Gaussian ratio: log p(x) + log p(y) - log p(x,y)."""
    return Joint.fit(samples, x_bands).gaussian_ratio


def ec_hacd(samples: Array, x_bands: int) -> PixelScore:
    """The ratio under a multivariate t whose tails are fitted by moments."""
    joint = Joint.fit(samples, x_bands)
    nu = joint.tail_weight(samples)
    return joint.gaussian_ratio if nu is None else partial(joint.heavy_ratio, nu=nu)


def chronochrome(samples: Array, x_bands: int) -> PixelScore:
    """The squared Mahalanobis error of the linear prediction of y from x: q_xy - q_x."""
    return partial(Joint.fit(samples, x_bands).apply, formula=partial(np.dot, np.array([-1, 0, 1], np.float32)))


def rx(samples: Array, x_bands: int) -> PixelScore:
    """The squared Mahalanobis distance of both dates stacked: q_xy."""
    return partial(Joint.fit(samples, x_bands).apply, formula=partial(np.dot, np.array([0, 0, 1], np.float32)))


def _squared_length(matrix: Array, mean: Array, both: Array) -> Array:
    projected = matrix.astype(np.float32) @ (both.reshape(len(both), -1) - mean)
    return np.einsum("ij,ij->j", projected, projected).reshape(both.shape[1:])


def change_vectors(samples: Array, x_bands: int) -> PixelScore:
    """The squared length of the difference of standardised bands. Unequal sets are averaged down."""
    y_bands = len(samples) - x_bands
    shared, spread = min(x_bands, y_bands), samples.std(axis=1)
    matrix = np.c_[-mixing(x_bands, shared), mixing(y_bands, shared)] / np.where(spread > 0, spread, 1)
    return partial(_squared_length, matrix, samples.mean(axis=1, keepdims=True))


def ir_mad(samples: Array, x_bands: int) -> PixelScore:
    """Chi-square of the MAD variates u - v, refitted with each pixel weighted by its chance of no change."""
    from scipy.special import chdtrc

    weights = None
    for _ in range(11):
        joint = Joint.fit(samples, x_bands, weights)
        u, v, r = joint.canonical()
        score = partial(_squared_length, (u - v) / np.sqrt(2 * (1 - r))[:, None], joint.mean)
        weights = chdtrc(len(r), score(samples)) + 1e-12
    return score


def _network_inputs(joint: Joint, both: Array) -> Array:
    white = joint.whitening @ (both - joint.mean)
    return np.arcsinh(np.r_[white, joint.gaussian_ratio(both)[None]]).T


def _log_odds(joint: Joint, layers: list[tuple[Array, Array]], both: Array) -> Array:
    flat, parts = both.reshape(len(both), -1), []
    for start in range(0, flat.shape[1], 16_384):
        signal = _network_inputs(joint, flat[:, start : start + 16_384])
        for weights, bias in layers[:-1]:
            signal = np.maximum(signal @ weights + bias, 0)
        parts.append(signal @ layers[-1][0][:, 0] + layers[-1][1])
    return np.concatenate(parts).reshape(both.shape[1:])


def learnt(samples: Array, x_bands: int) -> PixelScore:
    """The log odds of a small network that tells scrambled pairs, p(x) p(y), from real ones, p(x,y)."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    joint, rng = Joint.fit(samples, x_bands), np.random.default_rng(0)
    real = samples[:, rng.permutation(samples.shape[1])[:30_000]]
    scrambled = np.r_[real[:x_bands], np.roll(real[x_bands:], 1, axis=1)]
    network = MLPClassifier((32, 16), alpha=1e-2, batch_size=min(512, real.shape[1]), learning_rate_init=3e-3)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.set_params(max_iter=20, random_state=0).fit(
            _network_inputs(joint, np.c_[real, scrambled]), np.repeat([0, 1], real.shape[1])
        )
    return partial(_log_odds, joint, list(zip(network.coefs_, network.intercepts_, strict=True)))


DETECTORS: dict[str, Callable[[Array, int], PixelScore]] = {
    "hacd": hacd,
    "ec-hacd": ec_hacd,
    "learnt": learnt,
    "chronochrome": chronochrome,
    "rx": rx,
    "cva": change_vectors,
    "ir-mad": ir_mad,
}


def locally_adjusted(score: Callable[[Array, Array], Array], x: Array, y: Array) -> Array:
    """The local co-registration adjustment, for (bands, rows, columns) images.

    Take the least score over one-pixel offsets of x, the same for y, and keep the larger of the
    two. One direction alone would explain away a small object by its neighbours.
    """
    by_x = score(x, y)
    by_y = by_x.copy()
    for offset in [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]:
        np.minimum(by_x, score(np.roll(x, offset, (1, 2)), y), out=by_x)
        np.minimum(by_y, score(x, np.roll(y, offset, (1, 2))), out=by_y)
    return np.maximum(by_x, by_y)
