"""What the window really draws."""

import numpy as np
import pytest
from affine import Affine
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QApplication

import scenes
import terrablink
from terrablink.view.style import Style

RED_AT, BLUE_AT = (60, 200), (190, 50)
HILL = 500 * np.exp(-((np.indices((256, 256)) - np.reshape((80, 180), (2, 1, 1))) ** 2).sum(axis=0) / 6000)


def marked(folder, **options):
    """Grey ground with a blue square on both dates, and a red one on the second."""
    grey = np.repeat(scenes.ground()[1:2], 4, axis=0)
    before = scenes.planted(grey, BLUE_AT, (9000, 100, 100, 100), 7)
    images = scenes.save(folder, before, scenes.planted(before, RED_AT, (100, 100, 9000, 100), 7), **options)
    terrablink.detect(images, folder / "p.blink").close()
    return folder / "p.blink"


def where(screen, channel):
    """The centre of the pixels of one pure colour, or None."""
    pure = (screen[..., channel] > 230) & (np.delete(screen, channel, axis=2).max(axis=2) < 40)
    return np.argwhere(pure).mean(axis=0)[::-1] + 0.5 if pure.any() else None


@pytest.fixture
def viewing(analyst, tmp_path):
    analyst.open(marked(tmp_path))
    analyst.press("H")
    analyst.settle()
    return analyst


@pytest.mark.parametrize("south_up", [False, True])
def test_the_image_is_not_mirrored(analyst, tmp_path, south_up):
    flip = Affine(1, 0, 0, 0, -1, 256) if south_up else Affine.identity()
    analyst.open(marked(tmp_path, place={**scenes.UTM, "transform": scenes.UTM["transform"] @ flip}))
    analyst.press("H")
    analyst.settle()
    right, down = where(analyst.screen(), 0) - where(analyst.screen(), 2)
    assert right > 0
    assert down / right == pytest.approx(130 / 150 * (1 if south_up else -1), abs=0.02)


def test_a_point_on_a_hill_lands_where_a_pinhole_camera_puts_it(analyst, tmp_path):
    analyst.open(marked(tmp_path), dem=scenes.write(tmp_path / "dem.tif", HILL + 1000, "float32"))
    analyst.press("H")
    analyst.drag((400, 400), (460, 320), button=Qt.MouseButton.RightButton)
    analyst.settle()
    camera = analyst.viewport.camera
    assert (camera.heading, camera.tilt) == pytest.approx((18, 52), abs=0.5)
    east, north, up = (
        np.array([(RED_AT[1] + 0.5 - 128) * 10, (128 - RED_AT[0] - 0.5) * 10, HILL[RED_AT]]) - camera.target
    )
    h, t = np.radians([camera.heading, camera.tilt])
    right, ahead = east * np.cos(h) - north * np.sin(h), east * np.sin(h) + north * np.cos(h)
    scale = camera.size[1] / 2 / np.tan(np.radians(15)) / (camera.distance + ahead * np.sin(t) - up * np.cos(t))
    expected = np.array(camera.size) / 2 + scale * np.array([right, -(ahead * np.cos(t) + up * np.sin(t))])
    assert where(unshaded := analyst.screen(), 0) == pytest.approx(expected, abs=1.5)
    analyst.choose("hill_shading")
    analyst.settle()
    assert (analyst.screen() != unshaded).any()


def test_the_date_changes_with_no_blank_picture_and_no_pumping(viewing):
    later = viewing.screen()
    viewing.press("Left")
    assert where(viewing.screen(), 2) is not None
    viewing.settle()
    earlier = viewing.screen()
    assert (where(earlier, 0), where(later, 0) is None) == (None, False)
    assert (earlier[300:] == later[300:]).all()


def test_north_up_undoes_a_turn(viewing):
    upright = where(viewing.screen(), 0)
    viewing.drag((400, 400), (460, 320), button=Qt.MouseButton.RightButton)
    viewing.settle()
    assert where(viewing.screen(), 0) != pytest.approx(upright, abs=10)
    viewing.press("N")
    viewing.settle()
    assert where(viewing.screen(), 0) == pytest.approx(upright, abs=1.5)


def test_the_cloud_mask_hatches_only_what_was_masked(analyst, tmp_path):
    scenes.save(tmp_path / "in", scenes.ground(128))
    scenes.write(tmp_path / "in/2024-01-15_SCL.tif", np.where(np.indices((128, 128))[0] < 64, 9, 4), "uint8")
    analyst.open(tmp_path / "in")
    before = analyst.screen()
    assert [entry.text for entry in analyst.canvas.decorations.list_legend()] == ["Masked cloud, shadow or snow"]
    analyst.press("K")
    analyst.settle()
    assert not analyst.canvas.decorations.list_legend()
    changed = (analyst.screen() != before).any(axis=2)
    spots = (analyst.screen_of(row, 64).astype(int) for row in (32, 96))
    assert [changed[y - 20 : y + 20, x - 20 : x + 20].any() for x, y in spots] == [True, False]


def test_heat_is_turned_on_and_off(analyst, tmp_path):
    analyst.open(marked(tmp_path))
    for red_shows in (False, True):
        analyst.press("E")
        analyst.settle()
        assert (where(analyst.screen(), 0) is not None) == red_shows


def test_playback_loops_through_the_dates(viewing):
    viewing.press("]", "]", "Space")
    for red_shows in (False, True, False):
        viewing.until(lambda wanted=red_shows: (where(viewing.screen(), 0) is not None) == wanted)
    viewing.press("Space")
    assert not viewing.context.display.playing


def test_a_drag_and_the_wheel_hold_the_ground_under_the_cursor(viewing):
    start = where(viewing.screen(), 0)
    viewing.drag(start, end := start + np.array([-120, 90]))
    assert where(viewing.screen(), 0) == pytest.approx(end, abs=1.5)
    buttons = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False
    at = QPointF(*viewing.screen_of(*RED_AT))
    QApplication.sendEvent(viewing.canvas, QWheelEvent(at, at, QPoint(), QPoint(0, 1200), *buttons))
    viewing.settle()
    assert where(viewing.screen(), 0) == pytest.approx(end, abs=1.5)
    assert len(np.unique(viewing.screen()[round(end[1]), 100:600], axis=0)) <= 500 / 15  # crisp: one colour a pixel


def test_the_ways_to_compare(viewing):
    x, y = np.round(where(viewing.screen(), 0)).astype(int)
    width = viewing.canvas.width()

    def after(key):
        viewing.press(key)
        viewing.settle()
        return viewing.screen()

    assert where(after("S"), 0) is not None
    viewing.drag((width / 2, 300), (x + 40, 300))
    assert where(viewing.screen(), 0) is None
    viewing.drag((x + 40, 300), (width / 2, 300))
    assert 127 < after("D")[y, x, 0] < 240
    red, green, blue = after("C")[y, x]
    assert green == blue != red
    side = after("V")
    left, right = side[:, : width // 2], side[:, width // 2 : width // 2 * 2]
    assert (left[400:] == right[400:])[:, 3:-3].all()
    viewing.viewport.navigator.go_to(*RED_AT[::-1], seconds=0)
    viewing.settle()
    assert where(viewing.screen(), 0)[0] == pytest.approx(width * 3 / 4, abs=3)


def test_heat_marks_the_change_and_steps_aside_for_a_flicker(analyst, tmp_path):
    def screen():
        return analyst.screen()[:, :-140]  # without the overview map

    analyst.open(marked(tmp_path))
    analyst.press("E")
    analyst.settle()
    assert where(screen(), 0) is None
    analyst.press("Down")
    analyst.settle()
    analyst.until(lambda: where(screen(), 0) is not None)
    assert where(screen(), 0) == pytest.approx(analyst.screen_of(*RED_AT), abs=30)
    zoom = analyst.viewport.camera.zoom(analyst.viewport.scene.terrain)
    red_side = np.sqrt((screen() == [255, 0, 0]).all(axis=2).sum())
    assert 7 * zoom - 4 < red_side <= 7 * zoom  # the outline covers only its rim
    analyst.until(lambda: where(screen(), 0) is None)


def test_bands_and_stretch_change_the_picture_and_never_the_scores(viewing):
    scores, before = viewing.session.project.all_cues().scores, viewing.screen()
    viewing.press("Ctrl+2")
    panel = viewing.context.bands.panel
    viewing.drag((150, 40), (250, 40), panel.histogram)
    viewing.settle()
    assert viewing.screen()[200:500, 200:500].mean() < 0.85 * before[200:500, 200:500].mean()
    panel.preset.activated.emit(panel.preset.findText("Colour infrared"))
    viewing.settle()
    assert where(viewing.screen(), 1) == pytest.approx(where(before, 0), abs=1)
    panel.preset.activated.emit(panel.preset.findData("NDVI"))
    viewing.settle()
    x, y = np.round(where(before, 0)).astype(int)
    assert viewing.screen()[y, x].argmax() == 2  # the ramp's low end
    assert (viewing.session.project.all_cues().scores == scores).all()


def test_coverage_tells_inspected_from_unseen_from_hidden(analyst, tmp_path):
    before, after = scenes.pair(600)
    after[:, 500:] = 0
    terrablink.detect(scenes.save(tmp_path, before, after, nodata=0), tmp_path / "p.blink").close()
    analyst.open(tmp_path / "p.blink")
    analyst.press("Down")
    display = analyst.context.display
    analyst.until(lambda: display.coverage.cells(display.survey.acquisitions[1].id))
    analyst.press("Home", "O")
    analyst.settle()
    inspected, unseen, hidden = (
        analyst.screen()[tuple(analyst.screen_of(*at).astype(int)[::-1])] for at in [(120, 190), (350, 350), (550, 350)]
    )
    assert inspected[1] > inspected[0] + 20
    assert unseen.max() < 135
    assert min(hidden[0], hidden[2]) > hidden[1] + 40


def test_a_pasted_position_is_flown_to_and_read_back(viewing):
    viewing.press("Ctrl+G")
    viewing.answer("somewhere")
    viewing.answer("18S 442005 4176395")
    viewing.settle()
    assert where(viewing.screen(), 0) == pytest.approx(np.array(viewing.viewport.camera.size) / 2, abs=1.5)
    assert viewing.context.review.evidence.strip.count() == 2
    assert list(viewing.context.review.evidence.plots.spectrum.lines[1].y) == [100, 100, 9000, 100]


def test_measuring(viewing):
    viewing.press("M")
    for corner in [(50, 50), (50, 150), (150, 150)]:
        viewing.click(viewing.screen_of(*corner))
    words = viewing.canvas.in_hand.caption().split()
    assert (float(words[1]), words[2], float(words[4]), words[5]) == (
        pytest.approx(2, rel=0.01),
        "km",
        pytest.approx(50, rel=0.02),
        "ha",
    )


def test_stretch_to_view_spreads_what_is_on_screen(viewing):
    def contrast():
        viewing.settle()
        return viewing.screen()[100:500, 100:600].std()

    viewing.viewport.navigator.go_to(230, 230, 24, seconds=0)
    before = contrast()
    viewing.press("A")
    assert contrast() > 1.2 * before
    viewing.press("Shift+A")
    assert contrast() == before


def test_ndwi_shows_water_in_blue_and_land_in_brown(analyst, tmp_path):
    land = np.broadcast_to(np.reshape((500, 700, 600, 4000), (4, 1, 1)), (4, 256, 256))
    analyst.open(*scenes.save(tmp_path, scenes.planted(land, (128, 128), (900, 1200, 500, 100), 40)))
    next(entry for entry in analyst.submenu("Bands").actions() if entry.text() == "NDWI (water)").trigger()
    analyst.settle()
    water, dry = (analyst.screen()[tuple(analyst.screen_of(*at).astype(int)[::-1])] for at in [(128, 128), (60, 60)])
    assert (water.argmax(), dry.argmax()) == (2, 0)


def test_the_readout_and_the_evidence_give_the_index_on_display(analyst, tmp_path):
    before = scenes.planted(scenes.ground(), RED_AT, (500, 500, 1000, 3000), 9)
    images = scenes.save(tmp_path, before, scenes.planted(before, RED_AT, (500, 500, 3000, 2000), 9))
    terrablink.detect(images, tmp_path / "p.blink").close()
    analyst.open(tmp_path / "p.blink")
    analyst.press("H")
    analyst.context.display.set(date=1, style=Style(index="NDVI"))
    analyst.settle()
    analyst.click(analyst.screen_of(*RED_AT))
    analyst.canvas.hovered.emit(np.array(RED_AT[::-1]) + 0.5)
    analyst.until(lambda: analyst.context.settled and "NDVI -0.200" in analyst.context.viewer.status_bar.values.text())
    assert analyst.context.review.evidence.plots.values.text() == "NDVI:  0.500 → -0.200"


def test_keys_zoom_flicker_and_set_the_speed(reviewing):
    reviewing.press("Esc", "Home")
    reviewing.settle()
    navigator, display = reviewing.viewport.navigator, reviewing.context.display
    distance, rate = navigator.destination.distance, display.shown.rate
    reviewing.press("+")
    assert navigator.destination.distance < 0.7 * distance
    reviewing.press("-", "F", "[")
    reviewing.choose("loop")
    assert navigator.destination.distance == pytest.approx(distance)
    assert (display.shown.mode, display.shown.rate, display.shown.loop) == ("flicker", rate / 2, False)
    reviewing.press("]")
    assert display.shown.rate == rate


def test_the_position_under_the_cursor_is_copied(reviewing):
    reviewing.canvas.hovered.emit(np.array([50.0, 50.0]))
    reviewing.press("Ctrl+Shift+C")
    assert QApplication.clipboard().text() == reviewing.context.viewer.status_bar.position.text() != ""
