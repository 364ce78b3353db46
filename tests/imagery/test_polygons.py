import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from terrablink.imagery import polygons
from terrablink.imagery.grid import Box


@given(st.integers(0, 999), st.integers(1, 25), st.integers(1, 25), st.floats(0.02, 0.95), st.integers(1, 3))
def test_an_outline_is_valid_and_is_the_union_of_its_pixels(seed, rows, cols, share, step):
    rng = np.random.default_rng(seed)
    masks, corners = rng.random((3, rows, cols)) < share, rng.integers(-50, 50, (3, 2))
    masks[range(3), rng.integers(rows, size=3), rng.integers(cols, size=3)] = True
    for mask, corner, outline in zip(masks, corners, polygons.trace_masks(masks, corners, step), strict=True):
        left, top = (corner + step * np.argwhere(mask)[:, ::-1]).T
        assert outline.is_valid
        assert outline.equals(shapely.union_all(shapely.box(left, top, left + step, top + step)))


def test_one_part_is_a_plain_polygon_and_no_part_an_empty_one():
    mask = np.zeros((4, 6), bool)
    assert polygons.trace_mask(mask, (10, 20)).is_empty
    assert not len(polygons.trace_masks(mask[None][:0], np.empty((0, 2), int)))
    mask[1:3, 2:5] = True
    outline = polygons.trace_mask(mask, (10, 20), step_px=2)
    assert (outline.geom_type, outline.bounds) == ("Polygon", (14, 22, 20, 26))


@given(arrays(bool, (3, 8, 9)), st.integers(-3, 6), st.integers(-3, 6), st.sampled_from([[0], [1, 2], [0, 1, 2]]))
def test_stencils_give_back_the_masks_in_any_box(masks, top, left, chosen):
    masks[:, 0, 0] = True
    outlines = polygons.trace_masks(masks, np.zeros((3, 2), int))
    outlines[1] = shapely.reverse(outlines[1])
    box = Box(top, left, top + 7, left + 6)
    expected = np.pad(masks[chosen].any(axis=0), 5)[box.move(5, 5).slices_in(Box(0, 0, 18, 19))]
    assert np.array_equal(polygons.OutlineRasteriser(outlines).rasterise(chosen, box), expected)


@given(st.floats(1, 50), st.floats(1, 50), st.floats(0, 180))
def test_elongation_is_that_of_a_rectangles_closed_form(length, width, degrees):
    shape = shapely.affinity.rotate(shapely.box(900, 900, 900 + length, 900 + width), degrees)
    expected = abs(length**2 - width**2) / (length**2 + width**2)
    assert polygons.measure_elongations(np.array([shape]))[0] == pytest.approx(expected, abs=1e-6)
