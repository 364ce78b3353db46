"""Objects and their counts, on simulated roofs, tanks and floods that are planted on real ground."""

import shutil
from itertools import combinations

import numpy as np
import pytest
import shapely
from affine import Affine
from scipy import ndimage
from shapely import affinity

import scenes
import terrablink
import villages
from terrablink.imagery.grid import Box
from terrablink.mapping.map_tiles import rasterize_mask

box = shapely.box
THINGS = {
    "house": box(20, 20, 44, 36),
    "turned": affinity.rotate(box(80, 20, 106, 36), 25),
    "L": box(140, 15, 176, 29) | box(140, 15, 154, 51),
    "U": box(190, 70, 240, 112) - box(204, 84, 226, 112),
    "tank": shapely.Point(215, 32).buffer(12),
    "shed": box(20, 80, 27, 86),
    "hall": box(20, 120, 110, 150),
    "left twin": box(60, 70, 82, 90),
    "right twin": box(82, 84, 104, 104),
    "on a seam": box(244, 246, 268, 264),
}
SIZE = 320
WATER = (300, 350, 250, 150)


def plant(image, shapes, spectrum=villages.TILES):
    image = image.copy()
    image[:, rasterize_mask(shapely.union_all(list(shapes)), Box(0, 0, *image.shape[1:]))] = np.c_[list(spectrum)]
    return image


def to_map(shape_px):
    return affinity.affine_transform(shape_px, scenes.UTM["transform"].to_shapely())


def teach(project, shapes, group="roof", **options):
    for shape in shapes:
        project.teach(*to_map(shape).point_on_surface().coords[0], group, **options)


def detect_pair(folder, shapes, spectrum=villages.TILES, size=SIZE):
    ground = scenes.ground(size)
    images = scenes.save(folder, ground, scenes.later(plant(ground, shapes, spectrum)))
    return terrablink.detect(images, folder / "p.blink")


def overlap(found, shape_px):
    return (found.outline & to_map(shape_px)).area / (found.outline | to_map(shape_px)).area


def find(objects, shape_px):
    return max(objects, key=lambda one: overlap(one, shape_px))


def count(project, group="roof", **options):
    (total,) = project.maps().totals(groups=group, **options).overall
    return total.count, total.confirmed


@pytest.fixture(scope="module")
def estate_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("estate")
    with detect_pair(folder, THINGS.values()) as project:
        teach(project, [THINGS[name] for name in ("house", "hall", "shed")])
        teach(project, [box(140, 200, 142, 202), box(40, 280, 42, 282), box(280, 60, 282, 62)], None)
    return folder


@pytest.fixture
def estate(estate_folder, tmp_path):
    shutil.copytree(estate_folder / "p.blink", path := estate_folder / f"{tmp_path.name}.blink")
    with terrablink.open(path) as project:
        yield project


def test_things_of_many_shapes_and_sizes_are_each_one_clean_object(estate):
    objects = estate.objects("roof")
    assert count(estate) == (len(objects), 0) == (len(THINGS), 0)
    assert {name: fit for name, shape in THINGS.items() if (fit := overlap(find(objects, shape), shape)) < 0.85} == {}
    corners = {name: len(find(objects, shape).outline.exterior.coords) - 1 for name, shape in THINGS.items()}
    assert corners.pop("tank") > 8
    assert corners.pop("left twin") + corners.pop("right twin") <= 10
    assert corners == dict.fromkeys(corners, 4) | {"L": 6, "U": 8}
    assert all((one.outline & other.outline).area < 1e-3 for one, other in combinations(objects, 2))


@pytest.mark.parametrize(("group", "interest", "roofs"), [("roof", None, 10), ("shed", None, 9), ("junk", "ignore", 9)])
def test_a_verdict_leaves_no_fringe_and_spares_the_neighbour_that_it_touches(estate, group, interest, roofs):
    teach(estate, [THINGS["right twin"], THINGS["turned"]])
    before = estate.objects("roof")
    judged = find(before, THINGS["left twin"])
    estate.reshape(judged.id, judged.outline.buffer(-10, join_style="mitre"))
    estate.label(judged.id, group, *[interest] * bool(interest))
    after = estate.objects("roof")
    assert count(estate) == (len(after), group == "roof") == (roofs, group == "roof")
    earlier = {one.id: one.outline for one in before}
    assert {one.id for one in after} | {judged.id} == earlier.keys()
    if group == "roof":  # another verdict teaches the map that roofs of this colour may be something else
        moved = [one.id for one in after if (one.outline ^ earlier[one.id]).area > 0.1 * one.outline.area]
        assert moved == [judged.id]


def test_two_findings_on_one_house_count_once(estate):
    house = THINGS["house"]
    for shape in (house, affinity.translate(house, 1, 1)):
        estate.store_mark(estate.site().searcher().mark(shape, 0, 1), "roof")
    assert count(estate) == (len(THINGS), 1)


def test_a_forced_polygon_is_a_confirmed_object_without_what_later_ones_take(estate):
    yard, cut = shapely.Polygon([(150, 180), (200.5, 184), (190, 230)]), box(180, 170, 210, 200)
    estate.force(to_map(yard), "roof")
    estate.force(to_map(cut), None)
    (forced,) = [one for one in estate.objects("roof") if one.confirmed]
    assert (forced.origin, overlap(forced, yard - cut)) == ("forced", pytest.approx(1))
    assert count(estate) == (len(THINGS) + 1, 1)


def test_an_object_is_counted_in_the_zone_of_its_middle(estate, tmp_path):
    """The border between the two zones runs through the middle of the house."""
    zones = [(0, 0, 60, 32), (0, 32, 60, 130)]
    path = scenes.write_zones(tmp_path / "zones.gpkg", zones, {"name": ["west", "east"]})
    assert [row.count for row in estate.maps().totals(path).rows] == [0, 2, len(THINGS) - 2]


def test_a_flood_has_patches_and_no_count_unless_the_analyst_wants_one(tmp_path):
    flood = shapely.Point(80, 80).buffer(45) | shapely.Point(160, 80).buffer(40)
    with detect_pair(tmp_path, [flood], WATER, size=256) as project:
        teach(project, [shapely.Point(80, 80), shapely.Point(160, 80)], "flood")
        teach(project, [shapely.Point(60, 200), shapely.Point(200, 220)], None)
        assert count(project, "flood") == (None, 0)
        patches = project.objects("flood")
        assert overlap(find(patches, flood), flood) > 0.95
        assert sum(one.area_px for one in patches) == project.map("flood").area_px
        project.edit_group("flood", counted=True)
        assert count(project, "flood") == (len(project.objects("flood")), 0) == (2, 0)


def test_in_a_long_series_a_thing_is_one_object_each_time_that_it_comes(tmp_path):
    """One roof is finished a date after it is begun. Another stands for a year, twice."""
    begun, finished, recurring, plain = (
        box(20, 20, 32, 38),
        box(20, 20, 44, 38),
        box(80, 70, 102, 88),
        box(20, 90, 42, 106),
    )
    ground, dates = scenes.ground(128), {}
    for at in range(20):
        shapes = [begun] * (at >= 5) + [finished] * (at >= 6) + [plain] * (at >= 9)
        shapes += [recurring] * (3 <= at <= 6 or 13 <= at <= 16)
        dates[f"{2019 + at // 4}-{1 + 3 * (at % 4):02}-15"] = plant(ground, shapes) if shapes else ground
    with terrablink.detect(scenes.save_on(tmp_path, dates), tmp_path / "p.blink") as project:
        teach(project, [begun, plain])
        for day in ("2020-01-15", "2022-07-15"):
            teach(project, [recurring], on=day)
        teach(project, [shapely.Point(100, 20), shapely.Point(60, 115)], None)
        objects = project.objects("roof")
        assert [
            overlap(*pair) > 0.8 for pair in zip(objects, [recurring, finished, plain, recurring], strict=True)
        ] == [True] * 4
        project.label(objects[0].id, "roof")
        by_year = {row.part: (row.count, row.confirmed) for row in project.maps().totals("year").rows}
        assert by_year == {"2019": (1, 1), "2020": (1, 0), "2021": (1, 0), "2022": (1, 0), "2023": (0, 0)}
        confirmed = project.objects("roof")[0]
        assert (confirmed.first_present, confirmed.last_present) == (objects[0].first_present, objects[0].last_present)


def test_a_proposal_is_compared_with_the_last_date_that_shows_its_ground(tmp_path):
    roof, ground = box(20, 20, 44, 38), scenes.ground(128)
    images = scenes.summers(tmp_path, ground, ground, ground, *[plant(ground, [roof])] * 2, nodata=0)
    scenes.write(images[2], np.zeros_like(ground), names=scenes.BANDS, nodata=0)
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        teach(project, [roof])
        teach(project, [shapely.Point(90, 90)], None)
        (found,) = project.objects("roof")
        assert (project.cue(found.id).before.year, found.first_present.year) == (2021, 2023)


def test_round_ponds_with_soft_shores_are_split_but_not_squared(tmp_path):
    ponds = [shapely.Point(middle).buffer(16) for middle in [(40, 40), (70, 44), (150, 50), (60, 150), (180, 170)]]
    ground = scenes.ground()
    wetness = ndimage.gaussian_filter(rasterize_mask(shapely.union_all(ponds), Box(0, 0, 256, 256)) * 1.0, 2)
    images = scenes.save(tmp_path, ground, scenes.later(ground + wetness * (np.reshape(WATER, (-1, 1, 1)) - ground)))
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        teach(project, ponds[1:4], "pond")
        teach(project, [shapely.Point(110, 110), shapely.Point(220, 60), shapely.Point(150, 71)], None)
        objects = project.objects("pond")
        assert count(project, "pond") == (5, 0)
        assert min(overlap(find(objects, pond), pond) for pond in ponds) > 0.7
        assert max(one.outline.area / one.outline.minimum_rotated_rectangle.area for one in objects) < 0.9


@pytest.mark.parametrize("east_starts", [128, 90])
def test_a_roof_that_two_sites_share_or_cut_is_one_whole_object(tmp_path, east_starts):
    roofs = [box(20, 20, 42, 36), box(96, 20, 118, 36), box(118, 80, 142, 98), box(180, 50, 202, 66)]
    ground = scenes.ground()[:, :128]
    built, images = plant(ground, roofs), {}
    for seed, (site, left) in enumerate({"west": 0, "east": east_starts}.items()):
        place = scenes.UTM | {"transform": scenes.UTM["transform"] @ Affine.translation(left, 0)}
        dates = ground[..., left : left + 128], scenes.later(built[..., left : left + 128], seed)
        images[site] = scenes.save(tmp_path / site, *dates, place=place)
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        for site, roof, bare in ("west", roofs[0], (50, 100)), ("east", roofs[3], (170, 110)):
            teach(project, [roof], site=site)
            teach(project, [shapely.Point(bare)], None, site=site)
        for confirmed in range(3):
            objects = project.objects("roof")
            assert count(project) == (len(objects), confirmed) == (4, confirmed)
            assert min(overlap(find(objects, roof), roof) for roof in roofs) > 0.85
            assert sum(row.count for row in project.maps().totals("site").rows) == 4
            project.label(find(objects, roofs[1 + confirmed]).id, "roof")
