"""The compiled kernels against their definitions."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from terrablink import kernels
from terrablink.change.channels import Channels
from terrablink.change.detectors import multiview
from terrablink.change.detectors.gaussian import Joint
from terrablink.change.detectors.scoring import FittedDetector, fit_detector
from terrablink.change.pair import Pair, Radiometry
from terrablink.imagery.pixels import Pixels
from terrablink.kernels import plain, plain_cutting, plain_outlines, plain_resampling, plain_sums

pytestmark = pytest.mark.skipif(
    not (kernels.COMPILED or os.environ.get("TERRABLINK_TEST_COMPILED")), reason="The kernels were not compiled."
)
quick = settings(max_examples=40, deadline=None, derandomize=True)
seeds = st.integers(0, 2**16).map(np.random.default_rng)
sides = st.integers(1, 70)


def both(name, *arguments, shape, dtype=np.float32):
    results = [np.empty(shape, dtype) for _ in range(2)]
    definition = next(module for module in (plain, plain_cutting, plain_sums) if hasattr(module, name))
    for module, out in zip((kernels, definition), results, strict=True):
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
@given(seeds, st.integers(1, 60), st.integers(1, 26), st.integers(1, 200))
def test_mix(rng, planes, mixes, cols):
    arguments = ground(rng, mixes, planes), ground(rng, mixes), ground(rng, planes, 3, cols)
    np.testing.assert_allclose(*both("mix", *arguments, shape=(mixes, 3, cols)), rtol=1e-5)


@quick
@given(seeds, st.integers(1, 24), st.integers(1, 1100))
def test_draw_in(rng, axes, count):
    vectors, lengths = np.repeat(ground(rng, 1, axes, count) / 2000 - 1, 2, axis=0), np.empty((2, count), np.float32)
    for module, its_vectors, its_lengths in zip((kernels, plain), vectors, lengths, strict=True):
        module.draw_in(2.5, its_vectors, its_lengths)
    np.testing.assert_allclose(*vectors, rtol=1e-5)
    np.testing.assert_allclose(lengths, (vectors**2).sum(axis=1), rtol=1e-5)


def chunks_of(rng, planes, shape, side, dtype, states):
    """Of a frame that starts a little within the result, so that some of that has no source."""
    corners = np.array([(top, left) for top in range(1, shape[0], side) for left in range(-5, shape[1], 9 * side)])
    size = side, 9 * side
    chunks = [((ground(rng, planes, *size) % 250).astype(dtype), rng.choice(np.uint8(states), size)) for _ in corners]
    return chunks, corners.reshape(-1, 2).astype(np.int64)


@quick
@given(
    seeds,
    st.integers(1, 30),
    st.sampled_from([1, 7, 150, 2100]),
    st.sampled_from(["none", "even", "varying"]),
    st.sampled_from(plain_resampling.CHUNK_TYPES),
    st.sampled_from([[0], [0, 1], [0] * 40 + [1, 2]]),
)
def test_resample(rng, rows, cols, shift, dtype, states):
    chunks, corners = chunks_of(rng, 2, (rows, cols), 11, dtype, states)
    terms = {"none": 0, "even": 1, "varying": 2}[shift]
    by_row = np.ones((2, rows, terms), np.float32)
    by_col = rng.integers(-64, 64, (2, terms, cols if terms == 2 else 1)).astype(np.float32)
    if shift == "varying":
        by_row[..., 1], by_col = rng.integers(-1, 2, (2, rows)), np.sort(by_col)
    arguments = (
        2,
        chunks,
        corners,
        np.array([[1, 0.5], [0, -9]], np.float32),
        np.array([[-3, 2], [-2, 3]]),
        by_row,
        by_col,
    )
    found, expected = ((np.empty((2, rows, cols), np.float32), np.empty((rows, cols), np.uint8)) for _ in range(2))
    kernels.resample(*arguments, *found)
    plain_resampling.resample(*arguments, *expected)
    np.testing.assert_allclose(found[0], expected[0], atol=2e-3)
    np.testing.assert_array_equal(found[1], expected[1])
    assert not found[0][:, found[1] == 2].any()


def test_a_result_that_is_written_past_the_cache_may_start_anywhere():
    chunk = np.arange(3 * 900 * 901, dtype=np.float32).reshape(3, 900, 901), np.zeros((900, 901), np.uint8)
    values, state = np.zeros((3, 900, 903), np.float32), np.empty_like(chunk[1])
    still = np.zeros((2, 2), np.int64), np.zeros((2, 900, 0), np.float32), np.zeros((2, 0, 1), np.float32)
    scales = np.array([[1] * 3, [0] * 3], np.float32)
    kernels.resample(2, [chunk], np.zeros((1, 2), np.int64), scales, *still, values[..., 1:-1], state)
    np.testing.assert_array_equal(values, np.pad(chunk[0], [(0, 0), (0, 0), (1, 1)]))


@quick
@given(seeds, st.integers(1, 25), st.integers(1, 25), st.floats(0.1, 0.95), st.sampled_from([1, 2]))
def test_outlines(rng, rows, cols, share, step):
    masks, corners = rng.random((3, rows, cols)) < share, rng.integers(-50, 50, (3, 2))
    masks[:, rows // 2, cols // 2] = True
    found, expected = (shapely.from_wkb(module.outlines(step, masks, corners)) for module in (kernels, plain_outlines))
    assert shapely.is_valid(found).all()
    assert shapely.equals_exact(shapely.normalize(found), shapely.normalize(expected)).all()


@quick
@given(seeds, sides, sides, st.integers(1, 18), st.integers(1, 18))
def test_correlate(rng, rows, cols, downs, rights):
    planes = ground(rng, rows, cols), ground(rng, rows + downs - 1, cols + rights - 1)
    np.testing.assert_allclose(*both("correlate", *planes, shape=(downs, rights)), rtol=1e-4)


@quick
@given(seeds, st.integers(1, 5), st.integers(1, 5), st.sampled_from([1, 5, 16, 19]))
def test_mean_products(rng, rows, cols, side):
    planes = ground(rng, 2, side * rows, side * cols)
    np.testing.assert_allclose(*both("mean_products", *planes, shape=(rows, cols)), rtol=1e-5)


@quick
@given(seeds, st.integers(1, 24), st.integers(1, 600), sides)
def test_sum_logs(rng, reach, rows, cols):
    plane = ground(rng, rows + 2 * reach, cols + 2 * reach)
    state = (rng.random(plane.shape) < 0.2).astype(np.uint8)
    points = reach + np.c_[np.sort(rng.integers(0, rows, 30)), rng.integers(0, cols, 30)]
    found, expected = both("sum_logs", reach, 100, 400, plane, state, points, shape=(2, 30))
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-3)


@settings(quick, max_examples=25)
@given(seeds, st.integers(1, 20), st.integers(1, 40), st.integers(1, 6), st.integers(1, 6))
def test_one_pass_gives_the_scores_of_the_views_in_turn(rng, quad_rows, quad_cols, x_planes, y_planes):
    def pair_of(rows, cols):
        shared, state = ground(rng, 1, rows, cols), np.zeros((rows, cols), np.uint8)
        x, y = (shared + ground(rng, planes, rows, cols) for planes in (x_planes, y_planes))
        return Pair(x, y, state == 0, (Pixels(x, state), Pixels(y, state)))

    sample, window = pair_of(64, 64), pair_of(4 * quad_rows, 4 * quad_cols)
    names = [[str(band) for band in range(count - 1)] + ["blue"] for count in (x_planes, y_planes)]
    dates = tuple(
        Radiometry.of(v.reshape(len(v), -1), its, Channels(names)) for v, its in zip(sample[:2], names, strict=True)
    )
    with ThreadPoolExecutor(1) as pool:
        blank = FittedDetector(multiview.DETECTOR, dates, local_adjustment=False)
        detector, _ = fit_detector(blank, [sample], [np.ones((32, 32), bool)], pool)
    assert detector.detector.in_one_pass
    np.testing.assert_allclose(detector(window), detector.combined(window, detector.pooled(window)), atol=5e-3)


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
    for module in (kernels, plain_cutting):
        regions, highest = np.zeros((50, 9, 9), bool), np.empty(50, bool)
        module.flood(0.5, 2, score, rows, cols, regions, highest)
        results.append((highest.tolist(), regions[highest | (score[rows, cols] >= 2)].tolist()))
    assert results[0] == results[1]


@quick
@given(seeds, st.integers(1, 8), st.integers(1, 5), sides)
def test_departures(rng, channels, count, pixels):
    arguments = ground(rng, channels, count, pixels), ground(rng, channels, count), ground(rng, channels, count) / 4000
    results = np.empty((2, 2, count, pixels), np.float32)
    for module, out in zip((kernels, plain_cutting), results, strict=True):
        module.departures(*arguments, *out)
    np.testing.assert_allclose(*results, rtol=1e-5, atol=5e-3)


@quick
@given(seeds, st.sampled_from([1, 2, 18, 50, 63]), st.floats(0.05, 1))
def test_keep_parts(rng, side, share):
    changed, peaks = rng.random((4, side, side)) < share, rng.integers(0, side * side, 4)
    scored, summits = changed & (rng.random(changed.shape) < 0.6), rng.random(changed.shape) < 0.02
    results = np.array([changed, changed])
    for module, out in zip((kernels, plain_cutting), results, strict=True):
        module.keep_parts(3, scored, summits, peaks, out)
    np.testing.assert_array_equal(*results)


@quick
@given(seeds, st.integers(1, 40), st.integers(2, 150))
def test_cheapest_merges(rng, axes, count):
    arguments = ground(rng, axes, count), rng.integers(1, 9, count).astype(np.float32)
    np.testing.assert_array_equal(*both("cheapest_merges", *arguments, shape=count, dtype=np.int64))


PLANE = np.zeros((8, 8), np.float32)
STATE = np.zeros((8, 8), np.uint8)
ONE = np.ones(1, np.int64)
STILL = (
    np.zeros((1, 2), np.int64),
    np.ones((2, 1), np.float32),
    np.zeros((2, 2), np.int64),
    np.zeros((2, 8, 0), np.float32),
    np.zeros((2, 0, 1), np.float32),
)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("logarithm", (0, 1, PLANE[0], PLANE[1, :7])),
        ("logarithm", (0, 1, PLANE[:, 0], PLANE[1])),
        ("logarithm", (0, 1, np.zeros(8), PLANE[1])),
        ("mix", (PLANE[:2, :2], PLANE[0, :2], PLANE[None], np.zeros((2, 8, 8), np.float32))),
        ("draw_in", (1, PLANE, PLANE[0, :7])),
        ("cell_variance", (PLANE[:7], PLANE[:4, :4])),
        ("less_enlarged", (PLANE, PLANE, PLANE)),
        ("squares", (PLANE[None], 6 * ONE, ONE, np.zeros((1, 1, 3, 3), np.float32))),
        ("squares", (PLANE[None], ONE, -ONE, np.zeros((1, 1, 3, 3), np.float32))),
        ("resample", (2, [(PLANE[None], STATE[:7])], *STILL, PLANE[None].copy(), STATE.copy())),
        ("resample", (2, [(PLANE[None].astype(float), STATE)], *STILL, PLANE[None].copy(), STATE.copy())),
        ("resample", (2, [], *STILL, PLANE[None].copy(), STATE.copy())),
        ("outlines", (1, np.ones((2, 3, 3), bool), np.zeros((1, 2), np.int64))),
        ("correlate", (PLANE[:4], PLANE, np.zeros((6, 1), np.float32))),
        ("mean_products", (PLANE, PLANE, np.zeros((3, 2), np.float32))),
        ("sum_logs", (2, 0, 1, PLANE, STATE, np.array([[2, 6]]), np.zeros((2, 1), np.float32))),
        ("sum_logs", (2, 0, 1, PLANE, STATE, np.array([[3, 3], [2, 3]]), np.zeros((2, 2), np.float32))),
        ("departures", (PLANE[None], PLANE[:1], PLANE[:1, :7], PLANE.copy(), PLANE.copy())),
        ("keep_parts", (3, *np.zeros((2, 1, 64, 64), bool), ONE, np.zeros((1, 64, 64), bool))),
        ("cheapest_merges", (PLANE, PLANE[0], np.zeros(7, np.int64))),
        ("flood", (0.5, 2, PLANE, ONE, ONE, np.zeros((1, 5, 5), bool), np.zeros(1, bool))),
    ],
)
def test_arrays_that_do_not_fit_are_refused_and_not_overrun(name, arguments):
    with pytest.raises(ValueError, match="do not fit"):
        getattr(kernels, name)(*arguments)
