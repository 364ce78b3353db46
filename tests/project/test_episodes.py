"""Ground that changes more than once, or for a while, and ground that was hidden for a part of the time."""

import csv
import json
import zipfile
from datetime import date, timedelta

import numpy as np
import pytest
import rasterio
import shapely
from scipy import ndimage

import scenes
import terrablink
from scenes import ROOF, SOIL, WATER, cue_on, planted, polygon, summers, write_zones, xy
from terrablink.export.report import Wishes
from terrablink.export.report.content import gather
from terrablink.project import Days

SIZE, AT, SIDE = 96, (40, 30), 24
AREA_PX, EAST = SIDE**2, (40, 72)


def ground(cover=None, at=AT):
    return planted(scenes.ground(SIZE), at, cover, SIDE) if cover else scenes.ground(SIZE)


def detected(folder):
    return terrablink.detect(sorted(folder.glob("*.tif")), folder / "p.blink")


def by(project, unit, group=None):
    """Without parts that have only a few stray pixels."""
    return {row.part: row.area_px for row in project.maps().totals(unit, groups=group).rows if row.area_px > 10}


def months(folder, covers):
    return scenes.save_on(folder, {f"{2022 + n // 12}-{n % 12 + 1:02}-15": ground(one) for n, one in enumerate(covers)})


@pytest.mark.parametrize("kind", ["label", "spot"])
def test_a_flood_that_receded_is_of_its_own_year_and_its_polygon_has_both_dates(tmp_path, kind):
    summers(tmp_path, ground(), ground(WATER), ground(), ground())
    with detected(tmp_path) as project:
        if kind == "label":
            project.label(cue_on(project, AT).id, "flood")
        else:
            project.teach(*xy(AT), "flood")
        assert by(project, "year") == pytest.approx({"2021": AREA_PX}, rel=0.05)
        for name in ("map.geojson", "map.kmz"):
            project.map("flood").write(tmp_path / name)
    largest = json.loads((tmp_path / "map.geojson").read_text())["features"][0]["properties"]
    assert (largest["date"], largest["last_date"]) == ("2021-06-01", "2021-06-01")
    assert b"<end>2021-06-01T23:59:59Z</end>" in zipfile.ZipFile(tmp_path / "map.kmz").read("doc.kml")


@pytest.mark.parametrize(
    "wet", [(0, 1, 0, 1, 0, 1), (1, 0, 0, 1, 0, 0), (0, 1, 1, 0, 1, 0), (0, 0, 1, 0, 0, 1, 1, 0, 1)]
)
def test_each_flood_counts_in_its_year_and_the_ground_counts_once_in_all(tmp_path, wet):
    summers(tmp_path, *(ground(WATER if one else None) for one in wet))
    years = [str(2020 + n) for n in range(1, len(wet)) if wet[n] > wet[n - 1]]
    with detected(tmp_path) as project:
        project.teach(*xy(AT), "flood", on=years[-1])
        assert by(project, "year") == pytest.approx(dict.fromkeys(years, AREA_PX), rel=0.05)
        assert project.map("flood").area_px == pytest.approx(AREA_PX, rel=0.05)
        assert project.maps().totals("year").repeats_ground or len(years) == 1


@pytest.mark.parametrize("wet", [(11,), (2, 3), (4, 16), (23,)])
def test_a_flood_in_two_years_of_months_is_of_its_own_month(tmp_path, wet):
    months(tmp_path, [WATER if n in wet else None for n in range(24)])
    firsts = [f"{2022 + n // 12}-{n % 12 + 1:02}" for n in wet if n - 1 not in wet]
    with detected(tmp_path) as project:
        cue = cue_on(project, AT)
        project.teach(*xy(AT), "flood")
        assert by(project, "month") == pytest.approx(dict.fromkeys(firsts, AREA_PX), rel=0.05)
        assert f"{cue.after:%Y-%m}" in firsts


@pytest.mark.parametrize("wet", [(0, 0, 1, 1, 0, 0), (0, 1, 1, 0, 0, 0), (0, 0, 0, 1, 1, 0)])
def test_what_lasts_two_dates_is_one_cue_dated_to_the_first(tmp_path, wet):
    months(tmp_path, [WATER if one else None for one in wet])
    with detected(tmp_path) as project:
        assert [cue.after.month for cue in project.queue(20) if cue.area_px > AREA_PX / 2] == [wet.index(1) + 1]


def test_a_clearing_first_seen_in_january_is_of_that_year(tmp_path):
    days = {date(2023, 1, 10) + timedelta(50 * n): ground(SOIL if n >= 0 else None) for n in range(-12, 12)}
    scenes.save_on(tmp_path, days)
    with detected(tmp_path) as project:
        project.teach(*xy(AT), "cleared")
        assert by(project, "date") == pytest.approx({"2023-01-10": AREA_PX}, rel=0.05)
        assert cue_on(project, AT).after.date() == date(2023, 1, 10)


@pytest.mark.parametrize("kind", ["label", "spot", "polygon"])
def test_a_clearing_that_is_later_built_on_stays_in_its_year(tmp_path, kind):
    images = summers(tmp_path, ground(), ground(SOIL), ground(SOIL), ground(ROOF), ground(ROOF))
    with terrablink.detect(images[:3], tmp_path / "p.blink") as project:
        if kind == "label":
            project.label(cue_on(project, AT).id, "cleared")
        elif kind == "spot":
            project.teach(*xy(AT), "cleared")
        else:
            project.force(polygon(28, 18, 52, 42), "cleared")
    with terrablink.add(tmp_path / "p.blink", images[3:]) as project:
        assert by(project, "year") == pytest.approx({"2021": AREA_PX}, rel=0.05)
        project.teach(*xy(AT), "built", on=2024)
        assert by(project, "year", "cleared") == pytest.approx({"2021": AREA_PX}, rel=0.05)
        assert by(project, "year", "built") == pytest.approx({"2023": AREA_PX}, rel=0.05)
        cleared, built = (project.maps().trace_patches(group)[0] for group in ("cleared", "built"))
        assert (cleared.last.year, built.last) == (2022, None)


def test_a_training_sample_says_nothing_of_what_came_after_it(tmp_path):
    first = ground(SOIL)
    images = summers(tmp_path, ground(), first, planted(first, EAST, SOIL, SIDE))
    with terrablink.detect(images[:2], tmp_path / "p.blink") as project:
        project.teach(*xy(AT), "cleared")
        project.teach(*xy(EAST), None)
        project.force(polygon(0, 50, SIZE, SIZE), None)
    with terrablink.add(tmp_path / "p.blink", images[2]) as project:
        assert by(project, "year") == pytest.approx({"2021": AREA_PX, "2022": AREA_PX}, rel=0.05)


def test_a_click_on_one_date_teaches_no_change_that_came_later(tmp_path):
    bare = scenes.ground(96)
    built = planted(bare, (40, 40), ROOF, 20)
    with terrablink.detect(summers(tmp_path, bare, bare, built), tmp_path / "p.blink") as project:
        project.teach(*xy((40, 40)), "cleared", on="2021")
        assert {row.part: row.area_px for row in project.maps().totals("year").rows} == {"2021": 1, "2022": 0}


def test_a_faint_change_can_be_taught_on_ground_that_later_changes_starkly(tmp_path):
    wood = scenes.ground(96)
    scorched = wood.copy()
    scorched[:, 20:60, 20:60] += np.array([0, 0, 130, -130]).astype(wood.dtype)[:, None, None]
    built = planted(scorched, (40, 40), ROOF, 30)
    images = summers(tmp_path, wood, wood, wood, scorched, scorched, scorched, built, built)
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        project.teach(*xy((40, 40)), "burn", on="2023")
        project.teach(*xy((40, 40)), "built", on="2026")
        project.teach(*xy((80, 80)), None)
        years = {row.part: row.area_px for row in project.maps().totals("year", groups=["burn"]).rows}
    assert 800 < years.pop("2023") < 1700
    assert sum(years.values()) < 50


def test_a_drawn_polygon_and_a_forced_one_are_in_the_map_exactly_each_under_one_date(tmp_path):
    summers(tmp_path, ground(), ground(), ground(SOIL), ground(SOIL))
    drawn = shapely.Polygon([(17, 30), (40, 27), (44, 50), (20, 53)])
    with detected(tmp_path) as project:
        project.store_mark(project.site().searcher().mark(drawn, 1, 2), "cleared")
        project.force(polygon(70, 60, 75, 64), "yard", on=2023)
        project.set_least_patch(area_m2=1e6)
        rows, cols = np.indices((SIZE, SIZE)) + 0.5
        mapped = project.maps().at().read(0, project.site().survey.grid.box).has_begun(project.maps().at().period(), 1)
        assert np.array_equal(mapped, shapely.contains_xy(drawn, cols, rows))
        assert (list(by(project, "year", "cleared")), by(project, "year", "yard")) == (["2022"], {"2023": 20})


def test_the_least_patch_outlives_a_change_of_pixel_size(tmp_path):
    images = [scenes.write(tmp_path / f"{n}.tif", image, place={}) for n, image in enumerate((ground(), ground(ROOF)))]
    with terrablink.detect(images, tmp_path / "p.blink", pixel_size=1) as project:
        project.teach(*AT[::-1], "roof")
        project.set_least_patch(AREA_PX + 10)
        assert project.map("roof").area_px == 0
        project.set_pixel_size(2)
        assert (project.least_patch.m2, project.map("roof").area_px) == (AREA_PX + 10, AREA_PX)


@pytest.fixture
def clouded(tmp_path):
    """The east half of 2022 is under cloud. So is all of 2023, and 2024 is clear in the west. Masks grow by 4 px."""
    both = planted(ground(SOIL), EAST, SOIL, SIDE)
    images = summers(tmp_path, ground(), ground(), both, both, both)
    for image, left in zip(images[2:], (52, 0, 52), strict=True):
        scenes.write(image.with_stem(f"{image.stem}_cloud"), np.arange(SIZE) >= np.full((SIZE, 1), left), "uint8")
    with detected(tmp_path) as project:
        project.teach(*xy(AT), "cleared")
        yield project


def test_each_year_says_what_was_not_seen_in_it(clouded):
    half = SIZE * SIZE // 2
    totals = clouded.maps().totals("year")
    assert [(row.not_seen.px, row.unknown) for row in totals.rows] == [
        (0, False),
        (half, False),
        (2 * half, True),
        (half, False),
    ]
    assert (totals.not_seen.px, totals.seen.px) == (half, half)
    assert clouded.maps().totals(period=Days(end=date(2021, 12, 31))).not_seen.px == 0
    report = gather(clouded, Wishes())
    assert report.limits[1].startswith("46.1 ha (50% of the area) was hidden")
    assert report.limits[2].startswith("The images of 2023 show none of the ground")
    assert gather(clouded, Wishes(period=Days(date(2023, 1, 1), date(2023, 12, 31)))).figures[0].area == "Not seen"


def test_a_period_without_an_image_is_refused(clouded):
    result = scenes.command("totals", clouded.path, "--from", "2030-01-01")
    assert (result.returncode, "No image can show a change" in result.stderr) == (1, True)


def test_rasters_tell_unseen_ground_from_unchanged_in_their_own_period(clouded, tmp_path):
    (out := tmp_path / "out").mkdir()
    clouded.map("cleared").write(out / "days.tif", dates=True)
    assert not scenes.command("map", clouded.path, "cleared", out / "2021.tif", "--to", "2021-12-31").returncode
    with rasterio.open(out / "days.tif") as days, rasterio.open(out / "2021.tif") as early:
        assert [days.read(1, masked=True)[at] for at in (AT, (80, 10))] == [20220601, 0]
        assert days.read(1, masked=True)[EAST] is np.ma.masked
        assert (days.tags()["NOT_SEEN_PX"], early.tags()["NOT_SEEN_PX"]) == (str(SIZE * SIZE // 2), "0")
        assert not early.read(1).any()


def test_nested_zones_have_their_own_areas_and_a_clouded_one_is_not_zero(clouded, tmp_path):
    boxes = [(0, 0, 60, 48), (60, 0, 96, 48), (0, 50, 96, 96), (0, 0, 96, 106)]
    zones = write_zones(tmp_path / "z.gpkg", boxes, {"name": ["West", "Calm", "Clouded", "Park"]})
    said = scenes.command("totals", clouded.path, "--by", zones, "-o", tmp_path / "t.csv").stdout
    rows = {row["zone"]: row for row in csv.DictReader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines())}
    area = str(clouded.map("cleared").area_px)
    assert [rows[zone]["area_px"] for zone in ("West", "Calm", "Clouded", "Park")] == [area, "0", "", area]
    assert [rows[zone]["not_seen_px"] for zone in ("Calm", "Clouded", "Park")] == ["0", str(46 * 96), str(58 * 96)]
    assert float(rows["Park"]["not_seen_ha"]) == pytest.approx(58 * 96 / 100, rel=0.002)
    assert "counts once" in said
    assert clouded.maps().totals(zones).overall[0].area_px == int(area)


def test_a_layer_of_zones_is_found_by_its_field_or_must_be_chosen(clouded, tmp_path):
    zones = write_zones(tmp_path / "z.gpkg", [(0, 0, 96, 96)], {"NAME_1": ["Province"]}, "level_1")
    write_zones(
        zones, [(0, 0, 96, 48), (0, 48, 96, 96)], {"NAME_1": ["Province"] * 2, "NAME_2": ["West", "East"]}, "level_2"
    )
    assert clouded.maps().totals(zones, zone_field="NAME_2").parts[:2] == ("West", "East")
    assert clouded.maps().totals(zones, zone_layer="level_1").parts[0] == "Province"
    for choice in ({}, {"zone_field": "NAME_1"}, {"zone_layer": "level_3"}):
        with pytest.raises(terrablink.Error, match="level_1, level_2"):
            clouded.maps().totals(zones, **choice)


def test_labelling_a_cue_on_suspected_cloud_makes_its_ground_seen(tmp_path):
    pan = np.hypot(*(np.mgrid[:256, :256] - 128)) < 35
    shore, land = ndimage.gaussian_filter(pan * 1.0, 3), scenes.ground(256)
    summers(tmp_path, land, land * (1 - 0.95 * shore) + 7000 * shore)
    with detected(tmp_path) as project:
        cue = cue_on(project, (128, 128))
        assert cue.suspected
        project.label(cue.id, "salt")
        assert project.map("salt").area_px == pytest.approx(pan.sum(), rel=0.25)
        project.edit_group("salt", interest="ignore")
        project.force(polygon(0, 0, 2, 2), "other")
        assert project.map("other").not_seen.px > pan.sum()


def test_the_255th_mapped_group_is_refused(project):
    project._journal.act(
        "group", lambda: [edit for n in range(254) for edit in project._journal.groups.ensure(str(n), None)[1]]
    )
    cue = project.queue(1)[0].id
    project.label(cue, "noise", "ignore")
    for action in (lambda: project.label(cue, "one more"), lambda: project.edit_group("noise", interest="neutral")):
        with pytest.raises(terrablink.Error, match="limit is 254"):
            action()
    assert len(project.maps().groups) == 254
