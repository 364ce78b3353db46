"""Outlines of simulated shapes, drawn on pixels and cleaned again."""

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from shapely import affinity

from terrablink.imagery.grid import Box
from terrablink.imagery.polygons import trace_mask
from terrablink.mapping.map_tiles import rasterize_mask
from terrablink.mapping.objects.squaring import clean_outline, square_outline

BUILT = {
    "rectangle": (shapely.box(0, 0, 40, 25), 4),
    "L": (shapely.box(0, 0, 40, 15) | shapely.box(0, 0, 15, 40), 6),
    "T": (shapely.box(0, 0, 40, 12) | shapely.box(14, 0, 26, 36), 8),
    "courtyard": (shapely.box(0, 0, 60, 50) - shapely.box(20, 15, 40, 35), 4),
}


def place(shape, degrees):
    turned = affinity.rotate(shape, degrees)
    return affinity.translate(turned, 50.3 - turned.centroid.x, 50.2 - turned.centroid.y)


def staircase(shape):
    return trace_mask(rasterize_mask(shape, Box(0, 0, 100, 100)), (0, 0))


def overlap(one, other):
    return (one & other).area / (one | other).area


def has_right_angles(shape):
    for ring in shapely.get_rings(shapely.get_parts(shape)):
        walls = np.diff(shapely.get_coordinates(ring) @ (1, 1j))
        if not np.allclose(np.sin(2 * np.angle(walls / walls[0])), 0, atol=1e-6):
            return False
    return True


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sampled_from(list(BUILT)), st.floats(0, 180))
def test_a_built_thing_gets_its_own_corners_at_any_angle(name, degrees):
    shape, corners = BUILT[name]
    true = place(shape, degrees)
    cleaned = clean_outline(staircase(true))
    assert (len(cleaned.exterior.coords) - 1, len(cleaned.interiors)) == (corners, len(shape.interiors))
    assert has_right_angles(cleaned)
    assert overlap(cleaned, true) > 0.88


@pytest.mark.parametrize("shape", [shapely.Point(0, 0).buffer(radius) for radius in (6, 20)])
def test_a_round_thing_is_not_squared_unless_asked(shape):
    true = place(shape, 0)
    cleaned = clean_outline(staircase(true))
    assert overlap(cleaned, true) > 0.92
    assert not has_right_angles(cleaned)
    assert has_right_angles(square_outline(true))


@settings(max_examples=100, deadline=None, derandomize=True)
@given(arrays(bool, st.tuples(st.integers(1, 9), st.integers(1, 9))).filter(np.any), st.integers(1, 6))
def test_any_mask_gives_a_valid_outline_with_some_area(mask, step_px):
    traced = trace_mask(mask, (3, 4), step_px)
    squared = square_outline(traced)
    assert all(outline.is_valid and outline.area > 0 for outline in (squared, clean_outline(traced)))
    assert has_right_angles(squared)
