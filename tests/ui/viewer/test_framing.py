"""What is marked on the imagery, and how each cue is framed, on a simulated pair with changes along its edges."""

import shutil

import numpy as np
import pytest
import shapely
from PySide6.QtCore import QPoint
from PySide6.QtTest import QTest

import scenes
import terrablink
from terrablink.ui.widgets.theme import TEXT
from terrablink.view.outline import Outline
from terrablink.view.style import BACKGROUND

SIZE = 384
MIDDLE, SPECK, WIDE, CORNER, TOP, LEFT = (190, 190), (280, 120), (110, 270), (370, 370), (22, 150), (200, 22)
SIDES = {MIDDLE: 7, SPECK: 3, WIDE: 30, CORNER: 9, TOP: 7, LEFT: 7} | {(300, col): 5 for col in range(170, 330, 30)}


@pytest.fixture(scope="module")
def detected(tmp_path_factory):
    folder, after = tmp_path_factory.mktemp("edges"), scenes.ground(SIZE)
    for place, side in SIDES.items():
        after = scenes.planted(after, place, side=side)
    terrablink.detect(scenes.save(folder, scenes.ground(SIZE), scenes.later(after)), folder / "p.blink").close()
    return folder / "p.blink"


@pytest.fixture
def opened(analyst, detected, tmp_path):
    analyst.open(shutil.copytree(detected, tmp_path / "p.blink"))
    analyst.press("Esc", "Home")
    analyst.settle()
    return analyst


def find_cue(analyst, place):
    project = analyst.session.project
    return next(cue.id for cue in project.queue() if project.outline(cue.id).contains(shapely.Point(scenes.xy(place))))


def show(analyst, place):
    analyst.session.select(find_cue(analyst, place), 0)
    if analyst.viewport.display.shown.mode == "flicker":
        analyst.viewport.display.pause()
    analyst.settle()
    return analyst.viewport.camera.zoom(analyst.viewport.scene.terrain)


def mask_painted(analyst):
    """The pixels that differ from the bare imagery."""
    painted = analyst.screen()
    analyst.press("H")
    analyst.settle()
    bare = analyst.screen()
    analyst.press("H")
    analyst.settle()
    return abs(painted - bare).max(axis=2) > 8


def crop(analyst, pixels, place, reach_px):
    (left, top), (right, bottom) = (analyst.screen_of(*np.add(place, by)).clip(0) for by in (-reach_px, reach_px))
    return pixels[int(top) : int(bottom), int(left) : int(right)]


def list_ringed(analyst):
    painted = mask_painted(analyst)
    inland = (place for place in SIDES if place != TOP)  # which lies under the date
    return {place for place in inland if crop(analyst, painted, place, SIDES[place] / 2 + 9).any()}


def test_few_cues_are_marked_until_the_cursor_or_the_lasso_asks_for_more(opened):
    ringed = list_ringed(opened)
    assert 0 < len(ringed) <= 6
    painted = mask_painted(opened)
    assert not any(crop(opened, painted, place, SIDES[place] / 2).any() for place in ringed)
    unmarked = min(SIDES.keys() - ringed - {TOP, CORNER, LEFT})
    QTest.mouseMove(opened.canvas, QPoint(*opened.screen_of(*unmarked).astype(int).tolist()))
    assert list_ringed(opened) == ringed | {unmarked}
    opened.press("Shift+L")
    assert list_ringed(opened) == SIDES.keys() - {TOP}
    opened.press("Esc")
    opened.click(opened.screen_of(*unmarked))
    assert opened.session.selected == find_cue(opened, unmarked)


def test_the_selected_cue_is_ringed_and_left_bare_until_it_is_edited(opened):
    show(opened, MIDDLE)
    painted = mask_painted(opened)
    assert not crop(opened, painted, MIDDLE, 4).any()
    assert crop(opened, painted, MIDDLE, 10).sum() > 400
    opened.press("Shift+D")
    assert crop(opened, mask_painted(opened), MIDDLE, 4.5).any()


def test_an_ignored_cue_loses_its_ring_and_a_finding_keeps_one_in_the_whole_scene(opened):
    ignored, found = sorted(list_ringed(opened) - {CORNER})[:2]
    for place, key in ((ignored, "X"), (found, "I")):
        show(opened, place)
        opened.press(key)
    opened.press("Esc", "Home")
    opened.settle()
    assert list_ringed(opened) & {ignored, found} == {found}


def test_the_zoom_holds_from_cue_to_cue_and_follows_the_analyst(opened):
    usual = show(opened, MIDDLE)
    assert [show(opened, place) for place in (SPECK, WIDE, CORNER)] == pytest.approx([usual] * 3)
    for _ in range(4):
        opened.press("+")
    opened.settle()
    nearer = opened.viewport.camera.zoom(opened.viewport.scene.terrain)
    assert show(opened, MIDDLE) == pytest.approx(nearer)
    assert usual < show(opened, WIDE) < nearer  # which would not fit
    assert show(opened, SPECK) == pytest.approx(nearer)
    opened.viewport.navigator.zoom_at(0.4 * usual / nearer, 100, 100)
    assert show(opened, WIDE) == pytest.approx(0.4 * usual)
    assert show(opened, SPECK) > 0.5 * usual  # which would be too small
    opened.viewport.navigator.zoom_at(0.1, 100, 100)
    assert show(opened, MIDDLE) == pytest.approx(usual)  # that was only a look round


@pytest.mark.parametrize(("tilt", "keys"), [(0, ""), (30, ""), (0, "V")])
def test_the_view_is_full_at_an_edge_and_was_fetched_ahead(opened, tilt, keys):
    viewport = opened.viewport
    opened.press(*keys)
    viewport.navigator.move(viewport.camera.turn(viewport.scene.terrain, 0, tilt))
    for place in (CORNER, TOP, LEFT):
        outline = opened.session.outlines.of(opened.session.project, find_cue(opened, place))
        foreseen = viewport.navigator.camera_for(viewport.scene.terrain, outline)
        show(opened, place)
        assert viewport.camera == foreseen
        assert viewport.camera.sees(opened.screen_of(*place))
        opened.press("H")
        opened.settle()
        is_black = (opened.screen() == BACKGROUND).all(axis=2)
        assert is_black.mean() < (0.05 if tilt and place == CORNER else 0.005)  # a wedge is left above a near corner
        assert is_black[-1].mean() < 0.1
        opened.press("H")


def test_a_cue_at_an_edge_stays_in_a_full_view_when_the_pane_changes(opened):
    show(opened, LEFT)
    opened.press("H")
    for key in ("V", "V", "B"):
        opened.press(key)
        opened.until(lambda: opened.context.settled and opened.viewport.camera.size[1] == opened.canvas.height())
        assert opened.viewport.camera.sees(opened.viewport.camera.project(world_of(opened, LEFT))[0])
        assert (opened.screen() == BACKGROUND).all(axis=2).mean() < 0.005


def world_of(analyst, place):
    return analyst.viewport.scene.terrain.to_world(*place[::-1])


def test_the_overview_map_fades_over_a_cue_in_its_corner(opened):
    show(opened, CORNER)
    opened.screen()  # it is painted where it was in the frame before
    assert opened.canvas.decorations.overview.area.contains(*opened.screen_of(*CORNER))
    seen = crop(opened, opened.screen(), CORNER, 3)
    opened.press("H")
    opened.settle()
    assert abs(seen - crop(opened, opened.screen(), CORNER, 3)).mean() < 50


def test_the_overview_map_follows_the_view_into_and_out_of_a_difference(opened):
    def read_overview():
        opened.settle()
        screen, area = opened.screen(), opened.canvas.decorations.overview.area.toRect()
        return screen[area.top() : area.bottom(), area.left() : area.right()].mean()

    show(opened, MIDDLE)
    natural = read_overview()
    opened.press("Shift+V")
    assert read_overview() > natural + 40
    opened.press("Shift+V")
    assert read_overview() == pytest.approx(natural, abs=15)


def test_the_dates_step_aside_for_a_cue_under_them(opened):
    show(opened, TOP)
    navigator, terrain = opened.viewport.navigator, opened.viewport.scene.terrain
    cue = terrain.to_world(TOP[1] + 0.5, TOP[0] + 0.5)
    navigator.go_to(TOP[1], TOP[0], span_px=300, seconds=0)
    navigator.move(navigator.camera.drag(terrain, cue, opened.canvas.width() / 2, 24))
    opened.settle()
    opened.screen()  # they are placed by their size in the frame before
    is_text = (abs(opened.screen()[14:36] - TEXT.getRgb()[:3]) < 12).all(axis=2)
    middle = opened.canvas.width() // 2
    assert is_text[:, :middle].sum() > 50
    assert not is_text[:, middle - 5 : middle + 100].any()


def test_a_tiny_scene_fills_the_view(analyst, tmp_path):
    terrablink.detect(scenes.save(tmp_path, *scenes.pair(80, at=(20, 60))), tmp_path / "p.blink").close()
    analyst.open(tmp_path / "p.blink")
    assert analyst.screen_of(79.5, 0)[1] - analyst.screen_of(-0.5, 0)[1] == pytest.approx(analyst.canvas.height())
    analyst.press("Down", "H")
    analyst.settle()
    assert (analyst.screen() == BACKGROUND).all(axis=2).mean() < 0.005
    terrain = analyst.viewport.scene.terrain
    whole = analyst.viewport.navigator.camera_for(terrain, Outline(shapely.box(0, 0, 80, 78)))
    assert 80 * whole.zoom(terrain) == pytest.approx(analyst.canvas.height())
