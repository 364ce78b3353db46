"""Saving, exporting and importing, through the real dialogs."""

import csv
import json
import shutil
import zipfile

import numpy as np
import pyogrio
import pytest
import rasterio
from PIL import Image
from PySide6.QtWidgets import QFileDialog, QLabel

import scenes
import terrablink
from terrablink import export
from terrablink.project import home


def save_as(analyst, path):
    analyst.press("Ctrl+Shift+S")
    analyst.answer(path.with_suffix(""))
    analyst.until(lambda: analyst.session.project.path == path and analyst.context.settled)


def reopen(analyst, path):
    before = analyst.session.project
    analyst.context.projects.open([str(path)])
    analyst.until(lambda: analyst.session.project is not before and analyst.context.settled)
    return analyst.session.project


def test_after_save_as_the_images_lead_to_the_saved_project(analyst, tmp_path):
    scenes.save(tmp_path / "in", *scenes.pair())
    analyst.open(tmp_path / "in")
    unnamed = analyst.session.project.path
    save_as(analyst, tmp_path / "first.blink")
    save_as(analyst, tmp_path / "second.blink")
    analyst.press("Down", "I")
    project = reopen(analyst, tmp_path / "in")
    assert (project.path.name, len(project.labels())) == ("second.blink", 1)
    recent = analyst.submenu("Recent").actions()
    assert [entry.text().split()[0] for entry in recent] == ["second", "first"]
    recent[1].trigger()
    analyst.until(lambda: analyst.window.windowTitle().startswith("first") and analyst.context.settled)

    shutil.rmtree(tmp_path / "second.blink")
    assert reopen(analyst, tmp_path / "in").path == unnamed
    assert "second.blink, which is no longer there" in analyst.context.projects.banner.message.text()
    assert home.recent() == [unnamed, tmp_path / "first.blink"]


def test_save_as_keeps_a_place_that_holds_numpy_numbers(reviewing, tmp_path):
    reviewing.viewport.navigator.go_to(100, 100, np.float64(150), seconds=0)
    reviewing.context.display.set(threshold=np.float32(2.5), date=np.int64(0))
    camera = reviewing.viewport.camera
    save_as(reviewing, tmp_path / "named.blink")
    assert (reviewing.viewport.camera, reviewing.context.display.shown.threshold) == (camera, 2.5)
    reviewing.press("Ctrl+Shift+S")
    (tmp_path / "taken.blink").write_text("mine")
    reviewing.answer(tmp_path / "taken")
    assert "already exists" in reviewing.reply("OK")


def read_shape(path):
    with rasterio.open(path) as raster:
        return raster.shape


def read_kml(path):
    with zipfile.ZipFile(path) as archive:
        return archive.read("doc.kml").decode()


def read_trained_ids(path):
    with np.load(path) as arrays:
        return arrays["id"].tolist()


EXPORT_CHECKS = {
    "pdf": lambda path, cue_id: path.read_bytes().startswith(b"%PDF"),
    "gpkg": lambda path, cue_id: cue_id in pyogrio.raw.read(path, layer=0, columns=["id"])[3][0],
    "geojson": lambda path, cue_id: cue_id in pyogrio.raw.read(path, columns=["id"])[3][0],
    "shp": lambda path, cue_id: cue_id in pyogrio.raw.read(path, columns=["id"])[3][0],
    "kmz": lambda path, cue_id: "Important" in read_kml(path),
    "gltf": lambda path, cue_id: json.loads(path.read_bytes())["meshes"],
    "tif": lambda path, cue_id: read_shape(path) == (360, 360),
    "npz": lambda path, cue_id: read_trained_ids(path) == [cue_id],
}


EXPORT_KINDS = {
    "pdf": ("report", ""),
    "gpkg": ("cues", "GeoPackage"),
    "geojson": ("cues", "GeoJSON"),
    "shp": ("cues", "Shapefile"),
    "kmz": ("cues", "KMZ"),
    "gltf": ("scene", ""),
    "tif": ("scores", ""),
    "npz": ("cues", "arrays"),
}


@pytest.mark.parametrize("suffix", EXPORT_CHECKS)
def test_each_export_writes_its_format(reviewing, tmp_path, suffix):
    """HTML and CSV have tests of their own."""
    reviewing.press("Down", "I")
    (cue_id,) = reviewing.session.project.labels()
    kind, file_type = EXPORT_KINDS[suffix]
    reviewing.export(kind, tmp_path / "out", file_type)
    assert EXPORT_CHECKS[suffix](tmp_path / f"out.{suffix}", cue_id)


def test_an_export_asks_only_before_replacing_the_users_own_file(reviewing, tmp_path):
    def export_sheet():
        reviewing.export("cues", tmp_path / "sheet", "CSV")

    sheet = tmp_path / "sheet.csv"
    sheet.write_text("mine")
    export_sheet()
    question = reviewing.reply("Cancel")
    assert ("sheet.csv" in question, "--overwrite" in question, sheet.read_text()) == (True, False, "mine")
    export_sheet()
    reviewing.reply("Replace")
    reviewing.until(lambda: not reviewing.context.tasks.busy)
    reviewing.press("Down", "I")
    export_sheet()
    assert not reviewing.dialogs()
    assert "Important" in sheet.read_text("utf-8-sig")


def test_saving_the_view_asks_before_replacing_even_with_an_added_suffix(reviewing, tmp_path):
    picture = tmp_path / "view.png"
    picture.write_text("mine")
    for verb in ("Cancel", "Replace"):
        assert picture.read_text() == "mine"
        reviewing.press("Ctrl+P")
        reviewing.dialog().start.click()
        assert reviewing.dialog().testOption(QFileDialog.Option.DontConfirmOverwrite)
        reviewing.answer(tmp_path / "view")
        reviewing.reply(verb)
        reviewing.until(lambda: not reviewing.context.briefing.busy)
    with Image.open(picture) as saved:
        assert saved.format == "PNG"


def test_an_import_shows_its_whole_report(reviewing, copy_of, tmp_path):
    project = reviewing.session.project
    export.export(project, sheet := tmp_path / "sheet.csv")
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    rows[0]["group"] = "roofs"
    with sheet.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    with terrablink.open(copy_of("twin.blink")) as twin:
        report = str(twin.import_labels(sheet))
    reviewing.choose("import_labels")
    reviewing.answer(sheet)
    assert reviewing.reply("OK") == report
    assert list(project.labels().values()) == ["roofs"]


def test_groups_are_saved_and_applied_to_another_project(reviewing, copy_of, tmp_path):
    reviewing.press("Down", "I")
    (tmp_path / "kinds.json").write_text("mine")
    reviewing.choose("save_groups")
    reviewing.answer(tmp_path / "kinds")
    reviewing.reply("Replace")
    other = reopen(reviewing, copy_of("other.blink"))
    reviewing.choose("apply_groups")
    reviewing.answer(tmp_path / "kinds.json")
    assert [(group.name, group.interest) for group in other.groups()] == [("Important", "important")]


def test_export_dialogs_remember_their_folder(reviewing, tmp_path):
    (folder := tmp_path / "handed on").mkdir()
    reviewing.export("cues", folder / "cues.csv", "CSV")
    reviewing.open_export("scores").start.click()
    assert folder.samefile(reviewing.dialog().directory().path())
    reviewing.dialog().reject()
    shutil.rmtree(folder)
    reviewing.open_export("cues").start.click()
    assert reviewing.dialog().directory().exists()


def test_the_last_projects_position_leaves_the_status_bar(reviewing, copy_of):
    status = reviewing.context.viewer.status_bar
    reviewing.canvas.hovered.emit(np.array([50.0, 50.0]))
    reviewing.until(lambda: status.position.text() and status.values.text())
    reviewing.open(copy_of("other.blink"))
    assert (status.position.text(), status.values.text()) == ("", "")


def test_the_window_detects_signed_addresses_and_takes_a_fresh_token(analyst, bucket, tmp_path, home):
    images = scenes.save(tmp_path, *scenes.pair(), driver="COG")
    bucket.refuse(403, unless="sig=0pen5esame")
    analyst.choose("open_address")
    analyst.answer(" ".join(f"{bucket.address}/{image.name}?sig=0pen5esame" for image in images))
    analyst.until(analyst.context.dates.table.isVisible)
    analyst.context.dates.table.start.click()
    analyst.until(lambda: analyst.session.project and analyst.context.settled)
    assert scenes.near(analyst.session.project.queue(1)[0])
    bucket.stop_refusing()
    bucket.refuse(403, unless="sig=n3wT0ken")
    analyst.choose("give_tokens")
    analyst.answer(f"{bucket.address}/?sig=n3wT0ken")
    analyst.until(lambda: any("sig=n3wT0ken" in request.path for request in bucket.requests))
    analyst.settle()
    assert not analyst.dialogs()
    analyst.window.close()
    stored = b"".join(file.read_bytes() for file in home.rglob("*") if file.is_file())
    assert b"0pen5esame" not in stored
    assert b"n3wT0ken" not in stored


@pytest.mark.parametrize(("name", "dates"), [("coast", 3), ("logging", 16)])
def test_a_sample_opens_with_its_dates_and_cues(analyst, name, dates):
    analyst.choose(f"sample_{name}")
    analyst.until(lambda: analyst.session.project and analyst.context.settled)
    assert analyst.window.windowTitle().startswith(f"{name} sample")
    assert (analyst.context.display.count, analyst.session.count > 100) == (dates, True)
    assert not [notice for notice in analyst.session.project.notices() if "limit on cues" in notice]
    assert not (analyst.dialogs() or analyst.context.plugin_banner.isVisible())


def test_quitting_closes_the_window_and_keeps_a_note_that_was_being_typed(reviewing):
    reviewing.press("Down", "Ctrl+E", "A")
    path, cue_id = reviewing.session.project.path, reviewing.session.selected
    reviewing.press("Ctrl+Q")
    assert not reviewing.window.isVisible()
    with terrablink.open(path) as project:
        assert project.note_of(cue_id) == "a"


def test_the_file_menu_opens_a_project_and_an_image_and_refuses_a_bad_address(analyst, copy_of, tmp_path):
    analyst.choose("open_folder")
    analyst.answer(path := copy_of("site.blink"))
    analyst.until(lambda: analyst.session.project and analyst.context.settled)
    assert analyst.session.project.path == path
    analyst.choose("open_images")
    analyst.answer(scenes.save(tmp_path / "alone", scenes.ground(32))[0])
    analyst.until(lambda: analyst.context.display.count == 1)
    analyst.choose("open_address")
    analyst.answer("not an address")
    assert any("start with https://" in label.text() for label in analyst.dialog().findChildren(QLabel))
