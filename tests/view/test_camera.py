import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scenes
from terrablink.imagery.grid import Grid
from terrablink.view.camera import Camera
from terrablink.view.quadtree import select_tiles
from terrablink.view.terrain import Terrain

ROWS, COLS = np.indices((252, 252))
HILLS = Terrain(
    Grid.of(scenes.UTM["crs"], scenes.UTM["transform"], 2000, 2000), 400 * np.sin(ROWS / 15) * np.cos(COLS / 11), 8
)
POINTS = st.tuples(st.floats(100, 700), st.floats(150, 500))


@st.composite
def cameras(draw):
    place = draw(st.floats(500, 1500)), draw(st.floats(500, 1500)), draw(st.floats(200, 900))
    return Camera((0, 0, 0), 1, draw(st.floats(0, 360)), draw(st.floats(0, 45))).look_at(HILLS, *place)


@given(st.floats(5, 1995), st.floats(5, 1995), st.floats(0, 360), st.floats(0, 70), st.booleans())
def test_sliding_onto_the_scene_keeps_the_zoom_and_the_cue_in_view(col, row, heading, tilt, flat):
    terrain = Terrain(HILLS.grid) if flat else HILLS
    corners = np.array([[col - 4, row - 4], [col + 4, row + 4]])
    centred = Camera((0, 0, 0), 1, heading, tilt).look_at(terrain, col, row, 400).back_off(terrain, corners)
    slid = centred.slide_onto_scene(terrain, corners)
    assert (slid.distance, slid.heading, slid.tilt) == (centred.distance, heading, tilt)
    if slid.target[2] == centred.target[2]:  # otherwise a hill has lifted it
        assert slid.sees(slid.project(terrain.to_world(*corners.T))[0], margin=1).all()


@given(cameras(), POINTS)
def test_a_pick_lies_on_the_ground_under_the_cursor(camera, point):
    ground = camera.pick(HILLS, *point)
    assert camera.project(ground)[0] == pytest.approx(point, abs=1e-3)
    assert ground[2] == pytest.approx(HILLS.drop_to_ground(ground)[2], abs=0.2)


@given(cameras(), POINTS, POINTS)
def test_a_drag_keeps_the_ground_under_the_cursor(camera, start, end):
    grabbed = camera.pick(HILLS, *start)
    moved = camera.drag(HILLS, grabbed, *end)
    at_the_rim = (abs(np.array(moved.target[:2])) > HILLS.extent / 2).any()
    assert at_the_rim or moved.project(grabbed)[0] == pytest.approx(end, abs=0.01)


@given(cameras(), POINTS, st.floats(0.5, 2))
def test_the_wheel_zooms_to_the_cursor(camera, point, factor):
    ground = camera.pick(HILLS, *point)
    screen, depth = camera.zoom_by(HILLS, factor, *point).project(ground)
    assert screen == pytest.approx(point, abs=0.01)
    assert depth == pytest.approx(camera.project(ground)[1] / factor)


@given(cameras(), st.lists(st.tuples(st.sampled_from(["zoom", "turn", "drag"]), POINTS), max_size=12))
def test_the_camera_never_goes_under_the_ground(camera, moves):
    steep = HILLS.exaggerate(5)
    camera = camera.lift_above(steep)
    for move, point in moves:
        if move == "zoom":
            camera = camera.zoom_by(steep, 6, *point)
        elif move == "turn":
            camera = camera.turn(steep, point[0], 60)
        elif (grabbed := camera.pick(steep, 400, 500)) is not None:
            camera = camera.drag(steep, grabbed, *point)
        assert camera.eye[2] > steep.drop_to_ground(camera.eye)[2]


@given(cameras(), POINTS)
def test_exactly_one_tile_covers_whatever_is_in_view(camera, point):
    col, row = HILLS.to_pixel(camera.pick(HILLS, *point))
    covering = [t for t in select_tiles(camera, HILLS) if (row // t.span_px, col // t.span_px) == (t.row, t.col)]
    assert len(covering) == 1 or not (min(col, row) >= 0 and max(col, row) < 2000)


def test_tiles_sharpen_as_the_camera_comes_closer():
    far = Camera.fit(HILLS, (800, 600))
    levels = [
        min(tile.level for tile in select_tiles(far.look_at(HILLS, 1000, 1000, span), HILLS))
        for span in (4000, 1000, 300)
    ]
    assert levels == [3, 1, 0]
