"""The channels in which cues are described. Dates may differ in their bands, but a channel means the same on all."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.band_roles import POLARISATIONS, ROLES
from terrablink.imagery.reader import MAX_PLANES, mixing

MAX_CHANNELS = 8

_COMMON_ROLES = ("blue", "green", "red", "nir")
_USUAL_ORDER = (*ROLES, *POLARISATIONS)


class Channels:
    """The compared bands of the date that has most. More than `MAX_CHANNELS` are averaged in runs."""

    def __init__(self, bands_by_date: Sequence[Sequence[str]]) -> None:
        self._bands = max(bands_by_date, key=len)
        self._runs = mixing(len(self._bands), min(len(self._bands), MAX_CHANNELS))
        self.names = tuple(self._name(np.flatnonzero(run)) for run in self._runs)

    def _name(self, members: Array) -> str:
        first, last = self._bands[members[0]], self._bands[members[-1]]
        return first if len(members) == 1 else f"{first} to {last}"

    def weights(self, bands: Sequence[str]) -> Array:
        """(channels, planes) for a date with these bands. A channel that the date lacks has no weights."""
        if not self.matches_by_name(bands):
            return mixing(min(len(bands), MAX_PLANES), len(self.names))
        weights = self._runs[:, [self._bands.index(band) for band in bands]]
        return weights / np.maximum(weights.sum(axis=1, keepdims=True), np.float32(1e-9))

    def matches_by_name(self, bands: Sequence[str]) -> bool:
        """Otherwise the date is another sensor's, and its bands are spread evenly over the channels.

        An unnamed band is called by its number, which proves little where the counts are far apart.
        """
        if len(self._bands) > MAX_PLANES or not set(bands) <= set(self._bands):
            return False
        return set(bands) <= ROLES.keys() or 2 * len(bands) > len(self._bands)


class SharedBands(NamedTuple):
    """Those of a site's compared bands in which it learns with other sites."""

    names: tuple[str, ...]
    positions: tuple[int, ...]
    band_count: int
    """Of all its compared bands."""

    @classmethod
    def find(cls, bands_by_date: Sequence[Sequence[str]]) -> "SharedBands | None":
        """Blue, green, red and nir if it has them. Otherwise a few bands that are all known, in their usual order.

        None if the dates differ in their bands, or have so many that they are averaged as they are read.
        """
        bands = list(bands_by_date[0])
        if len(bands) > MAX_PLANES or any(list(others) != bands for others in bands_by_date):
            return None
        roles = bands if "nir" in bands else ["nir" if band == "nir08" else band for band in bands]
        if set(roles) >= set(_COMMON_ROLES):
            return cls(_COMMON_ROLES, tuple(map(roles.index, _COMMON_ROLES)), len(bands))
        if len(bands) > MAX_CHANNELS or not set(bands) <= set(_USUAL_ORDER):
            return None
        names = tuple(sorted(bands, key=_USUAL_ORDER.index))
        return cls(names, tuple(map(bands.index, names)), len(bands))

    def weights(self, plane_count: int) -> Array:
        """(shared bands, planes), from all the compared bands or from the averages of their runs.

        The pseudo-inverse undoes the averaging, but for differences between neighbouring bands that it has lost.
        """
        if plane_count == self.band_count:
            return np.eye(plane_count, dtype=np.float32)[list(self.positions)]
        return np.linalg.pinv(mixing(self.band_count, plane_count))[list(self.positions)]
