"""From clicks to a map, its totals, a check and its files, on three planted clearings of known size and date."""

import csv
import json
import shutil
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
import shapely
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QGuiApplication
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QComboBox

import scenes
import terrablink
from terrablink.imagery.grid import Box
from terrablink.imagery.reader import Reader
from terrablink.project import Area, SiteMaps, Total, creation
from terrablink.ui.map.pixel_focus import choose_dates
from terrablink.ui.map.totals_table import TotalsRow, TotalsTable
from terrablink.units import HECTARE, format_area

SIZE = 128
SIDE = 20
FIRST, SECOND, THIRD = (30, 30), (30, 95), (90, 40)
"""Rows and columns. Each clearing is 4 ha, and the first comes a year before the others."""
UNCHANGED = (70, 80)
NO_DATA = (118, 118)
RIGHT = Qt.MouseButton.RightButton


def clearings(*places):
    image = scenes.ground(SIZE)
    for place in places:
        image = scenes.planted(image, place, side=SIDE)
    return image


@pytest.fixture(scope="module")
def forest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forest")
    dates = [clearings(), scenes.later(clearings(FIRST), 1), scenes.later(clearings(FIRST, SECOND, THIRD), 2)]
    for year, image in enumerate(dates, 2020):
        image[:, 108:, 108:] = 0
        scenes.write(folder / f"{year}-06-01.tif", image, names=scenes.BANDS, nodata=0)
    terrablink.detect(sorted(folder.glob("*.tif")), folder / "forest.blink").close()
    return folder / "forest.blink"


@pytest.fixture
def opened(analyst, forest, tmp_path):
    analyst.open(shutil.copytree(forest, tmp_path / forest.name))
    analyst.press("Home")
    analyst.context.display.go_to(2)
    analyst.settle()
    return analyst


@pytest.fixture
def teaching(opened):
    opened.press("Q")
    opened.click(opened.screen_of(*FIRST))
    opened.answer("Cleared")
    opened.click(opened.screen_of(*SECOND))
    opened.click(opened.screen_of(*UNCHANGED), button=RIGHT)
    counted(opened)
    return opened


def counted(analyst):
    analyst.until(lambda: analyst.context.map.area_totals.counted and analyst.context.settled)


def table(analyst):
    counted(analyst)
    shown = analyst.context.map.panel.totals.table
    return {shown.item(row, 0).text(): float(shown.item(row, 1).text()) for row in range(shown.rowCount())}


def colour_at(analyst, place):
    """Clear of a dot that may be drawn there."""
    x, y = analyst.screen_of(place[0] + 5, place[1] + 5).astype(int)
    return tuple(analyst.screen()[y, x])


def coloured(analyst):
    """Which of the clearings have the group's colour, with the map opaque."""
    analyst.context.map.panel.teaching.opacity.setValue(100)
    analyst.settle()
    colour = QColor(analyst.context.map.active_group.group.colour).getRgb()[:3]
    return [colour_at(analyst, place) == colour for place in (FIRST, SECOND, THIRD)]


def draw_round(analyst, place, reach):
    for down, right in ((-1, -1), (-1, 1), (1, 1), (1, -1)):
        analyst.click(analyst.screen_of(place[0] + reach * down - 0.5, place[1] + reach * right - 0.5))
    analyst.press("Return")


def said(analyst):
    sayings = []
    analyst.session.announced.connect(sayings.append)
    analyst.session.failed.connect(sayings.append)
    return sayings


def test_clicks_map_all_like_ground_and_the_map_fills_in_with_the_dates(teaching):
    assert coloured(teaching) == [True, True, True]
    assert table(teaching) == pytest.approx({"2021": 4, "2022": 8, "Total": 12}, rel=0.15)
    teaching.press("Esc", "Left")
    assert coloured(teaching) == [True, False, False]
    teaching.press("Left")
    assert coloured(teaching) == [False, False, False]
    teaching.press("Left", "W")
    assert coloured(teaching) == [False, False, False]


def test_ground_that_was_not_seen_is_hatched_and_unchanged_ground_is_bare(teaching):
    def patch(screen, place):
        x, y = teaching.screen_of(*place).astype(int)
        return screen[y - 12 : y + 12, x - 12 : x + 12]

    teaching.press("Esc")
    draped = teaching.screen()
    teaching.press("H")
    teaching.settle()
    bare = teaching.screen()
    assert (patch(draped, UNCHANGED) == patch(bare, UNCHANGED)).all()
    assert 0.1 < (patch(draped, NO_DATA) != patch(bare, NO_DATA)).mean() < 0.6


def test_the_old_map_stays_on_screen_until_the_new_one_is_ready(teaching, monkeypatch):
    assert all(coloured(teaching))
    before = colour_at(teaching, THIRD)
    may_go_on, tile = threading.Event(), SiteMaps.tile
    monkeypatch.setattr(SiteMaps, "tile", lambda *where, **how: may_go_on.wait(60) and tile(*where, **how))
    teaching.click(teaching.screen_of(*THIRD), button=RIGHT)
    meanwhile = colour_at(teaching, THIRD), teaching.viewport.sharp
    may_go_on.set()
    assert meanwhile == (before, False)
    teaching.settle()


def test_a_stroke_is_one_lesson_and_undo_takes_it_back(teaching):
    row, col = THIRD
    teaching.drag(teaching.screen_of(row + 5, col - 7), teaching.screen_of(row + 5, col + 7), button=RIGHT)
    assert len(teaching.session.maps.training.spots) > 5
    assert not coloured(teaching)[2]
    teaching.press("Ctrl+Z")
    assert len(teaching.session.maps.training.spots) == 3
    assert all(coloured(teaching))


def test_a_spot_that_cannot_be_taught_is_refused(teaching):
    sayings = said(teaching)
    teaching.click(teaching.screen_of(-3, 60))
    assert (sayings, teaching.dialogs()) == ([], [])
    teaching.click(teaching.screen_of(*NO_DATA))
    assert "was not seen" in teaching.reply("OK")
    assert len(teaching.session.maps.training.spots) == 3


def test_polygons_force_ground_and_small_patches_can_be_left_out(teaching):
    total = table(teaching)["Total"]
    teaching.press("Shift+I")
    draw_round(teaching, (70, 92), 5)
    teaching.until(teaching.session.project.findings)
    assert table(teaching)["Total"] == pytest.approx(total + 1, abs=0.11)
    teaching.press("Shift+X")
    draw_round(teaching, THIRD, 14)
    assert coloured(teaching) == [True, True, False]
    teaching.choose("least_patch")
    teaching.answer("-1")
    teaching.answer("6")
    assert teaching.session.project.least_patch == (600, 60_000)
    assert table(teaching)["Total"] == pytest.approx(1, abs=0.01)
    teaching.press("Ctrl+Z", "Ctrl+Z", "Ctrl+Z")
    assert table(teaching)["Total"] == total


def test_least_sure_flies_to_one_doubtful_place_after_another(teaching):
    grid = teaching.session.project.site().survey.grid
    for x, y in teaching.session.maps.find_least_sure(2):
        teaching.press("J")
        teaching.settle()
        assert teaching.canvas.target == pytest.approx(grid.to_pixel(x, y))
    teaching.click(teaching.screen_of(*np.floor(teaching.canvas.target[::-1])), button=RIGHT)
    row, col, *_ = teaching.session.maps.training.spots[-1]
    assert (col + 0.5, row + 0.5) == pytest.approx(grid.to_pixel(x, y))


def test_a_second_group_is_made_and_the_first_picked_again(teaching):
    teaching.choose("new_map_group")
    teaching.answer("<b>Roofs</b>")
    teaching.click(teaching.screen_of(*THIRD))
    picker = teaching.context.map.panel.teaching.group
    assert picker.currentText() == "<b>Roofs</b>"
    QTest.keyClick(picker, Qt.Key.Key_Up)
    teaching.click(teaching.screen_of(FIRST[0] + 3, FIRST[1]))
    assert [spot.group for spot in teaching.session.maps.training.spots] == [1, 1, 0, 2, 1]


def test_totals_by_zone_are_shown_copied_and_saved(teaching, tmp_path):
    west = shapely.box(440_000, 4_175_720, 440_640, 4_177_000)
    zones = {
        "type": "FeatureCollection",
        "crs": {"type": "name", "properties": {"name": scenes.UTM["crs"]}},
        "features": [{"type": "Feature", "properties": {"name": "=West"}, "geometry": west.__geo_interface__}],
    }
    (tmp_path / "zones.geojson").write_text(json.dumps(zones))
    teaching.choose("zones")
    teaching.answer(tmp_path / "zones.geojson")
    shown = table(teaching)
    assert shown == pytest.approx({"=West": 8, "(outside the zones)": 4, "Total": 12}, rel=0.15)
    teaching.choose("copy_totals")
    copied = QGuiApplication.clipboard().text().splitlines()
    assert copied[:2] == ["Zone\tCleared (ha)\tCleared (objects)\tNot seen (ha)", "'=West\t8.0\t2\t0"]
    teaching.export("totals", tmp_path / "totals.csv")
    saved = next(csv.DictReader((tmp_path / "totals.csv").read_text("utf-8-sig").splitlines()))
    assert float(saved["area_ha"]) == pytest.approx(shown["=West"], abs=0.01)
    (tmp_path / "zones.geojson").write_text("{]")
    teaching.choose("zones")
    teaching.answer(tmp_path / "zones.geojson")
    assert "zones.geojson" in teaching.reply("OK")
    assert table(teaching) == shown


def test_the_field_that_names_the_zones_is_chosen_and_the_zones_are_remembered(teaching, new_analyst, tmp_path):
    halves = [(0, 0, SIZE, 64), (0, 64, SIZE, SIZE)]
    zones = scenes.write_zones(tmp_path / "z.gpkg", [(0, 0, SIZE, SIZE)], {"name": ["Forest"]}, "estates")
    scenes.write_zones(zones, halves, {"name": ["West", "East"], "owner": ["State", "Abbey"]}, "stands")
    teaching.choose("zones")
    teaching.answer(zones)
    ways = teaching.dialog().findChild(QComboBox)
    assert ways.count() == 3
    ways.setCurrentIndex(ways.findText("Layer stands: owner", Qt.MatchFlag.MatchStartsWith))
    QTest.keyClick(ways, Qt.Key.Key_Return)
    shown = table(teaching)
    assert (shown["State"], shown["Abbey"]) == pytest.approx((8, 4), rel=0.1)
    path = teaching.session.project.path
    teaching.window.close()
    later = new_analyst()
    later.open(path)
    later.press("Ctrl+4")
    picker = later.context.map.panel.totals.by
    picker.activated.emit(picker.count() - 1)
    assert (table(later), later.dialogs()) == (shown, [])


def test_a_flood_comes_and_goes_in_playback_and_stays_in_its_year(analyst, tmp_path):
    dry = scenes.ground(SIZE)
    wet = scenes.planted(dry, FIRST, scenes.WATER, SIDE)
    with terrablink.detect(scenes.summers(tmp_path, dry, wet, dry, dry), tmp_path / "p.blink") as project:
        project.teach(*scenes.xy(FIRST), "Flood")
    analyst.open(project.path)
    analyst.press("Esc", "Home", "Ctrl+4")
    analyst.context.display.set(mode="single", date=0)
    shown = []
    for _ in range(4):
        shown.append(coloured(analyst)[0])
        analyst.press("Right")
    assert shown == [False, True, False, False]
    assert table(analyst) == pytest.approx({"2021": 4, "2022": 0, "2023": 0, "Total": 4}, rel=0.1)


def test_a_large_scene_gives_a_rough_area_and_then_the_count(opened, monkeypatch):
    monkeypatch.setattr(SiteMaps, "quick_is_exact", False)
    area_totals, texts = opened.context.map.area_totals, []
    area_totals.changed.connect(lambda: texts.append(area_totals.area_texts.get("Cleared", "…")))
    opened.press("Q")
    opened.click(opened.screen_of(*FIRST))
    opened.answer("Cleared")
    counted(opened)
    assert texts[-2].startswith("about ")
    cleared = opened.session.project.map("Cleared")
    assert texts[-1] == f"3 objects · {format_area(cleared.area_m2, cleared.area_px)}"


def test_a_large_scenes_areas_wait_for_the_end_of_a_run_of_labels(opened, monkeypatch):
    monkeypatch.setattr(SiteMaps, "quick_is_exact", False)
    monkeypatch.setattr("terrablink.ui.map.area_totals.make_subprocess_task", lambda function, viewport: function)
    area_totals, glances, quick_areas = opened.context.map.area_totals, [], SiteMaps.quick_areas
    monkeypatch.setattr(SiteMaps, "quick_areas", lambda maps: glances.append(maps) or quick_areas(maps))
    opened.session.label([opened.session.id_at(0)], "Cleared", "important")
    opened.context.display.set(map=True)
    counted(opened)
    area_totals._estimate_delay.setInterval(3_600_000)
    for _ in range(2):
        opened.press("Down", "X")
        opened.until(lambda: opened.viewport.sharp and area_totals._estimate_delay.isActive())
    assert len(glances) == 1
    assert area_totals.area_texts.get("Cleared", "…").startswith("about ")
    area_totals._estimate_delay.start(0)
    counted(opened)
    assert len(glances) == 2
    cleared = opened.session.project.map("Cleared")
    assert area_totals.area_texts.get("Cleared", "…") == f"1 object · {format_area(cleared.area_m2, cleared.area_px)}"


def is_cleared(col, row):
    return any(max(abs(row - middle[0]), abs(col - middle[1])) < SIDE / 2 for middle in (FIRST, SECOND, THIRD))


def distance_to_clearings(spot):
    return min(abs(scenes.row_col(spot) - middle).max() for middle in (FIRST, SECOND, THIRD))


def verify_truly(project, spots):
    for spot in spots:
        project.verify(spot.id, is_cleared(*scenes.row_col(spot)[::-1] + 0.5))


def answer_truly(analyst, count):
    for _ in range(count):
        analyst.settle()
        analyst.press("Y" if is_cleared(*analyst.canvas.target) else "N")
    analyst.settle()


def test_a_check_hides_the_map_can_be_resumed_and_estimates_the_area(teaching):
    assessment, section = teaching.context.map.assessment, teaching.context.map.panel.check
    assert all(coloured(teaching))
    teaching.press("Shift+C")
    answer_truly(teaching, 2)
    assert "Too few" in section.details.text()
    live_keys = [
        action.shortcut().toString() for action in teaching.window.menus.actions.values() if action.isEnabled()
    ]
    assert (live_keys.count("Y"), live_keys.count("N")) == (1, 1)
    spot = teaching.canvas.target
    teaching.press("Y", "N", "Ctrl+Z")  # the second key comes before its spot is on screen
    teaching.settle()
    assert assessment.checked == 2
    assert (teaching.canvas.target == spot).all()
    teaching.context.display.set(mode="single", date=2)
    teaching.press("Home")
    teaching.settle()
    teaching.canvas.target = None
    during = teaching.screen()
    teaching.press("H")
    teaching.settle()
    (left, top), (right, bottom) = (teaching.screen_of(*corner).astype(int) for corner in ((18, 18), (102, 107)))
    assert (during == teaching.screen())[top:bottom, left:right].all()
    teaching.press("H", "Esc")
    assert all(coloured(teaching))
    section.toggle.click()
    answer_truly(teaching, 12)
    low, high = assessment.estimate.interval_m2
    assert section.area.text().endswith(f"to {format_area(high, 1).removesuffix(' ha')})")
    assert "From 14 spots" in section.details.text()
    assert section.warning.isHidden()
    teaching.press("Esc", "Q")
    teaching.click(teaching.screen_of(*THIRD))
    teaching.settle()
    assert section.warning.isVisible()
    assert assessment.estimate.interval_m2 == (low, high)
    teaching.choose("check_afresh")
    assert "14 spots" in teaching.reply("Draw a new sample")
    teaching.settle()
    assert section.question.text() == "Spot 1: did it become Cleared at any time up to 2022-06-01?"


@pytest.fixture
def checked(forest, tmp_path):
    """A project with its clearings taught, and a dozen spots of its sample answered."""
    with terrablink.open(shutil.copytree(forest, tmp_path / forest.name)) as project:
        project.teach(*scenes.xy(FIRST), "Cleared")
        verify_truly(project, project.sample("Cleared", 30)[:12])
        yield project


def test_cannot_tell_moves_on_and_is_counted_as_undecided(analyst, checked):
    analyst.open(checked.path)
    analyst.press("Ctrl+4", "Shift+C")
    analyst.settle()
    analyst.press("Z")
    analyst.settle()
    section = analyst.context.map.panel.check
    assert section.question.text().startswith("Spot 14")
    assert "From 13 spots, 1 undecided" in section.details.text()
    assert "100%," not in section.details.text().replace("to 100%", "")


def test_an_answer_that_carries_much_of_the_area_is_asked_again_before_any_figure(analyst, checked):
    slip = max((spot for spot in checked.sampled("Cleared") if spot.verdict is False), key=distance_to_clearings)
    checked.verify(slip.id, True)
    analyst.open(checked.path)
    analyst.press("Ctrl+4")
    analyst.settle()
    section = analyst.context.map.panel.check
    assert (section.area.text(), "One answer alone" in section.details.text()) == ("", True)
    section.toggle.click()
    analyst.settle()
    assert section.question.text().startswith("Look again")
    assert analyst.canvas.target == pytest.approx(scenes.row_col(slip)[::-1] + 0.5)
    answer_truly(analyst, 1)
    assert section.question.text().startswith("Spot 13")
    assert section.area.text().startswith("12")


def test_opposite_answers_are_put_to_the_analyst(analyst, checked, tmp_path):
    spot = checked.sampled("Cleared")[12]
    checked.save_as(tmp_path / "theirs.blink")
    with terrablink.open(tmp_path / "theirs.blink", analyst="ben") as theirs:
        theirs.verify(spot.id, True)
    checked.verify(spot.id, False)
    analyst.open(checked.path)
    analyst.choose("merge")
    analyst.answer(theirs.path)
    disputes = analyst.context.team.history.disputes
    analyst.until(lambda: disputes.buttons and disputes.buttons[0].isEnabled())
    assert analyst.canvas.target == pytest.approx(scenes.row_col(spot)[::-1] + 0.5)
    assert disputes.question.text() == "Is this spot Cleared?"
    next(button for button in disputes.buttons if button.text() == "yes").click()
    assert analyst.canvas.target is None
    project = analyst.session.project
    assert (project.disagreements(), project.sampled_spot(spot.id)[1].verdict) == ([], True)


def test_after_a_new_date_the_estimate_stays_and_the_check_is_extended(analyst, checked, tmp_path):
    before = checked.estimate("Cleared")
    terrablink.add(checked.path, scenes.save_on(tmp_path, {"2023-06-01": clearings(FIRST, SECOND, THIRD)})).close()
    analyst.open(checked.path)
    analyst.press("Ctrl+4")
    analyst.settle()
    section = analyst.context.map.panel.check
    assert analyst.context.map.assessment.estimate.interval_m2 == before.interval_m2
    assert section.warning.text() == "This is for 2020-06-01 to 2022-06-01 only."
    section.extend.click()
    analyst.until(lambda: analyst.context.map.check.running)
    analyst.settle()
    assert section.question.text().endswith("did it first become Cleared after 2022-06-01, and by 2023-06-01?")
    for _ in range(12):
        analyst.press("N")
        analyst.settle()
    assert (analyst.context.map.assessment.estimate.whole, section.warning.isVisible()) == (True, False)


@pytest.mark.parametrize(("months_apart", "after"), [(1, 4), (3, 6)])
def test_a_spot_is_shown_on_its_own_date_or_in_a_long_series_past_haze(tmp_path, months_apart, after):
    dates = [scenes.later(clearings(), seed) for seed in range(8)]
    dates[4] += 2000
    for at, image in enumerate(dates):
        year, month = divmod(at * months_apart, 12)
        scenes.write(tmp_path / f"{2020 + year}-{month + 1:02}-01.tif", image, names=scenes.BANDS)
    with Reader(creation.read_sites([str(tmp_path)])) as reader:
        lasting_from_the_haze = SimpleNamespace(find_change_dates=lambda *_: (4, 7))
        assert choose_dates(lasting_from_the_haze, reader, Box(60, 60, 61, 61), None)[1] == after


def test_the_map_is_exported_as_rasters_and_polygons(teaching, tmp_path):
    for file_type, name in (("groups", "map"), ("dates", "dates"), ("GeoJSON", "map")):
        teaching.export("map", tmp_path / name, file_type)
    with rasterio.open(tmp_path / "map.tif") as classes, rasterio.open(tmp_path / "dates.tif") as dates:
        assert [classes.read(1)[place] for place in (FIRST, UNCHANGED, NO_DATA)] == [1, 0, 255]
        assert [dates.read(1)[place] for place in (FIRST, SECOND)] == [20210601, 20220601]
    features = json.loads((tmp_path / "map.geojson").read_text())["features"]
    assert sum(one["properties"]["area_m2"] for one in features) == pytest.approx(120_000, rel=0.15)


def test_a_report_takes_its_words_groups_and_period_from_the_dialog(teaching, tmp_path):
    teaching.choose("new_map_group")
    teaching.answer("Roofs")
    teaching.click(teaching.screen_of(*THIRD))
    teaching.press("Ctrl+R")
    start, dialog = teaching.dialog().start, teaching.dialog().form
    QTest.keyClicks(dialog.title, "Quiet wood")
    QTest.keyClicks(dialog.summary, "Two new cuts.")
    for row in (0, 1):
        dialog.groups.item(row).setCheckState(Qt.CheckState.Unchecked)
    assert not start.isEnabled()
    dialog.groups.item(0).setCheckState(Qt.CheckState.Checked)
    QTest.keyClick(dialog.period.first, Qt.Key.Key_Down)
    wishes = dialog.wishes()
    assert (wishes.groups, wishes.period.start.year) == (("Cleared",), 2022)
    teaching.finish_export(tmp_path / "report")
    assert "report.pdf" in teaching.reply("Cancel")
    assert (tmp_path / "report.pdf").read_bytes().startswith(b"%PDF")
    dialog = teaching.open_export("report").form
    assert (dialog.title.text(), dialog.summary.toPlainText()) == ("", "")
    dialog.groups.item(1).setCheckState(Qt.CheckState.Unchecked)
    QTest.keyClick(dialog.period.first, Qt.Key.Key_Down)
    assert (dialog.title.text(), dialog.summary.toPlainText()) == ("Quiet wood", "Two new cuts.")


def test_the_first_finding_leads_to_the_map(opened):
    hint = opened.context.map.hint
    opened.press("Down", "X")
    assert hint.isHidden()
    opened.press("Ctrl+Z", "I")
    hint.button.click()
    assert hint.isHidden()
    assert table(opened)["Total"] > 3
    opened.press("Esc", "Left", "Shift+W")
    opened.settle()
    assert (opened.canvas.tool, opened.context.display.shown.date) == ("teach", 2)
    opened.press("Ctrl+1", "Ctrl+4")
    assert opened.context.map.panel.isVisible()


def test_plain_images_are_measured_in_metres_once_given_a_pixel_size(analyst, tmp_path):
    with pytest.warns(rasterio.errors.NotGeoreferencedWarning):
        images = scenes.save(tmp_path, clearings(), scenes.later(clearings(FIRST)), place={})
    analyst.open(*images)
    analyst.choose("pixel_size")
    analyst.answer("wide")
    analyst.answer("0,5")
    analyst.press("Home", "M")
    analyst.settle()
    for col in (10, 110):
        analyst.click(analyst.screen_of(60, col))
    length, unit = analyst.canvas.in_hand.caption().split()[1:]
    assert (float(length), unit) == (pytest.approx(50, abs=0.2), "m")
    analyst.canvas.hovered.emit(np.array([20.0, 40.0]))
    assert analyst.context.viewer.status_bar.position.text().endswith("(10 m right, 20 m down)")


@pytest.mark.parametrize(
    ("area", "text"),
    [
        (Area(7, None), "7 px"),
        (Area(1, 0.01), "100 cm²"),
        (Area(3, 300), "300 m²"),
        (Area(1, 12_340), "1.23 ha"),
        (Area(1, 5e7), "5,000 ha"),
        (Area(0, 0), "0 m²"),
    ],
)
def test_an_area_is_written_in_a_unit_that_suits(area, text):
    assert str(area) == text


def test_a_sum_of_small_areas_has_no_more_than_three_digits():
    def line(name, px):
        return TotalsRow(name, [Total("Cleared", name, px, 100.0 * px, Area(500, 5e4), Area(0, 0))], Area(0, 0))

    cells = TotalsTable(
        "Year", ["Cleared"], [line("2021", 75), line("2022", 50)], [line("Total", 125)], HECTARE
    ).cells()
    assert [number for _, number in cells[1:]] == ["0.75", "0.50", "1.25"]


def test_there_is_no_queue_while_teaching_or_checking_and_no_chart_of_one_bar(teaching):
    queue, totals = teaching.context.review.queue, teaching.context.map.panel.totals
    assert table(teaching)
    assert (queue.isVisible(), totals.chart.isVisible()) == (False, True)
    teaching.context.map.area_totals.divide_by("group")
    assert not totals.chart.isVisible()
    teaching.press("Esc")
    assert queue.isVisible()
    teaching.press("Shift+C")
    teaching.until(lambda: teaching.context.display.checking)
    assert not queue.isVisible()
