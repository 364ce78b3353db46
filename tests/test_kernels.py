"""The compiled kernels against their definitions."""

import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from terrablink import kernels
from terrablink.change.detectors.gaussian import Joint
from terrablink.kernels import plain

pytestmark = pytest.mark.skipif(
    not (kernels.COMPILED or os.environ.get("TERRABLINK_TEST_COMPILED")), reason="The kernels were not compiled."
)
quick = settings(max_examples=40, deadline=None, derandomize=True)
seeds = st.integers(0, 2**16).map(np.random.default_rng)
sides = st.integers(1, 70)


def both(name, *arguments, shape, dtype=np.float32):
    results = [np.empty(shape, dtype) for _ in range(2)]
    for module, out in zip((kernels, plain), results, strict=True):
        getattr(module, name)(*arguments, out)
    return results


def ground(rng, *shape):
    """A view within a larger array, as a tile's planes often are."""
    return rng.uniform(0, 4000, [side + 3 for side in shape]).astype(np.float32)[tuple(slice(side) for side in shape)]


def test_they_are_compiled():
    assert kernels.ratio is not plain.ratio


@quick
@given(seeds, st.integers(1, 16), st.integers(1, 16), st.integers(0, 150), st.sampled_from([0, 1.5, 8]))
def test_ratio(rng, x_planes, y_planes, count, lift):
    planes = x_planes + y_planes
    joint = Joint.fit(ground(rng, planes, 500) + ground(rng, 1, 500), x_planes)
    weights = np.array([-7, -6, 9], np.float32)
    arguments = x_planes, lift, ground(rng, planes, count), joint.mean[:, 0], joint.whitening, weights
    np.testing.assert_allclose(*both("ratio", *arguments, shape=count), rtol=1e-4, atol=2e-3 if lift == 0 else 2e-4)


def test_logarithm_over_the_whole_range_of_floats():
    values = np.r_[np.geomspace(1e-30, 1e30, 100_001), -1, 0].astype(np.float32)
    np.testing.assert_allclose(*both("logarithm", 0, 1e-32, values, shape=len(values)), rtol=3e-7, atol=1e-6)
    assert not np.isfinite(both("logarithm", 0, 1, np.array([np.nan, np.inf], np.float32), shape=2)).any()


@quick
@given(seeds, sides, sides)
def test_less_enlarged_and_cell_variance(rng, rows, cols):
    plane, half = ground(rng, 2 * rows, 2 * cols), ground(rng, rows, cols)
    found, expected = both("less_enlarged", plane, half, shape=plane.shape)
    np.testing.assert_allclose(found, expected, atol=2e-3)
    np.testing.assert_allclose(*both("cell_variance", plane, shape=half.shape), rtol=1e-4)
    kernels.less_enlarged(plane, half, plane)
    np.testing.assert_array_equal(plane, found)


@quick
@given(seeds, sides, st.integers(1, 1100), st.booleans(), st.sampled_from([np.float32, np.uint16]))
def test_shift(rng, rows, cols, varies, dtype):
    values = ground(rng, 2, rows + 6, cols + 6).astype(dtype, copy=False)
    wander = rng.random((2, rows, cols)).cumsum(axis=2) / cols if varies else rng.random((2, 1, 1))
    across, down = (32 + 95 * wander).astype(np.int32)
    np.testing.assert_allclose(*both("shift", values, across, down, shape=(2, rows, cols)), atol=0.02)


@quick
@given(seeds, st.integers(1, 20), st.integers(0, 9), st.sampled_from([np.float32, np.uint8, bool]))
def test_squares(rng, side, count, dtype):
    values = (ground(rng, 3, 25, 30) % 3 // 1).astype(dtype)
    corners = rng.integers(0, 26 - side, count), rng.integers(0, 31 - side, count)
    np.testing.assert_array_equal(*both("squares", values, *corners, shape=(3, count, side, side), dtype=dtype))


@quick
@given(seeds, st.integers(2, 40))
def test_flood_also_on_plateaus(rng, levels):
    score = (np.ceil(levels * rng.random((30, 30)) ** 3) * 3 / levels).astype(np.float32)
    rows, cols = rng.integers(4, 26, (2, 50))
    results = []
    for module in (kernels, plain):
        regions, highest = np.zeros((50, 9, 9), bool), np.empty(50, bool)
        module.flood(0.5, 2, score, rows, cols, regions, highest)
        results.append((highest.tolist(), regions[highest | (score[rows, cols] >= 2)].tolist()))
    assert results[0] == results[1]


PLANE = np.zeros((8, 8), np.float32)
ONE = np.ones(1, np.int64)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("logarithm", (0, 1, PLANE[0], PLANE[1, :7])),
        ("logarithm", (0, 1, PLANE[:, 0], PLANE[1])),
        ("logarithm", (0, 1, np.zeros(8), PLANE[1])),
        ("cell_variance", (PLANE[:7], PLANE[:4, :4])),
        ("less_enlarged", (PLANE, PLANE, PLANE)),
        ("squares", (PLANE[None], 6 * ONE, ONE, np.zeros((1, 1, 3, 3), np.float32))),
        ("squares", (PLANE[None], ONE, -ONE, np.zeros((1, 1, 3, 3), np.float32))),
        ("shift", (PLANE[None], *np.full((2, 1, 1), 64, np.int32), np.zeros((1, 5, 5), np.float32))),
        ("flood", (0.5, 2, PLANE, ONE, ONE, np.zeros((1, 5, 5), bool), np.zeros(1, bool))),
    ],
)
def test_arrays_that_do_not_fit_are_refused_and_not_overrun(name, arguments):
    with pytest.raises(ValueError, match="do not fit"):
        getattr(kernels, name)(*arguments)
