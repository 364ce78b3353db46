"""The cloud screen, on simulated cloud over real ground and on the real cloud of the logging sample."""

from importlib import resources

import cv2
import numpy as np
import pytest
import rasterio

from scenes import BANDS, ground, later, planted
from terrablink.imagery.clouds.screen import SUSPECTED_CLOUD, SUSPECTED_SHADOW, NamedPixels, screen_for_cloud
from terrablink.imagery.clouds.spectral import Blobs, ColourBands, find_bands
from terrablink.imagery.masks import CLOUD, NODATA
from terrablink.imagery.pixels import Pixels

SIZE = 360
WHITE = (7000, 6900, 7000, 7400)
WATER = (900, 750, 500, 250)
OFFSET = np.array([-21, -14])


def date(values, state=None, roles=BANDS):
    state = np.zeros(values.shape[1:], np.uint8) if state is None else state.astype(np.uint8)
    return NamedPixels(Pixels(values.astype(np.float32), state), roles)


def distance_from(centre):
    rows, cols = np.indices((SIZE, SIZE))
    return np.hypot(rows - centre[0], cols - centre[1])


def covered(image, opacity, spectrum=WHITE):
    return image + opacity * (np.reshape(spectrum, (-1, 1, 1)) - image)


def soft_cloud(image, centre=(120, 200)):
    return covered(image, np.exp(-((distance_from(centre) / 22) ** 2)))


def puffs(*, shadows):
    """Small clouds that are too crisp to be told from roofs by shape, and their centres."""
    centres = np.random.default_rng(0).integers(35, SIZE - 15, (30, 2))
    image = ground(SIZE)
    for centre in centres if shadows else ():
        image *= 1 - 0.6 * np.clip((7 - distance_from(centre + OFFSET)) / 3, 0, 1)
    for centre in centres:
        image = covered(image, np.clip((7 - distance_from(centre)) / 3, 0, 1))
    return later(image), centres


def logging(day):
    with rasterio.open(resources.files("terrablink.samples") / f"logging/{day}.tif") as file:
        return file.read()


def test_a_step_has_a_softness_of_one_and_a_ramp_of_half_its_width():
    for width_px, expected in ((1, 1.0), (20, 10.0)):
        height = np.tile(np.clip((np.arange(80) - 30) / width_px, 0, 1), (20, 1)).astype(np.float32)
        assert Blobs(height > 0).measure_softness_px(height, np.gradient(height)) == pytest.approx([expected], rel=0.1)


@pytest.mark.parametrize("scale", [1, 1e-4, 1 / 40])
@pytest.mark.parametrize("paired", [True, False])
def test_a_soft_cloud_is_suspected_on_any_scale_with_or_without_another_date(scale, paired):
    other = date(ground(SIZE)) if paired else None
    marks = screen_for_cloud(date(soft_cloud(later(ground(SIZE))) * scale), other)
    assert (marks[distance_from((120, 200)) < 25] == SUSPECTED_CLOUD).all()
    assert marks[distance_from((120, 200)) > 80].astype(bool).mean() < 0.01


def test_cloud_is_found_in_unnamed_red_green_and_blue():
    cloudy = date(soft_cloud(ground(SIZE))[2::-1] / 30, roles=("1", "2", "3"))
    assert screen_for_cloud(cloudy, pixel_size_m=10)[120, 200] == SUSPECTED_CLOUD


def test_the_clear_date_of_a_cloudy_pair_is_not_suspected():
    assert not screen_for_cloud(date(ground(SIZE)), date(puffs(shadows=True)[0])).any()


def test_a_soft_white_patch_on_both_dates_is_ground():
    salt_pan = soft_cloud(ground(SIZE))
    assert not screen_for_cloud(date(later(salt_pan)), date(salt_pan)).any()


def test_small_clouds_are_told_by_their_shadows():
    image, centres = puffs(shadows=True)
    marks = screen_for_cloud(date(image), date(ground(SIZE)))
    assert np.mean(marks[*centres.T] == SUSPECTED_CLOUD) > 0.7
    assert np.mean(marks[*(centres + OFFSET).T] == SUSPECTED_SHADOW) > 0.6


def test_the_same_patches_without_shadows_are_not_suspected():
    assert not screen_for_cloud(date(puffs(shadows=False)[0]), date(ground(SIZE))).any()


@pytest.mark.parametrize("side", [3, 10, 30, 100, 200])
@pytest.mark.parametrize("blur_px", [0.1, 0.7])
def test_a_new_white_roof_is_not_cloud(side, blur_px):
    roof = planted(np.zeros((1, SIZE, SIZE)), (180, 180), (1,), side)[0]
    after = covered(ground(SIZE), cv2.GaussianBlur(roof, (0, 0), blur_px))
    assert not screen_for_cloud(date(later(after)), date(ground(SIZE))).any()


def test_a_roof_and_a_flood_are_spared_in_a_cloudy_scene():
    after = planted(soft_cloud(ground(SIZE)), (300, 60), WHITE, 20)
    flood = distance_from((270, 250)) < 45
    marks = screen_for_cloud(date(later(covered(after, flood, WATER))), date(ground(SIZE)))
    assert marks[120, 200] == SUSPECTED_CLOUD
    assert not marks[290:310, 50:70].any()
    assert not marks[flood].any()


def test_a_flood_over_most_of_the_scene_is_suspected_on_neither_date():
    before = date(ground(SIZE))
    after = date(later(covered(ground(SIZE), distance_from((0, 0)) < 320, WATER)))
    assert not screen_for_cloud(after, before).any()
    assert not screen_for_cloud(before, after).any()


def test_real_cloud_is_suspected_and_clear_cuts_are_not():
    before = date(logging("2018-08-15"))
    cloudy = logging("2019-09-14")
    marks = screen_for_cloud(date(cloudy), before, pixel_size_m=10)
    assert marks[cloudy[0] > 1200].astype(bool).mean() > 0.99
    assert marks.astype(bool).mean() < 0.7
    assert not screen_for_cloud(date(logging("2019-08-20")), before, pixel_size_m=10).any()


def test_a_providers_mask_gains_its_fringe():
    distance = distance_from((120, 200))
    opacity = np.where(distance < 25, 1, 0.12 * (distance < 35))
    marks = screen_for_cloud(date(covered(ground(SIZE), opacity), np.where(distance < 25, CLOUD, 0)))
    assert marks[distance < 34].astype(bool).mean() > 0.95


def test_a_date_that_is_all_cloud_is_all_suspected():
    billows = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(100, 100)), (0, 0), 5)
    deck = np.reshape(WHITE, (4, 1, 1)) * (1 + billows)
    assert screen_for_cloud(date(deck), date(logging("2018-08-15"))).all()


def test_smooth_grey_ground_on_both_dates_is_no_deck():
    billows = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(100, 100)), (0, 0), 5)
    ice = np.reshape(WHITE, (4, 1, 1)) * (1 + billows)
    assert not screen_for_cloud(date(ice * 0.9), date(ice)).any()


def test_missing_pixels_are_never_suspected_and_do_not_hide_a_cloud():
    missing = np.indices((SIZE, SIZE))[1] > 200
    marks = screen_for_cloud(date(soft_cloud(ground(SIZE)) * ~missing, missing * NODATA), date(ground(SIZE)))
    assert marks[120, 195] == SUSPECTED_CLOUD
    assert not marks[missing].any()


@pytest.mark.parametrize(
    "blank",
    [
        date(np.zeros((4, 50, 50))),
        date(np.full((4, 50, 50), 900)),
        date(np.full((4, 50, 50), -20)),
        date(np.random.default_rng(0).normal(1000, 50, (4, 50, 50))),
        date(np.ones((4, 50, 50)), np.full((50, 50), NODATA)),
        date(np.ones((4, 50, 50)), np.full((50, 50), CLOUD)),
        date(np.ones((4, 1, 50))),
        date(np.ones((2, 50, 50)), roles=("vv", "vh")),
    ],
)
def test_featureless_or_colourless_input_is_not_suspected(blank):
    assert not screen_for_cloud(blank, blank).any()
    assert not screen_for_cloud(blank).any()


@pytest.mark.parametrize(
    ("roles", "bands"),
    [
        (("red", "green", "blue", "nir"), ColourBands(2, 1, 0, 3)),
        (("green", "red", "nir"), ColourBands(0, 0, 1, 2)),
        (("red", "nir", "swir1"), None),
        (("", "", "", ""), ColourBands(0, 1, 2, 3)),
        (("",) * 13, ColourBands(1, 2, 3, 7)),
        (("",), None),
    ],
)
def test_bands_are_found_by_role_or_guessed_by_count(roles, bands):
    assert find_bands(roles) == bands
