"""Imagery that is held in memory, for mapping without a project."""

import numpy as np

from terrablink.imagery.grid import Grid
from terrablink.imagery.pixels import Pixels
from terrablink.mapping.area.pixel_areas import PixelAreas
from terrablink.mapping.class_map import ClassMap
from terrablink.mapping.features.feature_cache import FeatureCache
from terrablink.mapping.training_samples import PointSample, TrainingSamples
from terrablink.mapping.training_set import TrainingSetBuilder


class HeldImagery:
    speckled = False

    def __init__(self, dates, times=None, states=None):
        rows, cols = dates[0].shape[1:]
        states = states or [np.zeros((rows, cols), np.uint8)] * len(dates)
        self._dates = [Pixels(date.astype(np.float32), state) for date, state in zip(dates, states, strict=True)]
        self.times, self.grid = times or [None] * len(dates), Grid(None, (1, 0, 0, 0, 1, 0), cols, rows)

    def read(self, index, box, level):
        return self._dates[index].downsample(2**level).crop(*box.slices_in(self.grid.box))


def features_of(dates, **options):
    return FeatureCache(HeldImagery(dates, **options))


def taught(features, *spots, groups=1, pixel_m=None, **samples):
    samples = TrainingSamples(groups, tuple(PointSample(*spot) for spot in spots), **samples)
    return ClassMap(TrainingSetBuilder(features), samples, PixelAreas(features.grid, pixel_m))


def whole(class_map):
    return class_map.read(0, class_map.grid.box)


def classes(class_map, tile=None):
    return (tile or whole(class_map)).to_classes(class_map.all_dates)


def square(shape, at, side):
    mask, (top, left) = np.zeros(shape, bool), np.subtract(at, side // 2)
    mask[top : top + side, left : left + side] = True
    return mask


def f1(mapped, truth):
    return 2 * (mapped & truth).sum() / (mapped.sum() + truth.sum())
