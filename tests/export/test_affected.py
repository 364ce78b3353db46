"""What is affected is checked against simulated floods that were forced into their group."""

import csv
import json
import shutil
from datetime import date

import numpy as np
import pyogrio
import pyproj
import pytest
import shapely
from affine import Affine
from click.testing import CliRunner

import scenes
import terrablink
from terrablink import Error
from terrablink.cli import commands
from terrablink.errors import WouldOverwrite
from terrablink.export import export, write_affected
from terrablink.export.report import Wishes
from terrablink.export.report.content import gather
from terrablink.imagery.vectors import read_layers
from terrablink.mapping.class_map import ClassMap
from terrablink.project import Days

WATER = (300, 400, 300, 150)
FLOOD, LATER_FLOOD, HOLE = (20, 20, 60, 60), (70, 20, 90, 60), (100, 100, 128, 128)


def flood(image, top, left, bottom, right):
    image = image.copy()
    image[:, top:bottom, left:right] = np.reshape(WATER, (-1, 1, 1))
    return image


def at(row, col):
    return scenes.UTM["transform"] @ (col, row)


def write_features(path, shapes, crs=scenes.UTM["crs"], layer=None, **fields):
    fields = fields or {"name": [f"no. {number}" for number in range(len(shapes))]}
    columns = [np.array(values, object if isinstance(values[0], str) else None) for values in fields.values()]
    pyogrio.raw.write(
        path, shapely.to_wkb(shapes), columns, list(fields), layer=layer, geometry_type="Unknown", crs=crs
    )
    return path


def read_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.fixture(scope="module")
def detected(tmp_path_factory):
    """One flood comes in 2021 and is gone by 2023, and another comes in 2022. Corners lack 2021 and 2023."""
    folder, dry = tmp_path_factory.mktemp("floods"), scenes.ground(128)
    first = flood(dry, *FLOOD)
    images = [dry, first, flood(first, *LATER_FLOOD), flood(dry, *LATER_FLOOD)]
    images = [scenes.later(image, seed) for seed, image in enumerate(images)]
    images[1][:, 100:, :20] = 0
    images[-1][:, HOLE[0] :, HOLE[1] :] = 0
    files = [
        scenes.write(folder / f"{year}-06-01.tif", image, names=scenes.BANDS, nodata=0)
        for year, image in enumerate(images, 2020)
    ]
    with terrablink.detect(files, folder / "site.blink") as project:
        project.force(scenes.polygon(*FLOOD), "flood", on="2021")
        project.force(scenes.polygon(*LATER_FLOOD), "flood", on="2022")
    return project.path


@pytest.fixture
def site(detected, tmp_path):
    with terrablink.open(shutil.copytree(detected, tmp_path / "site.blink")) as project:
        yield project


MIXED = [
    shapely.Point(at(30, 30)),
    shapely.Point(at(10, 100)),
    scenes.polygon(30, 50, 40, 70),
    shapely.LineString([at(0, 40), at(100, 40)]),
    shapely.Point(at(110, 110)),
    shapely.Point(at(-500, 30)),
]


def test_the_command_gives_a_row_for_each_feature_and_calls_none_dry_that_it_did_not_see(site, tmp_path):
    own, out = write_features(tmp_path / "own.gpkg", MIXED), tmp_path / "out.csv"
    result = CliRunner().invoke(commands, ["affected", str(site.path), "Flood", str(own), "-o", str(out)])
    assert result.output.splitlines() == [
        "In own.gpkg, flood affects 1 of 1 polygon (1.00 ha), 1 of 1 line (600 m) and 1 of 4 points.",
        "Affected, first on 2021-06-01: no. 0, no. 3 and no. 2.",
        "2 features could not be seen, and may be affected too: no. 4 and no. 5.",
    ]
    rows = read_rows(out)
    assert [row["name"] for row in rows] == [f"no. {number}" for number in range(6)]
    assert [row["affected"] for row in rows] == ["yes", "no", "yes", "yes", "not seen", "not seen"]
    assert [row["share"] and round(float(row["share"]), 4) for row in rows] == [1, 0, 0.5, 0.6, "", ""]
    assert [float(row["not_seen"]) for row in rows] == [0, 0, 0, 0, 1, 1]
    dates = [(row["first_present"], row["last_present"]) for row in rows[:4]]
    assert dates == [("2021-06-01", "2022-06-01"), ("", ""), ("2021-06-01", "2022-06-01"), ("2021-06-01", "")]


def test_lengths_and_areas_are_on_the_ellipsoid_from_a_file_in_degrees(site, tmp_path):
    to_degrees = pyproj.Transformer.from_crs(scenes.UTM["crs"], "EPSG:4326", always_xy=True)
    house, road = scenes.polygon(30, 30, 40, 40), shapely.LineString([at(25, 25), at(55, 50)])
    neighbour = scenes.polygon(30, 60, 40, 70)  # it shares an edge with the flood
    shapes = shapely.transform([house, road, neighbour], to_degrees.transform, interleaved=False)
    found = site.affected("flood", write_features(tmp_path / "own.gpkg", shapes, "EPSG:4326")).features
    geod = pyproj.Geod(ellps="WGS84")
    assert found[0].area_m2 == pytest.approx(abs(geod.geometry_area_perimeter(shapes[0])[0]), rel=1e-5)
    assert found[1].length_m == pytest.approx(geod.geometry_length(shapes[1]), rel=1e-6)
    assert [(one.share, one.affected) for one in found] == [(1, "yes"), (1, "yes"), (0, "no")]


def test_awkward_shapes(site, tmp_path):
    shapes = {
        "smaller than a pixel": (scenes.polygon(30.2, 59.9, 30.4, 60.3), 0.25, 0),
        "half off the imagery": (scenes.polygon(20, -60, 60, 60), 1 / 3, 0.5),
        "half hidden": (shapely.LineString([at(110, 90), at(110, 110)]), 0, 0.5),
        "two wells": (shapely.MultiPoint([at(30, 30), at(5, 5)]), 0.5, 0),
        "a yard": (scenes.polygon(10, 10, 66, 70) - scenes.polygon(*FLOOD), 0, 0),
        "with a pin": (shapely.GeometryCollection([shapely.Point(at(5, 5)), scenes.polygon(30, 30, 32, 32)]), 1, 0),
        "a bow tie": (shapely.Polygon([at(30, 50), at(40, 70), at(30, 70), at(40, 50)]), 0.5, 0),
        "no shape": (None, None, 1),
    }
    own = write_features(tmp_path / "own.gpkg", [shape for shape, _, _ in shapes.values()], name=list(shapes))
    answer = site.affected("flood", own)
    for found, (_, share, not_seen) in zip(answer.features, shapes.values(), strict=True):
        assert (found.share, found.not_seen) == pytest.approx((share, not_seen), abs=1e-3), found.name
    assert answer.features[2].affected == "partly seen"
    assert "2 features could be seen only in part: half off the imagery and half hidden." in str(answer)


def test_a_period_takes_only_what_began_in_it(site, tmp_path):
    own = write_features(tmp_path / "own.gpkg", MIXED)
    found = site.affected("flood", own, period=Days(date(2022, 1, 1), date(2022, 12, 31))).features
    assert [one.affected for one in found] == ["no", "no", "no", "yes", "no", "not seen"]
    assert (found[3].length_px, found[3].first_present.year) == (pytest.approx(20), 2022)


def test_a_well_that_was_hidden_while_a_flood_came_is_not_called_dry(site, tmp_path):
    own = write_features(tmp_path / "own.gpkg", [shapely.Point(at(115, 8))])
    answer = site.affected("flood", own)
    assert (answer.features[0].affected, answer.features[0].dates_hidden) == ("partly seen", 1)
    assert "1 feature could not be seen on every date" in str(answer)
    assert site.affected("flood", own, period=Days(end=date(2021, 12, 31))).features[0].affected == "not seen"


def test_a_clash_of_names_loses_neither_and_text_stays_text(site, tmp_path):
    fields = {"Share": ["=1+1", "<b>Дом"], "own_share": [7, 8], "geom": ["a", "b"]}
    own = tmp_path / "own.geojson"
    features = [
        {"type": "Feature", "geometry": shape.__geo_interface__, "properties": dict(zip(fields, values, strict=True))}
        for shape, *values in zip(MIXED[:2], *fields.values(), strict=True)
    ]
    own.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    answer = site.affected("flood", own)
    for name in ("out.csv", "out.gpkg", "out.shp"):
        write_affected(site, answer, tmp_path / name)
    row = read_rows(tmp_path / "out.csv")[0]
    assert (row["own_Share_2"], row["own_share"], row["own_geom"], row["share"]) == ("'=1+1", "7", "a", "1.0")
    for name in ("out.gpkg", "out.shp"):
        layer = read_layers(tmp_path / name)[0]
        assert (list(layer.shapes), layer.crs) == (MIXED[:2], scenes.UTM["crs"])
        assert [list(values) for values in layer.columns.values()][:5] == [*fields.values(), ["yes", "no"], [1, 0]]


def test_nothing_of_the_users_is_lost(site, tmp_path):
    own = write_features(tmp_path / "own.gpkg", MIXED, layer="things")
    answer = site.affected("flood", own)
    for _ in range(2):
        write_affected(site, answer, own)
    assert {layer.name: list(layer.shapes) for layer in read_layers(own)} == {"things": MIXED, "affected": MIXED}
    with pytest.raises(Error, match="several layers"):
        site.affected("flood", own)
    with pytest.raises(Error, match="mixed"):
        write_affected(site, answer, tmp_path / "out.shp")
    (wells := tmp_path / "wells.csv").write_text("name,x,y\nw,{},{}\n".format(*at(30, 30)))
    with pytest.raises(WouldOverwrite):
        write_affected(site, answer, wells)
    with pytest.raises(Error, match="file of your features"):
        write_affected(site, site.affected("flood", wells), wells, overwrite=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["own.gpkg", "site.blink", "wells.csv"]


def test_a_report_says_what_is_affected(site, tmp_path):
    own = write_features(tmp_path / "own.gpkg", MIXED, name=["<b>well", "dry", "#panic()", "road", "hidden", "far"])
    (section,) = gather(site, Wishes(features=own)).affected
    assert [row[:4] for row in section.rows] == [
        ["<b>well", "yes", "100%", ""],
        ["road", "yes", "60%", "600 m"],
        ["#panic()", "yes", "50%", "1.00 ha"],
        ["hidden", "not seen", "", ""],
        ["far", "not seen", "", ""],
    ]
    page = tmp_path / "report.html"
    CliRunner().invoke(commands, ["export", str(site.path), str(page), "--affected", str(own)], catch_exceptions=False)
    assert "&lt;b&gt;well" in page.read_text("utf-8")
    export(site, tmp_path / "report.pdf", wishes=Wishes(features=own))
    assert (tmp_path / "report.pdf").read_bytes().startswith(b"%PDF")


def save_pair(folder, place, box):
    dry = scenes.ground(128)
    return scenes.save(folder, dry, scenes.later(flood(dry, *box)), place=place)


def test_ground_that_sites_share_counts_once_and_a_site_without_imagery_is_not_seen(tmp_path):
    """The eastern site is out of step by a third of a pixel, and the flood and the road cross the seam."""
    east = {**scenes.UTM, "transform": scenes.UTM["transform"] @ Affine.translation(96.3, 0.3)}
    images = {
        "west": save_pair(tmp_path / "west", scenes.UTM, (20, 60, 60, 128)),
        "east": save_pair(tmp_path / "east", east, (20, 0, 60, 64)),
    }
    wells = [shapely.Point(at(40, col)) for col in np.arange(95, 130, 0.1)]
    own = write_features(tmp_path / "own.gpkg", [shapely.LineString([at(40, 10), at(40, 210)]), *wells])
    with terrablink.detect(images, tmp_path / "two.blink") as project:
        for name in images:
            project.force(scenes.polygon(20, 60, 60, 160.3), "flood", site=name)
        road, *found = project.affected("flood", own).features
        assert (road.length_px, road.not_seen) == (pytest.approx(100.3, abs=1e-3), 0)
        assert {(one.share, one.not_seen) for one in found} == {(1, 0)}
        assert project.affected("flood", own, site="east").features[0].not_seen == pytest.approx(86.3 / 200, abs=1e-3)
    shutil.rmtree(tmp_path / "east")
    with terrablink.open(tmp_path / "two.blink") as project:
        answer = project.affected("flood", own)
    assert answer.features[0].not_seen == pytest.approx(82 / 200, abs=1e-3)
    assert "since the imagery cannot be read: east" in str(answer)


def test_without_a_scale_amounts_are_pixels_and_only_the_touched_blocks_are_mapped(tmp_path, monkeypatch):
    dry = scenes.ground(300)
    with pytest.warns(match="geotransform"):
        images = [scenes.write(tmp_path / f"{name}.tif", one, place={}) for name, one in (("a", dry), ("b", dry + 9))]
    (own := tmp_path / "own.csv").write_text('WKT\n"LINESTRING (0 30, 100 30)"\n')
    with terrablink.detect(images, tmp_path / "plain.blink") as project:
        project.force(shapely.box(20, 20, 60, 60), "flood")
        blocks, read_block = [], ClassMap._read_block
        monkeypatch.setattr(ClassMap, "_read_block", lambda self, box: blocks.append(box) or read_block(self, box))
        answer = project.affected("flood", own)
        write_affected(project, answer, tmp_path / "out.csv")
    (row,) = read_rows(tmp_path / "out.csv")
    assert (row["length_m"], float(row["length_px"]), row["first_present"], len(blocks)) == ("", 40, "", 1)
    assert str(answer).startswith("In own.csv, flood affects 1 of 1 line (40 px). Affected: feature 1.")


def test_a_feature_round_the_earth_has_its_true_share(village, tmp_path):
    _, lat = village.site().survey.grid.to_lon_lat(128, 25)
    shapes = [shapely.box(-180, -90, 180, 90), shapely.LineString([(-180, lat), (180, lat)])]
    earth, parallel = village.affected("roof", write_features(tmp_path / "earth.gpkg", shapes, "EPSG:4326")).features
    assert (earth.affected, earth.area_m2) == ("yes", pytest.approx(village.map("roof").area_m2, rel=1e-3))
    assert earth.share == pytest.approx(earth.area_m2 / 510.1e12, rel=0.02)
    assert parallel.share == pytest.approx(parallel.length_m / (40_075e3 * np.cos(np.radians(lat))), rel=0.02)
