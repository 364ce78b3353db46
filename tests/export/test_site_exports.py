"""Exports of a project of several simulated sites, each read back by something other than what wrote it."""

import csv
import json
import shutil
import zipfile
from xml.etree import ElementTree

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from rasterio import warp

import regions
import scenes
import terrablink
from terrablink import Error
from terrablink.errors import WouldOverwrite
from terrablink.export import cue_records, export
from terrablink.export.report import Wishes
from terrablink.project import Filter
from terrablink.project.storage import heads

HOSTILE = ["=1+1", "<b>&../x"]


def lon_lat(site, pixel):
    return np.ravel(warp.transform(regions.PLACES[site]["crs"], "EPSG:4326", *zip(regions.xy(site, pixel))))


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_layer(path, layer):
    meta, _, shapes, columns = pyogrio.raw.read(path, layer=layer)
    rows = [dict(zip(meta["fields"], values, strict=True)) for values in zip(*columns, strict=True)]
    return meta["crs"], [row | {"shape": shape} for row, shape in zip(rows, shapely.from_wkb(shapes), strict=True)]


@pytest.fixture
def labelled(countries):
    """Its one finding is Mexico's clearing."""
    countries.label(regions.find_clearing(countries, "mexico").id, "cleared", "important")
    return countries


def test_a_sheet_has_every_cue_in_queue_order_at_its_own_place(labelled, tmp_path, monkeypatch):
    monkeypatch.setattr(cue_records, "_BATCH_CUES", 3)
    assert export(labelled, tmp_path / "cues.csv") == [tmp_path / "cues.csv"]
    rows, cues = read_rows(tmp_path / "cues.csv"), labelled.findings() + labelled.queue()
    assert [(row["id"], row["site"]) for row in rows] == [(cue.id, cue.site) for cue in cues]
    assert {row["site"] for row in rows} == set(regions.PLACES)
    assert list(rows[0])[-3:] == ["stamp", "site", "WKT"]
    for row, cue in zip(rows, cues, strict=True):
        peak = np.ravel(warp.transform(regions.PLACES[cue.site]["crs"], "EPSG:4326", [cue.x], [cue.y]))
        assert [float(row["lon"]), float(row["lat"])] == pytest.approx(peak, abs=1e-6)
        assert shapely.from_wkt(row["WKT"]).distance(shapely.Point(peak)) < 2e-4


def test_the_cues_that_an_open_project_does_not_hold_go_out_and_come_back(labelled, tmp_path, monkeypatch):
    every = {cue.id: cue.site for cue in labelled.findings() + labelled.queue()}
    monkeypatch.setattr(heads, "PARAMS", heads.HeadParams(budget=0, min_depth=4))
    with terrablink.open(labelled.path) as project:
        assert project.count_unlisted()
        export(project, tmp_path / "all.csv")
        export(project, tmp_path / "filtered.csv", only=Filter(least_area=1))
        export(project, tmp_path / "two.csv", wishes=Wishes(sites=("zambia", "norway")))
    for name, left_out in [("all", ""), ("filtered", ""), ("two", "mexico")]:
        exported = {row["id"]: row["site"] for row in read_rows(tmp_path / f"{name}.csv")}
        assert exported == {one: site for one, site in every.items() if site != left_out}
    weakest = {row["site"]: row["id"] for row in read_rows(tmp_path / "all.csv")}.values()
    (tmp_path / "edited.csv").write_text("id,group,note\n" + "".join(f"{one},faint,seen\n" for one in weakest))
    with terrablink.open(labelled.path) as project:
        assert project.import_labels(tmp_path / "edited.csv").changed == 3
        assert {(project.labels()[one], project.note_of(one)) for one in weakest} == {("faint", "seen")}


def test_geojson_kmz_and_the_training_set_name_the_sites(labelled, tmp_path):
    for suffix in ("geojson", "kmz", "npz"):
        export(labelled, tmp_path / f"out.{suffix}")
    sites = [cue.site for cue in labelled.findings() + labelled.queue()]
    features = json.loads((tmp_path / "out.geojson").read_text())["features"]
    assert [feature["properties"]["site"] for feature in features] == sites
    clearing = shapely.Point(lon_lat("mexico", regions.CLEARINGS["mexico"][0]))
    assert shapely.geometry.shape(features[0]["geometry"]).contains(clearing)
    with zipfile.ZipFile(tmp_path / "out.kmz") as archive:
        document = ElementTree.fromstring(archive.read("doc.kml"))
    assert sorted(one[0].text for one in document.iterfind(".//{*}Data[@name='site']")) == sorted(sites)
    assert "At mexico" in document.find(".//{*}description").text
    with np.load(tmp_path / "out.npz") as arrays:
        assert arrays["site"].tolist() == ["mexico"]


def test_one_geopackage_has_the_cues_the_maps_and_the_sites(labelled, tmp_path):
    for name in ("zambia", "norway"):
        labelled.teach(*regions.xy(name, regions.CLEARINGS[name][0]), "cleared", site=name)
    export(labelled, path := tmp_path / "all.gpkg")
    layers = {name: read_layer(path, name) for name in ("cues", "findings", "maps", "sites")}
    assert {crs for crs, _ in layers.values()} == {"EPSG:4326"}
    assert [row["site"] for row in layers["findings"][1]] == ["mexico"]
    sites = {row["site"]: row for row in layers["sites"][1]}
    assert [sites[name]["state"] for name in regions.PLACES] == ["findings", "not looked at", "not looked at"]
    for name, row in sites.items():
        patches = [patch for patch in layers["maps"][1] if patch["site"] == name]
        assert row["mapped_m2_cleared"] == pytest.approx(labelled.map("cleared", site=name).area_m2)
        assert row["mapped_m2_cleared"] == pytest.approx(sum(patch["area_m2"] for patch in patches))
        assert (row["crs"], str(row["before"]), str(row["after"])) == (regions.PLACES[name]["crs"], *regions.DAYS)
        assert row["seen_px"] + row["not_seen_px"] == regions.SIZE**2
        assert row["shape"].contains(shapely.Point(lon_lat(name, (1, 1))))
        assert not row["shape"].contains(shapely.Point(lon_lat(name, (-2, 1))))
    assert sites["mexico"]["mapped_m2_cleared"] == pytest.approx(regions.CLEARING_M2, rel=0.15)

    labelled.map("cleared").write(path)
    export(labelled, path)
    assert {"cues", "findings", "maps", "sites", "map"} <= set(pyogrio.list_layers(path)[:, 0])


def test_a_geopackage_needs_neither_labels_nor_imagery(tmp_path):
    images = regions.save_countries(tmp_path, ("mexico", "zambia"))
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        export(project, tmp_path / "bare.gpkg")
        assert read_layer(tmp_path / "bare.gpkg", "maps")[1] == []
        project.label(regions.find_clearing(project, "mexico").id, "cleared")
    shutil.rmtree(tmp_path / "zambia")
    with terrablink.open(tmp_path / "p.blink") as project:
        export(project, tmp_path / "part.gpkg")
    mexico, zambia = read_layer(tmp_path / "part.gpkg", "sites")[1]
    assert (mexico["mapped_m2_cleared"] > 0, np.isnan(zambia["mapped_m2_cleared"])) == (True, True)


def test_a_choice_of_sites_narrows_an_export(labelled, tmp_path):
    scenes.command("export", labelled.path, tmp_path / "two.csv", "--site", "norway", "--site", "mexico")
    wanted = [cue.id for cue in labelled.findings() + labelled.queue() if cue.site != "zambia"]
    assert [row["id"] for row in read_rows(tmp_path / "two.csv")] == wanted
    export(labelled, tmp_path / "one.gpkg", wishes=Wishes(sites=("zambia",)))
    crs, rows = read_layer(tmp_path / "one.gpkg", "sites")
    assert (crs, [row["site"] for row in rows]) == (regions.PLACES["zambia"]["crs"], ["zambia"])
    with pytest.raises(Error, match="No cue passes"):
        export(labelled, tmp_path / "none.csv", wishes=Wishes(sites=("zambia",)), only=Filter(labelled=True))
    for sites, words in [(("atlantis",), "atlantis"), ((), "No site is chosen")]:
        with pytest.raises(Error, match=words):
            export(labelled, tmp_path / "none.csv", wishes=Wishes(sites=sites))
    assert not (tmp_path / "none.csv").exists()


def test_a_format_of_one_grid_gives_a_file_for_each_site_or_none(labelled, tmp_path):
    (tmp_path / "score-norway.tif").write_text("mine")
    with pytest.raises(WouldOverwrite, match="score-norway"):
        export(labelled, tmp_path / "score.tif")
    assert [path.name for path in tmp_path.glob("*score*")] == ["score-norway.tif"]
    paths = export(labelled, tmp_path / "score.tif", overwrite=True)
    for path, (name, place) in zip(paths, regions.PLACES.items(), strict=True):
        with rasterio.open(path) as file:
            assert (path.name, file.crs, file.transform) == (f"score-{name}.tif", place["crs"], place["transform"])
    for name, groups in [("mexico", ["Ground", "cleared"]), ("zambia", ["Ground"])]:
        (path,) = export(labelled, tmp_path / f"{name}.gltf", wishes=Wishes(sites=(name,)))
        assert [node["name"] for node in json.loads(path.read_text())["nodes"] if "mesh" in node] == groups


def test_sites_with_hostile_names_and_without_a_crs(tmp_path):
    places = regions.PLACES["mexico"], {}
    images = [regions.save_site(tmp_path / str(at), place, [(30, 95)], seed=at) for at, place in enumerate(places)]
    with terrablink.detect(dict(zip(HOSTILE, images, strict=True)), tmp_path / "p.blink") as project:
        names = [site.name for site in project.sites()]
        project.label([next(cue.id for cue in project.queue() if cue.site == name) for name in names], 'a "b"')
        for suffix in ("csv", "gpkg", "geojson", "kmz"):
            export(project, tmp_path / f"out.{suffix}")
        assert {path.parent for path in export(project, tmp_path / "out.tif")} == {tmp_path}
        assert project.import_labels(tmp_path / "out.gpkg").changed == 0
    has_degrees = {row["site"]: bool(row["lon"]) for row in read_rows(tmp_path / "out.csv")}
    assert has_degrees == {f"'{names[0]}": True, names[1]: False}
    sites = read_layer(tmp_path / "out.gpkg", "sites")[1]
    assert [(row["site"], row["shape"] is None) for row in sites] == [(names[0], False), (names[1], True)]
    assert all(row['mapped_px_a "b"'] > 0 for row in sites)
