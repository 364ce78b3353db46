"""The start page, the samples, and the hints that lead through a first review."""

import shutil
from datetime import date

import numpy as np
import pytest
import rasterio
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QToolBar

import scenes
import terrablink
from terrablink.project import home
from terrablink.samples import COAST, LOGGING
from terrablink.ui import startup
from terrablink.ui.start import recents

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture(scope="module")
def detected_coast(tmp_path_factory):
    path = tmp_path_factory.mktemp("coast") / "coast.blink"
    terrablink.detect(COAST.folder, path).close()
    return path


@pytest.fixture
def on_coast(analyst, detected_coast):
    """As `make run` leaves it."""
    shutil.copytree(detected_coast, recents.locate_project(COAST))
    return launch(analyst, resume=False)


def launch(analyst, *, resume):
    startup.open_first(analyst.window, [], None, ask=True, resume=resume)
    analyst.until(lambda: analyst.context.start.showing or (analyst.session.project and analyst.context.settled))
    return analyst


def shows_only_the_page(analyst):
    window = analyst.window
    others = analyst.canvas, analyst.context.review.queue, window.statusBar(), *window.findChildren(QToolBar)
    return analyst.context.start.page.isVisible() and not any(one.isVisible() for one in others)


def until_open(analyst, path):
    analyst.until(lambda: analyst.session.project and analyst.session.project.path == path and analyst.context.settled)
    assert analyst.canvas.isVisible()


# The page


def test_with_nothing_to_resume_the_page_offers_samples_and_ways_to_open(analyst):
    page = launch(analyst, resume=True).context.start.page
    assert shows_only_the_page(analyst)
    assert [card.picture.isNull() for card in page.samples] == [False, False]
    assert not page.recent
    analyst.press("Esc")
    assert shows_only_the_page(analyst)
    for name in ("open_images", "open_folder", "find_imagery"):
        QTest.mouseClick(page.openers[name], LEFT)
        assert isinstance(analyst.dialog(), QFileDialog) == (name != "find_imagery")
        analyst.dialog().reject()
        analyst.until(lambda: not analyst.dialogs())


def test_a_first_opening_that_fails_leads_to_the_page_which_takes_a_drop(analyst, tmp_path, copy_of):
    (tmp_path / "broken.tif").write_bytes(b"no image")
    startup.open_first(analyst.window, [str(tmp_path / "broken.tif")], None, ask=True, resume=False)
    assert "broken.tif" in analyst.reply("OK")
    analyst.until(lambda: shows_only_the_page(analyst))

    dropped = QMimeData()
    dropped.setUrls([QUrl.fromLocalFile(path := copy_of("site.blink"))])
    how = Qt.DropAction.CopyAction, dropped, LEFT, Qt.KeyboardModifier.NoModifier
    QApplication.sendEvent(analyst.window, QDragEnterEvent(QPoint(50, 50), *how))
    assert "lit" in analyst.context.start.page.drop_target.property("role")
    QApplication.sendEvent(analyst.window, QDropEvent(QPointF(50, 50), *how))
    until_open(analyst, path)


def test_no_key_labels_a_cue_behind_the_page_and_esc_goes_back(reviewing):
    reviewing.press("Down")
    selected = reviewing.session.selected
    reviewing.choose("start_page")
    assert shows_only_the_page(reviewing)
    reviewing.press("X", "I", "L", "Down", "Return", "Del", "Ctrl+Z")
    assert (reviewing.session.project.labels(), reviewing.session.selected) == ({}, selected)
    reviewing.press("Esc", "X")
    assert reviewing.session.project.labels() == {selected: "Ignore"}


def test_recent_projects_have_cards_and_the_last_is_resumed(new_analyst, copy_of, tmp_path):
    first = new_analyst()
    marked_up = copy_of("site.blink").rename(tmp_path / "a&b 森.blink")
    first.open(marked_up)
    first.press("Down", "X")
    first.settle()
    first.open(gone := copy_of("site.blink"))
    first.window.close()
    shutil.rmtree(gone)

    analyst = launch(new_analyst(), resume=True)
    assert analyst.session.project.path == marked_up
    analyst.choose("start_page")
    page = analyst.context.start.page
    kept, lost = page.recent
    assert (kept.title, kept.lines[0].endswith(" dates, 1 label")) == ("a&b 森", True)
    assert np.array(kept.picture.constBits()).std() > 10
    assert (lost.is_faded, lost.lines) == (True, ("Moved or deleted",))
    lost.click()
    assert "no longer there" in analyst.reply("Remove from the list")
    analyst.until(lambda: len(page.recent) == 1)
    assert not home.thumbnail_file(gone).exists()
    page.recent[0].click()
    until_open(analyst, marked_up)


def test_a_card_opens_its_project_and_markup_in_its_name_stays_text(analyst, copy_of, tmp_path):
    home.remember(path := copy_of("site.blink"))
    home.remember(tmp_path / "<b>.blink")
    analyst.context.start.show()
    bold, plain = analyst.context.start.page.recent
    assert (bold.title, "&lt;b&gt;" in bold.toolTip()) == ("<b>", True)
    plain.click()
    until_open(analyst, path)


@pytest.mark.parametrize(("day", "words"), [(3, "Today"), (2, "Yesterday"), (1, "2026-03-01"), (4, "2026-03-04")])
def test_a_day_is_told_in_words_while_it_is_near(day, words):
    assert recents.describe_day(date(2026, 3, day), date(2026, 3, 3)) == words


def test_a_new_pair_opens_on_its_later_date(analyst, tmp_path):
    analyst.context.projects.open(list(map(str, scenes.save(tmp_path, *scenes.shadowed_pair()))))
    analyst.until(lambda: analyst.viewport.layers and analyst.context.settled)
    assert analyst.viewport.layers[0].acquisition.id == analyst.viewport.survey.acquisitions[1].id


# The samples and the hints


def test_the_coast_opens_tilted_under_a_sky_and_three_hints_lead_to_a_shadow_that_sinks(on_coast, new_analyst):
    analyst, hints, session = on_coast, on_coast.context.start.hints, on_coast.session
    assert analyst.viewport.camera.tilt > 60
    assert analyst.viewport.scene.terrain.top > 300
    red, _, blue = analyst.screen()[3, 200]
    assert blue > red + 30

    assert "Press Space" in hints.message.text()
    analyst.press("Space")
    assert "Press Down" in hints.message.text()
    analyst.press("Down")
    assert analyst.viewport.navigator.destination.tilt < 45
    analyst.press("I")
    assert hints.number.text() == "3 of 3"
    hints.button.click()
    assert "Press X" in hints.message.text()

    before = session.project.listed()
    shadows = set(before.take(find_darkened(before.pixels)))
    assert session.selected in shadows
    assert len(shadows.intersection(before.take(slice(20)))) > 10
    said = []
    session.announced.connect(said.append)
    analyst.press("X")
    assert len(shadows.intersection(session.project.listed().take(slice(20)))) < 4
    assert "have sunk" in hints.message.text()
    sunk = int(said[-1].split()[3])
    assert 90 < sunk < 130  # it has 115 shadows
    analyst.window.close()

    again = launch(new_analyst(), resume=False)
    assert again.viewport.camera.tilt > 60
    assert not again.context.start.hints.button.isVisible()
    assert "simulated" in again.context.start.hints.message.text()


def find_darkened(pixels):
    """Whether each (column, row) has lost much of its near infrared on a simulated date."""
    cols, rows = pixels.astype(int).T
    planes = []
    for file in sorted(COAST.folder.glob("day*")):
        with rasterio.open(file) as image:
            planes.append(image.read(4)[rows, cols])
    return np.minimum(planes[1], planes[2]) < 0.75 * planes[0]


def test_dismissed_hints_stay_away(on_coast, new_analyst):
    on_coast.context.start.hints.close_button.click()
    assert on_coast.context.start.hints.isHidden()
    on_coast.window.close()
    again = new_analyst()
    again.choose("sample_coast")
    until_open(again, recents.locate_project(COAST))
    assert again.context.start.hints.isHidden()


def test_the_logging_sample_is_one_click_from_the_coast_and_has_no_hints(on_coast):
    start = on_coast.context.start
    start.hints.other_sample.click()
    until_open(on_coast, recents.locate_project(LOGGING))
    assert (on_coast.context.display.count, on_coast.viewport.camera.tilt) == (16, 0)
    assert start.hints.isHidden()
    on_coast.choose("start_page")
    assert not start.page.recent
    start.page.samples[0].click()
    until_open(on_coast, recents.locate_project(COAST))
    assert on_coast.viewport.camera.tilt > 60
