"""Values to display colours."""

from collections.abc import Iterable
from functools import lru_cache

import cv2
import msgspec
import numpy as np

from terrablink.arrays import Array

GAMMA = 1.4


class Stretch(msgspec.Struct, frozen=True):
    """The values that show as black and as white, for each channel."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def of(cls, samples: Array) -> "Stretch":
        """From (channels, pixels). It leaves headroom, since bright objects are often the change."""
        if not samples.size:
            return cls((0.0,) * len(samples), (1.0,) * len(samples))
        low, usual, high = np.percentile(samples[:, :: 1 + samples.shape[1] // 100_000], [0.5, 85, 99.6], axis=1)
        # Unmasked cloud would otherwise leave the ground in the dark.
        high = np.where(usual > low, np.minimum(high, low + 3.5 * (usual - low)), high)
        # A single value shows as grey, unlike the dark where there is none.
        spare = np.where(high > low, 0, np.maximum(1, abs(low) * 1e-3))
        low, high = low - spare, high + spare
        return cls(tuple(map(float, low - 0.04 * (high - low))), tuple(map(float, high)))

    def levels(self, values: Iterable[Array]) -> Array:
        """(rows, columns, channels) uint8, linear, from (channels, rows, columns)."""
        planes = []
        for plane, low, high in zip(values, self.low, self.high, strict=True):
            gain = 255 / max(high - low, 1e-30)
            planes.append(cv2.addWeighted(plane, gain, plane, 0, -low * gain, dtype=cv2.CV_8U))
        return cv2.merge(planes)

    def colours(self, values: Iterable[Array], gamma: float = GAMMA) -> Array:
        return cv2.LUT(self.levels(values), gamma_table(gamma))


@lru_cache(maxsize=8)
def gamma_table(gamma: float) -> Array:
    return np.round(255 * np.linspace(0, 1, 256) ** (1 / gamma)).astype(np.uint8)
