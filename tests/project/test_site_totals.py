"""Totals and map files of sites that lie far apart. The imagery is simulated."""

import json
import shutil
import zipfile
from datetime import date

import pyogrio
import pytest
import shapely
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import regions
import scenes
import terrablink
from terrablink.cli import commands
from terrablink.errors import Cancelled, Error, WouldOverwrite
from terrablink.formats.destination import name_site_files
from terrablink.project import OUTSIDE_THE_ZONES, Days
from terrablink.units import PIXEL

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

SITE_PX = regions.SIZE**2
SIDES = {"mexico": 10, "zambia": 20, "norway": 30}


def force_square(project, site, side):
    grid = project.site(site).survey.grid
    (left, right), (top, bottom) = grid.to_xy([10, 10 + side], [10, 10 + side])
    project.force(shapely.box(left, bottom, right, top), "cleared", site=site)


@pytest.fixture
def forced(countries):
    for site, side in SIDES.items():
        force_square(countries, site, side)
    return countries


@pytest.fixture(scope="module")
def mixed_path(tmp_path_factory):
    """One site is of another year, and one has neither a CRS nor dates."""
    folder = tmp_path_factory.mktemp("mixed")
    images = regions.save_countries(folder, ["mexico"])
    images["zambia"] = regions.save_site(folder / "zambia", regions.PLACES["zambia"], [], ("2020-01-01", "2021-01-01"))
    pair = zip(("before", "after"), scenes.pair(regions.SIZE, at=(60, 60)), strict=True)
    images["=1+1"] = [scenes.write(folder / "plain" / f"{name}.tif", image, place={}) for name, image in pair]
    with terrablink.detect(images, folder / "p.blink") as project:
        for site in images:
            force_square(project, site, 10)
    return folder / "p.blink"


@pytest.fixture
def mixed(mixed_path, tmp_path):
    with terrablink.open(shutil.copytree(mixed_path, tmp_path / "p.blink")) as project:
        yield project


def run(*arguments):
    result = CliRunner().invoke(commands, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.output


def write_zones(path, shapes):
    features = [
        {"type": "Feature", "properties": {"name": name}, "geometry": shapely.geometry.mapping(shape)}
        for name, shape in shapes.items()
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def test_the_total_is_the_sum_of_the_sites(forced):
    by_group, by_site = forced.maps().tabulate(["group", "site"])
    assert {row.part: row.area_px for row in by_site.rows} == {site: side**2 for site, side in SIDES.items()}
    assert by_group.rows[0].area_m2 == pytest.approx(sum(forced.map("cleared", site=site).area_m2 for site in SIDES))
    assert (by_group.seen.px, by_site.notes) == (3 * SITE_PX, ())


def test_progress_runs_once_over_all_sites_and_can_cancel(forced):
    fractions = []
    forced.maps().totals(progress=lambda _, fraction: fractions.append(fraction))
    assert (fractions, fractions[-1]) == (sorted(fractions), 1)

    def cancel(_, fraction):
        if fraction > 0.5:
            raise Cancelled

    with pytest.raises(Cancelled):
        forced.maps().totals(progress=cancel)


def test_a_site_with_no_image_in_a_year_is_not_seen_in_it(mixed):
    rows = mixed.maps().totals("year").rows
    assert [(row.part, row.area_px, row.not_seen.px) for row in rows] == [
        (part, 100, 2 * SITE_PX) for part in ("2021", "2024", "after")
    ]
    in_2021 = mixed.maps().totals("site", period=Days(date(2021, 1, 1), date(2021, 12, 31)))
    assert {row.part for row in in_2021.rows if row.unknown} == {"mexico", "=1+1"}


def test_a_site_with_no_pixel_size_is_not_added_to_hectares(mixed):
    totals = mixed.maps().totals("site")
    assert (mixed.map("cleared").area_m2, totals.unit, totals.overall[0].area_px) == (None, PIXEL, 300)
    assert [row.part for row in totals.rows if row.area_m2 is None] == ["=1+1"]
    assert "no pixel size for =1+1" in totals.notes[0]
    mixed.set_pixel_size(10, site="=1+1")
    assert mixed.map("cleared").area_m2 == pytest.approx(30_000, rel=0.01)


def test_a_site_whose_imagery_is_missing_is_named_and_not_seen(tmp_path):
    images = regions.save_countries(tmp_path, ["mexico", "zambia"])
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        for site in images:
            force_square(project, site, 10)
    images["zambia"][1].unlink()
    with terrablink.open(tmp_path / "p.blink") as project:
        totals = project.maps().totals()
        assert (totals.missing, totals.rows[0].area_px, totals.not_seen.px) == (("zambia",), 100, SITE_PX)
        cleared = project.map("cleared")
        for use in (
            lambda: cleared.area_px,
            lambda: cleared.write(tmp_path / "m.gpkg"),
            lambda: cleared.write(tmp_path / "m.tif"),
        ):
            with pytest.raises(Error, match="zambia"):
                use()
        with pytest.raises(Error, match="zambia"):
            project.maps().select("zambia").totals()
    assert not list(tmp_path.glob("m*.*"))
    assert "zambia" in run("totals", tmp_path / "p.blink")


def test_a_zone_may_have_parts_in_several_countries_or_no_site_at_all(forced, tmp_path):
    around = {site.name: site.footprint.envelope.buffer(0.01, join_style="mitre") for site in forced.sites()}
    nearby = shapely.affinity.translate(around["norway"], 1)
    shapes = {"south": around["mexico"] | around["zambia"], "empty": nearby}
    south, empty, outside = forced.maps().totals(write_zones(tmp_path / "z.geojson", shapes)).rows
    assert (south.area_px, empty.unknown, outside.part, outside.area_px) == (500, True, OUTSIDE_THE_ZONES, 900)
    geod = forced.site("mexico").survey.grid.geod
    expected_m2 = sum(abs(geod.geometry_area_perimeter(part)[0]) for part in shapes["south"].geoms)
    assert south.seen.m2 + south.not_seen.m2 == pytest.approx(expected_m2, rel=1e-4)


def test_a_site_without_a_crs_lies_outside_the_zones(mixed, tmp_path):
    zones = write_zones(tmp_path / "z.geojson", {"north": mixed.site("mexico").footprint.buffer(0.01)})
    assert [row.area_px for row in mixed.maps().totals(zones).rows] == [100, 200]


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson"])
def test_one_file_has_the_polygons_of_all_sites_each_in_its_place(forced, tmp_path, suffix):
    (file,) = forced.map("cleared").write(tmp_path / f"map{suffix}")
    info, _, shapes, columns = pyogrio.raw.read(file, layer="map")
    sites = columns[list(info["fields"]).index("site")]
    assert sorted(sites) == sorted(SIDES)
    assert shapely.contains([forced.site(site).footprint for site in sites], shapely.from_wkb(shapes)).all()


def test_one_sites_geopackage_is_in_its_own_crs(forced, tmp_path):
    run("map", forced.path, "cleared", tmp_path / "map.gpkg", "--site", "zambia")
    info = pyogrio.read_info(tmp_path / "map.gpkg", layer="map")
    assert (info["crs"], info["features"]) == (regions.PLACES["zambia"]["crs"], 1)


def test_among_sites_on_the_earth_one_without_a_crs_has_rows_and_no_outlines(mixed, tmp_path):
    assert "=1+1" in run("map", mixed.path, "cleared", tmp_path / "map.gpkg")
    info, _, shapes, columns = pyogrio.raw.read(tmp_path / "map.gpkg", layer="map")
    sites = columns[list(info["fields"]).index("site")]
    assert [site for site, shape in zip(sites, shapes, strict=True) if shape is None] == ["=1+1"]
    with zipfile.ZipFile(*mixed.map("cleared").write(tmp_path / "map.kmz")) as archive:
        text = archive.read("doc.kml").decode()
    assert (text.count("<Placemark"), text.count("<Polygon")) == (3, 2)


def test_no_raster_is_written_if_one_of_them_would_replace_a_file(forced, tmp_path):
    (tmp_path / "map-zambia.tif").write_text("mine")
    with pytest.raises(WouldOverwrite, match="map-zambia"):
        forced.map("cleared").write(tmp_path / "map.tif")
    assert [file.name for file in tmp_path.glob("map*")] == ["map-zambia.tif"]
    assert run("map", forced.path, "cleared", tmp_path / "map.tif", "--overwrite").count("Wrote map-") == 3


def test_a_map_of_one_site_does_not_replace_the_image_of_another(forced):
    (image, *_) = forced.site("norway").survey.files()
    with pytest.raises(Error, match="own images"):
        forced.map("cleared", site="mexico").write(image, overwrite=True)


def test_the_command_lists_every_site_and_takes_some(forced, tmp_path):
    assert all(site in run("totals", forced.path, "--by", "site") for site in SIDES)
    run("totals", forced.path, "--by", "site", "--site", "norway", "--site", "mexico", "-o", tmp_path / "t.csv")
    lines = (tmp_path / "t.csv").read_text("utf-8-sig").splitlines()
    assert [line.split(",")[1] for line in lines] == ["site", "norway", "mexico"]


@given(
    st.lists(
        st.text(max_size=60) | st.sampled_from(["a", "A", "a/", "../a", "CON", "é", "e\u0301"]), min_size=2, unique=True
    )
)
def test_any_names_of_sites_give_distinct_files_in_the_folder(tmp_path_factory, sites):
    path = tmp_path_factory.getbasetemp() / "map.tif"
    files = name_site_files(path, sites).values()
    assert len({file.name.casefold() for file in files}) == len(sites)
    assert all(file.parent == path.parent and len(file.name.encode()) < 200 for file in files)
    assert not any(set(file.name) & set('<>:"/\\|?*\0') for file in files)


def test_the_command_names_the_sites_that_get_no_raster(mixed, tmp_path):
    output = run("map", mixed.path, "cleared", tmp_path / "map.tif", "--from", "2024-01-01")
    assert [file.name for file in tmp_path.glob("map*.tif")] == ["map-mexico.tif"]
    assert all(site in output for site in ("zambia", "=1+1"))


def test_the_commands_name_a_site_whose_detection_failed(tmp_path):
    images = regions.save_countries(tmp_path, ["mexico", "zambia"])
    images["zambia"][1].write_bytes(b"damaged")
    with pytest.raises(Error, match="zambia"):
        terrablink.detect(images, tmp_path / "p.blink")
    with terrablink.open(tmp_path / "p.blink") as project:
        force_square(project, "mexico", 10)
    assert "zambia" in run("totals", tmp_path / "p.blink")
    assert "zambia" in run("map", tmp_path / "p.blink", "cleared", tmp_path / "map.gpkg")
