"""Planted changes through the whole of `detect`."""

import json

import numpy as np
import pytest
import shapely
from rasterio import warp

import scenes
import terrablink
from scenes import near, save
from terrablink.change.detectors import DETECTORS
from terrablink.change.settings import Settings
from terrablink.project import creation


@pytest.fixture
def queue(tmp_path):
    def detect(*dates, options=None, **file_options):
        with terrablink.detect(
            save(tmp_path, *dates, **file_options), tmp_path / "p.blink", **options or {}
        ) as project:
            return project.queue()

    return detect


@pytest.mark.parametrize("method", DETECTORS)
@pytest.mark.parametrize("adjust", [False, True])
def test_every_method_finds_a_planted_change_first(queue, method, adjust):
    assert near(queue(*scenes.pair(200), options={"method": method, "local_adjustment": adjust})[0])


def test_a_cue_has_its_place_dates_and_area(queue):
    cue = queue(*scenes.pair())[0]
    assert (cue.x % 10, cue.y % 10) == (5, 5)
    assert (f"{cue.before:%F}", f"{cue.after:%F}", cue.lasted) == ("2024-01-15", "2024-02-15", None)
    assert cue.area_m2 == pytest.approx(2500, rel=0.01)


@pytest.mark.parametrize("at", [(90, 170), (91, 171), (40, 33)])
def test_one_bright_pixel_is_found_exactly(queue, at):
    assert near(queue(*scenes.pair(at=at, spectrum=[6000] * 4, side=1))[0], at, 0)


@pytest.mark.parametrize("side", [10, 100])
def test_a_building_site_is_one_cue_with_its_area(queue, side):
    before = scenes.ground(600)
    after = scenes.planted(before, (300, 300), (2400, 2600, 3100, 3300), side)
    first, *others = queue(before, scenes.later(after))
    assert near(first, (300, 300), side / 2 + 1)
    assert first.area_px == pytest.approx(side**2, rel=0.1)
    assert not [cue for cue in others if near(cue, (300, 300), side / 2) and cue.score > first.score / 3]


@pytest.mark.parametrize(("before_bands", "after_bands"), [(1, 1), (1, 4), (13, 4), (250, 250)])
def test_any_number_of_bands(queue, before_bands, after_bands):
    def spread(image, count):
        weights = np.stack([np.interp(np.linspace(0, 3, count), range(4), row) for row in np.eye(4)], axis=1)
        return np.tensordot(weights, image, 1)

    before, after = scenes.pair(128, at=(50, 70))
    assert near(queue(spread(before, before_bands), spread(after, after_bands), names=None)[0], (50, 70))


def test_equal_images_give_no_cue_and_one_edit_gives_one(queue):
    assert queue(scenes.ground(), scenes.ground()) == []
    (cue,) = queue(scenes.ground(), scenes.planted(scenes.ground()))
    assert near(cue)


def test_a_change_on_featureless_ground(queue):
    flat = np.full((4, 256, 256), 1000.0)
    assert near(queue(flat, scenes.planted(flat + 10))[0])


def test_a_shift_is_taken_out_before_scoring(queue):
    before, after = scenes.pair()
    first, second, *_ = queue(before, scenes.shifted(after, 3.4, -4.6).clip(1))
    assert near(first)
    assert first.score > 2 * second.score


def test_without_georeferencing_positions_are_column_and_row(queue):
    cue = queue(*scenes.pair(), place={})[0]
    assert (cue.y, cue.x) == pytest.approx(np.add(scenes.SPOT, 0.5), abs=2)
    assert cue.area_m2 is None


def test_no_cue_comes_from_the_edge_of_a_mask(queue):
    before, after = scenes.ground(400), scenes.later(scenes.ground(400))
    clean = queue(before, after)[0].score
    after[:, np.tri(400, k=-150, dtype=bool)] = before[:, 100:140, 200:300] = 0
    assert queue(before, after, nodata=0)[0].score < 1.25 * clean


def test_the_tile_size_does_not_change_the_result(tmp_path):
    before, after = scenes.shadowed_pair()
    after = scenes.shifted(scenes.planted(after, (128, 256), side=40), 0.4, -0.7).clip(1)
    after[:, 240:270, 100:140] = 0
    survey, results = creation.read_sites(save(tmp_path, before, after, nodata=0)), []
    for tile_px in (1024, 128):
        creation.build(survey, Settings(), tmp_path / f"{tile_px}.blink", tile_px=tile_px)
        with terrablink.open(tmp_path / f"{tile_px}.blink") as project:
            results.append({cue.id: (cue.score, cue.area_px) for cue in project.queue()})
    assert results[0].keys() == results[1].keys()
    assert [results[1][key] for key in results[0]] == [pytest.approx(value, abs=1e-3) for value in results[0].values()]


def test_an_area_of_interest_limits_the_cues(tmp_path, queue):
    corners = [(441_000, 4_176_900), (442_400, 4_176_900), (442_400, 4_174_900)]
    area = shapely.Polygon(corners)
    geometry = warp.transform_geom(scenes.UTM["crs"], "EPSG:4326", area)
    (tmp_path / "area.geojson").write_text(json.dumps({"type": "Feature", "geometry": geometry, "properties": {}}))
    cues = queue(*scenes.pair(), options={"aoi": tmp_path / "area.geojson"})
    assert near(cues[0])
    assert all(area.distance(shapely.Point(cue.x, cue.y)) < 30 for cue in cues)


def series(tmp_path, count=7):
    """A roof from April on, under cloud in April itself; a boat in March only; and June all cloud."""
    for month in range(1, count + 1):
        image, classes = scenes.ground(200), np.full((200, 200), 9 if month == 6 else 4)
        image = scenes.planted(image, (60, 60)) if month >= 4 else image
        image = scenes.planted(image, (140, 140)) if month == 3 else image
        if month == 4:
            image[:, 40:80, 40:80], classes[40:80, 40:80] = 7000, 9
        name = f"2024-{month:02}-15.tif"
        scenes.write(
            tmp_path / "series" / name,
            scenes.later(image, month) if month != 6 else image * 0 + 8000,
            names=scenes.BANDS,
        )
        scenes.write(tmp_path / "series/scl" / name, classes, "uint8")
    return tmp_path / "series"


def test_one_event_is_one_cue_with_its_dates_and_whether_it_lasted(tmp_path):
    with terrablink.detect(series(tmp_path), tmp_path / "p.blink") as project:
        cues = [cue for cue in project.queue() if cue.score > 0.5]
        (roof,), (boat,) = ([cue for cue in cues if near(cue, at, 4)] for at in ((60, 60), (140, 140)))
        assert (roof.before.month, roof.after.month, roof.lasted) == (3, 5, True)
        assert (boat.before.month, boat.after.month, boat.lasted) == (2, 3, False)
        assert cues[0] == roof
        assert len(project.site().survey.acquisitions) == 7
        assert not [cue for cue in project.queue() if 6 in (cue.before.month, cue.after.month)]


def test_adding_a_date_scores_only_it_and_keeps_the_labels(tmp_path):
    dates = [scenes.later(scenes.planted(scenes.ground()) if n else scenes.ground(), n) for n in range(3)]
    paths = save(tmp_path, *dates[:2], scenes.planted(dates[2], (200, 50)))
    with terrablink.detect(paths[:2], tmp_path / "p.blink") as project:
        project.label(first := project.queue(1)[0].id, "roof", "important")
        maps = project.site().score_maps()
    with terrablink.add(tmp_path / "p.blink", paths[2]) as project:
        assert project.labels() == {first: "roof"}
        assert project.cue(first).lasted
        assert maps.items() < project.site().score_maps().items()
        assert near(project.queue(1)[0], (200, 50))
    with pytest.raises(terrablink.Error, match="already in the project"):
        terrablink.add(tmp_path / "p.blink", paths[2])


@pytest.mark.parametrize("fill", [np.nan, -9999])
def test_a_band_that_is_all_nodata_is_left_out(queue, fill):
    before, after = scenes.pair()
    after[1] = fill
    assert near(queue(before, after, dtype="float32")[0])


def test_a_black_border_under_jpeg_compression_is_no_change(queue):
    before, after = ((image[:3] / 25).clip(1, 254) for image in scenes.pair())
    after[:, :, :21] = 0
    first, second, *_ = queue(before, after, dtype="uint8", compress="jpeg", photometric="ycbcr")
    assert near(first)
    assert first.score > 2 * second.score


def test_a_scene_of_a_few_pixels_makes_a_project(queue):
    cues = queue(*scenes.pair(10, at=(5, 4), side=1))
    assert cues
    assert all(np.isfinite(cue.score) for cue in cues)
