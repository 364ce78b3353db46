"""Teaching with both dates on view, choosing its group by key, and small patches in a wide view. All is simulated."""

import shutil

import numpy as np
import pytest
from PySide6.QtCore import QPoint
from PySide6.QtGui import QColor
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLineEdit

import scenes
import terrablink

SIZE = 128
OLD, NEW, SPECK, NEWEST = (30, 30), (30, 95), (64, 64), (95, 40)


def build(*places):
    image = scenes.ground(SIZE)
    for place in places:
        image = scenes.planted(image, place, side=3 if place == SPECK else 14)
    return image


@pytest.fixture(scope="module")
def village(tmp_path_factory):
    folder = tmp_path_factory.mktemp("village")
    dates = build(OLD), scenes.later(build(OLD, NEW, SPECK), 1), scenes.later(build(OLD, NEW, SPECK, NEWEST), 2)
    terrablink.detect(scenes.summers(folder, *dates), folder / "p.blink").close()
    return folder / "p.blink"


@pytest.fixture
def opened(analyst, village, tmp_path):
    analyst.open(shutil.copytree(village, tmp_path / "p.blink"))
    analyst.press("Esc", "Home")
    analyst.context.display.go_to(2)
    analyst.settle()
    return analyst


@pytest.fixture
def grouped(opened):
    """1 is House, 2 is ignored, and 3 is Shed, which has the latest finding."""
    first, second, third = (cue.id for cue in opened.session.project.queue(3))
    opened.session.label([first], "House", "important")
    opened.session.label([second], "Shadow", "ignore")
    opened.session.label([third], "Shed", "important")
    opened.settle()
    return opened


def titles(analyst):
    analyst.settle()
    return [layer.acquisition.title[:4] for layer in analyst.viewport.layers]


def mask_colour(analyst, group):
    return (analyst.screen() == QColor(analyst.session.project.find_group(group).colour).getRgb()[:3]).all(axis=2)


def test_the_first_date_lies_bare_beside_the_mapped_one_and_shows_the_cursor(opened):
    opened.press("Q")
    assert titles(opened) == ["2020", "2022"]
    opened.click(opened.screen_of(*NEW))
    opened.answer("House")
    opened.context.display.set(map_opacity=1)
    opened.settle()
    pane_px = opened.viewport.camera.size[0]
    x, y = opened.screen_of(NEW[0] + 4, NEW[1] + 4).astype(int)
    assert mask_colour(opened, "House")[y, [x - pane_px, x]].tolist() == [False, True]

    x, y = opened.screen_of(*OLD).astype(int).tolist()
    before = opened.screen()[:, :pane_px]
    QTest.mouseMove(opened.canvas, QPoint(x, y))
    changed = np.argwhere((opened.screen()[:, :pane_px] != before).any(axis=2))
    assert np.count_nonzero(abs(changed - (y, x - pane_px)).max(axis=1) < 17) > 60

    opened.press("Left")
    assert titles(opened) == ["2020", "2021"]
    opened.press("Esc")
    assert titles(opened) == ["2021"]
    opened.press("J")
    assert len(titles(opened)) == 2


def test_from_the_first_date_a_later_one_is_shown_and_either_pane_teaches_it(opened):
    opened.context.display.go_to(0)
    opened.press("Q")
    assert titles(opened) == ["2020", "2022"]
    opened.click(opened.screen_of(*NEWEST) - (opened.viewport.camera.size[0], 0))
    opened.answer("House")
    pixel = opened.session.maps.class_map.read_pixel(*NEWEST)
    assert pixel.first[pixel.group != 0].tolist() == [2]


@pytest.mark.parametrize("keys", [("Q",), ("Q", "Down"), ("Shift+X",), ("Q", "Esc")])
def test_a_number_chooses_the_taught_group_and_never_flies(grouped, keys):
    grouped.press(*keys)
    grouped.settle()
    session, viewport = grouped.session, grouped.viewport
    state = session.selected, viewport.navigator.destination, session.project.labels()
    for number, chosen in (("1", "House"), ("2", "House"), ("9", "House"), ("3", "Shed")):
        grouped.press(number)
        assert grouped.context.map.active_group.name == chosen
        assert (session.selected, viewport.navigator.destination, session.project.labels()) == state
    assert not grouped.dialogs()


def mark(analyst, key, row, col):
    """With the tool of a key, which is in hand."""
    if key == "P":
        analyst.click(analyst.screen_of(row, col))
    elif key == "R":
        analyst.drag(analyst.screen_of(row, col), analyst.screen_of(row + 8, col + 8))
    else:
        for down, right in ((0, 0), (0, 8), (8, 8), (8, 0), (0, 0)):
            analyst.click(analyst.screen_of(row + down, col + right))


def mark_and_read_group(analyst, key, row, col):
    project = analyst.session.project
    known = project.labels()
    mark(analyst, key, row, col)
    assert not analyst.dialogs()
    analyst.until(lambda: len(project.labels()) > len(known))
    (group,) = (group for cue_id, group in project.labels().items() if cue_id not in known)
    analyst.press("Esc", "Esc", "Home")
    analyst.settle()
    return group


@pytest.mark.parametrize("key", ["Y", "P", "R"])
def test_what_is_marked_goes_into_the_group_chosen_by_number_or_in_the_panel(grouped, key):
    grouped.press(key, "1")
    assert "House" in grouped.canvas.in_hand.caption()
    assert mark_and_read_group(grouped, key, 100, 90) == "House"
    box = grouped.context.map.panel.teaching.group
    box.activated.emit(box.findText("Shed"))
    grouped.press(key)
    assert mark_and_read_group(grouped, key, 70, 100) == "Shed"


@pytest.mark.parametrize("key", ["Y", "P"])
def test_a_group_that_has_only_been_named_is_used_even_after_the_project_is_read_again(opened, key):
    opened.press(key, "G")
    assert opened.dialog().findChild(QLineEdit).text() == ""
    opened.answer("House")
    opened.session.loaded.emit()  # as after a new detection
    opened.settle()
    assert mark_and_read_group(opened, key, 100, 90) == "House"


def test_a_small_patch_gets_a_dot_from_afar_on_its_own_dates_and_no_area_changes(opened):
    def is_dotted():
        opened.until(lambda: totals.counted and opened.context.settled)
        x, y = opened.screen_of(*SPECK).astype(int)
        return mask_colour(opened, "House")[y - 2 : y + 3, x - 2 : x + 3].sum() >= 9

    project, totals = opened.session.project, opened.context.map.area_totals
    opened.session.teach(lambda _: project.force(scenes.polygon(63, 63, 66, 66), "House"))
    opened.press("W")
    opened.viewport.navigator.go_to(*SPECK, 12_000, seconds=0)
    assert is_dotted()
    assert totals.areas["House"].px == project.map("House").area_px == 9
    opened.context.display.go_to(0)
    assert not is_dotted()
