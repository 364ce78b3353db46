"""The sky, the haze and the block's sides, in the pixels of rendered frames."""

from dataclasses import replace

import numpy as np
import pytest

from terrablink.imagery.grid import Grid
from terrablink.view.camera import Camera
from terrablink.view.quadtree import SIDE, select_tiles
from terrablink.view.renderer import Renderer
from terrablink.view.style import BACKGROUND
from terrablink.view.terrain import Terrain

GREEN = (20, 120, 20)
NORTH_UP = Grid("EPSG:32618", (10, 0, 440_000, 0, -10, 4_177_000), 400, 400)
SOUTH_UP = Grid("EPSG:32618", (10, 0, 440_000, 0, 10, 4_177_000), 400, 400)


@pytest.fixture(scope="module")
def render(backend):
    """Gives the RGB pixels of a green scene."""
    renderer = Renderer(backend)
    picture = np.full((SIDE, SIDE, 4), (*GREEN, 255), np.uint8)

    def render(camera, terrain):
        tiles = [(tile, picture, False) for tile in select_tiles(camera, terrain)]
        return renderer.render(camera, terrain, tiles)[..., 2::-1].astype(int)

    yield render
    renderer.close()


def colour_at(frame, camera, point):
    x, y = camera.project(np.array(point, float))[0].astype(int)
    return frame[y, x]


def test_a_level_view_has_only_the_imagery_and_the_background(render):
    terrain = Terrain(NORTH_UP)
    render(Camera.fit(terrain, (300, 200), tilt=70), terrain)
    beside = replace(Camera.fit(terrain, (300, 200)), target=(2500, 0, 0))
    assert set(map(tuple, render(beside, terrain).reshape(-1, 3).tolist())) == {GREEN, BACKGROUND}


@pytest.mark.parametrize("grid", [NORTH_UP, SOUTH_UP])
def test_a_tilted_view_has_blue_sky_far_haze_and_earthen_sides(render, grid):
    terrain = Terrain(grid)
    camera = Camera.fit(terrain, (600, 400), tilt=68)
    frame = render(camera, terrain)
    red, green, blue = frame[0, 300]
    assert 60 < red < green < blue
    assert tuple(colour_at(frame, camera, (0, -500, 0))) == GREEN
    assert colour_at(frame, camera, (0, 1900, 0))[2] > GREEN[2] + 10
    red, green, blue = colour_at(frame, camera, (0, -2000, -40))
    assert red > green > blue


def test_tilting_the_window_brings_the_sky_and_north_up_takes_it_away(reviewing):
    viewport = reviewing.viewport
    viewport.navigator.move(viewport.camera.turn(viewport.scene.terrain, 0, 70))
    reviewing.settle()
    red, _, blue = reviewing.screen()[2, 100]
    assert blue > max(red + 20, 150)
    reviewing.press("N")
    reviewing.until(lambda: viewport.camera.tilt == 0 and reviewing.context.settled)
    assert tuple(reviewing.screen()[2, 2]) == BACKGROUND
