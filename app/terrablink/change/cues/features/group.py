"""What a group of features is, and what it is measured from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from terrablink.arrays import Array
from terrablink.change.cues.pair_window import cut_patches
from terrablink.change.pair import Radiometry

PATCH_PX = 40

_ZONED_PX = 28  # the side of the square that holds all the zones

_DISTANCE_PX = np.hypot(*(np.indices((PATCH_PX, PATCH_PX)) - PATCH_PX // 2)).ravel()


def _normalise(weights: Array) -> Array:
    return (weights / weights.sum()).astype(np.float32)


ZONES = {
    "point": _normalise(np.exp(-0.5 * (_DISTANCE_PX / 1.2) ** 2) * (_DISTANCE_PX < 5)),
    "core": _normalise(np.exp(-0.5 * (_DISTANCE_PX / 2.0) ** 2) * (_DISTANCE_PX < 8)),
    "ring": _normalise((_DISTANCE_PX > 4) & (_DISTANCE_PX < 7.5)),
    "far": _normalise((_DISTANCE_PX > 8) & (_DISTANCE_PX < 14)),
}
"""Weights over a flattened patch, from the peak outwards."""

_ZONED = slice((PATCH_PX - _ZONED_PX) // 2, (PATCH_PX + _ZONED_PX) // 2)
_ZONE_WEIGHTS = np.stack([zone.reshape(PATCH_PX, -1)[_ZONED, _ZONED].ravel() for zone in ZONES.values()], axis=1)


@dataclass(frozen=True)
class Surroundings:
    """The pixels around some cues of one pair of dates, and their shapes."""

    planes: tuple[Array, Array]
    """Each date's (planes, rows, columns)."""
    peaks: tuple[Array, Array]
    """The cues' rows and columns in those."""
    dates: tuple[Radiometry, Radiometry]
    areas_px: Array
    elongations: Array
    """From 0 for a disc to 1 for a line."""

    def __len__(self) -> int:
        return len(self.areas_px)

    def patches(self, date: int, planes: slice = slice(None), side: int = PATCH_PX) -> Array:
        """(planes, cues, side, side) of date 0 or 1, with the peak in the middle."""
        return cut_patches(self.planes[date][planes], *self.peaks, side)

    @cached_property
    def zone_means(self) -> list[Array]:
        """Each date's (planes, cues, zones)."""
        zoned = (self.patches(date, side=_ZONED_PX) for date in (0, 1))
        return [patch.reshape(len(patch), len(self), -1) @ _ZONE_WEIGHTS for patch in zoned]


@dataclass(frozen=True)
class FeatureGroup:
    name: str
    version: int
    """Raise it when the values come to mean something else. Stored values of another version are then not used."""
    columns: Callable[[Sequence[str]], Sequence[str]]
    """From the channels' names, the name of each column."""
    measure: Callable[[Surroundings], Array]
    """(cues, columns)."""
    weight: float = 0.0
    """How much the standardised columns count in a cue's appearance. 0 leaves their use to `feature_spaces`."""
