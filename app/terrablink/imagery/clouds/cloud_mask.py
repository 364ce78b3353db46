"""A date's marks of suspected cloud, small enough to store and to send to a worker."""

from functools import lru_cache

import cv2
import msgspec
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.clouds.screen import SUSPECTED_CLOUD, SUSPECTED_FRINGE, SUSPECTED_SHADOW, UNSUSPECTED
from terrablink.imagery.grid import Box
from terrablink.imagery.masks import CLOUD
from terrablink.imagery.pixels import Pixels

SUSPECTED_CLOUDS = {SUSPECTED_SHADOW: "shadow", SUSPECTED_FRINGE: "haze", SUSPECTED_CLOUD: "cloud"}
"""What a cue on each mark is suspected of being. Ground shows best through the first, and least through the last."""


@lru_cache(maxsize=8)
def _decode(png: bytes) -> Array:
    return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED)


class CloudMask(msgspec.Struct, frozen=True):
    """The cloud screen's marks for one date, on its overview."""

    factor: int
    """The grid's pixels along one side of a mark."""
    png: bytes

    @classmethod
    def of(cls, marks: Array, factor: int) -> "CloudMask | None":
        """None for a date on which nothing is suspected."""
        return cls(factor, cv2.imencode(".png", marks)[1].tobytes()) if marks.any() else None

    def read_at(self, rows: Array, cols: Array) -> Array:
        """The marks at rows and columns of the grid, which broadcast. Beyond the grid are those of its edge."""
        return _decode(self.png)[self._to_indexes(rows, 0), self._to_indexes(cols, 1)]

    def read_box(self, box: Box, step_px: float = 1) -> Array:
        """The marks of a box of the grid made `step_px` times coarser."""
        down, across = (self._to_indexes(centres, axis) for axis, centres in enumerate(box.centres(step_px)))
        rows, row_of_each = np.unique(down, return_inverse=True)
        return _decode(self.png)[rows].take(across, axis=1)[row_of_each]

    def _to_indexes(self, places_px: Array, axis: int) -> Array:
        return (places_px // self.factor).astype(np.intp).clip(0, _decode(self.png).shape[axis] - 1)


def apply_cloud_mask(pixels: Pixels, cloud_mask: CloudMask | None, box: Box, step_px: float = 1) -> Pixels:
    """The pixels of a box, with suspected ones masked like a provider's cloud. The same object if there are none."""
    if cloud_mask is None or not (marked := cloud_mask.read_box(box, step_px) != UNSUSPECTED).any():
        return pixels
    return Pixels(pixels.values, np.maximum(pixels.state, marked * np.uint8(CLOUD)))


def classify_suspected(cloud_masks: list[CloudMask | None], rows: Array, cols: Array) -> list[str]:
    """The worst that any of some dates is suspected of at each place, or ""."""
    worst = np.full(len(rows), "", object)
    marks = [cloud_mask.read_at(rows, cols) for cloud_mask in cloud_masks if cloud_mask]
    for mark, name in SUSPECTED_CLOUDS.items():
        for of_one_date in marks:
            worst[of_one_date == mark] = name
    return worst.tolist()
