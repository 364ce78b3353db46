"""The one offset at which a scene's clouds cast their shadows, and the dark ground that cloud explains."""

import math
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.clouds.params import PARAMS
from terrablink.imagery.clouds.spectral import Blobs, ColourImage, measure_gradient
from terrablink.imagery.filters import remove_specks, shift_mask

_SEARCH_SIDE_PX = 400  # larger scenes are searched at a coarser pixel, which holds the cost to a few milliseconds
_MIN_OFFSET_PX = 2.0  # any nearer, and a patch would be matched with its own rim
_BLACK = 0.05  # ratios of less light than this are noise


class ShadowOffset(NamedTuple):
    row_col_px: Array
    """From a cloud to its shadow."""
    evidence: float
    """The log likelihood ratio of so many patches meeting dark ground, against chance."""

    @property
    def proves_cloud(self) -> bool:
        return self.evidence > PARAMS.proving_evidence


def find_shadow_offset(casters: Array, dark: Array, present: Array, pixel_m: float) -> ShadowOffset | None:
    """The offset that lays the most `casters` on `dark`, or None if none stands out or it is a building's.

    All three masks are (rows, columns). Each patch of `casters` has a vote of the square root of its area.
    """
    _, labels, stats, _ = cv2.connectedComponentsWithStats(casters.view(np.uint8))
    area_px = stats[1:, cv2.CC_STAT_AREA]
    vote_per_pixel = np.r_[0, 1 / np.sqrt(area_px)].astype(np.float32)
    factor = math.ceil(max(casters.shape) / _SEARCH_SIDE_PX)
    votes = _coarsen(vote_per_pixel.take(labels), factor)
    visible = _coarsen(present & ~casters, factor)
    shaded = _coarsen(dark & ~casters, factor)
    if not votes.any() or not 0 < shaded.sum() < visible.sum():
        return None

    reach = int(min(PARAMS.shadow_reach_m / (pixel_m * factor), max(votes.shape) / 2))
    chance = float(shaded.sum() / visible.sum())
    excess = _cross_correlate(votes, shaded - np.float32(chance) * visible, reach)
    detrended = excess - cv2.GaussianBlur(excess, (0, 0), PARAMS.trend_sigma_px)
    best = np.unravel_index(detrended.argmax(), detrended.shape)
    row_col_px = (np.array(best) - reach) * factor
    too_short = np.hypot(*row_col_px) < max(PARAMS.min_offset_m / pixel_m, _MIN_OFFSET_PX)
    if too_short or detrended[best] <= PARAMS.min_match_sigmas * detrended.std():
        return None

    votes_in_view = float(_cross_correlate(votes, visible, reach)[best])
    hit_rate = chance + float(excess[best]) / max(votes_in_view, 1e-9)
    share_in_view = np.count_nonzero(shift_mask(casters, row_col_px) & present) / area_px.sum()
    # Kish's effective number, (sum w)^2 / sum w^2, of votes with the weights w = sqrt(area).
    trials = share_in_view * np.sqrt(area_px).sum() ** 2 / area_px.sum()
    return ShadowOffset(row_col_px, _weigh_evidence(hit_rate, chance, trials))


def _coarsen(plane: Array, factor: int) -> Array:
    """Means over squares of `factor` pixels a side, which need not divide the plane."""
    return cv2.blur(plane.astype(np.float32), (factor, factor), anchor=(0, 0))[::factor, ::factor].copy()


def _cross_correlate(votes: Array, plane: Array, reach: int) -> Array:
    """The sum over x of votes(x) * plane(x + offset), as (2 reach + 1, 2 reach + 1) with no offset in the middle."""
    return cv2.matchTemplate(np.pad(plane, reach), votes, cv2.TM_CCORR)


def _weigh_evidence(hit_rate: float, chance: float, trials: float) -> float:
    """The binomial log likelihood ratio of a rate of hits against `chance`."""
    rate = min(hit_rate, 1 - 1e-6)
    if rate <= chance:
        return 0.0
    return float(trials * (rate * np.log(rate / chance) + (1 - rate) * np.log((1 - rate) / (1 - chance))))


class Shade:
    """Where a date is dark: against its own ground and, where another date shows that place, against that too."""

    def __init__(self, image: ColourImage, other: ColourImage | None) -> None:
        self._image, self._other = image, other

    @cached_property
    def dark(self) -> Array:
        """Water is left out unless the other date has it too, so that a flood is never matched to a cloud."""
        new_water = _mask_water(self._image)
        if self._other is not None:
            new_water &= ~_mask_water(self._other)
        return (self._light < PARAMS.max_light) & _mask_ground(self._image) & ~new_water

    def find_cast_shadow(self, cloud: Array, offset: ShadowOffset) -> Array:
        """The dark pixels at about that offset from cloud."""
        zone = np.logical_or.reduce([shift_mask(cloud, height * offset.row_col_px) for height in PARAMS.heights])
        return remove_specks(self.dark & zone)

    def find_stray_shadow(self, cloud: Array) -> Array:
        """Shadow whose own cloud cannot be told: newly dark, soft-edged, and neither water nor bare ground.

        It needs another date and near infrared, without which a flood or a hillside would pass.
        """
        image, other = self._image, self._other
        if other is None or image.nir is None or other.nir is None:
            return np.zeros(cloud.shape, bool)
        ground = _mask_ground(image) & _mask_ground(other)
        blobs = Blobs(self.dark & ground & ~cloud)
        darkness = 1 - np.minimum(self._light, 1)
        soft = blobs.measure_softness_px(darkness, measure_gradient(darkness, image.present)) > PARAMS.shadow_edge_px
        small = blobs.area_px < PARAMS.max_shadow_in_clouds * np.count_nonzero(cloud)
        # Water is darker in near infrared than in red. Clearing and burning darken near infrared but not red.
        dry = blobs.average(image.nir) > blobs.average(image.red)
        own_red, other_red = (blobs.average(date.scale_light(date.red, ground)) for date in (image, other))
        return blobs.draw(soft & small & dry & (own_red < other_red))

    @cached_property
    def _light(self) -> Array:
        """max(a, a / b), where a and b are the light of this date and of the other, and 1 is usual."""
        image, other = self._image, self._other
        # Air scatters least near infrared into a shadow, so shadow is deepest there.
        if other is None:
            return image.scale_light(image.red if image.nir is None else image.nir, _mask_ground(image))
        own, theirs = (image.red, other.red) if image.nir is None or other.nir is None else (image.nir, other.nir)
        expected = np.clip(other.scale_light(theirs, _mask_ground(other)), _BLACK, 1)
        expected[~other.present] = 1
        return cv2.max(image.scale_light(own, _mask_ground(image)), _BLACK) / expected


def _mask_ground(image: ColourImage) -> Array:
    return image.present & ~image.bright


def _mask_water(image: ColourImage) -> Array:
    if image.nir is None:
        return np.zeros(image.red.shape, bool)
    return image.nir < np.float32(PARAMS.water_nir_over_red) * image.red
