"""Recognising the rasters and pictures that Terrablink exported, so that they are never taken for imagery."""

import numpy as np
from rasterio.io import DatasetReader

from terrablink.arrays import Array
from terrablink.imagery.raster.scene_sample import choose_probe_windows

EXPORT_TAG = "TERRABLINK_EXPORT"
"""Its value says what the file is: a score, a map or a picture."""

DATES_BAND = "first present (YYYYMMDD)"

_UNTAGGED_SCORE_STEPS_PER_LOG = 42  # version 0.1 wrote no tags, and only values of exp(n / 42) - 1
_STEP_TOLERANCE = 1e-3  # far above float32's rounding; other values come this close once in 500


def is_export(dataset: DatasetReader, *, local: bool) -> bool:
    """By its tag. Earlier versions wrote none, so their maps are known by their class names, and local scores by
    pixels.
    """
    if EXPORT_TAG in dataset.tags():
        return True
    return dataset.driver == "GTiff" and (_is_untagged_map(dataset) or (local and _is_untagged_score(dataset)))


def _is_untagged_map(dataset: DatasetReader) -> bool:
    names = dataset.tags(1)
    is_classes = (names.get("CLASS_0"), names.get("CLASS_255")) == ("not mapped", "not seen")
    return is_classes or dataset.descriptions == (DATES_BAND,)


def _is_untagged_score(dataset: DatasetReader) -> bool:
    is_cog = dataset.tags(ns="IMAGE_STRUCTURE").get("LAYOUT") == "COG"
    if not (is_cog and set(dataset.dtypes) == {"float32"} and all(dataset.descriptions) and dataset.count):
        return False
    if dataset.nodata is None or not np.isnan(dataset.nodata):
        return False
    any_above_zero = False
    for window in choose_probe_windows(dataset):
        values = dataset.read(window=window)
        scores = values[~np.isnan(values)].astype(float)
        if not _are_score_steps(scores):
            return False
        any_above_zero |= bool(scores.any())
    return any_above_zero


def _are_score_steps(values: Array) -> bool:
    if not (np.isfinite(values) & (values >= 0)).all():
        return False
    steps = np.log1p(values) * _UNTAGGED_SCORE_STEPS_PER_LOG
    return bool((abs(steps - steps.round()) < _STEP_TOLERANCE).all())
