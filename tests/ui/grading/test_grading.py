import shutil

import pytest
from PySide6.QtWidgets import QComboBox, QFileDialog

import scenes
import villages

ADDRESSES = {"address": [f"<b>no. {number}</b>" for number in range(len(villages.LOTS))]}


@pytest.fixture
def opened(analyst, taught_village, tmp_path):
    analyst.open(shutil.copytree(taught_village, tmp_path / "village.blink"))
    return analyst


@pytest.fixture
def lots(opened, tmp_path):
    """The ids of the village's lots, of which every third is built."""
    ids = opened.session.project.import_features(scenes.write_zones(tmp_path / "lots.gpkg", villages.LOTS, ADDRESSES))
    opened.session.refresh_list()
    return ids


def give_file(analyst, path):
    analyst.press("Ctrl+I")
    analyst.answer(path)
    analyst.until(lambda: not any(isinstance(dialog, QFileDialog) for dialog in analyst.dialogs()))


def test_a_chosen_layer_becomes_the_queue(opened, tmp_path):
    scenes.write_zones(tmp_path / "town.gpkg", villages.LOTS[:1], {"name": ["park"]}, "parks")
    scenes.write_zones(tmp_path / "town.gpkg", [*villages.LOTS[:41], (900, 0, 910, 10)], ADDRESSES, "lots")
    bar = opened.context.grading.bar
    assert bar.isHidden()
    give_file(opened, tmp_path / "town.gpkg")
    opened.dialog().findChild(QComboBox).setCurrentText("lots")
    opened.dialog().accept()
    opened.until(lambda: bar.isVisible() and opened.session.selected)
    assert "off the imagery: 1" in opened.reply("OK")
    assert bar.left.text() == "0 of 41 features graded · 41 left"
    assert opened.context.review.evidence.fields.text() in [f"address: {one}" for one in ADDRESSES["address"][::3]]
    assert opened.session.count == 41
    bar.alone.click()
    detected = opened.session.count - 41
    bar.alone.click()
    opened.press("Ctrl+Z")
    opened.until(bar.isHidden)
    assert opened.session.count == detected > 0


def test_waiting_features_are_listed_alone_on_opening_but_hide_no_search(opened, lots):
    session = opened.session
    detected = session.id_at(session.count - 1)
    opened.open(session.project.path)
    assert set(session.listed) == set(lots)
    session.list_found([detected], "similar places")
    assert list(session.listed) == [detected]


def test_grading_puts_a_tool_down_leads_the_board_and_goes_on_after_the_objects(opened, lots):
    session = opened.session
    opened.press("Y", "Shift+G")
    assert opened.canvas.tool is None
    session.label([lots[0]], "built")
    assert opened.context.review.board.row(1).group.name == "built"
    session.set_filter(ids=None, imported=True)
    opened.press("Shift+O")
    opened.until(lambda: session.listing.is_filled)
    opened.press("Shift+O")
    assert set(session.listed) == set(lots[1:])


def test_a_file_that_cannot_be_read_is_reported(opened, tmp_path):
    (tmp_path / "broken.gpkg").write_text("nothing")
    give_file(opened, tmp_path / "broken.gpkg")
    assert "not a vector file" in opened.reply("OK")


def test_a_sample_is_graded_and_the_rest_accepted(opened, lots):
    session, bar = opened.session, opened.context.grading.bar
    session.label([lots[1]], "<empty>", "ignore")
    assert not opened.window.menus.actions["accept_grades"].isEnabled()
    opened.press("Shift+G")
    assert session.count == 30
    while session.filter.ids is not None:
        opened.press("1" if lots.index(session.selected) % 3 == 0 else "2")
    assert bar.left.text() == "31 of 42 features graded · 11 left"
    assert "&lt;empty&gt;" in bar.counts.text()
    assert set(opened.context.review.board.row(2).recommended) <= set(lots)

    opened.choose("accept_grades")
    assert "Of the 31 that you have graded, 31 are predicted rightly" in opened.reply("Accept")
    opened.until(lambda: bar.left.text() == "42 of 42 features graded")
    assert {count.group.name: count.graded for count in session.project.grading().counts} == {"roof": 14, "<empty>": 28}


def test_accepting_from_the_most_changed_alone_is_warned_of(opened, lots):
    for group in ("destroyed", "damaged"):
        opened.session.label([opened.session.id_at(0)], group)
    opened.choose("accept_grades")
    assert "Grade a sample first" in opened.reply("Cancel")
    assert len(opened.session.project.labels()) == 2


def test_those_left_out_of_a_sweep_are_listed_to_grade(opened, lots):
    session = opened.session
    session.label([lots[1], lots[2], session.project.grading().waiting[-1]], "empty")
    session.label(lots[:12:3], "roof")
    opened.press("Ctrl+Shift+A")
    sweep = opened.dialog()
    wrong = sweep.kept[0]
    opened.click(sweep.chips.locate(0).center().toTuple(), sweep.chips.viewport())
    sweep.start.click()
    opened.until(lambda: session.selected == wrong)
    assert list(session.listed) == [wrong]
    opened.press("2")
    assert session.filter.ids is None
