"""Each detector against an answer worked out another way."""

import numpy as np
import pytest
from scipy import linalg, ndimage, stats
from scipy.spatial.distance import cdist
from sklearn.linear_model import LinearRegression

from terrablink.change.channels import Channels
from terrablink.change.detectors import chronochrome, cva, hacd, ir_mad, learnt, multiview, rx, scoring
from terrablink.change.detectors.gaussian import Joint, MahalanobisScore
from terrablink.change.pair import Radiometry

RNG = np.random.default_rng(0)
MIX = RNG.normal(size=(5, 5)) + 2 * np.eye(5)
SAMPLES = (MIX @ RNG.normal(size=(5, 20_000)) * 50 + 1000).astype(np.float32)
MEAN, COVARIANCE = SAMPLES.mean(axis=1, dtype=float), np.cov(SAMPLES, bias=True)
X, Y, BOTH = slice(3), slice(3, 5), slice(5)
PROBES = np.r_[SAMPLES[X, :300], SAMPLES[Y, 300:600]]


def ratio(log_density):
    return log_density(X) + log_density(Y) - log_density(BOTH)


GAUSSIAN = ratio(lambda part: stats.multivariate_normal(MEAN[part], COVARIANCE[part, part]).logpdf(PROBES[part].T))


def assert_equal_but_for_a_constant(ours, theirs):
    assert ours - ours.mean() == pytest.approx(theirs - theirs.mean(), abs=2e-3 * np.ptp(theirs))


def test_the_gaussian_ratio_agrees_with_scipy():
    assert_equal_but_for_a_constant(hacd.fit_gaussian(SAMPLES, 3)(PROBES), GAUSSIAN)


def test_the_heavy_tailed_ratio_agrees_with_scipy():
    def density(part):
        return stats.multivariate_t(MEAN[part], COVARIANCE[part, part] * 4 / 6, df=6).logpdf(PROBES[part].T)

    assert_equal_but_for_a_constant(Joint.fit(SAMPLES, 3).heavy_ratio(6)(PROBES), ratio(density))


def test_the_tails_are_fitted():
    heavy = stats.multivariate_t(MEAN, COVARIANCE, df=8, seed=1).rvs(200_000).T.astype(np.float32)
    assert Joint.fit(heavy, 3).tail_weight(heavy) == pytest.approx(8, rel=0.1)
    light = RNG.uniform(size=(5, 5000)).astype(np.float32)
    assert hacd.fit_heavy_tailed(light, 3)(light) == pytest.approx(hacd.fit_gaussian(light, 3)(light))


def test_the_learnt_ratio_finds_the_true_one():
    odds, moderate = learnt.fit(SAMPLES, 3)(PROBES), GAUSSIAN < 4
    assert stats.spearmanr(odds, GAUSSIAN).statistic > 0.97
    assert abs(odds - GAUSSIAN)[moderate].mean() < 0.3


def test_the_learnt_ratio_sees_what_a_gaussian_cannot():
    x = RNG.normal(size=20_000)
    score = learnt.fit(np.array([x, x**2 + RNG.normal(0, 0.1, len(x))], np.float32), 1)
    on_curve, off_curve = score(np.array([[1.5, 1.5], [2.25, 0.3]], np.float32))
    assert off_curve > on_curve + 3


def test_rx_is_the_mahalanobis_distance():
    theirs = cdist(PROBES.T, [MEAN], "mahalanobis", VI=np.linalg.inv(COVARIANCE))[:, 0] ** 2
    assert rx.fit(SAMPLES, 3)(PROBES) == pytest.approx(theirs, rel=1e-2)


def test_chronochrome_is_the_error_of_least_squares():
    line = LinearRegression().fit(SAMPLES[X].T, SAMPLES[Y].T)
    spread = np.cov((SAMPLES[Y].T - line.predict(SAMPLES[X].T)).T)
    theirs = (
        cdist(PROBES[Y].T - line.predict(PROBES[X].T), [[0, 0]], "mahalanobis", VI=np.linalg.inv(spread))[:, 0] ** 2
    )
    assert chronochrome.fit(SAMPLES, 3)(PROBES) == pytest.approx(theirs, rel=1e-2, abs=1e-2)


def test_change_vectors_are_differences_of_z_scores():
    z = stats.zscore(SAMPLES[:4].astype(float), axis=1)
    assert cva.fit(SAMPLES[:4], 2)(SAMPLES[:4]) == pytest.approx(((z[:2] - z[2:]) ** 2).sum(0), abs=1e-2)


def test_ir_mad_agrees_with_the_generalised_eigenproblem():
    x = RNG.normal(size=(3, 8000))
    both = np.r_[x, MIX[:3, :3] @ (x + RNG.normal(size=x.shape) * [[0.2], [0.4], [0.7]])]
    weights = None
    for _ in range(11):
        c, centred = np.cov(both, aweights=weights, bias=True), both - np.average(both, 1, weights)[:, None]
        squared, a = linalg.eigh(c[:3, 3:] @ np.linalg.solve(c[3:, 3:], c[3:, :3]), c[:3, :3])
        b = np.linalg.solve(c[3:, 3:], c[3:, :3] @ a) / np.sqrt(squared)
        chi = ((a.T @ centred[:3] - b.T @ centred[3:]) ** 2 / (2 * (1 - np.sqrt(squared)))[:, None]).sum(axis=0)
        weights = stats.chi2.sf(chi, 3)
    assert ir_mad.fit(both.astype(np.float32), 3)(both.astype(np.float32)) == pytest.approx(chi, rel=0.02, abs=0.02)


def test_local_adjustment_forgives_a_shifted_edge_and_keeps_a_pixel_that_came_or_went():
    x, y = np.zeros((2, 1, 12, 12))
    x[..., 6:9], y[..., 7:10] = 5, 5
    x[0, 3, 2] = y[0, 8, 3] = 4
    adjusted = scoring.adjust_locally(lambda a, b: ((a - b) ** 2).sum(axis=0), x, y)
    assert np.argwhere(adjusted).tolist() == [[3, 2], [8, 3]]


@pytest.mark.parametrize("lift", [0, 1.5])
@pytest.mark.parametrize(("x_planes", "y_planes"), [(1, 1), (1, 16), (16, 3)])
def test_the_three_distances_are_weighed_for_any_planes_over_many_strips(x_planes, y_planes, lift):
    rng = np.random.default_rng(0)
    pixels = (rng.uniform(0, 4000, (x_planes + y_planes, 40_001)) + rng.uniform(0, 4000, 40_001)).astype(np.float32)
    parts = pixels[:x_planes], pixels[x_planes:], pixels
    q = np.array(
        [(np.linalg.svd(part - part.mean(1, keepdims=True, dtype=float), False)[2] ** 2).sum(0) for part in parts]
    )
    q *= pixels.shape[1]
    expected = [-7, -6, 9] @ (np.log1p(q / lift) if lift else q)
    found = MahalanobisScore(Joint.fit(pixels, x_planes), (-7, -6, 9), lift)(pixels)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=5e-3)


def test_the_five_views_agree_with_scipys_filters():
    rng = np.random.default_rng(0)
    x, y = (rng.uniform(100, 4000, (planes, 48, 72)).astype(np.float32) for planes in (3, 2))
    names = ["red", "green", "blue"], ["blue", "red"]
    dates = [Radiometry.of(v.reshape(len(v), -1), its, Channels(names)) for v, its in zip((x, y), names, strict=True)]

    def squares(planes):
        return planes.reshape(len(planes), -1, 2, planes.shape[2] // 2, 2).astype(float)

    def halve(planes):
        return squares(planes).mean(axis=(2, 4))

    def blur(planes, sigma):
        return ndimage.gaussian_filter(planes, sigma, mode="mirror", radius=round(2.5 * sigma), axes=(1, 2))

    def less_coarse_blur(planes, sigma):
        return planes - ndimage.zoom(blur(halve(planes), sigma), (1, 2, 2), order=1, mode="nearest", grid_mode=True)

    cells, blue = halve(np.r_[x, y]), np.array([x[2], y[0]])
    logs = np.r_[dates[0].log_brightness(cells[:3]), dates[1].log_brightness(cells[3:])]
    texture = np.sqrt(blur(squares(blue).var(axis=(2, 4)), 0.6))
    expected = cells, less_coarse_blur(logs, 1.8), less_coarse_blur(cells, 1.8), less_coarse_blur(blue, 1.1), texture
    for found, wanted in zip(multiview.DETECTOR.planes(x, y, tuple(dates)), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5 * abs(wanted).max())
