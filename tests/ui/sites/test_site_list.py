"""The list of sites, the globe over the view, and the actions that lead from site to site."""

import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QApplication

import regions
from terrablink.ui.sites.site_rows import COLUMNS
from terrablink.units import Area

TITLES = [column.title for column in COLUMNS]


def read_column(analyst, title, role=Qt.ItemDataRole.DisplayRole):
    """Its texts by site, from the top."""
    model = analyst.context.sites.list.model()
    rows = range(model.rowCount())
    return {model.index(row, 0).data(): model.index(row, TITLES.index(title)).data(role) for row in rows}


def click_site(analyst, name):
    view = analyst.context.sites.list
    index = view.model().index(list(read_column(analyst, "Site")).index(name), 0)
    analyst.click(view.visualRect(index).center().toTuple(), view.viewport())


def click_heading(analyst, title):
    header = analyst.context.sites.list.horizontalHeader()
    analyst.click((header.sectionViewportPosition(TITLES.index(title)) + 20, 8), header.viewport())


def marked_site(analyst):
    return [index.data() for index in analyst.context.sites.list.selectionModel().selectedRows()]


def turn_wheel(widget, notches):
    at = QPointF(widget.rect().center())
    rest = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False
    QApplication.sendEvent(widget, QWheelEvent(at, at, QPoint(), QPoint(0, 120 * notches), *rest))


def other_site(analyst):
    return next(name for name in regions.PLACES if name != analyst.session.site.name)


def test_a_project_of_one_site_shows_nothing_of_sites(reviewing):
    sites = reviewing.context.sites
    for _ in range(2):
        turn_wheel(reviewing.canvas, -20)
    assert sites.list.isHidden()
    assert sites.globe.isHidden()
    assert not any(reviewing.window.menus.actions[name].isVisible() for name in ("next_site", "globe", "site_list"))


def test_the_list_gives_each_sites_dates_area_and_findings_and_sorts(touring):
    session = touring.session
    assert set(read_column(touring, "Dates").values()) == {"{} to {} (2)".format(*regions.DAYS)}
    for text in read_column(touring, "Area").values():
        number, unit = text.split()
        assert float(number) * {"ha": 1e4, "km²": 1e6}[unit] == pytest.approx((10 * regions.SIZE) ** 2, rel=0.03)
    waiting = int(read_column(touring, "Waiting")["zambia"])
    session.select(session.listed.at_site("zambia")[0])
    touring.press("I")
    touring.settle()
    assert read_column(touring, "Findings") == {"mexico": "0", "zambia": "1", "norway": "0"}
    assert int(read_column(touring, "Waiting")["zambia"]) == waiting - 1

    click_heading(touring, "Site")
    assert list(read_column(touring, "Site")) == sorted(regions.PLACES)
    for _ in range(2):
        click_heading(touring, "Findings")
    assert next(iter(read_column(touring, "Site"))) == "zambia"
    assert marked_site(touring) == [session.site.name]


def test_the_list_says_what_has_been_looked_at_and_mapped(touring):
    session = touring.session
    assert set(read_column(touring, "Mapped").values()) == {""}
    session.select(session.listed.at_site("zambia")[0])
    touring.until(lambda: read_column(touring, "Looked at")["zambia"] != "0%")
    touring.press("I", "Ctrl+4")
    touring.until(lambda: touring.context.map.area_totals.counted and touring.context.settled)
    touring.press("Ctrl+1")
    touring.settle()
    expected = session.project.map("Important", site="zambia")
    assert read_column(touring, "Mapped")["zambia"] == str(Area(expected.area_px, expected.area_m2))


def test_the_list_marks_news(touring, tmp_path):
    later = regions.save_site(tmp_path, regions.PLACES["norway"], [(30, 30)], days=("2025-01-01", "2025-06-01"))
    touring.choose("add_images")
    touring.answer(later[1])
    touring.until(lambda: read_column(touring, "Notes")["norway"] and touring.context.settled)
    assert read_column(touring, "Notes") == {"mexico": "", "zambia": "", "norway": "1 new date"}


def test_a_click_in_the_list_flies_over_the_globe_to_the_whole_site(touring):
    globe = touring.context.sites.globe
    touring.press("Down")
    wanted = other_site(touring)
    click_site(touring, wanted)
    assert globe.isVisible()
    touring.settle()
    assert globe.isHidden()
    assert touring.viewport.survey == touring.session.project.site(wanted).survey
    assert touring.viewport.navigator.fitted
    assert touring.session.selected is None
    assert marked_site(touring) == [wanted]


def test_the_page_keys_go_round_the_sites_and_a_narrowed_queue_follows(touring):
    session, names = touring.session, list(regions.PLACES)
    start = names.index(session.site.name)
    touring.press("Shift+S")
    for by, key in ((1, "PgDown"), (2, "PgDown"), (3, "PgDown"), (2, "PgUp")):
        touring.press(key)
        assert set(session.listed.sites) == {session.site.name} == {names[(start + by) % len(names)]}
    assert touring.context.review.queue.detail.text() == f"At {session.site.name}"
    touring.press("Shift+S")
    assert set(session.listed.sites) == set(names)


@pytest.mark.parametrize("key", ["Ctrl+5", "B"])
def test_the_list_can_be_hidden_and_makes_room_for_the_board(touring, key):
    touring.press(key)
    assert touring.context.sites.list.isHidden()
    touring.press(key)
    assert touring.context.sites.list.isVisible()


def test_zooming_out_past_the_scene_shows_the_globe_where_a_click_chooses_a_site(touring):
    globe = touring.context.sites.globe
    turn_wheel(touring.canvas, -20)
    assert globe.isHidden()
    turn_wheel(touring.canvas, -1)
    assert globe.isVisible()
    assert globe.size() == touring.canvas.size()
    touring.settle()
    wanted = next(name for name in regions.PLACES if name != touring.session.site.name and globe.locate(name))
    touring.click(globe.locate(wanted).toTuple(), globe)
    touring.until(globe.isHidden)
    touring.settle()
    assert touring.viewport.survey == touring.session.project.site(wanted).survey


@pytest.mark.parametrize("key", ["Shift+Home", "Esc", "Down", "Home", "+", "M"])
def test_whatever_needs_the_imagery_leaves_the_globe(touring, key):
    globe = touring.context.sites.globe
    touring.press("Shift+Home", "-")
    assert globe.isVisible()
    touring.press(key)
    assert globe.isHidden()
