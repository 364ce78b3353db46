"""The chronochrome: the squared Mahalanobis error of the linear prediction of y from x: q_xy - q_x."""

from terrablink.arrays import Array
from terrablink.change.detectors.detector import Detector, PixelScore
from terrablink.change.detectors.gaussian import Joint, MahalanobisScore


def fit(samples: Array, x_planes: int) -> PixelScore:
    return MahalanobisScore(Joint.fit(samples, x_planes), (-1, 0, 1))


DETECTOR = Detector.of_pixels(
    fit, "Departure from prediction", "Predicts the later date from the earlier, and scores the error."
)
