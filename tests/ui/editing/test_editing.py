"""Editing and drawing with the real mouse and keys, on a simulated village."""

import shutil

import numpy as np
import pytest
import shapely
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

import scenes
import villages
from terrablink.imagery import vectors

LOT, NEXT_LOT = villages.BUILT[4], villages.BUILT[2]
TOP, LEFT, BOTTOM, RIGHT = LOT
MIDDLE = (LEFT + RIGHT) / 2, (TOP + BOTTOM) / 2
BUTTON, CTRL = Qt.MouseButton, Qt.KeyboardModifier.ControlModifier


@pytest.fixture(autouse=True)
def steady_proposals(monkeypatch):
    """They would otherwise follow the edits after a pause, which may or may not come."""
    monkeypatch.setattr("terrablink.ui.objects.controller._QUIET_MS", 3_600_000)


def at(analyst, col, row):
    return analyst.screen_of(row - 0.5, col - 0.5)


def point(position):
    return QPoint(*map(round, position))


def outline(analyst):
    return analyst.session.project.outline(analyst.session.selected)


def outline_px(analyst):
    return vectors.to_pixels(outline(analyst), None, analyst.session.site.survey.grid)


def corners(shape):
    return set(map(tuple, shapely.get_coordinates(shape).tolist()))


def give_outline(analyst, shape_px):
    shape = vectors.to_map(shape_px, analyst.session.site.survey.grid)
    assert analyst.session.act(lambda project: project.reshape(analyst.session.selected, shape))


def listen(analyst):
    sayings = []
    analyst.session.announced.connect(sayings.append)
    analyst.session.failed.connect(sayings.append)
    return sayings


def open_on_a_roof(analyst, taught_village, folder, dem=None):
    analyst.open(shutil.copytree(taught_village, folder / "village.blink"), dem=dem)
    analyst.press("Shift+O")
    analyst.until(lambda: analyst.session.count == len(villages.BUILT) and analyst.context.settled)
    project, middle = analyst.session.project, shapely.Point(villages.middle(LOT))
    analyst.session.select(next(one for one in analyst.session.listed if project.outline(one).contains(middle)), 0)
    analyst.viewport.navigator.go_to(*MIDDLE, 90, seconds=0)
    analyst.press("Shift+E")
    analyst.settle()
    return analyst


@pytest.fixture
def editing(analyst, taught_village, tmp_path):
    """With the Edit tool in hand, on a proposed roof."""
    return open_on_a_roof(analyst, taught_village, tmp_path)


def drag_first_corner(analyst, step_px, pane=0):
    """Check that it goes where it is dragged, and that no other moves at all."""
    before, corner_px = outline(analyst), shapely.get_coordinates(outline_px(analyst))[0]
    offset = (pane * analyst.viewport.camera.size[0], 0)
    analyst.drag(at(analyst, *corner_px) + offset, at(analyst, *corner_px + step_px) + offset)
    assert len(corners(before) - corners(outline(analyst))) == 1
    assert shapely.get_coordinates(outline_px(analyst))[0] == pytest.approx(corner_px + step_px, abs=0.4)


def test_a_dragged_corner_confirms_a_proposal_and_undo_takes_both_back(editing):
    session, proposed, sayings = editing.session, outline(editing), listen(editing)
    roof = session.selected
    drag_first_corner(editing, (3, -2))
    assert (session.project.labels(), sayings) == ({roof: "roof"}, ["Reshaped it, confirmed as roof"])
    editing.press("Ctrl+Z")
    assert (session.selected, outline(editing), session.project.labels()) == (roof, proposed, {})
    editing.settle()
    for mode, pane in (("V", 1), ("S", 0)):
        editing.press(mode)
        editing.settle()
        drag_first_corner(editing, (2, 2), pane)


def test_two_corners_that_look_like_one_are_dragged_together(editing):
    give_outline(editing, shapely.Polygon([(LEFT, TOP), (LEFT + 0.2, TOP), (RIGHT, TOP), (RIGHT, BOTTOM)]))
    before = outline(editing)
    editing.drag(at(editing, LEFT, TOP), at(editing, LEFT - 4, TOP - 4))
    assert len(corners(before) - corners(outline(editing))) == 2


def test_corners_follow_the_mouse_on_a_tilted_and_turned_hillside(analyst, taught_village, tmp_path):
    rows, cols = np.indices((256, 256))
    hill = 400 * np.exp(-((rows - TOP + 25) ** 2 + (cols - LEFT) ** 2) / 50**2)
    open_on_a_roof(analyst, taught_village, tmp_path, scenes.write(tmp_path / "dem.tif", hill, "float32"))
    analyst.until(lambda: not analyst.viewport.scene.terrain.flat and analyst.context.settled)
    analyst.viewport.navigator.go_to(*MIDDLE, 60, seconds=0)
    analyst.viewport.navigator.move(analyst.viewport.camera.turn(analyst.viewport.scene.terrain, 35, 50))
    drag_first_corner(analyst, (3, -2))


def test_vertices_are_added_and_deleted_and_the_whole_is_moved(editing):
    give_outline(editing, shapely.box(LEFT, TOP, RIGHT, BOTTOM))
    box = outline(editing)
    cursors = []
    for place in ((LEFT, TOP), (MIDDLE[0], TOP), MIDDLE, (RIGHT + 8, TOP)):
        QTest.mouseMove(editing.canvas, point(at(editing, *place)))
        cursors.append(editing.canvas.cursor().shape())
    assert len(set(cursors)) == 4
    editing.drag(at(editing, MIDDLE[0], TOP), at(editing, MIDDLE[0], TOP - 4))
    assert outline_px(editing).area == pytest.approx(140 + 28, abs=2)
    assert corners(box) < corners(outline(editing))
    editing.click(at(editing, MIDDLE[0], TOP - 4), button=BUTTON.RightButton)
    assert outline(editing) == box
    editing.drag(at(editing, *MIDDLE), at(editing, MIDDLE[0] + 5, MIDDLE[1]))
    assert outline_px(editing).bounds == pytest.approx((LEFT + 5, TOP, RIGHT + 5, BOTTOM), abs=0.3)
    editing.click(at(editing, LEFT + 5, TOP))
    editing.press("Del")
    assert outline_px(editing).area == pytest.approx(70)
    sayings = listen(editing)
    editing.click(at(editing, RIGHT + 5, TOP), button=BUTTON.RightButton)
    assert ("three corners" in sayings[-1], outline_px(editing).area) == (True, pytest.approx(70))


def test_a_cancelled_drag_and_a_bow_tie_change_nothing(editing):
    give_outline(editing, shapely.box(LEFT, TOP, RIGHT, BOTTOM))
    version, sayings = editing.session.project.version, listen(editing)
    start, end = point(at(editing, LEFT, TOP)), point(at(editing, LEFT - 6, TOP - 6))
    QTest.mousePress(editing.canvas, BUTTON.LeftButton, pos=start)
    QTest.mouseMove(editing.canvas, end)
    editing.press("Esc")
    QTest.mouseRelease(editing.canvas, BUTTON.LeftButton, pos=end)
    editing.drag(at(editing, LEFT, TOP), at(editing, RIGHT + 14, MIDDLE[1]))
    assert (editing.canvas.tool, editing.session.project.version) == ("edit", version)
    assert "cross itself" in sayings[-1]


def test_boxed_vertices_of_a_hole_and_a_far_part_go_together(editing):
    hole, far = shapely.box(LEFT + 4, TOP + 3, LEFT + 8, TOP + 7), shapely.box(RIGHT + 6, TOP, RIGHT + 10, TOP + 4)
    give_outline(editing, (shapely.box(LEFT, TOP, RIGHT, BOTTOM) - hole) | far)

    def select_round(shape):
        start, end = (point(at(editing, *corner)) for corner in np.reshape(shape.buffer(1.5).bounds, (2, 2)))
        QTest.mousePress(editing.canvas, BUTTON.LeftButton, CTRL, start)
        QTest.mouseMove(editing.canvas, end)
        QTest.mouseRelease(editing.canvas, BUTTON.LeftButton, CTRL, end)

    select_round(far)
    editing.drag(at(editing, RIGHT + 6, TOP), at(editing, RIGHT + 6, TOP + 5))
    moved = min(shapely.get_parts(outline_px(editing)), key=shapely.area)
    assert moved.bounds == pytest.approx(np.add(far.bounds, (0, 5, 0, 5)), abs=0.3)
    select_round(hole)
    editing.press("Del")
    assert outline_px(editing).area == pytest.approx(140 + 16)


def test_a_stroke_of_the_right_button_replaces_a_staircase(editing):
    teeth = [shapely.box(col, TOP - 1, col + 0.5, TOP) for col in np.arange(LEFT + 1, RIGHT - 1)]
    give_outline(editing, shapely.union_all([shapely.box(LEFT, TOP, RIGHT, BOTTOM), *teeth]))
    before, camera = outline(editing), editing.viewport.camera
    path = [point(at(editing, *place)) for place in ((LEFT, TOP + 3), (MIDDLE[0], TOP - 5), (RIGHT + 0.4, TOP + 3))]
    QTest.mousePress(editing.canvas, BUTTON.RightButton, pos=path[0])
    for position in path[1:]:
        QTest.mouseMove(editing.canvas, position)
    QTest.mouseRelease(editing.canvas, BUTTON.RightButton, pos=path[-1])
    assert outline_px(editing).area == pytest.approx(14 * 7 + 14 * 8 / 2, abs=2)
    assert (len(corners(outline(editing))), len(corners(outline(editing)) & corners(before))) == (5, 2)
    assert editing.viewport.camera == camera


def test_a_roof_is_split_joined_squared_and_deleted(editing):
    session, sayings = editing.session, listen(editing)
    roof, area_px = session.selected, outline_px(editing).area
    editing.press("Shift+J", "Shift+D")
    assert (sayings, editing.window.menus.actions["join"].isEnabled()) == ([], False)
    editing.drag(at(editing, LEFT + 4, TOP - 4), at(editing, LEFT + 5, BOTTOM + 4))
    editing.until(lambda: len(session.project.labels()) == 2)
    assert (session.selected, session.count) == (roof, len(villages.BUILT) + 1)
    editing.press("Shift+E")
    editing.click(at(editing, LEFT + 2, MIDDLE[1]), modifier=CTRL)
    editing.press("Shift+J")
    assert (list(session.project.labels()), outline_px(editing).area) == ([roof], pytest.approx(area_px))
    assert sayings[-1] == "Joined 2 objects into one roof"
    drag_first_corner(editing, (0.9, 0.9))
    editing.press("Shift+Q")
    assert outline(editing).area == pytest.approx(outline(editing).minimum_rotated_rectangle.area, rel=1e-3)
    QTest.mouseMove(editing.canvas, point(at(editing, *MIDDLE)))
    editing.press("Del")
    assert (session.selected, session.project.labels()) == (None, {})
    editing.press("Ctrl+Z")
    assert session.selected == roof


def test_a_click_takes_up_another_object_without_moving_the_view_and_a_lasso_takes_many(editing):
    editing.press("Home")
    editing.settle()
    camera, project = editing.viewport.camera, editing.session.project
    editing.click(at(editing, NEXT_LOT[1] + 7, NEXT_LOT[0] + 5))
    assert outline(editing).contains(shapely.Point(villages.middle(NEXT_LOT)))
    assert editing.viewport.navigator.destination == camera
    editing.press("Shift+L")
    loop = [point(at(editing, *corner)) for corner in ((5, 5), (250, 5), (250, 70), (5, 70))]
    QTest.mousePress(editing.canvas, BUTTON.LeftButton, pos=loop[0])
    for corner in loop[1:]:
        QTest.mouseMove(editing.canvas, corner)
    QTest.mouseRelease(editing.canvas, BUTTON.LeftButton, pos=loop[-1])
    assert (len(editing.session.picks), project.labels()) == (sum(lot[0] < 70 for lot in villages.BUILT), {})


def test_the_date_that_is_edited_on_stays_from_one_object_to_the_next(editing):
    display, first = editing.context.display, editing.session.selected
    assert (display.shown.mode, display.shown.date) == ("single", 1)
    editing.press("Left", "Return")
    assert (editing.session.selected != first, display.shown.mode, display.shown.date) == (True, "single", 0)
    editing.press("Esc", "Return")
    assert display.shown.mode == "flicker"


@pytest.mark.parametrize("tool", ["Y", "Shift+D"])
def test_keys_leave_the_selected_object_alone_only_while_a_shape_is_begun(editing, tool):
    session, roof = editing.session, editing.session.selected
    version = session.project.version
    editing.press(tool)
    for col in (LEFT - 9, LEFT - 3):
        editing.click(at(editing, col, TOP))
    editing.press("X", "L", "Shift+Q", "Backspace")
    assert (len(editing.canvas.in_hand.vertices), session.project.version) == (1, version)
    editing.press("Backspace", "Return")
    assert session.project.labels() == {roof: "roof"}


def test_nothing_is_deleted_while_a_pixel_shows(editing):
    editing.press("Esc")
    editing.click(at(editing, LEFT - 8, TOP - 8))
    editing.press("Del")
    assert editing.canvas.pin is not None
    assert editing.session.count == len(villages.BUILT)
