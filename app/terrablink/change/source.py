"""One date, or the median of a period, as the detectors read it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.change.channels import planes_of
from terrablink.change.pair import Pair, Radiometry, paired
from terrablink.imagery.acquisitions import AcquisitionBands
from terrablink.imagery.clouds.cloud_mask import CloudMask, as_holes
from terrablink.imagery.grid import Box
from terrablink.imagery.masks import NODATA
from terrablink.imagery.pixels import Pixels, clear_state
from terrablink.imagery.radar import Radar
from terrablink.imagery.raster.stack import Stack


@dataclass(frozen=True)
class Source:
    """It pickles, to reach a cluster."""

    date: AcquisitionBands
    radar: Radar | None = None
    suspected_cloud: CloudMask | None = None
    members: tuple["Member", ...] = ()
    """If the date stands for a period: the dates of that, whose median its planes then are."""

    def bands(self, stack: Stack, box: Box) -> Pixels:
        """A box of the compared bands as they are stored, mirrored where it reaches past the grid."""
        inside, pixels = box.within(stack.grid.box), Pixels.unfilled(len(self.date.bands), box.shape)
        stack.read(self.date.acquisition, inside, self.date.bands, out=pixels.part(*inside.slices_in(box)))
        if inside != box:
            spare = inside.top - box.top, box.bottom - inside.bottom, inside.left - box.left, box.right - inside.right
            for plane in (*pixels.values, pixels.state):
                cv2.copyMakeBorder(plane[inside.slices_in(box)], *spare, cv2.BORDER_REFLECT, dst=plane)
        return Pixels(pixels.values, clear_state(box.shape)) if pixels.all_clear else pixels

    def as_planes(self, bands: Pixels) -> Pixels:
        """Radar becomes amplitude, and hyperspectral bands are averaged in runs."""
        values = self.radar.amplitude(bands.values) * (bands.state != NODATA) if self.radar else bands.values
        return Pixels(planes_of(values), bands.state)

    def planes(self, stack: Stack, box: Box) -> Pixels:
        if self.members:
            return median_of(self.members, (member.source.ground(stack, box) for member in self.members))
        return self.as_planes(self.bands(stack, box))

    def ground(self, stack: Stack, box: Box) -> Pixels:
        """The planes, with suspected cloud masked like a provider's."""
        return as_holes(self.planes(stack, box), self.suspected_cloud, box)


class Member(NamedTuple):
    """A date of a period. The (planes,) gain and offset give it the light of the date that stands for them all."""

    source: Source
    gain: Array
    offset: Array


def median_of(members: Sequence[Member], planes: Iterable[Pixels]) -> Pixels:
    """Of each pixel's clear dates. Where none is clear, the first date shows as it is."""
    lit, first = [], None
    for member, pixels in zip(members, planes, strict=True):
        first = first or pixels
        values = pixels.values * member.gain[:, None, None] + member.offset[:, None, None]
        lit.append(np.where(pixels.clear, values, np.float32(np.inf)))
    assert first
    count = sum(np.isfinite(values[0]).astype(np.int8) for values in lit)
    # Exchanging whole planes sorts a few dates many times faster than numpy does along so short an axis.
    for low, high in combinations(range(len(lit)), 2):
        lit[low], lit[high] = np.minimum(lit[low], lit[high]), np.maximum(lit[low], lit[high])
    median = first.values.copy()
    for clear in range(1, len(lit) + 1):
        np.copyto(median, (lit[(clear - 1) // 2] + lit[clear // 2]) / 2, where=count == clear)
    return Pixels(median, first.state * (count == 0))


def read_pair(
    stack: Stack, sources: tuple[Source, Source], dates: tuple[Radiometry, Radiometry], box: Box, *, screened: bool
) -> Pair:
    before, after = (source.ground(stack, box) if screened else source.planes(stack, box) for source in sources)
    return paired(before, after, dates)
