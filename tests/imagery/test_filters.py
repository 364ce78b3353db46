import warnings

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from terrablink.imagery import filters
from terrablink.imagery.grid import Box

RNG = np.random.default_rng(0)
PLANE = ndimage.gaussian_filter(RNG.normal(size=(96, 128)), 2).astype(np.float32)
MASK = PLANE > 0.1


@pytest.mark.parametrize("sigma", [0.1, 1, 3, 6, 12])
def test_a_wide_blur_is_close_to_a_gaussian(sigma):
    exact = ndimage.gaussian_filter(PLANE, sigma, mode="mirror")
    inner = np.s_[32:-32, 32:-32]
    assert filters.blur_wide(PLANE, sigma)[inner] == pytest.approx(exact[inner], abs=0.1 * float(exact.std()))


def test_nothing_leaks_out_of_masked_pixels():
    planes = np.where(MASK, np.nan, 7)[None]
    assert filters.blur_masked(planes, ~MASK, 2)[0][~MASK] == pytest.approx(7, rel=1e-4)


def test_a_fill_keeps_valid_pixels_and_tends_to_the_prior_far_from_them():
    valid = np.tile(np.arange(128) < 40, (96, 1))
    (filled,) = filters.fill_masked(PLANE[None] + 5, valid, 3, prior=np.array([-2.0]))
    assert np.array_equal(filled[valid], PLANE[valid] + 5)
    assert filled[:, 40] == pytest.approx(5, abs=0.5)
    assert filled[:, 60:] == pytest.approx(-2)


@pytest.mark.parametrize("radius", [0, 1, 4])
def test_morphology_is_scipys(radius):
    square = np.ones((2 * radius + 1,) * 2)
    assert np.array_equal(filters.dilate(MASK, radius), ndimage.binary_dilation(MASK, square))
    assert np.array_equal(filters.erode(MASK, radius), ndimage.binary_erosion(MASK, square, border_value=1))


@given(st.integers(1, 30), st.floats(0, 1))
def test_the_median_through_time_is_numpys(dates, masked_share):
    rng = np.random.default_rng(dates)
    series = np.where(rng.random((dates, 2, 50)) < masked_share, np.nan, rng.normal(size=(dates, 2, 50)))
    with warnings.catch_warnings(action="ignore"):  # of pixels that are masked throughout
        expected = np.nanmedian(series, axis=0)
    assert filters.median_through_time(series) == pytest.approx(expected, nan_ok=True)


@given(st.lists(st.tuples(st.integers(-400, 400), st.integers(-400, 400)), min_size=1), st.integers(1, 7))
def test_the_box_around_a_shape_is_the_least_that_holds_its_points(quarter_pixels, cell_px):
    points = np.divide(quarter_pixels, 4)
    cols, rows = np.floor(points / cell_px).T
    expected = Box(rows.min(), cols.min(), rows.max() + 1, cols.max() + 1)
    assert Box.around(shapely.multipoints(points), cell_px) == expected
    assert Box.around(shapely.multipoints(points)).coarsen(cell_px) == expected
