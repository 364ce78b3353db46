import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from terrablink.imagery.masks import CLEAR, CLOUD, NODATA
from terrablink.imagery.pixels import Pixels, cut_squares


@given(st.integers(1, 20), st.integers(0, 9), st.sampled_from([np.float32, np.uint8, bool]))
def test_squares_are_the_slices_at_their_corners(side, count, dtype):
    rng = np.random.default_rng(side)
    planes = rng.integers(0, 3, (3, 28, 33)).astype(dtype)[:, :25, :30]
    tops, lefts = rng.integers(0, 26 - side, count), rng.integers(0, 31 - side, count)
    squares = cut_squares(planes, tops, lefts, side)
    assert (squares.shape, squares.dtype) == ((3, count, side, side), dtype)
    for at, (top, left) in enumerate(zip(tops, lefts, strict=True)):
        assert np.array_equal(squares[:, at], planes[:, top : top + side, left : left + side])


def test_a_shrunk_square_is_the_mean_of_what_has_values_and_is_cloud_if_most_of_that_is():
    state = np.uint8([[CLEAR, NODATA, CLOUD, CLOUD, NODATA], [CLOUD, NODATA, CLOUD, CLEAR, NODATA]])
    values = np.float32([[[2, 0, 1, 2, 0], [4, 0, 3, 6, 0]]])
    small = Pixels(values, state).downsample(2)
    assert small.values.tolist() == [[[3, 3, 0]]]
    assert small.state.tolist() == [[CLEAR, CLOUD, NODATA]]
