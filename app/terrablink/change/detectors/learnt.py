"""The log odds of a small network that tells scrambled pairs, p(x) p(y), from real ones, p(x,y)."""

import warnings
from functools import partial

import numpy as np

from terrablink.arrays import Array
from terrablink.change.detectors.detector import Detector, PixelScore
from terrablink.change.detectors.gaussian import Joint

_TRAINING_PIXELS = 30_000
_STRIP_PIXELS = 16_384


def _inputs(joint: Joint, both: Array) -> Array:
    white = joint.whitening @ (both - joint.mean)
    return np.arcsinh(np.r_[white, joint.gaussian_ratio()(both)[None]]).T


def _log_odds(joint: Joint, layers: list[tuple[Array, Array]], both: Array) -> Array:
    *hidden, (last_weights, last_bias) = layers
    flat, parts = both.reshape(len(both), -1), []
    for start in range(0, flat.shape[1], _STRIP_PIXELS):
        signal = _inputs(joint, flat[:, start : start + _STRIP_PIXELS])
        for weights, bias in hidden:
            signal = np.maximum(signal @ weights + bias, 0)
        parts.append(signal @ last_weights[:, 0] + last_bias)
    return np.concatenate(parts).reshape(both.shape[1:])


def fit(samples: Array, x_planes: int) -> PixelScore:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    joint = Joint.fit(samples, x_planes)
    real = samples[:, np.random.default_rng(0).permutation(samples.shape[1])[:_TRAINING_PIXELS]]
    scrambled = np.r_[real[:x_planes], np.roll(real[x_planes:], 1, axis=1)]
    count = real.shape[1]
    network = MLPClassifier(
        (32, 16), alpha=1e-2, batch_size=min(512, count), learning_rate_init=3e-3, max_iter=20, random_state=0
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(_inputs(joint, np.c_[real, scrambled]), np.repeat([0, 1], count))
    return partial(_log_odds, joint, list(zip(network.coefs_, network.intercepts_, strict=True)))


DETECTOR = Detector.of_pixels(fit, "Learnt from these images", "A small network learns which changes are usual here.")
