from functools import cache

import numpy as np
import pytest
import shapely
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import scenes
from held_imagery import classes, features_of, taught, whole
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.grid import Box, Grid
from terrablink.mapping.area.patches import trace_patches
from terrablink.mapping.area.pixel_areas import PixelAreas
from terrablink.mapping.area.shared_ground import MapSource, SharedGround
from terrablink.mapping.area.stratified_sample import SampleDesign, Sampler, stratify
from terrablink.mapping.area.totals import MAPPED, OUTSIDE, SEEN, make_tallies, tally_site
from terrablink.mapping.class_map import Sieve
from terrablink.mapping.map_tiles import MapTile
from terrablink.mapping.periods import Period, mark_clear, new_clear_dates
from terrablink.mapping.training_samples import CueSample, CueSamples, ForcedPolygon, MinPatch, PointSample

corners, sides = st.integers(230, 280), st.integers(1, 30)  # across the seams at 256
boxes = st.builds(lambda x, y, w, h: shapely.box(x, y, x + w, y + h), corners, corners, sides, sides)
forced_areas = st.lists(st.tuples(boxes, st.integers(0, 2)).map(lambda pair: ForcedPolygon(*pair)), max_size=8).map(
    tuple
)


@cache
def features():
    return features_of(list(scenes.pair(300, side=30)))


def alone(class_map):
    return SharedGround(MapSource("", Survey((), class_map.grid), class_map.areas, class_map))


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:4326", Affine(0.1, 0, 175, 0, -0.1, 75)),
        ("EPSG:3857", Affine(2000, 0, 1e6, 0, -2000, 9e6)),
        ("EPSG:3413", Affine(100, 0, -5000, 0, -100, 5000)),
        ("EPSG:2263", Affine(0.3, 0.1, 1e6, 0.1, -0.3, 2e5)),
    ],
)
def test_pixels_add_up_to_the_geodesic_area(crs, transform):
    grid = Grid.of(crs, transform, 100, 100)
    rim = shapely.get_coordinates(shapely.box(0, 0, 100, 100).segmentize(0.1))
    expected = abs(grid.geod.polygon_area_perimeter(*grid.to_lon_lat(*rim.T))[0])
    assert PixelAreas(grid).in_box(grid.box).sum() == pytest.approx(expected, rel=1e-4)
    assert PixelAreas(grid).in_box(Box(0, 0, 25, 25), 2).sum() == pytest.approx(expected, rel=1e-4)


@settings(max_examples=20)
@given(forced_areas)
def test_polygons_are_valid_and_are_the_rasters_patches(forced):
    class_map = taught(features(), groups=2, pixel_m=2.0, forced=forced)
    group, traced = classes(class_map), trace_patches(alone(class_map), [1, 2], class_map.all_dates)
    for number in (1, 2):
        sizes = np.bincount(ndimage.label(group == number)[0].ravel())[1:]
        assert [one.shape_px.area for one in traced if one.group == number] == sorted(sizes, reverse=True)
    assert all(one.shape_px.is_valid and one.area_m2 == 4 * one.shape_px.area for one in traced)


@settings(max_examples=15)
@given(forced_areas, st.lists(boxes, min_size=1, max_size=3))
def test_each_zone_has_all_its_ground_whatever_others_share_it(forced, shapes):
    class_map = taught(features(), groups=2, forced=forced)
    by_zone = tally_site(alone(class_map), [1, 2], [{"": class_map.all_dates}], dict(enumerate(shapes))).by_zone
    (nothing,) = make_tallies(1, 2)
    counted = np.array([by_zone.get(zone, nothing) for zone in (*range(len(shapes)), OUTSIDE)])[:, -1, :, 0]
    rows, cols = np.nonzero(classes(class_map))
    inside = [shapely.contains_xy(shape, cols + 0.5, rows + 0.5) for shape in shapes]
    assert counted[:, MAPPED].tolist() == [*np.sum(inside, axis=1), np.sum(~np.any(inside, axis=0))]
    assert counted[:-1, SEEN].tolist() == [(shape & shapely.box(0, 0, 300, 300)).area for shape in shapes]


@given(st.integers(0, 10_000), st.integers(2, 12))
def test_small_patches_are_those_that_a_whole_labelling_finds(seed, min_px):
    group = np.random.default_rng(seed).integers(0, 3, (1, 40, 40)).astype(np.uint8)
    expected = np.zeros(group.shape, bool)
    for number in (1, 2):
        labels = ndimage.label(group == number)[0]
        expected |= (np.bincount(labels.ravel()) < min_px)[labels] & (labels > 0)
    grid, core = Grid(None, (1, 0, 0, 0, 1, 0), 40, 40), Box(0, 14, 20, 26)
    sieve, around = (
        Sieve(MinPatch(4.0 * min_px, in_metres=True), PixelAreas(grid, 2.0)),
        core.grow(min_px).intersect(grid.box),
    )
    tile = MapTile(group, group, group, group[0], group).crop(around, grid.box)
    assert np.array_equal(
        sieve.find_small_patches(tile, 0, around, core, grid.box), expected[:, *core.slices_in(grid.box)]
    )


def test_a_thin_patch_is_followed_to_its_end_before_it_is_called_large():
    thread = CueSamples((CueSample(shapely.box(10, 280, 290, 281), PointSample(280, 20, 1), (1, 1)),))
    out = (ForcedPolygon(shapely.box(0, 0, 300, 280), 0), ForcedPolygon(shapely.box(0, 281, 300, 300), 0))
    for min_px, kept in ((270, True), (301, False)):
        class_map = taught(features(), cues=thread, forced=out, min_patch=MinPatch(min_px))
        assert class_map.read(0, Box(256, 256, 300, 300)).group.any() == kept


@given(st.lists(st.booleans(), min_size=2, max_size=20), st.data())
def test_ground_is_seen_in_a_period_if_it_is_clear_at_both_ends_and_within(clear_on, data):
    start = data.draw(st.integers(1, len(clear_on) - 1))
    end = data.draw(st.integers(start, len(clear_on) - 1))
    clear, dates = new_clear_dates(len(clear_on), (1,)), np.flatnonzero(clear_on)
    for date in dates.tolist():
        mark_clear(clear, date, np.array([True]))
    tenth = (end - start + 1) / 10
    compared = any(start <= date <= end for date in dates[1:])
    expected = compared and dates[0] < start - 1 + tenth and dates[-1] > end - tenth
    assert Period.of([None] * len(clear_on), start, end).is_seen(clear).item() == expected


def test_a_sample_is_spread_evenly_over_each_stratum():
    class_map = taught(features(), (*scenes.SPOT, 1))
    sampler = Sampler(2000, seed=1)
    sampler.add_site(class_map, SampleDesign(1, class_map.all_dates, 1))
    strata, pixels = sampler.sites[0].strata, sampler.list_pixels()
    stratum, (_, rows, cols, drawn) = stratify(whole(class_map), classes(class_map) == 1), np.array(pixels).T
    assert len(set(pixels)) == 2000
    assert np.array_equal(stratum[rows, cols], drawn)
    assert [one.area_px for one in strata] == np.bincount(stratum.ravel(), minlength=len(strata)).tolist()
    largest = np.bincount(drawn).argmax()
    in_the_first_block = ((rows < 256) & (cols < 256))[drawn == largest].mean()
    assert in_the_first_block == pytest.approx(
        (stratum[:256, :256] == largest).sum() / strata[largest].area_px, abs=0.05
    )
