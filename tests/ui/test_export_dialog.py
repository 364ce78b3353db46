import csv
import shutil

import numpy as np
import pyogrio
import pytest
import rasterio
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import villages


@pytest.fixture
def in_village(analyst, taught_village, tmp_path):
    analyst.open(shutil.copytree(taught_village, tmp_path / "village.blink"))
    return analyst


def list_enabled(dialog):
    items = map(dialog.kinds.item, range(dialog.kinds.count()))
    return [item.text() for item in items if item.flags() & Qt.ItemFlag.ItemIsEnabled]


def test_it_offers_the_report_until_there_is_a_map_and_then_that_map(reviewing, tmp_path):
    reviewing.press("Ctrl+Shift+E")
    dialog = reviewing.dialog()
    assert dialog.kind.name == "report"
    assert not {"Map", "Totals", "Objects"} & set(list_enabled(dialog))
    dialog.reject()

    reviewing.press("Down", "I", "Ctrl+Shift+E")
    dialog = reviewing.dialog()
    assert (dialog.kind.name, dialog.form.group.currentText()) == ("map", "Important")
    QTest.keyClick(dialog, Qt.Key.Key_Return)
    reviewing.answer(tmp_path / "made")
    reviewing.until(lambda: not reviewing.context.tasks.busy)
    with rasterio.open(tmp_path / "made.tif") as written:
        assert np.count_nonzero(written.read(1) == 1) == reviewing.session.project.map("Important").area_px > 0


def test_one_group_of_several_is_chosen_and_the_answers_outlast_a_look_elsewhere(reviewing, tmp_path):
    reviewing.press("Down", "I", "G")
    reviewing.answer("R&D <b>")
    dialog = reviewing.open_export("map", "GeoPackage")
    assert dialog.form.group.currentText() == "All 2 groups"
    dialog.form.group.setCurrentText("R&D <b>")
    QTest.keyClick(dialog.kinds, Qt.Key.Key_Down)
    assert dialog.title.text() == "Report"
    QTest.keyClick(dialog.kinds, Qt.Key.Key_Up)
    reviewing.finish_export(tmp_path / "one")
    reviewing.until(lambda: not reviewing.context.tasks.busy)
    assert set(pyogrio.raw.read(tmp_path / "one.gpkg", layer="map", columns=["group"])[3][0]) == {"R&D <b>"}


def test_listed_objects_are_offered_and_totals_are_counted_for_the_file(in_village, tmp_path):
    dialog = in_village.open_export("totals")
    dialog.form.by.setCurrentText("year")
    in_village.finish_export(tmp_path / "totals")
    in_village.until(lambda: not in_village.context.tasks.busy)
    rows = list(csv.DictReader((tmp_path / "totals.csv").read_text("utf-8-sig").splitlines()))
    assert int(rows[0]["count"]) == len(villages.BUILT)
    in_village.press("Shift+O")
    in_village.until(lambda: in_village.session.listing and in_village.context.settled)
    in_village.choose("export")
    assert in_village.dialog().kind.name == "objects"
