"""The methods that score a pair of dates. Each is a file here and a line in `DETECTORS`, or comes from a plug-in."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from terrablink.arrays import Array
from terrablink.change.detectors import chronochrome, cva, hacd, ir_mad, learnt, multiview, rx
from terrablink.change.detectors.detector import Detector, Fit, PixelScore
from terrablink.change.pair import Radiometry
from terrablink.plugins import Registry

DEFAULT_METHOD = "multiview"

DETECTORS: Registry[Detector] = Registry(
    "terrablink.detectors",
    "method",
    Detector,
    {
        "multiview": multiview.DETECTOR,
        "hacd": hacd.GAUSSIAN,
        "ec-hacd": hacd.HEAVY_TAILED,
        "learnt": learnt.DETECTOR,
        "chronochrome": chronochrome.DETECTOR,
        "rx": rx.DETECTOR,
        "cva": cva.DETECTOR,
        "ir-mad": ir_mad.DETECTOR,
    },
)


def get_detector(method: str) -> Detector:
    """The detector of a method. If it is a plug-in, a failure in its code is an `Error` that names its package."""
    detector = DETECTORS.require(method)
    if method in DETECTORS.built_ins:
        return detector
    views = tuple(replace(view, fit=partial(_fit_plugin, method, view.fit)) for view in detector.views)
    return replace(detector, views=views, planes=partial(_plugin_planes, method, detector))


def _fit_plugin(method: str, fit: Fit, samples: Array, x_planes: int) -> PixelScore:
    with DETECTORS.report_failures(method):
        return partial(_score_with_plugin, method, fit(samples, x_planes))


def _score_with_plugin(method: str, score: PixelScore, both: Array) -> Array:
    with DETECTORS.report_failures(method):
        scores = np.asarray(score(both), np.float32)
        if scores.shape != both.shape[1:]:
            raise ValueError(f"it gave scores of shape {scores.shape} for pixels of shape {both.shape[1:]}")
        return scores


def _plugin_planes(
    method: str, detector: Detector, x: Array, y: Array, dates: tuple[Radiometry, Radiometry]
) -> Iterator[Array]:
    with DETECTORS.report_failures(method):
        yield from detector.planes(x, y, dates)
