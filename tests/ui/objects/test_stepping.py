"""Stepping through the objects of a simulated hamlet: five houses and three sheds, planted at known places."""

import pickle
import shutil

import numpy as np
import pytest
import shapely
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication

import image_models
import regions
import scenes
import terrablink
from terrablink.project import home
from terrablink.ui.models.navigator import FramingParams
from terrablink.ui.review.queue_view import ROW_PX

HOUSES = [(20, 12), (60, 40), (20, 54), (100, 82), (30, 110)]
SHEDS = [(100, 26), (60, 68), (70, 96)]
ALONG_THE_GROUND = sorted(HOUSES + SHEDS, key=lambda place: place[1])
UNCHANGED = [(45, 20), (110, 55), (10, 85), (110, 115), (80, 10), (45, 85)]
LARGE = HOUSES[2]


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    """A slow machine must not count as an analyst who pauses."""
    monkeypatch.setattr("terrablink.ui.objects.controller._QUIET_MS", 3_600_000)


@pytest.fixture(scope="module")
def hamlet(tmp_path_factory):
    folder, after = tmp_path_factory.mktemp("hamlet"), scenes.ground(128)
    for place in HOUSES + SHEDS:
        after = scenes.planted(
            after, place, scenes.ODD if place in HOUSES else scenes.ROOF, 13 if place == LARGE else 9
        )
    images = scenes.save(folder, scenes.ground(128), scenes.later(after), names=scenes.BANDS)
    with terrablink.detect(images, folder / "hamlet.blink") as project:
        for place, group in ((HOUSES[0], "House"), (SHEDS[0], "<b>Shed"), *((place, None) for place in UNCHANGED)):
            project.teach(*scenes.xy(place), group)
        for group in project.groups():
            project.edit_group(group.name, counted=True)
    return folder / "hamlet.blink"


@pytest.fixture
def opened(analyst, hamlet, tmp_path):
    analyst.open(shutil.copytree(hamlet, tmp_path / hamlet.name))
    return analyst


@pytest.fixture
def stepping(opened):
    return start(opened)


def start(analyst):
    analyst.press("Shift+O")
    return found(analyst)


def found(analyst):
    analyst.until(lambda: not analyst.context.objects.busy)
    return analyst


def place_of(analyst, cue_id):
    outline = analyst.session.project.outline(cue_id)
    return next(place for place in HOUSES + SHEDS if outline.contains(shapely.Point(scenes.xy(place))))


def listed(analyst):
    return [place_of(analyst, one) for one in analyst.session.listed]


def selected(analyst):
    return place_of(analyst, analyst.session.selected)


def labels(analyst):
    return {place_of(analyst, one): group for one, group in analyst.session.project.labels().items()}


def heading(analyst):
    return analyst.context.objects.heading.place.text()


def totals(analyst):
    analyst.press("Ctrl+4")
    analyst.until(lambda: analyst.context.map.area_totals.counted)
    analyst.choose("copy_totals")
    return [line.split("\t") for line in QGuiApplication.clipboard().text().splitlines()]


def test_each_verdict_takes_one_key_and_leaves_the_list_as_it_is(stepping):
    assert listed(stepping) == ALONG_THE_GROUND
    assert heading(stepping) == "1 of 8 · 8 to go"
    assert stepping.context.display.shown.mode == "flicker"
    stepping.press("Return", "1", "X", "L")
    first, second, third, _, fifth, *_ = ALONG_THE_GROUND
    assert labels(stepping) == {first: "House", second: "House", third: "Ignore"}
    assert not stepping.dialogs()
    assert (listed(stepping), selected(stepping)) == (ALONG_THE_GROUND, fifth)
    assert heading(stepping) == "5 of 8 · 5 to go"
    stepping.press("Ctrl+Z", "Ctrl+Z")
    assert (labels(stepping), selected(stepping)) == ({first: "House", second: "House"}, third)
    stepping.press("G")
    stepping.answer("Barn")
    assert labels(stepping)[third] == "Barn"
    assert listed(stepping) == ALONG_THE_GROUND


def test_the_zoom_holds_from_a_small_object_to_a_large_one(stepping, monkeypatch):
    monkeypatch.setattr("terrablink.ui.models.navigator.PARAMS", FramingParams(usual_span_px=1, max_usual_zoom=1000))
    zooms = []
    while selected(stepping) != LARGE:
        stepping.press("Down")
        zooms.append(stepping.viewport.navigator.destination.distance)
    stepping.until(lambda: not stepping.viewport.navigator.flying)
    assert zooms == pytest.approx([zooms[0]] * 3)
    assert stepping.screen_of(*LARGE) == pytest.approx(np.divide(stepping.viewport.camera.size, 2), abs=15)


def test_what_a_verdict_teaches_comes_at_a_pause_and_spares_the_object_on_screen(stepping):
    stepping.press("Down")
    stepping.press("X", "Down", "Down")
    assert selected(stepping) == SHEDS[1]
    for place in SHEDS:
        stepping.session.teach(lambda project, place=place: project.teach(*scenes.xy(place), None))
    assert listed(stepping) == ALONG_THE_GROUND
    stepping.context.objects._quiet.start(0)
    stepping.until(lambda: stepping.session.count < 8)
    assert listed(stepping) == [place for place in ALONG_THE_GROUND if place != SHEDS[2]]
    assert selected(stepping) == SHEDS[1]
    found(stepping).press("Shift+U")
    assert SHEDS[1] not in listed(found(stepping))
    assert selected(stepping) == HOUSES[3]


def test_what_was_left_for_later_comes_back_at_the_end(stepping):
    stepping.press("L", *["Return"] * 7)
    assert selected(found(stepping)) == ALONG_THE_GROUND[0]
    stepping.press("Return")
    assert heading(found(stepping)) == "1 of 8 · 0 to go"
    assert labels(stepping) == dict.fromkeys(HOUSES, "House") | dict.fromkeys(SHEDS, "<b>Shed")


def test_objects_of_several_groups_are_confirmed_in_one_step(stepping):
    stepping.click((50, 2.5 * ROW_PX), stepping.context.review.queue.view.viewport(), Qt.KeyboardModifier.ShiftModifier)
    assert heading(stepping) == "3 objects selected"
    stepping.press("Return")
    assert labels(stepping) == {HOUSES[0]: "House", SHEDS[0]: "<b>Shed", HOUSES[1]: "House"}
    stepping.press("L", "Ctrl+Return")
    assert "4 objects as proposed: 2 <b>Shed, 2 House" in stepping.reply("Confirm them")
    assert set(labels(found(stepping))) == set(HOUSES + SHEDS) - {LARGE}
    stepping.press("Ctrl+Z")
    assert len(labels(stepping)) == 3


def test_parts_join_the_list_and_a_deleted_object_leaves_it_until_that_is_undone(stepping):
    session, (row, col) = stepping.session, HOUSES[0]
    whole, area_px = session.selected, session.outlines.of(session.project, session.selected).area_px
    line = shapely.LineString([scenes.xy((row - 9, col + 1)), scenes.xy((row + 9, col + 1))])
    session.act(lambda project: project.split(whole, line))
    assert session.count == 9
    assert sum(session.outlines.of(session.project, session.id_at(at)).area_px for at in (0, 1)) == pytest.approx(
        area_px
    )
    session.remove([whole])
    assert (session.count, selected(stepping)) == (8, SHEDS[0])
    stepping.press("Ctrl+Z")
    assert (session.count, session.selected) == (9, whole)
    stepping.press("Down", "Down", "Ctrl+Z")
    assert (listed(stepping), session.selected) == (ALONG_THE_GROUND, whole)
    assert session.outlines.of(session.project, whole).area_px == area_px


def test_a_filter_narrows_the_list_and_what_is_confirmed_with_it(stepping):
    stepping.session.set_filter(least_area=12_000)
    assert listed(stepping) == [LARGE]
    stepping.press("Ctrl+Return")
    stepping.reply("Confirm them")
    assert labels(found(stepping)) == {LARGE: "House"}
    stepping.session.clear_filter()
    assert sorted(listed(stepping)) == sorted(ALONG_THE_GROUND)


def test_escape_goes_back_to_the_queue_and_reopening_returns_to_the_list(opened, new_analyst):
    queue = list(opened.session.listed)
    opened.press("W")
    start(opened).press("F")
    assert not (opened.context.display.map_visible or opened.context.display.heat_visible)
    opened.press("Esc")
    assert (list(opened.session.listed), opened.session.selected) == (queue, None)
    assert opened.context.display.shown.map
    start(opened).press("Return", "Return")
    opened.settle()
    assert heading(opened) == "3 of 8 · 6 to go"
    path = opened.session.project.path
    opened.window.close()
    again = new_analyst()
    again.open(path)
    again.until(lambda: again.session.listing)
    assert heading(found(again)) == "3 of 8 · 6 to go"


def test_one_group_can_be_listed_alone_and_the_list_ends_with_it(stepping):
    box = stepping.context.objects.heading.group
    box.activated.emit(box.findText("<b>Shed"))
    assert listed(found(stepping)) == SHEDS
    assert "&lt;b&gt;Shed" in stepping.context.objects.heading.counts.text()
    stepping.session.act(lambda project: project.delete_group("<b>Shed"))
    assert stepping.session.listing is None
    assert stepping.context.review.queue.heading.isVisible()


def test_the_least_sure_can_come_first(stepping):
    stepping.context.objects.heading.least_sure_first.click()
    confidences = found(stepping).session.listed.scores
    assert len(confidences) == 8 and confidences[0] < confidences[-1]
    assert (np.diff(confidences) >= 0).all()
    assert stepping.session.position == 0


def test_totals_give_counts_beside_areas_unless_the_analyst_says_not(stepping):
    stepping.press("Return", "Esc")
    headings, houses, sheds = totals(stepping)
    assert headings == ["Group", "Area (ha)", "Objects"]
    assert (houses[::2], sheds[::2]) == (["House", "5"], ["<b>Shed", "3"])
    stepping.press("Q", "1")
    section = stepping.context.map.panel.totals
    assert section.summary.text().startswith("House: 5 objects, 1 confirmed · 4.9")
    stepping.choose("counted")
    assert totals(stepping)[1][::2] == ["House", ""]
    section.by.activated.emit(section.by.findText("By month"))
    headings, *_, overall = totals(stepping)
    assert (headings[1:], overall[3]) == (["House (ha)", "<b>Shed (ha)", "<b>Shed (objects)"], "3")


def test_with_the_teach_tool_numbers_and_g_choose_what_is_taught(opened):
    opened.press("Q", "1")
    assert opened.context.map.active_group.name == "House"
    opened.press("G")
    opened.answer("Barn")
    assert opened.context.map.active_group.name == "Barn"
    assert not opened.session.project.labels()


def test_without_a_map_the_analyst_is_told_how_to_get_one(reviewing):
    reviewing.press("Shift+O")
    assert "no map yet" in reviewing.reply("OK")
    assert reviewing.session.listing is None


def test_the_list_goes_from_site_to_site(analyst, three_countries, tmp_path):
    path = shutil.copytree(three_countries, tmp_path / "region.blink")
    with terrablink.open(path) as project:
        for site, (clearing, *_) in regions.CLEARINGS.items():
            project.teach(*regions.xy(site, clearing), "Cleared", site=site)
            project.teach(*regions.xy(site, regions.UNCHANGED), None, site=site)
    analyst.open(path)
    start(analyst)
    visited = []
    for _ in range(4):
        visited.append(analyst.context.display.site.name)
        analyst.press("Return")
    assert visited == ["mexico", "norway", "zambia", "zambia"]
    assert heading(found(analyst)) == "4 of 4 · 0 to go"


@image_models.needs_extra
def test_a_model_outlines_the_listed_objects_in_the_background(stepping, tmp_path, monkeypatch):
    """The model has random weights. It runs in this process, which may have imported torch already."""
    monkeypatch.setattr(
        "terrablink.ui.objects.controller.make_subprocess_task", lambda task, _: pickle.loads(pickle.dumps(task))
    )
    home.choose_segmenter(str(image_models.tiny_segmenter(tmp_path / "model")))
    said = []
    stepping.session.announced.connect(said.append)
    stepping.choose("outline_objects")
    stepping.until(lambda: not (stepping.context.tasks.busy or stepping.context.objects.busy))
    objects = stepping.session.project.objects()
    outlined = sum(one.origin == "segmented" for one in objects)
    assert said == [f"The model outlined {outlined} of {len(objects)} objects."]
    assert {one.id for one in objects} <= set(stepping.session.listed)


def test_many_objects_are_counted_at_a_pause_in_the_teaching(opened, monkeypatch):
    monkeypatch.setattr("terrablink.ui.map.area_totals._MAX_QUICK_OBJECTS", 7)
    area_totals, legends = opened.context.map.area_totals, []
    totals(opened)
    area_totals.changed.connect(lambda: legends.append(area_totals.area_texts.get("House")))
    opened.session.teach(lambda project: project.force(scenes.polygon(10, 2, 30, 22), None))
    assert totals(opened)[1][::2] == ["House", "4"]
    *_, area_alone, with_count = legends
    assert with_count == f"4 objects · {area_alone}"
