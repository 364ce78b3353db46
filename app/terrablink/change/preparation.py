"""Preparing each date for comparison: co-registering it, masking its cloud, and sampling its statistics.

`Dates.prepare` takes these steps for one date and returns a frozen `PreparedDate`. Each step is a class below, which
remembers its results. `_Coregistration` and `_CloudScreening` ask `_SceneSampler` how clear a date is, and know nothing
of each other.

A date is prepared only when it is asked for, so a long series is decoded once, as scoring comes to each date, and
adding a date to a project reads few of the others.
"""

import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import structs

from terrablink.arrays import Array
from terrablink.change.channels import Channels
from terrablink.change.cues import features
from terrablink.change.cues.features.layout import FeatureLayout
from terrablink.change.pair import Radiometry
from terrablink.change.settings import Settings, compared_acquisitions
from terrablink.cores import core_count, worker_threads
from terrablink.errors import Error
from terrablink.imagery.acquisitions import AcquisitionBands, Survey
from terrablink.imagery.band_roles import ROLES
from terrablink.imagery.clear_dates import select_clearest
from terrablink.imagery.clouds.cloud_mask import CloudMask
from terrablink.imagery.clouds.screen import NamedPixels, screen_for_cloud
from terrablink.imagery.clouds.spectral import find_bands
from terrablink.imagery.coregistration import registration
from terrablink.imagery.coregistration.tie_points import EdgeCache
from terrablink.imagery.grid import Box
from terrablink.imagery.raster import scene_sample
from terrablink.imagery.raster.stack import CACHE_BYTES
from terrablink.imagery.reader import MAX_PLANES, Member, Observation, Reader, mixing
from terrablink.imagery.shift import Shift
from terrablink.progress import Progress, silent

_DATES_IN_USE = 5  # one that is scored, the two that it is compared with, and the next two, which are fitted
_MIN_CACHE_BYTES, _MAX_WHOLE_BYTES = 128 << 20, 200 << 20
_THINNED_ABOVE_PIXELS = 20_000
_CLOUD_SAMPLE_FACTOR = 2


@dataclass(frozen=True)
class PreparationParams:
    reference_as_clear: float = 0.7
    """The reference is the first date that has this much of the clearest one's clear ground."""
    radar_reference_weight: float = 0.1
    """Beside optical dates. Radar looks sideways, so it misplaces whatever stands high."""
    partner_steps: tuple[int, ...] = (-1, 1, -2, 2, -3, 3)
    """The neighbours among which the cloud screen seeks a clear date to compare with."""
    partner_clear_share: float = 0.9
    min_cloudy_windows: int = 2
    """Of a large scene's sample. One may be a false alarm, and is too little cloud to bend the fit."""
    min_ground_share: float = 0.01
    """With less beside suspected cloud, a date's statistics include that cloud."""
    max_composite_dates: int = 5
    max_composite_gain: float = 1.5
    """More than this between two dates of a period comes of cloud or snow, and not of light."""


PARAMS = PreparationParams()


@dataclass(frozen=True, kw_only=True)
class PreparedDate(Observation):
    """A date with its shift (in `acquisition`), its `cloud_mask` and its statistics. The reader reads it as it is."""

    index: int
    radiometry: Radiometry | None
    """None if nothing of the date is clear."""
    clear_share: float
    """Of the scene, by the provider's masks alone."""
    ground_share: float
    """Of the scene, without suspected cloud too."""


def require_radiometries(before: PreparedDate, after: PreparedDate) -> tuple[Radiometry, Radiometry]:
    if not (before.radiometry and after.radiometry):
        raise Error("One of these two dates shows no clear ground. Choose another pair of dates.")
    return before.radiometry, after.radiometry


def feature_layout(survey: Survey, settings: Settings) -> FeatureLayout:
    """How the cues of such a detection are described. It depends on the compared bands."""
    return features.make_layout(_channels(survey, settings).names)


@contextmanager
def open_dates(
    survey: Survey,
    settings: Settings,
    overview_file: Path | None,
    cloud_masks: Mapping[str, CloudMask],
    unscreened: Collection[str] = (),
    progress: Progress = silent,
) -> Iterator["Dates"]:
    """Open a survey's dates. `cloud_masks` are those already found, and the `unscreened` ids have yet to be tried."""
    in_use_bytes = _in_use_bytes(survey, settings)
    # Of a larger scene, chunks are dropped as the tiles pass, so the cache seldom fills.
    cache_bytes = max(in_use_bytes, _MIN_CACHE_BYTES) if in_use_bytes <= _MAX_WHOLE_BYTES else CACHE_BYTES
    reader = Reader(
        survey,
        cloud_masks,
        overview_file,
        bands=settings.bands,
        use_quality=settings.cloud_masks,
        cache_bytes=cache_bytes,
    )
    # Preparation has threads of its own, so that a job in the pool can wait for a date without blocking its steps.
    with reader, ThreadPoolExecutor(core_count() + 1, "prepare") as own_pool, worker_threads() as pool:
        sampler = _SceneSampler(reader, _channels(survey, settings), own_pool)
        coregistration = _Coregistration(sampler, _choose_reference(sampler, progress))
        screening = _CloudScreening(sampler, unscreened if settings.cloud_masks else ())
        yield Dates(settings, pool, sampler, coregistration, screening)


class Dates:
    """The dates of a detection, by index, and what they share. Any thread may call it."""

    def __init__(
        self,
        settings: Settings,
        pool: ThreadPoolExecutor,
        sampler: "_SceneSampler",
        coregistration: "_Coregistration",
        screening: "_CloudScreening",
    ) -> None:
        self.settings, self.pool = settings, pool
        self.reader, self.channels, self.strata = sampler.reader, sampler.channels, sampler.strata
        self.survey = self.reader.survey
        """As it was given. `align_survey` gives it with the shifts."""
        self.ids = [acquisition.id for acquisition in self.survey.acquisitions]
        self.index_of = self.survey.index_of
        self.layout = feature_layout(self.survey, settings)
        self.reference = coregistration.reference
        self.fit_in_cache = _in_use_bytes(self.survey, settings) <= _MAX_WHOLE_BYTES
        """Whether the dates that are in use at one time stay decoded whole."""
        self._sampler, self._coregistration, self._screening = sampler, coregistration, screening
        self._prepared: dict[int, PreparedDate] = {}

    def __len__(self) -> int:
        return len(self.ids)

    def prepare(self, index: int) -> PreparedDate:
        if index in self._prepared:
            return self._prepared[index]
        aligned = self._coregistration.align(index)
        cloud_mask = self._screening.mask_for_scoring(index, self._align_for_screening(index))
        clear = self._sampler.sample_unscreened(index)
        ground = self._sampler.sample(replace(aligned, cloud_mask=cloud_mask)) if cloud_mask else clear
        self._prepared[index] = PreparedDate(
            aligned.acquisition,
            aligned.bands,
            aligned.radar,
            cloud_mask,
            index=index,
            radiometry=(ground if ground.share >= PARAMS.min_ground_share else clear).radiometry,
            clear_share=clear.share,
            ground_share=ground.share,
        )
        return self._prepared[index]

    def prepare_composite(self, period: Sequence[int]) -> PreparedDate:
        """The median of a period's clearest few dates, with the statistics and the id of the clearest."""
        middle = np.mean(period)
        lead, *others = sorted(
            map(self.prepare, period), key=lambda date: (-round(date.ground_share, 1), abs(date.index - middle))
        )
        others = [date for date in others if date.ground_share and date.band_names == lead.band_names]
        if not others:
            return lead
        members = [_match_brightness(date, lead) for date in [lead, *others][: PARAMS.max_composite_dates]]
        return replace(lead, cloud_mask=None, members=tuple(members))

    def complete_cloud_mask(self, date: PreparedDate) -> PreparedDate:
        """With any cloud that the sample of a large scene missed. It costs little once the date has been scored."""
        if not date.members:
            return replace(date, cloud_mask=self._find_cloud_mask(date.index))
        members = []
        for member in date.members:
            own = self.prepare(self.index_of[member.observation.id])
            members.append(member._replace(observation=self.complete_cloud_mask(own)))
        return replace(date, members=tuple(members))

    def find_cloud_masks(self) -> dict[str, CloudMask]:
        """The complete ones, by acquisition id, of the dates that have any."""
        return {one: mask for one, index in self.index_of.items() if (mask := self._find_cloud_mask(index))}

    def align_survey(self) -> Survey:
        """The survey with every date's shift."""
        acquisitions = (self._coregistration.align(index).acquisition for index in range(len(self)))
        return structs.replace(self.survey, acquisitions=tuple(acquisitions))

    def _find_cloud_mask(self, index: int) -> CloudMask | None:
        return self._screening.mask(index, self._align_for_screening(index))

    def _align_for_screening(self, index: int) -> list[Observation]:
        return [self._coregistration.align(at) for at in self._screening.choose_dates(index)]


def _match_brightness(date: PreparedDate, lead: PreparedDate) -> Member:
    own, wanted = require_radiometries(date, lead)
    gain = np.clip(wanted.spread / own.spread, 1 / PARAMS.max_composite_gain, PARAMS.max_composite_gain)
    return Member(date, gain, wanted.median - gain * own.median)


def _channels(survey: Survey, settings: Settings) -> Channels:
    return Channels([date.names for date in compared_acquisitions(survey, settings)])


def _in_use_bytes(survey: Survey, settings: Settings) -> int:
    """Of the dates that are in use at one time, as 16-bit values and a state."""
    bands = max(len(date.bands) for date in compared_acquisitions(survey, settings))
    return min(len(survey.acquisitions), _DATES_IN_USE) * survey.grid.width * survey.grid.height * (2 * bands + 1)


class _Statistics(NamedTuple):
    radiometry: Radiometry | None
    share: float
    """Of the scene that is not masked."""


class _SceneSampler:
    """Measures dates on a fixed sample of the scene. The pixels are not shifted, which would smooth them."""

    def __init__(self, reader: Reader, channels: Channels, pool: ThreadPoolExecutor) -> None:
        self.reader, self.channels, self.pool = reader, channels, pool
        self.strata = scene_sample.stratify(reader.grid.box, reader.band_count)
        self._unscreened: dict[int, _Statistics] = {}

    def sample_unscreened(self, index: int) -> _Statistics:
        """Under the provider's masks alone."""
        if index not in self._unscreened:
            self._unscreened[index] = self.sample(replace(self.reader.observations[index], cloud_mask=None))
        return self._unscreened[index]

    def clear_share(self, index: int) -> float:
        return self.sample_unscreened(index).share

    def sample(self, date: Observation) -> _Statistics:
        found = scene_sample.read_sample(self.strata, partial(self._read_clear_values, date), self.pool)
        if not found:
            return _Statistics(None, 0.0)
        values, shares = zip(*found, strict=True)
        radiometry = Radiometry.of(np.concatenate(values, axis=1), date.band_names, self.channels)
        return _Statistics(
            radiometry.adapt_to_radar(date.radar) if date.radar else radiometry, sum(shares) / len(self.strata)
        )

    def _read_clear_values(self, date: Observation, box: Box) -> tuple[Array, float] | None:
        """(planes, pixels) of a window's clear ground, and the share of it that is clear."""
        pixels = self.reader.read_unshifted(date, box)
        if pixels.state.size > _THINNED_ABOVE_PIXELS:
            pixels = pixels.crop(*np.s_[::3, ::3])
        clear = pixels.clear
        return (date.to_planes(pixels).values[:, clear], float(clear.mean())) if clear.any() else None


def _choose_reference(sampler: _SceneSampler, progress: Progress) -> int:
    """The date that stays where it is: the one that already does, or the first that is about as clear as any."""
    dates = sampler.reader.observations
    statuses = [date.acquisition.shift.status for date in dates]
    if "reference" in statuses:
        return statuses.index("reference")
    has_optical = not all(date.radar for date in dates)
    shares = {}
    for index, date in enumerate(dates):
        progress("Reading masks", index / len(dates))
        weight = PARAMS.radar_reference_weight if date.radar and has_optical else 1
        shares[index] = weight * sampler.clear_share(index)
        if shares[index] > PARAMS.reference_as_clear:  # no later date could be chosen instead
            break
    return select_clearest(shares, PARAMS.reference_as_clear)[0]


class _Coregistration:
    """Measures each date's shift from the reference, unless the survey has it already."""

    def __init__(self, sampler: _SceneSampler, reference: int) -> None:
        self.reference = reference
        self._sampler = sampler
        self._dates = list(sampler.reader.observations)
        self._known_edges = EdgeCache()
        self._lock = threading.Lock()
        if self._shift(reference).status == "pending":
            self._set_shift(reference, structs.replace(self._shift(reference), status="reference"))

    def align(self, index: int) -> Observation:
        """Earlier dates are aligned first, so that the result does not depend on the order of the calls."""
        if self._shift(index).status == "pending":
            with self._lock:
                for at in range(index + 1):
                    if self._shift(at).status == "pending":
                        self._set_shift(at, self._measure(at))
        return self._dates[index]

    def _measure(self, index: int) -> Shift:
        """A date that has little in common with the reference may have more with the nearest that is aligned."""
        sampler = self._sampler
        if not sampler.clear_share(index):
            return structs.replace(self._shift(index), status="unmeasurable")
        aligned = [at for at in range(len(self._dates)) if self._shift(at).status == "measured"]
        nearest = sorted(aligned, key=lambda at: abs(at - index))[:1]
        for fixed in (self.reference, *nearest):
            shift = registration.measure_shift(
                sampler.reader.stack, self._with_bands(fixed), self._with_bands(index), sampler.pool, self._known_edges
            )
            if shift.status == "measured":
                break
        return shift

    def _with_bands(self, index: int) -> AcquisitionBands:
        return AcquisitionBands(self._dates[index].acquisition, self._dates[index].bands)

    def _shift(self, index: int) -> Shift:
        return self._dates[index].acquisition.shift

    def _set_shift(self, index: int, shift: Shift) -> None:
        date = self._dates[index]
        self._dates[index] = replace(date, acquisition=structs.replace(date.acquisition, shift=shift))


class _CloudScreening:
    """Finds the cloud that the provider has not masked, on each date's overview beside a clear neighbour's."""

    def __init__(self, sampler: _SceneSampler, unscreened: Collection[str]) -> None:
        self._reader, self._sampler = sampler.reader, sampler
        grid, dates = self._reader.grid, self._reader.observations
        self._pixel_size_m = grid.pixel_size if grid.geod else None
        self._unscreened = unscreened
        self._masks = {index: date.cloud_mask for index, date in enumerate(dates) if date.id not in unscreened}

    def choose_dates(self, index: int) -> list[int]:
        """The date, and the nearest clear one if there is any: what is on both is no cloud.

        There are none if the date came with its mask, or has no colour to screen by.
        """
        if self._reader.observations[index].id not in self._unscreened or not self._has_colour(index):
            return []
        nearby = [index + step for step in PARAMS.partner_steps if 0 <= index + step < len(self._reader.times)]
        candidates = []
        for other in filter(self._has_colour, nearby):
            candidates.append(other)
            if self._sampler.clear_share(other) >= PARAMS.partner_clear_share:  # the rest need not be decoded yet
                break
        return [index, max(candidates, key=self._sampler.clear_share)] if candidates else [index]

    def mask_for_scoring(self, index: int, chosen: Sequence[Observation]) -> CloudMask | None:
        """What is kept out of the fit, and scored apart.

        A large scene is decoded an extra time for that only if its sample shows cloud. If not, what little there is
        is found on the overview that scoring leaves, and its cues are tagged then.
        """
        if chosen and self._reader.is_large and not self._is_sample_cloudy(chosen):
            return None
        return self.mask(index, chosen)

    def mask(self, index: int, chosen: Sequence[Observation]) -> CloudMask | None:
        """From the dates of `choose_dates`, aligned."""
        if chosen and index not in self._masks:
            reader = self._reader
            overviews = [NamedPixels(reader.read_overview(date, screened=False), _plane_names(date)) for date in chosen]
            marks = screen_for_cloud(*overviews, pixel_size_m=self._pixel_size_m, factor=reader.overview_factor)
            self._masks[index] = CloudMask.of(marks, reader.overview_factor)
        return self._masks.get(index)

    def _is_sample_cloudy(self, chosen: Sequence[Observation]) -> bool:
        windows = [boxes[0] for boxes in self._sampler.strata]
        cloudy = self._sampler.pool.map(partial(self._is_window_cloudy, chosen), windows)
        return sum(cloudy) >= PARAMS.min_cloudy_windows

    def _is_window_cloudy(self, dates: Sequence[Observation], box: Box) -> bool:
        windows = [
            NamedPixels(
                self._reader.read(date, box, screened=False).downsample(_CLOUD_SAMPLE_FACTOR), _plane_names(date)
            )
            for date in dates
        ]
        return bool(screen_for_cloud(*windows, pixel_size_m=self._pixel_size_m, factor=_CLOUD_SAMPLE_FACTOR).any())

    def _has_colour(self, index: int) -> bool:
        date = self._reader.observations[index]
        return not date.radar and find_bands(_plane_names(date)) is not None and self._sampler.clear_share(index) > 0


def _plane_names(date: Observation) -> list[str]:
    """A run of hyperspectral bands is named for one of them that has a role."""
    names = date.band_names
    if len(names) <= MAX_PLANES:
        return names
    runs = mixing(len(names), MAX_PLANES)
    return [next((name for name, share in zip(names, run, strict=True) if share and name in ROLES), "") for run in runs]
