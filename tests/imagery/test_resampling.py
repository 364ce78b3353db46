"""A shift is taken out by cubic convolution, whatever the box, the chunks and the stored type."""

import numpy as np
import pytest
import rasterio
from msgspec.structs import replace

import scenes
from terrablink.imagery.grid import Box
from terrablink.imagery.masks import NODATA
from terrablink.imagery.raster.stack import Stack
from terrablink.imagery.shift import LocalWarp, Shift, normalise_position
from terrablink.imagery.survey import read_survey

SHIFTS = {
    "none": Shift(),
    "whole pixels": Shift("measured", ((3, -2),)),
    "along one axis": Shift("measured", ((0, 0.5),)),
    "fractions": Shift("measured", ((-1.28, 2.41),)),
    "rotation": Shift("measured", ((0.3, -1.2), (3.8, 5.1), (-5, 0.5))),
    "warp": Shift("measured", ((0.3, -1.2),), warp=LocalWarp.of(np.random.default_rng(0).normal(0, 2, (9, 12, 2)))),
}
ACROSS_FOUR_CHUNKS = Box(500, 490, 530, 533)


def read(path, shift, box):
    survey = read_survey([path])
    with Stack(survey.grid) as stack:
        return stack.read(replace(survey.acquisitions[0], shift=shift), box, [0]), survey.grid


def keys_kernel(distance, a=-0.75):
    d = abs(distance)
    return np.select([d <= 1, d < 2], [(a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d**3 - 5 * d**2 + 8 * d - 4)])


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32", "float32"])
@pytest.mark.parametrize("name", SHIFTS)
def test_values_are_those_of_keys_kernel_summed_over_the_whole_image(tmp_path, name, dtype):
    image, box = np.random.default_rng(0).integers(1, 250, (560, 560)), ACROSS_FOUR_CHUNKS
    pixels, grid = read(scenes.write(tmp_path / "a.tif", image, dtype), SHIFTS[name], box)
    rows, cols = np.mgrid[box.top : box.bottom, box.left : box.right]
    right, down = np.moveaxis(
        np.round(32 * SHIFTS[name].at(*normalise_position(grid, cols + 0.5, rows + 0.5))) / 32, -1, 0
    )
    by_row, by_col = (keys_kernel(places[..., None] - np.arange(560)) for places in (rows + down, cols + right))
    assert pixels.all_clear
    np.testing.assert_allclose(pixels.values[0], (by_row @ image * by_col).sum(axis=-1), atol=1e-2)


@pytest.mark.parametrize("name", SHIFTS)
def test_a_pixel_does_not_depend_on_the_box_it_is_read_in(tmp_path, name):
    path, whole = scenes.write(tmp_path / "a.tif", scenes.ground(600)[2]), Box(0, 0, 600, 600)
    everything, part = (read(path, SHIFTS[name], box)[0].values[0] for box in (whole, ACROSS_FOUR_CHUNKS))
    np.testing.assert_array_equal(everything[ACROSS_FOUR_CHUNKS.slices_in(whole)], part)


@pytest.mark.parametrize("name", SHIFTS)
def test_flat_ground_stays_flat_in_physical_units_up_to_its_edge_and_is_0_beyond(tmp_path, name):
    with rasterio.open(scenes.write(tmp_path / "a.tif", np.full((64, 64), 1000)), "r+") as file:
        file.scales, file.offsets = [0.5], [-9]
    pixels, _ = read(tmp_path / "a.tif", SHIFTS[name], Box(0, 0, 64, 64).grow(20))
    assert pixels.clear.sum() == pytest.approx(64 * 64, rel=0.2)
    np.testing.assert_allclose(pixels.values[0], 491 * (pixels.state != NODATA), rtol=1e-5)


def test_a_shift_mixes_no_values_within_two_pixels_of_nodata(tmp_path):
    values = np.random.default_rng(0).integers(100, 4000, (1, 30, 30))
    values[0, 15, 15] = 7
    survey = read_survey(scenes.save(tmp_path, values, values, nodata=7))
    acquisition = replace(survey.acquisitions[0], shift=Shift("measured", ((0.75, 0.25),)))
    with Stack(survey.grid) as stack:
        pixels = stack.read(acquisition, Box(10, 9, 21, 20), [0])
    unmixed = (pixels.values[0] == values[0, 10:21, 10:21]) | (pixels.state == NODATA)
    assert np.array_equal(unmixed, np.pad(np.ones((5, 5), bool), 3))
