"""The cloud screen: cloud objects, then their fringes of haze, then their shadows."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.clouds.cloud_objects import find_bodies, masked_bodies
from terrablink.imagery.clouds.cloud_shadows import Shade
from terrablink.imagery.clouds.spectral import Blobs, Colours, find_bands, median, percentile, percentiles
from terrablink.imagery.filters import average_mask, dilate, grow_seeds
from terrablink.imagery.masks import NODATA
from terrablink.imagery.pixels import Pixels

_RED_OVER_BLUE = (0.78, 1.15)
_NIR_OVER_BLUE = (0.75, 1.7)
"""The colour of a cloud deck. Plants are brighter in near infrared, water is darker, and deserts are redder."""

_MIN_SMOOTHNESS = 3.3
"""Cloud decks measure over this and up to 8. Towns, which are grey too, measure under 2.5, and noise 1."""

_MAX_LIKENESS = 0.3
"""The cosine between two dates' slopes is above this where both show the ground."""


def overcast(scene: Colours, other: Colours | None) -> Array:
    """The mask of a grey, smooth deck that is not on the other date. It is empty for any other date."""
    bands, ground = scene.bands, scene.ground
    nothing = np.zeros(scene.blue.shape, bool)
    if bands.nir is None or not _has_deck_colour(ground[bands.blue], ground[bands.red], ground[bands.nir]):
        return nothing
    if not _is_smooth(scene) or (other is not None and _is_alike(scene, other)):
        return nothing
    return _has_deck_colour(scene.blue, scene.red, scene.pixels.values[bands.nir]) & scene.present


def _has_deck_colour(blue: Array | float, red: Array | float, nir: Array | float) -> Array:
    least_red, most_red = _RED_OVER_BLUE
    least_nir, most_nir = _NIR_OVER_BLUE
    grey = (red > least_red * blue) & (red < most_red * blue)
    return np.asarray(grey & (nir > least_nir * blue) & (nir < most_nir * blue))


def _is_smooth(scene: Colours) -> bool:
    """Smoothness is blue's median slope over its median departure from the mean of 3 x 3 pixels."""
    slope = np.hypot(scene.sample(scene.slopes.down), scene.sample(scene.slopes.across))
    detail = abs(scene.sample(scene.blue) - scene.sample(cv2.blur(scene.blue, (3, 3))))
    return median(slope) > _MIN_SMOOTHNESS * median(detail)


def _is_alike(scene: Colours, other: Colours) -> bool:
    slopes = np.array([scene.sample(plane) for plane in scene.slopes], float)
    other_slopes = np.array([scene.sample(plane) for plane in other.slopes], float)
    lengths = np.linalg.norm(slopes) * np.linalg.norm(other_slopes)
    return bool(np.vdot(slopes, other_slopes) > _MAX_LIKENESS * lengths)


_CLEAR_LINE_SLOPE = 0.5
"""From plants to soil, blue rises half as fast as red (Zhang, Guindon and Cihlar's haze transform, 2002)."""

_MIN_HAZE_IN_SPREADS = 3.0
"""Clear ground seldom passes three of its standard deviations."""

_HAZE_IN_BRIGHTNESS = (0.04, 0.07)
"""The threshold is held between these shares of the ground's brightness. Over plants they are 0.025 and 0.04 of added
reflectance: less hides nothing, and more is haze even where so much is hazy that the spread is wide."""

_MIN_NIR_OVER_BLUE = 0.65
"""Open water measures 0.2 to 0.6 at the top of the atmosphere, and hazy land more than 0.7 even in raw counts."""

_SURELY_CLEAR_PERCENTILE = 40
_CLIPPING_ROUNDS = 4
"""Clear ground is estimated from the least hazy pixels upward, so haze may be in the majority. It settles quickly."""

_FRINGE_M = 300.0
"""How far haze is followed from cloud. The limit keeps it from running on through a town or along a beach."""

_MIN_CLOUD_AROUND = 0.1
"""And this share of the ground within that reach must be cloud, since a small cloud has no wide fringe."""

_MIN_WISP_SOFTNESS_PX = 1.5
"""Roofs measure up to this. It is low because a wisp is only sought beside a large cloud."""


def with_fringe(cloud: Array, scene: Colours, pixel_m: float) -> Array:
    """The mask `cloud`, and the haze that is joined to it or lies in wisps beside it.

    Haze is blue - red / 2, which bare soil does not raise.
    """
    haze = cv2.blur(scene.blue - np.float32(_CLEAR_LINE_SLOPE) * scene.red, (3, 3))
    outside = scene.sample(haze)[~scene.sample(cloud)]
    if not len(outside):
        return cloud
    hazy = (haze > _haze_threshold(outside, scene.brightness)) & scene.present
    if scene.nir is not None:
        # Water is bluer than land and would pass for haze, but unlike haze it is dark in near infrared.
        hazy &= scene.nir > _MIN_NIR_OVER_BLUE * scene.blue
    near = average_mask(cloud, _FRINGE_M / pixel_m) > _MIN_CLOUD_AROUND
    hazy &= near
    return grow_seeds(cloud | _wisps(hazy & ~cloud, scene), hazy)


def _wisps(hazy: Array, scene: Colours) -> Array:
    """The patches of haze that are too soft to be roofs."""
    blobs = Blobs(hazy)
    return blobs.mask_of(blobs.softness_px(scene.rise, scene.slopes) > _MIN_WISP_SOFTNESS_PX)


def _haze_threshold(haze: Array, brightness: float) -> float:
    """From a sample that is partly hazy. Haze only adds, so the spread is measured below the median."""
    least, most = (share * brightness for share in _HAZE_IN_BRIGHTNESS)
    threshold = percentile(haze, _SURELY_CLEAR_PERCENTILE)
    for _ in range(_CLIPPING_ROUNDS):
        low, middle = percentiles(haze[haze <= threshold], 16, 50)
        threshold = middle + float(np.clip(_MIN_HAZE_IN_SPREADS * (middle - low), least, most))
    return threshold


UNSUSPECTED, SUSPECTED_CLOUD, SUSPECTED_SHADOW, SUSPECTED_FRINGE = range(4)
"""The marks. Ground can still be made out in shadow and under a fringe, so their cues go ahead of those on cloud."""

_SATELLITE_PIXEL_M = 10.0
_AERIAL_PIXEL_M = 2.0
"""Assumed for an unknown pixel size, with and without near infrared. Too small a guess only suspects less."""

_MIN_SIDE_PX = 16
"""A smaller image has no room for a cloud and the ground to judge it by."""

_BIASING_COVER = 0.4
_HOPELESS_COVER = 0.97
"""Between these shares, cloud has tainted the ground's statistics and they can be taken again without it."""

_MARGIN_M = 20.0
"""Cloud and shadow are grown by this much, or one pixel, to take in the faint rim that no threshold finds."""


class NamedPixels(NamedTuple):
    """(planes, rows, columns) values on any one scale with their states, and each plane's role or other name."""

    pixels: Pixels
    roles: Sequence[str]


def screen(
    date: NamedPixels, other: NamedPixels | None = None, *, pixel_size_m: float | None = None, factor: int = 1
) -> Array:
    """(rows, columns) of marks for `date`.

    `other` is the same ground on any other date, on any scale, and may be cloudy too. `pixel_size_m` is the size of a
    full-resolution pixel, and `factor` of those make the side of one given here. Pixels under a provider's mask are
    judged like the rest. Missing pixels, and imagery without colour, are never suspected.
    """
    marks = np.zeros(date.pixels.state.shape, np.uint8)
    scene = _colours_of(date)
    if scene is None:
        return marks
    other_scene = None if other is None else _colours_of(other)
    assumed_m = _AERIAL_PIXEL_M if scene.nir is None else _SATELLITE_PIXEL_M
    pixel_m = factor * (pixel_size_m or assumed_m)

    known = overcast(scene, other_scene) | masked_bodies(scene, pixel_m)
    cloud, match = find_bodies(scene, other_scene, known, pixel_m)
    if not cloud.any():
        return marks
    veiled = with_fringe(cloud, scene, pixel_m)
    if _BIASING_COVER < scene.sample(veiled).mean() < _HOPELESS_COVER:
        scene = scene.ignoring(veiled)
        cloud, match = find_bodies(scene, other_scene, cloud, pixel_m)
        veiled = with_fringe(cloud, scene, pixel_m)

    shade = Shade(scene, other_scene)
    shadow = shade.soft_patches(veiled, pixel_m)
    if match is not None:
        shadow |= shade.cast_by(veiled, match.offset_px, pixel_m)

    margin_px = max(1, round(_MARGIN_M / pixel_m))
    marks[dilate(shadow, margin_px)] = SUSPECTED_SHADOW
    marks[dilate(veiled, margin_px) & ~shadow] = SUSPECTED_FRINGE
    marks[cloud | (veiled & scene.bright)] = SUSPECTED_CLOUD
    marks[~scene.present] = UNSUSPECTED
    return marks


def _colours_of(date: NamedPixels) -> Colours | None:
    """None if the date has no colour, no pixels or no light."""
    bands = find_bands(date.roles)
    values, state = date.pixels
    if bands is None or min(state.shape) < _MIN_SIDE_PX or (state == NODATA).all():
        return None
    scene = Colours(Pixels(np.ascontiguousarray(values, np.float32), np.ascontiguousarray(state)), bands)
    return scene if scene.step > 0 else None
