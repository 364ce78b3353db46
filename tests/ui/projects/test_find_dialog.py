"""Find imagery, against a catalogue on loopback."""

import json
import socket
import threading

import pytest
import shapely
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import scenes
import stac_server
from stac_server import sign_in_to_s3
from terrablink.project import home as own
from terrablink.ui.projects import search_form


@pytest.fixture
def published(server):
    for month, cloud in ((1, 1), (2, 12), (3, 80), (4, 5)):
        server.publish(month, changed=month > 2, cloud=cloud)
    Image.new("RGB", (600, 600), (200, 30, 30)).save(server.folder / "bucket/scene-20240115/small.jpg", "PNG")
    return server


def filled_in(analyst, server):
    analyst.press("Ctrl+Shift+F")
    dialog = analyst.dialog()
    form = dialog.form
    form.catalogue.setCurrentText(server.address)
    form.collection.setCurrentText(stac_server.COLLECTION)
    centre = stac_server.AREA.centroid
    form.area.position.setText(f"{centre.y:.5f}, {centre.x:.5f}")
    form.area.radius.setText("400 m")
    return dialog


def search(analyst, dialog):
    assert dialog.form.address.startswith("http://127.0.0.1:")
    QTest.keyClick(dialog.form.first, Qt.Key.Key_Return)
    analyst.until(lambda: not dialog.worker.busy)
    return dialog.scenes.ticked


def imagery_read(server):
    return [request for request in server.bucket.requests if ".tif" in request.path]


def is_request_waiting():
    return any(thread.name == "request" for thread in threading.enumerate())


def test_nothing_connects_until_the_user_asks(analyst, server, monkeypatch):
    tried = []

    def refuse(*address, **_):
        tried.append(address)
        raise OSError

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    analyst.choose("find_imagery")
    dialog = analyst.dialog()
    dialog.form.catalogue.setCurrentIndex(1)
    assert (dialog.form.catalogue.currentText(), dialog.form.collection.count()) == ("Planetary Computer", 3)
    filled_in(analyst, server)
    QTest.qWait(50)
    assert (tried, server.requests, dialog.worker.busy, dialog.fetch.isEnabled()) == ([], [], False, False)


def test_from_a_search_to_a_review_and_an_update(analyst, published):
    dialog = filled_in(analyst, published)
    dialog.form.collection.setCurrentText("")
    dialog.form.list_button.click()
    analyst.until(lambda: dialog.form.collection.currentText() == stac_server.COLLECTION)
    everything = search(analyst, dialog)
    model = dialog.scenes.table.model()
    listed = [(model.item(row, 0).text(), model.item(row, 1).text()) for row in range(model.rowCount())]
    assert listed == [("2024-01-15 10:00", "1%"), ("2024-02-15 10:00", "12%"), ("2024-04-15 10:00", "5%")]
    analyst.until(lambda: len(dialog.scenes.previews.pictures) == 3)
    assert dialog.scenes.picture.pixmap().toImage().pixelColor(9, 9).getRgb()[:3] == (200, 30, 30)
    dialog.none.click()
    assert not dialog.fetch.isEnabled()
    dialog.all.click()
    model.item(1, 0).setCheckState(Qt.CheckState.Unchecked)
    dialog.scenes.table.setFocus()
    QTest.keyClick(dialog.scenes.table, Qt.Key.Key_Return)
    assert not dialog.worker.busy
    assert "2 scenes, about" in dialog.total.text()
    assert dialog.scenes.ticked.size_bytes == pytest.approx(everything.size_bytes * 2 / 3)
    assert not imagery_read(published)

    dialog.fetch.click()
    analyst.until(lambda: analyst.session.project and analyst.context.settled)
    analyst.press("Down")
    project = analyst.session.project
    assert scenes.near(analyst.session.cue)
    assert [acquisition.when.month for acquisition in project.site().survey.acquisitions] == [1, 4]

    published.publish(5, changed=True)
    analyst.press("F5")
    analyst.until(lambda: analyst.context.display.count == 3 and analyst.context.settled)
    assert [acquisition.when.month for acquisition in analyst.session.project.site().survey.acquisitions] == [1, 4, 5]


def test_a_failed_search_says_why_and_changes_nothing(reviewing, published):
    project = reviewing.session.project
    dialog = filled_in(reviewing, published)
    for line, text, words in (
        (dialog.form.area.radius, "far", "A radius cannot be far"),
        (dialog.form.first, "May", "not a range of dates"),
        (dialog.form.first, "2030", "no scene of that area on those dates"),
        (dialog.form.collection.lineEdit(), "<b>other</b>", "has no collection '<b>other</b>'"),
    ):
        before = line.text()
        line.setText(text)
        assert search(reviewing, dialog) is None
        assert words in dialog.problem.text()
        line.setText(before)
    published.refusal = lambda _: 403
    assert search(reviewing, dialog) is None
    assert "answered 403" in dialog.problem.text()
    assert reviewing.session.project is project
    assert not (own.folder() / "projects").exists()


def test_the_area_may_be_a_file_or_the_view(reviewing, published, tmp_path):
    dialog = filled_in(reviewing, published)
    (tmp_path / "area.geojson").write_text(json.dumps(shapely.geometry.mapping(stac_server.AREA)))
    dialog.form.area.kind.setCurrentText(search_form.FILE)
    dialog.form.area.file.setText(str(tmp_path / "area.geojson"))
    assert search(reviewing, dialog).search.area.bounds == pytest.approx(stac_server.AREA.bounds)
    dialog.form.area.kind.setCurrentText(search_form.VIEW)
    assert dialog.scenes.ticked is None
    reviewing.viewport.navigator.go_to(170, 90, span_px=60, seconds=0)
    width, height = (side * 30 / min(reviewing.viewport.camera.size) for side in reviewing.viewport.camera.size)
    expected = stac_server.lon_lat_box(90 - height, 170 - width, 90 + height, 170 + width)
    assert search(reviewing, dialog).search.area.bounds == pytest.approx(expected.bounds, abs=1e-4)


def test_a_silent_catalogue_holds_up_neither_the_window_nor_its_closing(analyst, server):
    released = threading.Event()
    server.refusal = lambda _: released.wait() and None
    dialog = filled_in(analyst, server)
    dialog.form.list_button.click()
    try:
        analyst.until(lambda: server.requests)
        analyst.window.close()
        assert is_request_waiting()
    finally:
        released.set()
    analyst.until(lambda: not is_request_waiting())
    assert not dialog.isVisible()


def test_billed_reads_wait_for_consent_each_time(analyst, server, monkeypatch):
    billed = sign_in_to_s3(monkeypatch, server.bucket)
    for month in (1, 2):
        server.publish(month, **billed)
    dialog = filled_in(analyst, server)
    search(analyst, dialog)
    dialog.check_dates.setChecked(True)
    dialog.fetch.click()
    assert "billed to your AWS account" in analyst.reply("Cancel")
    assert not (analyst.context.loading.busy or imagery_read(server))
    dialog.fetch.click()
    analyst.reply("Fetch and pay")
    analyst.until(analyst.context.dates.table.isVisible)
    analyst.context.dates.table.start.click()
    analyst.until(lambda: analyst.session.project and analyst.context.settled)

    server.publish(3, **billed)
    server.bucket.forget_requests()
    analyst.choose("update")
    assert "--requester-pays" not in analyst.dialog().text()
    assert not imagery_read(server)
    analyst.reply("Fetch and pay")
    analyst.until(lambda: analyst.context.display.count == 3)
