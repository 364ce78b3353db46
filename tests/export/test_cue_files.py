"""Each format is read back by something other than what wrote it."""

import csv
import io
import json
import sqlite3
import zipfile
from contextlib import closing
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rasterio import warp

import scenes
import terrablink
from terrablink.export import FORMATS, export
from terrablink.imagery.footprints import cut_at_antimeridian

NAME, NOTE = '=<script>alert("é")</script>&', '@SUM(1), "quoted"\n<img src=x onerror=y>]]>'


@pytest.fixture
def labelled(project):
    """Its finding is the blue roof."""
    project.label(next(cue.id for cue in project.queue() if scenes.is_shadow(cue)), "shade", "ignore")
    roof = next(cue for cue in project.queue() if scenes.near(cue, (60, 60)))
    project.label(roof.id, NAME, "important")
    project.note(roof.id, NOTE)
    return project


def written(project, suffix):
    export(project, path := project.path.parent / f"out.{suffix}")
    return path


def roof_lon_lat():
    return np.ravel(
        warp.transform(scenes.UTM["crs"], "EPSG:4326", *np.reshape(scenes.UTM["transform"] @ (60.5, 60.5), (2, 1)))
    )


def test_geojson_lists_findings_then_the_queue_in_degrees(labelled):
    path = written(labelled, "geojson")
    data = json.loads(path.read_text("utf-8"))
    ids, first = [feature["id"] for feature in data["features"]], data["features"][0]
    assert ids[:-1] == [cue.id for cue in labelled.findings() + labelled.queue()]
    outline = shapely.geometry.shape(first["geometry"])
    assert outline.exterior.is_ccw
    assert outline.contains(shapely.Point(roof_lon_lat()))
    assert "crs" not in data
    expected = {
        "group": NAME,
        "note": NOTE,
        "analyst": "ana",
        "group_source": "labelled",
        "before": "2024-01-15",
        "after_image": "2024-02-15.tif",
    }
    assert expected.items() <= first["properties"].items()
    assert any(
        f["properties"]["group_source"] == "predicted" and f["properties"]["predicted_group"] == "shade"
        for f in data["features"]
    )
    assert shapely.is_valid(shapely.from_wkb(pyogrio.raw.read(path)[2])).all()


def test_geopackage_through_plain_sqlite(labelled):
    with closing(sqlite3.connect(written(labelled, "gpkg"))) as db:
        blob, group, note, chips = db.execute('SELECT geom, "group", note, chips FROM cues ORDER BY fid').fetchone()
        assert db.execute("SELECT srs_id FROM gpkg_geometry_columns").fetchone() == (32618,)
    assert (group, note, Image.open(io.BytesIO(chips)).size) == (NAME, NOTE, (80, 40))
    assert shapely.from_wkb(blob[40:]).contains(shapely.Point(scenes.UTM["transform"] @ (60.5, 60.5)))


def test_csv_holds_no_formula(labelled):
    path = written(labelled, "csv")
    meta, _, shapes, columns = pyogrio.raw.read(path)
    first = {name: values[0] for name, values in zip(meta["fields"], columns, strict=True)}
    assert (first["group"], first["note"]) == (f"'{NAME}", f"'{NOTE}")
    assert [float(first["lon"]), float(first["lat"])] == pytest.approx(roof_lon_lat(), abs=2e-4)
    assert shapely.from_wkb(shapes[0]).contains(shapely.Point(roof_lon_lat()))
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.startswith(("=", "@"))]


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_kmz_keeps_text_as_text_and_carries_chips(labelled):
    with zipfile.ZipFile(written(labelled, "kmz")) as archive:
        mark = ElementTree.fromstring(archive.read("doc.kml")).find(".//{*}Placemark")
        balloon = Page(mark.find("{*}description").text)
        (image,) = (attributes for tag, attributes in balloon.tags if tag == "img")
        assert Image.open(archive.open(image["src"])).size == (80, 40)
    assert NAME in balloon.text
    assert NOTE in balloon.text
    ring = [point.split(",") for point in mark.find(".//{*}LinearRing/{*}coordinates").text.split()]
    assert shapely.Polygon(np.array(ring, float)).contains(shapely.Point(roof_lon_lat()))


def test_the_report_is_self_contained_and_holds_the_findings(labelled):
    page = Page(written(labelled, "html").read_text("utf-8"))
    tags = [tag for tag, _ in page.tags]
    assert (tags.count("article"), tags.count("img"), tags.count("script")) == (1, 0, 0)
    assert all(
        value.startswith(("data:", "#"))
        for _, attributes in page.tags
        for key, value in attributes.items()
        if key in ("src", "href")
    )
    assert all(text in page.text for text in (NAME, NOTE, "ana", "2024-01-15.tif", "18S VG"))


def test_the_score_is_a_cog_on_the_imagerys_grid(labelled):
    with rasterio.open(written(labelled, "tif")) as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (file.transform, file.shape, file.crs) == (scenes.UTM["transform"], (360, 360), labelled.crs)
        strongest = max((cue for cue in labelled.queue() if not cue.large), key=lambda cue: cue.score)
        row, col = file.index(strongest.x, strongest.y)
        assert file.read(1)[row - 2 : row + 3, col - 2 : col + 3].max() == pytest.approx(strongest.score, rel=0.02)


def test_the_training_set_loads_without_pickle(labelled):
    with np.load(written(labelled, "npz"), allow_pickle=False) as data:
        assert data["group"].tolist() == ["shade", NAME]
        assert data["features"].shape == (2, len(data["feature_names"]))
        assert data["after"][1, 20, 20, 2] > data["before"][1, 20, 20, 2] + 50


@pytest.mark.parametrize(
    "suffix", sorted({suffix for known in FORMATS.built_ins.values() for suffix in known.suffixes} - {".npz"})
)
def test_an_empty_project_exports(tmp_path, suffix):
    with terrablink.detect(
        scenes.save(tmp_path, scenes.ground(64), scenes.ground(64)), tmp_path / "p.blink"
    ) as project:
        assert written(project, suffix[1:]).stat().st_size


def test_without_georeferencing_there_are_no_false_degrees(tmp_path):
    with terrablink.detect(scenes.save(tmp_path, *scenes.pair(), place={}), tmp_path / "p.blink") as project:
        project.label(project.queue(1)[0].id, "roof")
        assert all(written(project, suffix).exists() for suffix in ("gpkg", "csv", "html", "tif"))
        with pytest.raises(terrablink.Error, match="no place on the Earth"):
            written(project, "geojson")


@pytest.mark.parametrize("suffix", ["gpkg", "geojson", "csv", "kmz"])
def test_an_outline_keeps_its_holes_and_parts(labelled, suffix):
    roof = labelled.findings()[0]
    ring = shapely.Point(roof.x, roof.y).buffer(100) - shapely.Point(roof.x, roof.y).buffer(50)
    outline = ring | shapely.Point(roof.x + 300, roof.y).buffer(30)
    with closing(sqlite3.connect(labelled.path / "project.sqlite")) as db, db:
        db.execute("UPDATE pictures SET outline = ? WHERE id = ?", (outline.wkb, roof.id))
    parts = shapely.get_parts(shapely.from_wkb(pyogrio.raw.read(written(labelled, suffix), layer=0)[2][0]))
    small, large = sorted((part for part in parts if part.area), key=shapely.area)
    assert (len(small.interiors), len(large.interiors)) == (0, 1)
    assert large.area / small.area == pytest.approx((100**2 - 50**2) / 30**2, rel=0.01)


def test_the_cut_at_the_antimeridian_keeps_holes_and_parts():
    def box(west, south, east, north):
        return [(west, south), (east, south), (east, north), (west, north)]

    holed = shapely.Polygon(box(176, 0, -176, 8), [box(179, 1, -179, 2), box(-178, 4, -177, 5)])
    cut = cut_at_antimeridian(shapely.MultiPolygon([holed, shapely.Polygon(box(170, 0, 171, 1))]))
    assert sorted((part.area, len(part.interiors)) for part in cut.geoms) == [(1, 0), (30, 1), (31, 0)]


@given(st.floats(0.01, 5), st.floats(0.01, 5), st.floats(-80, 80))
def test_an_outline_is_cut_at_the_antimeridian_and_keeps_its_area(west, east, south):
    cut = cut_at_antimeridian(
        shapely.Polygon([(180 - west, south), (east - 180, south), (east - 180, south + 1), (180 - west, south + 1)])
    )
    assert sorted(part.area for part in cut.geoms) == pytest.approx(sorted([west, east]))


def test_an_outline_round_a_pole_is_closed_over_it():
    assert cut_at_antimeridian(shapely.Polygon([(lon, -89) for lon in (-135, -45, 45, 135)])).equals(
        shapely.box(-180, -90, 180, -89)
    )
