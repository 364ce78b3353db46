"""The one reader of a survey's pixels, for detection, maps, the view and exports.

It joins three things: the `Stack`, which decodes files onto the grid and applies each date's shift and provider mask;
the stored `Overviews`, which make coarse reads quick; and the cloud masks that detection has found.
"""

import math
import threading
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, Self

import cv2
import numpy as np
from msgspec.structs import replace

from terrablink.arrays import Array
from terrablink.cache import Cache
from terrablink.cores import core_count
from terrablink.imagery import band_roles
from terrablink.imagery.acquisitions import Acquisition, AcquisitionBands, Survey
from terrablink.imagery.clouds.cloud_mask import CloudMask, apply_cloud_mask
from terrablink.imagery.filters import median_through_time
from terrablink.imagery.grid import Box
from terrablink.imagery.masks import CLEAR, CLOUD, NODATA
from terrablink.imagery.pixels import Pixels, clear_state
from terrablink.imagery.radar import Radar, recognise_radar_dates
from terrablink.imagery.raster import overviews, scene_sample
from terrablink.imagery.raster.stack import CACHE_BYTES, Stack
from terrablink.imagery.shift import Shift, normalise_position

MAX_PLANES = 16
"""A plane is a band as it is analysed. A date with more bands than this has neighbouring ones averaged."""

_MAX_OVERVIEW_PIXELS = 2_100_000
_MAX_OVERVIEW_VALUES = 16_000_000
_OVERVIEWS_IN_USE = 5  # those of the dates that a series works on at one time
_MIN_OVERVIEW_CACHE_BYTES, _MAX_OVERVIEW_CACHE_BYTES = 64 << 20, 130 << 20  # the most is two of the largest
_SAMPLE_WINDOWS = 9
_MIN_SAMPLED_CLEAR_SHARE = 0.02


def mixing(bands: int, planes: int) -> Array:
    """(planes, bands) weights that average neighbouring bands, or repeat too few."""
    edges = np.linspace(0, bands, planes + 1)
    at = np.arange(bands)
    overlap = np.clip(np.minimum(edges[1:, None], at + 1) - np.maximum(edges[:-1, None], at), 0, None)
    return (overlap / overlap.sum(axis=1, keepdims=True)).astype(np.float32)


def select_bands(survey: Survey, bands: Sequence[str] = ()) -> list[AcquisitionBands]:
    """Each acquisition with the positions of the named bands, or by default of all that are worth comparing."""
    acquisitions = survey.acquisitions
    positions = band_roles.choose_compared_bands(
        [one.band_names for one in acquisitions], bands, [one.name for one in acquisitions]
    )
    return [AcquisitionBands(*pair) for pair in zip(acquisitions, positions, strict=True)]


@dataclass(frozen=True)
class Observation:
    """All that is needed to read one date, or a composite of several. It pickles, to reach a cluster."""

    acquisition: Acquisition
    bands: tuple[int, ...]
    """The positions of the bands that are compared."""
    radar: Radar | None = None
    cloud_mask: CloudMask | None = None
    members: tuple["Member", ...] = ()
    """Of a composite: the dates whose median it is. `acquisition` is then the clearest of them."""

    @property
    def id(self) -> str:
        return self.acquisition.id

    @property
    def band_names(self) -> list[str]:
        return [self.acquisition.band_names[band] for band in self.bands]

    def to_planes(self, bands: Pixels) -> Pixels:
        """Radar becomes amplitude, and hyperspectral bands are averaged in runs."""
        values = self.radar.amplitude(bands.values) * (bands.state != NODATA) if self.radar else bands.values
        if len(values) > MAX_PLANES:
            values = np.tensordot(mixing(len(values), MAX_PLANES), values, 1)
        return Pixels(values, bands.state)


class Member(NamedTuple):
    """A date of a composite, with the (planes,) gain and offset that match its brightness to the composite's."""

    observation: Observation
    gain: Array
    offset: Array


class Sample(NamedTuple):
    """A fixed sample of some bands of a date, for stretching it and for telling how clear it is."""

    values: Array
    """(bands, pixels) of clear ground, or of cloud too if there is hardly any other."""
    clear_share: float
    """Of the pixels that have data."""
    clear_share_of_scene: float

    @classmethod
    def of(cls, windows: Sequence[Pixels], empty_share: float = 0.0) -> "Sample":
        """`empty_share` of the scene has no data, and no window."""
        clear = sum(int(pixels.clear.sum()) for pixels in windows)
        present = sum(int((pixels.state != NODATA).sum()) for pixels in windows)
        worst = CLEAR if clear > _MIN_SAMPLED_CLEAR_SHARE * present else CLOUD
        values = np.concatenate([pixels.values[:, pixels.state <= worst] for pixels in windows], axis=1)
        total = sum(pixels.state.size for pixels in windows)
        return cls(values, clear / max(present, 1), (1 - empty_share) * clear / max(total, 1))

    @property
    def nbytes(self) -> int:
        return self.values.nbytes


Date = int | Acquisition | Observation
"""A date of the survey by its index or its acquisition, or an observation that brings its own shift and cloud mask."""


class Reader:
    """Masked and aligned pixels of any date, in any box, at any level. Any thread may read.

    Level `n` is the survey's grid made `2 ** n` times coarser, and a box counts the pixels of its level. The provider's
    masks apply unless `use_quality` is off. A read that is `screened` also masks the cloud that detection suspects.
    """

    def __init__(
        self,
        survey: Survey,
        cloud_masks: Mapping[str, CloudMask] | None = None,
        overview_file: Path | None = None,
        *,
        bands: Sequence[str] = (),
        use_quality: bool = True,
        cache_bytes: int = CACHE_BYTES,
        shared_cache: bool = False,
    ) -> None:
        """`cloud_masks` are by acquisition id. `bands` names those that are compared, if the user chose some."""
        self.survey, self.grid = survey, survey.grid
        self.times = [acquisition.when for acquisition in survey.acquisitions]
        self.area_px = survey.area_px
        self.cloud_masks = {} if cloud_masks is None else cloud_masks
        self.stack = Stack(survey.grid, use_quality=use_quality, cache_bytes=cache_bytes, shared_cache=shared_cache)
        self._chosen_bands = bands
        self._index_of = survey.index_of
        self._overview_file = overview_file
        self._stored_overviews: overviews.Overviews | None = None
        self._samples: Cache[Sample] = Cache(shared=True)
        self._stopped = False
        self._opening = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def stop(self) -> None:
        """Make coarse reads, which can be long, give up by raising `Cancelled`."""
        with self._opening:
            self._stopped = True
            if self._stored_overviews:
                self._stored_overviews.close()

    def close(self) -> None:
        self.stop()
        self.stack.close()
        self._samples.clear()

    # The dates

    @cached_property
    def observations(self) -> list[Observation]:
        """One for each acquisition. Telling radar from optical imagery may read a few windows."""
        radars = recognise_radar_dates(self.stack, self._compared)
        return [
            Observation(acquisition, bands, radar, self.cloud_masks.get(acquisition.id))
            for (acquisition, bands), radar in zip(self._compared, radars, strict=True)
        ]

    @cached_property
    def _compared(self) -> list[AcquisitionBands]:
        return select_bands(self.survey, self._chosen_bands)

    @cached_property
    def band_count(self) -> int:
        """The most bands that any date has compared."""
        return max(len(bands) for _, bands in self._compared)

    @property
    def speckled(self) -> bool:
        """Whether any date is radar."""
        return any(observation.radar for observation in self.observations)

    @property
    def block_px(self) -> int:
        """The side of a box that is worth reading at once, and that memory allows."""
        return 1024 if self.band_count <= MAX_PLANES else 256

    def _observation(self, date: Date) -> Observation:
        if isinstance(date, Observation):
            return date
        return self.observations[self._index_of[date.id] if isinstance(date, Acquisition) else date]

    # Boxes

    def read(self, date: Date, box: Box, level: int = 0, *, screened: bool = True) -> Pixels:
        """The planes that are analysed: the compared bands, with radar as amplitude. Beyond the grid is nodata."""
        date = self._observation(date)
        if date.members:
            return _composite(date.members, (self.read(member.observation, box, level) for member in date.members))
        planes = date.to_planes(self.read_bands(date.acquisition, date.bands, box, level, screened=False))
        return apply_cloud_mask(planes, date.cloud_mask if screened else None, box, 2**level)

    def read_bands(
        self, acquisition: Acquisition, bands: Sequence[int], box: Box, level: int = 0, *, screened: bool = True
    ) -> Pixels:
        """Any bands, by position, in the provider's units. For display, where a level may be negative."""
        if level > 0:
            pixels = self._open_overviews().read(self.stack, acquisition, box, bands, level)
        else:
            pixels = self.stack.read(acquisition, box, bands, level)
        return apply_cloud_mask(pixels, self.cloud_masks.get(acquisition.id) if screened else None, box, 2.0**level)

    def read_mirrored(self, date: Observation, box: Box, *, screened: bool = True) -> Pixels:
        """Like `read` at level 0, but mirrored beyond the grid, so that filters see no edge there."""
        if date.members:
            return _composite(date.members, (self.read_mirrored(member.observation, box) for member in date.members))
        planes = date.to_planes(self.read_mirrored_bands(date, box))
        return apply_cloud_mask(planes, date.cloud_mask if screened else None, box)

    def read_mirrored_bands(self, date: Observation, box: Box) -> Pixels:
        """The compared bands in the provider's units, not screened, and mirrored beyond the grid."""
        inside, pixels = box.intersect(self.grid.box), Pixels.allocate(len(date.bands), box.shape)
        self.stack.read(date.acquisition, inside, date.bands, out=pixels.crop(*inside.slices_in(box)))
        if inside != box:
            spare = inside.top - box.top, box.bottom - inside.bottom, inside.left - box.left, box.right - inside.right
            for plane in (*pixels.values, pixels.state):
                cv2.copyMakeBorder(plane[inside.slices_in(box)], *spare, cv2.BORDER_REFLECT, dst=plane)
        return Pixels(pixels.values, clear_state(box.shape)) if pixels.all_clear else pixels

    def read_unshifted(self, date: Observation, box: Box) -> Pixels:
        """The compared bands as the file has them, since a shift would smooth them. The cloud mask is moved to fit."""
        pixels = self.stack.read(replace(date.acquisition, shift=Shift()), box, date.bands)
        shift_px = date.acquisition.shift.at(*normalise_position(self.grid, *box.middle_px))
        cols, rows = (round(amount) for amount in shift_px)
        return apply_cloud_mask(pixels, date.cloud_mask, box.move(-cols, -rows))

    def read_pixel(self, acquisition: Acquisition, bands: Sequence[int], row: int, col: int) -> Pixels:
        """The file's own pixel that is nearest to a place, and not a value resampled between pixels. Not screened."""
        whole_px = np.round(acquisition.shift.at(*normalise_position(self.grid, col, row))).tolist()
        snapped = replace(acquisition, shift=Shift(terms=(tuple(whole_px),)))
        return self.stack.read(snapped, Box.of_pixel(row, col), bands)

    def is_clear(self, date: Date, row: int, col: int, *, screened: bool = True) -> bool:
        if screened and self.is_suspected(date, row, col):
            return False
        return bool(self.read(date, Box.of_pixel(row, col), screened=False).clear.item())

    def is_suspected(self, date: Date, row: int, col: int) -> bool:
        """Whether the date's cloud mask covers a pixel."""
        cloud_mask = self._observation(date).cloud_mask
        return bool(cloud_mask and cloud_mask.read_at(np.array(row), np.array(col)))

    # The whole scene

    def sample(self, acquisition: Acquisition, bands: tuple[int, ...]) -> Sample:
        """From a few windows all over the scene, screened. It is kept."""
        return self._samples.get((acquisition, bands), partial(self._read_sample, acquisition, bands))

    def _read_sample(self, acquisition: Acquisition, bands: tuple[int, ...]) -> Sample:
        strata = scene_sample.stratify(self.grid.box, len(bands))
        step = 2 if len(strata) > 4 else 1
        windows, empty = [], 0
        for at in np.random.default_rng(0).permutation(len(strata)):
            pixels = self.read_bands(acquisition, bands, strata[at][0])
            if (pixels.state == NODATA).all():
                empty += 1
            else:
                windows.append(pixels.crop(*np.s_[::step, ::step]))
            if len(windows) == _SAMPLE_WINDOWS:
                break
        return Sample.of(windows or [Pixels.nodata(len(bands), (1, 1))], empty / (empty + len(windows)))

    @cached_property
    def overview_level(self) -> int:
        """The finest level at which a whole date fits in memory. Cloud and large changes are found there."""
        most_pixels = min(_MAX_OVERVIEW_PIXELS, _MAX_OVERVIEW_VALUES // min(self.band_count, MAX_PLANES))
        level = 0
        while self.grid.width * self.grid.height > most_pixels * 4**level:
            level += 1
        return level

    @property
    def overview_factor(self) -> int:
        return 1 << self.overview_level

    @property
    def overview_box(self) -> Box:
        return self.grid.coarsen(self.overview_factor).box

    @property
    def is_large(self) -> bool:
        """Whether an overview comes from the stored ones, and so decodes the whole date unless it has been stored."""
        return self.overview_level >= overviews.LEVEL

    @property
    def stores_overviews(self) -> bool:
        """A small grid is quicker to read whole."""
        return max(self.grid.box.shape) > overviews.WORTHWHILE_PX

    def read_overview(self, date: Date, *, screened: bool = True) -> Pixels:
        """The planes of a whole date at `overview_level`. The latest few are kept, so do not write to them."""
        date = self._observation(date)
        if date.members:
            return _composite(date.members, (self.read_overview(member.observation) for member in date.members))
        planes = self._overview_cache.get((date.acquisition, date.bands), partial(self._assemble_overview, date))
        return apply_cloud_mask(planes, date.cloud_mask if screened else None, self.overview_box, self.overview_factor)

    def read_preview(self, date: Date) -> tuple[Pixels, int]:
        """The overview, or the stored one if that is coarser and so spares decoding; and how many times coarser."""
        if self.is_large or not self.stores_overviews:
            return self.read_overview(date), self.overview_factor
        return self.read(date, self.grid.coarsen(overviews.FACTOR).box, overviews.LEVEL), overviews.FACTOR

    def store_overview(self, date: Observation, box: Box, coarse: Pixels) -> None:
        """Keep `overviews.coarse` of the compared bands in a box of the grid, from a caller that has decoded them."""
        top, left = box.top // overviews.FACTOR, box.left // overviews.FACTOR
        coarse_box = Box(0, 0, *coarse.state.shape).move(left, top)
        self._open_overviews().put(date.acquisition, date.bands, coarse_box, coarse)

    @cached_property
    def _overview_cache(self) -> Cache[Pixels]:
        pixel_bytes = np.dtype(np.float32).itemsize * min(self.band_count, MAX_PLANES) + 1
        in_use_bytes = _OVERVIEWS_IN_USE * math.prod(self.overview_box.shape) * pixel_bytes
        return Cache(min(max(in_use_bytes, _MIN_OVERVIEW_CACHE_BYTES), _MAX_OVERVIEW_CACHE_BYTES))

    def _assemble_overview(self, date: Observation) -> Pixels:
        whole_box = self.overview_box
        boxes = [
            part.intersect(whole_box)
            for part in whole_box.split_into_squares(max(self.block_px // self.overview_factor, 1))
        ]
        read_part = partial(self.read, date, level=self.overview_level, screened=False)
        whole = Pixels.allocate(min(len(date.bands), MAX_PLANES), whole_box.shape)
        with ThreadPoolExecutor(core_count(), "overview") as pool:
            for box, part in zip(boxes, pool.map(read_part, boxes), strict=True):
                whole.paste(part, box, whole_box)
        return whole

    def _open_overviews(self) -> overviews.Overviews:
        """Only when they are first needed, since opening them makes a file."""
        with self._opening:
            if self._stored_overviews is None:
                self._stored_overviews = overviews.Overviews(self.grid, self._overview_file, self.stack.use_quality)
                if self._stopped:
                    self._stored_overviews.close()
            return self._stored_overviews


def _composite(members: Sequence[Member], planes: Iterable[Pixels]) -> Pixels:
    """The median of each pixel's clear dates. Where none is clear, the first date shows as it is."""
    matched, first = [], None
    for member, pixels in zip(members, planes, strict=True):
        first = first or pixels
        values = pixels.values * member.gain[:, None, None] + member.offset[:, None, None]
        matched.append(np.where(pixels.clear, values, np.float32(np.nan)))
    assert first
    median = median_through_time(matched)
    never_clear = np.isnan(median[0])
    np.copyto(median, first.values, where=never_clear)
    return Pixels(median, first.state * never_clear)
