"""What lies on a mask's pixels is checked against shapely's overlay of the same pixels as squares."""

import numpy as np
import pytest
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st

from terrablink.imagery.grid import Box, Grid
from terrablink.mapping.area.pixel_areas import PixelAreas
from terrablink.mapping.area.pixel_cover import PixelCover

BOX = Box(3, 2, 9, 10)
AREAS = PixelAreas(Grid.of(None, Affine.identity(), 12, 12), pixel_size_m=2)
coordinates = st.integers(-24, 128).map(lambda eighths: eighths / 8)
paths = st.lists(st.tuples(coordinates, coordinates), min_size=4, max_size=9, unique=True)
masks = st.integers(0, 999).map(lambda seed: np.random.default_rng(seed).random(BOX.shape) < 0.5)


def as_squares(mask):
    rows, cols = np.nonzero(mask)
    return shapely.union_all(shapely.box(cols + BOX.left, rows + BOX.top, cols + BOX.left + 1, rows + BOX.top + 1))


def measure(parts, mask):
    return PixelCover(np.array(parts, object), np.zeros(len(parts), int), BOX, AREAS).measure(mask)[0]


@given(paths, masks)
def test_a_polygons_area_on_a_mask_is_exact(corners, mask):
    speck = shapely.box(4.2, 5.2, 4.3, 5.4)
    shape = shapely.make_valid(shapely.Polygon(corners), method="structure", keep_collapsed=False) ^ speck
    expected = (shape & as_squares(mask)).area
    assert measure(shapely.get_parts(shape), mask) == pytest.approx([expected, 4 * expected], abs=1e-9)


@given(paths, masks)
def test_a_lines_length_on_a_mask_is_exact(corners, mask):
    corners = np.add(corners, (0.01, 0.03))  # off the pixels' edges, which shapely gives to both sides
    segments = shapely.linestrings(np.stack([corners[:-1], corners[1:]], axis=1))
    expected = shapely.length(shapely.intersection(segments, as_squares(mask))).sum()
    assert measure([shapely.LineString(corners)], mask) == pytest.approx([expected, 2 * expected], abs=1e-9)


@given(paths, masks)
def test_points_on_a_mask_are_counted(corners, mask):
    points = shapely.points(np.add(corners, 0.01))
    assert measure(points, mask)[0] == shapely.within(points, as_squares(mask)).sum()
