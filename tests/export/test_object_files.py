"""Objects and their counts in what is sent on, for a simulated village of 14 roofs."""

import csv
import re
import sqlite3
import zipfile
from datetime import date

import numpy as np
import pyogrio
import pytest
import shapely
from click.testing import CliRunner

import regions
import scenes
import terrablink
import villages
from terrablink import Error
from terrablink.cli import commands
from terrablink.export import export, write_objects
from terrablink.export.report import Wishes
from terrablink.export.report.content import gather
from terrablink.imagery.vectors import read_layers
from terrablink.project import Days

RESHAPED = scenes.polygon(20, 20, 30, 30)


def run(*words):
    return CliRunner().invoke(commands, list(map(str, words)), catch_exceptions=False).output


def read_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.fixture
def reshaped(village):
    """The id of its one finding."""
    roof = villages.object_on(village, villages.BUILT[0])
    village.reshape(roof.id, RESHAPED)
    return roof.id


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson"])
def test_every_object_comes_back_from_a_file(village, reshaped, tmp_path, suffix):
    for _ in range(2):  # an unedited export is replaced unasked
        printed = run("objects", village.path, tmp_path / f"roofs{suffix}", "--group", "Roof")
    assert printed.split()[-3:] == ["roof", "14", "1"]
    layer, roofs = read_layers(tmp_path / f"roofs{suffix}")[0], village.objects("roof")
    assert list(layer.columns["id"]) == [roof.id for roof in roofs]
    assert list(layer.columns["area_m2"]) == pytest.approx([roof.area_m2 for roof in roofs])
    assert [
        one for one, word in zip(layer.columns["id"], layer.columns["confirmed"], strict=True) if word == "yes"
    ] == [reshaped]
    assert set(layer.columns["first_pres" if suffix == ".shp" else "first_present"]) == {"2024-02-15"}
    if suffix != ".geojson":
        assert shapely.equals(layer.shapes, [roof.outline for roof in roofs]).all()


def test_an_imported_feature_keeps_its_fields(village, tmp_path):
    columns = [np.array(["=1+1"], object), np.array(["<b>Дом"], object)]
    wkb, own = shapely.to_wkb([scenes.polygon(*villages.LOTS[1])]), tmp_path / "own.gpkg"
    pyogrio.raw.write(own, wkb, columns, ["ID", "owner"], geometry_type="Polygon", crs=scenes.UTM["crs"])
    assert "1 feature" in run("features", village.path, own)
    village.label(next(cue.id for cue in village.queue() if cue.origin == "imported"), "intact")
    for name in ("all.csv", "all.kmz"):
        write_objects(village, tmp_path / name)
    (row,) = [row for row in read_rows(tmp_path / "all.csv") if row["group"] == "intact"]
    assert (row["origin"], row["own_ID"], row["owner"]) == ("imported", "'=1+1", "<b>Дом")
    assert [row.note for row in gather(village, Wishes()).sections[0].rows] == ["=1+1"]
    page = zipfile.ZipFile(tmp_path / "all.kmz").read("doc.kml").decode()
    assert ("<name>roof (proposed)</name>" in page, "&amp;lt;b&amp;gt;Дом" in page, "<b>" in page) == (
        True,
        True,
        False,
    )


def test_nothing_is_written_if_the_segmenting_model_cannot_run(village, tmp_path):
    (tmp_path / "no model").mkdir()
    with pytest.raises(Error, match="no model"):
        run("objects", village.path, tmp_path / "roofs.csv", "--model", tmp_path / "no model")
    assert not (tmp_path / "roofs.csv").exists()


def test_some_sites_and_a_period_choose_the_objects(countries, tmp_path):
    countries.label([regions.find_clearing(countries, site).id for site in regions.PLACES], "cleared")
    found = write_objects(countries, tmp_path / "two.gpkg", "cleared", sites=["norway", "mexico"])
    assert (
        {one.site for one in found}
        == set(read_layers(tmp_path / "two.gpkg")[0].columns["site"])
        == {"norway", "mexico"}
    )
    with pytest.raises(Error, match="period"):
        write_objects(countries, tmp_path / "two.gpkg", period=Days(date(2030, 1, 1)))


def test_bringing_the_objects_back_confirms_none(village, tmp_path):
    write_objects(village, tmp_path / "roofs.csv")
    assert (village.import_labels(tmp_path / "roofs.csv").changed, village.findings()) == (0, [])


def test_a_wrong_name_is_refused(village, tmp_path):
    with pytest.raises(Error, match=r"\.shp"):
        write_objects(village, tmp_path / "roofs.tif")
    with pytest.raises(Error, match="no mapped group 'shed'"):
        write_objects(village, tmp_path / "roofs.csv", "shed")


def test_totals_count_the_objects_unless_that_means_nothing(village, reshaped, tmp_path):
    printed = run("totals", village.path, "-o", tmp_path / "totals.csv").splitlines()
    assert [line.split()[-2:] for line in printed[:2]] == [["Count", "Confirmed"], ["14", "1"]]
    assert [(row["count"], row["confirmed"]) for row in read_rows(tmp_path / "totals.csv")] == [("14", "1")]
    village.edit_group("roof", counted=False)
    assert "Count" not in run("totals", village.path, "-o", tmp_path / "totals.csv")
    assert [(row["count"], row["confirmed"]) for row in read_rows(tmp_path / "totals.csv")] == [("", "")]


def test_a_report_counts_objects_and_gives_a_finding_its_edited_area(village, reshaped, tmp_path):
    report = gather(village, Wishes())
    count = report.figures[0].count
    assert (count.number, count.standing) == ("14", "1 confirmed by an analyst, 13 detected automatically")
    assert [row.area for row in report.sections[0].rows] == ["1.00 ha"]
    for name in ("report.html", "report.pdf"):
        export(village, tmp_path / name)
    assert "<b>14 objects</b>" in (tmp_path / "report.html").read_text("utf-8")


def test_a_map_and_the_cues_are_shapefiles_and_the_cues_come_back(village, tmp_path):
    run("map", village.path, "roof", tmp_path / "map.shp")
    assert shapely.area(read_layers(tmp_path / "map.shp")[0].shapes).sum() == 100 * village.map("roof").area_px
    first, second = (cue.id for cue in village.queue(2))
    village.label(first, "roof")
    village.note(first, "я" * 300)
    export(village, tmp_path / "cues.shp")
    meta, _, wkb, columns = pyogrio.raw.read(tmp_path / "cues.shp")
    cells = dict(zip(meta["fields"], columns, strict=True))
    cells["group"][cells["id"] == second] = "shed"
    pyogrio.raw.write(tmp_path / "edited.shp", wkb, columns, meta["fields"], geometry_type="Polygon", crs=meta["crs"])
    village.import_labels(tmp_path / "edited.shp")
    assert (village.labels(), village.note_of(first)) == ({first: "roof", second: "shed"}, "я" * 300)


def test_a_read_only_project_gives_its_objects(village, tmp_path, monkeypatch):
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda name, **more: connect(name.replace("mode=rw", "mode=ro"), **more))
    with terrablink.open(village.path) as archived:
        written = write_objects(archived, tmp_path / "roofs.csv")
        assert archived.objects() == written
    assert [row["id"] for row in read_rows(tmp_path / "roofs.csv")] == [one.id for one in written]
    assert (len(written), sum(village.count_proposals().values())) == (14, 0)


def test_a_report_lists_forced_polygons(village, tmp_path):
    village.force(scenes.polygon(0, 0, 10, 4), "yard")
    export(village, tmp_path / "report.html")
    words = " ".join(re.sub("<[^>]+>", " ", (tmp_path / "report.html").read_text("utf-8")).split())
    assert re.search(r" yard 2024-01-15 2024-02-15 4,003 m² .* Drawn by an analyst", words)
