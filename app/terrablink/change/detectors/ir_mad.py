"""Iteratively reweighted multivariate alteration detection.

The score is the chi-square of the MAD variates u - v, refitted with each pixel weighted by its chance of no change.
"""

from functools import partial

import numpy as np

from terrablink.arrays import Array
from terrablink.change.detectors.detector import Detector, PixelScore, squared_length
from terrablink.change.detectors.gaussian import Joint

_REWEIGHTINGS = 10


def fit(samples: Array, x_planes: int) -> PixelScore:
    from scipy.special import chdtrc

    weights = None
    for _ in range(1 + _REWEIGHTINGS):
        joint = Joint.fit(samples, x_planes, weights)
        u, v, r = joint.canonical()
        score = partial(squared_length, (u - v) / np.sqrt(2 * (1 - r))[:, None], joint.mean)
        weights = chdtrc(len(r), score(samples)) + 1e-12
    return score


DETECTOR = Detector.of_pixels(
    fit, "Difference from stable ground", "Matches the dates on unchanged ground, and scores the rest."
)
