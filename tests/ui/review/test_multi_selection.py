"""Selecting and labelling many cues, and the keys of groups."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QImage
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLineEdit

import scenes
import terrablink
from terrablink.ui.review.queue_view import ROW_PX

CTRL, SHIFT = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier


def click_row(analyst, row, modifier=Qt.KeyboardModifier.NoModifier):
    analyst.click((60, (row + 0.5) * ROW_PX), analyst.context.review.queue.view.viewport(), modifier)


def start_group(analyst, name):
    analyst.press("G")
    analyst.answer(name)


def use_group_menu(analyst, *path):
    menu = analyst.submenu("Groups")
    for text in path:
        entry = next(action for action in menu.actions() if action.text() == text)
        menu = entry.menu()
    entry.trigger()


@pytest.fixture
def shaded(reviewing):
    """One shadow is labelled, and another is selected."""
    session = reviewing.session
    first = next(one for one in session.listed if scenes.is_shadow(session.project.cue(one)))
    session.select(first)
    start_group(reviewing, "shade")
    session.select(session.project.confident("shade")[0])
    return reviewing


def test_cues_clicked_in_the_queue_are_labelled_and_undone_together(reviewing):
    session = reviewing.session
    ids = session.upcoming(6)
    click_row(reviewing, 1)
    click_row(reviewing, 3, SHIFT)
    click_row(reviewing, 5, CTRL)
    click_row(reviewing, 2, CTRL)
    assert reviewing.context.review.evidence.title.text() == "3 cues selected"
    reviewing.press("G")
    reviewing.dialog().reject()
    reviewing.press("I")
    assert session.project.labels().keys() == {ids[1], ids[3], ids[5]}
    assert not session.picks
    reviewing.press("Ctrl+Z")
    assert not session.project.labels()


def test_all_that_a_filter_shows_is_selected_and_nothing_that_it_hides(reviewing):
    session = reviewing.session
    large = {cue.id for cue in session.project.queue() if cue.area_m2 >= 1500}
    reviewing.press("Ctrl+A", "Esc")
    assert not session.picks
    reviewing.press("Ctrl+A")
    session.set_filter(least_area=1500)
    assert set(session.picks) == large
    reviewing.press("Esc", "Ctrl+A", "X")
    assert session.project.labels().keys() == large


def test_a_lasso_selects_the_cues_within_it(reviewing):
    corners = [(48, 10), (48, 75), (110, 75), (110, 10)]
    points = [QPoint(*map(round, reviewing.screen_of(*corner))) for corner in corners]
    reviewing.press("Shift+L")
    QTest.mousePress(reviewing.canvas, Qt.MouseButton.LeftButton, pos=points[0])
    for point in points[1:]:
        QTest.mouseMove(reviewing.canvas, point)
    QTest.mouseRelease(reviewing.canvas, Qt.MouseButton.LeftButton, pos=points[-1])
    reviewing.click(reviewing.screen_of(180, 240), modifier=CTRL)
    reviewing.press("I")
    places = sorted(tuple(np.round(np.divide(scenes.row_col(cue), 30))) for cue in reviewing.session.project.findings())
    assert places == [(2, 2), (3, 1), (6, 8)]


def test_enter_confirms_a_prediction_and_nothing_else(shaded):
    session, predicted = shaded.session, shaded.session.selected
    assert shaded.context.review.evidence.title.text() == "Perhaps shade"
    shaded.press("Return")
    assert session.project.labels()[predicted] == "shade"
    assert session.selected != predicted
    session.select(next(one for one in session.listed if not session.project.standing(one).group))
    shaded.press("Return")
    assert (len(session.project.labels()), len(session.groups)) == (2, 1)


def test_confident_predictions_are_seen_and_then_accepted_as_one_step(shaded):
    project = shaded.session.project
    before, confident = project.labels(), list(project.confident("shade"))
    shaded.press("Ctrl+Shift+A")
    dialog = shaded.dialog()
    assert (dialog.chips.count(), project.labels()) == (len(confident), before)
    shaded.click(dialog.chips.locate(1).center().toTuple(), dialog.chips.viewport())
    dialog.start.click()
    assert project.labels().keys() == {*before, *confident} - {confident[1]}
    shaded.press("Ctrl+Z")
    assert project.labels() == before


def test_no_key_labels_while_a_pixel_is_showing(shaded):
    project, cue_id = shaded.session.project, shaded.session.selected
    shaded.settle()
    shaded.click((40, 200))
    assert shaded.context.review.evidence.title.text() == "Pixel"
    version = project.version
    shaded.press("I", "X", "1", "L", "Return", "G")
    assert (project.version, shaded.dialogs()) == (version, [])
    shaded.press("Esc", "I")
    assert project.labels()[cue_id] == "Important"


def test_groups_keep_their_numbers_through_a_delete_a_merge_and_reopening(reviewing, new_analyst):
    reviewing.press("Down")
    for name in "abcd":
        start_group(reviewing, name)
    use_group_menu(reviewing, "a", "Delete")
    use_group_menu(reviewing, "b", "Merge into", "d")
    start_group(reviewing, "e")
    path = reviewing.session.project.path
    reviewing.window.close()
    again = new_analyst()
    again.open(path)
    assert [again.window.menus.actions[f"group_{number}"].text() for number in (1, 2, 3, 4)] == [
        "Into e",
        "Group 2",
        "Into c",
        "Into d",
    ]
    cue_id = again.session.selected
    again.press("4")
    assert again.session.project.labels()[cue_id] == "d"


def test_undoing_a_merge_names_the_group_that_was_merged_into(reviewing):
    said = []
    reviewing.session.announced.connect(said.append)
    reviewing.press("Down")
    for name in ("roofs", "ponds"):
        start_group(reviewing, name)
    use_group_menu(reviewing, "roofs", "Merge into", "ponds")
    reviewing.press("Ctrl+Z")
    assert said[-1].endswith("into ponds")
    assert reviewing.window.menus.actions["group_1"].text() == "Into roofs"


def test_a_mark_goes_into_the_last_group_of_this_project_alone(shaded, copy_of):
    shaded.press("X", "Home")
    shaded.settle()
    shaded.press("P")
    shaded.click(shaded.screen_of(240, 300))
    shaded.until(lambda: shaded.session.cue.origin == "marked")
    assert (shaded.session.project.labels()[shaded.session.selected], shaded.dialogs()) == ("shade", [])
    other = copy_of("other.blink")
    shaded.open(other)
    shaded.until(lambda: shaded.session.project.path == other and shaded.context.settled)
    shaded.press("P")
    shaded.click(shaded.screen_of(240, 300))
    assert shaded.dialog().findChild(QLineEdit).text() == "Missed changes"


def test_chips_on_the_board_have_corners_round_the_change(analyst, tmp_path):
    dark = np.full((4, 128, 128), 500.0)
    dark[:, :, 100:] = 5000
    images = scenes.save(
        tmp_path, scenes.later(dark), scenes.later(scenes.planted(dark, (60, 50), (2500, 500, 500, 500)), 1)
    )
    terrablink.detect(images, tmp_path / "p.blink").close()
    analyst.open(tmp_path / "p.blink")
    analyst.press("B")
    analyst.settle()
    board = analyst.context.review.board
    place = next(hit for hit in board.hit_areas(0) if hit.cue_id == analyst.session.id_at(0)).place.toRect()
    image = board.grab(place).toImage().convertToFormat(QImage.Format.Format_RGBX8888)
    pixels = np.array(image.constBits()).reshape(place.height(), place.width(), 4)
    white = np.argwhere(pixels[:, : place.height(), :3].min(axis=2) > 150) - place.height() / 2
    assert len(set(map(tuple, white > 0))) == 4
    assert 4 < abs(white).max(axis=1).min() <= abs(white).max() < 16
