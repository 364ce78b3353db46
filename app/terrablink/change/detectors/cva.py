"""Change vector analysis: the squared length of the difference of standardised bands."""

from functools import partial

import numpy as np

from terrablink.arrays import Array
from terrablink.change.detectors.detector import Detector, PixelScore, squared_length
from terrablink.imagery.reader import mixing


def fit(samples: Array, x_planes: int) -> PixelScore:
    """A date with more planes than the other is averaged down."""
    y_planes = len(samples) - x_planes
    shared = min(x_planes, y_planes)
    spread = samples.std(axis=1)
    difference = np.c_[-mixing(x_planes, shared), mixing(y_planes, shared)]
    return partial(squared_length, difference / np.where(spread > 0, spread, 1), samples.mean(axis=1, keepdims=True))


DETECTOR = Detector.of_pixels(fit, "Plain difference", "Scores any large difference, whether it is usual or not.")
