from datetime import datetime, timedelta

import numpy as np
import pytest
import shapely

import scenes
from held_imagery import classes, f1, features_of, square, taught, whole
from terrablink.imagery.grid import Box
from terrablink.imagery.masks import CLOUD
from terrablink.mapping.area.preview import estimate_areas, find_least_sure
from terrablink.mapping.features.feature_cache import FEATURE_STEP
from terrablink.mapping.map_tiles import NOT_SEEN, MapTile
from terrablink.mapping.training_samples import CueSample, CueSamples, ForcedPolygon, MinPatch, PointSample
from terrablink.progress import silent

DARK = (300, 2500, 300, 4000)
FIRST, TWIN, OTHER = (60, 60), (190, 170), (60, 180)


def three_squares(size):
    after = scenes.planted(scenes.planted(scenes.ground(size), FIRST, side=20), TWIN, side=20)
    return [scenes.ground(size), scenes.later(scenes.planted(after, OTHER, DARK, side=20))]


@pytest.fixture(scope="module")
def features():
    return features_of(three_squares(256))


@pytest.fixture(scope="module")
def large_features():
    return features_of(three_squares(601))


def test_a_click_maps_its_like_and_groups_do_not_overlap(features):
    group = classes(taught(features, (*FIRST, 1), (*OTHER, 2), groups=2))
    assert f1(group == 1, square(group.shape, FIRST, 20) | square(group.shape, TWIN, 20)) > 0.85
    assert f1(group == 2, square(group.shape, OTHER, 20)) > 0.85


def test_nothing_is_mapped_until_a_group_is_taught(features):
    assert not classes(taught(features, (10, 10, 0))).any()


def test_the_later_sample_at_a_spot_holds(features):
    assert not classes(taught(features, (*FIRST, 1), (*FIRST, 0))).any()


def test_cloud_is_not_seen_even_where_ground_is_forced():
    cloud = square((256, 256), TWIN, 50)
    features = features_of(three_squares(256), states=[np.zeros((256, 256), np.uint8), cloud * np.uint8(CLOUD)])
    group = classes(taught(features, (*FIRST, 1), forced=(ForcedPolygon(shapely.box(100, 150, 250, 250), 1),)))
    assert np.array_equal(group == NOT_SEEN, cloud)
    assert (group[150:250, 100:250][~cloud[150:250, 100:250]] == 1).all()


def test_a_cue_teaches_its_outline_and_a_click_can_overrule_it(features):
    cues = CueSamples((CueSample(shapely.box(50, 50, 70, 70), PointSample(*FIRST, 1), (1, 1)),))
    group = classes(taught(features, cues=cues))
    assert group[50:70, 50:70].all()
    assert group[TWIN] == 1
    assert classes(taught(features, (55, 66, 0), cues=cues))[54:57, 65:68].mean() < 0.5


def test_more_spots_than_inducing_points_still_give_the_map(features):
    truth = square((256, 256), FIRST, 20) | square((256, 256), TWIN, 20)
    rng = np.random.default_rng(0)
    places = [*rng.permutation(np.argwhere(truth))[:100].tolist(), *rng.integers(0, 256, (500, 2)).tolist()]
    assert f1(classes(taught(features, *((r, c, int(truth[r, c])) for r, c in places))) == 1, truth) > 0.9


@pytest.mark.parametrize("min_px", [0, 30])
def test_blocks_tiles_and_single_pixels_agree(large_features, min_px):
    class_map = taught(large_features, (*FIRST, 1), (256, 256, 1), min_patch=MinPatch(min_px))
    class_map.is_small = False
    by_tiles = classes(class_map)
    by_blocks = MapTile.mosaic(class_map.grid.box, list(class_map.map_blocks(lambda *both: both, silent, "")), 2)
    assert by_tiles.any()
    assert np.count_nonzero(by_tiles != by_blocks.group) <= 3
    assert [class_map.read_pixel(*at).group.item() for at in (FIRST, OTHER, (600, 600))] == [
        1,
        by_tiles[OTHER],
        by_tiles[600, 600],
    ]


@pytest.mark.parametrize("small", [False, True])
def test_a_rough_tile_resembles_the_map_and_leaves_it_as_it_is(large_features, small):
    spots = (*FIRST, 1), (*OTHER, 0)
    class_map = taught(large_features, *spots)
    class_map.is_small = small
    rough, exact = class_map.read(0, class_map.grid.box, rough=True).group[0] == 1, classes(class_map) == 1
    assert 0.8 < f1(rough, exact) < 1
    rough_middle, exact_middle = (np.argwhere(one[:100, :100]).mean(axis=0) for one in (rough, exact))
    assert rough_middle == pytest.approx(exact_middle, abs=0.8)
    assert np.array_equal(exact, classes(taught(large_features, *spots)) == 1)


def test_a_spot_teaches_the_same_whether_or_not_its_tile_is_at_hand():
    viewed, unviewed = (features_of(three_squares(601)) for _ in range(2))
    whole(taught(viewed))
    for place in (FIRST, (255, 256), (600, 600)):
        assert viewed.is_known_to_be_seen(place)
        assert not unviewed.is_known_to_be_seen(place)
        (one,), (other,) = (features.find_episodes([place])[place] for features in (viewed, unviewed))
        assert one.features == pytest.approx(other.features, abs=FEATURE_STEP)


def test_a_preview_and_the_quick_area_resemble_the_map():
    class_map = taught(features_of(three_squares(801)), (*FIRST, 1), (*OTHER, 0))
    class_map.is_small = False
    fine, preview = classes(class_map) == 1, classes(class_map, class_map.read(1, Box(0, 0, 512, 512)))
    assert f1(preview[:401, :401] == 1, fine[::2, ::2]) > 0.7
    assert (preview[401:] == NOT_SEEN).all()
    assert estimate_areas(class_map)[1, 0] == fine.sum()


def test_the_least_sure_spots_are_less_sure_than_most(features):
    class_map = taught(features, (*FIRST, 1))
    confidence, spots = whole(class_map).confidence, find_least_sure(class_map, 3)
    assert len(set(spots)) == 3
    assert confidence[spots[0]] < np.percentile(confidence, 5)


@pytest.mark.parametrize(("count", "step_days"), [(5, 30), (24, 45)])
def test_each_pixel_has_the_date_that_first_shows_it(count, step_days):
    times = [datetime.fromisoformat("2020-01-01") + timedelta(step_days * at) for at in range(count)]
    early, late, dates = count // 3, 2 * count // 3, []
    for at in range(count):
        image = scenes.planted(scenes.ground(96), (25, 25), side=14) if at >= early else scenes.ground(96)
        dates.append(scenes.later(scenes.planted(image, (70, 70), side=14) if at >= late else image, at))
    states = [square((96, 96), (70, 70), 30) * np.uint8(CLOUD * (at == late)) for at in range(count)]
    tile = whole(taught(features_of(dates, times=times, states=states), (25, 25, 1), (70, 70, 1), (25, 70, 0)))
    assert f1(tile.group[0] == 1, square((96, 96), (25, 25), 14) | square((96, 96), (70, 70), 14)) > 0.85
    assert (tile.first[0, 20:30, 20:30] == early).all()
    assert (tile.first[0, 65:75, 65:75] == late + 1).all()


@pytest.mark.parametrize("shape", [(1, 5, 7), (3, 40, 3)])
def test_flat_and_tiny_images_are_mapped_without_a_fault(shape):
    group = classes(taught(features_of([np.full(shape, 9.0), np.full(shape, -3.0)]), (2, 2, 1)))
    assert group[2, 2] == 1
