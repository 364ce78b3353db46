"""Things in rough maps of simulated houses on textured ground."""

import numpy as np
import pytest
import shapely
from scipy import ndimage
from shapely import affinity

from terrablink.imagery.grid import Box
from terrablink.imagery.masks import CLEAR
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.polygons import trace_labels
from terrablink.mapping.map_tiles import rasterize_mask
from terrablink.mapping.objects.things import Typical, Window, find_things

GROUND = Box(0, 0, 200, 260)


def turn(shape):
    return affinity.rotate(shape, 20, origin=(130, 100))


def make_noise(seed, sigma):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=GROUND.shape), sigma)
    return noise / noise.std()


def photograph(roofs, seed):
    """Each roof has a shade of its own."""
    image = 100 + 10 * make_noise(seed, 1.5)
    for at, roof in enumerate(roofs):
        image[rasterize_mask(roof, GROUND)] = 140 + 50 * (at % 2)
    return Pixels(image[None].astype(np.float32), np.full(GROUND.shape, CLEAR, np.uint8))


def outline(mapped, dates):
    typical = Typical.measure(trace_labels(mapped.view(np.uint8))[0], may_be_built=True)
    return find_things(Window(mapped, mapped, np.zeros_like(mapped), dates), typical)[0]


def fit(shapes, roof):
    return max((shape & roof).area / (shape | roof).area for shape in shapes)


@pytest.mark.parametrize("went", [False, True])
def test_a_rough_map_of_a_terrace_gives_each_house_its_own_walls(went):
    terrace = [shapely.box(left, 50, left + 34, 78) for left in (60, 94, 128)]
    roofs = [turn(roof) for roof in [*terrace, *(shapely.box(left, 115, left + 34, 143) for left in (60, 115, 170))]]
    smudged = ndimage.gaussian_filter(rasterize_mask(shapely.union_all(roofs), GROUND) * 1.0, 4)
    mapped = smudged + 0.13 * make_noise(3, 3) > 0.55
    mapped[10:13, 20:24] = mapped[185:187, 10:120] = True  # a speck and a sliver
    dates = [photograph([], 1), photograph(roofs, 2)]
    shapes = outline(mapped, dates[::-1] if went else dates)
    assert [len(shape.exterior.coords) - 1 for shape in shapes] == [4] * 6
    assert min(fit(shapes, roof) for roof in roofs) > 0.8


def test_a_wing_and_a_tank_among_houses_keep_their_shapes():
    wing = shapely.box(50, 40, 100, 62) | shapely.box(50, 40, 72, 90)
    roofs = [turn(one) for one in (wing, shapely.Point(150, 60).buffer(17), shapely.box(70, 120, 104, 148))]
    mapped = ndimage.gaussian_filter(rasterize_mask(shapely.union_all(roofs), GROUND) * 1.0, 1.5)
    shapes = outline(mapped + 0.06 * make_noise(3, 2) > 0.5, [photograph([], 1), photograph(roofs, 2)])
    assert len(shapes) == 3
    assert min(fit(shapes, roof) for roof in roofs) > 0.88
