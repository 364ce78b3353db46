"""The one reader, and the choice of clear dates that is built on it."""

import numpy as np
import pytest
from msgspec.structs import replace

import scenes
from terrablink.errors import Cancelled
from terrablink.imagery.clear_dates import find_clear_dates, find_latest_clear_date
from terrablink.imagery.clouds.cloud_mask import CloudMask
from terrablink.imagery.grid import Box
from terrablink.imagery.masks import CLOUD, NODATA
from terrablink.imagery.reader import MAX_PLANES, Member, Observation, Reader
from terrablink.imagery.shift import Shift
from terrablink.imagery.survey import read_survey

CLOUDY = Box(16, 32, 48, 64)


def cloud_mask(box, side=128):
    marks = np.zeros((side, side), np.uint8)
    marks[box.top : box.bottom, box.left : box.right] = 1
    return CloudMask.of(marks, 1)


@pytest.fixture
def survey(tmp_path):
    return read_survey(scenes.save(tmp_path, *(scenes.ground(128) + 100 * step for step in range(3))))


@pytest.mark.parametrize("level", [0, 1, 3])
def test_every_level_holds_block_means_with_suspected_cloud_masked(survey, level):
    factor, acquisition = 2**level, survey.acquisitions[1]
    box = survey.grid.box.coarsen(factor)
    with Reader(survey, {acquisition.id: cloud_mask(CLOUDY)}) as reader:
        by_index, by_acquisition = reader.read(1, box, level), reader.read(acquisition, box, level)
        assert reader.read(1, box, level, screened=False).all_clear
        assert reader.read(0, box, level).all_clear
    blocks = (scenes.ground(128) + 100).reshape(4, box.bottom, factor, box.right, factor)
    masked = np.zeros(box.shape, bool)
    masked[CLOUDY.coarsen(factor).slices_in(box)] = True
    for pixels in (by_index, by_acquisition):
        np.testing.assert_allclose(pixels.values, blocks.mean(axis=(2, 4)), rtol=1e-5)
        np.testing.assert_array_equal(pixels.state == CLOUD, masked)


def test_beyond_the_grid_is_nodata_or_the_mirror_image(survey):
    box = survey.grid.box.grow(4)
    with Reader(survey) as reader:
        plain, mirrored = reader.read(0, box), reader.read_mirrored(reader.observations[0], box)
    np.testing.assert_array_equal(plain.state == NODATA, np.pad(np.zeros((128, 128), bool), 4, constant_values=True))
    np.testing.assert_array_equal(mirrored.values, np.pad(scenes.ground(128), [(0, 0), (4, 4), (4, 4)], "symmetric"))


def test_a_date_is_read_where_its_shift_puts_it(survey):
    moved = replace(survey.acquisitions[0], shift=Shift("measured", ((3.0, 2.0),)))
    with Reader(replace(survey, acquisitions=(moved,))) as reader:
        box = Box(10, 10, 20, 20)
        np.testing.assert_allclose(reader.read(0, box).values, scenes.ground(128)[:, 12:22, 13:23], rtol=1e-5)
        unshifted = reader.read_unshifted(reader.observations[0], box)
    np.testing.assert_array_equal(unshifted.values, scenes.ground(128)[:, 10:20, 10:20])


def test_a_composite_is_the_median_of_the_dates_that_are_clear(survey):
    with Reader(survey, {survey.acquisitions[0].id: cloud_mask(CLOUDY)}) as reader:
        dates = reader.observations
        members = tuple(Member(date, np.ones(4, np.float32), np.zeros(4, np.float32)) for date in dates)
        composite = reader.read(Observation(dates[0].acquisition, dates[0].bands, members=members), survey.grid.box)
    expected = scenes.ground(128) + 100
    expected[:, *CLOUDY.slices_in(survey.grid.box)] += 50
    assert composite.all_clear
    np.testing.assert_allclose(composite.values, expected)


def test_radar_is_read_as_amplitude_and_many_bands_as_few_planes(tmp_path):
    decibels = np.random.default_rng(0).normal(-12, 4, (1, 64, 64))
    with Reader(read_survey(scenes.save(tmp_path / "radar", decibels, dtype="float32", names=["vv"]))) as reader:
        assert reader.speckled
        np.testing.assert_allclose(reader.read(0, reader.grid.box).values, 10 ** (decibels / 20), rtol=1e-4)
    cube = np.repeat(scenes.ground(64), 16, axis=0)
    with Reader(read_survey(scenes.save(tmp_path / "cube", cube))) as reader:
        planes = reader.read_overview(0).values
    np.testing.assert_allclose(planes, np.repeat(scenes.ground(64), MAX_PLANES // 4, axis=0), rtol=1e-5)


def test_a_stopped_reader_gives_up_a_coarse_read(tmp_path):
    wide = np.tile(scenes.ground(128), (1, 1, 9))
    with Reader(read_survey(scenes.save(tmp_path, wide))) as reader:
        reader.stop()
        with pytest.raises(Cancelled):
            reader.read(0, reader.grid.box.coarsen(8), 3)


@pytest.mark.parametrize("fault", ["cloud", "snow", "half missing"])
def test_the_latest_clear_date_passes_over_a_spoilt_one(tmp_path, fault):
    dates = [scenes.ground(128) for _ in range(4)]
    dates[3] *= 3 if fault == "snow" else 1
    dates[3][:, :64] *= fault != "half missing"
    survey = read_survey(scenes.save(tmp_path, *dates, nodata=0))
    cloud_masks = {survey.acquisitions[3].id: cloud_mask(CLOUDY)} if fault == "cloud" else {}
    with Reader(survey, cloud_masks) as reader:
        assert find_latest_clear_date(reader, any_sun=True) == 2


def test_winter_is_passed_over_for_its_low_sun(tmp_path):
    days = ["2023-05-01", "2023-07-01", "2023-12-15"]
    with Reader(read_survey(scenes.save_on(tmp_path, dict.fromkeys(days, scenes.ground(128))))) as reader:
        assert find_clear_dates(reader, range(3)) == [0, 1]
        assert find_clear_dates(reader, range(3), any_sun=True) == [0, 1, 2]
