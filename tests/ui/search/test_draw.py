"""The Draw tool, on simulated imagery: which group and dates its findings get, and what the map makes of them."""

import shutil

import numpy as np
import pytest
import shapely
from PySide6.QtCore import Qt

import scenes
import terrablink
from terrablink.imagery import vectors
from terrablink.imagery.grid import Box


def open_whole(analyst, path):
    analyst.open(path)
    analyst.press("Esc", "Home")
    analyst.settle()


def draw(analyst, top, left, side):
    """A square, closed by a click on its first corner. Gives the finding's id."""
    project = analyst.session.project
    count = len(project.labels())
    for down, right in ((0, 0), (0, 1), (1, 1), (1, 0), (0, 0)):
        analyst.click(analyst.screen_of(top + down * side - 0.5, left + right * side - 0.5))
    analyst.until(lambda: len(project.labels()) > count and analyst.context.settled)
    return analyst.session.selected


def test_it_stays_in_hand_and_draws_in_the_group_that_is_being_worked_on(analyst, taught_village, tmp_path):
    open_whole(analyst, shutil.copytree(taught_village, tmp_path / "village.blink"))
    session, camera = analyst.session, analyst.viewport.camera
    analyst.press("Y")
    assert "roof" in analyst.canvas.in_hand.caption()
    first = draw(analyst, 100, 100, 12)
    drawn_px = vectors.to_pixels(session.project.outline(first), None, session.site.survey.grid)
    assert shapely.hausdorff_distance(drawn_px, shapely.box(100, 100, 112, 112)) < 0.5
    session.act(lambda project: project.label(first, "shed"))
    second = draw(analyst, 130, 100, 12)
    analyst.context.map.active_group.choose("roof")
    third = draw(analyst, 160, 100, 12)
    assert session.project.labels() == {first: "shed", second: "shed", third: "roof"}
    analyst.press("2")
    assert (session.selected, session.project.labels()[third]) == (third, "shed")
    assert (analyst.canvas.tool, analyst.viewport.navigator.destination, analyst.dialogs()) == ("draw", camera, [])


def test_corners_are_taken_back_one_by_one_or_all_at_once(reviewing):
    reviewing.press("Shift+I")
    tool = reviewing.canvas.in_hand
    for x in (200, 240, 280):
        reviewing.click((x, 200))
    reviewing.click((300, 300), button=Qt.MouseButton.RightButton)
    assert len(tool.vertices) == 2
    reviewing.press("Return", "Ctrl+Z")
    assert len(tool.vertices) == 1
    reviewing.press("Esc")
    assert (tool.vertices, reviewing.canvas.tool, reviewing.dialogs()) == ([], "draw", [])
    reviewing.press("Esc")
    assert reviewing.canvas.tool is None


def test_a_flood_that_is_drawn_on_a_later_date_of_a_series_has_its_own_dates(analyst, tmp_path):
    dry = scenes.ground(96)
    wet = scenes.planted(dry, (40, 40), scenes.WATER, 40)
    terrablink.detect(scenes.summers(tmp_path, dry, dry, wet, wet, dry, dry), tmp_path / "p.blink").close()
    open_whole(analyst, tmp_path / "p.blink")
    analyst.context.map.active_group.choose("flood")
    analyst.context.display.go_to(3)
    analyst.press("Shift+I")
    drawn = draw(analyst, 18, 18, 44)
    (flood,) = analyst.session.project.objects()
    assert (flood.id, flood.first_present.year, flood.last_present.year) == (drawn, 2022, 2023)
    by_year = {row.part: row.area_px for row in analyst.session.project.maps().totals("year").rows if row.area_px}
    assert by_year == pytest.approx({"2022": 44**2}, rel=0.02)


def test_under_suspected_cloud_all_of_it_is_mapped(analyst, tmp_path):
    before, after = scenes.pair()
    cover = np.clip(1.6 - np.hypot(*(np.indices((256, 256)) - np.reshape((70, 180), (2, 1, 1)))) / 16, 0, 1)
    terrablink.detect(scenes.save(tmp_path, before, after + cover * (7000 - after)), tmp_path / "p.blink").close()
    open_whole(analyst, tmp_path / "p.blink")
    analyst.context.map.active_group.choose("snow")
    analyst.press("Y")
    project = analyst.session.project
    assert any(cue.suspected for cue in project.queue())
    draw(analyst, 30, 140, 80)
    assert (analyst.session.maps.read(0, Box(31, 141, 109, 219)).group == 1).all()
