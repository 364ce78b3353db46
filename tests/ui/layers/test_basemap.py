"""A basemap from a server on loopback."""

import socket
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLabel, QLineEdit

import scenes
import terrablink
import web_tiles
from terrablink.view.style import BACKGROUND

PINK = (255, 0, 200)
KEY = "s3cr3t"
CREDIT = "© <b>Tile</b> & co"


def give(analyst, address, credit=CREDIT):
    analyst.choose("set_basemap")
    lines = analyst.dialog().findChildren(QLineEdit)
    for line, text in zip(lines, (address, credit), strict=True):
        line.setText(text)
    QTest.keyClick(lines[0], Qt.Key.Key_Return)


def colour_at(analyst, row, col):
    analyst.until(lambda: analyst.viewport.render_loop.complete)
    x, y = analyst.screen_of(row, col).astype(int)
    return analyst.screen()[y, x]


def look_from_afar(analyst):
    analyst.session.select(None)
    analyst.context.display.set(heat=False, outlines=False, mode="single")
    analyst.viewport.navigator.go_to(100, 100, 600, seconds=0)
    analyst.settle()


@pytest.fixture
def address(bucket, reviewing):
    """The server's last zoom is far coarser than the view."""
    web_tiles.save(bucket.folder / KEY, reviewing.viewport.survey.grid, [10], web_tiles.plain(PINK), margin=1)
    return f"{bucket.address}/{KEY}/{{z}}/{{x}}/{{y}}.png?key={KEY}"


def test_a_basemap_lies_round_or_over_the_imagery_with_its_credit(reviewing, address, bucket, new_analyst, tmp_path):
    look_from_afar(reviewing)
    bare, corner = colour_at(reviewing, 150, 50), reviewing.screen()[-34:-10, -120:-10]
    assert not bucket.requests
    give(reviewing, address)
    section = reviewing.context.layers.panel.basemap
    section.opacity.setValue(100)
    assert tuple(colour_at(reviewing, -100, -100)) == PINK
    assert colour_at(reviewing, 150, 50) == pytest.approx(bare, abs=8)
    assert all("user-agent" in request.headers for request in bucket.requests)
    assert len({request.path for request in bucket.requests}) == len(bucket.requests)

    section.over.click()
    assert colour_at(reviewing, 150, 50) == pytest.approx((bare + PINK) / 2, abs=8)
    reviewing.press("H")
    with_credit = reviewing.screen()[-34:-10, -120:-10]
    assert reviewing.context.display.credit == CREDIT
    assert (with_credit.min(axis=-1) > 150).sum() > 30 > (corner.min(axis=-1) > 150).sum()

    reviewing.window.close()
    stored = [file.read_bytes() for file in (tmp_path / "site.blink").rglob("*") if file.is_file()]
    assert not any(word.encode() in data for data in stored for word in (KEY, bucket.address))
    again = new_analyst()
    again.open(tmp_path / "site.blink")
    assert again.context.display.credit == CREDIT
    again.context.layers.panel.basemap.visible.click()
    assert (tuple(colour_at(again, -100, -100)), again.context.display.credit) == (BACKGROUND, "")
    again.choose("remove_basemap")
    assert not new_analyst().context.layers.basemap.basemap


def test_a_figure_waits_for_the_basemap_and_has_the_layers(reviewing, address, tmp_path):
    look_from_afar(reviewing)
    green = np.broadcast_to(np.reshape((0, 255, 0), (3, 1, 1)), (3, 90, 90))
    reviewing.context.layers.list.add([scenes.write(tmp_path / "green.tif", green, "uint8")])
    reviewing.until(lambda: reviewing.context.display.layer_stack.layers)
    give(reviewing, address)
    reviewing.export("figure", tmp_path / "figure.png")
    reviewing.until(lambda: (tmp_path / "figure.png").exists() and not reviewing.context.briefing.busy)
    with Image.open(tmp_path / "figure.png") as figure:
        red, green, _ = np.moveaxis(np.asarray(figure.convert("RGB")).astype(int), -1, 0)
    assert (red - green > 150).mean() > 0.3
    assert (green - red > 130).mean() > 0.005


def test_a_tilted_basemap_reaches_the_horizon_and_leaves_the_sky(reviewing, address):
    look_from_afar(reviewing)
    reviewing.viewport.navigator.move(replace(reviewing.viewport.camera, tilt=70))
    reviewing.settle()
    without = reviewing.screen()
    give(reviewing, address)
    reviewing.until(lambda: reviewing.viewport.render_loop.complete)
    screen = reviewing.screen()
    assert (screen[60:70] == without[60:70]).all()
    red, green, _ = screen[-100, 5]
    assert red > 150 > 30 > green


def test_a_bad_address_or_answer_gives_one_note_without_the_key(reviewing, address, bucket):
    look_from_afar(reviewing)
    for text, credit, reason in ((bucket.address, CREDIT, "{z}, {x} and {y}"), (address, " ", "credit")):
        give(reviewing, text, credit)
        assert any(reason in label.text() for label in reviewing.dialog().findChildren(QLabel) if label.isVisible())
        reviewing.dialog().reject()
    assert not bucket.requests

    section, notes = reviewing.context.layers.panel.basemap, []
    reviewing.context.layers.basemap.failed.connect(notes.append)
    bucket.refuse(200)  # with an empty page
    give(reviewing, address)
    reviewing.until(lambda: section.problem.isVisible() and reviewing.viewport.render_loop.complete)
    assert len(notes) == 1
    assert "other than map tiles" in notes[0] and KEY not in notes[0] + section.problem.text()
    bucket.stop_refusing()
    section.retry.click()
    assert colour_at(reviewing, -100, -100)[0] > 150


def test_a_server_of_fine_zooms_alone_shows_once_the_view_is_close(reviewing, bucket):
    web_tiles.save(bucket.folder, reviewing.viewport.survey.grid, [15], web_tiles.plain(PINK), margin=1)
    look_from_afar(reviewing)
    give(reviewing, bucket.address + "/{z}/{x}/{y}.png")
    problem = reviewing.context.layers.panel.basemap.problem
    reviewing.until(lambda: "404" in problem.text())
    reviewing.viewport.navigator.go_to(0, 0, 100, seconds=0)
    assert colour_at(reviewing, -20, -20)[0] > 150
    reviewing.until(problem.isHidden)


def test_a_server_that_never_answers_holds_up_neither_the_review_nor_closing(reviewing):
    look_from_afar(reviewing)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        give(reviewing, f"http://127.0.0.1:{silent.getsockname()[1]}/{{z}}/{{x}}/{{y}}.png")
        silent.settimeout(180)
        with silent.accept()[0] as waiting:
            reviewing.press("Down")
            reviewing.until(lambda: reviewing.session.selected and reviewing.context.settled)
            reviewing.window.close()
            assert b"User-Agent: Terrablink/" in waiting.recv(4096)


def test_imagery_with_no_crs_is_told_why_it_has_no_basemap(analyst, tmp_path):
    terrablink.detect(scenes.save(tmp_path, *scenes.pair(64, at=(30, 30)), place={}), tmp_path / "a.blink").close()
    analyst.open(tmp_path / "a.blink")
    analyst.choose("set_basemap")
    assert "no CRS" in analyst.reply("OK")
