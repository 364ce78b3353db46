"""What a GIS and Google Earth are given: class names, layers, styles and folders."""

import json
import re
import sqlite3
import zipfile
from contextlib import closing
from xml.etree import ElementTree

import pyogrio
import pytest
import rasterio
import rasterio.shutil
import shapely
from affine import Affine
from PIL import Image

import scenes
import terrablink
from terrablink import Error
from terrablink.errors import WouldOverwrite
from terrablink.export import export

ROOF = "tôit <&>"


@pytest.fixture
def labelled(project):
    project.label(next(cue.id for cue in project.queue() if scenes.is_shadow(cue)), "shade", "ignore")
    project.label(next(cue.id for cue in project.queue() if scenes.near(cue, (60, 60))), ROOF, "important")
    project.teach(*scenes.UTM["transform"] @ (60.5, 60.5), ROOF)
    return project


def query(path, sql):
    with closing(sqlite3.connect(path)) as db, db:
        for function in ("ST_IsEmpty", "ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY"):
            db.create_function(function, 1, lambda _: None)
        return db.execute(sql).fetchall()


def test_gdal_reads_the_names_of_a_cogs_classes(labelled, tmp_path):
    labelled.map(ROOF).write(path := tmp_path / "map.tif")
    rasterio.shutil.copy(path, tmp_path / "seen.vrt", driver="VRT")
    names = [category.text for category in ElementTree.parse(tmp_path / "seen.vrt").iter("Category")]
    assert (names[0], names[1], names[255]) == ("not mapped", ROOF, "not seen")
    with Image.open(path) as tiff:
        metadata = ElementTree.fromstring(tiff.tag_v2[42112].encode("latin-1"))
    rows = [[cell.text for cell in row][:2] for row in metadata.find("Item[@role='rat']").iter("Row")]
    assert rows == [["0", "not mapped"], ["1", ROOF], ["255", "not seen"]]
    labelled.map(ROOF).write(path, dates=True, overwrite=True)
    assert not (tmp_path / "map.tif.aux.xml").exists()


def test_one_geopackage_takes_findings_and_the_map_with_their_styles(labelled, tmp_path):
    export(labelled, path := tmp_path / "site.gpkg")
    labelled.map(ROOF).write(path)
    with pytest.raises(WouldOverwrite, match="layer map"):
        labelled.map(ROOF).write(path)
    assert pyogrio.list_layers(path)[:, 0].tolist() == ["cues", "findings", "map", "layer_styles"]
    assert query(path, 'SELECT id, "group" FROM findings') == [(labelled.findings()[0].id, ROOF)]
    assert query(path, "SELECT sum(area_px) FROM map") == [(labelled.map(ROOF).area_px,)]
    styles = dict(query(path, "SELECT f_table_name, styleQML FROM layer_styles WHERE useAsDefault"))
    assert styles.keys() == {"cues", "findings", "map"}
    style = ElementTree.fromstring(styles["map"])
    rgb = ",".join(map(str, bytes.fromhex(labelled.find_group(ROOF).colour[1:])))
    assert style.find(".//category").get("value") == ROOF
    assert style.find(".//Option[@name='outline_color']").get("value") == f"{rgb},255"


def test_a_style_that_the_user_saved_stays_the_default(labelled, tmp_path):
    export(labelled, path := tmp_path / "site.gpkg")
    query(path, "UPDATE layer_styles SET styleQML = 'mine' WHERE f_table_name = 'findings'")
    for _ in range(2):
        export(labelled, path)
    rows = query(path, "SELECT f_table_name, styleQML = 'mine', useAsDefault FROM layer_styles ORDER BY 1, 2")
    assert rows == [("cues", 0, 1), ("findings", 0, 0), ("findings", 1, 1)]


def test_a_finding_may_be_edited_in_either_layer(labelled, tmp_path):
    roof = labelled.findings()[0].id
    labelled.note(roof, "old")
    export(labelled, path := tmp_path / "site.gpkg")
    query(path, """UPDATE findings SET "group" = 'shed'""")
    query(path, "UPDATE cues SET note = 'new' WHERE rank = 1")
    assert labelled.import_labels(path).passed_over == []
    assert (labelled.labels()[roof], labelled.note_of(roof)) == ("shed", "new")
    query(path, "UPDATE findings SET note = 'another'")
    with pytest.raises(Error, match="twice"):
        labelled.import_labels(path)


def kml_of(path):
    with zipfile.ZipFile(path) as archive:
        return ElementTree.fromstring(archive.read("doc.kml"))


def test_kmz_has_a_folder_for_each_group_and_starts_when_first_present(labelled, tmp_path):
    export(labelled, tmp_path / "out.kmz")
    kml = kml_of(tmp_path / "out.kmz")
    assert [name.text for name in kml.findall(".//{*}Folder/{*}name")] == [ROOF, "Queue", "shade (ignored)"]
    assert {begin.text for begin in kml.findall(".//{*}begin")} == {"2024-02-15"}


def test_a_change_ten_centimetres_across_is_never_zero(tmp_path):
    place = {**scenes.UTM, "transform": scenes.UTM["transform"] @ Affine.scale(0.002)}
    images = scenes.save(tmp_path, *scenes.pair(100, at=(50, 50)), place=place)
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        project.label(project.queue(1)[0].id, "chip")
        for suffix in ("kmz", "html", "geojson"):
            export(project, tmp_path / f"out.{suffix}")
        project.map("chip").write(tmp_path / "map.kmz")
    assert " cm²" in kml_of(tmp_path / "out.kmz").find(".//{*}description").text
    assert " cm²" in kml_of(tmp_path / "map.kmz").find(".//{*}Placemark/{*}name").text
    assert not re.search(r"\b0(\.0+)? c?m²", (tmp_path / "out.html").read_text("utf-8"))
    feature = json.loads((tmp_path / "out.geojson").read_bytes())["features"][0]
    assert feature["properties"]["area_m2"] == pytest.approx(0.01, rel=0.5)
    assert shapely.geometry.shape(feature["geometry"]).area > 0
