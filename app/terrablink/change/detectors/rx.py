"""The Reed-Xiaoli anomaly detector. The squared Mahalanobis distance of both dates stacked: q_xy."""

from terrablink.arrays import Array
from terrablink.change.detectors.detector import Detector, PixelScore
from terrablink.change.detectors.gaussian import Joint, MahalanobisScore


def fit(samples: Array, x_planes: int) -> PixelScore:
    return MahalanobisScore(Joint.fit(samples, x_planes), (0, 0, 1))


DETECTOR = Detector.of_pixels(
    fit, "Unusual pixels", "Finds what is rare in the two dates together, even if it has not changed."
)
