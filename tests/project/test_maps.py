import csv
import json
import shutil
import sqlite3
import zipfile
from contextlib import closing
from datetime import date
from xml.etree import ElementTree

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely

import scenes
import terrablink
from scenes import polygon, xy
from terrablink.errors import Cancelled, Error, WouldOverwrite
from terrablink.imagery.clouds.cloud_mask import CloudMask
from terrablink.imagery.clouds.screen import SUSPECTED_CLOUD
from terrablink.project import NOT_SEEN, OUTSIDE_THE_ZONES, Days
from terrablink.units import format_area

EARLY, LATE, PLAIN, HOLE = (30, 30), (90, 90), (30, 90), (100, 20)
SIDE = 16


def three_dates():
    second = scenes.planted(scenes.ground(128), EARLY, side=SIDE)
    dates = [scenes.ground(128), scenes.later(second), scenes.later(scenes.planted(second, LATE, side=SIDE), 1)]
    return [scenes.planted(image, HOLE, (0, 0, 0, 0), 10) for image in dates]


@pytest.fixture(scope="module")
def detected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mapped")
    images = scenes.save(folder, *three_dates(), nodata=0)
    terrablink.detect(images, folder / "site.blink").close()
    return folder / "site.blink", images


@pytest.fixture
def site(detected, tmp_path):
    with terrablink.open(shutil.copytree(detected[0], tmp_path / "site.blink"), analyst="ana") as opened:
        yield opened


@pytest.fixture
def built(site):
    for at, group in ((EARLY, "built"), (LATE, "built"), (PLAIN, None)):
        site.teach(*xy(at), group)
    return site


def group_at(project, at):
    return project.maps().at().tile(0, 0, 0).to_classes(project.maps().at().period())[at]


def check(project, spots):
    for spot in spots:
        project.verify(spot.id, any(scenes.near(spot, np.subtract(at, 0.5), SIDE / 2) for at in (EARLY, LATE)))


def test_clicks_give_the_area_and_the_rasters(built, tmp_path):
    mapped = built.map("Built")
    assert mapped.area_px == pytest.approx(2 * SIDE**2, rel=0.12)
    assert mapped.area_m2 == pytest.approx(100 * mapped.area_px, rel=0.002)
    assert built.maps().at().quick_areas()["built"] == pytest.approx((mapped.area_px, mapped.area_m2))
    mapped.write(tmp_path / "map.tif")
    mapped.write(tmp_path / "days.tif", dates=True)
    with rasterio.open(tmp_path / "map.tif") as classes, rasterio.open(tmp_path / "days.tif") as days:
        assert [classes.read(1)[at] for at in (EARLY, PLAIN, HOLE)] == [1, 0, 255]
        assert (classes.read(1) == 1).sum() == mapped.area_px
        assert classes.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert classes.tags(1)["CLASS_1"] == "built"
        assert bytes(classes.colormap(1)[1][:3]).hex() == built.groups()[0].colour[1:]
        assert classes.transform == scenes.UTM["transform"]
        assert [days.read(1)[at] for at in (EARLY, LATE, PLAIN, HOLE)] == [20240215, 20240315, 0, -1]


def test_a_label_alone_gives_a_map_and_ignoring_takes_it_away(site):
    site.label(next(cue.id for cue in site.queue() if scenes.near(cue, EARLY, SIDE)), "built")
    assert group_at(site, EARLY) == 1
    site.edit_group("built", interest="ignore")
    assert site.maps().is_empty
    with pytest.raises(Error, match="no mapped group"):
        site.map("built")


def test_a_snapshot_stays_until_what_it_depends_on_changes(built):
    before = built.maps()
    built.note(built.queue(1)[0].id, "a note")
    assert built.maps() is before
    built.force(polygon(0, 0, 60, 60), None)
    assert len({before, built.maps()}) == 2
    assert (before.at().tile(0, 0, 0).group[0][EARLY], group_at(built, EARLY)) == (1, 0)
    assert before.at().tile(-1, 0, 0).group[0, 60, 60] == before.at().tile(1, 0, 0).group[0, 15, 15] == 1


def test_each_kind_of_training_sample_is_one_undoable_step(built):
    area_px = built.map("built").area_px
    steps = {
        "Taught a stroke as no group": lambda: built.teach_stroke([xy((24, 24)), xy((36, 36)), xy((-50, 36))], None),
        "Forced an area into built": lambda: built.force(polygon(60, 0, 70, 10), "built"),
        "Set the least patch to 100071 m²": lambda: built.set_least_patch(1000),
    }
    for words, step in steps.items():
        step()
        assert built.map("built").area_px != area_px
        assert built.describe(built.undo()) == words
        assert built.map("built").area_px == area_px


def test_training_samples_follow_their_group(built):
    area_px = built.map("built").area_px
    built.edit_group("built", name="new")
    built.force(polygon(60, 0, 70, 10), "other")
    built.merge_groups("new", "other")
    assert built.map("other").area_px == area_px + 100
    built.delete_group("other")
    assert not built.groups()
    built.undo()
    assert built.map("other").area_px == area_px + 100


def test_training_samples_and_verdicts_are_merged(built, detected, tmp_path):
    check(built, built.sample("built", 30))
    with terrablink.open(shutil.copytree(detected[0], tmp_path / "ben.blink"), analyst="ben") as other:
        other.merge(built.path)
        assert other.map("built").area_px == built.map("built").area_px
        assert other.estimate("built") == built.estimate("built")


def test_an_added_date_extends_the_map_and_keeps_the_estimate(detected, tmp_path):
    images, path = detected[1], tmp_path / "p.blink"
    with terrablink.detect(images[:2], path) as project:
        project.teach(*xy(EARLY), "built")
        check(project, project.sample("built", 20))
        assert group_at(project, LATE) == 0
    with terrablink.add(path, images[2]) as project:
        assert (group_at(project, EARLY), group_at(project, LATE)) == (1, 1)
        assert (project.estimate("built").until.month, project.estimate("built").all_dates) == (2, False)
    with terrablink.detect(images, path, bands="red,nir") as project:
        assert group_at(project, EARLY) == 1


def test_a_spot_under_suspected_cloud_overrules_that_patch_alone(built):
    marks = np.zeros((128, 128), np.uint8)
    marks[15:45, 15:45] = marks[80:100, 80:100] = SUSPECTED_CLOUD
    built._journal.store.replace_suspected_clouds(
        built.site().name, {acquisition.id: CloudMask.of(marks, 1) for acquisition in built.site().survey.acquisitions}
    )
    with terrablink.open(built.path) as project:
        assert group_at(project, EARLY) == NOT_SEEN
        project.teach(*xy(EARLY), "built")
        assert (group_at(project, EARLY), group_at(project, LATE)) == (1, NOT_SEEN)
        project.undo()
        assert group_at(project, EARLY) == NOT_SEEN


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda p: p.teach(*xy((128, 5)), "new"), "off the imagery"),
        (lambda p: p.teach(*xy(HOLE), "new"), "under cloud"),
        (lambda p: p.teach(float("nan"), "x", "new"), "two numbers"),
        (lambda p: p.teach(*xy(PLAIN), " "), "needs a name"),
        (lambda p: p.teach_stroke([xy(HOLE)], "new"), "clear ground"),
        (lambda p: p.force(shapely.Point(xy(PLAIN)), "new"), "polygon"),
        (lambda p: p.force(shapely.box(0, 0, 1, 1), "new"), "covers none"),
        (lambda p: p.set_least_patch(-1), "least size"),
        (lambda p: p.set_pixel_size(2), "has a CRS"),
        (lambda p: p.map("flood"), "no mapped group"),
        (lambda p: p.sample("flood", 10), "no mapped group"),
        (lambda p: p.sample("built", 0), "whole number"),
        (lambda p: p.verify("s1-1", True), "no spot"),
        (lambda p: p.estimate("built"), "not been drawn"),
        (lambda p: p.maps().totals("week"), "no file week"),
        (lambda p: p.map("built").write(p.path.parent / "map.png"), "no format"),
    ],
)
def test_bad_input_gets_a_clear_error_and_changes_nothing(built, action, words):
    events = len(built.sittings()[0].events)
    with pytest.raises(Error, match=words):
        action(built)
    assert (len(built.sittings()[0].events), [group.name for group in built.groups()]) == (events, ["built"])


def test_teaching_after_a_sample_changes_the_accuracy_but_not_the_area(built):
    spots = built.sample("built", 80)
    check(built, spots[:1])
    with pytest.raises(Error, match="Too few"):
        built.estimate("built")
    check(built, spots[1:])
    before = built.estimate("built")
    assert before.area_px == pytest.approx(2 * SIDE**2, rel=0.5)
    built.undo()
    assert built.estimate("built").checked == 79
    built.redo()
    built.force(polygon(0, 0, 60, 60), None)
    after = built.estimate("built")
    assert (after.interval_m2, after.taught_since, before.taught_since) == (before.interval_m2, True, False)
    assert after.producers_accuracy < before.producers_accuracy
    assert [spot.id for spot in built.sample("built", 80)] == [spot.id for spot in spots]
    assert all(spot.verdict is None for spot in built.sample("built", 80, fresh=True))


def test_totals_by_date_period_and_zone_add_up(built, tmp_path):
    maps, area_px = built.maps(), built.map("built").area_px
    february, march = maps.totals("month").rows
    assert (february.part, march.part, february.area_px + march.area_px) == ("2024-02", "2024-03", area_px)
    assert maps.totals("year", period=Days(date(2024, 3, 15))).rows[0][1:3] == ("2024", march.area_px)
    assert maps.totals().not_seen.px >= 100
    shapes, names = shapely.to_wkb([polygon(0, 0, 60, 128)] * 2), [np.array(["north", "again"], object)]
    pyogrio.raw.write(tmp_path / "z.gpkg", shapes, names, ["name"], geometry_type="Polygon", crs=scenes.UTM["crs"])
    by_zone = {row.part: row.area_px for row in maps.totals(tmp_path / "z.gpkg").rows}
    assert by_zone == {"north": february.area_px, "again": february.area_px, OUTSIDE_THE_ZONES: march.area_px}


def test_polygons_carry_group_date_and_area_and_text_stays_text(built, tmp_path):
    name = "=1<b>&\x01"
    built.edit_group("built", name=name)
    mapped = built.map(name)
    for suffix in ("gpkg", "geojson", "kmz"):
        mapped.write(tmp_path / f"map.{suffix}")
    _, _, shapes, (groups, days, areas_m2, *_) = pyogrio.raw.read(tmp_path / "map.gpkg", layer="map")
    assert (set(groups), set(map(str, days))) == ({name}, {"2024-02-15", "2024-03-15"})
    assert areas_m2.sum() == pytest.approx(mapped.area_m2)
    assert shapely.area(shapely.from_wkb(shapes)).sum() == 100 * mapped.area_px
    features = json.loads((tmp_path / "map.geojson").read_text())["features"]
    geodesic = [
        built.site().survey.grid.geod.geometry_area_perimeter(shapely.geometry.shape(f["geometry"])) for f in features
    ]
    assert sum(area for area, _ in geodesic) == pytest.approx(mapped.area_m2, rel=1e-4)
    with zipfile.ZipFile(tmp_path / "map.kmz") as archive:
        kml = ElementTree.fromstring(archive.read("doc.kml"))
    assert kml.findtext(".//{*}Folder/{*}name") == "=1<b>&\ufffd"
    assert kml.findtext(".//{*}TimeSpan/{*}begin") == "2024-02-15"


def test_writing_harms_nothing_that_is_there(built, detected, tmp_path):
    def cancel(*_):
        raise Cancelled

    mapped, target = built.map("built"), tmp_path / "map.gpkg"
    mapped.write(target)
    with closing(sqlite3.connect(target)) as db, db:
        db.execute("INSERT INTO gpkg_contents (table_name, data_type) VALUES ('roads', 'attributes')")
    (tmp_path / "map.tif").write_text("mine")
    for path, options, error, words in (
        (tmp_path / "map.tif", {}, WouldOverwrite, "exists"),
        (tmp_path / "map.tif", {"overwrite": True, "progress": cancel}, Cancelled, "Cancelled"),
        (target, {}, WouldOverwrite, "layer map"),
        (detected[1][0], {"overwrite": True}, Error, "own images"),
    ):
        content = path.read_bytes()
        with pytest.raises(error, match=words):
            mapped.write(path, **options)
        assert path.read_bytes() == content
    mapped.write(target, overwrite=True)
    with closing(sqlite3.connect(target)) as db:
        assert db.execute("SELECT 1 FROM gpkg_contents WHERE table_name = 'roads'").fetchall()


def test_the_commands_write_a_map_and_totals(built, tmp_path):
    built.edit_group("built", name="=built")
    assert scenes.command("map", built.path, "=built", tmp_path / "map.geojson").returncode == 0
    assert json.loads((tmp_path / "map.geojson").read_text())["features"]
    assert "2024-03" in scenes.command("totals", built.path, "--by", "month", "-o", tmp_path / "t.csv").stdout
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["group"], row["month"]) for row in rows] == [("'=built", "2024-02"), ("'=built", "2024-03")]
    assert sum(int(row["area_px"]) for row in rows) == built.map("=built").area_px


def test_plain_images_can_be_given_a_pixel_size(tmp_path):
    dates = zip(("before", "after"), scenes.pair(128, at=EARLY, side=SIDE), strict=True)
    images = [scenes.write(tmp_path / f"{name}.tif", image, place={}) for name, image in dates]
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        project.teach(30.5, 30.5, "crack")
        assert project.map("crack").area_m2 is project.queue(1)[0].area_m2 is None
        for name, options in (("map.kmz", {}), ("days.tif", {"dates": True})):
            with pytest.raises(Error, match=r"no place on the Earth|has no date"):
                project.map("crack").write(tmp_path / name, **options)
        project.set_pixel_size(0.5)
        assert project.map("crack").area_m2 == project.map("crack").area_px / 4
    for options, size_m in (({}, 0.5), ({"pixel_size": 0.01}, 0.01)):
        with terrablink.detect(images, tmp_path / "p.blink", **options) as project:
            assert project.queue(1)[0].area_m2 == pytest.approx(project.queue(1)[0].area_px * size_m**2)


def test_a_small_area_is_never_shown_as_nothing():
    assert format_area(0.01, 1) == "100 cm²"


def test_a_tiny_finding_is_on_its_map_until_a_spot_within_it_says_otherwise(project):
    cues = project.queue()
    roof = next(cue for cue in cues if scenes.near(cue, (60, 60)))
    project.label(roof.id, "roof", "important")
    project.label(next(filter(scenes.is_shadow, cues)).id, "shadow", "ignore")
    assert project.map("roof").area_px == pytest.approx(9, abs=2)
    project.teach(roof.x, roof.y, None)
    assert project.map("roof").area_px == 0
