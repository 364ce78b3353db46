"""The cloud screen, for what providers' masks miss and for imagery that has none: cloud, its haze, and its shadows.

It only *suspects*. Marked ground is kept out of the fits and its cues wait at the end of the queue, but none is lost.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.clouds.cloud_objects import add_haze, find_cloud, find_known_cloud
from terrablink.imagery.clouds.cloud_shadows import Shade
from terrablink.imagery.clouds.params import PARAMS
from terrablink.imagery.clouds.spectral import ColourImage, find_bands
from terrablink.imagery.filters import dilate
from terrablink.imagery.masks import NODATA
from terrablink.imagery.pixels import Pixels

UNSUSPECTED, SUSPECTED_CLOUD, SUSPECTED_SHADOW, SUSPECTED_FRINGE = range(4)
"""The marks. Ground can still be made out in shadow and under a fringe, so their cues go ahead of those on cloud."""

_MIN_SIDE_PX = 16  # a smaller image has no room for a cloud and the ground to judge it by


class NamedPixels(NamedTuple):
    """(planes, rows, columns) values on any one scale with their states, and each plane's role or other name."""

    pixels: Pixels
    roles: Sequence[str]


def screen_for_cloud(
    date: NamedPixels, other: NamedPixels | None = None, *, pixel_size_m: float | None = None, factor: int = 1
) -> Array:
    """(rows, columns) of marks for `date`.

    `other` is the same ground on any other date, on any scale, and may be cloudy too. `pixel_size_m` is the size of a
    full-resolution pixel, and `factor` of those make the side of one given here. Pixels under a provider's mask are
    judged like the rest. Missing pixels, and imagery without colour, are never suspected.
    """
    marks = np.zeros(date.pixels.state.shape, np.uint8)
    if (image := _to_colour_image(date)) is None:
        return marks
    other_image = None if other is None else _to_colour_image(other)
    assumed_m = PARAMS.aerial_pixel_m if image.nir is None else PARAMS.satellite_pixel_m
    pixel_m = factor * (pixel_size_m or assumed_m)

    cloud, offset = find_cloud(image, other_image, find_known_cloud(image, other_image, pixel_m), pixel_m)
    if not cloud.any():
        return marks
    cloud_and_haze = add_haze(cloud, image, pixel_m)
    least_cover, most_cover = PARAMS.biasing_cover
    if least_cover < image.sample(cloud_and_haze).mean() < most_cover:
        image = image.exclude(cloud_and_haze)
        cloud, offset = find_cloud(image, other_image, cloud, pixel_m)
        cloud_and_haze = add_haze(cloud, image, pixel_m)

    shade = Shade(image, other_image)
    shadow = shade.find_stray_shadow(cloud_and_haze)
    if offset is not None:
        shadow |= shade.find_cast_shadow(cloud_and_haze, offset)

    margin_px = max(1, round(PARAMS.margin_m / pixel_m))
    marks[dilate(shadow, margin_px)] = SUSPECTED_SHADOW
    marks[dilate(cloud_and_haze, margin_px) & ~shadow] = SUSPECTED_FRINGE
    marks[cloud | (cloud_and_haze & image.bright)] = SUSPECTED_CLOUD
    marks[~image.present] = UNSUSPECTED
    return marks


def _to_colour_image(date: NamedPixels) -> ColourImage | None:
    """None if the date has no colour, no pixels or no light."""
    bands = find_bands(date.roles)
    values, state = date.pixels
    if bands is None or min(state.shape) < _MIN_SIDE_PX or (state == NODATA).all():
        return None
    image = ColourImage(Pixels(np.ascontiguousarray(values, np.float32), np.ascontiguousarray(state)), bands)
    return image if image.step > 0 else None
