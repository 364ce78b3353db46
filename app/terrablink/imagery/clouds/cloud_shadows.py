"""The one offset at which a scene's clouds cast their shadows, and the dark ground that cloud explains."""

import math
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.clouds.spectral import Blobs, Colours, Slopes
from terrablink.imagery.filters import average_mask, dilate, remove_specks, shift_mask

MIN_CASTERS = 6
"""A few bright patches match some dark ones at some offset in any scene."""

REACH_M = 5000.0
"""Cumulus at 3 km, under a sun 30 degrees high, casts its shadow this far."""

_MIN_OFFSET_M = 120.0
"""Buildings cast shorter shadows than this, and clouds longer ones."""

_MIN_OFFSET_PX = 2.0
"""Any nearer, and a patch would be matched with its own rim."""

_SEARCH_SIDE_PX = 400
"""Larger scenes are searched at a coarser pixel, which holds the cost to a few milliseconds."""

_TREND_SIGMA_PX = 12.0
"""A match falls off within a cloud's width. Anything broader is the lie of the land, such as a town beside the sea."""

_MIN_PROMINENCE = 7.0
"""For a match to place the shadows of known cloud. Cloudy scenes measured 8 to 56, and most clear ones under 7."""

_PROVING_PROMINENCE = 10.0
_PROVING_EVIDENCE = 12.0
"""For a match to prove cloud by itself. Chance gives about the logarithm of the offsets tried, which is 10 or 11."""


class ShadowOffset(NamedTuple):
    offset_px: Array
    """From a cloud to its shadow, as (row, column)."""
    prominence: float
    """The height of the match, in standard deviations over all offsets."""
    evidence: float
    """The log likelihood ratio of so many patches meeting dark ground, against chance."""

    @property
    def proves_cloud(self) -> bool:
        return self.prominence > _PROVING_PROMINENCE and self.evidence > _PROVING_EVIDENCE


def match_shadows(casters: Array, dark: Array, present: Array, pixel_m: float) -> ShadowOffset | None:
    """The offset that lays the most `casters` on `dark`, or None if no offset stands out.

    All three masks are (rows, columns). Each patch of `casters` has a vote of the square root of its area.
    """
    _, labels, stats, _ = cv2.connectedComponentsWithStats(casters.view(np.uint8))
    area_px = stats[1:, cv2.CC_STAT_AREA]
    vote_per_pixel = np.r_[0, 1 / np.sqrt(area_px)].astype(np.float32)
    shrink = math.ceil(max(casters.shape) / _SEARCH_SIDE_PX)
    votes = _shrunk(vote_per_pixel.take(labels), shrink)
    visible = _shrunk(present & ~casters, shrink)
    shaded = _shrunk(dark & ~casters, shrink)
    if not votes.any() or not 0 < shaded.sum() < visible.sum():
        return None

    reach = int(min(REACH_M / (pixel_m * shrink), max(votes.shape) / 2))
    chance = float(shaded.sum() / visible.sum())
    excess = _overlaps(votes, shaded - np.float32(chance) * visible, reach)
    relief = excess - cv2.GaussianBlur(excess, (0, 0), _TREND_SIGMA_PX)
    best = np.unravel_index(relief.argmax(), relief.shape)
    offset_px = (np.array(best) - reach) * shrink
    too_near = np.hypot(*offset_px) < max(_MIN_OFFSET_M / pixel_m, _MIN_OFFSET_PX)
    if too_near or relief[best] <= _MIN_PROMINENCE * relief.std():
        return None

    seen = float(_overlaps(votes, visible, reach)[best])
    share = chance + float(excess[best]) / max(seen, 1e-9)
    inside = np.count_nonzero(shift_mask(casters, offset_px) & present) / area_px.sum()
    evidence = _evidence(share, chance, inside * _independent_votes(area_px))
    return ShadowOffset(offset_px, float(relief[best] / relief.std()), evidence)


def _shrunk(plane: Array, shrink: int) -> Array:
    """Means over squares of `shrink` pixels a side."""
    return cv2.blur(plane.astype(np.float32), (shrink, shrink), anchor=(0, 0))[::shrink, ::shrink].copy()


def _overlaps(votes: Array, plane: Array, reach: int) -> Array:
    """The sum over x of votes(x) * plane(x + offset), as (2 reach + 1, 2 reach + 1) with no offset in the middle."""
    return cv2.matchTemplate(np.pad(plane, reach), votes, cv2.TM_CCORR)


def _independent_votes(area_px: Array) -> float:
    """Kish's effective number, (sum w)^2 / sum w^2, of votes with the weights w = sqrt(area)."""
    return float(np.sqrt(area_px).sum() ** 2 / area_px.sum())


def _evidence(share: float, chance: float, trials: float) -> float:
    """The binomial log likelihood ratio of a `share` of hits against `chance`."""
    share = min(share, 1 - 1e-6)
    if share <= chance:
        return 0.0
    return trials * float(share * np.log(share / chance) + (1 - share) * np.log((1 - share) / (1 - chance)))


_MAX_LIGHT = 0.75
"""Full shadow leaves 0.2 to 0.5 of the light, so this is about the middle of its edge."""

_BLACK = 0.05
"""Ratios of light are taken against no less than this, below which they are noise."""

_WATER_NIR_OVER_RED = 0.8
"""Water is darker than this. Shaded land is not, even where it is bare."""

_HEIGHTS = (0.7, 0.85, 1.0, 1.15, 1.3)
"""The heights of a scene's clouds and of their tops, as multiples of the usual one."""

_SLACK_M = 30.0
"""How far a shadow may reach past the outline of its cloud, whose thin rim is not seen but still shades."""

_MIN_SOFTNESS_PX = 2.2
"""A shore or a field's edge measures 1 to 2 pixels, and the penumbra of a soft cloud more."""

_MIN_DARKNESS = 0.4
_MIN_AREA_M2 = 20_000.0
"""Harvested fields are paler than this, and the shadows of towers smaller."""

_MAX_AREA_IN_CLOUDS = 2.0
"""A patch more than twice as large as all the scene's cloud is likelier to be a flood or a burn."""


class Shade:
    """Where a date is dark: against its own ground and, where another date shows that place, against that too."""

    def __init__(self, scene: Colours, other: Colours | None) -> None:
        self._scene = scene
        self._other = other
        self.present = scene.present
        self._ground = scene.present & ~scene.bright

    @cached_property
    def dark(self) -> Array:
        """Water is left out unless the other date has it too, so that a flood is never matched to a cloud."""
        new_water = _water(self._scene)
        if self._other is not None:
            new_water &= ~_water(self._other)
        return (self._light < _MAX_LIGHT) & self._ground & ~new_water

    def cast_by(self, cloud: Array, offset_px: Array, pixel_m: float) -> Array:
        """The dark pixels at about `offset_px` from cloud."""
        zone = np.zeros(cloud.shape, bool)
        for height in _HEIGHTS:
            zone |= shift_mask(cloud, height * offset_px)
        return remove_specks(self.dark & dilate(zone, max(1, round(_SLACK_M / pixel_m))))

    def soft_patches(self, cloud: Array, pixel_m: float) -> Array:
        """Shadow whose cloud cannot be told: new, soft-edged, near some cloud, and neither water nor bare ground.

        It needs another date and near infrared, without which a flood or a hillside would pass.
        """
        scene, other = self._scene, self._other
        if other is None or scene.nir is None or other.nir is None:
            return np.zeros(cloud.shape, bool)
        blobs = Blobs(self.dark & self._compared & ~cloud)
        darkness = 1 - np.minimum(self._light, 1)
        shadow = blobs.softness_px(darkness, Slopes.of(darkness, scene.present)) > _MIN_SOFTNESS_PX
        shadow &= blobs.mean(darkness) > _MIN_DARKNESS
        shadow &= blobs.area_px * pixel_m**2 > _MIN_AREA_M2
        shadow &= blobs.area_px < _MAX_AREA_IN_CLOUDS * np.count_nonzero(cloud)
        shadow &= blobs.holds(average_mask(cloud, REACH_M / pixel_m) > 0)
        # Water is darker in near infrared than in red. Clearing and burning darken near infrared but not red.
        shadow &= blobs.mean(scene.nir) > blobs.mean(scene.red)
        red_now = blobs.mean(scene.light(scene.red, self._compared))
        red_then = blobs.mean(other.light(other.red, self._compared))
        return blobs.mask_of(shadow & (red_now < red_then))

    @cached_property
    def _compared(self) -> Array:
        """Where both dates show ground."""
        if self._other is None:
            return np.zeros(self._ground.shape, bool)
        return self._ground & self._other.present & ~self._other.bright

    @cached_property
    def _light(self) -> Array:
        """max(a, a / b), where a and b are the light of this date and of the other, and 1 is usual."""
        scene, other = self._scene, self._other
        if other is None:
            return scene.light(scene.red if scene.nir is None else scene.nir, self._ground)
        # Air scatters least near infrared into a shadow, so shadow is deepest there.
        if scene.nir is None or other.nir is None:
            own, theirs = scene.red, other.red
        else:
            own, theirs = scene.nir, other.nir
        expected = np.clip(other.light(theirs, other.present & ~other.bright), _BLACK, 1)
        expected[~other.present] = 1
        return cv2.max(scene.light(own, self._ground), _BLACK) / expected


def _water(scene: Colours) -> Array:
    if scene.nir is None:
        return np.zeros(scene.red.shape, bool)
    return scene.nir < np.float32(_WATER_NIR_OVER_RED) * scene.red
