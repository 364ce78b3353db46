"""What is affected, and handing objects on, from the real window on a simulated village."""

import csv
import json
import shutil

import numpy as np
import pyogrio
import pytest
import shapely
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLineEdit

import scenes
import villages


@pytest.fixture
def in_village(analyst, taught_village, tmp_path):
    analyst.open(shutil.copytree(taught_village, tmp_path / "village.blink"))
    return analyst


@pytest.fixture
def own_file(tmp_path):
    """Two layers. Of the wells one is under a roof, one is not, and one is off the imagery."""
    path = tmp_path / "own.gpkg"
    wells = shapely.points([villages.middle(villages.BUILT[0]), villages.middle(villages.LOTS[1]), scenes.xy((-99, 0))])
    names = [np.array(["<b>old", "new", "far"], object)]
    options = {"geometry_type": "Point", "crs": scenes.UTM["crs"]}
    pyogrio.raw.write(path, shapely.to_wkb(wells), names, ["name"], layer="wells", **options)
    pyogrio.raw.write(path, shapely.to_wkb(wells[1:2]), [], [], layer="pumps", **options)
    return path


def list_cells(table):
    model = table.model()
    return [[model.index(row, col).data() for col in range(2)] for row in range(model.rowCount())]


def answer_file_dialog(analyst, path):
    """Once it has come up, and until it has gone."""
    analyst.until(lambda: any(dialog.inherits("QFileDialog") for dialog in analyst.dialogs()))
    dialog = next(dialog for dialog in analyst.dialogs() if dialog.inherits("QFileDialog"))
    line = dialog.findChild(QLineEdit)
    line.setText(str(path))
    QTest.keyClick(line, Qt.Key.Key_Return)
    analyst.until(lambda: not any(dialog.inherits("QFileDialog") for dialog in analyst.dialogs()))


def test_the_answer_is_shown_follows_the_map_and_is_saved(in_village, own_file, tmp_path):
    dialog = in_village.context.exports.affected
    in_village.choose("affected")
    (tmp_path / "bad.gpkg").write_text("nonsense")
    answer_file_dialog(in_village, tmp_path / "bad.gpkg")
    in_village.until(lambda: "bad.gpkg is not a vector file" in dialog.problem.text())
    dialog.features.choose.click()
    answer_file_dialog(in_village, own_file)
    in_village.until(lambda: dialog.lead.text() == "In own.gpkg, roof affects 1 of 3 points.")
    assert list_cells(dialog.table) == [["<b>old", "yes"], ["far", "not seen"], ["new", "no"]]
    assert "1 feature could not be seen" in dialog.words.text()

    navigator = in_village.viewport.navigator
    in_village.session.step(1)
    in_village.click(
        dialog.table.visualRect(dialog.table.model().index(0, 0)).center().toTuple(), dialog.table.viewport()
    )
    well = in_village.viewport.scene.terrain.to_world(*~scenes.UTM["transform"] @ villages.middle(villages.BUILT[0]))
    in_village.until(
        lambda: np.allclose(navigator.destination.project(well)[0], np.divide(navigator.camera.size, 2), atol=2)
    )
    in_village.settle()
    assert in_village.session.selected is None
    marked = in_village.screen()
    dialog.reject()
    assert (in_village.screen() != marked).any()
    in_village.choose("affected")

    in_village.session.act(lambda project: project.force(scenes.polygon(*villages.LOTS[1]), "roof"))
    in_village.until(lambda: "2 of 3 points" in dialog.lead.text())
    dialog.save.click()
    answer_file_dialog(in_village, tmp_path / "out")
    in_village.until(lambda: (tmp_path / "out.csv").exists() and in_village.context.settled)
    rows = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert [row["affected"] for row in rows] == ["yes", "yes", "not seen"]

    QTest.keyClick(dialog.features.layers, Qt.Key.Key_Down)
    in_village.until(lambda: "1 of 1 point" in dialog.lead.text())


def test_the_report_dialog_takes_features(in_village, own_file, tmp_path):
    dialog = in_village.open_export("report")
    dialog.form.features.choose.click()
    answer_file_dialog(in_village, own_file)
    in_village.until(lambda: dialog.form.features.layer == "wells")
    dialog.start.click()
    answer_file_dialog(in_village, tmp_path / "report.html")
    assert "report.html" in in_village.reply("Cancel")
    assert "roof affects 1 of 3 points" in (tmp_path / "report.html").read_text("utf-8")


def test_objects_and_a_training_set_are_exported(in_village, tmp_path):
    roofs = in_village.session.project.objects("roof")
    in_village.session.act(lambda project: project.label(roofs[0].id, "roof"))
    (tmp_path / "roofs.dbf").write_text("a table of the user's")
    in_village.open_export("objects", "Shapefile").start.click()
    answer_file_dialog(in_village, tmp_path / "roofs.shp")
    assert in_village.reply("Replace").startswith("roofs.dbf is not an export of this project")
    in_village.until(lambda: (tmp_path / "roofs.shp").exists() and in_village.context.settled)
    assert pyogrio.read_info(tmp_path / "roofs.shp")["features"] == len(villages.BUILT)

    dialog = in_village.open_export("dataset")
    dialog.form.side.setValue(64)
    dialog.start.click()
    answer_file_dialog(in_village, tmp_path / "set")
    assert "tile" in in_village.reply("OK")
    assert {
        image["width"] for image in json.loads((tmp_path / "set/annotations.json").read_text("utf-8"))["images"]
    } == {64}
