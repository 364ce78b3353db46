"""Rings and outlines on the screen, against the planted shapes."""

import numpy as np
import pytest
import shapely

import scenes
import terrablink
from terrablink.ui.widgets.theme import ACCENT

LAKE, ISLAND = (40, 70, 220, 190), (100, 110, 140, 150)  # left, top, right, bottom


def selected_pixels(analyst, colour=None):
    """The screen positions that have the selected cue's colour, or another, apart from the overview map's."""
    positions = np.argwhere(abs(analyst.screen() - (colour or ACCENT.getRgb()[:3])).max(axis=2) < 30)[:, ::-1] + 0.5
    overview = analyst.canvas.decorations.overview.area
    return positions[[not overview.contains(x, y) for x, y in positions.tolist()]]


def on_screen(analyst, shape):
    return shapely.transform(shape, lambda points: analyst.screen_of(points[:, 1] - 0.5, points[:, 0] - 0.5))


def assert_surrounded(analyst, shape_px):
    """The line keeps off the shape, and follows all of its edge."""
    drawn, shape = shapely.points(selected_pixels(analyst)), on_screen(analyst, shape_px)
    distances = shapely.distance(drawn, shape)
    assert 3 < distances.min() < distances.max() < 25
    corners = shapely.points(shapely.get_coordinates(shape.boundary.segmentize(20)))
    assert shapely.distance(corners, shapely.multipoints(drawn)).max() < 50  # it rounds off the corners of a hole


@pytest.fixture
def flooded(analyst, tmp_path):
    """Grey ground, so that only an outline is blue."""
    before = np.repeat(scenes.ground(320)[1:2], 4, axis=0)
    lake = shapely.box(*LAKE) - shapely.box(*ISLAND)
    wet = shapely.contains_xy(lake, *np.indices((320, 320))[::-1] + 0.5)
    after = np.where(wet, 0.2 * before, before)
    terrablink.detect(scenes.save(tmp_path, before, scenes.later(after[:1]).repeat(4, 0)), tmp_path / "p.blink").close()
    analyst.open(tmp_path / "p.blink")
    return analyst


def test_a_project_opens_on_its_large_change_and_surrounds_all_of_it_with_its_hole(flooded):
    session = flooded.session
    assert (session.cue.large, session.position) == (True, 0)
    session.set_filter(ids=(session.selected,))  # other cues would be drawn over its outline
    measured = session.outlines.of(session.project, session.selected).shape
    assert not measured.intersects(shapely.box(*ISLAND).centroid)
    assert_surrounded(flooded, measured)


def test_a_large_change_is_framed_whole_in_half_a_tilted_view(flooded):
    flooded.press("V", "Esc")
    flooded.viewport.navigator.move(flooded.viewport.camera.turn(flooded.viewport.scene.terrain, 40, 50))
    flooded.press("Down")
    flooded.settle()
    assert flooded.viewport.camera.sees(shapely.get_coordinates(on_screen(flooded, shapely.box(*LAKE)))).all()


def test_a_drawn_box_keeps_its_size_and_corners_and_gets_a_marker_from_afar(reviewing):
    reviewing.press("R")
    reviewing.drag(reviewing.screen_of(84, 144), reviewing.screen_of(96, 156))
    reviewing.answer("patch")
    reviewing.until(lambda: reviewing.session.cue)
    session = reviewing.session
    session.project.edit_group("patch", colour="#ff00ff")
    session.set_filter(labelled=True)  # or the cues that are predicted to be patches would share its colour
    reviewing.settle()
    outline = session.outlines.of(session.project, session.selected)
    assert outline.area_px == pytest.approx(144, rel=0.2)
    edges = on_screen(reviewing, outline.shape).boundary
    assert shapely.distance(shapely.points(selected_pixels(reviewing, (255, 0, 255))), edges).max() < 2
    assert_surrounded(reviewing, outline.shape)
    reviewing.viewport.navigator.go_to(*outline.centre, 2500, seconds=0)
    offsets = selected_pixels(reviewing, (255, 0, 255)) - np.array(reviewing.viewport.camera.size) / 2
    assert np.count_nonzero(abs(np.hypot(*offsets.T) - 11) < 2) > 60


def test_a_ridge_hides_the_far_side_of_an_outline(flooded, tmp_path):
    ridge = 900 * np.exp(-(((np.indices((320, 320))[0] - 150) / 14) ** 2))
    flooded.open(tmp_path / "p.blink", dem=scenes.write(tmp_path / "dem.tif", ridge, "float32"))
    flooded.until(lambda: not flooded.viewport.scene.terrain.flat and flooded.context.settled)
    flooded.session.select(flooded.session.id_at(0))
    flooded.settle()

    def north_shore_shows():
        shore = flooded.screen_of(ISLAND[1] + 4, (ISLAND[0] + ISLAND[2]) / 2)
        return np.linalg.norm(selected_pixels(flooded) - shore, axis=1).min() < 6

    assert north_shore_shows()
    flooded.viewport.navigator.move(flooded.viewport.camera.turn(flooded.viewport.scene.terrain, 0, 55))
    flooded.settle()
    assert not north_shore_shows()
