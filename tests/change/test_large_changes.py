"""Large changes and radar, on simulated changes to the coast sample."""

import pickle
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from scipy import ndimage

from scenes import ODD, ground, later
from terrablink.change.channels import Channels
from terrablink.change.large.large_changes import find_large_changes
from terrablink.change.pair import Radiometry, prepare_pair
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.radar import Radar, recognise_radar

SIDE = 320
ROWS, COLS = np.indices((SIDE, SIDE))
EVERYWHERE = np.ones((SIDE, SIDE), bool)
WATER = (300, 250, 150, 60)


def square(side, row=160, col=160):
    return (abs(ROWS - row + 0.5) < side / 2) & (abs(COLS - col + 0.5) < side / 2)


def ring(inner, outer):
    radius = np.hypot(ROWS - 160, COLS - 160)
    return (inner <= radius) & (radius < outer)


def painted(*masks_and_spectra):
    image = ground(SIDE)
    for mask, spectrum in masks_and_spectra:
        image[:, mask] = np.reshape(spectrum, (-1, 1))
    return later(image)


def overview(values, factor):
    return values.reshape(len(values), SIDE // factor, factor, SIDE // factor, factor).mean((2, 4), dtype="float32")


def found(before, after, valid=EVERYWHERE, factor=1):
    """Each change, with its mask at full resolution."""
    seen = overview(valid[None], factor)[0] == 1
    results = []
    for change in find_large_changes(overview(before, factor), overview(after, factor), seen, factor=factor):
        rows, cols = (slice(side.start * factor, side.stop * factor) for side in change.box)
        coarse = change.mask.repeat(factor, 0).repeat(factor, 1)
        window = before[:, rows, cols], after[:, rows, cols], valid[rows, cols]
        rule, mask = pickle.loads(pickle.dumps(change.edge)), np.zeros_like(valid)
        mask[rows, cols] = rule.refine(*window, coarse=coarse, origin=(rows.start, cols.start))
        results.append((change, mask))
    return results


def wrong_share(mask, truth):
    return (mask ^ truth).sum() / truth.sum()


@pytest.mark.parametrize("side", [32, 100, 248])
@pytest.mark.parametrize("spectrum", [ODD, WATER])
def test_an_event_of_one_to_sixty_percent_is_one_leading_change(side, spectrum):
    ((change, mask),) = found(ground(SIDE), painted((square(side), spectrum)))
    assert change.traits.leads
    assert wrong_share(mask, square(side)) < 0.03
    assert square(side * 0.8)[change.row_col]
    assert change.traits.share == pytest.approx(square(side).mean(), rel=0.25)
    assert (change.traits.log_ratio < 0) == (spectrum == WATER)


@pytest.mark.parametrize("factor", [1, 4])
def test_a_ring_keeps_its_hole_and_its_edge_follows_pixels(factor):
    ((_, mask),) = found(ground(SIDE), painted((ring(70, 101), ODD)), factor=factor)
    assert wrong_share(mask, ring(70, 101)) < 0.02


def test_near_patches_of_one_kind_are_one_event_and_far_or_unlike_ones_are_not():
    near, far, unlike = square(50, 50, 50) | square(30, 50, 105), square(40, 280, 280), square(40, 110, 50)
    masks = [mask for _, mask in found(ground(SIDE), painted((near | far, WATER), (unlike, ODD)))]
    assert len(masks) == 3
    assert all(min(wrong_share(mask, truth) for mask in masks) < 0.05 for truth in (near, far, unlike))


@pytest.mark.parametrize(
    "differ",
    [
        lambda image: image,
        lambda image: later(image) * 3,
        lambda image: later(image) + 1000,
        lambda image: later(image) + 2.0 * COLS,
        lambda image: later(image) * (0.7 + ROWS / 500),
        lambda image: later(image) + 600 * np.exp(-((ROWS - 130) ** 2 + (COLS - 180) ** 2) / 110**2),
    ],
    ids=["equal", "gain", "offset", "haze slope", "light slope", "haze patch"],
)
def test_light_and_haze_are_not_events(differ):
    assert not found(ground(SIDE), differ(ground(SIDE)))


def test_open_water_that_changes_colour_counts_for_less_than_land_that_does():
    lake = ground(SIDE)
    lake[:, square(120)] = np.reshape(WATER, (-1, 1))
    water = found(lake, later(lake * np.where(square(120), 4, 1)))[0][0].traits
    assert water.prominence < 0.5 * msgspec.structs.replace(water, texture=1.0).prominence


def woods_and_fields(seed):
    """Dark woods and bright fields. Half of their fine texture differs between dates, as shadows make it."""
    lasting, passing = (np.random.default_rng(one).normal(size=(SIDE, SIDE)) for one in (10, seed))
    woods = ndimage.gaussian_filter(lasting, 18) > 0
    return (np.where(woods, 40, 130) + 35 * ndimage.gaussian_filter(lasting + passing, 1.5))[None], woods


def test_haze_that_lifts_all_the_dark_ground_is_tone_but_a_clearing_as_bright_is_an_event():
    (before, woods), (after, _) = woods_and_fields(0), woods_and_fields(1)
    assert not any(change.traits.leads for change, _ in found(before, 0.4 * after + 50))
    clearing = woods & square(130)
    (change, mask), *_ = found(before, after + 90 * clearing)
    assert change.traits.leads
    assert wrong_share(mask, clearing) < 0.15


def test_a_lake_that_drains_whole_is_an_event():
    ((change, mask),) = found(painted((square(160), WATER)), ground(SIDE))
    assert change.traits.leads
    assert wrong_share(mask, square(160)) < 0.1


def test_values_in_holes_change_nothing():
    after, valid = painted((square(100), WATER)), ~square(60, 120, 120)
    after[:, ~valid] = np.nan
    ((_, mask),) = found(ground(SIDE), after, valid)
    assert wrong_share(mask, square(100) & valid) < 0.03


def test_dates_may_differ_in_their_number_of_planes():
    (_, mask), *_ = found(ground(SIDE), painted((square(120), WATER))[1:3] / 1e4)
    assert wrong_share(mask, square(120)) < 0.05


def test_signed_values_are_compared():
    def index(image):
        return (image[3:] - image[2:3]) / (image[3:] + image[2:3])

    (_, mask), *_ = found(index(ground(SIDE)), index(painted((square(120), ODD))))
    assert wrong_share(mask, square(120)) < 0.05


@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (20, 20), (500, 3)])
@pytest.mark.parametrize("value", [0, 7, -3])
def test_blank_and_tiny_scenes_have_no_events(shape, value):
    blank = np.full((2, *shape), value, np.float32)
    for valid in (True, False):
        assert not find_large_changes(blank, blank, np.full(shape, valid))
        assert not find_large_changes(blank, blank + 1, np.full(shape, valid))
        assert recognise_radar(blank, np.full(shape, valid)) is None


def test_an_event_on_blank_ground_is_found():
    blank = np.full((1, SIDE, SIDE), 100.0)
    ((_, mask),) = found(blank, blank + 100 * square(80))
    assert wrong_share(mask, square(80)) < 0.03


def backscatter(averaged, seed, flood=False):
    power = 0.1 * ground(SIDE)[1:2] / ground(SIDE)[1].mean() * np.where(flood, 0.1, 1)
    return power * np.random.default_rng(seed).gamma(averaged, 1 / averaged, power.shape)


STORED = {"amplitude": np.sqrt, "power": lambda power: power, "decibels": lambda power: 10 * np.log10(power)}


@pytest.mark.parametrize("averaged", [1, 4])
@pytest.mark.parametrize("scale", STORED)
def test_a_flood_in_radar_is_the_same_on_every_scale(scale, averaged):
    powers = backscatter(averaged, 0), backscatter(averaged, 1, square(120))
    radar = recognise_radar(STORED[scale](powers[0]), EVERYWHERE)
    assert radar == Radar(scale, speckled=averaged == 1)
    dates = [radar.amplitude(STORED[scale](power)) for power in powers]
    np.testing.assert_allclose(dates[1], np.sqrt(powers[1]), rtol=1e-4)
    ((change, mask),) = found(*dates)
    assert change.traits.leads
    assert wrong_share(mask, square(120)) < 0.05


def test_only_grainy_radar_is_blurred():
    amplitude = np.sqrt(backscatter(1, 0)).astype(np.float32)
    names = [str(band) for band in range(len(amplitude))]
    smooth = Radiometry.of(amplitude.reshape(len(names), -1), names, Channels([names]))
    pixels = Pixels(amplitude, np.zeros(amplitude.shape[1:], np.uint8))
    pair = prepare_pair(pixels, pixels, (smooth, replace(smooth, speckled=True)))
    assert pair.x is amplitude
    assert pair.y.std() < 0.6 * amplitude.std()


def test_bands_indices_and_depths_are_not_radar():
    _, green, red, nir = ground(SIDE)
    for plane in (green, nir / 1e4, (nir - red) / (nir + red), (red - nir) / (nir + red), -ROWS / 10.0):
        assert recognise_radar(plane[None], EVERYWHERE) is None


def test_polarisation_names_settle_it_for_filtered_radar():
    smooth = np.stack([-12 + ROWS / 100] * 2)
    assert recognise_radar(smooth, EVERYWHERE, ["Sigma0_VV_db", "VH"]) == Radar("decibels")
