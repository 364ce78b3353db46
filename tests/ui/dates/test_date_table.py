"""The table of dates, detecting again, and adding dates."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import shapely
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QPushButton
from rasterio import warp

import scenes
import terrablink
from terrablink.change.detectors import DEFAULT_METHOD, DETECTORS
from terrablink.project import Project
from terrablink.ui.widgets.theme import ACCENT


@pytest.fixture
def site(tmp_path):
    """A project of two dates. A third lies beside them."""
    before, after = scenes.pair()
    images = scenes.save(tmp_path / "in", before, after, scenes.later(after, 5))
    terrablink.detect(images[:2], tmp_path / "p.blink").close()
    return tmp_path / "p.blink", images[2]


def click(dates, text):
    next(button for button in dates.findChildren(QPushButton) if button.text() == text).click()


def until_built(analyst):
    analyst.until(lambda: not analyst.context.loading.busy and analyst.context.settled)


def test_corrections_in_the_table_reach_the_project(analyst, site, tmp_path):
    corners = [scenes.UTM["transform"] @ corner for corner in [(100, 20), (240, 20), (240, 180), (100, 180)]]
    area = warp.transform_geom(scenes.UTM["crs"], "EPSG:4326", shapely.Polygon(corners))
    (tmp_path / "area.geojson").write_text(json.dumps(area))
    dem = scenes.write(tmp_path / "dem.tif", np.indices((256, 256))[0] * 2.0, "float32")
    analyst.open(site[0])
    analyst.press("Ctrl+D")
    dates = analyst.context.dates.table
    dates.table.selectRow(1)
    dates.nudge[0].stepUp()
    dates.table.model().item(1, 4).setText("nir,green,red,blue")
    analyst.until(lambda: dates.survey.acquisitions[1].band_names[0] == "nir")
    click(dates, "Area from file…")
    analyst.answer(tmp_path / "area.geojson")
    click(dates, "DEM…")
    analyst.answer(dem)
    click(dates, "Find changes")
    until_built(analyst)
    survey = analyst.session.project.site().survey
    assert survey.acquisitions[1].shift.nudge_px == (0.25, 0)
    assert survey.acquisitions[1].band_names == ("nir", "green", "red", "blue")
    assert (survey.grid.width, survey.grid.height) == pytest.approx((140 + 32, 160 + 32), abs=2)  # with a margin
    assert analyst.viewport.scene.terrain.top == pytest.approx(2 * survey.grid.height, rel=0.05)


def test_adding_a_date_gives_notice_and_cannot_be_undone(analyst, site, monkeypatch):
    monkeypatch.setattr(Project, "notices", lambda _: ["The limit on cues was reached."])
    analyst.open(site[0])
    analyst.press("Down", "I")
    assert not analyst.context.projects.banner.isVisible()
    analyst.choose("add_images")
    analyst.answer(site[1])
    until_built(analyst)
    project = analyst.session.project
    assert analyst.context.display.count == 3
    assert (analyst.context.projects.banner.isVisible(), analyst.dialogs()) == (True, [])
    assert analyst.context.projects.banner.message.text() == "The limit on cues was reached."
    analyst.press("Ctrl+Z")
    assert "Adding dates cannot be undone" in analyst.reply("OK")
    assert len(project.labels()) == 1
    analyst.press("Ctrl+Z")
    assert project.labels() == {}


def test_dates_are_added_from_a_folder(analyst, site, tmp_path):
    (folder := tmp_path / "arrived").mkdir()
    site[1].rename(folder / site[1].name)
    analyst.open(site[0])
    analyst.choose("add_folder")
    analyst.answer(folder)
    until_built(analyst)
    assert [acquisition.when.month for acquisition in analyst.context.display.survey.acquisitions] == [1, 2, 3]


def test_a_stale_table_does_not_drop_a_date_that_was_added_meanwhile(analyst, site):
    analyst.open(site[0])
    analyst.press("Ctrl+D")
    terrablink.add(*site).close()
    click(analyst.context.dates.table, "Find changes")
    assert "added to p.blink meanwhile" in analyst.reply("OK")
    analyst.press("Ctrl+D")
    assert analyst.context.dates.table.table.model().rowCount() == 3


def test_a_project_of_an_unknown_method_opens_and_can_be_detected_again(analyst, site):
    with closing(sqlite3.connect(next(site[0].glob("*.sqlite")))) as database, database:
        database.execute(
            "UPDATE sites SET detection = CAST(replace(detection, ?, '\"future\"') AS BLOB)", [f'"{DEFAULT_METHOD}"']
        )
    analyst.open(site[0])
    assert analyst.session.project.site().settings.method == "future"
    analyst.press("Down", "I", "Ctrl+D")
    assert "lacks the project's method, future" in analyst.context.dates.table.summary.text()
    click(analyst.context.dates.table, "Find changes")
    until_built(analyst)
    assert (analyst.session.project.site().settings.method, len(analyst.session.project.labels())) == (
        DEFAULT_METHOD,
        1,
    )


@pytest.fixture
def table(analyst, tmp_path):
    """The table of four dates whose masks show 0, 50, 9 and 25% cloud, beside five files that are of no use."""
    for month, cloudy_rows in enumerate((0, 64, 12, 32), 1):
        name = f"2024-{month:02}-15"
        scenes.write(tmp_path / f"in/{name}.tif", scenes.later(scenes.ground(128), month), names=scenes.BANDS)
        classes = np.where(np.indices((128, 128))[0] < cloudy_rows, 9, 4)
        scenes.write(tmp_path / f"in/{name}_SCL.tif", classes, "uint8")
    for number in range(5):
        scenes.write(tmp_path / f"in/2023-0{number + 1}-01_SCL.tif", np.full((128, 128), 4), "uint8")
    analyst.context.projects.open([str(tmp_path / "in")])
    dates = analyst.context.dates.table
    analyst.until(lambda: dates.isVisible() and analyst.viewport.sharp and not dates.worker.busy)
    return dates


def column(dates, at):
    model = dates.table.model()
    return [model.item(row, at).text() for row in range(model.rowCount())]


def kept_months(dates):
    return [acquisition.when.month for acquisition in dates.survey.acquisitions]


def click_cell(analyst, row, at, modifier=Qt.KeyboardModifier.NoModifier):
    view = analyst.context.dates.table.table
    analyst.click(view.visualRect(view.model().index(row, at)).center().toTuple(), view.viewport(), modifier)


def test_the_table_sorts_selects_many_and_drops_cloudy_dates(analyst, table):
    header = table.table.horizontalHeader()
    analyst.click((header.sectionViewportPosition(7) + 12, 8), header.viewport())
    assert column(table, 1) == ["2024-01-15", "2024-03-15", "2024-04-15", "2024-02-15"]
    shares = column(table, 7)
    click_cell(analyst, 2, 1)
    assert analyst.context.display.shown.date == 3
    assert table.drop_cloudy.text() == "Drop 2 cloudy"
    table.drop_cloudy.click()
    assert (kept_months(table), column(table, 7)) == ([1, 3], shares)
    click_cell(analyst, 3, 1, Qt.KeyboardModifier.ShiftModifier)
    table.keep.click()
    assert kept_months(table) == [1, 2, 3, 4]
    table.table.model().item(3, 0).setCheckState(Qt.CheckState.Unchecked)
    analyst.until(lambda: kept_months(table) == [1, 3])
    table.table.selectAll()
    table.drop.click()
    assert ("every date" in table.problem.text(), kept_months(table)) == (True, [1, 3])


def test_enter_commits_a_cell_or_a_box_and_starts_no_detection(analyst, table):
    def has_changed():
        return table.survey is not before and table.table.state() != table.table.State.EditingState

    for at, text in ((1, "2024-01-20"), (4, "nir,red,green,blue")):
        before = table.survey
        click_cell(analyst, 0, at)
        analyst.press("F2")
        QTest.keyClicks(QApplication.focusWidget(), text)
        analyst.press("Return")
        analyst.until(has_changed)
    assert (table.survey.acquisitions[0].when.day, column(table, 4)[0]) == (20, "nir, red, green, blue")
    for box in (table.bands, table.cloud_limit, table.nudge[0]):
        box.setFocus()
        analyst.press("Return")
        assert not box.hasFocus()
    assert (table.isVisible(), analyst.context.loading.busy) == (True, False)


def test_the_table_tells_of_every_file_and_explains_each_method(table, tmp_path):
    assert len(table.survey.left_out) == 5
    assert [file.name for file in (tmp_path / "in").iterdir() if file.name not in table.details.toPlainText()] == []
    assert table.method.box.count() == len(DETECTORS)
    table.method.box.setCurrentText("Plain difference (cva)")
    assert (table.settings.method, table.method.explanation.text()) == ("cva", DETECTORS["cva"].description)


def test_the_area_of_interest_is_drawn_as_itself(analyst, table):
    table.limit_to(shapely.Polygon([(10, 10), (118, 10), (10, 118)]))
    analyst.settle()
    screen = analyst.screen()

    def outlined(row, col):
        x, y = analyst.screen_of(row - 0.5, col - 0.5).round().astype(int)
        return abs(screen[y - 2 : y + 3, x - 2 : x + 3] - ACCENT.getRgb()[:3]).max(axis=-1).min() < 12

    assert (outlined(64, 64), outlined(118, 90)) == (True, False)
