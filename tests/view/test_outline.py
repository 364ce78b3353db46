"""Outlines as lines: how true they are at each zoom, and what is left out."""

import numpy as np
import pytest
import shapely
from rasterio import features
from scipy import ndimage

from terrablink.imagery.grid import Grid
from terrablink.view.camera import Camera
from terrablink.view.outline import Outline, project_strokes
from terrablink.view.terrain import Terrain

GRID = Grid(None, (1, 0, 0, 0, 1, 0), 256, 256)


@pytest.fixture(scope="module")
def ragged():
    wet = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(256, 256)), 3) > 0
    parts = features.shapes(wet.astype(np.uint8), wet)
    return Outline(shapely.MultiPolygon([shapely.geometry.shape(part) for part, _ in parts]))


def lines_of(strokes):
    ends = np.flatnonzero(strokes.joined)
    return shapely.multilinestrings(np.stack([strokes.points[ends - 1], strokes.points[ends]], axis=1))


@pytest.mark.parametrize("zoom", [0.2, 0.7, 1.3, 4])
def test_lines_are_within_a_screen_pixel_of_the_outline(ragged, zoom):
    drawn = shapely.multilinestrings(ragged.simplify_rings(zoom))
    away_px = shapely.distance(shapely.points(shapely.get_coordinates(ragged.shape)[::7]), drawn) * zoom
    assert np.quantile(away_px, 0.99) < 1  # the rest belong to specks smaller than a screen pixel
    assert (shapely.get_num_coordinates(drawn) < shapely.get_num_coordinates(ragged.shape) / 2) == (zoom < 2)


def test_specks_can_be_drawn_at_every_zoom():
    specks = Outline(shapely.MultiPolygon([shapely.box(20 * side, 0, 21 * side, side) for side in range(1, 9)]))
    terrain = Terrain(GRID)
    camera = Camera.fit(terrain, (400, 300))
    counts = [len(specks.drape(camera, terrain, zoom).points) for zoom in np.geomspace(0.02, 2, 12)]
    assert counts == sorted(counts)
    assert (counts[0], counts[-1]) == (0, 8 * 5)


def test_culling_drops_only_what_is_out_of_view(ragged):
    terrain = Terrain(GRID)
    camera = Camera.fit(terrain, (400, 300)).look_at(terrain, 90, 120, 30)
    strokes = project_strokes([ragged.drape(camera, terrain, 10)], camera, terrain)
    whole = shapely.transform(ragged.shape.boundary, lambda points: camera.project(terrain.to_world(*points.T))[0])
    view = shapely.box(0.5, 0.5, 399.5, 299.5)
    assert (lines_of(strokes) & view).length == pytest.approx((whole & view).length)
    assert len(strokes.points) < shapely.get_num_coordinates(whole) / 2


@pytest.mark.parametrize(("tilt", "sides_seen"), [(0, 2), (70, 1)])
def test_a_ridge_hides_the_outline_behind_it(tilt, sides_seen):
    ridge = 40 * np.exp(-(((np.arange(66) * 4 - 128) / 16) ** 2))
    terrain = Terrain(GRID, np.tile(ridge[:, None], 66).astype(np.float32), 4)
    camera = Camera.fit(terrain, (400, 300), tilt)
    fields = [Outline(shapely.box(120, top, 136, top + 10)) for top in (85, 161)]
    seen = [len(project_strokes([field.drape(camera, terrain, 2)], camera, terrain).points) > 0 for field in fields]
    assert sum(seen) == sides_seen
