"""Which pixels are cloud: a deck over the scene, white patches that are soft or cast shadows, and their haze."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.clouds.cloud_shadows import Shade, ShadowOffset, find_shadow_offset
from terrablink.imagery.clouds.params import PARAMS
from terrablink.imagery.clouds.spectral import Blobs, ColourImage, median
from terrablink.imagery.filters import average_mask, grow_seeds, shift_mask
from terrablink.imagery.masks import CLOUD

# These spare clear scenes the search for shadows, and hardly alter the result.
_MIN_AREA_M2 = 900.0
_MIN_CASTERS = 6


class Candidates(NamedTuple):
    """The patches above one level of brightness. Arrays are (blobs,)."""

    blobs: Blobs
    plausible: Array
    """White, and not on the other date."""
    area_m2: Array
    softness_px: Array

    def draw(self, chosen: Array | bool = True) -> Array:
        return self.blobs.draw(self.plausible & chosen)

    def is_large_and_soft(self, min_area_m2: float, min_softness_px: float) -> Array:
        return (self.area_m2 >= min_area_m2) & (self.softness_px >= min_softness_px)


def find_known_cloud(image: ColourImage, other: ColourImage | None, pixel_m: float) -> Array:
    """A deck, and the large bright parts of a provider's mask. The rest of that is shadow, or a white roof."""
    cloud = _find_deck(image, other)
    if (masked := image.pixels.state == CLOUD).any():
        blobs = Blobs(masked & image.bright)
        cloud |= blobs.draw(blobs.area_px * pixel_m**2 >= PARAMS.soft_area_m2)
    return cloud


def find_cloud(
    image: ColourImage, other: ColourImage | None, known: Array, pixel_m: float
) -> tuple[Array, ShadowOffset | None]:
    """The mask of the cloud, `known` among it, and where its shadows fall if that can be told."""
    levels = list(_find_candidates(image, other, pixel_m))
    cloud = known.copy()
    for level in levels:
        cloud |= level.draw(_has_cloud_shape(level, image, pixel_m))
    if not cloud.any() and sum(level.plausible.sum() for level in levels) < _MIN_CASTERS:
        return cloud, None

    casters, dark = np.logical_or.reduce([cloud, *(level.draw() for level in levels)]), Shade(image, other).dark
    offset = find_shadow_offset(casters, dark, image.present, pixel_m)
    if not (cloud.any() or (offset and offset.proves_cloud)):
        return cloud, None

    # The scene is known to have cloud, so less evidence will do for the other patches.
    for level in levels:
        cloud |= level.draw(level.is_large_and_soft(PARAMS.lesser_area_m2, PARAMS.lesser_edge_px))
    if offset is not None:
        casts_shadow = shift_mask(dark, -offset.row_col_px)
        for level in levels:
            cloud |= level.draw(level.blobs.average(casts_shadow) >= PARAMS.min_shaded_share)
    return cloud, offset


def _find_candidates(image: ColourImage, other: ColourImage | None, pixel_m: float) -> Iterator[Candidates]:
    """One entry for each level that has a plausible patch."""
    for steps in PARAMS.levels:
        above = (image.rise > steps * image.step) & image.present
        if not above.any():
            return
        blobs = Blobs(above)
        area_m2 = blobs.area_px * pixel_m**2
        plausible = (area_m2 >= _MIN_AREA_M2) & _is_white(blobs, image)
        if other is not None and plausible.any():
            plausible &= blobs.measure_likeness(image.gradient, other.gradient) < PARAMS.max_likeness
        if plausible.any():
            yield Candidates(blobs, plausible, area_m2, blobs.measure_softness_px(image.rise, image.gradient))


def _is_white(blobs: Blobs, image: ColourImage) -> Array:
    least, most = np.multiply.outer(PARAMS.white_rise, blobs.average(image.rise))
    white = blobs.average(image.red) < PARAMS.max_red_over_blue * blobs.average(image.blue)
    for band in (image.bands.green, image.bands.red):
        rise = blobs.average(image.pixels.values[band]) - image.ground[band]
        white &= (least < rise) & (rise < most)
    return white


def _has_cloud_shape(level: Candidates, image: ColourImage, pixel_m: float) -> Array:
    """Large and soft-edged. A roof is crisp."""
    soft = level.is_large_and_soft(PARAMS.soft_area_m2, np.clip(PARAMS.soft_edge_m / pixel_m, *PARAMS.soft_edge_px))
    if pixel_m < PARAMS.coarse_pixel_m:
        return soft
    vast = level.is_large_and_soft(PARAMS.vast_area_m2, PARAMS.vast_edge_px)
    if image.nir is not None:
        vast &= level.blobs.average(image.nir) < PARAMS.vast_nir_over_blue * level.blobs.average(image.blue)
    return soft | vast


def _find_deck(image: ColourImage, other: ColourImage | None) -> Array:
    """Under a deck there is no ground to stand out from. It is grey, smooth, and not on the other date."""
    bands, ground = image.bands, image.ground
    nothing = np.zeros(image.blue.shape, bool)
    if bands.nir is None or not _has_deck_colour(ground[bands.blue], ground[bands.red], ground[bands.nir]):
        return nothing
    if not _is_smooth(image) or (other is not None and _is_alike(image, other)):
        return nothing
    return _has_deck_colour(image.blue, image.red, image.pixels.values[bands.nir]) & image.present


def _has_deck_colour(blue: Array | float, red: Array | float, nir: Array | float) -> Array:
    least_red, most_red = PARAMS.deck_red_over_blue
    least_nir, most_nir = PARAMS.deck_nir_over_blue
    grey = (red > least_red * blue) & (red < most_red * blue)
    return np.asarray(grey & (nir > least_nir * blue) & (nir < most_nir * blue))


def _is_smooth(image: ColourImage) -> bool:
    """Smoothness is blue's median slope over its median departure from the mean of 3 x 3 pixels."""
    slope = np.hypot(*map(image.sample, image.gradient))
    detail = abs(image.sample(image.blue) - image.sample(cv2.blur(image.blue, (3, 3))))
    return median(slope) > PARAMS.deck_smoothness * median(detail)


def _is_alike(image: ColourImage, other: ColourImage) -> bool:
    own, theirs = (np.array([image.sample(plane) for plane in date.gradient], float) for date in (image, other))
    return bool(np.vdot(own, theirs) > PARAMS.max_likeness * np.linalg.norm(own) * np.linalg.norm(theirs))


def add_haze(cloud: Array, image: ColourImage, pixel_m: float) -> Array:
    """The mask `cloud`, and the haze that is joined to it or lies in wisps beside it.

    Haze is blue - red / 2, which bare soil does not raise (Zhang, Guindon and Cihlar's haze transform, 2002).
    """
    haze = cv2.blur(image.blue - image.red / 2, (3, 3))
    outside = image.sample(haze)[~image.sample(cloud)]
    if not len(outside):
        return cloud
    # Haze only adds, and may be in the majority, so clear ground is taken from the less hazy half.
    clear = median(outside[outside <= median(outside)])
    hazy = (haze > clear + PARAMS.haze_in_brightness * image.brightness) & image.present
    if image.nir is not None:
        hazy &= image.nir > PARAMS.haze_nir_over_blue * image.blue
    hazy &= average_mask(cloud, PARAMS.fringe_m / pixel_m) > PARAMS.min_cloud_around
    patches = Blobs(hazy & ~cloud)
    wisps = patches.draw(patches.measure_softness_px(image.rise, image.gradient) > PARAMS.wisp_edge_px)
    return grow_seeds(cloud | wisps, hazy)
