"""Which bright patches are cloud: those that are large and soft, and those that cast shadows at the scene's offset."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.clouds.cloud_shadows import MIN_CASTERS, Shade, ShadowOffset, match_shadows
from terrablink.imagery.clouds.spectral import Blobs, Colours
from terrablink.imagery.filters import shift_mask
from terrablink.imagery.masks import CLOUD

_LEVELS = (1, 2, 4, 8)
"""At a low level a cloud may merge with a town or a beach, and at a high one thin cloud is lost. So all are tried."""

_FAINT_LEVEL = 0.5
"""For wisps, in a scene that is known to have cloud."""

_MIN_AREA_M2 = 900.0
"""Nothing smaller is cloud. It is 3 x 3 pixels of Sentinel-2, and it rules out houses in finer imagery."""

_MIN_PEAK_IN_LEVELS = 1.7
"""A patch that barely passes its level is the flat top of something whose edge lies lower down."""

_RISE_OVER_BLUE_RISE = (0.6, 1.6)
"""Cloud raises green and red about as much as blue. The range allows for bands' gains and for saturated blue."""

_MAX_RED_OVER_BLUE = 1.25
"""Sand and bare soil are redder than this. Cloud is not, even over a desert."""

_MIN_NIR_OVER_BLUE = 0.65
"""Muddy and shallow water are darker than this in near infrared. Cloud is 0.8 or more, even in raw counts."""

_MIN_SOFTNESS_PX = 1.15
"""A perfect step measures 1, and the crispest real clouds 1.2, at 120 m a pixel."""

_MAX_NEW_LIKENESS = 0.4
_MAX_LIKENESS = 0.6
"""Against another date, large cloud measures under 0.2, small cloud by chance up to 0.55, and lasting ground more."""


class Candidates(NamedTuple):
    """The patches at one level of brightness. Arrays are (blobs,)."""

    blobs: Blobs
    plausible: Array
    new: Array
    """Plausible, and surely not on the other date."""
    softness_px: Array


def find_candidates(scene: Colours, other: Colours | None, pixel_m: float) -> list[Candidates]:
    return _at_levels(_LEVELS, scene, other, pixel_m)


def find_faint_candidates(scene: Colours, other: Colours | None, pixel_m: float) -> list[Candidates]:
    """Those below the usual levels. There are none unless the ground is even enough for them to stand out."""
    if _FAINT_LEVEL * scene.step < scene.unevenness:
        return []
    return _at_levels([_FAINT_LEVEL], scene, other, pixel_m)


def _at_levels(levels: Sequence[float], scene: Colours, other: Colours | None, pixel_m: float) -> list[Candidates]:
    """One entry for each of the rising `levels`, counted in the scene's steps, that has a plausible patch."""
    found = []
    for steps in levels:
        level = steps * scene.step
        peaks = scene.rise > _MIN_PEAK_IN_LEVELS * level
        if not peaks.any():
            break
        blobs = Blobs((scene.rise > level) & scene.present)
        plausible = blobs.holds(peaks) & (blobs.area_px * pixel_m**2 >= _MIN_AREA_M2) & _is_white(blobs, scene)
        if not plausible.any():
            continue
        softness_px = blobs.softness_px(scene.rise, scene.slopes)
        likeness = np.zeros(blobs.count) if other is None else blobs.likeness(scene.slopes, other.slopes)
        plausible &= (softness_px > _MIN_SOFTNESS_PX) & (likeness < _MAX_LIKENESS)
        if plausible.any():
            found.append(Candidates(blobs, plausible, plausible & (likeness < _MAX_NEW_LIKENESS), softness_px))
    return found


def _is_white(blobs: Blobs, scene: Colours) -> Array:
    bands = scene.bands
    colour = {band: blobs.mean(scene.pixels.values[band]) for band in scene.ground}
    blue = colour[bands.blue]
    blue_rise = blue - scene.ground[bands.blue]
    least, most = _RISE_OVER_BLUE_RISE
    white = colour[bands.red] < _MAX_RED_OVER_BLUE * blue
    for band in (bands.green, bands.red):
        rise = colour[band] - scene.ground[band]
        white &= (rise > least * blue_rise) & (rise < most * blue_rise)
    if bands.nir is not None:
        white &= colour[bands.nir] > _MIN_NIR_OVER_BLUE * blue
    return white


_PLAIN_AREA_M2 = 30_000.0
_PLAIN_AREA_PX = 100
"""To be cloud on its shape alone, a patch must be this large. Soft white patches of ground measured up to 1.7 ha."""

_PLAIN_SOFTNESS_M = 30.0
_PLAIN_SOFTNESS_PX = (2.9, 4.0)
"""And it must be this soft, held within this range of pixels. Roofs measure 1 to 1.5, and bright ground up to 2.8."""

_VAST_AREA_M2 = 1_000_000.0
_VAST_SOFTNESS_PX = 1.8
_COARSE_PIXEL_M = 20.0
"""At the coarse pixel of an overview cloud is crisper, but little else that is white and new covers 1 km^2."""

_VAST_NIR_OVER_BLUE = 2.0
"""Thick cloud is below this. Green land, which is vast and stands out as bright beside a large flood, is above."""

_LESSER_AREA_M2 = 10_000.0
_LESSER_SOFTNESS_M = 20.0
_LESSER_SOFTNESS_PX = (1.35, 2.0)
"""The same limits, once a scene is known to have cloud. They still spare a roof in its yard."""

_LESSER_RED_OVER_BLUE_RISE = 1.2
"""Thin cloud raises red 0.9 to 1.15 times as much as blue, and concrete or building land mostly 1.3 or more."""

_MIN_SHADED_SHARE = 0.3
"""Of the place where a patch's shadow should fall. Clouds differ in height, so few shadows fit whole."""


def find_bodies(
    scene: Colours, other: Colours | None, known: Array, pixel_m: float
) -> tuple[Array, ShadowOffset | None]:
    """The mask of the clouds, `known` among them, and where their shadows fall if that can be told."""
    candidates = find_candidates(scene, other, pixel_m)
    cloud = known.copy()
    for level in candidates:
        cloud |= level.blobs.mask_of(level.new & _is_plain(level, scene, pixel_m))
    shade = Shade(scene, other)
    match = _match(candidates, cloud, shade, pixel_m)
    if not cloud.any() and (match is None or not match.proves_cloud):
        return cloud, None

    for level in candidates:
        cloud |= level.blobs.mask_of(level.plausible & _is_lesser(level, scene, pixel_m))
    for level in find_faint_candidates(scene, other, pixel_m):
        cloud |= level.blobs.mask_of(level.new & _is_lesser(level, scene, pixel_m))
    if match is not None:
        casts_shadow = shift_mask(shade.dark, -match.offset_px)
        for level in candidates:
            cloud |= level.blobs.mask_of(level.plausible & (level.blobs.mean(casts_shadow) >= _MIN_SHADED_SHARE))
    return cloud, match


def masked_bodies(scene: Colours, pixel_m: float) -> Array:
    """The large bright parts of a provider's mask. The rest of it is shadow, or a white roof taken for cloud."""
    masked = (scene.pixels.state == CLOUD) & scene.bright
    if not masked.any():
        return masked
    blobs = Blobs(masked)
    return blobs.mask_of(blobs.area_px >= max(_PLAIN_AREA_M2 / pixel_m**2, _PLAIN_AREA_PX))


def _is_plain(level: Candidates, scene: Colours, pixel_m: float) -> Array:
    area_m2 = level.blobs.area_px * pixel_m**2
    least_softness_px = np.clip(_PLAIN_SOFTNESS_M / pixel_m, *_PLAIN_SOFTNESS_PX)
    soft = (area_m2 >= _PLAIN_AREA_M2) & (level.softness_px >= least_softness_px)
    vast = (area_m2 >= _VAST_AREA_M2) & (level.softness_px >= _VAST_SOFTNESS_PX)
    vast &= pixel_m >= _COARSE_PIXEL_M
    if scene.nir is not None:
        vast &= level.blobs.mean(scene.nir) < _VAST_NIR_OVER_BLUE * level.blobs.mean(scene.blue)
    return (soft | vast) & (level.blobs.area_px >= _PLAIN_AREA_PX)


def _is_lesser(level: Candidates, scene: Colours, pixel_m: float) -> Array:
    large = level.blobs.area_px >= _LESSER_AREA_M2 / pixel_m**2
    soft = level.softness_px >= np.clip(_LESSER_SOFTNESS_M / pixel_m, *_LESSER_SOFTNESS_PX)
    red_rise = level.blobs.mean(scene.red) - scene.ground[scene.bands.red]
    lesser = large & soft & (red_rise < _LESSER_RED_OVER_BLUE_RISE * level.blobs.mean(scene.rise))
    if (nir := scene.bands.nir) is not None:
        # Building on plants takes near infrared away, and cloud only adds to it.
        lesser &= level.blobs.mean(scene.pixels.values[nir]) > scene.ground[nir]
    return lesser


def _match(candidates: Sequence[Candidates], cloud: Array, shade: Shade, pixel_m: float) -> ShadowOffset | None:
    """Of known cloud, and of all that could be cloud, to shadows. A scene with little of either is not searched."""
    if not cloud.any() and sum(level.new.sum() for level in candidates) < MIN_CASTERS:
        return None
    casters = cloud.copy()
    for level in candidates:
        casters |= level.blobs.mask_of(level.new)
    return match_shadows(casters, shade.dark, shade.present, pixel_m)
