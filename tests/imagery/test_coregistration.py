"""Displacements are planted in real ground, as complex numbers: columns + i rows."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, signal

import scenes
import terrablink
from terrablink.imagery.acquisitions import AcquisitionBands
from terrablink.imagery.coregistration.correlation import Correlator, EdgeStrength, correlate_cells
from terrablink.imagery.coregistration.registration import measure_shift
from terrablink.imagery.raster.stack import Stack
from terrablink.imagery.shift import LocalWarp, Shift
from terrablink.imagery.survey import read_survey


def places(side):
    rows, cols = np.indices((side, side)) + 0.5
    return cols + 1j * rows


def displaced(image, move):
    """Each pixel shows the ground that lies `move(place)` from it."""
    source = (at := places(image.shape[1])) + move(at) - (0.5 + 0.5j)
    return np.stack([ndimage.map_coordinates(plane, [source.imag, source.real], cval=np.nan) for plane in image])


def turn(side, degrees, scale=1.0, shift=0):
    return lambda at: shift + (at - side / 2 * (1 + 1j)) * (scale * np.exp(1j * np.radians(degrees)) - 1)


def ripple(most_px, wavelength_px=400):
    def move(at):
        phase = at * 2 * np.pi / wavelength_px
        return most_px / np.sqrt(2) * (np.sin(phase.imag + 2) + 1j * np.sin(phase.real + 1))

    return move


def shift_between(before, after):
    with tempfile.TemporaryDirectory() as folder:
        survey = read_survey(scenes.save(Path(folder), before, after, dtype="float32"))
        with Stack(survey.grid) as stack, ThreadPoolExecutor(2) as pool:
            dates = (AcquisitionBands(acquisition, tuple(range(len(before)))) for acquisition in survey.acquisitions)
            return measure_shift(stack, *dates, pool)


def errors_px(shift, move, side):
    """How far from its place each pixel lands, once the shift is taken out."""
    at = places(side)
    found = shift.at(2 * at.real / side - 1, 2 * at.imag / side - 1) @ [1, 1j]
    return abs(found + move(at + found))


def measured_errors_px(side, move):
    before = scenes.ground(side)[2:]
    return errors_px(shift_between(before, scenes.later(displaced(before, move))), move, side)


@pytest.mark.parametrize("move", [0.3 - 0.45j, 3.4 - 4.6j, -31.25 + 22.5j, 128, -90 - 90j])
def test_a_shift_is_measured_to_a_tenth_of_a_pixel_on_a_small_image(move):
    assert measured_errors_px(256, lambda _: move).max() < 0.1


@settings(max_examples=12)
@given(st.floats(-5, 5), st.floats(0.97, 1.03), st.complex_numbers(max_magnitude=60), st.sampled_from([200, 400]))
def test_turns_and_scale_errors_are_taken_out(degrees, scale, shift, side):
    assert np.median(measured_errors_px(side, turn(side, degrees, scale, shift))) < 0.5


def test_a_shear_is_taken_out():
    assert measured_errors_px(1000, lambda at: (at.imag - 500) / 250).max() < 0.3


def test_a_turn_is_followed_to_the_corners_of_a_scene_wider_than_the_search():
    side, move = 1700, turn(1700, -4.6, 1.02)
    before = 2000 + 900 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(1, side, side)), (0, 2, 2))
    assert errors_px(shift_between(before, displaced(before, move)), move, side).max() < 0.3


def test_a_local_warp_is_taken_out():
    assert np.percentile(measured_errors_px(512, ripple(3)), 90) < 0.5


def test_a_warped_pair_is_scored_and_shown_in_line(tmp_path):
    before = scenes.ground(400)
    after = displaced(scenes.later(scenes.planted(before)), lambda at: ripple(3)(at) + turn(400, 2)(at))
    with terrablink.detect(scenes.save(tmp_path, before, after, dtype="float32"), tmp_path / "p.blink") as project:
        assert scenes.near(project.queue(1)[0])
        survey = project.site().survey
    with Stack(survey.grid) as stack:
        for level in (0, 1):
            box = survey.grid.coarsen(2**level).box.grow(-20)
            first, second = (
                stack.read(acquisition, box, [3], level).values.ravel() for acquisition in survey.acquisitions
            )
            assert np.corrcoef(first, second)[0, 1] > 0.97


def test_something_that_moved_is_not_bent_back():
    before = scenes.ground(512)
    after, block = displaced(before, ripple(3)), np.s_[:, 200:236, 300:336]
    after[block] = displaced(before, lambda at: ripple(3)(at) + 4)[block]
    assert errors_px(shift_between(before, scenes.later(after)), ripple(3), 512)[block[1:]].max() < 1


def test_a_shore_that_advanced_is_no_shift():
    rng, at = np.random.default_rng(0), places(400)
    inland_px = at.real - 240 + 30 * np.sin(at.imag / 17)
    dates = [np.where(inland_px < level, rng.normal(300, 10, at.shape), scenes.ground(400)) for level in (0, 4)]
    assert errors_px(shift_between(dates[0], scenes.later(dates[1])), lambda _: 0, 400).max() < 0.15


@pytest.mark.parametrize("noise", [0, 15])
@pytest.mark.parametrize(("boats", "move"), [(1, (5, -7)), (3, (40, 25)), (6, (9, 3))])
def test_boats_that_sail_together_are_no_shift(boats, move, noise):
    rng = np.random.default_rng(boats)
    dates = rng.normal(600, noise, (2, 2, 256, 256))
    for place in rng.integers(20, 190, (boats, 2)):
        for date, (row, col) in zip(dates, (place, place + move), strict=True):
            date[:, row : row + 4, col : col + 9] = 3000
    assert shift_between(*dates) == Shift("unmeasurable")


def test_an_island_in_open_water_is_enough():
    dates = np.random.default_rng(0).normal(600, 15, (2, 4, 256, 256))
    dates[0, :, 90:170, 90:170] = dates[1, :, 92:172, 87:167] = scenes.ground()[:, 90:170, 90:170]
    assert shift_between(*dates).centre_px == pytest.approx((-3, 2), abs=0.1)


def test_halves_that_share_no_ground_are_left_alone():
    left = places(256).real + 0.3 * places(256).imag < 170
    ground = scenes.ground()
    assert shift_between(np.where(left, ground, np.nan), np.where(left, np.nan, ground)) == Shift("unmeasurable")


def test_unrelated_images_are_left_alone_and_the_analyst_is_told(tmp_path):
    images = scenes.save(tmp_path, scenes.ground(), scenes.ground(600)[:, :-257:-1, -256:])
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        assert project.site().survey.acquisitions[1].shift == Shift("unmeasurable")
        assert any("could not be measured" in notice for notice in project.notices())


def test_a_date_that_shares_nothing_with_the_reference_is_aligned_by_its_neighbour(tmp_path):
    ground, left = scenes.ground(), places(256).real < 190
    dates = np.where(left, ground, np.nan), ground, np.where(left, np.nan, scenes.shifted(ground, 2, -3))
    images = scenes.save(tmp_path, dates[0], *map(scenes.later, dates[1:]), dtype="float32")
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        assert project.site().survey.acquisitions[2].shift.centre_px == pytest.approx((-3, 2), abs=0.1)


@given(st.integers(2, 6), st.integers(2, 6), st.integers(0, 99))
def test_a_warp_is_bilinear_between_its_nodes_and_survives_storage(rows, cols, seed):
    rng = np.random.default_rng(seed)
    nodes, (u, v) = rng.normal(0, 2, (rows, cols, 2)), rng.uniform(-1, 1, (2, 7))
    warp = msgspec.json.decode(msgspec.json.encode(LocalWarp.of(nodes)), type=LocalWarp)
    expected = ndimage.map_coordinates(nodes[..., 1], [(v + 1) / 2 * (rows - 1), (u + 1) / 2 * (cols - 1)], order=1)
    assert warp.at(u, v)[:, 1] == pytest.approx(expected, abs=0.01)
    assert np.matmul(*warp.factors(u, v))[1].diagonal() == pytest.approx(expected, abs=0.01)


def test_a_shift_stored_by_format_1_loads():
    stored = b'{"status":"measured","terms":[[1.5,-2.0],[0.5,0.0],[0.0,0.25]],"nudge_px":[0.25,0.0]}'
    assert msgspec.json.decode(stored, type=Shift).at(np.ones(()), np.ones(())).tolist() == [1.75, -1.75]


@given(st.integers(1, 70), st.integers(1, 70), st.integers(3, 18), st.integers(3, 18))
def test_the_correlation_surface_is_the_direct_sum_of_products(rows, cols, downs, rights):
    rng = np.random.default_rng(rows)
    fixed, moving = rng.random((rows, cols), np.float32), rng.random((rows + downs - 1, cols + rights - 1), np.float32)
    expected = signal.correlate(moving, fixed, "valid", "direct")
    np.testing.assert_allclose(Correlator(moving).correlate(fixed), expected, rtol=1e-4, atol=1e-4)


def test_each_whole_cell_has_the_cosine_of_its_own_pixels():
    one, other = np.random.default_rng(0).normal(size=(2, 40, 55)).astype(np.float32)
    a, b = (plane[:32, :48].reshape(2, 16, 3, 16).swapaxes(1, 2).reshape(2, 3, -1) for plane in (one, other))
    expected = (a * b).sum(axis=2) / np.linalg.norm(a, axis=2) / np.linalg.norm(b, axis=2)
    found = correlate_cells(*(EdgeStrength(plane, np.ones_like(plane)) for plane in (one, other)))
    np.testing.assert_allclose(found, expected, atol=1e-5)
