"""An outline's list of vertices, on random polygons with a hole and a second part."""

import numpy as np
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st

from terrablink.imagery import vectors
from terrablink.imagery.grid import Grid
from terrablink.ui.editing.vertices import Vertices

GRID = Grid.of("EPSG:4326", Affine(3e-6, 1e-7, 179.99998, 0, -2e-6, -17.1), 64, 64)
pixels = st.tuples(st.integers(0, 600), st.integers(0, 600)).map(lambda tenths: np.divide(tenths, 10))


@st.composite
def outlines(draw):
    radii = np.array(draw(st.lists(st.integers(10, 20), min_size=4, max_size=12)))
    angles = np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    star = shapely.Polygon(25 + radii[:, None] * np.c_[np.cos(angles), np.sin(angles)])
    return vectors.to_map((star - shapely.box(23, 23, 27, 27)) | shapely.box(50, 50, 55, 55), GRID)


def corners(shape):
    return set(map(tuple, shapely.get_coordinates(shape).tolist()))


@given(outlines(), st.data())
def test_a_vertex_that_is_added_moved_and_deleted_leaves_no_trace(outline, data):
    vertices = Vertices.of(outline, GRID)
    edge = data.draw(st.integers(0, len(vertices.xy) - 1))
    added, new = vertices.insert(edge, 0.3), np.array([edge + 1])
    moved = added.move(new, added.pixels[edge + 1], target := data.draw(pixels))
    assert np.allclose(moved.pixels[edge + 1], target, atol=1e-6)
    assert moved.valid_shape is None or moved.valid_shape.is_valid
    assert moved.delete(new).shape == outline


@given(outlines(), st.data())
def test_deleting_keeps_only_whole_rings_and_no_hole_without_its_shell(outline, data):
    vertices = Vertices.of(outline, GRID)
    chosen = np.array(data.draw(st.lists(st.integers(0, len(vertices.xy) - 1), min_size=1, unique=True)))
    rest = vertices.delete(chosen)
    if len(rest.xy):
        shells = shapely.get_exterior_ring(shapely.get_parts(outline))
        assert corners(shapely.get_exterior_ring(shapely.get_parts(rest.shape))) <= corners(shells)
        assert not corners(rest.shape) & set(map(tuple, vertices.xy[chosen].tolist()))


@given(outlines(), st.data())
def test_redrawing_changes_one_ring_and_repeats_no_vertex(outline, data):
    vertices = Vertices.of(outline, GRID)
    edge = data.draw(st.integers(0, len(vertices.xy) - 1))
    path_px = np.array([vertices.pixels[edge], data.draw(pixels) + 0.03, data.draw(pixels)])
    redrawn, ring = vertices.redraw(edge, 0, path_px), vertices.ring_of[edge]
    assert np.array_equal(redrawn.xy[redrawn.ring_of != ring], vertices.xy[vertices.ring_of != ring])
    assert redrawn.valid_shape is None or redrawn.valid_shape.is_valid
    assert (redrawn.xy != redrawn.xy[redrawn.following]).any(axis=1).all()
