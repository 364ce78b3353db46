"""Hyperbolic anomalous change detection: log p(x) + log p(y) - log p(x,y), under one fitted distribution."""

from terrablink.arrays import Array
from terrablink.change.detectors.detector import Detector, PixelScore
from terrablink.change.detectors.gaussian import Joint


def fit_gaussian(samples: Array, x_planes: int) -> PixelScore:
    return Joint.fit(samples, x_planes).gaussian_ratio()


def fit_heavy_tailed(samples: Array, x_planes: int) -> PixelScore:
    """The elliptically contoured form: a multivariate t whose tails are fitted by moments."""
    joint = Joint.fit(samples, x_planes)
    nu = joint.tail_weight(samples)
    return joint.gaussian_ratio() if nu is None else joint.heavy_ratio(nu)


GAUSSIAN = Detector.of_pixels(
    fit_gaussian, "Unusual colour change", "Finds pairs of colours that seldom go together, pixel by pixel."
)
HEAVY_TAILED = Detector.of_pixels(
    fit_heavy_tailed, "Unusual colour change, robust", "As unusual colour change, but less swayed by extreme pixels."
)
