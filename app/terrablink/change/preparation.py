"""The dates of a survey as detection reads them: by number, in the compared bands, with their statistics."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from copy import copy
from dataclasses import replace as changed
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from msgspec.structs import replace

from terrablink.arrays import Array
from terrablink.change.channels import Channels
from terrablink.change.cues import features
from terrablink.change.pair import Radiometry
from terrablink.change.screening import Screening
from terrablink.change.sensors import radars_of
from terrablink.change.settings import Settings, compared_acquisitions
from terrablink.change.source import Member, Source, median_of
from terrablink.change.whole_scene import WholeScene
from terrablink.cores import worker_threads
from terrablink.imagery.acquisitions import AcquisitionBands, Survey
from terrablink.imagery.clouds.cloud_mask import CloudMask, as_holes
from terrablink.imagery.grid import Box
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.raster import scene_sample
from terrablink.imagery.raster.overviews import Overviews
from terrablink.imagery.raster.stack import CACHE_BYTES, Stack
from terrablink.imagery.shift import Shift, across

_MAX_IN_A_MEDIAN = 5
_MAX_GAIN = 1.5  # more than that between two dates of a period comes of cloud or snow, and not of light
_THINNED_ABOVE_PIXELS = 20_000
_DATES_IN_USE = 5  # one that is scored, the two that it is compared with, and the next two, which are fitted
_MIN_CACHE_BYTES, _MAX_WHOLE_BYTES = 128 << 20, 200 << 20
_MIN_GROUND_SHARE = 0.01  # with less beside suspected cloud, a date's statistics are taken with it


class _Sample(NamedTuple):
    radiometry: Radiometry | None
    clear_share: float


class Dates:
    """The first call for a date's `source`, `planes`, `ground`, `overview` or `radiometry` may use the pool, so it must
    not come from within it. That does not hold for the first three once the date is aligned and screened.
    """

    def __init__(self, survey: Survey, settings: Settings, whole_scene: WholeScene) -> None:
        self.survey, self.settings, self.whole_scene = survey, settings, whole_scene
        self.stack, self.pool = whole_scene.stack, whole_scene.pool
        self.acquisitions = compared_acquisitions(survey, settings)
        self.channels = Channels([acquisition.names for acquisition in self.acquisitions])
        self.layout = features.layout_for(self.channels.names)
        self.area = shapely.from_wkt(survey.area_wkt) if survey.area_wkt else None
        self.most_bands = max(len(acquisition.bands) for acquisition in self.acquisitions)
        self.stay_decoded = _whole_bytes(survey, self.most_bands) <= _MAX_WHOLE_BYTES
        """Whether the dates in use fit in the cache whole."""
        self.strata = scene_sample.strata(survey.grid.box, self.most_bands)
        self.index_of = survey.index_of
        self._radars = radars_of(self.stack, self.acquisitions, self.strata, self.pool)
        self.measure_shift: Callable[[int], Shift] | None = None
        """For the dates whose shift is pending."""
        self._aligning = threading.Lock()
        self.screening = Screening(self._unscreened, self.clear_share, len(self), whole_scene, self.strata)
        self._samples: dict[tuple[int, CloudMask | None], _Sample] = {}
        self.members: dict[int, tuple[Member, ...]] = {}
        """Of the dates that stand for periods."""

    def __len__(self) -> int:
        return len(self.acquisitions)

    def set_shift(self, index: int, shift: Shift) -> None:
        acquisition, bands = self.acquisitions[index]
        self.acquisitions[index] = AcquisitionBands(replace(acquisition, shift=shift), bands)
        self.survey = replace(self.survey, acquisitions=tuple(acquisition for acquisition, _ in self.acquisitions))

    def align_up_to(self, index: int) -> None:
        """In order, since a date may be measured from the nearest that is aligned."""
        with self._aligning:
            for at in range(index + 1):
                if self.measure_shift and self.acquisitions[at].acquisition.shift.status == "pending":
                    self.set_shift(at, self.measure_shift(at))

    def _aligned(self, index: int) -> AcquisitionBands:
        if self.acquisitions[index].acquisition.shift.status == "pending":
            self.align_up_to(index)
        return self.acquisitions[index]

    def is_radar(self, index: int) -> bool:
        return self._radars[index] is not None

    def _unscreened(self, index: int) -> Source:
        return Source(self._aligned(index), self._radars[index])

    def source(self, index: int) -> Source:
        if members := self.members.get(index):
            return Source(self.acquisitions[index], self._radars[index], None, members)
        return Source(self._aligned(index), self._radars[index], self.screening.holes(index))

    def suspected_cloud(self, index: int) -> CloudMask | None:
        """A period's median is made without suspected cloud."""
        return None if index in self.members else self.screening.suspected_cloud(index)

    def as_periods(self, *periods: Sequence[int]) -> "tuple[Dates, list[int]]":
        """These dates, but with the clearest of each period standing for the median of it; and those clearest ones."""
        chosen = [self._clearest_of(period) for period in periods]
        view = copy(self)
        view.members = {some[0]: tuple(self._member(at, some[0]) for at in some) for some in chosen if len(some) > 1}
        return view, [some[0] for some in chosen]

    def _clearest_of(self, period: Sequence[int]) -> list[int]:
        """Of those alike in that, the ones nearest the middle. All have the bands of the first."""
        middle = np.mean(period)
        first, *rest = sorted(period, key=lambda at: (-round(self.ground_share(at), 1), abs(at - middle)))
        alike = [
            at for at in rest if self.ground_share(at) and self.acquisitions[at].names == self.acquisitions[first].names
        ]
        return [first, *alike][:_MAX_IN_A_MEDIAN]

    def _member(self, index: int, lead: int) -> Member:
        radiometries = self.radiometries(index, lead)
        assert radiometries
        own, wanted = radiometries
        gain = np.clip(wanted.spread / own.spread, 1 / _MAX_GAIN, _MAX_GAIN)
        return Member(self.source(index), gain, wanted.median - gain * own.median)

    def planes(self, index: int, box: Box) -> Pixels:
        """A box of one date as the detectors see it, mirrored beyond the grid."""
        return (self.source(index) if index in self.members else self._unscreened(index)).planes(self.stack, box)

    def ground(self, index: int, box: Box) -> Pixels:
        """The same, with suspected cloud masked like a provider's."""
        return self.source(index).ground(self.stack, box)

    def overview(self, index: int, *, screened: bool = True) -> Pixels:
        """The whole of a date's planes, `whole_scene.factor` times coarser."""
        if members := self.members.get(index):
            indexes = (self.index_of[member.source.date.acquisition.id] for member in members)
            return median_of(members, (self._own_overview(at, screened=True) for at in indexes))
        return self._own_overview(index, screened=screened)

    def _own_overview(self, index: int, *, screened: bool) -> Pixels:
        pixels = self.whole_scene.overview(self._unscreened(index))
        suspected_cloud = self.screening.suspected_cloud(index) if screened else None
        return as_holes(pixels, suspected_cloud, Box(0, 0, *pixels.state.shape), self.whole_scene.factor)

    def glance(self, index: int) -> tuple[Pixels, int]:
        """A date's screened overview, or a coarser one if that spares decoding it; and how many times coarser."""
        pixels, factor = self.whole_scene.glance(self._unscreened(index))
        return as_holes(pixels, self.screening.suspected_cloud(index), Box(0, 0, *pixels.state.shape), factor), factor

    def clear_share(self, index: int) -> float:
        """By the provider's masks alone."""
        return self._sample(index, None).clear_share

    def ground_share(self, index: int) -> float:
        """The share that is neither masked nor suspected."""
        return self.clear_share(index) and self._sample(index, self.screening.holes(index)).clear_share

    def radiometry(self, index: int) -> Radiometry | None:
        """None if nothing of the date is clear."""
        enough_ground = self.ground_share(index) >= _MIN_GROUND_SHARE
        return self._sample(index, self.screening.holes(index) if enough_ground else None).radiometry

    def radiometries(self, before: int, after: int) -> tuple[Radiometry, Radiometry] | None:
        first, second = self.radiometry(before), self.radiometry(after)
        return (first, second) if first and second else None

    def _sample(self, index: int, holes: CloudMask | None) -> _Sample:
        if (index, holes) not in self._samples:
            date = self._aligned(index) if holes else self.acquisitions[index]
            self._samples[index, holes] = self._read_sample(Source(date, self._radars[index], holes))
        return self._samples[index, holes]

    def _read_sample(self, source: Source) -> _Sample:
        found = scene_sample.gather(self.strata, partial(self._clear_values, source), self.pool)
        if not found:
            return _Sample(None, 0.0)
        values, shares = zip(*found, strict=True)
        radiometry = Radiometry.of(np.concatenate(values, axis=1), source.date.names, self.channels)
        grainy = source.radar is not None and source.radar.grainy
        return _Sample(changed(radiometry, grainy=grainy), sum(shares) / len(self.strata))

    def _clear_values(self, source: Source, box: Box) -> tuple[Array, float] | None:
        """(planes, pixels) of a window's clear ground, and the share of it that is clear.

        They are the file's own pixels, which a shift would smooth; only the holes must be moved to meet them.
        """
        acquisition, bands = source.date
        cols, rows = (round(amount) for amount in acquisition.shift.at(*across(self.stack.grid, *box.middle_px)))
        pixels = self.stack.read(replace(acquisition, shift=Shift()), box, bands)
        pixels = as_holes(
            pixels, source.suspected_cloud, Box(box.top - rows, box.left - cols, box.bottom - rows, box.right - cols)
        )
        if pixels.state.size > _THINNED_ABOVE_PIXELS:
            pixels = pixels.part(*np.s_[::3, ::3])
        clear = pixels.clear
        return (source.as_planes(pixels).values[:, clear], float(clear.mean())) if clear.any() else None


def _whole_bytes(survey: Survey, bands: int) -> int:
    """Of the dates that are in use at one time, as 16-bit values and a state."""
    return min(len(survey.acquisitions), _DATES_IN_USE) * survey.grid.width * survey.grid.height * (2 * bands + 1)


def _cache_bytes(survey: Survey, bands: int) -> int:
    """Of a larger scene, chunks are dropped as the tiles pass, so the cache seldom fills."""
    whole_bytes = _whole_bytes(survey, bands)
    return max(whole_bytes, _MIN_CACHE_BYTES) if whole_bytes <= _MAX_WHOLE_BYTES else CACHE_BYTES


@contextmanager
def reading(
    survey: Survey,
    settings: Settings,
    overview_file: Path | None = None,
    suspected_clouds: Mapping[str, CloudMask] | None = None,
) -> Iterator[Dates]:
    """With `suspected_clouds`, by acquisition id, those are all the suspected cloud. Without, dates are screened as
    needed.
    """
    bands = max(len(acquisition.bands) for acquisition in compared_acquisitions(survey, settings))
    with (
        Stack(survey.grid, use_quality=settings.cloud_masks, cache_bytes=_cache_bytes(survey, bands)) as stack,
        closing(Overviews(survey.grid, overview_file, settings.cloud_masks)) as overviews,
        worker_threads() as pool,
    ):
        dates = Dates(survey, settings, WholeScene(stack, overviews, pool, bands))
        if suspected_clouds is not None or not settings.cloud_masks:
            dates.screening.adopt(
                {
                    index: (suspected_clouds or {}).get(acquisition.id)
                    for index, acquisition in enumerate(survey.acquisitions)
                }
            )
        yield dates
