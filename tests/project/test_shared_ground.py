"""Totals and map files of neighbouring tiles. The imagery is simulated."""

import json
import shutil
from datetime import date

import pyogrio
import pytest
import rasterio
import shapely
from affine import Affine

import scenes
import terrablink
import tiles
from terrablink.errors import Error
from terrablink.project import Days
from terrablink.units import add_areas
from tiles import CLEARING_M2, SHARED

GROUND_M2 = tiles.TILE_PX * (tiles.TILE_PX + tiles.STEP) * 100


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiles")
    with terrablink.detect(tiles.save_pair(folder), folder / "pair.blink") as project:
        tiles.teach(project)
    return folder / "pair.blink"


@pytest.fixture
def pair(taught, tmp_path):
    with terrablink.open(shutil.copytree(taught, tmp_path / "pair.blink")) as project:
        yield project


def detect_pair(folder, place=tiles.AT_A_ZONES_EDGE, **options):
    return tiles.teach(terrablink.detect(tiles.save_pair(folder, place=place, **options), folder / "p.blink"), place)


def clearings(area_m2):
    return pytest.approx(area_m2 / CLEARING_M2, abs=0.12)


def by_part(totals):
    return {row.part: clearings(row.area_m2) for row in totals.rows}


def square(project, site, middle, side):
    half = side / 2
    corners = [
        (middle[0] + down, middle[1] + right)
        for down, right in ((-half, -half), (-half, half), (half, half), (half, -half))
    ]
    return shapely.Polygon([tiles.xy(project, site, corner) for corner in corners])


def test_a_clearing_in_both_tiles_counts_once_though_each_site_has_it_in_its_own_map(pair):
    assert clearings(pair.map("cleared").area_m2) == 3
    assert [clearings(pair.map("cleared", site=site).area_m2) for site in ("west", "east")] == [2, 2]


def test_rows_by_site_add_up_and_the_table_says_how(pair):
    totals = pair.maps().totals("site")
    assert by_part(totals) == {"west": 2, "east": 1}
    assert sum(row.area_px for row in totals.rows) == totals.overall[0].area_px
    assert totals.seen.m2 == pytest.approx(GROUND_M2, rel=0.02)
    assert "counted at one of them" in totals.notes[0]


def test_a_change_has_the_date_on_which_it_was_first_seen_at_any_site(pair):
    maps = pair.maps()
    assert by_part(maps.totals("date")) == {"2024-06-08": 2, "2024-06-11": 1}
    before, since = (maps.totals(period=days) for days in (Days(end=date(2024, 6, 9)), Days(date(2024, 6, 10))))
    assert [clearings(totals.rows[0].area_m2) for totals in (before, since)] == [2, 1]
    assert before.seen.px == tiles.TILE_PX**2
    assert before.seen.m2 + before.not_seen.m2 == pytest.approx(since.seen.m2 + since.not_seen.m2, rel=1e-3)
    assert "east" in before.notes[0]
    with pytest.raises(Error, match="No image of any site"):
        maps.totals(period=Days(date(2025, 1, 1)))


@pytest.mark.parametrize("cloudy", ["west", "east"])
def test_ground_that_one_site_did_not_see_is_counted_at_the_other(tmp_path, pair, cloudy):
    with detect_pair(tmp_path, **{cloudy: {"hidden": [SHARED]}}) as project:
        totals = project.maps().totals()
    assert clearings(totals.rows[0].area_m2) == 3
    assert totals.not_seen.px == pytest.approx(pair.maps().totals().not_seen.px, abs=10)


def test_ground_that_neither_site_saw_is_not_seen_once(tmp_path, pair):
    with detect_pair(tmp_path, hidden=[SHARED]) as project:
        totals = project.maps().totals()
    assert clearings(totals.rows[0].area_m2) == 2
    assert totals.not_seen.px - pair.maps().totals().not_seen.px == pytest.approx((tiles.SIDE + 4) ** 2, rel=0.1)


@pytest.mark.parametrize("pixel_m", [5, 20])
def test_sites_of_two_pixel_sizes_count_it_once(tmp_path, pixel_m):
    with detect_pair(tmp_path, east={"pixel_m": pixel_m}) as project:
        totals = project.maps().totals()
    assert totals.rows[0].area_m2 == pytest.approx(3 * CLEARING_M2, rel=0.08)
    assert totals.seen.m2 == pytest.approx(GROUND_M2, rel=0.03)


def test_tiles_on_both_sides_of_the_antimeridian_count_it_once(tmp_path):
    place = {"crs": "EPSG:32660", "transform": Affine(10, 0, 704_930, 0, -10, 5_766_000)}
    with detect_pair(tmp_path, place, east={"crs": "EPSG:32601"}) as project:
        assert clearings(project.map("cleared").area_m2) == 3
        project.map("cleared").write(tmp_path / "map.gpkg")
    shapes = shapely.from_wkb(pyogrio.raw.read(tmp_path / "map.gpkg", layer="map")[2])
    assert sorted(round(shape.bounds[2] - shape.bounds[0]) for shape in shapes) == [0, 0, 360]


def test_the_order_of_the_sites_changes_no_figure(tmp_path, pair):
    images = tiles.save_pair(tmp_path)
    with terrablink.detect(dict(reversed(images.items())), tmp_path / "p.blink") as project:
        totals = tiles.teach(project).maps().totals("site")
    assert sorted(totals.rows) == sorted(pair.maps().totals("site").rows)


@pytest.mark.parametrize("site", ["west", "east"])
def test_what_is_forced_at_either_site_holds_in_the_total(pair, site):
    pair.force(square(pair, site, SHARED, 30), None, site=site)
    assert clearings(pair.map("cleared").area_m2) == 2
    pair.force(square(pair, site, SHARED, 30), "built", site=site)
    built, cleared = pair.maps().totals(groups=["built", "cleared"]).rows
    assert [clearings(built.area_m2), clearings(cleared.area_m2)] == [30**2 / tiles.SIDE**2, 2]


def test_a_zone_over_both_tiles_has_their_ground_once_and_the_rest_is_not_seen(pair, tmp_path):
    left, top = tiles.AT_A_ZONES_EDGE["transform"] @ (0, 0)
    zones = [shapely.box(left - 1000, top - 2000, left + 3000, top + 1000), square(pair, "west", SHARED, 40)]
    pyogrio.raw.write(
        tmp_path / "z.gpkg", shapely.to_wkb(zones), [], [], geometry_type="Polygon", crs=tiles.AT_A_ZONES_EDGE["crs"]
    )
    wide, small, outside = pair.maps().totals(tmp_path / "z.gpkg").rows
    assert [clearings(row.area_m2) for row in (wide, small, outside)] == [3, 1, 0]
    assert wide.seen.m2 + wide.not_seen.m2 == pytest.approx(zones[0].area, rel=0.003)
    assert (small.seen.px, small.not_seen.px, outside.seen.px) == (pytest.approx(1600, abs=20), 0, 0)


def test_quick_areas_add_up_to_about_the_total(pair):
    by_site = dict(pair.maps().estimate_areas())
    assert clearings(add_areas(areas["cleared"] for areas in by_site.values()).m2) == 3


def test_a_change_is_one_polygon_in_a_file_of_both_zones(pair, tmp_path):
    pair.map("cleared").write(tmp_path / "map.gpkg")
    info, _, shapes, columns = pyogrio.raw.read(tmp_path / "map.gpkg", layer="map")
    fields = dict(zip(info["fields"], columns, strict=True))
    assert (info["crs"], sorted(fields["site"])) == ("EPSG:4326", ["east", "west", "west"])
    assert fields["area_m2"].sum() == pytest.approx(pair.map("cleared").area_m2, rel=1e-4)
    assert shapely.is_valid(shapely.from_wkb(shapes)).all()


@pytest.mark.parametrize("step", [124, 128])
def test_a_change_across_a_seam_is_one_polygon(tmp_path, step):
    across, east_only = (60, 125), (95, 200)
    both = {"clearings": [tiles.WEST_ONLY, across, east_only]}
    images = tiles.save_pair(tmp_path, east={"corner": (0, step), "crs": None}, **both)
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        for site in ("west", "east"):
            project.force(square(project, site, (59.5, 124.5), tiles.SIDE), "cleared", site=site)
        (patch,) = project.maps().trace_patches()
        project.map("cleared").write(tmp_path / "map.geojson")
    assert (patch.site, patch.shape_px.equals(shapely.box(115, 50, 135, 70))) == ("west", True)
    assert len(json.loads((tmp_path / "map.geojson").read_text())["features"]) == 1


def test_each_site_gets_a_whole_raster_of_its_own(pair, tmp_path):
    files = pair.map("cleared").write(tmp_path / "map.tif")
    assert sorted(file.name for file in files) == ["map-east.tif", "map-west.tif"]
    for site in ("west", "east"):
        with rasterio.open(tmp_path / f"map-{site}.tif") as raster:
            assert raster.crs == pair.site(site).crs
            assert (raster.read(1) == 1).sum() == pair.map("cleared", site=site).area_px


def test_four_tiles_that_meet_count_their_corner_once(tmp_path):
    middle, step = (100, 100), tiles.STEP
    corners = {"a": (0, 0), "b": (0, step), "c": (step, 0), "d": (step, step)}
    images = {
        name: tiles.save_tile(tmp_path / name, corner, ("2023-06-04", f"2024-06-1{at}"), [middle])
        for at, (name, corner) in enumerate(corners.items())
    }
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        for name in corners:
            project.teach(*tiles.xy(project, name, middle), "cleared", site=name)
            project.teach(*tiles.xy(project, name, (78, 78)), None, site=name)
        totals, patches = project.maps().totals("date"), project.maps().trace_patches()
    assert (totals.seen.px, totals.not_seen.px) == ((tiles.TILE_PX + step) ** 2, 0)
    assert list(by_part(totals).values()) == [1, 0, 0, 0]
    assert len(patches) == 1


def test_a_neighbour_whose_imagery_is_gone_leaves_the_shared_ground_to_the_other(tmp_path):
    with detect_pair(tmp_path) as project:
        shutil.rmtree(tmp_path / "west")
    with terrablink.open(tmp_path / "p.blink") as project:
        totals = project.maps().totals("site")
    west = next(row for row in totals.rows if row.part == "west")
    assert (totals.missing, west.unknown, clearings(totals.overall[0].area_m2)) == (("west",), True, 2)
    assert west.not_seen.px == pytest.approx(tiles.TILE_PX * tiles.STEP, rel=0.03)


def test_sites_without_a_crs_never_overlap(tmp_path):
    images = {name: scenes.save(tmp_path / name, *scenes.pair(128, at=(60, 60)), place={}) for name in "ab"}
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        for name in images:
            project.force(shapely.box(10, 10, 20, 20), "cleared", site=name)
        assert project.map("cleared").area_px == 200


def test_an_area_of_interest_over_both_tiles_is_seen_once(tmp_path):
    left, top = tiles.AT_A_ZONES_EDGE["transform"] @ (0, 0)
    area = shapely.Polygon(
        [(left + 100, top - 100), (left + 1900, top - 500), (left + 1900, top - 1200), (left + 100, top - 700)]
    )
    crs = tiles.AT_A_ZONES_EDGE["crs"]
    pyogrio.raw.write(tmp_path / "aoi.gpkg", shapely.to_wkb([area]), [], [], geometry_type="Polygon", crs=crs)
    with terrablink.detect(tiles.save_pair(tmp_path), tmp_path / "p.blink", aoi=tmp_path / "aoi.gpkg") as project:
        for site in ("west", "east"):
            project.force(square(project, site, SHARED, tiles.SIDE), "cleared", site=site)
        totals = project.maps().totals()
    assert clearings(totals.rows[0].area_m2) == 1
    assert (totals.seen.m2, totals.not_seen.px) == (pytest.approx(area.area, rel=0.01), pytest.approx(0, abs=20))


def test_each_episode_of_two_series_counts_once_in_its_own_month(tmp_path):
    """The shared ground floods in March, is dry again, and floods in July."""
    images = {}
    for site, left, day in (("west", 0, 10), ("east", tiles.STEP, 13)):
        flooded = scenes.planted(scenes.ground(), SHARED, side=tiles.SIDE)
        ground = {f"2024-{month:02}-{day}": flooded if month in (3, 7) else scenes.ground() for month in range(1, 10)}
        cut = {name: image[:, : tiles.TILE_PX, left : left + tiles.TILE_PX] for name, image in ground.items()}
        place = tiles.AT_A_ZONES_EDGE | {"transform": tiles.AT_A_ZONES_EDGE["transform"] @ Affine.translation(left, 0)}
        images[site] = scenes.save_on(tmp_path / site, cut, place=place)
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        for site, day in (("west", 10), ("east", 13)):
            project.teach(*tiles.xy(project, site, (100, 100)), None, site=site)
            for month in (3, 7):
                project.teach(*tiles.xy(project, site, SHARED), "flood", site=site, on=f"2024-{month:02}-{day}")
        by_month, by_date = project.maps().tabulate(["month", "date"])
        patches = project.maps().trace_patches()
    assert [part for part, count in by_part(by_month).items() if count != 0] == ["2024-03", "2024-07"]
    assert {part: count for part, count in by_part(by_date).items() if count != 0} == {"2024-03-10": 1, "2024-07-10": 1}
    assert (clearings(by_month.overall[0].area_m2), by_month.not_seen.px, len(patches)) == (1, 0, 2)
