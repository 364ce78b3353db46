"""The channels in which cues are described. Dates may differ in their bands, but a channel means the same on all."""

from collections.abc import Sequence

import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.band_roles import ROLES
from terrablink.imagery.reader import MAX_PLANES, mixing

MAX_CHANNELS = 8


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
